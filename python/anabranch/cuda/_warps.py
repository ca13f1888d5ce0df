"""Shuffles and votes. A warp is a run of 32 threads on every device."""

from typing import Any

import numpy as np

from .. import _intrinsics
from .._prelude import lanes
from .._prelude.kinds import require_whole
from ._numbers import as_bits


def syncwarp(mask: Any = 0xFFFFFFFF) -> None:
    """Wait for the warp, whose threads then see each other's earlier writes."""
    # A ballot is a barrier that never stands in for a `syncthreads` in another arm of a branch.
    _intrinsics.ballot(False)


def shfl_sync(mask: Any, value: Any, src_lane: Any) -> Any:
    """The `value` of the lane `src_lane`."""
    return _intrinsics.shuffle(value, src_lane)


def shfl_up_sync(mask: Any, value: Any, delta: Any) -> Any:
    """The `value` of the lane `delta` below this one, or its own if there is none."""
    return lanes.shuffle_up(value, delta)


def shfl_down_sync(mask: Any, value: Any, delta: Any) -> Any:
    """The `value` of the lane `delta` above this one, or its own if there is none."""
    return lanes.shuffle_down(value, delta)


def shfl_xor_sync(mask: Any, value: Any, lane_mask: Any) -> Any:
    """The `value` of the lane `laneid ^ lane_mask`."""
    return lanes.shuffle_xor(value, lane_mask)


def ballot_sync(mask: Any, predicate: Any) -> Any:
    """A bit for each lane in `mask` whose `predicate` is true."""
    require_whole(mask)
    return np.uint32(_intrinsics.ballot(bool(predicate)) & np.uint32(np.int64(mask)))


def any_sync(mask: Any, predicate: Any) -> Any:
    """Whether `predicate` is true in any lane of `mask`."""
    return ballot_sync(mask, predicate) != 0


def all_sync(mask: Any, predicate: Any) -> Any:
    """Whether `predicate` is true in all lanes of `mask`."""
    return ballot_sync(mask, not predicate) == 0


def eq_sync(mask: Any, predicate: Any) -> Any:
    """Whether `predicate` is the same in all lanes of `mask`."""
    return any_sync(mask, predicate) == all_sync(mask, predicate)


def activemask() -> Any:
    """A bit for each lane that comes here with this one."""
    return _intrinsics.ballot(True)


def lanemask_lt() -> Any:
    """A bit for each lane below this one."""
    return np.uint32((1 << _intrinsics.lane_id()) - 1)


def match_any_sync(mask: Any, value: Any) -> Any:
    """A bit for each lane in `mask` whose `value` has the same bits as this one's."""
    bits = as_bits(value)
    same = 0
    for lane in range(32):
        same |= int(_intrinsics.shuffle(bits, lane) == bits) << lane
    return np.uint32(same & ballot_sync(mask, True))


def match_all_sync(mask: Any, value: Any) -> Any:
    """The lanes of `mask` and `True` if all have the same `value`, and otherwise 0 and `False`."""
    present = ballot_sync(mask, True)
    are_same = match_any_sync(mask, value) == present
    return present if are_same else np.uint32(0), are_same
