"""What each fusion rule should match, in all its spellings, and its near misses."""

import math
from functools import partial

import numpy as np
import sketch

PATTERNS = {}
pattern = partial(sketch.pattern, PATTERNS)


def product_of(g, *factors):
    """In any order and grouping, but with no product of two constants."""
    terms = [factor for factor in factors if isinstance(factor, sketch.Term)]
    result = terms[g.random.integers(len(terms))]
    rest = [factor for factor in factors if factor is not result]
    if len(rest) == 2 and len(terms) > 1 and g.pick(True, False):
        return result * (rest[0] * rest[1])
    for index in g.random.permutation(len(rest)):
        result = result * rest[index]
    return result


def scaled(g, x, factor):
    return g.pick(lambda: x * factor, lambda: x / (1 / factor))()


# Spellings


@pattern("expand_power", "exponent", "integer")
def small_power(g):
    if g.twist == "integer":
        return g.input("n", 3, dtype=np.int32) ** 2.0
    return g.input("n", 3).to("Exp") ** g.unless("exponent", g.pick(2.0, 3.0, 0.5, -0.5, -1.0), 2.5)


@pattern("spell_reciprocal", "enlarged", gives="Reciprocal")
def one_over(g):
    return g.unless("enlarged", 1.0, [1.0, 1.0]) / g.input("n", 1)


@pattern("fuse_clamp", "vector", "nan", "double", gives="Unary")
def limits(g):
    if g.twist == "double":
        g.dtype = np.float64
    x = g.input("n", 3)
    if g.twist in ("vector", "nan"):
        return x.to("Max", g.unless("nan", [0.1, 0.2, 0.3], math.nan))
    low, high = g.pick((-0.5, 0.75), (0.5, -0.25))
    return g.pick(
        lambda: x.to("Clip", low, high),
        lambda: g.either_way("Max", g.either_way("Min", x, high), low),
        lambda: x.to("Relu").to("Clip", low, high),
    )()


# Activations

gated = partial(
    pattern, "fuse_gated_activation", "constant", "other_input", "exposed", gives="Unary"
)


def gate_input(g, x):
    return g.input("n", 8) if g.twist == "other_input" else x


@gated("enlarged")
def gelu(g):
    x = g.input("n", 8)
    erf = g.inner(scaled(g, gate_input(g, x), g.unless("constant", 0.5**0.5, 0.7)).to("Erf"))
    half = g.unless("enlarged", 0.5, [[[0.5]]])
    return g.pick(lambda: product_of(g, x, erf + 1.0, half), lambda: x * (erf * half + 0.5))()


@gated()
def gelu_tanh(g):
    x, root = g.input("n", 8), math.sqrt(2 / math.pi)
    y, cubic = gate_input(g, x), g.unless("constant", 0.044715, 0.045)
    inner = g.pick(
        lambda: (y + y**3.0 * cubic) * root,
        lambda: (y + y * y * y * cubic) * root,
        lambda: y * root * (y * cubic * y + 1.0),
    )()
    return product_of(g, x, g.inner(inner.to("Tanh")) + 1.0, 0.5)


@gated()
def swish(g):
    x = g.input("n", 8)
    y = gate_input(g, x)
    y = y + 0.5 if g.twist == "constant" else g.pick(lambda: y, lambda: y * 1.702)()
    return x * g.inner(y.to("Sigmoid"))


@gated()
def hard_swish(g):
    x = g.feed(3 * g.numbers((g.size("n"), 8)))
    y, middle = gate_input(g, x), g.unless("constant", 3.0, 2.0)
    return g.pick(
        lambda: x * g.inner(y.to("HardSigmoid", alpha=1 / 6, beta=middle / 6)),
        lambda: product_of(g, x, g.inner((y + middle).to("Clip", 0.0, 6.0)), 1 / 6),
    )()


@gated()
def mish(g):
    x = g.input("n", 8)
    soft = gate_input(g, x).to(g.unless("constant", "Softplus", "Softsign"))
    return x * g.inner(soft.to("Tanh"))


