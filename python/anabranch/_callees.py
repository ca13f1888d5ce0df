"""Finds the functions that are written in the kernel language, and translates calls of them."""

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from . import _advice, _array_functions, _builtins, _intrinsics, _native
from ._constants import Callee, Constant
from ._expressions import Expressions, is_starred
from ._limits import Bulk, measure
from ._nodes import Node, Traits, parameters_of
from ._overloads import Overloaded, overloaded
from ._source import Source
from ._values import Value, is_library

# The package's functions that need nothing of the program are translated once.
_library: WeakKeyDictionary[Any, tuple[_native.Function, Bulk]] = WeakKeyDictionary()


@cache
def prelude() -> Any:
    """Importing it takes a while, and many kernels call none of it."""
    from . import _prelude

    return _prelude


def among(table: dict[Any, Any], function: Any) -> Any:
    return table.get(function) if isinstance(function, Hashable) and callable(function) else None


def _with_signatures(jitted: Any) -> Callee | None:
    """What casts as the signatures do that one of Numba's decorators was given, if any were."""
    dispatcher = getattr(jitted, "_dispatcher", jitted)
    if getattr(dispatcher, "_can_compile", True) and not getattr(jitted, "_frozen", False):
        return None
    from .cuda._functions import overloaded
    from .cuda._signatures import read_signatures

    stated = [compiled.signature for compiled in dispatcher.overloads.values()]
    return overloaded(dispatcher.py_func, read_signatures(stated))


def _traits(function: Callable[..., Any]) -> Traits:
    parameters = parameters_of(function)
    return Traits(
        positional=function.__code__.co_argcount,
        is_variadic=bool(function.__code__.co_flags & inspect.CO_VARARGS),
        defaults=[at for at, one in enumerate(parameters) if one.default is not one.empty],
    )


