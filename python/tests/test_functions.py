"""Every name that a kernel can use, against Python and NumPy 2, with every type."""

import ast
import math
import re
import warnings
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest
from anabranch import _builtins
from anabranch._prelude import FALLBACKS
from differential import (
    INTEGERS,
    NAMES,
    PYTHON,
    TYPES,
    defined,
    disagreements,
    function,
    is_identical,
    kind,
    pairs,
    type_in_kernel,
)
from numpy.testing import assert_array_equal
from test_operations import BINARY, FOR_CONSTANTS, UNARY


def calls(module, names, arguments="a"):
    return [f"{module}{name}({arguments})" for name in names.split()]


SHARED = """acos acosh asin asinh atan atanh cbrt cos cosh degrees exp exp2 expm1 log log10 log1p
    log2 radians sin sinh sqrt tan tanh"""
SHARED_EXACT = "ceil fabs floor isfinite isinf isnan trunc"
ROUNDED = [
    *calls("math.", f"{SHARED} erf erfc gamma lgamma"),
    *calls("np.", f"{SHARED} abs angle"),
    *calls("cmath.", "exp log phase sqrt"),
    "abs(a)",
]
OF_ONE = [
    *ROUNDED,
    *calls("math.", SHARED_EXACT),
    *calls("np.", f"{SHARED_EXACT} conjugate imag real rint signbit"),
    *calls("", "bool complex float int round"),
    *calls("np.", "bool float32 float64 complex64 complex128"),
    *calls("np.", " ".join(type_.__name__ for type_ in INTEGERS)),
    *("a.real", "a.imag", "a.conjugate()", "a.bit_count()", "len((a, a))"),
    *(f"round(a, {digits})" for digits in (-1, 0, 1)),
]
ROUNDED_OF_TWO = [
    *calls("math.", "atan2 hypot log pow", "a, b"),
    *calls("np.", "atan2 hypot power", "a, b"),
    *("cmath.log(a, b)", "pow(a, b)"),
]
OF_TWO = [
    *ROUNDED_OF_TWO,
    *calls("math.", "copysign fmod", "a, b"),
    *calls("np.", "copysign fmod maximum minimum", "a, b"),
    *calls("", "complex max min", "a, b"),
    *("divmod(a, b)[0]", "divmod(a, b)[1]", "a and b", "a or b", "a if a == 2 else b"),
]
CHOICES = ("max(", "min(", "a and", "a or", "a if")
POWERS = ("np.power", "pow(")
TAKE_COMPLEX = (
    *calls("np.", "abs angle bool complex64 complex128 conjugate exp imag log real sqrt"),
    *("cmath.", "abs(", "bool(", "complex(a)", "len(", "a.real", "a.imag", "a.conjugate"),
    *(*POWERS, "a and", "a or", "a if"),
)


def exists(text):
    """Some of `math` is newer than the oldest Python that we support."""
    return not text.startswith("math.") or hasattr(math, text[5 : text.index("(")])


def in_python(text, a, b):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return function(text)(a, b)
        except (ArithmeticError, ValueError):
            return None


def documented(text, a, b):
    """Python's result with the manual's differences, or `None` where it promises none."""
    given = [a, b] if text in OF_TWO else [a]
    is_whole = all(kind(type(one)) in "biu" for one in given)
    is_python = all(type(one) in PYTHON for one in given)
    if text.startswith(POWERS) and is_whole and (b < 0 or (is_python and b > 64)):
        return None
    if text.startswith(("divmod", "np.fmod")) and is_whole and b == 0:
        return None
    if (result := in_python(text, a, b)) is None:
        return None
    common = np.result_type(*given)
    if text.startswith(CHOICES):
        return (type(common.type(0).item()) if is_python else common.type)(result)
    if text.startswith(("math.", "cmath.")) and isinstance(result, float | complex):
        if not is_python and common.kind in "fc":
            given = [common.type(one) for one in given]
            result = in_python(text, given[0], given[-1])
            part = type(common.type(0).real)
            return None if result is None else np.result_type(part, result).type(result)
    elif text.startswith("np.") and is_whole and isinstance(result, np.float16 | np.float32):
        if text != "np.float32(a)":
            wide = in_python(text, np.float64(a), np.float64(b))
            return float(wide) if common.itemsize <= 2 else wide
    elif text.startswith(("np.int", "np.uint")) and kind(type(a)) == "f":
        return result if np.isfinite(a) and int(result) == int(a) else None
    elif text.startswith("round(a, ") and not is_python and abs(a.item()) > 2**20:
        # NumPy scales in floats, so it loses the digits of large numbers.
        rounded = round(a.item(), int(text[9:-1]))
        return type(a)(rounded)
    is_too_large = type(result) is int and not -(2**63) <= result < 2**63
    is_wild = text.startswith(POWERS) and kind(type(result)) == "c"
    is_wild = is_wild and (common.kind != "c" or not all(map(is_moderate, (a, b, result))))
    return None if is_too_large or is_wild else result


def is_moderate(value):
    return value == 0 or 1e-9 < abs(complex(value)) < 1e9


