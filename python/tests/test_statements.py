"""Nested functions, functions as values, tests that the types decide, `raise` and `print`."""

import collections
import enum
import math
import operator
import pickle

import anabranch as ab
import numpy as np
import pytest
from differential import defined
from numpy.testing import assert_array_equal

Point = collections.namedtuple("Point", "x y", defaults=[7])
Colour = enum.Enum("Colour", "red green blue")
Size = enum.IntEnum("Size", "small large")
ORIGIN, PRIMES = Point(0.5, 1), frozenset({2, 3, 5})


@ab.device
def twice(function, *given):
    return function(function(*given), *given[1:])


@ab.device
def limited(x, low=None, *, high=None):
    if low is None:
        low = -1
    if high is not None and x > high:
        return high
    return max(x, low)


@ab.device
def first(x):
    if isinstance(x, tuple):
        return x[0]
    if not isinstance(x, np.ndarray):
        return x
    x = x[0] if x.ndim == 1 else x[0, 0]
    return x + 1 if x.dtype == np.float32 else x


@ab.device
def combine(a, b, how="sum"):
    if how == "sum":
        return a + b
    if how in ("min", "least"):
        return min(a, b)
    raise ValueError(how)


def program(text):
    lines = "".join(f"    {line}\n" for line in text.split("\n"))
    return defined("f", f"def f(out, n):\n{lines}", globals())


def run(text, n=2, items=1, device="interpreter"):
    out = np.zeros(8)
    ab.kernel(program(text)).forall(items).options(device=device)(out, n)
    return out


