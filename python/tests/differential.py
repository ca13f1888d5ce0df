"""Runs expressions of `a` and `b` in a kernel, on the edge values of a pair of types."""

import cmath
import functools
import itertools
import linecache
import math

import anabranch as ab
import numpy as np
from anabranch import _native
from anabranch._constants import Session

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
PYTHON = [bool, int, float, complex]
TYPES = [np.bool, *INTEGERS, np.float32, np.float64, np.complex64, np.complex128, *PYTHON]
NAMES = {"ab": ab, "cmath": cmath, "math": math, "np": np}


def kind(type_):
    return np.dtype(type_).kind


def edges(type_):
    match kind(type_):
        case "b":
            values = [False, True]
        case "i" | "u":
            low, high = np.iinfo(type_).min, np.iinfo(type_).max
            values = [n for n in (low, -7, -1, 0, 1, 2, 7, 25, 64, high - 1, high) if n >= low]
        case "f":
            limits = np.finfo(type_)
            values = [-math.inf, -7.5, -1, -0.0, 0, limits.smallest_subnormal, 0.1, 2, 2.5]
            values += [limits.max, math.inf, math.nan]
        case _:
            values = [0, 1, -2.5, complex(-4, -0.0), 1j, 3 - 4j]
    return [type_(value) for value in values]


def pairs(left, right):
    # To Python's `complex` a float64 is one of Python's own floats. The manual has the difference.
    if (left, right) == (complex, np.float64):
        left = np.complex128
    return list(itertools.product(edges(left), edges(right)))


def defined(name, source, names):
    """What `source` binds to `name`, with its text where a kernel finds it."""
    file, names = f"<differential {hash(source)}>", NAMES | names
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names[name]


@functools.cache
def function(text):
    """Kernels can call it, and so can Python."""
    return ab.device(defined("f", f"def f(a, b): return {text}", {}))


@functools.cache
def _translated(text):
    return function(text)._translate(Session())


def dtype_in_kernel(text, left, right):
    return np.dtype(_native.result_type(_translated(text), [(left, 0, None), (right, 0, None)]))


def type_in_kernel(text, left, right):
    """One of Python's types if the result gives way to a narrower one, and else one of NumPy's."""
    dtype = dtype_in_kernel(text, left, right)
    own = type(dtype.type(0).item())
    if dtype != np.dtype(own):
        return dtype.type
    narrower = {bool: "True", int: "np.int8(1)"}.get(own, "np.float32(1)")
    gives_way = dtype_in_kernel(f"({text}) * {narrower}", left, right) != dtype
    return own if gives_way else dtype.type


def disagreements(tables, left, right, agrees, device="interpreter"):
    """`tables` has what each text should give for each pair, or `None` to leave that out."""
    places = range(len(tables))
    source = f"def table(left, right, runs, {', '.join(f'out{k}' for k in places)}):\n"
    source += "    i, j = ab.global_id(0), ab.global_id(1)\n"
    source += "    a, b = LEFT(left[i]), RIGHT(right[j])\n"
    source += "".join(f"    if runs[{k}, i, j]: out{k}[i, j] = f{k}(a, b)\n" for k in places)
    names = {f"f{k}": function(text) for k, text in enumerate(tables)}
    kernel = ab.kernel(defined("table", source, names | {"LEFT": left, "RIGHT": right}))

    operands = np.array(edges(left)), np.array(edges(right))
    shape = tuple(map(len, operands))
    runs = np.array([[value is not None for value in table] for table in tables.values()])
    results = [np.zeros(shape, dtype_in_kernel(text, left, right)) for text in tables]
    kernel.forall(shape).options(device=device)(*operands, runs.reshape(-1, *shape), *results)
    cases = pairs(left, right)
    return [
        (text, pair, found, wanted)
        for (text, table), result in zip(tables.items(), results, strict=True)
        for pair, wanted, found in zip(cases, table, result.flat, strict=True)
        if wanted is not None and not agrees(text, found, wanted)
    ]


def is_identical(found, wanted):
    """A NaN is like any other, and zeros differ by their signs."""
    if found != found or wanted != wanted:
        return found != found and wanted != wanted
    return found == wanted and (found.dtype.kind != "f" or np.signbit(found) == np.signbit(wanted))
