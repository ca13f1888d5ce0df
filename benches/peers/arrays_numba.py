"""The programs of `array_cases`, rewritten as parallel loops with no temporaries for Numba."""

import math

import numba
import numpy as np
from array_cases import (
    BARRIER,
    DRIFT,
    DT,
    FEED,
    GRAVITY,
    KILL,
    LIFE_STEPS,
    MEANS_STEPS,
    NOISE,
    RATE,
    REACTION_STEPS,
    SOLVER_STEPS,
    VOLATILITY,
    WAVE_STEPS,
    Array,
)
from numba import prange

serial = numba.njit(fastmath=True, error_model="numpy", cache=True)
parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)


@parallel
def shallow_water(h: Array, u: Array, v: Array) -> Array:
    n, h, u, v, new = len(h), h.copy(), u.copy(), v.copy(), np.empty_like(h)
    for _ in range(WAVE_STEPS):
        for i in prange(n):
            _accelerate(u[i], v[i], h[i], h[(i + 1) % n])
        for i in prange(n):
            above = (i + n - 1) % n
            _flow(new[i], h[i], u[i], v[i], h[above], v[above])
        h, new = new, h
    return h


@serial
def _accelerate(u: Array, v: Array, h: Array, below: Array) -> None:
    for j in range(len(h) - 1):
        u[j] -= DT * GRAVITY * (h[j + 1] - h[j])
    u[-1] -= DT * GRAVITY * (h[0] - h[-1])
    for j in range(len(h)):
        v[j] -= DT * GRAVITY * (below[j] - h[j])


@serial
def _flow(new: Array, h: Array, u: Array, v: Array, h_above: Array, v_above: Array) -> None:
    new[0] = h[0] - DT * (h[0] * (u[0] + v[0]) - h[-1] * u[-1] - h_above[0] * v_above[0])
    for j in range(len(h) - 1):
        k = j + 1
        new[k] = h[k] - DT * (h[k] * (u[k] + v[k]) - h[j] * u[j] - h_above[k] * v_above[k])


@serial
def _normal_cdf(d: float) -> float:
    k = 1 / (1 + 0.2316419 * abs(d))
    series = 0.31938153 + k * (
        -0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))
    )
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * k * series
    return 1 - tail if d > 0 else tail


@parallel
def black_scholes(price: Array, strike: Array, years: Array) -> Array:
    call = np.empty_like(price)
    for i in prange(len(price)):
        spread = VOLATILITY * math.sqrt(years[i])
        d = (math.log(price[i] / strike[i]) + (RATE + 0.5 * VOLATILITY**2) * years[i]) / spread
        discounted = strike[i] * math.exp(-RATE * years[i])
        call[i] = price[i] * _normal_cdf(d) - discounted * _normal_cdf(d - spread)
    return call


@serial
def _live(new: Array, a: Array, b: Array, c: Array) -> None:
    for j in range(len(b) - 2):
        count = np.uint8(a[j] + a[j + 1] + a[j + 2] + b[j] + b[j + 2] + c[j] + c[j + 1] + c[j + 2])
        new[j + 1] = np.uint8(count | b[j + 1]) == 3


@parallel
def life(board: Array) -> Array:
    n, m = board.shape
    old, new = np.zeros((n + 2, m + 2), np.uint8), np.zeros((n + 2, m + 2), np.uint8)
    old[1:-1, 1:-1] = board
    for _ in range(LIFE_STEPS):
        for i in prange(n):
            _live(new[i + 1], old[i], old[i + 1], old[i + 2])
        old, new = new, old
    return old[1:-1, 1:-1]


@serial
def _assign(sums: Array, points: Array, across: Array) -> None:
    """The last column of `sums` counts. The centres are columns, so that the lanes take them."""
    distances = np.empty(across.shape[1])
    for point in points:
        distances[:] = 0
        for d in range(len(point)):
            for c in range(len(distances)):
                distances[c] += (point[d] - across[d, c]) ** 2
        nearest = distances.argmin()
        for d in range(len(point)):
            sums[nearest, d] += point[d]
        sums[nearest, -1] += 1


