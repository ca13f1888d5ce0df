"""What to write in place of names from Numba and NumPy that kernels lack."""

import inspect
from typing import Any

import numpy as np

from . import _builtins

_LOOP = "write a loop over the elements"
_NEW_ARRAY = (
    "write `ab.local_array(shape, dtype)` for zeros of a constant shape, or make the array outside "
    "and pass it as an argument"
)
_DEVICE = "decorate it with `@anabranch.device`"
_MANUAL = "the manual's page on Python lists what kernels have"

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
    **{
        f"shfl{way}_sync": f"write `ab.shuffle(value, {lane})`"
        for way, lane in {
            "": "lane",
            "_up": "ab.lane_id() - delta",
            "_down": "ab.lane_id() + delta",
            "_xor": "ab.lane_id() ^ mask",
        }.items()
    },
    **{
        f"atomic.{theirs}": f"write `ab.atomic.{ours}`"
        for ours, names in {
            "add": "add sub inc dec",
            "min": "min nanmin",
            "max": "max nanmax",
            "exchange": "exch",
            "compare_exchange": "cas compare_and_swap and_ or_ xor",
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
_MAKE_ARRAYS = """zeros ones empty full zeros_like ones_like empty_like full_like array asarray
    ndarray ascontiguousarray arange linspace eye identity copy concatenate stack tile repeat"""
_READ_ARRAYS = """sum prod mean std var min max amin amax argmin argmax any all dot matmul cumsum
    norm sort fill"""
_NUMPY = {
    **dict.fromkeys(_MAKE_ARRAYS.split(), _NEW_ARRAY),
    **dict.fromkeys(_READ_ARRAYS.split(), _LOOP),
    "where": "write `a if condition else b`",
    "clip": "write `min(max(x, low), high)`",
    "astype": "cast one number, as in `np.float32(x)`",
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
    return f"`{path}` is Numba's: {_NUMBA[path]}" if is_known else None


def for_attribute(name: str) -> str:
    """For what a number or an array lacks."""
    return _NUMPY.get(name) or "they have " + ", ".join(_builtins.ATTRIBUTES + _builtins.METHODS)


def for_object(value: Any) -> str:
    """For what a kernel can neither hold nor call."""
    name = _name(value)
    if _is_from("numba", type(value)) and (dtype := _dtype_named(getattr(value, "name", None))):
        return f"this type is Numba's, so write `np.{dtype}` or `ab.{dtype}`"
    if dtype := _dtype_named(value):
        return f"for a dtype, write `np.{dtype}`"
    if hasattr(value, "py_func") and _is_from("numba", type(value)):
        return f"{_DEVICE} in place of Numba's decorator"
    if _is_from("numba", value):
        return _NUMBA.get(name, f"it is Numba's, and {_MANUAL}")
    if _is_from("numpy", value) or _is_from("builtins", value):
        return _NUMPY.get(name, _MANUAL)
    return _DEVICE if inspect.isfunction(value) else _MANUAL


def _dtype_named(name: Any) -> str | None:
    try:
        dtype = np.dtype(name) if isinstance(name, str) else None
    except (TypeError, ValueError, SyntaxError):
        return None
    return dtype.name if dtype is not None and dtype.kind in "biufc" else None
