"""NumPy's functions that make an array or a view, in the kernel language."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _intrinsics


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


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, f.__name__): f for f in (zeros, full, ones, zeros_like, transpose, reshape)},
    **{getattr(np, f.__name__): f for f in (ravel, copy, shape, size)},
    np.empty: zeros,
    np.empty_like: zeros_like,
}
