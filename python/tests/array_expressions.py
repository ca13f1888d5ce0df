"""Writes seeded NumPy expressions and their data, for the programs of `array_programs`."""

import math
import random

import numpy

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
DTYPES = ["?", *INTEGERS, "f2", "f4", "f8", "c8", "c16"]
# A sum's tree changes its form at 32 and 1024 terms, and operations on more than 4096 are recorded.
LONG = [31, 32, 33, 63, 65, 100, 257, 1023, 1024, 1025, 1057, 2049, 4096, 4097, 9000]
SHORT = [1, 2, 3, 4, 5, 7, 8, 9, 12, 17]
MOST_ELEMENTS = 40_000

ARITHMETIC = ["+", "+", "+", "-", "-", "*", "*", "/", "//", "%"]
BITWISE = ["&", "|", "^", "<<", ">>"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
UNARY = "negative abs sqrt square sign floor ceil rint trunc isnan isfinite isinf logical_not conj"
BINARY = "add subtract multiply divide maximum minimum fmax fmin fmod logical_and logical_xor less"
MATHS = "exp log sin cos tanh arctan log1p expm1 exp2 log2 cbrt"


def data(seed, shape, dtype, special=False):
    """Numbers of moderate size. With `special`, a fifth are at the edges of the type."""
    generator, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    if dtype.kind == "b":
        return generator.random(shape) < 0.5
    if dtype.kind == "c":
        made = numpy.empty(shape, dtype)
        made.real, made.imag = (data(seed + k, shape, made.real.dtype, special) for k in (0, 1))
        return made
    if dtype.kind == "f":
        made, info = generator.uniform(-4, 4, shape), numpy.finfo(dtype)
        made = made.round() if seed % 4 == 0 else made
        edges = [0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan, info.max, info.smallest_subnormal]
    else:
        made, info = generator.integers(-9 * (dtype.kind == "i"), 20, shape), numpy.iinfo(dtype)
        edges = [0, 1, info.max, info.max - 1, info.min, info.bits, -1 if info.min else 2]
    made = made.astype(dtype)
    if special:
        chosen = generator.random(shape) < 0.2
        made[chosen] = generator.choice(numpy.array(edges, dtype), chosen.sum())
    return made


class Unfit(Exception):
    """The arrays at hand do not suit the statement that was begun."""


def subscript(parts):
    return f"[{', '.join(parts) or '...'}]"


class Expressions:
    """Writes expressions over the names that exist so far."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.names = {"np": numpy, "numpy": numpy, "data": data, "see": lambda value: None}
        mixed = self.random.sample(DTYPES, 3)
        self.dtypes = self.pick([["f8"], ["f8", "f4"], ["f4"], mixed[:1], mixed, mixed, DTYPES])
        self.is_special = self.chance(0.3)
        self.shape = self.new_shape()

    def chance(self, probability):
        return self.random.random() < probability

    def word(self, words):
        return self.pick(words.split())

    def value(self, text):
        try:
            return eval(text, self.names)
        except Exception:
            raise Unfit from None

    def kind(self, text):
        return numpy.asarray(self.value(text)).dtype.kind

    def new_shape(self):
        axes = self.pick([1, 1, 2, 2, 2, 2, 3, 3, 4, 5])
        while True:
            shape = [self.pick(LONG if self.chance(1.2 / axes) else SHORT) for _ in range(axes)]
            if self.chance(0.02):
                shape[self.random.randrange(axes)] = 0
            if math.prod(shape) <= MOST_ELEMENTS // 3:
                return tuple(shape)

    def array(self, suits=lambda array: True, letter="a"):
        """A name, more often a recent one, and its value."""
        found = [
            (name, value)
            for name, value in self.names.items()
            if name[0] == letter and isinstance(value, numpy.ndarray) and suits(value)
        ]
        if not found:
            raise Unfit
        return self.pick(found[-3:] if self.chance(0.4) else found)

    def span(self, length, count):
        """A slice of `count` indices among `length`."""
        steps = [step for step in (1,) * 6 + (-1, 2, -2, 3) if (count - 1) * abs(step) < length]
        step = self.pick(steps or [1])
        reach = (count - 1) * abs(step) + 1 if count else 0
        low = self.pick([0, length - reach, self.between(0, length - reach)])
        high = low + reach
        if not count:
            return f"{low}:{low}"
        if step < 0:
            return f"{high - 1 if high < length else ''}:{low - 1 if low else ''}:{step}"
        return f"{low or ''}:{high - length or ''}" + (f":{step}" if step > 1 else "")

    def index(self, length):
        if not length:
            raise Unfit
        return str(self.pick([0, -1, self.between(-length, length - 1)]))

    def part(self, name, array):
        """All of an array, nearly all of it, or any other view by basic indexing."""
        if self.chance(0.35):
            return name
        parts, is_most = [], self.chance(0.5)
        for length in array.shape:
            if not is_most and self.chance(0.25):
                parts.append(self.index(length))
            else:
                least = max(length - 2, min(length, 1)) if is_most else min(length, 1)
                parts.append(self.span(length, self.between(least * self.chance(0.98), length)))
            if self.chance(0.03):
                parts.append("None")
        has_axis = any(":" in part for part in parts)
        return name + subscript(parts if has_axis else [*parts, "..."])

    def view(self, suits=lambda array: True):
        """A view of some array, and its value."""
        text = self.part(*self.array(suits))
        if self.chance(0.1):
            text += ".T"
        if self.kind(text) == "c" and self.chance(0.3):
            text += self.pick([".real", ".imag"])
        return text, self.value(text)

    def target(self):
        """A view to write, with brackets at its end, and its value."""
        text, view = self.view(lambda array: array.flags.writeable or self.chance(0.1))
        return text if text.endswith("]") else f"{text}[...]", view

    def fitted(self, shape, letter="a"):
        """A view that broadcasts to `shape`, and if possible has it."""
        for is_exact in [self.chance(0.85)] * 8 + [False] * 3:
            text, array = self.array(letter=letter)
            if array.ndim > 1 and self.chance(0.15):
                text, array = f"{text}.T", array.T
            count = min(array.ndim, len(shape))
            ours, theirs = (
                sorted(self.random.sample(range(axes), count)) for axes in (array.ndim, len(shape))
            )
            parts, met = [], 0
            for axis, length in enumerate(array.shape):
                if axis not in ours:
                    parts.append(self.index(length))
                    continue
                at = theirs[ours.index(axis)]
                parts += ["None"] * (at - met)
                parts.append(
                    self.span(length, shape[at] if shape[at] <= length else min(length, 1))
                )
                met = at + 1
            parts += ["None"] * (len(shape) - met) if shape else ["..."]
            text += "" if set(parts) == {":"} else subscript(parts)
            if not is_exact or self.value(text).shape == shape:
                return text
        raise Unfit

    def number(self):
        scalars = [name for name in self.names if name[0] == "s" and name != "see"]
        if scalars and self.chance(0.2):
            return self.pick(scalars)
        if self.chance(0.15):
            return f"np.{numpy.dtype(self.pick(self.dtypes + DTYPES[::4]))}({self.between(0, 5)})"
        if self.is_special and self.chance(0.3):
            return self.word("np.nan np.inf (-0.0) 0 1e300 1e-40 255 (-129) 64 (2**63) (2**70) 2j")
        if numpy.dtype(self.pick(self.dtypes)).kind in "fc" or self.chance(0.15):
            return self.word("0.5 0.25 0.1 1.5 (-0.3) 2.0 2 1")
        return self.word("1 2 3 7 (-1) 0 True")

    def operand(self, shape, depth):
        return self.number() if self.chance(0.25) else self.formula(shape, depth)

    def formula(self, shape, depth=2):
        """Element-wise operations whose result broadcasts to `shape`."""
        if depth <= 0 or self.chance(0.15):
            return self.fitted(shape)
        first = self.formula(shape, depth - 1)
        for _ in range(5):
            try:
                text = self.operation(first, shape, depth - 1)
                if not self.chance(0.02):
                    self.value(text)
                return text
            except Unfit:
                pass
        return first

    def operation(self, x, shape, depth):
        kind, choice = self.kind(x), self.random.random()
        if choice < 0.6:
            operators = ARITHMETIC + BITWISE * (kind in "biu") + COMPARISONS * self.chance(0.2)
            a, b = self.random.sample([x, self.operand(shape, depth)], 2)
            return f"({a} {self.pick(operators)} {b})"
        if choice < 0.68:
            return f"np.{self.word(UNARY)}({x})"
        if choice < 0.74:
            return f"np.{self.word('exp reciprocal' if kind == 'c' else MATHS)}({x})"
        if choice < 0.81:
            name = self.word(BINARY + " hypot arctan2 power" * (kind == "f"))
            return f"np.{name}({x}, {self.operand(shape, depth)})"
        if choice < 0.87:
            a, b = self.random.sample([x, self.operand(shape, depth)], 2)
            return f"np.where({self.condition(shape)}, {a}, {b})"
        if choice < 0.94:
            return self.cast(x, self.pick(self.pick([self.dtypes, DTYPES])))
        forms = ["(-{})", "(~{})", "abs({})", "({} ** 2)", "({} ** 3)", "np.clip({}, 1, 3)"]
        return self.pick(forms + ["({} ** 0.5)", "({} ** -1)"] * (kind == "f")).format(x)

    def cast(self, x, dtype):
        return f"{self.storable(x, numpy.dtype(dtype))}.astype('{numpy.dtype(dtype)}')"

    def storable(self, x, dtype):
        """NumPy does not define the integer of a float that is out of range."""
        if self.kind(x) == "c" and dtype.kind != "c":
            x = f"({x}).real"
        if self.kind(x) == "f" and dtype.kind in "iu":
            x = f"np.fmin(np.fmax({x}, {-100 * (dtype.kind == 'i')}), 100)"
        return x

    def condition(self, shape):
        return f"({self.fitted(shape)} {self.pick(COMPARISONS)} {self.operand(shape, 0)})"

    def whole(self, text, shape):
        return text if self.value(text).shape == shape else f"np.broadcast_to({text}, {shape})"

    def source(self):
        """A view or a formula with at least one axis, and its value."""
        text, view = self.view(lambda array: array.ndim)
        if self.chance(0.5):
            text = self.formula(view.shape)
        if not (value := self.value(text)).ndim:
            raise Unfit
        return text, value

    def axis(self, array):
        return self.between(-array.ndim, array.ndim - 1)

    def indices(self, length, shape):
        """Integers within `length`, which repeat, and now and then one that is beyond it."""
        if not length:
            raise Unfit
        if len(shape) == 1 and shape[0] < 6:
            last = length - self.chance(0.95)
            return str([self.between(-length, last) for _ in range(shape[0])])
        made = f"np.arange({math.prod(shape)}).reshape({shape}) * {self.between(1, 9)}"
        if self.chance(0.4):
            made = self.whole(self.cast(self.fitted(shape), "i8"), shape)
        made = f"({made} % {length}{self.pick(['', '', f' - {length // 2}'])})"
        return made + self.pick(["", "", "", ".astype('int32')"])

    def fancy(self, array):
        """A subscript with arrays of integers on one axis or several."""
        shape = self.pick([(3,), (5,), (40,), (1100,), (4, 6)])
        chosen = self.random.sample(range(array.ndim), self.between(1, min(array.ndim, 2)))
        return subscript(
            self.indices(length, shape) if axis in chosen else self.span(length, min(length, 20))
            for axis, length in enumerate(array.shape)
        )
