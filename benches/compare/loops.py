"""Parallel loops, stencils and recursion against OpenMP and rayon."""

from collections.abc import Iterator

from runs import OPENMP, OURS, PEERS, Program, fastest, paired, ratio_row, seconds_of
from tasks import measure


def loops(rounds: int) -> Iterator[str]:
    plate = [4096, 100]
    openmp = fastest(
        Program([PEERS / f"heat_{library}", *plate], OPENMP, f"`parallel for`, {library}")
        for library in ("libomp", "libgomp")
    )
    pairs = paired(Program([OURS / "examples" / "heat", *plate]), openmp, rounds)
    yield ratio_row("heat, 4096² `f32`, 100 steps", openmp.name, seconds_of(pairs), 1)

    for power in (24, 20, 16):
        loop = (2**power, 2 ** (28 - power))
        pairs = paired(measure("for-each", *loop), measure("rayon", *loop), rounds)
        times = [(ours / loop[1], theirs / loop[1]) for ours, theirs in seconds_of(pairs)]
        yield ratio_row(f"`for_each`, {loop[0]:,} `f64`", "rayon", times, 0.95)

    sort = (4_000_000, 4096)
    pairs = paired(measure("quicksort", *sort), measure("quicksort-rayon", *sort), rounds)
    work = "quicksort by nested flows, {:,} keys, leaves of {:,}".format(*sort)
    yield ratio_row(work, "`rayon::join`", seconds_of(pairs), 0.84)
