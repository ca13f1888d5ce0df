"""Kernels and device functions."""

import inspect
from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import Any

import numpy as np

from . import _native
from ._constants import Callee, Session
from ._errors import ArgumentError
from ._handles import Access, DeviceArray, Handle
from ._on_devices import launch_on_device_arrays
from ._pickling import Decorated
from ._source import Source
from ._tasks import Task
from ._translate import Translator
from ._types import ArrayType, NumberType, Type, as_number_type, as_type, stated

Function = Callable[..., Any]


class Kernel(Decorated, _native.Kernel):
    """A function for one item, which `kernel[groups, size]` or `kernel.forall(shape)` launches.

    It is compiled at its first launch with each list of argument types, and again when a value
    that it reads from a global or from a closure's variable has changed.
    """

    __name__: str
    __qualname__: str

    def __new__(cls, function: Function, *_: Any) -> "Kernel":
        is_plain = cls is Kernel and inspect.isfunction(function)
        is_plain = is_plain and not function.__code__.co_kwonlyargcount
        return _native.Kernel.__new__(cls, function.__code__.co_argcount if is_plain else None)

    def __init__(self, function: Function) -> None:
        self._source = Source(function)
        self._signature = inspect.signature(function, follow_wrapped=False)
        update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._signature.parameters)})>"

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        name = self.__name__
        raise ArgumentError(
            f"a kernel needs items: write `{name}.forall(shape)(...)` or "
            f"`{name}[groups, group_size](...)`"
        )

    # The native module calls the rest.

    def _translate(self) -> tuple[_native.Function, tuple[Any, ...]]:
        session = Session()
        function = Translator(self._source, session, is_kernel=True).function()
        return function, tuple(session.watched.values())

    def _refusal(self, position: int, why: str) -> ArgumentError:
        name = list(self._signature.parameters)[position]
        return ArgumentError(f"kernel `{self.__name__}`: the argument `{name}` is {why}")

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any] | None) -> tuple[Any, ...]:
        """One argument for each parameter."""
        if keywords or len(arguments) != len(self._signature.parameters):
            try:
                bound = self._signature.bind(*arguments, **(keywords or {}))
            except TypeError as error:
                raise ArgumentError(f"kernel `{self.__name__}`: {error}") from None
            bound.apply_defaults()
            arguments = list(bound.arguments.values())
        return tuple(map(self._read, range(len(arguments)), arguments))

    def _read(self, position: int, argument: Any) -> Any:
        """Anything that holds an array becomes one. Only a buffer is sure to be no copy."""
        if isinstance(argument, _ARGUMENTS):
            return argument
        if hasattr(argument, "__array__") or hasattr(argument, "__array_interface__"):
            array = np.asanyarray(argument).view()
            array.flags.writeable = False
            return array
        try:
            return np.asarray(memoryview(argument))
        except TypeError:
            why = f"of type `{type(argument).__name__}`, not a number or a NumPy array"
            raise self._refusal(position, f"{why}: convert it with `np.asarray`") from None

    def _launch(
        self, launch: _native.Launch, given: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Task | None:
        """Any launch but the plainest."""
        arguments = self._bind(given, keywords)
        if task := launch._submit(arguments):
            return task
        if needs_flow := set(launch._task_options or ()) - {"name", "priority"}:
            raise ArgumentError(f"`{needs_flow.pop()}` is for a task: launch on a flow's handles")
        if any(isinstance(argument, DeviceArray) for argument in arguments):
            launch_on_device_arrays(launch, arguments)
        else:
            launch._run(arguments)
        return None


_ARGUMENTS = (int, float, complex, np.generic, np.ndarray, Handle, Access, DeviceArray)


class CompiledKernel(Kernel):
    """A kernel for fixed `arg_types`, with what its `target`'s compiler made of it."""

    entry_name: str
    """The name of the function in the source, the assembly and the binary."""
    source: str
    """C in the target's dialect."""
    assembly: str
    """The target's assembly language. For CUDA it is PTX."""
    binary: bytes
    """A shared library, an OpenCL program binary, a cubin or an AMD code object."""

    def __init__(self, function: Function, arg_types: tuple[Type, ...], target: str) -> None:
        super().__init__(function)
        self.arg_types, self.target = arg_types, target
        made = _native.compile(self, [stated(type_) for type_ in arg_types], target)
        self.entry_name, self.source, self.assembly, self.binary = made

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(map(str, self.arg_types))}) for {self.target}>"

    def _options(self) -> tuple[Any, ...]:
        return self.arg_types, self.target

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any] | None) -> tuple[Any, ...]:
        return tuple(map(self._fit, range(len(self.arg_types)), super()._bind(arguments, keywords)))

    def _fit(self, position: int, argument: Any) -> Any:
        wanted = self.arg_types[position]
        if isinstance(wanted, ArrayType):
            array = getattr(argument, "_view", argument)
            if not isinstance(array, np.ndarray):
                raise self._refusal(position, f"not an array, but must be {wanted}")
            if (array.dtype, array.ndim) != (wanted.dtype.dtype, wanted.ndim):
                found = f"a {array.ndim}-D array of {array.dtype}"
                raise self._refusal(position, f"{found}, but must be {wanted}")
            axis = wanted._contiguous_axis
            if axis is not None and array.shape[axis] > 1 and array.strides[axis] != array.itemsize:
                raise self._refusal(position, f"strided along axis {axis}, but must be {wanted}")
            return argument
        if isinstance(argument, int | float | complex | np.generic):
            number = np.asarray(argument)
            is_whole = number.dtype.kind in "iu" and wanted.dtype.kind in "iu"
            if is_whole or np.can_cast(number.dtype, wanted.dtype, "same_kind"):
                converted = number.astype(wanted.dtype)[()]
                if not is_whole or converted == argument:
                    return converted
        raise self._refusal(position, f"{argument!r}, which does not convert to {wanted}")


