"""The runtime's settings, and its life in the process."""

import atexit
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from . import _native

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Settings(TypedDict, total=False):
    """Each overrides the variable `ANABRANCH_` and its name in capitals."""

    threads: int | None
    devices: str | Sequence[str] | None
    scheduler: str | None
    device_memory: int | str | None
    deterministic: bool | None
    blas: bool | None
    cache: str | os.PathLike[str] | None
    trace: str | os.PathLike[str] | None


def as_text(settings: Settings) -> dict[str, str]:
    """The values as their variables would hold them."""

    def text(value: object) -> str:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return {name: text(value) for name, value in settings.items() if value is not None}


def configure(**settings: "Unpack[Settings]") -> None:
    """Replace the settings of later launches and flows. The rest come from the environment.

    They are `threads`, `devices`, `scheduler`, `device_memory`, `deterministic`, `blas`, `cache`
    and `trace`. A trace is written at the next call of this, or at exit.
    """
    _native.configure(as_text(settings))


def devices() -> list[str]:
    """The names that `device=` accepts here, such as "cpu", "checker" and "cuda:0"."""
    return _native.devices()


atexit.register(_native.shut_down)
os.register_at_fork(after_in_child=_native.forget_threads)
