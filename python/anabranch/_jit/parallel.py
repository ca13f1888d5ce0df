"""Translates the outermost loop, which is shared among threads if it goes over a `prange`."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from struct import Struct
from typing import Any, NoReturn

import numpy as np

from .._errors import KernelError
from .._lazy import numpys_own
from .code import INT, PARTIALS, STATE, WORD, Block, format_of
from .control import UNKNOWN_TURNS
from .expressions import PRANGE
from .forms import Form, Maker, count_words, filled, form_of
from .integers import Atom, Int, compared, greatest, least, written
from .iteration import Iteration
from .memory import Access
from .races import Races, Verdict
from .syntax import AnyLoop, bound_in, read_in
from .values import ENDED, UNBOUND, Group, Memory, Number, Thing, Value, dtype_of

_TURNS_WITHOUT_LOOPS = 512
"""The least in a chunk, for a body that has no loop."""
_MERGES: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "max": max,
    "min": min,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


@dataclass
class Partials:
    """How Python reads the row that a chunk has left. Its first word says whether it has."""

    layout: Struct = field(default_factory=lambda: Struct("q"))
    makers: dict[str, Maker] = field(default_factory=dict)
    merges: dict[str, Callable[[Any, Any], Any]] = field(default_factory=dict)


class Translator(Iteration):
    """The whole translator."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.partials = Partials()
        self._races: Races | None = None
        self._count = Int(0)
        self._doubted: set[Memory] = set()
        self._likely = ""
        """Why two turns probably meet, so that the loop is safer in order."""
        self._is_sure = False
        """Whether two stores surely do, which is an error."""

    def lift(self, node: AnyLoop, outputs: list[str]) -> None:
        self.lifted = node
        self.require_own_variables(self.frame.syntax, node)
        self.statements([node])
        if not self.is_dead:
            values = [self.frame.variables.get(name, Thing(UNBOUND)) for name in outputs]
            self.require_own_lists(values)
            self.end([Thing(ENDED), *values])
        self.program.body += [*self.open[0].declarations, *self.block]

    def serially(self, node: ast.For, iterable: Value) -> None:
        if (
            node is not self.lifted
            or getattr(iterable, "maker", None) is not PRANGE
            or not self.takes_prange
            or self.lessons.serial
        ):
            return super().serially(node, iterable)
        assert isinstance(iterable, Group)
        self.is_parallel = True
        return self._in_parallel(node, iterable, self._reductions(node))

    def _reductions(self, node: ast.For) -> dict[str, str]:
        """How each variable that one turn hands to the next is merged."""
        if node.orelse or _leaves_early(node):
            self.in_order("it has a `break`, a `return` or an `else`")
        changed, reductions = self.changed_in(node), {}
        for name in sorted(changed & (self.frame.syntax.exposed(node) | self.live_after(node))):
            found = {self._merge_of(name, one) for one in _mentioning(name, node.body)}
            is_number = isinstance(self.frame.variables.get(name), Int | Number)
            if (
                len(found) != 1
                or not is_number
                or (merge := found.pop()) is None
                or name in bound_in(node.target)
            ):
                self.in_order(
                    f"`{name}` is no reduction, and has a value that one turn leaves for later"
                )
            reductions[name] = str(merge)
        return reductions

    def _merge_of(self, name: str, node: ast.stmt) -> str | None:
        """That of a statement which does nothing with the variable but combine a term into it."""

        def is_it(one: ast.expr) -> bool:
            return isinstance(one, ast.Name) and one.id == name

        def of_value(value: ast.expr) -> set[str | None]:
            match value:
                case ast.BinOp(a, ast.Add() | ast.Sub() | ast.Mult() as operation, b):
                    own, others = (
                        "multiply" if isinstance(operation, ast.Mult) else "add",
                        [a] if isinstance(operation, ast.Sub) else [a, b],
                    )
                    is_once = (name in read_in(a)) != (name in read_in(b))
                    return (
                        {own}.union(*(of_value(one) for one in others if name in read_in(one)))
                        if is_once and name in read_in(*others)
                        else {None}
                    )
                case ast.Call(function, arguments, []) if [
                    name in read_in(one) for one in arguments
                ].count(True) == 1 and name not in read_in(function):
                    callee = self.value(function) if not read_in(function) & self.assigned else None
                    known = [
                        key
                        for key, merge in _MERGES.items()
                        if isinstance(callee, Thing) and numpys_own(callee.value) is merge
                    ]
                    return {known[0] if known and any(map(is_it, arguments)) else None}
            return set() if is_it(value) else {None}

        match node:
            case ast.AugAssign(target, operation, value) if is_it(target):
                found = of_value(ast.BinOp(ast.Name(name, ast.Load()), operation, value))
            case ast.Assign([target], value) if is_it(target):
                found = of_value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = [
                    ast.Assign([one], value) for one, value in zip(targets, values, strict=True)
                ]
                found = {self._merge_of(name, one) for one in _mentioning(name, [*pairs])}
            case ast.If(
                ast.Compare(a, [ast.Lt() | ast.Gt() as test], [b]),
                [ast.Assign([target], value)],
                [],
            ) if is_it(target) and name not in read_in(value):
                term = b if is_it(a) else a if is_it(b) else None
                is_max = is_it(a) == isinstance(test, ast.Lt)
                found = {
                    ("max" if is_max else "min")
                    if term and ast.dump(term) == ast.dump(value)
                    else None
                }
            case _:
                found = {None}
        return found.pop() if len(found) == 1 else None

    def _head(self, position: int) -> Int:
        word = self.fresh(WORD, "load", STATE, [self.constant(INT, position).id])
        return Int.of(self.cast(word, INT))

    def _in_parallel(self, node: ast.For, iterable: Group, reductions: dict[str, str]) -> None:
        frame, entry, items = self.frame, dict(self.frame.variables), self.items(iterable)
        phase, first, last, size = map(self._head, range(4))
        with self.inside([]) as counting:
            self.store_words(STATE, [], 1, [written(self, items.count)])
            self.stop(None)
        self.branch(compared(self, "equal", phase, 0), counting, [])

        self._count, forms = items.count, dict[str, Form]()
        with self.inside([]) as running:
            begin, end = (least(greatest(one, 0), items.count) for one in (first, last))
            if reductions:
                size = least(greatest(size, 1), 2**60)
                with self.counting(begin // size, (end + size - 1) // size) as (_, chunk):
                    start = least((chunk * size).within(0, items.count.high), end)
                    frame.variables |= {
                        name: self._identity(entry[name], merge)
                        for name, merge in reductions.items()
                    }
                    self._chunk(
                        node, iterable, start, least((start + size).within(0, 2**63 - 1), end), end
                    )
                    forms = {name: form_of(frame.variables[name]) for name in reductions}
                    for name, form in forms.items():
                        if not _merges_exactly(
                            form, reductions[name], len(_mentioning(name, node.body))
                        ):
                            self.in_order(
                                f"`{name}` is an array, or mixes narrow integers with other numbers"
                            )
                    self._store_partials(chunk, forms, reductions)
            else:
                self._chunk(node, iterable, begin, end, end)
            self.stop(None)
        self.branch(compared(self, "equal", phase, 1), running, [])

        frame.variables, self.is_dead = entry, False
        if reductions:
            self.start(node)
            self.repeat(
                "merging",
                [*reductions],
                lambda homes: self.counting(0, first, 1, homes),
                lambda chunk, *_: self._merge(chunk, forms, reductions),
            )

    def _identity(self, value: Value, merge: str) -> Value:
        """A chunk's first value, which has the variable's type."""
        if merge not in ("add", "multiply"):
            return value
        number = int(merge == "multiply")
        return (
            Number(value.kind, self.constant(value.ref.dtype, number))
            if isinstance(value, Number)
            else Int(number)
        )

    def _chunk(self, node: ast.For, iterable: Group, start: Int, stop: Int, end: Int) -> None:
        """The turns from `start` to `stop`. If Python has to take over, it goes on to `end`."""
        items, (first, _, step), born = (
            self.items(iterable),
            self.range_of(iterable),
            next(self.numbers),
        )
        rest = Group(
            range,
            (
                first,
                self.index(items.at(end - 1))
                + (1 if step.low > 0 else -1 if step.high < 0 else step),
                step,
            ),
        )

        def is_fixed(atom: Atom) -> bool:
            return atom.newest < born or self.is_given(atom.ref)  # type: ignore[arg-type]

        def begin(now: Int, _: object) -> None:
            self._races, self.has_jumped = Races(now, is_fixed, self.counters), False
            self._doubted, self._likely, self._is_sure = set(), "", False
            self.next_item(node, rest, now, lambda: items.at(now))

        self.turns(node, lambda homes: self.counting(start, stop, 1, homes), begin)
        if self._likely and not self._is_sure:
            self.in_order(self._likely)
        _, label, body = next(one for one in reversed(self.block) if one[0] == "loop")
        apart = {access.memory for access, _ in self.accesses} - self._doubted
        self.program.independent.append((label, sorted(memory.parameter for memory in apart)))
        self.program.reordered.append(label)
        self.program.turns.insert(0, (label, max(items.count.hint or 0, 0) or UNKNOWN_TURNS))
        self.is_sized |= (items.count.hint or UNKNOWN_TURNS) < UNKNOWN_TURNS
        self.program.parallel, self._races = label, None
        self.program.least_turns = 1 if _has_loop(body) else _TURNS_WITHOUT_LOOPS

    def differs(self, value: Int) -> bool:
        return self._races is not None and self._races.index(value).varies

    def accessed(self, access: Access) -> None:
        races, memory = self._races, access.memory
        if not races or not memory.inputs:
            return
        if memory.key in self.lessons.overlapping and access.is_store:
            self.in_order("it stores to an array that overlaps another")
        is_certain = not (self.conditions or self.has_jumped)
        self.accesses.append((access, is_certain))
        for other, was_certain in self.accesses:
            if other.memory is not memory or not (access.is_store or other.is_store):
                continue
            store, second = (access, other) if access.is_store else (other, access)
            verdict, most = races.judge(store.place, second.place, second.is_store)
            # `total += row` of a whole array is a reduction for Numba.
            is_reduction = isinstance(self.frame.statement, ast.AugAssign) and isinstance(
                self.frame.statement.target, ast.Name
            )
            if verdict is Verdict.SURE and is_certain and was_certain and not is_reduction:
                self.fault_unless(
                    compared(self, "less_equal", self._count, most),
                    partial(_raise_race, str(self.places()[-1])),
                )
                self._is_sure |= most.known is not None
            elif verdict in (Verdict.SURE, Verdict.LIKELY):
                self._likely = (
                    self._likely
                    or f"its turns may meet in an array of line {self.places()[-1].node.lineno}"
                )
            elif (
                other is access
                and is_certain
                and verdict is Verdict.TRUSTED
                and (common := races.common_part(access.place))
            ):
                self.fault_unless(
                    self.either(
                        compared(self, "less_equal", self._count, 1),
                        compared(self, "less_equal", common, 0),
                    ),
                    partial(_raise_race, str(self.places()[-1])),
                )
            if verdict is not Verdict.APART:
                self._doubted.add(memory)

    def _store_partials(
        self, chunk: Int, forms: dict[str, Form], reductions: dict[str, str]
    ) -> None:
        row, layout, at = [written(self, chunk).id], "q", 1
        self.store_words(PARTIALS, row, 0, [self.constant(INT, 1)])
        for name, form in forms.items():
            self.store_words(
                PARTIALS,
                row,
                at,
                filled(self, form, form.flatten(self, self.frame.variables[name])),
            )
            self.partials.makers[name], self.partials.merges[name] = (
                form.maker(at),
                _MERGES[reductions[name]],
            )
            layout, at = (
                layout + "".join(map(format_of, form.leaves)),
                at + count_words(form.leaves),
            )
        self.partials.layout, self.program.partial_words = Struct(layout), at

    def _merge(self, chunk: Int, forms: dict[str, Form], reductions: dict[str, str]) -> None:
        row, variables = written(self, chunk).id, self.frame.variables
        words = iter(
            [
                self.fresh(WORD, "load", PARTIALS, [row, self.constant(INT, at).id])
                for at in range(1, self.program.partial_words)
            ]
        )
        for name, form in forms.items():
            part, merge = (
                form.rebuild(self, iter([self.from_words(dtype, words) for dtype in form.leaves])),
                reductions[name],
            )
            if merge in ("max", "min"):
                variables[name] = self.extreme(merge == "max", variables[name], part)
            else:
                variables[name] = self.elementwise(
                    merge, variables[name], part, is_operator=merge in ("add", "multiply")
                )


def _merges_exactly(form: Form, merge: str, updates: int) -> bool:
    """A chunk starts anew, so a narrow integer must wrap in it wherever it would in order."""
    kinds = [case.key for case in form.cases]
    if not all(case.is_number for case in form.cases):
        return False
    is_narrow = any(issubclass(kind, np.integer) and dtype_of(kind) != INT for kind in kinds)
    if not is_narrow or merge not in ("add", "multiply"):
        return True
    # One of Python's integers may only be the first value, and meet a narrow one at once.
    starts = [case.constant is not None and updates == 1 for case in form.cases if case.key is int]
    return len(kinds) - len(starts) == 1 and all(starts)


def _raise_race(place: str) -> NoReturn:
    raise KernelError(
        f"{place}: several turns of the `prange` store to the same element. "
        "Give each turn its own element, make a scratch array inside the loop, "
        "use a variable for a reduction, or use `range`"
    )


def _has_loop(block: Block) -> bool:
    return any(
        one[0] == "loop" or (one[0] in ("if", "block") and any(map(_has_loop, one[2:])))
        for one in block
    )


def _leaves_early(loop: ast.For) -> bool:
    def breaks(node: ast.AST) -> bool:
        inside = node.orelse if isinstance(node, AnyLoop) else ast.iter_child_nodes(node)
        return isinstance(node, ast.Break) or any(map(breaks, inside))

    return any(map(breaks, loop.body)) or any(
        isinstance(node, ast.Return) for node in ast.walk(loop)
    )


def _mentioning(name: str, block: list[ast.stmt]) -> list[ast.stmt]:
    """The statements that name it themselves, and not only in their blocks."""
    found = []
    for node in block:
        heads = [getattr(node, part) for part in ("test", "iter", "target") if hasattr(node, part)]
        if isinstance(node, ast.If | AnyLoop) and name not in read_in(*heads) | bound_in(*heads):
            found += _mentioning(name, [*node.body, *node.orelse])
        elif name in read_in(node) | bound_in(node):
            found.append(node)
    return found
