"""`vectorize`, `guvectorize` and `reduce`. Device arrays give device arrays."""

import math
import re
from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import Any, NamedTuple

import numpy as np

from .. import _intrinsics
from .._errors import ArgumentError
from .._kernel import DeviceFunction, Function
from .._source import Source
from .._types import ArrayType, NumberType, Signature
from .._vectorize import Choice, Vectorized
from . import _devices, _generated
from ._allocation import device_array, unwrapped
from ._arrays import DeviceNDArray
from ._functions import NumbaFunction, NumbaKernel, Portable, python_function, require_harmless, run
from ._signatures import cast, nearest, read_signatures, type_of, void

_FOLDED_AT_ONCE = 8


class _Operand(NamedTuple):
    """How a loop indexes an array."""

    follows: tuple[bool, ...]
    """For each of its outer axes, whether it has the loop's length there rather than 1."""
    adds_axis: bool = False
    """Whether one element is passed as an array."""


class _Loops:
    """Kernels that call a function for each index of a shape, on the parts of arrays there."""

    def __init__(self) -> None:
        self._made: dict[Any, NumbaKernel] = {}

    def run(
        self,
        function: DeviceFunction,
        shape: tuple[int, ...],
        operands: Sequence[tuple[Any, int, bool]],
        *,
        stores: bool,
    ) -> None:
        """Each operand comes with its number of inner axes, and whether it `adds_axis`.

        If the loop `stores`, the last operand receives what the function returns.
        """
        arrays, forms = [], []
        for array, inner, adds_axis in operands:
            if hasattr(array, "reshape") and not np.isscalar(array) and array.ndim == 0:
                array = array.reshape(1)
            outer = np.shape(array)[: np.ndim(array) - inner]
            arrays.append(array)
            forms.append(_Operand(tuple(length != 1 for length in outer), adds_axis))
        shape = shape or (1,)
        key = function, len(shape), tuple(forms), stores
        if key not in self._made:
            self._made[key] = _loop(*key)
        items = shape if len(shape) <= 3 else (math.prod(shape[:-2]), *shape[-2:])
        run(self._made[key].forall(items), [*arrays, *shape[1:-2]])


def _loop(function: Any, axes: int, forms: Sequence[_Operand], stores: bool) -> NumbaKernel:
    # A launch has three dimensions, so its first counts through all the axes but the last two.
    merged = max(axes - 3, 0)
    body = [f"i{axis} = global_id({axis - merged})" for axis in range(merged, axes)]
    for axis in range(merged, 0, -1):
        body.append(f"i{axis - 1}, i{axis} = divmod(i{axis}, a{len(forms) + axis - 1})")
    parts = []
    for position, (follows, adds_axis) in enumerate(forms):
        first = axes - len(follows)
        indices = [f"i{first + axis}" if moves else "0" for axis, moves in enumerate(follows)]
        indices += ["None"] * adds_axis
        parts.append(f"a{position}[{', '.join(indices)}]" if indices else f"a{position}")
    target = f"{parts.pop()} = " if stores else ""
    body.append(f"{target}callee({', '.join(parts)})")
    names = {"global_id": _intrinsics.global_id, "callee": function}
    name = function.__wrapped__.__name__
    return NumbaKernel(_generated.define(name, len(forms) + merged, body, names))


def _as_operand(argument: Any) -> Any:
    argument = unwrapped(argument)
    is_ready = isinstance(argument, DeviceNDArray | int | float | complex | np.generic)
    return argument if is_ready else np.asanyarray(argument)


