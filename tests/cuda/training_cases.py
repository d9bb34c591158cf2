"""Models that reach each of the GPU's kernels for training, at sizes with ragged edges."""

import ml_dtypes
import numpy as np
from kernel_cases import Case, integers
from onnx import TensorProto
from support.graphs import build, build_op, f32, i64, noise, op

SARD = {"domain": "ai.sard"}
BF16 = np.dtype(ml_dtypes.bfloat16)
TYPES = [np.dtype(np.float32), np.dtype(np.float16), BF16]
SEED = i64([-987654321012345])

CASES = {}


class TypedCase(Case):
    """The model's own types, and not an option, decide how exact it is."""

    @property
    def tolerance(self):
        types = {feed.dtype.name for feed in self.feeds.values()}
        return 2e-2 if "bfloat16" in types else 3e-3 if "float16" in types else 2e-5


def add(name, kernel, nodes, feeds, outputs, constants=None):
    CASES[name] = TypedCase(build(nodes, feeds, outputs.split(), constants), feeds, {}, kernel)


def attention(name, dtype, queries, keys, depth, *, width=None, group=1, mask=None, **attributes):
    feeds = {
        "q": noise(2, queries, 2 * group, depth, dtype=dtype),
        "k": noise(2, keys, 2, depth, dtype=dtype, seed=1),
        "v": noise(2, keys, 2, width or depth, dtype=dtype, seed=2),
        "dy": noise(2, queries, 2 * group, width or depth, dtype=dtype, seed=3),
        "seed": SEED,
    } | ({} if mask is None else {"mask": mask})
    extras = "_ seed" if mask is None else "mask seed"
    attributes = {"scale": depth**-0.5, "stream": 5} | attributes | SARD
    nodes = [
        op("TrainingAttention", f"q k v {extras}", "y log_sum", **attributes),
        op("AttentionGradient", f"dy q k v y log_sum {extras}", "dq dk dv", **attributes),
    ]
    add(f"attention {name} {dtype}", "key_and_value_gradient", nodes, feeds, "y log_sum dq dk dv")


# It has hidden, plain and mixed squares, and queries that see nothing.
BAND = np.tri(200, 200, dtype=bool) & (np.arange(200) >= i64([0, 70])[:, None, None, None])
for dtype in TYPES:
    attention("plain", dtype, 130, 197, 64)
    attention("causal with dropout", dtype, 200, 200, 64, causal=1, dropout=0.2)
    attention("grouped and masked", dtype, 200, 200, 128, group=3, mask=BAND, dropout=0.1)
    bias = np.where(BAND[:, :, -1:, :150], noise(2, 1, 1, 150), -np.inf).astype(dtype)
    attention("narrow with a bias", dtype, 70, 150, 24, width=16, mask=bias, causal=1)
for dtype in (TYPES[0], BF16):
    attention("odd", dtype, 33, 65, 75, width=90, group=2, scale=-0.1)
    attention("deep", dtype, 65, 40, 256, causal=1)
attention("long", BF16, 70, 2200, 64, mask=np.arange(2200) > 2090)
attention("grouped over many keys", BF16, 66, 13000, 8, group=2)
attention("of one token", BF16, 1, 2, 64)
CASES["shared heads added up"] = CASES["attention odd bfloat16"]._replace(kernel="add_pieces")

nodes = [
    op("Split", "qkv", "q k v", axis=2, num_outputs=3),
    op("TrainingAttention", "q k v", "y log_sum", scale=0.125, causal=1, **SARD),
    op("AttentionGradient", "y q k v y log_sum", "dq dk dv", scale=0.125, causal=1, **SARD),
    op("Concat", "dq dk dv", "dqkv", axis=2),
]
add("joined heads", "query_gradient", nodes, {"qkv": noise(2, 100, 9, 64, dtype=BF16)}, "dqkv")

nodes = [
    op("TrainingAttention", "q q q mask", "first first_sum", **SARD),
    op("Transpose", "mask", "turned", perm=[0, 1, 3, 2]),
    op("TrainingAttention", "first q q turned", "second second_sum", scale=0.1, **SARD),
    op("TrainingAttention", "second q q mask", "y log_sum", scale=0.1, **SARD),
]
add(
    "layers that share a mask",
    "classify_squares",
    nodes,
    {"q": noise(2, 200, 1, 16), "mask": BAND},
    "y",
)

nodes = [op("TrainingAttention", "q q q mask", "y log_sum", scale=0.125, **SARD)]
feeds = {"q": noise(2, 200, 1, 64), "mask": np.where(BAND, f32(0), np.finfo(np.float32).min)}
add("rows masked by the lowest float", "classify_squares", nodes, feeds, "y")

