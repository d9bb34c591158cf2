"""`sard run`, and the ways in which every command takes inputs."""

import io
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.front import PAIR, command, identity, model, report, save


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    def values(graph, *words):
        outputs = report("run", save(graph, tmp_path / "m.onnx"), *words)["outputs"]
        return [output.get("value", output.get("file")) for output in outputs]

    return values


@pytest.fixture
def refusal(tmp_path):
    return lambda graph, *words: (
        command("run", save(graph, tmp_path / "m.onnx"), *words, status=1).stderr
    )


NUMBERS = np.arange(24).reshape(2, 3, 4)
WORDS = np.array([["naïve", ""], ["a\0b", "🙂"]])


@pytest.mark.parametrize(
    ("onnx_type", "array"),
    [
        ("float[A,B,C]", NUMBERS.astype("<f4")),
        ("float[A,B,C]", NUMBERS.astype(">f4", order="F")),
        ("float16[A,B,C]", NUMBERS.astype(">f2")),
        ("int64[A,B,C]", NUMBERS.astype(">i8")),
        ("uint8[A,B,C]", NUMBERS.astype("u1", order="F")),
        ("bool[A,B,C]", NUMBERS % 3 == 0),
        ("complex64[A,B,C]", (NUMBERS + 2j).astype(">c8")),
        ("double", np.array(0.1)),
        ("float[A,B]", np.zeros((0, 3), np.float32)),
        ("string[A,B]", WORDS),
        ("string[A,B]", WORDS.astype(">U7", order="F")),
    ],
)
def test_an_npy_file_goes_in_and_comes_out_whatever_its_layout(run, onnx_type, array):
    np.save("x.npy", array)
    (path,) = run(identity(onnx_type), "x=x.npy", "--out", "new/folder")
    result = np.load(path)
    assert (result.dtype.kind, result.tolist()) == (array.dtype.kind, array.tolist())
    assert result.shape == array.shape


def test_byte_strings_rare_types_and_later_npy_versions_are_read(run):
    np.save("bytes.npy", np.char.encode(WORDS))
    assert run(identity("string[A,B]"), "bytes.npy") == [WORDS.tolist()]
    np.save("brain.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    assert run(identity("bfloat16[A]"), "brain.npy") == [[1.5, -2]]
    with open("later.npy", "wb") as file:
        np.lib.format.write_array(file, np.int64([7]), (3, 0))
    assert run(identity("int64[A]"), "later.npy") == [[7]]


def test_a_tensor_proto_is_read_in_either_encoding(run):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([[5, 7]]), "other"), "a.pb")
    onnx.save_tensor(onnx.helper.make_tensor("", 1, [1, 2], [1, 2]), "b.pb")
    assert run(PAIR, "b=b.pb", "a=a.pb") == [[[6, 9]], [[4, 5]]]


@pytest.mark.parametrize(
    ("onnx_type", "literal", "expected"),
    [
        ("float[A,B]", "[[0.1, -2e3], [nan, -inf]]", [[0.1, -2000], ["NaN", "-Infinity"]]),
        ("double", "0.30000000000000004", 0.30000000000000004),
        ("float16[A]", "[0.5,]", [0.5]),
        ("int64[A]", "[-9223372036854775807]", [-(2**63) + 1]),
        ("uint64[A]", "[18446744073709551615]", [2**64 - 1]),
        ("int4[A]", "[-8, 7]", [-8, 7]),
        ("bool[A]", "[True, false, 1]", [True, False, True]),
        ("string[A]", r"""["a=b", 'c"', "\n\u00e9\ud83d\ude42"]""", ["a=b", 'c"', "\né🙂"]),
        ("complex64[A]", "[[1, 2]]", [[1, 2]]),
        ("float[A,B]", "[[], []]", [[], []]),
        ("int32[2,A]", "7", [[7], [7]]),
        ("optional(float[A])", "[1]", [1]),
    ],
)
def test_a_literal_takes_the_inputs_type(run, onnx_type, literal, expected):
    assert run(identity(onnx_type), f"x={literal}") == [expected]


@pytest.mark.parametrize(
    ("onnx_type", "literal", "message"),
    [
        ("float[A,B]", "[[1, 2], [3]]", "as long as the rows before"),
        ("float[A,B]", "[[1], 2]", "expected a list"),
        ("float[A,B]", "[1, [2]]", "no deeper list"),
        ("float[A]", "[1, 2", "found the end"),
        ("float[A]", "[1] 2", "expected the end"),
        ("float[A]", "[" * 100, "no deeper list"),
        ("int64[A]", "[1.5]", "a number of type int64 at character 2"),
        ("uint8[A]", "[256]", "256 is not a value of type uint8"),
        ("uint64[A]", "[-1]", "a number of type uint64"),
        ("string[A]", "[word]", "a string in quotes"),
        ("float[2]", "[1, 2, 3]", "has shape [3], expected [2]"),
        ("seq(float[A])", "[1]", "only tensors"),
    ],
)
def test_a_bad_literal_says_what_was_expected(refusal, onnx_type, literal, message):
    assert message in refusal(identity(onnx_type), f"x={literal}")


