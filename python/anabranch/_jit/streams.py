"""Draws from the global generators of `random` and `numpy.random`, which give the numbers that they
always do.

Both are Mersenne twisters. A loop works on a copy of the state, which is put back when it stops.
"""

import random
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import prelude
from .code import FLOAT
from .integers import Int, compared
from .library import Handler, Library
from .values import Number, Unsupported, Value

_WORDS = 625
"""Those of the twister, and then the position in them."""


class Stream(threading.local):
    """`spare` says whether there is a normal number left over, and has that."""

    def __init__(self, is_numpys: bool) -> None:
        self.is_numpys = is_numpys
        self.words, self.spare = np.zeros(_WORDS, np.uint32), np.zeros(2)

    def arrays(self) -> Any:
        is_twister = (
            not self.is_numpys or type(vars(np.random)["get_bit_generator"]()) is np.random.MT19937
        )
        return (self.words, self.spare) if is_twister else None

    def take(self) -> None:
        with _TAKING:
            if self.is_numpys:
                _, self.words[:-1], self.words[-1], *self.spare[:] = np.random.get_state()
            else:
                _, self.words[:], spare = random.getstate()
                self.spare[:] = spare is not None, spare or 0
            # Other threads must not draw the same numbers meanwhile.
            if threading.active_count() > 1:
                (np.random if self.is_numpys else random).seed()

    def put_back(self) -> None:
        has_spare, spare = self.spare.tolist()
        if self.is_numpys:
            np.random.set_state(
                ("MT19937", self.words[:-1], int(self.words[-1]), int(has_spare), spare)
            )
        else:
            random.setstate((3, tuple(self.words.tolist()), spare if has_spare else None))


_PYTHONS, _NUMPYS = Stream(False), Stream(True)
_TAKING = threading.Lock()


def _draw(stream: Stream, function: Callable[..., Any], t: Library, *arguments: Value) -> Value:
    t.in_order("it draws random numbers")
    t.streams[stream] = None
    state = t.result_of(stream.arrays)
    if (parts := t.parts_of(state)) is None:
        raise Unsupported("NumPy's global generator has been replaced")
    return t.written_in_python(function, *parts, *arguments)


def _real(t: Library, value: Value | None, default: float) -> Value:
    return t.literal(default) if value is None else Number(float, t.stored_as(value, FLOAT))


def _uniform(
    stream: Stream, t: Library, low: Value | None = None, high: Value | None = None, /
) -> Value:
    if stream.is_numpys:
        low, high = _real(t, low, 0.0), _real(t, high, 1.0)
    elif low is None or high is None:
        raise Unsupported("`uniform` lacks an end")
    span = t.operate("subtract", high, low)
    if stream.is_numpys:
        t.hand_over_unless(t.apply("isfinite", t.stored_as(span, FLOAT)), "a range is not finite")
    return t.operate("add", low, t.operate("multiply", span, _draw(stream, prelude.fraction, t)))


def _normal(
    stream: Stream, t: Library, mean: Value | None = None, deviation: Value | None = None, /
) -> Value:
    if stream.is_numpys:
        mean, deviation = _real(t, mean, 0.0), _real(t, deviation, 1.0)
        t.hand_over_unless(
            t.negated(t.apply("signbit", t.stored_as(deviation, FLOAT))), "a deviation is negative"
        )
    elif mean is None or deviation is None:
        raise Unsupported("`gauss` lacks a mean or a deviation")
    number = _draw(stream, prelude.polar_normal if stream.is_numpys else prelude.circular_normal, t)
    return t.operate("add", mean, t.operate("multiply", deviation, number))


def _exponential(t: Library, scale: Value | None = None, /) -> Value:
    scale = _real(t, scale, 1.0)
    t.hand_over_unless(
        t.negated(t.apply("signbit", t.stored_as(scale, FLOAT))), "a scale is negative"
    )
    return t.operate("multiply", scale, _draw(_NUMPYS, prelude.exponential, t))


def _integer(
    stream: Stream, beyond: int, t: Library, first: Value, last: Value | None = None, /
) -> Value:
    """With a `beyond` of 1, `last` can be drawn too."""
    if last is None and beyond:
        raise Unsupported("`randint` lacks an end")
    low, high = (Int(0), t.index(first)) if last is None else (t.index(first), t.index(last))
    count = t.index(t.operate("add", t.operate("subtract", high, low), Int(beyond)))
    is_usual = t.both(compared(t, "greater", count, 0), compared(t, "less", count, 2**32))
    t.hand_over_unless(is_usual, "a range of random integers is empty or long")
    if is_usual.known is False:
        raise Unsupported("a range of random integers is empty or long")
    offset = t.index(
        _draw(
            stream,
            prelude.masked_below if stream.is_numpys else prelude.shifted_below,
            t,
            count.within(1, 2**32 - 1),
        )
    )
    return low + offset.within(0, count.high - 1)


_BY_NAME: dict[tuple[Stream, str], Handler] = {
    (_PYTHONS, "random"): lambda t: _draw(_PYTHONS, prelude.fraction, t),
    (_PYTHONS, "uniform"): partial(_uniform, _PYTHONS),
    (_PYTHONS, "gauss"): partial(_normal, _PYTHONS),
    (_PYTHONS, "randint"): partial(_integer, _PYTHONS, 1),
    (_PYTHONS, "randrange"): partial(_integer, _PYTHONS, 0),
    **{
        (_NUMPYS, name): lambda t: _draw(_NUMPYS, prelude.fraction, t)
        for name in ("random", "rand", "random_sample")
    },
    **{
        (_NUMPYS, name): lambda t: _draw(_NUMPYS, prelude.polar_normal, t)
        for name in ("randn", "standard_normal")
    },
    (_PYTHONS, "expovariate"): lambda t, rate, /: t.operate(
        "divide", _draw(_PYTHONS, prelude.exponential, t), rate
    ),
    (_NUMPYS, "exponential"): _exponential,
    (_NUMPYS, "uniform"): partial(_uniform, _NUMPYS),
    (_NUMPYS, "normal"): partial(_normal, _NUMPYS),
    (_NUMPYS, "randint"): partial(_integer, _NUMPYS, 0),
}


def stream_handler(function: Any) -> Handler | None:
    name = getattr(function, "__name__", "")
    for stream, module in (_PYTHONS, random), (_NUMPYS, sys.modules.get("numpy.random")):
        if (stream, name) in _BY_NAME and getattr(module, name, None) is function:
            return _BY_NAME[stream, name]
    return None
