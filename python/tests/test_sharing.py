"""Sharing arrays with other libraries, and what else a `DeviceArray` does."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import anabranch as ab
import numpy as np
import pytest


@ab.kernel
def double(x):
    x[ab.global_id(0)] *= 2


@ab.kernel
def add(out, x, y):
    i = ab.global_id(0)
    out[i] = x[i] + y[i]


class Tensor:
    """Another library's array on the host."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **asked):
        return self.array.__dlpack__(**asked)


class LegacyTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_sharing_on_gpus(stand_ins):
    tests = Path(__file__).with_name("on_stand_ins.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        tests,
    ]
    ran = subprocess.run(
        command, env=os.environ | stand_ins, capture_output=True, text=True, timeout=600
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("producer", [Tensor, LegacyTensor])
def test_a_tensor_on_the_host_is_used_in_place(device, producer):
    x = np.arange(6.0)
    double.forall(3).options(device=device)(producer(x[::-2]))
    assert x.tolist() == [0, 2, 2, 6, 4, 10]
    with ab.flow() as f:
        assert f.data(ab.from_dlpack(producer(x))) is f.data(x)
        double.forall(6).options(device=device)(f.data(ab.from_dlpack(producer(x))))
    kept = ab.from_dlpack(producer(x))
    x[0] = 1
    double.forall(1).options(device=device)(kept)
    assert x.tolist() == list(kept) == [2, 4, 4, 12, 8, 20]
    with pytest.raises(ab.ArgumentError, match="`out` is written, but overlaps `x`"):
        add.forall(5)(producer(x[1:]), producer(x[:-1]), np.ones(5))


@pytest.mark.parametrize("dtype", "?bhilBHILefdFD")
def test_every_type_goes_both_ways(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype).T
    back = np.from_dlpack(ab.from_dlpack(Tensor(x)))
    assert (back.dtype, back.strides, back.ctypes.data) == (x.dtype, x.strides, x.ctypes.data)


def test_a_read_only_tensor_stays_so():
    class Immutable(bytes):
        """As JAX's arrays do, it says so only as a buffer."""

        __dlpack_device__ = staticmethod(np.ones(2).__dlpack_device__)
        __dlpack__ = staticmethod(LegacyTensor(np.ones(2)).__dlpack__)

    x = np.ones(2)
    x.flags.writeable = False
    for tensor in Tensor(x), Immutable():
        with pytest.raises(ab.ArgumentError, match="`x` is read-only"):
            double.forall(2)(tensor)
        assert not np.from_dlpack(ab.from_dlpack(tensor)).flags.writeable
        with pytest.raises(BufferError, match="read-only"):
            ab.from_dlpack(tensor).__dlpack__()


def test_a_legacy_capsule_is_writable_only_if_numpys_view_is():
    class Viewed(LegacyTensor):
        def __array__(self, dtype=None, copy=None):
            return self.array

    class Frozen(LegacyTensor):
        """As pyarrow's arrays are."""

        def __array__(self, dtype=None, copy=None):
            return np.broadcast_to(self.array, self.array.shape)

    class Copied(Tensor):
        def __dlpack__(self, **_):
            return self.array.__dlpack__()

        def __array__(self, dtype=None, copy=None):
            return self.array.copy()

    x, out = np.ones(2), np.zeros(2)
    double.forall(2)(Viewed(x))
    add.forall(2)(out, Frozen(x), Copied(x))
    for tensor in Frozen(x), Copied(x):
        with pytest.raises(ab.ArgumentError, match="`x` is read-only"):
            double.forall(2)(tensor)
    assert (x.tolist(), out.tolist()) == ([2, 2], [4, 4])


def test_tasks_get_a_tensor_as_it_is():
    tensor, seen = Tensor(np.ones(2)), []
    with ab.flow() as f:
        f.task(seen.append, f.data(tensor).update())
    assert seen == [tensor]


@pytest.mark.parametrize("name", ["conj", "neg"])
def test_a_lazy_conjugate_or_negation_is_refused(name):
    tensor = Tensor(np.ones(2))
    setattr(tensor, f"is_{name}", lambda: True)
    for use in double.forall(2), ab.from_dlpack:
        with pytest.raises(ab.ArgumentError, match=f"`resolve_{name}"):
            use(tensor)
    setattr(tensor, f"is_{name}", lambda: False)
    double.forall(2)(tensor)
    assert tensor.array.tolist() == [2, 2]


def test_assignment_drops_leading_axes_of_length_1():
    array = ab.to_device(np.zeros(4))
    array[:] = np.ones((1, 4))
    array[2:] = [[[5]]]
    assert list(array) == [1, 1, 5, 5]
    with pytest.raises(ValueError):
        array[:] = np.ones((2, 4))


def test_what_cannot_be_shared_is_named_and_is_still_data():
    texts = Tensor(np.array(["a"]))
    with pytest.raises(ab.ArgumentError, match="`Tensor` cannot be used in place: it raised Buff"):
        ab.from_dlpack(texts)
    with pytest.raises(ab.ArgumentError, match="neither DLPack nor"):
        ab.from_dlpack([1])
    with ab.flow() as f:
        assert f.read(f.data(texts)) is texts


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_keeps_its_array_until_it_is_dropped(version):
    x = np.ones(3)
    alive, capsule = weakref.ref(x), ab.from_dlpack(Tensor(x)).__dlpack__(max_version=version)
    del x
    gc.collect()
    assert alive() is not None
    del capsule
    assert alive() is None


def test_numpy_takes_an_array_in_place_wherever_its_kernels_run(device):
    array = ab.to_device(np.arange(3.0))
    launch = double.forall(3).options(device=device)
    launch(array)
    shared = np.from_dlpack(array)
    shared += 1
    launch(array)
    assert shared.tolist() == [2, 6, 10]
    assert not np.shares_memory(shared, np.from_dlpack(array, copy=True))
    assert not hasattr(array, "__cuda_array_interface__")


def test_an_array_on_opencl_is_given_only_as_a_copy(opencl):
    array = ab.to_device(np.arange(3.0), opencl)
    double.forall(3)(array)
    np.from_dlpack(array)[0] = 9
    assert np.from_dlpack(array).tolist() == [0, 2, 4]
    with pytest.raises(BufferError, match="is on opencl, so the host can only have a copy"):
        np.from_dlpack(array, copy=False)


def test_indices_give_elements_and_views(device):
    expected = np.arange(12.0).reshape(3, 4)
    array = ab.to_device(expected, device)
    for index in 1, (slice(None), 2), (-1, slice(None, None, -1)):
        view = array[index]
        double.forall(len(view))(view)
        expected[index] *= 2
        assert (view.copy_to_host() == expected[index]).all()
    for index, value in ((0, 1), 5), (2, [1, 2, 3, 4]), (expected > 9, 0), (..., array[1]):
        expected[index] = np.asarray(value)
        array[index] = value
        assert (array[expected >= 0] == expected.ravel()).all()
    assert (len(array), array[1, 1], type(array[1, 1])) == (3, expected[1, 1], np.float64)
    assert [list(row) for row in array] == expected.tolist()
    with pytest.raises(IndexError):
        array[3]
    with pytest.raises(ValueError, match="broadcast"):
        array[0] = [1, 2]


def test_views_and_their_whole_agree(device):
    array, out = ab.to_device(np.arange(4.0), device), ab.to_device(np.zeros(3), device)
    double.forall(4)(array)
    add.forall(3)(out, array[1:], array)
    with ab.flow() as f:
        double.forall(2).options(device=device)(f.data(array[:2]))
        double.forall(1).options(device=device)(f.data(array[3:]))
        with pytest.raises(ab.ArgumentError, match="overlaps"):
            f.data(array)
    double.forall(4)(array)
    array[2] = 1
    double.forall(4)(array)
    assert (list(out), list(array)) == ([2, 6, 10], [0, 16, 2, 48])
    with pytest.raises(ab.ArgumentError, match="written, but overlaps"):
        add.forall(3)(array[1:], array, out)


def test_copy_to_device_replaces_the_values(device):
    array = ab.to_device(np.ones(3), device)
    for source in np.arange(3.0), [0, 1, 2], ab.to_device(np.arange(3.0), device):
        double.forall(3)(array)
        array.copy_to_device(source)
        double.forall(3)(array)
        assert list(array) == [0, 2, 4]
    for wrong in np.ones(4), np.ones(3, np.float32):
        with pytest.raises(ab.ArgumentError, match="cannot copy an array of"):
            array.copy_to_device(wrong)


def test_a_pickle_has_the_values_and_the_device(device):
    array = ab.to_device(np.arange(3.0), device)
    double.forall(3)(array)
    pickled = pickle.dumps(array[1:], protocol=5)
    for loaded in pickle.loads(pickled), copy.deepcopy(array[1:]):
        double.forall(2)(loaded)
        assert (loaded.device, list(loaded), list(array)) == (device, [4, 8], [0, 2, 4])
    ab.configure(devices="cpu")
    assert pickle.loads(pickled).device == (device if device == "cpu" else None)
    ab.configure()


def test_a_comparison_is_no_index_and_one_element_has_its_own_truth():
    x = ab.to_device(np.array([1, 0, 5]))
    with pytest.raises(ab.ArgumentError, match="compare its `copy_to_host"):
        x[x != 3] = 0
    assert x.copy_to_host().tolist() == [1, 0, 5]
    assert [bool(part) for part in (x, x[:1], x[1:2])] == [True, True, False]


def test_an_array_that_its_library_will_neither_share_nor_convert_is_named():
    class NeedsGradients:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **_):
            raise BufferError("use detach()")

        def __array__(self, *_, **__):
            raise RuntimeError("use detach()")

    with pytest.raises(ab.ArgumentError, match=r"`x` is a `NeedsGradients`.*use detach"):
        double.forall(3)(NeedsGradients())
