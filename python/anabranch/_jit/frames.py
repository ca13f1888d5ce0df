"""The calls that the translator is in, and the ways in which compiled code stops.

A *fault* ends the loop with an exception, and keeps no variables, so it costs one test. Anything
rarer *hands over* to Python: the variables are stored, and Python goes on from the start of the
statement.
"""

import ast
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .code import INT, STATE, Block, Ref, format_of
from .forms import Form, as_dtype, count_words, filled, form_of, with_arrays
from .inputs import Inputs
from .integers import Int
from .stops import HEAD_WORDS, OUTGROWN, End, Fault, Handover, Place, Point, Site
from .syntax import NOTHING, Names, Syntax, bound_in
from .values import (
    Array,
    Either,
    Formula,
    Group,
    Memory,
    Restart,
    Scalar,
    Thing,
    Unsupported,
    Value,
    dtype_of,
    kind_of,
)

_MOST_VALUES = 60_000


@dataclass
class Frame:
    """The function that has the loop, or a call that is being inlined."""

    syntax: Syntax
    function: Thing | None
    variables: dict[str, Value]
    key: tuple[Any, ...]
    statement: ast.stmt
    node: ast.stmt | ast.expr
    """The one that an error would point to."""
    call: ast.expr | None = None
    is_library: bool = False
    before: dict[str, Value] = field(default_factory=dict)
    """The variables at the start of the statement."""
    turns: dict[ast.stmt, tuple[Value, Int]] = field(default_factory=dict)
    """What each open `for` goes over, and how many turns it has started."""
    is_between_turns: bool = False
    done: dict[ast.AST, Value] = field(default_factory=dict)
    """The parts of the statement that have been computed. For `a[i] += x` itself, the old item."""
    has_effects: bool = False
    """Whether one of those has stored something, and so must not be computed again."""
    stored: list[ast.expr] = field(default_factory=list)
    """The statement's targets that have been stored to."""
    has_handed_over: bool = False
    made: int = 0


