"""Tells from their indices whether two turns of a parallel loop may touch one element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from .integers import Atom, Int, greatest, least, leaves, substituted


class Source(Enum):
    """What a part of an index comes from, other than what is the same throughout the loop."""

    TURN = auto()
    """The loop's own counter."""
    INNER = auto()
    """A counter that covers the same range in each turn."""
    SEGMENT = auto()
    """A counter whose range moves with the turn, as in a sparse matrix's row."""
    SHARED = auto()
    """A counter whose ranges in different turns have a part in common."""
    DATA = auto()


class Verdict(Enum):
    APART = auto()
    TRUSTED = auto()
    """Nothing shows that they meet, and `prange` says that they do not."""
    LIKELY = auto()
    SURE = auto()
    """They meet if the loop has enough turns."""


@dataclass
class Index:
    """`factor` times the turn, and the rest."""

    factor: int
    fixed: Int
    rest: Int
    sources: set[Source]
    """Those of the rest."""

    @property
    def varies(self) -> bool:
        return bool(self.factor or self.sources - {Source.INNER})

    @property
    def moves(self) -> bool:
        """Whether each turn starts at a place of its own."""
        return bool(self.factor or self.sources - {Source.INNER, Source.SHARED})


class Races:
    def __init__(
        self, turn: Int, is_fixed: Callable[[Atom], bool], counters: dict[int, tuple[Int, Int, int]]
    ) -> None:
        self._turn = turn.terms[0][0] if turn.terms else None
        self._is_fixed, self._counters = is_fixed, counters

    def _sources(self, atom: Atom) -> set[Source]:
        if atom == self._turn:
            return {Source.TURN}
        if not atom.ref:
            return {
                source
                for one in atom.operands
                for inner, _ in one.terms
                for source in self._sources(inner)
            }
        if self._is_fixed(atom):
            return set()
        if atom.ref.id not in self._counters:
            return {Source.DATA}
        start, stop, _ = self._counters[atom.ref.id]
        first, last = self.index(start), self.index(stop)
        if not (first.varies or last.varies):
            return {Source.INNER}
        is_window = not first.sources and ((stop - start).known or 0) > abs(first.factor)
        return {Source.SEGMENT if first.varies and last.varies and not is_window else Source.SHARED}

    def index(self, value: Int) -> Index:
        found = Index(0, Int(0), Int(value.constant), set())
        pending = list(value.terms)
        while pending:
            atom, factor = pending.pop()
            if atom.name == "from_end":
                found.rest += atom.operands[0].constant * factor
                pending += [(inner, own * factor) for inner, own in atom.operands[0].terms]
            elif atom == self._turn:
                found.factor += factor
            elif sources := self._sources(atom):
                found.rest, found.sources = (
                    found.rest + Int(0, [(atom, factor)]),
                    found.sources | sources,
                )
            else:
                found.fixed += Int(0, [(atom, factor)])
        return found

    def judge(
        self, store: Sequence[Int], other: Sequence[Int], is_store: bool
    ) -> tuple[Verdict, Int]:
        """With the most turns in which a sure meeting does not happen."""
        pairs = list(zip(map(self.index, store), map(self.index, other), strict=True))
        alike = [(a, b) for a, b in pairs if (a.factor, a.fixed) == (b.factor, b.fixed)]
        if any(_are_apart(a, b) for a, b in alike):
            return Verdict.APART, Int(0)
        moving = [(a, b) for a, b in pairs if a.varies or b.varies]
        is_same_elsewhere = is_store and all(a == b for a, b in pairs if (a, b) not in moving)
        if not any(a.varies for a, _ in pairs):
            return (Verdict.SURE if is_same_elsewhere and not moving else Verdict.LIKELY), Int(1)
        if len(moving) == 1 and moving[0] in alike:
            a, b = moving[0]
            if _is_window(a, b):
                gap = (a.rest - b.rest).known
                if gap and is_same_elsewhere:
                    return Verdict.SURE, Int(abs(gap // a.factor))
                return Verdict.LIKELY, Int(0)
            if is_same_elsewhere and a == b and not a.factor and (most := self._folded(a.rest)):
                return Verdict.SURE, most
        if len(moving) == 2 and self._are_mirrored(*moving):
            return Verdict.TRUSTED, Int(0)
        own, its = (
            set[Source]().union(*(pair[side].sources for pair in moving)) for side in (0, 1)
        )
        is_shifted = any(_is_window(a, b) for a, b in alike)
        reads_any = not is_store and any(
            a.varies and (Source.DATA in b.sources or (b.sources and not b.varies))
            for a, b in moving
        )
        is_likely = (
            is_shifted
            or reads_any
            or (not any(a.moves and b.moves for a, b in moving) and Source.SHARED in own | its)
            or (Source.DATA in own and not is_store)
        )
        return (Verdict.LIKELY if is_likely else Verdict.TRUSTED), Int(0)

    def _are_mirrored(self, rows: tuple[Index, Index], columns: tuple[Index, Index]) -> bool:
        """Whether they are `[i, j]` and `[k, i]`, with `j` and `k` on the same side of `i`."""
        (a, k), (j, b) = (rows, columns) if rows[0].factor else (columns, rows)
        if not (self._turn and a == b and a.factor and not a.sources):
            return False
        diagonal = Int(0, [(self._turn, a.factor)]) + a.fixed + a.rest
        is_above = is_below = True
        for one in j, k:
            atom, factor = one.rest.terms[0] if len(one.rest.terms) == 1 else (None, 0)
            if (
                one.factor
                or factor != 1
                or not (atom and atom.ref and atom.ref.id in self._counters)
            ):
                return False
            start, stop = (
                end + one.fixed + one.rest.constant - diagonal
                for end in self._counters[atom.ref.id][:2]
            )
            is_above, is_below = is_above and start.low >= 0, is_below and stop.high <= 1
        return is_above or is_below

    def common_part(self, place: Sequence[Int]) -> Int | None:
        """For a store to a run of elements, how many the first two turns have in common."""
        moving = [one for one in place if self.index(one).varies]
        if len(moving) != 1 or not self._turn:
            return None
        index = moving[0]
        if (
            len(index.terms) == 1
            and index.terms[0][0].name == "from_end"
            and index.terms[0][1] == 1
        ):
            index = index.terms[0][0].operands[0]
        every = [leaf for one in place for leaf in leaves(one)]
        runs = [
            (atom, self._counters[atom.ref.id])
            for atom, factor in index.terms
            if atom != self._turn
            and atom.ref
            and atom.ref.id in self._counters
            and factor == 1
            and every.count(atom) == 1
        ]
        if len(runs) != 1:
            return None
        ((counter, (start, stop, step)),) = runs
        ends = [index - Int(0, [(counter, 1)]) + end for end in (start, stop)]
        if step != 1 or not all(
            leaf == self._turn or self._is_fixed(leaf) for end in ends for leaf in leaves(end)
        ):
            return None
        starts, stops = (
            [substituted(end, {self._turn: Int(turn)}) for turn in (0, 1)] for end in ends
        )
        return least(*stops) - greatest(*starts)

    def _folded(self, rest: Int) -> Int | None:
        """For `i // n` and `i % n`, the most turns that have different values."""
        atom = rest.terms[0][0]
        if len(rest.terms) > 1 or atom.name not in ("floor_divide", "modulo"):
            return None
        dividend, divisor = map(self.index, atom.operands)
        if dividend.sources or divisor.varies or divisor.sources:
            return None
        if atom.name == "modulo":
            return greatest(atom.operands[1], -atom.operands[1])
        return Int(2) if (atom.operands[1].known or 0) >= 2 * abs(dividend.factor) else None


def _is_window(a: Index, b: Index) -> bool:
    """Whether both are the turn's multiple and an offset, which is a constant or a counter."""
    return bool(a.factor) and not (a.sources | b.sources) - {Source.INNER, Source.SHARED}


def _are_apart(a: Index, b: Index) -> bool:
    """For indices that differ only in their rest."""
    if not a.factor:
        return a.rest.high < b.rest.low or b.rest.high < a.rest.low
    if (gap := (a.rest - b.rest).known) is not None and not a.sources | b.sources:
        return gap == 0 or gap % a.factor != 0
    return max(a.rest.high, b.rest.high) - min(a.rest.low, b.rest.low) < abs(a.factor)
