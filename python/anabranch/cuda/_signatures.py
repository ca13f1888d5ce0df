"""Reads signatures in all of Numba's spellings, and fits arguments to them."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._types import ArrayType, NumberType, Signature, as_number_type, as_type, is_numbas
from ._arrays import Address

_SHORT = """b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 short ushort intc uintc int_ uint longlong
    ulonglong double"""
_SPELT_OTHERWISE = {"byte": "u1", "char": "i1", "uchar": "u1", "long_": "i8", "ulong": "u8"}
_SPELT_OTHERWISE |= {"float_": "f4", "size_t": "uintp", "ssize_t": "intp"}
SHORT_NAMES = {
    name: NumberType(np.dtype(code))
    for name, code in ({name: name for name in _SHORT.split()} | _SPELT_OTHERWISE).items()
}


@dataclass(frozen=True, repr=False)
class TupleType:
    """A type of tuple."""

    types: tuple[Any, ...]
    _is_type = True

    def __repr__(self) -> str:
        return f"Tuple({self.types})"

    def __call__(self, *arguments: Any) -> Signature:
        return _signature(self, arguments)


@dataclass(frozen=True, repr=False)
class PointerType:
    """The type of the address of a device array, which a kernel gets as a 1-D array."""

    dtype: NumberType
    _is_type = True

    def __repr__(self) -> str:
        return f"CPointer({self.dtype})"


@dataclass(frozen=True, repr=False)
class _Void:
    _is_type = True

    def __repr__(self) -> str:
        return "void"

    def __call__(self, *arguments: Any) -> Signature:
        return _signature(self, arguments)


void = _Void()


def _signature(result: Any, arguments: Sequence[Any]) -> Signature:
    return Signature(result and read_type(result), tuple(map(read_type, arguments)))


def read_type(given: Any) -> Any:
    """One of this package's types, from one of them or of Numba's."""
    if isinstance(given, TupleType | PointerType | _Void):
        return given
    if is_numbas(given) and given.name == "none":
        return void
    if is_numbas(given) and hasattr(given, "types"):
        return TupleType(tuple(map(read_type, given.types)))
    if is_numbas(given) and type(given).__name__ == "CPointer":
        return PointerType(as_number_type(given.dtype))
    return as_type(given)


def read_signatures(given: Any) -> list[Signature]:
    """From a signature or a list of them. A `return_type` of `None` is left to the function."""
    return [_read(one) for one in (given if isinstance(given, list) else [given])]


def _read(given: Any) -> Signature:
    read = given
    if isinstance(given, str):
        try:
            read = _evaluated(ast.parse(given.strip(), mode="eval").body)
        except (SyntaxError, TypeError, ValueError) as error:
            raise ArgumentError(f"cannot read the signature {given!r}: {error}") from None
    if hasattr(read, "return_type"):
        return _signature(read.return_type, read.args)
    if isinstance(read, tuple):
        return _signature(None, read)
    if isinstance(read, NumberType | ArrayType) and isinstance(given, str):
        return _signature(None, [read])
    raise ArgumentError(f"{given!r} is not a signature such as `void(float32[:], int32)`")


def _evaluated(syntax: ast.expr | None) -> Any:
    """Only types can be named, so a text runs no code."""
    from . import types

    match syntax:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name) | ast.Attribute(_, name) if name in types.__all__:
            return getattr(types, name)
        case ast.Name("bool"):
            return types.boolean
        case ast.Tuple(parts) | ast.List(parts):
            return tuple(map(_evaluated, parts))
        case ast.Slice(start, stop, step):
            return slice(*map(_evaluated, (start, stop, step)))
        case ast.Subscript(whole, index):
            return _evaluated(whole)[_evaluated(index)]
        case ast.Call(function, arguments, keywords):
            named = {str(keyword.arg): _evaluated(keyword.value) for keyword in keywords}
            return _evaluated(function)(*map(_evaluated, arguments), **named)
    raise ArgumentError(f"`{ast.unparse(syntax)}` is not a type such as `float32`")


_PYTHONS = {bool: "?", int: "i8", float: "f8", complex: "c16"}


def type_of(value: Any) -> Any:
    """The type of an argument, or `None` if signatures have no word for it."""
    if isinstance(value, NumberType | ArrayType | TupleType) or is_numbas(value):
        return read_type(value)
    if isinstance(value, Address):
        return PointerType(NumberType(value.array.dtype))
    if isinstance(value, tuple):
        return TupleType(tuple(map(type_of, value)))
    if isinstance(value, np.generic):
        return NumberType(value.dtype)
    if isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "ndim"):
        return ArrayType(NumberType(value.dtype), value.ndim, "A")
    if value is None:
        return void
    codes = (code for kind, code in _PYTHONS.items() if isinstance(value, kind))
    return next((NumberType(np.dtype(code)) for code in codes), None)


_EXACT, _WIDER, _SAFE, _UNSAFE, _IMPOSSIBLE = 0, 1, 2**8, 2**16, 2**32


def _cost(found: Any, wanted: Any) -> int:
    if isinstance(found, ArrayType) and isinstance(wanted, ArrayType):
        # Kernels take any strides, so a stated layout rules nothing out.
        is_same = (found.dtype, found.ndim) == (wanted.dtype, wanted.ndim)
        return _EXACT if is_same else _UNSAFE if _differ_in_sign(found, wanted) else _IMPOSSIBLE
    if isinstance(found, TupleType) and isinstance(wanted, TupleType):
        return _total(found.types, wanted.types)
    if found == wanted:
        return _EXACT
    if isinstance(found, ArrayType) and found.ndim == 0:
        return _cost(found.dtype, wanted)
    if isinstance(found, NumberType) and isinstance(wanted, NumberType):
        kinds = found.dtype.kind + wanted.dtype.kind
        if np.can_cast(found.dtype, wanted.dtype):
            return _WIDER if kinds[0] == kinds[1] else _SAFE
        if "V" not in kinds and (kinds[0] != "c" or kinds == "cc"):
            return _UNSAFE
    return _IMPOSSIBLE


def _differ_in_sign(found: ArrayType, wanted: ArrayType) -> bool:
    """Numba reads such an array's bits as the stated type, and programs rely on it."""
    a, b = found.dtype.dtype, wanted.dtype.dtype
    return {a.kind, b.kind} == {"i", "u"} and (a.itemsize, found.ndim) == (b.itemsize, wanted.ndim)


