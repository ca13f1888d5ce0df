"""The generator xoroshiro128+ of Blackman and Vigna (2016), with the same sequences as Numba's.

Each thread has a state of its own, which is 2⁶⁴ steps ahead of the one before.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import integer
from .._errors import ArgumentError
from ._allocation import device_array
from ._arrays import DeviceNDArray
from .types import from_dtype

__all__ = [
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_state",
    "init_xoroshiro128p_states",
    "xoroshiro128p_dtype",
    "xoroshiro128p_jump",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_type",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = from_dtype(xoroshiro128p_dtype)

_U = np.uint64
_Words = NDArray[np.uint64]
# The low and the high half of the polynomial that makes 2⁶⁴ steps.
_JUMP = _U(0xBEAC0467EBA5FACB), _U(0xD86B048B86AA9922)


# Kernels call these three on numbers, and the host on arrays.


def _stepped(a: Any, b: Any) -> Any:
    mixed = a ^ b
    first = ((a << _U(55)) | (a >> _U(9))) ^ mixed ^ (mixed << _U(14))
    return first, (mixed << _U(36)) | (mixed >> _U(28))


def _jumped(a: Any, b: Any) -> Any:
    first = second = a ^ a
    for half in _JUMP:
        for bit in range(64):
            if (half >> _U(bit)) & _U(1):
                first, second = first ^ a, second ^ b
            a, b = _stepped(a, b)
    return first, second


def _split_mix(seed: Any) -> Any:
    """The first output of SplitMix64."""
    word = seed + _U(0x9E3779B97F4A7C15)
    word = (word ^ (word >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _U(27))) * _U(0x94D049BB133111EB)
    return word ^ (word >> _U(31))


def init_xoroshiro128p_state(states: Any, index: Any, seed: Any) -> None:
    """Start `states[index]` from a seed."""
    state = states[int(index)]
    state["s0"] = state["s1"] = _split_mix(_U(seed))


def xoroshiro128p_jump(states: Any, index: Any) -> None:
    """Advance `states[index]` by 2⁶⁴ steps."""
    state = states[int(index)]
    state["s0"], state["s1"] = _jumped(state["s0"], state["s1"])


def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """A uint64 from `states[index]`, which advances by one step."""
    state = states[int(index)]
    a, b = state["s0"], state["s1"]
    state["s0"], state["s1"] = _stepped(a, b)
    return np.add(a, b)


def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """A float64 from 0 up to 1."""
    return np.float64(np.int64(xoroshiro128p_next(states, index) >> _U(11))) * 2.0**-53


def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """The same rounded to float32, which is 1 about once in 2²⁵ times."""
    return np.float32(xoroshiro128p_uniform_float64(states, index))


def _box_muller(states: Any, index: Any, real: Any) -> Any:
    """Numba draws float32 for both widths."""
    radius = math.sqrt(real(-2) * real(math.log(xoroshiro128p_uniform_float32(states, index))))
    return radius * math.cos(real(math.tau) * real(xoroshiro128p_uniform_float32(states, index)))


def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A float32 with mean 0 and variance 1. It takes two steps."""
    return _box_muller(states, index, np.float32)


def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """A float64 with mean 0 and variance 1. It takes two steps."""
    return _box_muller(states, index, np.float64)


# A jump is linear in the 128 bits of a state. So it is a matrix, whose rows are the jumps of
# single bits, and whose square jumps twice as far.


def _times(states: _Words, matrix: _Words) -> _Words:
    rows, sums = matrix.reshape(16, 8, 2), np.zeros((16, 256, 2), _U)
    for bit in range(8):
        sums[:, 1 << bit : 2 << bit] = sums[:, : 1 << bit] ^ rows[:, bit, None]
    result = np.zeros_like(states)
    for table, column in zip(sums, states.astype("<u8").view(np.uint8).T, strict=True):
        result ^= table.take(column, axis=0)
    return result


@cache
def _one_jump() -> _Words:
    bits = np.packbits(np.eye(128, dtype=np.uint8), axis=1, bitorder="little").view("<u8")
    return np.stack(_jumped(*bits.T), axis=1)


def _doubling_jumps() -> Iterator[_Words]:
    matrix = _one_jump()
    while True:
        yield matrix
        matrix = _times(matrix, matrix)


def init_xoroshiro128p_states(
    states: DeviceNDArray, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> None:
    """Fill `states` from a seed, with the first one `subsequence_start` jumps ahead."""
    if getattr(states, "dtype", None) != xoroshiro128p_dtype or states.ndim != 1:
        raise ArgumentError("the states are a 1-D array of `xoroshiro128p_dtype`")
    seed = integer(int(seed) if isinstance(seed, float) else seed, "a seed", -(2**63), 2**64)
    start = integer(subsequence_start, "`subsequence_start`")
    words = _split_mix(np.full((1, 2), seed % 2**64, _U))
    for bit, matrix in zip(range(start.bit_length()), _doubling_jumps(), strict=False):
        words = _times(words, matrix) if start >> bit & 1 else words
    jumps = _doubling_jumps()
    while len(words) < len(states):
        words = np.concatenate([words, _times(words[: len(states) - len(words)], next(jumps))])
    states[:] = words[: len(states)].view(xoroshiro128p_dtype)[:, 0]


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: Any = 0
) -> DeviceNDArray:
    """A device array of `n` states, one for each thread."""
    states = device_array(integer(n, "the number of states"), xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start)
    return states
