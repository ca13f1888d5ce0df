"""Flows: tasks in the order of their submission, and the data that they use."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._callbacks import Callbacks
from ._codelet import Codelet, Variant
from ._errors import ArgumentError, Error
from ._handles import Access, DeviceArray, Handle, Private
from ._overlap import MemoryMap, is_same_view, overlap
from ._settings import Settings, as_text

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DATA = (Handle, Access)
_KERNELS = (_native.Kernel, _native.Launch)


class Task:
    """A submitted task, to wait for or to follow. Ignoring it is fine."""

    __slots__ = ("_submitted", "flow", "name")

    def __init__(self, flow: "Flow", submitted: _native.Submitted, name: str) -> None:
        self.flow, self._submitted, self.name = flow, submitted, name

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def wait(self) -> None:
        """As `Flow.wait` for this task."""
        self.flow.wait(self)


class Options(TypedDict, total=False):
    """A task's options."""

    name: str | None
    priority: int | None
    tag: int | None
    after: Task | int | Iterable[Task | int] | None
    then: Callable[["Flow"], object] | None
    on_done: Callable[[Error | None], object] | None


class _NativeOptions:
    """The native module reads these."""

    def __init__(self, options: Options) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"a task has no option {unknown.pop()!r}, only {known}")
        after, tag, on_done = options.get("after"), options.get("tag"), options.get("on_done")
        earlier = [] if after is None else list(after) if isinstance(after, Iterable) else [after]
        self.priority = _integer(options.get("priority") or 0, "a priority", -(2**31), 2**31)
        self.tag = None if tag is None else _tag(tag)
        self.after_tasks = [task._submitted for task in earlier if isinstance(task, Task)]
        self.after_tags = [_tag(tag) for tag in earlier if not isinstance(tag, Task)]
        self.on_done = on_done and partial(_report, on_done)


def _integer(given: Any, what: str, low: int, high: int) -> int:
    with suppress(TypeError):
        if low <= operator.index(given) < high:
            return operator.index(given)
    raise ArgumentError(f"{what} is an integer from {low} to {high - 1}, not {given!r}")


def _tag(given: Any) -> int:
    return _integer(given, "a tag", 0, 2**64)


def _report(on_done: Callable[[Error | None], object], error: Error | None) -> None:
    try:
        on_done(error)
    except BaseException as raised:
        sys.excepthook(type(raised), raised, raised.__traceback__)


class _Submission:
    """Collects the accesses of one task."""

    def __init__(self, flow: "Flow") -> None:
        self.flow = flow
        self.uses: list[_native.Use] = []
        self._privates: list[tuple[Private, Handle]] = []

    def access(self, argument: Handle | Access) -> Access:
        """One that the engine knows. A bare handle may change whatever it can."""
        if argument.flow is not self.flow:
            raise ArgumentError(f"{argument!r} belongs to another flow")
        if isinstance(argument, Handle):
            return argument.update() if argument._is_writable else argument.read()
        if not isinstance(argument, Private):
            return argument
        own = self.flow.empty(argument.handle.shape, argument.handle.dtype, name=argument.mode)
        self._privates.append((argument, own))
        if not argument.combine:
            return own.write()
        self.flow.task(np.ndarray.fill, own.write(), argument.identity, name="identity")
        return own.update()

    def value(self, argument: Any) -> Any:
        """What a function receives. Lists and tuples may hold accesses."""
        if isinstance(argument, _DATA):
            access = self.access(argument)
            self.uses.append(access._use)
            return access._view
        if _is_access(argument):
            return type(argument)(map(self.value, argument))
        return argument

    def finish(self) -> None:
        """Combine and free the arrays of the task's own, now that it is submitted."""
        for private, own in self._privates:
            if private.combine:
                target = private.handle.update()
                self.flow.task(_combine, private.combine, target, own.read(), name="reduce")
            self.flow.release(own)


def _is_access(argument: Any) -> bool:
    """Or a list that starts with one. Any other list may be long, and is not searched."""
    if type(argument) is list or type(argument) is tuple:
        return len(argument) > 0 and _is_access(argument[0])
    return isinstance(argument, _DATA)