def saved(array, save_array=np.save):
    file = io.BytesIO()
    save_array(file, array)
    return file.getvalue()


GOOD = saved(np.float32([1, 2]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a .npy file"),
        (b"1,2,3,4,5,6,7,8\n", "not a .npy file"),
        (GOOD[:40], "cut short"),
        (GOOD[:-1], "7 bytes of elements, expected 8"),
        (GOOD.replace(b"(2,)", b"(-2)"), "no valid shape"),
        (GOOD.replace(b"(2,), }" + b" " * 30, b"(9999999999,9999999999)}".ljust(37)), "too large"),
        (saved(np.float32([1]), np.savez), ".npz"),
        (saved(np.array(["a"], object)), "astype(str)"),
        (saved(np.zeros(1, "f4,i4")), "records"),
        (saved(np.zeros(1, "datetime64[s]")), "'M8'"),
        (saved(np.zeros(1)), "tensor(double), expected tensor(float)"),
    ],
    ids=range(11),
)
def test_a_bad_file_says_what_is_wrong(refusal, tmp_path, content, message):
    (tmp_path / "x.npy").write_bytes(content)
    assert message in refusal(identity("float[A]"), "x=x.npy")


def test_wrong_names_and_files_are_named(refusal, tmp_path):
    assert all(name in refusal(PAIR, "c=[1]") for name in ("'a'", "'b'", "'c'"))
    assert "absent.npy" in refusal(PAIR, "a=absent.npy")
    assert "given twice" in refusal(PAIR, "a=1", "a=2")
    assert "no input or dimension" in refusal(PAIR, "--shape", "M=2")
    (tmp_path / "bad.pb").write_bytes(b"\xff\xff\xff")
    assert "bad.pb does not hold an ONNX TensorProto" in refusal(PAIR, "a=bad.pb")


SHAPES = """
g(int64[N,S] ids, float[N,P] past, int64[N,"P + S"] mask) => (int64[N,?] y, int64[2] shape) {
    y = Identity(mask)
    shape = Shape(past)
}"""


def test_made_up_inputs_follow_the_shapes_of_the_others(run):
    assert run(SHAPES) == [[[1, 1]], [1, 1]]
    assert run(SHAPES, "ids=[[5],[6]]", "--shape", "P=2") == [[[1] * 3] * 2, [2, 2]]
    assert run(SHAPES, "mask=0", "--shape", "past=1x3") == [[[0] * 4], [1, 3]]


def test_sequences_and_maps_are_shown_and_saved_as_json(run):
    graph = """
    g(float[N,2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x)
    }"""
    assert run(graph, "x=[[1,2]]") == [[{"3": 1, "4": 2}]]
    with open(run(graph, "x=[[1,2]]", "--out", ".")[0]) as file:
        assert json.load(file) == [{"3": 1, "4": 2}]


def test_people_see_the_ends_of_a_large_tensor(tmp_path):
    np.save("x.npy", np.arange(100))
    result = command("run", save(identity("int64[N]"), tmp_path / "m.onnx"), "x.npy")
    assert result.stdout == "y: tensor(int64) [100]\n[0, 1, 2, ..., 97, 98, 99]\n"


def test_output_names_cannot_leave_the_folder_or_share_a_file(run, tmp_path):
    proto = model(PAIR)
    for node, output, name in zip(
        proto.graph.node, proto.graph.output, ["../x", ":._x"], strict=True
    ):
        node.output[0] = output.name = name
    paths = run(proto, "a=3", "b=1", "--out", "out")
    assert [np.load(path).tolist() for path in paths] == [[[4, 4]], [[2, 2]]]
    assert len(list((tmp_path / "out").iterdir())) == 2


@pytest.mark.parametrize(("name", "file"), [("выход/模型", "выход_模型"), ("é\u202e", "_____")])
def test_an_outputs_file_keeps_a_printable_name_in_any_script(run, tmp_path, name, file):
    proto = model(identity("float[1]"))
    proto.graph.node[0].output[0] = proto.graph.output[0].name = name
    run(proto, "x=[3]", "--out", "out")
    assert np.load(tmp_path / "out" / f"{file}.npy").tolist() == [3]
