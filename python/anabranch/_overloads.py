"""Functions that get a body for each list of argument types, with Numba's `overload`.

Such a function's own body is usually `pass`, so running that would silently do nothing.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from . import _native
from ._advice import is_from_a_package
from ._constants import Callee, Session
from ._errors import CompileError
from ._limits import Bulk
from ._nodes import parameters_of, traits_of
from ._source import Source

# The kind of a type, its dtype or its text, its axes and its parts.
_Described = tuple[str, str, int, Sequence[Any]]
# Numba prefers the overload whose target is nearest to CUDA. One with no target is generic.
_TARGETS = ("cuda", "gpu", "generic")


class _Overload(NamedTuple):
    choose: Callable[..., Any]
    """Gives a body for some of Numba's types, or declines."""
    types: ModuleType
    rank: int
    prefers_literals: bool


def overloaded(function: Any) -> Callee | None:
    """What stands for `function`, if the program has overloaded it."""
    found = []
    for package in "numba.core", "numba.cuda":
        registry = getattr(sys.modules.get(f"{package}.typing.templates"), "builtin_registry", None)
        for value, type_ in registry.globals if registry else ():
            for template in type_.templates if value is function else ():
                choose = getattr(template, "_overload_func", None)
                target = getattr(template, "metadata", {}).get("target", "generic")
                # That of `register_jitable` is Numba's, and chooses the function itself.
                if choose and target in _TARGETS and not is_from_a_package(choose):
                    types, rank = import_module(f"{package}.types"), _TARGETS.index(target)
                    found.append(_Overload(choose, types, rank, template.prefer_literal))
    found.sort(key=lambda one: one.rank)
    return _Overloaded(function.__name__, tuple(found)) if found else None


@dataclass(frozen=True)
class _Overloaded(Callee):
    name: str
    overloads: tuple[_Overload, ...]

    def __post_init__(self) -> None:
        # Numba requires each body to have its overload's parameters and defaults.
        vars(self)["__wrapped__"] = self.overloads[0].choose

    def _translate(self, session: Session) -> _native.Function:
        function = self.__wrapped__
        names = [parameter.name for parameter in parameters_of(function)]
        place = function.__code__.co_filename, function.__code__.co_firstlineno
        traits = replace(traits_of(function), rules="numba", choose=self._choose)
        made = _native.Function(self.name, *place, names, [], [], traits)
        session.bulks[made] = Bulk()
        return made

    def _choose(self, given: Sequence[_Described]) -> _native.Function:
        from ._translate import Translator

        parameters, reasons = parameters_of(self.__wrapped__), ""
        for choose, types, _, prefers_literals in self.overloads:
            if prefers_literals or any(one.kind is one.VAR_KEYWORD for one in parameters):
                raise CompileError(
                    f"an overload of `{self.name}` has `prefer_literal` or `**`, which kernels "
                    "lack: write a device function"
                )
            values = (self._type(one, types) for one in given)
            named = {one.name: value for one, value in zip(parameters, values, strict=True)}
            bound = inspect.BoundArguments(inspect.Signature(parameters), named)
            try:
                body = choose(*bound.args, **bound.kwargs)
            except Exception as error:
                # Raising is one of the two ways to decline.
                reasons += f": {error}"
                continue
            if body is not None:
                body = body[1] if isinstance(body, tuple) else body
                # The kernel's own session has ended. This one only has to be inside some call.
                return Translator(
                    Source(body), Session(functions={"caller": None}), "numba"
                ).function()
        shown = ", ".join(map(str, named.values()))
        raise CompileError(f"no overload of `{self.name}` takes ({shown}){reasons}")

    def _type(self, described: _Described, types: Any) -> Any:
        kind, name, axes, parts = described
        match kind:
            case "none":
                return types.none
            case "text":
                return types.literal(name)
            case "function":
                return types.Opaque(name)
            case "tuple":
                return types.BaseTuple.from_types([self._type(part, types) for part in parts])
            case "other":
                raise CompileError(
                    f"the overloaded function `{self.name}` cannot take {name}: pass its parts, "
                    "or write a device function"
                )
        number = getattr(types, "boolean" if name == "bool" else name)
        if kind == "array":
            return types.Array(number, axes, "A")
        return types.NumberClass(number) if kind == "dtype" else number
