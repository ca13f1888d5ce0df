"""Checks and times one piece of work, ours and a peer's in turns, and writes its row."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from types import ModuleType
from typing import Any

import anabranch as ab
import numpy as np
from kernel_cases import Array
from plan import TARGETS
from step import Kit

BATCH_SECONDS = 0.05
RESIDENT = ", the peer's data on its device"


@dataclass
class Side:
    """One way to do the work."""

    run: Callable[[int], object]
    """Does it so many times, and waits until the device has finished."""
    result: Callable[[], Array]
    label: str = ""
    """A peer's settings. For ours it is the device, unless the runtime chooses."""


@dataclass
class Case:
    work: str
    check: Callable[[Array], object]
    """Raises an error unless this is the result of a side's first run."""
    amount: float = 0
    """The bytes or operations of doing it once, of which `unit` counts 10⁹ a second."""
    unit: str = "GB/s"
    repeats: int | None = None
    """How often each run does it. By default the first does it once, and others fill a batch."""
    rounds: int = 7
    target: str | None = None
    is_target_size: bool = True


def close_to(expected: Array, tolerance: float = 1e-5) -> Callable[[Array], None]:
    """The tolerance is relative to the largest element."""
    allowed = tolerance * float(np.abs(expected).max())

    def check(got: Array) -> None:
        if got.shape != expected.shape:
            raise AssertionError(f"the result has the shape {got.shape}, not {expected.shape}")
        if not (error := float(np.abs(got - expected).max())) <= allowed:
            raise AssertionError(f"the result is off by {error:.3g}, and may be by {allowed:.3g}")

    return check


def calling(function: Callable[[], Any], get: Callable[[Any], Array] = np.asarray) -> Side:
    """For a function that blocks, and returns its result."""
    kept = [None]

    def run(times: int) -> None:
        for _ in range(times):
            kept[0] = None
            kept[0] = function()

    return Side(run, lambda: get(kept[0]))


def library_calls(peer: ModuleType | None, name: str, *given: Array) -> dict[str, Iterable[Side]]:
    """A peer's function on NumPy arrays, as ours takes them, and on arrays that stay put."""

    def from_host() -> Iterable[Side]:
        yield calling(lambda: peer.get(getattr(peer, name)(*map(peer.put, given))))

    def resident() -> Iterable[Side]:
        function, arrays = getattr(peer, name), [peer.put(array) for array in given]
        yield calling(lambda: peer.wait(function(*arrays)), peer.get)

    ways = {", host to host": from_host(), RESIDENT: resident()}
    return ways if peer else {}


@dataclass
class Timer:
    side: Side
    repeats: int

    def __call__(self) -> float:
        started = time.perf_counter()
        self.side.run(self.repeats)
        return (time.perf_counter() - started) / self.repeats


def checked(case: Case, side: Side) -> Timer:
    """The first run may compile, so it is not timed."""
    timer = Timer(side, case.repeats or 1)
    timer()
    case.check(side.result())
    while not case.repeats and (took := timer() * timer.repeats) < BATCH_SECONDS / 2:
        timer.repeats = math.ceil(timer.repeats * min(BATCH_SECONDS / took, 30))
    return timer


def fastest(kit: Kit, case: Case, ways: Iterable[Side]) -> Timer | None:
    """A way that fails is a row of its own, and leaves those before it."""
    timers = []
    with kit.attempt(f"{case.work}, by {kit.peer_name}"):
        for way in ways:
            timers.append(checked(case, way))
    if len(timers) > 1:
        return min(timers, key=lambda timer: min(timer(), timer()))
    return timers[0] if timers else None


def compare(kit: Kit, case: Case, ours: Side, peers: dict[str, Iterable[Side]]) -> None:
    """Each entry of `peers` gives a row, with its key after the work's name, for its best way."""
    theirs = {key: best for key, ways in peers.items() if (best := fastest(kit, case, ways))}
    kit.doing(f"{case.work}, our first run")
    before = ab.counters()
    timers = {None: checked(case, ours), **theirs}
    costs = {k: v - before[k] for k, v in ab.counters().items() if isinstance(v, int)}

    kit.doing(f"{case.work}, the timed rounds")
    times: dict[str | None, list[float]] = {key: [] for key in timers}
    for turn in range(case.rounds):
        started = time.monotonic()
        for key in list(timers)[:: -1 if turn % 2 else 1]:
            times[key].append(timers[key]())
        if kit.left() < 1.5 * (time.monotonic() - started):
            break

    mine = times.pop(None)
    shared = {"ours": median(mine), "our_times": mine, "our_first_counters": costs}
    shared |= {"amount": case.amount, "unit": case.unit, "target": case.target}
    # The runtime places the tasks of `linalg` and `conv` itself.
    note = "" if costs["bytes_to_device"] or ours.label else "ours stayed on the CPU"
    if not times:
        kit.row(case.work, note, met=None, **shared)
    for key, other in times.items():
        ratios = [b / a for a, b in zip(mine, other, strict=True)]
        target, met = TARGETS.get(case.target or ""), None
        if target and kit.is_large and case.is_target_size and kit.peer_name in target.peers:
            met = median(ratios) >= target.ratio
        label = timers[key].side.label
        text = "; ".join(filter(None, [note, label and f"theirs: {label}"]))
        found = {"theirs": median(other), "ratio": median(ratios), "ratios": ratios, "met": met}
        kit.row(case.work + key, text, **shared, **found)
