"""What the other functions ask of their arguments' types."""

from typing import Any

import numpy as np

from .. import _intrinsics

BOOL, UNSIGNED, SIGNED, FLOAT, COMPLEX = range(5)


def inexact(x: Any) -> Any:
    """The dtype of a float or a complex number, and float64 for any other."""
    if _intrinsics.kind(x) >= FLOAT:
        return np.result_type(x)
    else:
        return np.float64


def is_nan(x: Any) -> Any:
    return x != x


def common(a: Any, b: Any) -> Any:
    """Both in the type that NumPy's function of two numbers computes in."""
    result = np.result_type(a, b)
    return result(a), result(b)


def require_real(x: Any) -> None:
    if _intrinsics.kind(x) == COMPLEX:
        _intrinsics.refuse("this function does not take complex numbers: use their `real` or `abs`")


def require_whole(x: Any) -> None:
    if _intrinsics.kind(x) >= FLOAT:
        _intrinsics.refuse("this function takes an integer here: cast with `int`")
