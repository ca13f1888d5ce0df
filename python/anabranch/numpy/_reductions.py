"""Reductions and scans along axes."""

from math import inf, prod
from types import MethodType
from typing import Any

import numpy

from .._native import (
    Ufunc,
    array_iota,
    array_phantom,
    array_reduce,
    array_scan,
    array_where,
    ndarray,
)
from ._dispatch import ABSENT, BY_NUMPY, Function, Irregular, native
from ._operands import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    NUMBERS,
    accepted,
    cast,
    common_shape,
    delivered,
    in_c_order,
    is_small,
    lazy,
    one_axis,
    some_axes,
)

_SUMMED_AS = {"b": INT64, "i": INT64, "u": numpy.dtype("uint64")}
_COMBINE = {
    "sum": Ufunc(numpy.add),
    "prod": Ufunc(numpy.multiply),
    "min": Ufunc(numpy.minimum),
    "max": Ufunc(numpy.maximum),
}
_sqrt = Ufunc(numpy.sqrt)
_LONG_ROW = 256


def reduced(op: str, x: ndarray, axes: tuple[int, ...], keepdims: Any, dtype: Any) -> Any:
    if type(keepdims) is not bool:
        raise Irregular
    result = array_reduce(op, x, axes, keepdims, dtype)
    if result is NotImplemented:
        raise Irregular
    return result


