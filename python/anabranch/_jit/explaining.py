"""Says what one call has done with each loop."""

import ast
from collections.abc import Callable
from types import FunctionType

from .loops import everywhere
from .stops import Place
from .syntax import syntax_of
from .twins import Twin


def explanation(function: FunctionType, twin: Twin, call: Callable[[], object]) -> str:
    if not twin.code:
        return f"`{function.__name__}` runs as plain Python, because {twin.why}"
    before = {version: version.runs for loop in everywhere for version in loop.versions}
    for version in before:
        version.outcome.takeover = ""
    strict = {loop: loop.strict_calls for loop in everywhere}
    call()
    verdicts: dict[Place, list[str]] = {loop.place: [] for loop in twin.loops}
    syntax = syntax_of(function)
    for node in ast.walk(syntax.definition):
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            verdicts[Place(syntax, node)] = ["left in Python because it is a comprehension"]
    for loop in list(everywhere):
        if loop.strict_calls > strict.get(loop, 0):
            verdicts[loop.place] = ["left in Python because `np.errstate` asks for errors"]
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
    if isinstance(loop, ast.While):
        return f"while {ast.unparse(loop.test)}"
    return ast.unparse(loop)
