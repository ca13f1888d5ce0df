"""Kernels and device functions."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import update_wrapper
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from . import _lazy, _native, _printing
from ._advice import numbas_python_function
from ._constants import Callee, Session
from ._device_array import DeviceArray, as_argument, shared_or_copied
from ._errors import ArgumentError
from ._flow import Flow
from ._handles import Access, Handle
from ._lazy import LazyArray
from ._nodes import Traits
from ._on_devices import launch_on_device_arrays, overlapping, refuse_overlaps
from ._pickling import Decorated
from ._source import Source
from ._structure import LEAF, LEAVES, Flat, Structure, is_structured
from ._tasks import Task
from ._translate import Translator
from ._types import ArrayType, NumberType, Type, as_number_type, as_type, stated

Function = Callable[..., Any]


_MOST_VARIANTS = 64


class _Variant(_native.Kernel):
    """A kernel for arguments of one structure. It takes the numbers and the arrays in them."""

    __name__: str
    _source: Source
    _rules = "numpy"
    _checks_divisors = False
    _structures: Sequence[Structure]
    _names: list[str]
    # Both are those of the latest translation.
    _traits: Traits
    _session: Session
    _snapshot: "_Snapshot | None" = None

    # The native module calls these.

    def _translate(self) -> tuple[_native.Function, tuple[Any, ...]]:
        session = Session(parameters=[*self._names], hidden={}, is_frozen=self._rules == "numba")
        session.checks_divisors = self._checks_divisors
        function, traits = Translator(self._source, session, self._rules).kernel(self._structures)
        self._traits, self._snapshot = traits, None
        self._session = Session(parameters=session.parameters, hidden=session.hidden)
        return function, () if session.is_frozen else tuple(session.watched.values())

    def _refusal(self, position: int, why: str) -> ArgumentError:
        return self._refusal_of(self._name_of(position), why)

    def _name_of(self, position: int) -> str:
        return (self._names if position < len(self._names) else self._session.parameters)[position]

    def _refusal_of(self, name: str, why: str) -> ArgumentError:
        return ArgumentError(f"kernel `{self.__name__}`: the argument `{name}` is {why}")

    def _current_snapshot(self) -> "_Snapshot":
        snapshot = self._snapshot = self._snapshot or _Snapshot(self)
        return snapshot


class _Snapshot(_Variant):
    """One translation of a kernel, for launches that run after its constants may have changed."""

    def __new__(cls, _: _Variant) -> "_Snapshot":
        return super().__new__(cls, None)

    def __init__(self, kernel: _Variant) -> None:
        self._function = kernel._refresh()
        # What is written, for layouts of the arguments that were found right.
        self._checked: dict[Hashable, list[bool]] = {}
        self.__name__, self._names, self._session = kernel.__name__, kernel._names, kernel._session

    def _translate(self) -> tuple[_native.Function, tuple[Any, ...]]:
        return self._function, ()

    def defer(self, launch: _native.Launch, arguments: Sequence[Any]) -> None:
        """Record a launch on lazy arrays and numbers. What is wrong with them is raised now."""
        launch, key = launch._of(self), _lazy.layouts(arguments)
        if (written := self._checked.get(key)) is None:
            places = _lazy.phantoms(arguments)
            written = launch._written(places)
            arrays = {at: one for at, one in enumerate(places) if np.ndim(one)}
            refuse_overlaps(launch, overlapping(arrays), written)
            if len(self._checked) >= _MOST_VARIANTS:
                self._checked.clear()
            if key is not None:
                self._checked[key] = written
        _lazy.defer(self.__name__, launch._run, arguments, written)


class Kernel(Decorated, _Variant):
    """A function for one item, which `kernel[groups, size]` or `kernel.forall(shape)` launches.

    It is compiled at its first launch with each list of argument types, and again when a value
    that it reads from a global or from a closure's variable has changed.
    """

    __qualname__: str
    # Whether numbers and arrays may go straight to the native module, with no call of `_bind`.
    _is_plain = True

    def __new__(cls, function: Function, *_: Any) -> "Kernel":
        is_plain = cls._is_plain and inspect.isfunction(function) and _is_positional(function)
        return _native.Kernel.__new__(cls, function.__code__.co_argcount if is_plain else None)

    def __init__(self, function: Function) -> None:
        self._source = Source(function)
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = list(self._signature.parameters)
        self._structures = (LEAF,) * len(self._names)
        self._variants: dict[Any, _Variant] = {}
        update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._signature.parameters)})>"

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        name = self.__name__
        raise ArgumentError(
            f"a kernel needs items: write `{name}.forall(shape)(...)` or "
            f"`{name}[groups, group_size](...)`"
        )

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any] | None) -> tuple[Any, ...]:
        """One argument for each parameter."""
        is_whole = len(arguments) == len(self._names) and _is_positional(self._source.function)
        if keywords or not is_whole:
            try:
                bound = self._signature.bind(*arguments, **(keywords or {}))
            except TypeError as error:
                raise ArgumentError(f"kernel `{self.__name__}`: {error}") from None
            bound.apply_defaults()
            arguments = list(bound.arguments.values())
        return tuple(map(self._read, self._names, arguments))

    def _read(self, name: str, argument: Any) -> Any:
        """Anything that holds an array becomes one. What `__array__` gives may be a copy."""
        if isinstance(argument, LEAVES) or is_structured(argument):
            return argument
        try:
            if (array := shared_or_copied(argument)) is not None:
                return array
        except ArgumentError as error:
            why = f"a `{type(argument).__name__}` that cannot be used in place: {error}"
            raise self._refusal_of(name, why) from error.__cause__
        try:
            array = as_argument(argument)
        except (RuntimeError, TypeError) as error:
            if not hasattr(argument, "__dlpack__"):
                raise
            why = f"a `{type(argument).__name__}` that NumPy cannot convert: {error}"
            raise self._refusal_of(name, why) from error
        if array is None:
            why = f"of type `{type(argument).__name__}`, not a number, a NumPy array or a tuple"
            raise self._refusal_of(name, f"{why}: convert it with `np.asarray`")
        return array

    def _flatten(self, launch: _native.Launch, arguments: Sequence[Any]) -> "_Prepared":
        """The launch that takes the numbers and arrays in `arguments`, and the hidden ones."""
        flat, variant = Flat(self._read), cast(_Variant, self)
        structures = tuple(map(flat.add, self._names, arguments))
        if structures != self._structures:
            if not (variant := self._variants.get(structures)):  # type: ignore[assignment]
                variant = _Variant(None)
                variant.__name__, variant._source = self.__name__, self._source
                variant._rules, variant._structures = self._rules, structures
                variant._names, variant._checks_divisors = [*flat.names], self._checks_divisors
                if len(self._variants) >= _MOST_VARIANTS:
                    self._variants.clear()
                self._variants[structures] = variant
            launch = launch._of(variant)
        variant._refresh()
        count, log = len(flat.leaves), None
        for key, (name, current, _, _) in (variant._session.hidden or {}).items():
            flat.add(name, hidden := current())
            log = hidden if key is print else log
        return _Prepared(launch, flat, count, log, variant._traits)

    def _check(self, arguments: Sequence[Any]) -> None:
        """Raise what a launch on such arguments would find wrong with their types."""
        prepared = self._flatten(self.forall(1), self._bind(arguments, None))
        prepared.launch._prepare(tuple(prepared.flat.leaves), None)

    def _compile(
        self,
        launch: _native.Launch,
        target: str,
        given: Sequence[Any],
        keywords: dict[str, Any] | None,
    ) -> "CompiledLaunch":
        prepared = self._flatten(launch, self._bind(given, keywords))
        arrays = _lazy.phantoms([getattr(one, "_view", one) for one in prepared.flat.leaves])
        return CompiledLaunch(*prepared.launch._prepare(arrays, target))

    def _launch(
        self, launch: _native.Launch, given: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Task | None:
        """Any launch but the plainest. The native module calls it."""
        launch, flat, count, log, traits = self._flatten(launch, self._bind(given, keywords))
        arguments = tuple(flat.leaves)
        if data := next((one for one in arguments if isinstance(one, Handle | Access)), None):
            return _submit(launch, data.flow, arguments[:count], arguments[count:], log)
        if needs_flow := set(launch._task_options or ()) - {"name", "priority"}:
            raise ArgumentError(f"`{needs_flow.pop()}` is for a task: launch on a flow's handles")
        if LazyArray in map(type, arguments):
            if _lazy.can_wait(arguments):
                launch.kernel._current_snapshot().defer(launch, arguments)
                return None
            why = f"kernel `{self.__name__}`, which has other arrays too or prints"
            arguments = tuple(_lazy.lent(one, why) for one in arguments)
        try:
            if any(isinstance(argument, DeviceArray) for argument in arguments):
                launch_on_device_arrays(launch, arguments, traits.indexes_no_axes)
            else:
                launch._run(arguments)
        finally:
            flat.copy_back()
            if log is not None:
                _printing.show(log)
        return None


class CompiledLaunch(NamedTuple):
    """What a target's compiler makes of one launch. The fields are those of a `CompiledKernel`."""

    entry_name: str
    source: str
    assembly: str
    binary: bytes


