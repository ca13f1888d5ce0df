"""The package's exceptions. The native module makes them with `make`."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np


class Error(Exception):
    """The base of every error of Anabranch."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument or a setting has a type or a value that cannot be used."""


class CompileError(Error):
    """A function is not a valid kernel, or a compiler refused it."""


class KernelError(Error):
    """A kernel could not be launched, or one of its items failed a check."""


class TaskError(Error):
    """A task failed. If it raised an exception, that is this one's `__cause__`."""


class CommError(Error):
    """Ranks disagree on a collective, or one of them failed."""


class CommArgumentError(CommError, ArgumentError):
    """A collective has an argument that cannot be used, on this rank or on another."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular, not positive definite, not finite or of the wrong shape."""


_KINDS: list[type[Error]] = [Error, *Error.__subclasses__(), CommArgumentError]
_CLASSES = {cls.__name__: cls for cls in _KINDS}
for _class in _CLASSES.values():
    # Pickling, and so `multiprocessing`, looks for a class there.
    _class.__module__ = "anabranch.linalg" if _class is LinAlgError else "anabranch"

# Unless it is about a task, the engine names the line of the native module that called it.
_NATIVE_LINE = re.compile(r"^\S+\.rs:\d+:\d+: | (at|from) \S+\.rs:\d+:\d+")
_sources: dict[str, Sequence[str]] = {}


def remember_source(file: str, lines: Sequence[str]) -> None:
    """Let errors that name a line of `file` quote it."""
    _sources[file] = lines


_raised: WeakValueDictionary[tuple[str, str], type[Exception]] = WeakValueDictionary()


def remember_raised(file: str, line: int, text: str, kind: type[Exception]) -> None:
    """Let the fault of a kernel's `raise` be of that `kind` too."""
    _raised[f"{file}:{line}", text] = kind


def _fault(kind: Any, message: str) -> Error:
    """A `KernelError` that is also a `kind`, whatever the constructor of that takes."""
    try:
        return _both(kind)(message)
    except TypeError:
        return KernelError(message)


@lru_cache(maxsize=64)
def _both(kind: type[Exception]) -> type[Error]:
    members: dict[str, Any] = {
        "__module__": "anabranch",
        "__init__": Exception.__init__,
        "__str__": Exception.__str__,
        "__reduce__": lambda self: (_fault, (kind, *self.args)),
    }
    bases = (kind,) if issubclass(kind, KernelError) else (KernelError, kind)
    return type("KernelError", bases, members)


def programs_line() -> tuple[str, int]:
    """The file and the line of the innermost call from outside the package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def make(name: str, message: str) -> Error:
    """Return an exception of the class `name`, which quotes the kernel's line that it names."""
    message = _NATIVE_LINE.sub("", message)
    kind: type[Exception] | None = None
    if name == "KernelError":
        sites = sorted(_raised.items(), key=lambda site: -len("".join(site[0])))
        kinds = (kind for parts, kind in sites if all(part in message for part in parts))
        kind = next(kinds, AssertionError if "assertion failed: " in message else None)
    if name in ("CompileError", "KernelError"):
        # The line that submitted a kernel comes before the kernel's own.
        subject = message.partition(': task "')[2] or message
        for file, lines in list(_sources.items()):
            found = re.search(re.escape(file) + r":(\d+)", subject)
            if found and 0 < int(found[1]) <= len(lines):
                message += "\n    " + lines[int(found[1]) - 1].strip()
                break
    return _fault(kind, message) if kind else _CLASSES[name](message)
