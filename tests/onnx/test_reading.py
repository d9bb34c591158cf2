"""What the reader accepts, and how it explains what it does not."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from support.graphs import (
    assert_close,
    assert_gives,
    assert_refused,
    build,
    check,
    f32,
    i64,
    noise,
    op,
    open_session,
    run,
    strings,
    subgraph,
)

import sard

X = {"x": noise(400)}
W = noise(400, seed=1)


def add_model():
    return build([op("Add", "x w", "y")], X, ["y"], {"w": W})


def constant_model(tensor):
    model = build([op("Identity", "w", "y")], {}, ["y"])
    model.graph.initializer.append(tensor)
    return model


# ---- Files that are not models ----


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", "weights")
    return stream.getvalue()


def tarred():
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return stream.getvalue()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 90000000\n"
FOREIGN = {
    "it is empty": b"",
    "git lfs pull": POINTER,
    "web page": b"\n  <!DOCTYPE html><html><body>Not found</body></html>",
    "JSON": b'{"error": "Entry not found"}',
    "PyTorch checkpoints": zipped(),
    "older PyTorch checkpoints": pickle.dumps({"weight": 1}, protocol=2),
    "gzip": gzip.compress(add_model().SerializeToString()),
    "tar archive": tarred(),
    "safetensors": (ord("<") + 256).to_bytes(8, "little") + b'{"weight": {}}',
    "GGUF": b"GGUF\3\0\0\0" + bytes(64),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(64),
    r"\.ort format": b"\x14\0\0\0ORTM" + bytes(64),
    "real file": b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"),
    'text that starts with "Entry not found"': b"Entry not found\n",
    'starts with "../../blobs/0a1b"': b"../../blobs/0a1b",
    "ONNX in text form": onnx.printer.to_text(add_model()).encode(),
    "PowerShell": add_model().SerializeToString().decode("latin-1").encode("utf-16"),
    "Python pickle": pickle.dumps({"weight": 1}, protocol=3),
    "ends in zeros": add_model().SerializeToString()[:900].ljust(2000, b"\0"),
    "holds no graph": numpy_helper.from_array(W).SerializeToString(),
    "is not protobuf": bytes(range(7, 200)),
}


@pytest.mark.parametrize("explanation", FOREIGN)
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, explanation):
    (tmp_path / "model.onnx").write_bytes(FOREIGN[explanation])
    with pytest.raises(sard.InvalidProtobuf, match=f"model.onnx' .*{explanation}"):
        sard.InferenceSession(tmp_path / "model.onnx")


def test_a_model_is_refused_wherever_it_is_cut_short():
    whole = add_model().SerializeToString()
    for size in range(len(whole)):
        with pytest.raises(sard.InvalidProtobuf):
            sard.InferenceSession(whole[:size])
    with pytest.raises(sard.InvalidProtobuf, match="cut short: it has 900 bytes, and the model"):
        sard.InferenceSession(whole[:900])


def test_a_folder_a_missing_file_and_a_broken_link_are_told_apart(tmp_path):
    with pytest.raises(sard.InvalidProtobuf, match="is a folder"):
        sard.InferenceSession(tmp_path)
    with pytest.raises(sard.NoSuchFile, match=r"does not exist$"):
        sard.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").symlink_to("gone")
    with pytest.raises(sard.NoSuchFile, match="a link to a file that is gone"):
        sard.InferenceSession(tmp_path / "model.onnx")


def test_unknown_protobuf_fields_are_passed_over():
    number, group, text = b"\xf8\x07\x01", b"\xfb\x07\x08\x01\xfc\x07", b"\xfa\x07\x02hi"
    session = sard.InferenceSession(number + group + add_model().SerializeToString() + text)
    assert_close(session.run(None, X), [X["x"] + W])


def test_a_session_outlives_changes_to_its_file(tmp_path):
    onnx.save(add_model(), path := tmp_path / "модель 一.onnx")
    session = sard.InferenceSession(path)
    with open("/proc/self/maps") as maps:
        assert str(path) not in maps.read()
    path.write_bytes(b"")
    assert_close(session.run(None, X), [X["x"] + W])


# ---- Tensors ----

NUMBER_TYPES = [number for number in helper.get_all_tensor_dtypes() if number != TensorProto.STRING]


@pytest.mark.parametrize("size", [0, 1, 7, 4099])
@pytest.mark.parametrize("is_raw", [True, False])
@pytest.mark.parametrize("number", NUMBER_TYPES, ids=TensorProto.DataType.Name)
def test_every_element_type_is_read_from_raw_and_from_listed_data(number, is_raw, size):
    array = np.resize([1, 0.5, -1, 2, -2], size).astype(helper.tensor_dtype_to_np_dtype(number))
    tensor = numpy_helper.from_array(array, "w")
    if not is_raw:
        tensor = helper.make_tensor("w", number, [size], array)
    assert_close(run(constant_model(tensor), {}), [numpy_helper.to_array(tensor)], rtol=0, atol=0)


def test_any_byte_but_zero_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\2\xff")
    assert run(constant_model(tensor), {})[0].tobytes() == b"\0\1\1"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"holds 8 bytes, expected 12 for float\[3\]"),
        ({"dims": [3], "float_data": [1, 2]}, "holds 2 numbers, expected 3"),
        ({"dims": [2**40]}, "holds 0 numbers"),
        ({"dims": [-1]}, "negative dimension"),
        ({"dims": [2**40, 2**40]}, "more elements than any memory holds"),
        ({"dims": [1] * 13}, "limit is 12"),
        ({"data_type": 99}, "element type is number 99"),
        ({"data_type": TensorProto.STRING, "dims": [2]}, "holds 0 strings, expected 2"),
    ],
)
def test_a_tensor_that_contradicts_itself_is_refused(fields, message):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)
    assert_refused(constant_model(tensor), {}, f"initializer 'w': .*{message}")


def sparse_model(values, indices):
    model = build([op("Identity", "w", "y")], {}, ["y"])
    tensors = numpy_helper.from_array(values, "w"), numpy_helper.from_array(i64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*tensors, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer_is_made_dense(indices):
    assert_gives(sparse_model(f32([4, 5]), indices), {}, [f32([[0, 4, 0], [0, 0, 5]])])
    expected = strings([["", "a", ""], ["", "", "b"]])
    assert_gives(sparse_model(strings(["a", "b"]), indices), {}, [expected])


def test_a_sparse_initializer_has_a_limit_once_dense():
    model = sparse_model(f32([4, 5]), [1, 5])
    model.graph.sparse_initializer[0].dims[0] = 2**30
    assert_refused(model, {}, "limit for one is 4 GiB")


def test_the_caller_may_replace_a_sparse_initializer():
    given, options = noise(2, 3), sard.SessionOptions()
    options.add_initializer("w", sard.OrtValue.ortvalue_from_numpy(given))
    content = sparse_model(f32([4, 5]), [1, 5]).SerializeToString()
    assert_close(sard.InferenceSession(content, options).run(None, {}), [given])


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1]])
def test_bad_sparse_indices_are_refused(indices):
    assert_refused(sparse_model(f32([4, 5]), indices), {}, "the index|its indices")


# ---- External data ----


def save_external(path, **entries):
    model = add_model()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_adds(source, options=None):
    assert_close(sard.InferenceSession(source, options).run(None, X), [X["x"] + W])


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "sub/../w.bin", "sub/inner link"])
def test_external_data_loads_from_any_offset_within_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(b"odd" + W.tobytes() + b"more")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/inner link").symlink_to("../w.bin")
    assert_adds(save_external(tmp_path / "model.onnx", location=location, offset=3))


def test_external_data_may_lie_beyond_four_gigabytes(tmp_path):
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(5 << 30)  # A hole, which takes no room.
        file.write(W.tobytes())
    assert_adds(save_external(tmp_path / "model.onnx", location="w.bin", offset=5 << 30))


def test_a_cache_of_links_into_one_folder_loads(tmp_path):
    save_external(tmp_path / "blobs/1", location="w.bin", length=W.nbytes)
    W.tofile(tmp_path / "blobs/2")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/2")
    assert_adds(tmp_path / "snapshot/model.onnx")


def add_to_snapshot(hub, name, file):
    """Links a file into a repository as huggingface_hub does, and gives its path there."""
    blob, link = hub / "repository/blobs" / file.name, hub / "repository/snapshots/1/onnx" / name
    for path in (blob, link):
        path.parent.mkdir(parents=True, exist_ok=True)
    if blob != file:
        blob.symlink_to(file)
    link.symlink_to(f"../../../blobs/{blob.name}")
    return link


def save_in_hub(hub, model_folder, data_folder):
    model = save_external(hub / model_folder / "1", location="w.bin")
    (hub / data_folder).mkdir(parents=True, exist_ok=True)
    W.tofile(hub / data_folder / "2")
    add_to_snapshot(hub, "w.bin", hub / data_folder / "2")
    return add_to_snapshot(hub, "model.onnx", model)


@pytest.mark.parametrize("model_folder", ["repository/blobs", "blobs/aa"])
@pytest.mark.parametrize("data_folder", ["repository/blobs", "blobs/bb"])
def test_hugging_faces_cache_loads_from_its_shared_store_too(tmp_path, model_folder, data_folder):
    path = save_in_hub(tmp_path, model_folder, data_folder)
    assert_adds(path)
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.external_data_folder", str(path.parent))
    assert_adds(path.read_bytes(), options)


@pytest.mark.parametrize("data_folder", ["private", "blobs2", "other/blobs"])
def test_a_snapshot_leads_nowhere_but_to_its_blobs(tmp_path, data_folder):
    path = save_in_hub(tmp_path, "repository/blobs", data_folder)
    (tmp_path / "blobs").symlink_to(data_folder)
    with pytest.raises(sard.InvalidGraph, match="leads out of the model's folder"):
        sard.InferenceSession(path)


@pytest.mark.parametrize("location", ["../model2/w.bin", "{outside}", "link", "../absent"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    outside = tmp_path / "model2/w.bin"
    outside.parent.mkdir()
    W.tofile(outside)
    path = save_external(tmp_path / "model/model.onnx", location=location.format(outside=outside))
    (tmp_path / "model/link").symlink_to(outside)
    with pytest.raises(sard.InvalidGraph, match="leads out of the model's folder"):
        sard.InferenceSession(path)


@pytest.mark.parametrize(
    ("content", "entries", "message"),
    [
        (None, {}, "w.bin' is missing"),
        (W.tobytes()[:-1], {}, "has 1599 bytes, expected at least 1600: it is cut short"),
        (POINTER, {}, "Git LFS pointer"),
        (b"Invalid username or password.", {}, "starts with .Invalid username"),
        (W.tobytes(), {"length": 8}, "length is 8 bytes, expected 1600"),
        (W.tobytes(), {"offset": -1}, "offset is '-1'"),
        (W.tobytes(), {"compression": "zip"}, "the key 'compression'"),
    ],
    ids=range(7),
)
def test_faulty_external_data_is_explained(tmp_path, content, entries, message):
    if content:
        (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises((sard.Fail, sard.InvalidGraph), match=f"initializer 'w': .*{message}"):
        sard.InferenceSession(save_external(tmp_path / "model.onnx", location="w.bin", **entries))


def test_a_model_given_as_bytes_needs_a_folder_for_its_external_data(tmp_path):
    W.tofile(tmp_path / "w.bin")
    content = save_external(tmp_path / "model.onnx", location="w.bin").read_bytes()
    with pytest.raises(sard.InvalidArgument, match="external_data_folder"):
        sard.InferenceSession(content)
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.external_data_folder", str(tmp_path))
    assert_adds(content, options)


# ---- Graphs ----


def test_an_initializer_that_is_an_input_is_a_default_from_ir_version_4():
    model = build([op("Add", "x w", "y")], {"w": W} | X, ["y"], {"w": W})
    session = open_session(model)
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]
    assert_close(session.run(None, X), [X["x"] + W])
    assert_close(session.run(None, X | {"w": -W}), [X["x"] - W])
    model.ir_version = 3
    session = open_session(model)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == []


def test_dynamic_dimensions_bind_nothing_but_their_rank():
    feeds = {"a": noise(2, 1, 3, 4), "b": noise(1, 5, 3, 1)}
    shapes = {"a": ["n", -1, None, ""], "b": ["n", "n", 3, -1]}
    check([op("Add", "a b", "y")], feeds, {"y": feeds["a"] + feeds["b"]}, shapes=shapes)


def test_a_scalar_input_takes_any_tensor_of_one_element():
    nodes = [op("Identity", "x", "y"), op("SequenceConstruct", "x", "items"), op("Neg", "x", "z")]
    model = build(nodes, {"x": f32(0)}, ["y", "items", "z"])
    assert_gives(model, {"x": f32([[2]])}, [f32(2), [f32(2)], f32(-2)])
    assert_refused(model, {"x": f32([2, 3])}, r"has shape \[2\] of rank 1, expected \[\] of rank 0")


def test_an_output_dimension_without_a_size_is_inferred():
    nodes = [op("Transpose", "x", name) for name in ("blank", "named", "absent")]
    nodes.append(op("Pad", "x pads", "longer"))
    outputs = [node.output[0] for node in nodes]
    pads = {"pads": i64([1, 0, 0, 0])}
    model = build(nodes, {"x": noise(2, 3)}, outputs, pads, shapes={"x": ["n", 3]})
    for port, dims in zip(model.graph.output, ([None, None], ["rows", "columns"]), strict=False):
        port.CopyFrom(helper.make_tensor_value_info(port.name, TensorProto.FLOAT, dims))
    shapes = [port.shape for port in open_session(model).get_outputs()]
    assert shapes == [[3, "n"], [3, "columns"], [3, "n"], [None, 3]]


def test_stale_shapes_are_ignored_but_a_wrong_output_type_is_refused():
    model = build([op("Neg", "x", "t"), op("Shape", "t", "y")], X, ["y"])
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [7, 7]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.INT64, [2]))
    assert_gives(model, X, [i64([400])])
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    assert_refused(model, X, r"'y' is declared as tensor\(float\), but the graph gives tensor\(int")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([op("Add", "x b", "y"), op("Neg", "y", "b")], "has a cycle"),
        ([op("Neg", "z", "y")], r"node 'y' \(Neg\): the input 'z' is not an input"),
        ([op("Neg", "x", "z")], "the output 'y' is not an input"),
        ([op("Neg", "x", "y"), op("Abs", "x", "y")], "the name 'y' is given to two values"),
        ([op("SequenceEmpty", "x", "y")], "1 inputs, expected at most 0"),
        ([op("Neg", "x", "y", speed=2)], "unknown attribute 'speed'"),
        ([op("MatMul", "x x", "y", activation="Relu")], "unknown attribute 'activation'"),
        ([op("MatMul", "x x x", "y")], "3 inputs, expected at most 2"),
    ],
)
def test_a_faulty_graph_is_refused(nodes, message):
    assert_refused(build(nodes, X, ["y"]), X, message)


def test_an_output_needs_a_name_even_if_an_initializer_has_none():
    assert_refused(build([], X, [""], {"": f32(1)}), X, "output 0 of the graph has no name")


def test_every_unsupported_operator_is_listed_at_once():
    branch = subgraph([op("Inner", "x", "a", domain="far")], "", "a")
    nodes = [
        op("Frobnicate", "x", "b"),
        op("Frobnicate", "b", "c"),
        op("If", "c", "y", then_branch=branch, else_branch=branch),
    ]
    message = r"2 operators .*\n  Frobnicate \(2 nodes\).*\n  far.Inner \(2 nodes\): .*custom"
    assert_refused(build(nodes, X, ["y"]), X, message)


def test_a_newer_opset_loads_with_a_warning(capfd):
    assert_close(run(build([op("Neg", "x", "y")], X, ["y"], opset=99), X), [-X["x"]])
    assert "declares opset 99" in capfd.readouterr().err


def test_a_very_long_chain_loads_even_in_reverse_order():
    count = 30_000
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(count))]
    check(nodes, {"v0": f32([3])}, {f"v{count}": f32([3])})


def test_subgraphs_nest_up_to_the_limit():
    def nested(depth):
        model = build([], {"c": np.array(True)}, ["y"])
        graph = model.graph
        for _ in range(depth):
            node = graph.node.add(op_type="If", input=["c"], output=["y"])
            node.attribute.append(helper.make_attribute("else_branch", subgraph([], "", "c")))
            graph = node.attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
            graph.output.add(name="y")
        graph.node.append(op("Not", "c", "y"))
        return model

    assert_gives(nested(64), {"c": np.array(True)}, [np.array(False)])
    for depth in (65, 200):
        assert_refused(nested(depth), {}, "nested more than")


# ---- Functions ----


def function(name, inputs, outputs, nodes, opset=21, **arguments):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, imports, **arguments
    )


def call(name, inputs, outputs, **attributes):
    return op(name, inputs, outputs, domain="local", **attributes)


def refer(node, name, kind, to):
    node.attribute.add(name=name, type=kind, ref_attr_name=to)
    return node


def test_an_attribute_comes_from_the_call_then_the_function_then_the_operator():
    def leaky():
        return [refer(op("LeakyRelu", "a", "b"), "alpha", AttributeProto.FLOAT, "slope")]

    passing = [refer(call("Halving", "a", "b"), "slope", AttributeProto.FLOAT, "unset")]
    functions = [
        function("Plain", "a", "b", leaky(), attributes=["slope"]),
        function(
            "Halving", "a", "b", leaky(), attribute_protos=[helper.make_attribute("slope", 0.5)]
        ),
        function("Passing", "a", "b", passing, attributes=["unset"]),
    ]
    nodes = [
        call("Halving", "x", "given", slope=2.0),
        call("Passing", "x", "default"),
        call("Plain", "x", "neither"),
    ]
    expected = {"given": f32(-200), "default": f32(-50), "neither": f32(-1)}
    check(nodes, {"x": f32(-100)}, expected, functions=functions)


def test_a_function_has_its_own_opset_and_overloads_and_may_lack_inputs():
    functions = [
        function("F", "a", "b", [op("Unsqueeze", "a", "b", axes=[0])], opset=11),
        function("F", "a low high", "b", [op("Clip", "a low high", "b")], overload="clip"),
    ]
    nodes = [call("F", "x", "t"), call("F", "t _ top", "y", overload="clip")]
    check(nodes, {"x": f32([-5, 5])}, {"y": f32([[-5, 1]])}, {"top": f32(1)}, functions=functions)


def test_a_graph_handed_to_a_function_sees_the_scope_where_it_was_written():
    choose = op("If", "c", "y", else_branch=subgraph([], "", "x"))
    choose = refer(choose, "then_branch", AttributeProto.GRAPH, "action")
    functions = [function("Maybe", "c x", "y", [choose], attributes=["action"])]
    node = call("Maybe", "c other", "y", action=subgraph([op("Neg", "x", "a")], "", "a"))
    for condition, y in [(True, -1), (False, 2)]:
        feeds = {"c": np.array(condition), "x": f32(1), "other": f32(2)}
        check([node], feeds, {"y": f32(y)}, functions=functions)


def test_a_function_that_calls_itself_is_refused():
    functions = [function(f, "a", "b", [call(g, "a", "b")]) for f, g in ["FG", "GF"]]
    assert_refused(build([call("F", "x", "y")], X, ["y"], functions=functions), X, "calls itself")


def test_functions_that_double_at_each_level_meet_the_limit_on_expansion():
    functions = [function("F0", "a", "b", [op("Identity", "a", "b")])]
    for i in range(40):
        calls = [call(f"F{i}", "a", "t"), call(f"F{i}", "t", "b")]
        functions.append(function(f"F{i + 1}", "a", "b", calls))
    with pytest.raises(sard.NotImplemented, match="expand to about a million nodes"):
        open_session(build([call("F40", "x", "y")], X, ["y"], functions=functions))


def test_an_attribute_that_a_tool_left_for_itself_is_passed_over():
    check([op("Neg", "x", "y", __origin="exporter")], {"x": f32([1])}, {"y": f32([-1])})
