"""The part of a function's translator that turns constants into code."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from operator import attrgetter, getitem
from typing import Any, NoReturn

import numpy as np

from . import _advice
from ._constants import Constant, Session
from ._device_array import DeviceArray, shared_or_copied
from ._errors import ArgumentError, make
from ._lazy import LazyArray
from ._limits import MOST_CONSTANT_ELEMENTS, MOST_NODES, TOO_LARGE
from ._nodes import Node, number_of
from ._protocols import has_hook, is_on_gpu
from ._source import Source
from ._structure import Flat, Structure, field_dtype
from ._types import number_dtype
from ._variables import Variables

Value = Node | Constant

PYTHON_TYPES = (bool, int, float, complex)
_LAYOUT = attrgetter("__class__", "dtype", "shape")


def is_dtype(value: Any) -> bool:
    return any(value is own for own in PYTHON_TYPES) or number_dtype(value) is not None


def is_live(value: Any) -> bool:
    """Whether only the running kernel knows what this object stands for."""
    is_array = (
        type(value) is LazyArray or isinstance(value, DeviceArray) or has_hook(value, "_as_array")
    )
    is_array = is_array or is_on_gpu(value)
    return (is_array and not inspect.isclass(value)) or has_hook(value, "_in_kernel")


def _tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


def _class_and_fields(array: Any) -> tuple[Any, ...]:
    dtype = getattr(array, "dtype", None)
    return (type(array), dtype, array.ndim > 0) if getattr(dtype, "names", None) else (type(array),)


def _read_captured(name: str, value: Any) -> Any:
    if (array := shared_or_copied(value)) is None:
        raise ArgumentError(f"`{name}` is of type `{type(value).__name__}`, not an array")
    return array


class Values:
    """A value is a constant for as long as Python can compute it, and then a node."""

    def __init__(self, source: Source, session: Session, rules: str | None) -> None:
        self.source, self.session, self.rules = source, session, rules
        self.is_library = is_library(source.function)
        # The package's own constants never change, so no launch has to read them again.
        self.watcher = Session() if self.is_library else session
        self.variables = Variables()
        self.line = source.function.__code__.co_firstlineno

    def function_value(self, callee: Constant) -> Node | None:
        """What stands for a function in a variable or as an argument, if kernels can call it."""
        raise NotImplementedError

    def invoke(self, callee: Constant, given: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """A call of a function that is known now."""
        raise NotImplementedError

    def fail(self, message: str) -> NoReturn:
        raise make("CompileError", f"{self.source.file}:{self.line}: {message}")

    def refuse(self, syntax: ast.AST) -> NoReturn:
        text = ast.unparse(syntax).splitlines()[0]
        self.fail(f"kernels do not support `{text}`{_advice.for_syntax(syntax)}")

    def node(self, tag: str, *fields: Any) -> Node:
        return (tag, self.line, *fields)

    def codes(self, values: Sequence[Value]) -> list[Node]:
        return [self.code(value) for value in values]

    def builtin(self, name: str, *operands: Value) -> Node:
        return self.node("builtin", name, self.codes(operands))

    def tuple_of(self, parts: Sequence[Value]) -> Value:
        return self.fold(_tuple, *parts) or self.builtin("()", *parts)

    def keep(self, value: Value, code: list[Node]) -> Callable[[], Value]:
        """Compute `value` at the end of `code`, and return what uses it."""
        if isinstance(value, Constant):
            return lambda: value
        temporary = self.variables.unnamed("temporary")
        code.append(self.node("assign", temporary, value))
        return lambda: self.node("variable", self.variables.again(temporary))

    def code(self, value: Value) -> Node:
        """The node that computes `value`."""
        if not isinstance(value, Constant):
            return value
        match constant := value.value:
            case None:
                return self.node("none")
            case Enum() if not isinstance(constant, int):
                return self._member(value)
            case str():
                return self.node("text", str(constant), number_of(str(constant)))
            case np.void() | np.ndarray() if constant.dtype.names:
                return self._captured(value)
            case bool() | float() | complex() | np.generic():
                self.require_number(np.asarray(constant).dtype)
                return self.node("constant", constant)
            case int() if constant.bit_length() < 128:
                integer = self.node("integer", int(constant))
                return self.builtin("length", integer) if value.is_length else integer
            case int():
                self.fail("this integer is too large: write it as a float")
            case tuple() | list() | range():
                return self._sequence(value)
            case np.ndarray() if type(constant) is np.ndarray or constant.ndim == 0:
                return self._array(value)
            case np.ndarray():
                self.fail("a constant array is a plain one: convert it with `np.asarray`")
            case slice():
                bounds = (self.read(name, value) for name in ("start", "stop", "step"))
                return self.node("slice", self.codes(list(bounds)))
            case _ if constant is Ellipsis:
                return self.node("ellipsis")
            case _ if is_dtype(constant):
                self.watcher.pin(value)
                return self._dtype(constant if (dtype := number_dtype(constant)) is None else dtype)
            case _ if has_hook(constant, "_in_kernel"):
                self.watcher.pin(value)
                return self.code(self.invoke(Constant(constant._in_kernel), [], {}))
            case _ if is_live(constant):
                return self._captured(value)
            case _ if function := self.function_value(value):
                return function
        kind, advice = type(constant).__name__, _advice.for_object(constant, self.rules)
        self.fail(f"a kernel cannot hold a value of type `{kind}`: {advice}")

    def _sequence(self, value: Constant) -> Node:
        if value.value[MOST_CONSTANT_ELEMENTS:]:
            self.fail(
                f"a constant tuple, list or range has 1 to {MOST_CONSTANT_ELEMENTS} elements: make "
                "this one a NumPy array"
            )
        self.count_elements(count := len(value.value))
        self.read(type, value)
        self.read(len, value)
        whole = self.read(tuple, value)
        parts = [self.read(getitem, whole, Constant(place)) for place in range(count)]
        return self._tuple_like(type(value.value), parts)

    def _tuple_like(self, model: type, parts: Sequence[Value]) -> Node:
        if fields := getattr(model, "_fields", None):
            return self.node("named", model.__name__, list(fields), self.codes(parts))
        return self.builtin("()", *parts)

    def _array(self, value: Constant) -> Node:
        array = value.value
        if not 0 < array.size <= MOST_CONSTANT_ELEMENTS:
            return self._captured(value)
        self.read(_LAYOUT, value)
        if array.ndim == 0:
            return self.code(self.read(getitem, value, Constant(())))
        self.count_elements(array.size)
        dtype = self.require_number(array.dtype.newbyteorder("="))
        self.read(np.ndarray.tobytes, value)
        return self.node("table", dtype, array.shape, list(array.flat))

    def _captured(self, value: Constant) -> Node:
        """An array that each launch passes as a hidden argument."""
        self.read(_class_and_fields, value)
        cell = value.cell or [value.value]
        if isinstance(value.value, (np.ndarray, np.void, LazyArray)) and self.session.is_frozen:
            cell = [value.value.copy()]

        def current() -> Any:
            if type(cell[0]) is LazyArray:
                lazy = cell[0][...]
                lazy._writeable = False
                return lazy
            if not isinstance(cell[0], np.ndarray | np.void):
                return cell[0]
            view = np.asarray(cell[0]).view()
            view.flags.writeable = False
            return view

        return self.hidden(id(value.cell or value.value), "a global array", current)

    def hidden(self, key: Any, name: str, current: Callable[[], Any]) -> Node:
        """The argument that `current` gives for each launch."""
        hidden = self.session.hidden
        if hidden is None:
            self.fail(
                "only a kernel and the device functions that it calls can print, or use a global "
                f"array that has no elements, over {MOST_CONSTANT_ELEMENTS} or records: pass an "
                "argument"
            )
        self.session.uses_of_the_program += 1
        if key not in hidden:
            flat = Flat(_read_captured)
            hidden[key] = name, current, flat.add(name, current()), len(self.session.parameters)
            self.session.parameters += flat.names
        _, _, structure, first = hidden[key]
        positions = range(first, len(self.session.parameters))
        return self.code(self.rebuilt(structure, (self.node("argument", at) for at in positions)))

    def rebuilt(self, structure: Structure, leaves: Iterator[Node]) -> Value:
        """The value that has this structure, from its numbers and arrays."""
        match structure:
            case ("constant", _, value):
                return Constant(value)
            case ("tuple", model, parts):
                return self._tuple_like(model, [self.rebuilt(part, leaves) for part in parts])
            case ("first", whole):
                return self.builtin("[]", self.rebuilt(whole, leaves), Constant(0))
            case ("records", names, axes, fields):
                members = self.codes([self.rebuilt(field, leaves) for field in fields])
                return self.node("records", list(names), axes, members)
        return next(leaves)

    def _member(self, value: Constant) -> Node:
        member = value.value
        self.watcher.pin(value)
        kind, own = type(member), member.value
        if member.name not in kind.__members__:
            self.fail(f"{member!r} is several members in one: use an `IntFlag`")
        parts = [Constant(list(kind.__members__).index(member.name))]
        if all(isinstance(other.value, int | float | complex) for other in kind):
            parts.append(Constant(own))
        return self.node("member", f"{kind.__module__}.{kind.__qualname__}", self.codes(parts))

    def _dtype(self, dtype: Any) -> Node:
        """That of a record is a named tuple, with the dtype, shape and place of each field."""
        if not (names := getattr(dtype, "names", None)):
            self.require_number(np.dtype(dtype))
            return self.node("dtype", dtype)
        fields = []
        for name in names:
            own, offset = field_dtype(dtype.fields[name][0]), dtype.fields[name][1]
            fields.append(Constant((own.base, own.shape, offset, dtype.itemsize)))
        return self.node("named", "record dtype", list(names), self.codes(fields))

    def count_elements(self, count: int) -> None:
        self.session.constant_elements += count
        if self.session.constant_elements > MOST_NODES:
            self.fail(TOO_LARGE)

    def require_number(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        if dtype.char not in "?bhilqnpBHILQNPefdFD":
            self.fail(f"kernels have no numbers of dtype {dtype}")
        return dtype

    def fold(self, reader: Callable[..., Any], *operands: Value) -> Constant | None:
        """The result, if all the operands are constants."""
        constants = [
            one for one in operands if isinstance(one, Constant) and not is_live(one.value)
        ]
        return self.read(reader, *constants) if len(constants) == len(operands) else None

    def read(self, reader: Callable[..., Any] | str, *operands: Constant) -> Constant:
        """Call a function or get an attribute, which later launches then watch."""
        try:
            with np.errstate(all="ignore"):
                result = self.watcher.apply(reader, operands)
        except RecursionError:
            raise
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}")
        is_length = reader in (len, "size", "shape") or any(one.is_length for one in operands)
        return replace(result, is_length=True) if is_length else result

    def truth(self, value: Value) -> bool | None:
        """Whether a condition holds, if that is known."""
        known = self.fold(bool, value)
        return None if known is None else bool(known.value)


def is_library(function: Any) -> bool:
    """Whether a function in the kernel language is the package's own."""
    module = function.__globals__.get("__name__")
    is_own = isinstance(module, str) and module.startswith(f"{__package__}.")
    return is_own or function.__dict__.get("_is_library", False)
