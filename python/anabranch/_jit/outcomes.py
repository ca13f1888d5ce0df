"""Makes Python's objects and exceptions of what a compiled loop has left."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .. import _native
from .._lazy import lent
from .._shared_memory import bytes_at
from .appends import Entry, replay
from .parallel import Partials
from .stops import OUTGROWN, End, Fault, Handover, Place, Site, Variables
from .streams import Stream
from .syntax import AnyLoop
from .values import ENDED, UNBOUND, Memory

Stop = tuple[int, int, int, bytes]
"""A site, the index and the length of a bound, and the state."""


class _Objects:
    """The arrays that a state speaks of."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.inputs = inputs
        self.reaches: dict[int, int] = {}
        self.may_copy = False
        self._copies: dict[int, Any] = {}
        self._made: dict[Any, Any] = {}

    def array(self, memory: Memory, numbers: list[int]) -> Any:
        """Two variables that have one array get one object."""
        if self._made.get(key := (memory, *numbers)) is None:
            self._made[key] = self._new(memory, numbers)
        return self._made[key]

    def _new(self, memory: Memory, numbers: list[int]) -> Any:
        size, sources = memory.dtype.itemsize, [self.inputs[at] for at in memory.inputs]
        plain = [lent(one, "a loop has given a view") for one in sources]
        base, units = (
            (0, [size, size]) if memory.is_flat else (plain[0].ctypes.data, plain[0].strides)
        )
        rank = len(units)

        def in_bytes(first: int) -> int:
            return sum(
                number * unit
                for number, unit in zip(numbers[first : first + rank], units, strict=True)
            )

        address, axes = base + in_bytes(0), range(rank, len(numbers), rank + 1)
        shape, strides = tuple(numbers[at] for at in axes), tuple(in_bytes(at + 1) for at in axes)
        if 0 in shape:
            return np.empty(shape, memory.dtype)
        for source, whole in zip(sources, plain, strict=True):
            if (whole.ctypes.data, whole.shape, whole.strides) == (address, shape, strides):
                return source
        reach = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        low, high = (
            address + sum(min(one, 0) for one in reach),
            address + sum(max(one, 0) for one in reach) + size,
        )
        for source, whole in zip(sources, plain, strict=True):
            if byte_bounds(whole)[0] <= low and high <= byte_bounds(whole)[1]:
                return _native.jit_view(source, address, shape, strides)
        # It is in the arena. All the views of a window get one copy, which has to reach as far as
        # any does.
        window = numbers[0] * size
        self.reaches[window] = max(self.reaches.get(window, 0), high)
        if not self.may_copy:
            return None
        if window not in self._copies:
            self._copies[window] = (
                bytes_at(window, self.reaches[window] - window, None).view(memory.dtype).copy()
            )
        return np.ndarray(shape, memory.dtype, self._copies[window], address - window, strides)


def _values(site: End, inputs: Sequence[Any], state: bytes) -> list[Any]:
    objects = _Objects(inputs)
    values = site.values(objects, state)
    if not objects.reaches:
        return values
    objects.may_copy = True
    return site.values(objects, state)


@dataclass
class Outcome:
    """One version of a loop, as Python sees it."""

    place: Place
    plan: str
    reason: str = ""
    """Why it stays in Python."""
    inner: list[Place] = field(default_factory=list)
    """The loops that are compiled with it."""
    sites: Sequence[Site | None] = ()
    names: Sequence[str] = ()
    """The variables that it is given, after the globals."""
    outputs: Sequence[str] = ()
    partials: Partials | None = None
    is_repeatable: bool = False
    """Whether it reads nothing that it stores, so that it can be run again from its start."""
    entries: Sequence[Entry] = ()
    streams: Sequence[Stream] = ()
    has_warned: bool = False
    takeover: str = ""
    """Where Python has last had to finish the loop, and why."""
    turns: int = 0
    """Those that Python has made after taking over."""

    @property
    def verdict(self) -> str:
        """What `explain` says."""
        return f"compiled, but Python took over at {self.takeover}" if self.takeover else self.plan

    def begin(self) -> None:
        for stream in self.streams:
            stream.take()

    def end(self, inputs: Sequence[Any], state: bytes | None) -> None:
        """This is called however a run has ended."""
        for stream in self.streams:
            stream.put_back()
        if self.entries and state:
            replay(self.entries, _Objects(inputs), state)

    def finish(self, inputs: Sequence[Any], stop: Stop) -> Sequence[Any] | None:
        """What the function returns, or else `ENDED` and the outputs.

        With `None`, Python runs the whole loop.
        """
        site = self.sites[stop[0]]
        assert site
        if isinstance(site, Fault):
            self._fault(site, stop)
            return None
        values = _values(site, inputs, stop[3])
        if not isinstance(site, Handover):
            return values
        result = self._resume(site, values, inputs)
        return result.outputs(self.outputs) if isinstance(result, Variables) else [result]

    def _resume(self, site: Handover, values: list[Any], inputs: Sequence[Any]) -> Any:
        loop, given = self.place.node, tuple(inputs[1 : 1 + len(self.names)])
        assert isinstance(loop, AnyLoop)

        def turn() -> None:
            self.turns += 1
            if self.turns == _native.JIT_HOT_TURNS:
                self.warn(f"{site.why} (line {site.place.node.lineno})")

        def resume(given: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
            outer = dict(zip(self.names, given, strict=True))
            return site.resume(values, loop, outer, inputs[0], turn)

        result = _native.OtherCall(resume)(given, tuple(values))
        self._note(site.place, site.why)
        return result

    def _fault(self, site: Fault, stop: Stop) -> None:
        error = site.error(stop[1:3])
        if error is None and self.is_repeatable:
            self.reason = f"{OUTGROWN} (line {site.places[-1].node.lineno})"
            return self._note(site.places[-1], OUTGROWN)
        site.throw(
            error
            or OverflowError(
                f"{OUTGROWN}, and Python cannot take over here. "
                "Use a float, or one of NumPy's integers, which wraps"
            )
        )

    def _note(self, place: Place, why: str) -> None:
        self.takeover = f"line {place.node.lineno} because {why}"

    def finish_chunks(
        self, inputs: Sequence[Any], stops: Sequence[Stop], rows: bytes
    ) -> Sequence[Any] | None:
        """Python finishes the chunks of a parallel loop that have stopped, and merges all."""
        assert self.partials
        layout, makers, objects = self.partials.layout, self.partials.makers, _Objects(inputs)
        done = [row for row in layout.iter_unpack(rows) if row[0]]
        parts = [{name: make(objects, row) for name, make in makers.items()} for row in done]
        for stop in stops:
            if isinstance(site := self.sites[stop[0]], Fault):
                self._fault(site, stop)
                return None
            assert isinstance(site, Handover)
            parts.append(self._resume(site, _values(site, inputs, stop[3]), inputs).values)
        totals = {name: inputs[1 + self.names.index(name)] for name in makers}
        for part in parts:
            totals = {
                name: self.partials.merges[name](total, part[name])
                for name, total in totals.items()
            }
        return [ENDED, *(totals.get(name, UNBOUND) for name in self.outputs)]

    def fail(self, why: str) -> None:
        """For code that could not be run."""
        self.plan, self.reason = f"left in Python because {why}", why

    def warn(self, why: str = "") -> None:
        if not self.has_warned and (why := why or self.reason):
            self.has_warned, (syntax, node) = True, self.place
            text = f"this loop of `{syntax.name}` runs in Python, which is slow, because {why}"
            warnings.warn_explicit(text, RuntimeWarning, syntax.file, node.lineno)
