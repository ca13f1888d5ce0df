"""Translates `for` and `while`."""

import ast
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .code import Block, Ref
from .control import MOST_UNROLLED, UNKNOWN_TURNS, Arrival, Cost
from .expressions import PRANGE
from .forms import Form, form_of
from .integers import Int, compared, greatest, least, product
from .statements import Jumps, Statements
from .stops import Place
from .syntax import AnyLoop, Names, bound_in
from .values import UNBOUND, Array, Group, Thing, Unsupported, Value, described, is_sequence

Homes = dict[str, list[Ref]]
Opener = Callable[[Homes], AbstractContextManager[tuple[int, Any]]]
_MOST_UNROLLED_NODES = 2400
_MOST_PASSES = 24
_CALL = 1000
"""The nanoseconds that Python takes to call a compiled loop."""


class HasParallelLoop(Exception):
    """Python runs the loop, so that the one inside it can be launched."""


@dataclass
class Items:
    """What a `for` goes over."""

    count: Int
    at: Callable[[Int], Value]


class Iteration(Statements):
    """The part of the translator that finds what stays true from turn to turn."""

    takes_prange = True

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.loops: dict[Place, None] = {}
        """The user's that have been translated."""
        self.accesses: list[Any] = []
        """Those of a parallel loop."""
        self._forms: dict[Any, dict[str, Form]] = {}

    def items(self, value: Value) -> Items:
        if not isinstance(value, Group):
            if isinstance(value, Thing) or not isinstance(array := self.operand(value), Array):
                raise Unsupported(f"it goes over {described(value)}")
            return Items(array.shape[0], lambda at: self.subscript(array, at))
        if is_sequence(value):
            return Items(
                Int(len(value.parts)),
                lambda at: (
                    self.one_of(value.parts, at) if at.known is None else value.parts[at.known]
                ),
            )
        if value.maker in (range, PRANGE):
            start, count, step = self.range_of(value)
            stop = self.index(value.parts[1])
            return Items(
                count,
                lambda at: (start + at * step).within(
                    min(start.low, stop.low), max(start.high, stop.high)
                ),
            )
        if value.maker is np.ndindex:
            shape = list(map(self.index, value.parts))
            for length in shape:
                self.hand_over_unless(
                    compared(self, "greater_equal", length, 0), "a length is negative"
                )
            shape = [greatest(length, 0) for length in shape]
            steps = [
                greatest(product(shape[axis + 1 :]).within(0, 2**62), 1)
                for axis in range(len(shape))
            ]
            return Items(
                product(shape).within(0, 2**62),
                lambda at: Group(
                    tuple,
                    tuple(
                        at // step % greatest(length, 1)
                        for step, length in zip(steps, shape, strict=True)
                    ),
                ),
            )
        if value.maker is slice or (
            value.maker is reversed
            and getattr(value.parts[0], "maker", None) in (enumerate, zip, reversed, np.ndindex)
        ):
            raise Unsupported(f"it goes over {described(value)}")
        first = self.items(value.parts[0])
        if value.maker is reversed:
            return Items(
                first.count, lambda at: first.at((first.count - 1 - at).within(0, first.count.high))
            )
        if value.maker is enumerate:
            return Items(
                first.count,
                lambda at: Group(tuple, (self.operate("add", value.parts[1], at), first.at(at))),
            )
        each = [first, *map(self.items, value.parts[1:])]
        count = first.count
        for other in each[1:]:
            count = least(count, other.count)
        return Items(count, lambda at: Group(tuple, tuple(one.at(at) for one in each)))

    def loop(self, node: AnyLoop) -> None:
        if not self.frame.is_library:
            self.loops[Place(self.frame.syntax, node)] = None
        if isinstance(node, ast.While):
            return self._whole(
                node, UNKNOWN_TURNS, self._endless, lambda _, leaves: self._test(node, leaves)
            )
        iterable = self.kept(self.value(node.iter))
        if (
            getattr(iterable, "maker", None) is PRANGE
            and self.takes_prange
            and not self.is_parallel
            and node is not self.lifted
        ):
            raise HasParallelLoop
        return self.serially(node, iterable)

    lifted: ast.stmt

    def serially(self, node: ast.For, iterable: Value) -> None:
        items = self.items(iterable)
        count, size = items.count.known, sum(1 for one in node.body for _ in ast.walk(one))
        has_loops = any(isinstance(one, AnyLoop) for outer in node.body for one in ast.walk(outer))
        most = (
            MOST_UNROLLED
            if not has_loops and not self.unrolled
            else 4
            if len(self.unrolled) < 2
            else 0
        )
        if count is not None and (
            count <= 1
            or (count <= most and count * size * (1 + 3 * has_loops) <= _MOST_UNROLLED_NODES)
        ):
            return self._unroll(node, iterable, items)
        opener, turn = self.counter_for(node, iterable, items)
        self.conditions += self.differs(items.count)
        self._whole(
            node,
            UNKNOWN_TURNS if items.count.hint is None else max(items.count.hint, 1),
            opener,
            turn,
        )
        self.conditions -= self.differs(items.count)
        return None

    def differs(self, value: Int) -> bool:
        """Whether it may differ between the turns of a parallel loop."""
        return False

    def counter_for(
        self, node: ast.For, iterable: Value, items: Items
    ) -> tuple[Opener, Callable[[Int, Any], None]]:
        """A range's own numbers are counted where they can be, so that a launch can tell how far
        they go."""
        if isinstance(iterable, Group) and iterable.maker in (range, PRANGE):
            start, stop, step = map(self.index, iterable.parts)
            if step.known and max(
                -start.low, -stop.low, start.high, stop.high, abs(step.known)
            ) < 2 ** (63 if step.known == 1 else 62) + (step.known == 1):
                size, sign = abs(step.known), 1 if step.known > 0 else -1
                return (
                    lambda homes: self.counting(start * sign, stop * sign, size, homes),
                    lambda now, _: self.next_item(
                        node, iterable, (now - start * sign) // size, lambda: now * sign
                    ),
                )
        return (
            lambda homes: self.counting(0, items.count, 1, homes),
            lambda now, _: self.next_item(node, iterable, now, lambda: items.at(now)),
        )

    def next_item(
        self, node: ast.For, iterable: Value, position: Int, item: Callable[[], Value]
    ) -> None:
        frame = self.frame
        self.start(node)
        frame.is_between_turns, frame.turns[node] = True, (iterable, position.within(0, 2**62))
        self.bind(node.target, item())
        frame.turns[node] = iterable, (position + 1).within(0, 2**62)

    def _unroll(self, node: ast.For, iterable: Value, items: Items) -> None:
        frame, outer, breaks = self.frame, dict(self.frame.variables), list[Arrival]()
        with self.inside([]) as whole:
            for at in range(items.count.known or 0):
                self.unrolled, entry = (*self.unrolled, at), dict(frame.variables)
                self.jumps.append(jumps := Jumps(breaks))
                with self.inside([]) as body:
                    self.next_item(node, iterable, Int(at), lambda: items.at(Int(at)))  # noqa: B023
                    self.statements(node.body)
                    self.arrive(jumps.continues)
                self.jumps.pop()
                self.unrolled = self.unrolled[:-1]
                frame.variables = self.gather(body, jumps.continues, entry, self._live_in(node))
                if self.is_dead:
                    break
            frame.turns.pop(node, None)
            self.statements(node.orelse)
            self.arrive(breaks)
        frame.variables = self.gather(whole, breaks, outer, self.live_after(node))

    def _live_in(self, node: AnyLoop) -> Names:
        return self.frame.syntax.each_turn[node] | self.frame.syntax.captured

    @contextmanager
    def _endless(self, homes: Homes) -> Iterator[tuple[int, None]]:
        self.conditions += 1
        with self.looping(homes) as label:
            yield label, None
        self.conditions -= 1

    def _test(self, node: ast.While, leaves: list[Arrival]) -> None:
        self.start(node)
        holds = self.test(node.test)
        if holds.known is None:
            self.branch(self.negated(holds), arm := Block(), [])
            leaves.append(Arrival(arm, dict(self.frame.variables)))
        elif not holds.known:
            self.arrive(leaves)

    def changed_in(self, node: AnyLoop) -> Names:
        """The variables that it may give another value.

        An array that it updates stays the same one.
        """
        updates = [one.target for one in ast.walk(node) if isinstance(one, ast.AugAssign)]
        others = {
            one.id
            for one in ast.walk(node)
            if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store) and one not in updates
        }
        return frozenset(
            name
            for name in bound_in(node)
            if name in others or not isinstance(self.frame.variables.get(name), Array)
        )

    def _whole(
        self,
        node: AnyLoop,
        turns: float,
        opener: Opener,
        begin: Callable[[Any, list[Arrival]], None],
    ) -> None:
        frame, outer, breaks = self.frame, dict(self.frame.variables), list[Arrival]()
        cost = self.cost
        with self.inside([]) as whole:
            self.turns(node, opener, begin, breaks if node.orelse else None)
            compiled, in_python = turns * self.cost.compiled, turns * self.cost.in_python
            self.cost = cost
            cost.compiled += compiled
            cost.in_python += in_python if node is self.lifted else min(compiled + _CALL, in_python)
            self.statements(node.orelse)
            self.arrive(breaks)
        frame.variables = self.gather(whole, breaks, outer, self.live_after(node))

    def turns(
        self,
        node: AnyLoop,
        opener: Opener,
        begin: Callable[[Any, list[Arrival]], None],
        breaks: list[Arrival] | None = None,
    ) -> None:
        """Writes the loop. Unless they are wanted, its `breaks` go to its end. It leaves the
        cost of a turn."""

        def turn(counter: Any, again: list[Arrival], leaves: list[Arrival]) -> None:
            self.cost = Cost()
            if breaks:
                breaks.clear()
            self.jumps.append(Jumps(leaves if breaks is None else breaks, again))
            begin(counter, leaves)
            self.statements(node.body)
            self.jumps.pop()

        changed = self.changed_in(node)
        self.frame.variables = {
            name: value
            for name, value in self.frame.variables.items()
            if name not in changed - self._live_in(node)
        }
        self.repeat(node, sorted(changed & self._live_in(node)), opener, turn)
        self.frame.turns.pop(node, None)

    def repeat(
        self,
        key: object,
        names: list[str],
        opener: Opener,
        turn: Callable[[Any, list[Arrival], list[Arrival]], None],
    ) -> None:
        """Translates a turn until the forms of these variables at its start hold for every later
        turn."""
        frame, entry = self.frame, dict(self.frame.variables)
        first = {name: entry.get(name, Thing(UNBOUND)) for name in names}
        # What an earlier pass over an outer loop has found saves passes here.
        known = self._forms.setdefault((frame.key, self.unrolled, key), {})
        forms = {
            name: self.join(known[name], form_of(value)) if name in known else form_of(value)
            for name, value in first.items()
        }
        for _ in range(_MOST_PASSES):
            again, leaves, before = list[Arrival](), list[Arrival](), dict(forms)
            accesses = len(self.accesses)
            with self.inside([]) as block:
                homes = {name: self.new_home(forms[name], first[name]) for name in names}
                with opener(homes) as (label, counter):
                    if self.is_fast:
                        self.program.reordered.append(label)
                    frame.variables = entry | {
                        name: self.read(forms[name], homes[name], first[name]) for name in names
                    }
                    self.is_dead, next_turn = False, next(self.numbers)
                    with self.inside([]) as body:
                        turn(counter, again, leaves)
                        self.arrive(again)
                    for arrival in again + leaves:
                        for name in arrival.values.keys() & forms.keys():
                            forms[name] = self.join(
                                forms[name], form_of(arrival.values[name]), widens=True
                            )
                    if forms == before:
                        for arrivals, target in (again, next_turn), (leaves, label):
                            for arrival in arrivals:
                                with self.inside(arrival.block):
                                    self.assign(
                                        [
                                            (forms[name], homes[name], arrival.values[name])
                                            for name in names
                                            if name in arrival.values
                                        ]
                                    )
                                    self.emit("exit", target)
                        self.emit("block", next_turn, body)
            for form in forms.values():
                self.require_scope(form)
            if forms == before:
                break
            del self.accesses[accesses:]
        else:
            raise Unsupported("the types of its variables keep changing")
        known.update({name: form for name, form in forms.items() if not any(form.memories())})
        self.block += block
        self.is_dead = counter is None and not leaves
        frame.variables = entry | {
            name: self.read(forms[name], homes[name], first[name]) for name in names
        }
