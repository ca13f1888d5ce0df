"""Gives the native array class the rest of the methods and attributes of NumPy's."""

import sys
import warnings
from functools import wraps
from types import GenericAlias
from typing import Any

import numpy

from .._native import array_hooks, array_layout, array_lend, array_numpy, array_phantom, ndarray
from . import _views
from ._dispatch import Function, StandIn, array_function, counterpart
from ._flags import Flags
from ._products import matmul
from ._ufuncs import call_method

# Members that look at the elements, each with the reason that the report gives for the wait.
_READERS = {
    "a truth value": ["__bool__", "__contains__"],
    "conversion to Python": ["__complex__", "__float__", "__index__", "__int__", "item", "tolist"],
    "printing": ["__format__", "__repr__", "__str__"],
    "saving": ["dump", "dumps", "tobytes", "tofile"],
    "DLPack": ["__dlpack__"],
}


class _ArrayType(StandIn):
    """Lets programs use the class as they use NumPy's."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: Any, **options: Any) -> Any:
        """A subclass derives from NumPy's class, and its arrays are not lazy."""
        bases = tuple(numpy.ndarray if base is ndarray else base for base in bases)
        return type(name, bases, members, **options)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}:
            return _package().empty(*args, **kwargs)
        return array_numpy("ndarray", numpy.ndarray, args, kwargs)

    def __getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)


def _package() -> Any:
    return sys.modules[str(__package__)]


def _reader(name: str, why: str) -> Function:
    method = getattr(numpy.ndarray, name)

    @wraps(method)
    def read(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A subclass may call this as its base's method.
        return method(array_lend(self, why) if type(self) is ndarray else self, *args, **kwargs)

    return read


def _lent(name: str) -> property:
    """An attribute that exposes memory, and keeps the loan alive."""
    return property(
        lambda self: getattr(array_lend(self, name), name),
        lambda self, value: setattr(array_lend(self, name), name, value),
        doc=getattr(numpy.ndarray, name).__doc__,
    )


class _Members:
    """What is neither native nor simply passed to NumPy. `self` is a lazy array."""

    _original = numpy.ndarray
    __array_function__ = array_function
    __array_priority__ = 0.0
    data, flat = map(_lent, ("data", "flat"))
    device = "cpu"
    flags = property(Flags, doc=Flags.__doc__)
    # By this mark pandas knows a wrapper of a NumPy array, and calls `to_numpy`. Without it,
    # `frame.iloc[mask]` would take the truth values for positions.
    _typ = "npy_extension"

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        kind: Any = cls
        if kind is ndarray:
            return kind(*args, **kwargs)
        return numpy.ndarray.__new__(kind, *args, **kwargs)

    def __array__(self: Any, dtype: Any = None, /, *, copy: Any = None) -> Any:
        return numpy.array(array_lend(self, "conversion to NumPy"), dtype, copy=copy)

    @property
    def ctypes(self: Any) -> Any:
        """The array for `ctypes`. Its address may be kept, so the array stays lent for good."""
        return array_lend(self, "ctypes", "loan").ctypes

    @property
    def __array_interface__(self: Any) -> dict[str, Any]:
        loan = array_lend(self, "conversion to NumPy", "address")
        # NumPy keeps this entry, and so the loan.
        return {**loan.__array_interface__, "__ref": loan}

    def __array_namespace__(self: Any, /, *, api_version: str | None = None) -> Any:
        array_phantom(self).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return _package()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar and not array.ndim else _package().asarray(array)

    def __dlpack_device__(self: Any) -> Any:
        return array_phantom(self).__dlpack_device__()

    def __copy__(self: Any) -> Any:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: Any) -> Any:
        return self.copy("K")

    def __reduce__(self: Any) -> Any:
        return _package().array, (array_lend(self, "pickling"),)

    def __sizeof__(self: Any) -> int:
        return object.__sizeof__(self) + (int(self.nbytes) if self.base is None else 0)

    @property
    def real(self: Any) -> Any:
        """The real part of the array."""
        return _views.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        _views.real(self)[...] = value

    @property
    def imag(self: Any) -> Any:
        """The imaginary part of the array."""
        return _views.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        _views.imag(self)[...] = value

    @property
    def mT(self: Any) -> Any:
        """A view with the last two axes swapped."""
        return array_layout(getattr, self, ("mT",), None)

    def setflags(self: Any, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """Set whether the array is writeable. It is always aligned."""
        array_phantom(self).setflags(align=align, uic=uic)
        if write is not None:
            self._writeable = bool(write)

    def to_device(self: Any, device: Any, /, *, stream: Any = None) -> Any:
        """Return the array itself, for the device "cpu"."""
        array_phantom(self).to_device(device, stream=stream)
        return self

    def to_numpy(self: Any) -> Any:
        """Return a NumPy array on the same memory, as `numpy.asarray` does."""
        return array_lend(self, "conversion to NumPy")

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape and the size in place."""
        loan = array_lend(self, "resizing")
        if not loan.flags.forc:
            raise ValueError("resize only works on single-segment arrays")
        resized = numpy.array(loan, order="A")
        del loan
        resized.resize(*shape, refcheck=False)
        if resized.size != self.size:
            self._become(_package().array(resized), refcheck)
        else:
            order = "F" if self.flags.fnc else "C"
            self._become(self.reshape(resized.shape, order=order), False)


def complete_class() -> None:
    """Add the members, once every implementation has been registered."""
    array_hooks(_ArrayType, matmul, call_method)
    members = {name: _reader(name, why) for why, names in _READERS.items() for name in names}
    members |= vars(_Members)
    for name, member in vars(numpy.ndarray).items():
        if name[0] != "_" and name not in members and name not in vars(ndarray):
            members[name] = counterpart(member, f"ndarray.{name}")
    for name in members.keys() - {"__dict__", "__doc__", "__module__", "__weakref__"}:
        setattr(ndarray, name, members[name])
    # Plain NumPy's `shuffle` would go on to swap the rows of a lazy array as views, and lose them.
    warnings.filterwarnings("error", "you are shuffling a 'ndarray' object", UserWarning)