def _broadcast(name: str, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ArgumentError(f"`{name}` cannot broadcast the shapes {list(shapes)}") from None


class Ufunc(Portable, Vectorized):
    """What `cuda.vectorize` makes."""

    __name__: str
    _callee = NumbaFunction

    def __init__(self, function: Function, signatures: Sequence[Signature]) -> None:
        super().__init__(function, signatures)
        self._on_device = _Loops()
        self._reductions: dict[DeviceFunction, Reduce] = {}

    def _choose(self, given: Sequence[Any]) -> Choice:
        """Arrays decide, and are never narrowed. A single number is cast to what they choose."""
        if not self._typed:
            return super()._choose(given)
        arrays = [(at, one.dtype) for at, one in enumerate(given) if np.ndim(one)]
        safe = [s for s in self._typed if all(np.can_cast(t, s.args[at].dtype) for at, t in arrays)]
        exact = [s for s in safe if all(t == s.args[at].dtype for at, t in arrays)]
        if not safe:
            return super()._choose(given)
        types = [
            NumberType(np.asarray(one).dtype if np.isscalar(one) else one.dtype) for one in given
        ]
        signature = nearest(self.__name__, types, exact or safe)
        return self._typed[signature], signature.return_type.dtype, ()

    def __call__(self, *arguments: Any, out: Any = None, stream: Any = 0) -> Any:  # type: ignore[override]
        """Apply the function to each element, on the current device."""
        device = _devices.get_current_device()
        *given, out = map(unwrapped, (*arguments, out))
        if not any(type(one) is DeviceNDArray for one in (*given, out)):
            return super().__call__(*given, out=out, device=device._place)
        if device._is_host:
            given = [a._current() if type(a) is DeviceNDArray else a for a in given]
            place = out._current(writes=True) if type(out) is DeviceNDArray else out
            result = super().__call__(*given, out=place)
            return DeviceNDArray(np.asarray(result)) if out is None else out
        if len(arguments) != self._count:
            raise ArgumentError(f"`{self.__name__}` takes {self._count} arguments")
        given = [_as_operand(one) for one in given]
        function, dtype, _ = self._choose([getattr(one, "_host", one) for one in given])
        shape = _broadcast(self.__name__, [np.shape(one) for one in (*given, out)])
        if out is None:
            out = device_array(shape, dtype)
        elif out.shape != shape or not np.can_cast(dtype, out.dtype, "same_kind"):
            raise ArgumentError(f"`out` cannot hold a result of shape {shape} and dtype {dtype}")
        self._on_device.run(function, shape, [(a, 0, False) for a in (*given, out)], stores=True)
        return out

    def reduce(self, arg: Any, stream: Any = 0) -> Any:
        """Combine the elements of a 1-D array, in any order, with a function of two numbers."""
        array = _as_operand(arg)
        if self._count != 2 or np.ndim(array) != 1 or not array.size:
            raise ArgumentError("`reduce` takes a function of two numbers and a non-empty vector")
        function, dtype, _ = self._choose([getattr(array, "_host", array)] * 2)
        if function not in self._reductions:
            self._reductions[function] = Reduce(function)
        return self._reductions[function]._folded(array, dtype)[0]


class Reduce:
    """Combines the elements of an array with a function that is associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        is_ready = isinstance(functor, NumbaFunction)
        combine = functor if is_ready else NumbaFunction(python_function(functor))

        def fold(partial: Any, array: Any) -> None:
            first = _intrinsics.global_id(0)
            total = partial.dtype.type(array[first])
            for step in range(1, _FOLDED_AT_ONCE):
                position = first + step * partial.size
                if position < array.size:
                    total = partial.dtype.type(combine(total, array[position]))
            partial[first] = total

        def finish(result: Any, partial: Any, init: Any) -> None:
            result[0] = combine(init, partial[0])

        self._fold, self._finish = NumbaKernel(fold), NumbaKernel(finish)

    def _folded(self, array: Any, dtype: np.dtype[Any]) -> DeviceNDArray:
        """An array of one element."""
        while True:
            partial = device_array(-(-array.size // _FOLDED_AT_ONCE), dtype)
            run(self._fold.forall(partial.size), [partial, array])
            if (array := partial).size == 1:
                return partial

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0
    ) -> Any:
        """Combine `init` and the first `size` elements. Return that, or store it in `res[0]`."""
        array = _as_operand(arr)
        if np.ndim(array) != 1:
            raise ArgumentError(f"a reduction takes a 1-D array, not the shape {np.shape(array)}")
        array, init = array[:size], array.dtype.type(init)
        result = device_array(1, array.dtype) if res is None else res
        if array.size:
            run(self._finish.forall(1), [result, self._folded(array, array.dtype), init])
        else:
            result[0] = init
        return result[0] if res is None else None


class Gufunc(Portable):
    """What `cuda.guvectorize` makes."""

    __name__: str

    def __init__(self, function: Function, signatures: Sequence[Signature], layout: str) -> None:
        self._source, self._signatures, self.signature = Source(function), signatures, layout
        self._function, self._loops = NumbaFunction(function), _Loops()
        update_wrapper(self, function)
        self._inputs, self._outputs = _read_layout(layout)
        self._cores = self._inputs + self._outputs
        for signature in signatures:
            if signature.return_type not in (None, void):
                raise ArgumentError(
                    f"`{self.__name__}` stores its results in its last arguments: write `void(...)`"
                )
            found = [getattr(one, "ndim", 0) for one in signature.args]
            least = [len(core) for core in self._inputs] + [len(c) or 1 for c in self._outputs]
            pairs = zip(found, least, strict=False)
            if len(found) != len(least) or not all(n in (m, m or 1) for n, m in pairs):
                raise ArgumentError(f"the types {signature.args} do not suit the layout {layout!r}")

    def _options(self) -> tuple[Any, ...]:
        return self._signatures, self.signature

    def __call__(self, *arguments: Any, out: Any = None, stream: Any = 0) -> Any:
        """Apply the function to the last axes of the arrays, for each index of their first."""
        count, name = len(self._inputs), self.__name__
        outputs = [*arguments[count:], *(out if isinstance(out, tuple) else [out])]
        outputs = [unwrapped(one) for one in outputs if one is not None]
        if len(arguments) < count or len(outputs) not in (0, len(self._outputs)):
            raise ArgumentError(
                f"`{name}` has the layout {self.signature!r}: pass each input, and then all of the "
                "results or none, by position or as `out`"
            )
        given = [_as_operand(one) for one in arguments[:count]]
        types = self._choose(given)
        inputs = [
            _converted(one, _element(type_)) for one, type_ in zip(given, types, strict=False)
        ]
        shape, lengths = self._shapes([*inputs, *outputs])
        is_on_device = any(isinstance(one, DeviceNDArray) for one in (*given, *outputs))
        results = outputs or [
            (device_array if is_on_device else np.zeros)(
                (*shape, *(lengths[axis] for axis in core)), _element(type_).dtype
            )
            for core, type_ in zip(self._outputs, types[count:], strict=True)
        ]
        operands = [
            (one, len(core), not core and isinstance(type_, ArrayType))
            for one, core, type_ in zip([*inputs, *results], self._cores, types, strict=True)
        ]
        self._loops.run(self._function, shape, operands, stores=False)
        results = [one if outputs or is_on_device else one[()] for one in results]
        return results[0] if len(results) == 1 else tuple(results)

    def _choose(self, given: Sequence[Any]) -> tuple[Any, ...]:
        """The types of the nearest signature that narrows no array."""
        count = len(given)
        found = [_element(type_of(one)) for one in given]
        whole = {
            Signature(void, tuple(map(_element, s.args[:count]))): s for s in self._signatures[::-1]
        }
        best = nearest(self.__name__, found, list(whole)[::-1])
        for one, wanted in zip(given, best.args, strict=True):
            if np.ndim(one) and not np.can_cast(one.dtype, wanted.dtype):
                raise ArgumentError(
                    f"`{self.__name__}` has no signature for an array of {one.dtype} there: "
                    f"convert it with `astype(np.{wanted})`"
                )
        return whole[best].args

    def _shapes(self, operands: Sequence[Any]) -> tuple[tuple[int, ...], dict[str, int]]:
        """The loop's shape, and the length of each axis that the layout names."""
        lengths: dict[str, int] = {}
        outer = []
        for operand, core in zip(operands, self._cores, strict=False):
            shape = np.shape(operand)
            cut = len(shape) - len(core)
            pairs = zip(core, shape[cut:], strict=False)
            if cut < 0 or any(lengths.setdefault(axis, n) != n for axis, n in pairs):
                shapes = [np.shape(one) for one in operands]
                raise ArgumentError(f"the shapes {shapes} do not suit {self.signature!r}")
            outer.append(shape[:cut])
        loop = _broadcast(self.__name__, outer)
        if any(math.prod(one) != math.prod(loop) for one in outer[len(self._inputs) :]):
            raise ArgumentError(f"a result of `{self.__name__}` must start with the shape {loop}")
        return loop, lengths


def _element(type_: Any) -> NumberType:
    element: NumberType = type_.dtype if isinstance(type_, ArrayType) else type_
    return element


def _converted(operand: Any, wanted: NumberType) -> Any:
    if np.isscalar(operand):
        return np.asarray(cast(operand, wanted))
    return operand if operand.dtype == wanted.dtype else np.asarray(operand).astype(wanted.dtype)


def _read_layout(layout: str) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The names of the last axes of each argument, and of each result."""
    core = r"\((?:\w+(?:,\w+)*,?)?\)"
    text = re.sub(r"\s", "", layout)
    if not re.fullmatch(rf"{core}(,{core})*(->{core}(,{core})*)?", text):
        raise ArgumentError(f"{layout!r} is not a layout such as '(m,n),(n)->(m)'")
    inputs, outputs = (
        [tuple(re.findall(r"\w+", one)) for one in re.findall(core, side)]
        for side in text.partition("->")[::2]
    )
    if unknown := set().union(*outputs).difference(*inputs):
        raise ArgumentError(f"no argument gives the length of `{unknown.pop()}` in {layout!r}")
    return inputs, outputs


def vectorize(
    ftylist_or_function: Any = (), *, identity: Any = None, **options: Any
) -> Ufunc | Callable[[Function], Ufunc]:
    """Make a function of numbers work on arrays, with a list of signatures or for any types."""
    require_harmless("vectorize", options)
    if callable(ftylist_or_function):
        return Ufunc(python_function(ftylist_or_function), [])
    signatures = read_signatures(ftylist_or_function or [])
    for one in signatures:
        if not all(isinstance(type_, NumberType) for type_ in (one.return_type, *one.args)):
            raise ArgumentError("`vectorize` takes signatures such as `float32(float32, int32)`")
    return lambda function: Ufunc(python_function(function), signatures)


def guvectorize(
    ftylist: Any, signature: str, *, identity: Any = None, **options: Any
) -> Callable[[Function], Gufunc]:
    """Make a function of arrays work on stacks of them, by a layout such as "(m,n),(n)->(m)"."""
    require_harmless("guvectorize", options)
    signatures = read_signatures(ftylist)
    return lambda function: Gufunc(python_function(function), signatures, signature)