@pattern("fuse_hard_sigmoid", "top", "exposed", gives="Unary")
def hard_sigmoid(g):
    clamped = (g.input("n", 8) * 3.0 + 3.0).to("Clip", 0.0, g.unless("top", 6.0, 5.0))
    return scaled(g, g.inner(clamped), 1 / 6)


# Normalisations


def normalised_axes(g):
    """The axes of a [n, 4, 4, 4] tensor, and the shape of a parameter for them."""
    if g.twist == "scattered":
        return [1, 3], (4, 1, 4)
    return g.pick(([-1], (4,)), ([3], (1, 1, 4)), ([2, 3], (4, 4)), ([1], (4, 1, 1)))


def mean(g, x, axes):
    return x.to("ReduceMean", axes, keepdims=int(g.twist != "keepdims"))


def deviation(g, x, axes):
    power = g.pick(lambda: x**2.0, lambda: x * x)() if g.twist != "power" else x**4.0
    return g.inner(mean(g, power, axes)) + g.unless("epsilon", 1e-2, [1e-2, 0.1, 0.2, 0.3])


def divide_by_root(g, x, variance):
    return g.pick(
        lambda: x / variance.to("Sqrt"),
        lambda: x * (1.0 / variance.to("Sqrt")),
        lambda: x * variance**-0.5,
    )()


def affine(g, x, shape):
    """Parameters that fit, that vary along another axis, that are fed, or none."""
    for combine in (lambda a, b: a * b, lambda a, b: a + b):
        kind = g.pick(g.weights, g.weights, g.input, None)
        x = combine(x, kind(*g.pick(shape, shape, (1,), (4, 1)))) if kind else x
    return x


normalisation = partial(pattern, "fuse_normalization", "power", "epsilon", "scattered", "exposed")


@normalisation("keepdims", gives="LayerNormalization")
def layer_norm(g):
    x, (axes, shape) = g.input(g.unless("keepdims", "n", 4), 4, 4, 4), normalised_axes(g)
    centred = x - mean(g, x, axes)
    return affine(g, divide_by_root(g, centred, deviation(g, centred, axes)), shape)


@pattern("spell_variance", "other_axes", "other_input", gives="LayerNormalization")
def layer_norm_from_moments(g):
    x, (axes, shape) = g.input("n", 4, 4, 4), normalised_axes(g)
    centred = x - mean(g, x, axes)
    y = g.pick(x, centred)
    first = mean(g, y * 0.5 if g.twist == "other_input" else y, g.unless("other_axes", axes, [0]))
    variance = g.either_way("Max", mean(g, y * y, axes) - first * first, 0.0)
    return affine(g, divide_by_root(g, centred, variance + 0.1), shape)


@normalisation("other_input", gives="RMSNormalization")
def rms_norm(g):
    x, (axes, shape) = g.input("n", 4, 4, 4), normalised_axes(g)
    y = g.input("n", 4, 4, 4) if g.twist == "other_input" else x
    return affine(g, divide_by_root(g, y, deviation(g, x, axes)), shape)


@normalisation(gives="RMSNormalization")
def norm_centred_along_another_axis(g):
    x, (axes, _) = g.input("n", 4, 4, 4), normalised_axes(g)
    centred = x - mean(g, x, [2])
    return divide_by_root(g, centred, deviation(g, centred, axes))


@pattern("fuse_normalization", gives="RMSNormalization")
def rms_norm_between_casts(g):
    g.dtype = np.float32
    x = g.input("n", 4, dtype=np.float16).cast(np.float32)
    unit = divide_by_root(g, x, deviation(g, x, [-1]))
    return unit.cast(np.float16) * g.numbers(4, np.float16)


@normalisation("other_input", gives="LayerNormalization")
def distributed_layer_norm(g):
    x, (axes, shape) = g.input("n", 4, 4, 4), normalised_axes(g)
    middle = mean(g, x, axes)
    factor = deviation(g, x - middle, axes).to("Sqrt").to("Reciprocal") * g.weights(*shape)
    y = g.input("n", 4, 4, 4) if g.twist == "other_input" else x
    return y * factor + (g.weights(*shape) - middle * factor)


