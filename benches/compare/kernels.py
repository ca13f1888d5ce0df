"""Kernels, with bounds checks, against Numba with fastmath and parallel."""

import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

from runs import (
    OPENMP,
    OURS,
    PEERS,
    TARGET,
    THREADS,
    Program,
    Result,
    duration,
    line,
    ratio_row,
    verdict,
)

CASES = {
    "saxpy:65536": "saxpy, 2¹⁶",
    "saxpy:16777216": "saxpy, 2²⁴",
    "stencil:2048": "5-point stencil, 2048²",
    "mandelbrot:1024": "Mandelbrot, 1024²",
    "black_scholes:1000000": "Black-Scholes, 10⁶",
    "n_body:4096": "n-body, 4096",
}
WORK = CASES | {"fortran_stencil:2048": "5-point stencil, 2048², Fortran order"}
SMALL = ("saxpy:64", "stencil:8", "mandelbrot:8", "black_scholes:64", "n_body:8")
VENV = TARGET / "venv"
NUMBA = Path(__file__).parent.parent / "peers" / "kernels_numba.py"
LAYERS = {
    "omp": OPENMP,
    "tbb": {"LD_LIBRARY_PATH": str(VENV / "lib")},
    "workqueue": {},
}
# Rounding differs, and near the Mandelbrot set's edge so do some counts.
TOLERANCE = 1e-4

# The threading layer and the form of the loop, for each case.
Choices = dict[str, tuple[str, str]]


def ours(backend: str, precision: str, cases: list[str], cache: object = PEERS) -> Result:
    settings = {
        "ANABRANCH_CACHE": str(cache),
        "ANABRANCH_DEVICES": backend,
        # NumPy asks for huge pages for its large arrays. This makes malloc do the same for ours.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
        "POCL_CACHE_DIR": str(PEERS / "pocl"),
        "POCL_MAX_PTHREAD_COUNT": str(THREADS),
    }
    return Program([OURS / "kernels", backend, precision, *cases], settings).run()


def numba(layer: str, precision: str, cases: list[str]) -> Result:
    settings = LAYERS[layer] | {
        "NUMBA_THREADING_LAYER": layer,
        "NUMBA_NUM_THREADS": str(THREADS),
        "NUMBA_CACHE_DIR": str(PEERS / "numba"),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Program([VENV / "bin" / "python", NUMBA, precision, *cases], settings).run()


def best_choices(precision: str, cases: dict[str, str] = CASES) -> Choices:
    """By the better of two runs each, so that one slow moment does not handicap Numba."""
    tried = [(layer, numba(layer, precision, list(cases))) for layer in 2 * list(LAYERS)]
    choices = {}
    for case in cases:
        layer, results = min(tried, key=lambda run: run[1][case]["seconds"])
        choices[case] = (layer, results[case]["form"])
    return choices


def numba_at_best(precision: str, choices: Choices) -> Result:
    results: Result = {}
    for layer in LAYERS:
        if cases := [f"{case}:{form}" for case, (best, form) in choices.items() if best == layer]:
            results |= numba(layer, precision, cases)
    return results


def table(
    kind: str, pairs: list[tuple[Result, Result]], choices: Choices, judged: bool
) -> Iterator[str]:
    ratios = []
    for case in choices:
        work = WORK[case]
        for a, b in pairs:
            if not math.isclose(a[case]["sum"], b[case]["sum"], rel_tol=TOLERANCE):
                sys.exit(f"error: the results of {work}, {kind} differ: {a[case]} and {b[case]}")
        times = [(a[case]["seconds"], b[case]["seconds"]) for a, b in pairs]
        ratios.append(median(theirs / mine for mine, theirs in times))
        peer = "Numba ({}, {})".format(*choices[case])
        yield ratio_row(f"{work}, {kind}", peer, times, 1 if judged else None)
    mean = geometric_mean(ratios)
    judgement = ("1.5", verdict(mean >= 1.5)) if judged else ("", "")
    yield line(f"geometric mean, {kind}", "", "Numba", "", f"**{mean:.2f}**", *judgement)


def latencies(rounds: int) -> Iterator[str]:
    cold, warm = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(ours("cpu", "f32", list(SMALL), cache))
            warm.append(ours("cpu", "f32", list(SMALL), cache))
    rows = (
        ("first compile, slowest of the five kernels", cold, SMALL, "first", 0.3),
        ("cached load, slowest of the five kernels", warm, SMALL, "first", 5e-3),
        ("launch of saxpy on 64 items", warm, SMALL[:1], "seconds", 2e-6),
    )
    for work, runs, cases, key, limit in rows:
        seconds = max(median(run[case][key] for run in runs) for case in cases)
        yield line(work, duration(seconds), "", "", "", duration(limit), verdict(seconds < limit))


def kernels(rounds: int) -> Iterator[str]:
    # A round runs all six cases on both sides, so fewer are enough.
    rounds = (rounds + 1) // 2
    for precision in ("f32", "f64"):
        choices, pairs = best_choices(precision), []
        for turn in range(rounds):
            before = None if turn % 2 else numba_at_best(precision, choices)
            mine = ours("cpu", precision, list(CASES))
            pairs.append((mine, before or numba_at_best(precision, choices)))
        yield from table(f"`{precision}`", pairs, choices, judged=precision == "f32")
        if precision == "f32":
            pairs = [(ours("opencl", precision, list(CASES)), theirs) for _, theirs in pairs[:3]]
            yield from table("`f32` on PoCL, with copies", pairs, choices, judged=False)
    yield from latencies(rounds)
