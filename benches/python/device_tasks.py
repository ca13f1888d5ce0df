"""A chain of tiny kernels as the tasks of one flow, on one device.

usage: device_tasks.py DEVICE TASKS

It gives the time that submitting takes the Python thread, and the time until the chain has run.
"""

import json
import sys
import time

import anabranch as ab
import numpy as np


@ab.kernel
def axpy(y: np.ndarray, x: np.ndarray, a: float) -> None:
    i = ab.global_id(0)
    y[i] += a * x[i]


def run(device: str, tasks: int) -> dict[str, float]:
    y, x = np.zeros(64), np.ones(64)
    launch = axpy.forall(64).options(device=device)
    with ab.flow() as f:
        on_y, on_x = f.data(y), f.data(x)
        launch(on_y, on_x, 0.0).wait()
        started = time.perf_counter()
        for _ in range(tasks):
            launch(on_y, on_x, 1.0)
        submitted = time.perf_counter()
        f.wait()
        ended = time.perf_counter()
    return {
        "submitting": (submitted - started) / tasks,
        "seconds": (ended - started) / tasks,
        "checksum": y.min() if y.min() == y.max() else -1,
    }


device, tasks = sys.argv[1], int(sys.argv[2])
run(device, tasks)
print(json.dumps(run(device, tasks)))
