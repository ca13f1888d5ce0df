"""Mistakes that would do nothing, and objects that other libraries make."""

import array
import functools
import gc
import json

import anabranch as ab
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from anabranch._identity import Identity
from numpy.testing import assert_array_equal


def generator(v):
    yield


async def coroutine(v):
    pass


async def both(v):
    yield


@ab.kernel
def copy(y, x):
    i = ab.global_id(0)
    y[i] = x[i]


@ab.vectorize
def add(a, b):
    """It does not add, so a library that goes by the name is found out."""
    return 10 * a + b


@pytest.mark.parametrize(
    "function", [generator, coroutine, both, functools.partial(generator), lambda v: coroutine(v)]
)
def test_a_body_that_never_runs_is_an_error(function, capfd):
    with pytest.raises(ab.TaskError, match="never ran: remove the"), ab.flow() as f:
        f.task(function, f.data(np.zeros(1)))
    with pytest.raises(ab.TaskError, match="never ran"), ab.flow() as f:
        f.call(ab.Codelet("lazy", function), f.data(np.zeros(1)))
    with pytest.raises(ab.ArgumentError, match="never ran"), ab.flow() as f:
        f.task(int, then=function)
    with ab.flow() as f:
        f.task(int, on_done=function)
    assert "never ran" in capfd.readouterr().err


def test_a_task_that_only_rebinds_its_argument_warns():
    def add(total, x):
        for value in x:
            total = total + value

    def scale(y, x):
        x = x * 2
        y += x
        y = np.negative(y, out=y)

    x, y = np.ones(2), np.zeros(2)
    with ab.flow() as f:
        with pytest.warns(RuntimeWarning, match=r"write `total\[...\] = value`"):
            f.task(add, f.data(y).reduce(), f.data(x).read())
        f.task(scale, f.data(y), f.data(x))
    assert_array_equal(y, [-2, -2])


def test_a_task_that_gets_an_array_in_place_of_its_handle_warns():
    def copy(y, x):
        y[...] = x

    table, y = np.ones((4, 2)), np.zeros(4)
    held, free = table.T
    codelet = ab.Codelet("copy", copy)
    with ab.flow() as f:
        f.data(held, "held")
        for submit, work in (f.task, copy), (f.task, np.copyto), (f.call, codelet):
            with pytest.warns(RuntimeWarning, match="held.* as a plain array") as caught:
                submit(work, f.data(y), held[::-1])
            assert caught[0].filename == __file__
        f.task(copy, f.data(y), free)
        f.release(f.data(held))
        f.task(np.copyto, f.data(y), held)


def test_a_result_that_was_meant_for_an_argument():
    y = np.ones(2)
    for function in lambda a: a * 2, np.sqrt:
        with pytest.raises(ab.TaskError, match=r"dropped: store it .* `out=a`"), ab.flow() as f:
            f.task(function, f.data(y).update())
    with pytest.warns(RuntimeWarning, match="result is dropped") as caught, ab.flow() as f:
        f.task(lambda a: np.cumsum(a), f.data(y))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_other_results_are_ignored():
    y = np.ones(2)
    with ab.flow() as f:
        f.task(lambda a: np.add(a, 1, out=a)[::-1], f.data(y))
        f.task(lambda a: a[0], f.data(y))
        f.task(lambda a: a * 2, f.data(y).read())
        f.task(lambda *values: values, f.data(3), f.data("text"), f.data((y,)).update())
    assert_array_equal(y, [2, 2])


@pytest.mark.parametrize("mode", ["update", "write", "commute"])
def test_what_cannot_change_cannot_be_written(mode):
    with ab.flow() as f:
        for number in np.float64(0), np.True_, 0, 0.5, 1j:
            with pytest.raises(ab.ArgumentError, match=r"cannot change.*np.array\(value\)"):
                getattr(f.data(number), mode)()
        for value in "text", b"bytes", (1, (2,)):
            with pytest.warns(RuntimeWarning, match="cannot change") as caught:
                getattr(f.data(value), mode)()
            assert caught[0].filename == __file__


def test_a_flow_that_is_dropped_with_tasks_warns():
    with pytest.warns(RuntimeWarning, match="never closed") as caught:
        for waits in True, False:
            f = ab.flow()
            f.task(int)
            if waits:
                f.wait()
            del f
            gc.collect()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_handle_in_place_of_an_array_says_what_to_do():
    with ab.flow() as f:
        h = f.data(np.ones((2, 3)))
        assert (np.shape(h), np.ndim(h), np.size(h, 1)) == ((2, 3), 2, 3)
        assert np.result_type(np.complex64, h) == np.dtype(complex)
        assert np.isrealobj(h)
        for mistake in np.sum, np.zeros_like, lambda h: np.stack([h.read()]), lambda h: add(h, h):
            with pytest.raises(ab.ArgumentError, match="call it in a task"):
                mistake(h)
        with pytest.raises(ab.ArgumentError, match=r"give the flow `np.asarray"):
            copy.forall(1)(f.data(np.ones(1)), f.data(pd.Series([1.0])))