@serial
def _means(sums: Array) -> Array:
    total = sums.sum(axis=0)
    return total[:, :-1] / total[:, -1:]


@parallel
def k_means(points: Array, centres: Array) -> Array:
    (k, width), n, parts = centres.shape, len(points), 64
    for _ in range(MEANS_STEPS):
        sums, across = np.zeros((parts, k, width + 1)), centres.T.copy()
        for part in prange(parts):
            _assign(sums[part], points[part * n // parts : (part + 1) * n // parts], across)
        centres = _means(sums)
    return centres


@serial
def _apply(q: Array, above: Array, p: Array, below: Array) -> float:
    total = 0.0
    for j in range(len(q)):
        q[j] = 4 * p[j + 1] - above[j + 1] - below[j + 1] - p[j] - p[j + 2]
        total += p[j + 1] * q[j]
    return total


@parallel
def conjugate_gradients(b: Array) -> Array:
    n, m = b.shape
    x, r, q, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((n + 2, m + 2))
    p[1:-1, 1:-1] = b
    old = (b * b).sum()
    for _ in range(SOLVER_STEPS):
        curvature, new = 0.0, 0.0
        for i in prange(n):
            curvature += _apply(q[i], p[i], p[i + 1], p[i + 2])
        step = old / curvature
        for i in prange(n):
            for j in range(m):
                r[i, j] -= step * q[i, j]
                new += r[i, j] * r[i, j]
        ratio, old = new / old, new
        for i in prange(n):
            row = p[i + 1, 1:]
            for j in range(m):
                x[i, j] += step * row[j]
                row[j] = r[i, j] + ratio * row[j]
    return x


@parallel
def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    (n, m), y = x.shape, np.empty_like(x)
    for i in prange(n):
        total, squares = np.float32(0), np.float32(0)
        for j in range(m):
            total += x[i, j]
        mean = total / np.float32(m)
        for j in range(m):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = np.float32(1 / math.sqrt(squares / m + 1e-5))
        for j in range(m):
            y[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
    return y


@serial
def _react(new_u: Array, new_v: Array, u: Array, v: Array) -> None:
    """`u` and `v` are three rows."""
    for j in range(len(new_u) - 2):
        a, b = u[1, j + 1], v[1, j + 1]
        spread_u = u[0, j + 1] + u[2, j + 1] + u[1, j] + u[1, j + 2] - 4 * a
        spread_v = v[0, j + 1] + v[2, j + 1] + v[1, j] + v[1, j + 2] - 4 * b
        new_u[j + 1] = a + 0.16 * spread_u - a * b * b + FEED * (1 - a)
        new_v[j + 1] = b + 0.08 * spread_v + a * b * b - (FEED + KILL) * b


@parallel
def gray_scott(u: Array, v: Array) -> Array:
    u, v, new_u, new_v = u.copy(), v.copy(), u.copy(), v.copy()
    for _ in range(REACTION_STEPS):
        for i in prange(len(u) - 2):
            _react(new_u[i + 1], new_v[i + 1], u[i : i + 3], v[i : i + 3])
        u, v, new_u, new_v = new_u, new_v, u, v
    return v


@serial
def _walk(shocks: Array, first: int, count: int) -> tuple[float, float]:
    price, payoff, alive = np.ones(count), 0.0, 0.0
    for step in range(len(shocks)):
        shock = shocks[step, first : first + count]
        for i in range(count):
            if price[i] < BARRIER:
                price[i] *= math.exp(DRIFT + NOISE * shock[i])
    for last in price:
        if last < BARRIER:
            payoff, alive = payoff + max(last - 1, 0.0), alive + 1
    return payoff, alive


@parallel
def monte_carlo(shocks: Array) -> Array:
    n, size, payoff, alive = shocks.shape[1], 2048, 0.0, 0.0
    for block in prange(-(-n // size)):
        part = _walk(shocks, block * size, min(size, n - block * size))
        payoff += part[0]
        alive += part[1]
    return np.array([payoff / n, alive / n])
