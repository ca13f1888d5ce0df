"""The data that a flow has been given, so that each has one handle."""

import itertools
import os
import sys
import warnings
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._device_array import DeviceArray
from ._errors import ArgumentError, programs_line
from ._handles import Access, Handle
from ._lazy import lent
from ._native import MemoryMap, forget_marks
from ._overlap import Layout, layout_of, overlap

if TYPE_CHECKING:
    from ._flow import Flow


@dataclass(slots=True)
class _Loan:
    """The program's own data, from `Flow.data` until it is released and its last task is done."""

    handle: Handle
    value: object
    """While this is kept, its id and its addresses are nobody else's."""
    addresses: Any
    """The value, or for a `DeviceArray` an array at its addresses."""
    key: Hashable
    nbytes: int | None
    is_released: bool = False


class _Token:
    """The engine drops it after the last task of released data, on any thread."""

    def __init__(self, number: int) -> None:
        self._number = number
        # Set once the release has been accepted.
        self.ended: list[int] = []

    def __del__(self) -> None:
        self.ended.append(self._number)


class Registry:
    """It is passed its flow, and does not keep it."""

    def __init__(self) -> None:
        self._loans: dict[int, _Loan] = {}
        self._next = itertools.count()
        # The loans' numbers, by their keys, and by the handles that can be released.
        self._by_key: dict[Hashable, int] = {}
        self._by_handle: dict[Handle, int] = {}
        self._writable, self._read_only = MemoryMap(), MemoryMap()
        self._ended: list[int] = []
        self._owned: set[Handle] = set()

    def borrow(self, flow: "Flow", value: Any, name: str | None, nbytes: int | None) -> Handle:
        if isinstance(value, Handle | Access):
            raise ArgumentError(f"{value!r} is a handle already")
        self._forget_ended()
        array = value = lent(value, "a flow")
        if isinstance(value, DeviceArray):
            value._settle(flow)
            array = value._addresses()
        layout = layout_of(array) if isinstance(array, np.ndarray) and array.size else None
        number = next(self._next)
        key: Hashable = id(value)
        if layout or isinstance(value, np.ndarray):
            key = (layout or number, array.flags.writeable)
        if key in self._by_key:
            if not (known := self._loans[self._by_key[key]]).is_released:
                known.nbytes = known.nbytes if nbytes is None else nbytes
                return known.handle
            self._wait_for(flow, self._by_key[key])
        if layout:
            self._require_apart(flow, array, layout)
        handle = _register(flow, value, name)
        self._loans[number], self._by_key[key] = _Loan(handle, value, array, key, nbytes), number
        if not (isinstance(value, DeviceArray) and value._elements.residence):
            self._by_handle[handle] = number
        if layout:
            (self._writable if handle._is_writable else self._read_only).add(number, layout)
        return handle

    def _require_apart(self, flow: "Flow", array: NDArray[Any], layout: Layout) -> None:
        near = self._writable.near(layout)
        if array.flags.writeable:
            near += self._read_only.near(layout)
        for number in near:
            if not overlap(array, (other := self._loans[number]).addresses):
                continue
            if not other.is_released:
                raise ArgumentError(
                    f"this array overlaps {other.handle!r}: give the flow the whole once, and cut "
                    "its handle with `split` or `tiles`"
                )
            self._wait_for(flow, number)

    def warn_of_held(self, arguments: Sequence[Any]) -> None:
        """For a task that is given an array in place of its handle, and so is not ordered."""
        for array in arguments:
            if not isinstance(array, np.ndarray) or not array.size:
                continue
            for number in self._writable.near(layout_of(array)):
                loan = self._loans[number]
                if not loan.is_released and overlap(array, loan.addresses):
                    message = (
                        f"a task is given the memory of {loan.handle!r} as a plain array, so it is "
                        "not ordered with the tasks that use the handle: pass the handle or a part"
                    )
                    warnings.warn(message, RuntimeWarning, stacklevel=3)
                    return

    def _wait_for(self, flow: "Flow", number: int) -> None:
        """Nothing would order the tasks of a new handle after those of a released one."""
        if not flow._core.wait_for_released():
            raise ArgumentError(
                f"{self._loans[number].handle!r} was released, and the flow cannot take it again "
                "while tasks on released data wait for a tag: keep its handle instead"
            )
        self._forget(number)

    def _forget_ended(self) -> None:
        while self._ended:
            self._forget(self._ended.pop())

    def _forget(self, number: int) -> None:
        if loan := self._loans.pop(number, None):
            del self._by_key[loan.key]
            self._writable.remove(number)
            self._read_only.remove(number)

    def own(self, flow: "Flow", array: NDArray[Any], name: str | None) -> Handle:
        """For a new array, which nothing else has."""
        name = name or _describe("the empty array")
        datum = flow._core.register(array, name, owned_bytes=array.nbytes)
        self._owned.add(handle := Handle(flow, datum, array, name))
        return handle

    def release(self, handle: Handle) -> None:
        if handle in self._owned:
            handle.flow._core.release(handle._datum)
            self._owned.remove(handle)
        elif (number := self._by_handle.get(handle)) is not None:
            loan = self._loans[number]
            nbytes = _size_of(loan.addresses) if loan.nbytes is None else loan.nbytes
            token = _Token(number)
            # The engine can wait only for data that has a size.
            handle.flow._core.release_holding(handle._datum, max(nbytes, 1), token)
            token.ended, loan.is_released = self._ended, True
            del self._by_handle[handle], token
            self._forget_ended()
        else:
            raise ArgumentError(
                f"cannot release {handle!r}: it is a part, a `DeviceArray` or another flow's, or "
                "was released"
            )


def _register(flow: "Flow", value: Any, name: str | None) -> Handle:
    if isinstance(value, np.ndarray):
        name = name or _describe("the array")
        if flow.ranks > 1:
            _forget_marks_when_freed(value)
        return Handle(flow, flow._core.register(value, name), value.view(np.ndarray), name)
    name = name or _describe(f"the {type(value).__name__}")
    if isinstance(value, DeviceArray):
        return Handle(flow, value._register(flow, name), value._view, name)
    return Handle(flow, flow._core.register(value, name), value, name)


_watched: set[int] = set()


def _forget_marks_when_freed(array: NDArray[Any]) -> None:
    """`np.empty` may get the same memory, with the patterns that mark another rank's parts."""

    def forget(number: int, address: int, nbytes: int) -> None:
        _watched.discard(number)
        forget_marks(address, nbytes)

    while isinstance(array.base, np.ndarray):
        array = array.base
    if array.flags.owndata and id(array) not in _watched:
        _watched.add(id(array))
        weakref.finalize(array, forget, id(array), array.ctypes.data, array.nbytes).atexit = False


def _size_of(value: object) -> int:
    """What the value says of itself."""
    nbytes = getattr(value, "nbytes", None)
    return int(nbytes) if isinstance(nbytes, int | np.integer) else sys.getsizeof(value, 0)


def _describe(what: str) -> str:
    """Names data after the line of the program that gave it."""
    file, line = programs_line()
    return f"{what} of {os.path.basename(file)}:{line}"
