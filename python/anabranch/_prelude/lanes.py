"""Shuffles and votes among the items of a run of 32."""

from typing import Any

from .. import _intrinsics


def shuffle_up(value: Any, delta: Any) -> Any:
    lane = _intrinsics.lane_id()
    return _intrinsics.shuffle(value, lane - int(delta) if 0 <= delta <= lane else lane)


def shuffle_down(value: Any, delta: Any) -> Any:
    lane = _intrinsics.lane_id()
    return _intrinsics.shuffle(value, lane + int(delta) if 0 <= delta < 32 - lane else lane)


def shuffle_xor(value: Any, mask: Any) -> Any:
    return _intrinsics.shuffle(value, _intrinsics.lane_id() ^ int(mask))


def vote_any(condition: Any) -> Any:
    return bool(_intrinsics.ballot(bool(condition)))


def vote_all(condition: Any) -> Any:
    return not _intrinsics.ballot(not condition)
