"""The Python package against Numba, Dask, SciPy and mpi4py."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from kernels import VENV, WORK, best_choices, numba_at_best, table
from ranks import LAUNCHERS, SETTINGS
from runs import (
    PEERS,
    THREADS,
    Program,
    duration,
    fastest,
    line,
    paired,
    ratio_row,
    seconds_of,
    verdict,
)

BENCHES = Path(__file__).parent.parent
TASKS = 10_000
COLLECTIVES = {
    "number": "all-reduce of one float, from Python",
    "array": "all-reduce of 64 MiB, from Python",
    "scatter": "scatter of 3840 by 4608 `f32`, from Python",
}


def program(script: str, *words: object, cache: object = PEERS) -> Program:
    settings = {
        "PYTHONPATH": os.pathsep.join([str(BENCHES / "peers"), os.environ.get("PYTHONPATH", "")]),
        "ANABRANCH_CACHE": str(cache),
        "NUMBA_CACHE_DIR": f"{cache}/numba",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Program([VENV / "bin" / "python", BENCHES / script, *words], settings)


def kernels(rounds: int) -> Iterator[str]:
    choices, pairs = best_choices("f32", WORK), []
    for turn in range(rounds):
        before = None if turn % 2 else numba_at_best("f32", choices)
        mine = program("python/kernels.py", *WORK).run()
        pairs.append((mine, before or numba_at_best("f32", choices)))
    yield from table("from Python", pairs, choices, judged=True)


def latencies(rounds: int) -> Iterator[str]:
    cold, warm = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            sides = [
                program("python/first_launch.py", s, cache=cache) for s in ("anabranch", "numba")
            ]
            cold += paired(*sides, 1)
            warm += paired(*sides, 2)[1:]
    yield ratio_row("import and first launch, nothing cached", "Numba", seconds_of(cold), 3)
    yield ratio_row("import and first launch, cached", "Numba", seconds_of(warm), 3)
    small = program("python/kernels.py", "saxpy:64")
    seconds = median(small.run()["saxpy:64"]["seconds"] for _ in range(rounds))
    work = "launch of saxpy on 64 items, from Python"
    yield line(work, duration(seconds), "", "", "", duration(3e-6), verdict(seconds < 3e-6))


def tasks(rounds: int) -> Iterator[str]:
    for pattern in ("independent", "chain", "stencil"):
        ours = program("python/tasks.py", pattern, TASKS)
        pairs = paired(ours, program("peers/tasks_dask.py", pattern, TASKS, THREADS), rounds)
        times = [(a["ns_per_task"] / 1e9, b["ns_per_task"] / 1e9) for a, b in pairs]
        yield ratio_row(f"a Python function as a task, {pattern}", "Dask", times, 20)


def device_tasks(rounds: int) -> Iterator[str]:
    runs = [program("python/device_tasks.py", "cpu", 3000).run() for _ in range(rounds)]
    assert all(run["checksum"] == 3000 for run in runs)
    for key, what in (("submitting", "submitting"), ("seconds", "submitting and running")):
        seconds = duration(median(run[key] for run in runs))
        yield line(f"{what} a kernel as a task, on the CPU", seconds, "", "", "", "", "")


def solver(rounds: int) -> Iterator[str]:
    sides = [program("python/poisson.py", side) for side in ("anabranch", "scipy")]
    # With SciPy's own number of BLAS threads, if that is faster.
    threaded = Program(sides[1].command, sides[1].settings | {"OPENBLAS_NUM_THREADS": str(THREADS)})
    pairs = paired(sides[0], fastest([sides[1], threaded]), rounds)
    yield ratio_row("a step of conjugate gradients, 1000² Poisson", "SciPy", seconds_of(pairs), 1)


def collectives(rounds: int) -> Iterator[str]:
    launch = [*LAUNCHERS["Open MPI"][1], "-n", 2]
    settings = SETTINGS | {"MPI4PY_LIBMPI": "libmpi.so.40"}
    for work, label in COLLECTIVES.items():
        sides = [program("python/collectives.py", side, work) for side in ("anabranch", "mpi4py")]
        sides = [Program(launch + side.command, side.settings | settings) for side in sides]
        yield ratio_row(label, "mpi4py", seconds_of(paired(*sides, rounds)), None)


def package(rounds: int) -> Iterator[str]:
    # Each round starts many interpreters, so fewer have to do.
    for rows in (latencies, tasks, device_tasks, solver, collectives, kernels):
        yield from rows((rounds + 1) // 2)