def agrees(text, found, wanted):
    if text.startswith("np.m"):
        # Which zero wins depends on the processor.
        return found == wanted or is_identical(found, wanted)
    if found.dtype.kind == "c" and (text not in ROUNDED + ROUNDED_OF_TWO or np.isinf(wanted)):
        return is_identical(found.real, wanted.real) and is_identical(found.imag, wanted.imag)
    if is_identical(found, wanted):
        return True
    if found.dtype.kind not in "fc" or text not in ROUNDED + ROUNDED_OF_TWO:
        return False
    limits = np.finfo(found.dtype)
    size = max(abs(complex(wanted)), 1 if "lgamma" in text else float(limits.tiny))
    ulps = 256 if found.dtype.kind == "c" and text.startswith(POWERS) else 8
    error = abs(complex(found) - complex(wanted))
    return 0 < error <= ulps * float(limits.eps) * size < math.inf or (
        found.dtype.kind == "c" and error == 0
    )


def check(texts, left, right, device="interpreter"):
    tables, wrong_types = {}, []
    for text in filter(exists, texts):
        if "c" in (kind(left), kind(right)) and not text.startswith(TAKE_COMPLEX):
            # The prelude has the others, and its own tests.
            if not (text.startswith("np.") and eval(text.partition("(")[0]) in FALLBACKS):
                with pytest.raises(ab.CompileError):
                    type_in_kernel(text, left, right)
            continue
        try:
            with np.errstate(all="ignore"):
                table = [tolerant(text, a, b) for a, b in pairs(left, right)]
        except (TypeError, AttributeError):
            continue
        types = {type(value) for value in table if value is not None}
        if types - {type_in_kernel(text, left, right)}:
            wrong_types.append((text, left, right, types, type_in_kernel(text, left, right)))
        tables[text] = table
    assert wrong_types == []
    assert disagreements(tables, left, right, agrees, device) == []


def tolerant(text, a, b):
    """A Python `int` that a choice cannot hold is tested with the narrow integers."""
    try:
        return documented(text, a, b)
    except OverflowError:
        return None


@pytest.mark.parametrize("type_", TYPES, ids=repr)
def test_functions_of_one_number(type_):
    check(OF_ONE, type_, bool)


@pytest.mark.parametrize("left", TYPES, ids=repr)
def test_functions_of_two_numbers(left):
    for right in TYPES:
        check(OF_TWO, left, right)


def test_compiled_functions_give_the_same():
    check(OF_ONE[::4], np.float32, bool, "cpu")
    check(OF_TWO, np.int16, np.uint8, "cpu")


def test_round_to_digits_is_pythons_for_its_floats_and_numpys_for_numpys():
    x = np.concatenate([np.arange(-2005, 2005, 10) / 1000, [0.5, 2.5, 7e-6, 1234.5678, 25, 1e18]])
    x, digits = np.broadcast_arrays(x[:, None], np.arange(-3, 9))
    cases = list(zip(x.flat, digits.ravel().tolist(), strict=True))
    exact = ab.vectorize(lambda x, n: round(float(x), n))(x, digits, device="interpreter")
    assert_array_equal(exact.flat, [round(float(v), n) for v, n in cases])
    scaled = ab.vectorize(lambda x, n: round(x, n))
    found = scaled(x[:-1], digits[:-1], device="interpreter")
    assert_array_equal(found.flat, [round(v, n) for v, n in cases[: found.size]])
    for n in 24, 30, 400, -400, 2**63 - 1, -(2**63):
        wanted = [round(v, n) for v in x[:, 0].tolist()]
        np.testing.assert_allclose(scaled(x[:, 0], n, device="interpreter"), wanted, rtol=1e-15)


ARRAYS = """
def arrays(out, x):
    t = ab.local_array((2, 3), x.dtype)
    out[0], out[1], out[2], out[3] = x.size, x.shape[-1], x.ndim, len(x)
    out[4], out[5] = t.size * 10 + len(t), t[1, 2] + x.dtype.type(5) + x[0, 0].dtype.type(0)
"""
VIEW = "a.view(b.dtype)"
FUSED = ["ab.fma(a, a, b)", "math.fma(a, a, b)"]


@pytest.mark.parametrize("type_", TYPES[:-4], ids=repr)
def test_attributes_of_arrays(type_):
    out = np.zeros(6, complex)
    kernel = ab.kernel(defined("arrays", ARRAYS, {})).forall(1).options(device="interpreter")
    kernel(out, np.ones((4, 5), type_))
    assert_array_equal(out, [20, 5, 2, 4, 62, type_(5)])


def test_a_view_has_the_same_bits():
    for left in *INTEGERS, np.float32, np.float64:
        for right in *INTEGERS, np.float32, np.float64:
            if np.dtype(left).itemsize == np.dtype(right).itemsize:
                check([VIEW], left, right)
            else:
                with pytest.raises(ab.CompileError, match="differ in size"):
                    type_in_kernel(VIEW, left, right)


