"""Hands a vectorized function to arguments that define `__array_ufunc__`, as NumPy's ufuncs do.

That is how pandas and xarray align their labels, and how Dask stays lazy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._errors import ArgumentError
from ._lazy import LazyArray

_PLAIN = np.ndarray.__array_ufunc__


class Ufunc:
    """What such an argument is shown. It calls this on the arrays that it holds."""

    nout, signature, identity = 1, None, None

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Any], device: str | None
    ) -> None:
        self._function, self._device = function, device
        self.nin, self.nargs = len(arguments), len(arguments) + 1
        self._arguments = arguments
        # pandas and Dask would run their own `add` in place of any function of that name.
        self.__name__ = f"vectorized_{function.__name__}"

    def __repr__(self) -> str:
        return repr(self._function)

    @property
    def types(self) -> list[str]:
        """The loop for this call, from which Polars chooses the type of the result."""
        # Without its missing values, a column of integers does not become one of floats.
        given = [np.asarray(a[:0]) if np.ndim(a) else a for a in self._arguments]
        codes = "".join(np.result_type(one).char for one in given)
        return [f"{codes}->{self(*given).dtype.char}"]

    def __call__(self, *arguments: Any, out: Any = None, dtype: Any = None) -> Any:
        out = out[0] if isinstance(out, tuple) else out
        result = self._function(*arguments, out=out, device=self._device)
        return result if dtype is None or out is not None else result.astype(dtype)

    def __getstate__(self) -> dict[str, Any]:
        """Dask sends it to each task, which needs only its own blocks."""
        return vars(self) | {"_arguments": ()}

    def hand_over(self, takers: Sequence[Any], out: Any) -> Any:
        """The result of the first of `takers` that accepts the call."""
        keywords = {} if out is None else {"out": (out,)}
        for taker in takers:
            if (method := type(taker).__array_ufunc__) is None:
                break
            result = method(taker, self, "__call__", *self._arguments, **keywords)
            if result is not NotImplemented:
                return result
        raise ArgumentError(
            f"`{self._function.__name__}` was declined by an argument of type "
            f"`{type(taker).__name__}`: pass its numbers as a NumPy array"
        )


def overriding(operands: Sequence[Any]) -> list[Any]:
    """One operand of each type that overrides ufuncs: from the left, but subclasses first."""
    takers: list[Any] = []
    for operand in operands:
        kind = type(operand)
        is_new = kind is not LazyArray and all(type(taker) is not kind for taker in takers)
        if is_new and getattr(kind, "__array_ufunc__", _PLAIN) is not _PLAIN:
            bases = (at for at, taker in enumerate(takers) if isinstance(operand, type(taker)))
            takers.insert(next(bases, len(takers)), operand)
    return takers
