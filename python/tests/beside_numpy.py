"""Runs a line of code with NumPy and with `anabranch.numpy`, and compares all that can be seen."""

import warnings
from collections import Counter
from functools import cache

import anabranch as ab
import anabranch.numpy as lazy
import numpy

SIZES = ["small", "recorded"]


@cache
def _operands(size):
    n, rng = 6 if size == "small" else 66, numpy.random.default_rng(1)
    a = rng.normal(size=(n, n + 2))
    with_nan = a.round()
    with_nan[[1, 3, 3], [4, 2, 5]] = numpy.nan
    return n, {
        "a": a,
        "b": rng.normal(size=a.shape),
        "f": numpy.asfortranarray(rng.normal(size=a.shape)),
        "s": a.astype("f4"),
        "h": a.astype("f2"),
        "c": a + 1j * rng.normal(size=a.shape),
        "i": rng.integers(-9, 9, a.shape, "i4"),
        "u": rng.integers(0, 200, a.shape, "u1"),
        "m": a > 0.3,
        "q": with_nan,
        "t": rng.normal(size=(3, n, n + 2)),
        "v": rng.normal(size=a.size),
        "k": rng.integers(0, n, a.size),
        "wide": rng.normal(size=(n, 16 * n)),
        "row": rng.normal(size=n + 2),
        "col": rng.normal(size=n),
        "z": numpy.array(2.5),
        "e": numpy.empty((0, n)),
    }


def _outcome(np, line, size):
    """The value of the last statement, or the type of the error, and the arrays by name."""
    n, operands = _operands(size)
    *statements, last = line.split("; ")
    used = compile(line, "<line>", "exec").co_names
    arrays = {name: np.array(x) for name, x in operands.items() if name in used}
    names = {"np": np, "numpy": numpy, "n": n, "plain": operands["b"].copy(), **arrays}
    try:
        exec("\n".join(statements), names)
        return eval(last, names), arrays
    except Exception as error:
        return error, arrays


def fallbacks():
    return Counter(ab.counters()["fallbacks"])


def compare(line, size, *, is_exact=True, fails=False):
    """Asserts that both act alike, and returns the fallbacks that the line caused."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(invalid value|overflow|divide by zero) encountered")
        wanted, theirs = _outcome(numpy, line, size)
        before = fallbacks()
        got, ours = _outcome(lazy, line, size)
    caused = fallbacks() - before
    assert isinstance(wanted, Exception) == fails, wanted
    if isinstance(got, Exception) and type(got) is not type(wanted):
        raise got
    assert_same(got, wanted, is_exact)
    for name in theirs:
        assert_same(ours[name], theirs[name], is_exact)
        assert _relations(got, ours[name]) == _relations(wanted, theirs[name]), name
    return caused


def _relations(result, operand):
    if isinstance(result, list | tuple):
        return [_relations(part, operand) for part in result]
    if not isinstance(result, lazy.ndarray):
        return None
    return result is operand, numpy.shares_memory(numpy.asarray(result), numpy.asarray(operand))


def assert_same(got, wanted, is_exact=True):
    is_lazy = type(wanted) is numpy.ndarray and wanted.dtype.kind in "biufc"
    assert type(got) is (lazy.ndarray if is_lazy else type(wanted))
    if isinstance(wanted, list | tuple):
        for ours, theirs in zip(got, wanted, strict=True):
            assert_same(ours, theirs, is_exact)
    elif isinstance(wanted, numpy.ndarray | numpy.generic):
        assert _description(got) == _description(wanted)
        got = numpy.asanyarray(got)
        if wanted.dtype.kind not in "fc":
            assert got.tolist() == wanted.tolist()
        elif is_exact:
            numpy.testing.assert_array_equal(got, wanted)
            assert got.tobytes() == wanted.tobytes() or numpy.isnan(wanted).any()
        else:
            scale = numpy.abs(numpy.nan_to_num(wanted)).max(initial=1)
            error = numpy.finfo(wanted.dtype).eps * (8 if wanted.dtype.char == "e" else 500)
            numpy.testing.assert_allclose(got, wanted, rtol=0, atol=error * scale)
    elif not isinstance(wanted, Exception):
        assert got == wanted


def _description(x):
    steps = [step for step, length in zip(x.strides, x.shape, strict=True) if length > 1]
    return x.shape, x.dtype, steps if x.size else [], x.flags.writeable


def lines(table):
    """The cases of a table, which has them between bars and line breaks."""
    return [case.strip() for row in table.splitlines() for case in row.split(" | ") if case.strip()]
