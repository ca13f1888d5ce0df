"""The functions that a compiled loop can call, other than the user's: Python's own, `math` and
ufuncs.

Each takes the translator and the values of its arguments. `routines.py` adds NumPy's other
functions.
"""

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from . import prelude
from .code import COMPLEX, FLOAT, NAMES, Ref
from .forms import as_dtype
from .indexing import Indexing
from .integers import Int, greatest
from .values import (
    NONE,
    PYTHON,
    Array,
    Either,
    Formula,
    Group,
    Number,
    Restart,
    Scalar,
    Thing,
    Unsupported,
    Value,
    described,
    is_named_tuple,
    is_none,
    is_sequence,
    kind_of,
)

Handler = Callable[..., Value]
H = TypeVar("H", bound=Handler)
FUNCTIONS: dict[Any, Handler] = {}


class Library(Indexing):
    """What a function needs of the translator."""

    def inline(self, function: Thing, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        raise NotImplementedError

    def in_order(self, why: str) -> None:
        """Keeps a parallel loop from being one."""
        if self.is_parallel:
            self.lessons.serial = why
            raise Restart

    def written_in_python(self, function: Callable[..., Any], *arguments: Value) -> Value:
        return self.inline(Thing(function), list(arguments), {})

    def condition(self, value: Value) -> Ref:
        """`bool(value)`."""
        if isinstance(value, Thing) and (value.value is None or isinstance(value.value, str)):
            return self.truth(bool(value.value))
        if isinstance(value, Group) and is_sequence(value):
            return self.truth(bool(value.parts))
        if isinstance(value, Either) and any(map(is_none, value.options)):
            # It counts as a zero.
            value = Either(
                value.tag, tuple(Int(0) if is_none(one) else one for one in value.options)
            )
        truth = self.cases(
            [self.operand(value)],
            lambda number: Number(bool, self.is_nonzero(as_dtype(self, number, _dtype(number)))),
        )
        assert isinstance(truth, Number)
        return truth.ref

    def is_none(self, value: Value) -> Ref:
        if not isinstance(value, Either):
            return self.truth(is_none(value))
        places = [at for at, one in enumerate(value.options) if is_none(one)]
        return self.with_constant("equal", value.tag, places[0]) if places else self.truth(False)

    def parts_of(self, value: Value, most: int = 16) -> list[Value] | None:
        """Those of a tuple, or of an array whose length is a small constant."""
        if isinstance(value, Group) and is_sequence(value):
            return list(value.parts)
        if (
            isinstance(value, Array | Formula)
            and value.shape
            and (count := value.shape[0].known) is not None
            and count <= most
        ):
            array = self.array(value)
            return [self.subscript(array, Int(at)) for at in range(count)]
        return None

    def range_of(self, value: Group) -> tuple[Int, Int, Int]:
        """Its start, its length and its step."""
        start, stop, step = map(self.index, value.parts)
        span = self.index(self.on_integers("subtract", stop, start))
        if step.low > 0 or step.high < 0:
            size, span = (step, span) if step.low > 0 else (-step, -span)
            return start, greatest((span - 1) // size + 1, 0), step
        return start, greatest(-(-span // step), 0), step


def _dtype(number: Scalar) -> np.dtype[Any]:
    return number.ref.dtype if isinstance(number, Number) else PYTHON[int]


def handles(*functions: Any) -> Callable[[H], H]:
    def register(handler: H) -> H:
        FUNCTIONS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def handler_of(function: Any) -> Handler | None:
    if isinstance(function, np.ufunc) and function not in FUNCTIONS:
        return partial(_ufunc, function)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return partial(_outer, owner) if function.__name__ == "outer" else None
    if isinstance(function, type) and issubclass(function, np.generic):
        return partial(_cast, function)
    if isinstance(function, type) and is_named_tuple(function):
        return partial(_named_tuple, function)
    return FUNCTIONS.get(function) if getattr(type(function), "__hash__", None) else None


def _ufunc(function: np.ufunc, t: Library, *operands: Value, out: Value = NONE) -> Value:
    if len(operands) == function.nin + 1:
        operands, out = operands[:-1], operands[-1]
    if (
        len(operands) != function.nin
        or function.nout != 1
        or getattr(np, function.__name__, None) is not function
    ):
        raise Unsupported(f"this call of `{function.__name__}` is not compiled")
    result = t.elementwise(function.__name__, *operands)
    return result if is_none(out) else stored_in(t, out, result)


def _outer(function: np.ufunc, t: Library, a: Value, b: Value, /) -> Value:
    columns = t.view(t.array(a), [Thing(...), *[NONE] * len(t.shaped(b).shape)])
    return _ufunc(function, t, columns, b)


def stored_in(t: Library, out: Value, result: Value) -> Value:
    """As a ufunc stores its result."""
    if not isinstance(out, Array) or not isinstance(result, Array | Formula | Number):
        raise Unsupported(f"a result is stored in {described(out)}")
    dtype = result.ref.dtype if isinstance(result, Number) else result.dtype
    if not np.can_cast(dtype, out.dtype, "same_kind") or len(getattr(result, "shape", ())) > len(
        out.axes
    ):
        raise Unsupported(f"a result of {dtype} does not suit its array of {out.dtype}")
    t.store_all(
        out,
        Number(out.dtype.type, t.cast(result.ref, out.dtype))
        if isinstance(result, Number)
        else result,
    )
    return out


def _cast(kind: type[np.generic], t: Library, value: Value) -> Value:
    if kind not in {dtype.type for dtype in NAMES}:
        raise Unsupported(f"`{kind.__name__}` is not compiled")
    if isinstance(value, Array | Formula):
        return t.as_type(value, np.dtype(kind))
    return Number(kind, t.stored_as(value, np.dtype(kind), is_cast=True))


def _named_tuple(kind: Any, t: Library, *parts: Value, **named: Value) -> Value:
    rest = kind._fields[len(parts) :]
    if set(rest) != set(named) or len(parts) > len(kind._fields):
        raise Unsupported(f"`{kind.__name__}` is not given each of its fields")
    return t.kept(Group(kind, (*parts, *(named[name] for name in rest))))


@handles(len)
def _len(t: Library, value: Value, /) -> Value:
    if isinstance(value, Array | Formula) and t.formula(value).shape:
        return value.shape[0]
    if isinstance(value, Group) and (is_sequence(value) or value.maker is range):
        return t.range_of(value)[1] if value.maker is range else Int(len(value.parts))
    raise Unsupported(f"it takes the length of {described(value)}")


def ranged(
    maker: Any, t: Library, first: Value, stop: Value | None = None, step: Value | None = None, /
) -> Value:
    parts = [Int(0), t.index(first)] if stop is None else [t.index(first), t.index(stop)]
    parts.append(Int(1) if step is None else t.index(step))
    t.fault_unless(t.condition(parts[2]), lambda: range(0, 0, 0))
    return Group(maker, tuple(parts))


FUNCTIONS[range] = partial(ranged, range)
FUNCTIONS[bool] = lambda t, value, /: Number(bool, t.condition(value))
FUNCTIONS[int] = lambda t, value, /: t.cases([t.operand(value)], t.truncated)
FUNCTIONS[float] = lambda t, value, /: Number(float, t.stored_as(t.operand(value), FLOAT))
FUNCTIONS[abs] = lambda t, value, /: t.elementwise("absolute", value, is_operator=True)
FUNCTIONS[pow] = lambda t, a, b, /: t.elementwise("power", a, b, is_operator=True)
FUNCTIONS[divmod] = lambda t, a, b, /: Group(
    tuple, (t.operate("floor_divide", a, b), t.operate("remainder", a, b))
)
FUNCTIONS[operator.index] = lambda t, value, /: t.index(value)
FUNCTIONS[enumerate] = lambda t, items, start=None: Group(
    enumerate, (t.kept(items), t.index(start or Int(0)))
)
FUNCTIONS[zip] = lambda t, first, *others: t.kept(Group(zip, (first, *others)))
FUNCTIONS[reversed] = lambda t, items, /: t.kept(Group(reversed, (items,)))


@handles(slice)
def _slice(t: Library, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Group(slice, (NONE, first, step) if stop is None else (first, stop, step))


@handles(complex)
def _complex(t: Library, real: Value, imag: Value | None = None) -> Value:
    if imag is None:
        return Number(complex, t.stored_as(real, COMPLEX))
    return Number(complex, t.complex(t.stored_as(real, FLOAT), t.stored_as(imag, FLOAT)))


def _extreme(is_greatest: bool, t: Library, first: Value, *others: Value) -> Value:
    parts = [first, *others] if others else t.parts_of(first)
    if not parts:
        return t.written_in_python(
            prelude.largest if is_greatest else prelude.smallest, t.array(first)
        )
    if any(map(is_sequence, parts)):
        raise Unsupported("it puts tuples in order")
    return reduce(partial(t.extreme, is_greatest), map(t.operand, parts))


FUNCTIONS[max], FUNCTIONS[min] = partial(_extreme, True), partial(_extreme, False)


@handles(sum)
def _sum(t: Library, items: Value, /, start: Value | None = None) -> Value:
    if (parts := t.parts_of(items)) is None:
        return t.written_in_python(prelude.total, t.kept(items), start or Int(0))
    return reduce(lambda a, b: t.elementwise("add", a, b, is_operator=True), parts, start or Int(0))


def _rounded(name: str, t: Library, value: Value, /) -> Value:
    def compute(number: Scalar) -> Value:
        if _dtype(number).kind == "b" and kind_of(number) is not bool:
            raise Unsupported("one of NumPy's truths is rounded")
        if isinstance(number, Number) and number.ref.dtype.kind == "f":
            number = Number(number.kind, t.apply(name, number.ref))
        return t.truncated(number)

    return t.cases([value], compute)


FUNCTIONS.update({round: partial(_rounded, "rint"), math.floor: partial(_rounded, "floor")})
FUNCTIONS.update({math.ceil: partial(_rounded, "ceil"), math.trunc: partial(_rounded, "trunc")})
FUNCTIONS[math.gcd] = lambda t, a, b, /: t.written_in_python(prelude.gcd, t.index(a), t.index(b))

# NumPy's name for each of `math`'s functions, or else the compiler's.
_MATHS = {
    **{
        name: name
        for name in (
            "sqrt",
            "exp",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
        )
    },
    **{
        name: name
        for name in (
            "fabs",
            "hypot",
            "copysign",
            "fmod",
            "degrees",
            "radians",
            "isnan",
            "isinf",
            "isfinite",
            "cbrt",
            "exp2",
        )
    },
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"pow": "power", "erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "ln_gamma"},
}
_NEVER_FAIL = (
    "fabs",
    "copysign",
    "radians",
    "degrees",
    "cbrt",
    "tanh",
    "atan",
    "atan2",
    "asinh",
    "erf",
    "erfc",
    "hypot",
)


def _maths(name: str, t: Library, *operands: Value) -> Value:
    function, own = getattr(math, name), _MATHS[name]
    if name == "log" and len(operands) == 2:
        return t.operate("divide", *(_maths(name, t, one) for one in operands))
    if len(operands) != (getattr(np, own).nin if hasattr(np, own) else 1):
        raise Unsupported(f"this call of `{name}` is not compiled")
    refs = [t.stored_as(t.operand(one), FLOAT) for one in operands]
    result = t.compute(own, refs) if hasattr(np, own) else t.plain(own, *refs)
    x = refs[0]
    if name.startswith("is") or name in _NEVER_FAIL:
        return Number(bool if name.startswith("is") else float, result)
    if name == "sqrt":
        t.fault_unless(t.negated(t.with_constant("less", x, 0)), function, Number(float, x))
    elif len(refs) == 1:
        is_kept = t.either(
            t.apply("isnan", x), t.both(t.apply("isinf", x), t.apply("isinf", result))
        )
        t.fault_unless(t.either(t.apply("isfinite", result), is_kept), function, Number(float, x))
    else:
        is_usual = t.both(
            *(
                t.negated(t.apply("isnan", ref)) if name == "fmod" else t.apply("isfinite", ref)
                for ref in refs
            )
        )
        is_large = t.both(t.apply("isinf", result), t.is_nonzero(x))
        t.fault_unless(t.negated(t.both(is_usual, is_large)), lambda: math.pow(1e300, 2))
        t.fault_unless(
            t.either(t.apply("isfinite", result), t.negated(is_usual)), lambda: math.fmod(1, 0)
        )
    return Number(float, result)


FUNCTIONS.update(
    {getattr(math, name): partial(_maths, name) for name in _MATHS if hasattr(math, name)}
)


@handles(cmath.exp)
def _exponential(t: Library, value: Value, /) -> Value:
    power = t.stored_as(value, COMPLEX)
    result = t.apply("exp", power)
    t.hand_over_unless(t.apply("isfinite", result), "a complex exponential is not finite")
    return Number(complex, result)
