"""Decides between our implementation of a NumPy function and NumPy's.

An implementation takes the regular case, and lists only the parameters that it supports. It leaves
any other call to NumPy, which does the work or raises its own error, by returning `NotImplemented`
or raising `Irregular`. That is counted as a fallback. It returns `BY_NUMPY` where NumPy is simply
the quickest way to the same result, which is not counted.
"""

from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, TypeAlias

import numpy

from .._native import Shortcut, array_numpy, ndarray

Function: TypeAlias = Callable[..., Any]

BY_NUMPY: Any = object()
# For an argument that was not given, where None would mean something.
ABSENT: Any = object()

# Each by the function or method of NumPy's that it stands for.
_implementations: dict[Function, Function] = {}
_replacements: dict[Function, Function] = {}


class Irregular(Exception):
    """The call is NumPy's to make, or to refuse."""


def native(*functions: Function) -> Callable[[Function], Function]:
    """Register an implementation of these, and give one of the first that never declines."""

    def register(implementation: Function) -> Function:
        _implementations.update(dict.fromkeys(functions, implementation))
        return _guarded(implementation, name_of(functions[0]), functions[0])

    return register


def replaces(function: Function) -> Callable[[Function], Function]:
    """Register what takes every call of `function`, where one more Python call costs too much."""
    return lambda replacement: _replacements.setdefault(function, replacement)


def is_built(function: Function) -> bool:
    """Whether there is more to our version than a fallback."""
    return function in _implementations or function in _replacements


def name_of(function: Function) -> str:
    """The name under which its calls are counted, such as "linalg.inv" or "ndarray.sort"."""
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__qualname__}".removeprefix("numpy.")


def counterpart(function: Function, name: str) -> Function:
    """Our version of `function`, with its name, documentation and signature."""
    ours = _replacements.get(function) or _version(function, name, function)
    if (short := name.removeprefix("ndarray.")) in Shortcut.NAMES:
        ours = Shortcut(short, ours)
    return update_wrapper(ours, function, updated=())


def array_function(
    _: ndarray, function: Function, types: tuple[type, ...], args: Any, kwargs: Any
) -> Any:
    """Take a call of one of NumPy's own functions that was given a lazy array."""
    for kind in types:
        if kind is not ndarray and kind is not numpy.ndarray:
            # The other type has its turn, with arrays that it knows.
            return array_numpy(name_of(function), function, args, kwargs)
    return _dispatched(function)(*args, **kwargs)


def undispatched(function: Function) -> Function:
    """`function` without the step that would hand lazy arrays back to us."""
    return getattr(function, "_implementation", function)


@cache
def _dispatched(function: Function) -> Function:
    if function in (numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d):
        # Libraries use these as they use `asarray`, and pass the result to compiled code.
        return undispatched(function)
    return _version(function, name_of(function), undispatched(function))


def _version(function: Function, name: str, otherwise: Function) -> Function:
    if implementation := _implementations.get(function):
        return _guarded(implementation, name, otherwise)

    def fall_back(*args: Any, **kwargs: Any) -> Any:
        return array_numpy(name, otherwise, args, kwargs)

    return fall_back


def _guarded(implementation: Function, name: str, otherwise: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = implementation(*args, **kwargs)
        except Irregular:
            result = NotImplemented
        except TypeError as error:
            # With no frame below this one, the arguments did not fit the parameters.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            result = NotImplemented
        if result is BY_NUMPY:
            return array_numpy(None, otherwise, args, kwargs)
        if result is NotImplemented:
            return array_numpy(name, otherwise, args, kwargs)
        return result

    return call


class StandIn(type):
    """The type of a class that takes the place of `_original`, whose instances count as its own."""

    _original: type

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(cls, other) or issubclass(
            other, vars(cls).get("_original", ())
        )
