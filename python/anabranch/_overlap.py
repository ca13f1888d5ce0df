"""Whether arrays share memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

# The exact problem is NP-complete. Slices of one array need a handful of candidates.
_MOST_CANDIDATES = 100_000


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether the arrays have an element in common, or that is too hard to rule out."""
    try:
        return bool(np.shares_memory(a, b, _MOST_CANDIDATES))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


class Layout(NamedTuple):
    """Which element each index of an array has."""

    start: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


def layout_of(array: NDArray[Any]) -> Layout:
    """Its `start` is the lowest address of any element."""
    return Layout(byte_bounds(array)[0], array.itemsize, array.shape, array.strides, array.dtype)


def is_same_view(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether each index has the same element in both."""
    same_steps = (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype)
    return same_steps and byte_bounds(a) == byte_bounds(b)
