"""Vector types such as `float32x3`, which are named tuples of numbers."""

from typing import Any

import numpy as np

from .. import _intrinsics
from ._generated import named

_IN_C = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long longlong",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong ulonglong",
    "float32": "float",
    "float64": "double",
}


def _vector(name: str, element: Any, count: int) -> Any:
    fields = ("x", "y", "z", "w")[:count]

    def make(a: Any, b: Any = (), c: Any = (), d: Any = ()) -> Any:
        parts = _parts(a) + _parts(b) + _parts(c) + _parts(d)
        if len(parts) != count:
            _intrinsics.refuse("a vector is made of as many numbers as its name says")
        x = element(parts[0])
        if count == 1:
            return _intrinsics.named(fields, x)
        y = element(parts[1])
        if count == 2:
            return _intrinsics.named(fields, x, y)
        z = element(parts[2])
        if count == 3:
            return _intrinsics.named(fields, x, y, z)
        return _intrinsics.named(fields, x, y, z, element(parts[3]))

    make.__doc__ = f"A vector with the fields {', '.join(fields)}, from numbers or other vectors."
    return named(name, make)


def _parts(value: Any) -> Any:
    if isinstance(value, tuple):
        return value
    else:
        return (value,)


VECTORS: dict[str, Any] = {}
for _element, _others in _IN_C.items():
    for _count in range(1, 5):
        _made = _vector(f"{_element}x{_count}", getattr(np, _element), _count)
        VECTORS[_made.__name__] = _made
        VECTORS |= {f"{other}{_count}": _made for other in _others.split()}
