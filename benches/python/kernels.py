"""The kernels of benches/src/bin/kernels, written in Python and launched from it.

usage: kernels.py NAME:SIZE...

Each timed call makes its launch anew, as `kernel.forall(shape)(...)` in a program does.
"""

import json
import math
import sys

import anabranch as ab
import numpy as np
from kernel_cases import Array, arguments, measure


@ab.kernel
def saxpy(y: Array, x: Array, a: float) -> None:
    i = ab.global_id(0)
    y[i] += a * x[i]


@ab.kernel
def stencil(new: Array, old: Array) -> None:
    i, j = ab.global_id(0) + 1, ab.global_id(1) + 1
    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    new[i, j] = 0.2 * (old[i, j] + around)


@ab.kernel
def mandelbrot(counts: Array, reals: Array, imaginaries: Array, limit: int) -> None:
    row, column = ab.global_id(0), ab.global_id(1)
    re, im, x, y, count = reals[column], imaginaries[row], 0.0, 0.0, 0
    while count < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + re, (x + x) * y + im
        count += 1
    counts[row, column] = count


@ab.device
def normal(d: float) -> float:
    k = 1 / (1 + 0.2316419 * abs(d))
    high = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
    series = k * (0.31938153 + k * (-0.356563782 + k * high))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * series
    return 1 - tail if d > 0 else tail


@ab.kernel
def black_scholes(values: Array, options: Array, rate: float, volatility: float) -> None:
    i = ab.global_id(0)
    price, strike, years = options[0, i], options[1, i], options[2, i]
    spread = volatility * math.sqrt(years)
    d = (math.log(price / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    n1, n2 = normal(d), normal(d - spread)
    discounted = strike * math.exp(-rate * years)
    values[0, i] = price * n1 - discounted * n2
    values[1, i] = discounted * (1 - n2) - price * (1 - n1)


@ab.kernel
def n_body(pull: Array, bodies: Array, softening: float) -> None:
    i = ab.global_id(0)
    x, y, z, ax, ay, az = bodies[0, i], bodies[1, i], bodies[2, i], 0.0, 0.0, 0.0
    for j in range(bodies.shape[1]):
        dx, dy, dz = bodies[0, j] - x, bodies[1, j] - y, bodies[2, j] - z
        square = softening + dx * dx + dy * dy + dz * dz
        strength = bodies[3, j] / (square * math.sqrt(square))
        ax += strength * dx
        ay += strength * dy
        az += strength * dz
    pull[0, i], pull[1, i], pull[2, i] = ax, ay, az


def timed(name: str, n: int) -> dict[str, float]:
    kernel, shape = {
        "saxpy": (saxpy, n),
        "stencil": (stencil, (n - 2, n - 2)),
        "fortran_stencil": (stencil, (n - 2, n - 2)),
        "mandelbrot": (mandelbrot, (n, n)),
        "black_scholes": (black_scholes, n),
        "n_body": (n_body, n),
    }[name]
    return measure(lambda *given: kernel.forall(shape)(*given), arguments(name, n, np.float32))


if __name__ == "__main__":
    cases = (case.split(":") for case in sys.argv[1:])
    print(json.dumps({f"{name}:{size}": timed(name, int(size)) for name, size in cases}))
