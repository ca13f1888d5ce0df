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
# Near the Mandelbrot set's edge, rounding changes some counts.
TOLERANCES = {"exact": 1e-9, "fastmath": 1e-4}
MOST_FOR_A_CALL = 2e-6


def _one_mode(mode: str, rounds: int) -> Iterator[str]:
    ours, peer = (
        program("python/jit.py", s, mode, *FUNCTIONS, "call") for s in ("anabranch", "numba")
    )
    peer = with_settings(peer, {"NUMBA_NUM_THREADS": str(THREADS)})
    layers = [
        with_settings(peer, more | {"NUMBA_THREADING_LAYER": name}) for name, more in LAYERS.items()
    ]
    pairs: list[tuple[Result, Result]] = []
    for turn in range(rounds):
        before = None if turn % 2 else ours.run()
        tried = [layer.run() for layer in layers]
        # Numba gets its best threading layer for each function.
        best = {
            name: min((one[name] for one in tried), key=lambda it: it["seconds"])
            for name in tried[0]
        }
        pairs.append((before or ours.run(), best))
    name_of_peer = f"`@njit(parallel=True{', fastmath=True' * (mode == 'fastmath')})`"
    for name, work in FUNCTIONS.items():
        if not all(
            math.isclose(a[name]["sum"], b[name]["sum"], rel_tol=TOLERANCES[mode]) for a, b in pairs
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
    for mode in TOLERANCES:
        yield from _one_mode(mode, (rounds + 2) // 3)
