"""Sharing GPU memory with another library. `test_sharing.py` runs this on the stand-in drivers."""

import gc
import os
import pickle
import threading
import time
from contextlib import contextmanager

import anabranch as ab
import numpy as np
import other_library as other
import pytest
from anabranch import cuda
from other_library import Borrowed, Convertible, Gpu, WithDlpack, WithInterface, WithLegacyDlpack

CUDA, SECOND, HIP = Gpu("cuda:0"), Gpu("cuda:1"), Gpu("hip:1")
PRODUCERS = [WithDlpack, WithLegacyDlpack, WithInterface]
VALUES = np.arange(8.0)


@ab.kernel
def double(x):
    x[ab.global_id(0)] *= 2


@ab.kernel
def add(out, x, y):
    i = ab.global_id(0)
    out[i] = x[i] + y[i]


@ab.kernel
def accumulate(out, x):
    i, j = ab.global_id(0), ab.global_id(1)
    out[i, j] += x[i, j]


def increment(x):
    x += 1


@contextmanager
def no_copies():
    def moved():
        return {name: count for name, count in ab.counters().items() if name.startswith("bytes")}

    before = moved()
    yield
    assert moved() == before


def all_are_returned():
    for _ in range(500):
        gc.collect()
        # A reference that another thread has dropped goes at the next call.
        ab.counters()
        if not other.lent:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("gpu", [CUDA, SECOND, HIP], ids=lambda gpu: gpu.name)
@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_kernel_runs_in_place_behind_the_producers_stream(gpu, producer):
    x = producer(gpu, VALUES)
    with no_copies():
        double.forall(8)(x)
        assert (x.now == 2 * VALUES).all()
        x.write(VALUES + 1)
        with ab.flow() as f:
            for part in f.data(ab.from_dlpack(x)).split(2):
                double.forall(4)(part)
    assert (x.now == 2 * VALUES + 2).all()
    assert all_are_returned()
    x.free()


@pytest.mark.parametrize("gpu", [CUDA, HIP], ids=lambda gpu: gpu.name)
@pytest.mark.parametrize("stream", [None, other.LEGACY_STREAM, other.PER_THREAD_STREAM])
def test_default_streams_are_followed(gpu, stream):
    x = WithInterface(gpu, VALUES, stream or other.LEGACY_STREAM)
    double.forall(8)(x.changed(stream=stream))
    assert (x.now == 2 * VALUES).all()


def test_only_an_interface_that_has_no_streams_waits_for_the_whole_gpu():
    x, unrelated = WithInterface(CUDA, VALUES), WithInterface(CUDA, VALUES, other.LEGACY_STREAM)
    double.forall(8)(x)
    assert (unrelated.now != VALUES).all()
    x.write(VALUES + 1)
    double.forall(8)(x.changed(version=2, stream=None))
    assert (x.now == 2 * VALUES + 2).all()


def test_the_interface_serves_where_dlpack_refuses():
    class Both(WithInterface, WithDlpack):
        def __dlpack__(self, **_):
            raise BufferError("it is not on the current device")

    x = Both(SECOND, VALUES)
    double.forall(8)(x)
    assert (x.now == 2 * VALUES).all()


VIEWS = {
    "transposed": lambda a: a.T,
    "gaps": lambda a: a[1::2, 2:9:3],
    "backwards": lambda a: a[::-1, ::-1],
    "rows backwards": lambda a: a[8:1:-2, 1:],
    "one row": lambda a: a[3:4, ::-3],
}


@pytest.mark.parametrize("producer", [WithDlpack, WithInterface])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_device_and_the_host_see_a_strided_array(producer, view):
    expected = np.arange(120.0).reshape(10, 12)
    whole = producer(CUDA, expected)
    ones = np.ones(view(expected).shape)
    with ab.flow() as f:
        x, one = f.data(ab.from_dlpack(whole.view(view))), f.data(ones)
        for device in None, "cuda:1", "cpu", None, "hip:0":
            for tile, part in zip(x.tiles((3, 5)), one.tiles((3, 5)), strict=True):
                accumulate.forall(tile.shape).options(device=device)(tile, part)
            f.task(increment, x.tiles((2, 2))[0].update())
            view(expected)[...] += 1
            view(expected)[:2, :2] += 1
            f.evict(x.tiles((2, 2))[-1])
        assert (f.read(x) == view(expected)).all()
    assert (whole.now == expected).all()


