"""Numbers in a compiled loop have Python's and NumPy's types, values and exceptions."""

import cmath
import itertools
import math
import operator

import anabranch as ab
import numpy as np
import pytest
from beside_python import check, outcome, verdicts

EDGES = {
    bool: [False, True],
    int: [0, -1, 3, 300, -7, 2**40],
    float: [0.0, -0.0, 2.5, -7.0, math.inf, math.nan],
    complex: [0j, 1.5 - 2j],
    np.bool_: [False, True],
    np.int8: [0, -128, 127, -1],
    np.uint8: [0, 3, 255],
    np.int64: [0, -1, 5, -(2**63)],
    np.uint64: [0, 5, 2**63 + 1],
    np.float32: [0.0, 0.1, -3.0, math.nan],
    np.float64: [0.0, 0.1, -math.inf],
}
PAIRS = [
    *itertools.product([int], [int, float, bool, np.uint8, np.int8, np.uint64, np.float32]),
    *[(float, float), (float, np.float32), (np.float64, int), (np.int64, np.uint64), (bool, bool)],
    *[(np.int8, np.uint8), (np.int64, np.int64), (np.bool_, float), (np.uint64, int)],
]


def operate(which, a, b):
    for _ in range(which + 1):
        if which == 0:
            return a + b, a * b
        if which == 1:
            return a < b, a == b, a >= b
        if which == 2:
            return a / b
        if which == 3:
            return a // b, a % b
        if which == 4:
            return min(a, b), max(a, b), a or b, not a
        if which == 5:
            return a - b, abs(a)


@pytest.mark.parametrize("kinds", PAIRS, ids=lambda kinds: "-".join(one.__name__ for one in kinds))
def test_operators(kinds):
    jitted = ab.jit(operate)
    for a, b in itertools.product(*([kind(one) for one in EDGES[kind]] for kind in kinds)):
        for which in range(6):
            assert outcome(jitted, [which, a, b]) == outcome(operate, [which, a, b]), (which, a, b)
    assert verdicts(jitted, 1, *(kind(1) for kind in kinds))[0].startswith("compiled")


def bits(which, a, b):
    while True:
        if which == 0:
            return a & b, a | b, a ^ b, ~a
        if which == 1:
            return a << b
        return a >> b if which == 2 else a**b


@pytest.mark.parametrize(
    "kinds", [(int, int), (np.int8, int), (np.uint64, np.uint8), (int, np.int64)]
)
def test_bits_and_powers_of_integers(kinds):
    jitted = check(bits, 0, *(kind(1) for kind in kinds))
    for a, b, which in itertools.product(
        [0, 1, -1, 2, 3, 100], [0, 1, -2, 5, 62, 63, 70], range(4)
    ):
        given = [
            which,
            *(
                kind(abs(one) if "u" in kind.__name__ else one)
                for kind, one in zip(kinds, (a, b), strict=True)
            ),
        ]
        assert outcome(jitted, given) == outcome(bits, given), given


def stores(array, value):
    for at in range(len(array)):
        array[at] = value


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "?", "f4"])
@pytest.mark.parametrize("kind", [int, float, np.int64, np.float32])
def test_a_store_converts_or_refuses_as_numpy_does(dtype, kind):
    jitted = check(stores, np.zeros(20, dtype), kind(1))
    for value in [*EDGES[kind], 200, -200]:
        if not (dtype == "u1" and kind is np.float32 and not 0 <= value < 256):
            assert outcome(jitted, [np.zeros(20, dtype), kind(value)]) == outcome(
                stores, [np.zeros(20, dtype), kind(value)]
            )


def maths(which, x):
    while True:
        if which == 0:
            return math.sqrt(x)
        if which == 1:
            return math.log(x), math.log10(x)
        if which == 2:
            return math.exp(x), math.erf(x), math.isnan(x), math.atan2(x, 2)
        if which == 3:
            return math.sin(x), math.acos(x)
        if which == 4:
            return int(x), round(x), math.floor(x), math.ceil(x)
        if which == 5:
            return x**2, x**-1, x**1.5
        if which == 6:
            return math.pow(x, 0.5), math.fmod(3, x), math.gamma(x)
        return np.exp(x), np.sqrt(x), np.floor(x), np.clip(x, 0, 1)


@pytest.mark.parametrize("kind", [float, np.float64])
def test_maths_raises_where_pythons_does(kind):
    jitted = check(maths, 0, kind(1))
    for x, which in itertools.product([0.0, 0.5, -2.5, 800.0, 1e200, math.inf, math.nan], range(8)):
        assert outcome(jitted, [which, kind(x)], False) == outcome(
            maths, [which, kind(x)], False
        ), (which, x)


def test_complex_numbers():
    def orbit(c, values):
        z, count = 0j, 0
        while abs(z) < 2 and count < 50:
            z, count = z**2 + c, count + 1
            values[count] = z.conjugate() * values[count - 1] / (1 + 2j) + cmath.exp(1j * z.real)
        return z, count, complex(z.imag, 1), 1j * np.float64(count)

    check(orbit, -0.4 + 0.65j, np.ones(51, complex), is_exact=False)
    check(orbit, np.complex64(0.4 + 0.5j), np.ones(51, "F"), is_exact=False)


def total(x):
    result = 0
    for item in x:
        if item > 2:
            result += item
    return result


@pytest.mark.parametrize(
    "x", [np.ones(9, "f4"), np.full(9, 3, "f4"), np.full(200, 3, "u1"), np.zeros(0)]
)
def test_types_are_not_promoted_where_paths_meet(x):
    check(total, x)


