"""Seeded random functions with loops, branches, slices and mixed types, and their arguments.

They use only operations whose bits `jit` keeps. Some of them raise an exception on the way.
"""

import random

import numpy as np

WHOLE = ["int64", "int64", "int32", "int16", "uint8", "uint32", "int8", "uint64"]
REAL = ["float64", "float64", "float32"]
HELPERS = """
import math

import numpy as np
from anabranch import prange

LIMIT = 5
TABLE = (3, 1, 4, 1, 5)


def clamp(value, low=-7, high=50):
    if value < low:
        return low
    return value if value < high else high


def exchange(array, first, second):
    array[first], array[second] = array[second], array[first]
    return first + 1


def find(array, limit):
    for at, item in enumerate(array):
        if item > limit:
            return at
    return -1


def grow(array, number):
    array[0] += 1
    for _ in range(3):
        number = number * 1000003 + 1
    return number % 97
"""


def size_of(seed):
    """Only long loops go in lanes."""
    return 9 if seed % 5 < 2 else 45


class Writer:
    """`p` and `q` hold integers, `x` and `y` anything, `a` and `b` are vectors, `m` is a matrix,
    and `k` is a vector of integers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.counters, self.depth = [], [], 0
        self.size, self.is_parallel = size_of(seed), seed % 5 == 4

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random.random() < probability

    def index(self):
        """Nearly always within its array."""
        counter = self.pick(*self.counters or ["2"])
        if self.chance(0.015):
            return self.pick(f"{counter} + 4", "p", f"k[{counter}]", f"-{counter} - 5")
        return self.pick(
            counter,
            counter,
            f"{counter} - 1",
            f"-{counter}",
            f"({counter} + 3) % {self.size}",
            lambda: f"{self.whole(1)} % 9",
            str(self.random.randint(-3, 8)),
        )

    def whole(self, depth=2):
        if depth == 0 or self.chance(0.25):
            return self.pick("p", "q", "n", "LIMIT", "1", "2", "7", *self.counters * 2)
        a, b = self.whole(depth - 1), self.whole(depth - 1)
        return self.pick(
            f"({a} {self.pick(*'+++--**&|^')} {b})",
            f"({a} {self.pick(*'+*')} {b})",
            f"({a} {self.pick('//', '%')} {self.pick('3', '4', 'n', f'({b} | 1)', b)})",
            f"({a} {self.pick('<<', '>>')} {self.pick('1', '3', f'({b} % 5)')})",
            f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"k[{self.index()}]",
            lambda: f"int(k[{self.index()}])",
            lambda: f"({a} if {self.test(depth - 1)} else {b})",
            lambda: self.pick(
                f"abs({a})",
                f"({a}) ** 2",
                f"np.int32({a} % 100)",
                f"TABLE[{a} % 5]",
                f"k[{self.slice()}].sum()",
                f"len(a[{self.slice()}])",
                f"find(b, {a})",
                f"((int({a}) * 6364136223846793005 + 11) & 1023)",
                *[f"grow(k, int({a}))", f"exchange(a, {self.index()}, 1)"] * (not self.is_parallel),
                f"{self.pick('int', 'round', 'math.floor')}(clamp(x))",
            ),
        )

    def number(self, depth=2):
        if depth == 0 or self.chance(0.2):
            return self.pick(
                "x",
                "y",
                "0.5",
                "1.1",
                lambda: self.whole(depth),
                lambda: f"{self.pick(*'ab')}[{self.index()}]",
                lambda: f"m[{self.index()}, {self.index()}]",
            )
        a, b = self.number(depth - 1), self.number(depth - 1)
        return self.pick(
            f"({a} {self.pick(*'+-*')} {b})",
            f"({a} {self.pick(*'+-')} {b})",
            f"({a} {self.pick('/', '/', '//', '%')} {self.pick('3', '0.75', '(1 + abs(y))', b)})",
            f"{self.pick('min', 'max', 'np.minimum')}({a}, {b})",
            lambda: f"({a} if {self.test(depth - 1)} else {b})",
            lambda: self.pick(
                f"clamp({a})",
                f"float({a})",
                f"np.float32({a})",
                f"math.sqrt(abs({a}))",
                f"abs({a})",
                f"({a} or {b})",
                f"({a} < {b}) * 2",
                f"{self.pick(*'ab')}[2:{self.pick('', '7', '-1')}].max()",
                f"m[{self.index()}][{self.index()}]",
            ),
        )

    def test(self, depth=1):
        a, b = self.number(depth), self.number(0)
        simple = f"{a} {self.pick('<', '<=', '>', '==', '!=')} {b}"
        return self.pick(
            simple,
            simple,
            lambda: f"{self.whole(depth)} % 3",
            lambda: f"({simple} {self.pick('and', 'or')} not {self.test(0)})",
            f"0 <= {a} < 20",
        )

    def slice(self):
        counter = self.pick(*self.counters or ["n"])
        ends = ["", "", "1", "-2", counter, f"{counter} + 2", f"-{counter}", "20"]
        return f"{self.pick(*ends)}:{self.pick(*ends)}{self.pick('', '', '', ':2', ':-1', ':-3')}"

    def vector(self, kind, length):
        """A view of `length` elements, which is some text."""
        start = self.pick("0", "1", "2")
        part = self.pick(
            f"{start}:{start} + {length}", f"{start}:{start} + {length}", f"-1:-1 - ({length}):-1"
        )
        whole = self.pick("k", "k", "t") if kind == "whole" else self.pick("a", "b", "u")
        return (
            self.pick(
                f"{whole}[{part}]",
                f"{whole}[{part}]",
                f"m[{self.index()}, {part}]",
                f"m.T[{self.index()}][{part}]",
            )
            if kind != "whole"
            else f"{whole}[{part}]"
        )

    def formula(self, length, depth=2):
        if depth == 0:
            return self.vector(self.pick("real", "real", "whole"), length)
        a = self.formula(length, depth - 1)
        b = self.pick(lambda: self.formula(length, depth - 1), "2", "0.25", "a[3]", "n")
        return self.pick(
            f"({a} {self.pick(*'+-*')} {b})",
            f"({b} {self.pick(*'+-/')} {a})",
            f"np.where({a} > 3, {b}, 1)",
            f"np.maximum({a}, {b})",
            f"{a}.astype(np.float32)",
            f"(b[k[:{length}] % 9] + {a})",
            a,
        )

    def put(self, line):
        self.lines.append("    " * (self.depth + 1) + line)

    def block(self, head, count):
        self.put(head)
        self.depth += 1
        for _ in range(count):
            self.statement()
        self.depth -= 1

    def loop(self):
        counter = "ijh"[len(self.counters)]
        outer = self.pick(*self.counters or ["n"])
        head = self.pick(
            f"for {counter} in range(n):",
            f"for {counter} in range(n):",
            f"for {counter} in range({outer}):",
            f"for {counter} in range({outer}, 8):",
            f"for {counter} in range(7, {self.pick('-1', '0', outer)}, {self.pick('-1', '-2')}):",
            f"for {counter} in range(1, n, 3):",
            f"for {counter} in range(3):",
            f"for {counter}, y in enumerate(b[:{outer}]):",
            f"for {counter}, x in zip(range(n), reversed(a)):",
            f"for {counter} in (1, 4):",
            "while",
        )
        if head == "while":
            self.put(f"{counter} = 0")
            head = f"while ({counter} := {counter} + 1) < n and {self.pick('True', self.test)}:"
        self.counters.append(counter)
        self.block(head, self.random.randint(1, 5 - len(self.counters)))
        self.counters.pop()
        if self.chance(0.1):
            self.block("else:", 1)

    def branch(self):
        self.block(f"if {self.test()}:", self.random.randint(1, 2))
        if self.chance(0.3):
            jumps = ["break", "continue"] * 4 * (len(self.counters) > self.is_parallel)
            jumps += (
                ["continue"] if self.is_parallel else ["return x, p", "raise ValueError(f'at {q}')"]
            )
            self.put("    " + self.pick(*jumps))
        if self.chance(0.5):
            self.block("else:", 1)

    def array_statement(self):
        length = self.pick("3", "5", "(n - 2)", *(f"({one} % 6)" for one in self.counters))
        target, update = self.vector("real", length), self.pick("=", "=", "+=", "*=")
        self.put(
            self.pick(
                lambda: f"{target} {update} {self.formula(length)}",
                lambda: f"{target} {update} {self.formula(length, 1)}",
                lambda: f"{self.pick(*'abu')}[{self.slice()}] {update} {self.number(1)}",
                lambda: (
                    "u = "
                    + self.pick("u * 0.5 + b", "b.copy()", "b[::-1]", "np.zeros_like(b)", "b")
                ),
                lambda: self.pick("u, b = b, u", "t = k + 1", "t = t[::-1]", "t ^= 1"),
                lambda: f"m[{self.index()}] {update} m[{self.index()}] * {self.number(0)}",
                lambda: self.pick("m[1:, :3] -= m[:-1, 2:5]", "m[:] = m.T", "m += a"),
                lambda: f"a[a > {self.number(0)}] = {self.pick('0', 'p % 4')}",
                lambda: (
                    f"v = np.array([{self.number(0)}, 1.5, a[2]]) * 2; "
                    f"v[{self.whole(0)} % 3] += 1; y = v[0] - v[2]"
                ),
            )
        )

    def statement(self):
        choices = [
            lambda: self.put(f"{self.pick(*'pq')} {self.pick('=', '=', '+=')} {self.whole()}"),
            lambda: self.put(f"{self.pick(*'xy')} {self.pick('=', '+=', '-=')} {self.number()}"),
            lambda: self.put(
                f"{self.pick(*'ab')}[{self.index()}] {self.pick('=', '+=')} {self.number()}"
            ),
            lambda: self.put(f"m[{self.index()}, {self.index()}] = {self.number()}"),
            lambda: self.put(
                f"k[{self.index()}] = {self.whole()}{self.pick('', ' % 100', ' % 100', ' % 100')}"
            ),
            lambda: self.put(self.pick("x, y = y, x", "p, q = q % 50, p", "p += 1")),
            self.array_statement,
            self.array_statement,
        ]
        if self.is_parallel:
            choices[2:] = [
                lambda: self.put(f"u[i] {self.pick('=', '+=')} {self.number()}"),
                lambda: self.put(f"t[i] = {self.whole()} % 100"),
                lambda: self.put(f"count += int({self.whole()} % 100)"),
                lambda: self.put(f"top = max(top, float({self.number()}))"),
            ]
        if self.depth < 4:
            choices += [self.branch] * 2 + [self.loop] * 2 * (len(self.counters) < 3)
        self.pick(*choices)


def source(seed):
    """The text of a module whose function is called `function`."""
    writer = Writer(seed)
    writer.put("u, t = b + 1, k.copy()")
    if writer.is_parallel:
        writer.put("count, top, start = 0, -1.5, (p, q, x, y)")
        writer.put("for i in prange(n):")
        writer.put("    p, q, x, y = start")
        writer.counters, writer.depth = ["i"], 1
        for _ in range(writer.random.randint(1, 4)):
            writer.statement()
        writer.depth = 0
        writer.put("return count, top + 0.0, u, t")
    else:
        writer.loop()
        if writer.chance(0.3):
            writer.statement()
        writer.put("return p, q, x, y, u, t, b")
    return (
        f"{HELPERS}\n\ndef function(a, b, m, k, n, p, q, x, y):\n" + "\n".join(writer.lines) + "\n"
    )


def arguments(seed, call):
    """The same for the same numbers. The calls of one seed have the same types."""
    types, numbers = random.Random(seed), np.random.default_rng([seed, call])

    def array(shape, dtypes):
        dtype = np.dtype(types.choice(dtypes))
        low = 0 if dtype.kind == "u" else -8
        return (numbers.integers(low, 30, shape) / (4 if dtype.kind == "f" else 1)).astype(dtype)

    size = size_of(seed)
    a, b, m = array(size, REAL), array(2 * size, REAL), array((size, size), REAL)
    b = types.choice([b[:size], b[:size], b[::2], b[: size - 1 : -1]])
    m = types.choice([m, m, m.T])
    a = types.choice([a] * 6 + [b, b[::-1], m[2] if m.dtype == b.dtype else a])
    p, q = (
        types.choice([int, int, int, np.int64, np.int32, np.uint8])(one)
        for one in numbers.integers(0, 9, 2)
    )
    x, y = (
        types.choice([int, float, float, np.float32, np.float64])(one)
        for one in numbers.integers(-4, 9, 2)
    )
    return [a, b, m, array(size, WHOLE), int(numbers.integers(size - 6, size)), p, q, x, y]
