"""What each clean-up rule should match, and its near misses."""

from functools import partial

import numpy as np
import sketch

PATTERNS = {}
pattern = partial(sketch.pattern, PATTERNS)


@pattern("fold_constants", "fed", "random", "huge", "faulty")
def constant_arithmetic(g):
    x = g.input("n", 4)
    if g.twist == "random":
        return x + g.weights(4).to("RandomUniformLike").to("Floor")
    if g.twist == "huge":
        return x + g.op("Expand", 1.5, [1 << 23]).to("ReduceMax", keepdims=0)
    if g.twist == "faulty":
        never = g.subgraph(lambda: g.weights(4).to("Gather", [9]))
        return g.op(
            "If", g.feed(np.array(False)), then_branch=never, else_branch=g.subgraph(lambda: x)
        )
    return x + (g.input(4) if g.twist == "fed" else g.weights(4)).to("Tanh")


@pattern("gather_before_transpose", "untied", "other_axis")
def tied_embedding(g):
    table, ids = g.weights(90, 100), g.input(*g.pick((), ("n",), ("b", "s")), dtype=np.int64)
    rows = table.transpose(1, 0).to("Gather", ids, axis=g.unless("other_axis", 0, 1))
    return [rows] if g.twist == "untied" else [rows, g.input("n", 90) @ table]


@pattern("fold_shape_arithmetic", "dynamic")
def known_size(g):
    x = g.input("n", g.unless("dynamic", 4, "m"))
    return x * x.dim(1).cast(g.dtype)


@pattern("share_shape_arithmetic", "namesake")
def size_of_two_values(g):
    x = g.input(("n", 3), 4)
    y = g.input(("n", 5), 4) if g.twist == "namesake" else x.to("Tanh")
    return [x.dim(0).to("ConstantOfShape"), y.dim(0).to("ConstantOfShape").to("Cos")]


@pattern("shorten_shape_arithmetic", "reordered", gives="Shape")
def part_of_a_shape(g):
    sizes = g.input("a", "b", "c").to("Shape")
    if g.twist == "reordered":
        return sizes.to("Gather", [2, 1])
    return g.pick(
        lambda: sizes.to("Gather", 1).to("Unsqueeze", [0]), lambda: sizes.to("Slice", [1], [3])
    )()


@pattern("expand_last", "full_operand", "integer_division")
def work_on_an_expanded_mask(g):
    dims = g.input("s", 4).to("Shape")
    if g.twist == "integer_division":
        return 7 / g.input(4, dtype=np.int64).to("Expand", dims)
    mask = g.input(1, 4).to("Expand", dims)
    if g.twist == "full_operand":
        return mask + g.input("s", 4)
    return g.op("Where", mask.to("Less", 0.0), [[[2.0]]], 1.0 - mask)


@pattern("share_subexpressions", "attribute", "operand", "random")
def repeated_work(g):
    x = g.input("n", 4)
    if g.twist == "random":
        return [x.to("RandomUniformLike").to("Floor") for _ in range(2)]
    if g.twist == "operand":
        return [x - 2.0, x - 3.0]
    return [x.to("LeakyRelu", alpha=0.5), x.to("LeakyRelu", alpha=g.unless("attribute", 0.5, 0.25))]


@pattern("remove_idle_view", "reversed", "shifted", "enlarged")
def idle_view(g):
    x = g.input("n", 4).to("Tanh")
    views = {
        "reversed": lambda: x.to("Slice", [-1], [-9], [1], [-1]),
        "shifted": lambda: x.to("Pad", [0, 1, 0, -1]),
        "enlarged": lambda: x.to("Expand", [1, 1, 4]),
    }
    idle = g.pick(
        lambda: x.reshape(0, 4),
        lambda: x.to("Slice", [0], [2**63 - 1], [0]),
        lambda: x.to("Expand", [1, 4]),
        lambda: x.to("Tile", [1, 1]),
        lambda: x.to("Pad", [0, 0, 0, 0]),
        lambda: x.to("Concat", axis=1),
    )
    return views.get(g.twist, idle)().to("Softmax")


@pattern("make_target_constant", "moved", "namesake")
def computed_target(g):
    x = g.input("b", "s", 6)
    if g.twist == "moved":
        return x.reshape(x.dim(0), 6, x.dim(1), allowzero=1)
    sizes = g.input("b", "s") if g.twist == "namesake" else x
    return x.reshape(sizes.dim(0), sizes.dim(1), 2, 3, allowzero=g.pick(0, 1))


@pattern("merge_reshapes", "transposed")
def reshape_chain(g):
    x = g.input("b", "s", 6)
    first = g.pick(lambda: x.reshape(0, 0, 2, 3), lambda: x.to("Unsqueeze", [1]))()
    if g.twist == "transposed":
        first = first.transpose(0, 1, 3, 2)
    return g.pick(lambda: first.reshape(-1, 3), lambda: first.to("Flatten", axis=0))()


