"""Handles for a flow's data and its parts, and the ways in which a task can use them."""

import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import as_axis
from ._errors import ArgumentError, programs_line

if TYPE_CHECKING:
    from ._flow import Flow

Shape = tuple[int, ...]

_warned: dict[Any, Any] = {}


class Access:
    """A handle, and how a task uses it."""

    __slots__ = ("_use", "_view", "flow", "handle", "mode")

    def __init__(self, handle: "Handle", mode: str, op: str | None = None) -> None:
        if mode not in ("read", "scratch") and not handle._is_writable:
            raise ArgumentError(f"{handle!r} is read-only, so a task cannot {mode} it")
        if mode in ("update", "write", "commute") and not isinstance(handle._view, np.ndarray):
            _require_mutable(handle, mode)
        self.handle, self.flow, self.mode = handle, handle.flow, mode
        self._use, self._view = _native.Use(handle._datum, mode, op), handle._view
        if isinstance(self._view, np.ndarray):
            self._view = self._view.view()
            self._view.flags.writeable = mode not in ("read", "scratch")

    def __repr__(self) -> str:
        return f"{self.handle!r}.{self.mode}()"

    def __array_function__(self, function: Callable[..., Any], *_: Any) -> Any:
        raise _has_no_numbers(self, function)


# These look at no element.
_QUERIES: set[object] = {np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj}
_QUERIES |= {np.result_type, np.common_type, np.can_cast}


class Handle:
    """Names data, or a part of an array, in one flow. `Flow.data` makes one.

    Nothing is copied. The whole, its parts and the parts of other cuts can be used in any order,
    and two tasks conflict just when their elements overlap.
    """

    flow: "Flow"
    offset: Shape
    """The index of its first element in the whole array."""
    halo: tuple[Shape, Shape]
    """How far it reaches before and after its tile along each axis: less at the array's edges."""

    def __init__(self, flow: "Flow", datum: _native.Datum, view: Any, name: str) -> None:
        self.flow, self._datum, self._view, self._name = flow, datum, view, name
        self._whole = view
        self._accesses: dict[str, Access] = {}
        self._is_writable, self.offset, self.halo = datum.is_writable, datum.offset, datum.halo

    def __repr__(self) -> str:
        if not isinstance(self._view, np.ndarray):
            return f"<Handle of {self._name}>"
        axes = ", ".join(f"{axis.start}:{axis.stop}" for axis in self._datum.slices)
        return f"<Handle of {self._name}: {self.dtype}[{axes}]>"

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function not in _QUERIES:
            raise _has_no_numbers(self, function)

        def plain(one: Any) -> Any:
            return one._array if isinstance(one, Handle) else one

        return function(*map(plain, arguments), **{key: plain(keywords[key]) for key in keywords})

    @property
    def _array(self) -> NDArray[Any]:
        if not isinstance(self._view, np.ndarray):
            raise ArgumentError(f"{self!r} is not an array")
        return self._view

    @property
    def shape(self) -> Shape:
        """The length of each axis, a halo included."""
        return self._array.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._array.size

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._array.dtype

    def read(self) -> Access:
        """The task needs the value and leaves it. It gets a read-only view."""
        return self._accesses.get("read") or self._keep("read")

    def update(self) -> Access:
        """The task needs the value and changes it."""
        return self._accesses.get("update") or self._keep("update")

    def write(self) -> Access:
        """The task sets every element, and needs none of the old ones."""
        return self._accesses.get("write") or self._keep("write")

    def commute(self) -> Access:
        """As `update`, but consecutive tasks that commute run in any order, one at a time."""
        return self._accesses.get("commute") or self._keep("commute")

    def reduce(self, op: str = "add") -> Access:
        """The task gets an array of its own, filled with the identity, which is then combined in.

        `op` is "add", "mul", "min", "max", "and" or "or". Such tasks run in parallel and combine
        in order of submission.
        """
        return Access(self, "reduce", op)

    def scratch(self) -> Access:
        """The task gets a temporary array like this one, with unspecified contents."""
        return Access(self, "scratch")

    def _keep(self, mode: str) -> Access:
        """The access gets a copy of the handle: a cycle would keep the array until a collection."""
        copy = object.__new__(Handle)
        copy.__dict__ = self.__dict__ | {"_accesses": {}}
        return self._accesses.setdefault(mode, Access(copy, mode))

    def split(self, parts: int, axis: int = 0, halo: int = 0) -> list["Handle"]:
        """Cut `axis` into nearly equal parts, the longer ones first: 10 in 4 is 3, 3, 2, 2.

        With a `halo`, each part is read-only and reaches that far into its neighbours.
        """
        (parts,) = _counts(parts, 1, "the number of parts", least=1)
        (halo,) = _counts(halo, 1, "a halo", least=0)
        if not -self.ndim <= (axis := as_axis(axis)) < self.ndim:
            raise ArgumentError(f"cannot cut axis {axis} of {self!r}")
        return self._parts(self.flow._core.split(self._datum, axis % self.ndim, parts, halo))

    def tiles(self, shape: int | Shape, halo: int | Shape = 0) -> "Tiles":
        """Cut into a grid of tiles of `shape`, smaller at the far edges.

        With a `halo`, each tile is read-only and reaches that far into its neighbours.
        """
        sizes = _counts(shape, self.ndim, "a tile's shape", least=1)
        widths = _counts(halo, self.ndim, "a halo", least=0)
        tiles, grid = self.flow._core.tiles(self._datum, sizes, widths)
        return Tiles(self._parts(tiles), tuple(grid))

    def _parts(self, data: Sequence[_native.Datum]) -> list["Handle"]:
        parts = []
        for datum in data:
            view = self._whole[(*datum.slices, ...)]
            view.flags.writeable = datum.is_writable
            parts.append(part := Handle(self.flow, datum, view, self._name))
            part._whole = self._whole
        return parts


