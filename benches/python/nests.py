"""Loop nests as one item and under `@njit`, from the same source, and kernels with awkward indices.

usage: nests.py anabranch|peer NAME...

Prints a line of JSON with the median time and the weighted sum of each case.
"""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import anabranch as ab
import numba
import numpy as np
from kernel_cases import Array, measure


def product_by_dots(c: Array, a: Array, b: Array) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def product_by_rows(c: Array, a: Array, b: Array) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0.0
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def matrix_vector(y: Array, a: Array, x: Array) -> None:
    for i in range(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        y[i] = total


def jacobi(b: Array, a: Array) -> None:
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])


def seidel(a: Array) -> None:
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j + 1] + a[i, j - 1]) / 4


def floyd_warshall(path: Array) -> None:
    n = path.shape[0]
    for k in range(n):
        for i in range(n):
            for j in range(n):
                path[i, j] = min(path[i, j], path[i, k] + path[k, j])


def cholesky(low: Array, a: Array) -> None:
    n = a.shape[0]
    for i in range(n):
        for j in range(i + 1):
            total = a[i, j] + (n if i == j else 0)
            for k in range(j):
                total -= low[i, k] * low[j, k]
            low[i, j] = math.sqrt(total) if i == j else total / low[j, j]


def edit_distance(table: Array, s: Array, t: Array) -> None:
    for i in range(1, len(s)):
        for j in range(1, len(t)):
            change = table[i - 1, j - 1] + (1 if s[i] != t[j] else 0)
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)


def histogram(counts: Array, x: Array) -> None:
    for k in range(len(counts)):
        counts[k] = 0
    for i in range(len(x)):
        counts[int(x[i] * len(counts))] += 1


def running_sum(y: Array, x: Array) -> None:
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = y[i - 1] + x[i]


def count_and_peak(result: Array, x: Array) -> None:
    count, peak = 0, 0.0
    for i in range(len(x)):
        if x[i] > 0.5:
            count += 1
        if x[i] > peak:
            peak = x[i]
    result[0], result[1] = count, peak


def insertion_sort(y: Array, x: Array) -> None:
    for i in range(len(x)):
        j = i
        while j > 0 and y[j - 1] > x[i]:
            y[j] = y[j - 1]
            j -= 1
        y[j] = x[i]


def collatz(lengths: Array) -> None:
    for i in range(len(lengths)):
        n, steps = i + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        lengths[i] = steps


@ab.kernel
def periodic(b: Array, a: Array) -> None:
    i, j = ab.global_id(0), ab.global_id(1)
    n, m = a.shape
    b[i, j] = a[(i + 1) % n, j] + a[(i - 1) % n, j] + a[i, (j + 1) % m] + a[i, (j - 1) % m]


@ab.kernel
def interior(b: Array, a: Array) -> None:
    i, j = ab.global_id(0) + 1, ab.global_id(1) + 1
    b[i, j] = a[i + 1, j] + a[i - 1, j] + a[i, j + 1] + a[i, j - 1]


@ab.kernel
def softmax(y: Array, x: Array) -> None:
    i = ab.global_id(0)
    top = x[i, 0]
    for j in range(x.shape[1]):
        top = max(top, x[i, j])
    total = np.float32(0)
    for j in range(x.shape[1]):
        y[i, j] = math.exp(x[i, j] - top)
        total += y[i, j]
    for j in range(x.shape[1]):
        y[i, j] /= total


def softmax_in_numpy(y: Array, x: Array) -> None:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    np.divide(powers, powers.sum(axis=1, keepdims=True), out=y)


def softmax_in_place(y: Array, x: Array) -> None:
    np.subtract(x, x.max(axis=1, keepdims=True), out=y)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True)


@ab.kernel
def rows_times_vector(y: Array, a: Array, x: Array) -> None:
    i, total = ab.global_id(0), 0.0
    for j in range(a.shape[1]):
        total += a[i, j] * x[j]
    y[i] = total


def rows_in_numba(y: Array, a: Array, x: Array) -> None:
    for i in numba.prange(a.shape[0]):
        total = np.float32(0)
        for j in range(a.shape[1]):
            total += a[i, j] * x[j]
        y[i] = total


def affine(a: Any, b: Any) -> Any:
    return a * b + 1


def case(name: str, is_ours: bool) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The first argument is the output."""
    generator = np.random.default_rng(0)
    real, zeros = generator.random, np.zeros

    def whole(shape: Any, dtype: type) -> Array:
        return generator.integers(1, 100, shape).astype(dtype)

    nests: dict[Callable[..., None], Callable[[], tuple[Any, ...]]] = {
        product_by_dots: lambda: (zeros((200, 200)), real((200, 200)), real((200, 200))),
        product_by_rows: lambda: (zeros((200, 200)), real((200, 200)), real((200, 200))),
        matrix_vector: lambda: (zeros(400), real((400, 400)), real(400)),
        jacobi: lambda: (zeros((300, 300)), real((300, 300))),
        seidel: lambda: (real((300, 300)),),
        floyd_warshall: lambda: (whole((200, 200), np.int32),),
        cholesky: lambda: (zeros((200, 200)), real((200, 200))),
        edit_distance: lambda: (whole((500, 500), np.int64), *whole((2, 500), np.uint8)),
        histogram: lambda: (zeros(256, np.int64), real(100_000)),
        running_sum: lambda: (zeros(100_000), real(100_000)),
        count_and_peak: lambda: (zeros(2), real(100_000)),
        insertion_sort: lambda: (zeros(2000), real(2000)),
        collatz: lambda: (zeros(10_000, np.int64),),
    }
    for nest, given in nests.items():
        if nest.__name__ == name:
            return ab.kernel(nest).forall(1) if is_ours else numba.njit(nest), given()
    match name.split(":"):
        case ["periodic"]:
            launch = periodic.forall((700, 700)) if is_ours else interior.forall((698, 698))
            b, a = zeros((700, 700)), real((700, 700))
            # Both sides then hold the same, if the kernel wraps round rightly.
            if not is_ours:
                b[:] = sum(np.roll(a, shift, axis) for shift in (1, -1) for axis in (0, 1))
            return launch, (b, a)
        case ["softmax", rows, columns, *in_place]:
            peer = softmax_in_place if in_place else softmax_in_numpy
            x = real((int(rows), int(columns)), np.float32)
            return softmax.forall(len(x)) if is_ours else peer, (0 * x, x)
        case ["rows", size]:
            a = real((int(size), int(size)), np.float32)
            peer = numba.njit(rows_in_numba, parallel=True, fastmath=True)
            return rows_times_vector.forall(len(a)) if is_ours else peer, (0 * a[0], a, a[0].copy())
        case _:
            function = (ab if is_ours else numba).vectorize(["float64(float64, float64)"])(affine)
            a, b, result = real(100), real(100), zeros(100)
            result[:] = function(a, b)
            return lambda _: function(a, b), (result,)


side, *names = sys.argv[1:]
print(json.dumps({name: measure(*case(name, side == "anabranch")) for name in names}))
