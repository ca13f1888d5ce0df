"""The form of a value: all that stays known of it where paths meet, or when it leaves the loop.

A form says which numbers, its *leaves*, make up such a value. They are kept in variables, or stored
for Python to read. A form has one *case* for each type that the value may have, since types are not
promoted.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .code import FLOAT, INT, NAMES, Builder, Dtype, Ref
from .integers import COUNTED, EXACT, HIGHEST, LOWEST, Int, written
from .values import (
    PYTHON,
    Array,
    Axis,
    Either,
    Group,
    Memory,
    Number,
    Thing,
    Unsupported,
    Value,
    dtype_of,
)

_MOST_CASES = 8
TAG = np.dtype("i4")


class Objects(Protocol):
    """What makes Python's objects after a run."""

    inputs: Sequence[Any]

    def array(self, memory: Memory, numbers: list[int]) -> Any: ...


Maker = Callable[[Objects, Sequence[Any]], Any]


@dataclass(frozen=True)
class Case:
    key: Any
    """A number's class, a tuple's class and length, an array's dtype and axes, or what a thing
    is."""
    bounds: tuple[int, int] | None = None
    """Of one of Python's integers."""
    known: str | None = None
    """The `repr` of a constant, which tells zeros apart."""
    parts: tuple["Form", ...] = ()
    memory: Memory | None = None
    is_contiguous: bool = False

    @property
    def is_number(self) -> bool:
        return isinstance(self.key, type)

    @property
    def constant(self) -> Any:
        if self.bounds:
            return self.bounds[0] if self.bounds[0] == self.bounds[1] else None
        if self.known is None:
            return None
        kind = dtype_of(self.key).kind
        return (
            self.known == "True"
            if kind == "b"
            else {"f": float, "c": complex}.get(kind, int)(self.known)
        )

    def fits(self, dtype: Dtype) -> bool:
        """Whether `dtype` holds each of its numbers."""
        own, constant = dtype_of(self.key), self.constant
        if dtype.kind == "b":
            return own.kind == "b"
        if own.kind in "iu":
            low, high = self.bounds or (np.iinfo(own).min, np.iinfo(own).max)
            low, high = (low, high) if constant is None else (constant, constant)
            if dtype.kind in "iu":
                return bool(np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
            return bool(max(-low, high) <= 2 ** (np.finfo(dtype).nmant + 1))
        if own == FLOAT and constant is not None and dtype.kind in "fc":
            with np.errstate(all="ignore"):
                return bool(dtype.type(constant).item() == constant or constant != constant)
        return np.can_cast(own, dtype)


@dataclass(frozen=True)
class Form:
    cases: tuple[Case, ...]

    @cached_property
    def carrier(self) -> Dtype | None:
        """The dtype of one leaf that serves all of its numbers, if there are several and one
        can."""
        numbers = [case for case in self.cases if case.is_number]
        if len(numbers) < 2:
            return None
        dtypes = sorted(
            [*(dtype_of(case.key) for case in numbers), INT, FLOAT], key=lambda one: one.itemsize
        )
        return next((one for one in dtypes if all(case.fits(one) for case in numbers)), None)

    @cached_property
    def leaves(self) -> list[Dtype]:
        head = [TAG] * (len(self.cases) > 1) + ([] if self.carrier is None else [self.carrier])
        return head + [leaf for case in self.cases for leaf in self._own(case)]

    def _own(self, case: Case) -> list[Dtype]:
        if not case.is_number:
            return [leaf for part in case.parts for leaf in part.leaves]
        return [dtype_of(case.key)] * (self.carrier is None and case.constant is None)

    def memories(self) -> Iterator[Memory]:
        for case in self.cases:
            if case.memory:
                yield case.memory
            for part in case.parts:
                yield from part.memories()

    def flatten(self, b: Builder, value: Value) -> list[Ref | None]:
        """The leaves of a value that has this form. Those of the other cases are `None`."""
        if isinstance(value, Either):
            leaves = self.flatten(b, value.options[0])
            for position, option in enumerate(value.options[1:], 1):
                is_it = b.with_constant("equal", value.tag, position)
                leaves = selected(b, is_it, self.flatten(b, option), leaves)
            return leaves
        key, leaves = _key(value), []
        if len(self.cases) > 1:
            leaves.append(b.constant(TAG, [case.key for case in self.cases].index(key)))
        if self.carrier is not None:
            leaves.append(
                as_dtype(b, value, self.carrier) if isinstance(value, Int | Number) else None
            )
        for case in self.cases:
            if case.key != key or not (own := self._own(case)):
                leaves += [None] * len(self._own(case))
            elif isinstance(value, Int | Number):
                leaves.append(as_dtype(b, value, own[0]))
            else:
                for form, part in zip(case.parts, _parts(value), strict=True):
                    leaves += form.flatten(b, part)
        return leaves

    def rebuild(self, b: Builder, leaves: Iterator[Ref], typical: Value | None = None) -> Value:
        """The value that has these leaves.

        Its integers are likely to be about those of `typical`.
        """
        tag = next(leaves) if len(self.cases) > 1 else None
        carried = None if self.carrier is None else next(leaves)
        options: list[Value] = []
        for case in self.cases:
            like = (
                typical
                if typical and not isinstance(typical, Either) and _key(typical) == case.key
                else None
            )
            if case.is_number:
                dtype = dtype_of(case.key)
                if case.constant is not None:
                    ref = b.constant(dtype, case.constant)
                else:
                    ref = b.cast(carried, dtype) if carried else next(leaves)
                if case.bounds:
                    options.append(
                        number := Int.of(
                            ref, *case.bounds, like.hint if isinstance(like, Int) else None
                        )
                    )
                    number.exact = carried
                else:
                    options.append(Number(case.key, ref, carried))
                continue
            others = _parts(like) if like else [None] * len(case.parts)
            parts = [
                form.rebuild(b, leaves, other)
                for form, other in zip(case.parts, others, strict=True)
            ]
            options.append(_assembled(case, parts))
        return Either(tag, tuple(options)) if tag else options[0]

    def maker(self, first: int) -> Maker:
        """What makes Python's object, if the leaves are the numbers of a state from `first` on."""
        makers, at = [], first + (len(self.cases) > 1)
        carried, at = at, at + (0 if self.carrier is None else count_words([self.carrier]))
        for case in self.cases:
            if case.is_number and self.carrier is not None:
                makers.append(_number_maker(case, carried, self.carrier))
            elif case.is_number:
                makers.append(_number_maker(case, at, dtype_of(case.key)))
            else:
                makers.append(_compound_maker(case, at))
            at += count_words(self._own(case))
        if len(makers) == 1:
            return makers[0]
        return lambda objects, state: makers[state[first]](objects, state)

    def output(self, first: int) -> tuple[int | None, list[tuple[Any, ...]]] | None:
        """The same for the native module, if it can make such an object."""
        cases: list[tuple[Any, ...]] = []
        at = first + (len(self.cases) > 1)
        carried, at = at, at + (self.carrier is not None)
        for case in self.cases:
            if isinstance(case.key, _Identity) and case.key.input is None:
                cases.append((case.key.value,))
            elif not case.is_number or "c" in [leaf.kind for leaf in self.leaves]:
                return None
            elif case.constant is not None:
                cases.append((case.key(case.constant),))
            else:
                own = dtype_of(case.key)
                word, dtype = (at, own) if self.carrier is None else (carried, self.carrier)
                cases.append((word, NAMES[dtype], NAMES[own], case.key in PYTHON))
            at += count_words(self._own(case))
        return first if len(self.cases) > 1 else None, cases


def count_words(leaves: Sequence[Dtype]) -> int:
    return sum(1 + (dtype.kind == "c") for dtype in leaves)


def _number_maker(case: Case, at: int, dtype: Dtype) -> Maker:
    kind, constant = case.key, case.constant
    if constant is not None:
        constant = kind(constant)
        return lambda *_: constant
    if dtype.kind == "c" and dtype_of(kind).kind == "c":
        return lambda _, state: kind(complex(state[at], state[at + 1]))
    return lambda _, state: kind(state[at])


def _compound_maker(case: Case, at: int) -> Maker:
    if isinstance(thing := case.key, _Identity):
        if (position := thing.input) is None:
            return lambda *_: thing.value
        return lambda objects, _: objects.inputs[position]
    makers = []
    for part in case.parts:
        makers.append(part.maker(at))
        at += count_words(part.leaves)
    memory, maker = case.memory, case.key[0]

    def make(objects: Objects, state: Sequence[Any]) -> Any:
        parts = [one(objects, state) for one in makers]
        if memory:
            return objects.array(memory, parts)
        return maker(parts) if maker in (tuple, list) else maker(*parts)

    return make


class _Identity:
    """Equal for things that are the same object in every call."""

    def __init__(self, thing: Thing) -> None:
        self.input, self.value = thing.input, thing.value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Identity) or self.input != other.input:
            return False
        return self.input is not None or self.value is other.value

    def __hash__(self) -> int:
        return hash(self.input)


