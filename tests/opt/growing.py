"""Grows a random model out of the common operators, one valid step at a time."""

import math

import numpy as np
from running import plain_answers
from sketch import Sketch
from support.graphs import ERRORS

SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 48, 70)
MAX_ELEMENTS = 40_000

STEPS = []


def step(function):
    """A step takes the sketch, a value and its shape, and returns the next value."""
    STEPS.append(function)
    return function


def any_axis(g, shape):
    return int(g.random.integers(-len(shape), len(shape)))


def operand(g, shape):
    """An earlier value of that shape, or else a constant, an input or a transposed input."""
    earlier = [term for term, known in g.values if known == tuple(shape)]
    if earlier and g.pick(True, False):
        return g.pick(*earlier)
    order = g.random.permutation(len(shape))
    return g.pick(
        lambda: g.weights(*shape),
        lambda: g.input(*shape),
        lambda: (
            g.input(*[shape[i] for i in np.argsort(order)]).transpose(*map(int, order))
            if shape
            else g.input()
        ),
    )()


def broadcast_operand(g, shape):
    dims = [g.pick(size, size, 1) for size in shape]
    return operand(g, g.pick(shape, dims, dims[g.random.integers(len(dims) + 1) :]))


def weights(g, *shape, depth):
    numbers = g.numbers(shape) / g.dtype(math.sqrt(max(depth, 1)))
    return g.pick(g.term, g.term, g.term, g.feed)(numbers)


@step
def activation(g, x, shape):
    names = "Relu Sigmoid Tanh Gelu Erf Neg Abs HardSwish HardSigmoid LeakyRelu Elu Softplus Mish"
    return g.pick(
        lambda: x.to(g.pick(*names.split())),
        lambda: x.to(g.pick("Sin", "Cos", "Selu", "Softsign", "Celu")),
        lambda: (x.to("Abs") + 0.5).to(g.pick("Sqrt", "Log", "Reciprocal")),
        lambda: x.to("Tanh").to("Exp") ** g.pick(2.0, 0.3),
        lambda: x.to("Clip", -0.5, 1.0),
        lambda: x * x.to("Sigmoid"),
    )()


@step
def arithmetic(g, x, shape):
    other = broadcast_operand(g, shape)
    return g.pick(
        lambda: g.either_way(g.pick("Add", "Add", "Mul", "Sub", "Max", "Min"), x, other),
        lambda: x / (other.to("Abs") + 1.0),
        lambda: x.to("PRelu", other),
        lambda: g.op("Where", g.input(*shape[-2:], dtype=bool), x, other),
    )()


@step
def transpose(g, x, shape):
    return x.transpose(*map(int, g.random.permutation(len(shape))))


