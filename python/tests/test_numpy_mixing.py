"""Lazy arrays have the members of NumPy's, and other libraries take them."""

import collections
import io

import anabranch as ab
import anabranch.numpy as np
import numpy
import pytest
from beside_numpy import SIZES, assert_same, compare, fallbacks, lines

MEMBERS = """
repr(a * 2) | str(i + 1) | repr(s[0]) | repr(e) | repr(z) | f"{z:.3f}" | f"{m}" | np.array2string(c)
bool(z) | int(z) | float(z) | complex(z) | [1, 2][np.array(1)] | 3 in i | (a + 1).item(3)
i.tolist() | (f + 1).tobytes() | repr(f.flags) | repr(a[::2].flags) | a.flags["C"]
a.T.flags.f_contiguous | a.flags.writeable = False; a | a.setflags(write=False); a
a.flags["W"] = False; a.flags.writeable | a.flat[::3] = 1; a | a.flat = 2; a | list(i.flat)
f.flat[7] | a.data.shape | a.ctypes.shape[1] | a.__array_interface__["shape"]
a.__dlpack_device__() | numpy.from_dlpack(a + 1).tolist() | import copy; copy.copy(f)
import copy; copy.deepcopy([f]) | import pickle; pickle.loads(f.dumps()).shape
import pickle; pickle.loads(pickle.dumps(f + 1))
import pickle; pickle.loads(pickle.dumps(a[::2], 5)) | a.resize(2, n * n, refcheck=False); a
f.resize(f.size); f | x = a.T; x.resize(a.shape); x | f.resize(2, f.size // 2); f
f.resize((3, 3), refcheck=False); f | a.resize(a.size); a | a.put([1, 2], 7); a | i.trace()
i.argsort(kind="stable") | a.byteswap().byteswap() | a.compress([True, False, True], 0)
m.choose([a, b]) | np.sort(v).searchsorted(row) | c.getfield(float, 8) | a.view("V8").dtype
[x.__setitem__(..., 1) for x in np.nditer(row, op_flags=["readwrite"])] | np.ndarray(2, "i1", b"ab")
a.view(np.recarray).shape | (np.ma.array(a, mask=m) + b).sum() | np.sum(np.ma.array(i, mask=m))
np.concatenate(__import__("collections").deque([a, b])) | np.apply_along_axis(np.max, 0, a)
"""


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("line", lines(MEMBERS))
def test_members_act_as_numpys(line, size):
    compare(line, size)


def test_no_member_of_numpys_class_is_missing():
    x = np.ones((2, 2))
    assert [name for name in dir(numpy.ndarray) if name[0] != "_" and not hasattr(x, name)] == []


def test_the_class_stands_for_numpys():
    class Mine(np.ndarray):
        def __new__(cls, n):
            return np.ndarray.__new__(cls, n)

    assert all(isinstance(x, np.ndarray) for x in (np.ones(2), numpy.ones(2), Mine(2)))
    assert not isinstance([1], np.ndarray) and not isinstance(np.ones(2), Mine)
    assert Mine.__bases__ == (numpy.ndarray,) and type(np.ones(2).view(Mine)) is Mine
    assert np.ndarray[int, float].__origin__ is np.ndarray


def test_conversion_to_numpy_shares_memory_unless_it_is_told_to_copy():
    x = np.zeros(5000) + 1
    shared, copied = x.__array__(), x.__array__(copy=True)
    x += 1
    assert (shared[0], copied[0], x.__array__("f4").dtype) == (2, 1, "f4")


def test_a_function_of_numpys_lets_another_type_have_its_turn():
    class Other:
        def __array_function__(self, function, types, args, kwargs):
            return collections.Counter(types)

    assert numpy.concatenate([np.ones(2), Other()]) == {numpy.ndarray: 1, Other: 1}


@pytest.mark.parametrize(
    "line",
    lines("""
    np.shape(x), np.ndim(x), np.size(x), np.result_type(x, 1), np.iscomplexobj(x), np.isscalar(x)
    x.flags.c_contiguous, x.device, x.__array_namespace__(), np.iterable(x), np.zeros_like(x)
    np.flip(x), x.mT, x.real, x.ravel(), np.split(x, 2), np.asarray(x), x.astype(int), x.view("i8")
    np.pad(x, 1), np.roll(x, 1), np.stack([x, x]), np.tile(x, 2), np.diff(x), np.triu(x), x.clip(0)
    x.sum(0), x.var(0), x.argmax(0), x.cumsum(0), np.linalg.norm(x, axis=0)
    x.repeat(20, 0) @ np.ones(80)
    """),
)
def test_these_never_wait(line):
    x = np.ones((80, 80)) * 2
    launches = ab.counters()["launches"]
    results = eval(line)
    assert x._is_formula and ab.counters()["launches"] == launches, results


def test_scipy_takes_the_arrays():
    from scipy import fft, integrate, linalg, ndimage, optimize, sparse, special, stats

    def results(np):
        x = np.linspace(1, 2, 6400).reshape(80, 80) + np.eye(80)
        return [
            linalg.solve(x, x[0]),
            fft.dct(x),
            ndimage.uniform_filter(x),
            special.erf(x),
            sparse.csr_array(x) @ x[0],
            x @ sparse.csr_array(x),
            integrate.solve_ivp(lambda t, y: -np.sqrt(y), (0, 1), x[0, :3]).y,
            optimize.minimize(lambda p: np.sum((p - 1) ** 2), np.zeros(2), method="Powell").x,
            optimize.minimize(
                lambda p: (p @ p, 2 * np.array(p)), x[0], jac=True, bounds=[(1, 9)]
            ).x,
            stats.norm.rvs(size=3, random_state=np.random.default_rng(1)),
            sparse.random_array((9, 9), density=0.3, rng=np.random.default_rng(1)).toarray(),
        ]

    for got, wanted in zip(results(np), results(numpy), strict=True):
        numpy.testing.assert_allclose(got, wanted, atol=1e-9)


def test_matplotlib_draws_the_arrays():
    from matplotlib.figure import Figure

    def picture(np):
        x = np.linspace(0, 1, 6400)
        axes = Figure(figsize=(1, 1)).subplots()
        axes.set_axis_off()
        axes.imshow((x * x).reshape(80, 80), extent=(0, 1, 0, 1))
        axes.plot(x, 1 - x)
        axes.scatter(x[::999], x[::999], c=x[::999])
        axes.figure.savefig(file := io.BytesIO(), format="raw")
        return file.getvalue()

    assert picture(np) == picture(numpy)


def test_pandas_takes_the_arrays():
    import pandas

    def table(np):
        x = np.arange(6000.0).reshape(-1, 2) * 2
        frame = pandas.DataFrame(x, columns=["a", "b"])
        frame["c"] = x[:, 0] + frame["b"]
        frame["d"] = np.where(frame["a"] > 9, np.sqrt(frame["a"]), np.max(frame["b"]))
        frame["e"] = pandas.Series(x[:, 1])
        return frame.apply(np.sqrt)[np.arange(3000) % 2 == 0].iloc[np.arange(1500) > 9]

    pandas.testing.assert_frame_equal(table(np), table(numpy))


def test_xarray_keeps_the_arrays_lazy():
    import xarray

    def field(np):
        x = xarray.DataArray(np.arange(6400.0).reshape(80, 80), dims=("y", "x"))
        return (np.sqrt(x + 1) * x.isel(y=0)).transpose().diff("x").max("y", skipna=False).data

    before = fallbacks()
    assert_same(field(np), field(numpy))
    assert (fallbacks() - before).keys() <= {"sqrt"}
