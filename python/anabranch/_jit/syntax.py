"""A function's syntax tree, and which of its variables are still needed at each statement."""

import ast
import inspect
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from types import CodeType, FunctionType
from typing import Generic, TypeVar

from .. import _scopes
from .._source import Definition, Source

T = TypeVar("T")
Names = frozenset[str]
AnyLoop = ast.For | ast.While
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef | ast.GeneratorExp
NOTHING: Names = frozenset()
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
"""The flags of a generator's code."""
_SWALLOW_NOTHING = ("errstate", "printoptions", "catch_warnings", "open", "nullcontext", "lock")


def read_in(*nodes: ast.AST | None) -> Names:
    found = set()
    for node in (inner for outer in nodes if outer for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return frozenset(found)


def bound_in(*nodes: ast.AST) -> Names:
    """The names that they bind in their own scope."""
    found, pending = set(), list(nodes)
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Store() | ast.Del()):
                found.add(name)
            case ast.alias(name, other):
                found.add(other or name.partition(".")[0])
            case ast.comprehension():
                continue
            case _ if defined := getattr(node, "name", None) or getattr(node, "rest", None):
                found.add(defined)
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return frozenset(found)


def _surely_bound(targets: Iterable[ast.expr]) -> Names:
    nested = (target.elts for target in targets if isinstance(target, ast.Tuple | ast.List))
    names = frozenset(target.id for target in targets if isinstance(target, ast.Name))
    return names.union(*map(_surely_bound, nested))


