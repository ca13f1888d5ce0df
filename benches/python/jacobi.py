"""The sweeps of peers/heat_blocked.c as a NumPy program, with the same rounds and the same result.

usage: jacobi.py N STEPS
"""

import json
import sys
import time
from typing import Any

import anabranch.numpy as np
import numpy


def sweeps(a: Any, b: Any, steps: int) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
        )
        a, b = b, a
    numpy.asarray(a), numpy.asarray(b)
    return time.perf_counter() - started


n, steps = map(int, sys.argv[1:])
a = (np.arange(n * n) % 97).astype(float).reshape(n, n)
b = a.copy()
seconds = min(sweeps(a, b, steps) for _ in range(5))
print(json.dumps({"seconds": seconds, "trace": float(np.trace(a))}))
