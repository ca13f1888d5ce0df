"""The process of one step, and what a step is given.

usage: step.py MODULE:FUNCTION FIELDS
"""

import faulthandler
import importlib
import json
import resource
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from results import Results


@dataclass
class Kit:
    step: str
    peer_name: str | None
    out: str
    note: str
    """The file that says what the step was doing, if it dies."""
    end: float
    """When it will be killed, by `time.monotonic`."""
    seed: int = 0
    device: str = "cpu"
    kinds: str = "cpu"
    is_gpu: bool = False
    is_large: bool = False
    device_bytes: int = 0
    cores: int = 1

    @cached_property
    def peer(self) -> ModuleType | None:
        """The module in `peers` of the library that this turn is beside, started."""
        if not self.peer_name:
            return None
        self.doing(f"starting {self.peer_name}")
        peer = importlib.import_module(f"peers.{self.peer_name}")
        kind, _, number = self.device.partition(":")
        peer.start((0 if kind == "opencl" else int(number)) if self.is_gpu else None)
        return peer

    def left(self) -> float:
        """The seconds that the step may still use."""
        return self.end - time.monotonic() - 2

    def size(self, *, large: int, small: int) -> int:
        return large if self.is_large else small

    def doing(self, what: str) -> None:
        Path(self.note).write_text(what, "utf-8")

    def row(self, work: str, text: str = "", status: str = "ok", **more: Any) -> None:
        where = {"step": self.step, "peer": self.peer_name, "work": work}
        Results(Path(self.out)).add(**where, status=status, text=text, **more)

    @contextmanager
    def attempt(self, work: str, status: str = "failed") -> Iterator[None]:
        """An error in the block becomes a row, and the step goes on after the block."""
        self.doing(work)
        try:
            yield
        except KeyboardInterrupt:
            raise
        # A panic in Rust is no `Exception`.
        except BaseException as error:
            text = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
            self.row(work, text, status, details=traceback.format_exc()[-6000:])


def main() -> None:
    kit = Kit(**json.loads(sys.argv[2]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    faulthandler.dump_traceback_later(max(0.1, kit.end - time.monotonic() - 0.5))
    module, function = sys.argv[1].split(":")
    with kit.attempt(kit.step):
        getattr(importlib.import_module(module), function)(kit)
    kit.doing("leaving Python")


if __name__ == "__main__":
    main()
