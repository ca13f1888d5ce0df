"""Times array programs under one system.

usage: arrays.py anabranch|numpy|numba|jax NAME...

Prints a line of JSON with the median time and the weighted sum of each, and the total time.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

import array_cases
import numpy
from kernel_cases import weighted_sum

# Kernels are compiled in the background once they have used enough time.
WARM_UP = 1.0


def prepared(side: str, name: str) -> Callable[[], Any]:
    """The arguments are already the system's own arrays."""
    given = array_cases.arguments(name)
    if side in ("numba", "jax"):
        function = getattr(import_module(f"arrays_{side}"), name)
        return partial(
            function, *(map(import_module("jax.numpy").array, given) if side == "jax" else given)
        )
    np = import_module("anabranch.numpy" if side == "anabranch" else "numpy")
    return partial(getattr(array_cases, name), np, *map(np.array, given))


def measure(program: Callable[[], Any]) -> dict[str, float]:
    def once() -> float:
        started = time.perf_counter()
        numpy.asarray(program())
        return time.perf_counter() - started

    once()
    warm = time.perf_counter() + WARM_UP
    while time.perf_counter() < warm:
        once()
    seconds = median(once() for _ in range(5))
    return {"seconds": seconds, "sum": weighted_sum(numpy.asarray(program()))}


side, *names = sys.argv[1:]
results = {name: measure(prepared(side, name)) for name in names}
print(json.dumps(results | {"seconds": sum(one["seconds"] for one in results.values())}))