def _key(value: Value) -> Any:
    match value:
        case Int():
            return int
        case Number(kind):
            return kind
        case Thing():
            return _Identity(value)
        case Group(maker, parts):
            return maker, len(parts)
        case Array():
            return NAME_OF_ARRAYS, value.dtype, len(value.axes)
    raise AssertionError("a formula is stored before it is kept")


NAME_OF_ARRAYS = "array"


def _parts(value: Value) -> Sequence[Value]:
    if isinstance(value, Array):
        return [*value.start, *(part for axis in value.axes for part in (axis.length, *axis.steps))]
    return value.parts if isinstance(value, Group) else ()


def _assembled(case: Case, parts: list[Any]) -> Value:
    if isinstance(case.key, _Identity):
        return Thing(case.key.value, case.key.input)
    if not case.memory:
        return Group(case.key[0], tuple(parts))
    rank = (len(parts) - case.key[2]) // (case.key[2] + 1)
    axes = [
        Axis(parts[at], tuple(parts[at + 1 : at + 1 + rank]))
        for at in range(rank, len(parts), rank + 1)
    ]
    return Array(case.memory, tuple(parts[:rank]), tuple(axes), case.is_contiguous)


def as_dtype(b: Builder, value: Int | Number, dtype: Dtype) -> Ref:
    """As `astype`. One of Python's integers becomes a float by way of Python's own."""
    if value.exact and (dtype.kind in "fc" or value.exact.dtype.kind in "iu"):
        is_real = isinstance(value, Int) or value.ref.dtype.kind != "c"
        if dtype.kind == "c" or (is_real and value.exact.dtype.kind != "c"):
            ref = value.exact
            return b.cast(
                b.cast(ref, FLOAT)
                if isinstance(value, Int) and ref.dtype == INT and dtype.kind in "fc"
                else ref,
                dtype,
            )
    if isinstance(value, Number):
        return b.cast(value.ref, dtype)
    ref = written(b, value)
    return b.cast(b.cast(ref, FLOAT) if dtype.kind in "fc" else ref, dtype)


