"""Python's numbers where they meet narrow types: sums warn, and lengths widen."""

import textwrap

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal

add = ab.device(lambda a, b: a + b)


@pytest.fixture
def launch(cell):
    """Makes a launch of some lines, which leave their result in `s`."""

    def make(lines, device="interpreter"):
        body = textwrap.indent(lines.replace("; ", "\n"), "    ")
        names = cell(f"def f(out, x, n):\n{body}\n    out[0] = s\n", globals())
        kernel, out = ab.kernel(names["f"]).forall(1).options(device=device), np.zeros(1)
        return lambda x: (kernel(out, x, len(x)), out[0])[1]

    return make


@pytest.mark.parametrize(
    ("dtype", "lines"),
    [
        *((dtype, "s = 0; for v in x: s += v") for dtype in ("u1", "i1", "u2", "i2", "u4", "i4")),
        ("u1", "s = 1; for v in x: s *= v"),
        ("u1", "s = 0; for j in range(3): s = x[j] + s"),
        ("u1", "s = x[0]; for v in x: s += v"),
        ("u1", "s = 0; for v in x: s = add(s, v)"),
        ("u1", "s, t = 0, 0; for v in x: s, t = s + v, v"),
        ("u1", "s = 0; for v in x: s = v if v == 0 else s + 100"),
        ("u1", "s = 0; for v in x: s = (s | v) << 1"),
        ("i2", "s = 0; for v in x: s -= v * v"),
        ("f4", "s = 0.0; for v in x: s += v"),
        ("f4", "s = 0.0; for v in x: s -= v"),
        ("u1", "s = x[0]; for v in x: s -= v"),
        ("f4", "s = 0; for j in range(n): s += abs(x[j])"),
        ("f4", "s = 0.0; for j in range(1, x.size): s += 1.0 * x[j] * x[j]"),
        ("f4", "s, j = 0.0, 0; while j < n: s, j = s + x[j], j + 1"),
    ],
)
def test_a_narrow_accumulator_warns_once_with_its_line_and_the_cure(launch, dtype, lines):
    run, x = launch(lines), np.ones(4, dtype)
    wide = "float64" if dtype == "f4" else "int64"
    with pytest.warns(RuntimeWarning, match=f"`s` accumulates in {x.dtype}.*`np.{wide}") as caught:
        run(x)
    assert [(w.filename[:5], w.lineno) for w in caught] == [("<cell", 3)]
    run(x)
    run(x.astype(wide))


@pytest.mark.parametrize(
    ("dtype", "lines", "wanted"),
    [
        ("u1", "s = np.int64(0); for v in x: s += v", 900),
        ("u1", "s = 0; for v in x: s += int(v)", 900),
        ("u1", "s = 0.0; for v in x: s += v", 900),
        ("u1", "s = np.uint8(0); for v in x: s += v", 900 % 256),
        ("u1", "s = 0; for v in x: s = (s + v) & 255", 900 % 256),
        ("u1", "s = 0; for v in x: s = max(s, v)", 100),
        ("u1", "s = 0; for v in x: s += v > 0", 9),
        ("u1", "s = 0; for v in x: s ^= v", 100),
        ("f4", "s = np.float32(0); for v in x: s += v", 900),
        ("f4", "s = 0.0; for j in range(3): s += x[j]", 300),
        ("f4", "s = 0.0; for j in range(n): s += x[j] * x[-j]", 90000),
        ("f4", "s = 0.0; for v in x: s = 0.5 * s + v", 200 - 100 / 256),
        ("f4", "s = 0.0; for v in x: s = v - s", 100),
        ("f4", "s = t = 0.0; while t < 150: s, t = s * s - t * t + x[0], s * t + x[1]", 100),
    ],
)
def test_a_type_that_is_chosen_or_safe_gives_no_warning(launch, dtype, lines, wanted):
    assert launch(lines)(np.full(9, 100, dtype)) == wanted


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("s = x.size; if x[0] > 50: s = x[0]", 1000),
        ("s = x.size; if x[0] > 5: s = x[0]", 7),
        ("s = x[0]; if x[0] > 5: s = n", 1000),
        ("s = -1000; for v in x:;     if v > 50: s = v", -1000),
        ("s = max(x[0], x.size)", 1000),
        ("s = min(len(x), x[0])", 7),
        ("s = np.maximum(x[0], x.shape[0])", 1000),
        ("s = x[0] if n < 5 else n", 1000),
        ("s = x[0] - 7 or n", 1000),
        ("s = (x[0], n)[n % 3]", 1000),
        ("s = x[0] + x.size", 1007),
        ("s = x[0] - (x.size - 1)", -992),
        ("s = x[0] * len(x) * 2 + 1", 14001),
        ("s = x.size // x[0] + x[0] % x.size", 149),
        ("s = -abs(add(x[0], x.size)) / 2", -503.5),
        ("s = x[x.size - x[0]] + (x[0] + x.size > 1006)", 8),
        ("s = 0; for j in range(x.size): s = j + x[j] if j > 500 else 0", 1006),
    ],
)
def test_a_length_that_does_not_fit_widens(launch, lines, wanted):
    run = launch(lines)
    assert [run(np.full(1000, 7, dtype)) for dtype in ("u1", "i1")] == [wanted] * 2


def test_a_length_that_fits_follows_numpy(launch):
    run = launch("s = x[0] * x.size - max(x[1], len(x))", "cpu")
    x = np.full(100, 200, np.uint8)
    with np.errstate(over="ignore"):
        assert run(x) == x[0] * x.size - x[1]
    assert run(np.full(300, 200, np.uint8)) == 200 * 300 - 300


def test_an_id_widens_in_every_lane(device):
    @ab.kernel
    def shift(out, x):
        i = ab.global_id(0)
        out[i] = x[i] + i

    out, i = np.zeros(300, int), np.arange(300)
    shift.forall(300).options(device=device)(out, np.full(300, 9, np.uint8))
    assert_array_equal(out, np.where(i < 256, (i + 9) % 256, i + 9))


@pytest.mark.parametrize("lines", ["s = x[0] + x.size", "s = max(x[0], len(x)) + 7"])
def test_a_huge_length_widens_32_bits(launch, lines):
    run = launch(lines)
    for length in 1000, 2**33, 1000:
        assert run(np.broadcast_to(np.int32(7), length)) == length + 7
