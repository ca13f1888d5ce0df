"""Streams and events. All work ends before its call returns, so none of these waits."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import ArgumentError
from ._missing import Partial


class Stream(Partial):
    """A queue of launches and copies, which is always empty."""

    def synchronize(self) -> None:
        """Wait for the stream's work."""

    @contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        """A block that ends by waiting for the stream's work."""
        yield self

    def add_callback(self, callback: Callable[..., Any], arg: Any = None) -> None:
        """Call `callback(stream, 0, arg)` after the stream's work, and so at once."""
        callback(self, 0, arg)

    async def async_done(self) -> "Stream":
        """Await the stream's work."""
        return self


class Event(Partial):
    """A point in time."""

    def __init__(self) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = 0) -> None:
        """Note the time at which the work so far has ended."""
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        """Whether the work before it has ended."""
        return True

    def synchronize(self) -> None:
        """Wait for the work before it."""

    def wait(self, stream: Any = 0) -> None:
        """Keep the stream's later work after it."""

    def elapsed_time(self, evtend: "Event") -> float:
        """The milliseconds from this event to `evtend`."""
        if self._seconds is None or evtend._seconds is None:
            raise ArgumentError("an event has no time yet: call its `record()` first")
        return 1000 * (evtend._seconds - self._seconds)


_DEFAULT = Stream()


def stream() -> Stream:
    """A new stream."""
    return Stream()


def default_stream() -> Stream:
    """The stream of launches that name none."""
    return _DEFAULT


def event(timing: bool = True) -> Event:
    """A new event."""
    return Event()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two events."""
    return evtstart.elapsed_time(evtend)


def synchronize() -> None:
    """Wait for all launches and copies, which have in fact ended when they return."""
