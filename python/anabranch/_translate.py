"""Translates a function's statements for the native module, which gives them types and meaning."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from . import _native
from ._constants import Constant, Session
from ._expressions import Expressions, Node, Value
from ._limits import MOST_DEPTH, MOST_NODES, TOO_DEEP, TOO_LARGE, measure
from ._source import Definition, Source
from ._types import NumberType, Type
from ._variables import Bindings


@dataclass
class _Loop:
    """What the names hold at each jump."""

    breaks: list[Bindings] = field(default_factory=list)
    repeats: list[Bindings] = field(default_factory=list)


class Translator(Expressions):
    """Translates one function, once."""

    def __init__(self, source: Source, session: Session, *, is_kernel: bool) -> None:
        super().__init__(source, session)
        self._is_kernel, self._is_outermost = is_kernel, not session.functions
        self._result: NumberType | None = None
        self._code: list[Node] = []
        self._loops: list[_Loop] = []

    def function(
        self, types: Sequence[Type] = (), result: NumberType | None = None
    ) -> _native.Function:
        """Numbers are cast to their stated `types`, and what is returned to `result`."""
        self._result = result
        with suppress(RecursionError):
            return self._function(self.source.syntax(), types)
        self.fail(TOO_DEEP)

    def _function(self, syntax: Definition, types: Sequence[Type]) -> _native.Function:
        self.line = start = syntax.lineno
        if syntax.args.vararg or syntax.args.kwarg:
            self.fail("a kernel's parameters have names: it takes no `*` or `**`")
        names = [p.arg for p in syntax.args.posonlyargs + syntax.args.args + syntax.args.kwonlyargs]
        for position, name in enumerate(names):
            stated = types[position] if position < len(types) else None
            self.set(name, self.cast(self.node("parameter", position), stated))
        if isinstance(syntax, ast.Lambda):
            self.leave(self.value(syntax.body))
        else:
            self.statements(syntax.body)
        if self.variables.bindings is not None:
            self.line = syntax.end_lineno or start
            self.emit("return", self.node("none"), False)
        name, variables = self.source.function.__name__, self.variables.resolve()
        bulk = measure(self._code, self.session.bulks)
        if bulk.depth > MOST_DEPTH:
            self.line = bulk.deepest_line
            self.fail(TOO_DEEP)
        if bulk.nodes > MOST_NODES:
            self.line = start
            self.fail(TOO_LARGE)
        function = _native.Function(name, self.source.file, start, names, variables, self._code)
        self.session.bulks[function] = bulk
        return function

    def cast(self, value: Value, stated: Type | None) -> Value:
        is_number = isinstance(stated, NumberType)
        return self.builtin("call", Constant(stated), value) if is_number else value

    def emit(self, tag: str, *fields: object) -> None:
        self._code.append(self.node(tag, *fields))

    def set(self, name: str, value: Value) -> None:
        self.emit("assign", self.variables.assign(name), self.code(value))

    def block(
        self, statements: Sequence[ast.stmt], first: Callable[[], None] | None = None
    ) -> list[Node]:
        outer, line, self._code = self._code, self.line, []
        with self.variables.block():
            if first:
                first()
            self.statements(statements)
        inner, self._code, self.line = self._code, outer, line
        return inner

    def statements(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.variables.bindings is not None:
                self.line = statement.lineno
                self.statement(statement)

    def statement(self, syntax: ast.stmt) -> None:
        match syntax:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                self.emit("evaluate", self.code(self.value(value)))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.Assign(targets, value):
                kept = self.keep(self.value(value), self._code)
                for target in targets:
                    self.assign(target, kept())
            case ast.AugAssign(ast.Subscript() as target, operator, value):
                array, given = self.indexing(target)
                indices = [self.keep(index, self._code)() for index in given]
                old = self.builtin("[]", array, *indices)
                self.store(array, indices, self.operation(operator, old, self.value(value)))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.operation(operator, self.value(target), self.value(value)))
            case ast.If(test, then, otherwise):
                self.branch(self.value(test), then, otherwise)
            case ast.While(orelse=[]) | ast.For(orelse=[]):
                self.loop(syntax)
            case ast.While() | ast.For():
                self.fail("loops have no `else` in a kernel: use a flag")
            case ast.Break() | ast.Continue():
                loop, is_break = self._loops[-1], isinstance(syntax, ast.Break)
                (loop.breaks if is_break else loop.repeats).append(self.variables.bindings)
                self.emit("break" if is_break else "continue")
                self.variables.bindings = None
            case ast.Return(result):
                self.leave(self.value(result) if result else Constant(None))
            case ast.Assert(test, message):
                text = self.value(message) if message else Constant(ast.unparse(test))
                if not isinstance(text, Constant):
                    self.fail("the message of an `assert` is a constant in a kernel")
                said = self.read(str, text).value
                self.emit("assert", self.code(self.value(test)), f"assertion failed: {said}")
            case _:
                self.refuse(syntax)

    def leave(self, result: Value) -> None:
        if self._is_kernel and not (isinstance(result, Constant) and result.value is None):
            self.fail("a kernel returns nothing: store the result in an array")
        self.emit("return", self.code(self.cast(result, self._result)), self._is_outermost)
        self.variables.bindings = None

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.set(name, value)
            case ast.Subscript():
                self.store(*self.indexing(target), value)
            case ast.Tuple(targets) | ast.List(targets):
                for part, kept in zip(targets, self.unpack(value, len(targets)), strict=True):
                    self.assign(part, kept)
            case _:
                self.fail(f"a kernel cannot assign to `{ast.unparse(target)}`")

    def unpack(self, value: Value, count: int) -> list[Value]:
        """The parts of a tuple, all computed now. Those of a literal stay apart."""
        match value:
            case ("builtin", _, "()", parts) if len(parts) == count:
                return [self.keep(part, self._code)() for part in parts]
        whole = self.keep(self.builtin("unpack", value, Constant(count)), self._code)
        return [self.builtin("[]", whole(), Constant(position)) for position in range(count)]

    def store(self, array: Value, indices: Sequence[Value], value: Value) -> None:
        self.emit("store", self.code(array), self.builtin("()", *indices), self.code(value))

    def branch(self, test: Value, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        if (holds := self.truth(test)) is not None:
            self.statements(then if holds else otherwise)
            return
        before, first = self.variables.bindings, self.block(then)
        after_first, self.variables.bindings = self.variables.bindings, before
        self.emit("if", test, first, self.block(otherwise))
        self.variables.join(after_first, self.variables.bindings)

    def loop(self, syntax: ast.While | ast.For) -> None:
        names = (n for n in ast.walk(syntax) if isinstance(n, ast.Name))
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        if isinstance(syntax, ast.For):
            bounds, element = self.iteration(syntax.iter)
        head, loop = self.variables.open_loop(assigned), _Loop()
        done = self.variables.bindings
        self._loops.append(loop)
        if isinstance(syntax, ast.While):
            test = self.value(syntax.test)
            done = None if self.truth(test) else done
            self.emit("while", self.code(test), self.block(syntax.body))
        else:
            counter = []

            def start() -> None:
                counter.append(self.variables.unnamed("counter"))
                count = self.node("variable", self.variables.again(counter[0]))
                self.assign(syntax.target, element(count))

            body = self.block(syntax.body, start)
            self.emit("for", counter[0], [self.code(bound) for bound in bounds], body)
        self._loops.pop()
        self.variables.close_loop(head, self.variables.bindings, *loop.repeats)
        self.variables.join(done, *loop.breaks)

    def called(self, syntax: ast.expr) -> tuple[object, list[ast.expr]]:
        """The function and the arguments, if `syntax` is a plain call."""
        if isinstance(syntax, ast.Call) and not syntax.keywords:
            callee = self.value(syntax.func)
            if isinstance(callee, Constant):
                return callee.value, syntax.args
        return None, []

    def iteration(self, syntax: ast.expr) -> tuple[list[Value], Callable[[Value], Value]]:
        """The start, stop and step of a loop's counter, and the element for a value of that."""
        function, arguments = self.called(syntax)
        if function is range and 1 <= len(arguments) <= 3:
            bounds = [self.value(argument) for argument in arguments]
            bounds = [Constant(0), *bounds] if len(bounds) == 1 else bounds
            return [*bounds, Constant(1)][:3], lambda counter: counter
        if function is reversed and len(arguments) == 1:
            (start, stop, step), element = self.iteration(arguments[0])
            if step != Constant(1):
                self.fail("`reversed` takes a step of 1 in a kernel: give `range` a negative step")
            start, stop = (self.keep(bound, self._code)() for bound in (start, stop))
            last, end = (self.builtin("bound", bound) for bound in (stop, start))
            one = Constant(1)
            return [
                self.builtin("-", last, one),
                self.builtin("-", end, one),
                Constant(-1),
            ], element
        length, element = self.sequence(syntax)
        return [Constant(0), length, Constant(1)], element

    def sequence(self, syntax: ast.expr) -> tuple[Value, Callable[[Value], Value]]:
        """The length of a tuple, an array, or `zip` or `enumerate` of those, and its elements."""
        function, arguments = self.called(syntax)
        if function is enumerate and len(arguments) == 1:
            length, element = self.sequence(arguments[0])
            return length, lambda index: self.builtin("()", index, element(index))
        if function is zip and arguments:
            lengths, elements = zip(*map(self.sequence, arguments), strict=True)
            length = self.builtin("min", self.builtin("()", *lengths))
            return length, lambda index: self.builtin("()", *(each(index) for each in elements))
        whole = self.keep(self.value(syntax), self._code)
        return self.builtin("len", whole()), lambda index: self.builtin("[]", whole(), index)
