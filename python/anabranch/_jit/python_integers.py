"""Python's operators on its own integers, which never wrap."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .code import FLOAT, INT, WORD, Ref
from .control import Control
from .forms import as_dtype
from .integers import (
    COMPARISONS,
    COUNTED,
    EXACT,
    HIGHEST,
    LOWEST,
    Int,
    compared,
    greatest,
    least,
    written,
)
from .values import Number, Scalar, Unsupported, Value

T = TypeVar("T")


class PythonIntegers(Control):
    """The part of the translator that checks for overflow where ranges do not rule it out."""

    def as_int(self, value: Scalar) -> Int:
        """Of a truth or an integer."""
        if isinstance(value, Int):
            return value
        dtype = value.ref.dtype
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype == WORD:
            self.overflow_unless(self.with_constant("less_equal", value.ref, HIGHEST))
        return Int.of(
            self.cast(value.ref, INT), int(low), min(int(high), HIGHEST), self.hints.get(value.ref)
        )

    def require_exact(self, value: Int) -> None:
        """That a float holds it."""
        if max(-value.low, value.high) > EXACT and not {-value.low, value.high} <= {
            COUNTED,
            *range(-64, 65),
        }:
            self.overflow_unless(self._is_within(written(self, value), EXACT))

    def _is_within(self, ref: Ref, limit: int) -> Ref:
        return self.both(
            self.with_constant("greater_equal", ref, -limit),
            self.with_constant("less_equal", ref, limit),
        )

    def on_integers(self, name: str, a: Int, b: Int | None = None) -> Value:
        if b is None:
            if name == "absolute":
                return greatest(a, self._sum(Int(0), a, -1)).within(0, HIGHEST)
            return {
                "positive": lambda: a,
                "negative": lambda: self._sum(Int(0), a, -1),
                "invert": lambda: -a - 1,
            }[name]()
        if name in COMPARISONS:
            return Number(bool, compared(self, name, a, b))
        if name in ("add", "subtract"):
            return self._sum(a, b, 1 if name == "add" else -1)
        if name == "multiply":
            return self._product(a, b)
        if name in ("divide", "floor_divide", "remainder"):
            return self._quotient(name, a, b)
        if name == "power":
            return self._whole_power(a, b)
        return self._shifted(name, a, b) if "shift" in name else self.bitwise(name, a, b)

    def _checked(
        self, result: Int, operands: list[Ref], limit: int, is_right: Callable[[Ref], Ref]
    ) -> Int:
        """A launch can often prove that the operands are within `limit`, and so drop the test."""
        ref, is_small = written(self, result), self.truth(True)
        for operand in operands:
            if operand.known is None or abs(operand.known) > limit:
                is_small = self.both(is_small, self._is_within(operand, limit))
        self.overflow_unless(self.either(is_small, is_right(ref)))
        return Int.of(ref, max(result.low, LOWEST), min(result.high, HIGHEST), result.hint)

    def _sum(self, a: Int, b: Int, sign: int) -> Int:
        result = a + b * sign
        if result.fits:
            return result
        x, y = written(self, a), written(self, b)

        def is_right(ref: Ref) -> Ref:
            falls = compared(self, "less" if sign > 0 else "greater", b, 0)
            return self.apply("equal", self.apply("less", ref, x), falls)

        return self._checked(result, [x, y], 2**61, is_right)

    def _product(self, a: Int, b: Int) -> Int:
        result = a * b
        if result.fits:
            return result
        x, y = written(self, a), written(self, b)

        def is_right(ref: Ref) -> Ref:
            # One that has wrapped is far from the product of floats.
            rough = self.apply("multiply", self.cast(x, FLOAT), self.cast(y, FLOAT))
            error = self.apply("absolute", self.apply("subtract", rough, self.cast(ref, FLOAT)))
            return self.with_constant("less", error, 2.0**60)

        return self._checked(result, [x, y], 2**31, is_right)

    def _quotient(self, name: str, a: Int, b: Int) -> Value:
        actions: dict[str, Callable[[], object]] = {
            "divide": lambda: 1 / 0,
            "floor_divide": lambda: 1 // 0,
            "remainder": lambda: 1 % 0,
        }
        self.fault_unless(compared(self, "not_equal", b, 0), actions[name])
        if name == "divide":
            self.require_exact(a)
            self.require_exact(b)
            return Number(
                float, self.apply(name, as_dtype(self, a, FLOAT), as_dtype(self, b, FLOAT))
            )
        if name == "remainder":
            return a % b
        self.overflow_unless(
            self.either(compared(self, "not_equal", a, LOWEST), compared(self, "not_equal", b, -1))
        )
        return (a // b).within(LOWEST, HIGHEST)

    def _shifted(self, name: str, a: Int, count: Int) -> Int:
        self.fault_unless(compared(self, "greater_equal", count, 0), lambda: 1 << int("-1"))
        count = count.within(0, HIGHEST) if count.high >= 0 else Int(0)
        if name == "right_shift":
            if count.known is not None and count.known < 63:
                return a // (1 << count.known)
            ref = self.plain("shift_right", written(self, a), written(self, least(count, 63)))
            return Int.of(ref, min(a.low, 0), max(a.high, 0))
        self.overflow_unless(compared(self, "less", count, 63))
        if count.low >= 63:
            return Int(0)
        power = self.plain("shift_left", self.constant(INT, 1), written(self, count))
        hint = count.hint
        factor = (
            Int(2**count.low)
            if count.known is not None
            else Int.of(
                power,
                2**count.low,
                2 ** min(count.high, 62),
                None if hint is None else 2 ** min(max(hint, 0), 62),
            )
        )
        return self._product(a, factor)

    def wrapping(self, name: str, a: Int, b: Int) -> Int | None:
        """The low 64 bits of the result, unless that needs checks of its own."""
        if name == "left_shift" and b.known is not None and 0 <= b.known < 64:
            name, b = "multiply", Int(2**b.known)
        result = {"add": a.__add__, "subtract": a.__sub__, "multiply": a.__mul__}.get(
            name, lambda _: None
        )(b)
        return result if result is None or result.fits else Int.of(written(self, result))

    def bitwise(self, name: str, a: Int, b: Int) -> Int:
        ref = self.apply(name, written(self, a), written(self, b))
        natural = [one.high for one in (a, b) if one.low >= 0]
        if name == "bitwise_and" and natural:
            return Int.of(ref, 0, min(HIGHEST, *natural))
        bits = min(max(max(~one.low, one.high).bit_length() for one in (a, b)), 63)
        return Int.of(ref, 0 if len(natural) == 2 else -(2**bits), 2**bits - 1)

    def _whole_power(self, base: Int, exponent: Int) -> Int:
        if exponent.high < 0:
            raise Unsupported("an integer has a negative power")
        self.hand_over_unless(
            compared(self, "greater_equal", exponent, 0),
            "a negative power of an integer is a float",
        )
        exponent = exponent.within(0, HIGHEST)
        if exponent.known is not None:
            return self.repeated(base, exponent.known, Int(1), self._product)
        if base.known == 2:
            return self._shifted("left_shift", Int(1), exponent)
        # After 64 factors it has overflowed, unless only their parity matters.
        count, power = least(exponent, exponent % 2 + 64), self.declare(self.constant(INT, 1))
        with self.counting(0, count):
            self.set(power, written(self, self._product(Int.of(self.get(power)), base)))
        return Int.of(self.get(power))

    @staticmethod
    def repeated(base: T, count: int, one: T, times: Callable[[T, T], T]) -> T:
        """By squaring."""
        result = one
        for at, bit in enumerate(f"{count:b}" if count else ""):
            result = times(result, result) if at else base
            result = times(result, base) if at and bit == "1" else result
        return result