PROGRAMS = {
    "def": """def add(x, y=n, *rest):
    return x + y + k + len(rest)
k, n = 1, 10
out[0] = add(1)
k = 5
out[1:4] = add(1, 2), add(y=3, x=n), add(*(1, 2, n, 4))""",
    "inner": """def outer(x):
    def put(i):
        out[i] = x * n + double(i)
    put(1)
    return put
double = lambda i: 2 * i
outer(3)(2)""",
    "values": """f, g = math.floor, limited
out[:5] = twice(f, n / 3), twice(operator.mul, n, 3), g(-n), twice(lambda x: x + n, 1), g(n, high=1)
out[5:] = twice(np.int8, n), twice(np.sign, -n), twice(max, n, 1)
for k, h in enumerate((abs, np.square, lambda x: 1)):
    out[k] += h(-n)""",
    "decided": """out[:3] = limited(n), limited(n, 2.5), limited(-n, high=None)
out[3:] = first((n, 2)), first(n), first(out), first(np.ones((1, 1), np.float32)), first(1.5)""",
    "strings": """how = 'min'
out[:3] = combine(n, 1), combine(n, 1, how), combine(n, 1, how='least')""",
    "in": """out[:4] = n in (1, 2.0), n not in [0, 3], n in PRIMES, (n, 1) in ((2, 1), (0, 0))
out[4:] = n in range(3), n in range(9, -1, -3), n + 0.5 in range(5), n not in range(1, n + 1)""",
    "else": """for k in range(3):
    while k < n:
        k += 1
        if k == 3:
            break
    else:
        out[0] += 1
        continue
    if n == 4:
        break
else:
    k = 9
out[1] = k""",
    "walrus": """if (k := n * 2) > 3 and (j := k + 1):
    out[0] = j
while (k := k - 1) > 0:
    out[1] += k
out[2:5] = k, (k := 7), k""",
    "loops": """for i, (k, x) in enumerate(zip(range(n, 9, 2), reversed((1.5, 2, 3))), start=n):
    out[i] = k * x
for k in reversed(range(1, 2 * n, 3)):
    out[0] = 10 * out[0] + k
for k in [1, n]:
    out[1] += k""",
    "tuples": """t = (n, 2.5) + (1,) * 2 + (*(n, 4), 5)
out[:4] = t[::-2]
out[4:] = t[:2] < (2, 3), t[2:4] == (1, 1), (n, 1) >= (n, 1, 0), (n,) != t""",
    "unlike": """for k, x in zip(range(5), reversed((1, (2, n), 2.5))):
    out[k] = x[1] if isinstance(x, tuple) else x""",
    "limits": """out[:3] = np.finfo(out.dtype).eps, np.finfo(np.csingle).max, np.finfo("f2").tiny
out[3:7] = np.iinfo(np.int8).min, np.iinfo(np.uint64).max, np.iinfo(int).bits, sum(range(4))""",
    "named": """p = Point(n) if n else Point(y=2, x=1.5)
x, y = p
out[:6] = p.x, p[1], x + y, len(p), ORIGIN[n % 2], p == (0, 7)""",
    "enums": """c = Colour.red if n else Colour["blue"]
out[:5] = c == Colour.red, c is not Colour.blue, c.value, Size.large + n, c in (Colour.blue, 1)""",
    "none": """def nothing():
    return None
if n:
    return nothing()
out[0] = nothing() is None""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_python(name):
    function = program(PROGRAMS[name])
    launch = ab.kernel(function).forall(1).options(device="interpreter")
    for n in range(5):
        found, wanted = np.zeros((2, 8))
        launch(found, n)
        function(wanted, n)
        assert_array_equal(found, wanted, err_msg=f"n = {n}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f():\n    return f()\nf()", "`f` calls itself"),
        ("f = lambda g: g(g)\nf(f)", "calls itself"),
        ("def f():\n    nonlocal n\n    n = 1\nf()", "return the new value"),
        ("t = (lambda: n,)\nn += 1\nout[0] = t[0]()", "reads `n`, which changes"),
        ("for k in range(2):\n    t = (lambda: k,)", "reads `k`, which changes"),
        ("out[0] = out.dtype == 'double'", "such as `np.float32`"),
        ("f = abs if n else np.sign", "cannot choose between the function"),
        ("f = limited\nf()", "needs the argument `x`"),
        ("f = limited\nf(1, 2, 3)", "takes 2 arguments, not 3"),
        ("f = limited\nf(1, x=2)", "cannot take the keyword `x`"),
        ("n(1)", "int cannot be called"),
        ("out[0] = Point(n).z", "its fields are x, y"),
        ("p = Point(n)\np.x = 1", "needs an array|no field"),
        ("out[0] = (1, 2)[:n][0]", "constant bounds"),
        ("out[0] = (1, out)[n]", "only if its parts have one type"),
        ("out[0] = 'a'", "takes numbers, not the string"),
        ("print(f'{n:{n}}')", "is a constant"),
    ],
)
def test_what_is_refused_says_why(text, message):
    with pytest.raises(ab.CompileError, match=message):
        run(text)


def test_a_mistake_in_the_packages_functions_shows_the_users_line():
    for text, error in (
        ("np.dot(out, out[1:])", ab.KernelError),
        ("np.gcd(0.5, n)", ab.CompileError),
    ):
        with pytest.raises(error, match=r"<differential -?\d+>:3") as raised:
            run(f"np.dot(out, out)\n{text}")
        assert str(raised.value).endswith(f"\n    {text}")


class Unusual(KeyError):
    def __init__(self, a, b):
        super().__init__(a + b)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("raise ValueError", ValueError, "raised ValueError"),
        ("raise Unusual('no', n)", Unusual, "raised Unusual: no, n"),
        ("assert n < 2, 'small'", AssertionError, "assertion failed: small"),
        ("out[0] = combine(1, 2, 'other') or 0", ValueError, "raised ValueError: how"),
    ],
)
def test_a_launch_raises_what_the_kernel_does(text, kind, message):
    assert run(f"if n > 1:\n    {text}\nout[1] = 5", n=1)[1] == 5
    with pytest.raises(kind, match=message) as raised:
        run(f"if n > 1:\n    {text}")
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert isinstance(error, ab.KernelError)
        assert isinstance(error, kind)
        assert ">:3" in str(error) or "combine" in text


LINES = """i = I
print(i, "{of}", n / 4, np.float32(0.1), i == 1, None, (i, (np.uint64(n) << 62,), 'a'), n * 1j)
if i:
    print(f"{i:03d}|{n / 3:.2f}|{Size.small!r}", out[0], sep="-", end="!\\n")
    print()"""


def test_print_shows_each_items_lines_in_order(capsys, device):
    for i in range(3):
        program(LINES.replace("I", str(i), 1).replace("np.uint64(n)", "n"))(np.zeros(1), 3)
    wanted = capsys.readouterr().out
    run(LINES.replace("I", "ab.global_id(0)", 1), n=3, items=3, device=device)
    assert capsys.readouterr().out == wanted


def test_print_is_bounded_and_survives_a_fault(capsys):
    run("print(ab.global_id(0))", items=100_000, device="cpu")
    *lines, note = capsys.readouterr().out.splitlines()
    assert note == f"[{100_000 - len(lines)} more lines were printed, and did not fit the log]"
    assert (np.diff(np.array(lines, int)) > 0).all()
    with pytest.raises(ab.KernelError, match="out of bounds"):
        run("print('before', n)\nout[n] = 1", n=8, device="cpu")
    assert capsys.readouterr().out == "before 8\n"


def test_a_task_prints_when_it_has_run(capsys):
    @ab.device
    def show(x):
        print("x is", x)

    @ab.kernel
    def count(x):
        x[0] += 1
        show(x[0])

    with ab.flow() as f:
        handle = f.data(np.zeros(1, int))
        for _ in range(3):
            count.forall(1)(handle)
    assert sorted(capsys.readouterr().out.splitlines()) == ["x is 1", "x is 2", "x is 3"]
    count.forall(1)(ab.to_device([6]))
    assert capsys.readouterr().out == "x is 7\n"
    with pytest.raises(ab.ArgumentError, match="only a launch can"):
        ab.compile_kernel(count, [ab.int64[:]])
    with pytest.raises(ab.CompileError, match="only a kernel"):
        ab.vectorize(lambda x: show(x))(1)


def test_operators_as_functions():
    names = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt eq ge iadd imod"
    for function in map(vars(operator).get, names.split()):
        applied = ab.vectorize(lambda a, b: function(a, b))  # noqa: B023
        assert applied(-7, 2, device="interpreter") == function(-7, 2)
    assert ab.vectorize(lambda x: twice(math.sqrt, operator.neg(x)))(-16, device="interpreter") == 2


def test_the_arms_of_a_test_of_integers_are_promoted_together():
    text = """k, small, x = 4, np.uint8(100 * n), np.int64(0)
if out.ndim == 1:
    x = small
y = small if k > 2 else np.int64(0)
out[:2] = x * x, y + y"""
    assert list(run(text)[:2]) == [40_000, 400]
