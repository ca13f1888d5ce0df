"""Expressions of whole arrays, which become loops where they are stored or reduced."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .code import BOOL, Dtype, Ref
from .control import UNKNOWN_TURNS, is_few
from .forms import with_arrays
from .integers import Int, compared, product
from .numbers import loop_of
from .values import (
    Array,
    Either,
    Formula,
    Memory,
    Number,
    Scalar,
    Shaped,
    Unsupported,
    Value,
    is_sequence,
    kind_of,
)
from .views import Views

# In nanoseconds: an operation on one element in a loop, and recording one for lazy arrays.
_ELEMENT, _LAUNCH = 0.12, 1200
_MISMATCH = "the shapes of two arrays differ"


class Formulas(Views):
    """The part of the translator that computes with arrays."""

    def charge(self, shape: Sequence[Int], operations: float, gain: float = 2) -> None:
        """Counts a statement that the array layer would do `gain` times as fast, once it had
        started."""
        work = _ELEMENT * operations
        for length in shape:
            work *= UNKNOWN_TURNS if length.hint is None else max(length.hint, 1)
        self.cost.compiled += work
        self.cost.in_python += _LAUNCH * operations + work / gain
        self.is_sized |= product(shape).known is None
        self.has_statements = True

    def formula(self, array: Shaped, takes_mask: bool = False) -> Formula:
        if isinstance(array, Array):
            return Formula(
                array.dtype,
                array.shape,
                lambda at: self.load(array, at),
                {array.memory: array.memory.stores},
                0,
                is_fortran=self._is_fortran(array),
            )
        if any(memory.stores != stores for memory, stores in array.reads.items()):
            raise Unsupported("an array changes while an expression that reads it is computed")
        if array.mask and not takes_mask:
            raise Unsupported("the elements that a mask selects are kept")
        return array

    def _is_fortran(self, array: Array) -> bool | None:
        long = [at for at, length in enumerate(array.shape) if length.known != 1]
        if len(long) < 2:
            return None
        if array.memory.is_flat:
            return self._is_adjacent(array, long[0])
        # Each goes along one axis of the input.
        first, last = ([step.known == 0 for step in array.axes[long[at]].steps] for at in (0, -1))
        return (first > last) != (self.unit_axis(array.memory) == 0)

    def _is_adjacent(self, array: Array, axis: int) -> bool:
        unit = self.unit_axis(array.memory)
        return unit is not None and array.axes[axis].steps[unit].known in (1, -1)

    def operand(self, value: Value) -> Value:
        """As a ufunc takes it: an array, or a number."""
        if is_sequence(value):
            return self.from_sequence(value)
        if isinstance(value, Array | Formula) and not value.shape:
            return Number(value.dtype.type, self.formula(value).at([]))
        if (
            isinstance(value, Either)
            and len(arrays := [one for one in value.options if isinstance(one, Array)]) == 1
        ):
            is_it = self.with_constant("equal", value.tag, value.options.index(arrays[0]))
            self.hand_over_unless(is_it, "a variable is not always an array")
            return arrays[0]
        return value

    def from_sequence(self, value: Value, dtype: Dtype | None = None) -> Array:
        raise NotImplementedError

    def same_length(self, a: Int, b: Int) -> Int:
        if a != b:
            is_same = compared(self, "equal", a, b)
            if is_same.known is False:
                raise Unsupported(_MISMATCH)
            self.hand_over_unless(is_same, _MISMATCH)
        return b if b.known is not None else a

    def broadcast(
        self, shapes: Sequence[Sequence[Int]]
    ) -> tuple[tuple[Int, ...], list[Callable[[Sequence[Int]], list[Int]]]]:
        """The common shape, and what gives each operand's indices from those of the result."""
        count, shape = max(map(len, shapes)), []
        uses: list[list[int | None]] = [[] for _ in shapes]
        for axis in range(count):
            lengths = {
                at: one[axis - count] for at, one in enumerate(shapes) if count - axis <= len(one)
            }
            is_long = any(length.hint not in (None, 1) for length in lengths.values())
            common = None
            for at, length in lengths.items():
                if length.known == 1 or (length.hint == 1 and is_long and not self.varies(length)):
                    self.same_length(length, Int(1))
                    uses[at].append(None)
                else:
                    common = length if common is None else self.same_length(common, length)
                    uses[at].append(axis)
            shape.append(Int(1) if common is None else common)

        def taking(used: list[int | None]) -> Callable[[Sequence[Int]], list[Int]]:
            return lambda indices: [Int(0) if axis is None else indices[axis] for axis in used]

        return tuple(shape), list(map(taking, uses))

    def varies(self, value: Int) -> bool:
        """Whether it may differ between turns."""
        return any(self.varies(one) for atom, _ in value.terms for one in atom.operands) or any(
            atom.ref and not self.is_given(atom.ref) for atom, _ in value.terms
        )

    def mapped(
        self,
        operands: Sequence[Value],
        dtype: Dtype,
        compute: Callable[[list[Scalar]], Ref],
        cost: int = 1,
    ) -> Formula:
        """`compute` of each element. The operands that are no arrays have to be numbers."""
        arrays = {
            at: self.formula(one, True)
            for at, one in enumerate(operands)
            if isinstance(one, Array | Formula)
        }
        masks = {id(one.mask): one.mask for one in arrays.values()}
        if len(masks) > 1:
            raise Unsupported("the elements that a mask selects meet another array")
        shape, takes = self.broadcast([one.shape for one in arrays.values()])

        def at(indices: Sequence[Int]) -> Ref:
            numbers = list(operands)
            for (position, one), take in zip(arrays.items(), takes, strict=True):
                numbers[position] = Number(one.dtype.type, one.at(take(indices)))
            result = self.cases(numbers, lambda *given: Number(dtype.type, compute(list(given))))
            assert isinstance(result, Number)
            return result.ref

        reads = {memory: stores for one in arrays.values() for memory, stores in one.reads.items()}
        operations = cost + sum(one.operations for one in arrays.values())
        orders = [one.is_fortran for one in arrays.values() if one.is_fortran is not None]
        return Formula(
            dtype,
            shape,
            at,
            reads,
            operations,
            any(one.may_fail for one in arrays.values()),
            next(iter(masks.values())),
            all(orders) if orders else None,
        )

    def kinds(
        self, operands: Sequence[Value], resolve: Callable[[tuple[type, ...]], Sequence[Dtype]]
    ) -> Sequence[Dtype]:
        """What `resolve` gives for their types, which may not depend on the path taken."""
        choices: list[tuple[type, ...]] = [()]
        for one in operands:
            options = (
                [one.dtype.type]
                if isinstance(one, Array | Formula)
                else [
                    kind_of(it)
                    for it in getattr(one, "options", [one])
                    if isinstance(it, Int | Number)
                ]
            )
            choices = [(*earlier, kind) for earlier in choices for kind in options]
        if len(found := {tuple(resolve(choice)) for choice in choices}) != 1:
            raise Unsupported(
                "an array's dtype depends on the path"
                if found
                else "an operand is no number and no array"
            )
        return found.pop()

    def elementwise(self, name: str, *given: Value, is_operator: bool = False) -> Value:
        """A ufunc, or the operator that stands for it."""
        if is_operator and not any(
            isinstance(option, Array | Formula)
            for one in given
            for option in getattr(one, "options", [one])
        ):
            return self.operate(name, *given)
        operands = [self.operand(one) for one in given]
        if not any(isinstance(one, Array | Formula) for one in operands):
            # The ufunc takes a square root even of one number.
            is_root = (
                name == "power"
                and isinstance(last := operands[-1], Number)
                and last.ref.known == 0.5
            )
            return self.cases(operands, lambda *numbers: self.ufunc(name, numbers, is_root))
        if (
            is_operator
            and name == "power"
            and isinstance(operands[0], Array | Formula)
            and operands[0].dtype == BOOL
        ):
            raise Unsupported("an array of truths has a power")
        *dtypes, result = self.kinds(operands, lambda kinds: loop_of(name, kinds))
        if not (result == BOOL and dtypes[0].kind in "iu" and len(dtypes) == 2):
            # A number that does not fit is refused even if the arrays are empty.
            operands = [
                self.as_number(one, dtype) for one, dtype in zip(operands, dtypes, strict=True)
            ]
        return self.mapped(
            operands, result, lambda numbers: self.ufunc(name, numbers, is_array=True).ref
        )

    def as_number(self, value: Value, dtype: Dtype) -> Value:
        if isinstance(value, Array | Formula):
            return value
        return self.cases([value], lambda number: Number(dtype.type, self.converted(number, dtype)))

    def as_type(self, array: Shaped, dtype: Dtype) -> Formula:
        if array.dtype.kind == "c" and dtype.kind not in "bc":
            raise Unsupported("a complex number would lose its imaginary part")
        source = self.formula(array, True)
        return replace(
            source, dtype=dtype, is_view=False, at=lambda at: self.cast(source.at(at), dtype)
        )

    def kept(self, value: Value) -> Value:
        """With its formulas stored in new arrays."""
        return with_arrays(value, self._stored, Formula)

    def _stored(self, formula: Formula) -> Array:
        if formula.is_view:
            raise Unsupported("it keeps or changes the real or imaginary parts of an array")
        return self.new_array(formula)

    def new_array(self, value: Shaped) -> Array:
        source = self.formula(value)
        target = self.allocate(source.dtype, source.shape, bool(source.is_fortran))
        self.fill(target, source, is_first=True)
        return target

    def array(self, value: Value) -> Array:
        value = value if isinstance(value, Array | Formula) else self.operand(value)
        if not isinstance(value, Array | Formula):
            raise Unsupported("a number is used as an array")
        return value if isinstance(value, Array) else self._stored(value)

    def store_all(self, target: Array, value: Value, mask: Shaped | None = None) -> None:
        """`target[...] = value`, as if `value` were copied first."""
        value = (
            self.from_sequence(value, target.dtype)
            if is_sequence(value)
            else value
            if isinstance(value, Array | Formula)
            else self.operand(value)
        )
        if isinstance(value, Array | Formula):
            source = self.as_type(value, target.dtype)
            if source.mask is not mask:
                raise Unsupported(
                    "a store through a mask takes a number, or an expression of the same mask"
                )
            source = self._fitted(source, target.shape)
        else:
            ref = self.stored_as(value, target.dtype)
            source = Formula(target.dtype, target.shape, lambda _: ref)
        if mask:
            chosen, test, old = (
                source,
                self._fitted(self.formula(mask), target.shape),
                self.formula(target),
            )
            source = replace(
                chosen,
                at=lambda at: self.select(test.at(at), chosen.at(at), old.at(at)),
                reads=chosen.reads | test.reads,
                mask=None,
            )
            source = replace(source, may_fail=chosen.may_fail or test.may_fail)
        if not is_few(target.shape) and (source.may_fail or self._overlaps(target, source)):
            source = self.formula(self.new_array(source))
        self.fill(target, source)

    def _fitted(self, source: Formula, shape: Sequence[Int]) -> Formula:
        spare = max(len(source.shape) - len(shape), 0)
        for length in source.shape[:spare]:
            self.same_length(length, Int(1))
        common, (_, take) = self.broadcast([shape, source.shape[spare:]])
        for length, wanted in zip(common, shape, strict=True):
            if wanted.known == 1 or wanted.hint == 1:
                self.same_length(wanted, length)
        return replace(
            source, shape=common, at=lambda at: source.at([*[Int(0)] * spare, *take(at)])
        )

    def _overlaps(self, target: Array, source: Formula) -> bool:
        """Whether an element may be stored before another one has read it."""
        if target.memory not in source.reads:
            return False
        with self.probing() as loads:
            indices = [Int.of(self.fresh(np.dtype("i8")), 0, 2**31) for _ in target.shape]
            source.at(indices)
        first = min(index.newest for index in indices)

        def is_safe(place: Sequence[Int]) -> bool:
            pairs = list(zip(target.place(indices), place, strict=True))
            fixed = [max(own.newest, its.newest) < first for own, its in pairs]
            is_apart = any(
                is_fixed and not (own - its).low <= 0 <= (own - its).high
                for (own, its), is_fixed in zip(pairs, fixed, strict=True)
            )
            return is_apart or all(
                is_fixed or own == its for (own, its), is_fixed in zip(pairs, fixed, strict=True)
            )

        # The elements of an array that repeats them are not told apart by their indices.
        is_doubtful = target.memory.key in self.lessons.overlapping
        return is_doubtful or not all(
            is_safe(load.place) for load in loads if load.memory is target.memory
        )

    def fill(self, target: Array, source: Formula, is_first: bool = False) -> None:
        shape = source.shape
        self.charge(shape, source.operations + (not source.operations))
        if is_few(shape):
            values: list[tuple[list[Int], Ref]] = []
            self.each(shape, lambda at: values.append((at, source.at(at))))
            for at, value in values:
                self.store(target, at, value, is_first)
            return
        self.each(
            shape,
            lambda at: self.store(target, at, source.at(at), is_first),
            self.order_of(target),
            self.vouching(target.memory),
        )

    def order_of(self, array: Array) -> list[int]:
        """Its axes, with one whose elements are adjacent last."""
        return sorted(range(len(array.axes)), key=lambda axis: self._is_adjacent(array, axis))

    def vouching(self, memory: Memory) -> Callable[[int], None]:
        """Marks a loop whose turns store different elements of `memory`, and read none of the
        others'."""
        arrays = (
            []
            if memory.parameter is None or memory.key in self.lessons.overlapping
            else [memory.parameter]
        )
        return lambda label: self.program.independent.append((label, arrays))
