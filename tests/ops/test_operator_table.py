"""The operator table against the onnx package's schemas, and against its page in the docs."""

from itertools import pairwise
from pathlib import Path

import onnx
import pytest
from onnx.defs import OpSchema

import sard
from scripts.document_operators import page, read_table, type_classes

TABLE = read_table(Path(sard.__file__).parents[2] / "list_operators")
CLASSES = type_classes(TABLE) | {"U": type_classes(TABLE)["number"]}
LEFT_OUT = {"ImageDecoder"}
# Its schema allows these types, although it adds its elements up.
TYPES_LEFT_OUT = {"Col2Im": ["string", "complex64", "complex128"]}
OLD_SPELLINGS = {"bilinear": "linear", "foward": "forward"}

VERSIONS = {}
for _schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
    if _schema.name not in LEFT_OUT:
        VERSIONS.setdefault((_schema.domain, _schema.name), []).append(_schema)


def pairs(domain, name):
    """Each schema with the row that serves it, for every opset in which the operator exists."""
    schemas = VERSIONS[domain, name]
    newest = max(
        s.since_version for (d, _), versions in VERSIONS.items() if d == domain for s in versions
    )
    for opset in range(schemas[0].since_version, newest + 1):
        schema = [s for s in schemas if s.since_version <= opset][-1]
        rows = [
            r for r in TABLE if (r.domain, r.name) == (domain, name) and r.first <= opset <= r.last
        ]
        if rows or not schema.deprecated:
            assert rows, f"no row serves opset {opset}"
            yield opset, schema, rows[0]


def attribute_faults(schema, row):
    for name, attribute in schema.attributes.items():
        field = row.attributes.get(name)
        if not field:
            yield f"attribute {name} is unknown"
        elif field["required"] and attribute.default_value.name:
            yield f"attribute {name} is required, but has a default"
        elif attribute.default_value.name and field["default"] is not None:
            default = onnx.helper.get_attribute_value(attribute.default_value)
            if isinstance(default, bytes):
                default = OLD_SPELLINGS.get(default.decode(), default.decode())
            if field["default"] != pytest.approx(default):
                yield f"attribute {name} defaults to {field['default']}, expected {default}"


def input_faults(schema, row):
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    for position, formal in enumerate(schema.inputs):
        if position >= len(row.inputs) and not row.inputs[-1].repeats:
            yield f"input {formal.name} is unknown"
            continue
        port = row.inputs[min(position, len(row.inputs) - 1)]
        if formal.option == OpSchema.FormalParameterOption.Optional and not port.optional:
            yield f"input {formal.name} is not optional"
        types = row.types if port.kind == "T" else CLASSES.get(port.kind, [port.kind])
        wanted = set(allowed.get(formal.type_str, [formal.type_str]))
        missing = wanted - {
            f"tensor({name})" for name in [*types, *TYPES_LEFT_OUT.get(row.name, [])]
        }
        if missing and port.kind != "any":
            yield f"input {formal.name} does not take {sorted(missing)}"


@pytest.mark.parametrize(("domain", "name"), VERSIONS, ids=[name for _, name in VERSIONS])
def test_a_row_knows_all_that_each_version_of_the_schema_has(domain, name):
    faults = {}
    for opset, schema, row in pairs(domain, name):
        for fault in [*attribute_faults(schema, row), *input_faults(schema, row)]:
            faults.setdefault(fault, opset)
        if len(schema.outputs) > len(row.outputs) and not row.outputs[-1].repeats:
            faults.setdefault("an output is unknown", opset)
    assert not faults, "; ".join(f"opset {opset}: {fault}" for fault, opset in faults.items())


def test_no_two_rows_serve_the_same_version():
    rows = sorted(TABLE, key=lambda row: (row.domain, row.name, row.first))
    same = [(a, b) for a, b in pairwise(rows) if (a.domain, a.name) == (b.domain, b.name)]
    assert [a.name for a, b in same if a.last >= b.first] == []


def test_the_page_of_operators_is_current():
    written = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    assert written == page(TABLE), "run `make operators`"