@pattern("fuse_group_normalization", "uneven", "batch", "exposed", gives="GroupNormalization")
def group_norm(g):
    x, groups = g.input(g.unless("batch", "n", 2), 6, 4, "w"), g.unless("uneven", g.pick(2, 3), 4)
    grouped = x.reshape(g.unless("batch", 0, 1), groups, -1)
    unit = g.inner(grouped.to("InstanceNormalization", g.weights(groups), g.weights(groups)))
    return unit.to("Reshape", x.to("Shape")) * g.weights(6, 1, 1) + g.weights(6, 1, 1)


@pattern("fuse_softmax", "other_axis", "two_axes", "exposed")
def softmax(g):
    x, axes = g.input(4, 4, "n"), g.unless("two_axes", [g.pick(0, 1, -1)], [0, 1])
    shifted = x - x.to("ReduceMax", g.unless("other_axis", axes, [(axes[0] + 1) % 3]))
    powers = g.inner(shifted.to("Exp"))
    total = powers.to("ReduceSum", axes)
    return g.pick(lambda: powers / total, lambda: shifted - total.to("Log"))()


# Attention


@pattern("fuse_rotation", "order", "offset", "shared_factor", "exposed")
def rotary_embedding(g):
    x, start = g.input("b", 2, "s", 8), g.unless("offset", 0, 1)
    lower, upper = (
        x.to("Slice", [start], [start + 4], [-1]),
        x.to("Slice", [g.pick(4, -4)], [99], [3]),
    )
    if g.twist is None and g.pick(True, False):
        lower, upper = x.to("Split", axis=-1, num_outputs=2, outputs=2)
    lower, upper = g.unless("order", (lower, upper), (upper, lower))
    rotated = g.inner(g.op("Concat", upper.to("Neg"), lower, axis=-1))
    return x * g.input("b", 1, "s", 8) + rotated * g.input("s", g.unless("shared_factor", 8, 1))


def mask_scores(g, scores):
    if g.twist == "fill":
        return g.op("Where", g.input("s", "t", dtype=bool), scores, -1e4)
    if g.twist == "late_cap":
        return (scores + g.input("s", "t")).to("Tanh")
    for _ in range(g.pick(0, 1, 2)):
        fill = g.pick(-math.inf, float(np.finfo(g.dtype).min))
        mask = g.input("s", "t", dtype=bool)
        scores = g.pick(
            lambda s=scores: s + g.input(*g.pick(("b", 1, 1, "t"), ("s", "t"), (2, 1, 1, 1, 1))),
            lambda s=scores, m=mask, f=fill: g.op("Where", m, s, f),
            lambda s=scores, m=mask, f=fill: g.op("Where", m, f, s),
        )()
    return scores


def softmax_weights(g, scores):
    weights = g.inner(scores.to("Softmax", axis=g.unless("axis", -1, -2)))
    if g.twist == "guard" or g.pick(True, False):
        weights = g.op("Where", weights.to("IsNaN"), g.unless("guard", 0.0, 1.0), weights)
    return weights


def maybe_scaled(g, x):
    return g.pick(lambda: x, lambda: scaled(g, x, 0.6))()


@pattern(
    "fuse_attention",
    "axis",
    "fill",
    "late_cap",
    "key_scale",
    "guard",
    "exposed",
    gives="ScaledAttention",
)
def attention(g):
    query = maybe_scaled(g, g.input("b", "s", 8)).reshape(0, 0, 2, 4).transpose(0, 2, 1, 3)
    key = g.input(g.pick("b", ("b", 1)), "t", 2, 4)
    key = maybe_scaled(g, maybe_scaled(g, key).transpose(0, 2, 3, 1))
    scores = maybe_scaled(g, query @ key)
    factors = g.input(*g.unless("key_scale", (2, 1, 1), ("t",))).to("Sigmoid")
    scores = scores * factors if g.twist == "key_scale" or g.pick(True, False) else scores
    scores = g.pick(lambda: scores, lambda: scores.to("Tanh") * 3.0)()
    scores = maybe_scaled(g, mask_scores(g, scores))
    return softmax_weights(g, scores) @ g.input("b", 2, "t", 3)


