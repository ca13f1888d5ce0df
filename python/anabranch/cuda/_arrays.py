"""Device arrays, which are views of a `Memory`."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._device_array import DeviceArray, on_host
from .._errors import ArgumentError
from .._lazy import LazyArray
from .._protocols import give_interface, gpu_called
from .._types import as_number_type
from . import _devices, _missing
from ._memory import Memory


class Address(int):
    """That of a device array's first element. It leads back to the array, and keeps it alive."""

    array: "DeviceNDArray"

    def array_of(self, interface: dict[str, Any]) -> "DeviceNDArray | None":
        """The array, if `interface` is still its own."""
        return self.array if interface == self.array.__cuda_array_interface__ else None


class DeviceNDArray(_missing.Partial):
    """An array that stays on the device between launches. `to_device` makes one."""

    __slots__ = ("__weakref__", "_host", "_memory", "_sort", "stream")

    def __init__(self, host: NDArray[Any], memory: Memory | None = None, stream: Any = 0) -> None:
        self._host, self._memory, self.stream = host, memory or Memory(host), stream
        self._sort = host.dtype, host.ndim

    def __repr__(self) -> str:
        return f"<DeviceNDArray of {self.dtype}, shape {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceNDArray, (self.copy_to_host(),)

    def _view(self, host: NDArray[Any]) -> "DeviceNDArray":
        return DeviceNDArray(host, self._memory, self.stream)

    def _current(self, *, writes: bool = False) -> NDArray[Any]:
        if self._memory.residents or self._memory.shared:
            self._memory.fetch(self._host, writes=writes)
        return self._host

    def _as_array(self) -> NDArray[Any] | DeviceArray:
        """What a launch takes in its place, be it an argument, in a tuple or a global."""
        return self._memory.for_launch(self._host)

    def _as_records(self) -> NDArray[Any]:
        """The layout from which a launch takes each field, with `_view`."""
        return self._host

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """On a GPU it is for any library. Elsewhere it lets wrappers stand for the array."""
        memory = self._memory.shared
        if gpu := memory.gpu if memory else gpu_called(_devices.get_current_device()._place):
            if memory := self._memory.share(gpu):
                memory.wait()
            address = Address(memory.address(self._host) if memory else 0)
        elif any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
            # A library for CUDA would take the address for one in a GPU's memory.
            _missing.refuse("__cuda_array_interface__")
        else:
            address = Address(self._host.ctypes.data if self.size else 0)
        address.array = self
        return give_interface(self._host, address)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._host.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes between neighbours along each axis."""
        return self._host.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._host.dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._host.size

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._host.ndim

    @property
    def nbytes(self) -> int:
        """The size of all the elements."""
        return self._host.nbytes

    alloc_size = nbytes

    @property
    def flags(self) -> dict[str, bool]:
        """Whether it is "C_CONTIGUOUS" and "F_CONTIGUOUS"."""
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    def is_c_contiguous(self) -> bool:
        """Whether it has no gaps, with the last axis fastest."""
        return self._host.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        """Whether it has no gaps, with the first axis fastest."""
        return self._host.flags.f_contiguous

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a device array becomes a NumPy array only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def _part(self, index: Any) -> "DeviceNDArray":
        if isinstance(index, str):
            return self._view(self._host[index])
        indices = index if isinstance(index, tuple) else (index,)
        if any(np.ndim(one) or isinstance(one, bool | np.bool_) for one in indices):
            raise ArgumentError(
                "a device array takes integers and slices: index what `copy_to_host()` gives"
            )
        indices = tuple(
            one if one is None or _is_range(one) else one.__index__() for one in indices
        )
        return self._view(self._host[indices if ... in indices else (*indices, ...)])

    def __getitem__(self, index: Any) -> Any:
        part = self._part(index)
        return part if part.ndim or part.dtype.names else part._current()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        source = value._current() if isinstance(value, DeviceNDArray) else value
        self._memory.store(self._part(index)._host, source)

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        """`self[item]`."""
        return self[item]

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        """`self[key] = value`."""
        self[key] = value

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> NDArray[Any]:
        """Copy it into `ary`, or into a new array, and return that."""
        if ary is None:
            return self._current().copy(order="K")
        if not isinstance(ary, (np.ndarray, np.void, LazyArray)):
            raise ArgumentError(f"`copy_to_host` fills a NumPy array, not {type(ary).__name__}")
        target = np.asarray(ary)
        target[...] = _fitted(self._current(), target)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Give it the values of a host or device array of the same shape and dtype."""
        source = ary._current() if isinstance(ary, DeviceNDArray) else on_host(ary, None)
        self._memory.store(self._host, _fitted(source, self._host))

    def _same_memory(self, host: NDArray[Any], operation: str) -> "DeviceNDArray":
        if host.size and not np.may_share_memory(host, self._host):
            raise ArgumentError(
                f"`{operation}` would have to copy this view: use `cuda.to_device(np.array(view))`"
            )
        return self._view(host)

    def reshape(self, *newshape: Any, order: Any = "C") -> "DeviceNDArray":
        """A view with another shape."""
        return self._same_memory(self._host.reshape(*newshape, order=order), "reshape")

    def ravel(self, order: Any = "C", stream: Any = 0) -> "DeviceNDArray":
        """A view with one axis."""
        return self._same_memory(self._host.reshape(-1, order=order), "ravel")

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceNDArray":
        """A view without the axes of length 1."""
        return self._view(self._host.squeeze(axis))

    def view(self, dtype: Any) -> "DeviceNDArray":
        """A view of the same bytes as another type."""
        return self._view(self._host.view(as_dtype(dtype)))

    def transpose(self, axes: Any = None) -> "DeviceNDArray":
        """A contiguous copy with its axes in the reverse order, or in that of `axes`."""
        return DeviceNDArray(self._current().transpose(axes).copy(), stream=self.stream)

    T = property(transpose)

    def split(self, section: int, stream: Any = 0) -> Iterator["DeviceNDArray"]:
        """Views of `section` rows each. The last may be shorter."""
        return (self[start : start + section] for start in range(0, len(self), section))

    def bind(self, stream: Any = 0) -> "DeviceNDArray":
        """A view whose `stream` is this one."""
        return DeviceNDArray(self._host, self._memory, stream)


def _is_range(index: Any) -> bool:
    if not (index is ... or isinstance(index, slice) or hasattr(index, "__index__")):
        raise ArgumentError(f"a device array takes integers and slices, not {index!r}")
    return not hasattr(index, "__index__")


def _fitted(source: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    if target.dtype != source.dtype or target.squeeze().shape != source.squeeze().shape:
        raise ArgumentError(
            f"cannot copy an array of {source.dtype} with the shape {source.shape} into one of "
            f"{target.dtype} with the shape {target.shape}"
        )
    return source.reshape(target.shape)


def as_dtype(given: Any) -> np.dtype[Any]:
    return as_number_type(np.float64 if given is None else given).dtype
