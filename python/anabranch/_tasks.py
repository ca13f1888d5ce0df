"""A submitted task, and the options that it can be given."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypedDict

from . import _native
from ._errors import Error
from ._results import require_done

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
    on_kinds: str | Iterable[str] | None
    tag_only: int | None
    color: int | None
    model: str | None
    sequential_consistency: bool | None
    synchronous: bool | None


def report(on_done: Callable[[Error | None], object], error: Error | None) -> None:
    """The native module calls this on a worker, where nobody could catch an exception."""
    try:
        require_done(on_done, None, on_done(error))
    except BaseException as raised:
        sys.excepthook(type(raised), raised, raised.__traceback__)
