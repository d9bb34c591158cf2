"""Normalisations, softmax, the losses and the training domain."""

import numpy as np
import pytest
from support.graphs import (
    assert_refused,
    build,
    check,
    check_op,
    f32,
    i64,
    noise,
    op,
    refuse_op,
    run,
    run_evaluator,
)
from support.peers import agree, normal, pick, seeds, sizes

TRAINING = "ai.onnx.preview.training"


@seeds(20)
def test_softmaxes_agree_with_onnxruntime_before_and_after_opset_13(random):
    x = normal(random, *sizes(random, 1, 4, pick(random, 1, 2, 3, 4)))
    axis = int(random.integers(-x.ndim, x.ndim))
    agree(pick(random, "Softmax", "LogSoftmax"), [x], axis=axis, opset=pick(random, 11, 13))


def test_softmax_copes_with_extreme_scores_and_empty_rows():
    x = f32([[3e38, 3e38, -np.inf], [-1e30, -np.inf, -2e30], [0, np.nan, 1]])
    check_op("Softmax", [x], f32([[0.5, 0.5, 0], [1, 0, 0], [np.nan] * 3]))
    check_op("Softmax", [noise(2, 0, 3)], noise(2, 0, 3), axis=1, opset=11)


@seeds(12)
def test_layer_normalization_and_its_statistics_agree_with_onnxruntime(random):
    x = normal(random, *sizes(random, 3, 5, pick(random, 2, 3, 4)))
    axis = int(random.integers(-x.ndim, x.ndim))
    shape = pick(random, x.shape[axis:], x.shape[-1:], (1,))
    inputs = [x, normal(random, *shape), pick(random, None, normal(random, *shape))]
    agree("LayerNormalization", inputs, pick(random, 1, 3), axis=axis, epsilon=1e-3)


def test_layer_normalization_is_not_upset_by_a_large_mean():
    check_op("LayerNormalization", [f32([[9999, 10001]]), f32([1, 1])], f32([[-1, 1]]), epsilon=0.0)


@pytest.mark.parametrize(("given", "wanted"), [(np.float16, np.float32), (np.float32, np.float16)])
def test_layer_normalization_before_opset_17_takes_the_type_of_its_scale(given, wanted):
    inputs = [noise(2, 4, dtype=given), noise(4, dtype=wanted), noise(4, dtype=wanted, seed=1)]
    agree("LayerNormalization", inputs, opset=14)


def test_rms_normalization_takes_the_type_of_its_scale():
    x = np.array([[300, -300]], np.float16)  # Their squares are beyond a half.
    check_op("RMSNormalization", [x, f32([2, 3])], f32([[2, -3]]))


@pytest.mark.parametrize("shape", [(2, 6, 5), (1, 6, 2, 3, 2), (0, 6, 2)])
def test_group_and_instance_normalization_agree_with_onnxruntime(shape):
    inputs = [noise(*shape), noise(6, seed=1), noise(6, seed=2)]
    empty = {"peer": [inputs[0]]} if 0 in shape else {}
    agree("InstanceNormalization", inputs, **empty)
    agree("GroupNormalization", inputs, num_groups=2, **empty)


def test_first_group_normalization_has_one_scale_for_each_group():
    x = f32([[[1], [3], [5], [9]]])
    expected = f32([[[8], [12], [17], [23]]])
    agree(
        "GroupNormalization",
        [x, f32([2, 3]), f32([10, 20])],
        peer=[expected],
        num_groups=2,
        epsilon=0.0,
        opset=18,
    )


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4), (2, 3, 2, 2, 2)])
@pytest.mark.parametrize(("opset", "outputs"), [(7, 1), (9, 1), (15, 1), (15, 3)])
def test_batch_normalization_agrees_with_onnxruntime(shape, opset, outputs):
    inputs = [noise(*shape), *(noise(3, seed=i) for i in range(3)), f32([0.5, 1, 2])]
    mode = {"training_mode": 1, "momentum": 0.75} if outputs > 1 else {}
    agree("BatchNormalization", inputs, outputs, opset=opset, **mode)


def test_batch_normalization_that_is_not_spatial_has_statistics_for_each_element():
    inputs = [noise(2, 3, 4), *(noise(3, 4, seed=i) for i in range(3)), abs(noise(3, 4)) + 1]
    agree("BatchNormalization", inputs, opset=7, spatial=0)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_lrn_sums_the_neighbouring_channels(size):
    x = noise(2, 4, 3)
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), (0, 0)])
    sums = sum(squares[:, i : i + 4] for i in range(size))
    agree("LRN", [x], peer=[x / (2 + 0.5 / size * sums) ** 0.75], size=size, alpha=0.5, bias=2.0)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_leaves_a_row_of_zeros(p):
    agree("LpNormalization", [f32([[0, 3], [0, -4]])], p=p, axis=0)


