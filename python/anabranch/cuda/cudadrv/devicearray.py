"""The class of device arrays."""

from typing import Any

from .. import _missing
from .._allocation import device_array_like as from_array_like
from .._allocation import is_cuda_array as is_cuda_ndarray
from .._allocation import to_device
from .._arrays import DeviceNDArray

DeviceNDArrayBase = DeviceRecord = DeviceNDArray


def auto_device(obj: Any, stream: Any = 0, copy: bool = True) -> tuple[DeviceNDArray, bool]:
    """`obj` as a device array, and whether that is a new one."""
    made = to_device(obj, stream, copy)
    return made, made is not obj


__all__ = [
    "DeviceNDArray",
    "DeviceNDArrayBase",
    "DeviceRecord",
    "auto_device",
    "from_array_like",
    "is_cuda_ndarray",
]


def __getattr__(name: str) -> Any:
    _missing.refuse(f"cudadrv.devicearray.{name}")
