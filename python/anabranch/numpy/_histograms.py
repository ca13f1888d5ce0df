"""Counts in bins.

Sums of weights are rounded otherwise than NumPy's. So an array's size decides who does the work,
and never whether it has been computed yet.
"""

from typing import Any

import numpy

from .._native import array_bincount, array_histogram, array_numpy, ndarray
from ._dispatch import BY_NUMPY, Irregular, native
from ._operands import FLOAT64, INT64, SMALL, accepted, cast, integer, lazy
from ._reductions import reduced
from ._views import ravel


def _extremes(x: ndarray) -> Any:
    # Both are recorded before either is read, so that one pass gives them.
    ends = [reduced(op, x, (0,), True, x.dtype) for op in ("min", "max")]
    return numpy.array([end[0] for end in ends])


def _weights(given: Any, x: ndarray) -> ndarray:
    weights = lazy(given)
    if weights.shape != x.shape or weights.dtype.kind == "c":
        raise Irregular
    return weights


@native(numpy.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if getattr(x, "size", 0) <= SMALL:
        return BY_NUMPY
    x = lazy(x)
    if x.ndim != 1 or not numpy.can_cast(x.dtype, INT64) or integer(minlength) < 0:
        return NotImplemented
    if weights is not None:
        weights = cast(_weights(weights, x), FLOAT64)
    lowest, highest = map(int, _extremes(x))
    if lowest < 0 or highest >= 2**40:
        return NotImplemented
    return array_bincount(x, weights, max(highest + 1, int(minlength)))


@native(numpy.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if getattr(a, "size", 0) <= SMALL:
        return BY_NUMPY
    x = lazy(a)
    if x.dtype.kind not in "iuf" or isinstance(bins, str):
        return NotImplemented
    if weights is not None:
        weights = ravel(_weights(weights, x))
        if weights.dtype.kind != "f":
            return NotImplemented
    x = ravel(x)
    # The edges depend on the data only through its dtype and its extremes.
    sample = _extremes(x) if range is None and numpy.ndim(bins) == 0 else numpy.empty(0, x.dtype)
    edges = array_numpy(None, numpy.histogram_bin_edges, (sample, bins, range), None)
    bounds = numpy.array(lazy(edges), FLOAT64)
    widths = numpy.diff(bounds) if abs(bounds).max(initial=0) < 2**53 else bounds[:0]
    if not widths.size or widths.min() <= 0:
        return NotImplemented
    summed = None if weights is None else cast(weights, FLOAT64)
    counts = accepted(array_histogram(x, lazy(bounds), summed))
    if weights is not None:
        counts = cast(counts, weights.dtype)
    if density:
        counts = counts / cast(edges[1:] - edges[:-1], FLOAT64) / counts.sum()
    return counts, edges
