"""Ten functions as Numba's users write them. Anabranch and Numba get the same source."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

Array = NDArray[Any]
CX, CY = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


def biquad(x: Array, b0: float, b1: float, b2: float, a1: float, a2: float) -> Array:
    y = np.zeros_like(x)
    for n in range(2, len(x)):
        y[n] = b0 * x[n] + b1 * x[n - 1] + b2 * x[n - 2] - a1 * y[n - 1] - a2 * y[n - 2]
    return y


def alignment(a: Array, b: Array, gap: int) -> int:
    score = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    best = 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = score[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1)
            score[i, j] = max(0, match, score[i - 1, j] - gap, score[i, j - 1] - gap)
            best = max(best, score[i, j])
    return best


def cell_list(pos: Array, box: float, cutoff: float) -> Array:
    n, cells = len(pos), int(box / cutoff)
    head, following = np.full((cells, cells, cells), -1), np.empty(n, np.int64)
    home = np.empty((n, 3), np.int64)
    for i in range(n):
        for d in range(3):
            home[i, d] = int(pos[i, d] / box * cells)
        following[i] = head[home[i, 0], home[i, 1], home[i, 2]]
        head[home[i, 0], home[i, 1], home[i, 2]] = i
    force = np.zeros((n, 3))
    for i in prange(n):
        fx = fy = fz = 0.0
        for cx in range(home[i, 0] - 1, home[i, 0] + 2):
            for cy in range(home[i, 1] - 1, home[i, 1] + 2):
                for cz in range(home[i, 2] - 1, home[i, 2] + 2):
                    j = head[cx % cells, cy % cells, cz % cells]
                    while j >= 0:
                        dx, dy, dz = (
                            pos[i, 0] - pos[j, 0],
                            pos[i, 1] - pos[j, 1],
                            pos[i, 2] - pos[j, 2],
                        )
                        dx -= box * np.rint(dx / box)
                        dy -= box * np.rint(dy / box)
                        dz -= box * np.rint(dz / box)
                        r2 = dx * dx + dy * dy + dz * dz
                        if j != i and r2 < cutoff * cutoff:
                            inverse = 1 / (r2 + 0.5)
                            sixth = inverse * inverse * inverse
                            size = 24 * sixth * (2 * sixth - 1) * inverse
                            fx, fy, fz = fx + size * dx, fy + size * dy, fz + size * dz
                        j = following[j]
        force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
    return force


def lattice_boltzmann(start: Array, omega: float, steps: int) -> Array:
    f, g = start.copy(), np.empty_like(start)
    _, nx, ny = f.shape
    for _ in range(steps):
        for x in prange(nx):
            for y in range(ny):
                rho = ux = uy = 0.0
                for q in range(9):
                    rho += f[q, x, y]
                    ux += CX[q] * f[q, x, y]
                    uy += CY[q] * f[q, x, y]
                ux, uy = ux / rho, uy / rho
                for q in range(9):
                    along = 3 * (CX[q] * ux + CY[q] * uy)
                    rest = 1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy)
                    relaxed = f[q, x, y] + omega * (WEIGHTS[q] * rho * rest - f[q, x, y])
                    g[q, (x + CX[q]) % nx, (y + CY[q]) % ny] = relaxed
        f, g = g, f
    return f


def histogram(x: Array, low: float, high: float, bins: int) -> Array:
    parts, scale = 16, bins / (high - low)
    counts = np.zeros((parts, bins), np.int64)
    for part in prange(parts):
        for i in range(part * len(x) // parts, (part + 1) * len(x) // parts):
            if low <= x[i] < high:
                counts[part, int((x[i] - low) * scale)] += 1
    return counts.sum(axis=0)


def sparse_product(starts: Array, columns: Array, values: Array, x: Array) -> Array:
    y = np.empty(len(starts) - 1)
    for row in prange(len(y)):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total
    return y


def mandelbrot(size: int, limit: int) -> Array:
    image = np.empty((size, size), np.int32)
    for i in prange(size):
        for j in range(size):
            real, imag = -2 + 2.6 * j / size, -1.3 + 2.6 * i / size
            x = y = 0.0
            count = 0
            while count < limit and x * x + y * y <= 4:
                x, y = x * x - y * y + real, 2 * x * y + imag
                count += 1
            image[i, j] = count
    return image


def gravity(pos: Array, mass: Array, softening: float) -> Array:
    pull = np.zeros_like(pos)
    for i in prange(len(pos)):
        for j in range(len(pos)):
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + softening
            size = mass[j] / (r2 * math.sqrt(r2))
            pull[i, 0] += size * dx
            pull[i, 1] += size * dy
            pull[i, 2] += size * dz
    return pull


def portfolio(price: Array, strike: Array, years: Array, rate: float, sigma: float) -> float:
    total = 0.0
    for i in prange(len(price)):
        spread = sigma * math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + rate * years[i]) / spread + spread / 2
        first = 0.5 + 0.5 * math.erf(d1 / math.sqrt(2))
        second = 0.5 + 0.5 * math.erf((d1 - spread) / math.sqrt(2))
        total += price[i] * first - strike[i] * math.exp(-rate * years[i]) * second
    return total


def nearest_centre(points: Array, centres: Array) -> Array:
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        best, least = 0, np.inf
        for c in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < least:
                best, least = c, distance
        labels[i] = best
    return labels


def cases() -> dict[Callable[..., Any], Callable[[], tuple[Any, ...]]]:
    """What makes the arguments of each."""
    generator = np.random.default_rng(0)
    real, whole = generator.random, generator.integers

    def matrix(rows: int) -> tuple[Any, ...]:
        starts = np.cumsum([0, *whole(5, 40, rows)]).astype(np.int32)
        near = np.repeat(np.arange(rows), np.diff(starts)) + whole(-2000, 2000, starts[-1])
        return starts, (near % rows).astype(np.int32), real(starts[-1]), real(rows)

    return {
        biquad: lambda: (real(10**6), 0.2, 0.4, 0.2, -0.4, 0.2),
        alignment: lambda: (*whole(0, 4, (2, 1500), np.uint8), 1),
        cell_list: lambda: (real((20_000, 3)) * 30, 30.0, 2.5),
        lattice_boltzmann: lambda: (
            WEIGHTS[:, None, None] * (1 + real((9, 250, 250)) / 10),
            1.2,
            10,
        ),
        histogram: lambda: (generator.normal(size=4 * 10**6), -3.0, 3.0, 200),
        sparse_product: lambda: matrix(200_000),
        mandelbrot: lambda: (500, 200),
        gravity: lambda: (real((2000, 3)), real(2000), 0.01),
        portfolio: lambda: (*(50 + 50 * real((2, 10**6))), 0.1 + real(10**6), 0.02, 0.3),
        nearest_centre: lambda: (real((100_000, 8)), real((16, 8))),
    }
