"""DLPack and the CUDA Array Interface: taking other libraries' arrays, and describing ours."""

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import ArgumentError, Error
from ._shared_memory import SharedMemory, bytes_at, new_mirror

HOST = (1, 0)
# DLPack's types of device. Pinned memory counts as the host's, and managed memory as its GPU's.
_ON_HOST = (1, 3, 11)
_GPU_KINDS = {2: "cuda", 10: "hip", 13: "cuda"}
_GPU_TYPES = {"cuda": 2, "hip": 10}
_READ_ONLY, _IS_COPIED = 1, 2
_VERSION = (1, 0)
_LEGACY_STREAM = 1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES = {
    (_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in map(np.dtype, "?bhilBHILefdFD")
}


class Description(NamedTuple):
    """A DLPack tensor."""

    address: int
    device: tuple[int, int]
    element: tuple[int, int, int]
    """Its code, bits and lanes."""
    shape: Sequence[int]
    strides: Sequence[int] | None
    flags: int


class Taken(NamedTuple):
    """Another library's array."""

    view: NDArray[Any]
    """The array itself if it is on the host or is empty, and otherwise its mirror."""
    memory: SharedMemory | None


def has_hook(value: Any, name: str) -> bool:
    """Unlike `hasattr`, this runs none of the program's code."""
    return hasattr(type(value), name) or name in getattr(value, "__dict__", ())


def _dlpack_device(value: Any) -> tuple[int, int] | None:
    if isinstance(value, np.ndarray | np.generic | type) or not has_hook(value, "__dlpack__"):
        return None
    # JAX, for one, refuses if an array is spread over several devices.
    with suppress(Exception):
        kind, number = value.__dlpack_device__()
        return int(kind), int(number or 0)
    return None


def _interface(value: Any) -> Any:
    is_offered = has_hook(value, "__cuda_array_interface__") and not isinstance(value, type)
    return getattr(value, "__cuda_array_interface__", None) if is_offered else None


def is_on_gpu(value: Any) -> bool:
    """Whether it offers an array in a GPU's memory. `anabranch.cuda` has ways of its own."""
    if device := _dlpack_device(value):
        return device[0] in _GPU_KINDS
    return not has_hook(value, "_as_array") and _interface(value) is not None


def converted(value: Any) -> NDArray[Any] | None:
    """What `__array__`, `__array_interface__` or the buffer protocol gives, if it has one."""
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        array: NDArray[Any] = np.asanyarray(value)
        return array
    with suppress(TypeError):
        return np.asarray(memoryview(value))
    return None


def _require_resolved(value: Any) -> None:
    """PyTorch conjugates and negates lazily, and neither protocol can say so."""
    for name, what in ("conj", "conjugated"), ("neg", "negated"):
        is_lazy = getattr(value, f"is_{name}") if has_hook(value, f"is_{name}") else None
        if callable(is_lazy) and is_lazy():
            raise ArgumentError(f"it is {what} lazily: pass what its `resolve_{name}()` gives")


def take(value: Any, *, is_required: bool = False) -> Taken | None:
    """The array that `value` offers, if any. Our GPU's streams then follow its producer's.

    An array on the host that cannot be had counts as none, unless it `is_required`. The message of
    an `ArgumentError` is only the reason.
    """
    if device := _dlpack_device(value):
        _require_resolved(value)
    try:
        if device:
            return _take_tensor(value, device)
        return (
            None if (interface := _interface(value)) is None else take_interface(interface, value)
        )
    except Exception as error:
        if device and device[0] in _ON_HOST and not is_required:
            return None
        elif isinstance(error, Error):
            raise
        # PyTorch gives DLPack only for its current GPU, and this for any.
        with suppress(Exception):
            if device and (interface := _interface(value)):
                return take_interface(interface, value)
        raise ArgumentError(f"it raised {type(error).__name__}: {error}") from error


def _take_tensor(value: Any, device: tuple[int, int]) -> Taken:
    gpu, asked = None, {}
    if device[0] in _GPU_KINDS:
        gpu = _native.Gpu.find(_GPU_KINDS[device[0]], device[1], by_driver=True)
        asked["stream"] = gpu.stream()
    elif device[0] not in _ON_HOST:
        raise ArgumentError(
            f"its device has DLPack's type {device[0]}, and only the memory of the host, CUDA and "
            "ROCm is shared: copy it to the host"
        )
    try:
        capsule = value.__dlpack__(**asked, max_version=_VERSION)
    except TypeError:
        capsule = value.__dlpack__(**asked)
    if gpu:
        gpu.follow_own_stream()
    # A producer may accept `max_version` and still give a legacy capsule.
    is_legacy = "dltensor_versioned" not in repr(capsule)
    tensor = _native.Tensor(capsule)
    address, found, element, shape, steps, flags = tensor.describe()
    if found != device and (gpu or found[0] not in _ON_HOST):
        raise ArgumentError(f"it names the device {device}, and its tensor names {found}")
    if (dtype := _DTYPES.get(element)) is None:
        what = "bfloat16" if element == (4, 16, 1) else f"DLPack's code, bits and lanes {element}"
        raise ArgumentError(f"its elements have a type that kernels lack, {what}")
    strides = None if steps is None else [step * dtype.itemsize for step in steps]
    # What is written to a copy would be lost.
    is_writable = not (flags & (_READ_ONLY | _IS_COPIED) or _says_read_only(value))
    if is_legacy and is_writable:
        is_writable = _shows_writable(value, gpu, address)
    taken = _take(gpu, address, _Layout.of(dtype, shape, strides), is_writable, tensor)
    if taken.memory:
        taken.memory.is_followed = True
    return taken


def _says_read_only(value: Any) -> bool:
    """JAX's arrays must never be written, whatever their capsules say."""
    with suppress(Exception):
        if interface := _interface(value):
            return bool(interface["data"][1])
        with memoryview(value) as buffer:
            return buffer.readonly
    return False


def _shows_writable(value: Any, gpu: _native.Gpu | None, address: int) -> bool:
    """A legacy capsule cannot say that an array is immutable, so another protocol must vouch."""
    with suppress(Exception):
        if gpu:
            return not _interface(value)["data"][1]
        array = converted(value)
        # That a copy can be written says nothing of the original.
        return array is None or (array.flags.writeable and array.ctypes.data == address)
    return False


def take_interface(interface: Mapping[str, Any], owner: object) -> Taken:
    """The array of a `__cuda_array_interface__`, which `owner` keeps allocated."""
    _require_resolved(owner)
    try:
        (given, is_read_only), version = interface["data"], interface.get("version", 0)
        address, dtype = operator.index(given or 0), np.dtype(interface["typestr"])
        if dtype.kind == "V" and "descr" in interface:
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
        layout = _Layout.of(dtype, interface["shape"], interface.get("strides"))
        stream = interface.get("stream")
        is_valid = 0 <= address < 2**64 and (stream is None or 0 <= operator.index(stream) < 2**64)
        has_streams = version >= 3
    except Error:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ArgumentError(f"its `__cuda_array_interface__` is malformed: {error!r}") from None
    if not is_valid:
        raise ArgumentError("its `__cuda_array_interface__` has no valid address or stream")
    if interface.get("mask") is not None:
        raise ArgumentError("it has a mask, which would be ignored")
    if stream == 0:
        raise ArgumentError("its stream is 0, which the CUDA Array Interface forbids: give 1 or 2")
    gpu = None
    if 0 not in layout.shape and (gpu := _native.Gpu.holding(address)) is None:
        raise ArgumentError(f"its address, {address:#x}, is in no GPU's memory")
    taken = _take(gpu, address, layout, not is_read_only, (owner, given))
    if taken.memory:
        # Numba names no stream for the work that it has queued on the default one.
        taken.memory.gpu.follow_stream(_LEGACY_STREAM if stream is None else stream)
        # Earlier versions, of which PyTorch gives one, do not say where work may be queued.
        taken.memory.is_followed = has_streams
    return taken


class _Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""

    @classmethod
    def of(cls, dtype: np.dtype[Any], lengths: Any, given: Any) -> "_Layout":
        """Without strides it is in row-major order."""
        shape = tuple(map(operator.index, lengths))
        packed = tuple(dtype.itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))
        strides = packed if given is None else tuple(map(operator.index, given))
        is_huge = math.prod(length or 1 for length in shape) * dtype.itemsize >= 2**63
        if len(strides) != len(shape) or min(shape, default=0) < 0 or is_huge:
            raise ArgumentError(f"no array has the shape {shape} and the strides {strides}")
        if dtype.hasobject or not dtype.isnative or not dtype.itemsize:
            raise ArgumentError(f"its elements have a type that kernels lack, {dtype}")
        # Libraries give an axis of length 1 any stride.
        each = zip(shape, strides, packed, strict=True)
        return cls(dtype, shape, tuple(own if n > 1 else usual for n, own, usual in each))

    def reaches(self) -> list[int]:
        """The bytes from the first element to the last along each axis."""
        return [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]

    def may_repeat(self) -> bool:
        """It cannot if each axis steps over all of those with shorter steps."""
        covered = 0
        for step, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and step <= covered:
                return True
            covered += step * (length - 1)
        return False