for shape in [(3, 50, 768), (7, 2051), (300, 3)]:
    made = build_op("DropoutMask", [SEED, i64(shape)], constant=(1,), ratio=0.3, stream=2, **SARD)
    CASES[f"dropout mask {shape}"] = TypedCase(*made, {}, "dropout_mask")

nodes = [
    op("DropoutMask", "seed shape", "kept", ratio=0.1, **SARD),
    op("Unary", "x", "a", function="GeluSlope", **SARD),
    op("Unary", "a", "b", function="GeluTanhSlope", **SARD),
    op("Unary", "b", "c", function="SwishSlope", alpha=1.0, **SARD),
    op("Mul", "c boost", "boosted"),
    op("Where", "kept boosted zero", "y"),
]
feeds = {"x": 3 * noise(1100, 1000), "seed": SEED}
constants = {"shape": i64([1100, 1000]), "boost": f32(1.25), "zero": f32(0)}
add("slopes and dropout", "flat_pointwise", nodes, feeds, "y", constants)

for rows, width, centred in [
    (2000, 768, 1),
    (5, 37, 1),
    (300, 1024, 0),
    (600, 4096, 0),
    (9, 20001, 1),
]:
    for dtype in (TYPES[0], BF16):
        nodes = [
            op("Cast", "dy", "wide", to=TensorProto.FLOAT),
            op("NormalizationGradient", "wide x scale", "dx dscale dbias", centred=centred, **SARD),
            op("Add", "dx addend", "sum"),
        ]
        feeds = {name: noise(rows, width, seed=i) + i for i, name in enumerate(["addend", "x"])}
        feeds |= {"dy": noise(rows, width, dtype=dtype, seed=2), "scale": noise(width)}
        name = f"normalization gradient {rows}x{width} {dtype}"
        add(name, "normalization_gradient", nodes, feeds, "sum dscale dbias")
made = build_op(
    "NormalizationGradient", [noise(3, 9, 64, dtype=BF16, seed=i) for i in (0, 1)], **SARD
)
CASES["normalization gradient without a scale"] = TypedCase(*made, {}, "normalization_gradient")

for dtype in TYPES:
    for rows, classes in [(40, 9001), (300, 10)]:
        labels = integers(0, classes, rows)
        labels[:3] = [-100, 0, classes - 1]
        logits = (4 * noise(rows, classes)).astype(dtype)
        logits[1, 1:9] = -np.inf
        nodes = [
            op("CrossEntropy", "logits labels", "losses log_sum", **SARD),
            op("CrossEntropyGradient", "dlosses logits labels log_sum", "dlogits", **SARD),
        ]
        feeds = {"logits": logits, "labels": labels, "dlosses": noise(rows)}
        name = f"cross-entropy of {classes} {dtype}"
        add(name, "cross_entropy_gradient", nodes, feeds, "losses log_sum dlogits")

    nodes = [op("ReduceSum", "x axes", "sum", keepdims=0)]
    for shape in [(8, 300, 777), (2, 40, 64)]:
        feeds = {"x": noise(*shape, dtype=dtype)}
        add(
            f"column sums {shape} {dtype}",
            "column_sums",
            nodes,
            feeds,
            "sum",
            {"axes": i64([0, 1])},
        )

# A layer under autocast whose weight is also an embedding. Its sizes leave rows unaligned.
nodes = [
    op("Cast", "weights", "narrow", to=TensorProto.BFLOAT16),
    op("Transpose", "narrow", "turned"),
    op("MatMul", "x turned", "product"),
    op("Add", "product bias", "y"),
    op("MatMul", "dy narrow", "dproduct"),
    op("Add", "dproduct x", "dx"),
    op("Transpose", "dy", "dy_turned"),
    op("MatMul", "dy_turned x", "dnarrow"),
    op("Cast", "dnarrow", "dwide", to=TensorProto.FLOAT),
    op("ScatterND", "dwide indices dembedded", "dweights", reduction="add"),
]
for rows, depth, columns in [(96, 64, 1001), (520, 512, 3007), (1001, 803, 1002)]:
    shapes = {"x": (rows, depth), "dy": (rows, columns), "bias": (columns,)}
    feeds = {name: noise(*shape, dtype=BF16) for name, shape in shapes.items()}
    feeds |= {"weights": noise(columns, depth), "dembedded": 30 * noise(700, depth)}
    feeds["indices"] = integers(0, 50, 700, 1)
    add(f"odd layer {rows}x{depth}x{columns}", "realign", nodes, feeds, "y dx dweights")
