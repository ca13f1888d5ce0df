"""Functions of the bits of an integer, and of float16."""

import math
import operator
from typing import Any

import numpy as np

from .. import _intrinsics
from .._prelude.kinds import FLOAT, require_whole
from ._generated import named
from ._missing import Namespace


def as_bits(x: Any) -> Any:
    """An int64 that two numbers of one type share just when they have the same bits."""
    if _intrinsics.kind(x) == FLOAT:
        return np.float64(x).view(np.int64)
    else:
        return np.int64(x)


def _bits(x: Any) -> Any:
    """Those of an integer, without copies of its sign, and how many its type has."""
    require_whole(x)
    width = 8 * x.dtype.itemsize
    return np.uint64(x) & (~np.uint64(0) >> np.uint64(64 - width)), width


def popc(x: Any) -> Any:
    """The number of bits that are set."""
    return x.dtype.type(_bits(x)[0].bit_count())


def clz(x: Any) -> Any:
    """The number of zeros before the highest bit that is set."""
    bits, width = _bits(x)
    for step in range(6):
        bits |= bits >> np.uint64(1 << step)
    return x.dtype.type(width - bits.bit_count())


def ffs(x: Any) -> Any:
    """The position of the lowest bit that is set, counted from 1, or 0 if there is none."""
    bits = _bits(x)[0]
    return np.uint32(0 if bits == 0 else (bits ^ (bits - np.uint64(1))).bit_count())


def brev(x: Any) -> Any:
    """The same bits in the reverse order."""
    bits, width = _bits(x)
    mask = ~np.uint64(0)
    for step in range(6):
        shift = np.uint64(32 >> step)
        mask ^= mask << shift
        bits = ((bits >> shift) & mask) | ((bits & mask) << shift)
    return x.dtype.type(bits >> np.uint64(64 - width))


def selp(predicate: Any, a: Any, b: Any) -> Any:
    """`a` if `predicate` is true, and otherwise `b`."""
    return a if predicate else b


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    return _intrinsics.fma(a, b, c)


def cbrt(x: Any) -> Any:
    """The cube root."""
    return np.cbrt(x)


def rsqrt(x: Any) -> Any:
    return type(x)(1) / math.sqrt(x)


def reciprocal(x: Any) -> Any:
    return type(x)(1) / x


def exp10(x: Any) -> Any:
    return math.pow(type(x)(10), x)


def typed(name: str, function: Any, result: Any, *types: Any) -> Any:
    """`function` with its arguments cast to `types`, and its result to `result`."""
    first, second, third = (types * 3)[:3]

    def of_one(x: Any) -> Any:
        return result(function(first(x)))

    def of_two(x: Any, y: Any) -> Any:
        return result(function(first(x), second(y)))

    def of_three(x: Any, y: Any, z: Any) -> Any:
        return result(function(first(x), second(y), third(z)))

    return named(name, (of_one, of_two, of_three)[len(types) - 1])


def _half(name: str, function: Any, count: int = 1, result: Any = np.float16) -> Any:
    return staticmethod(typed(name, function, result, *[_widened] * count))


def _widened(x: Any) -> Any:
    return np.float32(np.float16(x))


def _exact_fma(a: Any, b: Any, c: Any) -> Any:
    return np.float64(a) * np.float64(b) + np.float64(c)


class fp16(metaclass=Namespace):
    """Arithmetic on float16. Each function computes in float32 and rounds its result."""

    hadd = _half("hadd", operator.add, 2)
    hsub = _half("hsub", operator.sub, 2)
    hmul = _half("hmul", operator.mul, 2)
    hdiv = _half("hdiv", operator.truediv, 2)
    hfma = _half("hfma", _exact_fma, 3)
    hneg = _half("hneg", operator.neg)
    habs = _half("habs", abs)
    hmax = _half("hmax", np.fmax, 2)
    hmin = _half("hmin", np.fmin, 2)
    heq = _half("heq", operator.eq, 2, bool)
    hne = _half("hne", operator.ne, 2, bool)
    hge = _half("hge", operator.ge, 2, bool)
    hgt = _half("hgt", operator.gt, 2, bool)
    hle = _half("hle", operator.le, 2, bool)
    hlt = _half("hlt", operator.lt, 2, bool)
    hsin = _half("hsin", np.sin)
    hcos = _half("hcos", np.cos)
    htanh = htanh_approx = _half("htanh", np.tanh)
    hlog = _half("hlog", np.log)
    hlog2 = _half("hlog2", np.log2)
    hlog10 = _half("hlog10", np.log10)
    hexp = _half("hexp", np.exp)
    hexp2 = _half("hexp2", np.exp2)
    hexp10 = _half("hexp10", exp10)
    hsqrt = _half("hsqrt", np.sqrt)
    hrsqrt = _half("hrsqrt", rsqrt)
    hrcp = _half("hrcp", reciprocal)
    hfloor = _half("hfloor", np.floor)
    hceil = _half("hceil", np.ceil)
    hrint = _half("hrint", np.rint)
    htrunc = _half("htrunc", np.trunc)