class Callees(Expressions):
    """The part of a function's translator that handles functions with a source."""

    def translate(self, source: Source, rules: str | None) -> _native.Function:
        """A plain function that this one calls."""
        raise NotImplementedError

    def _written(self, function: Any) -> tuple[Any, bool] | None:
        """What `function` means in the kernel language, and whether that takes numbers."""
        if isinstance(function, Callee):
            return function, getattr(function, "_elementwise", False)
        # The prelude may refine one of `cmath`'s functions, and then builds on the compiler's.
        own = among(_builtins.FUNCTIONS, function)
        if own and (self.is_library or not own.startswith("cmath.")):
            return None
        is_plain = isinstance(function, FunctionType)
        if is_plain and is_library(function) and function.__module__ != _intrinsics.__name__:
            return function, False
        if found := among(_array_functions.FUNCTIONS, function):
            return found, False
        if found := among(prelude().FUNCTIONS, function):
            return found, found not in prelude().OF_ARRAYS
        if self.rules == "numba" or isinstance(function, _native.Jitted):
            found = function if is_plain else _advice.numbas_python_function(function)
            if found and not _advice.is_from_a_package(found):
                if is_plain and (chosen := overloaded(function)):
                    return chosen, False
                return _with_signatures(function) or found, hasattr(function, "_dispatcher")
        return None

    def _dtype_named(self, dtype: Value) -> Value:
        if isinstance(dtype, Constant) and isinstance(dtype.value, str):
            return self.read(np.dtype, dtype)
        return dtype

    def _call_written(
        self, callee: Any, is_elementwise: bool, given: list[Value], keywords: dict[str, Value]
    ) -> Value:
        if isinstance(callee, Overloaded):
            callee = replace(callee, keywords=tuple(keywords))
            given, keywords = [*given, *keywords.values()], {}
        if any(map(is_starred, given)):
            operands = [self._as_value(callee, is_elementwise), *given, *keywords.values()]
            return self.node("apply", list(keywords), self.codes(operands))
        first: list[Node] = []
        function = callee.__wrapped__ if isinstance(callee, Callee) else callee
        arguments = self._bound(function, given, keywords, first)
        for at, parameter in enumerate(parameters_of(function) if is_library(function) else ()):
            if parameter.name == "dtype":
                arguments[at] = self._dtype_named(arguments[at])
        call = self.node("call", self._translated(callee, is_elementwise), self.codes(arguments))
        return self.node("after", first, call) if first else call

    def _bound(
        self, function: Any, given: list[Value], keywords: dict[str, Value], first: list[Node]
    ) -> list[Value]:
        """One value for each parameter. With keywords they are computed in `first`, in order."""
        if keywords:
            given = [self.keep(one, first)() for one in given]
            keywords = {name: self.keep(one, first)() for name, one in keywords.items()}
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            bound = signature.bind(*given, **keywords).arguments
        except TypeError as error:
            self.fail(f"`{function.__name__}`: {error}")
        return [
            self.tuple_of(bound.get(name, ()))
            if parameter.kind is parameter.VAR_POSITIONAL
            else bound.get(name) or self._default(function, parameter)
            for name, parameter in signature.parameters.items()
        ]

    def _default(self, function: Any, parameter: inspect.Parameter) -> Constant:
        if is_library(function):
            return Constant(parameter.default)
        code, name = function.__code__, parameter.name
        holder, key = "__defaults__", code.co_varnames.index(name) - code.co_argcount
        if parameter.kind is parameter.KEYWORD_ONLY:
            holder, key = "__kwdefaults__", name
        defaults = self.read(holder, self.watcher.root(function))
        return self.read(operator.getitem, defaults, Constant(key))

    def _as_value(self, callee: Any, is_elementwise: bool) -> Node:
        function = callee.__wrapped__ if isinstance(callee, Callee) else callee
        optional = (one for one in parameters_of(function) if one.default is not one.empty)
        defaults = [self._default(function, parameter) for parameter in optional]
        return self.node("function", self._translated(callee, is_elementwise), self.codes(defaults))

    def _forwarding(
        self, name: str, parameters: list[str], call: Value, traits: Traits
    ) -> _native.Function:
        """A function of the package that only makes `call`."""
        body = [self.node("return", self.code(call), False)]
        traits = replace(traits, is_library=True)
        made = _native.Function(name, self.source.file, self.line, parameters, [], body, traits)
        self.session.bulks[made] = measure(body, self.session.bulks)
        return made

    def calling(self, name: str, body: Any, keywords: Sequence[str]) -> _native.Function:
        """A function that hands its arguments to `body`, the last ones with these `keywords`."""
        operands = [self._as_value(body, False), self.node("starred", self.node("parameter", 0))]
        call = self.node("apply", list(keywords), operands)
        return self._forwarding(name, ["arguments"], call, Traits(is_variadic=True))

    def _translated(self, callee: Any, is_elementwise: bool) -> _native.Function:
        function = callee.__wrapped__ if isinstance(callee, Callee) else callee
        if is_elementwise and not _traits(function).is_variadic:

            def for_each() -> _native.Function:
                names = [parameter.name for parameter in parameters_of(function)]
                given = [self.node("parameter", position) for position in range(len(names))]
                call = self.node("call", self._translated(callee, False), given)
                traits = replace(_traits(function), is_elementwise=True)
                return self._forwarding(function.__name__, names, call, traits)

            self.session.uses_of_the_program += not is_library(function)
            return self._once(("elementwise", callee), function.__name__, for_each)
        if isinstance(callee, Callee) or not is_library(function):
            self.session.uses_of_the_program += 1
            if isinstance(callee, Callee):
                return self._once(
                    callee, function.__name__, lambda: callee._translate(self.session)
                )
            return self._once(
                callee, callee.__name__, lambda: self.translate(Source(callee), "numba")
            )
        if callee in _library:
            translated, bulk = _library[callee]
            self.session.bulks[translated] = bulk
            return translated
        was_met, uses = callee in self.session.functions, self.session.uses_of_the_program
        translated = self._once(
            callee, callee.__name__, lambda: self.translate(Source(callee), None)
        )
        if was_met:
            self.session.uses_of_the_program += 1
        elif uses == self.session.uses_of_the_program:
            _library[callee] = translated, self.session.bulks[translated]
        return translated

    def _once(self, key: Any, name: str, make: Callable[[], _native.Function]) -> _native.Function:
        functions = self.session.functions
        if key not in functions:
            functions[key] = None
            functions[key] = make()
        if (function := functions[key]) is None:
            self.fail(f"kernels have no recursion, but `{name}` calls itself: use a loop")
        return function
