"""Engine files against docs/engines.md, as a second implementation would read them."""

import struct

import onnx
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from support.graphs import assert_close, build, noise, op
from test_engine_files import SAMPLE, compile_to

import sard

HEADER = struct.Struct("<8s5Q")
BLOCK, MASK = 32768, 2**64 - 1


def absorb(state, word):
    state = (state ^ word) * 0xD6E8FEB86659FD93 & MASK
    return state ^ state >> 32


def checksum(content):
    total = 0
    for index, start in enumerate(range(0, len(content), BLOCK)):
        lanes = list(range(1, 9))
        block = content[start : start + BLOCK].ljust(BLOCK, b"\0")
        for place, (word,) in enumerate(struct.iter_unpack("<Q", block)):
            lanes[place % 8] = absorb(lanes[place % 8], word)
        state = absorb(0, index)
        for lane in lanes:
            state = absorb(absorb(state, lane), 0)
        total = total + state & MASK
    return absorb(absorb(total, len(content)), 0)


def split(content):
    *_, graph_size, weights_offset = HEADER.unpack_from(content)
    graph = content[HEADER.size : HEADER.size + graph_size]
    return onnx.load_from_string(graph), content[weights_offset:]


def join(model, weights, version=1):
    graph = model.SerializeToString()
    offset = -(-(HEADER.size + len(graph)) // 4096) * 4096
    checked = struct.pack("<3Q", offset + len(weights), len(graph), offset)
    checked += graph.ljust(offset - HEADER.size, b"\0") + weights
    return b"\x89SARD\r\n\x1a" + struct.pack("<2Q", version, checksum(checked)) + checked


def fields_numbered(number, message):
    return [f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number]


def cache_section(path):
    """The contents of each entry."""
    graph = split(path.read_bytes())[0].graph.SerializeToString()
    return [fields_numbered(2, entry)[0] for entry in fields_numbered(31, graph)]


@pytest.fixture
def product(tmp_path):
    x, w = noise(3, 100), noise(100, 100)
    nodes = [op("MatMul", f"{name} w", f"{name}_w") for name in "ab"]
    feeds = {"a": x, "b": -x}
    content = build(nodes, feeds, ["a_w", "b_w"], {"w": w}).SerializeToString()
    return compile_to(tmp_path / "a.sard", content).read_bytes(), feeds, w


def test_the_header_and_the_checksum_are_as_documented(product):
    for content in (SAMPLE.read_bytes(), product[0]):
        magic, version, stored, size, _, weights_offset = HEADER.unpack_from(content)
        assert (magic, version, size) == (b"\x89SARD\r\n\x1a", 1, len(content))
        assert weights_offset % 4096 == 0
        assert stored == checksum(content[24:])


def test_a_layout_that_this_release_would_not_choose_is_packed_again(product):
    content, feeds, w = product
    model, weights = split(content)
    (node,) = (node for node in model.graph.node if node.input[0] == "a")
    node.attribute.append(onnx.helper.make_attribute("transpose_b", 1))
    got = sard.InferenceSession(join(model, weights)).run(None, feeds)
    assert_close(got, [feeds["a"] @ w.T, feeds["b"] @ w], atol=1e-4)


def test_another_release_is_a_warning_and_another_format_a_refusal(product, capfd):
    content, feeds, w = product
    model, weights = split(content)
    next(fact for fact in model.graph.metadata_props if fact.key == "version").value = "9.0.0"
    model.graph.metadata_props.add(key="a later fact", value="is ignored")
    got = sard.InferenceSession(join(model, weights)).run(None, feeds)
    assert_close(got[0], feeds["a"] @ w, atol=1e-4)
    assert "saved for the version 9.0.0" in capfd.readouterr().err
    with pytest.raises(sard.NotImplemented, match="has format 2"):
        sard.InferenceSession(join(model, weights, version=2))
