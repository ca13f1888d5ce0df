"""What to write in place of names from Numba and NumPy that kernels lack."""

import ast
import inspect
from typing import Any

from ._native import Jitted

_LOOP = "write a loop over the elements"
_NEW_ARRAY = (
    "fill a `np.zeros(shape, dtype)` of a constant shape in a loop, or make the array outside and "
    "pass it as an argument"
)
_DEVICE = "decorate it with `@anabranch.device`"
_MANUAL = "the manual's page on kernels in Python lists what they have"
_THEIRS = "it is Numba's"
_PORTED = "`from anabranch import cuda` runs Numba's kernels as they are"

_SYNTAX: dict[type[ast.AST], str] = {
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), "write a loop"),
    **dict.fromkeys((ast.Dict, ast.Set), "use a tuple, or make it outside as a constant"),
    **dict.fromkeys((ast.Import, ast.ImportFrom, ast.ClassDef), "move it out of the function"),
    ast.Nonlocal: "return the new value, or keep it in a `local_array`",
    ast.Global: "store the value in an array that is an argument",
    ast.Try: "test for the bad case with `if`",
    ast.Match: "write `if` and `elif`",
    ast.JoinedStr: "only `print` takes an f-string",
    ast.Starred: "name each part",
}

_PLACES = {
    "threadIdx": "local_id",
    "blockIdx": "group_id",
    "blockDim": "local_size",
    "gridDim": "num_groups",
}
# By the last parts of a name in `numba` or in `numba.cuda`.
_NUMBA = {
    **{place: f"write `ab.{name}(dimension)`" for place, name in _PLACES.items()},
    **{
        f"{place}.{axis}": f"write `ab.{name}({dimension})`"
        for place, name in _PLACES.items()
        for dimension, axis in enumerate("xyz")
    },
    "grid": "write `ab.global_id(0)`, with `ab.global_id(1)` and so on for more dimensions",
    "gridsize": "write `ab.global_size(0)`, with `ab.global_size(1)` and so on for more dimensions",
    "laneid": "write `ab.lane_id()`",
    "warpsize": "write 32, which is the width of `ab.shuffle` on every device",
    "shared.array": "write `ab.shared_array(shape, dtype)`",
    "local.array": "write `ab.local_array(shape, dtype)`",
    "const.array_like": "index the global array itself",
    **dict.fromkeys(("syncthreads", "syncwarp"), "write `ab.barrier()`"),
    **{f"threadfence{scope}": "write `ab.fence()`" for scope in ("", "_block", "_system")},
    **{f"shfl{way}_sync": f"write `ab.shuffle{way}`" for way in ("", "_up", "_down", "_xor")},
    "ballot_sync": "write `ab.ballot(condition)`",
    **{f"{vote}_sync": f"write `ab.vote_{vote}(condition)`" for vote in ("any", "all")},
    **{
        f"atomic.{theirs}": f"write `ab.atomic.{ours}`"
        for ours, names in {
            "add": "add inc dec",
            **{name: name for name in ("sub", "and_", "or_", "xor")},
            "min": "min nanmin",
            "max": "max nanmax",
            "exchange": "exch",
            "compare_exchange": "cas compare_and_swap",
        }.items()
        for theirs in names.split()
    },
    "fma": "write `ab.fma`",
    "popc": "write `x.bit_count()`",
    "selp": "write `a if condition else b`",
    "cbrt": "write `np.cbrt`",
    "prange": "write `i = ab.global_id(0)` and launch with `forall`, or write `range`",
    "literal_unroll": "loop over the tuple itself",
}
_MAKE_ARRAYS = """ones_like full_like ndarray ascontiguousarray arange linspace eye identity
    concatenate stack tile repeat"""
_READ_ARRAYS = "cumsum cumprod sort argsort median cross outer roll diff searchsorted nonzero"
_NUMPY = {
    **dict.fromkeys(_MAKE_ARRAYS.split(), _NEW_ARRAY),
    **dict.fromkeys(_READ_ARRAYS.split(), _LOOP),
    **dict.fromkeys(("round", "around"), "write `np.rint(x)`, or `round(x, digits)` for a number"),
    "clip": "write `np.clip(a, low, high)`",
    "range": "write it directly after `for ... in` or `in`",
    **dict.fromkeys(
        ["rand", "randn", "random", "uniform", "normal", "randint", "gauss"],
        "write `ab.random_uniform(seed, counter)` or `ab.random_normal(seed, counter)`",
    ),
}


def _is_from(package: str, value: Any) -> bool:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return isinstance(module, str) and module.partition(".")[0] in (package, f"{package}_cuda")


def _name(value: Any) -> str:
    return str(getattr(value, "__name__", ""))


def for_numba_attribute(owner: Any, name: str) -> str | None:
    """The whole message, if `owner.name` has a meaning only in Numba's kernels."""
    if not _is_from("numba", owner):
        return None
    path = name if inspect.ismodule(owner) else f"{_name(owner)}.{name}"
    is_known = path in _NUMBA and path not in _PLACES
    return f"`{path}` is Numba's: {_NUMBA[path]}. Also, {_PORTED}" if is_known else None


def numbas_python_function(value: Any) -> Any:
    """The function that one of Numba's decorators was given, or our `jit`, or else `None`."""
    is_numbas = isinstance(value, Jitted) or any(
        _is_from("numba", base) for base in type(value).__mro__
    )
    return getattr(getattr(value, "_dispatcher", value), "py_func", None) if is_numbas else None


def is_prange(value: Any) -> bool:
    """Whether it is Numba's `prange` or ours. In a kernel it means `range`."""
    return (_is_from("numba", value) or _is_from("anabranch", value)) and _name(value) == "prange"


def is_from_a_package(function: Any) -> bool:
    """Whether it is a plain function of a package whose code is not meant for kernels."""
    packages = ("anabranch", "numba", "numpy", "random", "scipy")
    return any(_is_from(package, function) for package in packages)


def for_syntax(syntax: ast.AST) -> str:
    """What ends the refusal of a statement or of an expression."""
    return f": {_SYNTAX[type(syntax)]}" if type(syntax) in _SYNTAX else ""


def for_attribute(name: str) -> str:
    """For what a number or an array lacks."""
    return _NUMPY.get(name) or _MANUAL


def for_object(value: Any, rules: str | None) -> str:
    """For what a kernel can neither hold nor call."""
    name = _name(value)
    if numbas_python_function(value):
        return f"{_DEVICE} in place of Numba's decorator"
    if _is_from("numba", value) and rules == "numba":
        return f"{_THEIRS}, so take it from `anabranch.cuda`, whose manual lists what is missing"
    if _is_from("numba", value):
        return f"{_NUMBA.get(name, _THEIRS)}. Also, {_PORTED}"
    if (inspect.isroutine(value) and not inspect.isfunction(value)) or is_from_a_package(value):
        return _NUMPY.get(name, _MANUAL)
    return _DEVICE if inspect.isfunction(value) else _MANUAL