def _take(
    gpu: _native.Gpu | None, address: int, layout: _Layout, is_writable: bool, owner: object
) -> Taken:
    dtype, shape, strides = layout
    if 0 in shape:
        return Taken(np.empty(shape, dtype), None)
    unit = dtype.alignment if dtype.kind == "V" else dtype.itemsize
    if address % dtype.alignment or any(step % unit for step in strides):
        raise ArgumentError(
            f"it is not aligned to whole elements of {dtype}, with the address {address:#x} and "
            f"the strides {strides}: pass a copy"
        )
    before = -sum(reach for reach in layout.reaches() if reach < 0)
    low, count = address - before, sum(map(abs, layout.reaches())) + dtype.itemsize
    if not 0 < low < low + count < 2**63:
        raise ArgumentError(f"no array has the address {address:#x} and the strides {strides}")
    memory = None
    if gpu:
        if (native := gpu.wrap(low, count, owner)) is None:
            raise ArgumentError(f"its {count} bytes from {low:#x} are not in {gpu.name}'s memory")
        memory = SharedMemory(native, new_mirror(low, count), is_foreign=True)
    room = memory.mirror if memory else bytes_at(low, count, owner)
    view = np.ndarray(shape, dtype, room, before, strides)
    view.flags.writeable = is_writable and not layout.may_repeat()
    return Taken(view, memory)


