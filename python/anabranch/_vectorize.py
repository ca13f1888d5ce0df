"""Functions of numbers, applied to every element of arrays."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any, NamedTuple, overload

import numpy as np
from numpy import empty, ndarray
from numpy.typing import NDArray

from . import _lazy, _native
from ._constants import Callee, Session
from ._errors import ArgumentError, CompileError
from ._handles import Access, Handle
from ._kernel import DeviceFunction, Function, plain
from ._lazy import LazyArray
from ._overlap import is_same_view, overlap
from ._overrides import Ufunc, overriding
from ._pickling import Decorated
from ._types import Signature, as_signature, stated

_MOST_DIMENSIONS = 3
_PYTHON_NUMBERS = (bool, int, float, complex)
_PLAIN = {ndarray, *_PYTHON_NUMBERS, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")}

# The function to apply, the dtype of its result, and the constants that this depends on.
Choice = tuple[DeviceFunction, np.dtype[Any], tuple[Any, ...]]


class _Loop(_native.Kernel):
    """`out[i] = function(a[i], b, ...)`, for so many axes and a choice of arrays and numbers."""

    def __new__(cls, function: Callee, axes: int, are_arrays: Sequence[bool]) -> "_Loop":
        return super().__new__(cls, 1 + len(are_arrays))

    def __init__(self, function: Callee, axes: int, are_arrays: Sequence[bool]) -> None:
        self._function, self._axes, self._are_arrays = function, axes, are_arrays
        self.__name__ = function.__wrapped__.__name__
        self._names = ["out", *inspect.signature(function.__wrapped__).parameters]

    def _translate(self) -> tuple[_native.Function, tuple[Any, ...]]:
        session, code = Session(), self._function.__wrapped__.__code__
        callee, line = self._function._translate(session), code.co_firstlineno

        def builtin(name: str, *operands: Any) -> tuple[Any, ...]:
            return "builtin", line, name, operands

        ids = builtin(
            "()", *(builtin("global_id", ("integer", line, d)) for d in range(self._axes))
        )
        out, *given = (("parameter", line, position) for position in range(len(self._names)))
        pairs = zip(given, self._are_arrays, strict=True)
        arguments = [builtin("[]", one, ids) if is_array else one for one, is_array in pairs]
        body = [("store", line, out, builtin("()", ids), ("call", line, callee, arguments))]
        loop = _native.Function(self.__name__, code.co_filename, line, self._names, [], body)
        return loop, tuple(session.watched.values())

    def _refusal(self, position: int, why: str) -> ArgumentError:
        return ArgumentError(f"`{self.__name__}`: the argument `{self._names[position]}` is {why}")


class _Loops:
    """The loops of one function."""

    def __init__(self, function: Callee) -> None:
        self._function = function
        self._made: dict[tuple[int, tuple[bool, ...]], _Loop] = {}

    def loop(self, axes: int, are_arrays: tuple[bool, ...]) -> _Loop:
        if (key := (axes, are_arrays)) not in self._made:
            self._made[key] = _Loop(self._function, *key)
        return self._made[key]

    def run(self, given: Sequence[Any], device: str | None) -> None:
        """The first of `given` receives the result, and the others broadcast to its shape."""
        operands = [given[0], *(_operand(a, given[0]) for a in given[1:])]
        are_arrays = tuple(isinstance(operand, np.ndarray) for operand in operands)
        arrays = iter(_fewest_axes([a for a in operands if isinstance(a, np.ndarray)]))
        operands = [next(arrays) if isinstance(a, np.ndarray) else a for a in operands]
        outer, inner = operands[0].shape[:-_MOST_DIMENSIONS], operands[0].shape[-_MOST_DIMENSIONS:]
        launch = self.loop(len(inner), are_arrays[1:]).forall(inner).options(device=device)
        for index in np.ndindex(outer):
            launch._run(tuple(a[index] if isinstance(a, np.ndarray) else a for a in operands))


class _Snapshot(Callee):
    """One translation of a function, for loops that run after its constants may have changed."""

    def __init__(self, function: DeviceFunction) -> None:
        self.__wrapped__, self.session = function.__wrapped__, Session()
        self._translated = function._translate(self.session)
        if function._types:
            # Mistakes in its types would otherwise show only when a loop runs.
            _native.result_type(self._translated, [stated(one) for one in function._types])
        self.loops = _Loops(self)

    def _translate(self, session: Session) -> _native.Function:
        return self._translated


class _Plan(NamedTuple):
    """What an earlier call found out about arguments of the same types."""

    loop: _Loop
    dtype: np.dtype[Any]
    watched: tuple[Any, ...]
    """The constants that `dtype` may depend on."""


class Vectorized(Decorated, Callee):
    """A function of numbers that takes arrays, and broadcasts them as NumPy does.

    Kernels can call it on numbers, which then keep their types whatever its signatures.
    """

    _elementwise = True
    _callee: type[DeviceFunction] = DeviceFunction

    def __init__(self, function: Function, signatures: Sequence[Signature]) -> None:
        self._generic = self._callee(function)
        self._source = self._generic._source
        self._typed = {s: self._callee(function, s.return_type, s.args) for s in signatures}
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._loops = {one: _Loops(one) for one in (self._generic, *self._typed.values())}
        self._snapshots: dict[DeviceFunction, _Snapshot] = {}
        self._results: dict[tuple[Any, ...], tuple[Session, str | None]] = {}
        self._count = len(inspect.signature(function).parameters)
        update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<vectorized {self.__wrapped__.__name__}>"

    def _options(self) -> tuple[Any, ...]:
        return (list(self._typed),)

    def _translate(self, session: Session) -> _native.Function:
        return self._generic._translate(session)

    def __call__(
        self, *arguments: Any, out: NDArray[Any] | None = None, device: str | None = None
    ) -> Any:
        """Apply the function on `device`, by default the CPU. `out` may be one of the arguments.

        An argument with `__array_ufunc__`, such as pandas' or xarray's, aligns and labels as usual.
        An array of `anabranch.numpy` gives one, which is computed when it is needed.
        """
        # Small arrays are common, so a call on plain arrays of one shape runs no other Python.
        shape, types = None, []
        for one in arguments:
            kind: Any = type(one)
            if kind is ndarray:
                if shape is None:
                    shape = one.shape
                elif one.shape != shape:
                    return self._broadcast(arguments, out, device)
                kind = one.dtype
            elif kind is int and self._typed:
                kind = one < 0, (~one if one < 0 else one).bit_length()
            types.append(kind)
        key = tuple(types)
        plan = self._plans.get(key)
        if plan is None or not shape or (plan[2] and not _native.are_unchanged(plan[2])):
            found = self._broadcast(arguments, out, device)
            if shape and all(type(one) in _PLAIN for one in arguments):
                self._plans[key] = self._plan(arguments)
            return found
        loop, dtype, _ = plan
        if out is None:
            result = empty(shape, dtype)
        elif type(out) is ndarray and out.shape == shape and out.dtype == dtype:
            result = out
        else:
            return self._broadcast(arguments, out, device)
        operands = (result, *arguments)
        if len(shape) > 1:
            if not all(a.flags.c_contiguous for a in operands if type(a) is ndarray):
                return self._broadcast(arguments, out, device)
            operands = tuple([a.ravel() if type(a) is ndarray else a for a in operands])
        launch = loop.forall(result.size)
        try:
            (launch if device is None else launch.options(device=device))._run(operands)
        except ArgumentError:
            # Nothing has run. An argument that overlaps `out` only needs a copy.
            return self._broadcast(arguments, out, device)
        return result

    def _plan(self, arguments: Sequence[Any]) -> _Plan:
        function, dtype, watched = self._choose(arguments)
        loop = self._loops[function].loop(1, tuple(type(one) is ndarray for one in arguments))
        return _Plan(loop, dtype, watched)

    def _broadcast(self, arguments: Sequence[Any], out: Any, device: str | None) -> Any:
        name = self.__wrapped__.__name__
        if len(arguments) != self._count:
            raise ArgumentError(f"`{name}` takes {self._count} arguments, not {len(arguments)}")
        if takers := overriding((*arguments, out)):
            arguments = [_lazy.lent(one, f"`{name}`") for one in arguments]
            return Ufunc(self, arguments, device).hand_over(takers, out)
        if any(isinstance(one, Handle | Access) for one in (*arguments, out)):
            raise ArgumentError(
                f"`{name}` takes arrays, not a flow's handles: call it in a task, as in "
                f"`f.task(lambda y, x: {name}(x, ..., out=y), y.write(), x.read())`"
            )
        if not (out is None or isinstance(out, (np.ndarray, LazyArray))):
            raise ArgumentError(f"`out` is of type `{type(out).__name__}`, not a NumPy array")
        is_lazy = LazyArray in map(type, (*arguments, out))
        given = [
            a if type(a) in _PYTHON_NUMBERS else np.asanyarray(_lazy.phantom(a)) for a in arguments
        ]
        function, dtype, _ = self._choose(given)
        shapes = [np.shape(a) for a in given] + ([] if out is None else [out.shape])
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ArgumentError(f"`{name}` cannot broadcast the shapes {shapes}") from None
        if out is None:
            is_fortran = [a.flags.f_contiguous for a in given if np.ndim(a) > 1]
            make: Any = _native.array_empty if is_lazy else np.empty
            result = make(shape, dtype, "F" if is_fortran and all(is_fortran) else "C")
        elif out.shape == shape and np.can_cast(dtype, out.dtype, "same_kind"):
            result = out
        else:
            raise ArgumentError(f"`out` cannot hold a result of shape {shape} and dtype {dtype}")
        if is_lazy:
            pairs = zip(arguments, given, strict=True)
            kept = (a if type(a) is LazyArray or isinstance(a, np.generic) else b for a, b in pairs)
            self._record(function, [result, *kept], device)
        else:
            self._loops[function].run([result, *given], device)
        return result[()] if out is None and not shape else result

    def _record(self, function: DeviceFunction, operands: list[Any], device: str | None) -> None:
        """With one of NumPy's arrays among the operands it runs now, as the caller can see that."""
        name = self.__wrapped__.__name__
        if not (_lazy.can_wait(operands) and operands[0]._writeable):
            why = f"`{name}`, which has NumPy's arrays too"
            return self._loops[function].run([_lazy.lent(one, why) for one in operands], device)
        snapshot = self._snapshots.get(function)
        if snapshot is None or not snapshot.session.is_current():
            snapshot = self._snapshots[function] = _Snapshot(function)
        run = partial(snapshot.loops.run, device=device and _native.full_device_name(device))
        _lazy.defer(name, run, operands, [True] + [False] * self._count)

    def _choose(self, given: Sequence[Any]) -> Choice:
        """The first signature that takes the arguments with no loss, or else their own types."""
        types = [getattr(argument, "dtype", type(argument)) for argument in given]
        for signature, function in self._typed.items():
            if all(map(_fits, given, signature.args)):
                return function, signature.return_type.dtype, ()
        name = self.__wrapped__.__name__
        if self._typed:
            types = [a if type(a) is int else t for a, t in zip(given, types, strict=True)]
            raise ArgumentError(f"`{name}` takes {types} in none of {list(self._typed)}")
        # A dtype equals the Python type that it is the default of.
        key = tuple((isinstance(type_, type), type_) for type_ in types)
        if key not in self._results or not self._results[key][0].is_current():
            session, stated = Session(), [(type_, 0, None) for type_ in types]
            self._results[key] = session, _native.result_type(self._translate(session), stated)
        session, found = self._results[key]
        if found is None:
            raise CompileError(f"`{name}` must return one number to be vectorized")
        return self._generic, np.dtype(found), tuple(session.watched.values())


