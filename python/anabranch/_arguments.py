"""Checks that many calls make of their arguments."""

import operator
from collections.abc import Iterable
from typing import Any

from ._errors import ArgumentError


def integer(given: Any, what: str, low: int = 0, high: int = 2**63) -> int:
    """`given` as an `int` from `low` up to, but not including, `high`."""
    try:
        if low <= (value := operator.index(given)) < high:
            return value
    except TypeError:
        pass
    top = "up" if high == 2**63 else f"to {high - 1}"
    span = "" if low == -(2**63) else f" from {low} {top}"
    raise ArgumentError(f"{what} is an integer{span}, not {given!r}")


def integers(given: Any, what: str) -> list[int]:
    """Lengths or counts, from a sequence of them or from one."""
    return [integer(one, what) for one in (given if isinstance(given, Iterable) else [given])]


def as_axis(given: Any) -> int:
    """Whether the array has it is for the native module to say."""
    return integer(given, "an axis", -(2**63))
