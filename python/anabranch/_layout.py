"""Which box of a grid each rank has."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._arguments import as_axis, integer, integers
from ._errors import ArgumentError

Slices = slice | Sequence[slice]
Axes = list[tuple[int, int | None]]


class Layout:
    """A box of a grid for each rank: a plan for any number of scatters, gathers and exchanges.

    `Communicator.layout` makes one from any boxes.
    """

    def __init__(self, boxes: _native.Boxes) -> None:
        if not isinstance(boxes, _native.Boxes):
            raise ArgumentError("make a layout with `slabs`, `blocks` or a communicator's `layout`")
        self._boxes = boxes

    def __repr__(self) -> str:
        first = ", ".join(f"{start}:{'' if end is None else end}" for start, end in self._axes(0))
        return f"<Layout of {len(self._boxes)} ranks, the first with [{first}]>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._boxes == other._boxes

    @staticmethod
    def slabs(shape: Sequence[int], axis: int, ranks: int) -> "Layout":
        """Slabs along `axis`, of which the first take the remainder."""
        lengths, ranks = integers(shape, "a length"), integer(ranks, "the number of ranks")
        return Layout(_native.Boxes.slabs(lengths, as_axis(axis), ranks))

    @staticmethod
    def blocks(shape: Sequence[int], counts: Sequence[int]) -> "Layout":
        """Cut each axis into so many slabs. Ranks take the blocks in row-major order."""
        return Layout(
            _native.Boxes.blocks(integers(shape, "a length"), integers(counts, "a count"))
        )

    def with_halo(self, widths: Sequence[int]) -> "Layout":
        """The same boxes, grown by a width for each axis as far as the grid reaches."""
        return Layout(self._boxes.with_halo(integers(widths, "a width")))

    def bounds(self, rank: int) -> tuple[slice, ...]:
        """The slices of the grid that `rank` has."""
        return as_slices(self._axes(rank))

    def _axes(self, rank: int) -> Axes:
        return self._boxes.bounds(integer(rank, "a rank", 0, len(self._boxes))) or []


def as_slices(axes: Axes) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in axes)


def as_axes(slices: Any) -> Axes:
    """Most ranks do not know the grid's shape, so no index can count from its end."""
    axes = []
    for one in slices if isinstance(slices, tuple | list) else [slices]:
        if not isinstance(one, slice) or one.step not in (None, 1):
            raise ArgumentError(f"bounds are slices with no step, not {one!r}")
        start = 0 if one.start is None else integer(one.start, "a bound")
        axes.append((start, None if one.stop is None else integer(one.stop, "a bound")))
    return axes


def as_parts(bounds: Slices | Layout | None) -> _native.Boxes | Axes | None:
    """What the native module takes."""
    if isinstance(bounds, Layout):
        return bounds._boxes
    return None if bounds is None else as_axes(bounds)
