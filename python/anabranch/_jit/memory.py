"""The elements of arrays: where new ones lie, and how they are loaded and stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .code import ARENA, INT, Dtype, Ref
from .control import is_few
from .forms import arrays_in
from .integers import Int, compared, least, product, written
from .numbers import Numbers
from .values import Array, Axis, Memory, Unsupported

_WINDOW = 1 << 30
"""The address space for an array whose size is no constant."""
_LINE = 64
_STAGGER = 13 * _LINE
_MOST_WINDOWS = 8


class Access(NamedTuple):
    memory: Memory
    place: tuple[Int, ...]
    is_store: bool


class Elements(Numbers):
    """The part of the translator that owns the arena.

    Each place that makes an array has *windows* in that.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._windows: dict[tuple[Any, int, int], int] = {}
        self._probed: list[Access] | None = None
        self._arena = Int.of(self.given(INT, ARENA), 0, 2**56)

    def accessed(self, access: Access) -> None:
        """For a parallel loop to look at."""

    @contextmanager
    def probing(self) -> Iterator[list[Access]]:
        """Collects the loads of what is written meanwhile, and then drops that."""
        self._probed = found = list[Access]()
        try:
            with self.inside([]):
                yield found
        finally:
            self._probed = None

    def load(self, array: Array, indices: Sequence[Int]) -> Ref:
        memory, place = array.memory, array.place(indices)
        memory.loads += 1
        if self._probed is not None:
            self._probed.append(Access(memory, place, False))
            return self.fresh(memory.dtype)
        if memory.parameter is None:
            return self.get(self._variable(memory, place))
        self.accessed(Access(memory, place, False))
        return self.fresh(
            memory.dtype, "load", memory.parameter, [written(self, at).id for at in place]
        )

    def store(
        self, array: Array, indices: Sequence[Int], value: Ref, is_first: bool = False
    ) -> None:
        """One that `is_first` gives a new array its value."""
        memory, place = array.memory, array.place(indices)
        if not is_first:
            self.note_store(memory)
        if not all(self.inputs[at].object.flags.writeable for at in memory.inputs if not is_first):
            raise Unsupported("it stores to an array that is read-only")
        if memory.parameter is None:
            return self.set(self._variable(memory, place), value)
        self.accessed(Access(memory, place, True))
        return self.emit(
            "store", memory.parameter, [written(self, at).id for at in place], value.id
        )

    def _variable(self, memory: Memory, place: Sequence[Int]) -> Ref:
        offset = place[1].known
        if offset is None or not 0 <= offset < len(memory.variables):
            self.in_memory(memory)
        return memory.variables[offset or 0]

    def allocate(self, dtype: Dtype, shape: Sequence[Int], is_fortran: bool = False) -> Array:
        """Its elements may be anything."""
        if is_fortran:
            array = self.allocate(dtype, shape[::-1])
            return Array(array.memory, array.start, array.axes[::-1])
        key = (*self.new_key(), dtype)
        if is_few(shape) and key not in self.lessons.indexed:
            scope, zero = self.open[-1].body, self.constant(dtype, 0)
            with self.inside([]) as declarations:
                variables = [self.declare(zero) for _ in range(product(shape).known or 0)]
            self.open[-1].declarations += declarations
            memory, base = Memory(dtype, key, None, True, variables, scope), Int(0)
        else:
            memory = self.flat(dtype, key)
            base = self._free_window(memory, key, self._capacity(dtype, shape))
        axes, step = list[Axis](), Int(1)
        for length in reversed(shape):
            axes.insert(0, Axis(length, (Int(0), step)))
            step = (step * length).within(0, _WINDOW)
        return Array(memory, (base, Int(0)), tuple(axes), is_contiguous=True)

    def lasting(self, dtype: Dtype, length: int) -> Array:
        """The one vector of this dtype that is kept for the whole run."""
        base = self._window(key := ("lasting", dtype), 0, length * dtype.itemsize, dtype)
        return Array(self.flat(dtype, key), (base, Int(0)), (Axis(Int(length), (Int(0), Int(1))),))

    def _capacity(self, dtype: Dtype, shape: Sequence[Int]) -> int:
        most, size = _WINDOW // dtype.itemsize, Int(1)
        for length in shape:
            size = least(size * least(length, most + 1), most + 1)
        self.hand_over_unless(
            compared(self, "less_equal", size, most), "it makes an array of more than 1 GiB"
        )
        return min(size.high, most) * dtype.itemsize

    def _window(self, key: Any, number: int, capacity: int, dtype: Dtype) -> Int:
        if (key, number, capacity) not in self._windows:
            self._windows[key, number, capacity] = self.program.arena_bytes
            self.program.arena_bytes += -(-capacity // _LINE) * _LINE + (
                _STAGGER if capacity > 4096 else _LINE
            )
        return (
            self._arena // dtype.itemsize + self._windows[key, number, capacity] // dtype.itemsize
        )

    def _free_window(self, memory: Memory, key: Any, capacity: int) -> Int:
        """One that no array from an earlier turn is still in."""
        held = [
            value
            for frame in self.frames
            for name, value in frame.before.items()
            if name in self.live(frame)
        ]
        held += [turn[0] for frame in self.frames for turn in frame.turns.values()]
        bases = dict.fromkeys(
            array.start[0] for value in held for array in arrays_in(value) if array.memory is memory
        )
        if len(bases) >= _MOST_WINDOWS:
            raise Unsupported("too many arrays of one turn are kept for the next")
        first, *others = (
            self._window(key, number, capacity, memory.dtype) for number in range(len(bases) + 1)
        )
        chosen = written(self, first)
        for window in others:
            is_free = self.truth(True)
            for base in bases:
                is_free = self.both(is_free, compared(self, "not_equal", base, window))
            chosen = self.select(is_free, written(self, window), chosen)
        return Int.of(chosen, 0, 2**56) if others else first

    def spilled(self, array: Array, done: dict[Memory, Memory]) -> Array:
        """The same in the arena, where Python can read it."""
        memory = array.memory
        if memory.parameter is not None:
            return array
        base = self._window(
            memory.key, -1, len(memory.variables) * memory.dtype.itemsize, memory.dtype
        )
        if memory not in done:
            done[memory] = self.flat(memory.dtype, (*memory.key, "spilled"))
            for at, variable in enumerate(memory.variables):
                place = [written(self, base).id, written(self, at).id]
                self.emit("store", done[memory].parameter, place, self.get(variable).id)
        return Array(done[memory], (base, array.start[1]), array.axes)
