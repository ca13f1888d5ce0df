"""Functions that are simplest to write as loops. The translator inlines them, and nothing else calls them."""

from typing import Any

import numpy as np


def total(items: Any, start: Any) -> Any:
    for item in items:
        start = start + item
    return start


def largest(items: Any) -> Any:
    if not len(items):
        raise ValueError
    best = items[0]
    for item in items:
        best = max(best, item)
    return best


def smallest(items: Any) -> Any:
    if not len(items):
        raise ValueError
    best = items[0]
    for item in items:
        best = min(best, item)
    return best


def gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


def place_of_extreme(items: Any, is_greatest: bool) -> Any:
    """The first NaN wins."""
    if not len(items):
        raise ValueError
    place, best = 0, items[0]
    for at, item in enumerate(items):
        if item != item:
            return np.intp(at)
        if item > best if is_greatest else item < best:
            place, best = at, item
    return np.intp(place)


def running_sums(items: Any, out: Any) -> Any:
    for at in range(len(items)):
        out[at] = out[at - 1] + items[at] if at else items[at]
    return out


def sorted_place(items: Any, value: Any, is_right: bool) -> Any:
    low, high = 0, len(items)
    while low < high:
        middle = low + (high - low) // 2
        a, b = (value, items[middle]) if is_right else (items[middle], value)
        # NaN sorts last.
        if bool(a < b or (b != b and a == a)) != is_right:
            low = middle + 1
        else:
            high = middle
    return np.intp(low)


def cross(a: Any, b: Any) -> Any:
    if len(a) != 3 or len(b) != 3:
        raise ValueError
    return np.array(
        (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])
    )
