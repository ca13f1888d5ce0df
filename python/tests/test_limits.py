"""Kernels near and beyond the limits on size and nesting."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anabranch as ab
import numpy as np
import pytest

NAMES = {"ab": ab, "np": np}


def program(*lines, before=""):
    return before + "def main(x):\n" + "".join(f"    {line}\n" for line in lines)


def calls(levels, body, last="v"):
    """Device functions, in each of which `f` is the one before."""
    bodies = [last] + [body.replace("f(", f"f{level}(") for level in range(levels)]
    each = (f"@ab.device\ndef f{n}(v):\n    w = v\n    return {b}\n" for n, b in enumerate(bodies))
    return "".join(each)


@pytest.fixture
def result(cell):
    """What a program leaves in `x[0]`. It runs on a new thread, with Python's own limit lifted."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)

    def launch(text):
        x, main = np.array([3, 1]), ab.kernel(cell(text, NAMES)["main"])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(main.forall(1).options(device="interpreter"), x).result()
        return x[0]

    yield launch
    sys.setrecursionlimit(usual)


WITHIN = {
    "sum": (program("v = x[0]", "x[0] = v" + " + v" * 390), 3 * 391),
    "calls": (program("x[0] = f100(x[0])", before=calls(100, "f(v) + 1")), 103),
    "elif": (program("if x[1] == 0: pass", *["elif x[0] == 0: x[0] = 1"] * 150), 3),
    "extreme": (program("x[0] = max(x[0], min(T))", before="T = range(1028, 4, -1)\n"), 5),
    "branches": (program("v = x[0]", *["if v > 0: v += 1"] * 2000, "x[0] = v"), 2003),
    "names": (program("a0 = x[0]", *(f"a{n + 1} = a{n} + 1" for n in range(3000))), 3),
    "zip": (program("for v in " + "zip(" * 40 + "x" + ")" * 40 + ": x[0] += 1"), 5),
}


@pytest.mark.parametrize("name", WITHIN)
def test_a_large_kernel_compiles(result, name):
    text, wanted = WITHIN[name]
    assert result(text) == wanted


def test_a_deep_kernel_needs_little_of_its_threads_stack(result):
    text, wanted = WITHIN["sum"]
    usual = threading.stack_size(512 << 10)
    try:
        assert result(text) == wanted
    finally:
        threading.stack_size(usual)


NESTED = "T = (0,) * 1000\nfor _ in range(5):\n    T = (T,) * 1000\n"
BEYOND = {
    "sum": (program("x[0] = x[0]" + " + x[1]" * 1500), "nests too deeply"),
    "comparison": (program("x[0] = x[0]" + " < x[1]" * 1500), "nests too deeply"),
    "calls": (program("x[0] = f300(x[0])", before=calls(300, "f(v) + 1")), "nests too deeply"),
    "elif": (program("if x[1]: pass", *["elif x[0]: x[0] = 1"] * 250), "nest over 200"),
    "doubling calls": (program("f60(1)", before=calls(60, "f(2 * v) + f(2 * v + 1)")), "too large"),
    "doubling tuple": (program("t = x[0]", *["t = (t, t)"] * 60), "at most 4096 parts"),
    "copied tuple": (
        program("t = T", *["u = t"] * 2500, before="T = range(1000)\n"),
        "in place of tuples",
    ),
    "deep mistake": (program("f60(1)", before=calls(60, "f(v)", "v & 0.5")), "does not work in"),
    "nested constant": (program("t = T", before=NESTED), "too large"),
    "endless constant": (program("t = T", before="T = []\nT.append(T)\n"), "nests too deeply"),
    "long constant": (program("t = T", before="T = range(10**30)\n"), "1 to 1024 elements"),
    "power": (program("x[0] = 10**10**10 % 7"), r"`\*\*` is too large"),
    "shift": (program("x[0] = (1 << 10**12) % 7"), "`<<` is too large"),
    "repetition": (program("t = (0,) * 10**12"), r"`\*` is too large"),
    "array": (program("t = ab.local_array((60000,) * 3, float)"), "at most 65536 elements"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_kernel_beyond_a_limit_is_a_compile_error(result, name):
    text, message = BEYOND[name]
    with pytest.raises(ab.CompileError, match=message):
        result(text)
