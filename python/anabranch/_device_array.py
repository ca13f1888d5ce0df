"""Arrays that stay on devices."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _protocols
from ._errors import ArgumentError, Error
from ._protocols import HOST, Taken, gpu_called
from ._shared_memory import SharedMemory, bytes_of

if TYPE_CHECKING:
    from ._flow import Flow


class Elements:
    """Where the values of an array and its views are.

    With a `residence`, the runtime moves them as it likes. Once another library has them they stay
    in one place: in a GPU's `memory`, or else in `whole`.
    """

    def __init__(
        self,
        whole: NDArray[Any],
        residence: _native.Residence | None = None,
        memory: SharedMemory | None = None,
    ) -> None:
        self.whole, self.residence, self.memory = whole, residence, memory
        self.flow: Flow | None = None
        self._fixing = threading.Lock()

    def require_free(self) -> None:
        if self.flow and not self.flow._core.has_ended:
            raise Error("this DeviceArray belongs to a flow that has not ended")

    def is_whole(self, view: NDArray[Any]) -> bool:
        return (view.shape, view.strides) == (self.whole.shape, self.whole.strides)

    def fetch(self, view: NDArray[Any]) -> NDArray[Any]:
        """Make `view` current on the host."""
        self.require_free()
        if self.memory:
            self.memory.download(view)
        elif self.residence:
            self.residence.bring_home()
        return view

    def store(self, view: NDArray[Any], values: NDArray[Any]) -> None:
        """Give `view` values of its own shape and dtype."""
        self.require_free()
        if not view.flags.writeable:
            raise ArgumentError("this DeviceArray is read-only")
        if self.residence:
            self.residence.bring_home(reads=not self.is_whole(view), writes=True)
        view[...] = values
        if self.memory:
            self.memory.upload(view)

    def fix(self, gpu: _native.Gpu | None) -> None:
        """From now on keep them on `gpu`, or else on the host, unless they have a place already."""
        with self._fixing:
            if not (self.residence and self.whole.size):
                return
            self.require_free()
            memory = None
            if gpu:
                native = gpu.take(self.residence, self.whole)
                memory = SharedMemory(native, bytes_of(self.whole), is_foreign=False)
            else:
                self.residence.bring_home(writes=True)
            self.memory, self.residence = memory, None


class DeviceArray:
    """An array that stays wherever its last kernel left it. `to_device` makes one.

    Kernels take it directly, and so does `Flow.data`. Other libraries take it in place, through
    DLPack or `__cuda_array_interface__`.
    """

    def __init__(
        self, array: NDArray[Any], device: str | None, elements: Elements | None = None
    ) -> None:
        self._view, self.device = array, device
        self._elements = elements or Elements(array, _native.Residence())
        self.shape, self.dtype = array.shape, array.dtype
        self.size, self.ndim = array.size, array.ndim

    @classmethod
    def _of(cls, view: NDArray[Any], memory: SharedMemory | None) -> "DeviceArray":
        """One that another library also has."""
        return cls(view, memory.gpu.name if memory else None, Elements(view, memory=memory))

    def _with_view(self, view: NDArray[Any]) -> "DeviceArray":
        return DeviceArray(view, self.device, self._elements)

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}, shape {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.copy_to_host(), self.device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a DeviceArray becomes a NumPy array only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def __bool__(self) -> bool:
        """That of its element if it has just one, and otherwise true."""
        return self.size != 1 or bool(self.copy_to_host())

    def __len__(self) -> int:
        return len(self._view)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim < 2:
            return iter(self.copy_to_host())
        return map(self._with_view, self._view)

    def __getitem__(self, index: Any) -> Any:
        """An element, or a view. Arrays as indices give a NumPy array, which is a copy."""
        if (view := self._part(index)) is None:
            return self.copy_to_host()[index]
        return self._with_view(view) if view.ndim else self._elements.fetch(view)[()]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        values = on_host(value, self.dtype)
        if (view := self._part(index)) is None:
            view, changed = self._view, self.copy_to_host()
            changed[index] = values
            values = changed
        while values.ndim > view.ndim and len(values) == 1:
            values = values[0, ...]
        self._elements.store(view, np.broadcast_to(values, view.shape))

    def _part(self, index: Any) -> NDArray[Any] | None:
        """`None` if the index gives no view."""
        each = index if isinstance(index, tuple) else (index,)
        # `==` compares identities, so `a[a != 3] = 0` would silently set every element.
        if any(isinstance(one, bool) for one in each):
            raise ArgumentError(
                "an index is a plain `bool`: a DeviceArray has no `==` or `!=` of its elements, "
                "so compare its `copy_to_host()`"
            )
        if not all(map(_is_basic, each)):
            return None
        part: NDArray[Any] = self._view[each if ... in each else (*each, ...)]
        return part

    def copy_to_host(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. The devices keep theirs."""
        return self._elements.fetch(self._view).copy()

    def copy_to_device(self, array: ArrayLike) -> None:
        """Give it the values of an array of the same shape and dtype, wherever that is."""
        values = on_host(array, None if hasattr(array, "dtype") else self.dtype)
        if (values.shape, values.dtype) != (self.shape, self.dtype):
            found = f"an array of {values.dtype}, shape {values.shape}"
            raise ArgumentError(f"cannot copy {found}, into {self!r}")
        self._elements.store(self._view, values)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Its `device` if that is a CUDA or HIP GPU, and otherwise the host."""
        return _protocols.dlpack_device(gpu_called(self.device))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Give it to another library. No work on it is queued by then, so any stream can use it."""
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if wanted not in (own, HOST):
            raise BufferError(f"{self!r} is on DLPack's device {own}, and cannot go to {wanted}")
        if stream not in (None, -1) and (
            wanted == HOST or not isinstance(stream, int) or stream < 0
        ):
            raise ArgumentError(f"{stream!r} is no stream of DLPack's device {wanted}")
        must_copy = wanted != own or (self.device or "").startswith("opencl")
        if must_copy and copy is False:
            raise BufferError(f"{self!r} is on {self.device}, so the host can only have a copy")
        given, is_copy = self, bool(must_copy or copy)
        if is_copy:
            given = DeviceArray(self.copy_to_host(), None if wanted == HOST else self.device)
        return _protocols.give_capsule(given._give(), wanted, max_version, is_copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Only an array whose `device` is a CUDA or HIP GPU has it."""
        if gpu_called(self.device) is None:
            raise AttributeError(
                f"{self!r} has no `__cuda_array_interface__`, since its device is {self.device}: "
                'make it with `to_device(array, "cuda")`'
            )
        view, memory = self._give()
        return _protocols.give_interface(view, memory.address(view) if memory else 0)

    def _give(self) -> Taken:
        self._elements.require_free()
        self._elements.fix(gpu_called(self.device))
        if memory := self._elements.memory:
            memory.wait()
        return Taken(self._view, memory)

    def _settle(self, flow: "Flow | None" = None) -> None:
        """Before a flow takes it. A residence knows only the whole, so a view needs more."""
        elements = self._elements
        if flow is None or elements.flow is not flow:
            elements.require_free()
            if self.size and not elements.is_whole(self._view) and (gpu := gpu_called(self.device)):
                elements.fix(gpu)

    def _addresses(self) -> NDArray[Any]:
        """Only for finding overlaps."""
        memory = self._elements.memory
        return memory.addresses(self._view) if memory and self.size else self._view

    def _register(self, flow: "Flow", name: str) -> _native.Datum:
        view, elements = self._view, self._elements
        residence, shared = elements.residence, None
        if elements.memory and view.size:
            elements.memory.wait()
            shared = elements.memory.native, elements.memory.first(view)
        elif residence and not elements.is_whole(view):
            if view.size:
                residence.bring_home(writes=view.flags.writeable)
            residence = None
        datum = flow._core.register(view, name, residence=residence, shared=shared)
        elements.flow = flow
        return datum


def _in_place(value: Any) -> NDArray[Any] | DeviceArray | None:
    if (taken := _protocols.take(value)) is None:
        return None
    _protocols.require_numbers(taken.view)
    return DeviceArray._of(*taken) if taken.memory else taken.view


def shared_or_copied(
    value: Any, share: Callable[[Any], NDArray[Any] | DeviceArray | None] = _in_place
) -> NDArray[Any] | DeviceArray | None:
    """Another library's array, for one use. `_protocols.take` says what is raised.

    If it cannot be shared, or its GPU is not in use, what NumPy makes of it serves.
    """
    try:
        shared = share(value)
    except ArgumentError:
        if (array := _converted_if_possible(value)) is None:
            raise
        return array
    home = shared.device if isinstance(shared, DeviceArray) else None
    is_usable = home is None or home in _native.devices()
    return shared if is_usable or (array := _converted_if_possible(value)) is None else array


def as_argument(value: Any) -> NDArray[Any] | None:
    """What NumPy makes of it. Only a buffer is sure to be no copy, so the rest are read-only."""
    array = _protocols.converted(value)
    if array is not None and (hasattr(value, "__array__") or hasattr(value, "__array_interface__")):
        array = array.view()
        array.flags.writeable = False
    return array


def _converted_if_possible(value: Any) -> NDArray[Any] | None:
    # CuPy and PyTorch refuse to copy from a GPU unasked.
    with suppress(Exception):
        return as_argument(value)
    return None


def cannot_take(value: Any, why: object) -> ArgumentError:
    return ArgumentError(f"this `{type(value).__name__}` cannot be used in place: {why}")


def from_dlpack(array: Any, /) -> DeviceArray:
    """Use in place another library's array, which has DLPack or `__cuda_array_interface__`."""
    if isinstance(array, DeviceArray):
        return array
    try:
        is_numpys = isinstance(array, np.ndarray) and not isinstance(array, np.ma.MaskedArray)
        taken = Taken(array.view(np.ndarray), None) if is_numpys else None
        if (taken := taken or _protocols.take(array, is_required=True)) is None:
            raise ArgumentError("it has neither DLPack nor `__cuda_array_interface__`")
        _protocols.require_numbers(taken.view)
    except ArgumentError as why:
        raise cannot_take(array, why) from why.__cause__
    if taken.memory:
        # Its producer may queue more work at any time from now on.
        taken.memory.is_followed = False
    return DeviceArray._of(*taken)


def for_numpy(value: Any) -> Any:
    """`value`, or what stands for it if its library may refuse to copy from its GPU unasked."""
    is_foreign = not isinstance(value, DeviceArray) and _protocols.is_on_gpu(value)
    return shared_or_copied(value, from_dlpack) if is_foreign else value


def on_host(value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """As `np.asarray`, but also for another library's array on a GPU."""
    return np.asarray(for_numpy(value), dtype)


def _is_basic(index: Any) -> bool:
    return index is None or index is ... or isinstance(index, int | np.integer | slice)


def _restore(array: NDArray[Any], device: str | None) -> DeviceArray:
    """The process that loads it may lack its device."""
    is_here = device is not None and _native.full_device_name(device) in _native.devices()
    # Pickle can load an array into memory that is read-only, or that the program still has.
    return DeviceArray(np.require(array, requirements=["C", "O", "W"]), device if is_here else None)
