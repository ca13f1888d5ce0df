"""One loop of a decorated function: it decides for each kind of call whether to compile it."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from numpy.lib.array_utils import byte_bounds

from .. import _native
from .._errors import CompileError
from .._lazy import lent
from .appends import only_appended
from .frames import Frame
from .inputs import Lessons
from .iteration import HasParallelLoop
from .outcomes import Outcome
from .parallel import Translator
from .stops import End, Place
from .syntax import AnyLoop, Names, Syntax, bound_in
from .values import UNBOUND, Restart, Thing, Unsupported

_MOST_ATTEMPTS = 64
_MERGED_COST = 1.5
"""How much slower a loop is if it swaps its arrays, so that their places are no constants."""

everywhere: WeakSet["Loop"] = WeakSet()


@dataclass(frozen=True)
class Options:
    is_fast: bool = False
    is_parallel: bool = True


class Loop(_native.Loop):
    """It is called with the globals and the variables that have these `names`."""

    def __init__(self, syntax: Syntax, node: AnyLoop, visible: Names, options: Options) -> None:
        self.place, self._node, self._options = Place(syntax, node), node, options
        self._assigned = bound_in(node)
        self.names, self.outputs = syntax.crossing(node, visible)
        self._seen: dict[Any, Any] = {}
        everywhere.add(self)

    def translate(self, arguments: Sequence[Any]) -> _native.LoopVersion:
        lessons = Lessons()
        for _ in range(_MOST_ATTEMPTS):
            t = Translator(self.place.syntax.name, arguments, self._seen, lessons)
            try:
                return self._attempt(t)
            except Restart:
                continue
            except HasParallelLoop:
                return _native.LoopVersion(
                    t.tests(0),
                    Outcome(self.place, "run by Python, which launches the parallel loop in it"),
                    is_chosen=True,
                )
            except Unsupported as why:
                return self._refusal(t, str(why))
            except RecursionError:
                break
            except Exception as error:
                # NumPy may refuse a constant of a statement that Python never comes to.
                return self._refusal(t, f"translating it has raised {error!r}")
        return self._refusal(t, "it is too involved")

    def _refusal(
        self, t: Translator, why: str, is_for_overlap: bool = False
    ) -> _native.LoopVersion:
        if (places := t.places()) and places[-1].node is not self._node:
            syntax, node = places[-1]
            why += (
                f" (line {node.lineno})"
                if syntax.file == self.place.syntax.file
                else f" ({places[-1]})"
            )
        outcome = Outcome(self.place, f"left in Python because {why}", why)
        return _native.LoopVersion(t.tests(0), outcome, is_for_overlap=is_for_overlap)

    def _attempt(self, t: Translator) -> _native.LoopVersion:
        syntax, node = self.place.syntax, self._node
        t.is_fast, t.takes_prange, t.assigned = (
            self._options.is_fast,
            self._options.is_parallel,
            self._assigned,
        )
        appended = [at for at, name in enumerate(self.names, 1) if name in only_appended(node)]
        flags = [at for at, name in enumerate(self.names, 1) if name in _flags(node)]
        given = t.arguments(1 + len(self.names), appended, flags)[1:]
        variables = dict.fromkeys(self.outputs, Thing(UNBOUND)) | dict(
            zip(self.names, given, strict=True)
        )
        t.frames.append(Frame(syntax, None, variables, ("made",), node, node))
        if needed := self._assigned & syntax.needed_after_error(node):
            raise Unsupported(f"`{min(needed)}` may be needed after an exception")
        t.lift(node, self.outputs)
        t.frame.node = node
        if t.entries and any(
            type(one.object) is list for at, one in enumerate(t.inputs) if at not in t.lists
        ):
            raise Unsupported("it appends to a list, and reads one that may be the same")
        merges_inputs = any(
            len(memory.inputs) > 1 and memory.key not in t.lessons.overlapping
            for memory in t.memories()
        )
        if not t.is_parallel and t.cost.in_python < t.cost.compiled * (
            _MERGED_COST if merges_inputs else 1
        ):
            verdict = (
                "launched as arrays"
                if t.has_statements
                else "run by Python, which calls the loops in it"
            )
            return _native.LoopVersion(t.tests(-1), Outcome(self.place, verdict), is_chosen=True)
        if why := _unite_overlapping(t):
            return self._refusal(t, why, is_for_overlap=True)
        try:
            code = _native.LoopCode(t.program)
        except CompileError as error:
            return self._refusal(t, str(error))
        verdict = (
            "parallel"
            if t.is_parallel
            else f"compiled, but not parallel because {t.lessons.serial}"
            if t.lessons.serial
            else "compiled"
        )
        outcome = Outcome(
            self.place, verdict, "", [*t.loops][1:], t.sites, self.names, self.outputs, t.partials
        )
        outcome.is_repeatable = not any(memory.stores and memory.loads for memory in t.memories())
        outcome.is_repeatable &= not t.entries
        outcome.entries, outcome.streams = t.entries, [*t.streams]
        results = [site.outputs() if type(site) is End else None for site in t.sites]
        return _native.LoopVersion(
            t.tests(t.is_sized or merges_inputs),
            outcome,
            (code, t.sources_of_parameters()),
            [] if t.entries or t.streams else results,
        )


def _flags(loop: AnyLoop) -> Names:
    """The names that it tests for truth or against a constant, and does not assign to."""
    tests = (node.test for node in ast.walk(loop) if isinstance(node, ast.If | ast.IfExp))
    pending, found = list(tests), set()
    while pending:
        match pending.pop():
            case ast.Name(name) | ast.Compare(ast.Name(name), _, [ast.Constant()]):
                found.add(name)
            case ast.BoolOp(_, operands):
                pending += operands
            case ast.UnaryOp(ast.Not(), operand):
                pending.append(operand)
    return frozenset(found) - bound_in(loop)


def _unite_overlapping(t: Translator) -> str | None:
    """Starts again if arrays that overlap are not yet one memory. Says why if they cannot be."""
    arrays = [
        (one, lent(one.object, "a loop is being compiled"))
        for one in t.inputs
        if one.test[0] == "array"
    ]
    for one, array in arrays:
        if one.test[-1].is_flat and array.ctypes.data % array.itemsize:
            return "an array is not aligned"
    for (a, x), (b, y) in itertools.product(arrays, repeat=2):
        (low, high), (other_low, other_high) = byte_bounds(x), byte_bounds(y)
        overlaps = (
            _native.jit_repeats(x.shape, x.strides)
            if a is b
            else max(low, other_low) < min(high, other_high) and x.size and y.size
        )
        memory = a.test[-1]
        if (
            memory.stores
            and overlaps
            and not (memory is b.test[-1] and memory.key in t.lessons.overlapping)
        ):
            if x.dtype != y.dtype:
                return "arrays of different dtypes overlap"
            t.lessons.overlapping.add(t.lessons.unite(a.key, b.key))
            raise Restart
    return None
