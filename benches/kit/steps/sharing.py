"""DLPack and `__cuda_array_interface__`, with the real libraries.

The side that hands an array over still has work queued on it, and nothing here waits for that.
So a protocol's broken stream rule shows as a wrong value.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anabranch as ab
import numpy as np
from kernel_cases import Array
from step import Kit

PASSES = 50


@ab.kernel
def double(x: Array) -> None:
    x[ab.global_id(0)] *= 2


@ab.kernel
def add_one(x: Array) -> None:
    x[ab.global_id(0)] += 1


@ab.kernel
def doubled(out: Array, x: Array) -> None:
    out[ab.global_id(0)] = 2 * x[ab.global_id(0)]


def home(kit: Kit) -> str | None:
    """Beside a peer on the CPU, the memory to share is the host's."""
    return kit.device if kit.is_gpu else None


def on_device(kit: Kit, kernel: ab.Kernel, x: Array) -> ab.Launch:
    return kernel.forall(x.shape).options(device=home(kit) or "cpu")


@contextmanager
def no_copy() -> Iterator[None]:
    before = ab.counters()
    yield
    moved = {k: v - before[k] for k, v in ab.counters().items() if k.startswith("bytes_")}
    if any(moved.values()):
        raise AssertionError(f"the array was copied: {moved}")


def lend(kit: Kit, x: Array, view: Callable[[Any], Any]) -> None:
    ours, launch = ab.to_device(x, home(kit)), on_device(kit, add_one, x)
    with ab.flow() as f:
        for _ in range(PASSES):
            launch(f.data(ours))
    with no_copy():
        theirs = view(ours)
    np.testing.assert_array_equal(kit.peer.get(theirs), x + PASSES)
    if hasattr(kit.peer, "add_one"):
        kit.peer.add_one(theirs)
        kit.peer.wait(theirs)
        on_device(kit, double, x)(ours)
        np.testing.assert_array_equal(ours.copy_to_host(), 2 * (x + PASSES + 1), "after a write")


def borrow(kit: Kit, x: Array, in_flow: bool) -> None:
    launch = on_device(kit, double, x)
    # The first round compiles, which gives the peer's queue the time to drain.
    for _ in range(2):
        theirs = kit.peer.put(x)
        for _ in range(PASSES):
            kit.peer.add_one(theirs)
        with no_copy():
            if in_flow:
                with ab.flow() as f:
                    launch(f.data(ab.from_dlpack(theirs)))
            else:
                launch(theirs)
        kit.peer.add_one(theirs)
        np.testing.assert_array_equal(kit.peer.get(theirs), 2 * (x + PASSES) + 1)


def read(kit: Kit, x: Array) -> None:
    out, launch = ab.to_device(np.zeros_like(x), home(kit)), on_device(kit, doubled, x)
    launch(out, ab.to_device(np.zeros_like(x), home(kit)))
    with no_copy():
        launch(out, kit.peer.put(x))
    np.testing.assert_array_equal(out.copy_to_host(), 2 * x)


def run(kit: Kit) -> None:
    if not kit.peer:
        return kit.row("sharing", "no peer is here to share with", "skipped")
    if kit.is_gpu and kit.device.startswith("opencl"):
        return kit.row("sharing", "no peer can use OpenCL's memory", "skipped")
    x = (np.arange(kit.size(large=2**25, small=2**10)) % 1009).astype(np.float32)
    checks = [(f"`{name}` of a DeviceArray", lend, [view]) for name, view in kit.peer.VIEWS.items()]
    checks.append(("its array, read by a kernel", read, []))
    if hasattr(kit.peer, "add_one"):
        checks.append(("its array, changed by a kernel", borrow, [False]))
        checks.append(("its array, changed through `f.data`", borrow, [True]))
    for work, check, more in checks:
        with kit.attempt(work):
            check(kit, x, *more)
            kit.row(work, "right, with no copy" if kit.is_gpu else "right")
