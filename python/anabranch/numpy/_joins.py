"""Builds arrays from pieces and repetitions of others."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy

from .._native import array_empty, array_iota, array_join, array_phantom, array_wrap, ndarray
from ._dispatch import BY_NUMPY, Irregular, native
from ._operands import (
    INT64,
    SMALL,
    accepted,
    along,
    cast,
    delivered,
    in_c_order,
    integer,
    integers,
    is_small,
    lazy,
    miniatures,
    one_axis,
)
from ._views import atleast_1d, atleast_2d, atleast_3d, broadcast_to, ravel, reshaped_copy


def _are_small(arrays: Any) -> bool:
    if type(arrays) is not list and type(arrays) is not tuple:
        return is_small(arrays) or not arrays.size
    for x in arrays:  # noqa: SIM110 (a generator takes longer than NumPy does)
        if type(x) is ndarray and not x._is_small:
            return False
    return True


def _joined(parts: Sequence[ndarray], axis: Any, dtype: Any = None) -> Any:
    axis = one_axis(axis, parts[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise Irregular
    dtypes = {x.dtype for x in parts}
    dtype = numpy.result_type(*dtypes) if dtype is None else numpy.dtype(dtype)
    if not all(numpy.can_cast(each, dtype, "same_kind") for each in dtypes):
        raise Irregular
    order = "C"
    if parts[0].ndim > 1 and not all(array_phantom(x).flags.c_contiguous for x in parts):
        order = array_wrap(numpy.concatenate(miniatures(parts), axis))
    return accepted(array_join(list(parts), axis, dtype, order))


@native(numpy.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if _are_small(arrays):
        return BY_NUMPY
    if axis is not None:
        return delivered(_joined(list(map(lazy, arrays)), axis, dtype), out)
    # Python's numbers would not widen the result.
    if any(type(x) in (int, float, complex) for x in arrays):
        return NotImplemented
    return delivered(_joined([ravel(lazy(x)) for x in arrays], 0, dtype), out)


@native(numpy.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if _are_small(arrays):
        return BY_NUMPY
    parts = list(map(lazy, arrays))
    axis = one_axis(axis, parts[0].ndim + 1)
    if len({x.shape for x in parts}) > 1:
        return NotImplemented
    return delivered(_joined([x[along(axis, None)] for x in parts], axis, dtype), out)


@native(numpy.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return BY_NUMPY if _are_small(tup) else _joined([atleast_2d(lazy(x)) for x in tup], 0, dtype)


@native(numpy.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    if _are_small(tup):
        return BY_NUMPY
    parts = [atleast_1d(lazy(x)) for x in tup]
    return _joined(parts, 0 if parts[0].ndim == 1 else 1, dtype)


@native(numpy.dstack)
def _dstack(tup: Any) -> Any:
    return BY_NUMPY if _are_small(tup) else _joined([atleast_3d(lazy(x)) for x in tup], 2)


@native(numpy.column_stack)
def _column_stack(tup: Any) -> Any:
    if _are_small(tup):
        return BY_NUMPY
    return _joined([x if x.ndim > 1 else atleast_2d(x).T for x in map(lazy, tup)], 1)


@native(numpy.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return BY_NUMPY if _are_small((arr, values)) else concatenate((lazy(arr), lazy(values)), axis)


@native(numpy.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if is_small(a) or not a.size:
        return BY_NUMPY
    if axis is None:
        return _roll(ravel(a), shift, 0).reshape(a.shape)
    shifts, axes = integers(shift), [one_axis(each, a.ndim) for each in integers(axis)]
    if len(shifts) == 1:
        shifts *= len(axes)
    if len(shifts) != len(axes):
        return NotImplemented
    x = a
    for axis, shift in zip(axes, shifts, strict=True):
        if cut := -shift % a.shape[axis]:
            parts = [x[along(axis, slice(cut, None))], x[along(axis, slice(cut))]]
            x = accepted(array_join(parts, axis, a.dtype, a))
    return a.copy("K") if x is a else x


@native(numpy.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    values = options.pop("constant_values", 0) if mode == "constant" else 0
    if options or mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        return NotImplemented
    if is_small(array) or not array.size:
        return BY_NUMPY
    widths, values = _pairs(pad_width, array.ndim), _pairs(values, array.ndim)
    if widths.dtype.kind != "i" or (widths < 0).any() or values.dtype.kind not in "biuf":
        return NotImplemented
    x, order = array, "F" if array_phantom(array).flags.fnc else "C"
    for axis, (before, after) in enumerate(widths.tolist()):
        if before or after:
            parts = [_margin(x, axis, before, mode, values[axis, 0], is_after=False), x]
            parts.append(_margin(x, axis, after, mode, values[axis, 1], is_after=True))
            x = accepted(array_join([part for part in parts if part.size], axis, x.dtype, order))
    return array.copy(order) if x is array else x


def _pairs(given: Any, ndim: int) -> Any:
    """A value for each end of each axis."""
    try:
        return numpy.broadcast_to(numpy.asarray(given), (ndim, 2))
    except ValueError:
        raise Irregular from None


def _margin(x: ndarray, axis: int, width: int, mode: str, value: Any, *, is_after: bool) -> Any:
    """What padding adds at one end of an axis, as a view."""
    length, shape = x.shape[axis], (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        constant = array_empty((), x.dtype, "C")
        constant[...] = value
        return broadcast_to(constant, shape)
    if mode == "edge":
        return broadcast_to(x[along(axis, slice(-1, None) if is_after else slice(1))], shape)
    skipped = int(mode == "reflect")
    if width + skipped > length:
        raise Irregular
    source = x if mode == "wrap" else x[along(axis, slice(None, None, -1))]
    first = skipped if is_after else length - skipped - width
    return source[along(axis, slice(first, first + width))]


@native(numpy.tile)
def _tile(A: Any, reps: Any) -> Any:
    counts = integers(reps)
    if type(A) is not ndarray or (A._is_small and A.size * prod(counts) <= SMALL):
        return BY_NUMPY
    if min(counts, default=0) < 0:
        return NotImplemented
    shape = (1,) * (len(counts) - A.ndim) + A.shape
    if prod(counts) == 1:
        return A.copy("K")[(*[None] * (len(shape) - A.ndim), ...)]
    pairs = list(zip((1,) * (A.ndim - len(counts)) + counts, shape, strict=True))
    spaced = A.reshape([each for length in shape for each in (1, length)])
    repeated = broadcast_to(spaced, [each for pair in pairs for each in pair])
    return reshaped_copy(repeated, tuple(map(prod, pairs)))


@native(numpy.repeat, numpy.ndarray.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    count = integer(repeats)
    if type(a) is not ndarray or count < 0 or (a._is_small and a.size * count <= SMALL):
        return BY_NUMPY
    x, axis = (ravel(a), 0) if axis is None else (a, one_axis(axis, a.ndim))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = broadcast_to(x[along(axis + 1, None)], (*before, length, count, *after))
    return reshaped_copy(repeated, (*before, length * count, *after))


@native(numpy.meshgrid)
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    vectors = list(map(lazy, xi))
    if indexing not in ("xy", "ij"):
        return NotImplemented
    if not copy or (_are_small(vectors) and prod([x.size for x in vectors]) <= SMALL):
        return BY_NUMPY
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].size for axis in axes]
    lines = [
        x.reshape([x.size if each == axis else 1 for each in range(len(xi))])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return tuple((x if sparse else broadcast_to(x, shape)).copy() for x in lines)


@native(numpy.take, numpy.ndarray.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    if is_small(a) and is_small(indices):
        return BY_NUMPY
    x = lazy(a)
    chosen: Any = lazy(indices)
    x, axis = (ravel(x), 0) if axis is None else (x, one_axis(axis, x.ndim))
    if chosen.dtype.kind not in "iu" or chosen.dtype == "uint64" or not x.size:
        return NotImplemented
    if mode == "wrap":
        chosen = cast(chosen, INT64) % x.shape[axis]
    elif mode == "clip":
        chosen = cast(chosen, INT64).clip(0, x.shape[axis] - 1)
    elif mode != "raise":
        return NotImplemented
    if not chosen.ndim:
        return delivered(x[along(axis, int(chosen))].copy(), out)
    # After slices, an array of indices would give a transposed result.
    leading = [
        array_iota(length)[(..., *[None] * (axis - 1 - each + chosen.ndim))]
        for each, length in enumerate(x.shape[:axis])
    ]
    return delivered(in_c_order(x[(*leading, chosen)]), out)
