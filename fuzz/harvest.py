"""Gathers the models that tests run. They have what the backend suite lacks: vendors' operators,
the patterns that are fused, quantised weights, nested subgraphs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from unittest import mock

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import numpy_helper

import sard


def _with_whole_numbers_fixed(model: onnx.ModelProto, feeds: Mapping[str, Any]) -> onnx.ModelProto:
    """Made-up axes, lengths and indices would seldom be valid, so those given become constants."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for port in list(model.graph.input)[1:]:
        feed = feeds.get(port.name)
        if isinstance(feed, np.ndarray) and feed.dtype.kind in "iu" and port.name not in weights:
            model.graph.initializer.append(numpy_helper.from_array(feed, port.name))
            model.graph.input.remove(port)
    return model


def _traits(model: onnx.ModelProto) -> object:
    """Models that are alike in these would lead to the same mutants."""
    nodes = frozenset(
        (node.op_type, len(node.input), len(node.output), *((a.name, a.s) for a in node.attribute))
        for node in model.graph.node
    )
    return nodes, len(model.graph.input), len(model.functions)


def models_run_by(tests: list[str], largest: int) -> list[bytes]:
    """One of each kind, of those that were given as at most `largest` bytes and ran."""
    found: dict[object, bytes] = {}
    load, run = sard.InferenceSession.__init__, sard.InferenceSession.run

    def keeping_load(session: Any, source: Any, *arguments: Any, **keywords: Any) -> None:
        load(session, source, *arguments, **keywords)
        session.seed = source if isinstance(source, bytes) and len(source) <= largest else None

    def keeping_run(session: Any, names: Any, feeds: Any, *arguments: Any, **keywords: Any) -> Any:
        outputs = run(session, names, feeds, *arguments, **keywords)
        if content := vars(session).pop("seed", None):
            with suppress(DecodeError):  # Python's protobuf allows less nesting than Sard.
                model = _with_whole_numbers_fixed(onnx.load_from_string(content), feeds)
                found.setdefault(_traits(model), model.SerializeToString())
        return outputs

    if tests:
        with mock.patch.multiple(sard.InferenceSession, __init__=keeping_load, run=keeping_run):
            pytest.main(tests)
    return list(found.values())
