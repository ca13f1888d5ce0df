"""Arrays that stay on devices, and launches on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._errors import ArgumentError
from ._flow import flow
from ._handles import DeviceArray


def to_device(array: ArrayLike, device: str | None = None) -> DeviceArray:
    """Copy an array into one that stays on devices between launches and flows.

    With a `device` it goes there now, and direct launches on it run there by default.
    """
    made = DeviceArray(np.array(array, order="C", subok=True), device)
    with flow() as f:
        handle = f.data(made)
        if device is not None:
            if device not in (names := _native.devices()) and f"{device}:0" not in names:
                raise ArgumentError(f"the device {device!r} is not among those in use: {names}")
            f.prefetch(handle, device)
    return made


def launch_on_device_arrays(
    launch: _native.Launch, arguments: Sequence[Any], indexes_no_axes: bool
) -> None:
    """A launch that blocks, in a flow of its own."""

    def is_data(argument: Any) -> bool:
        if isinstance(argument, np.ndarray):
            return indexes_no_axes or argument.ndim > 0
        return isinstance(argument, DeviceArray)

    homes = (a.device for a in arguments if isinstance(a, DeviceArray) and a.device)
    launch = launch.options(device=launch.device or next(homes, None))
    with flow() as f:
        launch._submit(tuple(f.data(a) if is_data(a) else a for a in arguments))
