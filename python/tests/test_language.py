"""Python's meaning, found by running each function as plain Python too."""

import itertools
import math
import subprocess
import sys
import types

import anabranch as ab
import numba
import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_array_equal

WEIGHTS = np.array([[1, 2, 3], [4, 5, 6]], np.int16)
STEPS = ((0, 1), (2, -3), (-1, 0.5))
OPTIONS = types.SimpleNamespace(mode="sum", limit=None)
SCALE = 2


@ab.device
def bump(x):
    x[0] += 1
    return x[0]


def once(function, *arguments):
    ab.kernel(function).forall(1).options(device="interpreter")(*arguments)


def same_as_python(function, *arguments, size=8):
    found, wanted = np.zeros((2, size))
    once(function, found, *arguments)
    function(wanted, *arguments)
    assert_array_equal(found, wanted, err_msg=str(arguments))


def test_ranges_take_any_step():
    def walk(out, start, stop, step):
        for k in range(start, stop, step):
            out[0] = out[0] * 3 + k
        for k in range(start, stop, -2):
            out[1] = out[1] * 3 + k
        for k in reversed(range(start, stop)):
            out[2] = out[2] * 3 + k

    kernel = ab.kernel(walk).forall(1).options(device="interpreter")
    for bounds in itertools.product((-4, 0, 5), (-5, 0, 4), (-3, -1, 1, 2, 2**63 - 1)):
        found, wanted = np.zeros((2, 3))
        kernel(found, *bounds)
        walk(wanted, *bounds)
        assert_array_equal(found, wanted)
    with pytest.raises(ab.KernelError, match="step of zero"):
        kernel(found, 0, 1, 0)


def test_a_loop_computes_its_range_once_and_leaves_its_variable():
    def loop(out, n):
        for k in range(n):
            n -= 1
            k *= 2
            out[0] += k
        out[1], out[2] = k, n

    same_as_python(loop, 4)
    with pytest.raises(ab.KernelError, match="`k` is used before it is assigned"):
        once(loop, np.zeros(3), 0)


def test_lanes_that_leave_a_loop_at_different_times_keep_their_own_counts():
    def search(out, keys, table):
        for i in range(ab.global_id(0), len(keys), ab.global_size(0)):
            k, passed = 0, -1
            while table[k] < keys[i]:
                k += 1
                if keys[i] % 7 == k:
                    break
                if keys[i] == 11 * k:
                    return
                passed += 2
            while k < keys[i] % 5:
                k += 1
            out[i] = 100 * k + passed

    keys, (found, wanted) = np.arange(50), np.zeros((2, 50), int)
    for device, out in ("cpu", found), ("interpreter", wanted):
        ab.kernel(search).forall(50).options(device=device)(out, keys, np.arange(9) ** 2)
    assert_array_equal(found, wanted)
    assert list(found[[0, 3, 8, 11, 48]]) == [-1, 303, 299, 0, 609]


def test_a_name_can_change_its_type():
    def change(out, small):
        x = small[0]
        x = x + x
        out[0] = x
        x = x / 3
        out[1] = x
        x = (x, 2)
        out[2] = x[-1]
        total = 0
        for k in range(3):
            if k > 0:
                total += previous  # noqa: F821
            previous = k / 4  # noqa: F841
        out[3] = total

    with np.errstate(over="ignore"):
        same_as_python(change, np.array([200], np.uint8))


def test_a_name_keeps_each_path_apart_until_they_meet():
    def paths(out, n):
        a, b = 1, 2
        for k in range(4):
            if k == n:
                a = 0.5
                break
            if k % 2:
                b += a
                continue
            c = (a, k)
            out[0] += c[1] + b
            c = k / 2
            out[1] += c
        if n > 1:
            b = -b
        else:
            out[2] = b
        out[3], out[4] = a, b

    for n in range(5):
        same_as_python(paths, n)


def test_operands_are_computed_once_in_order_and_only_if_needed():
    @ab.device
    def note(log, value=1):
        log[0] = log[0] * 10 + value
        return value

    def order(out, n):
        out[1] = note(out) < note(out, n) <= note(out, value=3) < note(out, 2) < note(out, 9)
        out[note(out, 2)] += note(out, 4) if n else note(out, 5)
        out[note(out, 3)] = (note(out, 0) and note(out, 6)) or note(out, 7)
        a = b = note(out, 8)
        a, (b, out[4]) = b + 1, (a - 1, a)
        out[5], out[6] = a, b

    same_as_python(order, 2)
    same_as_python(order, 0)


def test_constants_come_from_globals_and_closures():
    shift = np.float32(0.5)

    def look_up(out, k):
        out[0] = WEIGHTS[k, -k] + WEIGHTS[1][2] + WEIGHTS.size + shift
        for (a, b), w in zip(STEPS, (10, 100, 1000, 7)):  # noqa: B905
            out[1] += a * w + b
        if OPTIONS.mode == "sum" and OPTIONS.limit is None:
            out[2] = STEPS[k - 2][1] + math.pi + float("inf" if SCALE > 5 else "3")
        else:
            out[2] = "never translated"

    same_as_python(look_up, 1)


