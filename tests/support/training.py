"""Tiny models for the tests of training, and their comparison with eager PyTorch."""

import copy

import torch

import sard.torch
from zoo.trainable import trainable

WORDS = 101
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | {"vocab_size": WORDS}
TRANSFORMERS = {
    "bert": TEXT | {"intermediate_size": 64},
    "gpt2": TEXT | {"bos_token_id": 0, "eos_token_id": 0},
    "llama": TEXT | {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 56},
    "vit": SIZES | {"intermediate_size": 64, "image_size": 16, "patch_size": 4, "num_labels": 5},
}


def transformer(name, dropout=0.0):
    torch.manual_seed(0)
    return trainable(name, dropout, **TRANSFORMERS[name])


def batch_for(name, seed=0, size=3, length=19, device="cpu"):
    """Inputs that can be learnt from. The first text of several ends in padding."""
    generator = torch.Generator().manual_seed(seed)
    if name == "vit":
        labels = torch.randint(5, (size,), generator=generator)
        pixels = torch.randn(size, 3, 16, 16, generator=generator) + labels.view(-1, 1, 1, 1) / 4
        batch = {"pixel_values": pixels, "labels": labels}
    else:
        words = (torch.randint(20, (size, 1), generator=generator) + torch.arange(length)) % WORDS
        mask = torch.ones_like(words)
        mask[0, length - 3 :] = size == 1
        labels = words.masked_fill(mask == 0, -100)
        batch = {"input_ids": words, "attention_mask": mask, "labels": labels}
    return {key: tensor.to(device) for key, tensor in batch.items()}


def twins(model):
    """The model, and an accelerated copy."""
    return model, sard.torch.accelerate(copy.deepcopy(model))


def assert_close(actual, expected, tolerance=1e-4, name="", floor=0.0):
    """The tolerance is a share of the largest expected value, or of `floor` if that is larger."""
    assert actual.shape == expected.shape, name
    assert actual.dtype == expected.dtype, name
    limit = tolerance * max(expected.double().abs().nan_to_num(0, 0, 0).max().item(), floor)
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=limit, equal_nan=True, msg=lambda text: f"{name}: {text}"
    )


def assert_same_gradients(fast, eager, tolerance=1e-4):
    """Each gradient is held to its own largest value, unless it is nothing but rounding.

    A key's bias has such a gradient, since softmax ignores a shift.
    """
    gradients = {name: parameter.grad for name, parameter in eager.named_parameters()}
    largest = max(x.abs().max().item() for x in gradients.values() if x is not None)
    for name, parameter in fast.named_parameters():
        assert (parameter.grad is None) == (gradients[name] is None), name
        if parameter.grad is not None:
            assert_close(parameter.grad, gradients[name], tolerance, name, floor=1e-3 * largest)


# What may run in PyTorch for a transformer: masks, positions, and parts too small to fuse.
_HEAVY_WORDS = "mm", "conv", "attention", "norm", "softmax", "sard.", "nll", "gelu", "silu"


def assert_heavy_work_in_sard(model):
    explanation = sard.torch.explain(model)
    left = [name for name in explanation.in_pytorch if any(word in name for word in _HEAVY_WORDS)]
    assert not left, explanation
    for name in ("aten.mm", "sard.attention_backward", "sard.normalization_backward"):
        assert explanation.in_sard[name], explanation
