"""The functions that a kernel can call, and what the compiler calls each."""

import ast
import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _intrinsics

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees erf erfc exp exp2
    expm1 fabs fma fmod gamma hypot isfinite isinf isnan lgamma log log10 log1p log2 pow radians sin
    sinh sqrt tan tanh floor ceil trunc"""
_NUMPY = """abs acos acosh angle asin asinh atan atan2 atanh cbrt ceil conjugate copysign cos cosh
    degrees exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan log log10 log1p log2 maximum
    minimum power radians rint signbit sin sinh sqrt tan tanh trunc"""
_OWN = """global_id local_id group_id global_size local_size num_groups work_dim lane_id
    shared_array local_array barrier fence shuffle ballot fma random_bits random_uniform
    random_normal refuse ndim kind named"""
_ATOMICS = "add sub min max and_ or_ xor exchange compare_exchange"


def _among(owner: object, names: str, prefix: str = "") -> dict[Any, str]:
    return {getattr(owner, name): prefix + name for name in names.split() if hasattr(owner, name)}


FUNCTIONS: dict[Any, str] = {
    **{function: function.__name__ for function in (abs, divmod, len, max, min, round)},
    **{function: function.__name__ for function in (isinstance, slice, tuple, type)},
    **{pow: "**", np.real: ".real", np.imag: ".imag", np.ndim: "ndim"},
    **{np.array: "array", np.asarray: "as array", np.result_type: "result_type"},
    **{operator.abs: "abs", operator.getitem: "[]", operator.index: "bound"},
    **_among(math, _MATH, "math."),
    **_among(cmath, "exp log phase sqrt", "cmath."),
    **_among(np, _NUMPY, "np."),
    **_among(_intrinsics, _OWN),
    **_among(_intrinsics.atomic, _ATOMICS, "atomic."),
}
ATTRIBUTES = [
    "size",
    "shape",
    "ndim",
    "dtype",
    "type",
    "real",
    "imag",
    "T",
    "flat",
    "itemsize",
    "nbytes",
    "strides",
]
METHODS = [
    "conjugate",
    "bit_count",
    "view",
    "astype",
    "copy",
    "flatten",
    "item",
    "ravel",
    "reshape",
    "transpose",
]

# What `isinstance` can find in a kernel, by the compiler's names.
CLASSES: dict[str, type] = {
    **{own.__name__: own for own in (bool, int, float, complex, tuple, str, slice, object)},
    **{f"np.{np.dtype(code)}": np.dtype(code).type for code in "?bhiqlBHIQLefdFD"},
    **{"None": type(None), "array": np.ndarray, "record": np.void},
}

# Each with what computes it for constants.
OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.MatMult: ("@", operator.matmul),
    ast.UAdd: ("+", operator.pos),
    ast.USub: ("-", operator.neg),
    ast.Invert: ("~", operator.invert),
    ast.Not: ("not", operator.not_),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Is: ("is", operator.is_),
    ast.IsNot: ("is not", operator.is_not),
    ast.In: ("in", lambda a, b: a in b),
    ast.NotIn: ("not in", lambda a, b: a not in b),
}
# The functions of `operator`, each with whether it changes an array in place.
BY_OPERATOR: dict[Any, tuple[type[ast.AST], bool]] = {}
for _syntax, (_, _function) in OPERATORS.items():
    BY_OPERATOR[_function] = _syntax, False
    if issubclass(_syntax, ast.operator):
        BY_OPERATOR[getattr(operator, "i" + _function.__name__.rstrip("_"))] = _syntax, True
