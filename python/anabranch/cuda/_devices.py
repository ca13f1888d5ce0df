"""The device that kernels run on, and what programs ask about it."""

import json
import os
import platform
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

from .. import _native
from .._errors import ArgumentError
from ._missing import Partial

T = TypeVar("T")


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int
    total: int


class _Name(str):
    """Programs for older versions of Numba expect bytes."""

    def decode(self, *_: str, **__: str) -> str:
        return str(self)


class Device(Partial):
    """A GPU, an OpenCL device or the CPU. The limits are those that hold on all of them."""

    compute_capability = COMPUTE_CAPABILITY = (7, 0)
    COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = compute_capability
    WARP_SIZE = 32
    MAX_THREADS_PER_BLOCK = MAX_BLOCK_DIM_X = MAX_BLOCK_DIM_Y = 1024
    MAX_THREADS_PER_MULTI_PROCESSOR = MAX_THREADS_PER_MULTIPROCESSOR = 1024
    MAX_BLOCK_DIM_Z = 64
    MAX_GRID_DIM_X = 2**31 - 1
    MAX_GRID_DIM_Y = MAX_GRID_DIM_Z = 2**16 - 1
    MAX_SHARED_MEMORY_PER_BLOCK = MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 48 * 1024
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = MAX_SHARED_MEMORY_PER_BLOCK
    supports_float16 = True
    supports_bfloat16 = COOPERATIVE_LAUNCH = False

    def __init__(self, number: int, place: str) -> None:
        self.id, self._place = number, place
        # Arrays are plain host memory there, and are never copied.
        self._is_host = place == "cpu"

    def __repr__(self) -> str:
        return f"<Device {self.id}: {self._place}>"

    def __enter__(self) -> None:
        _chosen.outer.append(_chosen.device)
        _chosen.device = self

    def __exit__(self, *_: object) -> None:
        _chosen.device = _chosen.outer.pop()

    @cached_property
    def name(self) -> str:
        """What its driver calls it."""
        return _Name(f"{platform.machine()} CPU" if self._is_host else self._facts()["name"])

    @property
    def MULTIPROCESSOR_COUNT(self) -> int:
        """A number to size grids by: the CPU's cores, or for a GPU that of a large one."""
        return (os.cpu_count() or 1) if self._is_host else 128

    def reset(self) -> None:
        """Does nothing, since memory is freed with its arrays."""

    def get_primary_context(self) -> "Context":
        """Its only context."""
        return Context(self)

    def _facts(self) -> dict[str, Any]:
        kind, _, number = self._place.partition(":")
        command = [sys.executable, "-m", "anabranch", "devices", "--json"]
        # Without a rank's place on its node, the command also reports other ranks' GPUs in full.
        places = ("_LOCAL_RANK", "_LOCAL_RANKID", "_LOCALRANKID", "_LOCALID")
        environment = {name: text for name, text in os.environ.items() if not name.endswith(places)}
        environment["ANABRANCH_DEVICES"] = kind
        report = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
        found: list[dict[str, Any]] = json.loads(report)["devices"]
        return next(one for one in found if (one["kind"], one.get("number")) == (kind, int(number)))


class Context(Partial):
    """A device as a program uses it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        # Programs clear these to free memory, which nothing holds back here.
        self.deallocations: list[Any] = []
        self.memory_manager = self

    def get_memory_info(self) -> MemoryInfo:
        """How much of the device's memory is free, and how much it has."""
        if not self.device._is_host:
            facts = self.device._facts()
            return MemoryInfo(facts["free_bytes"], facts["memory_bytes"])
        free = "SC_AVPHYS_PAGES" if "SC_AVPHYS_PAGES" in os.sysconf_names else "SC_PHYS_PAGES"
        page = os.sysconf("SC_PAGE_SIZE")
        return MemoryInfo(page * os.sysconf(free), page * os.sysconf("SC_PHYS_PAGES"))

    def synchronize(self) -> None:
        """Does nothing, since every launch and copy has ended when it returns."""

    def reset(self) -> None:
        """Does nothing, since memory is freed with its arrays."""


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.device: Device | None = None
        self.outer: list[Device | None] = []


_chosen = _Chosen()


@cache
def _devices() -> list[Device]:
    """The GPUs in use, or else the OpenCL devices, or else the CPU."""
    names = _native.devices()
    found = [name for name in names if name.startswith(("cuda", "hip"))]
    found = found or [name for name in names if name.startswith("opencl")] or ["cpu"]
    return [Device(number, place) for number, place in enumerate(found)]


@cache
def _default_device() -> Device:
    """The first, or in a job the first that is this rank's own."""
    first = _devices()[0]
    own = _native.full_device_name(first._place.partition(":")[0])
    return next((device for device in _devices() if device._place == own), first)


class _Gpus(Sequence[Device]):
    """Looks for devices only when it is used."""

    def __len__(self) -> int:
        return len(_devices())

    def __getitem__(self, index: Any) -> Any:
        return _devices()[index]

    def __iter__(self) -> Iterator[Device]:
        return iter(_devices())

    def __repr__(self) -> str:
        return ", ".join(map(repr, self))

    @property
    def lst(self) -> list[Device]:
        return list(self)

    @property
    def current(self) -> Device:
        return get_current_device()


gpus = _Gpus()


def get_current_device() -> Device:
    """The device that this thread's kernels run on."""
    return _chosen.device or _default_device()


def list_devices() -> Sequence[Device]:
    """The devices that `select_device` counts."""
    return gpus


def select_device(device_id: int) -> Device:
    """Run this thread's kernels on the device with this number."""
    if device_id not in range(len(gpus)):
        raise ArgumentError(f"there is no device {device_id!r}, only {gpus}")
    _chosen.device = _devices()[device_id]
    return _chosen.device


def current_context(devnum: int | None = None) -> Context:
    """The context of the current device, or of the one with this number."""
    return Context(get_current_device() if devnum is None else gpus[devnum])


def close() -> None:
    """Forget the devices, so that the next use follows `anabranch.configure`."""
    _devices.cache_clear()
    _default_device.cache_clear()
    _chosen.device = None


def detect() -> bool:
    """Print the devices. There is always one."""
    for device in gpus:
        print(f"id {device.id}: {device.name} ({device._place})")
    return True


def is_available() -> bool:
    """Always true, since the CPU will do."""
    return True


def is_bfloat16_supported() -> bool:
    """Always false."""
    return False


def cuda_error() -> None:
    """There is never an error in starting, since the CPU will do."""


def require_context(function: Callable[..., T]) -> Callable[..., T]:
    """The function itself, since there is always a context."""
    return function


def no_setting(*_: Any) -> AbstractContextManager[None]:
    """A block with no effect, since there is nothing to pin, hold back or profile."""
    return nullcontext()


os.register_at_fork(after_in_child=close)
