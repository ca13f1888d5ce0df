"""Statements that take a way of their own through the optimiser, against NumPy."""

import json
import subprocess
import sys

import anabranch as ab
import anabranch.numpy as np
import numpy
import pytest
from anabranch import _native
from test_array_traps import launches, same

EXACT = """
points * weights[:, None] | points[:, ::-1] + points[0] | (points * weights[:, None]).sum(1)
square + square.T | square.T[:70, 5:].astype("i2") | np.arange(90000).reshape(300, -1).T.copy()
np.stack([square, square.T])[::-1] - square.T | np.repeat(weights, 2)
weights @ weights | (square * square[::-1]).sum() | (weights * weights[::-1]).sum()
weights[weights > 3].sum(axis=()) | weights[weights > 3].max(axis=())
np.diff(np.sqrt(abs(square)) / 7, axis=0) | (abs(square) // square[:, :1]).ravel()[1:] * 2
square[picks.astype("u1")[:, None], picks.astype("i4")] | square[picks[::-1], picks.astype("i2")]
np.bincount(picks.repeat(50).astype("u2")) | np.histogram(square.astype("f4"), 7)[0]
"""


@pytest.fixture(params=[{}, {"tile_bytes": 512}, {"compile": "always"}], ids=str)
def tuned(request):
    _native.array_tune(**request.param)
    yield
    _native.array_tune()


def names(module):
    """Small whole numbers, whose sums are exact in any order."""
    whole = numpy.random.default_rng(0).integers
    arrays = {"points": (5000, 3), "weights": 5000, "square": (300, 300)}
    made = {name: module.array(whole(1, 9, shape), float) for name, shape in arrays.items()}
    return {"np": module, "picks": module.array(whole(0, 250, 100)), **made}


def test_statements_with_a_way_of_their_own(tuned):
    ours, theirs = names(np), names(numpy)
    for statement in EXACT.replace("\n", "|").strip("|").split("|"):
        found, wanted = (eval(statement.strip(), each) for each in (ours, theirs))
        assert numpy.array_equal(found, wanted) and found.dtype == wanted.dtype, statement


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_integer_division_is_exact_at_every_edge(tuned, dtype):
    info = numpy.iinfo(dtype)
    edges = [
        s * 2**k + d for k in (0, 2, 7, 15, 24, 31, 52, 53) for d in (-1, 0, 1) for s in (1, -1)
    ]
    values = [each for each in edges if info.min <= each <= info.max] + [info.min, info.max]
    a = numpy.array(values, dtype)
    with numpy.errstate(all="ignore"):
        for found, wanted in zip(
            divmod(np.array(a)[:, None], a), divmod(a[:, None], a), strict=True
        ):
            same(found, wanted)
        for power in 1, 64:
            same(np.array(a) // power + np.array(a) % power, a // power + a % power)


@pytest.mark.parametrize("exponent", [3, 4])
def test_small_powers_are_as_accurate_as_any(exponent):
    x = numpy.random.default_rng(1).normal(size=5000).astype("f4")
    exact = x.astype("f8") ** exponent
    error = abs(numpy.asarray(np.array(x) ** exponent) - exact)
    assert (error <= 0.51 * numpy.spacing(abs(exact).astype("f4"))).all()
    edges = numpy.array([0.0, -0.0, numpy.inf, -numpy.inf, -1e200, 1e150, -1e-200, 3])
    with numpy.errstate(all="ignore"):
        assert (np.array(edges) ** exponent).tobytes() == (edges**exponent).tobytes()


def test_a_sparse_mask_and_a_shift_write_what_numpy_does():
    ours, theirs = np.arange(200_000.0), numpy.arange(200_000.0)
    mask = theirs % 1000 == 7
    for x, chosen in (ours, np.array(mask)), (theirs, mask):
        _native.array_wait()
        x[chosen] = -1
        x[3:] = x[:-3]
        x[:-5] = x[5:]
    same(ours, theirs)


def test_a_formula_that_is_reduced_and_used_again_is_stored_from_then_on():
    x, counts = np.arange(100_000.0), []
    for _ in range(3):
        x[0]
        before, y = launches(), x * 2
        assert y.sum() == 99_999 * 100_000
        counts.append(launches() - before)
        assert y[1] == 2
    assert counts[1] == counts[2] == counts[0] + 1


def test_a_large_product_goes_by_blocks(monkeypatch):
    monkeypatch.setattr(np._products, "_COPIED", 100_000)
    whole = numpy.random.default_rng(2).integers
    ab.configure(deterministic=True)
    try:
        for left, right in ((150, 700), (700, 90)), ((2, 130, 200), (2, 200, 110)):
            a, b = (whole(-9, 9, shape).astype(float) for shape in (left, right))
            same(np.array(a) @ np.array(b), a @ b)
    finally:
        ab.configure()


def test_the_report_has_the_kernels_waits_and_fallbacks_with_their_lines(run, tmp_path):
    program = """import anabranch.numpy as np
x = np.random.rand(100_000)
y = np.exp(x)
y *= x + 1
y[0]
np.sort(y)
"""
    run(program, ANABRANCH_TRACE=str(trace := tmp_path / "run.json"))
    command = [sys.executable, "-m", "anabranch", "report", trace, "--json", "-o", tmp_path / "a"]
    tables = json.loads(subprocess.check_output(command))["arrays"]
    # The program starts on the third line of its file.
    found = {
        name: {row["what"]: [int(at.split(":")[-1]) - 2 for at in row["lines"]] for row in rows}
        for name, rows in tables.items()
    }
    assert found == {
        "kernels": {"exp, add, multiply": [3, 4]},
        "waits": {"an element was read": [5]},
        "fallbacks": {"random.rand": [2], "sort": [6]},
    }
