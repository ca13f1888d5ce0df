"""What a library variant receives. All of it is valid only until the variant returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class DeviceStream:
    """The stream of a device that a library variant queues its work on."""

    device: str
    """Its name, such as `cuda:0`."""
    handle: int
    """The `CUstream`, `hipStream_t` or in-order `cl_command_queue`."""


@dataclass(frozen=True)
class DeviceView:
    """An array in a device's memory. A part of one may have gaps, which belong to other tasks."""

    _stream: DeviceStream
    pointer: int
    """In CUDA and HIP, the address of its first element. In OpenCL, the `cl_mem` that holds it."""
    offset: int
    """In OpenCL, how many bytes of the `cl_mem` come before its first element. Elsewhere, 0."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes. None is negative."""
    dtype: np.dtype[Any]
    writable: bool

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._stream.device.startswith("opencl"):
            raise AttributeError("an array of OpenCL has no `__cuda_array_interface__`")
        return {
            "version": 3,
            # PyTorch refuses an array that says it is read-only.
            "data": (self.pointer if all(self.shape) else 0, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            # The variant works on the stream that the array is ready on. Naming that stream would
            # only make some libraries wait for it.
            "stream": None,
        }