def selected(
    b: Builder, condition: Ref, then: list[Ref | None], otherwise: list[Ref | None]
) -> list[Ref | None]:
    return [
        b.select(condition, x, y) if x and y else x or y
        for x, y in zip(then, otherwise, strict=True)
    ]


def filled(b: Builder, form: Form, leaves: list[Ref | None]) -> list[Ref]:
    return [leaf or b.constant(dtype, 0) for leaf, dtype in zip(leaves, form.leaves, strict=True)]


class Apart(Exception):
    """Arrays in these two memories meet in one variable."""


def form_of(value: Value) -> Form:
    match value:
        case Either(_, options):
            return Form(tuple(form_of(option).cases[0] for option in options))
        case Int():
            case = Case(int, (value.low, value.high))
        case Number(kind, ref):
            case = Case(kind, known=None if ref.known is None else repr(ref.known))
        case _:
            case = Case(_key(value), parts=tuple(map(form_of, _parts(value))))
            if isinstance(value, Array):
                case = replace(case, memory=value.memory, is_contiguous=value.is_contiguous)
    return Form((case,))


def joined(a: Form, b: Form, widens: bool = False) -> Form:
    """The form of both. If it `widens`, a bound that moves goes far, so that a loop's forms
    settle."""
    cases = {case.key: case for case in a.cases}
    for case in b.cases:
        old = cases.setdefault(case.key, case)
        if old.memory is not case.memory:
            raise Apart(old.memory, case.memory)
        if old == case:
            continue
        bounds = None
        if old.bounds and case.bounds:
            bounds = (
                -_outer(-old.bounds[0], -case.bounds[0], widens),
                _outer(old.bounds[1], case.bounds[1], widens),
            )
            bounds = max(bounds[0], LOWEST), min(bounds[1], HIGHEST)
        parts = tuple(joined(x, y, widens) for x, y in zip(old.parts, case.parts, strict=True))
        is_contiguous = old.is_contiguous and case.is_contiguous
        cases[case.key] = replace(
            old, bounds=bounds, known=None, parts=parts, is_contiguous=is_contiguous
        )
    if len(cases) > _MOST_CASES:
        raise Unsupported("a variable has too many types")
    return Form(tuple(cases.values()))


def _outer(old: int, new: int, widens: bool) -> int:
    low, high = sorted((old, new))
    if high == COUNTED:
        return COUNTED if low <= EXACT or low == COUNTED else HIGHEST + 1
    if new <= old or not widens:
        return high
    return next(
        (mark for mark in (0, 2**32 - 1) if high <= mark), COUNTED if high <= EXACT else HIGHEST + 1
    )


def choose(b: Builder, condition: Ref, then: Value, otherwise: Value) -> Value:
    """One of two numbers, or tuples of numbers, with no branch."""
    if condition.known is not None:
        return then if condition.known else otherwise
    form = joined(form_of(then), form_of(otherwise))
    leaves = selected(b, condition, form.flatten(b, then), form.flatten(b, otherwise))
    return form.rebuild(b, iter(filled(b, form, leaves)), then)


def arrays_in(value: Value) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    for part in (
        value.options
        if isinstance(value, Either)
        else value.parts
        if isinstance(value, Group)
        else ()
    ):
        yield from arrays_in(part)


def with_arrays(value: Value, change: Callable[[Any], Value], kind: type = Array) -> Value:
    """The same, with what `change` gives for each part of this `kind`."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, Either):
        return Either(value.tag, tuple(with_arrays(one, change, kind) for one in value.options))
    if isinstance(value, Group) and not all(isinstance(part, Int | Number) for part in value.parts):
        return Group(value.maker, tuple(with_arrays(one, change, kind) for one in value.parts))
    return value
