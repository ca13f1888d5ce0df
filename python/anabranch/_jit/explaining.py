"""Says what one call has done with each loop."""

import ast
from collections.abc import Callable
from types import FunctionType

from .loops import everywhere
from .stops import Place
from .twins import Twin


def explanation(function: FunctionType, twin: Twin, call: Callable[[], object]) -> str:
    if not twin.code:
        return f"`{function.__name__}` runs as plain Python, because {twin.why}"
    before = {version: version.runs for loop in everywhere for version in loop.versions}
    call()
    verdicts: dict[Place, list[str]] = {loop.place: [] for loop in twin.loops}
    for loop in list(everywhere):
        for outcome in (
            one.outcome for one in reversed(loop.versions) if one.runs > before.get(one, 0)
        ):
            verdicts.setdefault(outcome.place, []).append(outcome.verdict)
            for inner in outcome.inner:
                verdicts.setdefault(inner, []).append(
                    f"compiled, inside the loop of line {outcome.place.node.lineno}"
                )
    own = function.__code__.co_filename
    places = sorted(
        verdicts, key=lambda place: (place.syntax.file != own, place.syntax.file, place.node.lineno)
    )
    said = {place: "; also ".join(dict.fromkeys(verdicts[place])) for place in places}
    lines = [f"{place}: {_head(place.node)}: {said[place] or 'not reached'}" for place in places]
    return "\n".join(lines) or f"`{function.__name__}` has no loop, only statements for lazy arrays"


def _head(loop: ast.AST) -> str:
    if isinstance(loop, ast.For):
        return f"for {ast.unparse(loop.target)} in {ast.unparse(loop.iter)}"
    assert isinstance(loop, ast.While)
    return f"while {ast.unparse(loop.test)}"
