"""The kernels of benches/src/bin/kernels in Numba, with fastmath and without bounds checks.

usage: kernels_numba.py f32|f64 NAME:SIZE[:FORM]...

Prints a line of JSON with the median time and the weighted sum of each case. Without a form it
tries all the ways of writing the loop, and reports the fastest. Every constant has the arrays'
type, since a bare literal would make the arithmetic 64-bit.
"""

import json
import math
import sys

import numpy as np
from kernel_cases import Array, arguments, measure
from numba import njit, prange, uint64

inline = njit(fastmath=True, error_model="numpy", inline="always")
serial = njit(fastmath=True, error_model="numpy", cache=True)
parallel = njit(fastmath=True, error_model="numpy", cache=True, parallel=True)


@parallel
def saxpy_elements(y: Array, x: Array, a: float) -> None:
    for i in prange(len(y)):
        y[i] += a * x[i]


@serial
def saxpy_serial(y: Array, x: Array, a: float) -> None:
    for i in range(len(y)):
        y[i] += a * x[i]


@parallel
def stencil_indices(new: Array, old: Array) -> None:
    fifth = new.dtype.type(0.2)
    for i in prange(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = fifth * (old[i, j] + around)


@parallel
def stencil_rows(new: Array, old: Array) -> None:
    """Unsigned indices spare the test for a negative one."""
    fifth, one = new.dtype.type(0.2), uint64(1)
    for i in prange(old.shape[0] - 2):
        up, row, down, out = old[i], old[i + 1], old[i + 2], new[i + 1]
        for j in range(one, uint64(len(row) - 1)):
            out[j] = fifth * (row[j] + up[j] + down[j] + row[j - one] + row[j + one])


@parallel
def stencil_columns(new: Array, old: Array) -> None:
    fifth = new.dtype.type(0.2)
    for j in prange(1, old.shape[1] - 1):
        for i in range(1, old.shape[0] - 1):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = fifth * (old[i, j] + around)


@parallel
def mandelbrot_pixels(counts: Array, reals: Array, imaginaries: Array, limit: int) -> None:
    zero, four = reals.dtype.type(0), reals.dtype.type(4)
    for row in prange(counts.shape[0]):
        for column in range(counts.shape[1]):
            re, im, x, y, count = reals[column], imaginaries[row], zero, zero, 0
            while count < limit and x * x + y * y <= four:
                x, y = x * x - y * y + re, (x + x) * y + im
                count += 1
            counts[row, column] = count


@inline
def normal(d: float, real: type) -> float:
    k = real(1) / (real(1) + real(0.2316419) * abs(d))
    high = real(1.781477937) + k * (real(-1.821255978) + k * real(1.330274429))
    series = k * (real(0.31938153) + k * (real(-0.356563782) + k * high))
    tail = real(0.3989422804014327) * math.exp(real(-0.5) * d * d) * series
    return real(1) - tail if d > 0 else tail


@parallel
def black_scholes_options(values: Array, options: Array, rate: float, volatility: float) -> None:
    real = values.dtype.type
    for i in prange(options.shape[1]):
        price, strike, years = options[0, i], options[1, i], options[2, i]
        spread = volatility * math.sqrt(years)
        drift = (rate + real(0.5) * volatility * volatility) * years
        d = (math.log(price / strike) + drift) / spread
        n1, n2 = normal(d, real), normal(d - spread, real)
        discounted = strike * math.exp(-rate * years)
        values[0, i] = price * n1 - discounted * n2
        values[1, i] = discounted * (real(1) - n2) - price * (real(1) - n1)


@parallel
def n_body_sums(pull: Array, bodies: Array, softening: float) -> None:
    zero = pull.dtype.type(0)
    xs, ys, zs, masses = bodies[0], bodies[1], bodies[2], bodies[3]
    for i in prange(len(xs)):
        x, y, z, ax, ay, az = xs[i], ys[i], zs[i], zero, zero, zero
        for j in range(len(xs)):
            dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
            square = softening + dx * dx + dy * dy + dz * dz
            strength = masses[j] / (square * math.sqrt(square))
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        pull[0, i], pull[1, i], pull[2, i] = ax, ay, az


@parallel
def n_body_reciprocal(pull: Array, bodies: Array, softening: float) -> None:
    """Lets fastmath use an approximate reciprocal square root."""
    zero, one = pull.dtype.type(0), pull.dtype.type(1)
    xs, ys, zs, masses = bodies[0], bodies[1], bodies[2], bodies[3]
    for i in prange(len(xs)):
        x, y, z, ax, ay, az = xs[i], ys[i], zs[i], zero, zero, zero
        for j in range(len(xs)):
            dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
            near = one / math.sqrt(softening + dx * dx + dy * dy + dz * dz)
            strength = masses[j] * near * near * near
            ax += strength * dx
            ay += strength * dy
            az += strength * dz
        pull[0, i], pull[1, i], pull[2, i] = ax, ay, az


FORMS = {
    "saxpy": {"elements": saxpy_elements, "serial": saxpy_serial},
    "stencil": {"indices": stencil_indices, "rows": stencil_rows},
    "fortran_stencil": {
        "indices": stencil_columns,
        "rows": lambda new, old: stencil_rows(new.T, old.T),
    },
    "mandelbrot": {"pixels": mandelbrot_pixels},
    "black_scholes": {"options": black_scholes_options},
    "n_body": {"sums": n_body_sums, "reciprocal": n_body_reciprocal},
}


def main() -> None:
    real = {"f32": np.float32, "f64": np.float64}[sys.argv[1]]
    results = {}
    for case in sys.argv[2:]:
        name, size, *forms = case.split(":")
        tried = [
            measure(FORMS[name][form], arguments(name, int(size), real)) | {"form": form}
            for form in forms or FORMS[name]
        ]
        results[f"{name}:{size}"] = min(tried, key=lambda result: result["seconds"])
    print(json.dumps(results))


main()
