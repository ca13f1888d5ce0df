"""Kernels, flows and the libraries on the lazy arrays of `anabranch.numpy`."""

import signal
import time
from collections import namedtuple

import anabranch as ab
import anabranch.numpy as np
import numpy
import pandas
import pytest
import xarray
from anabranch import _native, cuda
from anabranch.numpy import sqrt
from numpy.testing import assert_allclose, assert_array_equal

N = 10_000
RAMP = numpy.arange(N, dtype=float)
SCALE = 2.0
TABLE = None


@ab.kernel
def axpy(y, a, x):
    i = ab.global_id(0)
    y[i] += a * x[i]


@cuda.jit
def cuda_axpy(y, a, x):
    if (i := cuda.grid(1)) < len(y):
        y[i] += a * x[i]


@ab.vectorize
def affine(x, b):
    return SCALE * x + b


@pytest.fixture(autouse=True)
def nothing_pending():
    _native.array_wait()


def launches():
    return ab.counters()["launches"]


def same(found, wanted):
    assert type(found) is np.ndarray
    assert_array_equal(numpy.asarray(found), wanted, strict=True)


def ramp():
    return np.arange(N, dtype=float)


LAUNCHES = {
    "kernel": lambda y, a, x: axpy.forall(len(y))(y, a, x),
    "keywords": lambda y, a, x: axpy.forall(len(y))(x=x, a=a, y=y),
    "compiled": lambda y, a, x: ab.compile_kernel(
        axpy, [ab.float64[:], ab.float64, ab.float64[:]]
    ).forall(len(y))(y, a, x),
    "cuda": lambda y, a, x: cuda_axpy.forall(len(y))(y, a, x),
    "signature": lambda y, a, x: cuda.jit("void(f8[:], f8, f8[:])")(cuda_axpy).forall(len(y))(
        y, a, x
    ),
}
launchers = pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)


@launchers
def test_a_launch_waits_for_nothing_and_keeps_its_place_among_statements(launch):
    before = launches()
    x = ramp()
    y = x + 1
    earlier = y * 1
    launch(y, 2, x)
    x[...] = 0
    later = y * 1
    assert launches() == before
    same(later, 3 * RAMP + 1)
    same(earlier, RAMP + 1)


@launchers
def test_with_one_of_numpys_arrays_a_launch_has_ended_when_it_returns(launch):
    plain, y = numpy.ones(N), ramp()
    launch(plain, 2, y)
    assert_array_equal(plain, 2 * RAMP + 1)
    launch(y, 1, plain)
    plain[...] = 0
    same(y, 3 * RAMP + 1)


def test_a_launch_writes_a_lent_array_at_once():
    loan = numpy.asarray(y := ramp())
    axpy.forall(N)(y, 1, ramp())
    assert_array_equal(loan, 2 * RAMP)


def test_reading_what_a_launch_only_reads_does_not_run_it():
    x, y = np.array(RAMP), np.array(RAMP)
    _native.array_wait()
    before = launches()
    axpy.forall(N)(y, 1, x)
    assert (x[3], launches()) == (3, before)
    assert y[3] == 6


