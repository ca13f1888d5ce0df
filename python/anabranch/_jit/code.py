"""Writes the instructions that `crates/python/src/arrays/jit/code.rs` turns into IR."""

import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Dtype: TypeAlias = np.dtype[Any]
Block: TypeAlias = list[tuple[Any, ...]]

BOOL, INT, WORD, FLOAT, COMPLEX = (np.dtype(code) for code in ("?", "i8", "u8", "f8", "c16"))
NAMES: dict[Dtype, str] = {np.dtype(code): np.dtype(code).name for code in "?bhilBHILfdFD"}
"""The dtypes that a loop can use."""

# The parameters that the native module fills in.
STATE, PARTIALS, ARENA = range(3)

_GIVE_TRUTHS = ("equal", "not_equal", "less", "greater", "logical_", "is", "signbit")


class Ref(NamedTuple):
    """A value of the IR."""

    id: int
    dtype: Dtype
    known: Any = None
    """Its value as one of Python's numbers, if it is a constant."""


@dataclass
class Program:
    """A lifted loop. `ir::Lifted` and `launch::Lifted` in Rust say what it promises."""

    name: str
    parameters: list[tuple[str, int, int | None]] = field(default_factory=list)
    """The dtype of each, its number of axes, and an axis whose elements are adjacent."""
    body: Block = field(default_factory=list)
    parallel: int | None = None
    independent: list[tuple[int, list[int]]] = field(default_factory=list)
    reordered: list[int] = field(default_factory=list)
    turns: list[tuple[int, int]] = field(default_factory=list)
    flat: list[int] = field(default_factory=list)
    state_words: int = 0
    partial_words: int = 0
    arena_bytes: int = 0
    least_turns: int | None = None
    """Of one chunk of a parallel loop."""


