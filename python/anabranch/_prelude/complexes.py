"""Functions of complex numbers, with the special values of C's `<complex.h>`.

They compute in float64 and round once to the result's type. The inverse functions follow Kahan,
"Branch cuts for complex elementary functions" (1987).
"""

import cmath
import math
from typing import Any

import numpy as np

from . import ufuncs
from .kinds import common, is_nan

_LN_2, _LN_10 = math.log(2), math.log(10)
# Beyond this, 1 is lost beside a number, and squares are still far from overflow.
_LARGE = 2.0**60


def _parts(z: Any) -> Any:
    return float(z.real), float(z.imag)


def _like(z: Any, real: Any, imag: Any) -> Any:
    """A number of the type that `cmath` gives for `z`."""
    return type(cmath.sqrt(z))(complex(real, imag))


def _times(a: Any, b: Any) -> Any:
    """A product in which an exact zero outweighs infinity and NaN."""
    if a == 0 or b == 0:
        return math.copysign(0.0, a) * math.copysign(0.0, b)
    return a * b


def _hyperbolic(x: Any, y: Any) -> Any:
    """cosh(x) cos(y), sinh(x) sin(y), sinh(x) cos(y) and cosh(x) sin(y)."""
    cos, sin = math.cos(y), math.sin(y)
    # A product can be finite where cosh(x) is not.
    scale = math.exp(abs(x) / 2) if abs(x) > 700 else 1.0
    cosh = scale / 2 if abs(x) > 700 else math.cosh(x)
    sinh = math.copysign(cosh, x) if abs(x) > 700 else math.sinh(x)
    if math.isinf(x) and not math.isfinite(y):
        cos = 1.0
    return (
        cosh * cos * scale,
        _times(_times(sinh, sin), scale),
        _times(sinh, cos) * scale,
        _times(_times(cosh, sin), scale),
    )


def sinh(z: Any) -> Any:
    x, y = _parts(z)
    _, _, real, imag = _hyperbolic(x, y)
    return _like(z, real, imag)


def cosh(z: Any) -> Any:
    x, y = _parts(z)
    real, imag, _, _ = _hyperbolic(x, y)
    return _like(z, real, imag)


def sin(z: Any) -> Any:
    x, y = _parts(z)
    _, _, imag, real = _hyperbolic(y, x)
    return _like(z, real, imag)


def cos(z: Any) -> Any:
    x, y = _parts(z)
    real, imag, _, _ = _hyperbolic(y, x)
    return _like(z, real, -imag)


def _tanh(x: Any, y: Any) -> Any:
    if abs(x) > 22 and (math.isinf(x) or math.isfinite(y)):
        return math.copysign(1.0, x), _times(4 * math.sin(y) * math.cos(y), math.exp(-2 * abs(x)))
    tan, sinh = math.tan(y), math.sinh(x)
    secant_squared = 1 + tan * tan
    divisor = 1 + secant_squared * sinh * sinh
    real = secant_squared * math.sqrt(1 + sinh * sinh) * sinh / divisor
    return x if x == 0 else real, y if y == 0 else tan / divisor


def tanh(z: Any) -> Any:
    x, y = _parts(z)
    real, imag = _tanh(x, y)
    return _like(z, real, imag)


def tan(z: Any) -> Any:
    x, y = _parts(z)
    imag, real = _tanh(y, x)
    return _like(z, real, imag)


def _log_of_twice(x: Any, y: Any) -> Any:
    """The logarithm of twice a large number's magnitude."""
    return math.log(math.hypot(x / 2, y / 2)) + 2 * _LN_2


def _arcs(x: Any, y: Any) -> Any:
    """The real parts of asin and of acos, and the imaginary part of asin."""
    if abs(x) > _LARGE or abs(y) > _LARGE:
        return math.atan2(x, abs(y)), math.atan2(abs(y), x), math.copysign(_log_of_twice(x, y), y)
    below, above = cmath.sqrt(complex(1 - x, -y)), cmath.sqrt(complex(1 + x, y))
    first, second = below.real * above.real, below.imag * above.imag
    third, fourth = below.real * above.imag, below.imag * above.real
    return (
        x if x == 0 else math.atan2(x, first - second),
        math.pi / 2 if x == 0 else 2 * math.atan2(below.real, above.real),
        math.copysign(math.asinh(third - fourth), y),
    )


def asin(z: Any) -> Any:
    x, y = _parts(z)
    real, _, imag = _arcs(x, y)
    return _like(z, real, imag)


