"""`linalg.solve` and `linalg.cholesky`, by LAPACK or by `anabranch.linalg`."""

from functools import partial
from typing import Any

import numpy
from numpy.typing import NDArray

from .. import linalg
from .._native import array_numpy, ndarray
from ._dispatch import BY_NUMPY, Function, native
from ._operands import lazy
from ._variants import by_linalg, quickest

# Below this order, a matrix has too few tiles to share between threads.
_LARGE = 256


def _is_large(a: ndarray) -> bool:
    return a.ndim == 2 and a.shape[0] == a.shape[1] >= _LARGE and a.dtype.char in "fdFD"


def _either(lapack: Function, ours: Function, operands: tuple[ndarray, ...], depth: int) -> Any:
    def tiled(*arrays: NDArray[Any]) -> Any:
        dtype = numpy.result_type(*arrays)
        # NumPy computes in double precision, whatever it is given.
        wide = numpy.promote_types(dtype, numpy.float64)
        try:
            result = ours(*(x.astype(wide, copy=False) for x in arrays))
        except linalg.LinAlgError:
            # We refuse more than LAPACK does, such as NaN and pivots that are only rounding error.
            return lapack(*arrays)
        return result.astype(dtype, order="C", copy=False)

    variants = {
        "lapack": lambda: array_numpy(None, lapack, operands, None),
        "tiles": lambda: array_numpy(None, tiled, operands, None),
    }
    return quickest(lapack.__name__, operands, (*operands[0].shape, depth), variants)


def _solve_or_raise(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """`linalg.solve`, with an error in place of its warnings."""
    return by_linalg("solve_or_fail", a, b.reshape(len(b), -1)).reshape(b.shape)


@native(numpy.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    x, y = lazy(a), lazy(b)
    if not _is_large(x) or y.ndim not in (1, 2) or not y.size or y.dtype.char not in "fdFD":
        return BY_NUMPY
    return _either(numpy.linalg.solve, _solve_or_raise, (x, y), len(x) // 3 + y.size // len(y))


@native(numpy.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    x = lazy(a)
    if upper or not _is_large(x):
        return BY_NUMPY
    return _either(numpy.linalg.cholesky, partial(by_linalg, "cholesky"), (x,), len(x) // 6)
