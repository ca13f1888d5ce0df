"""The types of signatures, by Numba's names. Numba's own objects are accepted too."""

from typing import Any

import numpy as np

from .._types import (
    ArrayType,
    NumberType,
    as_number_type,
    bool_,
    boolean,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    intp,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
)
from . import _missing
from ._signatures import SHORT_NAMES, PointerType, TupleType, read_type, void

none = void


def Array(dtype: Any, ndim: int, layout: str, readonly: bool = False, **_: Any) -> ArrayType:
    """The type of an array whose `layout` is "C", "F", or "A" for any strides."""
    return ArrayType(as_number_type(dtype), ndim, layout)


def CPointer(dtype: Any) -> PointerType:
    """The type of the address that a device array's `__cuda_array_interface__` holds."""
    return PointerType(as_number_type(dtype))


def Tuple(types: Any) -> TupleType:
    """The type of a tuple with a part of each of `types`."""
    return TupleType(tuple(map(read_type, types)))


def UniTuple(dtype: Any, count: int) -> TupleType:
    """The type of a tuple of `count` parts of one type."""
    return Tuple([dtype] * count)


def from_dtype(dtype: Any) -> NumberType:
    """The type of the numbers or the records of a NumPy dtype."""
    return NumberType(np.dtype(dtype))


__all__ = [
    "Array",
    "CPointer",
    "Tuple",
    "UniTuple",
    "bool_",
    "boolean",
    "complex64",
    "complex128",
    "float16",
    "float32",
    "float64",
    "from_dtype",
    "int8",
    "int16",
    "int32",
    "int64",
    "intp",
    "none",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintp",
    "void",
]
__all__ += SHORT_NAMES


def __getattr__(name: str) -> NumberType:
    if name not in SHORT_NAMES:
        _missing.refuse(f"types.{name}")
    return SHORT_NAMES[name]
