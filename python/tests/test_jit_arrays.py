"""Arrays in a compiled loop: views, statements, temporaries, overlap and errors."""

import random
import threading
from collections import namedtuple

import anabranch as ab
import numpy as np
import pytest
from beside_python import check, outcome, verdicts

RANDOM = np.random.default_rng(1)
EXPRESSIONS = [
    "x.sum(), m.prod(), m.max(), m.min(axis=0), m.sum(1, keepdims=True), k.sum(), (x > 0).any()",
    "m.mean(), m.std(axis=1), k.var(), np.linalg.norm(m, axis=0), x[x > 0].mean(), max(x), sum(k)",
    "x @ x, m @ x, k @ m.T, np.dot(m, m.T), np.outer(x, k), np.add.outer(k, k), np.linalg.norm(x)",
    "x.argmax(), np.argmin(k), k.cumsum(), np.searchsorted(np.arange(9), 4, side='right')",
    "np.where(x > 0, k, 0.5), np.clip(x, 0, 1), k.clip(2, 1000), np.round(x), np.sin(x) ** 2",
    "np.hstack((x, k)), np.vstack([m, x]), np.stack((x, x), axis=1), np.triu(m, 1), np.flip(m)",
    "np.zeros((i, 2), 'i4'), np.full_like(k, i), np.eye(3), np.arange(i, 9, 2), k // 3, x[[1, -1]]",
    "m.reshape(-1, 2)[i], m.ravel()[::5], m.T.flatten(), m[None, ..., i], m[k % 6, 1:3], m.shape",
    "(x * 1j + k).real.sum(), abs(x * 1j), np.count_nonzero(k), m.size, x.astype(k.dtype)",
    "np.ptp(x), np.diff(k), np.diff(x > 0), np.roll(x, i - 7), np.sort(x), np.median(x[: i + 1])",
    "np.nansum(x / (x > 0) * 0), np.nanmean(x), m.std(ddof=1), np.array_equal(x, m[i])",
    "np.roll(x * 1j, 2), (x + 1j).cumsum(), np.diff(x * 1j + k), np.outer(x * 1j, k)",
    "np.cross(x[:3], x[3:6]), np.array([[i, 2.5]]), np.concatenate((m, m[:i])), x[i].item()",
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_numpys_functions(text, cell):
    source = f"def f(x, m, k):\n    for i in range(len(m)):\n        y = {text}\n    return y\n"
    given = RANDOM.normal(size=20), RANDOM.normal(size=(6, 20)), RANDOM.integers(0, 9, 20, "i2")
    check(cell(source, {"np": np})["f"], *given, is_exact=False)


def test_a_nan_wins_an_extreme():
    def extremes(x):
        for _ in range(len(x)):
            return x.max(), x.min(), x.argmax(), max(x)

    for at in 0, 37, 99:
        check(extremes, np.where(np.arange(100) == at, np.nan, np.arange(100.0)))


def test_arrays_that_a_turn_makes_are_kept_for_the_next():
    def runge_kutta(state, steps):
        before = state
        for _ in range(steps):
            first = np.array([state[1], -state[0]])
            middle = state + 0.05 * first
            before, state = state, state + 0.1 * np.array([middle[1], -middle[0]])
        return before, state, state[::-1]

    jitted = check(runge_kutta, np.array([1.0, 0.0]), 50)
    start = np.array([1.0, 0.0])
    assert jitted(start, 0)[0] is start
    _, state, backwards = jitted(start, 7)
    assert np.shares_memory(state, backwards)


@pytest.mark.parametrize("steps", [4, 5])
def test_swapped_arrays_are_the_callers_own(steps):
    def smooth(old, new, steps):
        for _ in range(steps):
            for at in range(1, len(old) - 1):
                new[at] = (old[at - 1] + old[at + 1]) / 2
            old, new = new, old
        return old

    arrays = RANDOM.random(40), RANDOM.random(40)
    assert check(smooth, *arrays, steps)(*arrays, steps) is arrays[steps % 2]


def shift(target, source):
    for at in range(len(target)):
        target[at] = source[at] + 1


def smear(target, source):
    for _ in range(len(target) // 30):
        target[1:] += source[:-1]


@pytest.mark.parametrize("function", [shift, smear])
def test_arguments_that_overlap(function):
    jitted = ab.jit(function)
    views = [
        lambda a: (a[:90], a[100:190]),
        lambda a: (a[1:91], a[:90]),
        lambda a: (a[:90], a[3:93]),
        lambda a: (a, a),
        lambda a: (a, a[::-1]),
        lambda a: (a[::2], a[1::2]),
        lambda a: (a[:90], a.view("i8")[1:91]),
        lambda a: (np.lib.stride_tricks.as_strided(a, [90], [0]), a[100:190]),
    ]
    for view in views[: 7 + (function is shift)]:
        results = [np.arange(200.0), np.arange(200.0)]
        jitted(*view(results[0]))
        function(*view(results[1]))
        assert results[0].tolist() == results[1].tolist()


def gathers(out, x, places):
    for at in range(len(out)):
        out[at] = x[places[at]] * 2 + 1


def two_stores(out, x, places):
    for at in range(len(out)):
        out[at] = 1
        x[places[at]] += 1


def accumulates(out, x, places):
    for at in range(len(places)):
        out[0] += 1
        out[1] += x[places[at]]


def statement(out, x, places):
    for turn in range(len(out) // 40):
        out[:] = x[places] + turn


def runs_off_the_end(out, x, places):
    for at in range(len(out) + 3):
        out[at] = at * 0.5


@pytest.mark.parametrize(
    "function", [gathers, two_stores, accumulates, statement, runs_off_the_end]
)
@pytest.mark.parametrize("bad", [200, -201])
def test_an_index_out_of_range_leaves_what_python_leaves(function, bad):
    places = np.arange(100) - 3
    places[53] = bad
    check(function, np.zeros(100), np.arange(200.0), places)


def inverse(number):
    return 1 // number


def test_an_error_has_the_lines_of_its_calls():
    def inverses(out):
        for at in range(len(out)):
            out[at] = inverse(30 - at)

    check(inverses, np.ones(50, int))
    with pytest.raises(ZeroDivisionError) as caught:
        ab.jit(inverses)(np.ones(50, int))
    assert [entry.name for entry in caught.traceback[-2:]] == ["inverses", "inverse"]
    assert "inverse(30 - at)" in str(caught.traceback[-2].statement)


class Unstable(Exception):
    pass


def guarded(out, at):
    out[at] = at
    if at == 21:
        raise Unstable(f"at {at}, with {out[at - 1 : at + 1]}")
    return at


def test_raise_and_assert_and_shapes_that_differ():
    def raises(out):
        for at in range(len(out)):
            out[0] += guarded(out, at)

    def asserts(out):
        for at in range(len(out)):
            out[at] = at
            assert at < 17, at

    def mismatch(out):
        for at in range(len(out)):
            out[at : at + 9] += out[:9]

    def broadcasts(out):
        for at in range(5, len(out)):
            out[:2] += out[at : at + 2] + 1

    for function in raises, mismatch:
        check(function, np.zeros(40))
    check(broadcasts, np.zeros(40), first="Python took over")
    with pytest.raises(AssertionError, match="17"):
        ab.jit(asserts)(out := np.zeros(40))
    assert out.tolist() == [*range(18), *[0] * 22]


def test_a_read_only_array_is_not_written():
    jitted = check(shift, np.zeros(30), np.ones(30))
    frozen = np.zeros(30)
    frozen.flags.writeable = False
    assert outcome(jitted, [frozen, np.ones(30)]) == outcome(shift, [frozen, np.ones(30)])
    assert outcome(jitted, [np.zeros(30), frozen]) == outcome(shift, [np.zeros(30), frozen])


def test_empty_arrays_are_not_touched():
    def scaled(out, factors):
        for at in range(len(out)):
            out[at] += factors[5, 2]

    check(scaled, np.zeros(0), np.zeros((0, 0)))
    check(scaled, np.zeros(30), np.zeros((0, 0)))


Spring = namedtuple("Spring", "stiffness length")


class Chain:
    def __init__(self):
        self.places, self.spring, self.settings = (
            np.arange(30.0) ** 2,
            Spring(2.0, 1.5),
            {"step": 0.1},
        )

    def pull(self, gap):
        return self.spring.stiffness * (gap - self.spring.length)

    @ab.jit
    def relax(self):
        for at in range(1, len(self.places)):
            self.places[at] -= self.settings["step"] * self.pull(
                self.places[at] - self.places[at - 1]
            )


def test_attributes_methods_and_named_tuples():
    ours, theirs = Chain(), Chain()
    for step in 0.1, 1:
        ours.settings["step"] = theirs.settings["step"] = step
        ours.relax()
        Chain.relax.py_func(theirs)
        assert ours.places.tolist() == theirs.places.tolist()
    assert verdicts(Chain.relax, ours) == ["compiled"]


def test_appending_to_lists():
    def primes(limit, found):
        gaps, last = [], 2
        for number in range(3, limit):
            for divisor in range(2, 3 + number // 2):
                if number % divisor == 0 and divisor < number:
                    break
            else:
                found.append(number)
                gaps.append((number - last, 1 / (53 - number)))
                last = number
        return gaps

    check(primes, 50, [2])
    check(primes, 60, [2])


def test_random_numbers_are_those_of_the_global_generators():
    def draws(out):
        for row in out:
            row[0], row[1], row[2] = random.random(), random.uniform(2, 5), random.gauss(1, 2)
            row[3], row[4], row[5] = (
                random.randint(1, 6),
                np.random.rand(),
                np.random.randint(3, 12),
            )
            row[6], row[7] = np.random.normal(1, 3), np.random.uniform(-1, 1)
            row[8], row[9] = np.random.exponential(2), random.expovariate(3)
        return random.gauss(0, 1), random.random(), np.random.randn(), np.random.random()

    results = []
    for function in draws, ab.jit(draws):
        random.seed(5)
        np.random.seed(6)
        results.append(outcome(function, [np.zeros((201, 10))], is_exact=False))
    assert results[0] == results[1]
    assert verdicts(function, np.zeros((201, 10))) == ["compiled"]


@pytest.mark.parametrize("count", [0, 1, 2, 50, 999])
def test_sorting_puts_nans_last(count):
    def ordered(rows):
        middle = None
        for row in rows:
            middle = np.median(row)
            row.sort()
        return middle

    rows = RANDOM.normal(size=(20, count))
    rows[::3, ::7] = np.nan
    for given in rows, rows[:-1]:
        check(ordered, given, first="compiled" if count < 999 else "launched as arrays")


@pytest.mark.parametrize(
    "text",
    [
        "m.T * 2, (m.T * 2).ravel()",
        "m.T + m.T[0]",
        "m.T + m.T.copy()",
        "np.copy(m.T), m.T.copy()",
        "np.ones_like(m.T)",
        "m.T.astype('f4'), np.hstack((m.T, m.T))",
    ],
)
@pytest.mark.parametrize("shape", [(2, 3), (20, 30), (5, 6, 7)])
def test_a_new_array_has_the_order_that_numpy_gives_it(text, shape, cell):
    source = f"def f(m):\n    for i in range(20):\n        y = {text},\n    return y\n"
    function = cell(source, {"np": np})["f"]
    for given in np.ones(shape), np.ones(shape, order="F"):
        found = check(function, given)(given)
        assert [one.strides for one in found] == [one.strides for one in function(given)]


def test_an_empty_array_is_not_read_before_a_loop_with_no_turns():
    def scale(table, x, count, column):
        for at in range(count):
            x[at] = x[at] * table[0, column]

    table = np.empty((1, 10**8))[:0]
    assert ab.jit(scale)(table, np.ones(100), 0, 10**8 - 1) is None


def test_updates_that_numpy_refuses():
    def masked(x):
        for _ in range(20):
            x[x > 2] += 1.5

    def of_a_tuple(rows):
        for _ in range(20):
            rows[0] += 1

    check(masked, np.arange(6), first="does not suit")
    check(of_a_tuple, (np.ones(3),), first="item of a `tuple`")


def test_a_list_keeps_its_identity():
    def best_row(rows):
        best = rows[0]
        for row in rows:
            if row[0] > best[0]:
                best = row
        best[1] = -1

    def pair(x):
        for at in range(len(x)):
            if x[at] > 3:
                return [at, x[at]]
        return None

    check(best_row, [[1, 0], [5, 0], [2, 0]], first="a list that it chooses")
    check(pair, np.arange(20))


def test_lists_that_are_large_or_keep_changing_take_few_translations():
    def first_row(rows):
        total = 0.0
        for row in rows:
            total += row[0]
        return total

    check(first_row, [[1.0] * 60] * 60, first="left in Python")
    jitted = ab.jit(first_row)
    assert [jitted([(1.0,)] * count) for count in range(40)] == list(range(40))
    assert len(jitted._made.loops[0].versions) == 9
    assert verdicts(jitted, [(1.0,)] * 3) == ["compiled"]


def test_threads_draw_different_numbers():
    @ab.jit
    def draw(out):
        for at in range(len(out)):
            out[at] = np.random.random()

    draw(np.zeros(100))
    outs = np.zeros((4, 10**6))
    threads = [threading.Thread(target=draw, args=(out,)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(np.unique(outs[:, :100])) == 400