class Tiles(list[Handle]):
    """A list of tiles in row-major order. `tiles[i, j]` is the one at that place in the grid."""

    def __init__(self, tiles: Sequence[Handle], shape: Shape) -> None:
        super().__init__(tiles)
        self.shape = shape

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            flat = 0
            for position, length in zip(index, self.shape, strict=True):
                flat = flat * length + range(length)[position]
            index = flat
        return super().__getitem__(index)


def _has_no_numbers(data: Handle | Access, function: Callable[..., Any]) -> ArgumentError:
    return ArgumentError(
        f"`{function.__name__}` takes arrays, but {data!r} only names one: call it in a task, or "
        "on what `f.read(handle)` returns"
    )


def _require_mutable(handle: Handle, mode: str) -> None:
    """A text or a tuple may be there only to order tasks, so that is no error."""
    why = f"{handle!r} cannot change, so a task cannot {mode} it"
    if isinstance(handle._view, Number | np.bool_):
        raise ArgumentError(f"{why}: give the flow an array, such as `np.array(value)`")
    if _is_immutable(handle._view):
        message = f"{why}: give the flow a list that holds it, or `object()` just to order tasks"
        warnings.warn_explicit(message, RuntimeWarning, *programs_line(), registry=_warned)


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return isinstance(value, Number | np.bool_ | str | bytes | frozenset | range)


def _counts(given: int | Sequence[int], axes: int, what: str, *, least: int) -> Shape:
    """One integer for each axis, from as many or from one."""
    each = given if isinstance(given, Sequence) else [given] * axes
    try:
        counts = tuple(map(operator.index, each))
        if len(counts) == axes and all(count >= least for count in counts):
            # No axis is longer, so a larger count means the same.
            return tuple(min(count, sys.maxsize) for count in counts)
    except TypeError:
        pass
    many = f", or {axes} of them" if axes > 1 else ""
    raise ArgumentError(f"{what} is an integer from {least} up{many}, not {given!r}")
