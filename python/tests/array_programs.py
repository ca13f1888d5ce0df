"""Writes seeded NumPy programs, as lists of statements in Python.

A program uses `np`, which is the module under test, `numpy`, `data`, and `see`, which looks at a
value. Names that start with `p` hold NumPy's own arrays. Each statement is tried on NumPy as it is
written, so the next one knows the shapes and types. A few that raise are kept.
"""

import math
import random
import warnings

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
REDUCTIONS = "sum sum sum sum max min prod mean any all argmax argmin var"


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


def program(seed):
    """The statements of this seed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Writer(seed).write()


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


class Writer(Expressions):
    """Each method in `KINDS` gives a statement, or yields several."""

    def __init__(self, seed):
        super().__init__(seed)
        self.statements, self.count = [], 0

    def write(self):
        # Programs that dwell on a few kinds of statement meet more of their combinations.
        weights = [weight * self.pick([0, 1, 1, 4]) + 0.01 for weight in KINDS.values()]
        length = self.between(5, 25)
        while len(self.statements) < length:
            is_bare = sum(name[0] == "a" for name in self.names) < 2
            (kind,) = [Writer.create] if is_bare else self.random.choices(list(KINDS), weights)
            try:
                made = kind(self)
                for statement in [made] if isinstance(made, str) else made:
                    self.add(statement)
            except Unfit:
                pass
        return self.statements

    def add(self, statement):
        names = dict(self.names)
        try:
            exec(statement, names)
        except Exception:
            if "\n" not in statement and self.chance(0.15):
                self.statements.append(statement)
            raise Unfit from None
        if any(
            isinstance(one, numpy.ndarray) and one.size > MOST_ELEMENTS for one in names.values()
        ):
            raise Unfit
        self.names = names
        self.statements.append(statement)

    def fresh(self, letter="a"):
        self.count += 1
        return f"{letter}{self.count}"

    def bind(self, text):
        return f"{self.fresh('a' if isinstance(self.value(text), numpy.ndarray) else 's')} = {text}"

    def numbers(self, shape, dtype):
        return f"data({self.between(0, 99)}, {shape}, '{dtype}'{', True' * self.is_special})"

    def create(self):
        shape = self.shape if self.chance(0.8) else self.new_shape()
        dtype, order = numpy.dtype(self.pick(self.dtypes)), ", order='F'" * self.chance(0.12)
        if self.chance(0.8):
            return self.bind(f"np.array({self.numbers(shape, dtype)}{order})")
        forms = [
            f"np.zeros({shape}, '{dtype}'{order})",
            f"np.full({shape}, 3, '{dtype}'{order})",
            f"np.arange({math.prod(shape)}).astype('{dtype}').reshape({shape})",
            f"np.linspace(-1, 2, {shape[-1]})",
            f"np.ones_like({self.view()[0]})",
        ]
        return self.bind(self.pick(forms))

    def alias(self):
        x, view = self.view()
        order = tuple(self.random.sample(range(view.ndim), view.ndim))
        factor = self.pick([n for n in range(1, 40) if view.size % n == 0])
        forms = [
            *[x] * 4,
            f"{x}.transpose({order})",
            f"{x}.reshape({factor}, -1)",
            f"{x}.reshape(-1, {factor}, order='{self.pick('CCF')}')",
            f"{x}.reshape({view.shape[::-1]})",
            f"{x}.ravel()",
            f"np.flip({x})",
            f"np.broadcast_to({x}, {(2, *view.shape)[-5:]})",
            f"{x}.{self.word('real imag squeeze() diagonal()')}",
        ]
        if view.dtype.kind in "iu":
            forms.append(f"{x}.view('{self.pick(INTEGERS)}')")
        return self.bind(self.pick(forms))

    def compute(self):
        text = self.formula(self.view()[1].shape, self.between(1, 3))
        return f"{self.array()[0]} = {text}" if self.chance(0.2) else self.bind(text)

    def store(self):
        target, view = self.target()
        value = self.operand(view.shape, self.between(0, 3))
        return f"{target} = {self.storable(value, view.dtype)}"

    def shift(self):
        """A store from the same array, a little to one side."""
        name, array = self.array(lambda array: array.size > 1)
        counts = [max(length - self.between(0, 2), 1) for length in array.shape]
        to, a, b = (name + subscript(map(self.span, array.shape, counts)) for _ in range(3))
        return self.pick([f"{to} = {a}", f"{to} += {a}", f"{to} = {a} + {b}", f"{to} -= {a} * {b}"])

    def update(self):
        target, view = self.target()
        operator = self.pick(ARITHMETIC + BITWISE * (view.dtype.kind in "biu"))
        value = self.operand(view.shape, self.between(0, 2))
        return f"{target.removesuffix('[...]')} {operator}= {value}"

    def ufunc(self):
        target, view = self.target()
        name = self.word(self.pick([BINARY, BINARY, UNARY, "exp"]))
        operands = [self.pick([target, self.formula(view.shape, 1)])]
        operands += [self.operand(view.shape, 1)] * (getattr(numpy, name).nin - 1)
        where = f", where={self.condition(view.shape)}" if self.chance(0.5) else ""
        return f"np.{name}({', '.join(operands)}, out={target}{where})"

    def mask(self):
        x, view = self.view(lambda array: array.ndim)
        shape = view.shape if self.chance(0.8) else view.shape[:1]
        m = self.whole(self.condition(shape), shape)
        if self.chance(0.6):
            yield f"{(name := self.fresh())} = {m}"
            m = name
        if self.chance(0.15):
            yield self.store()
        other = self.whole(self.formula(view.shape, 1), view.shape)
        for _ in range(self.between(1, 2)):
            chosen, operator = f"{x}[{m}]", self.pick(ARITHMETIC)
            right = self.pick([self.number(), f"{other}[{m}]", chosen])
            value = self.pick([f"({chosen} {operator} {right})", right, f"{chosen}[::-1]"])
            if self.chance(0.4):
                reduction = self.pick(["", ".sum()", ".sum()", ".mean()", ".max()", ".size"])
                yield self.bind(self.pick([chosen, f"({chosen} {operator} {right})"]) + reduction)
            elif self.chance(0.3):
                yield f"{chosen} {operator}= {right}"
            else:
                yield f"{chosen} = {self.storable(value, view.dtype)}"

    def gather(self):
        x, value = self.source()
        return self.bind(x + self.fancy(value) + self.pick(["", "", " * 2", ".sum(axis=0)"]))

    def scatter(self):
        x, view = self.view(lambda array: array.ndim)
        if not view.ndim:
            raise Unfit
        target = x + self.fancy(view)
        shape = self.value(target).shape
        value = self.pick([self.operand(shape, 1), f"np.array({self.numbers(shape, view.dtype)})"])
        return f"{target} {self.pick(['=', '=', '+='])} {self.storable(value, view.dtype)}"

    def reduce(self):
        (x, value), name = self.source(), self.word(REDUCTIONS)
        axes = tuple(self.random.sample(range(value.ndim), self.between(1, value.ndim)))
        axis = self.pick([None, self.axis(value), self.axis(value), -1 if "arg" in name else axes])
        options = [f"axis={axis}"] * (axis is not None) + ["keepdims=True"] * self.chance(0.3)
        if name == "sum" and value.dtype.kind != "c" and self.chance(0.15):
            options.append(f"dtype='{self.pick(['f4', 'f8', value.dtype])}'")
        if self.chance(0.6):
            return self.bind(f"{x}.{name}({', '.join(options)})")
        if name == "var" and not isinstance(axis, tuple):
            name = self.word("var linalg.norm count_nonzero")
        return self.bind(f"np.{name}({', '.join([x, *options])})")

    def scan(self):
        x, value = self.source()
        name = "cumprod" if value.dtype.kind != "c" and self.chance(0.2) else "cumsum"
        return self.bind(f"np.{name}({x}, axis={self.pick([None, *[self.axis(value)] * 3])})")

    def copy(self):
        """A copy, and then a store to it or to its source."""
        (x, view), name = self.view(), self.fresh()
        forms = ["{}.copy()", "{}.copy()", "np.copy({})", "np.array({})", "{}.flatten()", "+{}"]
        yield f"{name} = {self.pick(forms).format(x)}"
        if self.chance(0.5):
            yield self.compute()
        written = self.pick([x, x, name])
        target = self.part(written, self.value(written))
        value = self.storable(self.operand(self.value(target).shape, 1), view.dtype)
        yield f"{target}[...] = {value}"

    def neighbours(self, shape):
        """The subscript of an interior, and some of the same size beside it."""
        widths = [self.pick([1, 1, 1, 2, 0]) if length > 4 else int(length > 2) for length in shape]

        def moved(offsets):
            pairs = zip(widths, offsets, strict=True)
            return subscript(f"{w + d or ''}:{d - w or ''}" for w, d in pairs)

        offsets = [[self.between(-w, w) for w in widths] for _ in range(self.between(2, 4))]
        return moved([0] * len(shape)), [moved(one) for one in offsets]

    def temporary(self):
        """A value that is read at several offsets, and then perhaps has no name."""
        x, value = self.source()
        name, is_costly = self.fresh(), value.dtype.kind != "c" and self.chance(0.5)
        yield f"{name} = " + (f"np.sin({x}) / np.exp({x})" if is_costly else f"{x} * 2")
        inner, others = self.neighbours(value.shape)
        total = f" {self.pick('+-*')} ".join(name + one for one in others)
        if self.chance(0.3):
            yield self.store()
        if self.chance(0.3):
            target = self.fitted(value.shape)
            yield f"{target}{inner} = {self.storable(total, self.value(target).dtype)}"
        else:
            yield f"{self.pick([name, self.fresh()])} = {total}"
        if self.chance(0.7):
            yield f"del {name}"

    def rearrange(self):
        x, value = self.source()
        axis, other = self.axis(value), self.whole(self.formula(value.shape, 1), value.shape)
        widths = [(self.between(0, 2), self.between(0, 3)) for _ in value.shape]
        mode = self.word("constant constant edge wrap reflect symmetric")
        shifts = self.between(-3, 3), self.between(-40, 40)
        forms = [
            f"np.roll({x}, {self.pick(shifts)}, {self.pick([axis, axis, None])})",
            f"np.roll({x}, {shifts}, (0, -1))",
            f"(np.roll({x}, 1, {axis}) + np.roll({x}, -1, {axis}))",
            f"np.pad({x}, {self.pick([1, widths])}, '{mode}')",
            f"np.concatenate([{x}, {other}{f', {x}' * self.pick([0, 0, 1, 7])}], {axis})",
            f"np.stack([{x}, {other}], {axis})",
            f"np.tile({x}, {self.pick([2, (2, 1)])})",
            f"np.diff({x}, axis={axis})",
        ]
        text = self.pick(forms)
        return self.bind(
            self.operation(text, self.value(text).shape, 0) if self.chance(0.5) else text
        )

    def boundary(self, u, shape):
        """A statement that sets one face of `u`."""
        before = [":"] * self.random.randrange(len(shape))
        to, near, far = self.pick([("0", "1", "-2"), ("-1", "-2", "1"), (":1", "1:2", "-1:")])
        faces = [u + subscript([*before, at]) for at in (near, far)]
        return f"{u}{subscript([*before, to])} = {self.pick([*faces, '1', 't', f'{faces[0]} * 2'])}"

    def steps(self):
        """Time steps of a stencil."""
        u, array = self.array(lambda a: a.ndim and min(a.shape) > 1 and a.flags.writeable)
        v, (inner, others) = self.fresh(), self.neighbours(array.shape)
        scale = "* 0.25" if array.dtype.kind in "fc" else "// 3"
        force = self.storable(self.fitted(array.shape), array.dtype)
        force = self.pick(["", "", " + t", f" - {self.whole(force, array.shape)}{inner}"])

        def mean(name):
            return f"({' + '.join(name + one for one in others)}{force}) {scale}"

        axis = self.axis(array)
        body = self.pick(
            [
                [f"{u}{inner} = {mean(u)}"],
                [f"{u}{inner} += {mean(u)}"],
                [f"{v}{inner} = {mean(u)}", f"{u}{inner} = {mean(v)}"],
                [f"{v}{inner} = {mean(u)}", f"{u}, {v} = {v}, {u}"],
                [f"{v}{inner} -= {mean(u)}", f"{u}{inner} += {mean(v)}"],
                [f"{v} = {u}.copy()", f"{u}{inner} = {mean(v)}"],
                [f"{v}[...] = {u}", f"{u}{inner} = {mean(v)}"],
                [f"{u} = (np.roll({u}, 1, {axis}) + np.roll({u}, -1, 0) + {u}) {scale}"],
                [f"{v} = np.pad({u}, 1, 'edge')", f"{u} = {v}{self.corner(array)} - {u} {scale}"],
            ]
        )
        extras = [self.boundary(self.pick([u, u, v]), array.shape) for _ in range(3)]
        extras.append(
            self.pick([f"see({u}.{self.word('sum max')}())", f"see({u}{self.at(array)})"])
        )
        for extra in extras:
            if self.chance(0.4):
                body.insert(self.between(0, len(body)), extra)
        yield f"{v} = {self.pick([f'{u}.copy()', f'np.zeros_like({u})'])}"
        yield self.loop(f"range({self.pick([2, 3, 4, 7, 12] * 3 + [70])})", body)
        if self.chance(0.4):
            yield f"del {v}"

    def corner(self, array):
        return subscript(self.pick([":-2", "1:-1", "2:"]) for _ in array.shape)

    def at(self, array):
        return subscript(map(self.index, array.shape)) if array.ndim else "[()]"

    def loop(self, indices, body):
        return "\n    ".join([f"for t in {indices}:", *body])

    def sweep(self):
        """A loop over slices, whose offsets and lengths change."""
        x, array = self.array(lambda a: a.ndim and len(a) > 2 and a.flags.writeable)
        y = self.whole(self.storable(self.fitted(array.shape), array.dtype), array.shape)
        forms = [
            f"{x}[t] += {x}[t - 1] * {y}[t]",
            f"{x}[t:] -= {y}[t - 1]",
            f"{x}[:t] = {y}[-t:] + {x}[t]",
            f"{x}[t] = {y}[:t].sum(axis=0)",
            f"{x}[...] = np.minimum({x}, {x}[t] + {y})",
        ]
        return self.loop(f"range(1, {min(len(array), 9)})", self.random.sample(forms, 2))

    def slide(self):
        """One step again and again, whose views overlap differently each time."""
        x, array = self.array(lambda a: a.ndim and max(a.shape) > 6 and a.flags.writeable)
        axis = self.pick([axis for axis, length in enumerate(array.shape) if length > 6])
        count, before = (
            self.pick([1, 2, array.shape[axis] - 4, array.shape[axis] - 4]),
            [":"] * axis,
        )

        def window(name):
            start = self.pick(["t", "4 - t", "2", "t // 2", "t % 2 * 3"])
            return name + subscript([*before, f"{start}:{start} + {count}"])

        y = self.fresh()
        yield f"{y} = {self.pick([x, f'{x}.copy()', f'np.flip({x})'])}"
        body = []
        for _ in range(self.between(1, 3)):
            to, a, b = (window(self.pick([x, y])) for _ in range(3))
            body.append(self.pick([f"{to} = {a} + {b}", f"{to} += {a} * t", f"{to} = {a}"]))
        yield self.loop("range(5)", [*body, f"see({self.pick([x, y])}{self.at(array)})"])

    def repeat(self):
        """The latest statements again, so that their plan is found in the cache."""
        latest = self.statements[-self.between(1, 5) :]
        body = [one for one in latest if "\n" not in one and not one.startswith("del")]
        name, array = self.array()
        other, _ = self.array(lambda a: (a.shape, a.dtype) == (array.shape, array.dtype))
        forms = [f"{name}, {other} = {other}, {name}", f"{name} = {other}", f"{name} = +{other}"]
        return self.loop("range(4)", [*body, f"see({name}{self.at(array)})", self.pick(forms)])

    def rows(self):
        """Reductions whose results go back into their rows."""
        x, value = self.source()
        along, name = f"axis={self.pick([-1, -1, self.axis(value)])}, keepdims=True", self.fresh()
        if self.chance(0.5):
            yield f"{name} = np.exp({x} - {x}.max({along}))"
            yield f"{name} {self.pick(['/=', f'= {name} /'])} {name}.sum({along})"
        else:
            yield f"{name} = {x} - {x}.{self.word('mean min sum')}({along})"
            yield f"{name} = {name} / np.sqrt(({name} * {name}).mean({along}) + 1)"

    def lend(self):
        return f"{self.fresh('p')} = numpy.asarray({self.view()[0]})"

    def plain(self):
        """One of NumPy's arrays as an operand, which then changes."""
        if self.chance(0.5):
            dtype = numpy.dtype(self.pick(self.dtypes))
            yield f"{self.fresh('p')} = {self.numbers(self.shape, dtype)}"
        (target, view), operator = self.target(), self.pick("+-*<")
        p = self.fitted(view.shape, "p")
        forms = [f"{target} {operator} {p}", f"{p} {operator} {target}", f"np.asarray({p})"]
        is_storable = numpy.can_cast(self.value(p).dtype, view.dtype, "same_kind")
        yield f"{target} = {p}" if is_storable and self.chance(0.3) else self.bind(self.pick(forms))
        yield f"{p}[...] = {self.between(0, 9)}"

    def use_plain(self):
        p, array = self.array(letter="p")
        part = self.part(p, array)
        value = self.storable(self.formula(self.value(part).shape, 1), array.dtype)
        forms = [
            f"see({p})",
            f"{part}[...] = 5",
            f"{p} += {p}",
            f"{part}[...] = {value}",
            f"del {p}",
        ]
        return self.pick(forms)

    def delete(self):
        return f"del {self.array()[0]}"

    def element(self):
        name, array = self.array()
        one = name + self.at(array)
        forms = [f"see({one})", self.bind(one), f"{one} = {self.between(0, 9)}", f"{one} += True"]
        return self.pick([*forms, f"see({self.view()[0]})"])

    def product(self):
        a, left = self.source()
        inner, columns = left.shape[-1], self.pick(SHORT + LONG[:3])
        shape = self.pick([(inner,), (inner, columns), (*left.shape[:-2], inner, columns)])
        if math.prod(shape) > MOST_ELEMENTS:
            raise Unfit
        b = self.whole(self.fitted(shape), shape)
        if self.chance(0.4):
            b = f"np.array({self.numbers(shape, left.dtype)})"
        forms = [f"{a} @ {b}", f"{a} @ {b}", f"({self.number()} * {a}) @ {b}"]
        if len(shape) < 3:
            forms.append(f"np.dot({a}, {b})")
        if left.ndim == 1 and inner < 200:
            forms.append(f"np.add.outer({a}, {a})")
        return self.bind(self.pick(forms))

    def histogram(self):
        x, value = self.source()
        if self.chance(0.5):
            return self.bind(f"np.bincount({self.cast(x, 'u1')}.ravel(), minlength=7)")
        x = self.storable(x, numpy.dtype("f8"))
        return self.bind(f"np.histogram({x}, {self.between(1, 12)}, (-3, {value.ndim}))[0]")


KINDS = {
    Writer.create: 2,
    Writer.alias: 5,
    Writer.compute: 6,
    Writer.store: 7,
    Writer.shift: 3,
    Writer.update: 5,
    Writer.ufunc: 3,
    Writer.mask: 3,
    Writer.gather: 2,
    Writer.scatter: 2,
    Writer.reduce: 5,
    Writer.scan: 1,
    Writer.copy: 2,
    Writer.temporary: 2,
    Writer.rearrange: 3,
    Writer.steps: 4,
    Writer.sweep: 1,
    Writer.slide: 2,
    Writer.repeat: 3,
    Writer.rows: 1,
    Writer.lend: 1,
    Writer.plain: 1,
    Writer.use_plain: 3,
    Writer.delete: 4,
    Writer.element: 3,
    Writer.product: 1,
    Writer.histogram: 1,
}
