"""Dense linear algebra on every core, for real and complex matrices of any strides.

Results have the same bits for any number of threads, but large problems use a GPU's BLAS, which
rounds differently. As in `numpy.linalg`, the arithmetic is in single precision only if every input
is.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._codelet import Codelet, Variant
from ._dense import unmasked
from ._device_array import DeviceArray
from ._errors import ArgumentError, KernelError, LinAlgError, TaskError
from ._flow import flow
from ._handles import Handle
from ._lazy import lent

__all__ = ["LinAlgError", "cholesky", "cholesky_in_place", "matmul", "solve"]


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


def cholesky_in_place(a: NDArray[Any] | DeviceArray) -> None:
    """Overwrite the lower triangle of `a` with its `cholesky`, and leave the rest alone.

    A large `DeviceArray` is factored by a GPU's BLAS, and stays on that GPU. If the matrix is not
    positive definite, what it then holds is unspecified. A GPU accepts any positive pivot, as
    LAPACK does, while the CPU also refuses one that is only rounding error.
    """
    a = lent(a, "`cholesky_in_place`")
    if not isinstance(a, np.ndarray | DeviceArray) or a.dtype.char not in "fdFD":
        raise ArgumentError(
            "expected a NumPy array or a DeviceArray of floats or complex numbers to overwrite"
        )
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise LinAlgError(f"expected a square matrix, not an array of shape {a.shape}")
    try:
        with flow() as f:
            f.call(_cholesky_codelet(a.dtype.char), f.data(a).update())
    except TaskError as error:
        if isinstance(error.__cause__, LinAlgError):
            raise error.__cause__ from None
        raise
    except KernelError:
        raise LinAlgError("the matrix is not positive definite") from None


@cache
def _cholesky_codelet(dtype: str) -> Codelet:
    """Its costs are stated, since measuring them would take a large matrix to the CPU."""
    codelet = Codelet("cholesky")

    @codelet.variant(cost=lambda a: a.shape[0] ** 3 / 6e11)
    def tiles(a: NDArray[Any]) -> None:
        np.copyto(a, cholesky(a), where=np.tri(len(a), dtype=bool))

    def seconds(a: Handle) -> float:
        return float(2e-6 * a.shape[0] + a.shape[0] ** 3 / 1.2e13)

    on_device = _native.cholesky_variant(dtype)
    codelet._add(Variant("blas", on_device, lambda a: a.shape[0] > 0, seconds, None, "blas"))
    return codelet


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
