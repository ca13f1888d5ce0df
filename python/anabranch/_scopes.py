"""Finds what a function's names mean, and translates the functions that are nested in it.

A nested function takes the variables that it reads as arguments, with the values that they have
where it is named. So one that is kept for later may read only variables that never change.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from . import _native
from ._calls import Calls
from ._constants import Session
from ._nodes import Node
from ._source import Definition, Source
from ._values import Value


def parameters(syntax: Definition) -> list[str]:
    """Their names, in the order of the text."""
    given = syntax.args
    each = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in each if parameter]


def defaults(syntax: Definition) -> dict[str, ast.expr]:
    """By their parameters."""
    given = syntax.args
    last = (given.posonlyargs + given.args)[::-1][: len(given.defaults)][::-1]
    pairs = zip([*last, *given.kwonlyargs], [*given.defaults, *given.kw_defaults], strict=True)
    return {parameter.arg: default for parameter, default in pairs if default}


def _body(syntax: Definition) -> Sequence[ast.AST]:
    return syntax.body if isinstance(syntax, ast.FunctionDef) else [syntax.body]


def _own(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """All that is in `nodes`, but not in the bodies of nested functions."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        pending += (
            defaults(node).values() if isinstance(node, Definition) else ast.iter_child_nodes(node)
        )


def assigned(nodes: Sequence[ast.AST]) -> Counter[str]:
    """How many assignments each name has."""
    names = Counter[str]()
    for node in _own(nodes):
        if isinstance(node, ast.FunctionDef):
            names[node.name] += 1
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names[node.id] += 1
    return names


def _free(syntax: Definition) -> set[str]:
    """The names that it reads and does not bind."""
    names: set[str] = set()
    for node in _own(_body(syntax)):
        if isinstance(node, Definition):
            names |= _free(node)
        elif isinstance(node, ast.Name):
            names.add(node.id)
    return names - {*parameters(syntax), *assigned(_body(syntax))}


class Scopes(Calls):
    """The part of a function's translator that handles names."""

    def __init__(self, source: Source, session: Session, rules: str | None) -> None:
        super().__init__(source, session, rules)
        self.locals = Counter[str]()
        self._in_loops = Counter[str]()
        # The functions that are the only value of their names.
        self._named: dict[str, Definition] = {}
        self._nested: dict[Definition, _native.Function] = {}
        self._open: set[Definition] = set()

    def translate_nested(self, syntax: Definition, captured: list[str]) -> _native.Function:
        raise NotImplementedError

    def set(self, name: str, value: Value) -> None:
        raise NotImplementedError

    def enter(self, syntax: Definition, captured: Sequence[str]) -> None:
        """Start on the body of a function."""
        self.locals = assigned(_body(syntax)) + Counter([*captured, *parameters(syntax)])
        self._in_loops = assigned(
            [n for n in _own(_body(syntax)) if isinstance(n, ast.For | ast.While)]
        )

    def known(self, name: str) -> Any:
        return None if name in self.locals else getattr(self.name(name), "value", None)

    def name(self, name: str) -> Value:
        if name in self._named:
            return self.held(self._named[name], name)
        if name in self.locals:
            return self.node("variable", self.variables.use(name))
        function = self.source.function
        code = function.__code__
        if name in code.co_freevars and function.__closure__:
            cell = function.__closure__[code.co_freevars.index(name)]
            try:
                return self.watcher.apply("cell_contents", [self.watcher.root(cell)])
            except ValueError:
                self.fail(f"`{name}` has no value yet")
        found = self.watcher.look_up(function, name)
        return found or self.fail(f"the name `{name}` is not defined")

    def argument(self, syntax: ast.expr) -> Value:
        if isinstance(syntax, ast.Lambda):
            return self._closure(syntax, None)
        if isinstance(syntax, ast.Name) and syntax.id in self._named:
            return self._closure(self._named[syntax.id], syntax.id)
        return self.value(syntax)

    def held(self, syntax: Definition | ast.NamedExpr, name: str | None = None) -> Value:
        if isinstance(syntax, ast.NamedExpr):
            value, target = self.code(self.value(syntax.value)), syntax.target.id
            with self.variables.apart():
                assignment = self.node("assign", self.variables.assign(target), value)
            return self.node("after", [assignment], self.builtin("assigned", self.name(target)))
        pending, seen = self._captured_names(syntax), set()
        while pending:
            seen.add(captured := pending.pop())
            if captured in self._named:
                pending += set(self._captured_names(self._named[captured])) - seen
            elif self.locals[captured] > 1 or captured in self._in_loops:
                self.fail(
                    f"this function is kept for later, but reads `{captured}`, which changes: pass "
                    "that as an argument"
                )
        return self._closure(syntax, name)

    def define(self, name: str, syntax: Definition) -> None:
        """`def name(...)`, or `name = lambda ...`."""
        if getattr(syntax, "decorator_list", None):
            self.fail("a function inside a kernel takes no decorator: leave it out")
        if self.locals[name] > 1:
            self.set(name, self.held(syntax))
            return
        for parameter, default in defaults(syntax).items():
            self.set(f"{name}'s {parameter}", self.value(default))
        self._named[name] = syntax

    def _captured_names(self, syntax: Definition) -> list[str]:
        return sorted(_free(syntax) & self.locals.keys())

    def _closure(self, syntax: Definition, name: str | None) -> Node:
        """The function, with the variables that it reads as they are now."""
        if syntax in self._open:
            self.fail(f"kernels have no recursion, but `{name}` calls itself: use a loop")
        captured = self._captured_names(syntax)
        if syntax not in self._nested:
            self._nested[syntax] = self.translate_nested(syntax, captured)
        self._open.add(syntax)
        members = [self.argument(ast.Name(one, lineno=self.line)) for one in captured]
        self._open.remove(syntax)
        for parameter, default in defaults(syntax).items():
            kept = name and self.node("variable", self.variables.use(f"{name}'s {parameter}"))
            members.append(kept or self.value(default))
        return self.node("function", self._nested[syntax], self.codes(members))