def _combine(combine: np.ufunc, total: Any, part: Any) -> None:
    combine(total, part, out=total)


class Flow:
    """Runs tasks in parallel, with the result of running them one by one. `flow()` opens one.

    If a task fails, those that need what it writes are skipped, and the others run. The next wait
    that covers it raises the error.
    """

    def __init__(self, settings: Settings) -> None:
        self._core = _native.Core(as_text(settings))
        self._callbacks = Callbacks(self._core)
        self._arrays: MemoryMap[Handle] = MemoryMap()
        # Each with its object, whose id is then nobody else's.
        self._objects: dict[int, tuple[Handle, object]] = {}
        self._owned: set[Handle] = set()

    def __repr__(self) -> str:
        return "<Flow that has ended>" if self._core.has_ended else "<Flow>"

    def __enter__(self) -> "Flow":
        return self

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        try:
            if raised is None:
                self.close()
            else:
                self._end_after(raised)
        finally:
            # Handles refer back to their flow, which would keep the arrays until a collection.
            self._arrays, self._objects, self._owned = MemoryMap(), {}, set()

    def close(self) -> None:
        """Wait for every task, make the arrays current and end the flow, as leaving `with` does."""
        if self._core.has_ended:
            return
        try:
            self._callbacks.run_all()
        except BaseException as raised:
            self._end_after(raised)
            raise
        self._core.finish()

    def _end_after(self, raised: BaseException) -> None:
        self._callbacks.clear()
        with suppress(Error):
            if isinstance(raised, KeyboardInterrupt):
                self._core.abandon()
            else:
                self._core.finish()

    @property
    def threads(self) -> int:
        """How many threads run its tasks."""
        return self._core.threads

    def data(self, value: Any, name: str | None = None) -> Handle:
        """Give tasks a NumPy array with any strides, a `DeviceArray`, or any other object.

        Nothing is copied. Until the flow ends, use it only through the handle.
        """
        if isinstance(value, _DATA):
            raise ArgumentError(f"{value!r} is a handle already")
        if isinstance(value, np.ndarray):
            return self._array(value, name or _describe("the array"))
        if id(value) not in self._objects:
            name = name or _describe(f"the {type(value).__name__}")
            if isinstance(value, DeviceArray):
                value._require_free()
                datum = self._core.register(value._view, name, None, value._residence)
                value._flow, view = self, value._view
            else:
                datum, view = self._core.register(value, name, None, None), value
            self._objects[id(value)] = Handle(self, datum, view, name), value
        return self._objects[id(value)][0]

    def _array(self, array: Any, name: str) -> Handle:
        for other in self._arrays.near(array) if array.size else ():
            if is_same_view(array, other._view) and array.flags.writeable == other._is_writable:
                return other
            if (array.flags.writeable or other._is_writable) and overlap(array, other._view):
                raise ArgumentError(
                    f"this array overlaps {other!r}: give the flow the whole once, and cut its "
                    "handle with `split` or `tiles`"
                )
        datum = self._core.register(array, name, None, None)
        handle = Handle(self, datum, array.view(np.ndarray), name)
        if array.size:
            self._arrays.add(array, handle)
        return handle

    def empty(self, shape: Any, dtype: DTypeLike = float, name: str | None = None) -> Handle:
        """An array of the flow's own, which has no value until a task writes it."""
        array, name = np.empty(shape, dtype), name or _describe("the empty array")
        handle = Handle(self, self._core.register(array, name, array.nbytes, None), array, name)
        self._owned.add(handle)
        return handle

    def release(self, handle: Handle) -> None:
        """End a handle from `empty` and its parts. The memory goes with them and their tasks."""
        if handle not in self._owned:
            raise ArgumentError(f"{handle!r} is not from this flow's `empty`, or was released")
        self._core.release(handle._datum)
        self._owned.remove(handle)

    def invalidate(self, handle: Handle) -> None:
        """Discard the value: from here on it has to be written before it is read."""
        self._core.invalidate(handle._datum)

    def prefetch(self, handle: Handle, device: str) -> None:
        """Start to copy an array to `device` once it has its value. This is only a hint."""
        self._core.prefetch(handle._datum, device)

    def evict(self, handle: Handle) -> None:
        """Bring an array to the host once it has its value, and free its room on devices."""
        self._core.evict(handle._datum)

    def task(
        self, function: Callable[..., object], /, *arguments: Any, **options: "Unpack[Options]"
    ) -> Task:
        """Submit `function(*arguments)`, with a view or the object in place of each access.

        The options are `name`, `priority` (larger runs first), `tag`, `after` (tasks and tags),
        `then` (gets the flow in the wait that covers the task, and may submit) and `on_done` (gets
        the error or `None` at once, on the worker).
        """
        uses, values, submission = [], [], None
        for argument in arguments:
            if type(argument) is Access and argument.flow is self:
                uses.append(argument._use)
                values.append(argument._view)
            elif not _is_access(argument):
                values.append(argument)
            else:
                submission = _Submission(self)
                values, uses = [submission.value(one) for one in arguments], submission.uses
                break
        if not callable(function) or isinstance(function, _KERNELS):
            raise ArgumentError(f"a task takes a function, not {function!r}")
        name = getattr(function, "__name__", "task")
        if options or submission:
            work = function, tuple(values)
            return self._submit(self._core.task, name, uses, options, work, submission)
        return Task(self, self._core.task(name, uses, None, function, tuple(values)), name)

    def call(self, codelet: Codelet, /, *arguments: Any, **options: "Unpack[Options]") -> Task:
        """Submit a task that runs one of the codelet's variants, with the options of `task`."""
        submission = _Submission(self)
        given = [submission.access(a) if isinstance(a, _DATA) else a for a in arguments]
        values = tuple(map(submission.value, given))
        shown = [a.handle if isinstance(a, Access) else a for a in arguments]

        def offer(variant: Variant) -> tuple[str, Any, float | None]:
            body: Any = variant.body, values
            if isinstance(variant.body, _native.Kernel):
                shape = next((a.shape for a in shown if isinstance(a, Handle)), 1)
                launch = variant.launch(*shown) if variant.launch else variant.body.forall(shape)
                call, arrays = _prepare(launch, launch.kernel._bind(given, None))
                body = call, [access.handle._datum for access, _ in arrays]
            return variant.name, body, variant.cost(*shown) if variant.cost else None

        work = codelet.name, [offer(v) for v in codelet._variants if not v.when or v.when(*shown)]
        uses = submission.uses
        return self._submit(self._core.call, codelet.name, uses, options, work, submission)

    def _launch(self, launch: _native.Launch, arguments: Sequence[Any]) -> Task:
        submission = _Submission(self)
        given = [submission.access(a) if isinstance(a, _DATA) else a for a in arguments]
        call, arrays = _prepare(launch, given)
        views = [argument._view for argument in given if isinstance(argument, Access)]
        stated = [one for one, a in zip(given, arguments, strict=True) if isinstance(a, Access)]
        for access, is_written in arrays:
            # An array that is given twice may be read under its other name.
            is_shared = len(arrays) < len(views) and (
                sum(is_same_view(access._view, view) for view in views) > 1
            )
            if is_shared or not any(access is one for one in stated):
                access = access.handle.update() if is_written else access.handle.read()
            submission.uses.append(access._use)
        work = call, [access.handle._datum for access, _ in arrays]
        name, options = launch.kernel.__name__, launch._task_options or {}
        return self._submit(self._core.launch, name, submission.uses, options, work, submission)

    def _submit(
        self,
        submit: Callable[..., _native.Submitted],
        name: str,
        uses: Sequence[_native.Use],
        options: Any,
        work: tuple[Any, Any],
        submission: _Submission | None,
    ) -> Task:
        name = str(options.get("name") or name)
        rare = _NativeOptions(options) if options.keys() - {"name"} else None
        submitted = submit(name, uses, rare, *work)
        if then := options.get("then"):
            self._callbacks.add(submitted, partial(then, self))
        if submission:
            submission.finish()
        return Task(self, submitted, name)

    def wait(self, task: Task | None = None) -> None:
        """Wait for `task`, or for all. Raise the first failure, or run the `then` callbacks."""
        if task is None:
            self._callbacks.run_all()
            self._core.wait_all()
        else:
            self._core.wait(task._submitted)
            self._callbacks.run_for(task._submitted)

    def read(self, handle: Handle) -> Any:
        """Wait for the data's writers, and return it to look at until the next submission."""
        return self._acquire(handle.read())

    def update(self, handle: Handle) -> Any:
        """Wait for all the data's users, and return it to change until the next submission."""
        return self._acquire(handle.update())

    def _acquire(self, access: Access) -> Any:
        self._core.acquire(access._use)
        return access._view

    def wait_tag(self, tag: int) -> None:
        """Wait until `tag` is complete. While it has no task, `then` callbacks run first."""
        tag = _tag(tag)
        self._callbacks.run_until(lambda: self._core.tag_has_task(tag))
        self._core.wait_tag(tag)

    def tag_after(self, tag: int, earlier: Iterable[int]) -> None:
        """Declare that the task of `tag`, which is yet to come, waits for the `earlier` tags."""
        self._core.tag_after(_tag(tag), [_tag(one) for one in earlier])

    def notifier(self, tag: int) -> _native.Notifier:
        """Let another thread complete `tag`, with `notify()`."""
        return self._core.notifier(_tag(tag))

    def release_tag(self, tag: int) -> None:
        """Forget `tag`, so that a long flow does not grow, and the number can name a new one."""
        self._core.release_tag(_tag(tag))

    def cancel(self) -> None:
        """Skip the tasks that have not started, later ones too. Any thread may call this."""
        self._core.cancel()


