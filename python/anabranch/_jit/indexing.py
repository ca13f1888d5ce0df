"""Reading and assigning to `a[i]`, for arrays, tuples and dicts."""

from collections.abc import Sequence
from dataclasses import replace

from .code import BOOL, Ref
from .folds import Folds
from .forms import choose, form_of
from .integers import Int, compared, derived, written
from .values import (
    Array,
    Either,
    Formula,
    Group,
    Number,
    Restart,
    Shaped,
    Thing,
    Unsupported,
    Value,
    described,
    is_none,
    is_sequence,
)


def _items(key: Value) -> Sequence[Value]:
    return (
        key.parts
        if isinstance(key, Group) and is_sequence(key) and key.maker is not list
        else [key]
    )


def _is_array(item: Value) -> bool:
    return isinstance(item, Array | Formula) or is_sequence(item)


class Indexing(Folds):
    """The part of the translator that takes subscripts."""

    def subscript(self, whole: Value, key: Value) -> Value:
        if isinstance(whole, Group) and is_sequence(whole):
            return self._part(whole, key)
        if isinstance(whole, Thing) and type(whole.value) is dict:
            name = (
                key.value
                if isinstance(key, Thing) and isinstance(key.value, str)
                else key.known
                if isinstance(key, Int)
                else None
            )
            if name is None or (found := self.item(whole, name)) is None:
                raise Unsupported("a dict is given a key that is no constant, or that it lacks")
            return found
        items = _items(key)
        if mask := self.mask_in(whole, items):
            assert isinstance(whole, Array | Formula)
            return replace(
                self.formula(whole),
                mask=mask,
                reads=self.formula(whole).reads | self.formula(mask).reads,
            )
        array = self._indexed(whole)
        if any(map(_is_array, items)):
            return self._gathered(array, items)
        view = self.view(array, items)
        is_element = not view.axes and not any(isinstance(item, Thing) for item in items)
        return Number(view.dtype.type, self.load(view, [])) if is_element else view

    def _indexed(self, whole: Value) -> Array:
        if not isinstance(whole, Array | Formula | Either):
            raise Unsupported(f"it indexes {described(whole)}")
        return self.array(whole)

    def mask_in(self, whole: Value, items: Sequence[Value]) -> Shaped | None:
        """The only index, if it is an array of truths that has the shape of `whole`."""
        mask = items[0] if len(items) == 1 else None
        if not (
            isinstance(whole, Array | Formula)
            and isinstance(mask, Array | Formula)
            and mask.dtype == BOOL
        ):
            return None
        if len(mask.shape) != len(whole.shape):
            raise Unsupported("a mask has fewer axes than its array")
        for own, its in zip(whole.shape, self.formula(mask).shape, strict=True):
            self.same_length(own, its)
        return mask

    def _part(self, whole: Group, key: Value) -> Value:
        parts, kind = whole.parts, list if whole.maker is list else tuple
        if isinstance(key, Group) and key.maker is slice:
            bounds = [None if is_none(one) else self.index(one).known for one in key.parts]
            if bounds[2] == 0 or any(
                bound is None and not is_none(one)
                for bound, one in zip(bounds, key.parts, strict=True)
            ):
                raise Unsupported("a tuple is sliced at places that are no constants")
            return Group(kind, parts[slice(*bounds)])
        index = self.index(key)
        if not parts or (index.known is not None and not -len(parts) <= index.known < len(parts)):
            raise Unsupported("a tuple is indexed beyond its end")
        if index.known is not None:
            return parts[index.known]
        at = (
            index
            if index.low >= 0
            else derived(
                "from_end", (index.low, max(index.high, len(parts))), index, Int(len(parts))
            )
        )
        self.bound(written(self, at), written(self, len(parts)), lambda *_: kind()[0])
        return self.one_of(parts, at)

    def one_of(self, parts: Sequence[Value], position: Int) -> Value:
        chosen, *others = map(self.kept, parts)
        memories = {one.memory: None for one in parts if isinstance(one, Array)}
        if len(memories) > 2 and len({memory.dtype for memory in memories}) == 1:
            self.lessons.unite(*(memory.key for memory in memories))
            raise Restart
        for at, part in enumerate(others, 1):
            # Arrays of different memories have to be made one first.
            self.join(form_of(chosen), form_of(part))
            chosen = choose(self, compared(self, "equal", position, at), part, chosen)
        return chosen

    def _gathered(self, array: Array, items: Sequence[Value]) -> Formula:
        """For arrays of integers that come first among the indices."""
        count = max(at for at, item in enumerate(items) if _is_array(item)) + 1
        if any(
            isinstance(item, Thing) or (isinstance(item, Group) and not is_sequence(item))
            for item in items[:count]
        ) or count > len(array.axes):
            raise Unsupported("an array of indices comes after a slice")
        rest = self.view(array, [Group(slice, (Thing(None),) * 3)] * count + list(items[count:]))
        given = [
            self.shaped(item)
            if _is_array(item)
            else self.checked(self.position(item), rest.shape[at], at)
            for at, item in enumerate(items[:count])
        ]
        arrays = [one for one in given if isinstance(one, Formula)]
        if any(one.dtype.kind not in "iu" or one.dtype == "u8" for one in arrays):
            raise Unsupported("an array of indices is a mask among others, or of uint64 or floats")
        shape, takes = self.broadcast([one.shape for one in arrays])

        def at(indices: Sequence[Int]) -> Ref:
            taking, place = iter(takes), []
            for axis, one in enumerate(given):
                if isinstance(one, Formula):
                    number = Number(one.dtype.type, one.at(next(taking)(indices[: len(shape)])))
                    one = self.checked(self.as_int(number), rest.shape[axis], axis)
                place.append(one)
            return self.load(rest, [*place, *indices[len(shape) :]])

        reads = {
            memory: stores
            for one in (*arrays, self.formula(rest))
            for memory, stores in one.reads.items()
        }
        return Formula(
            array.dtype,
            (*shape, *rest.shape[count:]),
            at,
            reads,
            2 + sum(one.operations for one in arrays),
            may_fail=True,
        )

    def store_item(self, whole: Value, key: Value, value: Value) -> None:
        if not isinstance(whole, Array | Either):
            raise Unsupported(f"it assigns to an item of {described(whole)}")
        array, items = self.array(whole), _items(key)
        if mask := self.mask_in(array, items):
            return self.store_all(array, value, mask)
        if any(map(_is_array, items)):
            raise Unsupported("it stores through an array of indices")
        view = self.view(array, items)
        if view.axes:
            return self.store_all(view, value)
        return self.store(view, [], self.stored_as(self.operand(value), view.dtype))
