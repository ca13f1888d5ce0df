"""The data that a flow has been given, so that each has one handle."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError, programs_line
from ._handles import Access, DeviceArray, Handle
from ._overlap import MemoryMap, is_same_view, overlap

if TYPE_CHECKING:
    from ._flow import Flow


class Registry:
    """It is passed its flow, and does not keep it."""

    def __init__(self) -> None:
        self._arrays: MemoryMap[Handle] = MemoryMap()
        # Each with its object, whose id is then nobody else's.
        self._objects: dict[int, tuple[Handle, object]] = {}
        self._owned: set[Handle] = set()

    def borrow(self, flow: "Flow", value: Any, name: str | None) -> Handle:
        if isinstance(value, Handle | Access):
            raise ArgumentError(f"{value!r} is a handle already")
        if isinstance(value, np.ndarray):
            return self._array(flow, value, name)
        if id(value) not in self._objects:
            name = name or _describe(f"the {type(value).__name__}")
            if isinstance(value, DeviceArray):
                value._require_free()
                datum = flow._core.register(value._view, name, residence=value._residence)
                value._flow, view = flow, value._view
            else:
                datum, view = flow._core.register(value, name), value
            self._objects[id(value)] = Handle(flow, datum, view, name), value
        return self._objects[id(value)][0]

    def _array(self, flow: "Flow", array: NDArray[Any], name: str | None) -> Handle:
        for other in self._arrays.near(array) if array.size else ():
            if is_same_view(array, other._view) and array.flags.writeable == other._is_writable:
                return other
            if (array.flags.writeable or other._is_writable) and overlap(array, other._view):
                raise ArgumentError(
                    f"this array overlaps {other!r}: give the flow the whole once, and cut its "
                    "handle with `split` or `tiles`"
                )
        name = name or _describe("the array")
        datum = flow._core.register(array, name)
        handle = Handle(flow, datum, array.view(np.ndarray), name)
        if array.size:
            self._arrays.add(array, handle)
        return handle

    def own(self, flow: "Flow", array: NDArray[Any], name: str | None) -> Handle:
        """For a new array, which nothing else has."""
        name = name or _describe("the empty array")
        datum = flow._core.register(array, name, owned_bytes=array.nbytes)
        self._owned.add(handle := Handle(flow, datum, array, name))
        return handle

    def release(self, handle: Handle) -> None:
        if handle not in self._owned:
            raise ArgumentError(f"{handle!r} is not from this flow's `empty`, or was released")
        handle.flow._core.release(handle._datum)
        self._owned.remove(handle)


def _describe(what: str) -> str:
    """Names data after the line of the program that gave it."""
    file, line = programs_line()
    return f"{what} of {os.path.basename(file)}:{line}"
