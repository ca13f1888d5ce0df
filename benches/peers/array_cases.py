"""Array programs as people write them for NumPy. Each takes the module as `np`.

They leave their arguments as they were, and return one array.
"""

from collections.abc import Callable
from typing import Any

import numpy

Array = Any

WAVE_STEPS, LIFE_STEPS, MEANS_STEPS, SOLVER_STEPS, REACTION_STEPS = 20, 40, 3, 50, 40
GRAVITY, DT = 9.81, 0.02
RATE, VOLATILITY = 0.02, 0.3
FEED, KILL = 0.055, 0.062
DRIFT, NOISE, BARRIER = -0.0008, 0.053, 1.4


def shallow_water(np: Any, h: Array, u: Array, v: Array) -> Array:
    for _ in range(WAVE_STEPS):
        u = u - DT * GRAVITY * (np.roll(h, -1, 1) - h)
        v = v - DT * GRAVITY * (np.roll(h, -1, 0) - h)
        east, south = h * u, h * v
        h = h - DT * (east - np.roll(east, 1, 1) + south - np.roll(south, 1, 0))
    return h


def normal_cdf(np: Any, d: Array) -> Array:
    """Abramowitz and Stegun's formula 26.2.17."""
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = 0.31938153 + k * (
        -0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))
    )
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * k * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(np: Any, price: Array, strike: Array, years: Array) -> Array:
    spread = VOLATILITY * np.sqrt(years)
    d = (np.log(price / strike) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
    return price * normal_cdf(np, d) - strike * np.exp(-RATE * years) * normal_cdf(np, d - spread)


def generation(np: Any, board: Array) -> Array:
    around, (n, m) = np.pad(board, 1), board.shape
    count = sum(around[i : i + n, j : j + m] for i in range(3) for j in range(3)) - board
    return ((count == 3) | ((count == 2) & (board == 1))).astype(np.uint8)


def life(np: Any, board: Array) -> Array:
    for _ in range(LIFE_STEPS):
        board = generation(np, board)
    return board


def k_means(np: Any, points: Array, centres: Array) -> Array:
    for _ in range(MEANS_STEPS):
        nearest = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
        sums = [np.bincount(nearest, column, len(centres)) for column in points.T]
        centres = np.stack(sums, axis=1) / np.bincount(nearest, minlength=len(centres))[:, None]
    return centres


def conjugate_gradients(np: Any, b: Array) -> Array:
    x, r, p = np.zeros_like(b), b.copy(), np.pad(b, 1)
    inner, old = p[1:-1, 1:-1], (r * r).sum()
    for _ in range(SOLVER_STEPS):
        q = 4 * inner - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
        step = old / (inner * q).sum()
        x += step * inner
        r -= step * q
        new = (r * r).sum()
        inner[...] = r + new / old * inner
        old = new
    return x


def layer_norm(np: Any, x: Array, gain: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


def laplacian(a: Array) -> Array:
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]


def changes(u: Array, v: Array) -> tuple[Array, Array]:
    a, b = u[1:-1, 1:-1], v[1:-1, 1:-1]
    reaction = a * b * b
    return (
        0.16 * laplacian(u) - reaction + FEED * (1 - a),
        0.08 * laplacian(v) + reaction - (FEED + KILL) * b,
    )


def gray_scott(np: Any, u: Array, v: Array) -> Array:
    u, v = u.copy(), v.copy()
    for _ in range(REACTION_STEPS):
        du, dv = changes(u, v)
        u[1:-1, 1:-1] += du
        v[1:-1, 1:-1] += dv
    return v


def monte_carlo(np: Any, shocks: Array) -> Array:
    """The price of a call that lapses at a barrier, and the share of paths that stay below it."""
    price, alive = np.ones(shocks.shape[1]), np.ones(shocks.shape[1], bool)
    for shock in shocks:
        price[alive] *= np.exp(DRIFT + NOISE * shock[alive])
        alive &= price < BARRIER
    return np.array([(price - 1)[alive & (price > 1)].sum(), alive.sum()]) / len(price)


def arguments(name: str) -> list[Array]:
    """NumPy's arrays for the program of this name."""
    generator = numpy.random.default_rng(0)
    uniform, normal, grid = generator.uniform, generator.standard_normal, (512, 512)
    makers: dict[str, Callable[[], list[Array]]] = {
        "shallow_water": lambda: [uniform(1, 1.1, grid), numpy.zeros(grid), numpy.zeros(grid)],
        "black_scholes": lambda: [uniform(low, 10 * low, 2_000_000) for low in (5, 6, 0.5)],
        "life": lambda: [generator.integers(0, 2, (2048, 2048), numpy.uint8)],
        "k_means": lambda: [normal((100_000, 8)), normal((16, 8))],
        "conjugate_gradients": lambda: [uniform(0, 1, grid)],
        "layer_norm": lambda: [normal(shape, numpy.float32) for shape in ((8192, 768), 768, 768)],
        "gray_scott": lambda: [uniform(0.5, 1, grid), uniform(0, 0.5, grid)],
        "monte_carlo": lambda: [normal((32, 250_000))],
    }
    return makers[name]()
