"""Translates expressions."""

import ast
import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, MethodType

import numpy as np

from .._advice import is_prange
from .._lazy import numpys_own
from . import joins, vectors  # noqa: F401
from .calls import python_function
from .code import Ref
from .comparisons import compare
from .integers import Int
from .library import Handler, Library, handler_of, ranged, stored_in
from .routines import ATTRIBUTES, METHODS, dtype_in
from .streams import stream_handler
from .syntax import read_in
from .values import (
    NONE,
    UNBOUND,
    Array,
    Either,
    Formula,
    Group,
    Marker,
    NoValue,
    Number,
    Opaque,
    Thing,
    Unsupported,
    Value,
    described,
)

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
}
_KINDS_OF_NODES = {
    "ListComp": "a list comprehension",
    "SetComp": "a set comprehension",
    "DictComp": "a dict comprehension",
    "GeneratorExp": "a generator",
    "JoinedStr": "an f-string",
    "FunctionDef": "`def`",
    "ClassDef": "`class`",
    "ImportFrom": "`import`",
    "Delete": "`del`",
    "Dict": "a dict",
    "Set": "a set",
    "NamedExpr": "`:=` in this place",
}


class Parallel:
    """The maker of a `prange`."""

    __name__ = "prange"

    def __call__(self, *bounds: int) -> range:
        return range(*bounds)


PRANGE = Parallel()


def refuse(node: ast.AST) -> Unsupported:
    name = type(node).__name__
    return Unsupported(f"it has {_KINDS_OF_NODES.get(name, f'`{name.lower()}`')}")


