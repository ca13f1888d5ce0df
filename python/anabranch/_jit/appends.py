"""`items.append(x)` in a compiled loop, which writes a log that Python then reads."""

import ast
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._shared_memory import bytes_at
from .code import INT, STATE, WORD, format_of
from .expressions import Expressions
from .forms import Maker, Objects, filled, form_of
from .integers import Int, compared, written
from .syntax import Names
from .values import Thing, Unsupported, Value

_MOST_WORDS = 1 << 27
# The words of the state that say where the log is, and how long.
_ADDRESS, _LENGTH = 2, 3


@dataclass
class Entry:
    """One place that appends. Its words in the log start with its own number."""

    input: int
    layout: struct.Struct
    make: Maker


def only_appended(loop: ast.stmt) -> Names:
    """The names that it uses for nothing else."""
    appended = set()
    for node in ast.walk(loop):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append"), [_], [])):
                appended.add(name)
    others = {
        node.id for node in ast.walk(loop) if isinstance(node, ast.Name) and node not in appended
    }
    return frozenset(name.id for name in appended) - others


def replay(entries: Sequence[Entry], objects: Objects, state: bytes) -> None:
    address, length = struct.unpack_from("2q", state, 8 * _ADDRESS)
    log, at = bytes_at(8 * address, 8 * length, None).data if length else b"", 0
    numbers = memoryview(log).cast("q")
    while at < length:
        entry = entries[numbers[at]]
        objects.inputs[entry.input].append(
            entry.make(objects, entry.layout.unpack_from(log, 8 * at))
        )
        at += entry.layout.size // 8


class Appends(Expressions):
    """The part of the translator that writes the log."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.entries: list[Entry] = []

    def append(self, items: Value, value: Value) -> None:
        self.in_order("it appends to a list")
        form = form_of(value := self.kept(value))
        if any(form.memories()):
            raise Unsupported("it appends an array to a list")
        assert isinstance(items, Thing) and items.input is not None
        leaves = [
            self.constant(INT, len(self.entries)),
            *filled(self, form, form.flatten(self, value)),
        ]
        words = [word for leaf in leaves for word in self.words(leaf)]
        layout = struct.Struct("q" + "".join(map(format_of, form.leaves)))
        self.entries.append(Entry(items.input, layout, form.maker(1)))
        log = self.lasting(WORD, _MOST_WORDS)
        length = Int.of(
            self.cast(self.fresh(WORD, "load", STATE, [self.constant(INT, _LENGTH).id]), INT),
            0,
            _MOST_WORDS,
        )
        self.hand_over_unless(
            compared(self, "less_equal", length + len(words), _MOST_WORDS),
            "it has appended very many items",
        )
        for at, word in enumerate(words):
            self.store(log, [length + at], word)
        self.store_words(
            STATE, [], _ADDRESS, [written(self, log.start[0]), written(self, length + len(words))]
        )
