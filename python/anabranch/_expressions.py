"""Translates expressions. What depends only on constants is computed here, by Python itself."""

import ast
import builtins
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from . import _builtins, _intrinsics, _native
from ._errors import make
from ._limits import MOST_CONSTANT_ELEMENTS, MOST_NODES, TOO_LARGE, Bulk, is_too_large_to_fold
from ._source import Source
from ._types import NumberType
from ._variables import Variables

# A tag, a line and some fields. `crates/python/src/language/tree.rs` reads it.
Node = tuple[Any, ...]

_LIBRARIES = ("math", "cmath", "numpy", "anabranch")
_PYTHON_TYPES = (bool, int, float, complex)


@dataclass(frozen=True)
class Constant:
    """A Python object that is known before the kernel runs."""

    value: Any


Value = Node | Constant


class Callee:
    """A function that kernels can call."""

    __wrapped__: Callable[..., Any]

    def _translate(self, session: "Session") -> _native.Function:
        raise NotImplementedError


@dataclass
class Session:
    """What the translations of a kernel and of the functions that it calls share."""

    # Triples of a namespace or an object, a name in it, and its value.
    watched: dict[tuple[int, Any], tuple[Any, Any, Any]] = field(default_factory=dict)
    # `None` while a function is being translated.
    functions: dict[Callee, _native.Function | None] = field(default_factory=dict)
    bulks: dict[_native.Function, Bulk] = field(default_factory=dict)
    # Constants are spelt out at each use, so they can outgrow the source.
    constant_elements: int = 0

    def watch(self, holder: Any, name: Any, value: Any) -> None:
        """Have the kernel translated again once `name` is bound to another value."""
        if not isinstance(value, ModuleType):
            self.watched[id(holder), name] = holder, name, value

    def is_current(self) -> bool:
        """Whether every watched name still has its value."""
        return _native.are_unchanged(tuple(self.watched.values()))


def _is_dtype(value: Any) -> bool:
    if isinstance(value, type):
        return value in _PYTHON_TYPES or issubclass(value, np.generic)
    return isinstance(value, NumberType | np.dtype)


