"""Nobody gets what a task or a callback returns. This finds the work that was left in that."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from ._bytecode import may_write, rebound_in_vain
from ._errors import ArgumentError
from ._lazy import LazyArray, lent

_warned: dict[Any, Any] = {}


def require_done(
    function: Callable[..., Any], arguments: Sequence[Any] | None, result: object
) -> None:
    """Fail if `function` can have done nothing, and warn if it seems so."""
    if isinstance(result, (np.ndarray, np.generic, LazyArray)):
        if _is_meant_for_one_of(lent(result, "a task's result"), arguments or ()):
            _refuse_array(function)
    elif inspect.isgenerator(result) and inspect.getgeneratorstate(result) == inspect.GEN_CREATED:
        raise ArgumentError(
            f"`{_name(function)}` only made a generator, whose body never ran: remove the "
            "`yield`, or pass a function that loops over it"
        )
    elif inspect.iscoroutine(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()
        raise ArgumentError(
            f"`{_name(function)}` only made a coroutine, whose body never ran: remove the "
            "`async`, or pass a function that gives it to `asyncio.run`"
        )


def warn_of_rebinding(code: CodeType, arguments: Sequence[Any]) -> None:
    """For a task that leaves its result in a parameter's name, and not in the data."""
    for position in rebound_in_vain(code):
        given, name = arguments[position : position + 1], code.co_varnames[position]
        # A bare handle has no mode.
        if given and hasattr(given[0], "_view") and getattr(given[0], "mode", "") != "read":
            message = (
                f"`{code.co_name}` binds `{name}` to a new value, which leaves the task's data as "
                f"it was: write `{name}[...] = value`"
            )
            place = code.co_filename, code.co_firstlineno
            warnings.warn_explicit(message, RuntimeWarning, *place, registry=_warned)


def _is_meant_for_one_of(result: Any, arguments: Sequence[Any]) -> bool:
    """Whether it is a new array with the shape of one that could have been written."""
    arrays = [one for one in arguments if isinstance(one, np.ndarray)]
    fits = any(one.flags.writeable and one.shape == result.shape for one in arrays)
    return fits and result.size > 0 and not any(np.may_share_memory(a, result) for a in arrays)


def _refuse_array(function: Callable[..., Any]) -> None:
    message = (
        f"`{_name(function)}` returns a new array, but a task's result is dropped: store it in "
        "an argument, with `a[...] = value` or `out=a`"
    )
    code = function.__code__ if inspect.isfunction(function) else None
    if isinstance(function, np.ufunc) or (code and not may_write(code)):
        raise ArgumentError(message)
    file, line = (code.co_filename, code.co_firstlineno) if code else ("<task>", 0)
    warnings.warn_explicit(message, RuntimeWarning, file, line, registry=_warned)


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
