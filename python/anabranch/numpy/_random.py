"""NumPy's random generators, with its streams, whose methods give lazy arrays.

Each derives from NumPy's class, so that libraries accept it, but passes its calls to a plain
generator: NumPy's methods call each other, and expect NumPy's arrays back.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy.random

from .._native import array_numpy, ndarray
from ._dispatch import Function, StandIn, native

_MODULE = "anabranch.numpy.random"


def _method(function: Function, name: str) -> Function:
    @wraps(function)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return array_numpy(name, function, (self._plain, *args), kwargs)

    return method


def _shuffle(x: Any, shuffle: Function, *args: Any, **kwargs: Any) -> None:
    if type(x) is ndarray:
        array_numpy("random.shuffle", shuffle, (x, *args), kwargs)
    else:
        # A list of lazy arrays would reach NumPy as a copy.
        shuffle(x, *args, **kwargs)


def _in_place_of(original: type) -> Callable[[Any], Any]:
    def complete(cls: Any) -> Any:
        cls._original, cls.__doc__, cls.__module__ = original, original.__doc__, _MODULE
        for name, member in vars(original).items():
            if name[0] != "_" and callable(member) and name not in vars(cls):
                setattr(cls, name, _method(member, f"random.{name}"))
        return cls

    return complete


@_in_place_of(numpy.random.Generator)
class Generator(numpy.random.Generator, metaclass=StandIn):
    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._plain = numpy.random.Generator(bit_generator)

    def __reduce__(self) -> Any:
        return type(self), (self.bit_generator,)

    @wraps(numpy.random.Generator.spawn)
    def spawn(self, n_children: int) -> Any:
        return [type(self)(child) for child in self.bit_generator.spawn(n_children)]

    @wraps(numpy.random.Generator.shuffle)
    def shuffle(self, x: Any, axis: int = 0) -> None:
        _shuffle(x, self._plain.shuffle, axis)


@_in_place_of(numpy.random.RandomState)
class RandomState(numpy.random.RandomState, metaclass=StandIn):
    def __init__(self, seed: Any = None) -> None:
        self.__setstate__(numpy.random.RandomState(seed))

    def __reduce__(self) -> Any:
        return type(self), (0,), self._plain

    def __setstate__(self, plain: Any) -> None:
        super().__init__(plain._bit_generator)
        self._plain = plain

    @wraps(numpy.random.RandomState.shuffle)
    def shuffle(self, x: Any) -> None:
        _shuffle(x, self._plain.shuffle)


@native(numpy.random.default_rng)
def _default_rng(seed: Any = None) -> Any:
    plain = array_numpy(None, numpy.random.default_rng, (seed,), None)
    return plain if hasattr(plain, "_plain") else Generator(plain.bit_generator)


@native(numpy.random.shuffle)
def _shuffle_globally(x: Any) -> None:
    _shuffle(x, numpy.random.shuffle)


REPLACEMENTS = [Generator, RandomState]
