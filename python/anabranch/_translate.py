"""Translates a function's statements for the native module, which gives them types and meaning."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from . import _native, _scopes
from ._constants import Constant, Session
from ._errors import remember_raised
from ._expressions import is_starred
from ._iteration import Iteration
from ._limits import MOST_DEPTH, MOST_NODES, TOO_DEEP, TOO_LARGE, measure
from ._nodes import Node, Traits
from ._source import Definition, Source
from ._structure import Structure
from ._types import NumberType, Type
from ._values import Value
from ._variables import Bindings


@dataclass
class _Loop:
    """What the names hold at each jump."""

    breaks: list[Bindings] = field(default_factory=list)
    repeats: list[Bindings] = field(default_factory=list)
    # The variable that says whether a loop with an `else` was left by `break`.
    flag: str | None = None


class Translator(Iteration):
    """Translates one function, once. With no `rules` it has those of each caller."""

    def __init__(self, source: Source, session: Session, rules: str | None) -> None:
        super().__init__(source, session, rules)
        self._is_kernel, self._is_outermost = False, not session.functions
        self._result: NumberType | None = None
        self._code: list[Node] = []
        self._loops: list[_Loop] = []

    def function(
        self, types: Sequence[Type | None] = (), result: NumberType | None = None
    ) -> _native.Function:
        """Numbers are cast to their stated `types`, and what is returned to `result`."""
        self._result = result
        with suppress(RecursionError):
            return self._function(self.source.syntax(), [], types)
        self.fail(TOO_DEEP)

    def kernel(self, structures: Sequence[Structure]) -> tuple[_native.Function, Traits]:
        """It takes the session's `parameters`, and puts its own together from them."""
        self._is_kernel, session = True, self.session
        with suppress(RecursionError):
            syntax, count = self.source.syntax(), len(session.parameters)
            self.line = syntax.lineno
            leaves = (self.node("parameter", position) for position in range(count))
            self._body(syntax, [], [self.rebuilt(one, leaves) for one in structures])
            traits = Traits(
                hidden=len(session.parameters) - count,
                indexes_no_axes=session.indexes_no_axes or self.rules == "numba",
            )
            return self._finish(syntax, session.parameters, traits), traits
        self.fail(TOO_DEEP)

    def translate(self, source: Source, rules: str | None) -> _native.Function:
        return Translator(source, self.session, rules).function()

    def translate_nested(self, syntax: Definition, captured: list[str]) -> _native.Function:
        nested = Translator(self.source, self.session, self.rules)
        nested._is_outermost = False
        return nested._function(syntax, captured, ())

    def _function(
        self, syntax: Definition, captured: list[str], types: Sequence[Type | None]
    ) -> _native.Function:
        self.line, names = syntax.lineno, captured + _scopes.parameters(syntax)
        stated = [*types, *[None] * len(names)]
        given = [self.cast(self.node("parameter", at), stated[at]) for at in range(len(names))]
        self._body(syntax, captured, given)
        traits = Traits(
            captured=len(captured),
            positional=len(syntax.args.posonlyargs + syntax.args.args),
            is_variadic=syntax.args.vararg is not None,
            defaults=[names.index(name) for name in _scopes.defaults(syntax)],
        )
        return self._finish(syntax, names, traits)

    def _body(self, syntax: Definition, captured: list[str], given: Sequence[Value]) -> None:
        if syntax.args.kwarg:
            self.fail("a kernel's keywords have names: it takes no `**`")
        self.enter(syntax, captured)
        for name, value in zip(captured + _scopes.parameters(syntax), given, strict=True):
            self.set(name, value)
        if isinstance(syntax, ast.Lambda):
            self.leave(self.argument(syntax.body))
        else:
            self.statements(syntax.body)
        if self.variables.bindings is not None:
            self.line = syntax.end_lineno or syntax.lineno
            self.emit("end")

    def _finish(self, syntax: Definition, names: list[str], traits: Traits) -> _native.Function:
        is_nested = syntax is not self.source.syntax()
        name = getattr(syntax, "name", "<lambda>") if is_nested else self.source.function.__name__
        variables, bulk = self.variables.resolve(), measure(self._code, self.session.bulks)
        if bulk.depth > MOST_DEPTH:
            self.line = bulk.deepest_line
            self.fail(TOO_DEEP)
        if bulk.nodes > MOST_NODES:
            self.line = syntax.lineno
            self.fail(TOO_LARGE)
        traits = replace(traits, rules=self.rules, is_library=self.is_library)
        place = self.source.file, syntax.lineno
        function = _native.Function(name, *place, names, variables, self._code, traits)
        self.session.bulks[function] = bulk
        return function

    def cast(self, value: Value, stated: Type | None) -> Value:
        is_number = isinstance(stated, NumberType) and not stated.dtype.names
        return self.builtin("call", Constant(stated), value) if is_number else value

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
            case ast.Global(names) if not self.locals.keys() & names:
                pass
            case ast.FunctionDef(name):
                self.define(name, syntax)
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                self.define(name, function)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                is_name = isinstance(target, ast.Name)
                self.assign(target, self.value(value) if is_name else self.listed(value))
            case ast.Assign(targets, value):
                kept = self.keep(self.value(value), self._code)
                for target in targets:
                    self.assign(target, kept())
            case ast.AugAssign(ast.Name() as target, operator, value):
                operands = self.value(target), self.value(value)
                self.assign(target, self.operation(operator, *operands, in_place=True))
            case ast.AugAssign(target, operator, value):
                whole, given = self.place(target)
                array, *indices = [self.keep(one, self._code) for one in (whole, *given)]
                old = self.builtin("[]", array(), *(index() for index in indices))
                new = self.operation(operator, old, self.value(value), in_place=True)
                kind = "store" if isinstance(operator, ast.MatMult) else "update"
                self.store(array(), [index() for index in indices], new, kind)
            case ast.If(test, then, otherwise):
                self.branch(self.value(test), then, otherwise)
            case ast.While() | ast.For():
                self.loop(syntax)
            case ast.Break() | ast.Continue():
                loop, is_break = self._loops[-1], isinstance(syntax, ast.Break)
                if is_break and loop.flag:
                    self.set(loop.flag, Constant(True))
                (loop.breaks if is_break else loop.repeats).append(self.variables.bindings)
                self.emit("break" if is_break else "continue")
                self.variables.bindings = None
            case ast.Return(result):
                self.leave(self.argument(result) if result else Constant(None))
            case ast.Assert(test, message):
                said = self.said(message) if message else ast.unparse(test)
                self.emit("assert", self.code(self.value(test)), f"assertion failed: {said}")
            case ast.Raise(ast.expr() as raised):
                self.fault(raised)
            case _:
                self.refuse(syntax)

    def said(self, message: ast.expr) -> str:
        """The text of a message. Of one that is not a constant, it is the source."""
        text = None if isinstance(message, ast.JoinedStr) else self.fold(str, self.value(message))
        return str(text.value) if text else ast.unparse(message)

    def fault(self, syntax: ast.expr) -> None:
        given = syntax.args if isinstance(syntax, ast.Call) else []
        raised = self.value(syntax.func if isinstance(syntax, ast.Call) else syntax)
        kind, words = getattr(raised, "value", None), [self.said(one) for one in given]
        if isinstance(raised, Constant) and isinstance(kind, Exception):
            kind, words = self.read(type, raised).value, [self.read(str, raised).value]
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            self.fail("`raise` takes a class of exception that is a constant, or a call of one")
        text = f"raised {kind.__name__}" + (f": {', '.join(words)}" if words else "")
        remember_raised(self.source.file, self.line, text, kind)
        self.emit("raise", text)
        self.variables.bindings = None

    def leave(self, result: Value) -> None:
        if self._is_kernel:
            result = self.builtin("nothing", result)
        self.emit("return", self.code(self.cast(result, self._result)), self._is_outermost)
        self.variables.bindings = None

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.set(name, value)
            case ast.Subscript() | ast.Attribute():
                self.store(*self.place(target), value)
            case ast.Tuple(targets) | ast.List(targets):
                for part, kept in zip(targets, self.unpack(value, len(targets)), strict=True):
                    self.assign(part, kept)
            case _:
                self.fail(f"a kernel cannot assign to `{ast.unparse(target)}`")

    def place(self, target: ast.expr) -> tuple[Value, list[Value]]:
        """The array or the record that an assignment changes, and its indices or fields."""
        if isinstance(target, ast.Attribute):
            return self.value(target.value), [Constant(target.attr)]
        return self.indexing(target)

    def unpack(self, value: Value, count: int) -> list[Value]:
        """The parts of a tuple, all computed now. Those of a literal stay apart."""
        match value:
            case ("builtin", _, "()", parts) if len(parts) == count and not any(
                map(is_starred, parts)
            ):
                return [self.keep(part, self._code)() for part in parts]
        whole = self.keep(self.builtin("unpack", value, Constant(count)), self._code)
        return [self.builtin("[]", whole(), Constant(position)) for position in range(count)]

    def store(
        self, array: Value, indices: Sequence[Value], value: Value, kind: str = "store"
    ) -> None:
        self.emit(kind, self.code(array), self.builtin("()", *indices), self.code(value))

    def branch(self, test: Value, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        if (holds := self.truth(test)) is not None:
            self.statements(then if holds else otherwise)
            return
        before, first = self.variables.bindings, self.block(then)
        after_first, self.variables.bindings = self.variables.bindings, before
        self.emit("if", test, first, self.block(otherwise))
        self.variables.join(after_first, self.variables.bindings)

    def loop(self, syntax: ast.While | ast.For) -> None:
        assigned, loop = set(_scopes.assigned([syntax])), _Loop()
        if isinstance(syntax, ast.For):
            bounds, element = self.iteration(syntax.iter)
        if syntax.orelse:
            loop.flag = f"the loop on line {self.line} was left"
            self.set(loop.flag, Constant(False))
        head = self.variables.open_loop(assigned, len(self._loops) + 1)
        done = self.variables.bindings
        self._loops.append(loop)
        if isinstance(syntax, ast.While):
            test = self.value(syntax.test)
            done = None if self.truth(test) else self.variables.bindings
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
        if loop.flag and done is not None:
            was_left = self.node("variable", self.variables.use(loop.flag))
            self.variables.bindings = done
            self.emit("if", was_left, [], self.block(syntax.orelse))
            self.variables.join(self.variables.bindings, *loop.breaks)
