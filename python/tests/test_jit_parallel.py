"""`prange`: reductions, temporaries, races and errors."""

import math

import anabranch as ab
import numpy as np
import pytest
from anabranch import prange
from beside_python import check, verdicts

X = np.random.default_rng(2).normal(size=20_000)


def reductions(x):
    total, product, count, low, high, peak = 0, 1.0, 0, np.inf, -1, np.float32(0)
    for at in prange(len(x)):
        total = total + x[at] - 1
        product *= 1 + x[at] / 1000
        if x[at] > 1:
            count += 1
        low = np.minimum(low, x[at])
        high = max(x[at], high)
        if abs(x[at]) > peak:
            peak = abs(x[at])
    return total, product, count, low, high, peak


@pytest.mark.parametrize("x", [X, X[:5], X[:0], (X * 3).astype("i2")])
def test_reductions_are_found_and_keep_their_types(x):
    check(reductions, x, is_exact=False, first="parallel")


def test_reductions_have_the_same_bits_on_any_number_of_threads():
    results = set()
    try:
        for threads in 1, 2, 7:
            ab.configure(threads=threads)
            results |= {repr(ab.jit(reductions)(X)) for _ in range(5)}
    finally:
        ab.configure()
    assert len(results) == 1


def test_numbas_prange_and_keywords():
    numba = pytest.importorskip("numba", reason="skipped: Numba's prange")

    def doubled(x):
        for at in numba.prange(len(x) - 1, -1, -3):
            x[at] *= 2

    options = {"parallel": True, "cache": True, "nogil": True, "error_model": "numpy"}
    check(doubled, X, first="parallel", **options)
    check(doubled, X, parallel=False)
    for signature in "void(f8[:])", numba.void(numba.float64[:]), ["void(f8[:])"]:
        assert verdicts(ab.jit(signature, fastmath={"reassoc"})(doubled), X) == ["parallel"]
    with pytest.raises(ab.ArgumentError, match="paralel"):
        ab.jit(paralel=True)


def test_a_turn_has_its_own_arrays():
    def medians(x, width):
        out = np.zeros((len(x) - width, 3))
        for at in prange(len(out)):
            ranks, sums = np.zeros(width, np.int32), np.zeros(3)
            for a in range(width):
                ranks[a] = (x[at : at + width] < x[at + a]).sum()
                sums[a % 3] += ranks[a]
            out[at] = sums * np.array([1, 2, x[at]])
        return out

    check(medians, X[:3000], 11, first="parallel")


def test_a_loop_around_a_parallel_one_stays_in_python():
    def sweeps(old, new):
        for _ in range(20):
            for row in prange(1, len(old) - 1):
                for column in prange(old.shape[1]):
                    new[row, column] = old[row - 1, column] + old[row + 1, column - 1]
            old, new = new, old

    jitted = check(
        sweeps, X.reshape(100, -1), X.reshape(100, -1) * 2, first="launches the parallel"
    )
    assert verdicts(jitted, np.ones((50, 50)), np.ones((50, 50)))[1] == "parallel"


RACES = [
    "y[0] += x[i]",
    "y[n] = x[i]",
    "y[:3] += x[i]",
    "y[i // 2] = x[i]",
    "y[i % 4] += x[i]",
    "y[i] = 1; y[i + 1] = 2",
    "m[2, :] = x[i]",
    "for j in range(n): y[j] += x[i]",
    "y[i * n : i * n + 20] += x[i]",
    "for j in range(n + 1): y[i * n + j] += x[i]",
    "for j in range(i * n, i * n + 20): y[j] = i",
]
IN_ORDER = [
    "y[i + 1] = y[i] + x[i]",
    "y[k[i]] += x[i]",
    "y += x[i]",
    "y[i : i + 2] += x[i]",
    "if x[i] > 0: y[0] += 1",
    "for j in range(i): y[j] += 1",
    "y[i] = y[k[i]] + 1",
    "n = n * 2 % 7 + 1; y[i] = n",
    "n += 1; y[i] = n",
    "if x[i] > 2: break",
    "for j in range(9):\n            if i != j: continue\n            y[j] = i",
    "y[i] = x[:i].sum() * 0; x[i] = 1",
]
PARALLEL = [
    "y[i] += x[i]",
    "y[2 * i] = 1; y[2 * i + 1] = y[2 * i] + 1",
    "y[(i + n) % len(x)] = x[i]",
    "y[3 * i : 3 * i + 3] = x[i]",
    "for j in range(i * n, (i + 1) * n): y[j] += i",
    "y[i * n : (i + 1) * n] += x[i]",
    "y[i * n : i * n + 2] += x[i]",
    "for j in range(0, 2 * len(x), len(x)): y[i * (n - 2) + j] += 1",
    "m[i, k[i] % 5] += 1",
    "m[i // 8, i % 8] = i",
    "y[k[i] * 0 + i] = 1",
]