@pattern("merge_reshapes")
def reshape_chain_that_copies_a_size(g):
    return g.input(4, "s", 6).reshape(2, -1, 3).reshape(0, -1)


@pattern("merge_transposes", "single")
def transpose_chain(g):
    x = g.input("b", 3, "s").transpose(*g.pick((1, 2, 0), (2, 0, 1), (0, 2, 1)))
    return x if g.twist == "single" else x.transpose(*g.pick((1, 2, 0), (0, 2, 1)))


@pattern("transpose_without_reshapes", "other_axes", "other_rows")
def flattened_transpose(g):
    x = g.input("b", 2, 4, 6)
    flat = x.reshape(*g.unless("other_rows", (-1, 4, 6), (-1, 6, 4)))
    return flat.transpose(*g.unless("other_axes", (0, 2, 1), (1, 0, 2))).reshape(-1, 2, 6, 4)


@pattern("transpose_without_reshapes")
def flattened_transpose_with_computed_targets(g):
    x = g.input("b", 2, "t", 6)
    flat = x.reshape(-1, x.dim(2), 6).transpose(0, 2, 1)
    return flat.reshape(x.dim(0), 2, 6, x.dim(2))


@pattern("gather_as_view", "several", "dynamic")
def single_index(g):
    index = g.unless("several", g.pick(0, 1, -1, [-2]), [0, 1])
    return g.input("n", g.unless("dynamic", 3, ("m", 3)), 2).to("Gather", index, axis=g.pick(1, -2))


@pattern("remove_neutral_operand", "enlarged", "first", "other_number")
def neutral_operand(g):
    x = g.input("n", 1).to("Tanh")
    if g.twist == "first":
        return g.pick(lambda: 0.0 - x, lambda: 1.0 / x)()
    zero = g.unless("enlarged", g.pick(0.0, [0.0]), g.pick([0.0, 0.0], [[[0.0]]]))
    zero = np.asarray(g.unless("other_number", zero, 0.125), g.dtype)
    return g.pick(
        lambda: x + zero, lambda: x - zero, lambda: x * (zero + 1), lambda: x / (zero + 1)
    )()


@pattern("remove_decided_where", "mixed", "enlarged")
def decided_where(g):
    x = g.input(g.unless("enlarged", 3, 1), 2)
    return g.op("Where", np.array([True, g.twist != "mixed"]), x, g.input(3, 1))


@pattern("simplify_cast", "lossy")
def cast_chain(g):
    lossless = ("f2", "f4", "f2"), ("i4", "i8", "f4"), ("?", "f4", "?"), ("f4", "f4", "i8")
    lossy = ("f4", "i8", "?"), ("f4", "f2", "f4"), ("i8", "u1", "i4"), ("i4", "?", "f4")
    first, middle, last = g.pick(*g.unless("lossy", lossless, lossy))
    return g.feed(np.array([0, 0.25, -3.1, 300.7]).astype(first)).cast(middle).cast(last)


@pattern("inline_decided_branch", "fed")
def decided_branch(g):
    x, choice = g.input("n", 4).to("Tanh"), np.array(g.pick(True, False))
    return g.op(
        "If",
        g.feed(choice) if g.twist == "fed" else choice,
        then_branch=g.subgraph(lambda: x @ g.weights(4, 3)),
        else_branch=g.subgraph(g.pick(lambda: x, lambda: g.weights(2, 2))),
    )


@pattern("bypass_sequence", "fed")
def item_of_a_sequence(g):
    x = g.input("n", 7)
    parts = g.pick(
        lambda: x.to("SplitToSequence", g.pick(3, [1, 4, 2]), axis=-1),
        lambda: x.to("SplitToSequence", axis=1, keepdims=g.pick(0, 1)),
        lambda: x.to("SequenceConstruct", x.to("Tanh"), x.to("Neg")),
    )()
    position = np.array(g.pick(0, 2, -1, -3))
    return parts.to("SequenceAt", g.feed(position) if g.twist == "fed" else position)


@pattern("fuse_padding", "value", "mode", "channels", "crop", "automatic", "pool")
def padded_convolution(g):
    channels = int(g.twist == "channels")
    pads = [0, channels, 1, g.unless("crop", 0, -1), 0, 0, 2, 1]
    fill = g.unless("value", g.pick(None, 0.0), 1.0)
    mode = g.unless("mode", "constant", "edge")
    x = g.input("n", 2, 5, 6).to("Pad", pads, fill, mode=mode)
    if g.twist == "pool":
        return x.to("MaxPool", kernel_shape=[2, 2])
    window = g.pick({}, {"pads": [1, 0, 0, 2]}, {"auto_pad": "VALID"})
    window = g.unless("automatic", window, {"auto_pad": "SAME_UPPER"})
    return x.to("Conv", g.weights(3, 2 + channels, 3, 2), strides=[2, 1], **window)
