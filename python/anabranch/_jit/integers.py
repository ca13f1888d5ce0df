"""Python's integers as sums of multiples of atoms, each with the range that it is known to lie in.

Nothing is written until a value is needed. So the lengths of `a[1:-1]` and `a[2:]` are seen to be
equal, and two indices can be compared. The operators here never check for overflow.
"""

import operator
from collections.abc import Callable, Iterable
from typing import TypeAlias

from .code import INT, Builder, Ref

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EXACT = 2**53
"""A float holds any integer up to this."""
COUNTED = 2**62 - 2**40
"""The bound of a number that started below `EXACT` and has only been counted on from there. No loop
runs for long enough to pass it."""
_LARGEST_COUNT = 16

_OPERATIONS: dict[str, Callable[..., int]] = {
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
    "floor_divide": lambda a, b: a // b if b else 0,
    "modulo": lambda a, b: a % b if b else 0,
    "from_end": lambda index, length: index + length if index < 0 else index,
    "if_negative": lambda test, then, otherwise: then if test < 0 else otherwise,
}
_CODES = {name: code for code, name in enumerate(_OPERATIONS)}


class Atom:
    """A value of the IR, or an operation that is no sum."""

    __slots__ = "_hash", "high", "hint", "low", "name", "newest", "operands", "ref"

    def __init__(
        self,
        bounds: tuple[int, int],
        hint: int | None,
        ref: Ref | None = None,
        name: str = "",
        operands: tuple["Int", ...] = (),
    ) -> None:
        (self.low, self.high), self.hint = bounds, hint
        self.ref, self.name, self.operands = ref, name, operands
        self.newest: int = ref.id if ref else max(one.newest for one in operands)
        """The number of the last value that it depends on."""
        # The order of a sum follows this, and so it has to be the same in each process.
        self._hash: int = ref.id if ref else hash((_CODES[name], operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Atom)
            and (self._hash, self.name, self.operands) == (other._hash, other.name, other.operands)
        )


Whole: TypeAlias = "Int | int"


