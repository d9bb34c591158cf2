"""Sard beside onnxruntime-web, in Chromium."""
