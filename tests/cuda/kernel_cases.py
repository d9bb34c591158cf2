"""Models that reach each of the GPU's kernels, at sizes with ragged edges."""

from typing import NamedTuple

import numpy as np
from support.graphs import build, build_op, f32, i64, noise, op

HALF = {"precision": "fp16"}
BFLOAT = {"precision": "bf16"}
LIBRARIES = {"gpu_products": "library"}
STREAMS = [f"turns{size}" for size in ("128x128", "128x64", "64x128")] + [
    f"shared128x{columns}" for columns in (192, 256)
]
MICROSOFT = {"domain": "com.microsoft"}


class Case(NamedTuple):
    model: object
    feeds: dict
    options: dict
    kernel: str  # One that must be among its steps.

    @property
    def tolerance(self):
        """As a share of the largest value."""
        exact = 2e-3 if self.options.get("tf32") else 1e-4
        return {"fp16": 4e-3, "bf16": 3e-2}.get(self.options.get("precision"), exact)


CASES = {}


def add(name, kernel, made, options=None):
    CASES[name] = Case(*made, options or {}, kernel)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def dense_layers(rows, depth, columns, activation):
    """The first product has a bias and an activation, and the second a residual."""
    nodes = [
        op("MatMul", "x w", "p"),
        op("Add", "p b", "q"),
        op(activation, "q", "h"),
        op("MatMul", "h v", "r"),
        op("Add", "r h", "s"),
        op("MatMul", "s u", "y"),
    ]
    constants = {
        "w": noise(depth, columns) / depth**0.5,
        "b": noise(columns),
        "v": noise(columns, columns, seed=1) / columns**0.5,
        "u": noise(columns, 24, seed=2),
    }
    feeds = {"x": noise(*rows, depth)}
    return build(nodes, feeds, ["y"], constants), feeds


for label, options in {"fp32": {}, "fp16": HALF, "bf16": BFLOAT}.items():
    for rows in (1, 2, 3):
        made = dense_layers((rows,), 3336, 200, "Gelu")
        add(f"{rows} rows {label}", "few_rows_product", made, options)
    for activation in ("Relu", "Gelu"):
        made = dense_layers((3, 50), 136, 264, activation)
        add(f"library {activation} {label}", "cuBLASLt", made, options | LIBRARIES)
    add(f"odd sizes {label}", "cuBLASLt", dense_layers((300,), 37, 301, "Tanh"), options)
    made = build_op("MatMul", [noise(2, 1, 33, 40), noise(3, 40, 17)])
    add(f"broadcast batches {label}", "cuBLASLt", made, options)
for sizes in [(5, 8, 8), (70, 2056, 72), (128, 768, 768), (197, 200, 1032), (9000, 64, 136)]:
    made = dense_layers(sizes[:1], *sizes[1:], "Gelu")
    add(f"tiles {sizes}", "tiled_product", made, HALF)
add("tiles bf16", "tiled_product", dense_layers((100,), 520, 136, "Sigmoid"), BFLOAT)
for way in STREAMS:
    for sizes in [(5, 8, 8), (300, 328, 200), (40000, 72, 264)]:
        made = dense_layers(sizes[:1], *sizes[1:], "Gelu")
        add(f"{way} {sizes}", "streamed_product", made, HALF | {"gpu_products": way})
made = dense_layers((9000,), 1096, 520, "Relu")
add("stream bf16", "streamed_product", made, BFLOAT | {"gpu_products": STREAMS[0]})
add("timed product", "cuBLASLt", dense_layers((2048,), 1024, 1024, "Relu"), {"tf32": 1})
add("outer product", "pointwise", dense_layers((3, 50), 1, 40, "Tanh"), HALF)
made = build_op("MatMul", [integers(-9, 9, 2, 70, 45), integers(-9, 9, 45, 33)])
add("integer product", "plain_product", made)
for first in (np.uint8, np.int8):
    for second in (np.uint8, np.int8):
        inputs = [
            integers(0, 256, 2, 70, 208, dtype=first),
            integers(0, 256, 208, 99, dtype=second),
        ]
        inputs += [np.array(77, first), integers(0, 256, 99, dtype=second)]
        made = build_op("MatMulInteger", inputs, constant=(1, 3))
        add(f"{first.__name__} times {second.__name__}", "byte_product", made)


