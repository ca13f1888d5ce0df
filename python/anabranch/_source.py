"""Finds a function's syntax."""

import ast
import linecache
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from ._errors import ArgumentError, CompileError, remember_source

Definition = ast.FunctionDef | ast.Lambda


class Source:
    """A function, and its file as that was when it was decorated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"expected a function written in Python, not {function!r}")
        self.function = function
        self.file = function.__code__.co_filename
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, function.__globals__)
        if not self._lines and self.file == "<string>" and sys.argv[:1] == ["-c"]:
            self._lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)

    def syntax(self) -> Definition:
        """The function's own tree, whose lines are those of its file."""
        code = self.function.__code__
        remember_source(self.file, self._lines)
        found = _definitions("".join(self._lines)).get((code.co_name, code.co_firstlineno), [])
        if len(found) > 1:
            found = [one for one in found if _has_code(one, code)]
        if len(found) != 1:
            raise CompileError(
                f"{self.file}:{code.co_firstlineno}: the source of `{code.co_name}` cannot be "
                "found: define it with `def` in a file or in a notebook"
            )
        return found[0]


@lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    """By the name and the first line that their code objects have."""
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        module = ast.parse(text)
    except SyntaxError:
        return found
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno] + [decorator.lineno for decorator in node.decorator_list])
            found.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _has_code(definition: Definition, code: CodeType) -> bool:
    """Tells apart the lambdas of one line, from Python 3.11 on."""
    body = definition.body
    if sys.version_info < (3, 11) or isinstance(body, list):
        return False
    columns = [(start, end) for _, _, start, end in code.co_positions() if end]
    return any(body.col_offset <= (s or 0) and e <= (body.end_col_offset or 0) for s, e in columns)
