"""Makes arrays from shapes and numbers."""

from math import ceil, isfinite, prod
from types import MethodType
from typing import Any

import numpy

from .._native import (
    Ufunc,
    array_cast,
    array_empty,
    array_iota,
    array_phantom,
    array_where,
    ndarray,
)
from ._dispatch import ABSENT, BY_NUMPY, native
from ._operands import (
    FLOAT64,
    INT64,
    NUMBERS,
    SMALL,
    accepted,
    cast,
    integer,
    integers,
    is_small,
    lazy,
)

_REALS = (int, float, numpy.int64, numpy.float64)
_ORDERS = ("C", "F")
_floor = Ufunc(numpy.floor)


def _filled(
    value: Any, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    """A new array, where `order` may be an array to follow."""
    if (device is not None and device != "cpu") or not (type(order) is ndarray or order in _ORDERS):
        return NotImplemented
    if type(shape) is not tuple:
        shape = tuple(shape) if type(shape) is list else (shape,)
    x = array_empty(shape, FLOAT64 if dtype is None else numpy.dtype(dtype), order)
    if x is NotImplemented:
        # Other dtypes than ours stay NumPy's, so making them is no fallback.
        return BY_NUMPY
    if value is not ABSENT:
        x[...] = value
    return x


def _filled_like(
    value: Any,
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    if type(a) is not ndarray:
        if type(a) is not numpy.ndarray or a.size <= SMALL or a.dtype.kind not in "biufc":
            return BY_NUMPY
        a = lazy(a)
    shape = a.shape if shape is None else integers(shape)
    if order == "K":
        order = a if len(shape) == a.ndim else "C"
    elif order == "A":
        order = "F" if array_phantom(a).flags.fnc else "C"
    return _filled(value, shape, a.dtype if dtype is None else dtype, order, device=device)


for _name, _value in (("empty", ABSENT), ("zeros", 0), ("ones", 1)):
    native(getattr(numpy, _name))(MethodType(_filled, _value))
    native(getattr(numpy, f"{_name}_like"))(MethodType(_filled_like, _value))


def _content(given: Any, dtype: Any) -> Any:
    """What fills an array, converted as NumPy converts it."""
    return numpy.full((), given, dtype)[()] if isinstance(given, NUMBERS) else lazy(given)


@native(numpy.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Any:
    if type(fill_value) is float and dtype is None:
        return _filled(fill_value, shape, None, order, device=device)
    if prod(integers(shape)) <= SMALL or not isinstance(fill_value, (*NUMBERS, ndarray, list)):
        return BY_NUMPY
    dtype = lazy(fill_value).dtype if dtype is None else dtype
    return _filled(_content(fill_value, dtype), shape, dtype, order, device=device)


@native(numpy.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    if is_small(a) or len(args) > 3 or options.keys() - {"order", "subok", "shape", "device"}:
        return BY_NUMPY
    value = _content(fill_value, a.dtype if dtype is None else dtype)
    return _filled_like(value, a, dtype, *args, **options)


@native(numpy.arange)
def _arange(*bounds: Any, dtype: Any = None, **options: Any) -> Any:
    if len(bounds) == 1 and type(bounds[0]) is int and bounds[0] <= SMALL:
        return BY_NUMPY
    if len(bounds) == 2 and "step" in options:
        bounds = (*bounds, options.pop("step"))
    if options.pop("device", None) not in (None, "cpu") or options or not 0 < len(bounds) < 4:
        return BY_NUMPY
    if not all(type(each) in _REALS and abs(each) < 2**53 for each in bounds):
        return BY_NUMPY
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not step or not SMALL < (steps := float(stop - start) / float(step)) < 2**53:
        return BY_NUMPY
    is_whole = not any(isinstance(each, float) for each in bounds)
    dtype = numpy.dtype(dtype) if dtype is not None else INT64 if is_whole else FLOAT64
    if dtype.char not in "fd" and not (is_whole and dtype.kind in "iu"):
        return BY_NUMPY
    # NumPy rounds the first two elements, and steps by their difference.
    pair = numpy.array([start, start + step], dtype)
    first, step = pair[0], numpy.diff(pair)[0]
    if (numpy.arange(2, dtype=dtype) * step + first).tobytes() != pair.tobytes():
        return BY_NUMPY
    x = cast(array_iota(ceil(steps)), dtype)
    x = x if step == 1 else x * step
    return x if first == 0 and step > 0 else x + first


@native(numpy.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    if integer(num) <= SMALL or axis != 0 or device not in (None, "cpu"):
        return BY_NUMPY
    if not all(type(each) in _REALS for each in (start, stop)):
        return BY_NUMPY
    start, stop, num = float(start), float(stop), int(num)
    step = (stop - start) / (num - 1 if endpoint else num)
    if step == 0 or not isfinite(step):
        return BY_NUMPY
    x = array_iota(num) * step + start
    if endpoint:
        x = accepted(array_where(array_iota(num) == num - 1, stop, x))
    dtype = numpy.dtype(dtype)
    x = cast(_floor(x) if dtype.kind in "iu" else x, dtype)
    return (x, numpy.float64(step)) if retstep else x


def offsets(rows: int, columns: int) -> Any:
    """For each element of a matrix, the number of its diagonal."""
    return array_iota(columns) - array_iota(rows)[:, None]


@native(numpy.eye)
def _eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", *, device: Any = None
) -> Any:
    rows, columns = integer(N), integer(N if M is None else M)
    if rows < 0 or rows * columns <= SMALL:
        return BY_NUMPY
    if order not in _ORDERS or device not in (None, "cpu"):
        return NotImplemented
    return array_cast(offsets(rows, columns) == integer(k), numpy.dtype(dtype), order)


@native(numpy.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return _eye(n, dtype=dtype)
