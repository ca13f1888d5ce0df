"""The values that a loop takes from its program, and the tests that a later call has to pass."""

import inspect
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from .._lazy import LazyArray
from .._native import Jitted
from .code import INT, NAMES, Builder, Dtype, Ref
from .integers import HIGHEST, LOWEST, Int
from .values import (
    PYTHON,
    Array,
    Axis,
    Group,
    Marker,
    Memory,
    Number,
    Opaque,
    Thing,
    Unsupported,
    Value,
    dtype_of,
    is_named_tuple,
)

_SMALL = 2**31 - 1
_MOST_PARTS = 64
"""Of one tuple or list."""
_MOST_INPUTS = 320
_LEVELS = 2
"""A flag that is a smaller integer has a version of its own."""
_MOST_VARIANTS = 8
"""Of a string or a list, since each takes a translation."""
_LONGEST_CONSTANT_AXIS = 4
_LONGEST_CONSTANT_ROW = 9
"""In a table of many rows, such as of coordinates or features."""
_MISSING = Marker("there is no such item or attribute")
_KINDS = {*PYTHON, *(dtype.type for dtype in NAMES)}
_PLAIN_OWNERS = (
    ModuleType,
    FunctionType,
    MethodType,
    CellType,
    range,
    np.dtype,
    np.ufunc,
    np.finfo,
    np.iinfo,
)
"""Reading their attributes does nothing else."""
_SLOTS = (MemberDescriptorType, GetSetDescriptorType, FunctionType, staticmethod, classmethod)


@dataclass
class Lessons:
    """What earlier attempts at one translation have found."""

    groups: dict[Any, Any] = field(default_factory=dict)
    """The keys of the memories that have to be flat, each with the first of those that it is one
    with."""
    overlapping: set[Any] = field(default_factory=set)
    """The groups whose inputs overlap."""
    indexed: set[Any] = field(default_factory=set)
    """The small arrays that cannot be kept in variables."""
    impure: set[Any] = field(default_factory=set)
    """The calls that store to their caller's arrays."""
    exits: dict[Any, str] = field(default_factory=dict)
    """The first statements of the ways out of the loop that Python has to run, and why."""
    serial: str | None = None
    """Why a `prange` cannot run in parallel."""

    def unite(self, *keys: Any) -> Any:
        firsts = [self.groups.setdefault(key, key) for key in keys]
        self.groups = {
            key: firsts[0] if first in firsts else first for key, first in self.groups.items()
        }
        if self.overlapping & {*firsts}:
            self.overlapping.add(firsts[0])
        self.indexed.update(keys)
        return firsts[0]


@dataclass
class Input:
    path: tuple[Any, ...]
    key: tuple[Any, ...]
    """The whole path from the arguments."""
    object: Any
    test: list[Any] = field(default_factory=lambda: ["any"])
    value: Value | None = None
    words: list[int | None] = field(default_factory=list)
    """For each word that its test adds, the parameter that starts there."""


