"""Joining an MPI job, and failing it when this rank does."""

import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from types import TracebackType
from typing import Any, TypeVar

from . import _native
from ._errors import ArgumentError

Path = str | os.PathLike[str]
T = TypeVar("T")


def join(library: Path | None) -> _native.Ranks:
    """A process cannot have two MPIs, so once mpi4py has loaded one, that is the default."""
    if library is None and not os.environ.get("ANABRANCH_MPI"):
        library = getattr(sys.modules.get("mpi4py.MPI"), "__file__", None)
    return _watched(_native.world(library))


def adopt(comm: Any, wrap: Callable[[_native.Ranks], T]) -> T:
    """The result is kept with `comm`, since MPI allows only so many duplicates."""
    module = sys.modules.get("mpi4py.MPI")
    if module is None or not isinstance(comm, module.Intracomm) or not comm:
        raise ArgumentError(f"expected a live intracommunicator of mpi4py, not {comm!r}")
    if not module.Is_initialized() or module.Is_finalized():
        raise ArgumentError("mpi4py has not initialised MPI, or has finalised it")
    adopted: T | None = comm.Get_attr(_key(module))
    if adopted is None:
        adopted = wrap(_watched(_native.adopt(module, comm)))
        comm.Set_attr(_key(module), adopted)
    return adopted


def cause_of(raised: BaseException) -> str:
    """What other ranks are told of an exception."""
    frames = traceback.extract_tb(raised.__traceback__)
    own = [
        frame for frame in frames if os.path.dirname(frame.filename) != os.path.dirname(__file__)
    ]
    place = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
    return f"{type(raised).__name__}{place}: {raised}".removesuffix(": ")


@cache
def _key(module: Any) -> int:
    return int(module.Comm.Create_keyval())


def _watched(ranks: _native.Ranks) -> _native.Ranks:
    if ranks.size > 1:
        _fail_with_uncaught_exceptions()
    return ranks


@cache
def _fail_with_uncaught_exceptions() -> None:
    """Otherwise the others would learn only of an exit, and only once this rank's threads end."""
    earlier = sys.excepthook

    def hook(kind: type[BaseException], raised: BaseException, trace: TracebackType | None) -> None:
        try:
            earlier(kind, raised, trace)
        finally:
            # A program may call the hook only to print, and an interactive one goes on.
            if getattr(sys, "last_value", None) is raised and not hasattr(sys, "ps1"):
                _native.fail_all(cause_of(raised))

    sys.excepthook = hook