def looped(cell, body):
    text = f"def f(x, y, m, k, n):\n    for i in prange(len(x)):\n        {body}\n"
    given = X[:600].copy(), np.zeros(2000), np.zeros((600, 20)), np.arange(600) % 50, 3
    return cell(text, {"prange": prange})["f"], given


@pytest.mark.parametrize("body", RACES)
def test_turns_that_surely_store_to_one_element_are_an_error(body, cell):
    function, (x, *others) = looped(cell, body)
    with pytest.raises(ab.KernelError, match=":3: several turns"):
        ab.jit(function)(x, *others)
    check(function, x[:1], *others, first=None)


@pytest.mark.parametrize("body", IN_ORDER)
def test_turns_that_may_depend_on_each_other_run_in_order(body, cell):
    function, given = looped(cell, body)
    check(function, *given, first="not parallel because")


@pytest.mark.parametrize("body", PARALLEL)
def test_other_turns_run_in_parallel(body, cell):
    function, given = looped(cell, body)
    check(function, *given, first="parallel")


def test_arguments_that_overlap_run_in_order():
    def shifted(target, source):
        for at in prange(len(target)):
            target[at] = source[at] + 1

    whole = np.zeros(5000)
    ab.jit(shifted)(whole[1:], whole[:-1])
    assert whole.tolist() == list(range(5000))


def test_errors_are_pythons():
    def roots(x, places):
        total = 0.0
        for at in prange(len(places)):
            if places[at] == 5:
                raise LookupError(f"five at {at}")
            total += math.sqrt(x[places[at]])
        return total

    jitted, x = ab.jit(roots), np.array([1.0, 4, -1, 0, 0, 0])
    for bad, error, text in (
        (2, ValueError, "math|expected"),
        (9, IndexError, "index 9 is"),
        (5, LookupError, "five at 7001"),
    ):
        places = np.zeros(20_000, int)
        places[7001] = bad
        with pytest.raises(error, match=text):
            jitted(x, places)
    assert jitted(x, np.ones(20_000, int)) == 40_000


def test_python_finishes_a_chunk_that_meets_something_rare():
    def powers(x):
        total = 0.0
        for at in prange(len(x)):
            total += abs(float(x[at]) ** 0.5)
            x[at] += 1
        return total

    x = np.abs(X)
    x[[77, 15_000]] = -4
    check(powers, x, is_exact=False, first="Python took over")


def test_an_integer_that_outgrows_64_bits():
    def cubes(count):
        total = 0
        for at in prange(count):
            total += (at * 2**20) ** 3
        return total

    def updates(x):
        for at in prange(len(x)):
            x[at] += (at * 2**20) ** 3 % 7

    check(cubes, 3000, first="Python took over")
    with pytest.raises(OverflowError, match="outgrown 64 bits"):
        ab.jit(updates)(np.zeros(3000))


def test_a_sum_of_narrow_integers_wraps_where_it_does_in_order():
    def plain(x):
        total = 0
        for at in prange(len(x)):
            total += x[at]
        return total

    def mixed(x):
        total = 1000
        for at in prange(len(x)):
            total -= 1
            total += x[at]
        return total

    def sometimes(x):
        total = 0
        for at in prange(len(x)):
            total += 1 if at % 1000 else x[at]
        return total

    check(sometimes, np.ones(3000, "u1"), first="not parallel because `total`")
    check(plain, np.full(3000, 200, "u1"), first="parallel")
    check(mixed, np.ones(3000, "u4"), first="not parallel because `total`")


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ("i + 1, n", "parallel"),
        ("i, n", "parallel"),
        ("i + 1", "parallel"),
        ("max(i - 1, 0), n", "not parallel"),
    ],
)
def test_a_symmetric_matrix_is_filled_in_parallel(columns, first, cell):
    source = (
        f"def f(d, n):\n    for i in prange(n):\n        for j in range({columns}):\n"
        "            d[i, j] = i * j\n            d[j, i] = d[i, j]\n"
    )
    check(cell(source, {"prange": prange})["f"], np.zeros((99, 99)), 99, first=first)


def test_reductions_in_one_assignment():
    def ends(x):
        low, high = np.inf, -np.inf
        for at in prange(len(x)):
            low, high = min(low, x[at]), max(high, x[at])
        return low, high

    def crossed(x):
        low, high = 0.0, 0.0
        for at in prange(len(x)):
            low, high = min(low, x[at]), max(high, x[at] - low)
        return low, high

    check(ends, X, first="parallel")
    check(crossed, X, first="not parallel")