def require_numbers(view: NDArray[Any]) -> None:
    """The CUDA Array Interface, and NumPy, also have records and other types."""
    if view.dtype not in _DTYPES.values() or not view.flags.aligned:
        raise ArgumentError(f"its elements, of {view.dtype}, are no aligned numbers of a kernel's")


def gpu_called(device: str | None) -> _native.Gpu | None:
    """The device with this name, if other libraries can use its memory."""
    if device is None or device.partition(":")[0] not in _GPU_TYPES:
        return None
    kind, _, number = _native.full_device_name(device).partition(":")
    return _native.Gpu.find(kind, int(number), by_driver=False)


def dlpack_device(gpu: _native.Gpu | None) -> tuple[int, int]:
    """What DLPack calls a GPU, or else the host."""
    return (_GPU_TYPES[gpu.name.partition(":")[0]], gpu.ordinal) if gpu else HOST


def give_capsule(taken: Taken, device: tuple[int, int], max_version: Any, is_copy: bool) -> Any:
    """A capsule that keeps the array alive."""
    view, memory = taken
    is_versioned = max_version is not None and max_version[0] >= _VERSION[0]
    if not (is_versioned or view.flags.writeable):
        raise BufferError("the array is read-only, which DLPack can only say from version 1 on")
    address = memory.address(view) if memory else view.ctypes.data if view.size else 0
    element = _CODES[view.dtype.kind], 8 * view.itemsize, 1
    steps = [stride // view.itemsize for stride in view.strides]
    flags = _READ_ONLY * (not view.flags.writeable) | _IS_COPIED * is_copy
    described = Description(address, device, element, view.shape, steps, flags)
    return _native.dlpack_capsule(taken, described, is_versioned)


def give_interface(view: NDArray[Any], address: int) -> dict[str, Any]:
    """For an array on which no work is queued."""
    own = view.__array_interface__
    layout = {key: own[key] for key in ("shape", "strides", "typestr", "descr")}
    return layout | {"data": (address, not view.flags.writeable), "stream": None, "version": 3}