def test_a_launch_takes_views_and_one_array_twice():
    x, wanted = ramp(), RAMP.copy()
    for array in x, wanted:
        axpy.forall(N // 2)(array[::2], 2, array[:0:-2])
        axpy.forall(N)(array[:], 1, array)
        axpy.forall(N)(array, array[1, ...].copy(), np.broadcast_to(np.ones(1), N))
    same(x, wanted)


def test_a_launch_tells_apart_arrays_with_no_axes_or_no_elements():
    @ab.kernel
    def successor(y, x):
        y[()] = x[()] + 1

    successor.forall(1)(y := np.asarray(0.0), np.broadcast_to(np.asarray(2.0), ()))
    same(y, numpy.array(3.0))
    axpy.forall(0)(y := np.zeros(0), 1, np.broadcast_to(np.zeros(0), 0))
    same(y, numpy.zeros(0))


def test_a_launch_takes_arrays_in_tuples():
    @ab.kernel
    def swap(pair):
        i = ab.global_id(0)
        pair.a[i], pair.b[i] = pair.b[i], pair.a[i]

    before = launches()
    swap.forall(N)(pair := namedtuple("Pair", "a b")(ramp(), -ramp()))
    assert launches() == before
    same(pair.a, -RAMP)


def test_a_launch_takes_device_arrays_too(device):
    y, resident = ramp(), ab.to_device(ramp() + 1, device)
    axpy.forall(N)(y, 1, resident)
    axpy.forall(N)(resident, 1, y)
    axpy.forall(N).options(device=device)(y, 1, ramp())
    same(y, 3 * RAMP + 1)
    assert_array_equal(resident.copy_to_host(), 3 * RAMP + 2)


def test_mistakes_in_a_launch_are_raised_at_the_call():
    x, launch, before = ramp(), axpy.forall(10), launches()
    launch(ramp()[1:], 1, ramp()[:-1])
    with pytest.raises(ab.ArgumentError, match="`y` is written, but overlaps `x`"):
        launch(x[1:], 1, x[:-1])
    with pytest.raises(ab.ArgumentError, match="`y` is read-only"):
        launch(np.broadcast_to(x, N), 1, ramp())
    with pytest.raises(ab.CompileError):
        launch(x, 1, ramp().reshape(2, -1))
    with pytest.raises(ab.ArgumentError, match="among handles"), ab.flow() as f:
        launch(f.data(numpy.ones(10)), 1, np.ones(10))
    assert launches() == before
    same(x, RAMP)


def test_a_fault_in_a_kernel_names_the_line_of_its_launch(cell):
    names = {"axpy": axpy, "y": ramp(), "x": ramp()}
    cell("x += 1\naxpy.forall(len(y) + 1)(y, 1, x)\n", names)
    with pytest.raises(ab.KernelError, match="out of bounds") as raised:
        names["y"][0]
    assert any("<cell" in note and "2" in note[-9:] for note in raised.value.__notes__)
    same(names["x"], RAMP + 1)


def test_numpy_does_not_swallow_a_fault_in_a_kernel():
    x = ramp()
    axpy.forall(N + 1)(ramp(), 1, x)
    with pytest.raises(ab.KernelError):
        numpy.asarray(x)
    same(x, RAMP)


def test_a_fault_in_a_kernel_spoils_only_what_depends_on_it():
    y, a = ramp(), ramp()
    axpy.forall(N + 1)(y, 1, ramp())
    spoiled, whole = y + a, a * 2
    a += 1
    with pytest.raises(ab.KernelError):
        _native.array_wait()
    same(whole, RAMP * 2)
    same(a, RAMP + 1)
    with pytest.raises(ab.KernelError):
        spoiled[0]


@pytest.mark.parametrize(("turns", "left"), [(3, "True"), (-1, "no value")])
def test_ctrl_c_lets_pending_kernels_finish_and_stops_an_endless_one(script, turns, left):
    program = f"""
    import signal
    import anabranch.numpy as lazy
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @ab.kernel
    def count(x, turns):
        i = ab.global_id(0)
        while turns != 0:
            x[i], turns = x[i] + 1, max(turns - 1, -1)

    x = lazy.zeros(2_000_000)
    count.forall(x.shape)(np.zeros(x.shape), 1)
    try:
        print("looping", flush=True)
        while True:
            count.forall(x.shape)(x, {turns})
    except KeyboardInterrupt:
        try:
            print(x.min() == x.max())
        except RuntimeError as error:
            print(error)
    """
    child = script(program)
    assert child.stdout.readline() == "looping\n"
    time.sleep(0.5)
    child.send_signal(signal.SIGINT)
    output = child.communicate(timeout=60)[0]
    assert left in output and child.returncode == 0, output


SIGNALLED = """
import asyncio, os, signal, sys
import anabranch.numpy as lazy
from anabranch import _native
signal.signal(signal.SIGINT, signal.default_int_handler)
x = lazy.zeros(100_000)
"""


def test_another_signals_exception_is_not_lost_and_ctrl_c_still_works(run):
    program = """
import ctypes, functools
signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
# No Python code follows this call, so the handler is still due when the run ends.
send = functools.partial(ctypes.PyDLL(None)["raise"], signal.SIGTERM)
_native.array_defer("send", send, [], [])
try:
    _native.array_wait()
    while True:
        pass
except SystemExit as ended:
    print(ended.code, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert run(SIGNALLED + program) == "3 True\n"


def test_an_event_loop_hears_of_a_postponed_ctrl_c_once(run):
    program = """
def interrupted(x):
    os.kill(os.getpid(), signal.SIGINT)
    for _ in range(10):
        x += 1

async def main():
    calls = []
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, calls.append, "Ctrl-C")
    _native.array_defer("interrupted", interrupted, [x], [True])
    print(x[0])
    while not calls:
        await asyncio.sleep(0.01)
    print(calls)

