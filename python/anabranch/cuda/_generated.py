"""Functions in the kernel language that are made rather than written out."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

from .._source import received


def define(name: str, count: int, body: Sequence[str], names: dict[str, Any]) -> FunctionType:
    """A function of `a0`, `a1` and so on. The program's own text is never part of `body`."""
    lines = [f"def function({arguments(count)}):\n", *(f"    {line}\n" for line in body)]
    namespace: dict[str, Any] = names | {"__name__": __name__}
    exec(compile("".join(lines), f"<generated for {name}>", "exec"), namespace)
    function: FunctionType = namespace["function"]
    function.__name__, received[function] = name, lines
    return function


def named(name: str, function: Any) -> Any:
    """What a factory has made, under the name that programs know."""
    function.__name__ = name
    return function


def arguments(count: int) -> str:
    """Those parameters, for a call that passes them on."""
    return ", ".join(f"a{position}" for position in range(count))
