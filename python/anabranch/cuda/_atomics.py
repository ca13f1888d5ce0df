"""Indivisible changes to an element of 32 or 64 bits."""

from typing import Any

import numpy as np

from .. import _intrinsics
from .._prelude.kinds import FLOAT, UNSIGNED
from ._generated import named
from ._missing import Namespace
from ._numbers import as_bits

_own = _intrinsics.atomic


def _direct(name: str, change: Any, summary: str) -> Any:
    def function(ary: Any, idx: Any, val: Any) -> Any:
        return change(ary, idx, val)

    function.__doc__ = summary
    return staticmethod(named(name, function))


def _replace(array: Any, index: Any, following: Any, value: Any) -> Any:
    """Sets the element to `following(element, value)`, trying until no thread comes between."""
    operand = array.dtype.type(value)
    # Storing what is there already reads it without a race.
    found = _own.compare_exchange(array, index, operand, operand)
    while True:
        expected, new = found, array.dtype.type(following(found, operand))
        if as_bits(new) == as_bits(expected):
            return found
        found = _own.compare_exchange(array, index, expected, new)
        if as_bits(found) == as_bits(expected):
            return found


def _require_unsigned(array: Any) -> None:
    if _intrinsics.kind(array) != UNSIGNED:
        _intrinsics.refuse("`inc` and `dec` take unsigned integers: use `cuda.atomic.add`")


def _incremented(old: Any, limit: Any) -> Any:
    return np.uint64(0) if old >= limit else np.uint64(old) + np.uint64(1)


def _decremented(old: Any, limit: Any) -> Any:
    return np.uint64(limit) if old == 0 or old > limit else np.uint64(old) - np.uint64(1)


def _greater(old: Any, value: Any) -> Any:
    return value if value > old else old


def _less(old: Any, value: Any) -> Any:
    return value if value < old else old


class atomic(metaclass=Namespace):
    """Each takes an array and an index, and returns the element's old value."""

    add = _direct("add", _own.add, "Add `val`.")
    sub = _direct("sub", _own.sub, "Subtract `val`.")
    exch = _direct("exch", _own.exchange, "Store `val`.")
    nanmax = _direct("nanmax", _own.max, "Raise it to `val`. A NaN on either side loses.")
    nanmin = _direct("nanmin", _own.min, "Lower it to `val`. A NaN on either side loses.")
    and_ = _direct("and_", _own.and_, "Keep the bits that `val` has.")
    or_ = _direct("or_", _own.or_, "Set the bits that `val` has.")
    xor = _direct("xor", _own.xor, "Flip the bits that `val` has.")

    @staticmethod
    def max(ary: Any, idx: Any, val: Any) -> Any:
        """Raise it to `val`. A NaN on either side leaves it as it is."""
        if _intrinsics.kind(ary) == FLOAT:
            return _replace(ary, idx, _greater, val)
        else:
            return _own.max(ary, idx, val)

    @staticmethod
    def min(ary: Any, idx: Any, val: Any) -> Any:
        """Lower it to `val`. A NaN on either side leaves it as it is."""
        if _intrinsics.kind(ary) == FLOAT:
            return _replace(ary, idx, _less, val)
        else:
            return _own.min(ary, idx, val)

    @staticmethod
    def inc(ary: Any, idx: Any, val: Any) -> Any:
        """Add 1, or go back to 0 from `val` and above."""
        _require_unsigned(ary)
        return _replace(ary, idx, _incremented, val)

    @staticmethod
    def dec(ary: Any, idx: Any, val: Any) -> Any:
        """Subtract 1, or go to `val` from 0 and from above `val`."""
        _require_unsigned(ary)
        return _replace(ary, idx, _decremented, val)

    @staticmethod
    def cas(ary: Any, idx: Any, old: Any, val: Any) -> Any:
        """Store `val` if the element is `old`."""
        return _own.compare_exchange(ary, idx, old, val)

    @staticmethod
    def compare_and_swap(ary: Any, old: Any, val: Any) -> Any:
        """As `cas`, for the first element of a 1-D array."""
        return _own.compare_exchange(ary, 0, old, val)