class _Prepared(NamedTuple):
    launch: _native.Launch
    flat: Flat
    count: int  # type: ignore[assignment]
    """How many of its leaves are not hidden."""
    log: NDArray[Any] | None
    traits: Traits


def _is_positional(function: Function) -> bool:
    code = function.__code__
    is_variadic = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return not (code.co_kwonlyargcount or is_variadic)


def _submit(
    launch: _native.Launch, flow: Flow, given: Sequence[Any], hidden: Sequence[Any], log: Any
) -> Task | None:
    """The hidden arrays become the flow's data, and a second task shows what is printed."""
    given = [_lazy.lent(one, "a flow") for one in given]
    for position, argument in enumerate(given):
        if isinstance(argument, DeviceArray):
            memory = argument._elements.memory
            is_foreign = memory is not None and memory.is_foreign
            if argument.ndim or not is_foreign:
                how = "`data(ab.from_dlpack(array))`" if is_foreign else "`data`"
                why = f"an array among handles: give it to the flow with {how}"
                raise launch.kernel._refusal(position, why)
            # JAX's numbers are arrays with no axes.
            given[position] = argument.copy_to_host()
    handles = [flow.data(array) for array in hidden]
    task = launch._submit((*given, *handles))
    if log is not None:
        flow.task(_printing.show, flow.data(log).read(), name="print")
        flow.release(flow.data(log))
    return task


class CompiledKernel(Kernel):
    """A kernel for fixed `arg_types`, with what its `target`'s compiler made of it."""

    _is_plain = False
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
            if not isinstance(array, (np.ndarray, LazyArray)):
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

    _rules = "numpy"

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
        return Translator(self._source, session, self._rules).function(self._types, self._result)


def plain(function: Function) -> Function:
    """What a decorator of this package was given."""
    function = numbas_python_function(function) or function
    return function._source.function if isinstance(function, Kernel | DeviceFunction) else function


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
