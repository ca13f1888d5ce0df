"""What Python does where compiled code has stopped: it raises an exception, goes on, or takes
the results."""

import ast
import copy
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, NamedTuple, NoReturn

from .forms import Form, Maker, Objects
from .syntax import AnyLoop, Syntax
from .values import ENDED, UNBOUND, dtype_of

HEAD_WORDS = 4
"""Those of the state that the native module sets."""
OUTGROWN = "an integer has outgrown 64 bits, or 53 where it meets a float"


class Place(NamedTuple):
    syntax: Syntax
    node: ast.stmt | ast.expr

    def __str__(self) -> str:
        return f"{self.syntax.file}:{self.node.lineno}"

    def running(self, statement: str) -> FunctionType:
        """A function of `it`, which a traceback shows as this place."""
        tree = ast.parse(f"def function(it): {statement}")
        for node in ast.walk(tree):
            ast.copy_location(node, self.node)
        return FunctionType(_code_of(tree, self.syntax), {})


@dataclass
class Fault:
    places: list[Place]
    action: Callable[..., object] | None
    reported: type | None
    """The class of the number that `action` takes, or `tuple` if it takes an index and a length."""

    def error(self, numbers: Sequence[int]) -> Exception | None:
        """Python's own, unless an integer has grown too large."""
        given: Sequence[Any] = numbers if self.reported is tuple else []
        if self.reported and self.reported is not tuple:
            code = {"f": "d", "u": "Q"}.get(dtype_of(self.reported).kind, "q")
            given = [self.reported(struct.unpack(code, struct.pack("q", numbers[0]))[0])]
        try:
            if self.action:
                self.action(*given)
        except Exception as error:
            return error.with_traceback(None)
        return None

    def throw(self, error: Exception) -> NoReturn:
        """With a frame for each call."""
        *callers, last = self.places
        call = [last.running("raise it[0]"), error]
        for place in reversed(callers):
            call = [place.running("it[0](it[1:])"), *call]
        call[0](call[1:])  # type: ignore[operator]
        raise AssertionError


@dataclass
class End:
    """Its values are what the function returns, or else `ENDED` and the loop's outputs."""

    layout: struct.Struct
    forms: list[tuple[Form, int]]

    @cached_property
    def _makers(self) -> list[Maker]:
        return [form.maker(first) for form, first in self.forms]

    def values(self, objects: Objects, state: bytes) -> list[Any]:
        numbers = self.layout.unpack_from(state)
        return [make(objects, numbers) for make in self._makers]

    def outputs(self) -> list[Any] | None:
        """For the native module, if it can make all of them."""
        found = [form.output(first) for form, first in self.forms]
        return found if all(found) else None


@dataclass
class Point:
    """Where one frame was. Its values are its function, its variables, its open loops and its
    parts that are done."""

    syntax: Syntax
    statement: ast.stmt
    is_between_turns: bool
    call: ast.expr | None
    names: list[str]
    loops: list[ast.stmt]
    done: list[ast.AST]
    stored: list[ast.expr]
    """The statement's targets that have their values."""
    codes: dict[tuple[str, ...], CodeType] = field(default_factory=dict)


@dataclass
class Handover(End):
    points: list[Point]
    place: Place
    why: str

    def resume(
        self,
        values: Sequence[Any],
        loop: AnyLoop,
        outer: dict[str, Any],
        namespace: dict[str, Any],
        turn: Callable[[], None],
    ) -> Any:
        """Runs the rest in Python, and calls `turn` in each turn.

        Gives what the function returns, or else `Variables`.
        """
        given, frames = iter(values), []
        for point in self.points:
            function = next(given)
            variables = _closure(function) if function else dict(outer)
            variables |= {
                name: value for name in point.names if (value := next(given)) is not UNBOUND
            }
            variables |= {f"turns {at}": _rest(*next(given)) for at in range(len(point.loops))}
            variables |= {f"done {at}": next(given) for at in range(len(point.done))}
            frames.append((point, variables, function.__globals__ if function else namespace))
        run: Callable[[], Any] | None = None
        call = None
        for point, variables, names in reversed(frames):
            variables = {name: value for name, value in variables.items() if value is not UNBOUND}
            variables |= {"the call": run, "the end": Variables, "the locals": locals}
            variables["the turn"] = turn
            if (key := tuple(variables)) not in point.codes:
                point.codes[key] = _remainder(
                    point, [loop] if point.call is None else point.syntax.body, key, call
                )
            run, call = _bound(FunctionType(point.codes[key], names), variables), point.call
        assert run
        return run()


class Variables(NamedTuple):
    values: dict[str, Any]

    def outputs(self, names: Sequence[str]) -> list[Any]:
        return [ENDED, *(self.values.get(name, UNBOUND) for name in names)]


Site = Fault | End