@pytest.mark.parametrize("device", [None, "cpu"])
def test_an_array_that_repeats_its_elements_can_only_be_read(device):
    row = WithDlpack(CUDA, VALUES)
    for view in (
        lambda a: np.broadcast_to(a, (3, 8)),
        lambda a: np.broadcast_to(a[2:3], (3, 8)),
        lambda a: np.lib.stride_tricks.sliding_window_view(a, 3),
    ):
        out, x = np.zeros(view(VALUES).shape), row.view(view)
        accumulate.forall(out.shape).options(device=device)(out, x)
        assert (out == view(VALUES)).all()
        with pytest.raises(ab.ArgumentError, match="`out` is read-only"):
            accumulate.forall(out.shape)(x, out)


def test_the_result_is_in_place_after_an_error_and_after_a_release():
    def fail(_):
        raise ValueError("no")

    x, y, z = (WithDlpack(CUDA, VALUES) for _ in range(3))
    with pytest.raises(ab.TaskError), ab.flow() as f:
        f.task(increment, f.data(ab.from_dlpack(x)).update())
        f.task(fail, f.data(ab.from_dlpack(y)).write())
        f.task(increment, (released := f.data(ab.from_dlpack(z))).update())
        f.release(released)
    assert (x.now == VALUES + 1).all()
    assert (z.now == VALUES + 1).all()
    assert (y.now == VALUES).all()
    with pytest.raises(ab.KernelError, match="out of bounds"):
        double.forall(9)(x)
    del f, released
    assert all_are_returned()
    x.free()


def test_after_ctrl_c_the_memory_is_kept_and_nothing_more_is_copied_to_it():
    x, has_started, may_end = WithDlpack(CUDA, VALUES), threading.Event(), threading.Event()

    def slow(part):
        has_started.set()
        may_end.wait(30)
        part[:] = -1

    with pytest.raises(KeyboardInterrupt), ab.flow() as f:
        first, second = f.data(ab.from_dlpack(x)).split(2)
        f.wait(f.task(increment, first.update()))
        f.task(slow, second.update())
        has_started.wait(30)
        raise KeyboardInterrupt
    assert x.now.tolist() == [1, 2, 3, 4, 4, 5, 6, 7]
    del f, first, second
    gc.collect()
    assert other.lent
    x.now[:] = 9
    may_end.set()
    assert all_are_returned()
    assert (x.now == 9).all()


def test_foreign_memory_is_beyond_the_limit_and_is_never_evicted():
    values = np.arange(4096.0)
    x, small = WithInterface(CUDA, values), [np.ones(64) for _ in range(6)]
    with ab.flow(device_memory=1024) as f:
        whole = f.data(ab.from_dlpack(x))
        for array in small:
            add.forall(64)(whole, whole, f.data(array))
    values[:64] += 6
    assert (x.now == values).all()


@pytest.mark.parametrize("producer", PRODUCERS)
def test_views_may_overlap_only_if_they_are_read(producer):
    x, out = producer(CUDA, VALUES), producer(CUDA, np.zeros(7))
    with no_copies():
        add.forall(7)(out, x[1:], x[:-1])
        assert (out.now == VALUES[1:] + VALUES[:-1]).all()
        add.forall(4)(x[::2], x[::2], x[1::2])
        assert x.now.tolist() == [1, 1, 5, 3, 9, 5, 13, 7]
    with pytest.raises(ab.ArgumentError, match="`out` is written, but overlaps `y`"):
        add.forall(7)(x[1:], out, x[:-1])
    with ab.flow() as f:
        assert f.data(ab.from_dlpack(x[2:])) is f.data(ab.from_dlpack(x[2:]))
        with pytest.raises(ab.ArgumentError, match="overlaps"):
            f.data(ab.from_dlpack(x[:3]))
        with pytest.raises(ab.ArgumentError, match="`x` is an array among handles"):
            add.forall(6)(f.data(ab.from_dlpack(x[2:])), out, out)


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_read_only_array_is_not_written(producer):
    x, out = producer(CUDA, VALUES), np.zeros(8)
    x.is_read_only = True
    add.forall(8)(out, x, x)
    assert (out == 2 * VALUES).all()
    with pytest.raises(ab.ArgumentError, match="`x` is read-only"):
        double.forall(8)(x)
    with pytest.raises(ab.ArgumentError, match="read-only"):
        ab.from_dlpack(x)[0] = 1
    double.forall(8)(copy := ab.to_device(x))
    assert (copy.device, copy[7], x.now[7]) == (None, 14, 7)