def test_nothing_is_fused_or_reordered_without_fastmath():
    def dot(x, y):
        result = 0.0
        for at in range(len(x)):
            result += x[at] * y[at]
        return result

    x, y = np.random.default_rng(0).normal(size=(2, 1000)) * 1e3
    check(dot, x, y)
    fast = ab.jit(dot, fastmath=True)(x, y)
    assert fast != dot(x, y)
    assert fast == pytest.approx(dot(x, y), rel=1e-12)
    # Only a fused multiply-add keeps what the product's rounding loses.
    pair = np.array([1 + 2.0**-30, 0]), np.array([1 - 2.0**-30, 0])

    def residue(x, y):
        for _ in range(len(x)):
            return x[0] * y[0] - 1

    assert (ab.jit(residue)(*pair), ab.jit(residue, fastmath=True)(*pair)) == (0, -(2.0**-60))


def test_python_takes_over_when_an_integer_outgrows_64_bits():
    def factorials(digits):
        product = 1
        for count in range(1, len(digits)):
            for _ in range(2):
                digits[count] += 1
                product *= count
                if count % 7 == 0:
                    continue
                digits[count] += product % 1009
        else:
            product += 1
        return product, count

    check(factorials, np.zeros(40, int), first="Python took over")


def step(counts, number):
    counts[0] += 1
    return number * number + 1


@pytest.mark.parametrize("start", [30, 2**31])
def test_a_call_that_has_stored_is_not_made_again(start):
    def squares(counts, number):
        while counts[0] < 8:
            number = step(counts, number) + step(counts, 2) * number
        return number

    check(squares, np.zeros(9, int), start, first="Python took over")


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "lshift"])
def test_the_edges_of_64_bits(name, cell):
    sign = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "lshift": "<<"}[name]
    text = (
        f"def edge(a, b):\n    while True:\n        return a {sign} b, -a, abs(a), a + 1, a / 3\n"
    )
    jitted, edges = (
        ab.jit(cell(text)["edge"]),
        [2**63 - 1, -(2**63), 2**62, 2**53 + 1, 3037000500, -1, 1, 2],
    )
    for a, b in itertools.product(edges, [1, 62] if name == "lshift" else edges):
        assert jitted(a, b) == (getattr(operator, name)(a, b), -a, abs(a), a + 1, a / 3)


def test_a_hash_that_is_masked_stays_compiled():
    def hashed(data):
        state = 1
        for item in data:
            state = (state * 6364136223846793005 + int(item)) % 2**48
            state = (state << 30 ^ state) & 0xFFFFFFFFFFFF
        return state

    check(hashed, np.arange(100))


def test_a_variable_may_have_no_value_or_none():
    def last_above(x, limit):
        best = None
        for item in x:
            if item > limit:
                found = item
                best = item if best is None else max(best, item)
            if item < 0:
                best += previous  # noqa: F821
            previous = item  # noqa: F841
        return best, found

    for x in [1.0, 5, -1, 4], [1.0, 2], [-1.0, 5], [1.0, -1]:
        check(last_above, np.array(x * 3), 3)


def bump(x):
    x[0] += 1
    return 3


ONCE = [
    "x[0], y[i**12 % 5] = x[0] + 1, x[0]",
    "x[0], y[i**12 % 5] = x[::-1][3:] + 1",
    "x[0], y[i**12 % 5] = x[1::-1]; x[1] += 1",
    "x[0] = y[i**12 % 5] = x[0] + 1",
    "n = (int(np.add(x, 1, out=x)[0]) * i**12) % 7",
    "x[0] += bump(x) * i**12 % 7",
    "n = ((k := bump(x) + i) + 1) * i**12 + k",
    "if i % 2 and bump(x) > 0 and i**12 > 0: n += 1",
    "if (i % 2 and bump(x) > 0) or i**12 > 5: n += 1",
    "n = (bump(x) if i % 2 else bump(y) + 1) + i**12",
]


@pytest.mark.parametrize("body", ONCE)
def test_a_statement_that_python_finishes_stores_once(body, cell):
    source = f"def f(x, y, n):\n    for i in range(50):\n        {body}\n    return n\n"
    function = cell(source, {"np": np, "bump": bump})["f"]
    check(function, np.arange(5), np.arange(5), 0, first="Python took over")


def test_a_long_takeover_warns():
    @ab.jit
    def grown(count):
        total = 2**62
        for at in range(count):
            total += 2**61 + at
        return total

    with pytest.warns(RuntimeWarning, match="runs in Python.*outgrown 64 bits"):
        assert grown(30_000) == grown.py_func(30_000)
    assert grown.explain(0).endswith(": compiled")


def test_tuples_and_none_are_compared():
    def counted(x):
        previous, count = None, 0
        for at, item in enumerate(x):
            count += (at % 3, item) == (1, 4.0)
            count += (at, 1) in ((2, 1), (3, 1)) or x.shape != (20,)
            if previous != None and item > previous:  # noqa: E711
                count += 10
            if previous:
                count += 100
            previous = item
        return count

    def found(x):
        count = 0
        for item in x:
            count += item in (item, 1)
        return count

    check(counted, np.arange(20.0))
    check(found, np.array([0, np.nan] * 10), first="two NaNs")


def test_powers_of_a_half():
    def roots(x):
        for at in range(len(x)):
            x[at] = x[at, 0] ** 0.5, np.power(x[at, 1], 0.5)

    check(roots, np.array([[-np.inf, -0.0, 4, 9, -1, np.inf]] * 2).T)
