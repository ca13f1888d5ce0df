"""Single operations against NumPy 2 and Python, on edge values, for every pair of types."""

import math

import anabranch as ab
import numpy as np
import pytest
from differential import (
    INTEGERS,
    PYTHON,
    TYPES,
    defined,
    disagreements,
    edges,
    function,
    is_identical,
    kind,
    pairs,
    type_in_kernel,
)

ARITHMETIC = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "a ** b"]
BITS = ["a << b", "a >> b", "a & b", "a | b", "a ^ b"]
ORDERS = ["a < b", "a <= b", "a > b", "a >= b"]
BINARY = [*ARITHMETIC, *BITS, "a == b", "a != b", *ORDERS]
UNARY = ["-a", "+a", "~a", "not a"]
FOR_CONSTANTS = ["a @ a", "a is None", "a is not None", "2 in a", "2 not in a"]


def expected(function, a, b, text):
    """`None` where a kernel is documented to fail or to differ, and where Python raises."""
    kinds = {np.dtype(type(value)).kind for value in (a, b)}
    is_python = {type(a), type(b)} <= set(PYTHON)
    if is_python and text in ("a ** b", "a << b") and kinds <= set("bi") and not 0 <= b <= 64:
        return None
    try:
        with np.errstate(all="ignore"):
            result = function(a, b)
    except (ArithmeticError, ValueError):
        return None
    kind = np.dtype(type(result)).kind
    is_inexact = any(type(value) is int and abs(value) > 2**53 for value in (a, b))
    differs = (
        (text in ("a // b", "a % b") and kind in "iu" and b == 0)
        or (kind == "c" and text in ("a / b", "a ** b") and not is_moderate(a, b, result))
        or (kind == "c" and "c" not in kinds and text == "a ** b")
        or (type(result) is int and not -(2**63) <= result < 2**63)
        or (is_python and kind == "b" and len(kinds) > 1 and is_inexact)
        or (is_python and text == "a / b" and is_inexact)
    )
    return None if differs else result


def is_moderate(*values):
    return all(value == 0 or 1e-9 < abs(complex(value)) < 1e9 for value in values)


def check(texts, left, right):
    tables = {}
    for text in texts:
        try:
            if not ("c" in (kind(left), kind(right)) and text in ORDERS):
                tables[text] = [expected(function(text), a, b, text) for a, b in pairs(left, right)]
        except TypeError:
            pass
        if text in tables:
            types = {type(value) for value in tables[text] if value is not None}
            assert types == {type_in_kernel(text, left, right)}, (text, left, right)
        else:
            with pytest.raises(ab.CompileError):
                type_in_kernel(text, left, right)
    assert disagreements(tables, left, right, agrees) == []


def agrees(text, found, wanted):
    if found.dtype.kind == "c":
        parts = [found.real, found.imag], [wanted.real, wanted.imag]
        if text in ("a / b", "a ** b"):
            return abs(found - wanted) <= 256 * np.finfo(found.dtype).eps * abs(wanted)
        return np.array_equal(*parts, equal_nan=True)
    if found.dtype.kind != "f":
        return found == wanted
    if text == "a ** b" and found != wanted and np.isfinite(wanted):
        return found in [np.nextafter(found.dtype.type(wanted), side) for side in (-np.inf, np.inf)]
    return is_identical(found, wanted)


@pytest.mark.parametrize("left", TYPES, ids=repr)
def test_operators_match_for_every_pair_of_types(left):
    for right in TYPES:
        check(BINARY, left, right)


def test_operators_of_one_operand_match_for_every_type():
    for left in TYPES:
        check(UNARY, left, bool)


@pytest.mark.parametrize("text", FOR_CONSTANTS)
def test_python_computes_these_operators_for_constants(text):
    constant = defined("f", f"def f(x): return {text}", {"a": np.arange(4)})
    assert computed(constant, 0) == constant(0)


def computed(function, *arguments):
    return ab.vectorize(function)(*arguments, device="interpreter")


