"""Python's and NumPy's operations on single numbers."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from .._native import jit_takes
from .code import BOOL, FLOAT, INT, NAMES, WORD, Dtype, Ref
from .forms import as_dtype, choose
from .integers import COMPARISONS, EXACT, HIGHEST, LOWEST, Int, divided, greatest, least
from .python_integers import PythonIntegers
from .values import PYTHON, Either, Number, Scalar, Unsupported, Value, described, dtype_of, kind_of

OPERATORS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "invert": operator.invert,
    "absolute": abs,
}
"""By the names of their ufuncs."""
_MOST_FACTORS = 8


@cache
def loop_of(name: str, kinds: tuple[type, ...]) -> tuple[Dtype, ...]:
    """The dtypes in which a ufunc computes, and then that of its result."""
    given = [kind if kind in (int, float, complex) else dtype_of(kind) for kind in kinds]
    if all(kind in PYTHON for kind in kinds):
        given = list(map(dtype_of, kinds))
    try:
        dtypes: tuple[Dtype, ...] = getattr(np, name).resolve_dtypes((*given, None))
    except TypeError:
        dtypes = (np.dtype(object),)
    is_own = name == "power" and dtypes[0].kind in "iuc"
    if not all(dtype in NAMES for dtype in dtypes) or not (
        is_own or jit_takes(name, NAMES[dtypes[0]])
    ):
        raise Unsupported(
            f"`{name}` of {' and '.join(kind.__name__ for kind in kinds)} is not compiled"
        )
    return tuple(np.dtype(NAMES[dtype]) for dtype in dtypes)


class Numbers(PythonIntegers):
    """The part of the translator that computes with numbers."""

    is_fast = False
    """Whether `fastmath` was asked for."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._factors: dict[Ref, Sequence[Ref]] = {}

    def cases(self, values: Sequence[Value], compute: Callable[..., Value]) -> Value:
        """`compute` of numbers, for each type that they may have. It must not branch or store."""
        at = next((at for at, value in enumerate(values) if isinstance(value, Either)), None)
        if at is None:
            for value in values:
                if not isinstance(value, Int | Number):
                    raise Unsupported(f"{described(value)} is used as a number")
            return compute(*values)
        either, result, refusal = values[at], None, None
        assert isinstance(either, Either)
        for position, option in enumerate(either.options):
            is_it = self.with_constant("equal", either.tag, position)
            with self.only_if(is_it):
                try:
                    found = self.cases(
                        [option if value is either else value for value in values], compute
                    )
                    result = found if result is None else choose(self, is_it, found, result)
                except Unsupported as unsupported:
                    refusal = unsupported
                    self.hand_over_unless(self.truth(False), str(unsupported))
        if result is None:
            assert refusal
            raise refusal
        return result

    def operate(self, name: str, *operands: Value) -> Value:
        """An operator."""
        return self.cases(operands, lambda *numbers: self._operate(name, numbers))

    def _operate(self, name: str, operands: Sequence[Scalar]) -> Value:
        kinds = [kind_of(one) for one in operands]
        # A float64 is one of Python's floats too, which `complex` takes.
        if not (all(kind in PYTHON for kind in kinds) or kinds == [complex, np.float64]):
            return self.ufunc(name, operands)
        known = [one.known if isinstance(one, Int) else one.ref.known for one in operands]
        if None not in known and not (name in ("power", "left_shift") and abs(known[1] or 0) > 64):
            with suppress(ArithmeticError, ValueError, TypeError):
                folded = self.literal(OPERATORS[name](*known))
                if isinstance(folded, Int | Number):
                    return folded
        if complex in kinds or float in kinds:
            return self._inexact(name, operands, complex if complex in kinds else float)
        if kinds == [bool, bool] and name.startswith("bitwise"):
            return Number(bool, self.apply(name, *(as_dtype(self, one, BOOL) for one in operands)))
        return self.on_integers(name, *map(self.as_int, operands))

    def _inexact(self, name: str, operands: Sequence[Scalar], kind: type) -> Value:
        dtype = dtype_of(kind)
        if (
            "shift" in name
            or name.startswith(("bitwise", "invert"))
            or not (name == "power" or jit_takes(name, NAMES[dtype]))
        ):
            raise Unsupported(f"`{name}` of a {kind.__name__} is an error")
        refs = [as_dtype(self, one, dtype) for one in operands]
        samples = [kind_of(one)(at == 0) for at, one in enumerate(operands)]
        if name in COMPARISONS:
            for one in operands:
                if isinstance(one, Int):
                    self.require_exact(one)
            return Number(bool, self.apply(name, *refs))
        if name in ("divide", "floor_divide", "remainder"):
            self.fault_unless(self.is_nonzero(refs[1]), lambda: OPERATORS[name](*samples))
        if name == "power":
            return Number(kind, self._python_power(refs[0], refs[1], samples))
        result = self.compute(name, refs)
        return Number(float if name == "absolute" else kind, result)

    def _python_power(self, base: Ref, exponent: Ref, samples: Sequence[Any]) -> Ref:
        known = exponent.known
        if known is None or known.real < 0:
            is_natural = self.with_constant("greater_equal", self.parts(exponent)[0], 0)
            is_odd = self.negated(self.apply("isfinite", exponent))
            holds = self.either(self.is_nonzero(base), self.either(is_natural, is_odd))
            self.fault_unless(holds, lambda: (samples[0] * 0.0) ** -1)
        is_finite = self.both(
            self.apply("isfinite", base),
            self.apply("isfinite", exponent) if known is None else self.truth(True),
        )
        if base.dtype == FLOAT and (known is None or not known.is_integer()):
            is_whole = (
                self.apply("equal", self.apply("floor", exponent), exponent)
                if known is None
                else self.truth(False)
            )
            is_negative = (
                self.truth(base.known < 0)
                if base.known is not None
                else self.with_constant("less", base, 0)
            )
            is_real = self.either(is_whole, self.negated(self.both(is_negative, is_finite)))
            self.hand_over_unless(is_real, "a power of a negative number is complex")
        result = self.compute("power", [base, exponent])
        if known is None or not 0 <= known.real <= 1:
            holds = self.either(self.apply("isfinite", result), self.negated(is_finite))
            self.fault_unless(holds, lambda: (samples[0] * 1e300) ** 2)
        return result

    def is_nonzero(self, ref: Ref) -> Ref:
        return self.cast(ref, BOOL) if ref.known is None else self.truth(bool(ref.known))

    def ufunc(self, name: str, operands: Sequence[Scalar], is_array: bool = False) -> Number:
        *dtypes, result = loop_of(name, tuple(map(kind_of, operands)))
        if name in COMPARISONS and dtypes[0].kind in "iu":
            return Number(np.bool_, self._compare_integers(name, *operands))
        refs = [self.converted(one, dtype) for one, dtype in zip(operands, dtypes, strict=True)]
        if name == "power" and result.kind in "iu":
            return Number(result.type, self._integer_power(refs[0], refs[1], is_array))
        return Number(result.type, self.compute(name, refs, is_array))

    def _compare_integers(self, name: str, *operands: Scalar) -> Ref:
        """By their values, whatever their types."""
        dtypes = [one.ref.dtype for one in operands if isinstance(one, Number)] or [INT]
        common = np.result_type(*dtypes)
        if common.kind in "iu" and all(self._fits(one, common) for one in operands):
            return self.apply(name, *(as_dtype(self, one, common) for one in operands))
        if WORD not in dtypes:
            return self.apply(name, *(as_dtype(self, one, INT) for one in operands))
        at = int(isinstance(operands[0], Number) and operands[0].ref.dtype == WORD)
        is_negative = self.with_constant("less", as_dtype(self, operands[at], INT), 0)
        unsigned = self.apply(name, *(as_dtype(self, one, WORD) for one in operands))
        return self.select(is_negative, self.truth(COMPARISONS[name](at, 1 - at)), unsigned)

    @staticmethod
    def _fits(value: Scalar, dtype: Dtype) -> bool:
        return (
            not isinstance(value, Int)
            or np.iinfo(dtype).min <= value.low <= value.high <= np.iinfo(dtype).max
        )

    def converted(self, value: Scalar, dtype: Dtype) -> Ref:
        """For an operation in `dtype`, which one of Python's integers has to fit."""
        if isinstance(value, Int) and dtype.kind in "iu" and not self._fits(value, dtype):
            self._require_within(value, dtype, lambda number: np.zeros(1, dtype) + number)
        return as_dtype(self, value, dtype)

    def _require_within(self, value: Scalar, dtype: Dtype, action: Callable[[Any], object]) -> None:
        """That it fits an integer's dtype once it is truncated."""
        limits, ref = np.iinfo(dtype), as_dtype(self, value, dtype_of(kind_of(value)))
        if ref.dtype.kind == "f":
            ref = self.apply("trunc", ref)
            holds = self.both(
                self.with_constant("greater_equal", ref, limits.min),
                self.with_constant("less", ref, float(limits.max + 1)),
            )
        else:
            own = np.iinfo(ref.dtype)
            low, high = (value.low, value.high) if isinstance(value, Int) else (own.min, own.max)
            holds = (
                self.truth(True)
                if low >= limits.min
                else self.with_constant("greater_equal", ref, limits.min)
            )
            if high > limits.max:
                holds = self.both(holds, self.with_constant("less_equal", ref, limits.max))
        self.fault_unless(holds, action, value)

    def stored_as(self, value: Value, dtype: Dtype, is_cast: bool = False) -> Ref:
        """What an array of `dtype` holds after `a[i] = value`, or what calling the dtype gives."""

        def convert(number: Scalar) -> Value:
            kind = kind_of(number)
            if dtype_of(kind).kind == "c" and dtype.kind not in "bc":
                raise Unsupported("a complex number would lose its imaginary part")
            if (
                dtype.kind in "iu"
                and dtype_of(kind) != BOOL
                and (kind in PYTHON or (dtype.kind == "i" and not is_cast))
            ):
                self._require_within(
                    number,
                    dtype,
                    dtype.type if is_cast else lambda one: np.zeros(1, dtype).__setitem__(0, one),
                )
            return Number(dtype.type, as_dtype(self, number, dtype))

        result = self.cases([value], convert)
        assert isinstance(result, Number)
        return result.ref

    def compute(self, name: str, refs: Sequence[Ref], is_array: bool = False) -> Ref:
        """A ufunc on operands of one dtype."""
        a, b, kind = refs[0], refs[-1], refs[0].dtype.kind
        if kind in "iu" and name in ("floor_divide", "remainder"):
            return divided(self, name.replace("remainder", "modulo"), a, b)
        if name == "power":
            return self._power(a, b, is_array)
        if kind == "c" and not is_array:
            # Only NumPy's loops over arrays fuse these.
            (x, y), (u, v) = self.parts(a), self.parts(b)
            if name == "absolute":
                return self.apply("hypot", x, y)
            if name == "multiply":
                xu, yv, xv, yu = (
                    self.compute(name, pair) for pair in ((x, u), (y, v), (x, v), (y, u))
                )
                return self.complex(
                    self.compute("subtract", (xu, yv)), self.compute("add", (xv, yu))
                )
        if kind == "f" and self.is_fast:
            return self._fast(name, refs)
        return self.apply(name, *refs)

    def _fast(self, name: str, refs: Sequence[Ref]) -> Ref:
        a, b = refs[0], refs[-1]
        if name in ("add", "subtract") and (a in self._factors or b in self._factors):
            if b not in self._factors:
                return self.plain(
                    "multiply_add",
                    *self._factors[a],
                    b if name == "add" else self.apply("negative", b),
                )
            x, y = self._factors[b]
            return self.plain(
                "multiply_add", x if name == "add" else self.apply("negative", x), y, a
            )
        result = self.apply(name, *refs)
        if name == "multiply":
            self._factors[result] = refs
        return result

    def _power(self, base: Ref, exponent: Ref, is_array: bool) -> Ref:
        known, is_real = exponent.known, base.dtype.kind == "f"
        if (
            known is None
            or known.imag
            or abs(known) > _MOST_FACTORS
            or (2 if is_real else 1) * known.real % 1
        ):
            if not is_real:
                raise Unsupported("a complex power is compiled only for a small constant exponent")
            return self.apply("power", base, exponent)
        count, one = int(abs(known.real)), self.constant(base.dtype, 1)
        if is_real and count in (3, 4) and not self.is_fast:
            result = self.apply("cube" if count == 3 else "fourth power", base)
        else:
            result = self.repeated(
                base, count, one, lambda a, b: self.compute("multiply", (a, b), is_array)
            )
        if known.real % 1:
            root = self.apply("sqrt", base)
            # Only an array's power of a half is its square root at -0 and at minus infinity.
            if not (self.is_fast or (is_array and known == 0.5)):
                size = self.apply("absolute", base)
                root = self.select(self.apply("isinf", base), size, self.apply("absolute", root))
            result = self.apply("multiply", self.apply("absolute", result), root) if count else root
        return self.apply("divide", one, result) if known.real < 0 else result

    def _integer_power(self, base: Ref, exponent: Ref, is_array: bool) -> Ref:
        one = self.constant(base.dtype, 1)
        if exponent.known is not None and exponent.known >= 0:
            return self.repeated(
                base, exponent.known, one, lambda a, b: self.apply("multiply", a, b)
            )
        if is_array:
            raise Unsupported("an array of integers has a power that is no constant")
        self.fault_unless(
            self.with_constant("greater_equal", exponent, 0), lambda: np.int64(2) ** np.int64(-1)
        )
        power, square, left = (self.declare(ref) for ref in (one, base, self.cast(exponent, WORD)))
        with self.looping() as label:
            so_far, factor, bits = map(self.get, (power, square, left))
            self.branch(self.with_constant("equal", bits, 0), [("exit", label)], [])
            is_odd = self.is_nonzero(self.with_constant("bitwise_and", bits, 1))
            self.set(power, self.select(is_odd, self.apply("multiply", so_far, factor), so_far))
            self.set(square, self.apply("multiply", factor, factor))
            self.set(left, self.with_constant("right_shift", bits, 1))
        return self.get(power)

    def truncated(self, value: Scalar) -> Int:
        """`int(value)`."""
        if isinstance(value, Int) or value.ref.dtype.kind in "biu":
            return self.as_int(value)
        if value.ref.dtype.kind == "c":
            raise Unsupported("a complex number has no integer")
        if value.ref.known is not None and abs(value.ref.known) <= EXACT:
            return Int(int(value.ref.known))
        self.fault_unless(
            self.with_constant("less", self.apply("absolute", value.ref), 2.0**63), int, value
        )
        return Int.of(
            self.plain("truncate", value.ref, dtype=INT), LOWEST + 2**10, HIGHEST + 1 - 2**10
        )

    def index(self, value: Value) -> Int:
        """`operator.index(value)`."""

        def convert(number: Scalar) -> Value:
            if kind_of(number) is not bool and dtype_of(kind_of(number)).kind not in "iu":
                raise Unsupported(f"{described(number)} is used as an integer")
            return self.as_int(number)

        result = self.cases([value], convert)
        assert isinstance(result, Int)
        return result

    def extreme(self, is_greatest: bool, best: Value, other: Value) -> Value:
        """Python's `max` or `min`, which keep the first of equals."""

        def pick(best: Scalar, other: Scalar) -> Value:
            if isinstance(best, Int) and isinstance(other, Int):
                return (greatest if is_greatest else least)(best, other)
            if (
                isinstance(best, Number)
                and isinstance(other, Number)
                and best.kind is other.kind
                and best.ref.dtype.kind in "iu"
            ):
                return Number(
                    best.kind,
                    self.apply("maximum" if is_greatest else "minimum", best.ref, other.ref),
                )
            wins = self._operate("greater" if is_greatest else "less", (other, best))
            assert isinstance(wins, Number)
            return choose(self, wins.ref, other, best)

        return self.cases([best, other], pick)
