"""Products of vectors, matrices and stacks of matrices."""

from functools import reduce
from itertools import product as combinations
from math import prod
from operator import add
from typing import Any

import numpy
from numpy.typing import NDArray

from .._native import Ufunc, array_empty, array_numpy, array_small_product, ndarray
from ._dispatch import BY_NUMPY, Irregular, native
from ._elementwise import conjugate
from ._operands import (
    FLOAT32,
    SMALL,
    cast,
    common_shape,
    delivered,
    in_c_order,
    integer,
    integers,
    lazy,
    some_axes,
)
from ._reductions import reduced
from ._variants import by_linalg, compute, quickest
from ._views import ravel, transpose

# Up to this many terms, a product with a matrix takes less time than choosing a variant.
_DIRECT = 1 << 16
# The most terms in one statement, which bounds the memory if they have to be stored.
_TERMS = 1 << 22
# From this many terms for each matrix of a stack, the matrices are multiplied one by one.
_TILED = 1 << 16
# The bytes that copies of operands may take, beyond a tenth of the arrays.
_COPIED = 24 << 20
# With a shorter side, BLAS is so far ahead of a sum, or of tiles, that a trial would be wasted.
_THIN, _TILE = 16, 256
# A trial competes with BLAS's spinning threads for milliseconds. A smaller matrix takes less.
_TRIED = 32 << 20
_FEW = 4
_multiply = Ufunc(numpy.multiply)


def matmul(a: Any, b: Any) -> Any:
    """What `a @ b` and the ufunc do beyond small arrays."""
    try:
        return product(lazy(a), lazy(b))
    except Irregular:
        pass
    # Outside the handler, so that NumPy's error does not have ours as its context.
    return array_numpy("matmul", numpy.matmul, (a, b), None)


def product(a: ndarray, b: ndarray) -> Any:
    """`a @ b`."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Irregular
    if (result := array_small_product(a, b)) is not NotImplemented:
        return result
    axes = a.ndim + b.ndim
    if axes > 2 and (a.size * b.size <= _DIRECT * a.shape[-1] or _are_small(a, b)):
        return _by_numpy(a, b)
    # A loop may have thousands of these.
    if axes == 3 and a.dtype == b.dtype and a.dtype.char != "e":
        return _with_vector(a, b)
    if not (_is_stacked_in_order(a) and _is_stacked_in_order(b)):
        # NumPy's result follows that order.
        return _by_numpy(a, b)
    if a.dtype != b.dtype or a.dtype.char == "e":
        dtype = numpy.promote_types(a.dtype, b.dtype)
        if dtype.char == "e":
            return product(cast(a, FLOAT32), cast(b, FLOAT32)).astype(dtype)
        a, b = cast(a, dtype), cast(b, dtype)
    if a.ndim == b.ndim == 1:
        return contracted(a, b, (0,))
    if a.ndim > 2 and b.ndim <= 2:
        rows = product(a.reshape(-1, a.shape[-1]), b)
        rows.shape = a.shape[:-1] + b.shape[1:]
        return rows
    if a.ndim == 1 or b.ndim == 1 or b.shape[-1] == 1 or a.shape[-2] == 1:
        return _with_vector(a, b)
    return _of_matrices(a, b)


def _is_stacked_in_order(x: ndarray) -> bool:
    if x.ndim < 4:
        return True
    steps = [abs(step) for step, n in zip(x.strides[:-2], x.shape, strict=False) if step and n > 1]
    return steps == sorted(steps, reverse=True)


def contracted(a: ndarray, b: ndarray, axes: tuple[int, ...]) -> Any:
    """The sum of `a * b` along axes, which fuses with what computes them."""
    return reduced("max" if a.dtype.kind == "b" else "sum", a * b, axes, False, a.dtype)


def _by_numpy(a: ndarray, b: ndarray) -> Any:
    return array_numpy(None, numpy.matmul, (a, b), None)


def _lengths(a: ndarray, b: ndarray) -> tuple[tuple[int, ...], list[int]]:
    """The shape of the stack, and the rows, depth and columns of each product."""
    stack = common_shape(a.shape[:-2], b.shape[:-2]) if a.ndim > 2 or b.ndim > 2 else ()
    return stack, [a.shape[-2] if a.ndim > 1 else 1, a.shape[-1], b.shape[-1] if b.ndim > 1 else 1]


def _summed(a: ndarray, b: ndarray) -> Any:
    """`a @ b` as a multiplication and a sum."""
    if b.ndim == 1:
        return in_c_order(contracted(a, b, (a.ndim - 1,)))
    if a.ndim == 1:
        return in_c_order(contracted(a[:, None], b, (b.ndim - 2,)))
    return in_c_order(contracted(a[..., None], b[..., None, :, :], (max(a.ndim, b.ndim) - 1,)))


def _finished(result: Any) -> Any:
    """The cost model times a variant until it returns."""
    compute(result)
    return result


def _with_vector(a: ndarray, b: ndarray) -> Any:
    stack, (rows, depth, columns) = _lengths(a, b)
    matrix = a if a.size >= b.size else b
    if a.dtype.kind not in "fc" or rows == columns == 1:
        return _summed(a, b)
    # Our sums are slow along short rows.
    is_long = min(depth, max(rows, columns)) >= _THIN
    if is_long and matrix._is_formula:
        return _summed(a, b)
    variants = {"blas": lambda: _by_numpy(a, b), "sum": lambda: _finished(_summed(a, b))}
    is_open = is_long and matrix.nbytes >= _TRIED
    return quickest("matvec", (a, b), (prod(stack), rows, depth, columns), variants, is_open)


def _of_matrices(a: ndarray, b: ndarray) -> Any:
    stack, lengths = _lengths(a, b)

    def summed() -> Any:
        rows, depth, columns = lengths
        result = array_empty((*stack, rows, columns), a.dtype, "C")
        step = max(1, _TERMS // (prod(stack) * depth * columns))
        for first in range(0, rows, step):
            result[..., first : first + step, :] = _summed(a[..., first : first + step, :], b)
        return result

    if a.dtype.kind not in "fc":
        return summed()
    if not stack and max(sorted(lengths)[:2]) <= _FEW and 0 < lengths[1] <= _FEW:
        # A few terms fuse with their neighbours, and leave no threads of BLAS spinning.
        return in_c_order(reduce(add, (a[:, k, None] * b[k] for k in range(lengths[1]))))
    variants = {"blas": lambda: _by_numpy(a, b)}
    if stack and prod(lengths) < _TILED:
        variants["sum"] = lambda: _finished(summed())
    else:
        variants["tiles"] = lambda: array_numpy(None, _tiled, (a, b, stack), None)
    is_open = "sum" in variants or min(lengths) >= _TILE
    return quickest("matmul", (a, b), (prod(stack), *lengths), variants, is_open)


def _tiled(a: NDArray[Any], b: NDArray[Any], stack: tuple[int, ...]) -> NDArray[Any]:
    """By `linalg`, which copies its operands into tiles. So large ones go a block at a time."""
    whole = rows, depth, columns = (*a.shape[-2:], b.shape[-1])
    room = (_COPIED + (a.nbytes + b.nbytes) // 10) // a.itemsize + rows * columns // 10
    parts = [1, 1, 1]
    while True:
        m, k, n = (-(-length // count) for length, count in zip(whole, parts, strict=True))
        if m * k + k * n + 2 * m * n <= room:
            break
        # Cutting the depth costs a sum too.
        parts[max((m, 0), (k // 2, 1), (n, 2))[1]] += 1
    if not stack and parts == [1, 1, 1]:
        return numpy.ascontiguousarray(by_linalg("matmul", a, b))
    a, b = (numpy.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    result = numpy.empty((*stack, rows, columns), a.dtype)
    for at, i, j in combinations(numpy.ndindex(stack), range(0, rows, m), range(0, columns, n)):
        block, left, right = result[at][i : i + m, j : j + n], a[at][i : i + m], b[at][:, j : j + n]
        block[...] = by_linalg("matmul", left[:, :k], right[:k])
        for first in range(k, depth, k):
            block += by_linalg("matmul", left[:, first : first + k], right[first : first + k])
    return result


@native(numpy.linalg.matmul)
def _matmul(x1: Any, x2: Any, /) -> Any:
    return product(lazy(x1), lazy(x2))


def _are_small(a: ndarray, b: ndarray) -> bool:
    """By size alone, since NumPy's sums have other bits."""
    return a.size <= SMALL and b.size <= SMALL


