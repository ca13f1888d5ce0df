"""The classes of devices, streams and events, and the error of a launch."""

from typing import Any

from ..._errors import KernelError as CudaAPIError
from .. import _missing
from .._devices import Context, Device
from .._streams import Event, Stream

__all__ = ["Context", "CudaAPIError", "Device", "Event", "Stream"]


def __getattr__(name: str) -> Any:
    _missing.refuse(f"cudadrv.driver.{name}")
