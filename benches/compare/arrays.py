"""NumPy programs under `anabranch.numpy`, beside NumPy, Numba, JAX and C with OpenMP."""

import math
import sys
from collections.abc import Iterator
from statistics import geometric_mean

from interpreter import with_settings
from kernels import LAYERS
from runs import OPENMP, PEERS, THREADS, Program, Result, fastest, paired, ratio_row

from python import program

PROGRAMS = {
    "shallow_water": "shallow water with `roll`, 512², 20 steps",
    "black_scholes": "Black-Scholes, 2·10⁶ options",
    "life": "Game of Life, 2048², 40 steps",
    "k_means": "k-means, 10⁵ points of 8, 16 centres, 3 steps",
    "conjugate_gradients": "conjugate gradients with a stencil, 512², 50 steps",
    "layer_norm": "layer norm, 8,192 rows of 768 `f32`",
    "gray_scott": "Gray-Scott with slices, 512², 40 steps",
    "monte_carlo": "Monte Carlo with masks, 250,000 paths of 32 steps",
}
SYSTEMS = {"numpy": "NumPy", "numba": "Numba, as parallel loops", "jax": "JAX, ported"}
STATEMENTS = ("x + y", "x += 2 * y", "np.sqrt(x)", "x.sum()", "x[1:-1]", "x[i]", "x[i] = 1.5")
SIDE, STEPS = 4096, 32


def programs(rounds: int) -> Iterator[str]:
    sides = {s: program("python/arrays.py", s, *PROGRAMS) for s in ("anabranch", *SYSTEMS)}
    numba = with_settings(sides["numba"], {"NUMBA_NUM_THREADS": str(THREADS)})
    layers = (more | {"NUMBA_THREADING_LAYER": layer} for layer, more in LAYERS.items())
    sides["numba"] = fastest(with_settings(numba, layer) for layer in layers)
    results: list[dict[str, Result]] = []
    for turn in range(rounds):
        order = list(sides)[:: -1 if turn % 2 else 1]
        results.append({side: sides[side].run() for side in order})
    for name, work in PROGRAMS.items():
        wanted, tolerance = results[0]["numpy"][name]["sum"], 1e-4 if "f32" in work else 1e-9
        for side in sides:
            if not all(
                math.isclose(r[side][name]["sum"], wanted, rel_tol=tolerance) for r in results
            ):
                sys.exit(f"error: the result of {work} under {side} is not NumPy's")
        for side, peer in SYSTEMS.items():
            times = [(r["anabranch"][name]["seconds"], r[side][name]["seconds"]) for r in results]
            yield ratio_row(work, peer, times, None)

    def mean(result: Result) -> float:
        return geometric_mean(result[name]["seconds"] for name in PROGRAMS)

    for side, peer in SYSTEMS.items():
        times = [(mean(r["anabranch"]), mean(r[side])) for r in results]
        yield ratio_row("geometric mean of these", peer, times, 2 if side == "numpy" else None)


def small(rounds: int) -> Iterator[str]:
    ours, peer = (program("python/small_arrays.py", s, *STATEMENTS) for s in ("anabranch", "numpy"))
    pairs = paired(ours, peer, rounds)
    for one in STATEMENTS:
        yield ratio_row(
            f"`{one}`, 100 numbers", "NumPy", [(a[one], b[one]) for a, b in pairs], 0.67
        )


def jacobi(rounds: int) -> Iterator[str]:
    peer = Program([PEERS / "heat_blocked", SIDE, STEPS], OPENMP)
    pairs = paired(program("python/jacobi.py", SIDE, STEPS), peer, rounds)
    if not all(math.isclose(a["trace"], b["trace"], rel_tol=1e-12) for a, b in pairs):
        sys.exit("error: the results of the Jacobi sweeps differ")
    for key, name, target in ("sweeps", "C, OpenMP", 1.5), ("blocked", "C, in skewed bands", None):
        times = [(a["seconds"], b[f"{key}_seconds"]) for a, b in pairs]
        yield ratio_row(f"Jacobi in plain NumPy, {SIDE}², {STEPS} steps", name, times, target)


def arrays(rounds: int) -> Iterator[str]:
    # Each round starts many interpreters, so fewer have to do.
    for rows in (programs, small, jacobi):
        yield from rows((rounds + 1) // 2)
