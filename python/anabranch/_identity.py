"""A hash of a Python variant's code, so that an edited one does not keep its timings."""

import hashlib
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ._bytecode import fingerprint, with_nested

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (bool, int, float, complex, str)


class Identity:
    """Covers the program's own functions that the variant names, and the numbers bound into it.

    Global numbers are left out, since one such as a start time would differ in every run.
    """

    def __init__(self, body: Callable[..., Any]) -> None:
        self._bindings: list[tuple[dict[str, Any], str, Any]] = []
        self._codes: list[tuple[FunctionType, CodeType]] = []
        self._cells: list[tuple[CellType, Any]] = []
        self._digest = hashlib.sha256()
        seen: dict[int, Any] = {}
        pending = [body]
        while pending:
            item = pending.pop()
            if isinstance(item, _PLAIN):
                self._digest.update(f"{hex(item) if isinstance(item, int) else item!r},".encode())
            elif id(item) not in seen:
                seen[id(item)] = item
                pending += self._parts(item)
        self.code = int.from_bytes(self._digest.digest()[:8], "little")

    def is_current(self) -> bool:
        """Whether no function that it covers has been defined anew, or reloaded in place."""
        return (
            all(names.get(name) is value for names, name, value in self._bindings)
            and all(function.__code__ is code for function, code in self._codes)
            and all(_contents(cell) is value for cell, value in self._cells)
        )

    def _parts(self, item: Any) -> Iterator[Any]:
        if isinstance(item, FunctionType):
            yield from self._function(item)
        elif isinstance(item, MethodType):
            yield from (item.__func__, type(item.__self__))
        elif isinstance(item, partial):
            yield from (item.func, *item.args, *item.keywords.values())
        elif isinstance(item, type):
            yield from (member for member in vars(item).values() if _is_function(member))
            yield from item.__bases__
        elif callable(item):
            yield str(getattr(item, "__name__", ""))
            yield getattr(item, "__wrapped__", type(item))

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        self._digest.update(fingerprint(code))
        self._codes.append((function, code))
        yield from function.__defaults__ or ()
        yield from (function.__kwdefaults__ or {}).values()
        for cell in function.__closure__ or ():
            yield (value := _contents(cell))
            if callable(value):
                self._cells.append((cell, value))
        if code.co_filename.startswith(_INSTALLED):
            return
        names = sorted({name for inner in with_nested(code) for name in inner.co_names})
        namespaces = [function.__globals__]
        for namespace in namespaces:
            for name in names:
                value = namespace.get(name)
                if isinstance(value, ModuleType):
                    is_new = all(vars(value) is not known for known in namespaces)
                    if is_new and _is_the_programs(value):
                        namespaces.append(vars(value))
                elif callable(value):
                    self._bindings.append((namespace, name, value))
                    yield value


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _is_function(member: object) -> bool:
    return isinstance(member, FunctionType | staticmethod)


def _is_the_programs(module: ModuleType) -> bool:
    return not (vars(module).get("__file__") or _INSTALLED[0]).startswith(_INSTALLED)