def _bound(function: FunctionType, variables: dict[str, Any]) -> Callable[[], Any]:
    return lambda: function(*variables.values())


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _rest(iterable: Any, started: int) -> Iterator[Any]:
    """After one item that stands for the turn in hand."""
    rest = (
        iterable[started:]
        if isinstance(iterable, range)
        else itertools.islice(iterable, started, None)
    )
    return itertools.chain([None], rest)


def _code_of(tree: ast.Module, syntax: Syntax) -> CodeType:
    module = compile(tree, syntax.file, "exec", dont_inherit=True)
    code: CodeType = next(one for one in module.co_consts if isinstance(one, CodeType))
    return code.replace(co_name=syntax.name)


def _remainder(
    point: Point, block: list[ast.stmt], names: Sequence[str], call: ast.expr | None
) -> CodeType:
    """A function of these variables, for what is left of `block`.

    `call` is the one that was in progress.
    """
    replaced: dict[int, Any] = {
        id(node): _name(f"done {at}", node) for at, node in enumerate(point.done)
    }
    replaced |= {id(node): ast.Name("no name", ast.Store()) for node in point.stored}
    if call:
        replaced[id(call)] = ast.copy_location(ast.Call(_name("the call", call), [], []), call)
    old = replaced.pop(id(point.statement), None)
    # The loop around the statement has it as it was.
    first = copy.deepcopy(point.statement, replaced)
    if old and isinstance(first, ast.AugAssign):
        new = ast.BinOp(old, first.op, first.value)
        first = ast.copy_location(ast.Assign([first.target], new), first)

    def rest_of(block: list[ast.stmt]) -> list[ast.stmt] | None:
        for at, node in enumerate(block):
            if (start := inside(node)) is not None:
                return [*start, *block[at + 1 :]]
        return None

    def inside(node: ast.stmt) -> list[ast.stmt] | None:
        if node is point.statement and not point.is_between_turns:
            if isinstance(node, ast.While) and isinstance(first, ast.While):
                return [ast.If(first.test, _resumed(node, node.body, ""), node.orelse)]
            return [first]
        if not isinstance(node, ast.If | AnyLoop):
            return None
        rest = [] if node is point.statement else rest_of(node.body)
        if rest is None or isinstance(node, ast.If):
            return rest_of(node.orelse) if rest is None else rest
        return _resumed(
            node, rest, f"turns {point.loops.index(node)}" if isinstance(node, ast.For) else ""
        )

    body = rest_of(block)
    assert body is not None
    # It is given the nonlocal variables, and assigns to none of them.
    declarations = (
        one for node in body for one in ast.walk(node) if isinstance(one, ast.Global | ast.Nonlocal)
    )
    body = copy.deepcopy(body, {id(one): ast.Pass() for one in declarations})
    body[:0] = [ast.Global([name]) for name in point.syntax.declared(ast.Global)]
    if point.call is None:
        body.append(
            ast.Return(ast.Call(_name("the end"), [ast.Call(_name("the locals"), [], [])], []))
        )
    # A variable that has no value yet is no global.
    unbound = [ast.Name(name, ast.Store()) for name in sorted(point.syntax.locals)]
    body.append(
        ast.If(
            ast.Constant(False),
            [ast.Assign([*unbound, ast.Name("no name", ast.Store())], ast.Constant(0))],
            [],
        )
    )
    tree = ast.parse("def function(): pass")
    definition = tree.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args.args, definition.body = [ast.arg(name) for name in names], body
    ast.copy_location(definition, point.statement)
    return _code_of(ast.fix_missing_locations(tree), point.syntax)


def _resumed(loop: AnyLoop, rest: list[ast.stmt], turns: str) -> list[ast.stmt]:
    """The same loop, but its first turn is `rest`, in which `break` and `continue` keep their
    meaning."""
    flag = f"first {loop.lineno} {loop.col_offset}"

    def setting(value: bool) -> ast.stmt:
        return ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(value))

    again: ast.stmt
    counting = ast.Expr(ast.Call(_name("the turn"), [], []))
    if isinstance(loop, ast.For):
        turn = ast.If(
            _name(flag),
            [setting(False), *rest],
            [ast.Assign([loop.target], _name("an item")), *loop.body],
        )
        again = ast.For(
            ast.Name("an item", ast.Store()), _name(turns), [counting, turn], loop.orelse
        )
    else:
        turn = ast.If(_name(flag), [setting(False), *rest], loop.body)
        again = ast.While(
            ast.BoolOp(ast.Or(), [_name(flag), loop.test]), [counting, turn], loop.orelse
        )
    return [setting(True), ast.copy_location(again, loop)]


def _name(name: str, like: ast.AST | None = None) -> ast.expr:
    node = ast.Name(name, ast.Load())
    return ast.copy_location(node, like) if like else node
