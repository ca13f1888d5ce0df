"""The inputs of the kernel benchmark and its timing, for Numba and for the Python package."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

Array = np.ndarray
PERIOD = 1009
WARM_UP = 0.1


def arguments(name: str, n: int, real: type) -> tuple[Any, ...]:
    """The first is the output."""

    def scattered(shape: int | tuple[int, int], least: float = 0) -> Array:
        return np.resize((least + np.arange(PERIOD) ** 2 % PERIOD / PERIOD).astype(real), shape)

    match name:
        case "saxpy":
            return scattered(n, 1), scattered(n), real(0.5)
        case "stencil":
            return scattered((n, n)), scattered((n, n))
        case "fortran_stencil":
            return scattered((n, n)).T, scattered((n, n)).T
        case "mandelbrot":
            steps = np.arange(n, dtype=real) * real(2.5 / n)
            return np.zeros((n, n), np.uint32), steps - real(2), steps - real(1.25), 256
        case "black_scholes":
            return scattered((2, n)), scattered((3, n), 0.5), real(0.02), real(0.3)
        case _:
            return scattered((3, n)), scattered((4, n)), real(0.01)


def weighted_sum(output: Array) -> float:
    flat, weights = np.abs(output).ravel(), np.arange(1.0, PERIOD + 1)
    whole, rest = np.split(flat, [len(flat) // PERIOD * PERIOD])
    columns = whole.reshape(-1, PERIOD).sum(axis=0, dtype=np.float64)
    return float((columns * weights).sum() + (rest * weights[: len(rest)]).sum())


def measure(function: Callable[..., None], given: tuple[Any, ...]) -> dict[str, Any]:
    def batch(launches: int) -> float:
        started = time.perf_counter()
        for _ in range(launches):
            function(*given)
        return time.perf_counter() - started

    batch(1)
    total, launches = weighted_sum(given[0]), 1
    warm = time.perf_counter() + WARM_UP
    while time.perf_counter() < warm:
        batch(1)
    while batch(launches) < 8e-3:
        launches *= 2
    return {"seconds": median(batch(launches) for _ in range(5)) / launches, "sum": total}
