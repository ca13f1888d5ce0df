"""What a kernel knows before it runs, and how its next launch finds that some of it has changed.

Every step from a name to a constant is recorded, and `language/watched.rs` takes the steps again at
each launch. A *plain* value, such as a number, cannot change: it is compared with the one before,
and what follows from it needs no step. Any other object is put in a cell for later steps to read,
so only what the kernel uses of it counts.
"""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from . import _builtins, _intrinsics, _native
from ._lazy import numpys_own
from ._limits import MOST_PARTS, Bulk
from ._types import NumberType

_LIBRARIES = ("math", "cmath", "numpy", "anabranch")
_NUMBERS = (int, float, complex, np.number, np.bool)
_PLAIN = (*_NUMBERS, str, bytes, range, type(None), type(Ellipsis), np.dtype, NumberType)

# A reader, what it is given, and the result. The reader is a namespace and is given a name, or it
# is a function or an attribute's name and is given cells. The result is a cell to fill, or a tuple
# of the value to expect, or `None` for a name that must stay unbound.
Step = tuple[Any, Any, list[Any] | tuple[Any] | None]


@dataclass(frozen=True)
class Constant:
    """A Python object that is known before the kernel runs."""

    value: Any
    # Holds the object that the latest launch found, unless it is plain.
    cell: list[Any] | None = field(default=None, compare=False)
    is_length: bool = field(default=False, compare=False)


class Callee:
    """A function that kernels can call."""

    __wrapped__: Callable[..., Any]

    def _translate(self, session: "Session") -> _native.Function:
        raise NotImplementedError


@dataclass
class Session:
    """What the translations of a kernel and of the functions that it calls share."""

    watched: dict[Hashable, Step] = field(default_factory=dict)
    # `None` while a function is being translated.
    functions: dict[Any, _native.Function | None] = field(default_factory=dict)
    bulks: dict[_native.Function, Bulk] = field(default_factory=dict)
    # Constants are spelt out at each use, so they can outgrow the source.
    constant_elements: int = 0
    # The names of the numbers and arrays that the kernel takes, its hidden arguments last.
    parameters: list[str] = field(default_factory=list)
    # For each hidden argument: a name, what gives it, its structure and its first position. Only a
    # kernel can have any.
    hidden: dict[Any, tuple[str, Callable[[], Any], Any, int]] | None = None
    # Whether the constants are read once and for all.
    is_frozen: bool = False
    # Whether dividing any number by zero raises, as in Python.
    checks_divisors: bool = False
    # Whether some index is `()` or `...`, as that of an array with no axes is.
    indexes_no_axes: bool = False
    # A function of the package is translated once for all kernels, unless it adds to this.
    uses_of_the_program: int = 0
    _results: dict[Hashable, Constant] = field(default_factory=dict)

    def look_up(self, function: FunctionType, name: str) -> Constant | None:
        """The global or the built-in of this name, if there is one."""
        builtins = getattr(function, "__builtins__")  # noqa: B009
        for namespace in function.__globals__, builtins:
            key, value = (id(namespace), name), namespace.get(name)
            if name not in namespace:
                self.watched[key] = namespace, name, None
            elif namespace is builtins and _is_of_a_library(value):
                return Constant(value)
            else:
                return self._results.get(key) or self._record(key, namespace, name, value)
        return None

    def root(self, holder: Any) -> Constant:
        """An object that belongs to a function for good, but whose contents may change."""
        return self._results.setdefault(id(holder), Constant(holder, [holder]))

    def apply(self, reader: Callable[..., Any] | str, operands: Sequence[Constant]) -> Constant:
        """What a function gives for `operands`, or the attribute of this name of the only one."""
        key = reader, *(id(one.cell or one.value) for one in operands)
        if known := self._results.get(key):
            return known
        values = [one.value for one in operands]
        value = getattr(values[0], reader) if isinstance(reader, str) else reader(*values)
        if not any(one.cell for one in operands):
            return Constant(numpys_own(value))
        cells = tuple(one.cell or [one.value] for one in operands)
        return self._record(key, reader, cells, value)

    def pin(self, constant: Constant) -> None:
        """Make the translation depend on which object this is, and not only on its contents."""
        if constant.cell:
            self.watched[_same, id(constant.cell)] = _same, (constant.cell,), (constant.value,)

    def _record(self, key: Hashable, reader: Any, given: Any, value: Any) -> Constant:
        meant = numpys_own(value)
        is_fixed = meant is not value or _is_plain(value)
        made = self._results[key] = Constant(meant, None if is_fixed else [value])
        # The translation depends on which function or class it is, and not only on its contents.
        is_compared = not made.cell or isinstance(value, Callee | type | FunctionType)
        self.watched[key] = reader, given, (value,) if is_compared else made.cell
        return made

    def is_current(self) -> bool:
        """Whether every constant still has its value."""
        return _native.are_unchanged(tuple(self.watched.values()))


def _same(value: Any) -> Any:
    return value


def _is_plain(whole: Any) -> bool:
    """A very large tuple counts as not plain, which only costs steps."""
    pending = [whole]
    for _ in range(2 * MOST_PARTS):
        value = pending.pop()
        if type(value) is tuple and len(value) <= MOST_PARTS:
            pending += value
        elif not (isinstance(value, _PLAIN) or _is_of_a_library(value)):
            return False
        if not pending:
            return True
    return False


def _is_of_a_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _LIBRARIES
    if inspect.isclass(value):
        return value is _intrinsics.atomic or value.__module__ in ("builtins", "numpy")
    is_function = isinstance(value, BuiltinFunctionType | FunctionType | np.ufunc | type(np.real))
    return is_function and value in _builtins.FUNCTIONS
