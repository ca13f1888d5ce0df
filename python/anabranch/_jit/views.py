"""Indexing, and the other ways to get a view of an array."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .integers import Int, compared, derived, greatest, if_negative, least, product, written
from .memory import Elements
from .values import Array, Axis, Group, Restart, Thing, Unsupported, Value, is_none, size_of


class Views(Elements):
    """The part of the translator that takes views."""

    def checked(self, index: Int, length: Int, axis: int) -> Int:
        """`index` within an axis, where a negative one counts from the end."""
        is_from_end = index.high < 0
        if index.low >= 0 or is_from_end:
            at = index + length if is_from_end else index
        else:
            at = derived("from_end", (index.low, max(index.high, length.high)), index, length)
        if at.low < 0 or (at - length).high >= 0:
            self.bound(written(self, at), written(self, length), _index_error(axis, is_from_end))
        return at.within(0, length.high - 1) if at.high >= 0 and at.low < length.high else Int(0)

    def sliced(self, parts: Sequence[Value], length: Int) -> tuple[Int, Int, Int]:
        """The start, the number and the step of the indices that a slice selects."""
        start, stop, given = (None if is_none(part) else self.index(part) for part in parts)
        step = Int(1) if given is None else given
        if step.known == 0:
            raise Unsupported("a slice's step is 0")
        if step.high < 0:
            first = (
                length - 1
                if start is None
                else if_negative(start, greatest(start + length, -1), least(start, length - 1))
            )
            last = (
                Int(-1)
                if stop is None
                else if_negative(stop, greatest(stop + length, -1), least(stop, length - 1))
            )
            return (
                first,
                greatest((first - last - step - 1) // -step, 0).within(0, length.high),
                step,
            )
        self.hand_over_unless(compared(self, "greater", step, 0), "a slice's step is not positive")
        step = least(step.within(1, step.high) if step.high > 0 else Int(1), 2**60)
        # Where the slice is empty, neither end has to be clamped both ways.
        first = Int(0) if start is None else if_negative(start, greatest(start + length, 0), start)
        last = length if stop is None else if_negative(stop, stop + length, least(stop, length))
        if not (last - first + step).fits or (last - first).low < -(2**62):
            first, last = least(first, length), greatest(last, 0)
        first, most = first.within(0, max(first.high, 0)), length.high
        if start is not None and stop is not None and min(start.low, stop.low) >= 0:
            most = min(most, max((stop - start).high, 0))
        return first, greatest((last - first + step - 1) // step, 0).within(0, most), step

    def view(self, array: Array, items: Sequence[Value]) -> Array:
        """`array[items]`, for integers, slices, `None` and `...`."""
        is_dots = [isinstance(item, Thing) and item.value is ... for item in items]
        spare = len(array.axes) - sum(not is_none(item) for item in items) + sum(is_dots)
        if spare < 0 or sum(is_dots) > 1:
            raise Unsupported("an array is given too many indices")
        start, axes, position, is_contiguous = array.start, list[Axis](), 0, array.is_contiguous
        for item, dots in zip(items, is_dots, strict=True):
            if dots or is_none(item):
                axes += (
                    array.axes[position : position + spare]
                    if dots
                    else [Axis(Int(1), (Int(0),) * len(start))]
                )
                position += spare * dots
                continue
            axis = array.axes[position]
            if isinstance(item, Group) and item.maker is slice:
                first, count, step = self.sliced(item.parts, axis.length)
                is_contiguous &= all(map(is_none, item.parts)) or (not axes and step.known == 1)
                axes.append(Axis(count, tuple(one * step for one in axis.steps)))
            else:
                first, is_contiguous = (
                    self.checked(self.position(item), axis.length, position),
                    is_contiguous and not axes,
                )
            start, position = (
                tuple(at + first * one for at, one in zip(start, axis.steps, strict=True)),
                position + 1,
            )
        return Array(array.memory, start, (*axes, *array.axes[position:]), is_contiguous)

    def position(self, item: Value) -> Int:
        for option in getattr(item, "options", [item]):
            if getattr(option, "kind", None) in (bool, np.bool_):
                raise Unsupported("an array is indexed by a truth")
        return self.index(item)

    def transposed(self, array: Array, order: Sequence[int]) -> Array:
        if sorted(order) != list(range(len(array.axes))):
            raise Unsupported("the axes of a transpose do not match its array")
        is_same = list(order) == sorted(order)
        return replace(
            array,
            axes=tuple(array.axes[at] for at in order),
            is_contiguous=array.is_contiguous and is_same,
        )

    def reshaped(self, array: Array, shape: Sequence[Int]) -> Array:
        if not array.memory.is_flat:
            self.lessons.unite(array.memory.key)
            raise Restart
        if not array.is_contiguous:
            raise Unsupported("it reshapes an array that may have gaps")
        lengths, size, why = (
            list(shape),
            size_of(array).within(0, 2**62),
            "an array does not fit its new shape",
        )
        if (known := [one.known for one in shape]).count(-1) == 1:
            others = product(one for one in shape if one.known != -1)
            self.hand_over_unless(compared(self, "greater", others, 0), why)
            lengths[known.index(-1)] = size // others.within(1, max(others.high, 1))
        for length in lengths:
            self.hand_over_unless(
                self.both(
                    compared(self, "greater_equal", length, 0),
                    compared(self, "less_equal", length, size),
                ),
                why,
            )
        self.hand_over_unless(compared(self, "equal", product(lengths), size), why)
        axes, step = list[Axis](), Int(1)
        for length in reversed(lengths):
            axes.insert(
                0, Axis(length.within(0, size.high) if length.high >= 0 else Int(0), (Int(0), step))
            )
            step = (step * axes[0].length).within(0, 2**62)
        return replace(array, axes=tuple(axes))


def _index_error(axis: int, is_from_end: bool) -> Callable[[int, int], object]:
    def index_again(index: int, length: int) -> object:
        like = np.broadcast_to(False, (*[1] * axis, length))
        return like[(*[0] * axis, index - length * is_from_end)]

    return index_again
