"""Prints docs/operators.md, from the operator table that the list_operators program shows."""

import json
import subprocess
import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

LATEST = 2**31 - 1
PRIVATE_DOMAIN = "ai.sard"

INTRODUCTION = """\
# Operators

Every operator that Sard runs. `make operators` writes this page from the table in `src/ops`, and a
test compares that table with the schemas of the `onnx` package. [Edge cases](edge-cases.md) says
what happens for division by zero, bad indices and NaN, and which tests of ONNX's suite do not pass.

- **Opsets** are those that the row serves, among the ones in which the operator exists.
- An **input** is a name and a class of types, and an **output** is a class. `?` marks one that is
  optional, and `*` one that repeats. The classes are element types and these:

  | Class | Meaning |
  |---|---|
  | `T` | One element type throughout the row, from the column T |
  | `U` | One numeric type throughout the row |
  | `index` | int32 or int64 |
  | `integer`, `real`, `number` | Any integer type, any floating-point type, or either |
  | `tensor`, `any` | Any tensor; any value, containers included |
  | `own` | It follows from the attributes or the inputs, as the operator's definition says |

- An **attribute** in brackets is accepted and has no effect.
"""


@dataclass(frozen=True)
class Port:
    name: str
    kind: str
    optional: bool
    repeats: bool

    @staticmethod
    def parse(text: str) -> "Port":
        name, _, kind = text.rstrip("?*!").rpartition(":")
        return Port(name, kind, "?" in text, "*" in text)

    def __str__(self) -> str:
        name = f"{self.name}:" if self.name else ""
        return name + self.kind + "?" * self.optional + "*" * self.repeats


@dataclass(frozen=True)
class Row:
    domain: str
    name: str
    first: int
    last: int
    signature: str
    fused_inputs: int
    types: list[str]
    attributes: dict[str, dict[str, Any]]

    @property
    def inputs(self) -> list[Port]:
        """Those that a model may have."""
        ports = self.signature.partition("->")[0].split()
        return [Port.parse(port) for port in ports[: len(ports) - self.fused_inputs]]

    @property
    def outputs(self) -> list[Port]:
        return [Port.parse(port) for port in self.signature.partition("->")[2].split()]


def read_table(program: Path) -> list[Row]:
    lines = subprocess.run([program], capture_output=True, check=True, text=True).stdout
    return [Row(**json.loads(line)) for line in lines.splitlines()]


def type_classes(table: list[Row]) -> dict[str, set[str]]:
    """The element types in each class, from the widest class to the narrowest."""
    every = {name for row in table for name in row.types}
    real = {name for name in every if "float" in name or name == "double"}
    integer = {name for name in every if "int" in name}
    return {
        "tensor": every,
        "number": real | integer,
        "real": real,
        "integer": integer,
        "signed integer": {name for name in integer if name.startswith("int")},
        "index": {"int32", "int64"},
    }


def describe_types(row: Row, classes: dict[str, set[str]]) -> str:
    if all(port.kind != "T" for port in row.inputs + row.outputs):
        return ""
    words, left = [], set(row.types)
    for name, members in classes.items():
        if members <= left:
            words.append(name)
            left -= members
    return ", ".join(words + [name for name in row.types if name in left])


def describe_opsets(row: Row) -> str:
    if row.last == LATEST:
        return "all" if row.first == 1 else f"from {row.first}"
    return str(row.first) if row.first == row.last else f"{row.first} to {row.last}"


def describe(row: Row, classes: dict[str, set[str]]) -> str:
    ports = [" ".join(map(str, side)) for side in (row.inputs, row.outputs)]
    attributes = [
        f"({name})" if facts["ignored"] else name for name, facts in sorted(row.attributes.items())
    ]
    cells = [row.name, describe_opsets(row), *(f"`{text}`" if text else "" for text in ports)]
    return "| " + " | ".join([*cells, describe_types(row, classes), ", ".join(attributes)]) + " |"


def page(table: list[Row]) -> str:
    classes = type_classes(table)
    lines = INTRODUCTION.splitlines()
    public = [row for row in table if row.domain != PRIVATE_DOMAIN]
    public.sort(key=lambda row: (row.domain, row.name, row.first))
    for domain, rows in groupby(public, lambda row: row.domain):
        lines += ["", f"## {domain or 'ai.onnx'}", ""]
        lines += ["| Operator | Opsets | Inputs | Outputs | T | Attributes |", "|---" * 6 + "|"]
        lines += [describe(row, classes) for row in rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page(read_table(Path(sys.argv[1]))))
