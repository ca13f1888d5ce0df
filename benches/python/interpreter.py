"""Formulas in the block interpreter, or in numexpr.

usage: interpreter.py anabranch|numexpr FORMULA SIZE

Both sides write to an array that exists, and have compiled their formula before the timing.
"""

import json
import math
import sys
from collections.abc import Callable

import anabranch as ab
import numexpr
import numpy as np
from kernel_cases import Array, measure


@ab.kernel
def linear(out: Array, a: Array, b: Array) -> None:
    i = ab.global_id(0)
    out[i] = 2 * a[i] + 3 * b[i]


@ab.kernel
def comparison(out: Array, a: Array, b: Array) -> None:
    i = ab.global_id(0)
    out[i] = a[i] * b[i] - 4.1 * a[i] > 2.5 * b[i]


@ab.kernel
def circular(out: Array, a: Array, b: Array) -> None:
    i = ab.global_id(0)
    out[i] = math.sin(a[i]) ** 2 + math.cos(b[i]) ** 2


FORMULAS = {
    "2*a + 3*b": linear,
    "a*b - 4.1*a > 2.5*b": comparison,
    "sin(a)**2 + cos(b)**2": circular,
}


def evaluator(side: str, formula: str, size: int) -> Callable[..., object]:
    if side == "anabranch":
        return FORMULAS[formula].forall(size).options(device="interpreter")
    # This skips the parsing and the look-ups of `evaluate`.
    compiled = numexpr.NumExpr(formula, [("a", np.float64), ("b", np.float64)])
    return lambda out, a, b: compiled(a, b, out=out, ex_uses_vml=numexpr.use_vml)


side, formula, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
a, b = np.random.default_rng(0).uniform(-10, 10, (2, size))
expected = eval(formula, {"a": a, "b": b, "sin": np.sin, "cos": np.cos})
out = np.zeros_like(expected)
result = measure(evaluator(side, formula, size), (out, a, b))
np.testing.assert_allclose(out, expected, rtol=1e-12, atol=1e-12)
print(json.dumps(result))
