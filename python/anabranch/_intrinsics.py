"""The functions that have a meaning only inside a kernel. The translator finds them by identity."""

from typing import Any, NoReturn, TypeVar

from numpy.typing import NDArray

from ._errors import Error

T = TypeVar("T")
Index = int | tuple[int, ...]
# What `kind` gives.
BOOL, UNSIGNED, SIGNED, FLOAT, COMPLEX = range(5)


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
    """An array of constant shape for each group, with unspecified contents.

    With a shape of 0, it has the launch's `shared_bytes`. All such arrays are the same memory.
    """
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


def shuffle_up(value: T, delta: int) -> T:
    """The `value` of the lane `delta` below this one, or this lane's own if there is none."""
    _outside()


def shuffle_down(value: T, delta: int) -> T:
    """The `value` of the lane `delta` above this one, or this lane's own if that is past 31."""
    _outside()


def shuffle_xor(value: T, mask: int) -> T:
    """The `value` of lane `lane_id() ^ mask`."""
    _outside()


def ballot(condition: Any) -> int:
    """A uint32 with a bit for each lane of this item's run of 32 whose `condition` holds."""
    _outside()


def vote_any(condition: Any) -> bool:
    """Whether `condition` holds in some lane of this item's run of 32."""
    _outside()


def vote_all(condition: Any) -> bool:
    """Whether `condition` holds in every lane of this item's run of 32."""
    _outside()


def random_bits(seed: int, counter: int) -> int:
    """A random uint64 that depends only on its arguments, and is the same on every device."""
    _outside()


def random_uniform(seed: int, counter: int, dtype: Any = float) -> float:
    """As `random_bits`, for a float32 or a float64 from 0 up to 1, which is left out."""
    _outside()


def random_normal(seed: int, counter: int, dtype: Any = float) -> float:
    """As `random_bits`, for a normal float32 or float64 with a mean of 0 and a variance of 1."""
    _outside()


def refuse(message: str) -> NoReturn:
    """A `CompileError`, unless the types rule its branch out."""
    _outside()


def ndim(value: Any) -> int:
    """The axes of an array. A number has 0, and a tuple 1."""
    _outside()


def kind(value: Any) -> int:
    """0 to 4 for a bool, an unsigned or a signed integer, a float and a complex number.

    An array has that of its elements.
    """
    _outside()


def named(fields: tuple[str, ...], *parts: Any) -> Any:
    """A named tuple."""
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
    def sub(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Subtract `value` from `array[index]`."""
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
    def and_(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Keep only the bits of `value` in the integer `array[index]`."""
        _outside()

    @staticmethod
    def or_(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Set the bits of `value` in the integer `array[index]`."""
        _outside()

    @staticmethod
    def xor(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Flip the bits of `value` in the integer `array[index]`."""
        _outside()

    @staticmethod
    def exchange(array: NDArray[Any], index: Index, value: Any) -> Any:
        """Set `array[index]` to `value`."""
        _outside()

    @staticmethod
    def compare_exchange(array: NDArray[Any], index: Index, expected: Any, value: Any) -> Any:
        """Set `array[index]` to `value` if it has the bits of `expected`."""
        _outside()
