"""What training scripts do around a model."""

import copy
import io
import tomllib

import pytest
import torch
from support.front import REPOSITORY, python
from support.training import assert_close, assert_same_gradients, twins
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import sard.torch


class Model(nn.Module):
    """Two layers, and any function of them as the forward pass."""

    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.function = nn.Linear(6, 6), nn.Linear(6, 6), function

    def forward(self, *inputs):
        return self.function(self, *inputs)


def perceptron():
    return nn.Sequential(nn.Linear(6, 9), nn.ReLU(inplace=True), nn.Linear(9, 6))


def compare(model, x, loss=lambda y: y.square().mean()):
    """Takes both twins through two passes, whose gradients accumulate."""
    eager, fast = twins(model.to(x.device))
    for step in range(2):
        for twin in (eager, fast):
            torch.manual_seed(step)
            loss(twin(x.clone())).backward()
        assert_same_gradients(fast, eager)
    for name, tensor in eager.state_dict().items():
        assert_close(fast.state_dict()[name], tensor, name=name)
    return eager, fast


def test_tied_and_frozen_weights(device):
    model = Model(lambda self, x: self.second(self.first(x).tanh()))
    model.second.weight = model.first.weight
    model.first.bias.requires_grad = False
    eager, fast = compare(model, torch.randn(4, 6, device=device))
    for twin in (eager, fast):
        twin.first.bias.requires_grad = True
        twin.first.weight.data = twin.first.weight.data * 2
        twin(torch.ones(4, 6, device=device)).sum().backward()
    assert_same_gradients(fast, eager)


def test_evaluation_and_buffers_in_a_convolutional_network(device):
    block = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2)
    model = nn.Sequential(*block, nn.Flatten(), nn.Linear(4 * 49, 2))
    x = torch.randn(8, 3, 16, 16, device=device)
    with pytest.warns(UserWarning, match="runs in PyTorch .* aten.convolution") as caught:
        eager, fast = compare(model, x)
        with torch.inference_mode():
            assert_close(fast.eval()(x), eager.eval()(x))
    assert sum("runs in PyTorch" in str(warning.message) for warning in caught) == 1


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(9, 6), nn.LSTM(6, 6, batch_first=True)
        self.cell = nn.GRUCell(6, 6)

    def forward(self, words):
        states, state = self.lstm(self.embedding(words))[0], None
        for position in range(2):
            state = self.cell(states[:, position], state)
        return state


def test_recurrent_layers(device):
    compare(Recurrent(), torch.randint(9, (3, 4), device=device))


def test_pytorchs_own_transformer_layer(device):
    x, weights = torch.randn(2, 5, 3, 8, device=device)
    _, fast = compare(nn.TransformerEncoderLayer(8, 2, 12, 0), x, lambda y: (y * weights).sum())
    assert sard.torch.explain(fast).in_sard["sard.attention_backward"] == 1


def test_graph_breaks_and_sizes_that_depend_on_data(device):
    def forward(self, x):
        y = self.first(x)
        y = y * 2 if y.sum().item() > 0 else y - 1
        return self.second(y[y[:, 0] > y[:, 0].min()])

    compare(Model(forward), torch.randn(5, 6, device=device))


def test_changes_in_place(device):
    def forward(self, x):
        x.mul_(2)
        y = self.first(x)
        y[:, 0] = 1
        y[1:] += self.second(x)[:-1]
        return (2 * y).view(-1), self.second(y).t()

    x = torch.randn(4, 6, device=device)
    _, fast = compare(Model(forward), x, lambda y: y[0].add_(1).square().sum() + y[1].sum())
    given = x.clone()
    fast(given)
    assert_close(given, 2 * x)


def test_an_unused_output_leaves_no_gradient(device):
    def forward(self, x):
        y = self.first(x)
        return y, *(part.sin() for part in self.second(y).chunk(2, -1))

    x = torch.randn(4, 6, device=device)
    _, fast = compare(Model(forward), x, lambda y: y[0].sum())
    assert fast.second.weight.grad is None
    compare(Model(forward), x, lambda y: y[2].sum())


def test_several_forward_passes_and_a_retained_graph(device):
    eager, fast = twins(perceptron().to(device))
    inputs = torch.randn(2, 4, 6, device=device)
    for twin in (eager, fast):
        first, second = twin(inputs[0]), twin(inputs[1])
        (first * second).sum().backward(retain_graph=True)
        first.square().sum().backward()
    assert_same_gradients(fast, eager)