def repeat_heads(g, query, axis):
    x = g.input("b", 2, "t", 4)
    batch = g.pick(x, query).dim(0)
    shape = g.vector(batch, *((2, 3) if axis == 2 else (3, 2)), x.dim(2), 4)
    expanded = x.to("Unsqueeze", [axis]).to("Expand", shape)
    return expanded.reshape(batch, 6, x.dim(2), 4, allowzero=1)


@pattern("fuse_attention", gives="ScaledAttention")
def attention_with_repeated_heads(g):
    """Heads that are repeated along axis 1 are tiled, which is not what a group means."""
    query = g.input("b", g.pick(6, 1, ("h", 6), ("h", 1)), "s", 4)
    key, value = (repeat_heads(g, query, g.pick(2, 2, 2, 1)) for _ in range(2))
    return softmax_weights(g, query @ maybe_scaled(g, key.transpose(0, 1, 3, 2))) @ value


@pattern("fuse_attention", "other_shape", gives="ScaledAttention")
def attention_with_reshaped_scores(g):
    scores = g.input(6, 4, 5) @ g.input(6, 5, 4)
    scores = g.pick(lambda: scores, lambda: scores + g.weights(4, 4))()
    masked = scores.reshape(-1, 3, 4, 4) + g.input(*g.pick((2, 1, 4, 4), (3, 1, 4)))
    scores = masked.reshape(*g.unless("other_shape", (6, 4, 4), (6, 2, 8)))
    return softmax_weights(g, scores) @ g.input(6, g.unless("other_shape", 4, 8), 3)


@pattern("fuse_attention", "other_rows", gives="ScaledAttention")
def attention_with_a_reshaped_softmax(g):
    scores = (g.input(6, 4, 5) @ g.input(6, 5, 4)).reshape(
        *g.unless("other_rows", (2, 3, 4, 4), (2, 3, 2, 8))
    )
    if g.twist is None:
        g.sizes |= {"b": 2, "s": 4, "t": 4}
        scores = g.pick(lambda: scores, lambda: scores + g.input("b", 1, 1, "t"))()
    return softmax_weights(g, maybe_scaled(g, scores)).reshape(6, 4, 4) @ g.input(6, 4, 3)


# Products


