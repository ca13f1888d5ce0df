"""Random programs give NumPy's results, with the same bits however they are run.

To try more of them, set for example `SEEDS=1000..9000`.
"""

import os
import warnings
from typing import NamedTuple

import anabranch as ab
import anabranch.numpy as lazy
import array_reference
import numpy
import pytest
from anabranch import _native
from array_expressions import data
from array_programs import program
from array_reference import Inaccurate, Unspecified

SEEDS = range(*map(int, os.environ.get("SEEDS", "0..120").split("..")))
BATCH = 10
# The threads, and the options of `array_tune`.
MODES = [
    (2, {"compile": "never"}),
    (1, {"compile": "never", "small": 0, "fuse": False}),
    (1, {"compile": "never", "small": 0}),
    (2, {"compile": "never", "small": 0, "tile_bytes": 256}),
    (5, {"compile": "never", "small": 64, "tile_bytes": 4096}),
    (16, {"compile": "never", "small": 0, "tile_bytes": 1024}),
]
COMPILED = [(2, {"compile": "always", "small": 0, "tile_bytes": 4096})]


class Seen(NamedTuple):
    """A value or an exception, as far as the contract describes it."""

    place: str
    sort: str
    elements: numpy.ndarray | None = None


def seen(place, value, array_type):
    elements = numpy.array(value, order="C")
    sort = f"{type(value).__module__}.{type(value).__name__}"
    if type(value) is array_type:
        steps = [step for step, n in zip(value.strides, value.shape, strict=True) if n > 1]
        sort = f"{value.dtype}{list(value.shape)} with strides {steps if value.size else []}"
        sort += "" if value.flags.writeable else ", read-only"
    return Seen(place, sort, elements)


def outcomes(statements, np):
    """What the program sees and raises, and then the values of its names."""
    found, is_reference = [], np is numpy

    def see(value):
        is_plain = "see(p" in statement and type(value) is numpy.ndarray
        found.append(seen(statement, value, numpy.ndarray if is_plain else np.ndarray))

    names = {"np": np, "numpy": numpy, "data": data, "see": see, **array_reference.NAMES}
    given = {*names, "__builtins__", "__warningregistry__"}
    for position, statement in enumerate(statements):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(array_reference.compiled(statement) if is_reference else statement, names)
        except Unspecified:
            return outcomes(statements[:position] + statements[position + 1 :], np)
        except Exception as error:
            # NumPy's private classes count as the public ones that they derive from.
            public = next(c for c in type(error).__mro__ if "._" not in c.__module__)
            found.append(Seen(statement, f"raises {public.__name__}"))
    for name in sorted(names.keys() - given):
        found.append(seen(name, names[name], numpy.ndarray if name[0] == "p" else np.ndarray))
    return statements, found


def bits(elements):
    """All NaNs count as one."""
    flat = elements.reshape(-1)
    if flat.dtype.kind in "fc":
        flat = flat.view(flat.real.dtype)
        flat = numpy.where(numpy.isnan(flat), numpy.nan, flat)
    return flat.view(numpy.uint8).reshape(elements.size, elements.itemsize)


def difference(found, wanted):
    for a, b in zip(found, wanted, strict=False):
        if a[:2] != b[:2]:
            return f"`{a.place}` is {a.sort}, where NumPy's `{b.place}` is {b.sort}"
        if b.elements is None or b.elements.dtype == object:
            continue
        if (wrong := numpy.flatnonzero((bits(a.elements) != bits(b.elements)).any(axis=1))).size:
            at = tuple(map(int, numpy.unravel_index(wrong[0], b.elements.shape)))
            values = f"{a.elements[at]!r}, not {b.elements[at]!r}"
            return f"`{a.place}` differs in {wrong.size} places: at {at} it is {values}"
    return None if len(found) == len(wanted) else "the names that exist differ"


def enter(mode):
    ab.configure(threads=mode[0], deterministic=True)
    _native.array_tune(**mode[1])


def fault(statements, modes):
    """The first of `modes` in which the program goes wrong, and how."""
    enter(MODES[0])
    try:
        statements, wanted = outcomes(statements, numpy)
    except Inaccurate as error:
        return MODES[0], str(error)
    for mode in modes:
        enter(mode)
        if why := difference(outcomes(statements, lazy)[1], wanted):
            return mode, why
    return None


def smaller(statements):
    """The program without one statement, or without one line of a loop."""
    for at in reversed(range(len(statements))):
        before, lines, after = statements[:at], statements[at].split("\n"), statements[at + 1 :]
        yield before + after
        for line in range(1, len(lines) if len(lines) > 2 else 0):
            yield [*before, "\n".join(lines[:line] + lines[line + 1 :]), *after]


def shrunk(statements, is_wrong):
    while shorter := next(filter(is_wrong, smaller(statements)), None):
        statements = shorter
    return statements


def report(seed, modes):
    """A short program that goes wrong as this seed's does, if it does."""
    if not (first := fault(statements := program(seed), modes)):
        return None
    mode = first[0]
    statements = shrunk(statements, lambda shorter: fault(shorter, [mode]))
    _, why = fault(statements, [mode]) or first
    return "\n".join([f"# Seed {seed}, on {mode[0]} threads with {mode[1]}: {why}", *statements])


@pytest.fixture(autouse=True)
def defaults():
    yield
    _native.array_tune()
    ab.configure()


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_programs_match_numpy_on_any_threads_fused_or_not(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        if text := report(seed, MODES):
            pytest.fail(text, pytrace=False)


# Each kernel takes a fifth of a second to compile.
@pytest.mark.parametrize("seed", SEEDS[::40])
def test_compiled_programs_match_too(seed):
    if text := report(seed, COMPILED):
        pytest.fail(text, pytrace=False)


def test_a_wrong_bit_is_found_and_its_program_is_shrunk(monkeypatch):
    monkeypatch.setattr(lazy, "add", lambda a, b: numpy.nextafter(a + b, 9))
    statements = ["a = np.ones(3)", "b = np.zeros(2)", "c = np.add(a, a)", "b += 1"]
    assert "`c` differs in 3 places" in fault(statements, MODES)[1]
    assert shrunk(statements, lambda shorter: fault(shorter, MODES[:1])) == statements[::2]


def test_a_sum_that_loses_a_term_is_found(monkeypatch):
    monkeypatch.setattr(lazy, "sum", lambda a: a[1:].sum())
    assert "`sum` alone" in fault(["s = np.sum(np.ones(9000, 'f4'))"], MODES)[1]
