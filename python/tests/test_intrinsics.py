"""Atomics, votes, random numbers, float16, and what the package's own functions ask of types."""

import operator

import anabranch as ab
import numpy as np
import pytest
from anabranch import _intrinsics
from differential import defined
from numpy.testing import assert_array_equal

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)


def same_floats(found, wanted):
    assert found.dtype == wanted.dtype
    assert_array_equal(found, wanted)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(wanted[wanted == 0]))


def test_atomics_on_bits_and_subtraction(device):
    @ab.kernel
    def combine(out, total, x):
        value = x[ab.global_id(0)]
        ab.atomic.sub(out, 0, value)
        ab.atomic.and_(out[1:], 0, value | 0xF0)
        ab.atomic.or_(out, 2, value)
        ab.atomic.xor(out, -1, value)
        ab.atomic.sub(total, 0, value)

    x = np.random.default_rng(0).integers(0, 2**20, 100, np.uint32)
    out, total = np.array([5, 0xFFF, 0, 0], np.uint32), np.zeros(1)
    combine.forall(x.size).options(device=device)(out, total, x)
    assert list(out) == [
        (5 - int(x.sum())) % 2**32,
        0xF0,
        np.bitwise_or.reduce(x),
        np.bitwise_xor.reduce(x),
    ]
    assert total[0] == -int(x.sum())
    with pytest.raises(ab.CompileError, match=r"`atomic.and_` takes integers, not float64"):
        combine.forall(1)(np.zeros(4), total, x)


def test_votes_and_shuffles(device):
    @ab.kernel
    def vote(out, x):
        i = ab.global_id(0)
        out[0, i] = ab.ballot(x[i] % 3)
        out[1:3, i] = ab.vote_any(x[i] == 40), ab.vote_all(x[i] < 40)
        out[3:, i] = ab.shuffle_up(x[i], 2), ab.shuffle_down(x[i], 3), ab.shuffle_xor(x[i], 5)

    x, out = np.arange(64), np.zeros((6, 64), int)
    vote[1, 64].options(device=device)(out, x)
    lanes = x % 32
    assert_array_equal(out[0], ((x % 3 > 0) << lanes).reshape(2, 32).sum(1).repeat(32))
    assert_array_equal(out[1:3], [x >= 32, x < 32])
    assert_array_equal(out[3:], [x - 2 * (lanes >= 2), x + 3 * (lanes < 29), x ^ 5])


def test_random_numbers_depend_only_on_the_seed_and_the_counter(device):
    @ab.kernel
    def draw(bits, uniform, normal, seed):
        i = ab.global_id(0)
        bits[i] = ab.random_bits(seed, i)
        uniform[i] = ab.random_uniform(seed, i, uniform.dtype)
        normal[i] = ab.random_normal(seed, counter=i)

    def drawn(seed, count, where):
        arrays = np.zeros(count, np.uint64), np.zeros(count, np.float32), np.zeros(count)
        draw.forall(count).options(device=where)(*arrays, seed)
        return arrays

    bits, uniform, normal = drawn(-1, 40_000, device)
    for whole, start in zip((bits, uniform, normal), drawn(-1, 50, "interpreter"), strict=True):
        assert_array_equal(whole[:50], start)
    assert len({*bits, *drawn(1, 50, device)[0]}) == 40_050
    assert 0 <= uniform.min() < uniform.max() < 1
    moments = uniform.mean(), uniform.var(), normal.mean(), normal.var()
    np.testing.assert_allclose(moments, [1 / 2, 1 / 12, 0, 1], rtol=0.03, atol=0.01)


def test_every_float16_converts_exactly(device):
    @ab.kernel
    def convert(wide, bits, copy, x):
        i = ab.global_id(0)
        wide[i], bits[i], copy[i] = x[i], x[i].view(np.uint16), x[i]

    @ab.kernel
    def narrow(out, x):
        out[ab.global_id(0)] = x[ab.global_id(0)]

    wide, bits, copy = np.zeros(2**16), np.zeros(2**16, np.uint16), np.zeros_like(HALVES)
    convert.forall(2**16).options(device=device)(wide, bits, copy, HALVES)
    with np.errstate(all="ignore"):
        same_floats(wide, HALVES.astype(float))
        assert_array_equal([bits, copy.view(np.uint16)], [np.arange(2**16)] * 2)
        ties = np.append((wide[1:] + wide[:-1]) / 2, [65519.99, 65520, 1e300, 1e-300])
        for x in ties, ties.astype(np.float32):
            x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
            narrow.forall(x.size).options(device=device)(out := np.zeros(x.size, np.float16), x)
            same_floats(out, x.astype(np.float16))


@pytest.mark.parametrize(
    "text",
    [
        *("a * b + a", "a / b - 0.1", "a // b", "a % b", "-abs(a)", "np.sqrt(a)", "a < b"),
        *("np.maximum(a, b)", "a + np.int8(3)", "a * np.int16(3)", "a * np.float16(0.3) * 3"),
    ],
)
def test_float16_rounds_after_each_operation(text):
    function = defined("f", f"def f(a, b): return {text}", {})
    a, b = np.random.default_rng(0).choice(HALVES, (2, 3000))
    with np.errstate(all="ignore"):
        for given in (a, b), (a, b[0]):
            same_floats(ab.vectorize(function)(*given, device="interpreter"), function(*given))


def test_float16_in_local_and_global_arrays():
    weights = np.array([0.1, 2049, -3], np.float16)

    @ab.kernel
    def scale(out):
        t = ab.local_array(3, ab.float16)
        t += weights * 3
        out[:] = t[::-1] + 2049

    scale.forall(1).options(device="interpreter")(out := np.zeros(3))
    assert_array_equal(out, (weights * 3)[::-1] + 2049)


def test_round_agrees_with_python_for_any_number_of_digits():
    rng = np.random.default_rng(0)
    powers = rng.integers(-300, 300, 3000)
    x = np.append(rng.normal(size=3000) * 10.0**powers, [0.5, 2.675, 1.5, 25, -0.125, 7e-6, 5e-324])
    digits = np.append(rng.integers(-2, 18, 3000) - powers, [0, 2, 0, -1, 2, 2**62, -(2**63)])
    found = ab.vectorize(lambda x, n: round(float(x), n))(x, digits)
    same_floats(found, np.array([round(float(v), int(n)) for v, n in zip(x, digits, strict=True)]))


def test_a_function_can_ask_about_types():
    @ab.device
    def describe(x):
        if _intrinsics.ndim(x) > 1:
            _intrinsics.refuse("it takes no matrix")
        both = np.result_type(x, np.int8)
        return _intrinsics.named(("kind", "size"), _intrinsics.kind(x), both.itemsize)

    @ab.kernel
    def ask(out, x):
        out[:2] = tuple(describe(x))
        out[2] = operator.getitem(out, operator.index(0)) + type(out[0])(2.5)

    out, launch = np.zeros(3, int), ask.forall(1).options(device="interpreter")
    for x, wanted in (True, [0, 1, 2]), (np.ones(1, "u2"), [1, 4, 3]), (np.csingle(0), [4, 8, 6]):
        launch(out, x)
        assert list(out) == wanted
    with pytest.raises(ab.CompileError, match="it takes no matrix"):
        launch(out, np.ones((1, 1)))
