"""Serial loop nests beside `@njit`, kernels with awkward indices, and the time to compile."""

import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from runs import INHERITED, TARGET, Program, duration, line, paired, ratio_row, verdict

from python import program

NESTS = {
    "product_by_dots": "matrix product by dot products, 200²",
    "product_by_rows": "matrix product by rows, 200²",
    "matrix_vector": "matrix times vector, 400²",
    "jacobi": "Jacobi sweep, 300²",
    "seidel": "Gauss-Seidel sweep, 300²",
    "floyd_warshall": "Floyd-Warshall, 200²",
    "cholesky": "Cholesky by dot products, 200²",
    "edit_distance": "edit distance, 500²",
    "histogram": "histogram, 10⁵",
    "running_sum": "running sum, 10⁵",
    "count_and_peak": "count and maximum, 10⁵",
    "insertion_sort": "insertion sort, 2,000",
    "collatz": "Collatz lengths, 10⁴",
}
# The work, the peer and the target.
CASES: dict[str, tuple[str, str, float | None]] = {
    **{name: (f"{work}, one item", "`@njit`", 0.9) for name, work in NESTS.items()},
    "periodic": ("periodic stencil with `%`, 700²", "our interior stencil", 0.67),
    "softmax:32768:128": ("softmax, 32,768 rows of 128", "NumPy", 5),
    "softmax:4096:1024": ("softmax, 4,096 rows of 1,024", "NumPy", 5),
    "softmax:32768:128:in_place": ("softmax, 32,768 rows of 128", "NumPy, in place", None),
    "softmax:4096:1024:in_place": ("softmax, 4,096 rows of 1,024", "NumPy, in place", None),
    "rows:2048": ("matrix times vector, 2048², a row for each item", "`prange`, fastmath", None),
    "vectorize": ("`vectorize` on 100 numbers", "Numba", None),
}
LONG_KERNEL = """
import time, numpy as np, anabranch as ab
@ab.kernel
def terms(y, x):
    i = ab.global_id(0)
    s = 0.0
{terms}
    y[i] = s
started = time.perf_counter()
terms.forall(999)(np.zeros(999, "f"), np.ones(999, "f"))
print(time.perf_counter() - started)
"""


def first_launch(count: int) -> float:
    terms = "\n".join(f"    s += x[i - {k}] * {k}.5" for k in range(1, count + 1))
    with tempfile.TemporaryDirectory() as cache:
        (script := Path(cache) / "terms.py").write_text(LONG_KERNEL.format(terms=terms))
        command, settings = [TARGET / "venv" / "bin" / "python", script], {"ANABRANCH_CACHE": cache}
        ran = subprocess.run(command, env=INHERITED | settings, check=True, stdout=subprocess.PIPE)
    return float(ran.stdout)


def nests(rounds: int) -> Iterator[str]:
    sides: list[Program] = [program("python/nests.py", s, *CASES) for s in ("anabranch", "peer")]
    pairs = paired(*sides, (rounds + 1) // 2)
    for name, (work, peer, target) in CASES.items():
        if not all(math.isclose(a[name]["sum"], b[name]["sum"], rel_tol=1e-4) for a, b in pairs):
            sys.exit(f"error: the results of {work} differ")
        times = [(a[name]["seconds"], b[name]["seconds"]) for a, b in pairs]
        yield ratio_row(work, peer, times, target)
    for count in (25, 100, 400):
        seconds = median(first_launch(count) for _ in range(3))
        judged = (duration(1), verdict(seconds < 1)) if count == 100 else ("", "")
        yield line(
            f"first launch of {count} terms `x[i - k]`", duration(seconds), "", "", "", *judged
        )