class Frames(Inputs):
    """The part of the translator that knows where it is."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.frames: list[Frame] = []
        self.sites: list[Site | None] = [None]
        """The first is where a phase of a parallel loop ends."""
        self.assigned: Names = NOTHING
        """The variables of the outermost function that the loop assigns to."""
        self.unrolled: tuple[int, ...] = ()
        self.is_parallel = False
        self._guard = self.truth(True)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def places(self) -> list[Place]:
        return [Place(one.syntax, one.node) for one in self.frames if not one.is_library]

    def new_key(self) -> tuple[Any, ...]:
        """One that this point of the program has in every attempt."""
        self.frame.made += 1
        return (*self.frame.key, (self.frame.statement, self.unrolled, self.frame.made))

    def start(self, statement: ast.stmt) -> None:
        if next(self.numbers) > _MOST_VALUES:
            raise Unsupported("it is too long, with the functions that it calls")
        frame = self.frame
        frame.statement = frame.node = statement
        frame.before, frame.done, frame.stored, frame.made = dict(frame.variables), {}, [], 0
        frame.has_effects = frame.is_between_turns = False

    def live(self, frame: Frame) -> Names:
        table = frame.syntax.each_turn if frame.is_between_turns else frame.syntax.before
        return table[frame.statement] | frame.syntax.captured

    def note_store(self, memory: Memory) -> None:
        """A call that changes its caller's arrays cannot be made again."""
        memory.stores += 1
        self.frame.has_effects = True
        for caller, frame in zip(self.frames, self.frames[1:], strict=False):
            if memory.key in self.lessons.groups or memory.key[: len(frame.key)] != frame.key:
                caller.has_effects, is_news = True, frame.key not in self.lessons.impure
                self.lessons.impure.add(frame.key)
                if is_news and frame.has_handed_over:
                    raise Restart

    @contextmanager
    def only_if(self, condition: Ref) -> Iterator[None]:
        """The checks of what is written meanwhile count only where `condition` holds."""
        outer, self._guard = self._guard, self.both(self._guard, condition)
        try:
            yield
        finally:
            self._guard = outer

    def _site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def _unless(self, condition: Ref, write: Callable[[], None]) -> None:
        fails = self.both(self._guard, self.negated(condition))
        if fails.known is not False:
            with self.inside([]) as arm:
                write()
            self.emit("if", fails.id, arm, [])

    def fault_unless(
        self, condition: Ref, action: Callable[..., object] | None, number: Scalar | None = None
    ) -> None:
        """`action` raises Python's exception, given the `number`.

        With none, an integer has outgrown 64 bits.
        """
        if number is None:
            holds = self.either(condition, self.negated(self._guard))
            if not holds.known:
                self.emit("check", holds.id, self._site(Fault(self.places(), action, None)))
            return

        def report() -> None:
            word = self.words(as_dtype(self, number, dtype_of(kind_of(number))))[0]
            site = self._site(Fault(self.places(), action, kind_of(number)))
            self.emit("bound", word.id, self.constant(INT, 0).id, site)

        self._unless(condition, report)

    def bound(self, index: Ref, length: Ref, action: Callable[[int, int], object]) -> None:
        self.emit("bound", index.id, length.id, self._site(Fault(self.places(), action, tuple)))

    def overflow_unless(self, condition: Ref) -> None:
        """Lanes cannot hand over, and a parallel loop is for them."""
        if self.is_parallel:
            self.fault_unless(condition, None)
        else:
            self.hand_over_unless(condition, OUTGROWN)

    def hand_over_unless(self, condition: Ref, why: str) -> None:
        self._unless(condition, lambda: self.hand_over(why))

    def hand_over(self, why: str, may_do_anything: bool = False) -> None:
        # Calls that have changed nothing are simply made again.
        impure = [
            at
            for at, frame in enumerate(self.frames)
            if frame.key in self.lessons.impure and not frame.is_library
        ]
        frames, values, points = self.frames[: max(impure, default=0) + 1], list[Value](), []
        for frame in self.frames:
            frame.has_handed_over = True
        for frame in frames:
            names = self.live(frame) & (
                self.assigned if frame.function is None else frame.syntax.locals
            )
            variables = {name: frame.before[name] for name in sorted(names) if name in frame.before}
            done = (
                dict(_outermost(frame.statement, frame.done))
                if frame.has_effects or frame is not frames[-1]
                else {}
            )
            turns = [Group(tuple, turn) for turn in frame.turns.values()]
            values += [frame.function or Thing(None), *variables.values(), *turns, *done.values()]
            points.append(
                Point(
                    frame.syntax,
                    frame.statement,
                    frame.is_between_turns,
                    frame.call,
                    [*variables],
                    [*frame.turns],
                    [*done],
                    [*frame.stored],
                )
            )
        if may_do_anything:
            self.require_own_lists(values)
        self.stop(Handover(*self.stored(values), points, self.places()[-1], why))

    def require_own_lists(self, values: Sequence[Value]) -> None:
        """Python would get a copy of any list but an input that is given as it is."""
        if any(_has_list(self._by_position(value)) for value in values):
            raise Unsupported("a list that it chooses or makes is needed afterwards")

    def _by_position(self, value: Value) -> Value:
        """With each input as its position alone, so that no version keeps a call's objects."""
        if isinstance(value, Thing):
            return value if value.input is None else Thing(None, value.input)
        if isinstance(value, Either):
            return Either(
                value.tag,
                tuple(
                    self._by_position(one) if isinstance(one, Thing) else one
                    for one in value.options
                ),
            )
        if isinstance(value, Array | Group):
            for at, one in enumerate(self.inputs):
                if one.value is value:
                    return Thing(None, at)
        if isinstance(value, Group):
            return Group(value.maker, tuple(map(self._by_position, value.parts)))
        return value

    def end(self, values: Sequence[Value]) -> None:
        self.stop(End(*self.stored(values)))

    def stop(self, site: Site | None) -> None:
        self.emit("check", self.truth(False).id, self._site(site) if site else 0)

    def spilled(self, array: Array, done: dict[Memory, Memory]) -> Array:
        raise NotImplementedError

    def stored(self, values: Sequence[Value]) -> tuple[struct.Struct, list[tuple[Form, int]]]:
        """Stores values in the state.

        Gives what reads that, and the form and first word of each.
        """
        spills: dict[Memory, Memory] = {}
        layout, at, forms = f"{HEAD_WORDS}q", HEAD_WORDS, []
        for value in map(self._by_position, values):
            form = form_of(value := with_arrays(value, lambda one: self.spilled(one, spills)))
            forms.append((form, at))
            self.store_words(STATE, [], at, filled(self, form, form.flatten(self, value)))
            layout, at = (
                layout + "".join(map(format_of, form.leaves)),
                at + count_words(form.leaves),
            )
        self.program.state_words = max(self.program.state_words, at)
        return struct.Struct(layout), forms

    def store_words(
        self, parameter: int, row: list[int], first: int, leaves: Sequence[Ref]
    ) -> None:
        for at, word in enumerate((word for leaf in leaves for word in self.words(leaf)), first):
            self.emit("store", parameter, [*row, self.constant(INT, at).id], word.id)

    def branch(self, condition: Ref, then: Block, otherwise: Block) -> None:
        self.emit("if", condition.id, then, otherwise)


_COMPUTED = (ast.Call, ast.BinOp, ast.Subscript, ast.IfExp, ast.BoolOp, ast.Compare, ast.UnaryOp)


def _outermost(node: ast.AST, done: dict[ast.AST, Value]) -> Iterator[tuple[ast.AST, Value]]:
    if isinstance(node, ast.AugAssign) and node in done:
        yield node, done[node]
    for child in ast.iter_child_nodes(node):
        is_assigned = isinstance(node, ast.Assign) and child is node.value
        if (
            (isinstance(child, _COMPUTED) or is_assigned)
            and child in done
            and not _has_formula(done[child])
        ):
            if not bound_in(child):
                yield child, done[child]
                continue
            # A `:=` has to be run again, and so has all that is around it.
            if not isinstance(child, ast.NamedExpr | ast.BinOp | ast.UnaryOp | ast.Compare):
                raise Unsupported("it has `:=` in this place")
        if not isinstance(child, ast.stmt):
            yield from _outermost(child, done)


def _has_list(value: Value) -> bool:
    parts = getattr(value, "parts", getattr(value, "options", ()))
    return getattr(value, "maker", None) is list or any(map(_has_list, parts))


def _has_formula(value: Value) -> bool:
    return isinstance(value, Formula) or (
        isinstance(value, Group) and any(map(_has_formula, value.parts))
    )