def _fits(argument: Any, wanted: Any) -> bool:
    """Promotion does not look at the value of a Python `int`, which a cast would wrap."""
    if type(argument) is int and wanted.dtype.kind in "iu":
        return bool(np.iinfo(wanted.dtype).min <= argument <= np.iinfo(wanted.dtype).max)
    return bool(np.result_type(argument, wanted.dtype) == wanted.dtype)


def _operand(argument: Any, result: NDArray[Any]) -> Any:
    """A number, or an array of the result's shape that storing the result cannot disturb."""
    if not isinstance(argument, np.ndarray):
        return argument
    if isinstance(argument, np.ma.MaskedArray):
        raise ArgumentError("a mask would be ignored: pass `.data` or `.filled()`")
    if argument.ndim == 0:
        return argument[()]
    if is_same_view(argument, result):
        return result
    argument = argument.copy() if overlap(argument, result) else argument
    return np.broadcast_to(argument, result.shape)


def _fewest_axes(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Views of arrays of one shape, with neighbouring axes merged wherever all allow it."""
    slowest_first = np.argsort([-abs(stride) for stride in arrays[0].strides], kind="stable")
    arrays = [array.transpose(slowest_first).squeeze() for array in arrays]
    shape: list[int] = []
    for axis, length in enumerate(arrays[0].shape):
        if axis and all(a.strides[axis - 1] == a.strides[axis] * length for a in arrays):
            shape[-1] *= length
        else:
            shape.append(length)
    return [array.reshape(shape or 1) for array in arrays]


Signatures = Sequence[Signature | str] | Signature | str


@overload
def vectorize(function: Signatures = (), /) -> Callable[[Function], Vectorized]: ...
@overload
def vectorize(function: Function, /, signatures: Signatures = ()) -> Vectorized: ...
def vectorize(function: Any = (), /, signatures: Any = ()) -> Any:
    """Make a function of numbers work on arrays, with broadcasting.

    Write `@vectorize`, or `@vectorize(["float32(float32, float32)", ...])` to fix the types.
    """
    if not callable(function):
        return lambda decorated: vectorize(decorated, function)
    is_one = isinstance(signatures, str) or hasattr(signatures, "return_type")
    listed = [signatures] if is_one else signatures
    return Vectorized(plain(function), [as_signature(signature) for signature in listed])
