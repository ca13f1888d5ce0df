"""Flows: tasks in the order of their submission."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arguments import integer
from ._codelet import Codelet
from ._errors import ArgumentError, Error, programs_line
from ._handles import Handle, Tiles
from ._job import cause_of
from ._ranks import Communicator
from ._registry import Registry
from ._results import warn_of_rebinding
from ._settings import Settings, as_text
from ._tasks import Options, Task

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Flow:
    """Runs tasks in parallel, with the result of running them one by one. `flow()` opens one.

    If a task fails, those that need what it writes are skipped, and the others run. The next wait
    that covers it raises the error. A task cannot use its own flow, but it can open another.
    """

    rank: int
    """This rank's number in a distributed flow, and otherwise 0."""
    ranks: int
    """The number of ranks in a distributed flow, and otherwise 1."""

    def __init__(self, comm: Communicator | None, settings: Settings) -> None:
        if not isinstance(comm, Communicator | None):
            raise ArgumentError(f"a flow takes a communicator such as `world()`, not {comm!r}")
        self._core = _native.CoreFlow(as_text(settings), comm._ranks if comm else None)
        self.rank, self.ranks = (comm.rank, comm.size) if comm else (0, 1)
        self._last_code: CodeType | None = None
        self._registry, self._opened_at = Registry(), programs_line()

    def __repr__(self) -> str:
        return "<Flow that has ended>" if self._core.has_ended else "<Flow>"

    def __del__(self) -> None:
        if hasattr(self, "_opened_at") and self._core.is_unsettled:
            message = (
                "a flow was never closed, so its tasks may not have run and their errors are "
                "lost: write `with anabranch.flow() as f:`"
            )
            warnings.warn_explicit(message, RuntimeWarning, *self._opened_at)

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
            self._registry = Registry()

    def close(self) -> None:
        """Wait for every task, make the arrays current and end the flow, as leaving `with` does."""
        if self._core.has_ended:
            return
        try:
            self._core.run_callbacks(self, 0)
        except BaseException as raised:
            self._end_after(raised)
            raise
        self._core.finish()

    def _end_after(self, raised: BaseException) -> None:
        self._core.drop_callbacks(0)
        with suppress(Error):
            if self.ranks > 1:
                self._core.fail_ranks(cause_of(raised))
            if isinstance(raised, KeyboardInterrupt):
                self._core.abandon()
            else:
                self._core.finish()

    @property
    def threads(self) -> int:
        """How many threads run its tasks."""
        return self._core.threads

    def data(self, value: Any, name: str | None = None, *, nbytes: int | None = None) -> Handle:
        """Give tasks a NumPy array with any strides, a `DeviceArray`, or any other object.

        Nothing is copied. Until the flow ends, use it only through the handle. `nbytes` is the
        memory that it will hold when it is released, if its own `nbytes` or `sys.getsizeof` cannot
        tell.
        """
        size = None if nbytes is None else integer(nbytes, "a number of bytes")
        return self._registry.borrow(self, value, name, size)

    def empty(self, shape: Any, dtype: DTypeLike = float, name: str | None = None) -> Handle:
        """An array of the flow's own, which has no value until a task writes it."""
        return self._registry.own(self, np.empty(shape, dtype), name)

    def release(self, handle: Handle) -> None:
        """End a handle from `data` or `empty`, and its parts.

        The flow lets go of the data after its last task. Until then it counts against
        `window_bytes`, so a stream of released data takes bounded memory.
        """
        self._registry.release(_checked(handle))

    def invalidate(self, handle: Handle) -> None:
        """Discard the value: from here on it has to be written before it is read."""
        self._core.invalidate(_checked(handle)._datum)

    def prefetch(self, handle: Handle, device: str) -> None:
        """Start to copy an array to `device` once it has its value. This is only a hint."""
        self._core.prefetch(_checked(handle)._datum, device)

    def evict(self, handle: Handle) -> None:
        """Bring an array to the host once it has its value, and free its room on devices."""
        self._core.evict(_checked(handle)._datum)

    def set_owner(self, handle: Handle, rank: int) -> None:
        """Make `rank` the owner of data, whole or part. The tasks that write it run there.

        It has to be right only there when the flow starts, and is right only there when it ends.
        """
        self._core.set_owner(_checked(handle)._datum, integer(rank, "a rank"))

    def distribute(
        self, parts: Sequence[Handle], how: str | tuple[int, int] | Callable[..., int] = "block"
    ) -> None:
        """Set the owner of each of a list of parts, or of `tiles`.

        They are dealt out in runs for "block", and in turn for "cyclic". A grid of ranks, given as
        rows and columns or as "square", is repeated over the tiles. A function gets each index.
        """
        shape = parts.shape if isinstance(parts, Tiles) else (len(parts),)
        for index, part in zip(np.ndindex(shape), parts, strict=True):
            rank = how(*index) if callable(how) else _native.owner(how, index, shape, self.ranks)
            if rank is None:
                what = f"parts of shape {shape} out to {self.ranks} ranks"
                raise ArgumentError(f"cannot deal {what} as {how!r}")
            self.set_owner(part, rank)

    def keep_received(self, size: int) -> None:
        """Set how many bytes of other ranks' data each rank keeps. The default is 256 MiB."""
        self._core.keep_received(integer(size, "a number of bytes"))

    def task(
        self, function: Callable[..., object], /, *arguments: Any, **options: "Unpack[Options]"
    ) -> Task:
        """Submit `function(*arguments)`, with a view or the object in place of each access.

        The options are `name`, `priority` (larger runs first), `after` (tasks and tags), `tag`,
        `then` (gets the flow in the wait that covers the task, and may submit), `on_done` (gets the
        error or `None` at once, on the worker), `synchronous`, `sequential_consistency`, `on_rank`,
        `on_kinds`, `model`, and for traces `color` and `tag_only`.
        """
        # These mistakes are in the source, so a run of one function's tasks is checked once.
        code = function.__code__ if type(function) is FunctionType else None
        if code is None or code is not self._last_code:
            self._last_code = code
            self._registry.warn_of_held(arguments)
            if code:
                warn_of_rebinding(code, arguments)
        return self._core.task(self, function, arguments, options)

    def call(self, codelet: Codelet, /, *arguments: Any, **options: "Unpack[Options]") -> Task:
        """Submit a task that runs one of the codelet's variants, with the options of `task`."""
        if not isinstance(codelet, Codelet):
            raise ArgumentError(f"expected a codelet, not {codelet!r}")
        self._registry.warn_of_held(arguments)
        return self._core.call(self, codelet._core, codelet._answers(arguments), arguments, options)

    def wait(self, task: Task | None = None) -> None:
        """Wait for `task`, or for all. Raise the first failure, or run the `then` callbacks."""
        if task is None:
            self._core.wait_all(self)
        elif not isinstance(task, Task):
            raise ArgumentError(f"expected one task, or none for all, not `{type(task).__name__}`")
        else:
            self._core.wait(self, task._submitted)

    @contextmanager
    def scope(self) -> Iterator["Flow"]:
        """For a `with` block. Leaving it waits as `wait()` does, but only for its own tasks."""
        scope = self._core.begin_scope()
        try:
            yield self
            self._core.run_callbacks(self, scope.first)
        except BaseException as raised:
            self._core.drop_callbacks(scope.first)
            if isinstance(raised, Exception) and not self._core.has_ended:
                self._core.fail_ranks(cause_of(raised))
                # In a distributed flow the wait would only repeat this exception.
                with suppress(Error) if self.ranks > 1 else nullcontext():
                    self._core.end_scope(scope)
            raise
        self._core.end_scope(scope)

    def read(self, handle: Handle) -> Any:
        """Wait for the data's writers, and return it to look at until the next submission."""
        view = _checked(handle).read()._view
        self._core.acquire(handle._datum, writes=False)
        return view

    def update(self, handle: Handle) -> Any:
        """Wait for all the data's users, and return it to change until the next submission."""
        view = _checked(handle).update()._view
        self._core.acquire(handle._datum, writes=True)
        return view

    def wait_tag(self, tag: int) -> None:
        """Wait until `tag` is complete. While it has no task, `then` callbacks run first."""
        self._core.wait_tag(self, tag)

    def tag_after(self, tag: int, earlier: Iterable[int]) -> None:
        """Declare that the task of `tag`, which is yet to come, waits for the `earlier` tags."""
        self._core.tag_after(tag, earlier)

    def notifier(self, tag: int) -> _native.Notifier:
        """Let another thread complete `tag`, with `notify()`."""
        return self._core.notifier(tag)

    def release_tag(self, tag: int) -> None:
        """Forget `tag`, so that a long flow does not grow, and the number can name a new one."""
        self._core.release_tag(tag)

    def cancel(self) -> None:
        """Skip the tasks that have not started, later ones too. Any thread may call this."""
        self._core.cancel()


def _checked(handle: Handle) -> Handle:
    if not isinstance(handle, Handle):
        raise ArgumentError(f"expected a handle from `data`, not `{type(handle).__name__}`")
    return handle


def flow(comm: Communicator | None = None, **settings: "Unpack[Settings]") -> Flow:
    """Open a flow, for a `with` block. Leaving that waits, and the arrays are then current.

    With `comm` it is distributed: all of those ranks submit the same, each task runs on one of
    them, and any failure fails the job. With any of the settings of `configure`, it has a runtime
    of its own, which ends with it.
    """
    return Flow(comm, settings)
