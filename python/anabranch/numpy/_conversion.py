"""Makes arrays from other things, and copies between them."""

from typing import Any

import numpy

from .._native import array_cast, array_phantom, array_where, ndarray
from ._dispatch import BY_NUMPY, native, replaces
from ._joins import stack
from ._operands import BOOL, NUMBERS, accepted, cast, common_shape, is_small, lazy

_SEQUENCES = (list, tuple)


def _converted(x: Any, dtype: Any, order: Any, copy: Any) -> Any:
    """With `copy` as `numpy.array` means it: always, never, or if None where needed."""
    if type(x) is not ndarray:
        if type(x) in _SEQUENCES and x and not is_small(x[0]) and copy is not False:
            is_regular = all(type(row) is ndarray and row.shape == x[0].shape for row in x)
            if is_regular and dtype is None and order in ("C", "K", None):
                return _converted(stack(x), None, "C", None)
        return BY_NUMPY
    dtype, order = x.dtype if dtype is None else numpy.dtype(dtype), order or "K"
    if order not in ("C", "F", "K") or not (copy is None or type(copy) is bool):
        return NotImplemented
    if dtype == x.dtype:
        if not copy and (order == "K" or array_phantom(x).flags[order]):
            return x
        return NotImplemented if copy is False else x.copy(order)
    # NumPy warns when an imaginary part is lost.
    if copy is False or (x.dtype.kind == "c" and dtype.kind not in "bc"):
        return NotImplemented
    return array_cast(x, dtype, order)


@native(numpy.array)
def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", **options: Any
) -> Any:
    if options and (options.get("ndmin") or options.keys() - {"ndmin", "subok"}):
        return BY_NUMPY if is_small(object) else NotImplemented
    return _converted(object, dtype, order, copy)


def _register_asarray(function: Any) -> None:
    @native(function)
    def general(
        a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None
    ) -> Any:
        return _converted(a, dtype, order, copy) if device in (None, "cpu") else NotImplemented

    @replaces(function)
    def quick(a: Any, *args: Any, **kwargs: Any) -> Any:
        return a if type(a) is ndarray and not (args or kwargs) else general(a, *args, **kwargs)


_register_asarray(numpy.asarray)
_register_asarray(numpy.asanyarray)


@native(numpy.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return _converted(a, dtype, "C", None) if getattr(a, "ndim", 1) else BY_NUMPY


@native(numpy.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> Any:
    return _converted(a, dtype, "F", None) if getattr(a, "ndim", 1) else BY_NUMPY


@native(numpy.copy)
def _copy(a: Any, order: Any = "K", subok: Any = False) -> Any:
    return _converted(a, None, order, True)


@native(numpy.from_dlpack)
def _from_dlpack(x: Any, /, **options: Any) -> Any:
    return x[...] if type(x) is ndarray and not options else BY_NUMPY


@native(numpy.ndarray.astype)
def _astype_method(
    self: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    dtype = numpy.dtype(dtype)
    if casting != "unsafe" and not (
        casting in ("safe", "same_kind") and numpy.can_cast(self.dtype, dtype, casting)
    ):
        return NotImplemented
    return _converted(self, dtype, order, True if copy else None)


@native(numpy.astype)
def _astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    if device not in (None, "cpu"):
        return NotImplemented
    return _converted(x, numpy.dtype(dtype), "K", True if copy else None)


@native(numpy.ndarray.fill)
def _fill(self: Any, value: Any) -> Any:
    if type(value) is not float and not isinstance(value, NUMBERS):
        return NotImplemented
    self[...] = value
    return None


@native(numpy.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    if type(dst) is not ndarray or (dst._is_small and is_small(src) and is_small(where)):
        return BY_NUMPY
    if isinstance(src, NUMBERS):
        # NumPy has rules of its own for Python's numbers.
        number = numpy.empty((), dst.dtype)
        numpy.copyto(number, src, casting)
        source: Any = number[()]
    else:
        source = lazy(src)
        is_lossy = source.dtype.kind == "c" and dst.dtype.kind != "c"
        if is_lossy or not numpy.can_cast(source.dtype, dst.dtype, casting):
            return NotImplemented
    if where is not True:
        mask = lazy(where)
        if mask.dtype != BOOL or common_shape(mask.shape, source.shape, dst.shape) != dst.shape:
            return NotImplemented
        source = accepted(array_where(mask, cast(source, dst.dtype), dst))
    dst[...] = source
    return None
