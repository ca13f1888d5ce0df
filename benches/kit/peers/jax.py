"""JAX, with each function compiled, and its output's memory donated to it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from kernel_cases import Array
from measure import Side

VERSION = jax.__version__
VIEWS = {"jax.numpy.from_dlpack": jnp.from_dlpack}

put, get, wait = jax.device_put, np.asarray, jax.block_until_ready
matmul = jax.jit(partial(jnp.matmul, precision="highest"))
cholesky = jax.jit(partial(jax.lax.linalg.cholesky, symmetrize_input=False))
convolve = jax.jit(
    partial(jax.lax.conv, window_strides=(1, 1), padding="SAME", precision="highest")
)


def start(gpu: int | None) -> None:
    jax.config.update("jax_enable_x64", True)
    device = jax.devices("cpu")[0] if gpu is None else jax.devices("gpu")[gpu]
    jax.config.update("jax_default_device", device)


def side(function: Callable[[Any, Any], Any], out: Array, x: Array) -> Side:
    # On the CPU, `put` may share the memory of `out`, which is not ours to donate.
    step, on_x, last = jax.jit(function, donate_argnums=0), put(x), [jnp.copy(put(out))]

    def run(times: int) -> None:
        value = last[0]
        for _ in range(times):
            value = step(value, on_x)
        last[0] = wait(value)

    return Side(run, lambda: np.array(last[0]))


def saxpy(y: Array, x: Array, a: float) -> Iterator[Side]:
    yield side(lambda y, x: y + a * x, y, x)


def stencil(new: Array, old: Array) -> Iterator[Side]:
    def step(new: Any, old: Any) -> Any:
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        return new.at[1:-1, 1:-1].set(0.2 * (old[1:-1, 1:-1] + around))

    yield side(step, new, old)


def total(out: Array, x: Array) -> Iterator[Side]:
    yield side(lambda out, x: out + x.sum(), out, x)
