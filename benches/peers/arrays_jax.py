"""The programs of `array_cases`, each compiled whole by JAX, with its loop inside."""

from functools import partial

import array_cases as cases
import jax
import jax.numpy as jnp
from array_cases import DT, GRAVITY, Array
from jax.lax import fori_loop

jax.config.update("jax_enable_x64", True)

black_scholes = jax.jit(partial(cases.black_scholes, jnp))
layer_norm = jax.jit(partial(cases.layer_norm, jnp))


@jax.jit
def shallow_water(h: Array, u: Array, v: Array) -> Array:
    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        h, u, v = state
        u = u - DT * GRAVITY * (jnp.roll(h, -1, 1) - h)
        v = v - DT * GRAVITY * (jnp.roll(h, -1, 0) - h)
        east, south = h * u, h * v
        return h - DT * (east - jnp.roll(east, 1, 1) + south - jnp.roll(south, 1, 0)), u, v

    return fori_loop(0, cases.WAVE_STEPS, step, (h, u, v))[0]


@jax.jit
def life(board: Array) -> Array:
    return fori_loop(0, cases.LIFE_STEPS, lambda _, old: cases.generation(jnp, old), board)


@jax.jit
def k_means(points: Array, centres: Array) -> Array:
    def step(_: int, centres: Array) -> Array:
        # A point's own length does not change which centre is nearest, so a product will do.
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        sums = jax.ops.segment_sum(points, nearest, len(centres))
        return sums / jnp.bincount(nearest, length=len(centres))[:, None]

    return fori_loop(0, cases.MEANS_STEPS, step, centres)


@jax.jit
def conjugate_gradients(b: Array) -> Array:
    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, p, old = state
        q = -cases.laplacian(jnp.pad(p, 1))
        length = old / jnp.vdot(p, q)
        r = r - length * q
        new = jnp.vdot(r, r)
        return x + length * p, r, r + new / old * p, new

    return fori_loop(0, cases.SOLVER_STEPS, step, (jnp.zeros_like(b), b, b, jnp.vdot(b, b)))[0]


@jax.jit
def gray_scott(u: Array, v: Array) -> Array:
    def step(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(a + jnp.pad(d, 1) for a, d in zip(state, cases.changes(*state), strict=True))

    return fori_loop(0, cases.REACTION_STEPS, step, (u, v))[1]


@jax.jit
def monte_carlo(shocks: Array) -> Array:
    price, alive = jnp.ones(shocks.shape[1]), jnp.ones(shocks.shape[1], bool)
    for shock in shocks:
        price = jnp.where(alive, price * jnp.exp(cases.DRIFT + cases.NOISE * shock), price)
        alive &= price < cases.BARRIER
    return jnp.array([jnp.where(alive & (price > 1), price - 1, 0).sum(), alive.sum()]) / len(price)
