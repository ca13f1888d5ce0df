"""Whether arrays share memory."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

T = TypeVar("T")

# The exact problem is NP-complete. Slices of one array need a handful of candidates.
_MOST_CANDIDATES = 100_000


def overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether the arrays have an element in common, or that is too hard to rule out."""
    try:
        return bool(np.shares_memory(a, b, _MOST_CANDIDATES))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def is_same_view(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether each index has the same element in both."""
    same_layout = (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype)
    return same_layout and byte_bounds(a) == byte_bounds(b)


@dataclass
class _Stretch(Generic[T]):
    start: int
    end: int
    owners: list[T]


class MemoryMap(Generic[T]):
    """Finds the owners of the arrays near an array, without a look at all the others."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch[T]] = []  # Disjoint and in order.

    def _reach(self, array: NDArray[Any]) -> slice:
        start, end = byte_bounds(array)
        first = bisect_left(self._stretches, start + 1, key=lambda stretch: stretch.end)
        return slice(first, bisect_left(self._stretches, end, first, key=lambda s: s.start))

    def near(self, array: NDArray[Any]) -> Iterator[T]:
        """The owners of all arrays that overlap `array`, and perhaps of some that do not."""
        for stretch in self._stretches[self._reach(array)]:
            yield from stretch.owners

    def add(self, array: NDArray[Any], owner: T) -> None:
        """Note that `owner` has `array`, which is not empty."""
        reach, (start, end) = self._reach(array), byte_bounds(array)
        if merged := self._stretches[reach]:
            start, end = min(start, merged[0].start), max(end, merged[-1].end)
        self._stretches[reach] = [_Stretch(start, end, [*self.near(array), owner])]