class Expressions(Library):
    """The part of the translator that gives expressions their values."""

    def value(self, node: ast.expr) -> Value:
        frame = self.frame
        outer, frame.node = frame.node, node
        found = self._value(node)
        frame.done[node], frame.node = found, outer
        return found

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return self.literal(constant)
            case ast.Name(name):
                return self.named(name)
            case ast.Tuple(parts) | ast.List(parts):
                return Group(
                    tuple if isinstance(node, ast.Tuple) else list, tuple(self.spread(parts))
                )
            case ast.Slice(start, stop, step):
                return Group(
                    slice, tuple(self.value(part) if part else NONE for part in (start, stop, step))
                )
            case ast.Subscript(whole, key):
                return self.subscript(self.value(whole), self.key(key))
            case ast.Attribute(whole, name):
                return self.member(self.value(whole), name)
            case ast.UnaryOp(ast.Not(), operand):
                return Number(bool, self.negated(self.test(operand)))
            case ast.UnaryOp(operator, operand):
                return self.elementwise(
                    _OPERATORS[type(operator)], self.value(operand), is_operator=True
                )
            case ast.BinOp(left, operator, right):
                return self._masked(node) or self.binary(
                    operator, self.value(left), self.value(right)
                )
            case ast.BoolOp(operator, operands):
                return self._first_of(isinstance(operator, ast.Or), operands)
            case ast.Compare(left, operators, rights):
                return self._chain(self.value(left), list(zip(operators, rights, strict=True)))
            case ast.IfExp(test, then, otherwise):
                return self.either_way(
                    self.test(test), lambda: self._arm(then), lambda: self._arm(otherwise)
                )
            case ast.NamedExpr(ast.Name(name), value) if not (
                self.arms or name in self.frame.syntax.shared
            ):
                self.frame.variables[name] = found = self.kept(self.value(value))
                return found
            case ast.Call():
                return self._call(node)
        raise refuse(node)

    arms = 0
    """How many of the expression's own branches are open."""
    conditions = 0
    """How many branches are open, of which some turns of a parallel loop may take one and some
    the other."""

    @contextmanager
    def _in_arm(self) -> Iterator[None]:
        self.arms, self.conditions = self.arms + 1, self.conditions + 1
        yield
        self.arms, self.conditions = self.arms - 1, self.conditions - 1

    def _arm(self, node: ast.expr) -> Value:
        with self._in_arm():
            return self.kept(self.value(node))

    def key(self, node: ast.expr) -> Value:
        """A mask that a statement names twice is one value, so that `a[m] = f(a[m])` is seen."""
        frame = self.frame
        for earlier, found in frame.done.items():
            if (
                isinstance(found, Formula)
                and found.dtype.kind == "b"
                and not frame.has_effects
                and all(
                    frame.variables.get(name) is frame.before.get(name) for name in read_in(node)
                )
                and ast.dump(earlier) == ast.dump(node)
            ):
                return found
        return self.value(node)

    def spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.value(node))
            elif (parts := self.parts_of(self.value(node.value))) is None:
                raise Unsupported("`*` is given something whose length is no constant")
            else:
                values += parts
        return values

    def named(self, name: str) -> Value:
        frame = self.frame
        if name in frame.variables:
            return self._bound(name, frame.variables[name])
        if name in frame.syntax.locals:
            return self._bound(name, Thing(UNBOUND))
        if function := frame.function:
            if name in (free := function.value.__code__.co_freevars):
                if name in self.assigned & self.frames[0].syntax.captured:
                    raise Unsupported(f"it assigns to `{name}`, which a nested function reads")
                cells = self.attribute(function, "__closure__")
                cell = cells.parts[free.index(name)] if isinstance(cells, Group) else None
                if not isinstance(cell, Thing):
                    raise Unsupported("a nested function reads very many variables")
                return self.attribute(cell, "cell_contents")
            namespace = self.attribute(function, "__globals__")
        else:
            namespace = self.namespace
        assert isinstance(namespace, Thing)
        if (found := self.item(namespace, name, is_constant=True)) is None and not hasattr(
            builtins, name
        ):
            raise Unsupported(f"there is no `{name}`")
        return Thing(getattr(builtins, name)) if found is None else found

    def _bound(self, name: str, value: Value) -> Value:
        options = value.options if isinstance(value, Either) else (value,)
        present = [
            at
            for at, one in enumerate(options)
            if not (isinstance(one, Thing) and isinstance(one.value, Marker))
        ]
        if not present:
            raise NoValue(f"`{name}` has no value")
        if not isinstance(value, Either) or len(present) == len(options):
            return value
        is_present, tag = self.truth(False), self.constant(value.tag.dtype, 0)
        for new, at in enumerate(present):
            is_it = self.with_constant("equal", value.tag, at)
            is_present, tag = (
                self.either(is_present, is_it),
                self.select(is_it, self.constant(tag.dtype, new), tag),
            )
        self.hand_over_unless(is_present, f"`{name}` has no value")
        return (
            options[present[0]]
            if len(present) == 1
            else Either(tag, tuple(options[at] for at in present))
        )

    def member(self, whole: Value, name: str) -> Value:
        if isinstance(whole, Thing) and not isinstance(whole.value, Marker | np.ndarray):
            if isinstance(whole.value, Opaque):
                raise Unsupported(f"it takes the attribute `{name}` of {described(whole)}")
            return self.attribute(whole, name)
        if isinstance(whole, Group) and name in (fields := getattr(whole.maker, "_fields", ())):
            return whole.parts[fields.index(name)]
        if name not in ATTRIBUTES or isinstance(whole, Thing | Group):
            raise Unsupported(f"it takes the attribute `{name}` of {described(whole)}")
        return ATTRIBUTES[name](self, whole)

    def binary(self, operator: ast.operator, left: Value, right: Value) -> Value:
        if isinstance(operator, ast.MatMult):
            return self.matrix_product(left, right)
        if (
            isinstance(operator, ast.Add)
            and isinstance(left, Group)
            and isinstance(right, Group)
            and left.maker is right.maker is tuple
        ):
            return Group(tuple, left.parts + right.parts)
        return self.elementwise(_OPERATORS[type(operator)], left, right, is_operator=True)

    def updated(self, operator: ast.operator, old: Value, right: Value) -> Value:
        """`old += right`, and the like."""
        if isinstance(old, Array) and not isinstance(operator, ast.MatMult):
            return stored_in(self, old, self.binary(operator, old, right))
        if (
            any(isinstance(one, Array | Group) for one in getattr(old, "options", [old]))
            and getattr(old, "maker", None) is not tuple
        ):
            raise Unsupported(f"it updates {described(old)}")
        new = self.binary(operator, old, right)
        if isinstance(old, Formula) and not np.can_cast(
            self.shaped(new, True).dtype, old.dtype, "same_kind"
        ):
            raise Unsupported(f"a result does not suit its array of {old.dtype}")
        return new

    def _masked(self, node: ast.BinOp) -> Value | None:
        """The low bits of sums and products are right even if those wrap, as in a hash or a
        generator."""
        if not isinstance(node.op, ast.BitAnd | ast.Mod) or not _is_ring(node.left):
            return None
        leaves: dict[ast.expr, Value] = {
            one: self.value(one) for one in (*_leaves(node.left), node.right)
        }
        mask = leaves[node.right]
        wraps = all(isinstance(one, Int) for one in leaves.values()) and isinstance(mask, Int)
        wraps = (
            wraps
            and isinstance(mask, Int)
            and (
                mask.low >= 0
                if isinstance(node.op, ast.BitAnd)
                else mask.low > 0 and (mask.known or 0).bit_count() == 1
            )
        )

        def compute(part: ast.expr) -> Value:
            if not isinstance(part, ast.BinOp) or part in leaves:
                return leaves[part]
            a, b = compute(part.left), compute(part.right)
            if (
                wraps
                and isinstance(a, Int)
                and isinstance(b, Int)
                and (found := self.wrapping(_OPERATORS[type(part.op)], a, b))
            ):
                return found
            return self.binary(part.op, a, b)

        return self.binary(node.op, compute(node.left), mask)

    def test(self, node: ast.expr) -> Ref:
        """`bool` of it."""
        if not isinstance(node, ast.BoolOp):
            return self.condition(self.value(node))
        is_or = isinstance(node.op, ast.Or)
        result = self.test(node.values[0])
        for at in range(1, len(node.values)):
            result = self._unless_decided(is_or, result, node.values[: at + 1])
        self.frame.done[node] = Number(bool, result)
        return result

    def _unless_decided(self, is_or: bool, first: Ref, operands: Sequence[ast.expr]) -> Ref:
        """`first` is the result of all the operands but the last."""

        def compute() -> Value:
            self.frame.done |= dict.fromkeys(operands[:-1], self.literal(not is_or))
            with self._in_arm():
                return Number(bool, self.test(operands[-1]))

        arms = lambda: self.literal(is_or), compute
        return self.condition(self.either_way(first, *(arms if is_or else arms[::-1])))

    def _first_of(self, is_or: bool, nodes: Sequence[ast.expr], is_first: bool = True) -> Value:
        first = self.kept(self.value(nodes[0])) if is_first else self._arm(nodes[0])
        if len(nodes) == 1:
            return first
        arms = lambda: first, lambda: self._first_of(is_or, nodes[1:], False)
        return self.either_way(self.condition(first), *(arms if is_or else arms[::-1]))

    def _chain(
        self, left: Value, rest: Sequence[tuple[ast.cmpop, ast.expr]], is_first: bool = True
    ) -> Value:
        (operator, node), *others = rest
        right = self.value(node) if is_first else self._arm(node)
        result = compare(self, operator, left, right)
        if not others:
            return result
        return self.either_way(
            self.condition(result),
            lambda: self.kept(self._chain(right, others, False)),
            lambda: result,
        )

    def _call(self, node: ast.Call) -> Value:
        handler: Handler | None = None
        given: list[Value] = []
        if isinstance(node.func, ast.Attribute) and not isinstance(
            whole := self.value(node.func.value), Thing
        ):
            if isinstance(whole, Group) or (handler := METHODS.get(node.func.attr)) is None:
                rule = ", which it also reads or makes" * (node.func.attr == "append")
                raise Unsupported(
                    f"it calls the method `{node.func.attr}` of {described(whole)}{rule}"
                )
            callee, given = NONE, [whole]
        else:
            found = (
                self.member(whole, node.func.attr)
                if isinstance(node.func, ast.Attribute)
                else self.value(node.func)
            )
            if not isinstance(found, Thing):
                raise Unsupported(f"it calls {described(found)}")
            callee, given = self._unwrapped(found)
            handler = self._handler(callee)
            if handler is None and not isinstance(callee.value, FunctionType):
                raise Unsupported(f"it calls `{ast.unparse(node.func)}`")
        if any(keyword.arg is None for keyword in node.keywords):
            raise Unsupported("a call has `**`")
        given += self.spread(node.args)
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        if handler is None:
            return self.inline(callee, given, keywords)
        try:
            return handler(self, *given, **keywords)
        except TypeError as error:
            if "argument" not in str(error):
                raise
            raise Unsupported(
                f"`{ast.unparse(node.func)}` is not compiled with these arguments"
            ) from None

    def _unwrapped(self, callee: Thing) -> tuple[Thing, list[Value]]:
        """The function that it stands for, and the object of a method."""
        given: list[Value] = []
        if self._handler(callee):
            return callee, given
        while isinstance(callee.value, MethodType) or python_function(callee.value) not in (
            None,
            callee.value,
        ):
            if isinstance(callee.value, MethodType):
                given.insert(0, self.attribute(callee, "__self__"))
            inner = self.attribute(
                callee, "__func__" if isinstance(callee.value, MethodType) else "__wrapped__"
            )
            assert isinstance(inner, Thing)
            callee = inner
        return callee, given

    def _handler(self, callee: Thing) -> Handler | None:
        function = callee.value
        # Of other inputs, only the class is tested.
        if callee.input is not None and not isinstance(function, type):
            return None
        if is_prange(function):
            return lambda t, *bounds: ranged(PRANGE, t, *bounds)
        if function in (np.finfo, np.iinfo) if isinstance(function, type) else False:
            return lambda _, dtype, /: Thing(function(dtype_in(dtype)))
        return handler_of(numpys_own(function)) or stream_handler(numpys_own(function))


def _is_ring(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(
        node.op, ast.Add | ast.Sub | ast.Mult | ast.BitXor | ast.LShift
    )


def _leaves(node: ast.expr) -> list[ast.expr]:
    if not (isinstance(node, ast.BinOp) and _is_ring(node)):
        return [node]
    return [
        *_leaves(node.left),
        *([node.right] if isinstance(node.op, ast.LShift) else _leaves(node.right)),
    ]
