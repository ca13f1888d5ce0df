"""Translates expressions. What depends only on constants is computed here, by Python itself."""

import ast
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter, getitem, methodcaller
from typing import Any, NoReturn

import numpy as np

from . import _advice, _builtins, _intrinsics, _native
from ._constants import Callee, Constant, Session
from ._errors import make
from ._limits import MOST_CONSTANT_ELEMENTS, MOST_NODES, TOO_LARGE, is_too_large_to_fold
from ._source import Source
from ._types import NumberType
from ._variables import Variables

# A tag, a line and some fields. `crates/python/src/language/tree.rs` reads it.
Node = tuple[Any, ...]

Value = Node | Constant

_PYTHON_TYPES = (bool, int, float, complex)
_Number = int | float | complex | np.generic
# Python computes these for constants, with the same result on every machine.
_EXACT = (abs, divmod, max, min)
_LAYOUT = attrgetter("__class__", "dtype", "shape")


def _tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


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
                integer = self.node("integer", constant)
                return self.builtin("length", integer) if value.is_length else integer
            case int():
                self.fail("this integer is too large: write it as a float")
            case tuple() | list() | range() if not constant[MOST_CONSTANT_ELEMENTS:]:
                self.count_elements(len(constant))
                self.read(type, value)
                self.read(len, value)
                parts = self.read(tuple, value)
                places = map(Constant, range(len(constant)))
                return self.builtin("()", *(self.read(getitem, parts, p) for p in places))
            case np.ndarray() if constant.ndim == 0:
                self.read(_LAYOUT, value)
                return self.code(self.read(getitem, value, Constant(())))
            case np.ndarray() if type(constant) is np.ndarray and (
                0 < constant.size <= MOST_CONSTANT_ELEMENTS
            ):
                self.count_elements(constant.size)
                dtype = self.require_number(constant.dtype.newbyteorder("="))
                self.read(_LAYOUT, value)
                self.read(np.ndarray.tobytes, value)
                return self.node("table", dtype, constant.shape, list(constant.flat))
            case tuple() | list() | range() | np.ndarray():
                self.fail(
                    f"a constant array is plain, with 1 to {MOST_CONSTANT_ELEMENTS} elements: "
                    "pass this one as an argument"
                )
            case _ if _is_dtype(constant):
                self.require_number(np.dtype(constant))
                return self.node("dtype", constant)
        kind, advice = type(constant).__name__, _advice.for_object(constant)
        self.fail(f"a kernel cannot hold a value of type `{kind}`: {advice}")

    def count_elements(self, count: int) -> None:
        self.session.constant_elements += count
        if self.session.constant_elements > MOST_NODES:
            self.fail(TOO_LARGE)

    def require_number(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if dtype.char not in "?bhilqnpBHILQNPfdFD":
            self.fail(f"kernels have no numbers of dtype {dtype}")
        return dtype

    def fold(self, reader: Callable[..., Any], *operands: Value) -> Constant | None:
        """The result, if all the operands are constants."""
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        return self.read(reader, *constants) if len(constants) == len(operands) else None

    def read(self, reader: Callable[..., Any] | str, *operands: Constant) -> Constant:
        """Call a function or get an attribute, which later launches then watch."""
        try:
            with np.errstate(all="ignore"):
                result = self.session.apply(reader, operands)
        except RecursionError:
            raise
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}")
        is_length = reader in (len, "size", "shape") or any(one.is_length for one in operands)
        return replace(result, is_length=True) if is_length else result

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
                return self.session.apply("cell_contents", [self.session.root(cell)])
            except ValueError:
                self.fail(f"`{name}` has no value yet")
        found = self.session.look_up(function, name)
        return found or self.fail(f"the name `{name}` is not defined")

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Constant):
            if message := _advice.for_numba_attribute(owner.value, name):
                self.fail(message)
            return self.read(name, owner)
        if name not in _builtins.ATTRIBUTES:
            self.fail(f"values have no `.{name}` in a kernel: {_advice.for_attribute(name)}")
        return self.builtin("." + name, owner)

    def tuple_of(self, parts: Sequence[Value]) -> Value:
        return self.fold(_tuple, *parts) or self.builtin("()", *parts)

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
        if all(isinstance(result, Constant) for result in each):
            return next((result for result in each if not self.truth(result)), each[-1])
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
        while indices and (part := self.fold(getitem, whole, indices[0])):
            whole, indices = part, indices[1:]
        return self.builtin("[]", whole, *indices) if indices else whole

    def call(self, syntax: ast.Call) -> Value:
        if isinstance(syntax.func, ast.Attribute):
            owner, name = self.value(syntax.func.value), syntax.func.attr
            is_number = not isinstance(owner, Constant) or isinstance(owner.value, _Number)
            if isinstance(owner, Constant) and isinstance(owner.value, np.ndarray):
                is_number = owner.value.ndim == 0
            if is_number and name in _builtins.METHODS:
                given = self.positional(syntax)
                known = name != "view" and self.fold(methodcaller(name), owner, *given)
                return known or self.builtin(name, owner, *given)
            callee = self.attribute(owner, name)
        else:
            callee = self.value(syntax.func)
        if not isinstance(callee, Constant):
            return self.conversion(syntax, callee)
        function = callee.value
        if isinstance(function, Callee):
            return self.bound_call(syntax, callee)
        if _is_dtype(function):
            return self.conversion(syntax, callee)
        if not any(function is known for known in _builtins.FUNCTIONS):
            name, advice = ast.unparse(syntax.func), _advice.for_object(function)
            self.fail(f"a kernel cannot call `{name}`: {advice}")
        if getattr(function, "__module__", None) == _intrinsics.__name__:
            return self.bound_call(syntax, callee)
        given = self.positional(syntax)
        if function is pow and len(given) == 2:
            return self.operation(ast.Pow(), *given)
        are_numbers = all(isinstance(getattr(one, "value", None), _Number) for one in given)
        is_exact = function is len or (are_numbers and function in _EXACT)
        known = is_exact and self.fold(function, *given)
        return known or self.builtin(_builtins.FUNCTIONS[function], *given)

    def positional(self, syntax: ast.Call) -> list[Value]:
        if syntax.keywords:
            self.fail(f"`{ast.unparse(syntax.func)}` takes no keywords in a kernel")
        return [self.value(argument) for argument in syntax.args]

    def conversion(self, syntax: ast.Call, dtype: Value) -> Value:
        given, function = self.positional(syntax), getattr(dtype, "value", None)
        if any(function is own for own in _PYTHON_TYPES) and (known := self.fold(function, *given)):  # type: ignore[arg-type]
            return known
        if function is complex and len(given) == 2:
            return self.builtin("complex", *given)
        if len(given) != 1:
            self.fail(
                f"`{ast.unparse(syntax.func)}` can only be a cast, which takes one number. A "
                "device function is called by its own name, and cannot be an argument"
            )
        return self.builtin("call", dtype, *given)

    def bound_call(self, syntax: ast.Call, callee: Constant) -> Value:
        """A call of a device function or of one of the package's, which take keywords."""
        is_device = isinstance(callee.value, Callee)
        function = callee.value.__wrapped__ if is_device else callee.value
        written = [*syntax.args, *(keyword.value for keyword in syntax.keywords)]
        values = [self.value(one) for one in written]
        first: list[Node] = []
        if syntax.keywords:
            # They are computed in the order of the text, and not in that of the parameters.
            values = [self.keep(value, first)() for value in values]
        names, count = [keyword.arg or "**" for keyword in syntax.keywords], len(syntax.args)
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            bound = signature.bind(*values[:count], **dict(zip(names, values[count:], strict=True)))
        except TypeError as error:
            self.fail(f"`{function.__name__}`: {error}")
        translated = self.translated(callee.value) if is_device else None
        arguments = [
            self.code(bound.arguments.get(name) or self.default(function, parameter))
            for name, parameter in signature.parameters.items()
        ]
        if is_device:
            call = self.node("call", translated, arguments)
        else:
            call = self.builtin(_builtins.FUNCTIONS[function], *arguments)
        return self.node("after", first, call) if first else call

    def default(self, function: Any, parameter: inspect.Parameter) -> Constant:
        if function in _builtins.FUNCTIONS:
            return Constant(parameter.default)
        code, name = function.__code__, parameter.name
        holder, key = "__defaults__", code.co_varnames.index(name) - code.co_argcount
        if parameter.kind is parameter.KEYWORD_ONLY:
            holder, key = "__kwdefaults__", name
        defaults = self.read(holder, self.session.root(function))
        return self.read(getitem, defaults, Constant(key))

    def keep(self, value: Value, code: list[Node]) -> Callable[[], Value]:
        """Compute `value` at the end of `code`, and return what uses it."""
        if isinstance(value, Constant):
            return lambda: value
        temporary = self.variables.unnamed("temporary")
        code.append(self.node("assign", temporary, value))
        return lambda: self.node("variable", self.variables.again(temporary))

    def translated(self, callee: Callee) -> _native.Function:
        functions = self.session.functions
        if callee not in functions:
            functions[callee] = None
            functions[callee] = callee._translate(self.session)
        if (function := functions[callee]) is None:
            name = callee.__wrapped__.__name__
            self.fail(f"kernels have no recursion, but `{name}` calls itself: use a loop")
        return function