class Int:
    """One of Python's integers that fits 64 bits."""

    __slots__ = "constant", "exact", "high", "low", "terms"

    def __init__(
        self,
        constant: int,
        terms: Iterable[tuple[Atom, int]] = (),
        bounds: tuple[int, int] | None = None,
    ) -> None:
        self.terms = tuple(sorted(terms, key=lambda term: (term[0].newest, hash(term[0]))))
        self.constant = low = high = constant
        for atom, factor in self.terms:
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        self.low, self.high = (max(low, bounds[0]), min(high, bounds[1])) if bounds else (low, high)
        self.exact: Ref | None = None
        """A value of any dtype that equals it, and is cheaper to convert."""

    @staticmethod
    def of(ref: Ref, low: int = LOWEST, high: int = HIGHEST, hint: int | None = None) -> "Int":
        """`hint` is a typical value."""
        if ref.known is not None:
            return Int(int(ref.known))
        return _alone(Atom((low, high), hint, ref))

    @property
    def known(self) -> int | None:
        return self.low if self.low == self.high else None

    @property
    def hint(self) -> int | None:
        total = self.constant
        for atom, factor in self.terms:
            if atom.hint is None:
                return self.known
            total += factor * atom.hint
        return total

    @property
    def newest(self) -> int:
        return self.terms[-1][0].newest if self.terms else -1

    @property
    def fits(self) -> bool:
        return self.low >= LOWEST and self.high <= HIGHEST

    def within(self, low: int, high: int) -> "Int":
        """The same, where it is known to lie in this range."""
        return Int(self.constant, self.terms, (max(low, self.low), min(high, self.high)))

    def __hash__(self) -> int:
        return hash((self.constant, self.terms))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Int) and (self.constant, self.terms) == (
            other.constant,
            other.terms,
        )

    def __add__(self, other: Whole) -> "Int":
        other, terms = whole(other), dict(self.terms)
        for atom, factor in other.terms:
            terms[atom] = terms.get(atom, 0) + factor
        bounds = _plus(self.low, other.low), _plus(self.high, other.high)
        return Int(self.constant + other.constant, filter(_has_factor, terms.items()), bounds)

    def __neg__(self) -> "Int":
        return self * -1

    def __sub__(self, other: Whole) -> "Int":
        return self + -whole(other)

    def __mul__(self, other: Whole) -> "Int":
        other = whole(other)
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        bounds = min(corners), max(corners)
        if self.terms and other.terms:
            a, b = sorted((self, other), key=hash)
            return derived("multiply", bounds, a, b)
        varying, factor = (self, other.constant) if self.terms else (other, self.constant)
        terms = [(atom, own * factor) for atom, own in varying.terms if factor]
        return Int(varying.constant * factor, terms, bounds)

    def __floordiv__(self, other: Whole) -> "Int":
        """It gives 0 for a divisor of 0."""
        other, most = whole(other), max(-self.low, self.high)
        if other.known == 1:
            return self
        if other.low <= 0:
            return derived(
                "floor_divide", (0 if min(self.low, other.low) >= 0 else -most, most), self, other
            )
        corners = [a // b for a in (self.low, self.high) for b in (other.low, other.high)]
        return derived("floor_divide", (min(corners), max(corners)), self, other)

    def __mod__(self, other: Whole) -> "Int":
        other = whole(other)
        if self.low >= 0 and (self - other).high < 0:
            return self
        return derived("modulo", (min(other.low + 1, 0), max(other.high - 1, 0)), self, other)


def _has_factor(term: tuple[Atom, int]) -> bool:
    return term[1] != 0


def _plus(a: int, b: int) -> int:
    if max(abs(a), abs(b)) == COUNTED and min(abs(a), abs(b)) <= _LARGEST_COUNT:
        return max(a, b, key=abs)
    # No other bound may pass for that of a count.
    return a + b + (a + b == COUNTED) - (a + b == -COUNTED)


def whole(value: Whole) -> Int:
    return Int(value) if isinstance(value, int) else value


def _alone(atom: Atom) -> Int:
    return Int(atom.low) if atom.low == atom.high else Int(0, [(atom, 1)])


def derived(name: str, bounds: tuple[int, int], *operands: Int) -> Int:
    """The result of an operation that is no sum."""
    hints = [one.hint for one in operands]
    hint = None if None in hints else _OPERATIONS[name](*hints)
    if hint is not None and not any(one.terms for one in operands):
        return Int(hint)
    return _alone(Atom(bounds, hint, None, name, operands))


def least(a: Whole, b: Whole) -> Int:
    a, b = whole(a), whole(b)
    if (gap := a - b).high <= 0 or gap.low >= 0:
        return a if gap.high <= 0 else b
    return derived("minimum", (min(a.low, b.low), min(a.high, b.high)), *sorted((a, b), key=hash))


def greatest(a: Whole, b: Whole) -> Int:
    a, b = whole(a), whole(b)
    if (gap := a - b).high <= 0 or gap.low >= 0:
        return b if gap.high <= 0 else a
    return derived("maximum", (max(a.low, b.low), max(a.high, b.high)), *sorted((a, b), key=hash))


def if_negative(test: Int, then: Int, otherwise: Int) -> Int:
    if test.high < 0 or test.low >= 0:
        return then if test.high < 0 else otherwise
    bounds = min(then.low, otherwise.low), max(then.high, otherwise.high)
    return derived("if_negative", bounds, test, then, otherwise)


def substituted(value: Int, values: dict[Atom, Int]) -> Int:
    """Each of the `values` has to be one that its atom does take."""
    total = Int(value.constant)
    for atom, factor in value.terms:
        operands = [substituted(one, values) for one in atom.operands]
        if atom.ref:
            total += values.get(atom, _alone(atom)) * factor
        elif atom.name == "multiply":
            total += product(operands) * factor
        else:
            total += derived(atom.name, (atom.low, atom.high), *operands) * factor
    return total


def leaves(value: Int) -> list[Atom]:
    """The values of the IR that it is made of."""
    return [
        leaf
        for atom, _ in value.terms
        for leaf in (
            [atom] if atom.ref else (inner for one in atom.operands for inner in leaves(one))
        )
    ]


def product(factors: Iterable[Int]) -> Int:
    total = Int(1)
    for factor in factors:
        total *= factor
    return total


def written(b: Builder, value: Whole) -> Ref:
    """It wraps, which gives the right value whenever that fits."""
    value = whole(value)
    if value.known is not None:
        return b.constant(INT, value.known)
    total = None
    for atom, factor in value.terms:
        term = atom.ref or b.recall(atom) or b.remember(atom, _computed(b, atom))
        if total and factor == -1:
            total = b.apply("subtract", total, term)
            continue
        term = term if factor == 1 else b.with_constant("multiply", term, factor)
        total = b.apply("add", total, term) if total else term
    assert total
    return b.with_constant("add", total, value.constant) if value.constant else total


def _computed(b: Builder, atom: Atom) -> Ref:
    first, *others = (written(b, one) for one in atom.operands)
    if atom.name == "if_negative":
        return b.select(b.with_constant("less", first, 0), *others)
    if atom.name in ("floor_divide", "modulo"):
        return divided(b, atom.name, first, others[0])
    return (b.plain if atom.name == "from_end" else b.apply)(atom.name, first, *others)


def divided(b: Builder, name: str, dividend: Ref, divisor: Ref) -> Ref:
    """`floor_divide` or `modulo` of integers. Lanes can shift and mask, but not divide."""
    if divisor.known is None or divisor.known <= 0 or divisor.known.bit_count() != 1:
        return b.plain(name, dividend, divisor)
    if name == "modulo":
        return b.with_constant("bitwise_and", dividend, divisor.known - 1)
    return b.plain(
        "shift_right", dividend, b.constant(dividend.dtype, divisor.known.bit_length() - 1)
    )


def compared(b: Builder, name: str, left: Whole, right: Whole) -> Ref:
    """`name` is that of NumPy's comparison."""
    gap = whole(left) - right
    test = COMPARISONS[name]
    outcomes = {test(end, 0) for end in (gap.low, gap.high, min(max(gap.low, 0), gap.high))}
    if len(outcomes) == 1:
        return b.truth(outcomes.pop())
    return b.apply(name, written(b, left), written(b, right))


COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