def _prepare(
    launch: _native.Launch, arguments: Sequence[Any]
) -> tuple[_native.Call, list[tuple[Access, bool]]]:
    """A checked launch, and its distinct arrays, each with whether the kernel stores to it."""
    for position, argument in enumerate(arguments):
        if isinstance(argument, Access):
            if not isinstance(argument._view, np.ndarray) or argument._view.ndim == 0:
                raise launch.kernel._refusal(position, "a handle, but not of an array with an axis")
        elif isinstance(argument, DeviceArray) or np.ndim(argument) > 0:
            why = "an array among handles: give it to the flow with `data`"
            raise launch.kernel._refusal(position, why)
    call = launch._prepare([a._view if isinstance(a, Access) else a for a in arguments])
    return call, [(arguments[position], is_written) for position, is_written in call.arrays]


def _describe(what: str) -> str:
    """Names data after the line of the program that gave it."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{what} of {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def flow(**settings: "Unpack[Settings]") -> Flow:
    """Open a flow, for a `with` block. Leaving that waits, and the arrays are then current.

    With any of the settings of `configure`, it has a runtime of its own, which ends with it.
    """
    return Flow(settings)


def to_device(array: ArrayLike, device: str | None = None) -> DeviceArray:
    """Copy an array into one that stays on devices between launches and flows.

    With a `device` it goes there now, and direct launches on it run there by default.
    """
    made = DeviceArray(np.array(array, order="C", subok=True), device)
    with flow() as f:
        handle = f.data(made)
        if device is not None:
            if device not in (names := _native.devices()) and f"{device}:0" not in names:
                raise ArgumentError(f"the device {device!r} is not among those in use: {names}")
            f.prefetch(handle, device)
    return made


def launch_on_device_arrays(launch: _native.Launch, arguments: Sequence[Any]) -> None:
    """A launch that blocks, in a flow of its own."""
    homes = (a.device for a in arguments if isinstance(a, DeviceArray) and a.device)
    launch = launch.options(device=launch.device or next(homes, None))
    with flow() as f:
        f._launch(launch, [f.data(a) if getattr(a, "ndim", 0) else a for a in arguments])
