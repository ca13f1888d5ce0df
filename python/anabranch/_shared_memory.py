"""A GPU's memory that another library also has, and its mirror on the host."""

import mmap
import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from . import _native

_ALIGNMENT = 16
# A GPU may have more memory than its host, so a larger mirror is only address space at first.
_LARGE_BYTES = 64 << 20
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class _Bytes:
    def __init__(self, address: int, count: int, owner: object) -> None:
        self._owner = owner
        layout = {"shape": (count,), "typestr": "|u1", "version": 3}
        self.__array_interface__ = layout | {"data": (address, False)}


class _Addresses(np.ndarray[Any, Any]):
    """An array at a GPU's addresses, for NumPy to find overlaps with. Never use its elements."""

    def __repr__(self) -> str:
        return f"<addresses of an array of {self.dtype}, shape {self.shape}>"

    __str__ = __repr__


def bytes_at(address: int, count: int, owner: object) -> NDArray[np.uint8]:
    """Memory that `owner` keeps allocated."""
    return np.asarray(_Bytes(address, count, owner))


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """All from its lowest byte to its highest."""
    low, high = byte_bounds(array)
    return bytes_at(low, high - low, array)


def new_mirror(address: int, count: int) -> NDArray[np.uint8]:
    """Room that is aligned as `address` is. Its pages take memory only once they are used."""
    size, flags = count + _ALIGNMENT, mmap.MAP_PRIVATE | _NO_RESERVE
    if count < _LARGE_BYTES:
        room = np.empty(size, np.uint8)
    else:
        room = np.frombuffer(mmap.mmap(-1, size, flags), np.uint8)
    return room[(address - room.ctypes.data) % _ALIGNMENT :][:count]


class SharedMemory:
    """Its arrays are views of `mirror`, which holds their values only after a copy."""

    def __init__(
        self, native: _native.GpuMemory, mirror: NDArray[np.uint8], *, is_foreign: bool
    ) -> None:
        self.native, self.mirror, self.is_foreign = native, mirror, is_foreign
        self.gpu, self._start = native.gpu, mirror.ctypes.data
        # Only a producer that has just handed it over has said which stream to follow.
        self.is_followed = False

    def first(self, view: NDArray[Any]) -> int:
        """The bytes before the first element of `view`."""
        return int(view.ctypes.data - self._start)

    def address(self, view: NDArray[Any]) -> int:
        """That of the first element of `view` on the GPU."""
        return self.native.address + self.first(view) if view.size else 0

    def addresses(self, view: NDArray[Any]) -> NDArray[Any]:
        """What tells whether `view` overlaps arrays that came by other ways."""
        there = bytes_at(self.native.address, len(self.mirror), None).view(_Addresses)
        made = _Addresses(view.shape, view.dtype, there, self.first(view), view.strides)
        made.flags.writeable = view.flags.writeable
        return made

    def wait(self) -> None:
        """Let the other library finish its work on it."""
        if not self.is_followed:
            self.gpu.wait_for_all()

    def download(self, view: NDArray[Any]) -> None:
        """Give `view` the values on the GPU."""
        if view.size:
            self.wait()
            self.native.download(self._as_bytes(view), self.first(view))

    def upload(self, view: NDArray[Any]) -> None:
        """Give the GPU the values in `view`."""
        if view.size:
            self.wait()
            self.native.upload(self._as_bytes(view), self.first(view))

    def _as_bytes(self, view: NDArray[Any]) -> NDArray[np.uint8]:
        shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
        made = np.ndarray(shape, np.uint8, self.mirror, self.first(view), strides)
        made.flags.writeable = False
        return made
