"""Putting arrays on devices, and launches on them."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._device_array import DeviceArray, for_numpy
from ._errors import ArgumentError
from ._flow import flow
from ._overlap import is_same_view, overlap


def to_device(array: ArrayLike, device: str | None = None) -> DeviceArray:
    """Copy an array into one that stays on devices between launches and flows.

    With a `device` it goes there now, and direct launches on it run there by default.
    """
    made = DeviceArray(np.array(for_numpy(array), order="C", subok=True), device)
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

    arrays = {at: one for at, one in enumerate(arguments) if isinstance(one, DeviceArray)}
    launch = launch.options(device=_choose_device(launch, arguments))
    data = {at: one for at, one in enumerate(arguments) if is_data(one)}
    if not all(map(_is_apart, arrays.values())):
        for array in arrays.values():
            array._settle()
        data = _allow_overlaps(launch, arguments, data)
    with flow() as f:
        launch._submit(
            tuple(f.data(data[at]) if at in data else a for at, a in enumerate(arguments))
        )


def _choose_device(launch: _native.Launch, arguments: Sequence[Any]) -> str | None:
    arrays = {at: one for at, one in enumerate(arguments) if isinstance(one, DeviceArray)}
    memories = {at: array._elements.memory for at, array in arrays.items()}
    foreign = {at: one.gpu.name for at, one in memories.items() if one and one.is_foreign}
    # One that cannot be written is copied to the launch, so it has the last say.
    fixed = {at: home for at, home in foreign.items() if arrays[at]._view.flags.writeable}
    ours = (array.device for at, array in arrays.items() if at not in foreign)
    device = next(filter(None, (launch.device, *fixed.values(), *ours, *foreign.values())), None)
    for position, home in fixed.items():
        is_away = device not in (home, "cpu", "interpreter", "checker")
        if is_away and _written(launch, arguments)[position]:
            why = f"on {home}, but the launch is on {device}: move it there, or use a flow"
            raise launch.kernel._refusal(position, why)
    return device


def _written(launch: _native.Launch, arguments: Sequence[Any]) -> Sequence[bool]:
    def like(one: Any) -> Any:
        if not isinstance(one, DeviceArray):
            return one
        # An array with no axes may be read as a number, so that must be one on the host.
        return one._addresses() if one.ndim else np.zeros((), one.dtype)

    return launch._written(tuple(map(like, arguments)))


def _is_apart(array: DeviceArray) -> bool:
    """Whether it has no elements that another argument could have only some of."""
    return array._elements.residence is not None and array._view is array._elements.whole


def _allow_overlaps(
    launch: _native.Launch, arguments: Sequence[Any], data: dict[int, Any]
) -> dict[int, Any]:
    """A flow takes arrays that overlap only if they are read-only, so make them that."""
    places = {at: a._addresses() if isinstance(a, DeviceArray) else a for at, a in data.items()}
    if not (pairs := overlapping(places)):
        return data
    refuse_overlaps(launch, pairs, written := _written(launch, arguments))
    return {at: one if written[at] else _read_only(one) for at, one in data.items()}


def overlapping(places: dict[int, NDArray[Any]]) -> list[tuple[int, int]]:
    """The positions of different views that have an element in common."""
    return [
        (a, b)
        for a, b in combinations(places, 2)
        if overlap(places[a], places[b]) and not is_same_view(places[a], places[b])
    ]


def refuse_overlaps(
    launch: _native.Launch, pairs: Sequence[tuple[int, int]], written: Sequence[bool]
) -> None:
    """Only arguments that are read may overlap."""
    for position, other in (*pairs, *(pair[::-1] for pair in pairs)):
        if written[position]:
            name = launch.kernel._name_of(other)
            why = f"written, but overlaps `{name}`: pass a copy of one"
            raise launch.kernel._refusal(position, why)


def _read_only(array: NDArray[Any] | DeviceArray) -> NDArray[Any] | DeviceArray:
    view = (array._view if isinstance(array, DeviceArray) else array).view()
    view.flags.writeable = False
    return array._with_view(view) if isinstance(array, DeviceArray) else view
