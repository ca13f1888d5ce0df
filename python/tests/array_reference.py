"""What a program of `array_programs` must give, bit for bit.

That is what NumPy gives, but for two things. A store copies its right side first. And where the
contract lets an operation round differently, it is done by `anabranch.numpy` alone, on copies of
NumPy's operands. That result must be near NumPy's, and then takes its place. Since no result may
depend on what was fused, the rest of the program can still be compared exactly.
"""

import ast
import operator
from functools import partial

import anabranch.numpy as lazy
import numpy

_SUMS = ("sum", "mean", "var", "linalg.norm")
_PRODUCTS = ("matmul", "dot")
# Only the sign of a zero is open, which in NumPy depends on the processor.
_EXTREMES = ("max", "min", "maximum", "minimum", "fmax", "fmin", "clip")
_IF_COMPLEX = (
    "mul",
    "truediv",
    "multiply",
    "divide",
    "square",
    "reciprocal",
    "sqrt",
    "abs",
    "sign",
)
_MATHS = """exp log sin cos tanh arctan log1p expm1 exp2 log2 cbrt hypot arctan2 power pow fmod mod
    floordiv"""
_ROUNDED = {*_SUMS, *_PRODUCTS, *_EXTREMES, *_IF_COMPLEX, *_MATHS.split(), "prod"}
_OPERATORS = {
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.Add: "add",
    ast.Sub: "sub",
}
# NumPy's functions and ours each err by a few units in the last place.
_ULPS = 8


class Unspecified(BaseException):
    """NumPy's result of this statement depends on the processor, or its error may come late."""


class Inaccurate(BaseException):
    """One operation, done alone, is too far from NumPy."""


def compiled(statement):
    """Code that needs `NAMES`."""
    tree = _Rewriter().visit(ast.parse(statement))
    return compile(ast.fix_missing_locations(tree), "<reference>", "exec")


def _call(function, *arguments, keywords=()):
    given = [ast.Constant(one) if isinstance(one, str) else one for one in arguments]
    return ast.Call(ast.Name(function, ast.Load()), given, list(keywords))


def _read(target):
    return ast.parse(ast.unparse(target), mode="eval").body


class _Rewriter(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.op))
        return _call("_operator", name, node.left, node.right) if name else node

    def visit_AugAssign(self, node):
        name = _OPERATORS.get(type(node.op))
        if name:
            value = _call("_in_place", name, _read(node.target), node.value)
            return self.visit(ast.Assign([node.target], value))
        return self.generic_visit(node)

    def visit_Assign(self, node):
        self.generic_visit(node)
        if isinstance(target := node.targets[0], ast.Subscript):
            key = ast.Subscript(ast.Name("_index", ast.Load()), target.slice, ast.Load())
            return ast.Expr(_call("_store", target.value, key, node.value))
        return node

    def visit_Call(self, node):
        path = ast.unparse(node.func)
        self.generic_visit(node)
        method = getattr(node.func, "attr", None)
        has_out = any(keyword.arg == "out" for keyword in node.keywords)
        if has_out or path == "abs" or path.removeprefix("np.") in _ROUNDED:
            return _call("_function", path.removeprefix("np."), *node.args, keywords=node.keywords)
        if method in _ROUNDED:
            return _call("_function", method, node.func.value, *node.args, keywords=node.keywords)
        return _call("_astype", node.func.value, *node.args) if method == "astype" else node


def _copied(value, copy=numpy.array):
    if isinstance(value, tuple):
        return tuple(_copied(one, copy) for one in value)
    return copy(value, order="C") if isinstance(value, numpy.ndarray) else value


def _require_defined(value, dtype):
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return
    if value.dtype.kind == "c" and dtype.kind != "c":
        raise Unspecified
    if value.dtype.kind == "f" and dtype.kind in "iu":
        wide, info = value.astype(float), numpy.iinfo(dtype)
        if not ((wide >= info.min) & (wide < info.max)).all():
            raise Unspecified


def _astype(value, dtype):
    _require_defined(value, numpy.dtype(dtype))
    return value.astype(dtype)


def _store(array, key, value):
    _require_defined(value, array.dtype)
    # In C order, NumPy too lets the last of repeated indices win.
    array[_copied(key)] = _copied(value)


def _operator(name, a, b):
    """The names keep NumPy from reusing a large temporary, whose order the result would have."""
    function = getattr(operator, name)
    return _settled(name, function, function, (a, b)) if name in _ROUNDED else function(a, b)


def _in_place(name, target, value):
    before = _copied((target, value))
    _require_early_error(name, before)
    result = getattr(operator, f"i{name}")(target, value)
    if name in _ROUNDED and isinstance(result, numpy.ndarray):
        result[...] = _operator(name, *before)
    return result


def _function(name, *operands, **options):
    theirs, ours = map(operator.attrgetter(name), (numpy, lazy))
    if "out" not in options:
        return _settled(name, partial(theirs, **options), partial(ours, **options), operands)
    before, where = _copied((operands, options.get("where", True)))
    # If `out` overlaps an operand and needs a cast, NumPy spoils what `where` leaves out.
    out = theirs(*before, **options | {"where": where})
    if name in _ROUNDED:
        numpy.copyto(out, _settled(name, theirs, ours, before), "unsafe", where)
    return out


