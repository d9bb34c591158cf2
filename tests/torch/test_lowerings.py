"""Each lowering, pattern and fused operator against eager PyTorch, forwards and backwards."""

import math

import pytest
import torch
from support.training import assert_close
from torch.nn import functional as F

import sard.torch

attend = F.scaled_dot_product_attention


def heads(x, count=2):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


def labels(x):
    return (x[..., 1:] > 0).sum(-1)


def gelu(x, cubic=0.044715):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * torch.pow(x, 3.0))))


def rms(x, axis=-1):
    return x * torch.rsqrt(x.pow(2).mean(axis, keepdim=True) + 0.1)


def gelu_with_a_frozen_gate(x):
    with torch.no_grad():
        gate = 1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return 0.5 * x * gate


def rms_of_what_then_changes(x):
    z = x.detach() * 1
    root = torch.rsqrt(z.pow(2).mean(-1, keepdim=True) + 0.1)
    z += 1
    return z * root + x


class Operands(torch.nn.Module):
    """Applies a function to two products of shape [batch, length, 8], which are Sard's."""

    def __init__(self, function):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.randn(2, 8, 8) / 3)
        self.function = function

    def forward(self, x):
        return self.function(x @ self.weights[0], x @ self.weights[1])


def differentiate(model, x):
    """The outputs, and the gradients of a mixture of them."""
    outputs = model(x)
    generator = torch.Generator(x.device).manual_seed(1)
    terms = [y * torch.randn(y.shape, generator=generator, device=x.device) for y in outputs]
    loss = sum(term.sum() for term in terms)
    return *outputs, *torch.autograd.grad(loss, [x, model.weights])


def compare(function, device, shapes=((3, 5, 8),)):
    """Returns what ran where."""
    eager = Operands(function).to(device)
    fast = sard.torch.accelerate(Operands(function).to(device))
    fast.load_state_dict(eager.state_dict())
    for shape in shapes:
        x = torch.randn(shape, device=device, requires_grad=True)
        for axis in range(2 if len(shapes) > 1 else 0):
            torch._dynamo.maybe_mark_dynamic(x, axis)
        pairs = zip(differentiate(fast, x), differentiate(eager, x), strict=True)
        for index, (actual, expected) in enumerate(pairs):
            assert_close(actual, expected, 1e-5, f"result {index}")
            assert actual.requires_grad == expected.requires_grad
    return sard.torch.explain(fast)


# fmt: off
IN_SARD = {
    "functions": lambda x, y: (
        x.cos(), x.sin(), x.erf(), x.exp(), (x * x + 1).log(), -x, (x * x + 1).reciprocal(),
        x.relu(), x.sigmoid(), (x * x + 1).sqrt(), (x * x + 1).rsqrt(), x.tanh(), x**3,
        (x * x + 1) ** 0.3, F.gelu(x), F.gelu(y, approximate="tanh"), F.silu(x), x.detach().abs(),
    ),
    "arithmetic": lambda x, y: (
        x + y[0], torch.add(x, y, alpha=2), x - 1, torch.sub(x, y, alpha=0.5), 2 - x, x / 3,
        x * y[..., :1], x / (y * y + 1), x * (y > 0), (x > 0).long() * 3 + 1, (x > 0).long() / 2,
        torch.maximum(x, y), torch.minimum(x, y),
    ),
    "choices": lambda x, y: (
        torch.where(x < y, x, y), x.masked_fill(y >= 0.5, -1e9), ~(x <= 0) & (y != x) | (x == 1),
        x.masked_fill(y > 0, -math.inf).exp(), torch.logical_not(x), x.long(), x.int() > 0,
    ),
    "reductions": lambda x, y: (
        x.sum(), x.sum((0, -1)), x.mean(), y.mean(1, keepdim=True), (x > 0).sum(0),
        x.softmax(1), y.softmax(-1), x.log_softmax(0),
    ),
    "products": lambda x, y: (
        x @ y.mT, F.linear(x, y[0], y[1, :, 0]), torch.einsum("bsd,btd->bdst", x, y).sum(0),
        torch.addmm(x[0], y[0] @ y[1].T, x[1], beta=0.5, alpha=2), torch.baddbmm(y, x @ x.mT, y),
    ),
    "views": lambda x, y: (
        x.view(-1, 4), x.permute(2, 0, 1), x[:, 1:] * 2, x[:, -1] * 2, x[:, -2:, :-3] * 2, y.mT * 2,
        x[None].squeeze(0) * 2, y[:, :1].expand_as(y) * 2, *x.split([3, 5], -1), *y.chunk(2, -1),
        x.transpose(0, 1).reshape(-1, 8), x.detach()[:, ::2] * 2, y[..., :2].unbind(-1)[1] * 2,
    ),
    "joins": lambda x, y: (
        torch.cat([x, y[:, 1:]], 1), torch.stack([x, y], -1), torch.cat([x.new_empty(0), y], -2),
        F.pad(x.detach(), (1, 2, 0, 3), value=4), torch.zeros_like(x) + torch.ones_like(y),
        x.new_full((2, 3), 1.5), x.clone(), y * x.shape[1],
    ),
    "embeddings": lambda x, y: (
        F.embedding((x > 0).sum(0), y[0]), F.embedding((x > 0).int(), y[1], padding_idx=1),
    ),
    "normalizations": lambda x, y: (
        F.layer_norm(x, [8], y[0, 0], y[0, 1]), F.layer_norm(y, [8]), F.rms_norm(x, [8], y[1, 0]),
        F.layer_norm(x.unflatten(-1, (2, 4)), (2, 4), y[0, 0].view(2, 4), None, 0.1),
    ),
    "attention": lambda x, y: (
        attend(heads(x), heads(y), heads(x + y), is_causal=True),
        attend(heads(x), heads(y[:, 1:]), heads(y[:, 1:]), y[:, None, None, 1:, 0] > -1, scale=0.3),
        attend(heads(x, 4), heads(y[..., :4]), heads(y), (x @ y.mT).detach()[0], enable_gqa=True),
        attend(x, y, y).view(-1),
    ),
    "cross-entropy": lambda x, y: (
        F.cross_entropy(x.flatten(0, 1), labels(y).flatten(), ignore_index=3),
        F.cross_entropy(x.mT, labels(y), reduction="none"),
        F.cross_entropy(x[0], labels(y)[0], reduction="sum"),
    ),
}
# fmt: on


