"""An engine of the first format with Sard's own operators, which every release must still run.

If this fails, users' engines have stopped working. Never make the sample again: add another.
"""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from support.graphs import REFERENCE, assert_close, noise, run

SAMPLE = Path(__file__).with_name("format_1_operators.sard")

# What `sard compile --option kernels=reference` made the sample from.
SOURCE = """
<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>
g(float[2,n,8] x, float[n,n] mask, float[3,2] rows, uint8[4] a, uint8[4] b, float[2,1,2,8] past,
  int32[2] seen, int32 total)
 => (attended, normal, chain, clamped, bytes, linear, linear_scores, svm, svm_scores, tree,
     tree_scores, grouped, keys, values)
<float half = {0.5}, float three = {3}, float zero = {0}, int64[1] last = {-1}, uint8 middle = {9}>
{
    turned = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(x, turned)
    scaled = Mul(scores, half)
    bent = Tanh(scaled)
    capped = Mul(bent, three)
    masked = Add(capped, mask)
    weights = Softmax(masked)
    lost = IsNaN(weights)
    guarded = Where(lost, zero, weights)
    attended = MatMul(guarded, x)

    squares = Mul(x, x)
    mean = ReduceMean(squares, last)
    padded = Add(mean, half)
    root = Sqrt(padded)
    normal = Div(x, root)

    leaky = LeakyRelu<alpha = 0.25>(x)
    low = Less(leaky, half)
    waves = Sin(x)
    chosen = Where(low, waves, leaky)
    chain = Cast<to = 11>(chosen)
    clamped = Clip(x, zero, half)

    first = DequantizeLinear(a, half, middle)
    second = DequantizeLinear(b, three)
    sum = Add(first, second)
    bytes = QuantizeLinear(sum, three, middle)

    linear, linear_scores = ai.onnx.ml.LinearClassifier<
        coefficients = [1.0, -1.0, 0.5, 2.0], intercepts = [0.25, 0.0],
        classlabels_strings = ["no", "yes"], post_transform = "SOFTMAX">(rows)
    svm, svm_scores = ai.onnx.ml.SVMClassifier<
        kernel_type = "RBF", kernel_params = [0.5, 0.0, 3.0], classlabels_ints = [4, 7],
        support_vectors = [1.0, 0.0, -1.0, 0.5], vectors_per_class = [1, 1],
        coefficients = [1.0, -1.0], rho = [0.125]>(rows)
    tree, tree_scores = ai.onnx.ml.TreeEnsembleClassifier<
        nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], class_treeids = [0, 0],
        class_nodeids = [1, 2], class_ids = [0, 2], class_weights = [0.75, 0.5],
        classlabels_int64s = [1, 2, 3]>(rows)

    queries = Concat<axis = 2>(x, normal)
    grouped, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        queries, x, clamped, past, past, seen, total)
}"""

FEEDS = {
    "x": noise(2, 3, 8),
    "mask": noise(3, 3),
    "rows": np.float32([[1, -2], [-1, 0.5], [0, 3]]),
    "a": np.uint8([9, 15, 3, 251]),
    "b": np.uint8([0, 7, 100, 255]),
    "past": noise(2, 1, 2, 8),
    "seen": np.int32([4, 4]),
    "total": np.array(5, np.int32),
}


@pytest.mark.parametrize("kernels", ["tuned", "reference"])
def test_the_sample_gives_the_answers_of_its_source(kernels):
    expected = run(onnx.parser.parse_model(SOURCE), FEEDS, **REFERENCE)
    assert_close(run(SAMPLE, FEEDS, kernels=kernels), expected, rtol=1e-5, atol=1e-5)
