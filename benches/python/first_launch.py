"""Times a new process from before it imports its library to the end of its first saxpy.

usage: first_launch.py anabranch|numba

NumPy is imported beforehand, since both need it.
"""

import json
import sys
import time

import numpy as np

x, y = np.ones(64, np.float32), np.ones(64, np.float32)
started = time.perf_counter()
if sys.argv[1] == "numba":
    from numba import njit

    # Without `parallel`, which takes several times as long to compile.
    @njit(cache=True)
    def saxpy(y: np.ndarray, x: np.ndarray, a: float) -> None:
        for i in range(len(y)):
            y[i] += a * x[i]

    saxpy(y, x, 2.0)
else:
    import anabranch as ab

    @ab.kernel
    def saxpy(y: np.ndarray, x: np.ndarray, a: float) -> None:
        i = ab.global_id(0)
        y[i] += a * x[i]

    saxpy.forall(64)(y, x, 2.0)
print(json.dumps({"seconds": time.perf_counter() - started, "checksum": float(y.sum())}))
