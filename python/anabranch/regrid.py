"""Fields from one grid of latitudes and longitudes onto another, on every core.

NaN stands for a missing value. Results have the same bits for any number of threads. For NetCDF
files there is the command `anabranch regrid`.
"""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._dense import with_mask
from ._errors import ArgumentError

__all__ = ["Regridder"]

_Bounds = tuple[ArrayLike | None, ArrayLike | None]


class Regridder:
    """The weights from one grid to another. Call it on arrays.

    Each grid is given by the centres of its cells, in degrees: a latitude for each row and a
    longitude for each column, or two 2-D arrays.

    `mask` is true for the source cells to use. With `renormalise`, a cell that lacks some of its
    source takes its value from the rest, and is otherwise missing. `src_bounds` and `dst_bounds`
    give the edges of a regular grid's rows and of its columns, as n + 1 numbers or n pairs; by
    default they lie halfway between centres. With `cache`, weights are kept on disk.
    """

    def __init__(
        self,
        src_lat: ArrayLike,
        src_lon: ArrayLike,
        dst_lat: ArrayLike,
        dst_lon: ArrayLike,
        method: Literal["bilinear", "nearest", "conservative"] = "bilinear",
        *,
        mask: ArrayLike | None = None,
        renormalise: bool = False,
        src_bounds: _Bounds = (None, None),
        dst_bounds: _Bounds = (None, None),
        cache: bool = True,
    ) -> None:
        source, target = _grid(src_lat, src_lon, src_bounds), _grid(dst_lat, dst_lon, dst_bounds)
        self.method = method
        self.src_shape = (source[0].shape[0], source[1].shape[-1])
        self.dst_shape = (target[0].shape[0], target[1].shape[-1])
        is_used = None if mask is None else np.abs(_floats(mask)) > 0
        if is_used is not None and is_used.shape != self.src_shape:
            raise ArgumentError(f"the mask has the shape {is_used.shape}, not {self.src_shape}")
        self._weights = _native.Weights(
            (source, target), method, is_used, bool(renormalise), bool(cache)
        )

    @property
    def outside_cells(self) -> int:
        """How many of the target's cells are always missing: outside the source, or masked."""
        return self._weights.outside_cells()

    def __call__(self, fields: ArrayLike) -> NDArray[Any]:
        """Regrid the last two axes. Many fields at once are much faster than one by one.

        The result is float32 if `fields` is, and otherwise float64. A masked array gives one.
        """
        found = self._apply(fields, coverage=False)
        if isinstance(fields, np.ma.MaskedArray):
            return np.ma.MaskedArray(found, np.isnan(found))
        return found

    def coverage(self, fields: ArrayLike) -> NDArray[Any]:
        """Return the share of each cell's weight that comes from values that are there."""
        return self._apply(fields, coverage=True)

    def __repr__(self) -> str:
        return f"<Regridder, {self.method} from {self.src_shape} to {self.dst_shape}>"

    def _apply(self, fields: ArrayLike, coverage: bool) -> NDArray[Any]:
        array = _floats(fields)
        if array.shape[-2:] != self.src_shape:
            raise ArgumentError(
                f"the shape {array.shape} does not end in the source grid's, {self.src_shape}"
            )
        others = array.shape[:-2]
        stack = array.reshape(math.prod(others), *self.src_shape)
        return self._weights.apply(stack, coverage).reshape(others + self.dst_shape)


def _floats(given: ArrayLike) -> NDArray[Any]:
    array, mask = with_mask(given)
    if array.dtype.kind not in "biuf":
        raise ArgumentError(
            f"regridding takes no arrays of dtype {array.dtype}: "
            "pass real numbers, as from `.astype(float)` or `.real`"
        )
    dtype = np.dtype(np.float32 if array.dtype.char == "f" else np.float64)
    if mask is not None:
        return np.where(mask, dtype.type(np.nan), array).astype(dtype)
    is_whole = array.flags.aligned and all(s % dtype.itemsize == 0 for s in array.strides)
    return array.astype(dtype, copy=not is_whole)


def _grid(lat: ArrayLike, lon: ArrayLike, bounds: _Bounds) -> tuple[Any, Any, Any, Any]:
    y, x = (np.atleast_1d(_floats(values)).astype(np.float64) for values in (lat, lon))
    if y.ndim != x.ndim or y.ndim > 2:
        raise ArgumentError(
            f"latitudes and longitudes are both 1-D or both 2-D, not {y.shape} and {x.shape}"
        )
    lat_bounds, lon_bounds = bounds
    return y, x, _pairs(lat_bounds), _pairs(lon_bounds)


def _pairs(bounds: ArrayLike | None) -> Any:
    if bounds is None:
        return None
    edges = _floats(bounds)
    pairs = np.column_stack([edges[:-1], edges[1:]]) if edges.ndim == 1 else edges
    if pairs.shape[1:] != (2,):
        raise ArgumentError(f"bounds are n + 1 numbers or n pairs, not of shape {edges.shape}")
    return pairs.tolist()
