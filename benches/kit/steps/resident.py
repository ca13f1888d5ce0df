"""Kernels on arrays that stay on the device: the cost of a launch, bandwidth and arithmetic."""

from typing import Any

import anabranch as ab
import kernels
import numpy as np
from kernel_cases import Array, arguments
from measure import Case, Side, close_to, compare
from step import Kit


@ab.kernel
def total(out: Array, x: Array) -> None:
    out[0] += x[ab.global_id(0)]


def beside_peer(kit: Kit, case: Case, name: str, shape: Any, given: tuple[Any, ...]) -> None:
    """Our launches are the tasks of one flow. The first argument is the output."""
    ways = getattr(kit.peer, name, None)
    kernel = total if name == "total" else getattr(kernels, name)
    start = kernel.forall(shape).options(device=kit.device)
    held = [ab.to_device(one, kit.device) if np.ndim(one) else one for one in given]

    def run(times: int) -> None:
        with ab.flow() as f:
            out, *rest = (f.data(one) if isinstance(one, ab.DeviceArray) else one for one in held)
            handles = (out.reduce("add") if kernel is total else out, *rest)
            for _ in range(times):
                start(*handles)

    ours = Side(run, held[0].copy_to_host, kit.device)
    compare(kit, case, ours, {"": ways(*given)} if ways else {})


def launch(kit: Kit) -> None:
    y, x = np.zeros(64, np.float32), np.arange(64, dtype=np.float32)
    case = Case("a launch in a chain of 1,000", close_to(1000 * x, 0), repeats=1000, rounds=15)
    case.target = "launch"
    beside_peer(kit, case, "saxpy", 64, (y, x, np.float32(1)))


def memory(kit: Kit) -> None:
    """On a GPU each array has 256 MiB, which is several times the largest cache."""
    side = kit.size(large=8192 if kit.device_bytes > 2**32 else 4096, small=1024)
    n = side * side
    with kit.attempt(work := f"saxpy of {n:,} float32"):
        y, x, a = given = arguments("saxpy", n, np.float32)
        case = Case(work, close_to(y + a * x), 12 * n, target="memory")
        beside_peer(kit, case, "saxpy", n, given)
    with kit.attempt(work := f"stencil on {side:,}² float32"):
        new, old = given = arguments("stencil", side, np.float32)
        case = Case(work, close_to(stencil_serially(new, old)), 8 * n, target="memory")
        beside_peer(kit, case, "stencil", (side - 2, side - 2), given)
    with kit.attempt(work := f"sum of {n:,} float32"):
        x = arguments("saxpy", n, np.float32)[1]
        check = close_to(x.sum(dtype=np.float64, keepdims=True), 1e-3)
        case = Case(work, check, 4 * n, target="memory")
        beside_peer(kit, case, "total", n, (np.zeros(1, np.float32), x))


def compute(kit: Kit) -> None:
    n = kit.size(large=2**17, small=2048)
    given = arguments("n_body", n, np.float32)
    beside_peer(kit, n_body_case(f"forces among {n:,} bodies", given), "n_body", n, given)


def stencil_serially(new: Array, old: Array) -> Array:
    around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    result = new.copy()
    result[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + around)
    return result


def n_body_case(work: str, given: tuple[Any, ...]) -> Case:
    """It checks 32 of the bodies. A pair counts as 20 operations, as is usual."""
    bodies, softening = given[1].astype(np.float64), given[2]
    some = np.linspace(0, bodies.shape[1] - 1, 32).astype(int)
    apart = bodies[:3, None, :] - bodies[:3, some, None]
    check = close_to((bodies[3] * (softening + (apart**2).sum(0)) ** -1.5 * apart).sum(2), 5e-3)
    return Case(work, lambda got: check(got[:, some]), 20 * bodies.shape[1] ** 2, "GFLOP/s")
