"""A decorated function and the program around it: globals, other code, warnings and signals."""

import collections
import contextlib
import functools
import gc
import pickle
import signal
import threading
import time
import types
import warnings
import weakref

import anabranch as ab
import anabranch.numpy as lazy
import numpy as np
import pytest
from beside_python import check, shown, verdicts

LARGE = 50_000
COUNT, SCALE, TABLE = 20, 2.0, np.arange(100.0)


def twice(x):
    return 2 * x


def weighted():
    total = 0
    for at in range(COUNT):
        total += twice(SCALE) * TABLE[at]
    return total


def test_changed_globals_are_seen(monkeypatch):
    jitted = check(weighted)
    changes = [
        ("COUNT", 30),
        ("COUNT", 40),
        ("SCALE", 3),
        ("TABLE", np.ones(50, "f4")),
        ("twice", lambda x: x + 1),
        ("range", lambda n: [1, 2]),
    ]
    for name, value in changes:
        monkeypatch.setitem(globals(), name, value)
        assert repr(jitted()) == repr(weighted())
    TABLE[1] = 7
    assert jitted() == weighted()


def test_closures_defaults_and_nested_functions():
    def outer(x, power=2):
        def term(at, shift=offset):
            return x[at] ** power + shift

        total = 0.0
        for at in range(len(x)):
            total += term(at) + cube(x[at])
        return total

    offset, cube = 0.5, ab.jit(lambda y: y * y * y)
    jitted = check(outer, np.arange(30))
    offset = 4
    assert jitted(np.arange(30), power=3) == outer(np.arange(30), power=3)


def test_large_statements_are_launched_and_small_ones_compiled():
    def heat(u):
        for _ in range(20):
            u[1:-1] = (u[:-2] + u[2:]) / 2

    jitted = check(heat, np.arange(100.0) ** 2)
    before = ab.counters()["launches"]
    check(heat, np.arange(4.0 * LARGE) ** 2, first="launched as arrays")
    assert ab.counters()["launches"] > before
    assert [verdicts(jitted, np.ones(n)) for n in (100, 10**6, 90)] == [
        ["compiled"],
        ["launched as arrays"],
        ["compiled"],
    ]


def test_statements_outside_loops_are_fused():
    formula, x = ab.jit(lambda x: np.sqrt(x * x + 1) - 2 * x), np.ones(LARGE)
    before = ab.counters()["launches"]
    assert type(formula(x)) is np.ndarray
    assert ab.counters()["launches"] == before + 1
    assert type(formula(lazy.ones(LARGE))) is lazy.ndarray


def test_what_leaves_the_function_is_numpys():
    @ab.jit
    def spread(x, holder, seen):
        global STORED
        y = x + 1
        holder.array = STORED = y
        holder.array += 1
        holder.table["key"] = y * 2
        seen.append(y[1:])
        seen.extend([type(y), isinstance(y, np.ndarray)])
        y += 1
        return x, x[::2], {"y": y}, [row for row in y.reshape(2, -1)]

    x, holder, seen = np.zeros(LARGE), types.SimpleNamespace(table={}), []
    same, view, named, rows = spread(x, holder, seen)
    arrays = [view, named["y"], rows[0], holder.array, holder.table["key"], seen[0], STORED]
    assert {type(one) for one in arrays} == {np.ndarray}
    assert [one[0] for one in arrays] == [0, 3, 3, 3, 4, 3, 3]
    assert same is x and view.base is x
    assert seen[1:] == [np.ndarray, True]


class Watcher:
    def __init__(self, array):
        self._array = array

    @property
    def first(self):
        return self._array[0]


def test_every_way_to_an_argument_sees_its_changes(monkeypatch):
    def looks(x, others, peek, watcher):
        seen = []
        x += 1
        seen.append(TABLE[0])
        x += 1
        seen.append(others[0][0])
        x += 1
        seen.append(peek())
        x += 1
        seen.append(np.sum(others))
        x += 1
        seen.append(f"{others}")
        x += 1
        others[0][1] = -1
        if watcher:
            x += 1
            seen.append(watcher.first)
        return seen, x[:4].tolist()

    for watches in False, True:
        results = []
        for function in looks, ab.jit(looks):
            monkeypatch.setitem(globals(), "TABLE", x := np.zeros(LARGE))
            results.append(
                function(x, [x[2:]], functools.partial(x.item, 0), watches and Watcher(x))
            )
        assert results[0] == results[1]


