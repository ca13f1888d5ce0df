"""Turns what the libraries are given into arrays, without losing what `np.asarray` would."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError
from ._exchange import is_masked


def with_mask(given: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The elements, and the mask if there is one, even in a list or behind `__array__`."""
    if type(given) is np.ndarray:
        return given, None
    try:
        array = np.asanyarray(given)
    except ArgumentError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        _refuse_sparse(given)
        raise ArgumentError(
            f"this {type(given).__name__} makes no array ({error}): "
            "pass a NumPy array, or lists of numbers whose rows have one length"
        ) from error
    if array.dtype == object:
        _refuse_sparse(given)
    if is_masked(array):
        return np.asarray(array), np.ma.getmaskarray(array)
    mask = None
    if isinstance(given, list | tuple) and array.ndim > 1:
        for position, item in enumerate(given):
            # NumPy itself turns a masked number into NaN.
            is_row = array.ndim == 2 and isinstance(item, list | tuple)
            if not is_row and (part := with_mask(item)[1]) is not None:
                mask = np.zeros(array.shape, bool) if mask is None else mask
                mask[position] = part
    return np.asarray(array), mask


def unmasked(given: Any) -> NDArray[Any]:
    """The elements, for an operation that has no use for a mask."""
    array, mask = with_mask(given)
    if mask is not None and (is_masked(given) or mask.any()):
        raise ArgumentError("a mask would be ignored: pass `.data` or `.filled()`")
    return array


def _refuse_sparse(given: Any) -> None:
    for method in ("toarray", "todense", "to_dense"):
        if hasattr(given, method):
            raise ArgumentError(
                f"a {type(given).__name__} is sparse, and this takes dense arrays: pass its "
                f"`.{method}()`, or if that is too large use a library such as `scipy.sparse`"
            ) from None
