"""Handles for a flow's data and its parts, and the ways in which a task can use them."""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import as_axis
from ._errors import ArgumentError, Error

if TYPE_CHECKING:
    from ._flow import Flow

Shape = tuple[int, ...]
Box = Sequence[tuple[int, int]]

_MOST_PARTS = 1 << 20
_OPERATORS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


class Access:
    """A handle, and how a task uses it."""

    __slots__ = ("_use", "_view", "flow", "handle", "mode")

    def __init__(self, handle: "Handle", mode: str) -> None:
        if mode != "read" and not handle._is_writable:
            raise ArgumentError(f"{handle!r} is read-only, so a task cannot {mode} it")
        self.handle, self.flow, self.mode = handle, handle.flow, mode
        self._use, self._view = _native.Use(handle._datum, mode), handle._view
        if isinstance(self._view, np.ndarray):
            self._view = self._view.view()
            self._view.flags.writeable = mode != "read"

    def __repr__(self) -> str:
        return f"{self.handle!r}.{self.mode}()"


class Private(Access):
    """`scratch`, or with `combine` `reduce`: the task has an array of its own."""

    __slots__ = ("_combine", "_identity")

    def __init__(self, handle: "Handle", combine: np.ufunc | None, identity: Any) -> None:
        super().__init__(handle, "update" if combine else "read")
        self.mode = "reduce" if combine else "scratch"
        self._combine, self._identity = combine, identity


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
        self._is_writable = not isinstance(view, np.ndarray) or view.flags.writeable
        self.offset = (0,) * (view.ndim if isinstance(view, np.ndarray) else 0)
        self.halo = self.offset, self.offset

    def __repr__(self) -> str:
        if not isinstance(self._view, np.ndarray):
            return f"<Handle of {self._name}>"
        axes = ", ".join(f"{start}:{end}" for start, end in self._box())
        return f"<Handle of {self._name}: {self.dtype}[{axes}]>"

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
        kind = self.dtype.kind
        if op not in _OPERATORS or kind not in {"min": "biuf", "max": "biuf"}.get(
            op, "biu" if op in ("and", "or") else "biufc"
        ):
            raise ArgumentError(f"{self.dtype} has no reduction {op!r}, of {list(_OPERATORS)}")
        return Private(self, _OPERATORS[op], _identity(op, self.dtype))

    def scratch(self) -> Access:
        """The task gets a temporary array like this one, with unspecified contents."""
        return Private(self, None, None)

    def _keep(self, mode: str) -> Access:
        """The access gets a copy of the handle: a cycle would keep the array until a collection."""
        copy = object.__new__(Handle)
        copy.__dict__ = self.__dict__ | {"_accesses": {}}
        return self._accesses.setdefault(mode, Access(copy, mode))

    def split(self, parts: int, axis: int = 0, halo: int = 0) -> list["Handle"]:
        """Cut `axis` into nearly equal parts, the longer ones first: 10 in 4 is 3, 3, 2, 2.

        With a `halo`, each part is read-only and reaches that far into its neighbours.
        """
        box, (parts,) = self._box(), _counts(parts, 1, "the number of parts", least=1)
        axis = as_axis(axis)
        if not -self.ndim <= axis < self.ndim or parts > _MOST_PARTS:
            raise ArgumentError(f"cannot cut axis {axis} of {self!r} into {parts} parts")
        axis %= self.ndim
        size, longer = divmod(self.shape[axis], parts)
        cuts = (box[axis][0] + part * size + min(part, longer) for part in range(parts + 1))
        boxes = [[*box[:axis], span, *box[axis + 1 :]] for span in pairwise(cuts)]
        (width,) = _counts(halo, 1, "a halo", least=0)
        return self._cut(boxes, [width * (other == axis) for other in range(self.ndim)])

    def tiles(self, shape: int | Shape, halo: int | Shape = 0) -> "Tiles":
        """Cut into a grid of tiles of `shape`, smaller at the far edges.

        With a `halo`, each tile is read-only and reaches that far into its neighbours.
        """
        sizes = _counts(shape, self.ndim, "a tile's shape", least=1)
        starts = [range(a, b, size) for (a, b), size in zip(self._box(), sizes, strict=True)]
        grid = tuple(map(len, starts))
        if math.prod(grid) > _MOST_PARTS:
            raise ArgumentError(f"tiles of shape {shape} would be more than {_MOST_PARTS}")
        spans = ([(a, min(a + axis.step, axis.stop)) for a in axis] for axis in starts)
        widths = _counts(halo, self.ndim, "a halo", least=0)
        return Tiles(self._cut(list(product(*spans)), widths), grid)

    def _box(self) -> Box:
        return [(a, a + length) for a, length in zip(self.offset, self.shape, strict=True)]

    def _cut(self, boxes: Sequence[Box], widths: Sequence[int]) -> list["Handle"]:
        if any(widths):
            return [self._with_halo(box, widths) for box in boxes]
        data = self.flow._core.parts(self._datum, boxes)
        return [self._part(datum, box) for datum, box in zip(data, boxes, strict=True)]

    def _part(self, datum: _native.Datum, box: Box, *, is_writable: bool = True) -> "Handle":
        view = self._whole[(*(slice(*span) for span in box), ...)]
        view.flags.writeable = is_writable and self._is_writable
        part = Handle(self.flow, datum, view, self._name)
        part._whole, part.offset = self._whole, tuple(start for start, _ in box)
        return part

    def _with_halo(self, tile: Box, widths: Sequence[int]) -> "Handle":
        axes = list(zip(tile, widths, self._whole.shape, strict=True))
        before = tuple(min(width, start) for (start, _), width, _ in axes)
        after = tuple(min(width, length - end) for (_, end), width, length in axes)
        box = [(a - m, b + n) for (a, b), m, n in zip(tile, before, after, strict=True)]
        part = self._part(self.flow._core.window(self._datum, box), box, is_writable=False)
        part.halo = before, after
        return part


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


class DeviceArray:
    """An array that stays wherever its last kernel left it. `to_device` makes one.

    Kernels take it directly, and so does `Flow.data`.
    """

    def __init__(self, array: NDArray[Any], device: str | None) -> None:
        self._view, self._residence, self.device = array, _native.Residence(), device
        self.shape, self.dtype = array.shape, array.dtype
        self.size, self.ndim = array.size, array.ndim
        self._flow: Flow | None = None

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}, shape {self.shape}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a DeviceArray becomes a NumPy array only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def copy_to_host(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. The devices keep theirs."""
        self._require_free()
        self._residence.bring_home()
        return self._view.copy()

    def _require_free(self) -> None:
        if self._flow and not self._flow._core.has_ended:
            raise Error("this DeviceArray belongs to a flow that has not ended")


def _counts(given: int | Sequence[int], axes: int, what: str, *, least: int) -> Shape:
    """One integer for each axis, from as many or from one."""
    each = given if isinstance(given, Sequence) else [given] * axes
    try:
        counts = tuple(map(operator.index, each))
        if len(counts) == axes and all(count >= least for count in counts):
            return counts
    except TypeError:
        pass
    many = f", or {axes} of them" if axes > 1 else ""
    raise ArgumentError(f"{what} is an integer from {least} up{many}, not {given!r}")


def _identity(op: str, dtype: np.dtype[Any]) -> Any:
    if op not in ("min", "max"):
        return np.array(_OPERATORS[op].identity).astype(dtype)
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
    return op == "min" if dtype.kind == "b" else math.inf if op == "min" else -math.inf
