"""`print` in kernels. Items add their lines to a log, which is shown when the kernel has ended.

The log is an array of 64-bit words. The first counts the words that have been claimed, and the
second the lines that did not fit. A line is its number of words, its item, and a tuple of a format
and its operands. Each value starts with a word whose low byte tells its kind, and whose other bytes
hold the size of a number, the length of a tuple or the number of a string.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _intrinsics
from ._errors import KernelError
from ._nodes import texts

_WORDS = 1 << 18
_FIRST = 2


def new_log() -> NDArray[np.int64]:
    return np.zeros(_WORDS, np.int64)


def add_line(log: Any, words: Any) -> None:
    """In the kernel language."""
    start = _FIRST + _intrinsics.atomic.add(log, 0, len(words) + 2)
    if start + len(words) + 2 <= len(log):
        row = _intrinsics.global_id(0) * _intrinsics.global_size(1) + _intrinsics.global_id(1)
        log[start] = len(words)
        log[start + 1] = row * _intrinsics.global_size(2) + _intrinsics.global_id(2)
        log[start + 2 : start + 2 + len(words)] = words
    else:
        _intrinsics.atomic.add(log, 1, 1)


def show(log: NDArray[np.int64]) -> None:
    """Write each item's lines, in the order of the items."""
    words, lines, at = log[: _FIRST + int(log[0])].tolist(), [], _FIRST
    while at < len(words) and words[at]:
        end = at + 2 + words[at]
        lines.append((words[at + 1], at, words[at + 2 : end]))
        at = end
    for _, _, line in sorted(lines):
        # Another item's fault may have stopped this one halfway.
        if line[0]:
            sys.stdout.write(_formatted(*_value(iter(line), depth=0)))
    if dropped := int(log[1]):
        sys.stdout.write(f"[{dropped} more lines were printed, and did not fit the log]\n")


def _formatted(text: str, *operands: Any) -> str:
    try:
        return text.format(*operands)
    except (TypeError, ValueError) as error:
        raise KernelError(f"a kernel cannot print {operands} as {text!r}: {error}") from None


def _value(words: Iterator[int], depth: int) -> Any:
    detail, tag = divmod(next(words), 256)
    match kind := chr(tag):
        case "S":
            return texts[detail]
        case "T":
            return tuple(_value(words, depth + 1) for _ in range(detail))
        case "b":
            return bool(next(words))
        case "i" | "u":
            return next(words) % 2**64 if kind == "u" else next(words)
        case "f" | "c":
            parts = np.array([next(words) for _ in range(1 + (kind == "c"))], np.int64)
            number = parts.view(float if kind == "f" else complex).astype(f"{kind}{detail}")[0]
            # In a tuple, NumPy's numbers would show their types.
            return number if depth == 1 else type(number.item())(str(number))
    return None
