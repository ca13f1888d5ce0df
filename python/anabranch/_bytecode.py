"""What can be told of a function from its compiled code."""

import dis
import itertools
import marshal
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

_MAY_WRITE = ("CALL", "DELETE", "INPLACE", "STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_S")


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of every function and class that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def fingerprint(code: CodeType) -> bytes:
    """Equal for code that does the same with the same names, in whichever file and on any line."""
    constants = list(map(_comparable, code.co_consts))
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount
    # Later versions of the format also record which objects are shared.
    return marshal.dumps((code.co_code, constants, names), 2)


def _comparable(constant: Any) -> Any:
    if isinstance(constant, frozenset):
        # Its order differs between runs.
        return sorted(map(repr, constant))
    if isinstance(constant, tuple):
        return tuple(map(_comparable, constant))
    if isinstance(constant, slice):
        # Python 3.14 has them as constants, which this version of the format cannot hold.
        return [repr(constant)]
    return fingerprint(constant) if isinstance(constant, CodeType) else constant


@lru_cache(maxsize=256)
def may_write(code: CodeType) -> bool:
    """Whether it calls anything, or changes anything but its own variables."""
    return any(
        step.opname.startswith(_MAY_WRITE) or (step.opname == "BINARY_OP" and "=" in step.argrepr)
        for step in dis.get_instructions(code)
    )


@lru_cache(maxsize=256)
def rebound_in_vain(code: CodeType) -> tuple[int, ...]:
    """The positions of the parameters whose last mention is like `a = a * 2`."""
    steps, is_in_vain = list(dis.get_instructions(code)), {}
    for before, step in itertools.pairwise(steps):
        if "FAST" in step.opname:
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            is_new = before.opname.startswith("BINARY") and not (
                before.opname.endswith(("SUBSCR", "SLICE")) or before.argrepr.endswith(("=", "]"))
            )
            is_in_vain[names[0]] = is_new and step.opname.startswith("STORE")
            is_in_vain |= dict.fromkeys(names[1:], False)
    parameters = enumerate(code.co_varnames[: code.co_argcount])
    return tuple(position for position, name in parameters if is_in_vain.get(name))
