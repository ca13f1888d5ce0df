"""Gives this package every name and submodule of NumPy, each when it is first asked for."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import isroutine
from types import ModuleType
from typing import Any

import numpy

from .._native import array_numpy, ndarray
from ._dispatch import counterpart, native
from ._ufuncs import ufunc

_PREFIX = "anabranch."

# These neither read nor make an array, so they stay NumPy's own.
_UNCHANGED = {
    *("base_repr", "binary_repr", "broadcast_shapes", "datetime_data", "format_float_positional"),
    *("format_float_scientific", "frompyfunc", "get_include", "get_printoptions", "getbufsize"),
    *("geterr", "geterrcall", "info", "isdtype", "isscalar", "issubdtype", "iterable"),
    *("mintypecode", "printoptions", "promote_types", "set_printoptions", "setbufsize", "seterr"),
    *("seterrcall", "show_config", "show_runtime", "typename"),
}


class _Indexer:
    """An object such as `mgrid`, which makes arrays when it is indexed."""

    def __init__(self, name: str) -> None:
        self._name, self._numpy = name, getattr(numpy, name)
        self.__doc__ = self._numpy.__doc__

    def __getitem__(self, key: Any) -> Any:
        return array_numpy(self._name, self._numpy.__getitem__, (key,), None)


# Ours by the identity of NumPy's, which its module keeps alive. So an alias stays an alias.
_known: dict[int, Any] = {
    id(numpy.ndarray): ndarray,
    id(numpy.ufunc): ufunc,
    **{id(getattr(numpy, name)): _Indexer(name) for name in ("c_", "mgrid", "ogrid", "r_")},
}


def install(namespace: dict[str, Any]) -> None:
    """Make the package with this namespace the mirror of `numpy`."""
    _reflect(numpy, namespace)
    sys.meta_path.append(_Importer())


def _reflect(original: ModuleType, namespace: dict[str, Any]) -> None:
    def attribute(name: str) -> Any:
        if name == "__all__" and not hasattr(original, name):
            return [each for each in vars(original) if each[0] != "_"]
        value = getattr(original, name)
        if name[0] == "_":
            return value
        return namespace.setdefault(name, ours(value, original, name))

    namespace.update(__getattr__=attribute, __dir__=lambda: dir(original))


def ours(value: Any, module: ModuleType, name: str) -> Any:
    """What stands for the `value` that one of NumPy's modules has under this name."""
    if isinstance(value, ModuleType):
        is_public = value.__name__.startswith("numpy.") and "._" not in value.__name__
        return import_module(_PREFIX + value.__name__) if is_public else value
    if id(value) in _known:
        return _known[id(value)]
    # nditer is a class, but it writes only to NumPy's own arrays, and cannot be derived from.
    if not (isroutine(value) or isinstance(value, numpy.ufunc) or value is numpy.nditer):
        return value
    own_name = getattr(value, "__name__", name)
    for home in (numpy, module):
        if vars(home).get(own_name) is value:
            module, name = home, own_name
            break
    path = f"{module.__name__}.{name}".removeprefix("numpy.")
    if path in _UNCHANGED:
        return value
    made: Any = ufunc(value) if isinstance(value, numpy.ufunc) else counterpart(value, path)
    # Pickle finds it by these.
    made.__module__, made.__qualname__ = _PREFIX + module.__name__, name
    return _known.setdefault(id(value), made)


class _Importer:
    """Finds and makes the mirror of a submodule. It comes last, after the files of this package."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{__package__}."):
            return None
        if not (found := find_spec(name.removeprefix(_PREFIX))):
            return None
        is_package = found.submodule_search_locations is not None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        original = import_module(module.__name__.removeprefix(_PREFIX))
        module.__doc__ = original.__doc__
        _reflect(original, vars(module))
        if original.__name__ == "numpy.random":
            # Only now, since importing `numpy.random` takes longer than importing this package.
            from ._random import REPLACEMENTS

            _known.update({id(getattr(original, each.__name__)): each for each in REPLACEMENTS})
        elif original.__name__ == "numpy.ctypeslib":
            _known[id(original.ndpointer)] = _ndpointer


def _ndpointer(dtype: Any = None, ndim: Any = None, shape: Any = None, flags: Any = None) -> Any:
    """NumPy's type of argument for `ctypes`, which takes lazy arrays too."""
    return _taking_lazy_arrays(numpy.ctypeslib.ndpointer(dtype, ndim, shape, flags))


@cache
def _taking_lazy_arrays(plain: Any) -> type:
    def from_param(given: Any) -> Any:
        return plain.from_param(given.to_numpy() if type(given) is ndarray else given)

    return type(plain.__name__, (plain,), {"from_param": staticmethod(from_param)})


class _Archive(numpy.lib.npyio.NpzFile):
    """An .npz file, whose arrays are read one by one."""

    __getitem__ = counterpart(numpy.lib.npyio.NpzFile.__getitem__, "load")


@native(numpy.load)
def _load(*args: Any, **kwargs: Any) -> Any:
    loaded = array_numpy("load", numpy.load, args, kwargs)
    if type(loaded) is numpy.lib.npyio.NpzFile:
        loaded.__class__ = _Archive
    return loaded
