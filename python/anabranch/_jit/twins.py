"""Makes the twins of functions, and decides what a twin's calls go to."""

import __future__

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _native
from .._advice import is_prange
from .._bytecode import with_nested
from .._errors import CompileError
from .._kernel import DeviceFunction
from .._lazy import LazyArray, numpys_own, phantom
from .._native import OtherCall, OurCall
from .._source import Source
from .calls import is_users, lazy_version
from .loops import Loop, Options
from .rewriting import Rewriter, helper
from .syntax import SUSPENDS, ByCode, Syntax, known, syntax_of
from .values import ENDED, UNBOUND

_LOOKS_AT_ITS_FRAME = {"locals", "vars", "eval", "exec", "dir", "_getframe", "currentframe"}


@dataclass
class Twin:
    """The code of a twin, which serves every function that has the original's."""

    code: CodeType | None
    cells: dict[str, CellType]
    loops: list[Loop]
    why: str = ""
    """Why there is no code."""
    gives_lazy: bool = False
    """Whether the function makes lazy arrays of its own."""

    def of(self, function: FunctionType) -> FunctionType:
        assert self.code
        cells = self.cells
        if function.__closure__:
            cells = cells | dict(
                zip(function.__code__.co_freevars, function.__closure__, strict=True)
            )
        twin = FunctionType(
            self.code,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            tuple(cells[name] for name in self.code.co_freevars),
        )
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        return twin


class Twins:
    """Those that have the same options."""

    def __init__(self, options: Options) -> None:
        import_module(f"{__name__.partition('.')[0]}.numpy")
        self._options, self._known = options, ByCode[Twin]()
        self._lasting: dict[int, tuple[Any, Any]] = {id(isinstance): (isinstance, _is_instance)}
        """NumPy's and Python's own functions, and what is called in their place."""

    def twin(self, function: FunctionType, source: Source | None = None) -> Twin:
        return self._known.get(function.__code__) or self._known.set(
            function.__code__, self._make(function, source)
        )

    def _make(self, function: FunctionType, source: Source | None) -> Twin:
        code, namespace = function.__code__, function.__globals__
        names = {
            name for inner in with_nested(code) for name in (*inner.co_names, *inner.co_varnames)
        }
        if code.co_flags & SUSPENDS:
            return Twin(None, {}, [], "it is a generator")
        try:
            syntax = syntax_of(function, source)
        except CompileError as error:
            return Twin(None, {}, [], str(error).partition(": ")[2])
        if any(
            name.startswith("__") and not name.endswith("__") and name not in names
            for name in _words(syntax)
        ):
            return Twin(None, {}, [], "it has a private name of its class")
        if (
            found := _LOOKS_AT_ITS_FRAME
            & {*_words(syntax)}
            & names - {*namespace, *code.co_varnames}
        ):
            return Twin(None, {}, [], f"it uses `{min(found)}`")
        modules = {
            name: value for name in names if isinstance(value := namespace.get(name), ModuleType)
        }
        rewriter = Rewriter(
            syntax,
            code.co_freevars,
            namespace,
            frozenset(name for name in modules if numpys_own(modules[name]) is np),
        )
        definition = rewriter.twin()
        loops = [Loop(*found, self._options) for found in rewriter.loops]
        helpers = {
            name: getattr(_native, f"jit_{name}")
            for name in ("enter", "leave", "give", "settle", "target", "owner")
        }
        helpers |= {
            "callee": _native.Callees(
                partial(self._callee, namespace.get("__name__")), self._lasting
            ).of,
            "globals": globals,
            "locals": locals,
            "gather": _gather,
            "enter_each": partial(map, _native.jit_enter),
            "leave_each": partial(map, _native.jit_leave),
        }
        helpers |= {"ENDED": ENDED, "UNBOUND": UNBOUND} | {
            f"loop {at}": loop for at, loop in enumerate(loops)
        }
        cells = {helper(name): CellType(value) for name, value in helpers.items()}
        try:
            made = _compiled(definition, [*code.co_freevars, *cells], code)
        except SyntaxError as error:
            return Twin(None, {}, [], f"its rewritten copy is refused: {error.msg}")
        _register(made, rewriter.nested)
        return Twin(
            made,
            cells,
            loops,
            gives_lazy=any(numpys_own(one) is not one for one in modules.values()),
        )

    def _callee(self, module: Any, function: Any) -> Any:
        """What a twin that is defined in `module` calls in place of `function`."""
        kind = type(function)
        if kind is FunctionType:
            return self._of_python(module, function)
        if isinstance(function, _native.Jitted):
            return function._twin() or OtherCall(function)
        owner = (
            getattr(function, "__self__", None)
            if kind in (MethodType, BuiltinFunctionType)
            else None
        )
        if type(owner) is LazyArray:
            return OurCall(function)
        if isinstance(owner, np.ufunc) and (ours := lazy_version(owner)):
            return OurCall(getattr(ours, function.__name__))
        if (
            kind is MethodType
            and type(twin := self._callee(module, function.__func__)) is FunctionType
        ):
            return MethodType(twin, owner)
        if kind in _OF_LIBRARIES and (owner is None or isinstance(owner, ModuleType)):
            return self._of_library(function)
        if kind is DeviceFunction:
            return self._callee(module, function.__wrapped__)
        is_mirrored = numpys_own(function) is not function
        return self._of_library(function) if is_mirrored else OtherCall(function)

    def _of_python(self, module: Any, function: FunctionType) -> Any:
        if helper("enter") in function.__code__.co_freevars or known_twins.get(function.__code__):
            return function
        if is_users(function, {"__name__": module}):
            twin = self.twin(function)
            return twin.of(function) if twin.code else OtherCall(function)
        return self._of_library(function)

    def _of_library(self, function: Any) -> Any:
        home = str(getattr(function, "__module__", "numpy")).partition(".")[0]
        if is_prange(function) or home in ("math", "cmath"):
            found = function
        elif function is np.ndarray or numpys_own(function) is np.ndarray:
            found = _ndarray
        elif home in ("numpy", "anabranch") and (ours := lazy_version(numpys_own(function))):
            found = OurCall(ours)
        elif isinstance(function, type) and issubclass(function, np.number):
            found = OurCall(function)
        else:
            found = OtherCall(function)
        # Others may be made anew for each call.
        named = getattr(sys.modules.get(home), getattr(function, "__name__", ""), None)
        if type(found) is not OtherCall or (home in ("numpy", "builtins") and named is function):
            self._lasting[id(function)] = function, found
        return found


