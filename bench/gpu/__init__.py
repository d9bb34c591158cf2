"""Sard on a GPU beside PyTorch, on models that are made on the spot with random weights."""
