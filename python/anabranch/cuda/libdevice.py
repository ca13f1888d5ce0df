"""The common functions of NVIDIA's libdevice, computed by Anabranch's own maths.

A name that ends in `f` takes and gives float32. Those that start with `fast_` are as accurate as
the others.
"""

import math
import operator
from typing import Any

import numpy as np

from .. import _intrinsics
from . import _missing, _numbers
from ._generated import named
from ._numbers import typed


def _round(x: Any) -> Any:
    """Halves go away from zero."""
    whole = np.trunc(x)
    return whole + math.copysign(type(x)(1), x) if abs(x - whole) >= 0.5 else whole


def _saturate(x: Any) -> Any:
    return np.fmin(np.fmax(x, type(x)(0)), type(x)(1))


def _fdim(x: Any, y: Any) -> Any:
    return type(x)(0) if x <= y else x - y


def _normcdf(x: Any) -> Any:
    return 0.5 * math.erfc(-np.float64(x) * 0.7071067811865476)


def _rcbrt(x: Any) -> Any:
    return type(x)(1) / np.cbrt(x)


def _sinpi(x: Any) -> Any:
    """The argument is reduced exactly, so whole numbers give 0."""
    turn = math.remainder(np.float64(x), 2.0)
    folded = math.copysign(1.0, turn) - turn if abs(turn) > 0.5 else turn
    return math.sin(math.pi * folded)


def _cospi(x: Any) -> Any:
    turn = abs(math.remainder(np.float64(x), 2.0))
    return math.cos(math.pi * turn) if turn < 0.25 else math.sin(math.pi * (0.5 - turn))


def _sad(x: Any, y: Any, z: Any) -> Any:
    return abs(np.int64(x) - np.int64(y)) + z


def _high_32(x: Any, y: Any) -> Any:
    return (x * y) >> 32


def _high_64(x: Any, y: Any) -> Any:
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    first = (x >> half) * (y & low) + (((x & low) * (y & low)) >> half)
    second = (x & low) * (y >> half) + (first & low)
    return (x >> half) * (y >> half) + (first >> half) + (second >> half)


def _pair(name: str, real: Any, first: Any, second: Any) -> Any:
    def function(x: Any) -> Any:
        return real(first(real(x))), real(second(real(x)))

    return named(name, function)


def _split(name: str, real: Any, split: Any) -> Any:
    def function(x: Any) -> Any:
        return split(real(x))

    return named(name, function)


def _viewed(name: str, source: Any, result: Any) -> Any:
    def function(x: Any) -> Any:
        return source(x).view(result)

    return named(name, function)


_IN_MATH = """acos acosh asin asinh atan atanh cos cosh erf erfc exp expm1 fabs lgamma log log10
    log1p log2 sin sinh sqrt tan tanh"""
_OF_ONE = {
    **{name: getattr(math, name) for name in _IN_MATH.split()},
    **{name: getattr(np, name) for name in ("cbrt", "ceil", "exp2", "floor", "rint", "trunc")},
    "nearbyint": np.rint,
    "tgamma": math.gamma,
    "round": _round,
    "rsqrt": _numbers.rsqrt,
    "rcbrt": _rcbrt,
    "exp10": _numbers.exp10,
    "normcdf": _normcdf,
    "sinpi": _sinpi,
    "cospi": _cospi,
}
_OF_TWO = {
    **{name: getattr(math, name) for name in ("atan2", "copysign", "fmod", "hypot", "pow")},
    "nextafter": math.nextafter,
    "remainder": math.remainder,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "fdim": _fdim,
}


def _of_floats(real: Any, end: str) -> list[Any]:
    tests = {"isnan": math.isnan, "isinf": math.isinf, "signbit": np.signbit}
    return [
        *(typed(name + end, f, real, real) for name, f in _OF_ONE.items()),
        *(typed(name + end, f, real, real, real) for name, f in _OF_TWO.items()),
        *(typed(name + (end or "d"), f, np.int32, real) for name, f in tests.items()),
        typed("finitef" if end else "isfinited", math.isfinite, np.int32, real),
        typed("fma" + end, _intrinsics.fma, real, real, real, real),
        typed("ldexp" + end, math.ldexp, real, real, np.int32),
        typed("scalbn" + end, math.ldexp, real, real, np.int32),
        typed("powi" + end, math.pow, real, np.float64, np.int32),
        typed("llrint" + end, np.rint, np.int64, real),
        typed("llround" + end, _round, np.int64, real),
        _pair("sincos" + end, real, math.sin, math.cos),
        _pair("sincospi" + end, real, _sinpi, _cospi),
        _split("frexp" + end, real, np.frexp),
        _split("modf" + end, real, np.modf),
    ]


def _of_integers(whole: Any, unsigned: Any, ll: str) -> list[Any]:
    return [
        typed(f"{ll}abs", abs, whole, whole),
        *(typed(ll + f.__name__, f, whole, whole, whole) for f in (min, max)),
        *(typed(f"u{ll}{f.__name__}", f, unsigned, unsigned, unsigned) for f in (min, max)),
        *(typed(name + ll, getattr(_numbers, name), np.int32, whole) for name in _COUNTS),
        typed(f"brev{ll}", _numbers.brev, whole, whole),
    ]


_COUNTS = ("popc", "clz", "ffs")
_ALL = [
    *_of_floats(np.float64, ""),
    *_of_floats(np.float32, "f"),
    *_of_integers(np.int32, np.uint32, ""),
    *_of_integers(np.int64, np.uint64, "ll"),
    typed("saturatef", _saturate, np.float32, np.float32),
    typed("fast_fdividef", operator.truediv, np.float32, np.float32, np.float32),
    typed("sad", _sad, np.int32, np.int32, np.int32, np.int32),
    typed("usad", _sad, np.uint32, np.uint32, np.uint32, np.uint32),
    typed("mulhi", _high_32, np.int32, np.int32, np.int32),
    typed("umulhi", _high_32, np.uint32, np.uint32, np.uint32),
    typed("umul64hi", _high_64, np.uint64, np.uint64, np.uint64),
    _viewed("float_as_int", np.float32, np.int32),
    _viewed("int_as_float", np.int32, np.float32),
    _viewed("double_as_longlong", np.float64, np.int64),
    _viewed("longlong_as_double", np.int64, np.float64),
]
_BY_NAME = {function.__name__: function for function in _ALL}
for _name in ("cos", "exp", "exp10", "log", "log10", "log2", "pow", "sin", "sincos", "tan"):
    _BY_NAME[f"fast_{_name}f"] = _BY_NAME[f"{_name}f"]

__all__ = sorted(_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _BY_NAME:
        _missing.refuse(f"libdevice.{name}")
    return _BY_NAME[name]
