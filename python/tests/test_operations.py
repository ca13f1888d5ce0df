"""Single operations against NumPy 2 and Python, on edge values, for every pair of types."""

import itertools
import math
import runpy

import anabranch as ab
import numpy as np
import pytest
from anabranch import _native
from anabranch._expressions import Session

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
PYTHON = [bool, int, float, complex]
TYPES = [np.bool, *INTEGERS, np.float32, np.float64, np.complex64, np.complex128, *PYTHON]
BINARY = [
    f"a {sign} b"
    for sign in [
        "+",
        "-",
        "*",
        "/",
        "//",
        "%",
        "**",
        "<<",
        ">>",
        "&",
        "|",
        "^",
        "==",
        "!=",
        "<",
        "<=",
        ">",
        ">=",
    ]
]
UNARY = ["-a", "+a", "~a", "not a", "abs(a)", "a.real", "a.imag", "bool(a)", "complex(a)"]
SOURCE = """
import anabranch as ab
{functions}
@ab.kernel
def table(left, right, is_defined, {outputs}):
    i, j = ab.global_id(0), ab.global_id(1)
    a, b = LEFT(left[i]), RIGHT(right[j])
{stores}
"""


def edges(type_):
    match np.dtype(type_).kind:
        case "b":
            values = [False, True]
        case "i" | "u":
            low, high = np.iinfo(type_).min, np.iinfo(type_).max
            values = [n for n in (low, -7, -1, 0, 1, 2, 7, 64, high - 1, high) if n >= low]
        case "f":
            limits = np.finfo(type_)
            values = [-math.inf, -7.5, -1, -0.0, 0, limits.smallest_subnormal, 0.1, 2, limits.max]
            values += [math.inf, math.nan]
        case _:
            values = [0, 1, -2.5, 1j, 3 - 4j]
    return [type_(value) for value in values]


def expected(function, a, b, text):
    """`None` where a kernel is documented to fail or to differ, and where Python raises."""
    kinds = {np.dtype(type(value)).kind for value in (a, b)}
    is_python = {type(a), type(b)} <= set(PYTHON)
    if is_python and text in ("a ** b", "a << b") and kinds <= set("bi") and not 0 <= b <= 64:
        return None
    try:
        with np.errstate(all="ignore"):
            result = function(a, b)
    except (ArithmeticError, ValueError):
        return None
    kind = np.dtype(type(result)).kind
    is_inexact = any(type(value) is int and abs(value) > 2**53 for value in (a, b))
    differs = (
        (text in ("a // b", "a % b") and kind in "iu" and b == 0)
        or (kind == "c" and text in ("a / b", "a ** b") and not is_moderate(a, b, result))
        or (kind == "c" and "c" not in kinds and text == "a ** b")
        or (type(result) is int and not -(2**63) <= result < 2**63)
        or (is_python and kind == "b" and len(kinds) > 1 and is_inexact)
        or (is_python and text == "a / b" and is_inexact)
    )
    return None if differs else result


def is_moderate(*values):
    return all(value == 0 or 1e-9 < abs(complex(value)) < 1e9 for value in values)


def check(texts, left, right, tmp_path):
    pairs = list(itertools.product(edges(left), edges(right)))
    shape = len(edges(left)), len(edges(right))
    has_complex = any(np.dtype(type_).kind == "c" for type_ in (left, right))
    path = tmp_path / f"{np.dtype(left)}_{np.dtype(right)}_{left in PYTHON}_{right in PYTHON}.py"
    tables = {}
    for text in texts:
        function = eval(f"lambda a, b: {text}")
        try:
            if not (has_complex and text in BINARY[-4:]):
                tables[text] = [expected(function, a, b, text) for a, b in pairs]
        except TypeError:
            pass
    lines = (f"op{k} = ab.device(lambda a, b: {text})" for k, text in enumerate(texts))
    valid = [k for k, text in enumerate(texts) if text in tables]
    stores = (
        f"    if is_defined[{n}, i, j]: out{k}[i, j] = op{k}(a, b)" for n, k in enumerate(valid)
    )
    outputs = ", ".join(f"out{k}" for k in valid)
    path.write_text(
        SOURCE.format(functions="\n".join(lines), outputs=outputs, stores="\n".join(stores))
    )
    module = runpy.run_path(str(path), {"LEFT": left, "RIGHT": right})

    results = []
    for k, text in enumerate(texts):
        function = module[f"op{k}"]._translate(Session())
        types = [(left, 0, None), (right, 0, None)]
        if text not in tables:
            with pytest.raises(ab.CompileError):
                _native.result_type(function, types)
            continue
        dtypes = {np.dtype(type(value)) for value in tables[text] if value is not None}
        assert dtypes == {np.dtype(_native.result_type(function, types))}, (text, left, right)
        results.append(np.zeros(shape, dtypes.pop()))

    is_defined = np.array([[v is not None for v in table] for table in tables.values()])
    launch = module["table"].forall(shape).options(device="interpreter")
    launch(np.array(edges(left)), np.array(edges(right)), is_defined.reshape(-1, *shape), *results)
    for (text, table), result in zip(tables.items(), results, strict=True):
        for pair, wanted, found in zip(pairs, table, result.flat, strict=True):
            assert wanted is None or agrees(text, found, wanted), (text, pair, found, wanted)


