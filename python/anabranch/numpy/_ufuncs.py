"""Universal functions. Calling one is native, and its methods are here."""

from functools import cache, partial
from typing import Any

import numpy

from .._native import Ufunc
from . import _reductions
from ._dispatch import Function, StandIn, counterpart, native
from ._operands import lazy

_REDUCTIONS: dict[numpy.ufunc, Function] = {
    numpy.add: partial(_reductions.accumulation, "sum"),
    numpy.multiply: partial(_reductions.accumulation, "prod"),
    numpy.minimum: partial(_reductions.extreme, "min"),
    numpy.maximum: partial(_reductions.extreme, "max"),
    numpy.logical_and: partial(_reductions.truth, "min"),
    numpy.logical_or: partial(_reductions.truth, "max"),
}
_SCANS: dict[numpy.ufunc, str] = {numpy.add: "sum", numpy.multiply: "prod"}


class ufunc(Ufunc, metaclass=StandIn):
    """One of NumPy's ufuncs, on lazy arrays. It compares equal to NumPy's."""

    __module__ = "anabranch.numpy"
    _original = numpy.ufunc

    def __init__(self, original: numpy.ufunc) -> None:
        self.__doc__ = original.__doc__

    def __getattr__(self, name: str) -> Any:
        if name in ("accumulate", "at", "outer", "reduce", "reduceat"):
            return vars(self).setdefault(name, _method(self._numpy, name))
        return getattr(self._numpy, name)

    def __repr__(self) -> str:
        return repr(self._numpy)

    def __reduce__(self) -> str:
        return str(self.__qualname__)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._numpy

    def __hash__(self) -> int:
        return hash(self._numpy)


def call_method(function: numpy.ufunc, name: str, inputs: Any, kwargs: Any) -> Any:
    """Take a call of a method of one of NumPy's own ufuncs that was given a lazy array."""
    return _method(function, name)(*inputs, **(kwargs or {}))


@cache
def _method(function: numpy.ufunc, name: str) -> Function:
    def reduce(
        array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: Any = False
    ) -> Any:
        reduction = _REDUCTIONS[function]
        if dtype is None:
            return reduction(array, axis, out=_only(out), keepdims=keepdims)
        if function not in _SCANS:
            return NotImplemented
        return reduction(array, axis, dtype, _only(out), keepdims)

    def accumulate(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        if axis is None:
            return NotImplemented
        return _reductions.scan(_SCANS[function], array, axis, dtype, _only(out))

    def outer(a: Any, b: Any, /, **options: Any) -> Any:
        left, right = lazy(a), lazy(b)
        return call(left[(..., *[None] * right.ndim)], right, **options)

    call, original = Ufunc(function), getattr(function, name)
    if name == "reduce" and function in _REDUCTIONS:
        native(original)(reduce)
    elif name == "accumulate" and function in _SCANS:
        native(original)(accumulate)
    elif name == "outer" and function.nin == 2 and not function.signature:
        native(original)(outer)
    return counterpart(original, f"{function.__name__}.{name}")


def _only(out: Any) -> Any:
    """NumPy passes `out` on as a tuple."""
    return out[0] if type(out) is tuple and len(out) == 1 else out
