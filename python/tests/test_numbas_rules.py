"""Kernels with Numba's typing rules, against Numba's own typing and its compiled code."""

import itertools
import math
import operator

import anabranch as ab
import numba
import numpy as np
import pytest
from anabranch import _native
from anabranch._constants import Session
from differential import INTEGERS, defined
from numba.core.registry import cpu_target
from numba.np.numpy_support import as_dtype, from_dtype
from numpy.testing import assert_array_equal

TYPES = [np.bool, *INTEGERS, np.float32, np.float64, np.complex64, np.complex128]
BINARY = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt eq"
HALF, BIG, COUNT = np.float32(0.5), np.uint8(200), np.int32(2)


class Kernel(ab.Kernel):
    _rules = "numba"


class Function(ab.DeviceFunction):
    _rules = "numba"


def once(function, *arguments):
    Kernel(function).forall(1).options(device="interpreter")(*arguments)


def numbas_dtype(function, types):
    context, given = cpu_target.typing_context, tuple(from_dtype(np.dtype(one)) for one in types)
    context.refresh()
    try:
        found = context.resolve_function_type(context.resolve_value_type(function), given, {})
    except (numba.NumbaError, NotImplementedError):
        return None
    return found and as_dtype(found.return_type)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        *((getattr(operator, name), 2) for name in BINARY.split()),
        *((one, 1) for one in (operator.neg, operator.invert, abs, round, int, float, complex)),
        *((one, 2) for one in (min, max)),
    ],
)
def test_an_operation_has_numbas_type(function, count):
    names = ", ".join("ab"[:count])
    plain = defined("f", f"def f({names}): return g({names})", {"g": function})
    translated, compared = Function(plain)._translate(Session()), 0
    # Numba compiles `min` and `max` to find their types, which takes long.
    each = TYPES[1:11:3] if function in (min, max) else TYPES
    for types in itertools.product(each, repeat=count):
        # Numba takes a bool for a float32 here, by an accident of its tables.
        is_accident = function is operator.pow and types[0] is np.bool
        if not is_accident and (wanted := numbas_dtype(function, types)):
            found = _native.result_type(translated, [(one, 0, None) for one in types])
            assert np.dtype(found) == wanted, types
            compared += 1
    assert compared >= 8


def scaled(x):
    return x * 0.1


def mixed(out, small, single, n):
    total, count = 0.0, 0
    for k in range(len(small)):
        total += single[k] * 0.1
        count += small[k]
    out[0], out[1] = total, count
    out[2] = small[0] + small[1] + BIG * BIG
    out[3] = (small[1] - small[0]) >> 60
    out[4] = single[0] ** n + single[1] ** -2
    out[5] = single[0] * HALF + HALF * 0.1
    out[6] = np.uint32(-1) + np.int8(200) + (0xFFFFFFFFFFFFFFFF >> 62)
    out[7] = n ** (1 - n) + (-1) ** -n + n**3
    out[8] = max(single[0], 0.1) + min(small[0], 300) + float(single[1]) / np.float32(3)
    out[9] = round(single[0] * 25) + int(-single[1] * 9) + round(total, 2)
    out[10] = abs(complex(single[0], single[1]) * 1j) // 0.25
    out[12] = (~small[0] >> 1) + -small[1] + ~np.uint32(4000000123)
    out[13] = (small * small)[0] + (small + 100)[0] + (single / 3)[0]
    small[2] = 300
    for k in range(single[0] * 10):
        out[11] += k


def test_values_are_those_of_numbas_compiled_code():
    def arguments():
        return np.zeros(14), np.array([200, 100, 7], np.uint8), np.float32([0.3, 1.1, 7]), 3

    once(mixed, *(found := arguments()))
    numba.njit(mixed)(*(wanted := arguments()))
    # Ours rounds `a * b + c` once.
    np.testing.assert_allclose(found[0], wanted[0], rtol=1e-15)
    assert_array_equal(found[1], wanted[1])


def test_rounding_functions_keep_floats_as_on_numbas_cuda_target():
    for name, given in itertools.product(("floor", "ceil", "trunc"), (np.float32, float, np.int8)):
        function = Function(defined("f", f"def f(a): return math.{name}(a)", {}))
        found = _native.result_type(function._translate(Session()), [(given, 0, None)])
        assert found == ("float32" if given is np.float32 else "float64")


def test_each_function_keeps_its_own_rules():
    ours, jitted, spread = ab.device(scaled), numba.njit(scaled), numba.vectorize(scaled)

    def call(out, x):
        t = ab.local_array(COUNT * 2, numba.float32)
        out[:] = scaled(x), jitted(x), ours(x), len(t)
        for k in numba.prange(2):
            out[3] += spread(t + 10)[k] + (round(np.float32(0.3425), 3) > 0.3425)

    once(call, out := np.zeros(4), x := np.float32(3))
    assert list(out) == [3 * 0.1, 3 * 0.1, x * 0.1, 8]


def test_globals_are_read_once_and_an_array_with_no_axes_stays_one():
    step = 1

    def add(total):
        total += step

    launch, total = Kernel(add).forall(1).options(device="interpreter"), np.array(0)
    for step in 1, 5:  # noqa: B007
        launch(total)
    assert total == 2


def test_a_function_may_end_without_a_value_where_none_is_needed():
    def root(x):
        if x < -3:
            return None
        if x >= 0:
            return math.sqrt(x)

    def call(out, x):
        root(-1.0)
        out[0] = root(x)

    once(call, out := np.zeros(1), 4.0)
    assert out[0] == 2
    with pytest.raises(ab.KernelError, match="`root` has ended without returning a value"):
        once(call, out, -4.0)


def test_a_function_of_numbas_keeps_its_signature():
    whole = numba.njit("int32(int32)")(lambda x: x * 65536)
    single = numba.vectorize(["float32(float32)"])(scaled)

    def call(out):
        out[:] = whole(70000), single(3)

    once(call, out := np.zeros(2))
    assert list(out) == [whole(70000), single(np.float32(3))]
