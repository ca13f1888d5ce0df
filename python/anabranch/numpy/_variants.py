"""Lets the cost model choose between NumPy's BLAS or LAPACK and our own code."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from numpy.typing import NDArray

from .._native import array_choose, array_lend, linalg, ndarray


def by_linalg(operation: str, a: NDArray[Any], b: NDArray[Any] | None = None) -> NDArray[Any]:
    """On the cores alone, since looking for devices takes a program's time and memory."""
    return linalg(operation, a, b, on_cpu=True)


def compute(*arrays: Any) -> None:
    """Run what these wait for."""
    for x in arrays:
        if type(x) is ndarray and not x._is_small:
            array_lend(x, "linear algebra")


def quickest(
    name: str,
    operands: Sequence[ndarray],
    lengths: Sequence[int],
    variants: dict[str, Callable[[], Any]],
    is_open: bool = True,
) -> Any:
    """The result of one variant, NumPy's being first. The work is the product of `lengths`.

    Unless the question `is_open`, ours runs only where every run has to give the same bits.
    """
    if not is_open:
        return array_choose(name, "", 0, [(key, run, 1) for key, run in variants.items()], False)
    # Or the variant would be charged for them.
    compute(*operands)
    # Powers of two, so that a loop over sizes shares its measurements.
    rounded = [1 << (length - 1).bit_length() for length in lengths]
    layouts = ["C" if x.strides[-1] == x.itemsize else "F" for x in operands]
    footprint = f"{operands[0].dtype.char} {''.join(layouts)} {rounded}"
    size = prod(rounded)
    scale = size / prod(lengths)
    listed = [(key, run, scale) for key, run in variants.items()]
    return array_choose(name, footprint, size, listed, is_open)
