"""Transposing into an array that exists."""

from .._arrays import DeviceNDArray

__all__ = ["transpose"]


def transpose(a: DeviceNDArray, b: DeviceNDArray | None = None) -> DeviceNDArray:
    """Copy the transpose of `a` into `b`, or into a new array, and return that."""
    if b is None:
        return a.transpose()
    b.copy_to_device(a.transpose())
    return b
