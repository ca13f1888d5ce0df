"""Derives the constants and polynomials of the kernel language's maths functions.

Run it with mpmath installed. It rewrites `fitted.rs` in `crates/kernel/src/maths/{single,double}`.
Each polynomial is the minimax one of the lowest degree that meets its tolerance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from textwrap import fill

import mpmath as mp
from mpmath import mpf

mp.mp.dps = 80

MATHS = Path(__file__).resolve().parent.parent / "crates/kernel/src/maths"
GRID_POINTS = 800
# Longer polynomials run as two interleaved chains, which halves their latency.
LONGEST_CHAIN = 12


@dataclass(frozen=True)
class Precision:
    module: str
    digits: int
    max_exponent: int

    def round(self, value: mpf) -> mpf:
        with mp.workprec(self.digits):
            return +value

    def literal(self, value: mpf) -> str:
        """The shortest decimal that reads back as the float nearest to `value`."""
        nearest = self.round(value)
        texts = (mp.nstr(nearest, length, min_fixed=-3, max_fixed=3) for length in count(2))
        return next(text for text in texts if self.round(mpf(text)) == nearest).replace("+", "")


@dataclass(frozen=True)
class Fit:
    name: str
    doc: str
    interval: tuple[float, float]
    target: Callable[[mpf], mpf]
    # What an error of one in the polynomial does to the function that uses it, relatively.
    weight: Callable[[mpf], mpf]
    # In units of the format's rounding error.
    tolerance: float = 0.15


def erf_limit(precision: Precision) -> mpf:
    """Where erf has rounded to one, as a multiple of a quarter."""
    quarters = (mpf(n) / 4 for n in count(4))
    return next(x for x in quarters if mp.erfc(x) < mpf(2) ** -(precision.digits + 1))


def of_root(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    return lambda square: function(mp.sqrt(square))


def odd_tail(name: str, function: Callable[[mpf], mpf], limit: float) -> Fit:
    return Fit(
        f"{name}_tail",
        f"`({name}(s) - s) / s³` at `x = s²`, for `s` up to {limit}.",
        (0, limit**2),
        of_root(lambda s: (function(s) - s) / s**3),
        of_root(lambda s: s**3 / function(s)),
    )


def fits(precision: Precision) -> Iterator[Fit]:
    yield Fit(
        "exp_tail",
        "`(exp(x) - 1 - x) / x²`, for `|x|` up to `ln(2) / 2`.",
        (-0.3467, 0.3467),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: abs(x**2 / mp.expm1(x)),
        tolerance=0.25,
    )
    yield Fit(
        "exp2_tail",
        "`(exp2(x) - 1) / x`, for `|x|` up to 0.5.",
        (-0.5, 0.5),
        lambda x: (2**x - 1) / x,
        lambda x: abs(x) / 2**x,
    )
    yield Fit(
        "ln_tail",
        "`(ln(1 + x) - x + x²/2) / x³`, for `1 + x` from `√½` to `√2`.",
        (-0.2929, 0.4143),
        lambda x: (mp.log1p(x) - x + x**2 / 2) / x**3,
        lambda x: abs(x**3 / mp.log1p(x)),
    )
    yield Fit(
        "atanh_tail",
        "`(atanh(s) - s - s³/3) / s⁵` at `x = s²`, for `s` up to `3 - 2√2`.",
        (0, 0.1716**2),
        of_root(lambda s: (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda x: x**2 * precision.max_exponent,  # A power magnifies the logarithm's error.
    )
    yield odd_tail("sin", mp.sin, 0.79)
    yield Fit(
        "cos_tail",
        "`(cos(s) - 1 + s²/2) / s⁴` at `x = s²`, for `s` up to 0.79.",
        (0, 0.79**2),
        of_root(lambda s: (mp.cos(s) - 1 + s**2 / 2) / s**4),
        of_root(lambda s: s**4 / mp.cos(s)),
    )
    yield odd_tail("asin", mp.asin, 0.5)
    yield odd_tail("atan", mp.atan, 1)
    yield odd_tail("sinh", mp.sinh, 1)
    yield odd_tail("tanh", mp.tanh, 0.625)
    yield Fit(
        "erf_tail",
        "`erf(s) / s - 1` at `x = s²`, for `s` up to 1.",
        (0, 1),
        of_root(lambda s: mp.erf(s) / s - 1),
        of_root(lambda s: s / mp.erf(s)),
        tolerance=0.5,
    )
    yield Fit(
        "erfc_root",
        "The fourth root of `erfc(x + 1)`, up to `ERF_LIMIT`. Only `1 - root⁴` is accurate.",
        (0, float(erf_limit(precision) - 1)),
        lambda x: mp.root(mp.erfc(x + 1), 4),
        lambda x: 4 * mp.root(mp.erfc(x + 1), 4) ** 3,
        tolerance=0.3,
    )

    def scaled_erfc(x: mpf) -> mpf:
        s = 3 * (1 + x) / (1 - x)
        return mp.erfc(s) * mp.exp(s**2) * (s + 0.5)

    underflow = mp.sqrt((precision.max_exponent + precision.digits) * mp.ln2)
    yield Fit(
        "scaled_erfc",
        "`erfc(s) exp(s²) (s + ½)` at `x = (s - 3) / (s + 3)`, from zero until `erfc` underflows.",
        (-1, float((underflow - 3) / (underflow + 3))),
        scaled_erfc,
        lambda x: 1 / scaled_erfc(x),
    )

    def stirling_tail(s: mpf) -> mpf:
        return s * (mp.loggamma(s + 1) - mp.log(2 * mp.pi * s) / 2 - s * (mp.log(s) - 1))

    yield Fit(
        "stirling_tail",
        "`s (ln(s!) - ln(√(2πs) (s/e)^s))` at `x = 1 / s²`, for `s` from 8.",
        (0, 1 / 64),
        of_root(lambda reciprocal: stirling_tail(1 / reciprocal)),
        mp.sqrt,
        tolerance=0.005,  # `ln_gamma` subtracts nearly all of the sum that this is part of.
    )

    def between_zeros(x: mpf) -> mpf:
        return mp.loggamma(x + 1.5) / (x**2 - 0.25)

    yield Fit(
        "ln_gamma_quotient",
        "`ln(Γ(s)) / ((s - 1) (s - 2))` at `x = s - 1.5`, for `|x|` up to 0.625.",
        (-0.625, 0.625),
        between_zeros,
        lambda x: 1 / between_zeros(x),
    )


def alternating_peaks(errors: list[mpf], wanted: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > wanted:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(fit: Fit, tolerance: mpf) -> list[mpf]:
    """Remez's exchange algorithm on a grid. Gives the coefficients from the highest power down."""
    low, high = fit.interval
    angles = (mpf(2 * i + 1) / (2 * GRID_POINTS) for i in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - mp.cospi(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [fit.weight(x) for x in grid]
    terms = 1
    while True:
        terms += 1
        peaks = [round((i + 0.4) * GRID_POINTS / (terms + 1)) for i in range(terms + 1)]
        while True:
            rows = [
                [*(grid[i] ** power for power in range(terms)), (-1) ** n / weights[i]]
                for n, i in enumerate(peaks)
            ]
            *coefficients, level = mp.lu_solve(rows, [targets[i] for i in peaks])
            if abs(level) > tolerance:  # No polynomial of this degree does better than the level.
                break
            errors = [
                (mp.polyval(coefficients, x, asc=True) - target) * weight
                for x, target, weight in zip(grid, targets, weights, strict=True)
            ]
            if max(map(abs, errors)) < 1.001 * abs(level):
                return coefficients[::-1]
            peaks = alternating_peaks(errors, terms + 1)


def row(name: str, literals: list[str], indent: str) -> str:
    text = f"{name}: {', '.join(literals)};"
    return fill(text, 100, initial_indent=indent, subsequent_indent=indent + "    ")


def polynomials(precision: Precision) -> Iterator[str]:
    """The tables of coefficients, for the macros of `polynomial.rs`."""
    tables: dict[str, list[str]] = {}
    for fit in fits(precision):
        coefficients = minimax(fit, fit.tolerance * mpf(2) ** -precision.digits)
        print(f"{precision.module} {fit.name}: {len(coefficients)} terms")
        literals = [precision.literal(coefficient) for coefficient in coefficients]
        if len(literals) <= LONGEST_CHAIN:
            macro, lines = "horner", [row(fit.name, literals, " " * 4)]
        else:
            high, last = literals[:-3], literals[-3:]
            chains = {"even": high[::-2][::-1], "odd": high[-2::-2][::-1], "last": last}
            rows = (row(name, chain, " " * 8) for name, chain in chains.items())
            macro, lines = "interleaved_horner", [f"    {fit.name} {{", *rows, "    }"]
        tables.setdefault(macro, []).append("\n".join([f"    /// {fit.doc}", *lines]))
    for macro, entries in tables.items():
        yield f"crate::maths::polynomial::{macro}! {{\n" + "\n\n".join(entries) + "\n}"


def two_over_pi(precision: Precision) -> str:
    words = (precision.max_exponent - precision.digits + 62) // 64 + 3
    with mp.workprec(64 * words + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * words))
    body = ["let mut word: u64 = 0;"]
    for index in range(1, words + 1):
        word = bits >> 64 * (words - index) & (2**64 - 1)
        body.append(f"word |= if index == {index} {{ 0x{word:016x} }} else {{ 0 }};")
    head = [
        "/// A digit of `2 / π` in base 2⁶⁴. Digit 0 is the whole part.",
        "#[device(crate = crate)]",
        "pub fn two_over_pi_digit(index: u64) -> u64 {",
    ]
    return "\n".join([*head, *(f"    {line}" for line in [*body, "word"]), "}"])


def constants(precision: Precision) -> str:
    lines = []
    for name, value, parts in [
        ("LN_2", mp.ln2, 2),
        ("LOG2_E", 1 / mp.ln2, 2),
        ("LOG10_E", 1 / mp.ln10, 2),
        ("LOG10_2", mp.ln2 / mp.ln10, 2),
        ("HALF_PI", mp.pi / 2, 3),
        ("INVERSE_PI", 1 / mp.pi, 2),
        ("THIRD", mpf(1) / 3, 2),
        ("SQRT_HALF", mp.sqrt(0.5), 1),
        ("LN_SQRT_2_PI_E", mp.log(2 * mp.pi * mp.e) / 2, 2),
        ("ERF_LIMIT", erf_limit(precision), 1),
    ]:
        for suffix in ["", "_LOW", "_LOWER"][:parts]:
            lines.append(f"pub const {name}{suffix}: Float = {precision.literal(value)};")
            value -= precision.round(value)
    return "\n".join(lines)


HEADER = """\
//! Written by `scripts/fit_maths.py`. A constant's `_LOW` part is what rounding took from it.

#![allow(clippy::approx_constant, reason = "each goes with its low part")]

use super::Float;
use crate::rust::device;"""


def main() -> None:
    for precision in [Precision("single", 24, 128), Precision("double", 53, 1024)]:
        parts = [HEADER, constants(precision), *polynomials(precision), two_over_pi(precision)]
        (MATHS / precision.module / "fitted.rs").write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