asyncio.run(main())
"""
    assert run(SIGNALLED + program) == "10.0\n['Ctrl-C']\n"


def test_a_fault_in_a_kernel_that_nobody_waits_for_is_shown_at_exit(script):
    program = """
    import anabranch.numpy as lazy

    @ab.kernel
    def beyond(y):
        y[len(y)] = 1

    beyond.forall(1)(y := lazy.zeros(3))
    """
    output, _ = (child := script(program)).communicate(timeout=60)
    assert "KernelError" in output and "out of bounds" in output and child.returncode == 1


def test_a_launch_has_the_constants_of_its_call(monkeypatch):
    @ab.kernel
    def scale(y):
        y[ab.global_id(0)] *= SCALE

    x, found = ramp(), []
    for factor in 2.0, 3.0, 5.0:
        monkeypatch.setitem(globals(), "SCALE", factor)
        scale.forall(N)(x)
        found.append(affine(ramp(), 1))
    monkeypatch.setitem(globals(), "SCALE", 0.0)
    same(x, 30 * RAMP)
    for factor, result in zip((2, 3, 5), found, strict=True):
        same(result, factor * RAMP + 1)


def test_a_kernel_calls_the_functions_of_the_module():
    @ab.kernel
    def lengths(y, x):
        i = ab.global_id(0)
        y[i] = np.maximum(sqrt(x[i]), np.float32(2)) + np.sum(x[:3]) + np.pi

    lengths.forall(N)(y := np.empty(N), ramp())
    same(y, numpy.maximum(numpy.sqrt(RAMP), 2) + 3 + numpy.pi)


def test_a_kernel_reads_a_global_array_as_it_is_at_the_launch(monkeypatch):
    @ab.kernel
    def look_up(y):
        y[ab.global_id(0)] += TABLE[ab.global_id(0) % len(TABLE)]

    @ab.kernel
    def spoil():
        TABLE[0] = 1

    monkeypatch.setitem(globals(), "TABLE", table := np.arange(5.0))
    look_up.forall(N)(y := np.zeros(N))
    table *= 10
    look_up.forall(N)(y)
    table[...] = 0
    same(y, RAMP % 5 * 11)
    with pytest.raises(ab.ArgumentError, match="read-only"):
        spoil.forall(1)()


def test_a_kernel_prints_before_its_launch_returns(capsys):
    @ab.kernel
    def show(x):
        print(x[2])

    show.forall(1)(ramp() + 1)
    assert capsys.readouterr().out == "3.0\n"


def test_a_launch_is_compiled_for_arrays_that_are_not_computed():
    before = launches()
    assert "axpy" in axpy.forall(N).compile("cpu", ramp() + 1, 1, ramp() + 2).source
    assert launches() == before


def test_cuda_marks_and_copies_take_lazy_arrays():
    x, y = ramp(), ramp()
    cuda_axpy.forall(N)(cuda.In(x), 1, y)
    cuda_axpy.forall(N)(cuda.InOut(y), 1, x)
    same(x, RAMP)
    resident = cuda.to_device(y)
    cuda_axpy.forall(N)(resident, 1, x)
    assert resident.copy_to_host(x) is x
    same(x, 3 * RAMP)
    with cuda.mapped(y) as mapped:
        cuda_axpy.forall(N)(mapped, 1, resident)
    same(y, 5 * RAMP)
    assert_array_equal(cuda.device_array_like(y).copy_to_host(), numpy.zeros(N))


@pytest.mark.parametrize(
    "function", [affine, cuda.vectorize(["f8(f8, f8)"])(affine.__wrapped__)], ids=["own", "cuda"]
)
def test_vectorize_gives_a_lazy_array_without_waiting(function):
    before = launches()
    x = ramp().reshape(100, -1)
    result = function(x.T, x[0]) + function(x, numpy.float64(1))
    x[...] = 0
    assert launches() == before
    grid = RAMP.reshape(100, -1)
    same(result, 2 * grid.T + grid[0] + 2 * grid + 1)


def test_vectorize_stores_into_an_array_that_overlaps_its_argument():
    x, before = ramp(), launches()
    assert affine(x, 1, out=x) is x
    affine(x[:-1], 0, out=x[1:])
    assert launches() == before
    same(x, numpy.concatenate([[1], 4 * RAMP[:-1] + 2]))


def test_vectorize_mixes_lazy_arrays_with_others():
    plain, x = numpy.ones(N), ramp()
    result = affine(x, plain)
    assert affine(x, 0, out=plain) is plain
    assert_array_equal(plain, 2 * RAMP)
    same(result, 2 * RAMP + 1)
    same(affine(plain, 0, out=x), 4 * RAMP)
    same(affine(np.ones(2), [1, 2]), numpy.array([3.0, 4.0]))
    number = affine(np.asarray(3.0), 1)
    assert type(number) is numpy.float64 and number == 7
    for labelled in pandas.Series(RAMP), xarray.DataArray(RAMP):
        found = affine(ramp(), labelled)
        assert type(found) is type(labelled)
        assert_array_equal(found, 3 * RAMP)


def test_mistakes_in_a_vectorized_call_are_raised_at_the_call():
    x = ramp()
    with pytest.raises(ab.ArgumentError, match="cannot broadcast"):
        affine(x, x[1:])
    with pytest.raises(ab.ArgumentError, match="cannot hold"):
        affine(x, 1, out=np.zeros(N, int))
    with pytest.raises(ab.ArgumentError, match="read-only"):
        affine(x, 1, out=np.broadcast_to(x, N))
    with pytest.raises(ab.ArgumentError, match="nowhere"):
        affine(x, 1, device="nowhere")
    with pytest.raises(ab.CompileError):
        ab.vectorize("float64(float64)")(lambda a: a << 1)(x)


def test_guvectorize_and_reduce_take_lazy_arrays():
    @cuda.guvectorize(["void(f8[:], f8[:])"], "(n)->()")
    def ends(row, total):
        total[0] = row[0] + row[-1]

    ends(ramp().reshape(100, -1), out=(totals := np.zeros(100)))
    same(totals, RAMP[::100] + RAMP[99::100])
    assert cuda.reduce(lambda a, b: a + b)(ramp()) == RAMP.sum()


def test_a_flow_borrows_a_lazy_array():
    y = ramp() + 1
    earlier = y * 1
    with ab.flow() as f:
        whole = f.data(y)
        assert f.data(y[:]) is whole
        for to, source in zip(whole.split(2), f.data(ramp()).split(2), strict=True):
            axpy.forall(N // 2)(to, 2, source)
        f.task(numpy.negative, whole.read(), f.data(negated := np.empty(N)).write())
    same(negated, -3 * RAMP - 1)
    same(earlier, RAMP + 1)


def test_a_task_that_returns_a_lazy_array_in_vain_is_noticed():
    with pytest.raises(ab.TaskError, match="returns a new array"), ab.flow() as f:
        f.task(lambda x: np.asarray(x) + 1, f.data(numpy.ones(3)).update())


def test_linear_algebra_takes_lazy_arrays():
    plain = numpy.eye(70) * 70 + 1
    a = np.eye(70) * 70 + 1
    assert_allclose(ab.linalg.matmul(a, ab.linalg.solve(a, a[0] * 2)), plain[0] * 2)
    assert_allclose(ab.linalg.cholesky(a), wanted := numpy.linalg.cholesky(plain))
    earlier = a * 1
    ab.linalg.cholesky_in_place(a)
    assert_allclose(numpy.tril(numpy.asarray(a)), wanted)
    same(earlier, plain)


def test_convolution_and_regridding_take_lazy_arrays():
    x, weight = ramp().astype("f4").reshape(1, 1, 100, 100), np.ones((1, 1, 1, 1), "f4") * 2
    out = np.zeros_like(x)
    assert ab.conv.Conv2d(weight)(x, out=out) is out
    same(out, 2 * numpy.asarray(x))
    assert_array_equal(ab.conv.forward(x + 1, weight), 2 * numpy.asarray(x) + 2)
    degrees = np.linspace(0, 50, 100)
    regrid = ab.regrid.Regridder(degrees, degrees, degrees, degrees)
    assert_allclose(regrid(x[0, 0] + 1), numpy.asarray(x)[0, 0] + 1, rtol=1e-5)


def test_a_tape_keeps_the_values_that_lazy_arrays_had():
    x, factor, tape = ramp(), ramp() + 1, ab.Tape("shared")
    watched = tape.watch(x)
    loss = (factor * watched * watched).sum() + watched[np.arange(2)].sum()
    x[...] = factor[...] = 0
    assert_array_equal(tape.gradient(loss, watched), 2 * (RAMP + 1) * RAMP + (RAMP < 2))
