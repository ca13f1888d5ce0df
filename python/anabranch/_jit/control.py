"""Branches and loops in the IR, and what becomes of values where their paths meet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .code import Block, Ref
from .forms import Apart, Form, filled, form_of, joined
from .frames import Frames
from .integers import Int, Whole, product, whole, written
from .values import UNBOUND, Memory, Restart, Thing, Value

Variables = dict[str, Value]
MOST_UNROLLED = 16
_SHORT_AXIS = 4
UNKNOWN_TURNS = 32
_LONG_LOOP = 32
"""A shorter one may be left out of the lanes."""


class Arrival(NamedTuple):
    """A path that has come to the end of `block`."""

    block: Block
    values: Variables


@dataclass
class Cost:
    """Nanoseconds, roughly."""

    compiled: float = 0
    in_python: float = 0
    """With its array statements launched, and the best choice for each loop in it."""


@dataclass
class _Open:
    body: Block
    depth: int
    homes: dict[str, list[Ref]] = field(default_factory=dict)
    declarations: Block = field(default_factory=list)
    """Those of the small arrays that a turn makes."""


class Control(Frames):
    """The part of the translator that joins paths."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.cost = Cost()
        self.is_sized = False
        """Whether a choice has depended on the sizes in this call."""
        self.has_statements = False
        """Whether it has any on whole arrays."""
        self.open = [_Open(self.block, 0)]
        self.counters: dict[int, tuple[Int, Int, int]] = {}
        """The start, the stop and the step of each counter, by its value's number."""

    def join(self, a: Form, b: Form, widens: bool = False) -> Form:
        try:
            return joined(a, b, widens)
        except Apart as apart:
            self.lessons.unite(*(memory.key for memory in apart.args))
            raise Restart from None

    def in_memory(self, memory: Memory) -> None:
        """Starts again if it is kept in variables."""
        if memory.parameter is None:
            self.lessons.indexed.add(memory.key)
            raise Restart

    def require_scope(self, form: Form) -> None:
        for memory in form.memories():
            if not any(memory.scope is one.body for one in self.open):
                self.in_memory(memory)

    def meet(
        self, arrivals: Sequence[Arrival], outer: Variables, live: frozenset[str]
    ) -> Callable[[], Variables]:
        """Ends each path's block. What this gives is called after the statement that has those
        blocks."""
        names = {name: None for arrival in arrivals for name in arrival.values}
        kept, changed = {}, {}
        for name in names:
            values = [arrival.values.get(name, Thing(UNBOUND)) for arrival in arrivals]
            if all(value is outer.get(name) for value in values):
                kept[name] = values[0]
            elif name in live:
                form = form_of(values[0])
                for value in values[1:]:
                    form = self.join(form, form_of(value))
                self.require_scope(form)
                changed[name] = form, self._home(name, form), values
        for at, arrival in enumerate(arrivals):
            with self.inside(arrival.block):
                self.assign([(form, home, values[at]) for form, home, values in changed.values()])
        return lambda: (
            kept
            | {
                name: self.read(form, home, values[0])
                for name, (form, home, values) in changed.items()
            }
        )

    def _home(self, name: str, form: Form) -> list[Ref]:
        """With the loop's own variable, a sum that is updated in a branch is still seen to be
        one."""
        innermost = self.open[-1]
        home = innermost.homes.get(name) if innermost.depth == len(self.frames) else None
        if home is not None and [one.dtype for one in home] == form.leaves:
            return home
        return [self.declare(self.constant(dtype, 0)) for dtype in form.leaves]

    def assign(self, assignments: Sequence[tuple[Form, list[Ref], Value]]) -> None:
        for form, home, value in assignments:
            for variable, leaf in zip(home, form.flatten(self, value), strict=True):
                if leaf:
                    self.set(variable, leaf)

    def new_home(self, form: Form, value: Value) -> list[Ref]:
        return [self.declare(leaf) for leaf in filled(self, form, form.flatten(self, value))]

    def read(self, form: Form, home: list[Ref], typical: Value | None) -> Value:
        return form.rebuild(self, iter([self.get(variable) for variable in home]), typical)

    def either_way(
        self, condition: Ref, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """A value that is computed in one of two ways."""
        if condition.known is not None:
            return then() if condition.known else otherwise()
        arrivals, done = [], self.frame.done
        for compute in then, otherwise:
            self.frame.done = dict(done)
            with self.inside([]) as block:
                arrivals.append(Arrival(block, {"": compute()}))
        # What an arm has computed is out of scope.
        self.frame.done = done
        after = self.meet(arrivals, {}, frozenset([""]))
        self.branch(condition, arrivals[0].block, arrivals[1].block)
        return after()[""]

    @contextmanager
    def looping(
        self, homes: dict[str, list[Ref]] | None = None, is_counted: bool = False
    ) -> Iterator[int]:
        """Writes the body of a loop, and gives its label."""
        label, body = next(self.numbers), Block()
        self.open.append(opened := _Open(body, len(self.frames), homes or {}))
        try:
            with self.inside(body):
                yield label
        finally:
            self.open.pop()
        # A counted loop has to start with its test.
        at = [one[0] for one in body].index("if") + 1 if is_counted else 0
        self.emit("loop", label, [*body[:at], *opened.declarations, *body[at:]])

    @contextmanager
    def counting(
        self, start: Whole, stop: Whole, step: int = 1, homes: dict[str, list[Ref]] | None = None
    ) -> Iterator[tuple[int, Int]]:
        """A loop that counts up. It gives its label and its counter."""
        start, stop = whole(start), whole(stop)
        end, counter = written(self, stop), self.declare(written(self, start))
        with self.looping(homes, is_counted=True) as label:
            now = self.get(counter)
            self.branch(self.apply("less_equal", end, now), [("exit", label)], [])
            first, last = start.hint, stop.hint
            typical = None if first is None or last is None else (first + last) // 2
            self.counters[now.id] = start, stop, step
            count = (stop - start).hint
            turns = UNKNOWN_TURNS if count is None else max(count // step, 1)
            self.program.turns.append((label, turns))
            self.is_sized |= (
                turns < _LONG_LOOP and count is not None and (stop - start).known is None
            )
            yield label, Int.of(now, start.low, max(stop.high - 1, start.low), typical)
            self.set(counter, self.with_constant("add", now, step))

    def each(
        self,
        shape: Sequence[Int],
        visit: Callable[[list[Int]], None],
        order: Sequence[int] | None = None,
        mark: Callable[[int], None] = lambda _: None,
        is_costly: bool = False,
    ) -> None:
        """Visits each index, with the axes nested in this `order`.

        `mark` is given each loop's label.
        """
        is_tiny = is_few(shape) and not is_costly
        axes, indices = list(range(len(shape)) if order is None else order), [Int(0)] * len(shape)

        def nest(depth: int) -> None:
            if depth == len(axes):
                return visit(list(indices))
            axis, inner = axes[depth], product(shape[one] for one in axes[depth:]).known
            if is_tiny or shape[axis].known == 1 or (inner is not None and inner <= _SHORT_AXIS):
                for index in range(shape[axis].known or 0):
                    indices[axis] = Int(index)
                    nest(depth + 1)
                return None
            with self.counting(0, shape[axis]) as (label, indices[axis]):
                mark(label)
                return nest(depth + 1)

        nest(0)


def is_few(shape: Sequence[Int]) -> bool:
    """Whether its elements are visited with no loop."""
    size = product(shape).known
    return (
        size is not None
        and size <= MOST_UNROLLED
        and all(length.known is not None for length in shape)
    )
