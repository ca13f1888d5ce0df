"""Finds a function's syntax, in a text that compiles to the function's own code."""

import ast
import linecache
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from . import _texts
from ._bytecode import fingerprint, with_nested
from ._errors import ArgumentError, CompileError, remember_source

Definition = ast.FunctionDef | ast.Lambda

received: WeakKeyDictionary[FunctionType, list[str]] = WeakKeyDictionary()
"""The lines that came with a function from another process."""

_IMPORTED_AT = time.time()


class _Found(NamedTuple):
    lines: list[str]
    definition: Definition


class Source:
    """A function, and the texts that may have defined it, as they were when it was decorated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"expected a function written in Python, not {function!r}")
        self.function = function
        self.file = function.__code__.co_filename
        # After an edit on disk, what was read before may be the function's.
        self._earlier = linecache.getlines(self.file, function.__globals__)
        linecache.checkcache(self.file)
        self._lines = received.get(function) or linecache.getlines(self.file, function.__globals__)
        is_nameless = not self._lines or self.file == "<string>"
        self._held = list(filter(self._may_hold, _texts.on_the_stack())) if is_nameless else []

    def syntax(self) -> Definition:
        """The function's own tree, whose lines are those of its file."""
        remember_source(self.file, self.lines())
        return self._found.definition

    def lines(self) -> list[str]:
        """The whole text that defines it."""
        return self._found.lines

    @cached_property
    def _found(self) -> _Found:
        code = self.function.__code__
        for lines in self._candidates():
            text = "".join(lines)
            if definition := next(_with_same_code(text, code), None):
                return _Found(lines, definition)
        if self._may_be_rewritten() and (definition := _at_line_of("".join(self._lines), code)):
            return _Found(self._lines, definition)
        if self._lines and os.path.isfile(self.file):
            why = "has changed on disk since it was imported: reload its module, or start again"
        else:
            why = "cannot be found: define it with `def` in a file or in a notebook, or keep the "
            why += "text in a variable while `exec` runs it"
        place = f"{self.file}:{code.co_firstlineno}"
        raise CompileError(f"{place}: the source of `{code.co_name}` {why}")

    def _candidates(self) -> Iterator[list[str]]:
        yield from (self._lines, self._earlier)
        for texts in self._held, filter(self._may_hold, _texts.typed_earlier(self.function)):
            yield from (textwrap.dedent(text).splitlines(keepends=True) for text in texts)

    def _may_hold(self, text: str) -> bool:
        name = self.function.__code__.co_name
        return "lambda" in text if name == "<lambda>" else name in text and "def" in text

    def _may_be_rewritten(self) -> bool:
        """Whether other code than the text's is no sign of an edit. pytest rewrites `assert`."""
        if self.function in received or not os.path.isfile(self.file):
            return self.file != "<string>"
        is_plain = type(self.function.__globals__.get("__loader__")) is SourceFileLoader
        return not is_plain and os.path.getctime(self.file) < _IMPORTED_AT


def _with_same_code(text: str, code: CodeType) -> Iterator[Definition]:
    """The definitions in `text` that compile to `code`, the nearest to its line first."""
    wanted = fingerprint(code)
    # A prompt compiles each statement alone, and a call through an imported name then differs.
    for one_by_one in False, True:
        twins = _compiled(text, one_by_one).get(code.co_name, [])
        for twin in sorted(twins, key=lambda twin: abs(twin.co_firstlineno - code.co_firstlineno)):
            if fingerprint(twin) == wanted and (definition := _at_line_of(text, twin)):
                yield definition


@lru_cache(maxsize=8)
def _compiled(text: str, one_by_one: bool) -> dict[str, list[CodeType]]:
    """The code of each function, by its name."""
    found: dict[str, list[CodeType]] = {}
    pieces = [ast.Module([one], []) for one in _parsed(text).body] if one_by_one else [text]
    for piece in pieces:
        with suppress(SyntaxError, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for code in with_nested(compile(piece, "", "exec", dont_inherit=True)):
                found.setdefault(code.co_name, []).append(code)
    return found


@lru_cache(maxsize=8)
def _parsed(text: str) -> ast.Module:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return ast.Module([], [])


def _at_line_of(text: str, code: CodeType) -> Definition | None:
    found = _definitions(text).get((code.co_name, code.co_firstlineno), [])
    if len(found) > 1:
        # Of lambdas that are nested, the outer ones have the code too.
        found = [one for one in found if _has_code(one, code)]
        found = [one for one in found if len({*ast.walk(one)} & {*found}) == 1]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    """By the name and the first line that their code objects have."""
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(_parsed(text)):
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
