"""Carries a collective out for values that are more than plain arrays: masks, numbers, objects.

Ranks need not agree on having a mask. They learn from flags that travel with the data whether any
has one, and then all of them send theirs in a second collective.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import ArgumentError, CommError
from ._lazy import LazyArray, lent
from ._overlap import is_same_view, overlap

# A collective, given this rank's array, where the result goes, and flags.
Send = Callable[[tuple[Any, Any, int]], tuple[Any, int]]

_MASKED, _UNMASKED, _PICKLED, _LAZY = 1, 2, 4, 8


def is_masked(x: object) -> bool:
    """It spares the import of `numpy.ma`, which is slow."""
    return type(x) is not np.ndarray and isinstance(x, np.ndarray) and hasattr(x, "mask")


def fill_value_of(x: Any) -> Any:
    """`None` unless the array is masked and has one that is not the default, which may not fit."""
    if not is_masked(x) or x is np.ma.masked:
        return None
    default = np.ma.MaskedArray(np.empty(0, x.dtype)).fill_value
    return None if x.fill_value == default else x.fill_value


def move(
    ranks: _native.Ranks, send: Send, x: Any, out: Any = None, send_mask: Send | None = None
) -> Any:
    """The result of `send` for an array or `None`, masked if any rank's is."""
    if type(out) is LazyArray:
        result = move(ranks, send, x, loan := lent(out, "a collective"), send_mask)
        return out if result is loan else result
    if out is not None:
        _check_out(out)
        # Only a reduction can work in place.
        if x is not None and overlap(x, out) and not (send_mask and is_same_view(x, out)):
            x = x.copy()
    result, flags = send((x, out, _MASKED if is_masked(x) else 0))
    result = out if result is None else result
    return _with_mask(ranks, send_mask or send, x, result) if flags else result


def broadcast(ranks: _native.Ranks, value: Any, root: int, out: Any) -> Any:
    """Arrays of plain bytes go as they are, and anything else as a pickle."""
    if type(out) is LazyArray:
        result = broadcast(ranks, value, root, loan := lent(out, "a collective"))
        return out if result is loan else result
    sent, flags = None, 0
    if ranks.rank != root:
        if out is not None:
            _check_out(out)
    elif type(value) is np.ndarray and not value.dtype.hasobject:
        sent = value
    elif type(value) is LazyArray:
        sent, flags = lent(value, "a collective"), _LAZY
    elif is_masked(value) and value.ndim > 0 and not value.dtype.hasobject:
        sent, flags = value, _MASKED
    elif value is not None:
        sent, flags = np.frombuffer(pickle.dumps(value, 5), np.uint8), _PICKLED
    result, flags = ranks.broadcast(root, (sent, out if sent is None else None, flags))
    if sent is not None:
        if flags == _MASKED:
            _with_mask(ranks, lambda offer: ranks.broadcast(root, offer), sent, None)
        if out is not None and out is not value:
            np.copyto(out, sent if flags == _LAZY else value, "no")
        return value
    if flags == _LAZY and result is not None:
        return _native.array_wrap(result).copy()
    result = out if result is None else result
    if flags == _MASKED:
        return _with_mask(ranks, lambda offer: ranks.broadcast(root, offer), None, result)
    return pickle.loads(result) if flags == _PICKLED else result


def exchange_halos(ranks: _native.Ranks, part: Any, boxes: _native.Boxes, widths: Any) -> None:
    """This works in place, so a rank without a mask cannot be given one."""
    if not isinstance(part := lent(part, "a collective"), np.ndarray):
        raise ArgumentError(f"the part is of type `{type(part).__name__}`, not a NumPy array")
    flags = ranks.exchange_halos(part, boxes, widths, _MASKED if is_masked(part) else _UNMASKED)
    if flags == _MASKED | _UNMASKED:
        raise CommError("ranks disagree in exchange_halos: only some have a masked array")
    if flags == _MASKED:
        mask = np.ma.getmaskarray(part).copy()
        ranks.exchange_halos(mask, boxes, widths, 0)
        part.mask = mask  # type: ignore[attr-defined]


def _check_out(out: Any) -> None:
    if not isinstance(out, np.ndarray) or is_masked(out):
        raise ArgumentError(f"`out` is of type `{type(out).__name__}`, not a plain NumPy array")


def _with_mask(ranks: _native.Ranks, send: Send, x: Any, result: NDArray[Any] | None) -> Any:
    """The fill value is that of the first rank that has chosen one."""
    mask, _ = send((None if x is None else np.ma.getmaskarray(x), None, 0))
    chosen = [] if (own := fill_value_of(x)) is None else [own]
    offer = np.array(chosen, (x if result is None else result).dtype), None, 0
    first = next(iter(ranks.all_gather(0, "concat", None, offer)[0]), None)
    return None if result is None else np.ma.MaskedArray(result, mask, fill_value=first)
