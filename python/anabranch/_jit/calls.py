"""Sorts the functions and the objects that a decorated function meets."""

import sysconfig
from collections.abc import Callable
from enum import Enum
from functools import cache
from importlib import import_module
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from .._kernel import DeviceFunction
from .._native import Jitted

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PACKAGE = __name__.partition(".")[0]


def prange(*bounds: int) -> range:
    """A `range` whose turns `anabranch.jit` may run in parallel.

    Anywhere else it is a plain one.
    """
    return range(*bounds)


def python_function(callee: Any) -> FunctionType | None:
    """The one that it is, or that a decorator of this package was given."""
    if isinstance(callee, DeviceFunction | Jitted):
        callee = callee.__wrapped__  # type: ignore[union-attr]
    return callee if isinstance(callee, FunctionType) else None


def is_users(function: FunctionType, callers: dict[str, Any]) -> bool:
    """Whether it is no installed library's, unless that is also the one whose globals are
    `callers`."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    if package == _PACKAGE:
        return False
    return package == str(callers.get("__name__")).partition(".")[0] or not _is_installed(
        function.__code__.co_filename
    )


@cache
def _is_installed(file: str) -> bool:
    return (
        file.startswith((*_LIBRARY_FOLDERS, "<frozen"))
        or "site-packages" in file
        or "dist-packages" in file
    )


@cache
def lazy_version(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """That of one of NumPy's functions, if `anabranch.numpy` builds it itself."""
    mirror, dispatch = (
        import_module(f"{_PACKAGE}.numpy.{name}") for name in ("_mirror", "_dispatch")
    )
    is_built = isinstance(function, np.ufunc) or dispatch.is_built(function)
    home = np.linalg if "linalg" in (getattr(function, "__module__", None) or "") else np
    return (
        mirror.ours(function, home, function.__name__)
        if is_built and getattr(home, function.__name__, None) is function
        else None
    )


_HARMLESS = (
    *(
        bool,
        complex,
        str,
        bytes,
        NoneType,
        type(...),
        range,
        slice,
        set,
        frozenset,
        list,
        tuple,
        dict,
        type,
        Enum,
    ),
    *(
        FunctionType,
        BuiltinFunctionType,
        MethodType,
        ModuleType,
        SimpleNamespace,
        np.dtype,
        np.ufunc,
        np.number,
        np.bool_,
    ),
    *(
        np.finfo,
        np.iinfo,
        np.errstate,
        BaseException,
        super,
        type(np.sum),
        type(np.mgrid),
        type(np.ogrid),
    ),
)
_QUIET = frozenset(
    f"__{name}__"
    for name in (
        "init",
        "post_init",
        "new",
        "call",
        "eq",
        "hash",
        "repr",
        "str",
        "enter",
        "exit",
        "getnewargs",
        "replace",
        "annotate_func",
        "getstate",
        "setstate",
        "reduce",
        "init_subclass",
        "class_getitem",
    )
)


class _Inert(dict[type, bool]):
    """For each class, whether its objects look at no array unless one of their methods is
    called."""

    def __missing__(self, kind: type) -> bool:
        is_random = (
            kind.__module__.startswith(("numpy.random", "random"))
            or kind.__name__ == "cython_function_or_method"
        )
        is_ours = kind.__module__.startswith(_PACKAGE) and "__call__" in dir(kind)
        self[kind] = is_random or is_ours or all(map(_is_quiet, kind.__mro__[:-1]))
        return self[kind]


def _is_quiet(kind: type) -> bool:
    if issubclass(kind, np.dtype | np.number | BaseException) or kind in (
        *_HARMLESS,
        int,
        float,
        np.generic,
    ):
        return True
    if not kind.__flags__ & _IS_HEAP_TYPE or hasattr(kind, "__array_struct__"):
        return kind.__name__.startswith("dict_") or kind.__module__ == "collections"
    return not any(
        isinstance(member, property)
        or (name.startswith("__") and callable(member) and name not in _QUIET)
        for name, member in vars(kind).items()
    )


_IS_HEAP_TYPE = 1 << 9
INERT = _Inert()
"""The native module reads this."""
