"""Element-wise functions that are not ufuncs."""

from typing import Any

import numpy
from numpy._core.umath import clip as _clip_ufunc  # type: ignore[attr-defined]

from .._native import Ufunc, array_phantom, array_where, ndarray
from ._creation import offsets
from ._dispatch import ABSENT, BY_NUMPY, native
from ._joins import concatenate
from ._operands import along, delivered, integer, is_small, lazy, one_axis
from ._views import broadcast_to

_between, _minimum, _maximum, _positive, _rint, _conjugate = map(
    Ufunc,
    (_clip_ufunc, numpy.minimum, numpy.maximum, numpy.positive, numpy.rint, numpy.conjugate),
)


@native(numpy.where)
def _where(condition: Any, x: Any, y: Any, /) -> Any:
    result = array_where(condition, x, y)
    if result is not NotImplemented:
        return result
    if is_small(condition) and is_small(x) and is_small(y):
        return BY_NUMPY
    return array_where(*(lazy(v) if type(v) in (list, tuple) else v for v in (condition, x, y)))


@native(numpy.ndarray.clip)
def _clip_method(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    x = lazy(self)
    if x.dtype.kind in "iu":
        # A Python integer beyond the dtype's range is no bound, and no error.
        limits = numpy.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is None:
        return _positive(x, out=out) if max is None else _minimum(x, max, out=out)
    return _maximum(x, min, out=out) if max is None else _between(x, min, max, out=out)


@native(numpy.clip)
def _clip(a: Any, a_min: Any = ABSENT, a_max: Any = ABSENT, out: Any = None, **bounds: Any) -> Any:
    if a_min is ABSENT and a_max is ABSENT and bounds.keys() <= {"min", "max"}:
        return _clip_method(lazy(a), out=out, **bounds)
    if a_min is ABSENT or a_max is ABSENT or bounds:
        return NotImplemented
    return _clip_method(lazy(a), a_min, a_max, out)


@native(numpy.round, numpy.around, numpy.ndarray.round)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if is_small(a):
        return BY_NUMPY
    # Larger powers of ten are not exact.
    if a.dtype.char not in "fd" or abs(decimals := integer(decimals)) > 22 or not a.ndim:
        return NotImplemented
    if not decimals:
        return delivered(_rint(a), out)
    scale = float(10 ** abs(decimals))
    rounded = _rint(a * scale) / scale if decimals > 0 else _rint(a / scale) * scale
    order = "F" if array_phantom(a).flags.fnc else "C"
    return delivered(rounded.astype(a.dtype, order, copy=False), out)


@native(numpy.ndarray.conj, numpy.ndarray.conjugate)
def conjugate(self: Any) -> Any:
    if self.dtype.kind != "c":
        return self
    return _conjugate(self)


@native(numpy.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = ABSENT, append: Any = ABSENT) -> Any:
    if is_small(a):
        return BY_NUMPY
    if integer(n) <= 0:
        return a if n == 0 else NotImplemented
    axis = one_axis(axis, a.ndim)
    parts = [lazy(part) for part in (prepend, a, append) if part is not ABSENT]
    if len(parts) > 1:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = concatenate([x if x.ndim else broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def _diagonals(m: ndarray) -> Any:
    """A vector stands for the square matrix that has it in every row."""
    return offsets(*(m.shape * 2)[-2:])


@native(numpy.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    if is_small(m) or not m.ndim:
        return BY_NUMPY
    return array_where(_diagonals(m) >= integer(k), m, False)


@native(numpy.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    if is_small(m) or not m.ndim:
        return BY_NUMPY
    return array_where(_diagonals(m) <= integer(k), m, False)
