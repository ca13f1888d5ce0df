"""The block interpreter against numexpr and compiled kernels, and a reduction against Numba."""

import sys
from collections.abc import Iterator
from itertools import product

from kernels import CASES, LAYERS
from runs import THREADS, Program, fastest, paired, ratio_row, seconds_of

from python import program

FORMULAS = ("2*a + 3*b", "a*b - 4.1*a > 2.5*b", "sin(a)**2 + cos(b)**2")
SIZES = {16_384: "2¹⁴", 1_000_000: "10⁶"}
TERMS = 4_000_000


def with_settings(plain: Program, settings: dict[str, str]) -> Program:
    return Program(plain.command, plain.settings | settings)


def formulas(rounds: int) -> Iterator[str]:
    for formula in FORMULAS:
        for size, shown in SIZES.items():
            ours, peer = (
                program("python/interpreter.py", side, formula, size)
                for side in ("anabranch", "numexpr")
            )
            # On short arrays numexpr is quicker without its threads.
            counts = ({"NUMEXPR_NUM_THREADS": str(count)} for count in {1, THREADS})
            peer = fastest(with_settings(peer, count) for count in counts)
            times = seconds_of(paired(ours, peer, rounds))
            yield ratio_row(f"interpreted `{formula}`, {shown}", "numexpr", times, 1)


def kernels(rounds: int) -> Iterator[str]:
    compiled = program("python/kernels.py", *CASES)
    # With a compiler that fails, the CPU uses the interpreter.
    pairs = paired(with_settings(compiled, {"CC": "false"}), compiled, rounds)
    for case, work in CASES.items():
        if any(a[case]["sum"] != b[case]["sum"] for a, b in pairs):
            sys.exit(f"error: the interpreter's result for {work} is not the compiled kernel's")
        times = [(a[case]["seconds"], b[case]["seconds"]) for a, b in pairs]
        yield ratio_row(f"interpreted {work}", "compiled", times, 0.2)


def reductions(rounds: int) -> Iterator[str]:
    peers = {"numba": "`prange`", "fastmath": "`prange`, fastmath"}
    for real, theirs in product(("float64", "float32"), peers):
        ours, peer = (
            program("python/reduction.py", side, real, TERMS) for side in ("anabranch", theirs)
        )
        peer = with_settings(peer, {"NUMBA_NUM_THREADS": str(THREADS)})
        layers = (more | {"NUMBA_THREADING_LAYER": layer} for layer, more in LAYERS.items())
        peer = fastest(with_settings(peer, layer) for layer in layers)
        times = seconds_of(paired(ours, peer, rounds))
        yield ratio_row(f"sum of 4·10⁶ `{real}`, with its flow", peers[theirs], times, 1)


def interpreter(rounds: int) -> Iterator[str]:
    # Each round starts many interpreters, so fewer have to do.
    for rows in (formulas, kernels, reductions):
        yield from rows((rounds + 1) // 2)
