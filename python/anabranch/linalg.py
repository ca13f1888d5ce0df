"""Dense linear algebra on every core, for real and complex matrices of any strides.

Results have the same bits for any number of threads. As in `numpy.linalg`, the arithmetic is in
single precision only if every input is.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._dense import unmasked
from ._errors import ArgumentError, LinAlgError

__all__ = ["LinAlgError", "cholesky", "matmul", "solve"]


def solve(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """Return `x` with `a @ x == b`, for a vector `b` or a matrix of right-hand sides.

    It uses Cholesky if `a` is exactly Hermitian and proves positive definite, and otherwise LU.
    A `RuntimeWarning` says if `a` is nearly singular, or if `x` stays inaccurate after refinement.
    """
    matrix, right = _of_one_dtype(a, b)
    x = _native.linalg("solve", _matrix(matrix), _columns(right))
    return x.reshape(right.shape)


def cholesky(a: ArrayLike) -> NDArray[Any]:
    """Return the lower triangle `l` with `l @ l.conj().T == a`, from the lower triangle of `a`."""
    return _native.linalg("cholesky", _matrix(*_of_one_dtype(a)), None)


def matmul(a: ArrayLike, b: ArrayLike) -> NDArray[Any]:
    """Return `a @ b`, for matrices or vectors. Integers are multiplied as float64."""
    left, right = _of_one_dtype(a, b)
    rows = _matrix(left[None, :] if left.ndim == 1 else left)
    product = _native.linalg("matmul", rows, _columns(right))
    return product.reshape(left.shape[:-1] + right.shape[1:])[()]


def _of_one_dtype(*given: ArrayLike) -> list[NDArray[Any]]:
    arrays = [unmasked(array) for array in given]
    for array in arrays:
        if array.dtype.kind not in "biu" and array.dtype.char not in "fdFD":
            raise ArgumentError(
                f"linear algebra takes no arrays of dtype {array.dtype}: "
                "pass numbers, as from `.astype(float)`"
            )
    dtype = np.result_type(*(a.dtype.char if a.dtype.kind in "fc" else "d" for a in arrays))

    def usable(array: NDArray[Any]) -> NDArray[Any]:
        is_whole = array.flags.aligned and all(s % dtype.itemsize == 0 for s in array.strides)
        return array.astype(dtype, copy=not is_whole)

    return [usable(array) for array in arrays]


def _columns(array: NDArray[Any]) -> NDArray[Any]:
    return _matrix(array[:, None] if array.ndim == 1 else array)


def _matrix(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim != 2:
        raise LinAlgError(f"expected a matrix, not an array of shape {array.shape}")
    return array