twins_with = cache(Twins)
known_twins = ByCode[bool]()
"""The code of the functions that are nested in twins."""
_OF_LIBRARIES = (FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum), type)


def _is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(value, kinds) or isinstance(phantom(value), kinds)


def _ndarray(*arguments: Any, **keywords: Any) -> Any:
    is_empty = len(arguments) <= 2 and keywords.keys() <= {"shape", "dtype"}
    function = OurCall(lazy_version(vars(np)["empty"])) if is_empty else OtherCall(np.ndarray)
    return function(*arguments, **keywords)


def _gather(variables: dict[str, Any], names: Iterable[str]) -> list[Any]:
    return [variables.get(name, UNBOUND) for name in names]


def _words(syntax: Syntax) -> Iterable[str]:
    return (getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(syntax.definition))


def _compiled(
    definition: ast.FunctionDef | ast.Lambda, free: list[str], original: CodeType
) -> CodeType:
    """Inside a function that has the free variables."""
    tree = ast.parse("def outer(): pass")
    outer = tree.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.args.args = [ast.arg(name) for name in free]
    if isinstance(definition, ast.Lambda):
        outer.body = [ast.Expr(definition)]
    else:
        # Its own name still means what it did.
        outer.body = (
            [definition] if definition.name in free else [ast.Global([definition.name]), definition]
        )
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = compile(
        ast.fix_missing_locations(tree), original.co_filename, "exec", flags, dont_inherit=True
    )
    return list(with_nested(module))[2]


def _register(code: CodeType, nested: list[Syntax]) -> None:
    """Lets a loop inline the functions that a twin defines."""
    for inner in list(with_nested(code))[1:]:
        alike = [
            one
            for one in nested
            if (one.name, _first_line(one)) == (inner.co_name, inner.co_firstlineno)
        ]
        if alike:
            known_twins.set(inner, True)
        if len(alike) == 1:
            known.set(inner, alike[0])


def _first_line(syntax: Syntax) -> int:
    return min(
        node.lineno
        for node in (syntax.definition, *getattr(syntax.definition, "decorator_list", []))
    )