def test_keywords_are_computed_in_the_order_of_the_text():
    @ab.device
    def digits(a, b, *, c=7):
        return 100 * a + 10 * b + c

    def order(out):
        out[1] = digits(b=bump(out), a=bump(out))
        out[2] = digits(out[0], c=bump(out), b=out[0])
        while digits(b=bump(out), a=out[0]) < 600:
            out[3] += out[0] > 4 and digits(b=bump(out), a=0)

    same_as_python(order)


@pytest.mark.parametrize(
    "text",
    [
        "len((bump(out), bump(out)))",
        "(bump(out), 3)[1]",
        "(1, 2, 3)[(bump(out), 0)[1]]",
        "((bump(out), out)[1]).size",
        "bump(out).imag",
        "bump(out).dtype.type(out[0])",
        "bump(out) ** 0 + 0 * bump(out)",
        "int(bump(out)) % 1 + int(bump(out)) // 1",
        "int(bump(out)) < 2**70",
        "len((bump(out),)) + 1 < 2**70",
        "max(out[0], -bump(out), out[0] - 5)",
        "divmod(out[0] + 7, bump(out) + 1)[1]",
        "math.log(bump(out) + 3, 2 * bump(out))",
        "complex(out[0], bump(out)).real",
        "round(out[0] + 0.26, int(bump(out)))",
        "np.minimum(bump(out), out[0] + 1)",
        "len((bump(out),)) and 4",
        "5 if len((bump(out),)) else 6",
    ],
)
def test_no_call_is_dropped_or_moved(cell, text):
    for line in f"out[1] = {text}", f"unused = {text}", text:
        same_as_python(cell(f"def f(out):\n    {line}\n", globals())["f"])


def test_a_loop_is_not_moved_by_assigning_to_its_bounds():
    def loop(out, start, step):
        for k in range(start, 0, step):
            start, step = start - 2, step - 1
            out[0] = out[0] * 10 + k
        for k in range(start, 0, -step):
            start, step = start + 1, step + 1
            out[1] = out[1] * 10 + k

    same_as_python(loop, 5, -1)


def test_numpys_tests_give_numpys_bool_and_maths_gives_pythons():
    def masks(out, x):
        out[0], out[1] = ~np.isnan(x[0]), x[1] * ~np.isnan(x[1])
        out[2], out[3] = np.isfinite(x[1]) + np.isfinite(2), math.isnan(x[0]) + math.isnan(x[0])

    same_as_python(masks, np.array([math.nan, 3]))


@pytest.mark.parametrize("name", ["max", "abs", "len", "round", "int", "pow", "complex", "range"])
def test_a_programs_own_function_comes_before_a_built_in(cell, name):
    own = f"@ab.device\ndef {name}(a, b):\n    return 10 * a + b\n"
    names = cell(f"{own}def f(out):\n    out[0] = {name}(2, 3) + {name}(out[1], 1)\n", {"ab": ab})
    same_as_python(names["f"])
    names[name] = undecorated
    with pytest.raises(ab.CompileError, match=f"cannot call `{name}`: decorate it"):
        once(names["f"], np.zeros(2))


def test_a_programs_own_range_and_methods_are_not_taken_for_ours():
    range = ab.device(lambda n: (n, n + 5))
    tools = types.SimpleNamespace(view=ab.device(lambda x: x + 1), conjugate=math.sqrt, size=4)

    def own(out):
        for k in range(2):
            out[0] += tools.view(k) + tools.conjugate(9) + tools.size

    same_as_python(own)


def test_indices_count_from_the_end_only_once():
    def index(out, x, k):
        out[k] = x[k] + x[-1] + x[np.int8(k)]

    x = np.arange(8.0)
    for k in (-8, -1, 0, 7):
        same_as_python(index, x, k)
    for k in (-9, 8):
        with pytest.raises(
            ab.KernelError, match=rf"\[{k}\] is out of bounds for `x`.*\n.*out\[k\] ="
        ):
            once(index, np.zeros(8), x, k)


def test_an_assertion_stops_the_kernel():
    def check(x):
        assert x[0] > 0, "it must be positive"

    once(check, np.ones(1))
    with pytest.raises(ab.KernelError, match="assertion failed: it must be positive"):
        once(check, np.zeros(1))


def undecorated(x):
    return x


