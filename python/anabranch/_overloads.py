"""Functions that get a body for each list of argument types, with Numba's `overload`.

Such a function's own body is usually `pass`, so running that would silently do nothing.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from . import _native
from ._advice import is_from_a_package
from ._constants import Callee, Session
from ._errors import CompileError
from ._limits import Bulk
from ._nodes import Traits
from ._source import Source

# The kind of a type, its name, its axes and its parts.
_Described = tuple[str, str, int, Sequence[Any]]
# Numba prefers the overload whose target is nearest to CUDA. One with no target is generic.
_TARGETS = ("cuda", "gpu", "generic")


class _Overload(NamedTuple):
    choose: Callable[..., Any]
    """Gives a body for some of Numba's types, or declines."""
    types: ModuleType
    rank: int
    prefers_literals: bool


def overloaded(function: Any) -> "Overloaded | None":
    """What stands for `function`, if the program has overloaded it."""
    found = []
    for package in "numba.core", "numba.cuda":
        registry = getattr(sys.modules.get(f"{package}.typing.templates"), "builtin_registry", None)
        for value, type_ in registry.globals if registry else ():
            for template in type_.templates if value is function else ():
                choose = getattr(template, "_overload_func", None)
                target = getattr(template, "metadata", {}).get("target", "generic")
                if choose and target in _TARGETS:
                    types, rank = import_module(f"{package}.types"), _TARGETS.index(target)
                    found.append(_Overload(choose, types, rank, template.prefer_literal))
    # That of `register_jitable` is Numba's, and chooses the function itself.
    if all(is_from_a_package(one.choose) for one in found):
        return None
    return Overloaded(function.__name__, tuple(sorted(found, key=lambda one: one.rank)))


def _any_call(*arguments: Any) -> None:
    """Each body has parameters and defaults of its own."""


@dataclass(frozen=True)
class Overloaded(Callee):
    """An overloaded function, for calls whose last arguments have these `keywords`."""

    name: str
    overloads: tuple[_Overload, ...]
    keywords: tuple[str, ...] = ()
    __wrapped__ = staticmethod(_any_call)

    def _translate(self, session: Session) -> _native.Function:
        traits = Traits(is_variadic=True, choose=partial(self._choose, session.checks_divisors))
        made = _native.Function(self.name, "", 0, ["arguments"], [], [], traits)
        session.bulks[made] = Bulk()
        return made

    def _choose(self, checks_divisors: bool, arguments: _Described) -> _native.Function | str:
        """The function to call, or why there is none. The kernel's session has ended by now."""
        from ._translate import Translator

        try:
            body = self._body(arguments[3])
            caller = Translator(Source(body), Session(checks_divisors=checks_divisors), "numba")
            return caller.calling(self.name, body, self.keywords)
        except CompileError as error:
            return str(error)

    def _body(self, arguments: Sequence[_Described]) -> Any:
        count, reasons = len(arguments) - len(self.keywords), ""
        for choose, types, _, prefers_literals in self.overloads:
            if prefers_literals:
                raise CompileError(f"an overload of `{self.name}` has `prefer_literal`: drop that")
            given = [self._type(one, types) for one in arguments]
            try:
                body = choose(
                    *given[:count], **dict(zip(self.keywords, given[count:], strict=True))
                )
            except Exception as error:
                # Raising is one of the two ways to decline.
                reasons += f": {error}"
                continue
            if body is not None:
                return body[1] if isinstance(body, tuple) else body
        shown = ", ".join(map(str, given))
        raise CompileError(f"no overload of `{self.name}` takes ({shown}){reasons}")

    def _type(self, described: _Described, types: Any) -> Any:
        kind, name, axes, parts = described
        match kind:
            case "none":
                return types.none
            case "text":
                return types.unicode_type
            case "function":
                return types.Opaque(name)
            case "tuple":
                return types.BaseTuple.from_types([self._type(part, types) for part in parts])
            case "other":
                raise CompileError(
                    f"the overloaded function `{self.name}` cannot take {name}: pass numbers, "
                    "arrays and plain tuples, or write a device function"
                )
        number = getattr(types, "boolean" if name == "bool" else name)
        return types.Array(number, axes, "A") if kind == "array" else number