def test_memory_of_the_wrong_device_type_or_alignment_is_refused():
    tensor, array = WithDlpack(CUDA, VALUES), WithInterface(CUDA, VALUES)
    address = array.now.ctypes.data
    elsewhere = tensor.view(lambda _: WithDlpack(SECOND, VALUES).now)
    for wrong, why in [
        (elsewhere, "are not in cuda:0's memory"),
        (tensor.changed(device=(2, 7)), "cuda:7 cannot be used: there is no such GPU"),
        (tensor.changed(device=(4, 0)), "DLPack's type 4"),
        (tensor.changed(element=(4, 16, 1)), "bfloat16"),
        (tensor.changed(element=(2, 32, 2)), "a type that kernels lack"),
        (tensor.changed(shift=4), "not aligned"),
        (tensor.changed(version=(2, 0)), "version 2"),
        (tensor.changed(flags=2), "read-only"),
        (array.changed(data=(VALUES.ctypes.data, False)), "in no GPU's memory"),
        (array.changed(data=(0, False)), "in no GPU's memory"),
        (array.changed(data=(address + 1, False)), "not aligned"),
        (array.changed(data=None), "malformed"),
        (array.changed(strides=(4,)), "not aligned"),
        (array.changed(strides=(8, 8)), "no array has the shape"),
        (array.changed(strides=(2**62,)), "no array has the address"),
        (array.changed(shape=(9,)), "72 bytes"),
        (array.changed(shape=(-1,)), "no array has the shape"),
        (array.changed(typestr=">f8"), "a type that kernels lack"),
        (array.changed(typestr="<M8[s]"), "datetime64"),
        (array.changed(mask=array), "a mask"),
        (array.changed(stream=0), "stream is 0"),
    ]:
        with pytest.raises(ab.ArgumentError, match=f"`x` is .*{why}"):
            double.forall(8)(wrong)
    with pytest.raises(ab.ArgumentError, match="`out` is on hip:1, but the launch is on cuda:0"):
        add.forall(8).options(device="cuda:0")(WithDlpack(HIP, VALUES), tensor, tensor)
    with ab.flow(devices="cpu") as f, pytest.raises(ab.ArgumentError, match="add `cuda` to"):
        f.data(ab.from_dlpack(array))
    del f
    assert all_are_returned()


def test_an_array_that_is_only_read_is_copied_from_another_gpu():
    out = np.zeros(8)
    add.forall(8)(out, WithDlpack(CUDA, VALUES), WithDlpack(HIP, VALUES))
    assert np.array_equal(out, 2 * VALUES)


def test_a_flow_gives_tasks_the_array_itself():
    x = WithDlpack(CUDA, VALUES)
    with ab.flow() as f:
        assert f.read(f.data(x)) is x


@pytest.mark.parametrize("name", ["conj", "neg"])
def test_a_lazy_conjugate_or_negation_is_refused(name):
    class Both(WithInterface, WithDlpack):
        def __dlpack__(self, **_):
            raise BufferError("it has a bit set")

    for producer in Both, WithDlpack, WithInterface:
        x = type("Lazy", (producer,), {f"is_{name}": lambda _: True})(CUDA, VALUES)
        uses = [double.forall(8), ab.from_dlpack, ab.to_device]
        if producer is not WithDlpack:
            uses += [cuda.as_cuda_array, cuda.to_device, numbas_double[1, 8]]
        for use in uses:
            with pytest.raises(ab.ArgumentError, match=f"`resolve_{name}"):
                use(x)


