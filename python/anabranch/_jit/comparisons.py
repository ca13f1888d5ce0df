"""Python's comparisons, of numbers, arrays, tuples and `None`."""

import ast
from typing import Any

import numpy as np

from .code import Ref
from .integers import Int
from .library import Library
from .values import (
    Either,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    described,
    is_none,
    is_sequence,
)

_ORDERS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


def compare(t: Library, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.Is | ast.IsNot):
        if not is_none(right):
            raise Unsupported("`is` compares with something other than `None`")
        holds = t.is_none(left)
    elif isinstance(operator, ast.In | ast.NotIn):
        if not (isinstance(right, Group) and is_sequence(right)):
            raise Unsupported(f"it looks for something in {described(right)}")
        holds = t.truth(False)
        for part in right.parts:
            holds = t.either(holds, _is_alike(t, left, part))
    elif isinstance(operator, ast.Eq | ast.NotEq) and all(map(_is_comparable, (left, right))):
        holds = t.truth(bool(left.value == right.value))  # type: ignore[union-attr]
    elif isinstance(operator, ast.Eq | ast.NotEq) and is_none(right) and _is_optional(left):
        holds = t.is_none(left)
    elif isinstance(operator, ast.Eq | ast.NotEq) and is_sequence(left) and is_sequence(right):
        holds = _are_equal(t, left, right)
    else:
        return t.elementwise(_ORDERS[type(operator)], left, right, is_operator=True)
    return Number(
        bool,
        t.negated(holds) if isinstance(operator, ast.IsNot | ast.NotIn | ast.NotEq) else holds,
    )


def _are_equal(t: Library, left: Any, right: Any) -> Ref:
    """For two tuples or lists."""
    if (left.maker is list) != (right.maker is list) or len(left.parts) != len(right.parts):
        return t.truth(False)
    holds = t.truth(True)
    for a, b in zip(left.parts, right.parts, strict=True):
        holds = t.both(holds, _is_alike(t, a, b))
    return holds


def _is_alike(t: Library, a: Value, b: Value) -> Ref:
    """As a tuple compares its items, for which even a NaN equals itt."""
    if all(isinstance(one, Int | Number | Either) for one in (a, b)):
        nans = [
            t.condition(compare(t, ast.NotEq(), one, one)) for one in (a, b) if _is_inexact(one)
        ]
        if len(nans) == 2:
            t.hand_over_unless(t.negated(t.both(*nans)), "a tuple compares two NaNs")
    return t.condition(compare(t, ast.Eq(), a, b))


def _is_comparable(value: Value) -> bool:
    return isinstance(value, Thing) and (
        value.value is None or isinstance(value.value, str | np.dtype | type)
    )


def _is_optional(value: Value) -> bool:
    """Whether it is a number or `None`."""
    return all(
        isinstance(one, Int | Number) or is_none(one) for one in getattr(value, "options", [value])
    )


def _is_inexact(value: Value) -> bool:
    """Whether it may be a NaN."""
    return any(
        isinstance(one, Number)
        and one.ref.dtype.kind in "fc"
        and (one.ref.known is None or one.ref.known != one.ref.known)
        for one in getattr(value, "options", [value])
    )
