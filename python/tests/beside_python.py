"""Runs a function with `jit` and without, and compares all that a program could see."""

import copy
import re
import traceback
import warnings

import anabranch as ab
import numpy as np


def shown(value, is_exact=True):
    """Equal for values of the same types and bits, whatever the sign of a NaN."""
    if isinstance(value, tuple | list):
        return type(value), [shown(one, is_exact) for one in value]
    if isinstance(value, dict):
        return {key: shown(one, is_exact) for key, one in value.items()}
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, shown(value.ravel().tolist(), is_exact)
    if not is_exact and isinstance(value, float | complex | np.inexact):
        single = isinstance(value, np.float32 | np.complex64)
        return type(value), Close(value, 1e-5 if single else 1e-12)
    return type(value), repr(value)


class Close:
    def __init__(self, value, tolerance):
        self.value, self.tolerance = value, tolerance

    def __eq__(self, other):
        tolerances = {"rtol": self.tolerance, "atol": self.tolerance}
        return bool(np.isclose(self.value, other.value, equal_nan=True, **tolerances))

    def __repr__(self):
        return repr(self.value)


def outcome(function, arguments, is_exact=True):
    """Its result or its exception with the lines of that, and what has become of the arguments."""
    file = getattr(function, "py_func", function).__code__.co_filename
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            result = function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [(frame.name, frame.lineno) for frame in frames if frame.filename == file][-1]
            result = "raised", type(error), str(error), last
    return shown((result, arguments), is_exact)


def has_raised(outcome):
    return "'raised'" in str(outcome)


def verdicts(function, *arguments):
    """What `explain` says of each loop."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        text = function.explain(*arguments)
    return [
        re.split(r": (?=compiled|parallel|launched|left|run by|not reached)", line)[-1]
        for line in text.splitlines()
    ]


def check(function, *arguments, is_exact=True, first="compiled", **options):
    """It has to agree with itself, and its first loop has to be treated as `first` says."""
    jitted = ab.jit(function, **options)
    jitted._twin()
    loop = jitted._made.loops[0]
    runs = {version: version.runs for version in loop.versions}
    wanted = outcome(function, copy.deepcopy(arguments), is_exact)
    assert outcome(jitted, copy.deepcopy(arguments), is_exact) == wanted
    if first:
        said = next(one.outcome.verdict for one in loop.versions if one.runs > runs.get(one, 0))
        assert said == first if first in ("compiled", "parallel") else first in said, said
    return jitted
