"""Times one collective as a Python program would write it, with Anabranch or with mpi4py.

usage: mpirun -n 2 python collectives.py anabranch|mpi4py number|array|scatter

A time is the median of nine batches, each as slow as its slower rank.
"""

import json
import sys
import time
from statistics import median

import anabranch as ab
import numpy as np
from mpi4py import MPI

side, work = sys.argv[1:]
theirs, ours = MPI.COMM_WORLD, ab.world()
x, total = np.full(2**23 if work == "array" else 1, ours.rank + 1.0), np.empty(2**23)
grid = np.ones((3840, 4608), np.float32) if ours.rank == 0 and work == "scatter" else None
slab = np.empty((3840 // ours.size, 4608), np.float32)


def with_anabranch() -> float | np.ndarray:
    if work == "number":
        return ours.all_reduce(1.0)
    return ours.all_reduce(x, out=total) if work == "array" else ours.scatter(grid, out=slab)


def with_mpi4py() -> float | np.ndarray:
    """For a number, buffers are faster than `allreduce`, which pickles."""
    if work == "number":
        x[0] = 1.0
        theirs.Allreduce(MPI.IN_PLACE, x)
        return x[0]
    if work == "array":
        theirs.Allreduce(x, total)
        return total
    theirs.Scatter(grid, slab)
    return slab


call, calls = (
    with_anabranch if side == "anabranch" else with_mpi4py,
    5000 if work == "number" else 2,
)


def batch() -> float:
    theirs.Barrier()
    started = time.perf_counter()
    for _ in range(calls):
        call()
    return theirs.allreduce(time.perf_counter() - started, MPI.MAX) / calls


checksum = theirs.allreduce(float(np.sum(call(), dtype=float)))
seconds = median(batch() for _ in range(9))
if ours.rank == 0:
    print(json.dumps({"seconds": seconds, "checksum": checksum}))