def test_constant_operands_take_short_cuts_to_the_same_results():
    for type_ in INTEGERS:
        x = np.array(edges(type_))
        for f in (
            lambda x: (x // 8) ^ (x % 8) ^ (x // 1) ^ (x % 7) ^ (x // 7),
            lambda x: x**3 + x**0 + (x << 200 // 4) + (x >> 100),
            lambda x: (x < 300) ^ (x > -1) ^ (x <= 2**64 - 1) ^ (x < 2**64) ^ (x > -(2**70)),
        ):
            np.testing.assert_array_equal(computed(f, x), f(x), strict=True)


def test_a_python_number_takes_the_width_that_it_meets():
    x = np.linspace(0, 1, 50, dtype=np.float32)
    np.testing.assert_array_equal(computed(lambda x: x * 0.1, x), x * 0.1, strict=True)
    np.testing.assert_array_equal(computed(lambda x, a: x * a, x, 0.1), x * 0.1, strict=True)
    assert computed(lambda x, a: x * a, x, np.float64(0.1)).dtype == np.float64
    assert computed(lambda x: x ^ 0xFFFFFFFFFFFFFFFF, np.uint64(1)) == 2**64 - 2


def test_a_product_in_a_sum_is_rounded_once_unless_it_has_a_name():
    def named(a, c):
        product = a * a
        return product + c

    a = 1 + 2**-30
    assert computed(lambda a, c: a * a + c, a, -(a * a)) == 2**-60
    assert computed(named, a, -(a * a)) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda a, b: a // b, (np.int32(1), 0), "division by zero"),
        (lambda a, b: a % b, (7, 0), "division by zero"),
        (lambda a, b: a**b, (2, -1), "negative power"),
        (lambda a, b: a + b, (np.uint8(1), 256), "out of bounds for uint8"),
        (lambda a, b: a + b, (np.uint64(1), -1), "out of bounds for uint64"),
        (lambda a: int(a), (math.nan,), "no 64-bit integer"),
        (lambda a: math.floor(a), (2.0**63,), "no 64-bit integer"),
    ],
)
def test_what_has_no_value_stops_the_kernel_at_its_line(function, arguments, message):
    with pytest.raises(ab.KernelError, match=f"{message}.*\n.*lambda a"):
        computed(function, *arguments)


def test_rounding_and_extremes_are_pythons():
    x = np.array([-2.5, -0.7, 0.5, 1.5, 2.7, 1e15])
    for f in (
        lambda x: int(x),
        lambda x: round(x),
        lambda x: math.floor(x) * 1000 + math.ceil(x) * 10 + math.trunc(x),
        lambda x: min(x, 1, 0.6) + max((x, -1)),
        lambda x: divmod(x, -2)[0] * 8 + divmod(x, -2)[1],
        lambda x: (int(x).bit_count() or 0.25) + (x > 0 and x),
    ):
        np.testing.assert_array_equal(computed(f, x), [f(float(v)) for v in x])
    a, b = np.array([math.nan, 1.0]), np.array([1.0, math.nan])
    np.testing.assert_array_equal(computed(lambda a, b: min(a, b), a, b), a)
    assert np.isnan(computed(lambda a, b: np.maximum(a, b), a, b)).all()
    assert computed(lambda x: x.view(np.uint32).view(np.float32), np.float32(1.5)) == 1.5
    assert computed(lambda x: x.view(np.int32), np.float32(-2)) == -(2**30)


def test_refined_square_roots_are_correctly_rounded(run):
    """An AMD CPU does not refine them unless it is told to. The hardest lie near 1."""
    program = """
    @ab.kernel
    def root(y, x):
        y[ab.global_id(0)] = np.sqrt(x[ab.global_id(0)])

    for real in np.float32, np.float64:
        near_one = 1 + np.arange(-2000, 2000) * np.finfo(real).eps / 2
        x = np.concatenate([near_one, np.geomspace(1e-45, 1e38, 4000), [0, np.inf]]).astype(real)
        root.forall(len(x))(y := np.zeros_like(x), x)
        assert (y == np.sqrt(x)).all()
    """
    run(program, CC="cc -DREFINE_ROOTS")
