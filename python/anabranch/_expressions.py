"""Translates expressions. What depends only on constants is computed here, by Python itself."""

import ast
from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

import numpy as np

from . import _advice, _builtins, _intrinsics
from ._constants import Constant
from ._errors import remember_raised
from ._limits import is_too_large_to_fold
from ._nodes import Node
from ._protocols import has_hook
from ._values import Value, Values, is_live


def _has_numpy_number(value: Value) -> bool:
    constant = getattr(value, "value", None)
    return isinstance(constant, np.number | np.bool_) or getattr(constant, "shape", None) == ()


def _can_divide(divisor: Any) -> Any:
    """An array's zeros give infinities, as in NumPy."""
    if _intrinsics.ndim(divisor) == 0:
        return divisor != 0
    else:
        return True


class Expressions(Values):
    """The part of a function's translator that handles expressions, other than calls."""

    def name(self, name: str) -> Value:
        raise NotImplementedError

    def call(self, syntax: ast.Call) -> Value:
        raise NotImplementedError

    def held(self, syntax: ast.Lambda | ast.NamedExpr) -> Value:
        """The value of an expression that makes a function or a variable."""
        raise NotImplementedError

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
                return self.tuple_of(self.operands(parts, self.value))
            case ast.List():
                self.fail("kernels have no lists: use a tuple, or `local_array(shape, dtype)`")
            case ast.Slice(start, stop, step):
                bounds = [self.value(one) if one else Constant(None) for one in (start, stop, step)]
                return self.fold(slice, *bounds) or self.node("slice", self.codes(bounds))
            case ast.UnaryOp(operator, operand):
                return self.operation(operator, self.value(operand))
            case ast.BinOp(left, operator, right):
                return self.operation(operator, self.value(left), self.value(right))
            case ast.BoolOp(operator, operands):
                return self.logic("and" if isinstance(operator, ast.And) else "or", operands)
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [whole]):
                return self.membership(operator, self.value(left), whole)
            case ast.Compare(left, operators, rest):
                sure = [self.value(left), self.value(rest[0])]
                return self.comparison(operators, [*sure, *map(self.maybe, rest[1:])])
            case ast.IfExp(test, then, otherwise):
                condition = self.value(test)
                if (holds := self.truth(condition)) is not None:
                    return self.value(then if holds else otherwise)
                return self.builtin("if", condition, self.maybe(then), self.maybe(otherwise))
            case ast.Subscript():
                return self.subscript(*self.indexing(syntax))
            case ast.Call():
                return self.call(syntax)
            case ast.Lambda() | ast.NamedExpr():
                return self.held(syntax)
        self.refuse(syntax)

    def maybe(self, syntax: ast.expr) -> Value:
        """An operand that may not be computed, so that its `:=` may not assign."""
        with self.variables.optional():
            return self.value(syntax)

    def operands(
        self, syntax: Sequence[ast.expr], each: Callable[[ast.expr], Value]
    ) -> list[Value]:
        """Those of a call or of a tuple. The parts of a constant with a star are spelt out."""
        values: list[Value] = []
        for one in syntax:
            if not isinstance(one, ast.Starred):
                values.append(each(one))
                continue
            whole = self.value(one.value)
            if isinstance(whole, Constant) and isinstance(whole.value, tuple | list):
                self.count_elements(count := self.read(len, whole).value)
                values += [self.read(getitem, whole, Constant(at)) for at in range(count)]
            else:
                values.append(self.node("starred", self.code(whole)))
        return values

    def listed(self, syntax: ast.expr) -> Value:
        """A value that is used at once, so that a list can stand for a tuple."""
        if isinstance(syntax, ast.List | ast.Tuple):
            return self.tuple_of(self.operands(syntax.elts, self.listed))
        return self.value(syntax)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Constant):
            if self.rules != "numba" and (
                message := _advice.for_numba_attribute(owner.value, name)
            ):
                self.fail(message)
            is_own = has_hook(owner.value, "_in_kernel") and has_hook(owner.value, name)
            is_flat = name == "flat" and isinstance(owner.value, np.ndarray)
            if is_own or not (is_live(owner.value) or is_flat or self._is_field(owner, name)):
                return self.read(name, owner)
        if name in _builtins.ATTRIBUTES:
            return self.builtin("." + name, owner)
        return self.builtin("field", owner, Constant(name), Constant(_advice.for_attribute(name)))

    @staticmethod
    def _is_field(owner: Constant, name: str) -> bool:
        is_array = isinstance(owner.value, np.ndarray | np.void)
        return is_array and name in (owner.value.dtype.names or ())

    def folds(self, *operands: Value) -> bool:
        """Whether Python's arithmetic on these constants is the kernel's."""
        return self.rules == "numpy" or not any(map(_has_numpy_number, operands))

    def operation(self, operator: ast.AST, *operands: Value, in_place: bool = False) -> Value:
        name, function = _builtins.OPERATORS[type(operator)]
        if is_too_large_to_fold(operator, *(getattr(one, "value", None) for one in operands)):
            self.fail(f"the result of this `{name}` is too large for a constant")
        folds = self.folds(*operands) or isinstance(operator, ast.cmpop)
        if folds and (known := self.fold(function, *operands)):
            return known
        if name == "@":
            return self.invoke(Constant(np.matmul), operands, {})
        if isinstance(operator, ast.cmpop):
            return self.node("compare", [name], self.codes(operands))
        if name in ("/", "//", "%") and self.session.checks_divisors and not self.is_library:
            operands = operands[0], self._nonzero(operands[1])
        return self.builtin(f"{name}=" if in_place else name, *operands)

    def _nonzero(self, divisor: Value) -> Value:
        first, text = list[Node](), "raised ZeroDivisionError: division by zero"
        kept = self.keep(divisor, first)
        first.append(self.node("assert", self.invoke(Constant(_can_divide), [kept()], {}), text))
        remember_raised(self.source.file, self.line, text, ZeroDivisionError)
        return self.node("after", first, self.code(kept()))

    def logic(self, name: str, operands: Sequence[ast.expr]) -> Value:
        first, rest = self.value(operands[0]), operands[1:]
        holds = self.truth(first) if rest else None
        if not rest or holds == (name == "or"):
            return first
        if holds is not None:
            return self.logic(name, rest)
        with self.variables.optional():
            return self.builtin(name, first, self.logic(name, rest))

    def comparison(self, operators: Sequence[ast.cmpop], operands: Sequence[Value]) -> Value:
        if len(operators) == 1:
            return self.operation(operators[0], *operands)
        names, functions = zip(*(_builtins.OPERATORS[type(one)] for one in operators), strict=True)
        each = list(map(self.fold, functions, operands, operands[1:]))
        if known := [result for result in each if result] if all(each) else None:
            return next((result for result in known if not self.truth(result)), known[-1])
        return self.node("compare", list(names), self.codes(operands))

    def membership(self, operator: ast.cmpop, value: Value, syntax: ast.expr) -> Value:
        if bounds := self.range_of(syntax):
            found = self.builtin("in range", value, *bounds)
            return found if isinstance(operator, ast.In) else self.builtin("not", found)
        whole = self.listed(ast.Tuple(syntax.elts) if isinstance(syntax, ast.Set) else syntax)
        is_set = isinstance(getattr(whole, "value", None), set | frozenset | dict)
        if is_set and not isinstance(value, Constant):
            whole = self.fold(tuple, whole) or whole
        return self.operation(operator, value, whole)

    def called(self, syntax: ast.expr) -> tuple[object, ast.Call | None]:
        """The function and the call, if `syntax` calls a function that is known now by its name."""
        match syntax:
            case ast.Call(ast.Name(name)):
                function = self.known(name)
            case ast.Call(ast.Attribute(ast.Name(module), "prange")):
                function = getattr(self.known(module), "prange", None)
            case _:
                return None, None
        return range if self.rules == "numba" and _advice.is_prange(function) else function, syntax

    def known(self, name: str) -> Any:
        """The constant of this name, or `None`."""
        raise NotImplementedError

    def range_of(self, syntax: ast.expr) -> list[Value] | None:
        """The start, the stop and the step, if `syntax` makes a range."""
        function, call = self.called(syntax)
        if function is not range or not call or call.keywords:
            return None
        bounds = self.operands(call.args, self.value)
        if not 1 <= len(bounds) <= 3 or any(map(is_starred, bounds)):
            self.fail("`range` takes 1 to 3 integers, each written out")
        bounds = [Constant(0), *bounds] if len(bounds) == 1 else bounds
        return [*bounds, Constant(1)][:3]

    def indexing(self, syntax: ast.expr) -> tuple[Value, list[Value]]:
        """What `a[i][j]` indexes, and each index."""
        if not isinstance(syntax, ast.Subscript):
            return self.value(syntax), []
        whole, indices = self.indexing(syntax.value)
        return whole, [*indices, self.as_index(self.value(syntax.slice))]

    def as_index(self, index: Value) -> Value:
        constant = getattr(index, "value", None)
        if constant is Ellipsis or (isinstance(constant, tuple) and not constant):
            self.session.indexes_no_axes |= not self.is_library
        return index

    def subscript(self, whole: Value, indices: Sequence[Value]) -> Value:
        while indices and (part := self.fold(getitem, whole, indices[0])):
            whole, indices = part, indices[1:]
        return self.builtin("[]", whole, *indices) if indices else whole


def is_starred(value: Value) -> bool:
    return not isinstance(value, Constant) and value[0] == "starred"
