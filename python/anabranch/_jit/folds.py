"""Reductions and products of arrays. Their sums may be taken in any order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .code import BOOL, FLOAT, Dtype, Ref
from .control import is_few
from .formulas import Formulas
from .integers import Int, compared, least, product
from .values import (
    Array,
    Formula,
    Group,
    Number,
    Unsupported,
    Value,
    dtype_of,
    is_none,
    is_sequence,
    kind_of,
)

Step = Callable[[list[Ref], list[Int]], list[Ref]]
_FLAG = np.dtype("u4")
# How much faster than a loop BLAS is, for a matrix and a vector, and for two matrices.
_GAINS = 2, 8
_MOST_TERMS = 64
"""Of all the elements of a result, if they are written out with no loop."""


class Folds(Formulas):
    """The part of the translator that combines the elements of arrays."""

    def fold(self, shape: Sequence[Int], first: list[Ref], step: Step) -> list[Ref]:
        """What `step` makes of `first` and each index in turn."""
        if is_few(shape):
            totals = [first]
            self.each(shape, lambda at: totals.append(step(totals[-1], at)))
            return totals[-1]
        variables = [self.declare(ref) for ref in first]

        def visit(at: list[Int]) -> None:
            for variable, total in zip(
                variables, step([self.get(one) for one in variables], at), strict=True
            ):
                self.set(variable, total)

        self.each(shape, visit, mark=self.program.reordered.append)
        return [self.get(variable) for variable in variables]

    def tabulated(
        self, dtype: Dtype, shape: Sequence[Int], compute: Callable[[list[Int]], Ref], terms: Int
    ) -> Value:
        """A new array of elements that take loops of their own, or a number if it has no axes."""
        if not shape:
            return Number(dtype.type, compute([]))
        result = self.allocate(dtype, shape)
        self.each(
            shape,
            lambda at: self.store(result, at, compute(at), is_first=True),
            mark=self.vouching(result.memory),
            is_costly=(product(shape) * terms).high > _MOST_TERMS,
        )
        return result

    def axes_of(self, axis: Value | None, count: int) -> list[int]:
        if axis is None or is_none(axis):
            return list(range(count))
        given = [
            self.index(one).known for one in (axis.parts if isinstance(axis, Group) else [axis])
        ]
        axes = [one % count for one in given if one is not None and -count <= one < count]
        if len(set(axes)) < len(given):
            raise Unsupported("an axis is no constant, or not one of its array")
        return axes

    def shaped(self, value: Value, takes_mask: bool = False) -> Formula:
        return self.formula(
            value if isinstance(value, Array | Formula) else self.array(value), takes_mask
        )

    def reduced(
        self,
        name: str,
        value: Value,
        axis: Value | None = None,
        keeps_axes: bool = False,
        dtype: Dtype | None = None,
    ) -> Value:
        """The `reduce` of the ufunc that has this name."""
        source = self.shaped(
            value, takes_mask=is_none(axis) and not keeps_axes and name in ("add", "multiply")
        )
        axes = sorted(self.axes_of(axis, len(source.shape)))
        others = [at for at in range(len(source.shape)) if at not in axes]
        inner = [source.shape[at] for at in axes]
        dtype = getattr(np, name).reduce(np.zeros(1, source.dtype), dtype=dtype).dtype
        assert dtype is not None
        # NumPy adds a long run in pairs, which loses fewer digits than adding in order.
        wide = (
            np.promote_types(dtype, FLOAT)
            if name == "add" and dtype.kind in "fc" and not others and not is_few(inner)
            else dtype
        )
        source = self.as_type(source, dtype)
        self.charge(source.shape, source.operations + 1, 2 if not others else 1)
        if name in ("minimum", "maximum"):
            if dtype.kind == "c":
                raise Unsupported("complex numbers have no order")
            self.hand_over_unless(
                compared(self, "greater", product(least_one(inner)), 0),
                "an empty array has no extreme",
            )

        def compute(outer: list[Int]) -> Ref:
            def element(at: Sequence[Int]) -> Ref:
                indices = dict(
                    zip(
                        [*(range(len(outer)) if keeps_axes else others), *axes],
                        [*outer, *at],
                        strict=True,
                    )
                )
                whole = [indices[one] for one in range(len(source.shape))]
                ref = self.cast(source.at(whole), wide)
                if source.mask:
                    return self.select(
                        self.formula(source.mask).at(whole),
                        ref,
                        self.constant(wide, name == "multiply"),
                    )
                return ref

            return self.cast(self._combined(name, wide, inner, element, is_whole=not others), dtype)

        shape = [
            Int(1) if at in axes else length
            for at, length in enumerate(source.shape)
            if keeps_axes or at in others
        ]
        return self.tabulated(dtype, shape, compute, product(inner))

    def _combined(
        self,
        name: str,
        dtype: Dtype,
        shape: Sequence[Int],
        element: Callable[[Sequence[Int]], Ref],
        is_whole: bool,
    ) -> Ref:
        if dtype == BOOL:
            # Lanes keep results of their own only for wider types.
            is_all = name in ("logical_and", "minimum", "multiply")
            merge = "bitwise_and" if is_all else "bitwise_or"
            flags = self.fold(
                shape,
                [self.constant(_FLAG, is_all)],
                lambda old, at: [self.apply(merge, old[0], self.cast(element(at), _FLAG))],
            )
            return self.cast(flags[0], BOOL)
        if name in ("add", "multiply"):
            first = self.constant(dtype, name == "multiply")
            return self.fold(
                shape,
                [first],
                lambda old, at: [self.compute(name, (old[0], element(at)), is_array=True)],
            )[0]
        first = element([Int(0)] * len(shape))
        if dtype.kind != "f" or not is_whole or is_few(shape):
            return self.fold(
                shape, [first], lambda old, at: [self.apply(name, old[0], element(at))]
            )[0]

        def step(old: list[Ref], at: list[Int]) -> list[Ref]:
            number = element(at)
            wins = self.apply("greater" if name == "maximum" else "less", number, old[0])
            return [
                self.select(wins, number, old[0]),
                self.apply("bitwise_or", old[1], self.cast(self.apply("isnan", number), _FLAG)),
            ]

        best, has_nan = self.fold(shape, [first, self.constant(_FLAG, 0)], step)
        return self.select(self.cast(has_nan, BOOL), self.constant(dtype, np.nan), best)

    def matrix_product(self, left: Value, right: Value) -> Value:
        a, b = self.shaped(left), self.shaped(right)
        if not {len(a.shape), len(b.shape)} <= {1, 2}:
            raise Unsupported("a product is compiled only for vectors and matrices")
        # An element that is read several times is computed once.
        a = (
            self.formula(self.new_array(a))
            if a.operations and len(b.shape) == 2 and b.shape[1].known != 1
            else a
        )
        b = self.formula(self.new_array(b)) if b.operations and len(a.shape) == 2 else b
        dtype, length = (
            np.promote_types(a.dtype, b.dtype),
            self.same_length(a.shape[-1], b.shape[0]),
        )
        rows, shape = len(a.shape) - 1, [*a.shape[:-1], *b.shape[1:]]
        self.charge([*shape, length], 1 + a.operations + b.operations, _GAINS[len(shape) == 2])

        def compute(outer: list[Int]) -> Ref:
            def step(old: list[Ref], at: list[Int]) -> list[Ref]:
                x, y = (
                    self.cast(a.at([*outer[:rows], *at]), dtype),
                    self.cast(b.at([*at, *outer[rows:]]), dtype),
                )
                if dtype.kind not in "fc":
                    return [self.apply("add", old[0], self.apply("multiply", x, y))]
                if dtype.kind == "f":
                    return [self.plain("multiply_add", x, y, old[0])]
                (p, q), (u, v), (real, imaginary) = self.parts(x), self.parts(y), self.parts(old[0])
                real = self.plain(
                    "multiply_add",
                    self.apply("negative", q),
                    v,
                    self.plain("multiply_add", p, u, real),
                )
                return [
                    self.complex(
                        real,
                        self.plain(
                            "multiply_add", q, u, self.plain("multiply_add", p, v, imaginary)
                        ),
                    )
                ]

            return self.fold([length], [self.constant(dtype, 0)], step)[0]

        return self.tabulated(dtype, shape, compute, length * (4 if dtype.kind == "c" else 1))

    def from_sequence(self, value: Value, dtype: Dtype | None = None) -> Array:
        """`np.array` of nested tuples and lists."""
        leaves: list[tuple[list[int], Value]] = []

        def visit(one: Value, at: list[int]) -> tuple[Int, ...]:
            if not (isinstance(one, Group) and is_sequence(one)):
                leaves.append((at, one))
                return one.shape if isinstance(one, Array | Formula) else ()
            shapes = [visit(part, [*at, position]) for position, part in enumerate(one.parts)]
            if not shapes or len(set(map(len, shapes))) > 1:
                raise Unsupported("a sequence is empty or ragged")
            for shape in shapes[1:]:
                shapes[0] = tuple(map(self.same_length, shapes[0], shape))
            return Int(len(shapes)), *shapes[0]

        shape = visit(value, [])
        if dtype is None:
            numbers = list({_types(one): one for _, one in leaves}.values())
            (dtype,) = self.kinds(numbers, lambda kinds: [np.result_type(*map(dtype_of, kinds))])
        result = self.allocate(dtype, shape)
        for at, one in leaves:
            part, indices = self.view(result, [Int(index) for index in at]), list[Int]()
            if isinstance(one, Array | Formula):
                self.fill(
                    part,
                    replace(self.as_type(self.formula(one), dtype), shape=part.shape),
                    is_first=True,
                )
            else:
                self.store(part, indices, self.stored_as(one, dtype), is_first=True)
        return result


def _types(value: Value) -> tuple[object, ...]:
    return tuple(
        kind_of(one) if isinstance(one, Int | Number) else getattr(one, "dtype", None)
        for one in getattr(value, "options", [value])
    )


def least_one(shape: Sequence[Int]) -> list[Int]:
    """Each length, or 1 if that is less. Their product cannot overflow."""
    return [least(length, 1) for length in shape]
