"""What the translator knows of the values in a loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .._lazy import LazyArray
from .code import BOOL, COMPLEX, FLOAT, INT, Block, Dtype, Ref
from .integers import Int, product

PYTHON: dict[type, Dtype] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}
"""Python's own numbers, and the dtypes that hold them."""


class Unsupported(Exception):
    """The loop cannot be compiled. Its text completes "because"."""


class NoValue(Unsupported):
    """A variable has none. Once more is known of the loop's later turns, it may have."""


class Restart(Exception):
    """The translator has learned something that changes what it has written."""


class Marker:
    def __init__(self, meaning: str) -> None:
        self.meaning = meaning


UNBOUND = Marker("the variable has no value, or none from the loop")
ENDED = Marker("the loop has ended without a `return`")


@dataclass(frozen=True)
class Opaque:
    """Stands for an input that the translator must not look at."""

    description: str


@dataclass(frozen=True)
class Number:
    """Any number but one of Python's integers."""

    kind: type
    ref: Ref
    exact: Ref | None = None
    """A value of any dtype that equals it, and is cheaper to convert."""


@dataclass(frozen=True, eq=False)
class Thing:
    """An object that is the same throughout the loop, such as `None`, a module or a function."""

    value: Any
    input: int | None = None
    """Which of the loop's inputs it is, unless it is the same in all calls."""


@dataclass(frozen=True)
class Group:
    """A tuple or a list, or the arguments that made a slice, a range or an iterator."""

    maker: Any
    parts: tuple["Value", ...]


@dataclass(eq=False)
class Memory:
    """The elements that some arrays are views of. The IR takes it that two never overlap.

    An input has the axes of its array. A flat one has two, a base and an offset, which add up to an
    address. A few numbers with constant indices are kept in variables, which its offset counts.
    """

    dtype: Dtype
    key: Any
    """The input's number, or else the place in the program that makes it."""
    parameter: int | None = None
    is_flat: bool = False
    variables: list[Ref] = field(default_factory=list)
    scope: Block | None = None
    """Where the variables are declared."""
    inputs: list[int] = field(default_factory=list)
    """Those whose arrays lie in it."""
    stores: int = 0
    loads: int = 0


@dataclass(frozen=True)
class Axis:
    length: Int
    steps: tuple[Int, ...]
    """How far a step along it goes along each axis of the memory."""


@dataclass(frozen=True, eq=False)
class Array:
    """A view of some memory."""

    memory: Memory
    start: tuple[Int, ...]
    axes: tuple[Axis, ...]
    is_contiguous: bool = False

    @property
    def dtype(self) -> Dtype:
        return self.memory.dtype

    @property
    def shape(self) -> tuple[Int, ...]:
        return tuple(axis.length for axis in self.axes)

    def place(self, indices: Sequence[Int]) -> tuple[Int, ...]:
        """Where an element is in the memory."""
        place = self.start
        for axis, index in zip(self.axes, indices, strict=True):
            place = tuple(at + index * step for at, step in zip(place, axis.steps, strict=True))
        return place


@dataclass(frozen=True, eq=False)
class Formula:
    """A new array whose elements are computed where they are read."""

    dtype: Dtype
    shape: tuple[Int, ...]
    at: Callable[[Sequence[Int]], Ref]
    reads: dict[Memory, int] = field(default_factory=dict)
    """How many stores each memory that it reads had had, when it was made."""
    operations: int = 1
    may_fail: bool = False
    mask: Any = None
    """If it is `a[mask]`, that array. Only the elements that it selects then exist."""
    is_fortran: bool | None = None
    """Whether NumPy would put it in Fortran's order, unless that makes no difference."""
    is_view: bool = False
    """Whether NumPy would give a view, as of the real parts, so that a copy will not do."""


@dataclass(frozen=True)
class Either:
    """A value whose type depends on the path that was taken.

    `tag` is the position of the true one.
    """

    tag: Ref
    options: tuple["Value", ...]


Scalar: TypeAlias = Int | Number
Shaped: TypeAlias = Array | Formula
Value: TypeAlias = Int | Number | Thing | Group | Array | Formula | Either

NONE = Thing(None)


def kind_of(value: Scalar) -> type:
    return int if isinstance(value, Int) else value.kind


def dtype_of(kind: type) -> Dtype:
    return PYTHON[kind] if kind in PYTHON else np.dtype(kind)


def size_of(value: Shaped) -> Int:
    return product(value.shape)


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Thing) and value.value is None)


def is_sequence(value: Value) -> bool:
    """Whether it is a tuple or a list."""
    return (
        isinstance(value, Group)
        and isinstance(value.maker, type)
        and issubclass(value.maker, tuple | list)
    )


def is_named_tuple(kind: type) -> bool:
    """One that keeps the values that it is given."""
    maker = next(one for one in kind.__mro__ if "__new__" in vars(one))
    return issubclass(kind, tuple) and "_fields" in vars(maker)


def described(value: Value) -> str:
    """For a reason why a loop stays in Python."""
    match value:
        case Array() | Formula():
            return "an array"
        case Thing(thing) if isinstance(thing, Marker):
            return "a variable that has no value"
        case Thing(Opaque(description)):
            return description
        case Thing(thing) if type(thing) in (np.ndarray, LazyArray):
            return "an array whose dtype or alignment is not compiled"
        case Thing(thing) if type(thing) is int:
            return "an integer beyond 64 bits"
        case Thing(thing):
            return f"an object of type `{type(thing).__name__}`"
        case Group(maker):
            return f"a `{maker.__name__}`"
        case Either():
            return "a value whose type depends on the path"
    return f"a number of type `{kind_of(value).__name__}`"