def _total(found: Sequence[Any], wanted: Sequence[Any]) -> int:
    return sum(map(_cost, found, wanted)) if len(found) == len(wanted) else _IMPOSSIBLE


def nearest(name: str, found: Sequence[Any], signatures: Sequence[Signature]) -> Signature:
    """The first of the signatures that need the mildest casts."""
    best = min(signatures, key=lambda signature: _total(found, signature.args))
    if _total(found, best.args) >= _IMPOSSIBLE:
        stated = " or ".join(f"({', '.join(map(str, one.args))})" for one in signatures)
        raise ArgumentError(
            f"`{name}` takes {stated}, not ({', '.join(map(str, found))}): convert the arguments "
            "with `astype`, or leave the signature out"
        )
    return best


def cast(value: Any, wanted: Any) -> Any:
    """An argument with its numbers in the types that a signature states. Integers wrap round."""
    if isinstance(wanted, TupleType):
        parts = map(cast, value, wanted.types)
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if isinstance(wanted, PointerType):
        return value.array.ravel()
    if isinstance(wanted, ArrayType) and hasattr(value, "view"):
        return value if value.dtype == wanted.dtype.dtype else value.view(wanted.dtype.dtype)
    if not isinstance(wanted, NumberType) or wanted.dtype.kind == "V":
        return value
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(wanted.dtype)[()]


def example(type_: Any) -> Any:
    """An argument of this type."""
    if isinstance(type_, TupleType):
        return tuple(map(example, type_.types))
    if isinstance(type_, ArrayType):
        return np.zeros((1,) * type_.ndim, type_.dtype.dtype)
    if isinstance(type_, PointerType):
        return np.zeros(1, type_.dtype.dtype)
    return None if type_ is void else np.zeros(1, type_.dtype)[0]