def agrees(text, found, wanted):
    if found.dtype.kind == "c":
        parts = [found.real, found.imag], [wanted.real, wanted.imag]
        if text in ("a / b", "a ** b"):
            return abs(found - wanted) <= 256 * np.finfo(found.dtype).eps * abs(wanted)
        return np.array_equal(*parts, equal_nan=True)
    if found.dtype.kind != "f":
        return found == wanted
    if text == "a ** b" and found != wanted and np.isfinite(wanted):
        return found in [np.nextafter(found.dtype.type(wanted), side) for side in (-np.inf, np.inf)]
    return (np.isnan(found) and np.isnan(wanted)) or (found, np.signbit(found)) == (
        wanted,
        np.signbit(wanted),
    )


@pytest.mark.parametrize("left", TYPES, ids=repr)
def test_operators_match_for_every_pair_of_types(left, tmp_path):
    for right in TYPES:
        check(BINARY, left, right, tmp_path)


def test_operators_of_one_operand_match_for_every_type(tmp_path):
    for left in TYPES:
        check(UNARY, left, bool, tmp_path)


def computed(function, *arguments):
    return ab.vectorize(function)(*arguments, device="interpreter")


def test_constant_operands_take_short_cuts_to_the_same_results():
    for type_ in INTEGERS:
        x = np.array(edges(type_))
        for function in (
            lambda x: (x // 8) ^ (x % 8) ^ (x // 1) ^ (x % 7) ^ (x // 7),
            lambda x: x**3 + x**0 + (x << 200 // 4) + (x >> 100),
            lambda x: (x < 300) ^ (x > -1) ^ (x <= 2**64 - 1) ^ (x < 2**64) ^ (x > -(2**70)),
        ):
            np.testing.assert_array_equal(computed(function, x), function(x), strict=True)


def test_a_python_number_takes_the_width_that_it_meets():
    x = np.linspace(0, 1, 50, dtype=np.float32)
    np.testing.assert_array_equal(computed(lambda x: x * 0.1, x), x * 0.1, strict=True)
    np.testing.assert_array_equal(computed(lambda x, a: x * a, x, 0.1), x * 0.1, strict=True)
    assert computed(lambda x, a: x * a, x, np.float64(0.1)).dtype == np.float64
    assert computed(lambda x: x ^ 0xFFFFFFFFFFFFFFFF, np.uint64(1)) == 2**64 - 2


def test_a_product_in_a_sum_is_rounded_once_unless_it_has_a_name():
    def named(a, c):
        product = a * a
        return product + c

    a = 1 + 2**-30
    assert computed(lambda a, c: a * a + c, a, -(a * a)) == 2**-60
    assert computed(named, a, -(a * a)) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda a, b: a // b, (np.int32(1), 0), "division by zero"),
        (lambda a, b: a % b, (7, 0), "division by zero"),
        (lambda a, b: a**b, (2, -1), "negative power"),
        (lambda a, b: a + b, (np.uint8(1), 256), "out of bounds for uint8"),
        (lambda a, b: a + b, (np.uint64(1), -1), "out of bounds for uint64"),
        (lambda a: int(a), (math.nan,), "no 64-bit integer"),
        (lambda a: math.floor(a), (2.0**63,), "no 64-bit integer"),
    ],
)
def test_what_has_no_value_stops_the_kernel_at_its_line(function, arguments, message):
    with pytest.raises(ab.KernelError, match=f"{message}.*\n.*lambda a"):
        computed(function, *arguments)


def test_rounding_and_extremes_are_pythons():
    x = np.array([-2.5, -0.7, 0.5, 1.5, 2.7, 1e15])
    for function in (
        lambda x: int(x),
        lambda x: round(x),
        lambda x: math.floor(x) * 1000 + math.ceil(x) * 10 + math.trunc(x),
        lambda x: min(x, 1, 0.6) + max((x, -1)),
        lambda x: divmod(x, -2)[0] * 8 + divmod(x, -2)[1],
        lambda x: (int(x).bit_count() or 0.25) + (x > 0 and x),
    ):
        np.testing.assert_array_equal(computed(function, x), [function(float(v)) for v in x])
    a, b = np.array([math.nan, 1.0]), np.array([1.0, math.nan])
    np.testing.assert_array_equal(computed(lambda a, b: min(a, b), a, b), a)
    assert np.isnan(computed(lambda a, b: np.maximum(a, b), a, b)).all()
    assert computed(lambda x: x.view(np.uint32).view(np.float32), np.float32(1.5)) == 1.5
    assert computed(lambda x: x.view(np.int32), np.float32(-2)) == -(2**30)


def test_every_maths_function_is_the_one_of_its_name(tmp_path):
    from anabranch._builtins import FUNCTIONS

    calls = []
    for module in (math, np):
        for name in dir(module):
            function = vars(module).get(name)
            if isinstance(function, np.ufunc | type(math.sin)) and function in FUNCTIONS:
                count = getattr(function, "nin", {"fma": 3}.get(name, 1))
                count += module is math and name in ("atan2", "copysign", "fmod", "hypot", "pow")
                first = "1 + x" if "cosh" in name else "x"
                calls.append(f"{module.__name__}.{name}({', '.join([first, 'y', 'x'][:count])})")
    calls += ["math.log(x, y)", "cmath.phase(x + y * 1j)", "cmath.sqrt(complex(x, y)).imag"]
    body = "".join(f"    out[{k}] = {call}\n" for k, call in enumerate(calls))
    path = tmp_path / "maths.py"
    path.write_text(f"import cmath, math, numpy\ndef every(out, x, y):\n{body}")
    every = runpy.run_path(str(path))["every"]
    found, wanted = np.zeros((2, len(calls)))
    ab.kernel(every).forall(1).options(device="interpreter")(found, 0.7, 0.3)
    every(wanted, 0.7, 0.3)
    assert len(calls) > 80
    np.testing.assert_allclose(found, wanted, rtol=2e-15)
