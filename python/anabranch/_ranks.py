"""Many processes: communicators and their collectives."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _exchange, _job, _native
from ._arguments import as_axis, integer, integers
from ._errors import ArgumentError, CommError
from ._exchange import fill_value_of, is_masked, move
from ._layout import Layout, Slices, as_axes, as_parts, as_slices
from ._lazy import LazyArray
from ._shard import as_shard
from ._tape import Variable

Method = TypeVar("Method", bound=Callable[..., Any])
Out = NDArray[Any] | None


def _collective(method: Method) -> Method:
    """Makes a mistake in one rank's arguments an error on all, who would otherwise wait for it."""

    @wraps(method)
    def call(self: "Communicator", *arguments: Any, **keywords: Any) -> Any:
        turns = self._ranks.turns
        try:
            return method(self, *arguments, **keywords)
        except Exception as mistake:
            if self._ranks.turns != turns:
                raise
            try:
                self._ranks.refuse(method.__name__, str(mistake))
            except CommError as error:
                raise error from (None if isinstance(mistake, ArgumentError) else mistake)

    return cast(Method, call)


class Communicator:
    """A set of ranks, as one of them sees it. `world()` gives all of the job's.

    All of them make the same calls in the same order. If they disagree, or one has a bad argument,
    each gets a `CommError` and they can go on. A call blocks, and releases the interpreter lock.

    Collectives take numbers, variables of a `Tape`, and arrays with any strides. Those that only
    move data take any dtype without objects. If any rank's array is masked, so is the result.
    """

    def __init__(self, ranks: _native.Ranks) -> None:
        if not isinstance(ranks, _native.Ranks):
            raise ArgumentError("get a communicator from `world`, `group` or `from_mpi4py`")
        self._ranks = ranks

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.size}>"

    @staticmethod
    def from_mpi4py(comm: Any) -> "Communicator":
        """The ranks of an mpi4py intracommunicator, all of which call this.

        It works on a duplicate, so messages never mix, and keeps to mpi4py's thread level.
        """
        return _job.adopt(comm, Communicator)

    @property
    def rank(self) -> int:
        """This rank's number here, from 0."""
        return self._ranks.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._ranks.size

    def fail(self, cause: object) -> None:
        """Fail the job: every call on every rank raises "rank N failed: `cause`"."""
        self._ranks.fail(str(cause))

    def set_timeout(self, seconds: float | None) -> None:
        """Override `ANABRANCH_TIMEOUT`, here and in the groups of these ranks."""
        self._ranks.set_timeout(seconds)

    @_collective
    def barrier(self) -> None:
        """Return once all ranks have called it."""
        self._ranks.barrier()

    @_collective
    def group(self, stride: int = 1, size: int | None = None) -> "Communicator":
        """This rank's group, among groups of `size` ranks that lie `stride` apart.

        By default they are as large as they can be.
        """
        size = None if size is None else integer(size, "a group's size")
        return Communicator(self._ranks.group(integer(stride, "a stride"), size))

    @_collective
    def group_by(self, assignment: Sequence[int]) -> "Communicator":
        """This rank's group, when rank `r` is in group `assignment[r]`.

        The groups have one size, and are numbered 0, 1, 2, ... in order of first appearance.
        """
        return Communicator(self._ranks.group_by(integers(assignment, "a group's number")))

    @_collective
    def layout(self, bounds: Slices) -> Layout:
        """The layout in which each rank has the slices that it passes. Missing axes are whole."""
        return Layout(self._ranks.layout(as_axes(bounds)))

    @_collective
    def broadcast(self, value: Any = None, root: int = 0, *, out: Out = None) -> Any:
        """Give all ranks the `value` of `root`, with its type. The others pass `None`.

        What is not an array is pickled.
        """
        return _exchange.broadcast(self._ranks, value, integer(root, "the root"), out)

    @_collective
    def scatter(
        self,
        array: Any = None,
        root: int = 0,
        bounds: Slices | Layout | None = None,
        *,
        out: Out = None,
    ) -> Any:
        """Give each rank a part of the `array` of `root`. The others pass `None`.

        The parts are balanced slabs along the first axis, unless `bounds` gives this rank's slices
        or a layout. Those may overlap and leave gaps.
        """
        send = partial(self._ranks.scatter, integer(root, "the root"), as_parts(bounds))
        return move(self._ranks, send, _array(array) if self.rank == root else None, out)

    @_collective
    def gather(
        self, part: Any, root: int = 0, bounds: Slices | Layout | None = None, *, out: Out = None
    ) -> Any:
        """Give `root` the ranks' parts as one array, and the others `None`.

        They are joined along the first axis, unless `bounds` places them as for `scatter`. Then
        they have to cover each index once. A number counts as one row.
        """
        send = partial(self._ranks.gather, integer(root, "the root"), as_parts(bounds))
        part = _array(part)
        if bounds is None and part is not None and part.ndim == 0:
            part = part.reshape(1)
        return move(self._ranks, send, part, out if self.rank == root else None)

    @_collective
    def exchange_halos(self, part: NDArray[Any], layout: Layout, widths: Sequence[int]) -> None:
        """Fill the halo of `part`, corners included, from the ranks that own those indices.

        `part` is this rank's box of `layout.with_halo(widths)`.
        """
        if not isinstance(layout, Layout):
            raise ArgumentError(f"expected a layout, not {layout!r}")
        _exchange.exchange_halos(self._ranks, part, layout._boxes, integers(widths, "a width"))

    @_collective
    def all_gather(
        self, x: Any, axis: int = 0, output_shape: str = "auto", *, out: Out = None
    ) -> Any:
        """Give every rank the ranks' arrays, joined.

        With "concat" they lie end to end along `axis`, and may differ in that length. With
        "new_axis" they are stacked. With "meta_shape" they are shards, and become their whole.
        "auto" is the last for shards, "new_axis" for numbers, and otherwise "concat".
        """
        axis, meta_shape = as_axis(axis), getattr(x, "meta_shape", None)
        if isinstance(x, Variable) and out is None:
            return x._all_gather(self._ranks, axis, output_shape)
        x = _array(x)
        if output_shape == "auto" and x is not None and x.ndim == 0:
            output_shape = "new_axis"
        send = partial(self._ranks.all_gather, axis, output_shape, meta_shape)
        return move(self._ranks, send, x, out)

    @_collective
    def all_reduce(self, x: Any, op: str = "add", *, out: Out = None) -> Any:
        """Give every rank the ranks' values, combined element by element. `out` may be `x`.

        `op` is "add", "mean", "mul", "min", "max", "and", "or" or "square_add". The bits depend
        only on the number of ranks. An element that is masked on any rank is masked.
        """
        if isinstance(x, Variable) and out is None:
            return x._collective(self._ranks, "all_reduce", op=op)
        reduce = self._ranks.all_reduce
        total = move(self._ranks, partial(reduce, op), _terms(x, op), out, partial(reduce, "or"))
        is_array = x is not np.ma.masked if is_masked(x) else isinstance(x, _ARRAYS)
        if is_array or out is not None:
            return total
        return total.item() if type(x) in _NUMBERS and not is_masked(total) else total[()]

    @_collective
    def reduce_scatter(self, x: Any, op: str = "add") -> Any:
        """As `all_reduce`, but each rank gets only its `Shard` of the result."""
        if isinstance(x, Variable):
            return x._collective(self._ranks, "reduce_scatter", op=op, meta_shape=x.shape)
        reduce, x = self._ranks.reduce_scatter, _terms(x, op)
        piece = move(self._ranks, partial(reduce, op), x, None, partial(reduce, "or"))
        return as_shard(piece, x.shape)

    @_collective
    def all_to_all(
        self, x: Any, split_axis: int = 0, concat_axis: int = 0, *, out: Out = None
    ) -> Any:
        """Cut `x` into balanced slabs, send slab `i` to rank `i`, and join those that arrive."""
        axes = as_axis(split_axis), as_axis(concat_axis)
        if isinstance(x, Variable) and out is None:
            return x._collective(self._ranks, "all_to_all", *axes)
        return move(self._ranks, partial(self._ranks.all_to_all, *axes), _array(x), out)

    def shard(self, x: Any) -> Any:
        """This rank's `Shard` of its own array. Nothing is sent, but all call it for a variable."""
        if isinstance(x, Variable):
            return x._collective(self._ranks, "shard", meta_shape=x.shape)
        x = np.asanyarray(x)
        piece = self._ranks.shard(x)
        if is_masked(x):
            mask = self._ranks.shard(np.ma.getmaskarray(x))
            piece = np.ma.MaskedArray(piece, mask, fill_value=fill_value_of(x))
        return as_shard(piece, x.shape)

    def slice(self, x: Any, axis: int = 0) -> Any:
        """A view of this rank's part of its own array, when `axis` is cut into equal parts.

        Nothing is sent, but all ranks call it for a variable.
        """
        if isinstance(x, Variable):
            return x._collective(self._ranks, "slice", as_axis(axis))
        x = np.asanyarray(x)
        return x[as_slices(self._ranks.slice(x.shape, as_axis(axis)))]

    @_collective
    def replicated(self, x: Variable) -> Variable:
        """Say that every rank has a copy of this variable, whose gradient is then their sum."""
        if not isinstance(x, Variable):
            raise ArgumentError(f"expected a tape's variable, not `{type(x).__name__}`")
        return x._collective(self._ranks, "replicated")


_NUMBERS = (bool, int, float, complex)
_ARRAYS = (np.ndarray, LazyArray)


def _array(x: Any) -> Any:
    return None if x is None else np.asanyarray(x)


def _terms(x: Any, op: str) -> Any:
    """In the machine's byte order. As in NumPy, the mean of integers is a float."""
    x = np.asanyarray(x)
    if op == "mean" and x.dtype.kind in "biu":
        return x.astype(float)
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))


def world(*, timeout: float | None = None, mpi: "_job.Path | None" = None) -> Communicator:
    """All ranks of the job: MPI's under a launcher such as `mpirun`, and otherwise one.

    The first call starts MPI, and from then on an uncaught exception fails the job. `timeout` and
    `mpi` override `ANABRANCH_TIMEOUT` and, in that first call, `ANABRANCH_MPI`.
    """
    ranks = Communicator(_job.join(mpi))
    if timeout is not None:
        ranks.set_timeout(timeout)
    return ranks
