"""Marks that say which way a host array is copied for a launch."""

from typing import Any

import numpy as np

from .._lazy import LazyArray
from ._arrays import DeviceNDArray

__all__ = ["In", "InOut", "Out", "wrap_arg"]


class InOut:
    """Marks a host array that is copied both ways, as any is."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _as_array(self) -> Any:
        return self.value._as_array() if isinstance(self.value, DeviceNDArray) else self.value


class In(InOut):
    """Marks a host array whose changes by a kernel are not copied back."""

    def _as_array(self) -> Any:
        is_on_host = isinstance(self.value, (np.ndarray, np.void, LazyArray))
        return self.value.copy() if is_on_host else super()._as_array()


Out = InOut


def wrap_arg(value: Any, default: type[InOut] = InOut) -> InOut:
    """`value` with the mark `default`, unless it has one."""
    return value if isinstance(value, InOut) else default(value)
