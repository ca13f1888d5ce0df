"""Resolves a function's local names to variables.

A kernel's variable has one type, but Python can bind a name to anything. So the assignments to a
name make one variable only if some use can see more than one of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Origin:
    """What a name may hold at some point: one assignment's value, or that of any of `sources`."""

    sources: list["Origin"] = field(default_factory=list)
    merged_into: "Origin | None" = None
    # How deep the loop is whose rounds start with it, if it is such.
    loop_depth: int | None = None

    def root(self) -> "Origin":
        origin = self
        while origin.merged_into:
            origin.merged_into = origin.merged_into.merged_into or origin.merged_into
            origin = origin.merged_into
        return origin


def _reach(starts: Iterable[Origin], onward: Callable[[Origin], Iterable[Origin]]) -> set[Origin]:
    """`starts`, and all that any number of steps `onward` lead to."""
    seen = set(starts)
    pending = list(seen)
    while pending:
        new = set(onward(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


UNASSIGNED = Origin()
# `None` where no path leads.
Bindings = dict[str, Origin] | None


@dataclass(eq=False)
class Mention:
    """An assignment or a use. The native module reads `variable` and `first`."""

    name: str
    origin: Origin
    assigns: bool
    blocks: tuple[object, ...]
    variable: int = 0
    first: bool = False


@dataclass
class Variable:
    """The native module reads all of these."""

    name: str
    reassigned: bool
    hoisted: bool
    checked: bool
    carried: int | None


class Variables:
    """Follows the translator through a function, in the order of execution."""

    def __init__(self) -> None:
        self.bindings: Bindings = {}
        self._blocks: tuple[object, ...] = ()
        self._mentions: list[Mention] = []
        # What each assignment's name held before it.
        self._replaced: list[tuple[str, Origin]] = []

    def _mention(self, name: str, origin: Origin, *, assigns: bool) -> Mention:
        self._mentions.append(Mention(name, origin, assigns, self._blocks))
        return self._mentions[-1]

    def assign(self, name: str) -> Mention:
        origin = Origin()
        if self.bindings is not None:
            self._replaced.append((name, self.bindings.get(name, UNASSIGNED)))
            self.bindings[name] = origin
        return self._mention(name, origin, assigns=True)

    def use(self, name: str) -> Mention:
        return self._mention(name, (self.bindings or {}).get(name, UNASSIGNED), assigns=False)

    def unnamed(self, purpose: str) -> Mention:
        """The one assignment to a variable of the translator's own."""
        return self._mention(purpose, Origin(), assigns=True)

    def again(self, unnamed: Mention) -> Mention:
        """A use of such a variable."""
        return self._mention(unnamed.name, unnamed.origin, assigns=False)

    @contextmanager
    def block(self) -> Iterator[None]:
        """The statements of a branch or a loop. They leave the earlier `bindings` as they were."""
        self.bindings = None if self.bindings is None else self.bindings.copy()
        outer, self._blocks = self._blocks, (*self._blocks, object())
        yield
        self._blocks = outer

    @contextmanager
    def apart(self) -> Iterator[None]:
        """An assignment inside an expression, where no variable can start."""
        outer, self._blocks = self._blocks, (*self._blocks, object())
        yield
        self._blocks = outer

    @contextmanager
    def optional(self) -> Iterator[None]:
        """An operand that may not be computed."""
        start = len(self._replaced)
        yield
        for name, earlier in dict(reversed(self._replaced[start:])).items():
            if self.bindings is not None and self.bindings[name] is not earlier:
                self.bindings[name] = Origin([self.bindings[name], earlier])

    def join(self, *paths: Bindings) -> None:
        """Go on from any of `paths`."""
        live = [path for path in paths if path is not None]
        if not live:
            self.bindings = None
            return
        self.bindings = live[0].copy()
        for name in {name for path in live[1:] for name, _ in path.items() ^ live[0].items()}:
            self.bindings[name] = Origin(list({path.get(name, UNASSIGNED) for path in live}))

    def open_loop(self, names: Iterable[str], depth: int) -> dict[str, Origin]:
        """Start a loop that assigns to `names`, and return what `close_loop` needs."""
        before = self.bindings or {}
        head = {name: Origin([before.get(name, UNASSIGNED)], None, depth) for name in names}
        self.bindings = before | head
        return head

    def close_loop(self, head: dict[str, Origin], *repeats: Bindings) -> None:
        """Add the paths that lead back to a loop's start."""
        for name, origin in head.items():
            origin.sources += [path[name] for path in repeats if path is not None]

    def resolve(self) -> list[Variable]:
        """Number the mentions, and describe the variable of each number."""
        seen = _reach((mention.origin for mention in self._mentions), lambda o: o.sources)
        users: dict[Origin, list[Origin]] = defaultdict(list)
        for origin in seen:
            for source in origin.sources:
                users[source].append(origin)
        assignments = (o for o in seen if not o.sources and o is not UNASSIGNED)
        valued = _reach(assignments, users.__getitem__)
        unsure = _reach([UNASSIGNED], users.__getitem__)
        for origin in valued:
            for source in valued.intersection(origin.sources):
                if source.root() is not origin.root():
                    source.root().merged_into = origin.root()

        groups: dict[Origin, list[Mention]] = {}
        for mention in self._mentions:
            root = mention.origin.root() if mention.origin in valued else Origin()
            groups.setdefault(root, []).append(mention)
        carried: dict[Origin, int] = {}
        for origin in valued:
            if depth := origin.loop_depth:
                carried[origin.root()] = min(depth, carried.get(origin.root(), depth))
        variables = []
        for number, (root, group) in enumerate(groups.items()):
            first, depth = group[0], len(group[0].blocks)
            for mention in group:
                mention.variable, mention.first = number, mention is first
            is_enclosed = first.assigns and all(m.blocks[:depth] == first.blocks for m in group)
            reassigned = sum(mention.assigns for mention in group) > 1
            checked = any(mention.origin in unsure for mention in group)
            variables.append(
                Variable(first.name, reassigned, not is_enclosed, checked, carried.get(root))
            )
        return variables
