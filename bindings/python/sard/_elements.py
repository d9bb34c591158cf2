"""ONNX's element types as numpy's."""

from functools import cache
from typing import Any

from numpy import dtype, ndarray

from ._errors import InvalidArgument, error

__all__ = ["STRING", "dtype_of", "element_of", "ndarray"]

STRING = 8

_NUMPY_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    STRING: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
}
_ML_DTYPES_NAMES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_ELEMENTS = {name: element for element, name in (_NUMPY_NAMES | _ML_DTYPES_NAMES).items()}


@cache
def dtype_of(element: int) -> dtype[Any]:
    if element in _NUMPY_NAMES:
        return dtype(_NUMPY_NAMES[element])
    if element not in _ML_DTYPES_NAMES:
        raise error(InvalidArgument, f"{element} is not the number of an ONNX element type")
    import ml_dtypes

    scalar: type[Any] = getattr(ml_dtypes, _ML_DTYPES_NAMES[element])
    return dtype(scalar)


@cache
def element_of(description: Any) -> int:
    """The element type for ONNX's number, or for anything that numpy takes as a dtype."""
    if isinstance(description, int):
        return description
    found = dtype(description)
    if found.kind in "OSUT":
        return STRING
    if found.name not in _ELEMENTS:
        raise TypeError(f"ONNX has no element type for numpy's {found}")
    return _ELEMENTS[found.name]
