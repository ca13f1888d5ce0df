"""Functions that are simplest to write as loops.

The translator inlines them, and nothing else calls them.
"""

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


def ptp(items: Any) -> Any:
    return items.max() - items.min()


def diff(items: Any) -> Any:
    return items[1:] != items[:-1] if items.dtype == np.bool_ else items[1:] - items[:-1]


def nansum(items: Any) -> Any:
    return items[items == items].sum()


def nanmean(items: Any) -> Any:
    return items[items == items].mean()


def rolled(items: Any, shift: int) -> Any:
    cut = len(items) - shift % max(len(items), 1)
    return np.concatenate((items[cut:], items[:cut]))


def are_equal(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and (a == b).all())


def sort_in_place(items: Any) -> None:
    """Shell's way, which is an insertion sort for a few items."""
    gap = 1
    while gap < len(items) // 9:
        gap = gap * 3 + 1
    while gap:
        for start in range(gap, len(items)):
            item, at = items[start], start
            # NaN sorts last.
            while at >= gap and not items[at - gap] <= item and item == item:
                items[at] = items[at - gap]
                at -= gap
            items[at] = item
        gap //= 3


def sort(items: Any) -> Any:
    items = items.copy()
    sort_in_place(items)
    return items


def median(items: Any) -> Any:
    items = sort(items)
    count = len(items)
    if count and items[-1] != items[-1]:
        return items[-1:].mean()
    return items[(count - 1) // 2 : count // 2 + 1].mean()


def cross(a: Any, b: Any) -> Any:
    if len(a) != 3 or len(b) != 3:
        raise ValueError
    return np.array(
        (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])
    )


def word(words: Any) -> Any:
    """The Mersenne twister's next."""
    if words[624] >= 624:
        for at in range(624):
            joined = words[at] & 0x80000000 | words[(at + 1) % 624] & 0x7FFFFFFF
            words[at] = words[(at + 397) % 624] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
        words[624] = 0
    bits = words[words[624]]
    words[624] += 1
    bits ^= bits >> 11
    bits ^= bits << 7 & 0x9D2C5680
    bits ^= bits << 15 & 0xEFC60000
    return bits ^ bits >> 18


def fraction(words: Any, spare: Any) -> float:
    return (int(word(words) >> 5) * 2**26 + int(word(words) >> 6)) / 2**53


def exponential(words: Any, spare: Any) -> float:
    return float(-np.log(1 - fraction(words, spare)))


def polar_normal(words: Any, spare: Any) -> float:
    """NumPy's."""
    if spare[0]:
        spare[0], number, spare[1] = 0, spare[1], 0
        return float(number)
    while True:
        x, y = 2 * fraction(words, spare) - 1, 2 * fraction(words, spare) - 1
        square = np.float64(x * x + y * y)
        if 0 < square < 1:
            scale = np.sqrt(-2 * np.log(square) / square)
            spare[0], spare[1] = 1, scale * x
            return float(scale * y)


def circular_normal(words: Any, spare: Any) -> float:
    """Python's."""
    if spare[0]:
        spare[0] = 0
        return float(spare[1])
    angle = fraction(words, spare) * (2 * np.pi)
    radius = np.sqrt(-2 * np.log(1 - fraction(words, spare)))
    spare[0], spare[1] = 1, np.sin(angle) * radius
    return float(np.cos(angle) * radius)


def masked_below(words: Any, spare: Any, count: int) -> Any:
    """NumPy's."""
    if count == 1:
        return np.uint32(0)
    mask = count - 1
    for shift in 1, 2, 4, 8, 16:
        mask |= mask >> shift
    while (number := word(words) & mask) >= count:
        pass
    return number


def shifted_below(words: Any, spare: Any, count: int) -> Any:
    """Python's."""
    shift = 0
    while not count << shift >> 31:
        shift = shift + 1 & 31
    while (number := word(words) >> shift) >= count:
        pass
    return number
