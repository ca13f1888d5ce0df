"""The types of explicit signatures, spelt as in Numba."""

import re
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ._errors import ArgumentError

MOST_AXES = 64


@dataclass(frozen=True, repr=False)
class NumberType:
    """A type of number, such as `float32`.

    `float32[:, ::1]` is the type of an array, `float32(x)` casts, and `float32(int32, int32)` is
    the signature of a function. NumPy accepts it as a dtype.
    """

    dtype: np.dtype[Any]
    _is_type = True

    def __repr__(self) -> str:
        return self.dtype.name

    @property
    def name(self) -> str:
        """As NumPy spells it."""
        return self.dtype.name

    @property
    def bitwidth(self) -> int:
        """The number of bits in one."""
        return 8 * self.dtype.itemsize

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> "ArrayType":
        axes = axes if isinstance(axes, tuple) else (axes,)
        strided, contiguous = [slice(None)] * (len(axes) - 1), [slice(None, None, 1)]
        layouts = {"A": [*strided, slice(None)], "C": strided + contiguous}
        for layout, form in (layouts | {"F": contiguous + strided}).items():
            if list(axes) == form and len(axes) <= MOST_AXES:
                return ArrayType(self, len(axes), layout)
        raise ArgumentError(
            f"an array type has 1 to {MOST_AXES} of `:`, and the first or the last may be `::1`"
        )

    def __call__(self, *arguments: Any) -> Any:
        if all(hasattr(one, "_is_type") or is_numbas(one) for one in arguments):
            return Signature(self, arguments)
        return self.dtype.type(*arguments)


@dataclass(frozen=True, repr=False)
class ArrayType:
    """A type of array. Its `layout` is "C", "F", or "A" for any strides."""

    dtype: NumberType
    ndim: int
    layout: str
    _is_type = True

    @property
    def _contiguous_axis(self) -> int | None:
        """The axis whose neighbours are adjacent in memory."""
        return {"C": self.ndim - 1, "F": 0}.get(self.layout)

    def __repr__(self) -> str:
        axes = ("::1" if axis == self._contiguous_axis else ":" for axis in range(self.ndim))
        return f"{self.dtype}[{', '.join(axes)}]"

    def __call__(self, *arguments: Any) -> "Signature":
        return Signature(self, arguments)


Type = NumberType | ArrayType


@dataclass(frozen=True, repr=False)
class Signature:
    """The types that a function gives and takes."""

    return_type: Any
    args: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{self.return_type}({', '.join(map(str, self.args))})"


def _named(name: str) -> NumberType:
    return NumberType(np.dtype(name))


boolean = bool_ = _named("bool")
int8, int16, int32, int64 = (_named(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_named(f"uint{bits}") for bits in (8, 16, 32, 64))
intp, uintp = _named("intp"), _named("uintp")
float16, float32, float64 = (_named(f"float{bits}") for bits in (16, 32, 64))
complex64, complex128 = _named("complex64"), _named("complex128")


def is_numbas(value: Any) -> bool:
    """Whether it is one of Numba's type objects. Numba is never imported to find out."""
    bases = type(value).__mro__
    return any(c.__name__ == "Type" and c.__module__.startswith("numba.") for c in bases)


def number_dtype(value: Any) -> np.dtype[Any] | None:
    """The dtype of a type of number or of record: one of these, NumPy's or Numba's."""
    if isinstance(value, NumberType):
        return value.dtype
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value)
    if is_numbas(value):
        kinds = {base.__name__ for base in type(value).__mro__}
        if "Record" in kinds:
            return cast(np.dtype[Any], value.dtype)
        if kinds & {"Number", "Boolean"} and value.name in np.sctypeDict:
            return np.dtype(str(value.name))
    return None


def as_type(given: Any) -> Type:
    """Read one of these types, one of Numba's, or anything that NumPy takes as a dtype."""
    if isinstance(given, NumberType | ArrayType):
        return given
    if is_numbas(given):
        if (dtype := number_dtype(given)) is not None:
            return NumberType(dtype)
        if hasattr(given, "layout") and (dtype := number_dtype(given.dtype)) is not None:
            return ArrayType(NumberType(dtype), given.ndim, given.layout)
        raise ArgumentError(f"Numba's type `{given}` is not that of a number or of an array")
    try:
        if given is not None:
            return NumberType(np.dtype(given))
    except TypeError:
        pass
    raise ArgumentError(f"{given!r} is not a type such as `float32` or `float32[:]`")


def as_number_type(given: Any) -> NumberType:
    """As `as_type`, for what cannot be an array."""
    if isinstance(found := as_type(given), ArrayType):
        raise ArgumentError(f"expected a type of number, not {found}")
    return found


def as_signature(given: Any) -> Signature:
    """Read a signature of numbers, or its text."""
    if hasattr(given, "return_type"):
        return Signature(as_number_type(given.return_type), tuple(map(as_number_type, given.args)))
    if not (isinstance(given, str) and (parts := re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", given))):
        raise ArgumentError(f"{given!r} is not a signature such as `float32(float32, int32)`")
    arguments = tuple(as_number_type(name.strip()) for name in parts[2].split(","))
    return Signature(as_number_type(parts[1]), arguments)


def stated(type_: Type) -> tuple[Any, int, int | None]:
    """What the native module takes: the dtype, the number of axes and the contiguous one."""
    if isinstance(type_, NumberType):
        return type_.dtype, 0, None
    return type_.dtype.dtype, type_.ndim, type_._contiguous_axis
