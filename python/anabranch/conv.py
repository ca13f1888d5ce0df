"""2-D convolution of float32 arrays in NCHW order, by the algorithm predicted to be fastest.

Weights have the shape `(K, C // groups, R, S)`. As in neural networks, the filters are not
mirrored, and padding is zeros. A stride, a dilation or a padding is one number, or a pair for the
rows and the columns. Padding may also be `((top, bottom), (left, right))`.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._dense import unmasked
from ._errors import ArgumentError
from ._lazy import lent
from ._tape import Variable

__all__ = ["ALGORITHMS", "Conv2d", "backward_data", "backward_filter", "forward"]

ALGORITHMS = tuple(_native.conv_algorithms())
"""The names that `algorithm` takes."""

Floats = NDArray[np.float32]
Pair = int | Sequence[int]
Padding = int | Sequence[Pair]


class Conv2d:
    """A layer: a copy of `weight`, which is prepared once for each algorithm that runs.

    `workspace_limit` leaves out the algorithms that need more bytes of temporary memory, and
    `algorithm` leaves out all but one of `ALGORITHMS`.
    """

    def __init__(
        self,
        weight: ArrayLike,
        stride: Pair = 1,
        padding: Padding = 0,
        dilation: Pair = 1,
        groups: int = 1,
        *,
        algorithm: str | None = None,
        workspace_limit: int | None = None,
    ) -> None:
        weights = _floats(weight, "weight")
        self._shape = weights.shape
        self._settings = _settings(stride, padding, dilation, groups, algorithm, workspace_limit)
        self._layer = _native.ConvLayer(weights, self._settings)
        self._text = f"{stride=}, {padding=}, {dilation=}, {groups=}"

    def __repr__(self) -> str:
        return f"<Conv2d of weights {self._shape}, {self._text}>"

    def __call__(self, x: ArrayLike, out: Floats | None = None) -> Floats:
        """Return the output for `x`. With `out`, it is written there."""
        images = _floats(x, "x")
        if out is None:
            out = np.empty(self.output_shape(images.shape), np.float32)
        elif (loan := lent(out, "a convolution")) is not out:
            self(images, loan)
            return out
        elif not (isinstance(out, np.ndarray) and _is_usable(out) and out.flags.writeable):
            raise ArgumentError("`out` must be a writable, aligned float32 array with four axes")
        elif not out.flags.c_contiguous or np.may_share_memory(images, out):
            if out.shape != (shape := self.output_shape(images.shape)):
                raise ArgumentError(f"the output has the shape {shape}, but `out` has {out.shape}")
            out[...] = self(images)
            return out
        self._layer.apply(images, out)
        return out

    def output_shape(self, input_shape: Sequence[int]) -> tuple[int, ...]:
        """Return the shape of the output for an input of this shape."""
        return tuple(self._settings.output_shape(_shape(input_shape), self._shape))

    def predict(self, input_shape: Sequence[int]) -> str | None:
        """Return the algorithm that the model expects to be fastest on the CPU.

        Nothing runs. It is `None` for a shape that is far from all that the model has seen.
        """
        return self._layer.predict(_shape(input_shape))


def forward(
    x: Any,
    weight: Any,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    algorithm: str | None = None,
    workspace_limit: int | None = None,
) -> Any:
    """Convolve `x` with weights that change between calls. The options are those of `Conv2d`.

    If either is a variable of a float32 `Tape`, so is the result.
    """
    options = stride, padding, dilation, groups
    variables = [operand for operand in (x, weight) if isinstance(operand, Variable)]
    if not variables:
        images, weights = _floats(x, "x"), _floats(weight, "weight")
        settings = _settings(*options, algorithm, workspace_limit)
        out = np.empty(settings.output_shape(images.shape, weights.shape), np.float32)
        settings.run("forward", images, weights, out)
        return out

    tape = variables[0].tape
    x, weight = (v if isinstance(v, Variable) else tape.constant(v) for v in (x, weight))
    images, weights = x.value.view(), weight.value.view()
    result = forward(
        images, weights, *options, algorithm=algorithm, workspace_limit=workspace_limit
    )
    # The options may be lists, which can change before the gradient is asked for.
    backward = _settings(*options, None, workspace_limit)

    def pullback(position: int, gradient: Floats) -> Floats:
        out = np.empty((images, weights)[position].shape, np.float32)
        if position == 0:
            backward.run("backward_data", gradient, weights, out)
        else:
            backward.run("backward_filter", images, gradient, out)
        return out

    return tape.record([x, weight], result, pullback)


def backward_data(
    gradient: ArrayLike,
    weight: ArrayLike,
    input_shape: Sequence[int],
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    algorithm: str | None = None,
    workspace_limit: int | None = None,
) -> Floats:
    """Return the gradient of the input from that of the output: the transposed convolution."""
    settings = _settings(stride, padding, dilation, groups, algorithm, workspace_limit)
    weights, shape = _floats(weight, "weight"), _shape(input_shape)
    settings.output_shape(shape, weights.shape)
    out = np.empty(shape, np.float32)
    settings.run("backward_data", _floats(gradient, "gradient"), weights, out)
    return out


def backward_filter(
    x: ArrayLike,
    gradient: ArrayLike,
    weight_shape: Sequence[int],
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    algorithm: str | None = None,
    workspace_limit: int | None = None,
) -> Floats:
    """Return the gradient of the weights from that of the output."""
    settings = _settings(stride, padding, dilation, groups, algorithm, workspace_limit)
    images, shape = _floats(x, "x"), _shape(weight_shape)
    settings.output_shape(images.shape, shape)
    out = np.empty(shape, np.float32)
    settings.run("backward_filter", images, _floats(gradient, "gradient"), out)
    return out


def _settings(
    stride: Pair, padding: Padding, dilation: Pair, groups: int, algorithm: str | None, limit: Any
) -> _native.ConvSettings:
    if algorithm is not None and algorithm not in ALGORITHMS:
        raise ArgumentError(f"the algorithm is one of {', '.join(ALGORITHMS)}, not {algorithm!r}")

    def counts(value: Any, name: str) -> list[int]:
        return [_count(item, name) for item in _pair(value, name)]

    sides = zip(*(counts(ends, "padding") for ends in _pair(padding, "padding")), strict=True)
    pairs = [counts(stride, "stride"), counts(dilation, "dilation"), *sides]
    limit = None if limit is None else _count(limit, "workspace limit")
    return _native.ConvSettings(pairs, _count(groups, "groups"), algorithm, limit)


def _pair(value: Any, name: str) -> Sequence[Any]:
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ArgumentError(f"the {name} is one number or a pair, not {value!r}")
    return value


def _count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__") or not 0 <= (count := operator.index(value)) < 2**63:
        raise ArgumentError(f"the {name} takes whole numbers that are not negative, not {value!r}")
    return count


def _shape(shape: Sequence[int]) -> list[int]:
    return [_count(length, "shape") for length in shape]


def _is_usable(array: NDArray[Any]) -> bool:
    is_plain = array.dtype == np.float32 and not isinstance(array, np.ma.MaskedArray)
    return is_plain and array.ndim == 4 and array.flags.aligned


def _floats(given: ArrayLike, name: str) -> Floats:
    if type(given) is np.ndarray and _is_usable(given):
        return given
    array = unmasked(given)
    if array.dtype.char != "f":
        raise ArgumentError(
            f"`{name}` is {array.dtype}, but convolution takes float32: "
            "pass its `.astype(np.float32)`"
        )
    if array.ndim != 4:
        raise ArgumentError(
            f"`{name}` has the shape {array.shape}, but needs four axes: reshape it to "
            "images or filters, channels, rows and columns"
        )
    return np.require(array, np.float32, "A")