@pytest.mark.parametrize("name", IN_SARD)
def test_what_sard_lowers(name, device):
    explanation = compare(IN_SARD[name], device)
    assert not explanation.in_pytorch, explanation


@pytest.mark.parametrize("name", ["views", "joins", "attention", "cross-entropy"])
def test_with_sizes_that_vary(name, device):
    explanation = compare(IN_SARD[name], device, [(3, 5, 8), (4, 7, 8)])
    assert not explanation.in_pytorch, explanation
    assert len(explanation._graphs) == 2


def test_what_sard_lacks_runs_in_pytorch(device):
    def function(x, y):
        rows, shift, classes = x.flatten(0, 1), (x @ y.mT)[0], labels(y).flatten()
        return (
            x.cumsum(1) @ y.sort().values.mT,
            (x.double() @ y.double().mT).float(),
            x.roll(1, 1)[:, ::2],
            F.cross_entropy(rows, classes, label_smoothing=0.1),
            F.cross_entropy(rows, classes, y[0, 0].detach().exp()),
            F.cross_entropy(rows, rows.detach().softmax(1)),
            attend(heads(x), heads(y), heads(y), shift),
            torch.fft.rfft(x).abs(),
            x.diagonal(0, 1, 2) + x.mT.as_strided((3, 5), (2, 1), 1),
            torch.cat([x, y[:, :0]], 1),
            (x > 0) + (y > 0),
            x.long() < 0.5,
        )

    explanation = compare(function, device)
    assert explanation.in_pytorch["aten.cumsum"]
    assert "aten.sort: Sard lacks it" in str(explanation)
    assert "it works on torch.float64" in str(explanation)


def test_so_does_a_segment_that_sard_refuses(device):
    def function(x, y):
        return (F.layer_norm(x, [8]).view([1] * 12 + [-1]) * y.sum(),)

    assert "Sard refused its segment" in str(compare(function, device))


def test_spelt_out_functions_are_recognised(device):
    def function(x, y):
        fast_gelu = 0.5 * y * (1 + torch.tanh(y * 0.7978845608 * (1 + 0.044715 * y * y)))
        return gelu(x), fast_gelu, y[0, 0] * rms(x.to(torch.float32)).to(x.dtype), rms(y)

    counts = compare(function, device).in_sard
    assert counts["aten.gelu_backward"] == counts["sard.normalization_backward"] == 2


def test_repeated_heads_and_swapped_halves_are_not_spelt_out(device):
    def function(x, y):
        repeated = heads(y[..., :4])[:, :, None, :, :].expand(3, 2, 2, 5, 2).reshape(3, 4, 5, 2)
        tiled = heads(y[..., 4:])[:, None, :, :, :].expand(3, 2, 2, 5, 2).reshape(3, 4, 5, 2)
        query = heads(x, 4)
        query = torch.cat([-query[..., 1:], query[..., :1]], -1)
        return attend(query, repeated, repeated), attend(query, repeated, tiled)

    counts = compare(function, device).in_sard
    assert counts["aten.sum"] == 2  # The gradients of the second attention's key and value.
    assert not counts["aten.slice_backward"]


def test_a_query_that_broadcasts_over_repeated_heads(device):
    def function(x, y):
        repeated = y[:, None][:, :, None, :, :].expand(3, 1, 2, 5, 8).reshape(3, 2, 5, 8)
        return (attend(x[:, None], repeated, repeated),)

    compare(function, device)


def test_their_near_misses_are_not(device):
    def function(x, y):
        misses = gelu(x, 0.05), rms(x, 1), gelu_with_a_frozen_gate(y), rms_of_what_then_changes(y)
        return (*misses, y * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 0.1))

    assert not {"aten.gelu", "sard.normalization"} & compare(function, device).in_sard.keys()


def test_a_convolution_that_cuts_patches_is_a_product(device):
    def function(x, y):
        filters = y[:, :3, :6].contiguous().view(3, 3, 2, 3)
        return (F.conv2d(x[None], filters, y[0, 0, :3], (2, 3)).view(-1),)

    assert not any("conv" in name for name in compare(function, device).in_pytorch)