def _over_axes(a: ndarray, b: ndarray, left: tuple[int, ...], right: tuple[int, ...]) -> Any:
    """The product that sums over these axes of `a` and of `b`."""
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise Irregular
    rows = [axis for axis in range(a.ndim) if axis not in left]
    columns = [axis for axis in range(b.ndim) if axis not in right]
    front, back = [a.shape[axis] for axis in rows], [b.shape[axis] for axis in columns]
    depth = prod([a.shape[axis] for axis in left])
    first = transpose(a, [*rows, *left]).reshape(prod(front), depth)
    second = transpose(b, [*right, *columns]).reshape(depth, prod(back))
    return product(first, second).reshape(front + back)


@native(numpy.dot, numpy.ndarray.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is None and (result := array_small_product(a, b)) is not NotImplemented:
        return result
    x, y = lazy(a), lazy(b)
    if out is not None and not (isinstance(out, ndarray) and out.flags.c_contiguous):
        return NotImplemented
    if not x.ndim or not y.ndim:
        scaled = _multiply(x, y)
        is_blas = scaled.ndim <= 2 and scaled.dtype.char in "fdFD"
        return delivered(in_c_order(scaled) if is_blas else scaled, out)
    if y.ndim <= 2:
        result = product(x, y)
        # Unlike `matmul`, it does not follow a stack's order.
        return delivered(in_c_order(result) if x.ndim > 2 else result, out)
    return delivered(_over_axes(x, y, (x.ndim - 1,), (y.ndim - 2,)), out)


@native(numpy.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    x, y = lazy(a), lazy(b)
    return BY_NUMPY if _are_small(x, y) else product(conjugate(ravel(x)), ravel(y))


@native(numpy.inner)
def _inner(a: Any, b: Any, /) -> Any:
    x, y = lazy(a), lazy(b)
    if _are_small(x, y):
        return BY_NUMPY
    if y.ndim <= 2 or not x.ndim:
        return _dot(x, y.T if x.ndim else y)
    return _over_axes(x, y, (x.ndim - 1,), (y.ndim - 1,))


@native(numpy.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = lazy(a), lazy(b)
    if _are_small(x, y):
        return BY_NUMPY
    if type(axes) not in (list, tuple):
        axes = list(range(-integer(axes), 0)), list(range(axes))
    if len(axes) != 2:
        return NotImplemented
    left, right = some_axes(integers(axes[0]), x.ndim), some_axes(integers(axes[1]), y.ndim)
    return _over_axes(x, y, left, right)


@native(numpy.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = lazy(a), lazy(b)
    column, row = x.reshape(x.size, 1), y.reshape(1, y.size)
    return column * row if out is None else _multiply(column, row, out)