def accumulation(
    op: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    """A sum or a product."""
    x = lazy(a)
    dtype = _accumulator(x, dtype)
    if where is not True:
        x = _masked(x, where, op == "prod")
    result = reduced(op, x, some_axes(axis, x.ndim), keepdims, dtype)
    if initial is not ABSENT:
        result = _COMBINE[op](_number(initial, dtype), result)
    return result if out is None else delivered(result, out)


def extreme(
    op: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    """A minimum or a maximum."""
    x = lazy(a)
    if where is not True:
        x = _masked(x, where, _number(initial, x.dtype))
    result = reduced(op, x, some_axes(axis, x.ndim), keepdims, x.dtype)
    if initial is not ABSENT:
        result = _COMBINE[op](_number(initial, x.dtype), result)
    return result if out is None else delivered(result, out)


def truth(op: str, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    """Whether all are true, which is their minimum, or any."""
    x = lazy(a)
    if axis is None and _are_stored_truths(x):
        return BY_NUMPY
    return delivered(reduced(op, x, some_axes(axis, x.ndim), keepdims, BOOL), out)


def _are_stored_truths(x: ndarray) -> bool:
    """Nothing would fuse. NumPy counts them as bytes, and stops at the first that decides."""
    return x.dtype == BOOL and not x._is_formula


def position(op: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    """Of the first minimum or maximum, or of the first NaN."""
    if is_small(a):
        return BY_NUMPY
    # NumPy reads a long stored row once, where we would read it twice.
    is_long = axis is None or (one_axis(axis, a.ndim) == a.ndim - 1 and a.shape[-1] >= _LONG_ROW)
    if is_long and not a._is_formula and array_phantom(a).flags.c_contiguous:
        return BY_NUMPY
    if axis is None:
        axes, indices = some_axes(None, a.ndim), array_iota(a.size).reshape(a.shape)
    else:
        axes = (one_axis(axis, a.ndim),)
        indices = array_iota(a.shape[axes[0]])[(..., *[None] * (a.ndim - 1 - axes[0]))]
    is_found = a == reduced(op, a, axes, True, a.dtype)
    if a.dtype.kind == "f":
        is_found = is_found | (a != a)
    candidates = accepted(array_where(is_found, indices, a.size))
    del is_found  # What has no name is never stored.
    return delivered(in_c_order(reduced("min", candidates, axes, keepdims, INT64)), out)


def scan(op: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """A cumulative sum or product."""
    if type(a) is not ndarray:
        return BY_NUMPY
    x, axis = (a.reshape(a.size), 0) if axis is None else (a, one_axis(axis, a.ndim))
    result = array_scan(op, x, axis, _accumulator(x, dtype))
    return (
        BY_NUMPY if result is NotImplemented and a._is_small else delivered(accepted(result), out)
    )


def _standard_scan(op: str, x: Any, /, *, axis: Any = None, dtype: Any = None) -> Any:
    return NotImplemented if axis is None and numpy.ndim(x) > 1 else scan(op, x, axis, dtype)


def _register(implementation: Function, op: str, *names: str) -> None:
    owners = (numpy, numpy.ndarray)
    found = [getattr(owner, name) for name in names for owner in owners if hasattr(owner, name)]
    # A bound method is the cheapest way to fix the first argument.
    native(*found)(MethodType(implementation, op))


for _op in ("sum", "prod"):
    _register(accumulation, _op, _op)
    _register(scan, _op, f"cum{_op}")
    if hasattr(numpy, f"cumulative_{_op}"):
        _register(_standard_scan, _op, f"cumulative_{_op}")
for _op, _truth in (("min", "all"), ("max", "any")):
    _register(extreme, _op, _op, f"a{_op}")
    _register(position, _op, f"arg{_op}")
    _register(truth, _op, _truth)


@native(numpy.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if is_small(a) or (axis is None and _are_stored_truths(a)):
        return BY_NUMPY
    return reduced("sum", cast(a, BOOL), some_axes(axis, a.ndim), keepdims, INT64)


@native(numpy.mean, numpy.ndarray.mean)
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    x = lazy(a)
    axes, dtype = some_axes(axis, x.ndim), _inexact(x, dtype)
    if not x.size:
        return NotImplemented
    if dtype.char == "e":
        mean = (reduced("sum", x, axes, keepdims, FLOAT32) / _count(x, axes)).astype(dtype)
    else:
        mean = reduced("sum", x, axes, keepdims, dtype) / _count(x, axes)
    return delivered(mean, out)


def _spread(
    kind: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    correction: Any = ABSENT,
) -> Any:
    x = lazy(a)
    axes, summed_as = some_axes(axis, x.ndim), _inexact(x, dtype)
    if correction is not ABSENT:
        ddof = correction if ddof == 0 else None
    count = _count(x, axes)
    if type(ddof) not in (int, float) or not ddof < count or summed_as.char == "e":
        return NotImplemented
    squares = _squared(x - reduced("sum", x, axes, True, summed_as) / count)
    summed_as = squares.dtype if dtype is None else summed_as
    variance = reduced("sum", lazy(squares), axes, keepdims, summed_as) / (count - ddof)
    return delivered(_sqrt(variance) if kind == "std" else variance, out)


_register(_spread, "var", "var")
_register(_spread, "std", "std")


@native(numpy.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = lazy(x)
    axes = some_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _length(x, 2 if ord is None else ord, axes, keepdims)
    if len(axes) == 2 and ord in (None, "fro"):
        return _length(x, 2, axes, keepdims)
    return NotImplemented


@native(numpy.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = lazy(x)
    return _length(x, ord, some_axes(axis, x.ndim), keepdims)


def _length(x: ndarray, ord: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    if ord not in (1, 2, inf, -inf) or not x.ndim:
        return NotImplemented
    if x.dtype.kind not in "fc":
        x = cast(x, FLOAT64)
    terms = _squared(x) if ord == 2 else abs(x)
    op = "max" if ord == inf else "min" if ord == -inf else "sum"
    result = reduced(op, terms, axes, keepdims, terms.dtype)
    return _sqrt(result) if ord == 2 else result


def _squared(x: Any) -> Any:
    """The square of the magnitude."""
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _count(x: ndarray, axes: tuple[int, ...]) -> int:
    return x.size if len(axes) == x.ndim else prod([x.shape[axis] for axis in axes])


def _accumulator(x: ndarray, dtype: Any) -> Any:
    if dtype is None:
        return _SUMMED_AS.get(x.dtype.kind, x.dtype)
    dtype = numpy.dtype(dtype)
    # NumPy warns of the first, and sums truths in its own way.
    if (x.dtype.kind == "c" and dtype.kind != "c") or dtype.kind == "b":
        raise Irregular
    return dtype


def _inexact(x: ndarray, dtype: Any) -> Any:
    if dtype is None:
        return x.dtype if x.dtype.kind in "fc" else FLOAT64
    dtype = _accumulator(x, dtype)
    if dtype.kind not in "fc":
        raise Irregular
    return dtype


def _masked(x: ndarray, where: Any, neutral: Any) -> Any:
    mask = lazy(where)
    if mask.dtype != BOOL or common_shape(mask.shape, x.shape) != x.shape:
        raise Irregular
    return accepted(array_where(mask, x, neutral))


def _number(given: Any, dtype: Any) -> Any:
    if not isinstance(given, NUMBERS):
        raise Irregular
    return numpy.array(given, dtype)[()]
