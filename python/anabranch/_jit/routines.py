"""NumPy's functions in a compiled loop, other than ufuncs, and the methods and attributes of its
values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from . import prelude
from .code import BOOL, FLOAT, INT, NAMES, Dtype, part_of
from .forms import as_dtype
from .integers import HIGHEST, Int, Whole, compared, greatest, written
from .library import FUNCTIONS, Handler, Library, handles, ranged
from .values import (
    NONE,
    PYTHON,
    Array,
    Formula,
    Group,
    Number,
    Scalar,
    Thing,
    Unsupported,
    Value,
    described,
    dtype_of,
    is_none,
    is_sequence,
    kind_of,
    size_of,
)

METHODS: dict[str, Handler] = {}
ATTRIBUTES: dict[str, Handler] = {}
ALL = Group(slice, (NONE,) * 3)


def dtype_in(value: Value, otherwise: Dtype = FLOAT) -> Dtype:
    if is_none(value):
        return otherwise
    try:
        dtype: Dtype = np.dtype(value.value if isinstance(value, Thing) else object)
    except TypeError:
        dtype = np.dtype(object)
    if dtype not in NAMES:
        raise Unsupported(f"arrays of {dtype} are not compiled")
    return np.dtype(NAMES[dtype])


def constant_in(t: Library, value: Value) -> Any:
    known = (
        value.known
        if isinstance(value, Int)
        else value.ref.known
        if isinstance(value, Number)
        else getattr(value, "value", None)
    )
    if known is None:
        raise Unsupported("an option is no constant")
    return known


def _integers(t: Library, values: Sequence[Value]) -> list[Int]:
    """From one tuple, or from several arguments."""
    parts = (
        values[0].parts
        if len(values) == 1 and isinstance(values[0], Group) and is_sequence(values[0])
        else values
    )
    return list(map(t.index, parts))


def natural_dtype(t: Library, value: Value) -> Dtype:
    return t.kinds([t.operand(value)], lambda kinds: [dtype_of(kinds[0])])[0]


@handles(np.empty, np.ndarray)
def _empty(t: Library, shape: Value, dtype: Value = NONE) -> Array:
    lengths = _integers(t, [shape])
    for length in lengths:
        t.hand_over_unless(compared(t, "greater_equal", length, 0), "a length is negative")
    if not lengths or any(length.high < 0 for length in lengths):
        raise Unsupported("an array has no axes, or a negative length")
    return t.allocate(dtype_in(dtype), [length.within(0, length.high) for length in lengths])


@handles(np.full)
def _full(t: Library, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    array = _empty(t, shape, Thing(natural_dtype(t, fill_value)) if is_none(dtype) else dtype)
    ref = t.stored_as(fill_value, array.dtype, is_cast=True)
    t.fill(array, Formula(array.dtype, array.shape, lambda _: ref), is_first=True)
    return array


def _like(
    maker: Handler, t: Library, prototype: Value, *others: Value, dtype: Value = NONE
) -> Value:
    like = t.shaped(prototype)
    if maker is not _full and others:
        *others, dtype = others  # type: ignore[assignment]
    shape = Group(tuple, like.shape[::-1] if like.is_fortran else like.shape)
    made = maker(t, shape, *others, dtype=Thing(dtype_in(dtype, like.dtype)))
    return _transpose(t, made) if like.is_fortran else made


for _name, _number in ("zeros", 0), ("ones", 1):
    FUNCTIONS[getattr(np, _name)] = lambda t, shape, dtype=NONE, *, _number=_number: _full(
        t, shape, Int(_number), Thing(dtype_in(dtype))
    )
for _name in "empty", "zeros", "ones", "full":
    FUNCTIONS[getattr(np, f"{_name}_like")] = partial(_like, FUNCTIONS[getattr(np, _name)])


@handles(np.eye, np.identity)
def _eye(t: Library, count: Value, /, *, dtype: Value = NONE) -> Value:
    array = _empty(t, Group(tuple, (count, count)), dtype)
    t.fill(
        array,
        Formula(
            array.dtype, array.shape, lambda at: t.cast(compared(t, "equal", *at), array.dtype)
        ),
        is_first=True,
    )
    return array


@handles(np.arange)
def _arange(t: Library, *bounds: Value, dtype: Value = NONE) -> Value:
    numbers = ranged(range, t, *bounds)
    assert isinstance(numbers, Group)
    start, count, step = t.range_of(numbers)
    if (
        any(natural_dtype(t, one).kind == "u" for one in bounds)
        or dtype_in(dtype, INT).itemsize < 8
    ):
        raise Unsupported("`arange` is compiled only for 64-bit types with a sign")
    return t.as_type(
        Formula(INT, (count,), lambda at: written(t, start + at[0] * step)), dtype_in(dtype, INT)
    )


@handles(np.array)
def _array(t: Library, value: Value, /, dtype: Value = NONE) -> Value:
    if is_sequence(value):
        return t.from_sequence(value, None if is_none(dtype) else dtype_in(dtype))
    source = t.shaped(value)
    return t.as_type(source, dtype_in(dtype, source.dtype))


@handles(np.asarray)
def _asarray(t: Library, value: Value, /, dtype: Value = NONE) -> Value:
    return (
        value
        if isinstance(value, Array) and dtype_in(dtype, value.dtype) == value.dtype
        else _array(t, value, dtype)
    )


def _astype(t: Library, value: Value, dtype: Value) -> Value:
    if isinstance(value, Array | Formula):
        return t.as_type(value, dtype_in(dtype))
    return Number(dtype_in(dtype).type, t.stored_as(_numpys(value), dtype_in(dtype), is_cast=True))


def _numpys(value: Value) -> Value:
    for option in getattr(value, "options", [value]):
        if isinstance(option, Int | Number) and kind_of(option) in PYTHON:
            raise Unsupported(f"{described(option)} is used as one of NumPy's")
    return value


def _copy(t: Library, value: Value, /) -> Value:
    return t.new_array(replace(t.shaped(value), is_fortran=None))


def _fill(t: Library, array: Value, value: Value, /) -> Value:
    t.store_all(
        t.array(array), Number(t.array(array).dtype.type, t.stored_as(value, t.array(array).dtype))
    )
    return NONE


def _item(t: Library, value: Value, /) -> Value:
    def compute(number: Scalar) -> Value:
        kind = {"b": bool, "f": float, "c": complex}.get(dtype_of(kind_of(number)).kind)
        return Number(kind, as_dtype(t, number, dtype_of(kind))) if kind else t.as_int(number)

    return t.cases([_numpys(t.operand(value))], compute)


def _transpose(t: Library, value: Value, *order: Value, axes: Value = NONE) -> Value:
    array, order = t.array(value), order or (axes,)
    given = (
        []
        if is_none(order[0])
        else [constant_in(t, one) % max(len(array.axes), 1) for one in _integers(t, order)]
    )
    return t.transposed(array, given or range(len(array.axes))[::-1])


def _in_c_order(t: Library, value: Value) -> Array:
    """If it is still to be computed."""
    return t.array(replace(value, is_fortran=None) if isinstance(value, Formula) else value)


def _reshape(t: Library, value: Value, *shape: Value) -> Value:
    return t.reshaped(_in_c_order(t, value), _integers(t, shape))


def _ravel(t: Library, value: Value, /) -> Value:
    array = _in_c_order(t, value)
    return (
        array
        if len(array.axes) == 1 and array.is_contiguous
        else t.reshaped(array, [size_of(array).within(0, 2**62)])
    )


@handles(np.flip)
def _flip(t: Library, value: Value, /, axis: Value = NONE) -> Value:
    array = t.array(value)
    axes, backwards = t.axes_of(axis, len(array.axes)), Group(slice, (NONE, NONE, Int(-1)))
    return t.view(array, [backwards if at in axes else ALL for at in range(len(array.axes))])


def _reduction(
    name: str,
    t: Library,
    value: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value | None = None,
) -> Value:
    if not is_none(dtype) and name not in ("add", "multiply"):
        raise Unsupported("a reduction is given `out`")
    return t.reduced(
        name,
        value,
        axis,
        bool(keepdims and constant_in(t, keepdims)),
        None if is_none(dtype) else dtype_in(dtype),
    )


def _divided_by_count(
    t: Library, total: Value, source: Formula, axis: Value, fewer: Whole = 0
) -> Value:
    if source.mask:
        count = t.index(t.reduced("add", source.mask))
    else:
        count = size_of(
            replace(
                source, shape=tuple(source.shape[at] for at in t.axes_of(axis, len(source.shape)))
            )
        )
    return t.elementwise("divide", total, greatest(count.within(0, 2**53) - fewer, 0))


def _mean(
    t: Library, value: Value, /, axis: Value = NONE, *, keepdims: Value | None = None
) -> Value:
    source = t.shaped(value, takes_mask=True)
    dtype = Thing(source.dtype if source.dtype.kind in "fc" else FLOAT)
    return _divided_by_count(
        t, _reduction("add", t, source, axis, dtype, keepdims=keepdims), source, axis
    )


def _squares(t: Library, value: Value) -> Value:
    parts = [_part(at, t, value) for at in range(1 + (t.shaped(value).dtype.kind == "c"))]
    squares = [t.elementwise("square", part) for part in parts]
    return squares[0] if len(squares) == 1 else t.elementwise("add", *squares)


def _variance(
    t: Library,
    value: Value,
    /,
    axis: Value = NONE,
    *,
    ddof: Value = NONE,
    keepdims: Value | None = None,
) -> Value:
    array = t.array(value)
    centre = _mean(t, array, axis, keepdims=None if is_none(axis) else Int(1))
    squares = t.shaped(_squares(t, t.elementwise("subtract", array, centre)))
    total = _reduction("add", t, squares, axis, keepdims=keepdims)
    return _divided_by_count(t, total, squares, axis, 0 if is_none(ddof) else t.index(ddof))


@handles(np.linalg.norm)
def _norm(
    t: Library, value: Value, /, *, axis: Value = NONE, keepdims: Value | None = None
) -> Value:
    source = t.shaped(value)
    if isinstance(axis, Group):
        raise Unsupported("a norm is given several axes")
    source = source if source.dtype.kind in "fc" else t.as_type(source, FLOAT)
    return t.elementwise("sqrt", _reduction("add", t, _squares(t, source), axis, keepdims=keepdims))


@handles(np.count_nonzero)
def _count_nonzero(t: Library, value: Value, /) -> Value:
    count = t.reduced("add", t.as_type(t.shaped(value), BOOL))
    # That depends on NumPy's version.
    return t.index(count) if isinstance(np.count_nonzero([]), int) else count


@handles(np.array_equal)
def _array_equal(t: Library, a: Value, b: Value, /) -> Value:
    return t.written_in_python(prelude.are_equal, t.array(a), t.array(b))


def _dot(t: Library, a: Value, b: Value, /) -> Value:
    return t.matrix_product(a, b)


def _in_common(t: Library, values: Sequence[Value]) -> list[Value]:
    """With their numbers in the dtype that they have together."""
    operands = list(map(t.operand, values))
    (dtype,) = t.kinds(operands, lambda kinds: [np.result_type(*(kind(0) for kind in kinds))])
    return [
        t.as_type(one, dtype) if isinstance(one, Array | Formula) else t.as_number(one, dtype)
        for one in operands
    ]


@handles(np.where)
def _where(t: Library, test: Value, then: Value, otherwise: Value, /) -> Value:
    for one, other in (then, otherwise), (otherwise, then):
        if isinstance(one, Int) and (dtype := natural_dtype(t, other)).kind in "iu":
            low, high = int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), HIGHEST)
            fits = t.both(
                compared(t, "greater_equal", one, low), compared(t, "less_equal", one, high)
            )
            t.hand_over_unless(fits, f"an integer does not fit {dtype}")
    operands = [t.operand(test), *_in_common(t, [then, otherwise])]
    if not any(isinstance(one, Array | Formula) for one in operands):
        raise Unsupported("`where` of numbers gives an array with no axes")
    dtype = natural_dtype(t, operands[1])
    return t.mapped(
        operands,
        dtype,
        lambda given: t.select(
            as_dtype(t, given[0], BOOL), *(as_dtype(t, one, dtype) for one in given[1:])
        ),
    )


def _clip(t: Library, value: Value, low: Value, high: Value, /) -> Value:
    if is_none(low) or is_none(high):
        return t.elementwise(
            "minimum" if is_none(low) else "maximum", value, high if is_none(low) else low
        )
    if not isinstance(value := t.operand(value), Array | Formula):
        value = t.as_number(value, natural_dtype(t, value))
    dtype = natural_dtype(t, value)
    if dtype.kind in "iu":
        # NumPy leaves out a limit that the dtype cannot pass.
        limits = np.iinfo(dtype)
        low = t.extreme(True, low, Int(int(limits.min))) if isinstance(low, Int) else low
        high = (
            t.extreme(False, high, Int(min(int(limits.max), 2**63 - 1)))
            if isinstance(high, Int)
            else high
        )
    operands = _in_common(t, [value, low, high])
    if (dtype := natural_dtype(t, operands[0])).kind == "c":
        raise Unsupported("complex numbers have no order")

    def compute(given: Sequence[Scalar]) -> Any:
        return t.apply("clip", *(as_dtype(t, one, dtype) for one in given))

    if any(isinstance(one, Array | Formula) for one in operands):
        return t.mapped(operands, dtype, compute)
    return t.cases(operands, lambda *given: Number(dtype.type, compute(given)))


def _part(at: int, t: Library, value: Value, /) -> Value:
    """The real part or the imaginary one."""
    if isinstance(value, Array | Formula):
        if value.dtype.kind != "c" and at == 0:
            return value
        return t.mapped(
            [value],
            part_of(value.dtype),
            lambda given: t.parts(as_dtype(t, given[0], value.dtype))[at],
            0,
        )

    def compute(number: Scalar) -> Value:
        if isinstance(number, Int) or number.kind is bool:
            return Int(0) if at else t.as_int(number)
        return Number(
            float if number.kind in PYTHON else part_of(number.ref.dtype).type,
            t.parts(number.ref)[at],
        )

    return t.cases([value], compute)


def _part_as_view(at: int, t: Library, value: Value, /) -> Value:
    part = _part(at, t, value)
    return (
        replace(part, is_view=True)
        if isinstance(value, Array) and isinstance(part, Formula)
        else part
    )


def _conjugate(t: Library, value: Value, /) -> Value:
    if isinstance(value, Array | Formula):
        return t.elementwise("conjugate", value) if value.dtype.kind == "c" else value
    return t.cases(
        [value],
        lambda z: (
            Number(z.kind, t.apply("conjugate", z.ref))
            if dtype_of(kind_of(z)).kind == "c"
            else _part(0, t, z)
        ),
    )


def _round(t: Library, value: Value, /) -> Value:
    dtype = natural_dtype(t, value)
    if dtype.kind != "f":
        raise Unsupported("`round` is compiled only for floats")
    return t.elementwise("rint", value)


_BOTH: dict[str, Handler] = {
    "sum": partial(_reduction, "add"),
    "prod": partial(_reduction, "multiply"),
    "min": partial(_reduction, "minimum"),
    "max": partial(_reduction, "maximum"),
    "any": partial(_reduction, "logical_or"),
    "all": partial(_reduction, "logical_and"),
    "mean": _mean,
    "var": _variance,
    "std": lambda t, *given, **named: t.elementwise("sqrt", _variance(t, *given, **named)),
    "dot": _dot,
    "clip": _clip,
    "round": _round,
    "transpose": _transpose,
    "reshape": _reshape,
    "ravel": _ravel,
}
"""The functions that are methods too."""
METHODS.update(
    _BOTH, copy=_copy, astype=_astype, fill=_fill, item=_item, conj=_conjugate, conjugate=_conjugate
)
METHODS["flatten"] = lambda t, value, /: _ravel(t, _copy(t, value))
FUNCTIONS.update({getattr(np, name): handler for name, handler in _BOTH.items()})
FUNCTIONS.update({np.amin: _BOTH["min"], np.amax: _BOTH["max"], np.matmul: _dot})
FUNCTIONS.update({np.real: partial(_part_as_view, 0), np.imag: partial(_part_as_view, 1)})
FUNCTIONS[np.copy] = lambda t, value, /: t.new_array(t.shaped(value))
FUNCTIONS[np.ndindex] = lambda t, *shape: Group(np.ndindex, tuple(_integers(t, shape)))


def _of_array(describe: Callable[[Formula], Value]) -> Handler:
    return lambda t, value: describe(t.shaped(value))


ATTRIBUTES.update(
    shape=_of_array(lambda array: Group(tuple, array.shape)),
    size=_of_array(lambda array: size_of(array).within(0, 2**62)),
    ndim=_of_array(lambda array: Int(len(array.shape))),
    dtype=lambda t, value: Thing(natural_dtype(t, _numpys(value))),
    T=_transpose,
    real=FUNCTIONS[np.real],
    imag=FUNCTIONS[np.imag],
)
