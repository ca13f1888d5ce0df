"""The `flags` of a lazy array."""

from typing import Any

from .._native import array_phantom, ndarray


class Flags:
    """Information about the memory layout of an array, as in NumPy. Reading it never waits."""

    __slots__ = ("_array",)

    def __init__(self, array: ndarray) -> None:
        self._array = array

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: Any) -> None:
        self._array._writeable = bool(value)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        return getattr(array_phantom(self._array).flags, name)

    def __getitem__(self, key: Any) -> bool:
        return self.owndata if key in ("O", "OWNDATA") else array_phantom(self._array).flags[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError("Unknown flag")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __repr__(self) -> str:
        text = repr(array_phantom(self._array).flags)
        return text.replace("OWNDATA : False", f"OWNDATA : {self.owndata}")
