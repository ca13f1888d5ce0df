"""Arrays that are flattened and shared out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import integers
from ._exchange import fill_value_of, is_masked


class Shard(np.ndarray[Any, np.dtype[Any]]):
    """One rank's piece of an array's elements in row-major order, padded with zeros.

    `all_gather` gives the whole back. `meta_shape` is its shape, and passes to the results of
    arithmetic. Those of another shape are plain arrays, or have `None`.
    """

    meta_shape: tuple[int, ...] | None

    def __new__(cls, piece: ArrayLike, meta_shape: int | tuple[int, ...]) -> "Shard":
        shard = np.asarray(piece).view(cls)
        shard.meta_shape = tuple(integers(meta_shape, "a length"))
        return shard

    def __array_finalize__(self, source: Any) -> None:
        is_alike = getattr(source, "shape", None) == self.shape
        self.meta_shape = getattr(source, "meta_shape", None) if is_alike else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape == self.shape:
            return super().__array_wrap__(array, context, return_scalar)
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, _: Any) -> Any:
        if self.meta_shape is None:
            return np.asarray(self).__reduce__()
        return Shard, (np.asarray(self), self.meta_shape)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, meta_shape={self.meta_shape})"


def as_shard(piece: Any, meta_shape: tuple[int, ...]) -> Any:
    """A masked piece stays masked."""
    if not is_masked(piece):
        return Shard(piece, meta_shape)
    data = Shard(piece.data, meta_shape)
    return np.ma.MaskedArray(data, piece.mask, fill_value=fill_value_of(piece))
