"""Translates calls, and above all those of built-in functions."""

import ast
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _advice, _builtins, _intrinsics, _native, _printing
from ._callees import Callees, among, prelude
from ._constants import Constant
from ._expressions import is_starred
from ._nodes import Node, Traits
from ._types import number_dtype
from ._values import PYTHON_TYPES, Value, is_dtype, is_live

_Number = int | float | complex | np.generic
# Python computes these for constants, with the same result on every machine.
_EXACT = (abs, divmod, max, min)


class Calls(Callees):
    """The part of a function's translator that handles calls."""

    def argument(self, syntax: ast.expr) -> Value:
        """A value that does not outlast its statement."""
        raise NotImplementedError

    def call(self, syntax: ast.Call) -> Value:
        owner: Value | None = None
        callee: Value
        if isinstance(syntax.func, ast.Attribute):
            whole, name = self.value(syntax.func.value), syntax.func.attr
            method = self._method(whole, name)
            owner, callee = (whole, method) if method else (None, self.attribute(whole, name))
        else:
            callee = self.argument(syntax.func)
        function: Any = getattr(callee, "value", None)
        if function is print:
            return self._print(syntax)
        if any(keyword.arg is None for keyword in syntax.keywords):
            self.fail("a call in a kernel takes no `**`: write each keyword out")
        takes_lists = function is np.array or function is np.asarray
        given = self.operands(syntax.args, self.listed if takes_lists else self.argument)
        keywords = {str(one.arg): self.argument(one.value) for one in syntax.keywords}
        if owner is not None:
            given.insert(0, owner)
            if isinstance(function, str):
                return self._own_method(function, given, keywords)
        if not isinstance(callee, Constant):
            return self.node(
                "apply", list(keywords), self.codes([callee, *given, *keywords.values()])
            )
        is_constant = function is range or function is np.dtype
        if is_constant and not keywords and (known := self.fold(function, *given)):
            return known
        if not self._is_callable(function):
            name, advice = ast.unparse(syntax.func), _advice.for_object(function, self.rules)
            self.fail(f"a kernel cannot call `{name}`: {advice}")
        return self.invoke(callee, given, keywords)

    def _method(self, owner: Value, name: str) -> Constant | None:
        """The name of a built-in method of numbers and arrays, or the function for one."""
        if isinstance(owner, Constant):
            is_array = isinstance(owner.value, _Number | np.ndarray) or is_live(owner.value)
            if not is_array:
                return None
        if name in _builtins.METHODS:
            return Constant(name)
        found = prelude().METHODS.get(name)
        return found and Constant(found)

    def _own_method(self, name: str, given: list[Value], keywords: dict[str, Value]) -> Value:
        if name in ("astype", "view") and list(keywords) == ["dtype"]:
            given.append(keywords.pop("dtype"))
        if keywords:
            self.fail(f"`{name}` takes no keywords in a kernel")
        if name in ("astype", "view"):
            given[1:] = map(self._dtype_named, given[1:])
        is_exact = name in ("conjugate", "bit_count", "item") and len(given) == 1
        known = is_exact and self.fold(operator.methodcaller(name), *given)
        return known or self.builtin(name, *given)

    def _is_callable(self, function: Any) -> bool:
        is_own = among(_builtins.FUNCTIONS, function) or among(_builtins.BY_OPERATOR, function)
        is_class = inspect.isclass(function) and issubclass(function, tuple)
        is_class = is_class and hasattr(function, "_fields")
        return bool(is_own or is_dtype(function) or is_class or self._written(function))

    def invoke(self, callee: Constant, given: Sequence[Value], keywords: dict[str, Value]) -> Value:
        self.watcher.pin(callee)
        function, given = callee.value, list(given)
        if out := self._out(function, given, keywords):
            first: list[Node] = []
            given = [self.keep(one, first)() for one in given]
            target = self.keep(out, first)
            whole = self.builtin("()", Constant(Ellipsis))
            result = self.code(self.invoke(callee, given, keywords))
            first.append(self.node("store", self.code(target()), whole, result))
            return self.node("after", first, self.code(target()))
        if is_dtype(function):
            return self._conversion(callee, given, keywords)
        if written := self._written(function):
            return self._call_written(*written, given, keywords)
        if inspect.isclass(function) and hasattr(function, "_fields"):
            return self._named_tuple(callee, given, keywords)
        if found := among(_builtins.BY_OPERATOR, function):
            syntax, in_place = found
            if any(map(is_starred, given)) or keywords:
                name = _builtins.OPERATORS[syntax][0]
                return self._builtin(f"{name}=" if in_place else name, given, keywords)
            return self.operation(syntax(), *given, in_place=in_place)
        return self._builtin(_builtins.FUNCTIONS[function], given, keywords, function)

    def _named_tuple(self, model: Constant, given: list[Value], keywords: dict[str, Value]) -> Node:
        if any(map(is_starred, given)):
            self.fail("a named tuple takes no `*` in a kernel: write each field out")
        first: list[Node] = []
        parts = self._bound(model.value.__new__, [model, *given], keywords, first)[1:]
        made = self.node(
            "named", model.value.__name__, list(model.value._fields), self.codes(parts)
        )
        return self.node("after", first, made) if first else made

    def _out(self, function: Any, given: list[Value], keywords: dict[str, Value]) -> Value | None:
        """Takes a ufunc's `out` from its arguments."""
        is_ufunc = isinstance(function, np.ufunc) and function.signature is None
        if is_ufunc and function.nout == 1 and len(given) == function.nin + 1:
            return given.pop()
        if is_ufunc or function is np.clip or getattr(type(function), "_elementwise", False):
            out = keywords.pop("out", None)
            return None if getattr(out, "value", 0) is None else out
        return None

    def _builtin(
        self, name: str, given: list[Value], keywords: dict[str, Value], function: Any = None
    ) -> Value:
        if name in ("array", "as array") and len(given) in (1, 2):
            dtype = given.pop() if given[1:] else keywords.pop("dtype", Constant(None))
            given.append(self._dtype_named(dtype))
        is_intrinsic = getattr(function, "__module__", None) == _intrinsics.__name__
        if is_intrinsic and name != "named" and not any(map(is_starred, given)):
            first: list[Node] = []
            given = self._bound(function, given, keywords, first)
            if name.startswith("atomic."):
                self.as_index(given[1])
            elif "dtype" in function.__code__.co_varnames:
                given[-1] = self._dtype_named(given[-1])
            call = self.builtin(name, *given)
            return self.node("after", first, call) if first else call
        if keywords:
            self.fail(f"`{name}` takes no keywords in a kernel")
        match name, given:
            case "named", [Constant(names), *parts]:
                return self.node("named", "named tuple", list(names), self.codes(parts))
            case "isinstance", [value, Constant() as classes]:
                known = self.fold(isinstance, value, classes) if self.rules == "numpy" else None
                self.watcher.pin(classes)
                return known or self.builtin(name, value, *map(Constant, self._classes(classes)))
            case "isinstance", _:
                self.fail("`isinstance` takes a value and a class that is a constant")
            case "slice", [_, *_] if len(given) <= 3:
                bounds = [Constant(None), *given] if len(given) == 1 else given
                return self.node("slice", self.codes([*bounds, Constant(None)][:3]))
            case "**", [base, exponent] if not any(map(is_starred, given)):
                return self.operation(ast.Pow(), base, exponent)
        are_numbers = all(isinstance(getattr(one, "value", None), _Number) for one in given)
        is_exact = function is len or (are_numbers and function in _EXACT and self.folds(*given))
        if is_exact and (known := self.fold(function, *given)):
            return known
        has_fallback = name.startswith("np.") or (name in ("min", "max") and len(given) == 1)
        # The fallbacks themselves call the built-in functions.
        if has_fallback and not self.is_library and (other := among(prelude().FALLBACKS, function)):
            translated = self._translated(other, other not in prelude().OF_ARRAYS)
            return self.node("either", name, translated, self.codes(given))
        return self.builtin(name, *given)

    def _classes(self, classes: Constant) -> list[str]:
        """The names of the classes of values that are among `classes`."""
        each = classes.value if isinstance(classes.value, tuple) else (classes.value,)
        wanted: Any = tuple(
            c if inspect.isclass(c) else getattr(number_dtype(c), "type", c) for c in each
        )
        try:
            return [name for name, own in _builtins.CLASSES.items() if issubclass(own, wanted)]
        except TypeError as error:
            self.fail(f"`isinstance`: {error}")

    def _conversion(self, dtype: Constant, given: list[Value], keywords: dict[str, Value]) -> Value:
        if keywords:
            self.fail("a cast takes no keywords in a kernel")
        is_python = any(dtype.value is own for own in PYTHON_TYPES) and self.folds(*given)
        known = is_python and self.fold(dtype.value, *given)
        return known or self.builtin("call", dtype, *given)

    def function_value(self, callee: Constant) -> Node | None:
        function = callee.value
        if not self._is_callable(function):
            return None
        self.watcher.pin(callee)
        if written := self._written(function):
            return self._as_value(*written)

        def forward() -> _native.Function:
            call = self.invoke(callee, [self.node("starred", self.node("parameter", 0))], {})
            name = getattr(function, "__name__", "function")
            return self._forwarding(name, ["arguments"], call, Traits(is_variadic=True))

        return self.node("function", self._once(("value", function), "", forward), [])

    def _print(self, syntax: ast.Call) -> Value:
        """Makes a format of all that is constant, and logs it with the other operands."""
        options, operands = {"sep": " ", "end": "\n"}, list[Value]()

        def escaped(text: str) -> str:
            return text.replace("{", "{{").replace("}", "}}")

        def piece(part: ast.expr) -> str:
            if isinstance(part, ast.JoinedStr):
                return "".join(map(piece, part.values))
            conversion, spec = "!s", ""
            if isinstance(part, ast.FormattedValue):
                conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
                count, spec = len(operands), piece(part.format_spec) if part.format_spec else ""
                if len(operands) > count or "{" in spec:
                    self.fail("the format after `:` is a constant in a kernel")
                part = part.value
            elif isinstance(part, ast.Starred):
                self.fail("`print` takes no `*` in a kernel: print the tuple itself")
            value, field = self.value(part), f"{{{conversion}:{spec}}}"
            if known := self.fold(str.format, Constant(field), value):
                return escaped(known.value)
            operands.append(value)
            return field

        pieces = [piece(part) for part in syntax.args]
        for keyword in syntax.keywords:
            given = getattr(self.value(keyword.value), "value", 0)
            if keyword.arg in options and isinstance(given, str | None):
                options[keyword.arg] = options[keyword.arg] if given is None else escaped(given)
            elif keyword.arg != "flush":
                self.fail("`print` takes only constant strings for `sep` and `end` in a kernel")
        text = Constant(options["sep"].join(pieces) + options["end"])
        words = self.builtin("words", self.builtin("()", text, *operands))
        log = self.hidden(print, "the log of print", _printing.new_log)
        return self.invoke(Constant(_printing.add_line), [log, words], {})
