"""The functions that are written in the kernel language, against NumPy's and Python's."""

import cmath
import itertools
import math
import warnings

import anabranch as ab
import numpy as np
import pytest

TINY, HUGE = 5e-324, 1.7e308
FLOATS = [0.0, -0.0, 0.5, -1.0, 1.5, 2.5, -7.25, 3.0, TINY, -1e-310, 1e-40, 1e30, HUGE]
FLOATS += [math.inf, -math.inf, math.nan]


def each(function, *arguments):
    """What a kernel gives for each element, on the interpreter, which needs no compiling."""
    return ab.vectorize(function)(*arguments, device="interpreter")


def quietly(function, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def samples(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 3, 12, -1, -7, limits.min, limits.max]).astype(dtype)
    return quietly(np.array, FLOATS, dtype)


def pairs(first, second):
    return [one.ravel() for one in np.meshgrid(first, second)]


def assert_same_bits(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    if found.dtype.kind == "f":
        assert (np.signbit(found) == np.signbit(expected))[found == 0].all()


TYPES = np.bool_, np.uint8, np.int32, np.float32, np.float64
OF_TWO = """add multiply divide fmin fmax heaviside equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor isclose"""


@pytest.mark.parametrize("name", OF_TWO.split())
def test_functions_of_two_numbers_give_numpys_values_and_types(name):
    function = getattr(np, name)
    for first, second in zip(
        TYPES, (np.bool_, np.int8, np.float32, np.float32, np.int32), strict=True
    ):
        if name == "heaviside" and np.result_type(first, second).itemsize < 4:
            continue
        a, b = pairs(samples(first), samples(second))
        found, expected = each(lambda a, b: function(a, b), a, b), quietly(function, a, b)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("name", ["gcd", "lcm", "bitwise_xor", "left_shift", "subtract"])
def test_functions_of_integers_wrap_as_numpys(name):
    function = getattr(np, name)
    for dtype in np.uint8, np.int32:
        a, b = pairs(samples(dtype), samples(dtype)[:7])
        assert_same_bits(each(lambda a, b: function(a, b), a, b), function(a, b))


@pytest.mark.parametrize("name", ["sign", "square", "negative", "logical_not"])
def test_functions_of_one_number_give_numpys_values_and_types(name):
    function = getattr(np, name)
    for x in map(samples, TYPES[1:]):
        assert_same_bits(each(lambda x: function(x), x), quietly(function, x))


@pytest.mark.parametrize("convert", [np.deg2rad, np.rad2deg])
@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_angles_convert_as_in_numpy(convert, dtype):
    angles = np.array([0, 1, -45, 180, 7200], dtype)
    found, expected = each(lambda x: convert(x), angles), convert(angles)
    np.testing.assert_allclose(found, expected, rtol=2 * np.finfo(found.dtype).eps, strict=True)


def test_clip_and_where_promote_and_keep_nan():
    x, low = pairs(FLOATS, [-1.0, 2.0, math.nan])
    assert_same_bits(each(lambda x, low: np.clip(x, low, 1.5), x, low), np.clip(x, low, 1.5))
    single, small = samples(np.float32), samples(np.uint8)
    assert_same_bits(each(lambda x: np.clip(x, None, 1), single), np.clip(single, None, 1))
    assert_same_bits(each(lambda x: np.clip(x, -5, 300), small), np.clip(small, -5, 300))
    assert_same_bits(each(lambda x: np.where(x > 1, x, 0), single), np.where(single > 1, single, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_functions_of_a_floats_parts_are_exact(dtype):
    x = samples(dtype)
    for function, part in itertools.product((np.frexp, np.modf), (0, 1)):
        assert_same_bits(each(lambda x: function(x)[part], x), function(x)[part])  # noqa: B023
    a, b = pairs(x, x)
    assert_same_bits(each(lambda a, b: np.nextafter(a, b), a, b), quietly(np.nextafter, a, b))
    a, n = pairs(x, [0, 1, -1, 127, -149, -150, 1023, -1074, -1075, 2097, -2097, 2**31 - 1])
    assert_same_bits(each(lambda a, n: math.ldexp(a, n), a, n), quietly(np.ldexp, a, n))


def test_the_rest_of_math_agrees_with_python():
    a, b = pairs([v for v in FLOATS if math.isfinite(v)], [v for v in FLOATS if v])
    for function in math.remainder, math.isclose:
        expected = np.array(list(map(function, a, b)))
        assert_same_bits(each(lambda a, b: function(a, b), a, b), expected)  # noqa: B023
    m, n = pairs([0, 1, -12, 18, 2**40], [0, -8, 27, 2**20])
    assert_same_bits(each(lambda m, n: math.gcd(m, n), m, n), np.array(list(map(math.gcd, m, n))))


def test_logaddexp_neither_overflows_nor_loses_small_terms():
    a, b = pairs([*FLOATS, -800, 800], [*FLOATS, -801, 799])
    for function in np.logaddexp, np.logaddexp2:
        found = each(lambda a, b: function(a, b), a, b)  # noqa: B023
        np.testing.assert_allclose(found, quietly(function, a, b), rtol=1e-15, atol=2e-16)


PARTS = [0.0, 1e-300, 1e-9, 0.3, 1.0, 1 + 1e-12, 2.0, 30.0, 710.2, 1e25, 1e300, math.inf]
PARTS += [-part for part in PARTS] + [math.nan]
PLANE = np.array([complex(x, y) for x in PARTS for y in PARTS])


CIRCULAR = "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize("name", CIRCULAR.split())
def test_complex_functions_are_accurate_in_each_part_and_on_both_sides_of_cuts(name):
    ours, theirs = getattr(cmath, name), getattr(np, name)
    found, expected = each(lambda z: ours(z), PLANE), quietly(theirs, PLANE)
    is_finite = np.isfinite(PLANE)
    for a, b in (found.real, expected.real), (found.imag, expected.imag):
        # C leaves some signs open where the argument is not finite.
        np.testing.assert_allclose(abs(a), abs(b), rtol=2e-15, atol=1e-307)
        assert (np.signbit(a) == np.signbit(b))[is_finite].all()
    z = np.complex64([0.3 - 2j, -4 + 0.1j])
    np.testing.assert_allclose(each(lambda z: theirs(z), z), theirs(z), rtol=3e-7, strict=True)


def test_exp_and_sqrt_have_cs_special_values():
    z = PLANE[~np.isfinite(PLANE)]
    for ours, theirs in (cmath.exp, np.exp), (cmath.sqrt, np.sqrt):
        found, expected = each(lambda z: ours(z), z), quietly(theirs, z)  # noqa: B023
        np.testing.assert_array_equal(abs(found.view(float)), abs(expected.view(float)))


def test_the_other_complex_functions():
    for function in cmath.isnan, cmath.isinf, cmath.isfinite:
        assert each(lambda z: function(z), PLANE).tolist() == list(map(function, PLANE))  # noqa: B023
    z = np.array([0.3 - 2j, -4 + 0.1j, 1e-3j, 25 + 0j])
    for function in np.log2, np.log10, np.log1p, np.exp2, np.expm1, np.sign, np.square:
        np.testing.assert_allclose(each(lambda z: function(z), z), function(z), 1e-12)  # noqa: B023
    back = each(lambda z: cmath.rect(cmath.polar(z)[0], cmath.polar(z)[1]), z)
    np.testing.assert_allclose(back, z, 1e-15)


def of_whole(function, *arrays):
    @ab.kernel
    def apply(out, matches, given):
        result = function(*given)
        out[0] = result
        matches[0] = np.result_type(result) == expected.dtype

    expected = quietly(function, *arrays)
    out, matches = np.zeros(1, expected.dtype), np.zeros(1, bool)
    apply.forall(1).options(device="interpreter")(out, matches, arrays)
    np.testing.assert_allclose(out[0], expected, rtol=1e-6 if arrays[0].itemsize < 8 else 1e-14)
    assert matches[0]


REDUCTIONS = """sum prod min max mean var std any all argmin argmax nansum nanprod nanmin nanmax
    nanmean nanvar nanstd"""


@pytest.mark.parametrize("name", REDUCTIONS.split())
def test_reductions_give_numpys_values_and_types(name):
    small = np.uint8([[200, 3, 250], [3, 250, 7]])
    for array in small, small.T > 3, np.float32(small)[:, ::-2], np.array([2, np.nan, -1, np.nan]):
        of_whole(getattr(np, name), array)


def test_float16_is_accumulated_in_float32():
    ones = np.ones(3000, np.float16)
    for function, *arrays in (np.sum, ones), (np.mean, ones * 1000), (np.dot, ones, ones):
        of_whole(function, *arrays)


def test_products_and_norms():
    x, z = np.float32([3, -4, 0.5]), np.array([1 + 2j, -1j, 3])
    for function, *arrays in [
        (np.dot, x, x[::-1]),
        (np.dot, np.int32([1, 2, 3]), x),
        (np.vdot, z, z[::-1]),
        (np.linalg.norm, x),
        (np.linalg.norm, z),
    ]:
        of_whole(function, *arrays)


def test_methods_and_pythons_own_functions_work_on_rows(device):
    @ab.kernel
    def describe(out, a):
        i = ab.global_id(0)
        row = a[i]
        out[i, 0], out[i, 1], out[i, 2] = sum(row, 1), min(row), max(row)
        out[i, 3], out[i, 4] = any(row > 0.9), all(row > 0.1)
        out[i, 5], out[i, 6] = (row - row.mean()).max(), row.std(ddof=1)
        out[i, 7], out[i, 8] = row @ a[0], np.linalg.norm(row, 1)

    a, out = np.random.default_rng(1).random((40, 7)), np.zeros((40, 9))
    describe.forall(40).options(device=device)(out, a)
    columns = [a.sum(1) + 1, a.min(1), a.max(1), (a > 0.9).any(1), (a > 0.1).all(1)]
    columns += [a.max(1) - a.mean(1), a.std(1, ddof=1), a @ a[0], a.sum(1)]
    np.testing.assert_allclose(out, np.transpose(columns), rtol=1e-13)


def test_what_has_no_result_is_an_error_at_the_callers_line():
    @ab.kernel
    def least(a):
        a[0] = a[1:].min()

    @ab.kernel
    def product(a):
        a[0] = np.dot(a, a[1:])

    with pytest.raises(ab.KernelError, match=r"(?s)empty array.*a\[1:\]\.min\(\)"):
        least.forall(1).options(device="interpreter")(np.zeros(1))
    with pytest.raises(ab.KernelError, match=r"(?s)differ in length.*np\.dot\(a, a\[1:\]\)"):
        product.forall(1).options(device="interpreter")(np.zeros(3))
    with pytest.raises(ab.CompileError, match=r"(?s)two 1-D arrays.*np\.dot\(a, a\[1:\]\)"):
        product.forall(1)(np.zeros((3, 3)))


def test_shuffles_and_votes_stay_within_a_run_of_32(device):
    @ab.kernel
    def exchange(out):
        i = ab.global_id(0)
        out[0, i], out[1, i] = ab.shuffle_up(i, 3), ab.shuffle_down(i, 30)
        out[2, i] = ab.shuffle_xor(i, 5)
        out[3, i], out[4, i] = ab.vote_any(i == 40), ab.vote_all(i != 40)

    out, i = np.zeros((5, 64), int), np.arange(64)
    exchange[1, 64].options(device=device)(out)
    expected = [np.where(i % 32 < 3, i, i - 3), np.where(i % 32 < 2, i + 30, i), i ^ 5]
    np.testing.assert_array_equal(out, [*expected, i >= 32, i < 32])
