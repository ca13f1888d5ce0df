"""Sends kernels and device functions to other processes.

The pickler is given a plain function, and decides by its own rules whether that travels by its name
or, as cloudpickle does for a script's, with its code and its globals. The source goes along.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, reduce
from types import FunctionType
from typing import Any

from ._errors import CompileError
from ._source import Source, received

_SUFFIX = "._named_function"


class Decorated:
    """What a decorator has made of a function."""

    _source: Source

    def _options(self) -> tuple[Any, ...]:
        """What its class takes after the function."""
        return ()

    def __reduce__(self) -> tuple[Any, ...]:
        function, lines = self._source.function, []
        # If the source is missing, the first launch says so.
        with suppress(CompileError):
            lines = self._source.lines()
        if _named(function.__module__, function.__qualname__) is self:
            function = self._named_function
        return _restore, (type(self), function, lines, self._options())

    @cached_property
    def _named_function(self) -> FunctionType:
        """A copy that its name leads to. The function's own name leads to `self`."""
        f = self._source.function
        copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        copy.__kwdefaults__, copy.__module__ = f.__kwdefaults__, f.__module__
        copy.__qualname__ = f.__qualname__ + _SUFFIX
        return copy


def _restore(
    make: Callable[..., Any], function: FunctionType, lines: list[str], options: tuple[Any, ...]
) -> Any:
    name = function.__qualname__.removesuffix(_SUFFIX)
    if _named(function.__module__, name + _SUFFIX) is function:
        return _named(function.__module__, name)
    function.__qualname__, received[function] = name, lines
    return make(function, *options)


def _named(module: str, name: str) -> Any:
    def member(owner: Any, part: str) -> Any:
        return getattr(owner, part, None)

    return reduce(member, name.split("."), sys.modules.get(module))