class Builder:
    """Appends instructions to a block. An operation that is still in scope is not written twice."""

    def __init__(self, name: str) -> None:
        self.program = Program(name)
        self.sources: list[int | None] = []
        """For each parameter, its word or its input."""
        self.block: Block = []
        self.numbers = itertools.count()
        self._prologue = self.program.body
        self._lasting: dict[Hashable, Ref] = {}
        self._scopes: list[dict[Hashable, Ref]] = [{}]
        self.parameter(WORD, None, 1, 0)
        self.parameter(WORD, None, 2, 1)
        self.parameter(INT, None)

    def parameter(
        self, dtype: Dtype, source: int | None, axes: int = 0, unit: int | None = None
    ) -> int:
        self.program.parameters.append((NAMES[dtype], axes, unit))
        self.sources.append(source)
        return len(self.sources) - 1

    def emit(self, *instruction: Any) -> None:
        self.block.append(instruction)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        self._scopes.append({})
        try:
            yield block
        finally:
            self.block = outer
            self._scopes.pop()

    def recall(self, key: Hashable) -> Ref | None:
        return next((scope[key] for scope in self._scopes if key in scope), None)

    def remember(self, key: Hashable, ref: Ref) -> Ref:
        self._scopes[-1][key] = ref
        return ref

    def fresh(self, dtype: Dtype, *operation: Any) -> Ref:
        """An operation whose result may differ each time."""
        ref = Ref(next(self.numbers), dtype)
        self.block.append(("let", ref.id, operation))
        return ref

    def let(self, dtype: Dtype, *operation: Any) -> Ref:
        return self.recall(operation) or self.remember(operation, self.fresh(dtype, *operation))

    def _everywhere(self, dtype: Dtype, known: Any, *operation: Any) -> Ref:
        if operation not in self._lasting:
            self._lasting[operation] = ref = Ref(next(self.numbers), dtype, known)
            self._prologue.append(("let", ref.id, operation))
        return self._lasting[operation]

    def constant(self, dtype: Dtype, value: Any) -> Ref:
        """An integer wraps."""
        if dtype.kind in "iu":
            word = int(value) % 2 ** (8 * dtype.itemsize)
            is_negative = dtype.kind == "i" and word >> 8 * dtype.itemsize - 1
            known, bits = word - 2 ** (8 * dtype.itemsize) * is_negative, (word, 0)
        else:
            with np.errstate(all="ignore"):
                array = np.array([value], dtype)
            words = array.view(f"u{array.real.itemsize}").tolist()
            known, bits = array.item(), (words[0], words[-1])
        return self._everywhere(dtype, known, "constant", NAMES[dtype], bits)

    def given(self, dtype: Dtype, position: int) -> Ref:
        return self._everywhere(dtype, None, "parameter", NAMES[dtype], position)

    def length(self, position: int, axis: int) -> Ref:
        return self._everywhere(INT, None, "length", position, axis)

    def is_given(self, ref: Ref) -> bool:
        """Whether it is a constant or a parameter."""
        return ref in self._lasting.values()

    def apply(self, name: str, *operands: Ref) -> Ref:
        """NumPy's ufunc, on operands of one dtype."""
        dtype = result = operands[-1].dtype
        if name.startswith(_GIVE_TRUTHS):
            result = BOOL
        elif name == "absolute":
            result = part_of(dtype)
        return self.let(result, "apply", name, NAMES[dtype], tuple(ref.id for ref in operands))

    def plain(self, name: str, *operands: Ref, dtype: Dtype | None = None) -> Ref:
        """One of the IR's own operations."""
        dtype = operands[0].dtype if dtype is None else dtype
        return self.let(dtype, name, NAMES[dtype], tuple(ref.id for ref in operands))

    def with_constant(self, name: str, ref: Ref, value: Any) -> Ref:
        return self.apply(name, ref, self.constant(ref.dtype, value))

    def cast(self, ref: Ref, dtype: Dtype) -> Ref:
        """As `astype`."""
        if ref.dtype == dtype:
            return ref
        if ref.known is not None and ref.dtype.kind in {"f": "biuf", "c": "biufc"}.get(
            dtype.kind, "biu"
        ):
            return self.constant(dtype, ref.known)
        return self.let(dtype, "cast", NAMES[dtype], ref.id)

    def parts(self, ref: Ref) -> list[Ref]:
        """The real part and the imaginary one."""
        dtype = part_of(ref.dtype)
        if ref.dtype.kind != "c":
            return [ref, self.constant(dtype, 0)]
        return [self.let(dtype, "part", part, ref.id) for part in (0, 1)]

    def complex(self, real: Ref, imaginary: Ref) -> Ref:
        dtype = np.promote_types(real.dtype, "c8")
        return self.let(dtype, "complex", NAMES[dtype], real.id, imaginary.id)

    def select(self, condition: Ref, then: Ref, otherwise: Ref) -> Ref:
        if condition.known is not None or then == otherwise:
            return then if condition.known else otherwise
        return self.apply("where", condition, then, otherwise)

    def truth(self, holds: bool) -> Ref:
        return self.constant(BOOL, holds)

    def negated(self, a: Ref) -> Ref:
        return self.apply("invert", a) if a.known is None else self.truth(not a.known)

    def both(self, a: Ref, b: Ref) -> Ref:
        if a.known is None and b.known is None:
            return self.apply("bitwise_and", a, b)
        return a if a.known is False or b.known else b

    def either(self, a: Ref, b: Ref) -> Ref:
        if a.known is None and b.known is None:
            return self.apply("bitwise_or", a, b)
        return a if a.known or b.known is False else b

    def declare(self, first: Ref) -> Ref:
        """A variable, which is named as a value is."""
        variable = Ref(next(self.numbers), first.dtype)
        self.emit("declare", variable.id, first.id)
        return variable

    def get(self, variable: Ref) -> Ref:
        return self.fresh(variable.dtype, "get", variable.id)

    def set(self, variable: Ref, value: Ref) -> None:
        self.emit("set", variable.id, value.id)

    def words(self, ref: Ref) -> list[Ref]:
        """A number as one word, or two if it is complex. A float has 64 bits there."""
        if ref.dtype.kind not in "fc":
            return [self.cast(ref, WORD)]
        parts = self.parts(ref)[: 1 + (ref.dtype.kind == "c")]
        return [self.plain("reinterpret", self.cast(part, FLOAT), dtype=WORD) for part in parts]

    def from_words(self, dtype: Dtype, words: Iterator[Ref]) -> Ref:
        if dtype.kind == "c":
            return self.complex(*(self.from_words(part_of(dtype), words) for _ in range(2)))
        word = next(words)
        return self.cast(
            self.plain("reinterpret", word, dtype=FLOAT) if dtype.kind == "f" else word, dtype
        )


def part_of(dtype: Dtype) -> Dtype:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def format_of(dtype: Dtype) -> str:
    """How `struct` reads its words."""
    return {"c": "dd", "f": "d", "i": "q"}.get(dtype.kind, "Q")
