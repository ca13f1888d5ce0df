"""NumPy's functions that put arrays together, or keep a triangle of one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .code import Ref
from .integers import Int, compared
from .library import FUNCTIONS, Library, handles
from .values import NONE, Array, Axis, Group, Thing, Unsupported, Value, is_sequence


def _arrays(t: Library, value: Value) -> list[Array]:
    if not (isinstance(value, Group) and is_sequence(value) and value.parts):
        raise Unsupported("what is joined is no tuple or list of arrays")
    return list(map(t.array, value.parts))


def _joined(t: Library, arrays: Sequence[Array], axis: Value) -> Array:
    if (
        len({len(one.axes) for one in arrays}) > 1
        or len(axes := t.axes_of(axis, len(arrays[0].axes))) != 1
    ):
        raise Unsupported("the arrays that are joined have different axes")
    (along,), shape = axes, list(arrays[0].shape)
    for one in arrays[1:]:
        shape = [
            own + its if at == along else t.same_length(own, its)
            for at, (own, its) in enumerate(zip(shape, one.shape, strict=True))
        ]
    orders = {t.formula(one).is_fortran for one in arrays} - {None}
    dtype, first = np.result_type(*(one.dtype for one in arrays)), Int(0)
    result = t.allocate(dtype, shape, orders == {True})
    for one in arrays:
        lengths = [one.shape[at] if at == along else length for at, length in enumerate(shape)]
        axes_of_part = tuple(
            Axis(length, own.steps) for length, own in zip(lengths, result.axes, strict=True)
        )
        start = result.place([first if at == along else Int(0) for at in range(len(shape))])
        t.fill(
            Array(result.memory, start, axes_of_part),
            replace(t.as_type(one, result.dtype), shape=tuple(lengths)),
            is_first=True,
        )
        first += lengths[along]
    return result


@handles(np.concatenate)
def _concatenate(t: Library, parts: Value, /, axis: Value | None = None) -> Value:
    return _joined(t, _arrays(t, parts), axis or Int(0))


@handles(np.hstack)
def _hstack(t: Library, parts: Value, /) -> Value:
    arrays = _arrays(t, parts)
    return _joined(t, arrays, Int(min(len(arrays[0].axes) - 1, 1)))


@handles(np.vstack)
def _vstack(t: Library, parts: Value, /) -> Value:
    return _joined(
        t, [t.view(one, [NONE]) if len(one.axes) == 1 else one for one in _arrays(t, parts)], Int(0)
    )


@handles(np.stack)
def _stack(t: Library, parts: Value, /, axis: Value | None = None) -> Value:
    arrays = _arrays(t, parts)
    along = t.axes_of(axis or Int(0), len(arrays[0].axes) + 1)[0]
    key: list[Value] = [*[Group(slice, (NONE,) * 3)] * along, NONE, Thing(...)]
    return _joined(t, [t.view(one, key) for one in arrays], axis or Int(0))


def _triangle(comparison: str, t: Library, value: Value, /, k: Value | None = None) -> Value:
    source, diagonal = t.shaped(value), t.index(k or Int(0))
    if len(source.shape) != 2:
        raise Unsupported("a triangle is taken of something other than a matrix")

    def at(indices: Sequence[Int]) -> Ref:
        is_kept = compared(t, comparison, indices[1] - indices[0], diagonal)
        return t.select(is_kept, source.at(indices), t.constant(source.dtype, 0))

    return replace(source, at=at, operations=source.operations + 1, is_view=False, is_fortran=None)


FUNCTIONS.update(
    {np.triu: partial(_triangle, "greater_equal"), np.tril: partial(_triangle, "less_equal")}
)