def acos(z: Any) -> Any:
    x, y = _parts(z)
    _, real, imag = _arcs(x, y)
    return _like(z, real, -imag)


def asinh(z: Any) -> Any:
    x, y = _parts(z)
    imag, _, real = _arcs(y, x)
    return _like(z, real, imag)


def acosh(z: Any) -> Any:
    x, y = _parts(z)
    _, imag, real = _arcs(x, y)
    return _like(z, abs(real), math.copysign(imag, y))


def _atanh(x: Any, y: Any) -> Any:
    across, up = abs(x), abs(y)
    if across > _LARGE or up > _LARGE:
        half = math.hypot(x / 2, y / 2)
        real = 0.0 if math.isinf(half) else across / 4 / half / half
        imag = math.nan if math.isnan(y) or math.isnan(real) else math.pi / 2
    elif across == 1 and up < 1 / _LARGE:
        real, imag = (_LN_2 - math.log(up)) / 2, 0.0 if up == 0 else math.pi / 4
    else:
        gap = 1 - across
        real = 0.0 if x == 0 else math.log1p(4 * across / (gap * gap + up * up)) / 4
        imag = math.atan2(2 * up, gap * (1 + across) - up * up) / 2
    return math.copysign(real, x), math.copysign(imag, y)


def atanh(z: Any) -> Any:
    x, y = _parts(z)
    real, imag = _atanh(x, y)
    return _like(z, real, imag)


def atan(z: Any) -> Any:
    x, y = _parts(z)
    imag, real = _atanh(y, x)
    return _like(z, real, imag)


def exp(z: Any) -> Any:
    """The compiler's function, which is right where `z` is finite."""
    power = cmath.exp(z)
    x, y = _parts(z)
    if y == 0:
        return _like(z, power.real, y)
    if math.isinf(x) and not math.isfinite(y):
        return _like(z, max(x, 0.0), 0.0 if x < 0 else math.nan)
    return power


def sqrt(z: Any) -> Any:
    """Likewise."""
    x, y = _parts(z)
    if math.isinf(y):
        return _like(z, math.inf, y)
    if math.isinf(x):
        small = y if math.isnan(y) else 0.0
        return _like(z, x if x > 0 else small, math.copysign(small if x > 0 else x, y))
    return cmath.sqrt(z)


def _log(z: Any, base: Any) -> Any:
    x, y = _parts(z)
    natural = cmath.log(complex(x, y))
    return _like(z, natural.real / base, natural.imag / base)


def log10(z: Any) -> Any:
    return _log(z, _LN_10)


def log2(z: Any) -> Any:
    return _log(z, _LN_2)


def log1p(z: Any) -> Any:
    x, y = _parts(z)
    if abs(x) < 0.5 and abs(y) < 0.5:
        real = math.log1p(x * (2 + x) + y * y) / 2
    else:
        real = cmath.log(complex(1 + x, y)).real
    return _like(z, real, math.atan2(y, 1 + x))


def exp2(z: Any) -> Any:
    x, y = _parts(z)
    power = rect(math.pow(2.0, x), y * _LN_2)
    return _like(z, power.real, power.imag)


def expm1(z: Any) -> Any:
    x, y = _parts(z)
    half = math.sin(y / 2)
    real = math.expm1(x) * math.cos(y) - 2 * half * half
    return _like(z, real, _times(math.exp(x), math.sin(y)))


def rint(z: Any) -> Any:
    return _like(z, np.rint(z.real), np.rint(z.imag))


def minimum(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return x if is_nan(x) or ufuncs.less_equal(x, y) else y


def maximum(a: Any, b: Any) -> Any:
    x, y = common(a, b)
    return x if is_nan(x) or ufuncs.less_equal(y, x) else y


def isnan(z: Any) -> Any:
    return math.isnan(z.real) or math.isnan(z.imag)


def isinf(z: Any) -> Any:
    return math.isinf(z.real) or math.isinf(z.imag)


def isfinite(z: Any) -> Any:
    return math.isfinite(z.real) and math.isfinite(z.imag)


def polar(z: Any) -> Any:
    return math.hypot(z.real, z.imag), cmath.phase(z)


def rect(r: Any, phi: Any) -> Any:
    size, angle = float(r), float(phi)
    cos, sin = math.cos(angle), math.sin(angle)
    if not math.isfinite(angle) and (size == 0 or math.isinf(size)):
        size, cos, sin = abs(size), 1.0, 1.0 if size == 0 else math.nan
    return _like(math.hypot(r, phi), size * cos, _times(size, sin))
