"""What `math` has beyond the compiler's functions, and NumPy's functions of the same names."""

import math
from typing import Any

import numpy as np

from .kinds import common, inexact, require_real, require_whole


def _as_float(x: Any) -> Any:
    """As `math` reads it: a float keeps its type."""
    return type(math.fabs(x))(x)


def _power_of_two(exponent: Any) -> Any:
    """For an exponent from -1022 to 1023."""
    return np.int64((exponent + 1023) << 52).view(np.float64)


def ldexp(x: Any, exponent: Any) -> Any:
    require_whole(exponent)
    # Only the last product can round, since the fraction is then still a normal number.
    fraction, own = frexp(np.float64(x))
    total = own + (2200 if exponent > 2200 else max(int(exponent), -2200))
    total = min(max(total, -1100), 1100)
    first = total >> 1
    return type(math.fabs(x))(fraction * _power_of_two(first) * _power_of_two(total - first))


def frexp(x: Any) -> Any:
    wide, exponent = np.float64(x), 0
    if wide != 0 and math.isfinite(wide):
        is_subnormal = abs(wide) < 2.0**-1022
        bits = (wide * 2.0**54 if is_subnormal else wide).view(np.int64)
        exponent = int((bits >> 52) & 0x7FF) - (1076 if is_subnormal else 1022)
        wide = ((bits & ~(0x7FF << 52)) | (1022 << 52)).view(np.float64)
    return type(math.fabs(x))(wide), exponent


def modf(x: Any) -> Any:
    x = _as_float(x)
    real = type(x)
    whole = real(np.trunc(x))
    return math.copysign(real(0) if math.isinf(x) else x - whole, x), whole


def nextafter(x: Any, y: Any) -> Any:
    real = type(math.hypot(x, y))
    start, goal = real(x), real(y)
    step = 1 if start == 0 or (start < goal) == (start > 0) else -1
    start_bits = math.copysign(start, goal) if start == 0 else start
    if np.result_type(start) == np.float64:
        moved = real((start_bits.view(np.int64) + step).view(np.float64))
    elif np.result_type(start) == np.float32:
        moved = real(np.int32(start_bits.view(np.int32) + step).view(np.float32))
    else:
        moved = real(np.int16(start_bits.view(np.int16) + step).view(np.float16))
    if math.isnan(start) or math.isnan(goal):
        return start + goal
    return goal if start == goal else moved


def remainder(x: Any, y: Any) -> Any:
    """What is left after the nearest multiple of `y`, the even one if two are as near."""
    real = type(math.hypot(x, y))
    size, unit = abs(real(x)), abs(real(y))
    left = math.fmod(size, unit)
    rest = unit - left
    if rest < left or (rest == left and math.fmod(size, unit + unit) > unit):
        left = -rest
    return math.copysign(real(1), real(x)) * left


def _magnitude(x: Any) -> Any:
    require_whole(x)
    return np.uint64(0) - np.uint64(x) if x < 0 else np.uint64(x)


def gcd(a: Any, b: Any) -> Any:
    m, n = _magnitude(a), _magnitude(b)
    while n != 0:
        m, n = n, m % n
    return int(m)


def lcm(a: Any, b: Any) -> Any:
    divisor = np.uint64(gcd(a, b))
    return 0 if divisor == 0 else int(_magnitude(a) // divisor * _magnitude(b))


def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> Any:
    assert rel_tol >= 0 and abs_tol >= 0, "a tolerance cannot be negative"
    x, y = float(a), float(b)
    distance = abs(x - y)
    is_near = distance <= max(float(rel_tol) * max(abs(x), abs(y)), float(abs_tol))
    return x == y or (is_near and math.isfinite(x) and math.isfinite(y))


def np_ldexp(x: Any, exponent: Any) -> Any:
    require_real(x)
    return ldexp(inexact(x)(x), exponent)


def np_frexp(x: Any) -> Any:
    require_real(x)
    fraction, exponent = frexp(inexact(x)(x))
    return fraction, np.int32(exponent)


def np_modf(x: Any) -> Any:
    return modf(inexact(x)(x))


def np_nextafter(x: Any, y: Any) -> Any:
    x, y = common(x, y)
    return nextafter(inexact(x)(x), inexact(x)(y))