class Expressions:
    """The part of a function's translator that handles expressions."""

    def __init__(self, source: Source, session: Session) -> None:
        self.source, self.session = source, session
        self.variables = Variables()
        self.line = source.function.__code__.co_firstlineno

    def fail(self, message: str) -> NoReturn:
        raise make("CompileError", f"{self.source.file}:{self.line}: {message}")

    def refuse(self, syntax: ast.AST) -> NoReturn:
        self.fail(f"kernels do not support `{ast.unparse(syntax).splitlines()[0]}`")

    def node(self, tag: str, *fields: Any) -> Node:
        return (tag, self.line, *fields)

    def builtin(self, name: str, *operands: Value) -> Node:
        return self.node("builtin", name, [self.code(operand) for operand in operands])

    def code(self, value: Value) -> Node:
        """The node that computes `value`."""
        if not isinstance(value, Constant):
            return value
        match constant := value.value:
            case None:
                return self.node("none")
            case bool() | float() | complex() | np.generic():
                self.require_number(np.asarray(constant).dtype)
                return self.node("constant", constant)
            case int() if constant.bit_length() < 128:
                return self.node("integer", constant)
            case int():
                self.fail("this integer is too large: write it as a float")
            case tuple() | list() | range() if not constant[MOST_CONSTANT_ELEMENTS:]:
                self.count_elements(len(constant))
                return self.builtin("()", *map(Constant, constant))
            case np.ndarray() if constant.ndim == 0:
                return self.code(Constant(constant[()]))
            case np.ndarray() if type(constant) is np.ndarray and (
                0 < constant.size <= MOST_CONSTANT_ELEMENTS
            ):
                self.count_elements(constant.size)
                dtype = self.require_number(constant.dtype.newbyteorder("="))
                return self.node("table", dtype, constant.shape, list(constant.flat))
            case tuple() | list() | range() | np.ndarray():
                self.fail(
                    f"a constant array is plain, with 1 to {MOST_CONSTANT_ELEMENTS} elements: "
                    "pass this one as an argument"
                )
            case _ if _is_dtype(constant):
                self.require_number(np.dtype(constant))
                return self.node("dtype", constant)
        self.fail(f"a kernel cannot hold a value of type `{type(constant).__name__}`")

    def count_elements(self, count: int) -> None:
        self.session.constant_elements += count
        if self.session.constant_elements > MOST_NODES:
            self.fail(TOO_LARGE)

    def require_number(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if dtype.char not in "?bhilqnpBHILQNPfdFD":
            self.fail(f"kernels have no numbers of dtype {dtype}")
        return dtype

    def fold(self, function: Callable[..., Any], *operands: Value) -> Constant | None:
        """The result, if all the operands are constants."""
        values = [operand.value for operand in operands if isinstance(operand, Constant)]
        if len(values) < len(operands):
            return None
        try:
            with np.errstate(all="ignore"):
                return Constant(function(*values))
        except RecursionError:
            raise
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}")

    def truth(self, value: Value) -> bool | None:
        """Whether a condition holds, if that is known."""
        known = self.fold(bool, value)
        return None if known is None else bool(known.value)

    def value(self, syntax: ast.expr) -> Value:
        outer, self.line = self.line, syntax.lineno
        value = self._value(syntax)
        self.line = outer
        return value

    def _value(self, syntax: ast.expr) -> Value:
        match syntax:
            case ast.Constant(value):
                return Constant(value)
            case ast.Name(name):
                return self.name(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Tuple(parts):
                return self.tuple_of([self.value(part) for part in parts])
            case ast.List():
                self.fail("kernels have no lists: use a tuple, or `local_array(shape, dtype)`")
            case ast.Slice():
                self.fail("kernels have no slices: index one element at a time")
            case ast.UnaryOp(operator, operand):
                return self.operation(operator, self.value(operand))
            case ast.BinOp(left, operator, right):
                return self.operation(operator, self.value(left), self.value(right))
            case ast.BoolOp(operator, operands):
                return self.logic("and" if isinstance(operator, ast.And) else "or", operands)
            case ast.Compare(left, operators, rest):
                return self.comparison(operators, [self.value(one) for one in (left, *rest)])
            case ast.IfExp(test, then, otherwise):
                condition = self.value(test)
                if (holds := self.truth(condition)) is not None:
                    return self.value(then if holds else otherwise)
                return self.builtin("if", condition, self.value(then), self.value(otherwise))
            case ast.Subscript():
                return self.subscript(*self.indexing(syntax))
            case ast.Call():
                return self.call(syntax)
        self.refuse(syntax)

    def name(self, name: str) -> Value:
        function = self.source.function
        code = function.__code__
        if name in code.co_varnames or name in code.co_cellvars:
            return self.node("variable", self.variables.use(name))
        if name in code.co_freevars and function.__closure__:
            cell = function.__closure__[code.co_freevars.index(name)]
            try:
                self.session.watch(cell, "cell_contents", cell.cell_contents)
            except ValueError:
                self.fail(f"`{name}` has no value yet")
            return Constant(cell.cell_contents)
        if name in function.__globals__:
            self.session.watch(function.__globals__, name, function.__globals__[name])
            return Constant(function.__globals__[name])
        if not hasattr(builtins, name):
            self.fail(f"the name `{name}` is not defined")
        return Constant(getattr(builtins, name))

    def attribute(self, owner: Value, name: str) -> Value:
        if not isinstance(owner, Constant):
            if name not in _builtins.ATTRIBUTES:
                self.fail(f"values have no `.{name}` in a kernel")
            return self.builtin("." + name, owner)
        found, holder = self.fold(getattr, owner, Constant(name)), owner.value
        assert found is not None
        is_fixed = holder is _intrinsics.atomic or (
            isinstance(holder, ModuleType) and holder.__name__ in _LIBRARIES
        )
        # A property may make a new object each time, which would always look like a change.
        if not is_fixed and not isinstance(holder, dict) and getattr(holder, name) is found.value:
            self.session.watch(holder, name, found.value)
        return found

    def tuple_of(self, parts: Sequence[Value]) -> Value:
        return self.fold(lambda *values: values, *parts) or self.builtin("()", *parts)

    def operation(self, operator: ast.AST, *operands: Value) -> Value:
        name, function = _builtins.OPERATORS[type(operator)]
        if is_too_large_to_fold(operator, *(getattr(one, "value", None) for one in operands)):
            self.fail(f"the result of this `{name}` is too large for a constant")
        if known := self.fold(function, *operands):
            return known
        if name in _builtins.ONLY_FOR_CONSTANTS:
            self.fail(f"`{name}` takes only constants in a kernel")
        if isinstance(operator, ast.cmpop):
            return self.node("compare", [name], [self.code(operand) for operand in operands])
        return self.builtin(name, *operands)

    def logic(self, name: str, operands: Sequence[ast.expr]) -> Value:
        first, rest = self.value(operands[0]), operands[1:]
        holds = self.truth(first) if rest else None
        if not rest or holds == (name == "or"):
            return first
        later = self.logic(name, rest)
        return self.builtin(name, first, later) if holds is None else later

    def comparison(self, operators: Sequence[ast.cmpop], operands: Sequence[Value]) -> Value:
        pairs = zip(operators, operands, operands[1:], strict=False)
        each = [self.operation(operator, left, right) for operator, left, right in pairs]
        if len(each) == 1:
            return each[0]
        names = [_builtins.OPERATORS[type(operator)][0] for operator in operators]
        if known := self.fold(lambda *results: all(results), *each):
            return known
        if refused := set(names) & set(_builtins.ONLY_FOR_CONSTANTS):
            self.fail(f"`{refused.pop()}` takes only constants in a kernel")
        return self.node("compare", names, [self.code(operand) for operand in operands])

    def indexing(self, syntax: ast.expr) -> tuple[Value, list[Value]]:
        """What `a[i][j]` indexes, and each index."""
        if not isinstance(syntax, ast.Subscript):
            return self.value(syntax), []
        whole, indices = self.indexing(syntax.value)
        return whole, [*indices, self.value(syntax.slice)]

    def subscript(self, whole: Value, indices: Sequence[Value]) -> Value:
        while indices and (part := self.fold(lambda a, i: a[i], whole, indices[0])):
            assert isinstance(whole, Constant) and isinstance(indices[0], Constant)
            if type(whole.value) is dict:
                self.session.watch(whole.value, indices[0].value, part.value)
            whole, indices = part, indices[1:]
        return self.builtin("[]", whole, *indices) if indices else whole

    def call(self, syntax: ast.Call) -> Value:
        given = [self.value(argument) for argument in syntax.args]
        named = {keyword.arg or "**": self.value(keyword.value) for keyword in syntax.keywords}
        match syntax.func:
            case ast.Attribute(owner, name) if name in _builtins.METHODS and not named:
                receiver = self.value(owner)
                if not (isinstance(receiver, Constant) and inspect.ismodule(receiver.value)):
                    return self.builtin(name, receiver, *given)
        callee = self.value(syntax.func)
        function = callee.value if isinstance(callee, Constant) else None
        if isinstance(function, Callee):
            arguments = self.bind(function.__wrapped__, given, named)
            return self.node("call", self.translated(function), [*map(self.code, arguments)])
        if getattr(function, "__module__", None) == _intrinsics.__name__:
            assert function is not None
            given, named = self.bind(function, given, named), {}
        if named:
            self.fail(f"`{ast.unparse(syntax.func)}` takes no keywords in a kernel")
        if any(function is pure for pure in (*_PYTHON_TYPES, len)) and (
            known := self.fold(function, *given)  # type: ignore[arg-type]
        ):
            return known
        if function is complex and len(given) == 2:
            return self.builtin("complex", *given)
        if not isinstance(callee, Constant) or _is_dtype(function):
            if len(given) != 1:
                self.fail("a cast takes one number")
            return self.builtin("call", callee, *given)
        if isinstance(function, Hashable) and function in _builtins.FUNCTIONS:
            return self.builtin(_builtins.FUNCTIONS[function], *given)
        advice = ": decorate it with `@anabranch.device`" if inspect.isfunction(function) else ""
        self.fail(f"a kernel cannot call `{ast.unparse(syntax.func)}`{advice}")

    def bind(
        self, function: Callable[..., Any], given: list[Value], named: dict[str, Value]
    ) -> list[Value]:
        """The arguments in the order of the parameters, with their defaults."""
        signature = inspect.signature(function)
        try:
            bound = signature.bind(*given, **named).arguments
        except TypeError as error:
            self.fail(f"`{function.__name__}`: {error}")
        return [bound.get(p.name, Constant(p.default)) for p in signature.parameters.values()]

    def translated(self, callee: Callee) -> _native.Function:
        functions = self.session.functions
        if callee not in functions:
            functions[callee] = None
            functions[callee] = callee._translate(self.session)
        if (function := functions[callee]) is None:
            name = callee.__wrapped__.__name__
            self.fail(f"kernels have no recursion, but `{name}` calls itself: use a loop")
        return function
