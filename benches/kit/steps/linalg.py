"""`ab.linalg` in float64, on ever larger orders while the memory and the time last."""

import time
from collections.abc import Callable

import anabranch as ab
import numpy as np
from kernel_cases import Array
from measure import RESIDENT, Case, Side, calling, close_to, compare, library_calls
from step import Kit

from .machine import host_bytes

TARGET_ORDER = 32768
# The most matrices that both sides hold at once, on the host or on the device.
MATRICES = 6


def positive_definite(n: int) -> Array:
    """Its entries are 1 / (1 + |i - j|), and 2 on the diagonal. That is quick to make."""
    band = 1 / (1 + np.abs(np.arange(1.0 - n, n)))
    band[n - 1] = 2
    return np.lib.stride_tricks.sliding_window_view(band, n)[::-1].copy()


def cholesky_case(work: str, a: Array) -> Case:
    v = np.random.default_rng(0).standard_normal(len(a))
    is_product = close_to(a @ v, 1e-10)

    def check(lower: Array) -> None:
        np.testing.assert_array_equal(lower[0, 1:], 0)
        is_product(lower @ (v @ lower))

    return Case(work, check, len(a) ** 3 / 3, "GFLOP/s", repeats=1, rounds=3)


def climb(kit: Kit, name: str, orders: range, measure: Callable[[str, int], None]) -> None:
    """The orders are given as powers of two."""
    took = 0.0
    for n in (2**power for power in orders):
        work = f"{name} of order {n:,}"
        if MATRICES * 8 * n * n > min(host_bytes(), kit.device_bytes):
            return kit.row(work, "it does not fit the memory", "skipped")
        # It takes four to eight times as long, but can do with two runs in place of four.
        if 3 * took > kit.left():
            return kit.row(work, "too little time is left", "skipped")
        started = time.monotonic()
        with kit.attempt(work):
            measure(work, n)
        # The first order's time is mostly that of loading and compiling.
        took = time.monotonic() - started if n > 2 ** orders[0] else 0


@ab.kernel
def lower_triangle(to: Array, source: Array) -> None:
    i, j = ab.global_id(0), ab.global_id(1)
    to[i, j] = source[i, j] if j <= i else 0.0


def resident_cholesky(kit: Kit, a: Array) -> Side:
    """Like the peers, it leaves `a` alone and gives a triangle."""
    source, factor = ab.to_device(a, kit.device), ab.to_device(a, kit.device)
    copy = lower_triangle.forall(a.shape).options(device=kit.device)

    def factor_a_copy() -> ab.DeviceArray:
        copy(factor, source)
        ab.linalg.cholesky_in_place(factor)
        return factor

    return calling(factor_a_copy)


def cholesky(kit: Kit) -> None:
    def measure(work: str, n: int) -> None:
        a = positive_definite(n)
        peers = library_calls(kit.peer, "cholesky", a)
        # cuSOLVER factors what is on the device, so that row is the one to judge.
        resident = {"": peers.pop(RESIDENT)} if peers else {}
        case = cholesky_case(f"{work}, on the device", a)
        case.target, case.is_target_size = "cholesky", n == TARGET_ORDER
        compare(kit, case, resident_cholesky(kit, a), resident)
        compare(kit, cholesky_case(work, a), calling(lambda: ab.linalg.cholesky(a)), peers)

    climb(kit, "Cholesky", range(11, 16) if kit.is_large else range(9, 11), measure)


def matmul(kit: Kit) -> None:
    def measure(work: str, n: int) -> None:
        random = np.random.default_rng(0)
        a, b, v = random.random((n, n)), random.random((n, n)), random.standard_normal(n)
        check = close_to(a @ (b @ v), 1e-10)
        case = Case(work, lambda c: check(c @ v), 2 * n**3, "GFLOP/s", repeats=1, rounds=3)
        peers = library_calls(kit.peer, "matmul", a, b)
        compare(kit, case, calling(lambda: ab.linalg.matmul(a, b)), peers)

    climb(kit, "matmul", range(11, 14) if kit.is_large else range(8, 10), measure)
