"""NumPy's functions that make an array or a view, or describe a type, in the kernel language."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _intrinsics
from ._intrinsics import FLOAT, SIGNED, UNSIGNED

_Floats = namedtuple("_Floats", "bits eps min max tiny smallest_normal smallest_subnormal")
_Integers = namedtuple("_Integers", "bits min max")


def _limits(model: Any, info: Any) -> Any:
    return model(*(getattr(info, name) for name in model._fields))


_OF_FLOATS = tuple(_limits(_Floats, np.finfo(code)) for code in "efd")
_OF_INTEGERS = tuple(_limits(_Integers, np.iinfo(code)) for code in "bhiqBHIQ")


def zeros(shape: Any, dtype: Any = np.float64) -> Any:
    return _intrinsics.local_array(shape, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = _intrinsics.local_array(shape, np.result_type(fill_value if dtype is None else dtype))
    made[...] = fill_value
    return made


def ones(shape: Any, dtype: Any = np.float64) -> Any:
    return full(shape, 1, dtype)


def zeros_like(a: Any, dtype: Any = None) -> Any:
    return zeros(a.shape, a.dtype if dtype is None else dtype)


def transpose(a: Any, axes: Any = None) -> Any:
    return a.T if axes is None else a.transpose(axes)


def reshape(a: Any, shape: Any) -> Any:
    return a.reshape(shape)


def ravel(a: Any) -> Any:
    return a.ravel()


def copy(a: Any) -> Any:
    return a.copy()


def shape(a: Any) -> Any:
    return a.shape


def size(a: Any) -> Any:
    return a.size


def finfo(dtype: Any) -> Any:
    if _intrinsics.kind(dtype) < FLOAT:
        _intrinsics.refuse("`np.finfo` takes a type of float")
    size = np.result_type(dtype).type(0).real.itemsize
    return _OF_FLOATS[size // 4]


def iinfo(dtype: Any) -> Any:
    if _intrinsics.kind(dtype) not in (UNSIGNED, SIGNED):
        _intrinsics.refuse("`np.iinfo` takes a type of integer")
    size = np.result_type(dtype).itemsize
    return _OF_INTEGERS[4 * (SIGNED - _intrinsics.kind(dtype)) + size // 2 - size // 8]


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, f.__name__): f for f in (zeros, full, ones, zeros_like, transpose, reshape)},
    **{getattr(np, f.__name__): f for f in (ravel, copy, shape, size, finfo, iinfo)},
    np.empty: zeros,
    np.empty_like: zeros_like,
}
