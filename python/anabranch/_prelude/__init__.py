"""The functions of Python and NumPy that are written in the kernel language.

Python never runs them. They are compiled with their caller's typing rules, so they cast wherever
NumPy's and Numba's would differ.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _intrinsics
from . import complexes, floats, lanes, reductions, ufuncs

_Table = dict[Any, Callable[..., Any]]


def _among(owner: object, module: object, names: str) -> _Table:
    found = (name for name in names.split() if hasattr(owner, name))
    return {getattr(owner, name): getattr(module, name) for name in found}


_REDUCTIONS = "sum prod min max mean var std any all argmin argmax dot"
_NAN_REDUCTIONS = "nansum nanprod nanmin nanmax nanmean nanvar nanstd count_nonzero vdot"
_UFUNCS = """add subtract multiply divide floor_divide remainder divmod negative positive reciprocal
    square float_power sign heaviside clip where fmin fmax gcd lcm equal not_equal less less_equal
    greater greater_equal logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
    bitwise_xor invert left_shift right_shift deg2rad rad2deg logaddexp logaddexp2 isclose"""
_CIRCULAR = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh log10 isnan isinf isfinite"

METHODS: _Table = {name: getattr(reductions, name) for name in f"{_REDUCTIONS} fill".split()}
"""Those of arrays, by name."""

_OF_ARRAYS: _Table = {
    **_among(np, reductions, f"{_REDUCTIONS} {_NAN_REDUCTIONS}"),
    np.amin: reductions.min,
    np.amax: reductions.max,
    np.inner: reductions.dot,
    np.matmul: reductions.dot,
    np.linalg.norm: reductions.norm,
    sum: reductions.sum_of,
    any: reductions.any_of,
    all: reductions.all_of,
}

FUNCTIONS: _Table = {
    **_OF_ARRAYS,
    **_among(np, ufuncs, _UFUNCS),
    **_among(math, floats, "ldexp frexp modf nextafter remainder gcd lcm isclose"),
    **_among(cmath, complexes, f"{_CIRCULAR} exp sqrt polar rect"),
    **_among(_intrinsics, lanes, "shuffle_up shuffle_down shuffle_xor vote_any vote_all"),
    np.ldexp: floats.np_ldexp,
    np.frexp: floats.np_frexp,
    np.modf: floats.np_modf,
    np.nextafter: floats.np_nextafter,
}
"""By the function that a kernel names."""

FALLBACKS: _Table = {
    min: reductions.min_of,
    max: reductions.max_of,
    **_among(np, complexes, f"{_CIRCULAR} log2 log1p exp2 expm1 minimum maximum rint"),
}
"""For the compiler's functions: `min` and `max` of one array, and NumPy's of complex numbers."""

OF_ARRAYS = {*_OF_ARRAYS.values(), *METHODS.values(), reductions.min_of, reductions.max_of}
"""These take arrays whole. The others take numbers, and so are applied to each element."""
