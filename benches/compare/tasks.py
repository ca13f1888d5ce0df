"""What a task and a runtime cost."""

import itertools
import math
from collections.abc import Iterator
from statistics import median

from runs import (
    OPENMP,
    OURS,
    PEERS,
    STARPU,
    THREADS,
    Program,
    Result,
    duration,
    line,
    paired,
    per_task,
    ratio_row,
    seconds_of,
    verdict,
)

DEPENDENT = ("chain", "stencil", "fan", "random")
WIDTH = 16
SMALL_TASKS = STARPU | {
    "STARPU_NCPU": str(max(1, THREADS - 1)),
    "STARPU_LIMIT_MAX_SUBMITTED_TASKS": "256",
    "STARPU_LIMIT_MIN_SUBMITTED_TASKS": "128",
}


def ours(pattern: str, tasks: int, iters: int, *flags: str) -> Program:
    graph = [pattern, tasks, iters, WIDTH]
    return Program([OURS / "anabranch", "bench", "tasks", *graph, "--json", *flags])


def libomp(pattern: str, tasks: int, iters: int) -> Program:
    return Program([PEERS / "tasks_libomp", pattern, tasks, iters, WIDTH], OPENMP)


def empty_tasks(rounds: int) -> Iterator[str]:
    for pattern in ("independent", *DEPENDENT):
        queued = ours(pattern, 400_000, 0, "--no-inline")
        times = per_task(paired(queued, libomp(pattern, 400_000, 0), rounds))
        target = 3 if pattern in DEPENDENT else None
        yield ratio_row(f"empty task, `{pattern}`", "libomp", times, target)
    for pattern in DEPENDENT:
        starpu = Program([PEERS / "tasks_starpu", pattern, 100_000, 0, WIDTH], SMALL_TASKS)
        times = per_task(paired(ours(pattern, 100_000, 0, "--no-inline"), starpu, rounds))
        yield ratio_row(f"empty task, `{pattern}`", "StarPU", times, 15)


def metg(sweep: list[Result], efficiency: float) -> float:
    """The mean task length at which a sweep of ever longer tasks first gets that efficient."""
    points = [
        (
            THREADS * run["seconds"] / run["tasks"],
            run["sequential_seconds"] / THREADS / run["seconds"],
        )
        for run in sweep
    ]
    first = next((i for i, (_, reached) in enumerate(points) if reached >= efficiency), None)
    if first is None:
        return math.inf
    (short, low), (long, high) = points[max(first - 1, 0)], points[first]
    share = (efficiency - low) / (high - low) if first else 0
    return short * (long / short) ** share


def granularity(rounds: int) -> Iterator[str]:
    lengths = [round(50 * 2 ** (step / 2)) for step in range(19)]
    sweeps = []
    for _ in range(rounds):
        graphs = [("stencil", 40_000_000 // (iters + 800), iters) for iters in lengths]
        pairs = itertools.chain(*(paired(ours(*graph), libomp(*graph), 1) for graph in graphs))
        sweeps.append([list(side) for side in zip(*pairs, strict=True)])
    for efficiency in (0.5, 0.8):
        times = [(metg(a, efficiency), metg(b, efficiency)) for a, b in sweeps]
        yield ratio_row(f"METG({efficiency:.0%})", "libomp", times, 4)


def measure(*arguments: object) -> Program:
    return Program([OURS / "measure", *arguments])


def footprint(rounds: int) -> Iterator[str]:
    long, short = (ours("stencil", tasks, 0, "--no-inline") for tasks in (10**7, 10**6))
    pairs = [(long.run(), short.run()) for _ in range(rounds)]
    yield ratio_row("a task of 10 million", "one of 1 million", per_task(pairs), 0.95)
    peak = max(run["peak_bytes"] for run, _ in pairs) / 1e6
    yield line(
        "memory, 10 million tasks", f"{peak:.0f} MB", "", "", "", "50 MB", verdict(peak < 50)
    )

    idle = median(measure("idle").run()["seconds"] for _ in range(3))
    yield line("idle runtime", f"{idle:.3%} of a core", "", "", "", "1%", verdict(idle < 0.01))
    start = median(measure("start").run()["seconds"] for _ in range(rounds))
    yield line("start and shutdown", duration(start), "", "", "", "2 ms", verdict(start < 2e-3))

    pairs = paired(measure("additions"), measure("additions-plain"), rounds)
    times = [(a / 100_000, b / 100_000) for a, b in seconds_of(pairs)]
    yield ratio_row("dependent addition to 10 numbers", "a plain loop", times, None)

    traced = ours("stencil", 100_000, 0, "--no-inline")
    traced.settings["ANABRANCH_TRACE"] = "/dev/null"
    pairs = paired(traced, ours("stencil", 100_000, 0, "--no-inline"), rounds)
    yield ratio_row("empty task, traced", "untraced", per_task(pairs), None)
