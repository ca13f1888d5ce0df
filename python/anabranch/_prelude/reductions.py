"""Functions of whole arrays. One item computes each, in row-major order."""

import math
from typing import Any

import numpy as np

from .. import _intrinsics
from .kinds import COMPLEX, FLOAT, UNSIGNED, inexact, is_nan

# Several of these hide the built-in function of their name.


def _wide(a: Any) -> Any:
    """The type in which NumPy adds and multiplies the elements."""
    if _intrinsics.kind(a) >= FLOAT:
        return np.result_type(a)
    elif _intrinsics.kind(a) == UNSIGNED:
        return np.uint64
    else:
        return np.int64


def _working(result: Any) -> Any:
    """The type to accumulate a `result` in. A float16 stops growing at 2048."""
    if result == np.float16:
        return np.float32
    else:
        return result


def _total(a: Any, wide: Any, skips_nan: bool) -> Any:
    """The sum, and how many elements are in it."""
    wide = _working(wide)
    total, count = wide(0), 0
    for i in range(a.size):
        x = a.flat[i]
        if not (skips_nan and is_nan(x)):
            total += wide(x)
            count += 1
    return total, count


def _product(a: Any, skips_nan: bool) -> Any:
    wide = _working(_wide(a))
    product = wide(1)
    for i in range(a.size):
        x = a.flat[i]
        if not (skips_nan and is_nan(x)):
            product *= wide(x)
    return _wide(a)(product)


def _mean(a: Any, skips_nan: bool) -> Any:
    """Not yet rounded to the elements' type."""
    wide = _working(inexact(a))
    total, count = _total(a, wide, skips_nan)
    return wide(total / wide(count).real)


def _squared(x: Any) -> Any:
    if _intrinsics.kind(x) == COMPLEX:
        return x.real * x.real + x.imag * x.imag
    else:
        return x * x


def _variance(a: Any, ddof: Any, skips_nan: bool) -> Any:
    middle = _mean(a, skips_nan)
    wide, real = np.result_type(middle), np.result_type(middle.real)
    total, count = real(0), 0
    for i in range(a.size):
        x = a.flat[i]
        if not (skips_nan and is_nan(x)):
            total += _squared(wide(x) - middle)
            count += 1
    return total / real(count - ddof if count > ddof else 0)


def _real(a: Any) -> Any:
    """The type of a size or a spread of the elements."""
    return np.result_type(inexact(a)(0).real)


def _extreme(a: Any, is_least: bool, skips_nan: bool) -> Any:
    """The first extreme element, and its position."""
    if _intrinsics.kind(a) == COMPLEX:
        _intrinsics.refuse("complex numbers have no order: compare their `abs` or `real`")
    assert a.size > 0, "an empty array has no least or greatest element"
    best, position = a.flat[0], 0
    for i in range(1, a.size):
        x = a.flat[i]
        replaces = x < best if is_least else x > best
        if replaces or (is_nan(best) if skips_nan else is_nan(x) and not is_nan(best)):
            best, position = x, i
    return best, position


def sum(a: Any) -> Any:
    return _wide(a)(_total(a, _wide(a), False)[0])


def nansum(a: Any) -> Any:
    return _wide(a)(_total(a, _wide(a), True)[0])


def prod(a: Any) -> Any:
    return _product(a, False)


def nanprod(a: Any) -> Any:
    return _product(a, True)


def mean(a: Any) -> Any:
    return inexact(a)(_mean(a, False))


def nanmean(a: Any) -> Any:
    return inexact(a)(_mean(a, True))


def var(a: Any, *, ddof: Any = 0) -> Any:
    return _real(a)(_variance(a, ddof, False))


def nanvar(a: Any, *, ddof: Any = 0) -> Any:
    return _real(a)(_variance(a, ddof, True))


def std(a: Any, *, ddof: Any = 0) -> Any:
    return _real(a)(np.sqrt(_variance(a, ddof, False)))


def nanstd(a: Any, *, ddof: Any = 0) -> Any:
    return _real(a)(np.sqrt(_variance(a, ddof, True)))


def min(a: Any) -> Any:
    return _extreme(a, True, False)[0]


def nanmin(a: Any) -> Any:
    return _extreme(a, True, True)[0]


def argmin(a: Any) -> Any:
    return np.int64(_extreme(a, True, False)[1])


def max(a: Any) -> Any:
    return _extreme(a, False, False)[0]


def nanmax(a: Any) -> Any:
    return _extreme(a, False, True)[0]


def argmax(a: Any) -> Any:
    return np.int64(_extreme(a, False, False)[1])


def count_nonzero(a: Any) -> Any:
    if _intrinsics.ndim(a) == 0:
        return np.int64(a != 0)
    count = np.int64(0)
    for i in range(a.size):
        count += np.int64(a.flat[i] != 0)
    return count


def any(a: Any) -> Any:
    return count_nonzero(a) != 0


def all(a: Any) -> Any:
    if _intrinsics.ndim(a) == 0:
        return np.bool_(a != 0)
    else:
        return count_nonzero(a) == a.size


def fill(a: Any, value: Any) -> None:
    a[...] = value


def _dot(a: Any, b: Any, conjugates: bool) -> Any:
    if _intrinsics.ndim(a) != 1 or _intrinsics.ndim(b) != 1:
        _intrinsics.refuse("a product takes two 1-D arrays in a kernel: loop over rows and columns")
    assert a.size == b.size, "the vectors of a product differ in length"
    result = _working(np.result_type(a, b))
    total = result(0)
    for i in range(a.size):
        x = result(a.flat[i])
        total = result(total + (result(x.conjugate()) if conjugates else x) * result(b.flat[i]))
    return np.result_type(a, b)(total)


def dot(a: Any, b: Any) -> Any:
    return _dot(a, b, False)


def vdot(a: Any, b: Any) -> Any:
    return _dot(a, b, True)


def norm(x: Any, ord: Any = None) -> Any:
    return _real(x)(_norm(x, ord))


def _norm(x: Any, ord: Any) -> Any:
    wide = _working(inexact(x))
    real = np.result_type(wide(0).real)
    total = real(0)
    if ord is None:
        for i in range(x.size):
            total += _squared(wide(x.flat[i]))
        return np.sqrt(total)
    else:
        if _intrinsics.ndim(x) != 1:
            _intrinsics.refuse("`norm` takes `ord` only for a 1-D array in a kernel")
        if ord == -math.inf:
            total = real(math.inf)
        for i in range(x.size):
            size = abs(wide(x.flat[i]))
            if ord == math.inf:
                total = np.maximum(total, size)
            elif ord == -math.inf:
                total = np.minimum(total, size)
            elif ord == 0:
                total += real(size != 0)
            else:
                total += size if ord == 1 else size * size if ord == 2 else size ** real(ord)
        if ord == 0 or ord == 1 or math.isinf(ord):
            return total
        return np.sqrt(total) if ord == 2 else total ** real(1 / ord)


# Python's own take a tuple or a 1-D array.


def sum_of(values: Any, start: Any = 0) -> Any:
    total = start
    for x in values:
        total = total + x
    return total


def any_of(values: Any) -> Any:
    found = False
    for x in values:
        found |= bool(x)
    return found


def all_of(values: Any) -> Any:
    holds = True
    for x in values:
        holds &= bool(x)
    return holds


def min_of(values: Any) -> Any:
    assert len(values) > 0, "`min` is given an empty array"
    best = values[0]
    for x in values:
        best = x if x < best else best
    return best


def max_of(values: Any) -> Any:
    assert len(values) > 0, "`max` is given an empty array"
    best = values[0]
    for x in values:
        best = x if x > best else best
    return best
