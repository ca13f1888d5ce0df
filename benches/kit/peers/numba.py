"""Numba's CUDA kernels. Every constant is a float32, since a bare one would make 64-bit sums."""

import math
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from kernel_cases import Array
from measure import Side
from numba import cuda, float32

from . import groups, repeated

VERSION = numba.__version__
VIEWS = {"cuda.as_cuda_array": lambda array: cuda.as_cuda_array(array)}
BLOCK = 256


def start(gpu: int | None) -> None:
    if gpu is None:
        raise RuntimeError("Numba's CUDA kernels need a GPU")
    cuda.select_device(gpu)


def put(array: Array) -> Any:
    return cuda.to_device(array)


def get(array: Any) -> Array:
    return array.copy_to_host()


def wait(array: Any = None) -> Any:
    cuda.synchronize()
    return array


@cuda.jit
def add_one_kernel(x: Array) -> None:
    i = cuda.grid(1)
    if i < x.size:
        x[i] += float32(1)


def add_one(array: Any) -> None:
    add_one_kernel[groups(array.size, BLOCK), BLOCK](array)


def side(kernel: Any, grid: Any, block: Any, *given: Any) -> Side:
    arguments = [put(one) if isinstance(one, np.ndarray) else one for one in given]
    run = repeated(wait, kernel[grid, block], *arguments)
    return Side(run, arguments[0].copy_to_host, f"{grid} blocks of {block}")


@cuda.jit(fastmath=True)
def saxpy_kernel(y: Array, x: Array, a: float) -> None:
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


def saxpy(y: Array, x: Array, a: float) -> Iterator[Side]:
    for size in sorted({min(len(x), size) for size in (128, 256, 512)}):
        yield side(saxpy_kernel, groups(len(x), size), size, y, x, np.float32(a))


@cuda.jit(fastmath=True)
def stencil_kernel(new: Array, old: Array) -> None:
    j, i = cuda.grid(2)
    if i >= 1 and j >= 1 and i < old.shape[0] - 1 and j < old.shape[1] - 1:
        around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        new[i, j] = float32(0.2) * (old[i, j] + around)


def stencil(new: Array, old: Array) -> Iterator[Side]:
    for block in (32, 8), (128, 2), (256, 1):
        yield side(stencil_kernel, tuple(groups(len(old), n) for n in block), block, new, old)


@cuda.jit(fastmath=True)
def total_kernel(out: Array, x: Array) -> None:
    """By hand, since `cuda.reduce` has few blocks and copies its result back."""
    sums = cuda.shared.array(BLOCK, float32)
    me, mine = cuda.threadIdx.x, float32(0)
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        mine += x[i]
    sums[me] = mine
    half = BLOCK // 2
    while half > 0:
        cuda.syncthreads()
        if me < half:
            sums[me] += sums[me + half]
        half //= 2
    if me == 0:
        cuda.atomic.add(out, 0, sums[0])


def total(out: Array, x: Array) -> Iterator[Side]:
    for each in 32, 256:
        yield side(total_kernel, groups(len(x), BLOCK * each), BLOCK, out, x)


@cuda.jit(fastmath=True)
def n_body_kernel(pull: Array, bodies: Array, softening: float) -> None:
    i = cuda.grid(1)
    if i < bodies.shape[1]:
        x, y, z = bodies[0, i], bodies[1, i], bodies[2, i]
        ax, ay, az = float32(0), float32(0), float32(0)
        for j in range(bodies.shape[1]):
            dx, dy, dz = bodies[0, j] - x, bodies[1, j] - y, bodies[2, j] - z
            square = softening + dx * dx + dy * dy + dz * dz
            strength = bodies[3, j] / (square * math.sqrt(square))
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        pull[0, i], pull[1, i], pull[2, i] = ax, ay, az


def n_body(pull: Array, bodies: Array, softening: float) -> Iterator[Side]:
    for size in 128, 256:
        yield side(n_body_kernel, groups(bodies.shape[1], size), size, pull, bodies, softening)


def upload(x: Array) -> Iterator[Side]:
    out = put(np.zeros_like(x))
    yield Side(repeated(wait, out.copy_to_device, x), out.copy_to_host)


def download(x: Array) -> Iterator[Side]:
    out = np.zeros_like(x)
    yield Side(repeated(wait, put(x).copy_to_host, out), lambda: out)