class DeviceFunction(Decorated, Callee):
    """A function that kernels can call. Called from Python, it runs as plain Python."""

    def __init__(
        self, function: Function, result: NumberType | None = None, types: Sequence[Type] = ()
    ) -> None:
        self._source, self._result, self._types = Source(function), result, types
        update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<device function {self.__wrapped__.__name__}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def _options(self) -> tuple[Any, ...]:
        return self._result, self._types

    def _translate(self, session: Session) -> _native.Function:
        translator = Translator(self._source, session, is_kernel=False)
        return translator.function(self._types, self._result)


def plain(function: Function) -> Function:
    """What a decorator of this package was given."""
    is_decorated = isinstance(function, Kernel | DeviceFunction)
    return function._source.function if is_decorated else function  # type: ignore[attr-defined]


def kernel(function: Function, /) -> Kernel:
    """Make a kernel of a function for one item, which returns nothing."""
    return Kernel(plain(function))


def device(function: Function, /) -> DeviceFunction:
    """Let kernels call a function. Each call is inlined, with the types that it is given."""
    return DeviceFunction(plain(function))


def compile_kernel(fn: Function, arg_types: Sequence[Any], target: str = "cpu") -> CompiledKernel:
    """Compile a kernel now, for `arg_types` such as `[float32[:], int16]`.

    The `target` is "cpu", "opencl", an architecture such as "cuda:sm_90" or "hip:gfx90a", which
    needs no GPU, or "cuda" or "hip" for the GPU that is attached.
    """
    return CompiledKernel(plain(fn), tuple(map(as_type, arg_types)), target)


def compile_device(fn: Function, return_type: Any, arg_types: Sequence[Any]) -> DeviceFunction:
    """Check a device function now. It casts its numbers to `arg_types`, and its result."""
    result = None if return_type is None else as_number_type(return_type)
    types = tuple(map(as_type, arg_types))
    made = DeviceFunction(plain(fn), result, types)
    _native.result_type(made._translate(Session()), [stated(type_) for type_ in types])
    return made
