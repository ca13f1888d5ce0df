"""A submitted task, and the options that it can be given."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._arguments import integer
from ._errors import ArgumentError, Error

if TYPE_CHECKING:
    from ._flow import Flow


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
    on_rank: int | None
    tag: int | None
    after: Task | int | Iterable[Task | int] | None
    then: Callable[["Flow"], object] | None
    on_done: Callable[[Error | None], object] | None


class NativeOptions:
    """The native module reads these."""

    def __init__(self, options: Options) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            known = ", ".join(Options.__annotations__)
            raise ArgumentError(f"a task has no option {unknown.pop()!r}, only {known}")
        after, tag, on_done = options.get("after"), options.get("tag"), options.get("on_done")
        for name, callback in ("then", options.get("then")), ("on_done", on_done):
            if callback is not None and not callable(callback):
                raise ArgumentError(f"`{name}` is a function, not {callback!r}")
        earlier = [] if after is None else list(after) if isinstance(after, Iterable) else [after]
        self.priority = integer(options.get("priority") or 0, "a priority", -(2**31), 2**31)
        self.on_rank = None if (rank := options.get("on_rank")) is None else integer(rank, "a rank")
        self.tag = None if tag is None else as_tag(tag)
        self.after_tasks = [task._submitted for task in earlier if isinstance(task, Task)]
        self.after_tags = [as_tag(tag) for tag in earlier if not isinstance(tag, Task)]
        self.on_done = on_done and partial(_report, on_done)


def as_tag(given: Any) -> int:
    return integer(given, "a tag", 0, 2**64)


def _report(on_done: Callable[[Error | None], object], error: Error | None) -> None:
    try:
        on_done(error)
    except BaseException as raised:
        sys.excepthook(type(raised), raised, raised.__traceback__)
