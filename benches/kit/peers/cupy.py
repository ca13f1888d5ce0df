"""CuPy, with kernels in CUDA C."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np
from kernel_cases import Array
from measure import Side

from . import groups, repeated

VERSION = cupy.__version__
VIEWS = {"cupy.asarray": cupy.asarray, "cupy.from_dlpack": cupy.from_dlpack}

SOURCE = r"""
extern "C" __global__ void saxpy(float* __restrict__ y, const float* __restrict__ x, float a,
                                 int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void stencil(float* __restrict__ to, const float* __restrict__ old, int n) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < 1 || j < 1 || i >= n - 1 || j >= n - 1) return;
    int at = i * n + j;
    to[at] = 0.2f * (old[at] + (old[at - n] + old[at + n] + old[at - 1] + old[at + 1]));
}

extern "C" __global__ void n_body(float* __restrict__ pull, const float* __restrict__ bodies,
                                  float softening, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = bodies[i], y = bodies[n + i], z = bodies[2 * n + i], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float dx = bodies[j] - x, dy = bodies[n + j] - y, dz = bodies[2 * n + j] - z;
        float square = softening + dx * dx + dy * dy + dz * dz;
        float strength = bodies[3 * n + j] / (square * sqrtf(square));
        ax += strength * dx, ay += strength * dy, az += strength * dz;
    }
    pull[i] = ax, pull[n + i] = ay, pull[2 * n + i] = az;
}
"""

put, get, matmul, cholesky = cupy.array, cupy.asnumpy, cupy.matmul, cupy.linalg.cholesky


def start(gpu: int | None) -> None:
    if gpu is None:
        raise RuntimeError("CuPy needs a GPU")
    cupy.cuda.Device(gpu).use()


def wait(array: Any = None) -> Any:
    cupy.cuda.get_current_stream().synchronize()
    return array


def add_one(array: Any) -> None:
    array += np.float32(1)


def side(label: str, out: Any, function: Any, *arguments: Any) -> Side:
    return Side(repeated(wait, function, *arguments), out.get, label)


def raw(name: str) -> Any:
    options = () if cupy.cuda.runtime.is_hip else ("--use_fast_math",)
    return cupy.RawKernel(SOURCE, name, options=options)


def saxpy(y: Array, x: Array, a: float) -> Iterator[Side]:
    on_x, n = put(x), len(x)
    for size in sorted({min(n, 256), min(n, 1024)}):
        given = (put(y), on_x, np.float32(a), np.int32(n))
        launch = (groups(n, size),), (size,), given
        yield side(f"RawKernel, blocks of {size}", given[0], raw("saxpy"), *launch)
    kernel = cupy.ElementwiseKernel("float32 x, float32 a", "float32 y", "y += a * x", "add_scaled")
    out = put(y)
    yield side("ElementwiseKernel", out, kernel, on_x, np.float32(a), out)


def stencil(new: Array, old: Array) -> Iterator[Side]:
    on_old, n = put(old), len(old)
    for block in (32, 8), (128, 2), (256, 1):
        given, grid = (put(new), on_old, np.int32(n)), tuple(groups(n, size) for size in block)
        yield side(f"RawKernel, blocks of {block}", given[0], raw("stencil"), grid, block, given)


def total(out: Array, x: Array) -> Iterator[Side]:
    on_x, last = put(x), [None]

    def add_up() -> None:
        last[0] = on_x.sum()

    yield Side(repeated(wait, add_up), lambda: get(last[0]).reshape(out.shape), "sum")


def n_body(pull: Array, bodies: Array, softening: float) -> Iterator[Side]:
    n = bodies.shape[1]
    for size in 128, 256:
        given = (put(pull), put(bodies), np.float32(softening), np.int32(n))
        launch = (groups(n, size),), (size,), given
        yield side(f"RawKernel, fast maths, blocks of {size}", given[0], raw("n_body"), *launch)


def upload(x: Array) -> Iterator[Side]:
    out = cupy.zeros(x.shape, x.dtype)
    yield side("", out, out.set, x)


def download(x: Array) -> Iterator[Side]:
    out = np.zeros_like(x)
    yield Side(repeated(wait, partial(put(x).get, out=out)), lambda: out)
