"""Reverse-mode gradients through array operations and collectives."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import as_axis
from ._dense import unmasked
from ._errors import ArgumentError
from ._lazy import LazyArray
from ._shard import Shard

Shape = tuple[int, ...]
Pullback = Callable[[int, NDArray[Any]], ArrayLike]


class Tape:
    """A record of one rank's operations on variables. It keeps their values: use one for each step.

    With a "shared" `loss` all ranks compute the same number. With "summed" each has its own, and
    the gradients are those of their sum. It works in float32 if the first array that it gets is
    float32, and otherwise in float64.
    """

    def __init__(self, loss: str) -> None:
        if loss not in ("shared", "summed"):
            raise ArgumentError(f'the loss is "shared" or "summed", not {loss!r}')
        self.loss = loss
        self._dtype: np.dtype[Any] | None = None
        self._pullbacks: list[Pullback] = []

    def __repr__(self) -> str:
        return f"<Tape of a {self.loss} loss>"

    def __enter__(self) -> "Tape":
        return self

    def __exit__(self, *_: object) -> None:
        """It stays usable, so `gradient` can follow the block."""

    def watch(self, value: ArrayLike) -> "Variable":
        """A copy of an array or a `Shard`, whose gradient can be asked for."""
        array, meta_shape = self._elements(value), getattr(value, "meta_shape", None)
        if getattr(value, "dtype", None) == np.float64 != array.dtype:
            raise ArgumentError(
                "this tape works in float32, so it cannot watch float64: "
                "pass its `.astype(np.float32)`, or give the tape a float64 array first"
            )
        meta_shape = None if meta_shape is None else tuple(meta_shape)
        return Variable(self, self._steps.add(array, True, meta_shape), meta_shape)

    def constant(self, value: ArrayLike) -> "Variable":
        """A variable with no gradient. An operation makes one of any operand that needs it."""
        array = self._elements(value)
        return Variable(self, self._steps.add(array, False, None))

    def record(self, inputs: Sequence["Variable"], result: ArrayLike, pullback: Pullback) -> Any:
        """Add an operation that computed `result` from the values of `inputs`.

        `pullback(i, gradient)` turns the result's gradient into that of `inputs[i]`.
        """
        array, numbers = self._elements(result), self._numbers(inputs)
        dtype = array.dtype
        self._pullbacks.append(lambda i, g: np.require(pullback(i, g), dtype, ("C", "A", "E")))
        return Variable(self, self._steps.record(numbers, array, len(self._pullbacks) - 1))

    def gradient(self, loss: "Variable", sources: "Variable | Iterable[Variable]") -> Any:
        """The gradient of `loss`, which is one number, for a variable, or a list for several.

        That of a shard is a `Shard`. If the tape holds collectives, all their ranks call this.
        """
        if not isinstance(sources, list | tuple):
            is_array = isinstance(sources, (Variable, np.ndarray, LazyArray))
            is_one = is_array or not isinstance(sources, Iterable)
            found = self.gradient(loss, [sources] if is_one else list(sources))  # type: ignore
            return found[0] if is_one else found
        numbers = self._numbers([loss, *sources])
        pairs = zip(self._steps.gradient(numbers, self._pullbacks), sources, strict=True)
        return [g if x.meta_shape is None else Shard(g, x.meta_shape) for g, x in pairs]

    def _elements(self, value: ArrayLike) -> NDArray[Any]:
        array = unmasked(value)
        if array.dtype.kind not in "biuf":
            raise ArgumentError(
                f"a tape takes real numbers, not {array.dtype}: "
                "convert them, as with `.astype(float)` or `.real`"
            )
        if self._dtype is None:
            is_single = array.dtype.char == "f"
            self._steps = _native.Steps(self.loss == "shared", is_single)
            self._dtype = np.dtype(np.float32 if is_single else np.float64)
        return np.require(array, self._dtype, ("C", "A"))

    def _numbers(self, variables: Iterable["Variable"]) -> list[int]:
        numbers = []
        for variable in variables:
            if not isinstance(variable, Variable):
                kind = type(variable).__name__
                raise ArgumentError(f"expected a variable such as `watch` returns, not `{kind}`")
            if variable.tape is not self:
                raise ArgumentError("a variable belongs to another tape")
            numbers.append(variable._number)
        return numbers

    def _apply(self, name: str, *operands: Any, axes: Shape = (), number: float = 0) -> "Variable":
        inputs = self._numbers(x if isinstance(x, Variable) else self.constant(x) for x in operands)
        return Variable(self, self._steps.apply(name, inputs, axes, number, None))


def _operators(name: str) -> tuple[Callable[[Any, Any], "Variable"], ...]:
    return (lambda a, b: a.tape._apply(name, a, b)), (lambda b, a: b.tape._apply(name, a, b))


class Variable:
    """An array that was given to a `Tape`, or computed from such arrays.

    It has `+`, `-`, `*`, `/`, `@`, `**` by a number and indexing, and broadcasts. NumPy's functions
    work on it where it has a method of their name, and so do a communicator's.
    """

    __slots__ = ("_number", "meta_shape", "tape", "value")

    value: NDArray[Any]
    """The elements, read-only."""

    def __init__(self, tape: Tape, made: tuple[int, Any], meta_shape: Shape | None = None) -> None:
        self.tape, (self._number, self.value), self.meta_shape = tape, made, meta_shape

    def __repr__(self) -> str:
        return f"Variable({self.value!r})"

    def __float__(self) -> float:
        return float(self.value.item())

    def __bool__(self) -> bool:
        return bool(self.value)

    def __len__(self) -> int:
        return len(self.value)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise ArgumentError("this would lose a variable's gradient: pass `.value`, or use `record`")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method == "__call__" and not options:
            if name in _BINARY:
                return self.tape._apply(_BINARY[name], *operands)
            if name in ("exp", "log", "tanh", "sqrt", "square", "negative"):
                return getattr(self, name)()
            if name == "matmul":
                return _product(self.tape, *operands)
            if name == "power" and operands[0] is self:
                return self ** operands[1]
        raise ArgumentError(f"a tape has no gradient for `{name}` like this: use `record`")

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")

    def __matmul__(self, other: Any) -> "Variable":
        return _product(self.tape, self, other)

    def __rmatmul__(self, other: Any) -> "Variable":
        return _product(self.tape, other, self)

    def __neg__(self) -> "Variable":
        return self.negative()

    def __pow__(self, exponent: float) -> "Variable":
        if not isinstance(exponent, int | float | np.integer | np.floating):
            raise ArgumentError(f"a variable's exponent is a number, not {exponent!r}")
        if exponent == 2:
            return self.square()
        return self.tape._apply("power", self, number=float(exponent))

    def __getitem__(self, index: Any) -> Any:
        shape, index = self.shape, _frozen(index)

        def pullback(_: int, gradient: NDArray[Any]) -> NDArray[Any]:
            np.add.at(whole := np.zeros(shape, gradient.dtype), index, gradient)
            return whole

        return self.tape.record([self], self.value[index], pullback)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self.value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.value.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.value.size

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of its tape."""
        return self.value.dtype

    @property
    def T(self) -> "Variable":
        """The same elements with the axes in reverse order."""
        return self.tape._apply("transpose", self)

    def negative(self) -> "Variable":
        """Each element with the other sign."""
        return self.tape._apply("mul", self, -1)

    def exp(self) -> "Variable":
        """The exponential of each element."""
        return self.tape._apply("exp", self)

    def log(self) -> "Variable":
        """The natural logarithm of each element."""
        return self.tape._apply("log", self)

    def tanh(self) -> "Variable":
        """The hyperbolic tangent of each element."""
        return self.tape._apply("tanh", self)

    def relu(self) -> "Variable":
        """Each element, or 0 for a negative one. The derivative at 0 is 0."""
        return self.tape._apply("relu", self)

    def square(self) -> "Variable":
        """The square of each element."""
        return self.tape._apply("square", self)

    def sqrt(self) -> "Variable":
        """The square root of each element."""
        return self**0.5

    def reshape(self, *shape: Any, order: str = "C") -> "Variable":
        """The same elements in row-major order. One length may be -1."""
        if order != "C":
            raise ArgumentError(f'a variable is reshaped in the order "C", not {order!r}')
        return self.tape._apply("reshape", self, axes=self.value.reshape(*shape).shape)

    def sum(self, axis: int | Shape | None = None, keepdims: bool = False, **numpys: None) -> Any:
        """The sums along `axis`, or of all elements."""
        return self._reduce("sum", axis, keepdims, numpys)

    def mean(self, axis: int | Shape | None = None, keepdims: bool = False, **numpys: None) -> Any:
        """The means along `axis`, or of all elements."""
        return self._reduce("mean", axis, keepdims, numpys)

    def _reduce(self, name: str, axis: Any, keepdims: bool, numpys: dict[str, None]) -> "Variable":
        """NumPy's functions pass `out` and `dtype` even if they were not given."""
        if given := [key for key, value in numpys.items() if value is not None]:
            raise ArgumentError(f"a variable's `{name}` takes no `{given[0]}`")
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        result = self.tape._apply(name, self) if axis is None else self
        for one in () if axis is None else sorted(axes, reverse=True):
            result = self.tape._apply(name, result, axes=(one,))
        kept = [1 if one in axes else length for one, length in enumerate(self.shape)]
        return result.reshape(kept) if keepdims else result

    def _collective(
        self,
        ranks: _native.Ranks,
        name: str,
        *axes: int,
        op: str = "add",
        meta_shape: Shape | None = None,
    ) -> "Variable":
        made = self.tape._steps.apply(name, [self._number], axes, 0, (ranks, op))
        return Variable(self.tape, made, meta_shape)

    def _all_gather(self, ranks: _native.Ranks, axis: int, output_shape: str) -> "Variable":
        if output_shape == "new_axis" or (output_shape == "auto" and self.ndim == 0):
            return self._collective(ranks, "all_gather_new_axis", as_axis(axis))
        if output_shape not in ("auto", "concat", "meta_shape"):
            modes = "auto, concat, new_axis or meta_shape"
            raise ArgumentError(f"the output shape is {output_shape!r}, but must be {modes}")
        if output_shape == "meta_shape" and self.meta_shape is None:
            raise ArgumentError("the variable is not a shard: it has no meta shape")
        is_plain = output_shape == "concat" and self.meta_shape is not None
        return (self.reshape(-1) if is_plain else self)._collective(ranks, "all_gather", axis)


_BINARY = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}


def _frozen(index: Any) -> Any:
    """An index that means the same, and shares nothing that can change."""
    if index is None or index is Ellipsis or isinstance(index, int | np.generic):
        return index
    if isinstance(index, tuple):
        return tuple(map(_frozen, index))
    if isinstance(index, slice):
        ends = index.start, index.stop, index.step
        return slice(*(None if end is None else operator.index(end) for end in ends))
    array = np.asarray(index)
    if array.dtype == object and array.ndim == 0 and hasattr(index, "__index__"):
        return operator.index(index)
    # An empty list makes an array of floats.
    is_empty_list = array.size == 0 and not isinstance(index, np.ndarray)
    return array.astype(np.intp if is_empty_list else array.dtype)


def _product(tape: Tape, *operands: Any) -> Variable:
    """Of matrices or vectors."""
    a, b = (x if isinstance(x, Variable) else tape.constant(x) for x in operands)
    left = a.reshape(1, a.size) if a.ndim == 1 else a
    product = tape._apply("matmul", left, b.reshape(b.size, 1) if b.ndim == 1 else b)
    return product if a.ndim == b.ndim == 2 else product.reshape(a.shape[:-1] + b.shape[1:])