def test_inputs_that_are_strided_or_empty(device):
    eager, fast = twins(perceptron().to(device))
    x = torch.randn(13, 13, device=device)
    for given in (x[1::2, 1::2].t(), x[:1, :6].expand(6, 6), x[:0, :6]):
        for twin in (eager, fast):
            twin(given).sum().backward()
        assert_same_gradients(fast, eager)


def test_a_view_that_relies_on_pytorchs_layout():
    def forward(self, x):
        heads = self.first(x).view(1, 4, 2, 3).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.5).view(-1)

    assert sard.torch.accelerate(Model(forward))(torch.randn(4, 6)).shape == (24,)


def test_a_hook_that_is_added_later_runs():
    model, x = sard.torch.accelerate(perceptron()), torch.randn(4, 6)
    model(x)
    model[1].register_forward_hook(lambda module, inputs, output: 0 * output)
    assert_close(model(x), model[2].bias.expand(4, 6))


def test_numbers_that_change_between_steps(device):
    def forward(self, x, step):
        return F.dropout(self.first(x) / self.temperature, self.ratio).sum() * step

    eager, fast = twins(Model(forward).to(device))
    x = torch.randn(4, 6, device=device)
    for step, ratio in [(2, 0.0), (-3, 1.0), (5, 0.0), (0, 0.0)]:
        for twin in (eager, fast):
            twin.temperature, twin.ratio = 0.5 + step**2, ratio
        assert_close(fast(x, step), eager(x, step))


def test_a_gradient_of_a_gradient_is_refused_unless_eager():
    def penalize(model, x):
        (gradient,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        gradient.square().sum().backward()

    eager, fast = twins(Model(lambda self, x: self.second(self.first(x).tanh())))
    x = torch.randn(4, 6, requires_grad=True)
    with pytest.raises(RuntimeError, match="double backward"):
        penalize(fast, x)
    fast.zero_grad()
    with torch.compiler.set_stance("force_eager"):
        penalize(fast, x)
    penalize(eager, x)
    assert_same_gradients(fast, eager)


def test_pytorchs_own_random_numbers_are_the_same(device):
    def forward(self, x):
        y = self.first(x)
        return self.second(y + torch.randn_like(y)) * torch.rand(6, device=x.device)

    compare(Model(forward), torch.randn(4, 6, device=device))


def test_a_branch_in_the_graph_has_sards_operators_too():
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda y: F.layer_norm(y, (6,)), lambda y: y.sin(), [x])

    x = torch.rand(4, 6)
    assert_close(sard.torch.accelerate(Model(forward))(x), F.layer_norm(x, (6,)))


# ---- Dropout ----


def test_dropout_follows_the_seed_and_the_mode(device):
    model = Model(lambda self, x: [F.dropout(x, 0.25, self.training) for _ in range(2)])
    model = sard.torch.accelerate(model)
    x = torch.ones(300, 300, device=device, requires_grad=True)
    torch.manual_seed(1)
    first, second = model(x)
    assert_close(first.unique(), torch.tensor([0, 4 / 3], device=device))
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    for other in (second, model(x)[0]):
        assert (first * other).mean().item() == pytest.approx(1, abs=0.02)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(model(x)[0], first)
    assert torch.equal(model.eval()(x)[0], x)


@pytest.mark.parametrize("recomputes", [False, True])
def test_the_backward_pass_drops_what_the_forward_pass_dropped(device, recomputes):
    def block(x, weight):
        keys = torch.arange(x.numel(), device=x.device).sin().view(x.shape)
        y = F.scaled_dot_product_attention(keys, keys, F.dropout(x, 0.3), dropout_p=0.4)
        return F.dropout(F.linear(y, weight), 0.2)

    def forward(self, x):
        if recomputes:
            return checkpoint(block, x, self.first.weight, use_reentrant=False)
        return block(x, self.first.weight)

    model = sard.torch.accelerate(Model(forward).to(device))
    inputs = torch.randn(2, 2, 9, 6, device=device, requires_grad=True), model.first.weight
    y = model(inputs[0])
    dy = torch.randn_like(y)
    # y is linear in each of them.
    for x, dx in zip(inputs, torch.autograd.grad(y, inputs, dy), strict=True):
        assert_close((dx * x).sum(), (y * dy).sum(), floor=1)


@pytest.mark.parametrize(
    "setting", [{"activation_memory_budget": 0.3}, {"aggressive_recomputation": True}], ids=str
)
def test_saving_memory_does_not_draw_the_seed_again(setting):
    model = sard.torch.accelerate(Model(lambda self, x: F.dropout(x @ x, 0.5) @ x))
    x = torch.randn(16, 16, requires_grad=True)
    with torch._functorch.config.patch(setting):
        y = model(x)
    # y is of the third degree in x.
    assert_close((torch.autograd.grad(y.sum(), x)[0] * x).sum(), 3 * y.sum(), floor=100)


