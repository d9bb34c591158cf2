"""What tests/torch leaves out of training on the GPU: autocast, streams, late errors and NCCL."""

import copy

import pytest
from support.front import REPOSITORY, python
from support.gpu import needs_gpu

import sard

pytestmark = needs_gpu
torch = pytest.importorskip("torch")
training = pytest.importorskip("support.training")

LONG_WAIT = 2_000_000_000  # Cycles of the GPU.


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def twins(name):
    return training.twins(training.transformer(name).cuda())


def batch(name, seed=0):
    return training.batch_for(name, seed, device="cuda")


def backward(model, inputs, dtype=None):
    with torch.autocast("cuda", dtype, enabled=dtype is not None):
        loss = model(**inputs).loss
    loss.backward()
    return loss.detach()


def gradients(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.mark.parametrize("name", training.TRANSFORMERS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_is_as_exact_as_in_pytorch(name, dtype):
    eager, fast = twins(name)
    exact = copy.deepcopy(eager)
    for model, precision in [(exact, None), (eager, dtype), (fast, dtype)]:
        backward(model, batch(name), precision)
    ours, theirs = ((gradients(model) - gradients(exact)).norm() for model in (fast, eager))
    assert ours <= 2 * theirs
    training.assert_heavy_work_in_sard(fast)


@pytest.mark.parametrize("make_stream", ["default_stream", "Stream"])
def test_a_step_is_queued_on_the_current_stream_without_waiting(make_stream):
    eager, fast = twins("gpt2")
    inputs, later = batch("gpt2"), batch("gpt2", seed=1)
    backward(eager, later)
    torch.cuda.synchronize()
    stream = getattr(torch.cuda, make_stream)()
    with torch.cuda.stream(stream):
        for _ in range(5):
            backward(fast, inputs)
            fast.zero_grad()
        stream.synchronize()
        torch.cuda._sleep(LONG_WAIT)
        for key, tensor in later.items():
            inputs[key].copy_(tensor)
        backward(fast, inputs)
        assert not stream.query()
    stream.synchronize()
    training.assert_same_gradients(fast, eager)


def test_a_bad_label_spoils_the_loss_and_is_reported_by_the_next_step():
    _, fast = twins("gpt2")
    inputs = batch("gpt2")
    with torch.no_grad():
        for _ in range(3):
            expected = fast(**inputs).loss
        bad_labels = torch.full_like(inputs["labels"], 777)
        torch.cuda._sleep(LONG_WAIT)
        assert fast(**inputs | {"labels": bad_labels}).loss.isnan()
        with pytest.raises(sard.InvalidArgument, match="earlier one: index 777 is out of range"):
            fast(**inputs)
        assert fast(**inputs).loss == expected


def test_one_rank_trains_under_nccl():
    script = REPOSITORY / "tests/training/train_in_parallel.py"
    python("-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1", str(script))
