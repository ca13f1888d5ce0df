"""The functions that make device arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import integers
from .._device_array import DeviceArray, cannot_take
from .._errors import ArgumentError
from .._lazy import lent, phantom
from .._protocols import take_interface
from ._arrays import Address, DeviceNDArray, as_dtype
from ._memory import MappedMemory, Memory


def to_device(
    obj: Any, stream: Any = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copy an array, or anything that NumPy makes one of, into a new device array or into `to`."""
    if to is not None:
        if copy:
            to.copy_to_device(obj)
        return to
    if not isinstance(obj, DeviceArray) and is_cuda_array(obj):
        return as_cuda_array(obj)
    if isinstance(obj, np.ma.MaskedArray):
        raise ArgumentError("a mask would be ignored: pass `.data` or `.filled()`")
    host = np.array(obj) if copy else np.zeros_like(phantom(obj), subok=False)
    if host.dtype.hasobject:
        raise ArgumentError("a device array holds numbers or records, not Python's objects")
    return DeviceNDArray(host, stream=stream)


def unwrapped(obj: Any) -> Any:
    """The device array that `obj` stands for, or else `obj`."""
    is_ready = type(obj) in (np.ndarray, DeviceArray)
    return obj if is_ready or not is_cuda_array(obj) else as_cuda_array(obj)


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", *_: Any, **__: Any
) -> NDArray[Any]:
    """A NumPy array of zeros."""
    made = np.zeros(integers(shape, "the length of an axis"), as_dtype(dtype), order)
    if strides is None or made.strides == tuple(np.atleast_1d(strides)):
        return made
    steps = integers(strides, "a stride")
    reach = sum(max(length - 1, 0) * step for length, step in zip(made.shape, steps, strict=True))
    return np.ndarray(made.shape, made.dtype, np.zeros(reach + made.itemsize, np.uint8), 0, steps)


def pinned_array_like(ary: Any, *_: Any, **__: Any) -> NDArray[Any]:
    """A NumPy array of zeros with the shape, the dtype and the order of `ary`."""
    return np.zeros_like(ary._host if isinstance(ary, DeviceNDArray) else phantom(ary), subok=False)


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", stream: Any = 0
) -> DeviceNDArray:
    """A device array of zeros."""
    return DeviceNDArray(pinned_array(shape, dtype, strides, order), stream=stream)


def device_array_like(ary: Any, stream: Any = 0) -> DeviceNDArray:
    """A device array of zeros with the shape, the dtype and the order of `ary`."""
    return DeviceNDArray(pinned_array_like(ary), stream=stream)


@contextmanager
def mapped(*arylist: NDArray[Any], stream: Any = 0) -> Iterator[Any]:
    """A block with a device array for each host array, which shares its elements."""
    arrays = [lent(array, "`cuda.mapped`") for array in arylist]
    made = [DeviceNDArray(array, MappedMemory(array), stream) for array in arrays]
    yield made[0] if len(made) == 1 else made


def is_cuda_array(obj: Any) -> bool:
    """Whether it is a device array, of this package or of a library for CUDA."""
    return isinstance(obj, DeviceNDArray) or hasattr(obj, "__cuda_array_interface__")


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """A device array that shares the elements of `obj`, and keeps that alive."""
    if not is_cuda_array(obj):
        raise ArgumentError(f"{type(obj).__name__} is no device array: use `cuda.to_device`")
    if isinstance(obj, DeviceNDArray):
        return obj
    return from_cuda_array_interface(obj.__cuda_array_interface__, obj)


def from_cuda_array_interface(
    desc: dict[str, Any], owner: Any = None, sync: bool = True
) -> DeviceNDArray:
    """The device array that `desc` describes. It keeps `owner` alive.

    Each use of another library's array waits for the work on its GPU, whatever `sync` is.
    """
    address = next(iter(desc.get("data") or ()), None) if isinstance(desc, dict) else None
    if isinstance(address, Address) and (own := address.array_of(desc)) is not None:
        return own
    try:
        view, shared = take_interface(desc, owner)
    except ArgumentError as why:
        raise cannot_take(desc if owner is None else owner, why) from None
    if shared:
        shared.is_followed = False
    return DeviceNDArray(view, Memory(view, shared))