@pytest.mark.parametrize("type_", [np.float32, np.float64, float])
def test_fma_rounds_once(type_):
    step = 2.0 ** -(np.finfo(type_).nmant // 2 + 2)
    for text in filter(exists, FUSED):
        fused = ab.vectorize(function(text))
        found = fused(type_(1 + step), type_(-1 - 2 * step), device="interpreter")
        assert (found, found.dtype) == (step**2, type_)


GROUPS = """
def groups(ids, out, x):
    i, me = ab.global_id(0), ab.local_id(0)
    ids[i, 0], ids[i, 1], ids[i, 2], ids[i, 3] = me, ab.group_id(0), ab.lane_id(), ab.work_dim()
    ids[i, 4], ids[i, 5], ids[i, 6] = ab.global_size(0), ab.local_size(0), ab.num_groups(0)
    tile = ab.shared_array(64, x.dtype)
    tile[me] = x[i]
    ab.fence()
    ab.barrier()
    out[0, i], out[1, i] = tile[-1 - me], ab.shuffle(x[i], ab.lane_id() + 1)
"""
ATOMICS = """
def atomics(old, x, v):
    old[0], old[1] = ab.atomic.add(x, 0, v), ab.atomic.min(x, 1, v)
    old[2], old[3] = ab.atomic.max(x, 2, v), ab.atomic.exchange(x, -3, v)
    old[4] = ab.atomic.compare_exchange(x, 4, 5, v)
    old[5] = ab.atomic.compare_exchange(x, 5, 4, v)
"""


@pytest.mark.parametrize("type_", TYPES[:-4], ids=repr)
def test_groups(type_):
    i = np.arange(128)
    ids, out, x = np.zeros((128, 7), int), np.zeros((2, 128), type_), (i % 7).astype(type_)
    ab.kernel(defined("groups", GROUPS, {}))[2, 64].options(device="interpreter")(ids, out, x)
    assert_array_equal(ids.T, np.broadcast_arrays(i % 64, i // 64, i % 32, 1, 128, 64, 2))
    assert_array_equal(out[0], x.reshape(2, 64)[:, ::-1].flat)
    assert_array_equal(out[1], np.roll(x.reshape(4, 32), -1, axis=1).flat)


@pytest.mark.parametrize("type_", TYPES[:-4], ids=repr)
def test_atomics(type_):
    launch = ab.kernel(defined("atomics", ATOMICS, {})).forall(1).options(device="interpreter")
    old, x = np.zeros(6, type_), np.full(6, 5, type_)
    if kind(type_) == "c" or x.itemsize < 4:
        with pytest.raises(ab.CompileError, match="32 or 64 bits"):
            launch(old, x, 3)
    else:
        launch(old, x, 3)
        assert_array_equal([old, x], [[5] * 6, [8, 3, 5, 3, 3, 5]])


OTHER_FILES = "arguments", "intrinsics", "statements", "views"


def test_every_name_and_operator_of_the_language_is_tested():
    texts = [*OF_ONE, *OF_TWO, *UNARY, *BINARY, *FOR_CONSTANTS, *FUSED]
    texts = [*filter(exists, texts), ARRAYS, VIEW, GROUPS, ATOMICS]
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    methods = ".type", ".view", ".bit_count", "a.conjugate"
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    functions = {eval(name, dict(NAMES)) for name in called if not name.endswith(methods)}
    # These files run their own kernels beside Python.
    others = (Path(__file__).with_name(f"test_{name}.py") for name in OTHER_FILES)
    words = {word for path in others for word in re.findall(r"\w+", path.read_text())}
    assert {f.__name__ for f in _builtins.FUNCTIONS if f not in functions} - words == set()
    members = (node for node in nodes if isinstance(node, ast.Attribute))
    members = {node.attr for node in members if ast.unparse(node.value) not in NAMES}
    assert {*_builtins.ATTRIBUTES, *_builtins.METHODS} - members - words == set()
    assert set(_builtins.OPERATORS) - set(map(type, nodes)) == set()


def test_a_repeated_call_follows_values_layouts_overlaps_and_changed_globals():
    scale = 2

    @ab.vectorize
    def scaled(a, b):
        return a * scale + b

    x = np.arange(12)
    for scale in 2, 2, 0.5, 0.5, 3:
        for a in x, x[::-2], x.reshape(3, 4), x.reshape(3, 4).T, x[:0], x[1, ...]:
            for b in a, 1, np.int8(1), x[:1]:
                found, expected = scaled(a, b), a * scale + b
                np.testing.assert_array_equal(found, expected, strict=True)
                assert found.flags.f_contiguous == expected.flags.f_contiguous
    for _ in range(2):
        y = x.copy()
        scaled(y[:-1], 1, out=y[1:])
        assert y.tolist() == [0, *(x[:-1] * 3 + 1)]
        assert scaled(x, 1, out=np.empty(12, np.float32)).dtype == np.float32

    typed = ab.vectorize(["int8(int8, int8)", "int64(int64, int64)"])(lambda a, b: a + b)
    small = np.zeros(3, np.int8)
    for number in 127, 127, 128, -128, -128, -129:
        found = typed(small, number)
        assert (found[0], found.dtype) == (number, np.int8 if -128 <= number < 128 else np.int64)
