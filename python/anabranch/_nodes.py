"""The tree that the translator writes, and that `crates/python/src/language/tree.rs` reads."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# A tag, a line and some fields.
Node = tuple[Any, ...]


@dataclass(frozen=True)
class Traits:
    """What the native module needs to know of a function, beside its code."""

    rules: str | None = None
    """Whose types it has: "numpy", "numba", or with `None` its caller's."""
    is_library: bool = False
    """Whether it is the package's own, and so fails at its caller's line."""
    is_elementwise: bool = False
    """Whether it takes numbers, and is applied to each element of an array."""
    captured: int = 0
    """Its first parameters are so many variables of the function that it is nested in."""
    positional: int = 0
    """How many parameters after those take an argument by position."""
    is_variadic: bool = False
    """Whether the next parameter is a tuple of all other such arguments."""
    defaults: list[int] = field(default_factory=list)
    """The parameters that have a default."""
    hidden: int = 0
    """A kernel's last parameters are so many arrays that its launch adds."""
    indexes_no_axes: bool = False
    """Whether a kernel takes an array with no axes as an array, rather than as a number."""
    choose: Callable[..., Any] | None = None
    """If it has no body, what gives the function to call for the types of its arguments."""


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Its own, whatever it wraps."""
    return list(inspect.signature(function, follow_wrapped=False).parameters.values())


texts: list[str] = []
"""The strings that kernels hold, by the numbers that stand for them in what they print."""
_numbers: dict[str, int] = {}
_lock = threading.Lock()


def number_of(text: str) -> int:
    """Its position in `texts`."""
    with _lock:
        if text not in _numbers:
            _numbers[text] = len(texts)
            texts.append(text)
        return _numbers[text]
