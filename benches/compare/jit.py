"""Functions as Numba's users write them, under `ab.jit` and under `@njit(parallel=True)`."""

import math
import sys
from collections.abc import Iterator
from statistics import geometric_mean, median

from interpreter import with_settings
from kernels import LAYERS
from runs import THREADS, Result, duration, line, ratio_row, verdict

from python import program

FUNCTIONS = {
    "biquad": "a recursive filter, 10⁶ samples",
    "alignment": "sequence alignment, 1,500²",
    "cell_list": "forces from a cell list, 20,000 particles",
    "lattice_boltzmann": "lattice Boltzmann, 250², 10 steps",
    "histogram": "histogram, 4·10⁶ numbers",
    "sparse_product": "sparse product, 200,000 rows",
    "mandelbrot": "Mandelbrot, 500²",
    "gravity": "gravity, 2,000 bodies",
    "portfolio": "sum of 10⁶ option prices",
    "nearest_centre": "nearest of 16 centres, 10⁵ points of 8",
}
NAMES = [*FUNCTIONS, "call"]
TOLERANCES = {("fastmath", "mandelbrot"): 2e-3}
"""Numba's `fastmath` moves the points of the grid, which changes some counts. The rest get 1e-9."""
MOST_FOR_A_CALL = 2e-6


def _one_mode(mode: str, rounds: int) -> Iterator[str]:
    ours, peer = (program("python/jit.py", s, mode, *NAMES) for s in ("anabranch", "numba"))
    peer = with_settings(peer, {"NUMBA_NUM_THREADS": str(THREADS)})
    layers = [
        with_settings(peer, more | {"NUMBA_THREADING_LAYER": name}) for name, more in LAYERS.items()
    ]
    # Numba gets its best threading layer for each function, by the better of two runs.
    tried = [(layer, layer.run()) for layer in layers for _ in range(2)]
    chosen = {name: min(tried, key=lambda it: it[1][name]["seconds"])[0] for name in NAMES}

    def at_best() -> Result:
        runs = [(layer, layer.run()) for layer in layers if layer in chosen.values()]
        return {name: run[name] for layer, run in runs for name in NAMES if chosen[name] is layer}

    pairs = [
        (ours.run(), at_best()) if turn % 2 else (at_best(), ours.run())[::-1]
        for turn in range(rounds)
    ]
    name_of_peer = f"`@njit(parallel=True{', fastmath=True' * (mode == 'fastmath')})`"
    for name, work in FUNCTIONS.items():
        if not all(
            math.isclose(a[name]["sum"], b[name]["sum"], rel_tol=TOLERANCES.get((mode, name), 1e-9))
            for a, b in pairs
        ):
            sys.exit(f"error: the results of {work} differ")
        yield ratio_row(
            work, name_of_peer, [(a[name]["seconds"], b[name]["seconds"]) for a, b in pairs], 0.9
        )
    means = [
        tuple(geometric_mean(side[name]["seconds"] for name in FUNCTIONS) for side in pair)
        for pair in pairs
    ]
    yield ratio_row("geometric mean of these", name_of_peer, means, 1.5)
    firsts = [
        tuple(median(side[name]["first"] for name in FUNCTIONS) for side in pair) for pair in pairs
    ]
    yield ratio_row("their median first call, with an empty cache", name_of_peer, firsts, 5)
    mine, theirs = (median(pair[side]["call"]["seconds"] for pair in pairs) for side in (0, 1))
    judged = duration(MOST_FOR_A_CALL), verdict(mine <= MOST_FOR_A_CALL)
    yield line(
        "a call that sums ten numbers", duration(mine), name_of_peer, duration(theirs), "", *judged
    )


def jit(rounds: int) -> Iterator[str]:
    # Numba compiles everything again for each round and layer, so fewer have to do.
    for mode in "exact", "fastmath":
        yield from _one_mode(mode, (rounds + 1) // 2)
