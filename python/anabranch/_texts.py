"""The places where the source of a function that has no file can be had.

Any of these texts may be another function's, so `_source` compiles each and compares.
"""

import ast
import inspect
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, FunctionType
from typing import Any

_compiled: deque[str | bytes] = deque(maxlen=4096)


def keep_compiled_texts() -> None:
    """From now on, keep what `exec` and `eval` are given. It costs a call for each audit event."""

    def keep(event: str, details: tuple[Any, ...]) -> None:
        if event == "compile" and details[1] == "<string>" and isinstance(details[0], str | bytes):
            _compiled.append(details[0])

    sys.addaudithook(keep)


def on_the_stack() -> Iterator[str]:
    """Whatever is running the text still holds it, be that `%%time`, a console or `exec`."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        held = (*frame.f_locals.values(), *frame.f_code.co_consts)
        yield from (value for value in held if isinstance(value, str))


def typed_earlier(function: FunctionType) -> Iterator[str]:
    """What the interpreter was given to run, the latest first."""
    with suppress(OSError):
        # Python 3.13 and later keep what was typed at the prompt.
        yield "".join(inspect.findsource(function.__code__)[0])
    if sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]
    for text in reversed(_compiled.copy()):
        yield text if isinstance(text, str) else text.decode(errors="replace")
    # IPython makes a magic's cell into a string.
    for cell in reversed(function.__globals__.get("_ih", [])):
        with suppress(SyntaxError):
            values = (getattr(node, "value", None) for node in ast.walk(ast.parse(cell)))
            yield from (value for value in values if isinstance(value, str))
    if function.__code__.co_filename == "<stdin>":
        if readline := sys.modules.get("readline"):
            numbers = range(1, readline.get_current_history_length() + 1)
            history = "\n".join(readline.get_history_item(number) or "" for number in numbers)
            yield from reversed(re.split(r"\n(?=[^\s)\]#])", history))
        with suppress(OSError, UnicodeError):
            yield os.pread(0, os.fstat(0).st_size, 0).decode()