@seeds(16)
def test_losses_agree_with_the_evaluator(random):
    scores = normal(random, 3, 4, *sizes(random, 1, 3, pick(random, 0, 1, 2)))
    target = random.integers(0, 4, scores[:, 0].shape).astype(pick(random, np.int32, np.int64))
    attributes = {"reduction": pick(random, "mean", "sum", "none")}
    if pick(random, False, True):
        target.flat[0] = attributes["ignore_index"] = -100
    name = pick(random, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    inputs = [scores, target, pick(random, None, abs(normal(random, 4)))]
    agree(name, inputs, peer=run_evaluator, **attributes)


@pytest.mark.parametrize("step", [0, 3])
def test_adam_corrects_its_bias_after_the_first_step(step):
    x, gradient, mean, square = noise(3), noise(3, seed=1), noise(3, seed=2), abs(noise(3, seed=3))
    new_mean, new_square = (mean + gradient) / 2, 0.75 * square + 0.25 * gradient**2
    rate = 0.1 * (1 - 0.75**step) ** 0.5 / (1 - 0.5**step) if step else 0.1
    expected = (x - rate * new_mean / (np.sqrt(new_square) + 1e-6), new_mean, new_square)
    inputs = [f32(0.1), i64(step), x, gradient, mean, square]
    check_op("Adam", inputs, expected, domain=TRAINING, alpha=0.5, beta=0.75)


@pytest.mark.parametrize(
    "activation",
    ["Relu", "Tanh", "Sigmoid", "Exp", "Sin", "Cos", "Abs", "Neg", "Softmax", "LogSoftmax"],
)
def test_gradient_matches_finite_differences(activation):
    shapes = {"x": (2, 3, 4), "w": (5, 4), "b": (5,)}
    feeds = {name: noise(*shape, dtype=np.float64) for name, shape in shapes.items()}
    nodes = [
        op("Transpose", "w", "turned"),
        op("MatMul", "x turned", "product"),
        op("Sub", "product b", "shifted"),
        op(activation, "shifted", "active"),
        op("Pow", "active two", "square"),
        op("Add", "square two", "positive"),
        op("Sqrt", "positive", "root"),
        op("Log", "root", "logarithm"),
        op("Div", "logarithm b", "ratio"),
        op("Flatten", "ratio", "flat"),
        op("ReduceMean", "flat axes", "means", keepdims=0),
        op("ReduceSum", "means", "y", keepdims=0),
    ]
    constants = {"two": np.array(2.0), "axes": i64([1])}
    forward = build(nodes, feeds, ["y"], constants)
    expected = {}
    for name in "wb":
        steps = np.eye(feeds[name].size).reshape(-1, *shapes[name]) * 1e-6
        ends = [
            [run(forward, feeds | {name: feeds[name] + s})[0] for s in (step, -step)]
            for step in steps
        ]
        expected[f"d{name}"] = np.array([(high - low) / 2e-6 for high, low in ends]).reshape(
            shapes[name]
        )
    nodes.append(op("Gradient", "w b x", "dw db", domain=TRAINING, xs=["w", "b"], zs=["x"], y="y"))
    check(nodes, feeds, expected, constants, rtol=1e-5, atol=1e-6)


def test_gradient_is_taken_at_its_own_inputs():
    nodes = [op("Mul", "x x", "y"), op("Gradient", "at", "slope", domain=TRAINING, xs=["x"], y="y")]
    check(nodes, {"x": f32([1]), "at": f32([5])}, {"y": f32([1]), "slope": f32([10])})


def test_gradient_names_the_operator_that_it_cannot_differentiate():
    nodes = [op("Erf", "x", "y"), op("Gradient", "x", "slope", domain=TRAINING, xs=["x"], y="y")]
    feeds = {"x": f32([1])}
    assert_refused(build(nodes, feeds, ["slope"]), feeds, "cannot differentiate .*Erf")


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "message"),
    [
        ("Softmax", [(2, 3)], {"axis": 2}, "axis is 2, expected -2 to 1"),
        ("Softmax", [(2, 3)], {"axis": -3, "opset": 11}, "axis is -3"),
        (
            "LayerNormalization",
            [(2, 3), (2,)],
            {},
            r"scale has shape \[2\].*broadcasts to \[2, 3\]",
        ),
        ("GroupNormalization", [(1, 3, 2), (3,), (3,)], {"num_groups": 2}, "divide into 2 groups"),
        (
            "InstanceNormalization",
            [(1, 3, 2), (3,), (2,)],
            {},
            r"bias has shape \[2\], expected \[3\]",
        ),
        ("BatchNormalization", [(2, 1), *[(3,)] * 4], {}, r"scale has shape \[3\], expected \[1\]"),
        ("LRN", [(1, 3, 2)], {"size": 0}, "size is 0"),
        ("LpNormalization", [(3,)], {"p": 3}, "p is 3, expected 1 or 2"),
    ],
)
def test_bad_normalizations_are_refused(name, shapes, attributes, message):
    refuse_op(name, [noise(*shape) for shape in shapes], message, **attributes)


def test_a_loss_refuses_a_class_that_does_not_exist():
    refuse_op("SoftmaxCrossEntropyLoss", [noise(2, 3), i64([0, 7])], "7")
