"""The operators of ai.onnx.ml, apart from trees."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.classical import ml_op
from support.graphs import (
    assert_agrees,
    assert_gives,
    assert_refused,
    f32,
    i64,
    noise,
    run_onnxruntime,
    strings,
)

TABLE = noise(6, 3)
NAN = float("nan")


def numbers(count, seed=0):
    return noise(count, seed=seed).tolist()


def linear(rows, **more):
    return {"coefficients": numbers(3 * rows), "intercepts": numbers(rows), **more}


def svc(classes, **more):
    return {
        "classlabels_ints": list(range(10, 10 + classes)),
        "vectors_per_class": [2] * (classes - 1) + [3],
        "support_vectors": numbers(3 * (2 * classes + 1)),
        "coefficients": numbers((classes - 1) * (2 * classes + 1), seed=1),
        "rho": numbers(classes * (classes - 1) // 2),
        "kernel_params": [0.3, 0.5, 3.0],
    } | more


SVR = {
    "n_supports": 4,
    "support_vectors": numbers(12),
    "coefficients": numbers(4),
    "rho": [0.25],
    "kernel_params": [0.3, 0.5, 2.0],
}
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]
WORDS = strings([["b", "?"], ["", "a"]])
CATEGORIES = {"cats_strings": ["a", "b", ""], "cats_int64s": [4, 2, 7]}

VALID = [
    ("Scaler", TABLE, {"offset": numbers(3), "scale": numbers(3, 1)}),
    ("Scaler", i64([[1, 2]]), {"offset": [0.5], "scale": [2.0]}),
    ("Scaler", TABLE.astype(np.float64), {"offset": [0.5], "scale": [2.0]}),
    ("Binarizer", TABLE, {"threshold": 0.25}),
    (
        "Imputer",
        f32([[NAN, 1], [2, NAN]]),
        {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": NAN},
    ),
    ("Imputer", i64([[3, 1]]), {"imputed_value_int64s": [9], "replaced_value_int64": 3}),
    *[
        ("Normalizer", np.vstack([TABLE, 0 * TABLE]), {"norm": norm})
        for norm in ("MAX", "L1", "L2")
    ],
    ("Normalizer", i64([3, 4]), {"norm": "L2"}),
    ("ArrayFeatureExtractor", [noise(2, 3, 4), i64([[3], [0]])], {}),
    ("ArrayFeatureExtractor", [strings(["a", "b"]), i64([1, 1, 0])], {}),
    ("FeatureVectorizer", [TABLE, noise(6, 1), TABLE], {"inputdimensions": [3, 2, 1]}),
    ("OneHotEncoder", WORDS, {"cats_strings": ["a", "b"]}),
    ("OneHotEncoder", f32([1.5, 7, 2]), {"cats_int64s": [2, 1]}),
    ("CategoryMapper", WORDS, CATEGORIES),
    ("CategoryMapper", i64([7, 1, 4]), CATEGORIES),
    ("LabelEncoder", WORDS, {"opset": 1, "classes_strings": ["a", "b"], "default_int64": -7}),
    (
        "LabelEncoder",
        i64([1, 5]),
        {"opset": 1, "classes_strings": ["a", "b"], "default_string": "?"},
    ),
    (
        "LabelEncoder",
        f32([NAN, -0.0, 3]),
        {"opset": 4, "keys_floats": [0.0, NAN], "values_int64s": [1, 2]},
    ),
    ("LabelEncoder", i64([2**60 + 1, 2**60]), {"keys_int64s": [2**60], "values_strings": ["x"]}),
    ("ZipMap", TABLE, {"classlabels_strings": ["c", "ab", "a"]}),
    ("ZipMap", TABLE[0], {"classlabels_int64s": [5, -1, 2]}),
    ("LinearRegressor", TABLE, linear(2, targets=2)),
    ("LinearRegressor", TABLE[0], linear(1)),
    ("LinearRegressor", TABLE, linear(2, targets=2, post_transform="SOFTMAX")),
    (
        "LinearRegressor",
        f32([[0.1], [0.5], [0.8]]),
        {"coefficients": [1.0], "post_transform": "PROBIT"},
    ),
    (
        "LinearClassifier",
        TABLE,
        linear(3, classlabels_strings=["a", "b", "c"], post_transform="SOFTMAX"),
    ),
    ("LinearClassifier", i64([[1, 2, 3]]), linear(2, classlabels_ints=[4, 8])),
    *[
        ("LinearClassifier", TABLE, linear(1, classlabels_ints=[4, 8], post_transform=transform))
        for transform in ("NONE", "LOGISTIC")
    ],
    *[("SVMRegressor", TABLE, SVR | {"kernel_type": kernel}) for kernel in KERNELS],
    ("SVMRegressor", TABLE, SVR | {"kernel_type": "RBF", "one_class": 1}),
    ("SVMRegressor", TABLE, {"coefficients": numbers(3), "rho": [0.5], "kernel_params": [0.0] * 3}),
    *[("SVMClassifier", TABLE, svc(4, kernel_type=kernel)) for kernel in KERNELS],
    ("SVMClassifier", TABLE, svc(2, kernel_type="RBF")),
    ("SVMClassifier", TABLE, svc(2, kernel_type="RBF", prob_a=[-2.0], prob_b=[0.1])),
    ("SVMClassifier", TABLE, svc(4, kernel_type="RBF", prob_a=numbers(6), prob_b=numbers(6, 1))),
    (
        "SVMClassifier",
        TABLE,
        {
            "classlabels_ints": [1, 2, 3],
            "coefficients": numbers(9),
            "rho": [0.5],
            "kernel_params": [0.0] * 3,
        },
    ),
]

INVALID = [
    ("Scaler", noise(2, 1), {"offset": numbers(3), "scale": numbers(3)}, "expected 3 columns"),
    (
        "Imputer",
        TABLE,
        {"imputed_value_int64s": [1]},
        "holds float, but the imputed values are int64",
    ),
    ("Normalizer", noise(1, 2, 3), {}, r"expected \[rows, features\]"),
    ("ArrayFeatureExtractor", [TABLE, i64([3])], {}, "index 3 .* expected -3 to 2"),
    ("FeatureVectorizer", [TABLE, noise(2, 3)], {"inputdimensions": [3, 3]}, "input 1 has 2 rows"),
    ("OneHotEncoder", WORDS, {"cats_strings": ["a", "b"], "zeros": 0}, r"element 1 is '\?'"),
    ("OneHotEncoder", WORDS, {"cats_int64s": [1]}, "its categories are int64"),
    (
        "LabelEncoder",
        i64([1]),
        {"keys_int64s": [1, 2], "values_int64s": [1]},
        "1 entries, expected 2",
    ),
    ("LabelEncoder", WORDS, {"keys_int64s": [1], "values_int64s": [1]}, "its keys are int64"),
    ("ZipMap", TABLE, {"classlabels_int64s": [1, 2]}, "expected 2 columns"),
    ("LinearRegressor", TABLE, linear(2, targets=4), "6 coefficients"),
    ("LinearClassifier", TABLE, linear(3, classlabels_ints=[1, 2]), "2 entries, expected 3"),
    ("SVMClassifier", TABLE, svc(3, vectors_per_class=[2, 2, 99]), "99 support vectors"),
    ("SVMClassifier", TABLE, svc(3, rho=[1.0]), "'rho' has 1 entries, expected 3"),
    ("SVMClassifier", TABLE, svc(3, prob_a=[1.0], prob_b=[1.0]), "'prob_a' has 1 entries"),
    ("SVMRegressor", noise(2, 4), SVR | {"kernel_type": "RBF"}, "expected 3 columns"),
    ("SVMRegressor", TABLE, SVR | {"n_supports": 5}, "expected 5"),
]


def one_node(name, x, attributes):
    return ml_op(name, x, 2 if name.endswith("Classifier") else 1, **attributes)


@pytest.mark.parametrize(("name", "x", "attributes"), VALID)
def test_operators_agree_with_onnxruntime(name, x, attributes):
    assert_agrees(*one_node(name, x, attributes), run_onnxruntime)


@pytest.mark.parametrize(("name", "x", "attributes", "message"), INVALID)
def test_faults_are_refused(name, x, attributes, message):
    assert_refused(*one_node(name, x, attributes), message)


@pytest.mark.parametrize(
    ("name", "feed", "attributes", "expected"),
    [
        ("DictVectorizer", {"b": 2.0, "?": 5.0}, {"string_vocabulary": ["a", "b"]}, f32([[0, 2]])),
        ("DictVectorizer", {7: 2.0, 1: 3.0}, {"int64_vocabulary": [7, 4, 1]}, f32([[2, 0, 3]])),
        ("CastMap", {7: 2.5, 1: 3.5}, {"cast_to": "TO_INT64"}, i64([[3, 2]])),
        ("CastMap", {7: 2.5, 1: 3.5}, {"map_form": "SPARSE", "max_map": 3}, f32([[0, 3.5, 0]])),
    ],
)
def test_maps_become_rows(name, feed, attributes, expected):
    model, _ = ml_op(name, TABLE, **attributes)
    key = TensorProto.STRING if "string_vocabulary" in attributes else TensorProto.INT64
    value = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key, value))
    assert_gives(model, {"in0": feed}, [expected])
