"""Seeded programs on overlapping tiles, each run as a flow and, task by task, in NumPy.

The numbers are uint32, which wrap, so every order of a sum gives the same bits. The serial run also
tracks which elements a failed task has poisoned. All the others must be equal at the end.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import anabranch as ab
import numpy as np
from kernel_cases import Array

ARRAYS = 4
BINS = 4
# How many tiles each cut has along the two axes. No cut of several tiles refines another.
CUTS = ((1, 1), (3, 1), (2, 2), (1, 3))
ROUNDS = 40


@ab.kernel
def mix(to: Array, source: Array, salt: int) -> None:
    i, j = ab.global_id(0), ab.global_id(1)
    to[i, j] = 3 * to[i, j] + source[i, j] + salt


@ab.kernel
def spread(to: Array, source: Array, top: int, left: int) -> None:
    """`source` has a halo of `top` and `left` before the tile, and one after it but at an edge."""
    i, j = ab.global_id(0) + top, ab.global_id(1) + left
    value = source[i, j]
    if i > 0:
        value += source[i - 1, j]
    if i + 1 < source.shape[0]:
        value += 3 * source[i + 1, j]
    if j > 0:
        value += 5 * source[i, j - 1]
    if j + 1 < source.shape[1]:
        value += 8 * source[i, j + 1]
    to[ab.global_id(0), ab.global_id(1)] = value


def spread_serially(source: Array) -> Array:
    x = np.pad(source, 1)
    return source + x[:-2, 1:-1] + 3 * x[2:, 1:-1] + 5 * x[1:-1, :-2] + 8 * x[1:-1, 2:]


@ab.kernel
def shift(to: Array, source: Array, by: int) -> None:
    """Any shift but 0 is a fault."""
    i, j = ab.global_id(0), ab.global_id(1)
    to[i, j] += source[i + by, j]


@ab.kernel
def tally(bins: Array, source: Array) -> None:
    value = source[ab.global_id(0), ab.global_id(1)]
    bins[value % BINS] += value


def tally_serially(bins: Array, source: Array) -> None:
    np.add.at(bins, source % BINS, source)


@dataclass(frozen=True)
class Family:
    """What a program may contain."""

    devices: Sequence[str | None]
    """Where kernels go. `None` leaves it to the scheduler."""
    has_host_tasks: bool = True
    has_faults: bool = False
    is_cramped: bool = False


class Box:
    """A handle, with its elements in the serial run and whether each is poisoned."""

    def __init__(self, handle: ab.Handle, values: Array, poison: Array) -> None:
        at = tuple(slice(o, o + n) for o, n in zip(handle.offset, handle.shape, strict=True))
        self.handle, self.values, self.poison = handle, values[at], poison[at]


class Program:
    def __init__(self, seed: int, family: Family, side: int) -> None:
        """`side` is a multiple of 6."""
        self.random, self.family, self.side = random.Random(seed), family, side
        numbers = np.random.default_rng(seed)
        shapes = [(side, side)] * ARRAYS + [(BINS,)]
        self.serial = [numbers.integers(2**32, size=shape, dtype=np.uint32) for shape in shapes]
        self.arrays = [array.copy() for array in self.serial]
        self.poison = [np.zeros(shape, bool) for shape in shapes]
        self.log: list[str] = []
        self.first_fault: str | None = None
        self.ran: set[str] = set()
        self.should_run: set[str] = set()

    def check(self) -> int:
        """Raises an error, with the program's tasks, unless the runs agree. Gives their number."""
        try:
            self._run()
            for n, (got, serial) in enumerate(zip(self.arrays, self.serial, strict=True)):
                clean = ~self.poison[n]
                np.testing.assert_array_equal(got * clean, serial * clean, f"in array {n}")
            if wrong := self.ran ^ self.should_run:
                raise AssertionError(f"these ran or were skipped wrongly: {sorted(wrong)}")
        except Exception:
            print("The program that failed:", *self.log, sep="\n")
            raise
        return len(self.log)

    def _run(self) -> None:
        # There is room for any one task, but not for all the arrays.
        room = {"device_memory": 3 * self.arrays[0].nbytes} if self.family.is_cramped else {}
        try:
            with ab.flow(**room) as self.flow:
                self._cut()
                for _ in range(ROUNDS):
                    self._round()
        except ab.KernelError as error:
            if not self.first_fault or f'"{self.first_fault}"' not in str(error):
                raise AssertionError(f"the first fault is {self.first_fault}: {error}") from error
        else:
            if self.first_fault:
                raise AssertionError(f"the fault of {self.first_fault} was not reported")

    def _cut(self) -> None:
        wholes = [self.flow.data(array, f"array {n}") for n, array in enumerate(self.arrays)]
        self.bins = Box(wholes[-1], self.serial[-1], self.poison[-1])
        self.boxes = {
            (n, cut, halo): [
                Box(tile, self.serial[n], self.poison[n])
                for tile in wholes[n].tiles((self.side // cut[0], self.side // cut[1]), halo)
            ]
            for n in range(ARRAYS)
            for cut in CUTS
            for halo in (0, 1)
        }

    def _round(self) -> None:
        """One kind of task, on some of the tiles of one cut."""
        kinds = [self._mix, self._mix, self._spread, self._spread, self._shift, self._tally]
        if self.family.has_host_tasks:
            kinds += [self._flip, self._tally_on_host, self._look, self._hint]
        kind, cut = self.random.choice(kinds), self.random.choice(CUTS)
        to, source = self.random.sample(range(ARRAYS), 2)
        sources = self.boxes[source, cut, int(kind == self._spread)]
        pairs = list(zip(self.boxes[to, cut, 0], sources, strict=True))
        for pair in self.random.sample(pairs, self.random.randint(1, len(pairs))):
            kind(*pair)

    def _note(self, what: str, *boxes: Box) -> str:
        name = f"task {len(self.log)}"
        self.log.append(f"{name}: {what}, {', '.join(repr(box.handle) for box in boxes)}")
        return name

    def _launch(
        self, kernel: ab.Kernel, to: Box, access: ab.Access, source: Box, *more: Any
    ) -> str:
        device = self.random.choice(self.family.devices)
        name = self._note(f"{kernel.__name__}{more} on {device}, {access.mode}", to, source)
        shape = (source if to is self.bins else to).handle.shape
        kernel.forall(shape).options(device=device, name=name)(access, source.handle.read(), *more)
        return name

    def _on_host(self, function: Callable[..., None], to: Box, access: Any, source: Box) -> None:
        name = self._note(f"{function.__name__} on the host, {access.mode}", to, source)

        def task(*views: Array) -> None:
            self.ran.add(name)
            function(*views)

        self.flow.task(task, access, source.handle.read(), name=name)
        # A reduction works on an array of its own, so poison in the total does not skip it.
        if not source.poison.any() and (to is self.bins or not to.poison.any()):
            self.should_run.add(name)
        self._update(to, source, function)

    def _update(self, to: Box, source: Box, function: Callable[[Array, Array], object]) -> None:
        function(to.values, source.values)
        to.poison[...] = to.poison.any() or source.poison.any()

    def _mix(self, to: Box, source: Box) -> None:
        salt = np.uint32(self.random.getrandbits(32))
        self._launch(mix, to, to.handle.update(), source, salt)
        self._update(to, source, lambda y, x: np.copyto(y, 3 * y + x + salt))

    def _spread(self, to: Box, source: Box) -> None:
        (top, left), (rows, columns) = source.handle.halo[0], to.handle.shape
        self._launch(spread, to, to.handle.write(), source, top, left)
        to.values[...] = spread_serially(source.values)[top : top + rows, left : left + columns]
        to.poison[...] = source.poison.any()

    def _shift(self, to: Box, source: Box) -> None:
        is_fault = self.family.has_faults and self.random.random() < 0.15
        # What a fault poisons among tasks that commute depends on their order.
        may_commute = not self.family.has_faults and self.random.random() < 0.5
        access = to.handle.commute() if may_commute else to.handle.update()
        name = self._launch(shift, to, access, source, int(is_fault))
        self._update(to, source, lambda y, x: np.add(y, x, out=y))
        if is_fault:
            self.first_fault = self.first_fault or name
            to.poison[...] = True

    def _tally(self, _: Box, source: Box) -> None:
        self._launch(tally, self.bins, self.bins.handle.reduce("add"), source)
        self._update(self.bins, source, tally_serially)

    def _tally_on_host(self, _: Box, source: Box) -> None:
        self._on_host(tally_serially, self.bins, self.bins.handle.reduce("add"), source)

    def _flip(self, to: Box, source: Box) -> None:
        def flip(y: Array, x: Array) -> None:
            y ^= x[::-1]

        self._on_host(flip, to, to.handle.update(), source)

    def _look(self, box: Box, _: Box) -> None:
        """The program itself waits for a tile or for the totals, and compares it."""
        box = self.random.choice([box, self.bins])
        if not box.poison.any():
            name = self._note("read by the program", box)
            np.testing.assert_array_equal(self.flow.read(box.handle), box.values, f"at {name}")

    def _hint(self, box: Box, _: Box) -> None:
        device = self.random.choice([*self.family.devices, None])
        if not box.poison.any():
            self._note(f"prefetch to {device}" if device else "evict", box)
            hint = partial(self.flow.prefetch, device=device) if device else self.flow.evict
            hint(box.handle)
