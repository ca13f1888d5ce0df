"""Takes a launch's arguments apart into the numbers and the arrays that a compiled kernel takes.

What is left is their *structure*, and a kernel is translated once for each structure.
"""

from collections.abc import Callable, Hashable
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._device_array import DeviceArray
from ._handles import Access, Handle
from ._lazy import LazyArray
from ._protocols import has_hook
from ._types import number_dtype

# ("leaf",), ("constant", class, value), ("tuple", class, parts), ("first", whole) or
# ("records", names, the first field's own axes, fields).
Structure = tuple[Any, ...]
LEAF: Structure = ("leaf",)

LEAVES = (int, float, complex, np.generic, np.ndarray, Handle, Access, DeviceArray, LazyArray)


def wrapped_array(value: Any) -> Any:
    """The array of `anabranch.cuda` whose interface a program's own object has, or `None`."""
    is_an_array = has_hook(value, "_as_array") or has_hook(value, "__dlpack__")
    if is_an_array or not has_hook(value, "__cuda_array_interface__"):
        return None
    interface = getattr(value, "__cuda_array_interface__", None)
    address = interface.get("data", [0])[0] if isinstance(interface, dict) else None
    return address.array_of(interface) if hasattr(address, "array_of") else None  # type: ignore[union-attr]


def is_structured(value: Any) -> bool:
    """Whether it stands for something else than one number or one array."""
    is_constant = value is None or isinstance(value, str | Enum) or number_dtype(value) is not None
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    is_function = callable(value) and isinstance(value, Hashable) and not is_array
    return is_constant or is_function or isinstance(value, tuple) or has_hook(value, "_as_array")


def field_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A field of a type that kernels lack is an array of bytes, so records can still be copied."""
    base = dtype.base
    if base.names or base.kind not in "SUVmM":
        return dtype
    return np.dtype((np.uint8, (*dtype.shape, base.itemsize)))


class Flat:
    """The numbers and the arrays so far, with a name for each."""

    def __init__(self, read: Callable[[str, Any], Any]) -> None:
        self.leaves: list[Any] = []
        self.names: list[str] = []
        self._read = read
        # Each field that is not aligned, and the copy that the kernel gets.
        self._copies: dict[Any, tuple[NDArray[Any], NDArray[Any]]] = {}

    def add(self, name: str, value: Any) -> Structure:
        """Take `value` apart."""
        if (wrapped := wrapped_array(value)) is not None:
            value = wrapped
        # The fields of such records are arrays like it, so that each can stay on a device.
        owner = value if has_hook(value, "_as_records") and value.dtype.names else None
        if owner is not None:
            value = owner._as_records()
        elif has_hook(value, "_as_array"):
            value = value._as_array()
        if isinstance(value, np.ndarray | np.void) and value.dtype.names:
            records = np.asarray(value)
            if records.ndim == 0:
                return "first", self._records(name, records[np.newaxis], owner)
            return self._records(name, records, owner)
        if isinstance(value, tuple):
            parts = (self.add(f"{name}[{at}]", part) for at, part in enumerate(value))
            return "tuple", type(value), tuple(parts)
        is_leaf = isinstance(value, LEAVES) and not isinstance(value, str)
        if not is_leaf and is_structured(value):
            return "constant", type(value), value
        self.leaves.append(value if is_leaf else self._read(name, value))
        self.names.append(name)
        return LEAF

    def _records(self, name: str, records: NDArray[Any], owner: Any) -> Structure:
        fields = []
        names, layout = records.dtype.names or (), dict[str, Any](records.dtype.fields or {})
        for field in names:
            dtype, offset = layout[field][:2]
            only: Any = {"names": ["only"], "formats": [field_dtype(dtype)], "offsets": [offset]}
            view = records[field]
            if not dtype.hasobject:
                view = records.view(only | {"itemsize": records.itemsize})["only"]
            fields.append(self.add(f"{name}.{field}", self._field(view, owner)))
        return "records", names, field_dtype(layout[names[0]][0]).ndim, tuple(fields)

    def _field(self, view: NDArray[Any], owner: Any) -> Any:
        steps = (step for step, length in zip(view.strides, view.shape, strict=True) if length > 1)
        if view.dtype.names or (view.flags.aligned and not any(s % view.itemsize for s in steps)):
            return view if owner is None else owner._view(view)
        if owner is not None:
            owner._view(view)._current(writes=True)
        key = view.ctypes.data, view.shape, view.strides, view.dtype
        if key not in self._copies:
            if any(np.shares_memory(view, other) for other, _ in self._copies.values()):
                # The launch refuses it, as it does any array that is not aligned.
                return view
            self._copies[key] = view, view.copy()
            self._copies[key][1].flags.writeable = view.flags.writeable
        return self._copies[key][1]

    def copy_back(self) -> None:
        """Call it when the kernel has ended."""
        for view, copy in self._copies.values():
            if view.flags.writeable and view.tobytes() != copy.tobytes():
                view[...] = copy