@step
def reshape(g, x, shape):
    axis = any_axis(g, shape) % len(shape)
    part = g.pick(*[n for n in (1, 2, 3, 4) if shape[axis] % n == 0])
    return g.pick(
        lambda: x.reshape(*[0] * axis, part, shape[axis] // part, *shape[axis + 1 :]),
        lambda: x.reshape(*[x.dim(i) for i in range(axis)], -1, *shape[axis + 2 :]),
        lambda: x.to("Flatten", axis=axis),
        lambda: x.to("Unsqueeze", [axis]),
        lambda: x.to("Expand", [g.pick(2, 3) if size == 1 else 1 for size in shape]),
    )()


@step
def select(g, x, shape):
    axis = any_axis(g, shape)
    size = max(shape[axis], 1)
    start = int(g.random.integers(size))
    indices = np.asarray(g.random.integers(-size, size, g.pick((), (1,), (3,), (2, 2))))
    return g.pick(
        lambda: x.to("Slice", [start], [g.pick(size, -1, 99)], [axis], [g.pick(1, 1, 2)]),
        lambda: x.to("Slice", [start], [-99], [axis], [g.pick(-1, -2)]),
        lambda: g.pick(*x.to("Split", [start, size - start], axis=axis, outputs=2)),
        lambda: x.to("Gather", g.pick(g.term, g.feed)(indices), axis=axis),
    )()


@step
def enlarge(g, x, shape):
    axis, other = any_axis(g, shape), list(shape)
    other[axis] = g.pick(shape[axis], 0, 1, 5)
    pads = [g.pick(0, 1, 2) * (i % len(shape) > 1) for i in range(2 * len(shape))]
    return g.pick(
        lambda: g.op(
            "Concat",
            *g.pick(lambda a, b: (a, b), lambda a, b: (b, a, b))(x, operand(g, other)),
            axis=axis,
        ),
        lambda: x.to("Pad", pads, mode=g.pick("constant", "constant", "edge", "reflect")),
        lambda: x.to("Tile", [g.pick(1, 1, 2) for _ in shape]),
    )()


@step
def reduce(g, x, shape):
    axes = sorted({any_axis(g, shape) % len(shape) for _ in range(g.pick(1, 2))})
    name = g.pick("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    return g.pick(
        lambda: x.to(f"Reduce{name}", axes, keepdims=g.pick(0, 1)),
        lambda: x.to(g.pick("GlobalAveragePool", "GlobalMaxPool")),
        lambda: x.to("CumSum", axes[0], reverse=g.pick(0, 1)),
    )()


@step
def normalise(g, x, shape):
    axis, channels = any_axis(g, shape), shape[1 % len(shape)]
    scale, bias = g.weights(channels), g.weights(channels)
    groups = g.pick(*[n for n in (1, 2, 3, 4) if channels % n == 0])
    tail = [operand(g, shape[axis:]) for _ in range(g.pick(1, 2))]
    return g.pick(
        lambda: x.to(g.pick("Softmax", "LogSoftmax"), axis=axis),
        lambda: x.to("LayerNormalization", *tail, axis=axis, epsilon=0.1),
        lambda: x / ((x * x).to("ReduceMean", [axis]) + 0.1).to("Sqrt"),
        lambda: x.to("InstanceNormalization", scale, bias, epsilon=0.1),
        lambda: x.to("GroupNormalization", scale, bias, num_groups=groups, epsilon=0.1),
        lambda: x.to("BatchNormalization", scale, bias, g.weights(channels), [1.5] * channels),
    )()


@step
def multiply(g, x, shape):
    depth, size = shape[-1], g.pick(*SIZES)
    batch = g.pick((), (), tuple(g.pick(n, 1) for n in shape[:-2]))
    return g.pick(
        lambda: x @ weights(g, *batch, depth, size, depth=depth),
        lambda: x @ weights(g, depth, size, depth=depth) + g.weights(size),
        lambda: x @ weights(g, size, depth, depth=depth).transpose(1, 0),
        lambda: x @ operand(g, (*batch, depth, size)),
        lambda: x @ weights(g, depth, depth=depth),
        lambda: operand(g, (size, shape[-2 % len(shape)])) @ x,
    )()


@step
def attend(g, x, shape):
    if len(shape) < 2:
        return x
    keys, batch = g.pick(*SIZES), g.pick(shape[:-2], [g.pick(n, 1) for n in shape[:-2]])
    scores = x @ g.input(*batch, shape[-1], keys) * 0.25
    scores = g.pick(lambda: scores, lambda: scores + broadcast_operand(g, (*shape[:-1], keys)))()
    return scores.to("Softmax") @ g.input(*batch, keys, g.pick(*SIZES))


def window(g, shape):
    spatial = max(len(shape) - 2, 1)

    def sizes(*choices):
        same = [g.pick(*choices)] * spatial
        return g.pick(same, same, [g.pick(*choices) for _ in range(spatial)])

    kernel = sizes(1, 1, 2, 3, 3, 3, 5, 7)
    pads = g.pick([size // 2 for size in kernel] * 2, [g.pick(0, size // 2) for size in kernel * 2])
    padding = g.pick({"pads": pads}, {"pads": pads}, {}, {"auto_pad": "SAME_UPPER"})
    return kernel, {"strides": sizes(1, 1, 1, 2, 3), "dilations": sizes(1, 1, 1, 2), **padding}


@step
@step
def convolve(g, x, shape):
    channels, (kernel, attributes) = shape[1 % len(shape)], window(g, shape)
    group = max(g.pick(1, 1, channels, *[n for n in (2, 3) if channels % n == 0]), 1)
    each = g.pick(1, 1, 2) if group == channels > 1 else g.pick(*SIZES)
    bias, depth = g.pick(None, g.weights(group * each)), channels // group * math.prod(kernel)
    if g.pick(True, True, True, False):
        filters = weights(g, group * each, channels // group, *kernel, depth=depth)
        return x.to("Conv", filters, bias, group=group, **attributes)
    filters = weights(g, channels, each, *kernel, depth=depth)
    return x.to("ConvTranspose", filters, bias, group=group, **attributes)


@step
def pool(g, x, shape):
    kernel, attributes = window(g, shape)
    attributes |= {"kernel_shape": kernel, "ceil_mode": g.pick(0, 0, 1)}
    if g.pick(True, False):
        return x.to("MaxPool", **attributes)
    return x.to("AveragePool", count_include_pad=g.pick(0, 1), **attributes)


@step
def resize(g, x, shape):
    scales = np.float32([1 if i < 2 else g.pick(2, 2, 0.5, 1.7) for i in range(len(shape))])
    mapping = g.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    mode = g.pick("nearest", "linear", "linear", "cubic")
    return x.to("Resize", None, scales, mode=mode, coordinate_transformation_mode=mapping)


def try_step(g, take, x, shape):
    """The step's result and its numbers, or None with the sketch as it was."""
    counts = len(g.nodes), len(g.constants), len(g.inputs)
    y = take(g, x, shape)
    g.outputs = [y.name]
    try:
        (numbers,) = plain_answers(g)
        if (
            numbers.ndim in range(1, 6)
            and numbers.size <= MAX_ELEMENTS
            and np.isfinite(numbers).all()
        ):
            return y, numbers
    except ERRORS:
        pass
    for port in g.inputs[counts[2] :]:
        del g.feeds[port.name]
    del g.nodes[counts[0] :], g.constants[counts[1] :], g.inputs[counts[2] :]
    return None


def grow(seed, steps=8):
    g = Sketch(seed)
    shape = [g.pick(1, 1, 2, 3)] + [g.pick(*SIZES) for _ in range(g.pick(1, 2, 3, 3, 3, 4))]
    while math.prod(shape) > MAX_ELEMENTS / 4:
        shape[int(np.argmax(shape))] //= 2
    g.values = [(g.input(*[g.pick(size, ("n", size)) for size in shape]), tuple(shape))]
    for _ in range(steps):
        x, shape = g.pick(*g.values[-1:] * 4, *g.values[-3:])
        if result := try_step(g, g.pick(*STEPS), x, shape):
            y, numbers = result
            # Large numbers would make the next step's rounding errors large too.
            largest = float(np.abs(numbers).max(initial=0))
            g.values.append((y / largest if largest > 12 else y, numbers.shape))
    used = {name for node in g.nodes for name in node.input}
    g.outputs = []
    g.expose(*[term for term, _ in g.values if term.name not in used], g.values[-1][0])
    return g
