"""Totals of what the process has done."""

from typing import Any

from . import _native


def counters() -> dict[str, Any]:
    """Return this process's totals so far. Subtract two of them to see what some code costs.

    `launches` counts kernels that were started, and `compiles` those that were not in the cache.
    `device_waits` counts the times that the host blocked on a device. `bytes_to_device`,
    `bytes_from_device` and `bytes_within_device` count the copies of arrays, and `bytes_sent` the
    messages to other ranks. `fallbacks` maps the name of a NumPy function to the calls that were
    left to NumPy by `anabranch.numpy`.
    """
    return {**dict(_native.counters()), "fallbacks": _native.array_fallbacks()}