def late_residual(*shape):
    """The residual comes after one activation, and before another."""
    product, size = ("Conv", (64, 64, 3, 3)) if len(shape) == 4 else ("MatMul", (64, 64))
    window = {"pads": [1] * 4} if len(shape) == 4 else {}
    nodes = [
        op(product, "x w", "h", **window),
        op(product, "h w", "p", **window),
        op("LeakyRelu", "p", "a", alpha=0.3),
    ]
    nodes += [
        op("Add", "h a", "s"),
        op("Elu", "s", "t", alpha=0.6),
        op(product, "t w", "y", **window),
    ]
    feeds = {"x": noise(*shape)}
    return build(nodes, feeds, ["y"], {"w": noise(*size) / 16}), feeds


add("late residual of few rows", "few_rows_product", late_residual(2, 64))
for shape, library in [((70, 64), "cuBLASLt"), ((2, 64, 23, 25), "cuDNN")]:
    for way, kernel in {
        "library": library,
        "tiles": "tiled_product",
        STREAMS[1]: "streamed_product",
    }.items():
        add(
            f"late residual {shape} {way}",
            kernel,
            late_residual(*shape),
            HALF | {"gpu_products": way},
        )


def residual_block(image, channels, activation="Relu", group=1, **window):
    kernel = window.pop("kernel")
    ones = [1] * len(kernel)
    nodes = [
        op("Conv", "x w b", "c", group=group, **window),
        op(activation, "c", "h"),
        op("Conv", "h v b", "d", kernel_shape=[3] * len(kernel), pads=2 * ones),
        op("Add", "d h", "s"),
        op("Relu", "s", "t"),
        op("Conv", "t u", "y"),
    ]
    first = noise(channels, image[1] // group, *kernel)
    second = noise(channels, channels, *[3] * len(kernel), seed=1)
    constants = {
        "w": first / first[0].size ** 0.5,
        "b": noise(channels),
        "v": second / second[0].size ** 0.5,
        "u": noise(10, channels, *ones, seed=2),
    }
    feeds = {"x": noise(*image)}
    return build(nodes, feeds, ["y"], constants), feeds


BLOCKS = {
    "stem": residual_block((2, 3, 46, 38), 64, kernel=(7, 7), strides=[2, 2], pads=[3] * 4),
    "odd stem": residual_block((2, 3, 45, 37), 16, kernel=(3, 3), strides=[2, 2], pads=[1] * 4),
    "unpadded stem": residual_block((1, 4, 20, 18), 8, kernel=(3, 3), strides=[1, 2]),
    "deep": residual_block((1, 256, 7, 7), 264, kernel=(3, 3), pads=[1] * 4),
    "uneven": residual_block(
        (2, 16, 20, 22), 24, "HardSwish", kernel=(3, 3), strides=[2, 2], auto_pad="SAME_UPPER"
    ),
    "dilated": residual_block((1, 12, 19, 17), 20, kernel=(3, 2), dilations=[2, 3]),
    "depthwise": residual_block((2, 32, 14, 14), 32, group=32, kernel=(3, 3), pads=[1] * 4),
    "grouped": residual_block((2, 32, 9, 9), 48, group=2, kernel=(3, 3)),
    "patches": residual_block((2, 3, 32, 35), 40, kernel=(8, 8), strides=[8, 8]),
    "wide patches": residual_block((2, 16, 12, 12), 40, kernel=(2, 2), strides=[2, 2]),
    "skipping": residual_block((2, 16, 13, 13), 32, kernel=(1, 1), strides=[2, 2]),
    "line": residual_block((2, 80, 100), 48, "Gelu", kernel=(3,), strides=[2], pads=[1, 1]),
}
for name, made in BLOCKS.items():
    add(f"{name} convolution fp32", "cuDNN", made)
    if name.endswith("stem") or name == "uneven":
        add(
            f"{name} convolution direct",
            "shallow_convolution",
            made,
            HALF | {"gpu_products": "direct"},
        )
    add(f"{name} convolution fp16", "tiled_product", made, HALF)
    add(f"{name} convolution library", "cuDNN", made, HALF | LIBRARIES)
for label, options in {"fp32": {}, "fp16": HALF}.items():
    made = residual_block(
        (2, 24, 15, 14), 24, "HardSwish", 24, kernel=(5, 3), strides=[2, 1], pads=[2, 0, 1, 1]
    )
    add(f"depthwise {label}", "depthwise", made, options)
add(
    "depthwise line",
    "depthwise",
    residual_block((2, 16, 50), 16, group=16, kernel=(7,), dilations=[2]),
)
for stride, size, options in [(1, 3, HALF), (2, 5, HALF), (1, 7, {})]:
    window = {"kernel": (3, size), "strides": [1, stride], "pads": [1, 2, 1, 1]}
    made = residual_block((3, 40, 70, 71 * stride), 40, group=40, **window)
    add(f"depthwise strips of {size}", "depthwise", made, options)
add(
    "shallow product",
    "shallow_convolution",
    dense_layers((3000,), 24, 144, "Relu"),
    HALF | {"gpu_products": "direct"},
)
for label, scale in {"fp16": 1, "beyond fp16": 1e6}.items():
    nodes = [op("Concat", "q k v", "w", axis=1), op("MatMul", "x w", "y")]
    feeds = {"x": noise(20, 72)}
    constants = {name: scale * noise(72, 4000 + 8 * i) for i, name in enumerate("qkv")}
    made = build(nodes, feeds, ["y"], constants), feeds
    add(f"joined weights {label}", "tiled_product" if scale == 1 else "cuBLASLt", made, HALF)
LARGE_BLOCKS = {
    "square": residual_block((9, 64, 29, 31), 72, kernel=(3, 3), pads=[1] * 4),
    "skipping": residual_block((5, 136, 27, 28), 128, kernel=(1, 1), strides=[2, 2]),
    "uneven": residual_block(
        (3, 80, 40, 33), 40, kernel=(3, 2), strides=[2, 3], dilations=[1, 2], pads=[0, 3, 1, 1]
    ),
    "line": residual_block((2, 80, 3000), 48, "Gelu", kernel=(3,), strides=[2], pads=[1, 1]),
}
for name, made in LARGE_BLOCKS.items():
    for way in STREAMS[::3]:
        add(f"{name} convolution {way}", "streamed_product", made, HALF | {"gpu_products": way})
for channels in (96, 20):
    made = residual_block((2, 96, 70), channels, "Gelu", 4, kernel=(128,), pads=[64, 64])
    add(f"long groups of {channels // 4} filters", "tiled_product", made, HALF)
add("volume convolution", "cuDNN", residual_block((1, 4, 6, 7, 8), 8, kernel=(2, 3, 3)), HALF)
add("tf32 convolution", "cuDNN", BLOCKS["deep"], {"tf32": 1})
for label, options in {"fp32": {}, "fp16": HALF}.items():
    inputs = [noise(2, 16, 9, 7), noise(16, 8, 4, 4), noise(8)]
    made = build_op("ConvTranspose", inputs, constant=(1, 2), strides=[2, 2], pads=[1] * 4)
    add(f"transposed convolution {label}", "cuDNN", made, options)
    inputs = [noise(2, 16, 9, 7), noise(16, 8, 3, 5), noise(8)]
    made = build_op("ConvTranspose", inputs, constant=(1, 2), strides=[2, 2], pads=[0, 2, 1, 1])
    add(f"unevenly trimmed convolution {label}", "cuDNN", made, options)


def convolution_with_a_view_for_weights():
    nodes = [op("Reshape", "flat shape", "w"), op("Conv", "x w", "y")]
    feeds = {"x": noise(1, 64, 9, 9, dtype=np.float16)}
    constants = {"flat": noise(64 * 64 * 9, dtype=np.float16), "shape": i64([64, 64, 3, 3])}
    return build(nodes, feeds, ["y"], constants), feeds


made = convolution_with_a_view_for_weights()
add("weights that need a copy", "cuDNN", made, HALF | {"optimization": "none"})


def attention(queries, keys, depth, heads=(4, 4), masked=False, **attributes):
    inputs = [noise(2, heads[0], queries, depth)]
    inputs += [noise(2, heads[1], keys, depth, seed=seed) for seed in (1, 2)]
    if masked:  # The second sequence has no key at all, which no precision may turn into NaN.
        hidden = np.arange(keys) >= i64([keys - 3, 0]).reshape(2, 1, 1, 1)
        inputs.append(np.where(hidden, np.finfo(np.float32).min, f32(0)))
    return build_op("Attention", inputs, **attributes)


ATTENTIONS = {
    "masked": attention(128, 128, 64, masked=True),
    "ragged": attention(197, 197, 64, heads=(12, 12)),
    "causal": attention(150, 150, 40, heads=(6, 2), is_causal=1),
    "narrow": attention(70, 33, 32, masked=True),
    "wide": attention(65, 130, 80, is_causal=1),
    "capped": attention(20, 75, 128, masked=True, softcap=2.0),
}
for name, made in ATTENTIONS.items():
    add(f"{name} attention fp32", "tiled_attention", made)
    add(f"{name} attention fp16", "tiled_attention", made, HALF)
add("attention bf16", "tiled_attention", ATTENTIONS["masked"], BFLOAT)
add("decoding attention", "plain_attention", attention(1, 777, 64, (6, 2), masked=True), HALF)
add("attention of few queries", "plain_attention", attention(9, 150, 40, (6, 2), is_causal=1))
add("long attention", "plain_attention", attention(1, 5000, 128, (4, 1), masked=True), HALF)
add("long causal attention", "plain_attention", attention(3, 900, 24, is_causal=1))
for depth, options in [(64, HALF), (20, {})]:
    inputs = [noise(2, 1, heads * depth, seed=seed) for seed, heads in enumerate((4, 2, 2))]
    inputs += [noise(2, 2, 40, depth, seed=seed) for seed in (1, 2)]
    inputs += [np.int32([40, 17]), np.array(41, np.int32)]
    made = build_op(
        "GroupQueryAttention", inputs, 3, constant=(6,), num_heads=4, kv_num_heads=2, **MICROSOFT
    )
    add(f"cache of depth {depth}", "append_to_cache", made, options)
add("deep attention", "plain_attention", attention(9, 33, 515))
for depth in (160, 192, 256):
    made = attention(70, 131, depth, masked=True, is_causal=1)
    add(f"tiles of depth {depth}", "tiled_attention", made, HALF)
for label, options in {"fp32": {}, "fp16": HALF}.items():
    made = attention(130, 77, 512, masked=True, softcap=2.0)
    add(f"deep attention as products {label}", "attention_weights", made, options)
    made = attention(301, 301, 26, heads=(6, 2), is_causal=1)
    add(f"odd attention as products {label}", "attention_weights", made, options)

for width in (1, 7, 768, 1030, 8200, 50257):
    inputs = [noise(5, width) + 3, noise(width, seed=1), noise(width, seed=2)]
    add(f"normalisation {width}", "normalize", build_op("LayerNormalization", inputs, 3))
    add(f"softmax {width}", "softmax", build_op("Softmax", [4 * noise(5, width)]))
add("many rows", "normalize", build_op("RMSNormalization", [noise(40000, 24), noise(24)]))
for width in (3, 21, 32):
    add(f"many rows of {width}", "softmax", build_op("Softmax", [4 * noise(9001, width)]))
add("many pixels", "softmax", build_op("LogSoftmax", [noise(2, 19, 70, 71)], axis=1))
add("softmax across", "softmax", build_op("LogSoftmax", [noise(3, 70, 9)], axis=1))
inputs = [noise(2, 12, 30, 31), noise(12), noise(12, seed=1)]
add("groups", "normalize", build_op("GroupNormalization", inputs, num_groups=3))


def channels_last(name, image, constants, **attributes):
    """The operator between two transpositions, which put the channels last in memory."""
    names = " ".join(key if value is not None else "_" for key, value in constants.items())
    nodes = [
        op("Transpose", "x", "t", perm=[0, 3, 1, 2]),
        op(name, f"t {names}", "r", **attributes),
    ]
    nodes += [op("Transpose", "r", "y", perm=[0, 2, 3, 1])]
    given = {key: value for key, value in constants.items() if value is not None}
    return build(nodes, {"x": image}, ["y"], given), {"x": image}


for channels, groups in [(12, 3), (320, 32), (24, 1)]:
    image = noise(2, 30, 31, channels) + 100 + noise(channels)
    constants = {"scale": noise(channels), "bias": noise(channels, seed=1)}
    made = channels_last("GroupNormalization", image, constants, num_groups=groups)
    add(f"{groups} groups with channels last", "group_factors", made)
made = channels_last("InstanceNormalization", noise(1, 300, 301, 24), constants)
add("instances with channels last", "channel_moments", made)
for mode in ("constant", "reflect"):
    constants = {"pads": i64([0, 0, 2, 3, 0, 0, 1, 4]), "filler": f32(1.5)}
    add(f"{mode} pad", "pad", channels_last("Pad", noise(2, 9, 7, 19), constants, mode=mode))
for mode in ("nearest", "linear"):
    constants = {"region": None, "scales": f32([1, 1, 2, 1.7])}
    made = channels_last("Resize", noise(2, 9, 7, 19), constants, mode=mode)
    add(f"{mode} resize with channels last", "resample", made)

for axes in ([0], [1], [2], [0, 2], [0, 1, 2]):
    for name in ("ReduceSum", "ReduceLogSumExp"):
        made = build_op(name, [noise(70, 130, 45) + 1, i64(axes)], constant=(1,), keepdims=0)
        add(
            f"{name} {axes}",
            "column_sums" if (name, axes) == ("ReduceSum", [0]) else "reduce",
            made,
        )
add("norm of large integers", "reduce", build_op("ReduceL2", [i64([[2**62], [-3]]), i64([1])]))
add(
    "negative powers",
    "pointwise",
    build_op("Pow", [i64([1, -1, -1, 5, 0]), i64([-3, -3, -4, -1, -1])]),
)
add("long ArgMax", "reduce", build_op("ArgMax", [integers(0, 999, 2, 100000)], axis=1))
add("CumSum", "accumulate", build_op("CumSum", [noise(3, 333, 5), i64(1)], reverse=1, exclusive=1))
for wanted in (1, 5, 700, 3000):
    made = build_op("TopK", [integers(0, 999, 3, 3000), i64([wanted])], 2)
    add(f"top {wanted}", "top_elements", made)
add("top of many", "top_elements", build_op("TopK", [noise(2, 150000), i64([1000])], 2))

add("transpose", "pointwise", build_op("Transpose", [noise(3, 67, 130)], perm=[0, 2, 1]))
add("flat", "flat_pointwise", build_op("Div", [noise(1033, 1024), noise(1033, 1024) ** 2 + 1]))
add("embedding", "gather", build_op("Gather", [noise(50, 24), integers(-50, 50, 4, 70)]))
add("broadcast", "pointwise", build_op("Sub", [noise(300, 1, 1001), noise(1, 33, 1)]))
add("concat", "copy_pair", build_op("Concat", [noise(3, n, 9) for n in (5, 0, 64)], axis=1))
add("gather", "gather", build_op("Gather", [noise(50, 33, 9), integers(-33, 33, 4, 70)], axis=1))
inputs = [integers(0, 9, 5, 7, dtype=np.int8), integers(0, 5, 900, 7)]
made = build_op(
    "ScatterElements", [*inputs, integers(0, 2, 900, 7, dtype=np.int8)], reduction="add"
)
add("contended scatter", "scatter", made)
made = build_op("MaxPool", [noise(2, 19, 23, 21)], 2, kernel_shape=[3, 3], pads=[1] * 4)
add("pool", "pool", made)
for name in ("MaxPool", "AveragePool"):
    made = build_op(name, [noise(2, 5, 41, 70)], kernel_shape=[20, 15], strides=[20, 17])
    add(f"{name} of large windows", "reduce", made)
    nodes = [op("Conv", "x w", "c"), op(name, "c", "p", kernel_shape=[3, 4], pads=[1, 2, 1, 0])]
    feeds = {"x": noise(2, 16, 13, 11)}
    made = build([*nodes, op("Conv", "p w", "y")], feeds, ["y"], {"w": noise(16, 16, 1, 1)}), feeds
    add(f"{name} between convolutions", {"MaxPool": "largest_pixels"}.get(name, "pool"), made, HALF)
made = build_op("Resize", [noise(2, 5, 33, 21), None, f32([1, 1, 2.5, 0.6])], mode="cubic")
add("resize", "resample", made)
add("dynamic quantisation", "reduce", build_op("DynamicQuantizeLinear", [noise(300, 500)], 3))

for mode in ("nearest", "linear"):
    for beyond in ("zeros", "border", "reflection"):
        inputs = [noise(2, 11, 9, 14), noise(2, 17, 5, 2)]
        settings = {"mode": mode, "padding_mode": beyond, "align_corners": len(beyond) % 2}
        add(f"grid {mode} {beyond}", "sample_grid", build_op("GridSample", inputs, **settings))
for mode in ("avg", "max"):
    for samples in (0, 2):
        boxes = np.sort(30 * noise(40, 2, 2) + 30, axis=1).reshape(40, 4)
        inputs = [noise(2, 19, 25, 31), boxes, integers(0, 2, 40)]
        settings = {"output_height": 3, "output_width": 5, "spatial_scale": 0.5}
        made = build_op("RoiAlign", inputs, mode=mode, sampling_ratio=samples, **settings)
        add(f"regions {mode} {samples}", "align_regions", made)


def recurrent(name, gates, direction, constant=(1, 2, 3), **attributes):
    ways, size = 1 + (direction == "bidirectional"), 70
    inputs = [
        noise(9, 6, 40),
        noise(ways, gates * size, 40) / 6,
        noise(ways, gates * size, size) / 9,
    ]
    inputs += [noise(ways, 2 * gates * size), np.int32([9, 0, 4, 1, 9, 8]), noise(ways, 6, size)]
    if name == "LSTM":
        inputs += [noise(ways, 6, size, seed=1), noise(ways, 3 * size)]
    settings = {"direction": direction, "hidden_size": size} | attributes
    return build_op(name, inputs, 2 + (name == "LSTM"), constant=constant, **settings)


add("RNN", "recur", recurrent("RNN", 1, "reverse", constant=()))
add("GRU", "recur", recurrent("GRU", 3, "bidirectional"))
add("GRU with a late reset", "recur", recurrent("GRU", 3, "forward", linear_before_reset=1))
add("LSTM", "recur", recurrent("LSTM", 4, "bidirectional"))
add("LSTM fp16", "recur", recurrent("LSTM", 4, "forward"), HALF)

for bits in (2, 4, 8):
    for rows, kernel in ((1, "packed_product"), (3, "packed_product"), (40, "unpack_weights")):
        inputs = [
            noise(rows, 1400),
            integers(0, 256, 50, 44, 4 * bits, dtype=np.uint8),
            noise(50, 44),
            integers(0, 256, 50, 44 * bits // 8, dtype=np.uint8) if rows > 1 else None,
        ]
        sizes = {"K": 1400, "N": 50, "bits": bits, "block_size": 32}
        made = build_op("MatMulNBits", inputs, constant=(1, 2, 3), **sizes, **MICROSOFT)
        add(f"{bits} bits {rows} rows", kernel, made, HALF if bits == 4 else {})
