"""NumPy's functions that a loop takes only for vectors. Most are written in `prelude.py`."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import log2
from typing import Any

import numpy as np

from . import prelude
from .library import FUNCTIONS, Handler, Library, handles
from .routines import ALL, METHODS, constant_in, natural_dtype
from .values import NONE, Array, Formula, Number, Thing, Unsupported, Value, is_none

# In nanoseconds, for sorting.
_COMPARISON, _NUMPYS_COMPARISON = 6, 0.4
_LONG_VECTOR = 1000
"""What one is taken for whose length cannot be guessed."""


def _vector(t: Library, value: Value, is_real: bool = False) -> Array:
    array = t.array(value)
    if len(array.axes) != 1 or (is_real and array.dtype.kind == "c"):
        name = ast.unparse(getattr(t.frame.node, "func", t.frame.node))
        raise Unsupported(f"`{name}` is compiled only for {'real ' * is_real}vectors")
    return array


def _place_of_extreme(is_greatest: bool, t: Library, value: Value, /) -> Value:
    return t.written_in_python(
        prelude.place_of_extreme, _vector(t, value, True), t.literal(is_greatest)
    )


def _running_sums(t: Library, value: Value, /) -> Value:
    array = _vector(t, value)
    out = t.allocate(np.zeros(1, array.dtype).cumsum().dtype, array.shape)
    return t.written_in_python(prelude.running_sums, array, out)


def _sorted_place(t: Library, items: Value, value: Value, /, side: Value = NONE) -> Value:
    side = Thing("left") if is_none(side) else side
    if constant_in(t, side) not in ("left", "right") or isinstance(value, Array | Formula):
        raise Unsupported("`searchsorted` is compiled only for one number")
    dtype, is_right = natural_dtype(t, value), t.literal(constant_in(t, side) == "right")
    return t.written_in_python(
        prelude.sorted_place,
        _vector(t, items, True),
        Number(dtype.type, t.stored_as(value, dtype)),
        is_right,
    )


def _of_vector(function: Callable[..., Any], t: Library, value: Value, /) -> Value:
    return t.written_in_python(function, _vector(t, value))


def _sorting(function: Callable[..., Any], call: float, t: Library, value: Value, /) -> Value:
    """NumPy's takes `call` nanoseconds to start, and is then much the faster."""
    vector, cost = _vector(t, value, True), replace(t.cost)
    result = t.written_in_python(function, vector)
    count = _LONG_VECTOR if (hint := vector.shape[0].hint) is None else max(hint, 2)
    t.cost.compiled = cost.compiled + _COMPARISON * count * log2(count)
    t.cost.in_python = cost.in_python + call + _NUMPYS_COMPARISON * count * log2(count)
    t.is_sized = t.has_statements = True
    return result


@handles(np.roll)
def _roll(t: Library, value: Value, /, shift: Value) -> Value:
    return t.written_in_python(prelude.rolled, _vector(t, value), t.index(shift))


@handles(np.outer)
def _outer(t: Library, a: Value, b: Value, /) -> Value:
    return t.elementwise("multiply", t.view(_vector(t, a), [ALL, NONE]), _vector(t, b))


_BOTH: dict[str, Handler] = {
    "argmin": partial(_place_of_extreme, False),
    "argmax": partial(_place_of_extreme, True),
    "cumsum": _running_sums,
    "searchsorted": _sorted_place,
}
"""The functions that are methods too."""
METHODS.update(_BOTH)
FUNCTIONS.update({getattr(np, name): handler for name, handler in _BOTH.items()})
for _name in "ptp", "diff", "nansum", "nanmean":
    FUNCTIONS[getattr(np, _name)] = partial(_of_vector, getattr(prelude, _name))
METHODS["sort"] = partial(_sorting, prelude.sort_in_place, 1500)
FUNCTIONS[np.sort] = partial(_sorting, prelude.sort, 2500)
FUNCTIONS[np.median] = partial(_sorting, prelude.median, 15_000)
FUNCTIONS[np.inner] = lambda t, a, b, /: t.matrix_product(_vector(t, a), _vector(t, b))
FUNCTIONS[np.cross] = lambda t, a, b, /: t.written_in_python(
    prelude.cross, _vector(t, a), _vector(t, b)
)