def _require_early_error(name, operands):
    exponent = operands[1] if name in ("pow", "power") else None
    if isinstance(exponent, numpy.ndarray) and exponent.dtype.kind == "i" and (exponent < 0).any():
        raise Unspecified


def _settled(name, theirs, ours, operands):
    _require_early_error(name, operands)
    wanted = theirs(*operands)
    is_complex = any(map(numpy.iscomplexobj, operands))
    if numpy.asarray(wanted).dtype.kind not in "fc" or (name in _IF_COMPLEX and not is_complex):
        return wanted
    if is_complex and name == "power":
        raise Unspecified
    # Strides may decide how a product rounds, and which complex number with a NaN is the extreme.
    keeps_strides = name in _PRODUCTS or (is_complex and name in ("max", "min"))
    given = map(lazy.asarray, operands) if keeps_strides else _copied(operands, lazy.array)
    try:
        found = ours(*given)
    except Exception as error:
        raise Inaccurate(f"`{name}` alone raised {error!r}") from error
    _require_near(name, numpy.array(found), numpy.asarray(wanted), theirs, operands)
    if not isinstance(wanted, numpy.ndarray):
        return found
    wanted[...] = numpy.asarray(found)
    return wanted


def _require_near(name, found, wanted, function, operands):
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        sorts = [f"{one.dtype}{list(one.shape)}" for one in (found, wanted)]
        raise Inaccurate(f"`{name}` alone gave {sorts[0]}, not {sorts[1]}")
    info = numpy.finfo(wanted.dtype)
    bound = _bound(name, function, [numpy.asarray(one) for one in operands], wanted, info)
    # An overflow is near the largest number.
    a, b = (_finite(one, float(info.max)) for one in (found, wanted))
    is_near = (a == b) | (abs(a - b) <= bound) | (numpy.isnan(found) & numpy.isnan(wanted))
    if not (is_near := is_near | ~numpy.isfinite(bound)).all():
        at = tuple(map(int, numpy.argwhere(~is_near)[0]))
        raise Inaccurate(f"`{name}` alone gave {found[at]!r} at {at}, not {wanted[at]!r}")


def _finite(array, largest):
    if array.dtype.kind == "c":
        return array.astype(complex)
    return numpy.clip(array.astype(float), -largest, largest)


def _size(array):
    return abs(array.astype(complex))


def _bound(name, function, operands, wanted, info):
    """How far apart two right results can be. It is infinite where they can be anything."""
    eps, tiny, largest = float(info.eps), float(info.smallest_normal), float(info.max)
    is_complex = any(one.dtype.kind == "c" for one in operands)
    if name in _EXTREMES:
        return numpy.zeros(())
    if name in (*_SUMS, *_PRODUCTS, "prod"):
        return _bound_of_many(name, function, operands, wanted, info)
    size = numpy.minimum(_size(wanted), largest)
    bound = _ULPS * eps * (numpy.nan_to_num(size) + tiny)
    if is_complex:
        # The formulas for complex numbers differ in what overflows on the way.
        for one in (*map(_size, operands), size):
            is_moderate = (one < largest**0.45) & ((one == 0) | (one > tiny**0.45))
            bound = numpy.where(is_moderate, bound, numpy.inf)
    return bound


def _bound_of_many(name, function, operands, wanted, info):
    """In any order, n terms err by at most n roundings of the sum of their sizes."""
    eps, tiny, largest = float(info.eps), float(info.smallest_normal), float(info.max)
    sizes = [_size(one) for one in operands]
    options = {k: v for k, v in getattr(function, "keywords", {}).items() if k != "dtype"}
    total = partial(numpy.sum, **options)
    count = sizes[0].shape[-1] if name in _PRODUCTS else sizes[0].size // max(wanted.size, 1)
    if name in _PRODUCTS:
        # BLAS may skip a zero's product with an infinity or a NaN.
        a, b = (numpy.where(numpy.isfinite(one), 1, numpy.inf) for one in sizes)
        scale = reach = function(*sizes) + 0 * function(a, b)
    elif name == "prod":
        scale, reach = _size(wanted), numpy.exp(2 * total(abs(numpy.log(sizes[0]))))
    elif name in ("sum", "mean"):
        # Real infinities and NaNs give the same in any order.
        is_ordinary = numpy.isfinite(sizes[0]) | (operands[0].dtype.kind == "c")
        reach = total(numpy.where(is_ordinary, sizes[0], 0))
        scale = reach / max(count, 1) if name == "mean" else reach
    else:
        reach = total(sizes[0] ** 2)
        scale = 4 * reach / max(count, 1) if name == "var" else numpy.sqrt(reach + tiny / eps**2)
    bound = 2 * (count + 2) * eps * (scale + tiny)
    if name in ("sum", *_PRODUCTS) and all((one == one.round()).all() for one in operands):
        # Small integers add up exactly, so not one term can go missing.
        bound = numpy.where(reach < 1 / eps, 0, bound)
    return numpy.where(reach < largest / 8, bound, numpy.inf)


NAMES = {one.__name__: one for one in (_astype, _store, _operator, _in_place, _function)}
NAMES["_index"] = numpy.s_