class Syntax:
    """One function. A variable is *live* where some path reads it before assigning to it."""

    def __init__(self, definition: Definition, file: str) -> None:
        self.definition, self.file = definition, file
        self.name: str = getattr(definition, "name", "<lambda>")
        self.body: list[ast.stmt]
        if isinstance(definition, ast.Lambda):
            self.body = [ast.copy_location(ast.Return(definition.body), definition.body)]
        else:
            self.body = definition.body
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.each_turn: dict[ast.stmt, Names] = {}
        """For a loop, what is live where it decides whether to make another turn."""
        self.on_error: dict[ast.stmt, Names] = {}
        """What the `try` and `with` statements around it may go on to read."""
        self._exposed: dict[ast.stmt, Names] = {}
        self._is_recording = True
        self._block(self.body, NOTHING, (NOTHING, NOTHING), NOTHING)

    def declared(self, kind: type[ast.Global | ast.Nonlocal]) -> Names:
        found, pending = set[str](), list[ast.AST](self.body)
        while pending:
            if isinstance(node := pending.pop(), kind):
                found.update(node.names)
            elif not isinstance(node, _SCOPES):
                pending += ast.iter_child_nodes(node)
        return frozenset(found)

    @cached_property
    def shared(self) -> Names:
        """The names that it declares global or nonlocal."""
        return self.declared(ast.Global) | self.declared(ast.Nonlocal)

    @cached_property
    def locals(self) -> Names:
        return (bound_in(*self.body) - self.shared).union(_scopes.parameters(self.definition))

    @cached_property
    def captured(self) -> Names:
        """Those that nested functions read, and so may at any time."""
        return NOTHING.union(*map(_free, self._nested)) & self.locals

    @cached_property
    def _nested(self) -> list[ast.stmt | ast.expr]:
        return [
            node for outer in self.body for node in ast.walk(outer) if isinstance(node, _SCOPES)
        ]

    def needed_after_error(self, loop: AnyLoop) -> Names:
        """What a handler may read after the loop has failed, or a function that is kept."""
        everything = list(ast.walk(self.definition))
        keys = {
            keyword.value
            for node in everything
            if isinstance(node, ast.Call)
            and _last_name(node.func) in ("sorted", "sort", "min", "max")
            for keyword in node.keywords
        }
        # One that is made further down may be from an earlier turn of an outer loop.
        outermost = next(
            one for one in everything if isinstance(one, AnyLoop) and loop in ast.walk(one)
        )
        kept = (
            node
            for node in self._nested
            if node.lineno <= (outermost.end_lineno or 0)
            and node not in keys
            and type(node) is not ast.GeneratorExp
        )
        return self.on_error[loop].union(*map(_free, kept))

    def exposed(self, loop: AnyLoop) -> Names:
        """The names that a turn may read before it assigns to them."""
        if loop not in self._exposed:
            was_recording, self._is_recording = self._is_recording, False
            live = self._block(loop.body, NOTHING, (NOTHING, NOTHING), NOTHING)
            self._exposed[loop], self._is_recording = _entering(loop, live), was_recording
        return self._exposed[loop]

    def crossing(self, loop: AnyLoop, visible: Names) -> tuple[list[str], list[str]]:
        """The variables whose values go into it, and those whose values may come out."""
        read = self.exposed(loop) | read_in(*loop.orelse, getattr(loop, "iter", None))
        changed = bound_in(loop) & (self.after[loop] | self.captured)
        return sorted(read & visible - self.declared(ast.Global)), sorted(changed - self.shared)

    def _block(
        self, block: Sequence[ast.stmt], live: Names, jumps: tuple[Names, Names], on_error: Names
    ) -> Names:
        for statement in reversed(block):
            before = self._statement(statement, live, jumps, on_error) | on_error
            if self._is_recording:
                self.before[statement], self.after[statement] = before, live
                self.on_error[statement] = on_error
            live = before
        return live

    def _statement(
        self, node: ast.stmt, live: Names, jumps: tuple[Names, Names], on_error: Names
    ) -> Names:
        """`jumps` are what is live after a `break` and after a `continue`."""
        match node:
            case ast.Assign(targets):
                return live - _surely_bound(targets) | read_in(node)
            case ast.AnnAssign(target, _, ast.expr() as value):
                return live - _surely_bound([target]) | read_in(target, value)
            case ast.Break() | ast.Continue():
                return jumps[isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return read_in(node)
            case ast.If(test, then, otherwise):
                arms = (self._block(arm, live, jumps, on_error) for arm in (then, otherwise))
                return read_in(test).union(*arms)
            case ast.For() | ast.While():
                turn = (
                    self._block(node.orelse, live, jumps, on_error)
                    | live
                    | self.exposed(node)
                    | on_error
                )
                if self._is_recording:
                    self.each_turn[node] = turn
                    self._block(node.body, turn, (live, turn), on_error)
                return turn | read_in(node.iter if isinstance(node, ast.For) else None)
        blocks = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
        blocks += [part.body for name in ("handlers", "cases") for part in getattr(node, name, [])]
        if isinstance(node, _SCOPES) or not any(blocks):
            return live | read_in(node)
        # Control may leave such a statement's blocks anywhere.
        handlers = [*getattr(node, "handlers", []), *getattr(node, "finalbody", [])]
        after = live.union(*jumps)
        if handlers or (isinstance(node, ast.With) and any(map(_may_swallow, node.items))):
            on_error |= after | read_in(*handlers)
        for block in blocks:
            self._block(block, after | read_in(*handlers, *blocks[1]), jumps, on_error)
        return after | read_in(node)


def _free(scope: ast.AST) -> Names:
    """The names that it may take from the function around it."""
    if not isinstance(scope, ast.FunctionDef | ast.Lambda):
        return read_in(scope)
    inner = Syntax(scope, "")
    changed = (
        name for node in ast.walk(scope) if isinstance(node, ast.Nonlocal) for name in node.names
    )
    return read_in(*inner.body).union(changed) - inner.locals | read_in(
        scope.args, *getattr(scope, "decorator_list", [])
    )


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))


def _may_swallow(item: ast.withitem) -> bool:
    name = _last_name(getattr(item.context_expr, "func", item.context_expr)).lower()
    return not (name in _SWALLOW_NOTHING or name.endswith("_lock"))


def _entering(loop: AnyLoop, live: Names) -> Names:
    if isinstance(loop, ast.While):
        return live | read_in(loop.test)
    return live - _surely_bound([loop.target]) | read_in(loop.target)


class ByCode(Generic[T]):
    """Something for each code object, for as long as that lasts.

    Equal ones may be of different files.
    """

    def __init__(self) -> None:
        self._entries: dict[int, T] = {}

    def get(self, code: CodeType) -> T | None:
        return self._entries.get(id(code))

    def set(self, code: CodeType, value: T) -> T:
        weakref.finalize(code, self._entries.pop, id(code), None).atexit = False
        return self._entries.setdefault(id(code), value)


known = ByCode[Syntax]()
"""It also has the functions that are nested in copies, whose code is not that of any text."""


def syntax_of(function: FunctionType, source: Source | None = None) -> Syntax:
    """It raises `CompileError` if the text cannot be found."""
    code = function.__code__
    return known.get(code) or known.set(
        code, Syntax((source or Source(function)).syntax(), code.co_filename)
    )
