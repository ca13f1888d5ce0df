"""What the rest of the package does with the lazy arrays of `anabranch.numpy`.

A launch on them is recorded, and runs when its result is needed. Everything else takes a loan.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from . import _native
from ._shared_memory import bytes_at

# For programs' sake, `isinstance` counts NumPy's arrays as these too. Only `type` tells them apart.
LazyArray = _native.ndarray

_NUMBERS = (int, float, complex, np.generic)
_MODULE = f"{__package__}.numpy"
# No buffer is as long as this.
_APART = 1 << 48


def lent(value: Any, why: str) -> Any:
    """A lazy array's memory as a NumPy array, once it is computed. Anything else stays as it is."""
    return _native.array_lend(value, why) if type(value) is LazyArray else value


def phantom(value: Any) -> Any:
    """For a lazy array, a NumPy array with its layout but not its elements. It does not wait."""
    return _native.array_phantom(value) if type(value) is LazyArray else value


def phantoms(values: Sequence[Any]) -> tuple[Any, ...]:
    """Phantoms whose addresses overlap just where those of the arrays do. Never read them."""
    shifts: dict[int, int] = {}
    tiny: dict[Hashable, NDArray[Any]] = {}

    def placed(array: Any) -> Any:
        made, owner = _native.array_phantom(array), _owner(array)
        if made.ndim and made.size:
            (low, high), shift = byte_bounds(made), shifts.setdefault(owner, len(shifts) * _APART)
            room = bytes_at(low + shift, high - low, None)
            moved = np.ndarray(made.shape, made.dtype, room, made.ctypes.data - low, made.strides)
        else:
            # A launch reads an array with no axes as a number, so this has real memory.
            key = owner, made.ctypes.data, made.shape, made.dtype
            moved = tiny.setdefault(key, np.zeros_like(made)).view()
        moved.flags.writeable = made.flags.writeable
        return moved

    return tuple(placed(one) if type(one) is LazyArray else one for one in values)


def layouts(values: Sequence[Any]) -> tuple[Any, ...] | None:
    """All that `phantoms` shows of them, or `None` if two arrays are in one buffer."""
    owners = [_owner(one) for one in values if type(one) is LazyArray]
    if len(set(owners)) < len(owners):
        return None
    return tuple(
        (one.dtype, one.shape, one.strides, one._writeable) if type(one) is LazyArray else type(one)
        for one in values
    )


def _owner(array: LazyArray) -> int:
    return id(array if array.base is None else array.base)


def can_wait(values: Sequence[Any]) -> bool:
    """Whether work on these may run later: the program can see no change in any of them."""
    return all(type(one) is LazyArray or isinstance(one, _NUMBERS) for one in values)


def defer(
    name: str,
    run: Callable[[tuple[Any, ...]], object],
    values: Sequence[Any],
    written: Sequence[bool],
) -> None:
    """Record `run(values)`, with NumPy's views in place of the lazy arrays."""
    places = [at for at, one in enumerate(values) if type(one) is LazyArray]
    # If the call kept the arrays, their memory would look as if the program could still name it.
    numbers = [None if type(one) is LazyArray else one for one in values]

    def call(*views: Any) -> None:
        given = dict(zip(places, views, strict=True))
        run(tuple(given.get(at, number) for at, number in enumerate(numbers)))

    _native.array_defer(name, call, [values[at] for at in places], [written[at] for at in places])


def numpys_own(value: Any) -> Any:
    """NumPy's counterpart of `anabranch.numpy` or of a function in it. A kernel means that one."""
    if (module := sys.modules.get(_MODULE)) is None:
        return value
    if isinstance(value, ModuleType):
        is_ours = f"{value.__name__}.".startswith(f"{_MODULE}.")
        return sys.modules.get(value.__name__.partition(".")[2], value) if is_ours else value
    name = getattr(value, "__name__", None) if callable(value) else None
    is_ours = isinstance(name, str) and vars(module).get(name) is value
    return getattr(np, str(name), value) if is_ours else value