def test_arguments_have_their_values_after_an_exception():
    @ab.jit
    def fails(x):
        x += 1
        x.shape = (2, -1)
        raise KeyError

    with pytest.raises(KeyError):
        fails(x := np.zeros(LARGE))
    assert x.shape == (2, LARGE // 2) and (x == 1).all()


def test_other_code_gets_numpys_arrays_from_callbacks():
    @ab.jit
    def applied(x):
        doubled = x * 2
        return list(map(type, functools.reduce(lambda so_far, _: (doubled + 1,), [0], ())))

    assert applied(np.zeros(LARGE)) == [np.ndarray]


def test_a_handler_sees_the_loops_variables():
    def searched(x):
        count = 0
        with contextlib.suppress(IndexError):
            while x[count] >= 0:
                count += 1
        try:
            for at in range(len(x) + 1):
                x[at] = 5
        except IndexError:
            return count

    jitted = check(searched, np.zeros(30), first="needed after an exception")
    assert verdicts(jitted, np.zeros(30))[1] == "compiled"


def test_what_may_be_read_after_an_exception_keeps_its_loop_in_python():
    block, kept = contextlib.suppress, []

    def swallowed(x):
        count = 0
        with block(IndexError):
            while True:
                x[count] = 1
                count += 1
        return count

    def watched(x):
        count = 0
        kept.append(lambda: count)
        for at in range(100):
            x[at] = 1
            count += 1

    def unrelated(x):
        at = 0
        order = sorted(range(3), key=lambda one: x[at] - one)
        with np.errstate(all="ignore"):
            for at in range(len(x)):
                x[at] = at
        return order, at

    for function in swallowed, watched:
        check(function, np.zeros(7), first="`count` may be needed")
    assert [one() for one in kept] == [7, 7]
    check(unrelated, np.zeros(30))


def test_a_version_serves_only_the_objects_that_it_was_made_for(cell):
    def clipped(x, limits):
        for at in range(len(x)):
            x[at] = min(x[at], limits.max)

    def table(outer, x):
        total = 0
        for _ in range(20):
            total += outer(x, x).sum()
        return total

    jitted = ab.jit(clipped)
    for limits in map(np.iinfo, "bh"):
        jitted(x := np.full(20, 10**6), limits)
        assert (x == limits.max).all()
    assert verdicts(jitted, x, limits) == ["compiled"]
    jitted = ab.jit(table)
    for outer in np.add.outer, np.multiply.outer:
        assert jitted(outer, np.arange(6)) == table(outer, np.arange(6))
    names = cell("def scaled(x): return x * SCALE\n", {"SCALE": 2, "__name__": "numpy_helpers"})
    source = "def f():\n    s = 0\n    for i in range(20):\n        s += scaled(i)\n    return s\n"
    jitted = check(cell(source, {"scaled": names["scaled"]})["f"])
    names["SCALE"] = 3
    assert jitted() == 570


def test_a_nonlocal_variable_is_not_the_global_of_its_name():
    def outer():
        SCALE = 1

        def inner():
            nonlocal SCALE
            total = 0
            for _ in range(20):
                total += SCALE
            SCALE = total

        inner()
        return SCALE

    assert check(outer)() == 20


def test_what_a_flag_rules_out_or_what_ends_the_loop_need_not_be_compiled(capsys):
    def halved(x, verbose):
        for step in range(100):
            x /= 2
            if verbose:
                print(step)
            if x[0] < 1:
                print(f"done after {step}")
                break
        return step

    for quiet in False, np.False_, 0, None:
        check(halved, np.full(3, 1e300), quiet)
    check(halved, np.full(3, 9.0), False, first="Python took over")
    assert capsys.readouterr().out == "done after 3\n" * 2
    check(halved, np.full(3, 9.0), True, first="calls `print`")


def test_an_exit_that_python_runs_sees_what_it_should(monkeypatch):
    def cleared(x):
        count = 0

        def clear():
            nonlocal count
            count = -1

        for item in x:
            if item > 30:
                clear()
                break
        return count

    def noted(items, debug):
        global COUNT
        for item in items:
            if debug:
                COUNT += 1
            if item > 2:
                COUNT = str(item)
                return item, items
        return None

    check(cleared, np.arange(50), first="left in Python")
    monkeypatch.setitem(globals(), "COUNT", 0)
    jitted, items = check(noted, [1, 2, 3], False, first="Python took over"), [1, 2, 4]
    assert jitted(items, False)[1] is items
    assert COUNT == "4"


def test_what_is_called_is_not_kept_and_not_outdated():
    class Model:
        def energy(self):
            return 1

    def given(value=1):
        return value

    @ab.jit
    def calls():
        model = Model()
        watched, first = weakref.ref(model), model.energy() + given()
        model, given.__defaults__ = None, (2,)
        return watched(), first, given()

    assert calls() == (None, 2, 2)


def test_a_read_only_flag_holds_inside_and_outside():
    @ab.jit
    def locked(x):
        x.flags.writeable = False
        x[0] = 7

    with pytest.raises(ValueError, match="read-only"):
        locked(x := np.zeros(3))
    assert not x.flags.writeable


def test_refusals_do_not_keep_other_calls_from_being_compiled():
    jitted = ab.jit(summed.py_func)
    for kind in bytes, bytearray, set, frozenset, iter, reversed, collections.deque, dict.fromkeys:
        assert jitted(kind([1, 2])) == 3
    assert verdicts(jitted, np.ones(50)) == ["compiled"]


PYTHON = [
    "return [x for x in sorted([1, 2], key=lambda v: -v)]",
    "def g(x: Undefined) -> Undefined:\n        'Doc.'\n    return g.__doc__",
    "match {np.pi: a}:\n        case {np.pi: np.ndarray() as b}: return b + 1",
    "return a.__class__ is np.ndarray, a.flags.c_contiguous",
    "return list(zip(a[:, :2], a[:, 2:4])), dict(enumerate(a[:, :2]))",
    "b = np.zeros(3); items = [b]; return items[0] is b, items.index(b)",
    "a += 1; b = np.zeros_like(a); b[:] = rows; return b[0, 0], (b + rows)[0, 0]",
    "text = '%s'; a += 1; return text % rows, f'{rows}'",
    "items = [5.0, rows[0][0, ...]]; a += 1; return np.zeros(2) + items",
    "a.flags.writeable = False; return a.flags.writeable, [a][0].flags.writeable",
    "for _ in range(20):\n        b = c = rows[0][:30] + 1\n    return b is c",
    "a += 1; return max(zip(*rows)), max(rows, key=np.sum)[0]",
    "pairs = zip(*rows); a += 1; return next(pairs)",
    "return np.ones((9000, 0)) @ np.ones((0, 3))",
    "return [np.zeros(2) + at for at in range(1000)]",
]


@pytest.mark.parametrize("body", PYTHON)
def test_python_means_what_it_always_does(body, cell):
    source = f"from __future__ import annotations\ndef f(a, rows):\n    {body}\n"
    function, results = cell(source, {"np": np})["f"], []
    for one in function, ab.jit(function):
        whole = np.zeros((2, LARGE))
        results.append(shown(one(whole, list(whole))))
    assert results[0] == results[1]


def test_explain_says_why_python_has_run_a_loop():
    def doubled(x, unused=None):
        return [2 * item for item in x]

    with np.errstate(all="raise"):
        assert "`np.errstate` asks" in summed.explain(np.ones(9))
    assert "whose dtype" in summed.explain(np.ones(9, object))
    assert ab.jit(doubled).explain([1]).endswith("it is a comprehension")
    with pytest.raises(ab.ArgumentError, match="cannot copy"):
        ab.jit(doubled).explain([1], threading.Lock())


def test_errstate_is_obeyed():
    @ab.jit
    def inverses(x):
        with np.errstate(divide="raise"):
            for at in range(len(x)):
                x[at] = 1 / x[at]

    with pytest.raises(FloatingPointError):
        inverses(np.arange(30.0))


def mixed(x, names):
    for name in sorted(names):
        for at in range(len(x)):
            x[at] += len(name)
    for at in ab.prange(len(x)):
        while x[at] > 1:
            x[at] /= 2
    for _ in range(len(x) // 100):
        for _ in range(3):
            print(x)


def test_explain_lists_each_loop_and_changes_nothing():
    x, first = np.ones(30), mixed.__code__.co_firstlineno
    lines = ab.jit(mixed).explain(x, {"ab"}).splitlines()
    because = "left in Python because it"
    assert [line.split(": ", 2)[1:] for line in lines] == [
        ["for name in sorted(names)", f"{because} calls `sorted` (line {first + 1})"],
        [
            "for at in range(len(x))",
            f"{because} takes the length of an object of type `str` (line {first + 3})",
        ],
        ["for at in ab.prange(len(x))", "parallel"],
        ["while x[at] > 1", f"compiled, inside the loop of line {first + 4}"],
        ["for _ in range(len(x) // 100)", f"{because} calls `print` (line {first + 9})"],
        ["for _ in range(3)", "not reached"],
    ]
    assert lines[0].startswith(f"{__file__}:{first + 1}: ")
    assert (x == 1).all()


def test_a_hot_loop_in_python_warns_once():
    @ab.jit
    def counted(count):
        seen = {}
        for at in range(count):
            seen[at % 7] = at
        return seen

    counted(100)
    with pytest.warns(
        RuntimeWarning, match="runs in Python.* item of an object of type `dict`"
    ) as caught:
        counted(50_000)
        counted(50_000)
    assert [(one.filename, one.lineno) for one in caught] == [
        (__file__, counted.py_func.__code__.co_firstlineno + 3)
    ]


def test_no_function_is_refused():
    def generator(count):
        yield from range(count)

    def recursive(count):
        return sum(again(one) for one in range(count)) + 1

    again = ab.jit(recursive)
    assert again(5) == 32
    for function, why in (
        (generator, "generator"),
        (eval(compile("adbmal"[::-1] + " n: range(n)", "<gone>", "eval")), "cannot be found"),
    ):
        with pytest.warns(RuntimeWarning, match=f"plain Python, because .*{why}"):
            assert list(ab.jit(function)(3)) == [0, 1, 2]


decorated = ab.jit(twice)


@ab.jit
def summed(x):
    total = 0.0
    for item in x:
        total += item
    return total


def test_pickling_and_threads():
    assert pickle.loads(pickle.dumps(summed)) is summed
    assert pickle.loads(pickle.dumps(decorated))(4) == 8
    results = {}
    threads = [
        threading.Thread(target=lambda n=n: results.update({n: summed(np.ones(n))}))
        for n in range(1, 9)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: n for n in range(1, 9)}


def test_no_argument_is_kept():
    class Holder:
        array = None

    def uses(x, holder):
        for at in range(len(x)):
            x[at] += holder.array[at]
        return x * 2

    x, holder = np.ones(LARGE), Holder()
    holder.array = np.ones(LARGE)
    watched = [weakref.ref(one) for one in (x, holder, holder.array)]
    jitted = ab.jit(uses)
    jitted(x, holder)
    del x, holder
    gc.collect()
    assert [one() for one in watched] == [None] * 3


def test_a_kernel_can_call_it():
    @ab.kernel
    def doubles(x):
        x[ab.global_id(0)] = decorated(x[ab.global_id(0)])

    doubles.forall(3)(x := np.ones(3))
    assert x.tolist() == [2] * 3


@pytest.mark.parametrize("loop", ["range", "ab.prange"])
def test_ctrl_c_ends_an_endless_loop(loop, script):
    child = script(f"""
        @ab.jit
        def spin(x):
            for at in {loop}(len(x)):
                while x[at] > 0:
                    x[at] += 1

        spin(x := np.zeros(4000))
        x[-1] = 1
        print("ready", flush=True)
        try:
            spin(x)
        except KeyboardInterrupt:
            print("stopped", spin(x * 0))
    """)
    assert child.stdout.readline() == "ready\n"
    time.sleep(0.3)
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30)[0] == "stopped None\n"


def test_without_a_compiler_loops_stay_in_python(monkeypatch):
    def total(count):
        result = 0
        for at in range(count):
            result += at
        return result

    monkeypatch.setenv("CC", "/no/such/compiler")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert ab.jit(total)(30_000) == total(30_000)
    assert "C compiler" in str(caught[0].message)
