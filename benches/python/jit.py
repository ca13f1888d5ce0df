"""The functions of `loop_cases.py` under `ab.jit` or `@njit(parallel=True)`, with an empty cache.

usage: jit.py anabranch|numba exact|fastmath NAME...

Prints a line of JSON with the time of each function's first call, its median time after that, and
the weighted sum of its result. The name `call` is a sum of ten numbers.
"""

import json
import os
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from statistics import median
from typing import Any

import anabranch as ab
import numba
import numpy as np
from loop_cases import Array, cases


def call(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


def measure(function: Callable[..., Any], arguments: tuple[Any, ...]) -> dict[str, float]:
    started = time.perf_counter()
    result = np.ravel(function(*arguments))
    first = time.perf_counter() - started
    timer = timeit.Timer(lambda: function(*arguments))
    number = max(1, int(0.002 / timer.timeit(1)))
    seconds = median(timer.repeat(21, number)) / number
    weights = 1 + np.arange(result.size) % 7
    return {"first": first, "seconds": seconds, "sum": float(np.abs(result) @ weights)}


side, mode, *names = sys.argv[1:]
jit = (ab.jit if side == "anabranch" else numba.njit)(parallel=True, fastmath=mode == "fastmath")
# Two of them have no parallel loop.
warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)


def made(function: Callable[..., Any]) -> tuple[Any, ...]:
    return (np.arange(10.0),) if function is call else cases()[function]()


with tempfile.TemporaryDirectory() as cache:
    os.environ["ANABRANCH_CACHE"] = cache
    chosen = {one.__name__: one for one in (call, *cases()) if one.__name__ in names}
    print(json.dumps({name: measure(jit(one), made(one)) for name, one in chosen.items()}))
