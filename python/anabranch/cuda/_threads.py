"""Where a thread is in its grid, its memories, and the barriers of a block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _intrinsics
from ._missing import Namespace


class _InKernel:
    """Stands for a value that only a running thread has."""

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        self._name, self._in_kernel = name, function

    def __repr__(self) -> str:
        return f"<cuda.{self._name}, which has a value only in a kernel>"


class _Dim3(_InKernel):
    """An id or a size, with the fields `x`, `y` and `z`."""

    def __init__(self, name: str, along: Callable[[int], int]) -> None:
        def whole() -> Any:
            return _intrinsics.named(("x", "y", "z"), along(0), along(1), along(2))

        def part(dimension: int) -> _InKernel:
            return _InKernel(f"{name}.{'xyz'[dimension]}", lambda: along(dimension))

        super().__init__(name, whole)
        self.x, self.y, self.z = map(part, range(3))


threadIdx = _Dim3("threadIdx", _intrinsics.local_id)
blockIdx = _Dim3("blockIdx", _intrinsics.group_id)
blockDim = _Dim3("blockDim", _intrinsics.local_size)
gridDim = _Dim3("gridDim", _intrinsics.num_groups)
laneid = _InKernel("laneid", lambda: _intrinsics.lane_id())
warpsize = 32


def _along(measure: Any, ndim: int) -> Any:
    if ndim == 1:
        return measure(0)
    elif ndim == 2:
        return measure(0), measure(1)
    elif ndim == 3:
        return measure(0), measure(1), measure(2)
    else:
        _intrinsics.refuse("a grid has a constant number of dimensions: write 1, 2 or 3")


def grid(ndim: int) -> Any:
    """The thread's position in the whole grid: a number, or a tuple for 2 or 3 dimensions."""
    return _along(_intrinsics.global_id, ndim)


def gridsize(ndim: int) -> Any:
    """The number of threads in the whole grid, along each of `ndim` dimensions."""
    return _along(_intrinsics.global_size, ndim)


class shared(metaclass=Namespace):
    """Memory that the threads of a block share."""

    @staticmethod
    def array(shape: Any, dtype: Any, alignment: Any = None) -> Any:
        """An array of constant shape. With a shape of 0, it is the launch's dynamic memory."""
        return _intrinsics.shared_array(shape, dtype)


class local(metaclass=Namespace):
    """Memory of one thread."""

    @staticmethod
    def array(shape: Any, dtype: Any, alignment: Any = None) -> Any:
        """An array of zeros, of constant shape."""
        return _intrinsics.local_array(shape, dtype)


class const(metaclass=Namespace):
    """Memory that kernels only read."""

    @staticmethod
    def array_like(ndarray: Any) -> Any:
        """A global array, as it is when the kernel is compiled."""
        return ndarray


def syncthreads() -> None:
    """Wait for the threads of the block that have not returned."""
    _intrinsics.barrier()


def syncthreads_count(predicate: Any) -> Any:
    """As `syncthreads`, and gives the number of threads whose `predicate` is true."""
    count = _intrinsics.shared_array(1, np.int32)
    # In a loop, some threads may still be reading the last count.
    _intrinsics.barrier()
    _intrinsics.atomic.exchange(count, 0, 0)
    _intrinsics.barrier()
    if predicate:
        _intrinsics.atomic.add(count, 0, 1)
    _intrinsics.barrier()
    return count[0]


def syncthreads_and(predicate: Any) -> Any:
    """As `syncthreads`, and gives 1 if `predicate` is true in all threads, and otherwise 0."""
    return np.int32(syncthreads_count(not predicate) == 0)


def syncthreads_or(predicate: Any) -> Any:
    """As `syncthreads`, and gives 1 if `predicate` is true in any thread, and otherwise 0."""
    return np.int32(syncthreads_count(predicate) != 0)


def threadfence() -> None:
    """Keep this thread's earlier accesses before its later ones, as other threads see them."""
    _intrinsics.fence()


def nanosleep(ns: Any) -> None:
    """CUDA allows a sleep of no time at all, and this is one."""


def load(array: Any, index: Any) -> Any:
    """`array[index]`. The hint for the caches is ignored."""
    return array[index]


def store(array: Any, index: Any, value: Any) -> None:
    """`array[index] = value`. The hint for the caches is ignored."""
    array[index] = value


def literal_unroll(container: Any) -> Any:
    """The tuple itself."""
    return container
