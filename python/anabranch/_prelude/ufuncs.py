"""NumPy's functions of numbers, which give NumPy's types under any typing rules."""

import math
from typing import Any

import numpy as np

from .. import _intrinsics
from . import floats
from .kinds import BOOL, COMPLEX, FLOAT, SIGNED, common, inexact, is_nan, require_real


def _counted(x: Any) -> Any:
    """Where NumPy has no loop for bool, it takes that of int8."""
    if _intrinsics.kind(x) == BOOL:
        return np.int8(x)
    else:
        return np.result_type(x)(x)


def _both_counted(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return _counted(x), _counted(y)


def add(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x + y)


def subtract(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x - y)


def multiply(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x * y)


def divide(a: Any, b: Any) -> Any:
    result = inexact(np.result_type(a, b)(0))
    return result(a) / result(b)


def floor_divide(a: Any, b: Any) -> Any:
    x, y = _both_counted(a, b)
    return type(x)(x // y)


def remainder(a: Any, b: Any) -> Any:
    x, y = _both_counted(a, b)
    return type(x)(x % y)


def divmod(a: Any, b: Any) -> Any:
    return floor_divide(a, b), remainder(a, b)


def negative(x: Any) -> Any:
    return np.result_type(x)(-x)


def positive(x: Any) -> Any:
    return np.result_type(x)(+x)


def reciprocal(x: Any) -> Any:
    x = _counted(x)
    if _intrinsics.kind(x) >= FLOAT:
        return type(x)(1) / x
    else:
        assert x != 0, "division by zero"
        return x if x == 1 or x == -1 else type(x)(0)


def square(x: Any) -> Any:
    x = _counted(x)
    return type(x)(x * x)


def float_power(a: Any, b: Any) -> Any:
    wide = np.result_type(a, b, np.float64(0))
    return wide(a) ** wide(b)


def sign(x: Any) -> Any:
    x = _counted(x)
    if _intrinsics.kind(x) == COMPLEX:
        real, imag = float(x.real), float(x.imag)
        if math.isinf(real) or math.isinf(imag):
            real, imag = (_unit_if_infinite(real), _unit_if_infinite(imag))
            if real != 0 and imag != 0:
                real = imag = math.nan
        size = math.hypot(real, imag)
        return type(x)(complex(real / size, imag / size) if size != 0 else 0j)
    else:
        return x if is_nan(x) else type(x)(int(x > 0) - int(x < 0))


def _unit_if_infinite(x: Any) -> Any:
    return math.copysign(1.0, x) if math.isinf(x) else 0.0


def heaviside(x: Any, at_zero: Any) -> Any:
    result = inexact(np.result_type(x, at_zero)(0))
    return result(x) if is_nan(x) else result(at_zero) if x == 0 else result(x > 0)


def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    return _at_most(_at_least(np.result_type(a)(a), a_min), a_max)


def _cast(bound: Any, result: Any) -> Any:
    """A Python `int` that does not fit is no error in a bound, which is then not reached."""
    if _intrinsics.kind(bound) == SIGNED:
        return result(np.int64(bound))
    else:
        return result(bound)


def _at_least(x: Any, bound: Any) -> Any:
    if bound is None:
        return x
    else:
        result = np.result_type(x, bound)
        return _cast(bound, result) if x < bound or is_nan(bound) else result(x)


def _at_most(x: Any, bound: Any) -> Any:
    if bound is None:
        return x
    else:
        result = np.result_type(x, bound)
        return _cast(bound, result) if x > bound or is_nan(bound) else result(x)


def where(condition: Any, x: Any, y: Any) -> Any:
    x, y = common(x, y)
    return x if condition else y


def _precedes(x: Any, y: Any) -> Any:
    """NumPy orders complex numbers by their real parts first."""
    if _intrinsics.kind(x) == COMPLEX or _intrinsics.kind(y) == COMPLEX:
        is_before = x.real < y.real or (x.real == y.real and x.imag < y.imag)
        return is_before and not (is_nan(x) or is_nan(y))
    else:
        return x < y


def fmin(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return y if _precedes(y, x) or is_nan(x) else x


def fmax(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return y if _precedes(x, y) or is_nan(x) else x


def gcd(a: Any, b: Any) -> Any:
    return np.result_type(a, b)(np.int64(floats.gcd(a, b)))


def lcm(a: Any, b: Any) -> Any:
    return np.result_type(a, b)(np.int64(floats.lcm(a, b)))


def equal(a: Any, b: Any) -> Any:
    return np.bool_(a == b)


def not_equal(a: Any, b: Any) -> Any:
    return np.bool_(a != b)


def less(a: Any, b: Any) -> Any:
    return np.bool_(_precedes(a, b))


def less_equal(a: Any, b: Any) -> Any:
    return np.bool_(_precedes(a, b) or a == b)


def greater(a: Any, b: Any) -> Any:
    return less(b, a)


def greater_equal(a: Any, b: Any) -> Any:
    return less_equal(b, a)


def logical_and(a: Any, b: Any) -> Any:
    return np.bool_(bool(a) & bool(b))


def logical_or(a: Any, b: Any) -> Any:
    return np.bool_(bool(a) | bool(b))


def logical_xor(a: Any, b: Any) -> Any:
    return np.bool_(bool(a) != bool(b))


def logical_not(x: Any) -> Any:
    return np.bool_(not x)


def bitwise_and(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x & y)


def bitwise_or(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x | y)


def bitwise_xor(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return type(x)(x ^ y)


def invert(x: Any) -> Any:
    result = np.result_type(x)
    return result(~result(x))


def left_shift(a: Any, b: Any) -> Any:
    x, y = _both_counted(a, b)
    return type(x)(x << y)


def right_shift(a: Any, b: Any) -> Any:
    x, y = _both_counted(a, b)
    return type(x)(x >> y)


def deg2rad(x: Any) -> Any:
    return np.radians(x)


def rad2deg(x: Any) -> Any:
    return np.degrees(x)


def _ordered(a: Any, b: Any) -> Any:
    """The greater as a float, and how far below it the other is."""
    require_real(np.result_type(a, b)(0))
    result = inexact(np.result_type(a, b)(0))
    x, y = result(a), result(b)
    return np.maximum(x, y), result(0) if x == y else -abs(x - y)


def logaddexp(a: Any, b: Any) -> Any:
    greater, gap = _ordered(a, b)
    return greater + np.log1p(np.exp(gap))


def logaddexp2(a: Any, b: Any) -> Any:
    greater, gap = _ordered(a, b)
    return greater + np.log1p(np.exp2(gap)) * type(gap)(1.4426950408889634)


def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    result = inexact(np.result_type(a, b)(0))
    x, y = result(a), result(b)
    real = type(abs(y))
    is_near = abs(x - y) <= real(atol) + real(rtol) * abs(y) and not is_nan(y - y)
    return np.bool_(is_near or x == y or (bool(equal_nan) and is_nan(x) and is_nan(y)))
