"""Hugging Face's transformers against eager PyTorch."""

import pytest
import torch
from support.training import (
    TRANSFORMERS,
    assert_close,
    assert_heavy_work_in_sard,
    assert_same_gradients,
    batch_for,
    transformer,
    twins,
)

import sard.torch

pytestmark = pytest.mark.filterwarnings("error:.*runs in PyTorch")


def differentiate(model, batch):
    model.zero_grad()
    output = model(**batch)
    output.loss.backward()
    return output


def loss_curve(model, name, device):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    losses = []
    for step in range(100):
        losses.append(differentiate(model, batch_for(name, step, device=device)).loss.item())
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return losses


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_gradients_and_loss_curves_agree(name, device):
    eager, fast = twins(transformer(name).to(device))
    expected, actual = (differentiate(x, batch_for(name, device=device)) for x in (eager, fast))
    assert_close(actual.logits, expected.logits)
    assert_same_gradients(fast, eager)
    assert_heavy_work_in_sard(fast)
    assert fast.state_dict().keys() == eager.state_dict().keys()

    curve = loss_curve(eager, name, device)
    assert curve[-1] < 0.9 * curve[0]
    assert loss_curve(fast, name, device) == pytest.approx(curve, rel=0.01)


def test_batch_and_length_may_change_without_compiling_for_each(device):
    eager, fast = twins(transformer("bert").to(device))
    for size, length in [(3, 19), (4, 11), (2, 70), (7, 5)]:
        for model in (eager, fast):
            differentiate(model, batch_for("bert", 0, size, length, device))
        assert_same_gradients(fast, eager)
    assert [graph.kind for graph in sard.torch.explain(fast)._graphs] == ["forward", "backward"] * 2
    assert_heavy_work_in_sard(fast)


def test_under_autocast_gradients_are_as_near_the_truth_as_eagers(device):
    def gradients(model, enabled):
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled):
            output = model(**batch_for("gpt2", device=device))
        output.loss.backward()
        return output, torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    eager, fast = twins(transformer("gpt2").to(device))
    _, truth = gradients(eager, False)
    (expected, theirs), (actual, ours) = gradients(eager, True), gradients(fast, True)
    assert_close(actual.logits, expected.logits, 0.02)
    assert_close(actual.loss, expected.loss, 0.002)
    assert (ours - truth).norm() < 1.5 * (theirs - truth).norm()
    assert_heavy_work_in_sard(fast)


def test_a_backward_pass_with_large_gradients_is_cut(device, monkeypatch):
    monkeypatch.setattr("sard.torch._placement._MOST_GRADIENT_BYTES", 20_000)
    eager, fast = twins(transformer("llama").to(device))
    for model in (eager, fast):
        differentiate(model, batch_for("llama", device=device))
    assert_same_gradients(fast, eager)
    assert_heavy_work_in_sard(fast)
    forward, backward = sard.torch.explain(fast)._graphs
    assert len(forward.models) == 1 < len(backward.models)
