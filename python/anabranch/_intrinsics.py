"""The functions that have a meaning only inside a kernel. The translator finds them by identity."""

from typing import Any, NoReturn, TypeVar

from numpy.typing import NDArray

from ._errors import Error

T = TypeVar("T")
Index = int | tuple[int, ...]


def _outside() -> NoReturn:
    raise Error("this function works only inside a kernel: launch it with `kernel.forall(n)(...)`")


def global_id(dimension: int = 0) -> int:
    """The item's position in the launch along `dimension`, a constant from 0 to 2."""
    _outside()


def local_id(dimension: int = 0) -> int:
    """The item's position in its group."""
    _outside()


def group_id(dimension: int = 0) -> int:
    """The position of the item's group in the launch."""
    _outside()


def global_size(dimension: int = 0) -> int:
    """The number of items in the launch."""
    _outside()


def local_size(dimension: int = 0) -> int:
    """The number of items in a group."""
    _outside()


def num_groups(dimension: int = 0) -> int:
    """The number of groups in the launch."""
    _outside()


def work_dim() -> int:
    """How many dimensions the launch named. The others have size 1."""
    _outside()


def lane_id() -> int:
    """The item's number in its group, modulo 32."""
    _outside()


def shared_array(shape: Index, dtype: Any) -> NDArray[Any]:
    """An array of constant shape for each group, with unspecified contents."""
    _outside()


def local_array(shape: Index, dtype: Any) -> NDArray[Any]:
    """An array of zeros, of constant shape, for each item."""
    _outside()


def barrier() -> None:
    """Wait for the group, whose items then see each other's earlier writes."""
    _outside()


def fence() -> None:
    """Keep this item's earlier accesses before its later ones, as other items see them."""
    _outside()


def shuffle(value: T, lane: int) -> T:
    """The `value` of lane `lane % 32` in this item's run of 32."""
    _outside()


def fma(a: T, b: T, c: T) -> T:
    """`a * b + c`, rounded once."""
    _outside()


class atomic:
    """Indivisible changes to an element of 32 or 64 bits. Each returns the old value."""

    @staticmethod
    def add(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Add `value` to `array[index]`."""
        _outside()

    @staticmethod
    def min(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Lower `array[index]` to `value`."""
        _outside()

    @staticmethod
    def max(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Raise `array[index]` to `value`."""
        _outside()

    @staticmethod
    def exchange(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Set `array[index]` to `value`."""
        _outside()

    @staticmethod
    def compare_exchange(array: NDArray[Any], index: Index, expected: Any, value: Any) -> Any:
        """Set `array[index]` to `value` if it has the bits of `expected`."""
        _outside()
