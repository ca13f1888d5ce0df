"""From a function, a codelet or a launch and its arguments to a task."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._codelet import Codelet, Variant
from ._errors import ArgumentError
from ._handles import Access, DeviceArray, Handle, Private
from ._overlap import is_same_view
from ._tasks import NativeOptions, Task

if TYPE_CHECKING:
    from ._flow import Flow

_DATA = (Handle, Access)
# A list may hold itself.
_MOST_LEVELS = 64


def _is_access(argument: Any) -> bool:
    """Or a list that starts with one. Any other list may be long, and is not searched."""
    for _ in range(_MOST_LEVELS):
        if type(argument) not in (list, tuple) or not argument:
            break
        argument = argument[0]
    return isinstance(argument, _DATA)


class Submission:
    """Collects the accesses of one task, and submits it."""

    def __init__(self, flow: "Flow", options: Any) -> None:
        self._flow, self._options = flow, options
        self._rare = NativeOptions(options) if options.keys() - {"name"} else None
        self._uses: list[_native.Use] = []
        self._privates: list[tuple[Private, Handle]] = []

    def function(self, function: Callable[..., object], arguments: Sequence[Any]) -> Task:
        if not callable(function) or isinstance(function, _native.Kernel | _native.Launch):
            raise ArgumentError(f"a task takes a function, not {function!r}")
        name, values = getattr(function, "__name__", "task"), tuple(map(self._value, arguments))
        return self._submit(self._flow._core.task, name, function, values)

    def codelet(self, codelet: Codelet, arguments: Sequence[Any]) -> Task:
        given = [self._access(a) if isinstance(a, _DATA) else a for a in arguments]
        values = tuple(map(self._value, given))
        shown = [a.handle if isinstance(a, Access) else a for a in arguments]

        def offer(variant: Variant) -> tuple[str, Any, float | None]:
            body: Any = variant.body, values
            if isinstance(variant.body, _native.Kernel):
                shape = next((a.shape for a in shown if isinstance(a, Handle)), 1)
                launch = variant.launch(*shown) if variant.launch else variant.body.forall(shape)
                call, arrays = _prepare(launch, launch.kernel._bind(given, None))
                body = call, [access.handle._datum for access, _ in arrays]
            return variant.name, body, variant.cost(*shown) if variant.cost else None

        variants = [offer(v) for v in codelet._variants if not v.when or v.when(*shown)]
        return self._submit(self._flow._core.call, codelet.name, codelet.name, variants)

    def launch(self, launch: _native.Launch, arguments: Sequence[Any]) -> Task:
        given = [self._access(a) if isinstance(a, _DATA) else a for a in arguments]
        call, arrays = _prepare(launch, given)
        views = [argument._view for argument in given if isinstance(argument, Access)]
        stated = [one for one, a in zip(given, arguments, strict=True) if isinstance(a, Access)]
        for access, is_written in arrays:
            # An array that is given twice may be read under its other name.
            is_shared = len(arrays) < len(views) and (
                sum(is_same_view(access._view, view) for view in views) > 1
            )
            if is_shared or access not in stated:
                access = access.handle.update() if is_written else access.handle.read()
            self._uses.append(access._use)
        data = [access.handle._datum for access, _ in arrays]
        return self._submit(self._flow._core.launch, launch.kernel.__name__, call, data)

    def _access(self, argument: Handle | Access) -> Access:
        """One that the engine knows. A bare handle may change whatever it can."""
        if argument.flow is not self._flow:
            raise ArgumentError(f"{argument!r} belongs to another flow")
        if isinstance(argument, Handle):
            return argument.update() if argument._is_writable else argument.read()
        if not isinstance(argument, Private):
            return argument
        is_scratch, like = argument._combine is None, argument.handle
        # Zeros take no memory until the task touches them.
        array = np.zeros(like.shape, like.dtype)
        if not is_scratch and argument._identity != 0:
            array.fill(argument._identity)
        own = self._flow._registry.own(self._flow, array, argument.mode, unwritten=is_scratch)
        self._privates.append((argument, own))
        return own.write() if is_scratch else own.update()

    def _value(self, argument: Any) -> Any:
        """What a function receives. Lists and tuples may hold accesses."""
        if isinstance(argument, _DATA):
            access = self._access(argument)
            self._uses.append(access._use)
            return access._view
        if _is_access(argument):
            return type(argument)(map(self._value, argument))
        return argument

    def _submit(self, submit: Callable[..., _native.Submitted], name: str, *work: Any) -> Task:
        flow, name = self._flow, str(self._options.get("name") or name)
        submitted = submit(name, self._uses, self._rare, *work)
        if then := self._options.get("then"):
            flow._callbacks.add(submitted, partial(then, flow))
        for private, own in self._privates:
            if private._combine:
                self._merge(private._combine, private.handle, own, submitted.rank)
            flow.release(own)
        return Task(flow, submitted, name)

    def _merge(self, combine: np.ufunc, total: Handle, part: Handle, rank: int) -> None:
        """The first contribution to a total that has no value replaces it."""
        flow = self._flow
        on_rank = rank if flow.ranks > 1 else None
        if flow._core.is_unwritten(total._datum):
            flow.task(np.copyto, total.write(), part.read(), name="reduce", on_rank=on_rank)
        else:
            accesses = total.update(), part.read()
            flow.task(_combine, combine, *accesses, name="reduce", on_rank=on_rank)


def _combine(combine: np.ufunc, total: Any, part: Any) -> None:
    combine(total, part, out=total)


def _prepare(
    launch: _native.Launch, arguments: Sequence[Any]
) -> tuple[_native.Call, list[tuple[Access, bool]]]:
    """A checked launch, and its distinct arrays, each with whether the kernel stores to it."""
    for position, argument in enumerate(arguments):
        if isinstance(argument, Access):
            if not isinstance(argument._view, np.ndarray) or argument._view.ndim == 0:
                raise launch.kernel._refusal(position, "a handle, but not of an array with an axis")
        elif isinstance(argument, DeviceArray) or getattr(argument, "ndim", 0) > 0:
            why = "an array among handles: give it to the flow with `data`"
            raise launch.kernel._refusal(position, why)
    call = launch._prepare([a._view if isinstance(a, Access) else a for a in arguments])
    return call, [(arguments[position], is_written) for position, is_written in call.arrays]
