"""Checks and converts the arguments of implementations. What does not fit raises `Irregular`."""

from collections.abc import Sequence
from operator import index
from typing import Any

import numpy
from numpy.typing import NDArray

from .._native import array_cast, array_numpy, array_phantom, array_wrap, ndarray
from ._dispatch import Irregular

# Up to this many elements, NumPy has finished before a statement is recorded and planned.
SMALL = 4096
NUMBERS = (bool, int, float, complex, numpy.bool_, numpy.number)
BOOL, INT64, FLOAT32, FLOAT64 = map(numpy.dtype, ("?", "int64", "float32", "float64"))
_EVERY_AXIS = [tuple(range(ndim)) for ndim in range(65)]


def lazy(given: Any) -> ndarray:
    """An array, a list or a number as a lazy array. Other types have their own ideas of NumPy."""
    if type(given) is ndarray:
        return given
    if type(given) is numpy.ndarray:
        given = array_wrap(given)
    elif type(given) in (list, tuple, range) or isinstance(given, NUMBERS):
        given = array_numpy(None, numpy.array, (given,), None)
    if type(given) is not ndarray:
        raise Irregular
    return given


def is_small(given: Any) -> bool:
    """Whether NumPy can have it at once. It can have whatever is not lazy."""
    return type(given) is not ndarray or given._is_small


def accepted(result: Any) -> Any:
    """The result of a native function, unless that declined."""
    if result is NotImplemented:
        raise Irregular
    return result


def cast(x: ndarray, dtype: numpy.dtype[Any]) -> Any:
    """`x` itself if it has that dtype."""
    return x if x.dtype == dtype else accepted(array_cast(x, dtype, "K"))


def integer(given: Any) -> int:
    if type(given) is int:
        return given
    if isinstance(given, numpy.integer):
        return index(given)
    raise Irregular


def integers(given: Any) -> tuple[int, ...]:
    """From one integer or several."""
    if type(given) is tuple or type(given) is list:
        return tuple(map(integer, given))
    return (integer(given),)


def one_axis(axis: Any, ndim: int) -> int:
    """Counted from the front."""
    number = integer(axis)
    if not -ndim <= number < ndim:
        raise Irregular
    return number % ndim


def some_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, where None means all."""
    if axis is None:
        return _EVERY_AXIS[ndim]
    if type(axis) is not tuple:
        return (one_axis(axis, ndim),)
    axes = tuple(one_axis(each, ndim) for each in axis)
    if len(set(axes)) < len(axes):
        raise Irregular
    return axes


def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return numpy.broadcast_shapes(*shapes)
    except ValueError:
        raise Irregular from None


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def delivered(result: Any, out: Any) -> Any:
    """`result`, or `out` once it holds that."""
    if out is None:
        return result
    if type(out) not in (ndarray, numpy.ndarray):
        raise Irregular
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        raise Irregular
    lazy(out)[...] = result
    return out


def in_c_order(x: Any) -> Any:
    """A result, copied if need be. A scalar has no order."""
    return x if x.ndim == 0 or array_phantom(x).flags.c_contiguous else x.copy()


def miniatures(arrays: Sequence[ndarray]) -> list[NDArray[Any]]:
    """Tiny arrays whose strides compare as these do. NumPy's result on them shows its order."""

    def miniature(x: ndarray) -> NDArray[Any]:
        steps = sorted({0, *map(abs, x.strides)})
        strides = [steps.index(abs(stride)) for stride in x.strides]
        shape = [min(length, 2) for length in x.shape]
        return numpy.ndarray(shape, bool, bytes(sum(strides) + 1), strides=strides)

    return list(map(miniature, arrays))
