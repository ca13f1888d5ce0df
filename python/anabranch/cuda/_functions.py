"""Kernels and device functions with Numba's typing rules, and the options of their decorators."""

import pickle
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import _intrinsics, _native
from .._errors import ArgumentError
from .._kernel import DeviceFunction, Function, Kernel, plain
from .._pickling import Decorated
from .._types import ArrayType, NumberType, Signature, stated
from . import _devices, _generated, _missing
from ._allocation import unwrapped
from ._memory import run_on_device


class NumbaKernel(Kernel):
    """A kernel with Numba's typing rules, which reads its globals only once, as Numba's do."""

    _rules = "numba"

    def _read(self, name: str, argument: Any) -> Any:
        return super()._read(name, unwrapped(argument))


class Portable(Decorated):
    """As in Numba, even plain `pickle` sends a nested function, if cloudpickle is installed."""

    def __reduce__(self) -> tuple[Any, ...]:
        restore, parts = super().__reduce__()
        if "<locals>" in self._source.function.__qualname__ and find_spec("cloudpickle"):
            return _load, (restore, import_module("cloudpickle").dumps(parts))
        return restore, parts


def _load(restore: Function, parts: bytes) -> Any:
    return restore(*pickle.loads(parts))


class NumbaFunction(DeviceFunction):
    """A device function with Numba's typing rules."""

    _rules = "numba"


def run(launch: _native.Launch, arguments: Sequence[Any]) -> None:
    """Launch on the current device."""
    device = _devices.get_current_device()
    if device._is_host:
        launch(*arguments)
    else:
        run_on_device(launch.options(device=device._place), arguments)


def overloaded(function: Function, signatures: Sequence[Signature]) -> NumbaFunction:
    """Calls the first signature that has the arguments' types, or holds them, or takes them."""
    count = len(signatures[0].args)
    names: dict[str, Any] = {"refuse": _intrinsics.refuse}
    body: list[str] = []
    for test in _has_type, _fits_type, _converts_to:
        names[test.__name__] = test
        for number, signature in enumerate(signatures):
            names[f"f{number}"] = NumbaFunction(function, *casts(signature))
            tests = ["True"]
            for at, type_ in enumerate(signature.args):
                if isinstance(type_, NumberType | ArrayType):
                    names[f"t{number}_{at}"], ndim, _ = stated(type_)
                    name = (_has_type if ndim else test).__name__
                    tests.append(f"{name}(a{at}, t{number}_{at}, {ndim})")
            call = f"return f{number}({_generated.arguments(count)})"
            body.append(f"{'el' if body else ''}if {' and '.join(tests)}: {call}")
    body.append("else: refuse('the function has no signature for these arguments')")
    return NumbaFunction(_generated.define(function.__name__, count, body, names))


def casts(signature: Signature) -> tuple[NumberType | None, Sequence[Any]]:
    """What a `DeviceFunction` casts its result and its arguments to. Records need no cast."""

    def number(type_: Any) -> NumberType | None:
        return type_ if isinstance(type_, NumberType) and type_.dtype.kind != "V" else None

    return number(signature.return_type), [number(one) for one in signature.args]


def _has_type(x: Any, dtype: Any, ndim: int) -> Any:
    return _intrinsics.ndim(x) == ndim and x.dtype == dtype


def _fits_type(x: Any, dtype: Any, ndim: int) -> Any:
    return _intrinsics.ndim(x) == 0 and np.result_type(x.dtype.type(0), dtype.type(0)) == dtype


def _converts_to(x: Any, dtype: Any, ndim: int) -> Any:
    return _intrinsics.ndim(x) == 0 and (
        _intrinsics.kind(x) < 4 or _intrinsics.kind(dtype.type(0)) == 4
    )


# They tune or debug NVIDIA's compiler, or belong to `numba.jit` and never had an effect.
_HARMLESS = """inline forceinline debug opt lineinfo cache fastmath max_registers launch_bounds lto
    shared_memory_carveout boundscheck nopython nogil parallel error_model target"""


def require_harmless(user: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name == "link" and value:
            _missing.refuse("jit(link)")
        if name not in (*_HARMLESS.split(), "link"):
            raise ArgumentError(f"`cuda.{user}` has no option `{name}`: leave it out")


def python_function(function: Any) -> Function:
    """What a decorator of Numba or of this package was given."""
    found: Function = plain(getattr(function, "py_func", function))
    return found
