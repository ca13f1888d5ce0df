"""`cuda.jit`, and the launches of what it makes."""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy import ndarray

from .. import _native
from .._arguments import integer
from .._errors import ArgumentError
from .._kernel import Function
from .._lazy import LazyArray
from .._types import ArrayType, NumberType, Signature
from . import _devices, _missing
from ._allocation import unwrapped
from ._arrays import DeviceNDArray
from ._functions import (
    NumbaFunction,
    NumbaKernel,
    Portable,
    casts,
    overloaded,
    python_function,
    require_harmless,
    run,
)
from ._signatures import cast, example, nearest, read_signatures, type_of, void
from ._streams import Stream
from .args import InOut

_BLOCK_OF_FORALL = 256
_MOST_CONFIGURATIONS = 64


class Configured(_missing.Partial):
    """A kernel with its grid. Call it with the kernel's arguments."""

    __slots__ = ("_is_placed", "_launch", "_sizes", "dispatcher")

    def __init__(self, dispatcher: "Dispatcher", sizes: tuple[Any, ...]) -> None:
        if not (isinstance(sizes, tuple) and 2 <= len(sizes) <= 4):
            raise ArgumentError(
                "write `kernel[blocks, threads]`, or add a stream and the bytes of shared memory"
            )
        blocks, threads, stream, shared = (*sizes, 0, 0)[:4]
        if not (isinstance(stream, Stream) or stream in (0, None)):
            raise ArgumentError(f"a launch's third part is a stream or 0, not {stream!r}")
        shared = integer(shared, "the number of bytes of shared memory")
        self.dispatcher, self._is_placed = dispatcher, False
        self._sizes = _lengths(blocks, "blocks"), _lengths(threads, "threads"), 0, shared
        launch = dispatcher._kernel[self._sizes[:2]]
        self._launch = launch.options(shared_bytes=shared) if shared else launch

    def __repr__(self) -> str:
        return repr(self._launch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Configured, (self.dispatcher, self._sizes)

    @property
    def griddim(self) -> tuple[int, ...]:
        """The number of blocks along x, y and z."""
        return self._sizes[0]

    @property
    def blockdim(self) -> tuple[int, ...]:
        """The number of threads in a block along x, y and z."""
        return self._sizes[1]

    def options(self, *, device: str) -> "Configured":
        """The same launch on one of `anabranch.devices()`. "checker" finds data races."""
        made = Configured(self.dispatcher, self._sizes)
        made._launch, made._is_placed = self._launch.options(device=device), True
        return made

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        dispatcher = self.dispatcher
        given: Sequence[Any] = dispatcher._bind(arguments, keywords) if keywords else arguments
        for extension in dispatcher.extensions[::-1]:
            given = [extension.prepare_args(type_of(a), a, stream=0, retr=[])[1] for a in given]
        given = dispatcher._cast(given)
        if not (self._is_placed or _devices.get_current_device()._is_host):
            run(self._launch, given)
            return
        self._launch(*[_at_home(a) if type(a) is DeviceNDArray else a for a in given])


def _at_home(array: DeviceNDArray) -> Any:
    """Its elements on the host, if no device has any."""
    return array if array._memory.residents or array._memory.shared else array._host


def _lengths(given: Any, what: str) -> tuple[int, ...]:
    each = given if isinstance(given, tuple | list) or np.ndim(given) else [given]
    with suppress(TypeError):
        if 1 <= len(each) <= 3:
            return (*map(operator.index, each), 1, 1)[:3]
    raise ArgumentError(f"the {what} of a launch are 1 to 3 integers, not {given!r}")


class Dispatcher(Portable, NumbaFunction, _missing.Partial):
    """What `cuda.jit` makes. `kernel[blocks, threads](...)` launches it. Kernels can call it."""

    __name__: str

    def __init__(
        self, function: Function, signatures: Sequence[Signature], device: bool, debug: bool
    ) -> None:
        super().__init__(function, *(casts(signatures[0]) if len(signatures) == 1 else ()))
        self.py_func, self._signatures, self._is_device = function, list(signatures), device
        self._debug = debug
        self._configured: dict[Any, Configured] = {}
        self._plans: dict[Any, list[tuple[int, Any]]] = {}
        self._launched: dict[tuple[Any, ...], None] = {}
        self.extensions: list[Any] = []
        self.specializations: dict[Any, Dispatcher] = {}

    def __repr__(self) -> str:
        return f"<cuda.jit function {self.__name__}>"

    def _options(self) -> tuple[Any, ...]:
        return self._signatures, self._is_device, self._debug

    def _only_for(self, signature: Signature) -> "Dispatcher":
        return Dispatcher(self.py_func, [signature], self._is_device, self._debug)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._is_device:
            return self.py_func(*arguments, **keywords)
        raise ArgumentError(f"a kernel needs a grid: write `{self.__name__}[blocks, threads](...)`")

    def __getitem__(self, sizes: Any) -> Configured:
        try:
            return self._configured[sizes]
        except KeyError:
            if len(self._configured) >= _MOST_CONFIGURATIONS:
                self._configured.clear()
            return self._configured.setdefault(sizes, self._with_threads(sizes))
        except TypeError:
            return self._with_threads(sizes)

    def _with_threads(self, sizes: Any) -> Configured:
        made = Configured(self, sizes)
        if 0 in made.griddim:
            raise ArgumentError(
                f"a grid of {sizes[0]} blocks is empty: round up, as in `(n + size - 1) // size`"
            )
        return made

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Configured:
        """`self[griddim, blockdim, stream, sharedmem]`."""
        return self[griddim, blockdim, stream, sharedmem]

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Configured:
        """A launch of at least `ntasks` threads, in blocks of `tpb`."""
        size = integer(tpb, "`tpb`") or _BLOCK_OF_FORALL
        sizes = -(-integer(ntasks, "the number of tasks") // size), size, stream, sharedmem
        return self[sizes] if ntasks else Configured(self, sizes)

    def specialize(self, *arguments: Any) -> "Dispatcher":
        """The same kernel for the types of these arguments only."""
        types = tuple(map(type_of, arguments))
        if types not in self.specializations:
            fixed = nearest(self.__name__, types, self._signatures or [Signature(void, types)])
            self.specializations[types] = self._only_for(fixed)
        return self.specializations[types]

    @property
    def specialized(self) -> bool:
        """Whether it has exactly one signature."""
        return len(self._signatures) == 1

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        """The argument types of each signature that it was given, or else of its launches."""
        return [signature.args for signature in self._signatures] or list(self._launched)

    @property
    def overloads(self) -> dict[tuple[Any, ...], "Dispatcher"]:
        """The same function for each of its `signatures`."""
        each = self._signatures or [Signature(void, types) for types in self._launched]
        return {one.args: self._only_for(one) for one in each}

    @cached_property
    def _kernel(self) -> NumbaKernel:
        if self._is_device:
            raise ArgumentError(
                f"`{self.__name__}` has `device=True`, so only kernels can call it: leave that out"
            )
        kernel = NumbaKernel(self.py_func)
        kernel._checks_divisors = self._debug
        return kernel

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        try:
            bound = inspect.signature(self.py_func).bind(*arguments, **keywords)
        except TypeError as error:
            raise ArgumentError(f"kernel `{self.__name__}`: {error}") from None
        bound.apply_defaults()
        return bound.args

    def _cast(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments as the nearest signature states them, if there is any."""
        sorts = []
        for one in arguments:
            sort: Any = type(one)
            if sort is DeviceNDArray:
                sort = one._sort
            elif sort is ndarray or sort is LazyArray:
                sort = one.dtype, one.ndim
            sorts.append(sort)
        key, result = tuple(sorts), list(arguments)
        if (plan := self._plans.get(key)) is not None:
            try:
                for position, number in plan:
                    result[position] = number(result[position])
                return result
            except (OverflowError, ValueError):
                pass
        bound = [unwrapped(one) for one in self._bind(arguments, {})]
        types = [type_of(one.value if isinstance(one, InOut | Enum) else one) for one in bound]
        if not self._signatures:
            self._launched[tuple(types)], self._plans[key] = None, []
            return result
        wanted = nearest(self.__name__, types, self._signatures).args
        pairs = zip(arguments, wanted, strict=False)
        if len(bound) == len(arguments) and all(_is_plain(*pair) for pair in pairs):
            numbers = ((at, one) for at, one in enumerate(wanted) if isinstance(one, NumberType))
            self._plans[key] = [(at, one.dtype.type) for at, one in numbers]
        return list(map(cast, bound, wanted))

    def _translate(self, session: Any) -> _native.Function:
        if len(self._signatures) > 1:
            return overloaded(self.py_func, self._signatures)._translate(session)
        return super()._translate(session)

    def _check(self) -> None:
        """With a signature, mistakes show at once, and the globals are read now."""
        count = len(inspect.signature(self.py_func).parameters)
        for signature in self._signatures:
            if (
                len(signature.args) != count
                and not self.py_func.__code__.co_flags & inspect.CO_VARARGS
            ):
                raise ArgumentError(
                    f"`{self.__name__}` has {count} parameters, but a signature states "
                    f"{len(signature.args)}"
                )
            if not self._is_device:
                self._kernel._check([example(one) for one in signature.args])


def _is_plain(argument: Any, wanted: Any) -> bool:
    if isinstance(wanted, ArrayType):
        is_array = type(argument) in (ndarray, DeviceNDArray, LazyArray)
        return is_array and argument.dtype == wanted.dtype.dtype
    is_number = isinstance(argument, int | float | complex | np.number | np.bool_)
    return is_number and isinstance(wanted, NumberType)


@overload
def jit(func_or_sig: Callable[..., Any], device: bool = False, **options: Any) -> Dispatcher: ...
@overload
def jit(
    func_or_sig: Any = None, device: bool = False, **options: Any
) -> Callable[[Function], Dispatcher]: ...
def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Make a kernel, or with `device=True` a function for kernels, with Numba's typing rules.

    Write `@cuda.jit`, or give it a signature such as "void(float32[:], int32)" or a list of them.
    """
    extensions = options.pop("extensions", [])
    require_harmless("jit", options)
    is_bare = callable(func_or_sig) and type_of(func_or_sig) is None
    signatures = [] if is_bare or func_or_sig is None else read_signatures(func_or_sig)
    if not device and any(one.return_type not in (None, void) for one in signatures):
        raise ArgumentError("a kernel returns nothing: write `void(...)`, or add `device=True`")

    def decorate(function: Function) -> Dispatcher:
        made = Dispatcher(python_function(function), signatures, device, bool(options.get("debug")))
        made.extensions += extensions
        made._check()
        return made

    return decorate(func_or_sig) if is_bare else decorate
