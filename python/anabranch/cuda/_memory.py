"""Where the elements of device arrays are.

Each array is a view of host memory. On the CPU that is all. On another device, the views that
kernels were last given stay there, and come back when the host or an overlapping view needs them.
Memory that another library also has stays on its GPU, and the host's is only a mirror.
"""

import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from numpy.typing import NDArray

from .._device_array import DeviceArray
from .._errors import ArgumentError, KernelError
from .._native import Gpu, Launch
from .._overlap import is_same_view, overlap
from .._shared_memory import SharedMemory, bytes_of
from . import _missing

_MOST_RESIDENTS = 16

# Held while anything moves to or from a device, since an array is in one flow at a time.
_transfers = threading.RLock()


class Memory:
    """The parts of one allocation whose current value may be on a device. No two overlap."""

    __slots__ = ("_whole", "residents", "shared")

    def __init__(self, whole: NDArray[Any], shared: SharedMemory | None = None) -> None:
        self._whole, self.shared = whole, shared
        self.residents: list[DeviceArray] = []

    def fetch(self, view: NDArray[Any], *, writes: bool) -> None:
        """Make the host's copy of `view` current. After a write it is the only one."""
        with _transfers:
            if self.shared:
                if writes:
                    raise ArgumentError(
                        "another library has this array, so it has to be used on its GPU, and "
                        "its fields have to be aligned"
                    )
                self.shared.download(view)
            for resident in [one for one in self.residents if overlap(one._view, view)]:
                resident._elements.fetch(resident._view)
                if writes:
                    self.residents.remove(resident)

    def store(self, view: NDArray[Any], values: Any) -> None:
        """Assign to all of `view`."""
        with _transfers:
            if not self.shared:
                self.fetch(view, writes=True)
            view[...] = values
            if self.shared:
                self.shared.upload(view)

    def share(self, gpu: Gpu) -> SharedMemory | None:
        """Keep all of it on `gpu` from now on. It is not moved if a kernel has left it there."""
        with _transfers:
            if self.shared is None and self._whole.size:
                span = bytes_of(self._whole)
                views = (one for one in self.residents if one._view.flags.forc)
                whole = next((one for one in views if one._view.nbytes == span.size), None)
                if whole is None:
                    self.fetch(span, writes=True)
                    whole = DeviceArray(span, None)
                whole._elements.fix(gpu)
                self.shared, self.residents = whole._elements.memory, []
            return self.shared

    def for_launch(self, view: NDArray[Any]) -> NDArray[Any] | DeviceArray:
        """What the launch that this thread is making takes for `view`."""
        if self.shared:
            return DeviceArray._of(view, self.shared) if view.size else view
        if (taken := _launching.taken) is None or not view.size:
            self.fetch(view, writes=True)
            return view
        others = (other for memory, other in taken if memory is self)
        if any(overlap(other, view) and not is_same_view(other, view) for other in others):
            raise _Overlap
        taken.append((self, view))
        for known in self.residents:
            if is_same_view(known._view, view):
                return known
        self.fetch(view, writes=True)
        self.residents.append(DeviceArray(view, None))
        return self.residents[-1]

    def trim(self) -> None:
        """Keep the search for overlaps short. No launch may be using the residents."""
        while len(self.residents) > _MOST_RESIDENTS:
            self.fetch(self.residents[0]._view, writes=True)


class MappedMemory(Memory):
    """The host may use it at any time, so it is copied for each launch."""

    __slots__ = ()

    def share(self, gpu: Gpu) -> NoReturn:
        _missing.refuse("__cuda_array_interface__")

    def for_launch(self, view: NDArray[Any]) -> NDArray[Any]:
        return view


class _Overlap(Exception):
    """Two different views in one launch share an element, so both cannot stay on the device."""


class _Launching(threading.local):
    taken: list[tuple[Memory, NDArray[Any]]] | None = None
    """The arrays that the launch on a device which this thread is making has read so far."""


_launching = _Launching()


def run_on_device(launch: Launch, arguments: Sequence[Any]) -> None:
    """Launch on a device other than the CPU, and leave the device arrays there."""
    with _transfers:
        taken: list[tuple[Memory, NDArray[Any]]] = []
        outer, _launching.taken = _launching.taken, taken
        try:
            launch(*arguments)
        except _Overlap:
            _launching.taken = None
            launch(*arguments)
        except KernelError as error:
            # That a launch is a task, which this file submits, is no concern of the program's.
            if str(error).startswith(__file__):
                error.args = (str(error).partition(" failed: ")[2],)
            raise
        finally:
            _launching.taken = outer
            for memory, _ in taken:
                memory.trim()
