"""`einsum` of two operands, as a product of stacks of matrices."""

import re
from math import prod
from string import ascii_letters
from typing import Any

import numpy

from .._native import array_empty, array_wrap, ndarray
from ._dispatch import BY_NUMPY, Irregular, native
from ._operands import SMALL, cast, delivered, lazy, miniatures
from ._products import contracted, product
from ._reductions import reduced
from ._views import transpose

_TERM = r"([a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*)"


@native(numpy.einsum)
def _einsum(subscripts: Any, a: Any, b: Any, /, *, out: Any = None, optimize: Any = False) -> Any:
    x, y = lazy(a), lazy(b)
    # By size alone, since NumPy's sums have other bits.
    if (x.size <= SMALL and y.size <= SMALL) or not x.size or not y.size:
        return BY_NUMPY
    left, right, wanted = _labels(subscripts, x.ndim, y.ndim)
    lengths = dict(zip(left, x.shape, strict=True))
    if any(lengths.setdefault(label, n) != n for label, n in zip(right, y.shape, strict=True)):
        return NotImplemented
    dtype = numpy.promote_types(x.dtype, y.dtype)
    if dtype.char in "?e" or not x.ndim or not y.ndim:
        return NotImplemented
    model = numpy.einsum(subscripts, *miniatures((x, y)))
    x, left = _without_own_sums(cast(x, dtype), left, right + wanted)
    y, right = _without_own_sums(cast(y, dtype), right, left + wanted)
    result = _product(x, left, y, right, wanted, lengths)
    if wanted and _order(result) != _order(model):
        ordered = array_empty(result.shape, dtype, array_wrap(model))
        ordered[...] = result
        result = ordered
    return delivered(result, out)


def _labels(subscripts: Any, *ndims: int) -> tuple[str, str, str]:
    """A letter for each axis of the operands and of the result."""
    pattern = f"{_TERM},{_TERM}(?:->{_TERM})?"
    found = type(subscripts) is str and re.fullmatch(pattern, subscripts.replace(" ", ""))
    if not found:
        raise Irregular
    *terms, wanted = found.groups()
    spare = "".join(letter for letter in ascii_letters if letter not in subscripts)
    counts = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    dots = spare[: max(counts)]
    left, right = (
        term.replace("...", dots[len(dots) - n :]) for term, n in zip(terms, counts, strict=True)
    )
    if wanted is None:
        named = "".join(terms).replace("...", "")
        wanted = "..." + "".join(sorted(label for label in named if named.count(label) == 1))
    wanted = wanted.replace("...", dots)
    is_regular = (len(left), len(right)) == ndims and {*dots} <= {*wanted} <= {*left, *right}
    if not is_regular or any(len(set(each)) < len(each) for each in (left, right, wanted)):
        raise Irregular
    return left, right, wanted


def _without_own_sums(x: ndarray, labels: str, needed: str) -> tuple[ndarray, str]:
    """Sum along the axes that nothing else has."""
    if axes := tuple(axis for axis, label in enumerate(labels) if label not in needed):
        x = lazy(reduced("sum", x, axes, False, x.dtype))
    return x, "".join(label for label in labels if label in needed)


def _arranged(x: ndarray, labels: str, order: str) -> Any:
    """A view with an axis for each label of `order`."""
    view = transpose(x, [labels.index(label) for label in order if label in labels])
    return view[(*(slice(None) if label in labels else None for label in order), ...)]


def _product(
    x: ndarray, left: str, y: ndarray, right: str, wanted: str, lengths: dict[str, int]
) -> Any:
    summed = "".join(label for label in left if label not in wanted)
    rows = "".join(label for label in wanted if label not in right)
    columns = "".join(label for label in wanted if label not in left)
    if not (summed and rows and columns):
        # Each element of the larger operand is used once, so there is nothing to gain by tiles.
        x, y = _arranged(x, left, wanted + summed), _arranged(y, right, wanted + summed)
        return contracted(x, y, tuple(range(len(wanted), x.ndim))) if summed else x * y
    stack = "".join(label for label in wanted if label not in rows + columns)

    def matrices(z: ndarray, labels: str, *groups: str) -> Any:
        shape = [prod(map(lengths.__getitem__, group)) for group in (*stack, *groups)]
        return _arranged(z, labels, stack + "".join(groups)).reshape(shape)

    result = product(matrices(x, left, rows, summed), matrices(y, right, summed, columns))
    labels = stack + rows + columns
    return _arranged(result.reshape([lengths[label] for label in labels]), labels, wanted)


def _order(x: Any) -> list[int]:
    """The axes that have several elements, from the fastest in memory to the slowest."""
    return sorted((axis for axis in range(x.ndim) if x.shape[axis] > 1), key=x.strides.__getitem__)
