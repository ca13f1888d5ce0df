"""Writes seeded NumPy programs, as lists of statements in Python.

A program uses `np`, which is the module under test, `numpy`, `data`, and `see`, which looks at a
value. Names that start with `p` hold NumPy's own arrays. Each statement is tried on NumPy as it is
written, so the next one knows the shapes and types. A few that raise are kept.
"""

import math
import warnings

import numpy
from array_expressions import (
    ARITHMETIC,
    BINARY,
    BITWISE,
    INTEGERS,
    LONG,
    MOST_ELEMENTS,
    SHORT,
    UNARY,
    Expressions,
    Unfit,
    subscript,
)

REDUCTIONS = "sum sum sum sum max min prod mean any all argmax argmin var"


def program(seed):
    """The statements of this seed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Writer(seed).write()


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
