"""Functions of an array's layout, which never wait for its elements."""

from typing import Any

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from .._native import array_empty, array_layout, array_numpy, array_phantom, ndarray
from ._dispatch import BY_NUMPY, Function, native, undispatched
from ._operands import common_shape, is_small, lazy, one_axis


def _view(function: Any) -> Function:
    """Register a function that makes views of its first argument, and reads nothing."""
    plain = undispatched(function)

    def view(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Of an array with no axes, some give the element.
        if type(x) is not ndarray or (function is numpy.flip and not x.ndim):
            return BY_NUMPY
        return array_layout(plain, x, args, kwargs)

    return native(function)(view)


broadcast_to, expand_dims, transpose = map(
    _view, (numpy.broadcast_to, numpy.expand_dims, numpy.transpose)
)
_function: Any
for _function in (
    *(numpy.swapaxes, numpy.moveaxis, numpy.rollaxis, numpy.matrix_transpose, numpy.squeeze),
    *(numpy.flip, numpy.fliplr, numpy.flipud, numpy.rot90, numpy.diagonal, sliding_window_view),
    *(numpy.split, numpy.array_split, numpy.hsplit, numpy.vsplit, numpy.dsplit),
    *(numpy.linalg.diagonal, numpy.linalg.matrix_transpose, numpy.ndarray.diagonal),
    *(numpy.ndarray.transpose, numpy.ndarray.swapaxes, numpy.ndarray.squeeze),
):
    _view(_function)


def _at_least(function: Function) -> Function:
    def views(*arrays: Any) -> Any:
        if len(arrays) != 1:
            return tuple(map(guarded, arrays))
        x = arrays[0]
        return array_layout(function, x, (), None) if type(x) is ndarray else BY_NUMPY

    guarded = native(function)(views)
    return guarded


atleast_1d, atleast_2d, atleast_3d = map(
    _at_least, (numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d)
)


@native(numpy.shape)
def _shape(a: Any) -> Any:
    return a.shape if type(a) is ndarray else BY_NUMPY


def _inspection(function: Function) -> None:
    """Register a function that looks only at shapes and dtypes."""

    @native(function)
    def inspect(*args: Any, **kwargs: Any) -> Any:
        phantoms = tuple([array_phantom(x) if type(x) is ndarray else x for x in args])
        return array_numpy(None, function, phantoms, kwargs)


for _function in (
    *(numpy.ndim, numpy.size, numpy.isfortran, numpy.iscomplexobj, numpy.isrealobj),
    *(numpy.result_type, numpy.can_cast, numpy.common_type),
    *(numpy.diag_indices_from, numpy.tril_indices_from, numpy.triu_indices_from),
):
    _inspection(_function)


@native(numpy.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    if all(map(is_small, args)):
        return BY_NUMPY
    arrays = list(map(lazy, args))
    shape = common_shape(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


if hasattr(numpy, "unstack"):

    @native(numpy.unstack)
    def _unstack(x: Any, /, *, axis: Any = 0) -> Any:
        if type(x) is not ndarray:
            return BY_NUMPY
        return tuple(array_layout(numpy.moveaxis, x, (one_axis(axis, x.ndim), 0), None))


@native(numpy.reshape)
def _reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    if type(a) is not ndarray:
        return BY_NUMPY
    return (
        a.reshape(shape)
        if order == "C" and copy is None
        else a.reshape(shape, order=order, copy=copy)
    )


def _in_reading_order(x: ndarray, order: Any) -> Any:
    """A view whose C order is that order of `x`."""
    if order == "C":
        return x
    flags = array_phantom(x).flags
    if order == "F" or (order in ("A", "K") and flags.fnc):
        return x.T
    return x if order == "A" or (order == "K" and flags.c_contiguous) else NotImplemented


def reshaped_copy(x: ndarray, shape: tuple[int, ...]) -> ndarray:
    """It owns its memory, which the result of `reshape` would not."""
    copy = x.copy()
    copy.shape = shape
    return copy


@native(numpy.ravel, numpy.ndarray.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    if type(a) is not ndarray:
        return BY_NUMPY
    if (x := _in_reading_order(a, order)) is NotImplemented:
        return x
    is_contiguous = array_phantom(x).flags.c_contiguous
    return x.reshape(x.size) if is_contiguous else reshaped_copy(x, (x.size,))


@native(numpy.ndarray.flatten)
def _flatten(self: Any, order: Any = "C") -> Any:
    x = _in_reading_order(lazy(self), order)
    return x if x is NotImplemented else reshaped_copy(x, (x.size,))


@native(numpy.ndarray.view)
def _view_as(self: Any, *args: Any, **kwargs: Any) -> Any:
    args = tuple(each for each in args if each is not ndarray)
    kwargs = {name: each for name, each in kwargs.items() if each is not ndarray}
    given = [*args, *kwargs.values()]
    is_class = any(isinstance(each, type) and issubclass(each, numpy.ndarray) for each in given)
    if is_class or type(self) is not ndarray or not _is_plain(*given):
        return array_numpy("ndarray.view", numpy.ndarray.view, (self, *args), kwargs)
    return array_layout(numpy.ndarray.view, self, args, kwargs)


def _is_plain(*dtypes: Any) -> bool:
    """Whether lazy arrays can have these dtypes."""
    return all(array_empty((), numpy.dtype(each), "C") is not NotImplemented for each in dtypes)


def real(x: ndarray) -> Any:
    return array_layout(numpy.real, x, (), None) if x.dtype.kind == "c" else x


def imag(x: ndarray) -> Any:
    if x.dtype.kind == "c":
        return array_layout(numpy.imag, x, (), None)
    zeros = array_empty(x.shape, x.dtype, "F" if array_phantom(x).flags.fnc else "C")
    zeros[...] = 0
    zeros._writeable = False
    return zeros


native(numpy.real)(lambda val: real(val) if type(val) is ndarray else BY_NUMPY)
native(numpy.imag)(lambda val: imag(val) if type(val) is ndarray else BY_NUMPY)