def test_kernels_read_buffers_and_whatever_has_an_array():
    numbers, y = [1, 2, 3], np.zeros(3)
    buffers = bytearray(numbers), array.array("d", numbers), memoryview(np.array(numbers))
    for x in (*buffers, bytes(numbers), pd.Series(numbers), xr.DataArray(numbers)):
        y[:] = 0
        copy.forall(3)(y, x)
        assert_array_equal(y, numbers)
    for target in buffers:
        copy.forall(3)(target, 2 * y)
        assert list(target) == [2, 4, 6]
    for target in bytes(3), pd.Series(numbers), xr.DataArray(numbers):
        with pytest.raises(ab.ArgumentError, match=r"`y` is read-only.*pass a NumPy array"):
            copy.forall(3)(target, y)
    with pytest.raises(ab.ArgumentError, match=r"`list`.*convert it with `np.asarray`"):
        copy.forall(3)(y, numbers)


def test_vectorize_keeps_and_aligns_labels():
    s = pd.Series([1.0, 2, 3], index=list("abc"))
    pd.testing.assert_series_equal(add(s, s[::-1]), 11 * s)
    pd.testing.assert_series_equal(add(np.ones(3), s, device="checker"), 10 + s)
    pd.testing.assert_frame_equal(add(s.to_frame(), 1), 10 * s.to_frame() + 1)
    x, y = xr.DataArray([1.0, 2], dims="x"), xr.DataArray([10.0, 20], dims="y")
    xr.testing.assert_identical(add(x, y), 10 * x + y)
    xr.testing.assert_identical(add(x + y, (x + y).T), 11 * (x + y))
    with pytest.raises(ab.ArgumentError, match="must be cpu"):
        add(x, y, device="nowhere")


def test_vectorize_asks_subclasses_first_and_can_be_declined():
    class Base:
        def __array_ufunc__(self, *_, **keywords):
            return type(self), keywords

    class Derived(Base):
        pass

    class Declines:
        def __array_ufunc__(self, *_):
            return NotImplemented

    class Refuses:
        __array_ufunc__ = None

    assert add(Base(), Derived()) == (Derived, {})
    assert add(Declines(), Base()) == (Base, {})
    assert add(1, 2, out=(out := Base())) == (Base, {"out": (out,)})
    for one in Declines(), Refuses():
        with pytest.raises(TypeError, match="was declined by"):
            add(one, 1)


def test_an_argument_may_choose_the_type_of_the_result_as_polars_does():
    class Column:
        def __array__(self):
            return np.array([1, 2], np.int32)

        def __getitem__(self, rows):
            return np.asarray(self)[rows]

        def __array_ufunc__(self, ufunc, _, column, other):
            dtype = ufunc.types[0][-1]
            return ufunc(np.asarray(column), other, out=np.empty(2, dtype), dtype=dtype)

    assert_array_equal(add(Column(), 0.5), [10.5, 20.5], strict=True)


VARIANT = """
class Tool:
    def run(self): return {}
def helper(): return {}
def variant(x, n={}): return helper(), Tool(), {}
"""


def test_a_variants_hash_follows_its_code(cell):
    texts = [VARIANT.format(*row) for row in np.tri(5, 4, -1, int)]
    codes = [Identity(cell(text)["variant"]).code for text in texts]
    assert len(set(codes)) == 5
    assert Identity(cell("\n# Moved.\n" + texts[0])["variant"]).code == codes[0]
    names = cell(texts[0])
    identity = Identity(names["variant"])
    assert identity.is_current()
    names["helper"] = lambda: 1
    assert not identity.is_current()
    identity = Identity(names["variant"])
    names["helper"].__code__ = (lambda: 2).__code__
    assert not identity.is_current()


def test_an_edited_variant_starts_its_timings_afresh(run, tmp_path):
    program = """
    def first(x):
        x += {} if "a" in {{"a", "b", "c"}} else 0

    codelet = ab.Codelet("edited", first, lambda x: None)
    with ab.flow() as f:
        for _ in range(20):
            f.call(codelet, f.data(np.zeros(1))).wait()
    """
    for step in 1, 2, 1:
        run(program.format(step), ANABRANCH_CACHE=str(tmp_path))
    (file,) = tmp_path.rglob("edited-*.json")
    models = json.loads(file.read_text())["models"]
    assert len({model["code"] for model in models if "first" in model["variant"]}) == 2
