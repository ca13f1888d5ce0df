"""`anabranch.jit`. The manual's page "Loops inside" describes how it works."""

import copy
import warnings
from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from .. import _native
from .._errors import ArgumentError
from .._kernel import plain
from .._source import Source
from .calls import prange

if TYPE_CHECKING:
    from .twins import Twin

__all__ = ["Jitted", "jit", "prange"]

P = ParamSpec("P")
R = TypeVar("R")

_IGNORED = frozenset().union(
    ["boundscheck", "cache", "debug", "error_model", "forceinline", "forceobj", "inline", "locals"],
    ["looplift", "no_cfunc_wrapper", "no_cpython_wrapper", "no_rewrites", "nogil", "nopython"],
    ["target_backend", "signature_or_function"],
)
"""Numba's keywords that change nothing here."""


class Jitted(_native.Jitted, Generic[P, R]):
    """A function that `jit` has decorated."""

    def __init__(self, function: Callable[P, R], is_fast: bool, is_parallel: bool) -> None:
        self._source, self._options = Source(function), (is_fast, is_parallel)
        self._made: Twin | None = None
        self._function: FunctionType | None = None
        update_wrapper(self, function, updated=())

    @property
    def py_func(self) -> Callable[P, R]:
        """The function without the decorator."""
        return self._source.function

    def _twin(self) -> FunctionType | None:
        """The copy that runs in the function's place, if it can have one."""
        if self._made is None:
            # Importing the translator takes a moment, which a program that never calls need not
            # spend.
            from .loops import Options
            from .twins import twins_with

            self._made = twins_with(Options(*self._options)).twin(
                self._source.function, self._source
            )
            if self._made.code:
                self._function = self._made.of(self._source.function)
                self._start(self._function, self._made.gives_lazy)
            else:
                code = self._source.function.__code__
                text = f"`{code.co_name}` runs as plain Python, because {self._made.why}"
                warnings.warn_explicit(text, RuntimeWarning, code.co_filename, code.co_firstlineno)
        return self._function

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit function {self._source.function.__qualname__}>"

    def __reduce__(self) -> Any:
        function = self._source.function
        if function.__globals__.get(function.__qualname__) is self:
            return function.__qualname__
        return Jitted, (function, *self._options)

    def explain(self, /, *arguments: P.args, **keywords: P.kwargs) -> str:
        """Call the function on copies of the arguments, and say what was done with each loop."""
        from .explaining import explanation

        self._twin()
        assert self._made
        try:
            copies, named = _copied(arguments, keywords)
        except (TypeError, copy.Error) as error:
            raise ArgumentError(f"`explain` cannot copy an argument: {error}") from error
        return explanation(self._source.function, self._made, lambda: self(*copies, **named))


def _copied(
    arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arrays that are given directly keep their strides, and overlap as they did."""
    copies: dict[int, Any] = {}
    for array in (*arguments, *keywords.values()):
        whole = getattr(array, "base", None)
        if (
            type(array) is type(whole) is np.ndarray
            and whole.flags.forc
            and not whole.dtype.hasobject
            and array.size
        ):
            offset = array.ctypes.data - whole.ctypes.data
            memory = copy.deepcopy(whole, copies).ravel("K")
            copies[id(array)] = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
    return copy.deepcopy((arguments, keywords), copies)


@overload
def jit(function: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(function: object = None, /, **options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    function: Any = None, /, *, fastmath: Any = False, parallel: Any = True, **options: Any
) -> Any:
    """Make a NumPy function fast, with the same results. It takes the arguments of Numba's `njit`.

    Its statements on large arrays are fused and run on every core, and its loops are compiled. What
    cannot be compiled stays Python. With `fastmath`, sums may be reordered and multiply-adds fused.
    With `parallel=False`, a `prange` is a plain `range`.
    """
    function = options.get("signature_or_function", function)
    if unknown := options.keys() - _IGNORED:
        raise ArgumentError(f"`jit` has no option `{min(unknown)}`")
    # Numba also takes a set of LLVM's flags.
    is_fast = (
        bool({"fast", "reassoc"} & set(fastmath))
        if isinstance(fastmath, set | dict)
        else bool(fastmath)
    )

    def decorate(given: Callable[P, R]) -> Jitted[P, R]:
        return Jitted(plain(given), is_fast, bool(parallel))

    is_signature = (
        function is None
        or isinstance(function, str | list | tuple)
        or type(function).__name__ == "Signature"
    )
    return decorate if is_signature else decorate(function)
