"""Every way of holding a feed gives the result that a clean array gives."""

import pickle
from decimal import Decimal

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.front import identity, session

import sard

CLEAN = np.arange(6, dtype=np.float32).reshape(2, 3)


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return CLEAN


FORMS = {
    "strided": np.repeat(CLEAN, 2, axis=1)[:, ::2],
    "reversed": CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray(CLEAN),
    "big-endian": CLEAN.astype(">f4"),
    "read-only": np.frombuffer(CLEAN.tobytes(), np.float32).reshape(2, 3),
    "unaligned": np.frombuffer(b"." + CLEAN.tobytes(), np.float32, offset=1).reshape(2, 3),
    "unpickled": pickle.loads(pickle.dumps(CLEAN)),
    "subclass": CLEAN.view(np.recarray),
    "list": [[0, 1, 2], [3, 4, 5.0]],
    "tuple": ((0, 1, 2), (3, 4, 5)),
    "list of arrays": list(CLEAN),
    "memoryview": memoryview(CLEAN),
    "array-like": ArrayLike(),
    "OrtValue": sard.OrtValue.ortvalue_from_numpy(CLEAN),
    "strided DLPack": sard.OrtValue.from_dlpack(np.asfortranarray(CLEAN)),
}


def through(onnx_type, feed):
    return session(identity(onnx_type)).run(None, {"x": feed})[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_may_come_in_any_form(form):
    running = session("g(float[N,M] x) => (float[N,M] y) { y = Neg(x) }")
    np.testing.assert_array_equal(running.run(None, {"x": FORMS[form]})[0], -CLEAN, strict=True)


@pytest.mark.parametrize("element", sorted(set(onnx.TensorProto.DataType.values()) - {0, 8}))
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 1)])
def test_every_element_type_goes_in_and_comes_out(element, shape):
    value = onnx.helper.make_tensor_value_info
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    graph = onnx.helper.make_graph(
        [node], "g", [value("x", element, None)], [value("y", element, None)]
    )
    running = sard.InferenceSession(onnx.helper.make_model(graph).SerializeToString())
    array = np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(element))
    (result,) = running.run(None, {"x": array})
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, shape, array.tobytes())


def test_negative_narrow_integers_keep_their_sign():
    widen = session("g(int4[N] x) => (int32[N] y) { y = Cast<to = 6>(x) }")
    narrow = session("g(int32[N] x) => (int4[N] y) { y = Cast<to = 22>(x) }")
    numbers = np.int32([-8, -1, 7])
    assert widen.run(None, {"x": numbers.astype(ml_dtypes.int4)})[0].tolist() == [-8, -1, 7]
    assert narrow.run(None, {"x": numbers})[0].astype(int).tolist() == [-8, -1, 7]


@pytest.mark.parametrize("feed", [3, 3.0, np.int64(3), np.longlong(3), np.array(3)])
def test_a_scalar_may_come_in_any_form(feed):
    np.testing.assert_array_equal(through("int64", feed), np.array(3), strict=True)


def test_large_integers_in_a_list_stay_exact():
    assert through("uint64[N]", [2**64 - 1, 1]).tolist() == [2**64 - 1, 1]
    assert through("int64[N]", [2**63 - 1, -1]).tolist() == [2**63 - 1, -1]


def test_none_in_a_list_of_floats_is_nan():
    result = through("float[N,M]", [[1, None], [Decimal("0.5"), True]])
    np.testing.assert_array_equal(result, np.float32([[1, np.nan], [0.5, 1]]), strict=True)


WORDS = [["naïve", ""], ["a\0b", "🙂"]]
ENCODED = [[word.encode() for word in row] for row in WORDS]


@pytest.mark.parametrize(
    "feed",
    [
        WORDS,
        ENCODED,
        np.array(WORDS),
        np.array(WORDS, ">U5"),
        np.array(WORDS, object, order="F"),
        np.array(WORDS, np.dtypes.StringDType()),
        np.array(ENCODED),
        np.array(ENCODED, object),
    ],
)
def test_strings_may_come_in_any_form(feed):
    np.testing.assert_array_equal(
        through("string[N,M]", feed), np.array(WORDS, object), strict=True
    )


def test_scalar_empty_and_undecodable_strings_come_back():
    assert through("string", "one").tolist() == "one"
    assert through("string[N]", []).shape == (0,)
    assert through("string", b"\xff").item().encode(errors="surrogateescape") == b"\xff"


def test_sequences_are_lists():
    result = through("seq(float[N])", [np.float32([1, 2]), [3]])
    assert [item.tolist() for item in result] == [[1, 2], [3]]
    assert through("seq(float[N])", []) == []


def test_optionals_are_a_value_or_none():
    assert through("optional(float[N])", [1]).tolist() == [1]
    assert through("optional(float[N])", None) is None
    assert session(identity("optional(float[N])")).run(None, {}) == [None]


def test_maps_are_dicts():
    running = session("""
    g(map(string, float) x) => (seq(map(string, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["first", "second"]>(row)
    }""")
    for feed in ({"b": 2, "a": 0.5}, [{"a": 0.5, "b": 2}]):
        assert running.run(None, {"x": feed}) == [[{"first": 0.5, "second": 2}]]