@ab.device
def endless(x):
    return endless(x)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("print(x)", "print its elements"),
        ("open(x)", "cannot call `open`"),
        ("x[0, 0] = undecorated(1)", "decorate it with `@anabranch.device`"),
        ("x[0, 0] = missing", "`missing` is not defined"),
        ("x[0, 0] = [1, 2][0]", "no lists"),
        ("x[0, 0, :] = 1", "at most an index for each axis, and is given 3"),
        ("x[x > 0] = 1", "write a loop over its elements"),
        ("x[0, 0.5] = 1", "an index is an integer, not float"),
        ("if x: pass", "use `.any()` or `.all()`"),
        ("x[0, 0] = 1j", "complex does not convert to float64"),
        ("x[0, 0] = np.uint8(1) + n + np.uint8(256)", "256 is out of bounds for uint8"),
        ("x[0, 0] = 1 // 0", "ZeroDivisionError"),
        ("x[0, 0] = x[0, 0] & 1", "`&` does not work in float64"),
        ("x[0, 0] = np.longdouble(1)", "no numbers of dtype"),
        ("x[0, 0] = math.sin(1, 2)", "does not take 2 arguments"),
        ("x[0, 0] = x.T", "an element cannot hold a 2-D array"),
        ("x[0, 0] = x.base", "no `.base`"),
        ("x[0] = x[1].cumsum()", "write a loop"),
        ("x[0, 0] = np.median(x)", "write a loop"),
        ("x[0, 0] = np.random.rand()", "write `ab.random_uniform(seed, counter)`"),
        ("x[0, 0] = sum(v for v in x[0])", "write a loop"),
        ("t = np.arange(3)", "fill a `np.zeros(shape, dtype)`"),
        ("t = np.zeros(n)", "a shape of positive constants"),
        ("t = ab.local_array(2, 'f5')", "not understood"),
        ("t = ab.shared_array(0, float)", "`.options(shared_bytes=...)`"),
        ("x[0, 0] = n is n", "write `==`"),
        ("raise x", "a class of exception"),
        ("x[0, 0] = 1 if n else (1, 2)", "cannot choose between int and a tuple of 2"),
        ("a, b, c = x.shape", "cannot be unpacked into 3"),
        ("y = y + 1", "`y` is used before it is assigned"),
        ("return 1", "returns nothing"),
        ("del n", "do not support `del n`"),
        ("WEIGHTS[0, 0] = 1", "cannot change a global array"),
        ("ab.shared_array(n, float)", "a shape of positive constants"),
        ("ab.global_id(3)", "0, 1 or 2"),
        ("for k in range(0.5): pass", "`range` takes integers"),
        ("x[0, 0] = ab.shuffle(1, 0) if ab.local_id(0) else 2", "only some items"),
    ],
)
def test_a_compile_error_shows_the_line(cell, line, message):
    wrong = cell(f"def wrong(x, n):\n    pass\n    {line}\n", globals())["wrong"]
    with pytest.raises(ab.CompileError) as raised:
        ab.kernel(wrong)[1, 1](np.zeros((2, 2)), 0)
    assert f"{wrong.__code__.co_filename}:3: " in str(raised.value)
    assert message in str(raised.value)
    assert str(raised.value).endswith(f"\n    {line}")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("cuda.grid(2)", "`from anabranch import cuda` runs Numba's kernels"),
        ("cuda.threadIdx.x", "write `ab.local_id(0)`"),
        ("cuda.blockIdx.y * 2", "write `ab.group_id(1)`"),
        ("threadIdx.z", "write `ab.local_id(2)`"),
        ("cuda.grid(1)", "write `ab.global_id(0)`"),
        ("grid(1)", "write `ab.global_id(0)`"),
        ("cuda.syncthreads()", "write `ab.barrier()`"),
        ("cuda.shared.array(2, dtype=numba.float32)", "write `ab.shared_array(shape, dtype)`"),
        ("cuda.atomic.add(x, 0, 1)", "write `ab.atomic.add`"),
        ("for k in numba.prange(2): pass", "launch with `forall`"),
        ("jitted(1)", "`@anabranch.device` in place of Numba's"),
    ],
)
def test_numbas_names_are_answered_with_ours(cell, text, advice):
    names = {"ab": ab, "numba": numba, "cuda": cuda, "jitted": numba.njit(undecorated)}
    names |= {"threadIdx": cuda.threadIdx, "grid": cuda.grid}
    with pytest.raises(ab.CompileError, match=r"^<cell \d+>:2: ") as raised:
        once(cell(f"def f(x):\n    {text}\n", names)["f"], np.zeros(1))
    assert advice in str(raised.value)


def test_mistakes_that_span_lines():
    def swap(a, b):
        while a[0]:
            a, b = b, a

    with pytest.raises(ab.CompileError, match="`a` is a 1-D array of int64 here, but a 1-D"):
        once(swap, np.zeros(1), np.zeros(1, int))
    with pytest.raises(ab.CompileError, match="no recursion, but `endless` calls itself"):
        ab.vectorize(lambda x: endless(x))(1)
    with pytest.raises(ab.CompileError, match="the source of `<lambda>` cannot be found"):
        once(types.FunctionType((lambda: 81723).__code__.replace(co_filename="<gone>"), {}))


def test_a_program_on_the_command_line_has_source():
    program = "import anabranch as ab\nprint(ab.vectorize(lambda x: x + 1)(1, device='checker'))"
    assert subprocess.check_output([sys.executable, "-c", program, "more"], text=True) == "2\n"