class Inputs(Builder):
    """The part of the translator that reads the program's objects.

    Its first argument is the globals.
    """

    def __init__(
        self, name: str, arguments: Sequence[Any], seen: dict[Any, Any], lessons: Lessons
    ) -> None:
        super().__init__(name)
        self.inputs: list[Input] = []
        self.lessons, self._arguments, self._seen = lessons, arguments, seen
        self._positions: dict[tuple[Any, ...], int] = {}
        self.streams: dict[Any, None] = {}
        """The generators that it draws from."""
        self.lists: list[int] = []
        """The inputs that it only appends to."""
        self._flat: dict[Any, Memory] = {}
        self.hints: dict[Ref, int] = {}
        """The values that NumPy's integers have in this call."""

    def arguments(self, count: int, appended: Sequence[int], flags: Sequence[int]) -> list[Value]:
        """They are the first inputs, in their order, before any of their parts."""
        self.inputs = [Input(("argument", at), (at,), self._arguments[at]) for at in range(count)]
        self._positions = {one.path: at for at, one in enumerate(self.inputs)}
        self.lists = [at for at in appended if type(self._arguments[at]) is list]
        for at, one in enumerate(self.inputs[:count]):
            if at in self.lists:
                one.test, one.value = ["class", list, None], Thing(one.object, at)
            # One such as `verbose` may rule out what cannot be compiled.
            elif isinstance(one.object, bool | np.bool_):
                one.test, one.value = ["is", one.object], self.literal(one.object)
            elif at in flags and type(one.object) is int and 0 <= one.object <= _SMALL:
                bounds = (one.object, one.object) if one.object < _LEVELS else (_LEVELS, _SMALL)
                one.test = ["integer", *bounds]
                one.value = Int.of(self._take(one, INT, 2), *bounds, one.object)
            else:
                one.value = self._read(at, one, False)
        return [one.value for one in self.inputs[:count] if one.value]

    @property
    def namespace(self) -> Thing:
        """The globals of the function that has the loop."""
        return Thing(self._arguments[0], 0)

    def memories(self) -> list[Memory]:
        """Those of the arrays."""
        return [one.test[-1] for one in self.inputs if one.test[0] == "array"]

    def result_of(self, function: Callable[[], object]) -> Value:
        """What it gives before each run."""
        return self._input(("call", function), (function,), function())

    def item(self, whole: Thing, key: Any, is_constant: bool = False) -> Value | None:
        """One of a dict's. An integer that `is_constant` is taken for one until it has been seen
        to change."""
        found = whole.value.get(key, _MISSING)
        if whole.input is None:
            return None if found is _MISSING else self.literal(found)
        value = self._input(
            ("item", whole.input, key), (*self.inputs[whole.input].key, key), found, is_constant
        )
        return None if found is _MISSING else value

    def attribute(self, whole: Thing, name: str) -> Value:
        owner = whole.value
        if not isinstance(owner, _PLAIN_OWNERS):
            found = inspect.getattr_static(owner, name, _MISSING)
            is_computed = hasattr(type(found), "__get__") and not isinstance(found, _SLOTS)
            if (is_computed and not isinstance(found, Jitted)) or (
                found is _MISSING and hasattr(owner, "__getattr__")
            ):
                raise Unsupported(f"the attribute `{name}` is computed by other code")
        try:
            found = getattr(owner, name)
        except (AttributeError, ValueError):
            found = _MISSING
        is_module = isinstance(owner, ModuleType)
        if whole.input is None or (is_module and owner.__name__.partition(".")[0] in _LIBRARIES):
            value = self.literal(found)
        else:
            key = *self.inputs[whole.input].key, f".{name}"
            value = self._input(("attribute", whole.input, name), key, found, is_module)
        if found is _MISSING:
            raise Unsupported(f"there is no `{name}`")
        return value

    def literal(self, value: Any) -> Value:
        """An object that is the same in every call."""
        if type(value) is int:
            return Int(value) if LOWEST <= value <= HIGHEST else Thing(value)
        if type(value) is tuple:
            return Group(tuple, tuple(map(self.literal, value)))
        if type(value) in _KINDS:
            return Number(type(value), self.constant(dtype_of(type(value)), value))
        return Thing(value)

    def _input(
        self, path: tuple[Any, ...], key: tuple[Any, ...], found: Any, is_constant: bool = False
    ) -> Value:
        if path not in self._positions:
            self._positions[path] = len(self.inputs)
            self.inputs.append(new := Input(path, key, found))
            new.value = self._read(self._positions[path], new, is_constant)
        value = self.inputs[self._positions[path]].value
        assert value is not None
        return value

    def _read(self, position: int, new: Input, is_constant: bool) -> Value:
        found, kind = new.object, type(new.object)
        if found is _MISSING:
            new.test = ["missing"]
        elif kind is int and not LOWEST <= found <= HIGHEST:
            new.test = ["integer", HIGHEST + 1, 2**127 - 1]
            new.words += [None, None]
        elif kind is int:
            low, high = (-_SMALL, _SMALL) if abs(found) <= _SMALL else (LOWEST, HIGHEST)
            if is_constant and self._has_been(new.key, found):
                low = high = found
            new.test = ["integer", low, high]
            return Int.of(self._take(new, INT, 2), low, high, found)
        elif kind in _KINDS:
            new.test = ["number", kind]
            ref = self._take(new, dtype_of(kind), 2)
            if isinstance(found, np.integer):
                self.hints[ref] = int(found)
            return Number(kind, ref)
        elif kind in (np.ndarray, LazyArray) and _is_regular(found):
            return self._array(position, new)
        elif kind in (str, list) and self._keeps_changing(new):
            new.test = ["class", kind, None]
            return Thing(
                Opaque(
                    "a list whose length keeps changing (an array's may)"
                    if kind is list
                    else "a string that keeps changing"
                ),
                position,
            )
        elif kind in (tuple, list) or is_named_tuple(kind):
            if len(found) > (most := min(_MOST_PARTS, max(_MOST_INPUTS - len(self.inputs), 4))):
                new.test = ["class", kind, (most + 1, sys.maxsize)]
                return Thing(Opaque(f"a `{kind.__name__}` of too many items"), position)
            new.test = ["class", kind, (len(found), len(found))]
            parts = (
                self._input(
                    ("item", position, at), (*new.key, at), part, is_constant and kind is not list
                )
                for at, part in enumerate(found)
            )
            return Group(kind, tuple(parts))
        elif kind is range:
            new.test = ["class", kind, None]
            return Group(
                range,
                tuple(
                    self.attribute(Thing(found, position), name)
                    for name in ("start", "stop", "step")
                ),
            )
        elif kind is str:
            new.test = ["equals", found]
        elif found is None or found is ... or isinstance(found, _CONSTANTS) or _is_librarys(found):
            new.test = ["is", found]
            return Thing(found, position if isinstance(found, ModuleType | type) else None)
        else:
            new.test = ["class", kind, None]
        return Thing(found, position)

    def _keeps_changing(self, new: Input) -> bool:
        variants = self._seen.setdefault((new.key, "variants"), set())
        if len(variants) <= _MOST_VARIANTS:
            variants.add(
                new.object
                if type(new.object) is str
                else (*map(type, new.object[: _MOST_PARTS + 1]),)
            )
        return len(variants) > _MOST_VARIANTS

    def _has_been(self, key: Any, value: int) -> bool:
        """Whether all calls have had this value there."""
        if self._seen.setdefault(key, value) != value:
            self._seen[key] = None
        return self._seen[key] is not None

    def _take(self, new: Input, dtype: Dtype, words: int = 1) -> Ref:
        position = self.parameter(dtype, None)
        new.words += [position, *[None] * (words - 1)]
        return self.given(dtype, position)

    def flat(self, dtype: Dtype, key: Any) -> Memory:
        """That of the group which has `key`, or else one of its own."""
        first = self.lessons.groups.get(key, key)
        if first not in self._flat:
            self._flat[first] = Memory(
                dtype, first, self.parameter(dtype, None, 2, 1), is_flat=True
            )
            self.program.flat.append(len(self.sources) - 1)
        return self._flat[first]

    def _array(self, position: int, new: Input) -> Array:
        found = new.object
        bounds = [self._bounds_of_length(new, axis) for axis in range(found.ndim)]
        adjacent = [axis for axis in range(found.ndim) if found.strides[axis] == found.itemsize]
        unit = max(adjacent, key=lambda axis: (found.shape[axis] > 1, axis), default=None)
        is_flat = new.key in self.lessons.groups or not found.ndim
        start: tuple[Int, ...]
        if is_flat:
            memory = self.flat(found.dtype, self.lessons.groups.setdefault(new.key, new.key))
            address, *words = (self._take(new, INT) for _ in range(1 + 2 * found.ndim))
            refs, first = words[: found.ndim], Int.of(address, 0, 2**56)
            start = (Int(0), first) if memory.key in self.lessons.overlapping else (first, Int(0))
            strides = [Int.of(ref, -(2**56), 2**56) for ref in words[found.ndim :]]
            steps = [
                (Int(0), Int(1) if axis == unit else strides[axis]) for axis in range(found.ndim)
            ]
        else:
            parameter, axes = (
                self.parameter(found.dtype, position, found.ndim, unit),
                range(found.ndim),
            )
            memory, start = Memory(found.dtype, new.key, parameter), (Int(0),) * found.ndim
            new.words += [None] * (1 + 2 * found.ndim)
            refs = [self.length(parameter, axis) for axis in axes]
            steps = [tuple(Int(int(at == axis)) for at in axes) for axis in axes]  # type: ignore[misc]
        memory.inputs.append(position)
        lengths = [
            Int.of(ref, *own, length)
            for ref, own, length in zip(refs, bounds, found.shape, strict=True)
        ]
        is_contiguous = is_flat and found.flags.c_contiguous
        new.test = ["array", NAMES[found.dtype], bounds, unit, is_contiguous, memory]
        return Array(memory, start, tuple(map(Axis, lengths, steps)), is_contiguous)

    def _bounds_of_length(self, new: Input, axis: int) -> tuple[int, int]:
        """A short axis is taken for a constant until it has been seen to change."""
        found, length = new.object, new.object.shape[axis]
        is_row = axis == found.ndim - 1 and found.size >= _LONGEST_CONSTANT_ROW * length**2
        if length > (_LONGEST_CONSTANT_ROW if is_row else _LONGEST_CONSTANT_AXIS):
            self._seen[new.key, axis] = None
        # Whether an axis is broadcast decides the shape of a result.
        low = 2 * (found.ndim > 1)
        if length < low or self._has_been((new.key, axis), length):
            return length, length
        return (low, _SMALL) if length <= _SMALL else (low, HIGHEST >> 3)

    def sources_of_parameters(self) -> list[int | None]:
        words = [position for one in self.inputs for position in one.words]
        return [
            words.index(at) if at in words else source for at, source in enumerate(self.sources)
        ]

    def unit_axis(self, memory: Memory) -> int | None:
        """The axis of `memory` whose elements are adjacent."""
        return 1 if memory.parameter is None else self.program.parameters[memory.parameter][2]

    def tests(self, sizes: int) -> list[tuple[Any, ...]]:
        """With `sizes` above or below 0, the integers and lengths may not grow much, or not
        shrink much."""

        def narrowed(low: int, high: int, value: int) -> tuple[int, int]:
            if sizes > 0:
                return max(low, -max(-4 * value, 64)), min(high, max(4 * value, 64))
            return (max(low, value // 4) if sizes and value > 16 else low), high

        tests = []
        for one in self.inputs:
            test = one.test
            if test[0] == "integer" and test[1] <= HIGHEST:
                test = ["integer", *narrowed(test[1], test[2], one.object)]
            elif test[0] == "array":
                _, name, bounds, unit, is_contiguous, memory = test
                bounds = [
                    narrowed(low, high, length)
                    for (low, high), length in zip(bounds, one.object.shape, strict=True)
                ]
                # Flat arrays that are apart must still be so, since they are told apart by their
                # bases.
                group = (
                    0
                    if not memory.is_flat
                    else 1
                    + (
                        memory.inputs[0]
                        if memory.key in self.lessons.overlapping
                        else self.inputs.index(one)
                    )
                )
                may_repeat = memory.key in self.lessons.overlapping
                flags = (
                    is_contiguous,
                    memory.stores > 0,
                    bool(one.object.flags.writeable),
                    may_repeat,
                )
                test = ["array", name, bounds, unit, flags, group]
            tests.append((one.path, tuple(test)))
        return tests


_LIBRARIES = ("random", "numpy", "math", "cmath", "anabranch", "numba")
_CONSTANTS = (CodeType, ModuleType, type, np.dtype, np.ufunc, Marker)


def _is_librarys(found: Any) -> bool:
    """Whether it is a function of NumPy, of this package or of Python itself."""
    if getattr(random, str(getattr(found, "__name__", "")), None) is found:
        return True
    if isinstance(found, BuiltinFunctionType):
        return found.__self__ is None or isinstance(found.__self__, ModuleType)
    package = str(getattr(found, "__module__", "")).partition(".")[0]
    return callable(found) and package in ("numpy", "anabranch")


def _is_regular(array: Any) -> bool:
    steps = zip(array.shape, array.strides, strict=True)
    is_whole = (
        all(length <= 1 or stride % array.itemsize == 0 for length, stride in steps)
        if array.itemsize
        else False
    )
    return (
        array.dtype in NAMES and array.dtype.metadata is None and array.flags.aligned and is_whole
    )