def test_saving_nothing_at_all_is_refused_with_dropout():
    model = sard.torch.accelerate(Model(lambda self, x: F.dropout(self.first(x), 0.5)))
    with (
        torch._functorch.config.patch(activation_memory_budget=0.0),
        pytest.raises(Exception, match="needs dropout's seed"),
    ):
        model(torch.randn(4, 6))


def test_dropout_in_a_branch():
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda y: F.dropout(y, 0.5), lambda y: y.sin(), [x])

    assert sard.torch.accelerate(Model(forward))(torch.ones(9, 9)).unique().tolist() == [0, 2]


# ---- The interface ----


def test_the_model_stays_what_it_was():
    model, x = perceptron(), torch.randn(4, 6)
    addresses = [parameter.data_ptr() for parameter in model.parameters()]
    assert sard.torch.accelerate(sard.torch.accelerate(model)) is model
    y = model(x)
    assert [parameter.data_ptr() for parameter in model.parameters()] == addresses
    saved = io.BytesIO()
    torch.save(model, saved)
    assert b"sard" not in saved.getvalue()
    twin = copy.deepcopy(model)
    nn.init.zeros_(model[2].weight)
    assert_close(twin(x), y)
    assert_close(model(x), model[2].bias.expand(4, 6))


def test_a_copy_runs_its_own_weights_however_the_module_copies_itself():
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(6, 6))
    x = torch.randn(4, 6)
    for model in (normed, nn.GRU(6, 6)):
        expected = model(x)[0]
        twin = copy.deepcopy(sard.torch.accelerate(model))
        for parameter in model.parameters():
            nn.init.ones_(parameter)
        assert torch.equal(twin(x)[0], expected)


def test_all_accelerated_parts_are_explained():
    model = nn.Sequential(*(sard.torch.accelerate(nn.Linear(6, 6)) for _ in range(2)))
    model(torch.randn(4, 6))
    assert sard.torch.explain(model).in_sard == {"aten.addmm": 2}


def test_an_embeddings_gradient_is_pytorchs_when_it_must_be_deterministic():
    model = sard.torch.accelerate(nn.Sequential(nn.Embedding(5, 6), nn.Linear(6, 2)))
    torch.use_deterministic_algorithms(True)
    try:
        model(torch.tensor([0, 3, 3])).sum().backward()
    finally:
        torch.use_deterministic_algorithms(False)
    assert sard.torch.explain(model).in_pytorch["aten.embedding_dense_backward"] == 1


def test_an_accelerated_model_may_be_part_of_another():
    inner, x = sard.torch.accelerate(perceptron()), torch.randn(4, 6)
    assert_close(sard.torch.accelerate(nn.Sequential(inner))(x), inner(x))


def test_the_back_end_has_a_name():
    model, x = perceptron(), torch.randn(4, 6)
    before = sard.torch.explain().in_sard["aten.addmm"]
    assert_close(torch.compile(model, backend="sard")(x), model(x))
    assert sard.torch.explain().in_sard["aten.addmm"] == before + 2


def test_the_entry_point_needs_no_import(tmp_path):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    (record := tmp_path / "sard-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: sard\nVersion: 0\n")
    target = project["entry-points"]["torch_dynamo_backends"]["sard"]
    (record / "entry_points.txt").write_text(f"[torch_dynamo_backends]\nsard = {target}\n")
    python(
        "-c",
        f"import sys; sys.path.append({str(tmp_path)!r}); import sard\n"
        "assert 'torch' not in sys.modules\n"
        "import torch\n"
        "torch.compile(lambda x: x @ x, backend='sard')(torch.ones(2, 2))\n"
        "assert sard.torch.explain().in_sard == {'aten.mm': 1}",
    )


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"expected a torch\.nn\.Module, found function"):
        sard.torch.accelerate(perceptron)
    with pytest.raises(Exception, match="takes no mode or options"):
        torch.compile(perceptron(), backend="sard", mode="max-autotune")(torch.ones(6))
    model = sard.torch.accelerate(nn.Sequential(nn.Embedding(5, 6), nn.Linear(6, 2)))
    for index in (5, -1):
        with pytest.raises(sard.InvalidArgument, match=r"embedding.*out of range"):
            model(torch.tensor([0, index]))