def product(g):
    """A product whose result is [n, 4, 4, 4], and the shape of a number for each channel."""
    bias = g.pick(None, g.weights(4))
    if g.pick(True, False):
        group = g.pick(1, 2)
        weights = g.weights(4, 2 // group, 3, 3)
        return g.input("n", 2, 4, 4).to("Conv", weights, bias, pads=[1] * 4, group=group), (4, 1, 1)
    weights = g.pick(lambda: g.weights(5, 4), lambda: g.weights(4, 1100).transpose(1, 0))()
    depth = 1100 if g.nodes and g.nodes[-1].output[0] == weights.name else 5
    return g.input("n", 4, 4, depth) @ weights, (4,)


def per_channel(g, shape):
    shape = g.unless("axis", g.pick(shape, (1, *shape), ()), (4, 1))
    return g.weights(*g.unless("enlarged", shape, (1, 1, 1, 1, 1)))


@pattern("fuse_bias", "axis", "enlarged", "activated", "exposed")
def bias(g):
    y, shape = product(g)
    y = y.to("Relu") if g.twist == "activated" else g.inner(y)
    return g.pick(lambda a, b: a + b, lambda a, b: a - b)(y, per_channel(g, shape))


@pattern("fuse_scale", "axis", "enlarged", "infinite", "divisor", "exposed")
def scale(g):
    y, shape = product(g)
    factor = per_channel(g, shape)
    if g.twist == "infinite":
        return y * math.inf
    if g.twist == "divisor":
        return factor / (y + 500.0)
    return g.pick(lambda a, b: a * b, lambda a, b: a / b)(g.inner(y), factor)


@pattern("fuse_scale", "grouped")
def batch_norm_after_transposed_convolution(g):
    group = g.unless("grouped", 1, 2)
    y = g.input("n", 2, 3, 3).to("ConvTranspose", g.weights(2, 4 // group, 2, 2), group=group)
    return y.to("BatchNormalization", *[g.weights(4) for _ in range(3)], [0.5, 1.0, 2.0, 3.0])


@pattern("fuse_scale", "exposed")
def scaled_operand(g):
    return g.inner(scaled(g, g.input("n", 4), 0.3)) @ g.input(4, "m")


@pattern("fuse_residual", "enlarged", "activated", "exposed")
def residual(g):
    if g.twist == "enlarged":
        return g.input(1, 5) @ g.weights(5, 4) + g.input(3, 4)
    y, _ = product(g)
    y = y.to("Relu") if g.twist == "activated" else g.inner(y)
    return (y + g.input(*g.pick(("n", 4, 4, 4), (("n", 1), 4, 1, 4), (4, 4)))).to("Relu")


@pattern("fuse_residual")
def residual_that_enlarges_when_run(g):
    return g.input(("n", 1), 5) @ g.weights(5, 4) + g.input(("n", 3), 4) + g.weights(4)


@pattern("fuse_activation", "other_type", "exposed")
def activation(g):
    y = g.inner(product(g)[0])
    if g.twist == "other_type":
        return y.to("IsNaN")
    return g.pick(
        lambda: y.to(g.pick("Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "Abs", "Softplus")),
        lambda: y.to("LeakyRelu", alpha=0.3).to("Tanh"),
        lambda: y.to("Clip", 0.0, 6.0),
    )()


@pattern("move_before_view", "exposed")
def epilogue_after_a_transpose(g):
    y = g.inner(product(g)[0].transpose(0, 3, 1, 2))
    return g.pick(lambda: y.to("Relu"), lambda: y * g.weights(4, 1, 1) + g.input("n", 4, 4, 4))()


@pattern("fuse_residual")
def sum_of_a_product_and_a_transposed_one(g):
    return product(g)[0].transpose(0, 3, 1, 2) + product(g)[0]


@pattern("fuse_transposed_weights", "batch_axes")
def transposed_weights(g):
    if g.twist == "batch_axes":
        return g.input("n", 4) @ g.input(4, 2, 3).transpose(1, 0, 2)
    return g.input("n", 100).to("Gemm", g.weights(90, 100), g.weights(90), transB=1)


@pattern("keep_batch_axes", "other_columns", "exposed")
def flattened_rows(g):
    x = g.input("b", "s", 6)
    y = g.inner(x.reshape(-1, 6).to("Gemm", g.weights(6, 4), g.weights(4)))
    last = g.unless("other_columns", (4,), (2, 2))
    return y.reshape(x.dim(0), x.dim(1), *last, allowzero=1).to("Relu")


@pattern("join_sibling_products", "other_input", "fed", "exposed", gives="Split")
def siblings(g):
    x, transposed = g.input("b", "s", 80), g.pick(True, False)
    results = []
    for _ in range(g.pick(2, 3)):
        columns, make = g.pick(110, 120), g.unless("fed", g.weights, g.input)
        weights = make(columns, 80).transpose(1, 0) if transposed else make(80, columns)
        y = (g.input("b", "s", 80) if g.twist == "other_input" else x) @ weights
        y = g.pick(lambda y=y: y, lambda y=y, n=columns: y + g.weights(n))()
        results.append(g.inner(y).to("Relu"))
    return results


@pattern("fuse_pointwise", "smaller", "exposed", gives="Pointwise")
def chain(g):
    x = g.input("n", 6)
    shared = g.inner((g.input(6) if g.twist == "smaller" else x).to("Sin"))
    if g.twist:
        return shared + x
    return g.op(
        "Where", g.feed(g.numbers(6)).to("Less", 0.0), shared * shared, x - g.input("n", 1)
    ).cast(np.float64)


@pattern("fuse_pointwise", gives="Pointwise")
def chain_beyond_the_limits(g):
    total = g.input("n", 3)
    for _ in range(30):
        total = total.to("Tanh") + g.pick(g.input, g.weights)(3)
    return total