@pytest.mark.parametrize("device", [None, "cuda:0", "hip:0"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_to_device_always_copies(producer, device):
    x = producer(CUDA, VALUES)
    double.forall(8)(copy := ab.to_device(x, device))
    assert (copy.device, list(copy), list(x.now)) == (device, list(2 * VALUES), list(VALUES))


def test_numbas_to_device_copies_a_device_array():
    array = ab.to_device(VALUES, "cuda")
    numbas_double[1, 8](copy := cuda.to_device(array))
    assert (list(copy), list(array)) == (list(2 * VALUES), list(VALUES))


def is_read_everywhere(x):
    add.forall(8)(out := np.zeros(8), x, x)
    filled = ab.to_device(np.zeros(8))
    filled[:] = x
    with pytest.raises(ab.ArgumentError, match="`x` is read-only"):
        double.forall(8)(x)
    return list(out / 2) == list(filled) == list(ab.to_device(x)) == list(VALUES)


@pytest.mark.parametrize("changes", [{"device": (2, 7)}, {"device": (4, 0)}, {"shift": 4}])
def test_what_cannot_be_shared_is_copied_if_numpy_can(changes):
    x = Convertible(CUDA, VALUES).changed(**changes)
    assert is_read_everywhere(x)
    with pytest.raises(ab.ArgumentError, match="cannot be used in place"):
        ab.from_dlpack(x)


def test_an_array_on_a_gpu_that_is_not_in_use_is_copied_if_numpy_can():
    ab.configure(devices="cpu")
    try:
        assert is_read_everywhere(Convertible(CUDA, VALUES))
        with pytest.raises(ab.ArgumentError, match="add `cuda` to"):
            double.forall(8)(WithDlpack(CUDA, VALUES))
    finally:
        ab.configure()


@pytest.mark.parametrize("device", [None, "cuda:1", "hip:0"])
def test_read_only_arrays_are_copied_to_the_launch(device):
    x, y, out = Convertible(CUDA, VALUES), Convertible(HIP, VALUES + 1), np.zeros(8)
    add.forall(8).options(device=device)(out, x, y)
    assert (out == 2 * VALUES + 1).all()
    add.forall(8)(written := WithDlpack(SECOND, out), x, x)
    assert (written.now == 2 * VALUES).all()


def test_an_array_with_no_axes_is_a_number():
    @ab.kernel
    def scale(x, factor):
        x[ab.global_id(0)] *= factor

    three, x = Convertible(CUDA, np.array(3.0)), VALUES.copy()
    scale.forall(8)(x, three)
    with ab.flow() as f:
        scale.forall(8)(f.data(x), three)
    assert (x == 9 * VALUES).all()


def test_a_legacy_capsule_alone_is_read_only_on_a_gpu():
    x, out = other.WithOnlyLegacyDlpack(HIP, VALUES), np.zeros(8)
    add.forall(8)(out, x, x)
    assert (out == 2 * VALUES).all()
    with pytest.raises(ab.ArgumentError, match="`x` is read-only"):
        double.forall(8)(x)


def test_a_failure_to_copy_back_is_an_error():
    with pytest.raises(ab.Error, match="cannot leave its data in the memory of hip:1"):
        x = WithDlpack(HIP, VALUES)
        try:
            with ab.flow() as f:
                f.update(f.data(ab.from_dlpack(x)))[:] = 0
                other.driver.stand_in_plan(b"hipMemcpyHtoDAsync", 1, 3)
        finally:
            other.driver.stand_in_plan(b"", 0, 1)


def test_empty_arrays_and_globals():
    x = WithDlpack(CUDA, VALUES)
    double.forall(0)(x[:0])
    double.forall(0)(WithInterface(CUDA, VALUES).changed(shape=(0,), data=(0, False)))

    @ab.kernel
    def copy(out):
        out[ab.global_id(0)] = x[ab.global_id(0)]

    copy.forall(8)(out := np.zeros(8))
    assert (out == VALUES).all()
    assert ab.to_device(np.zeros(0), "cuda").__cuda_array_interface__["data"] == (0, False)


@pytest.mark.parametrize("producer", [WithDlpack, WithInterface])
def test_a_kept_array_sees_what_its_producer_queues_later(producer):
    x = producer(SECOND, VALUES)
    with no_copies():
        kept = ab.from_dlpack(x)
        x.write(VALUES + 1)
        double.forall(4)(kept[4:])
    assert kept.device == "cuda:1"
    assert x.now.tolist() == [1, 2, 3, 4, 10, 12, 14, 16]
    x.write(VALUES)
    kept[::-3] = [-1, -2, -3]
    assert x.now.tolist() == kept.copy_to_host().tolist() == [0, -3, 2, 3, -2, 5, 6, -1]
    moved = ab.to_device(x, "hip:0")
    moved.copy_to_device(producer(CUDA, VALUES))
    assert (pickle.loads(pickle.dumps(moved)).device, moved[1], kept[1]) == ("hip:0", 1, -3)


@pytest.mark.parametrize("gpu", [CUDA, HIP], ids=lambda gpu: gpu.name)
@pytest.mark.parametrize("form", [other.Legacy, other.Versioned])
def test_another_library_takes_a_device_array_in_place(gpu, form):
    array = ab.to_device(VALUES, gpu.name)
    double.forall(8)(array)
    with no_copies():
        taken = Borrowed(array, form, stream=gpu.stream)
        assert taken.device == array.__dlpack_device__() == gpu.dlpack
        assert (taken.now == 2 * VALUES).all()
        gpu.write(taken.address, VALUES + 1)
        double.forall(8)(array)
        assert (taken.now == 2 * VALUES + 2).all()
        interface = array[2::2].__cuda_array_interface__
    assert (interface["data"], interface["strides"]) == ((taken.address + 16, False), (16,))
    assert (interface["version"], interface["stream"]) == (3, None)
    with ab.flow() as f:
        f.task(increment, f.data(array).update())
        with pytest.raises(ab.Error, match="a flow that has not ended"):
            array.__dlpack__()
    assert (taken.now == 2 * VALUES + 3).all()
    taken.let_go()


def test_given_memory_is_not_reused_while_its_consumer_needs_it():
    taken = Borrowed(ab.to_device(VALUES, "cuda"))
    gc.collect()
    assert Borrowed(ab.to_device(-VALUES, "cuda")).address != taken.address
    assert (taken.now == VALUES).all()
    CUDA.write(taken.address, VALUES + 1)
    taken.let_go()
    later = Borrowed(ab.to_device(-VALUES, "cuda"))
    double.forall(8)(WithDlpack(CUDA, VALUES))
    assert later.address == taken.address
    assert (later.now == -VALUES).all()


def test_copies_are_given_only_where_they_are_allowed():
    array = ab.to_device(VALUES, "cuda:1")
    assert (np.from_dlpack(array, device="cpu") == VALUES).all()
    copy = Borrowed(array, copy=True)
    assert (copy.device, copy.managed.flags) == ((2, 1), 2)
    assert (copy.now == VALUES).all()
    assert copy.address != Borrowed(array, copy=False).address
    with pytest.raises(BufferError, match="only have a copy"):
        np.from_dlpack(array, device="cpu", copy=False)
    with pytest.raises(BufferError, match="cannot go to"):
        array.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ab.ArgumentError, match="no stream"):
        array.__dlpack__(stream="default")


def test_a_view_stays_on_its_gpu():
    array = ab.to_device(VALUES, "cuda")
    with no_copies():
        double.forall(4)(array[4:])
        add.forall(3)(array[:3], array[3:6], array[4:7])
    assert list(array) == [11, 18, 22, 3, 8, 10, 12, 14]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_fork_is_refused():
    kept = ab.from_dlpack(WithInterface(CUDA, VALUES))
    if (child := os.fork()) == 0:
        try:
            kept.copy_to_host()
        except ab.Error as error:
            os._exit("`spawn`" not in str(error))
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@cuda.jit
def numbas_double(x):
    x[cuda.grid(1)] *= 2


def test_numbas_interface_takes_foreign_arrays():
    x = WithInterface(CUDA, VALUES)
    with no_copies():
        numbas_double[1, 8](x)
        assert (x.now == 2 * VALUES).all()
        array = cuda.as_cuda_array(x)
        x.write(VALUES)
        numbas_double[1, 4](array.reshape(2, 4)[1])
    assert cuda.is_cuda_array(x)
    assert x.now.tolist() == array.copy_to_host().tolist() == [0, 1, 2, 3, 8, 10, 12, 14]
    array[1:3] = -1
    numbas_double[1, 2].options(device="checker")(array)
    assert x.now[:4].tolist() == [0, -2, -1, 3]
    assert cuda.from_cuda_array_interface(x[::-1].__cuda_array_interface__, x)[0] == 14
    with cuda.gpus[1], pytest.raises(ab.ArgumentError, match="is on cuda:0, but the launch"):
        numbas_double[1, 8](x)

    records = WithInterface(CUDA, np.ones(4, [("a", "i4"), ("b", "f4")]))
    cuda.jit(lambda records: numbas_double(records["b"]))[1, 4](records)
    assert (
        records.now.tolist() == cuda.as_cuda_array(records).copy_to_host().tolist() == [(1, 2)] * 4
    )


def test_numbas_interface_gives_its_arrays():
    array = cuda.to_device(VALUES)
    numbas_double[1, 8](array)
    with no_copies():
        address, _ = array.__cuda_array_interface__["data"]
        assert (other.memory(address, 8, float) == 2 * VALUES).all()
        assert array[3:].__cuda_array_interface__["data"][0] == address + 24
        CUDA.write(address, VALUES + 1)
        numbas_double[1, 4](array[4:])
    assert other.memory(address, 8, float).tolist() == [1, 2, 3, 4, 10, 12, 14, 16]
    array.copy_to_device(VALUES)
    assert (other.memory(address, 8, float) == VALUES).all()

    parts = cuda.to_device(VALUES)
    numbas_double[1, 4](parts[:4])
    address, _ = parts[2:].__cuda_array_interface__["data"]
    assert other.memory(address, 6, float).tolist() == [4, 6, 4, 5, 6, 7]
    with cuda.mapped(np.zeros(2)) as mapped:
        assert not hasattr(mapped, "__cuda_array_interface__")
