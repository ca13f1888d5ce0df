"""Bounds on a kernel's size. `docs/kernel-language.md` states them."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native

# The native module walks a tree by recursion.
MOST_DEPTH = 400
MOST_NODES = 200_000
MOST_CONSTANT_ELEMENTS = 1024
MOST_PARTS = 4096
_MOST_FOLDED = 1 << 16

TOO_DEEP = "this nests too deeply: give some of its parts names"
TOO_LARGE = "the kernel is too large with its calls and constants inlined: use loops and arguments"


@dataclass
class Bulk:
    """That of a function with its calls inlined."""

    nodes: int = 0
    depth: int = 0
    deepest_line: int = 0


def measure(code: Sequence[Any], callees: Mapping[_native.Function, Bulk]) -> Bulk:
    """Walks the nodes of `code`, with no recursion."""
    bulk, pending = Bulk(), [(node, 1) for node in code]
    while pending:
        (tag, line, *fields), depth = pending.pop()
        bulk.nodes += 1
        if tag == "table":
            bulk.nodes += len(fields[-1])
            continue
        if tag == "compare":
            depth += len(fields[0]) - 1
        callee = callees[fields[0]] if tag in ("call", "function") else Bulk()
        bulk.nodes += callee.nodes
        if depth + callee.depth > bulk.depth:
            bulk.depth, bulk.deepest_line = depth + callee.depth, line
        for field in fields:
            inner = field if type(field) is list else [field]
            pending += [(node, depth + 1) for node in inner if type(node) is tuple]
    return bulk


def is_too_large_to_fold(operator: ast.AST, *operands: Any) -> bool:
    """Whether the result would have so many bits or elements that Python might never finish."""
    match operator, operands:
        case ast.Pow(), (int(base), int(exponent)):
            return abs(base) > 1 and (base.bit_length() - 1) * exponent > _MOST_FOLDED
        case ast.LShift(), (int(value), int(count)):
            return value != 0 and count > _MOST_FOLDED
        case ast.Mult(), (a, b) if isinstance(a, Sequence) or isinstance(b, Sequence):
            whole, count = (a, b) if isinstance(a, Sequence) else (b, a)
            return hasattr(count, "__index__") and len(whole) * int(count) > _MOST_FOLDED
    return False
