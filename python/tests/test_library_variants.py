"""Variants that call a library, which here is OpenCL itself."""

import ctypes
import ctypes.util
import pickle
import threading

import anabranch as ab
import numpy as np
import pytest


def fill_rows(stream, x, value):
    """Queues one command for each row."""
    fill = ctypes.CDLL("libOpenCL.so.1").clEnqueueFillBuffer
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    fill.argtypes = [pointer, pointer, pointer, size, size, size, ctypes.c_uint, pointer, pointer]
    pattern = np.array(value, x.dtype).tobytes()
    for row in range(x.shape[0]):
        start, width = x.offset + row * x.strides[0], x.shape[1] * len(pattern)
        assert (
            fill(stream.handle, x.pointer, pattern, len(pattern), start, width, 0, None, None) == 0
        )


def codelet_of(function):
    codelet = ab.Codelet("fill")
    codelet.library_variant("opencl")(function)
    return codelet


@ab.kernel
def double(x):
    x[ab.global_id(0), ab.global_id(1)] *= 2


def test_a_variant_is_ordered_with_kernels_and_gets_the_strides_of_a_part(opencl):
    x, fill = np.ones((4, 6), np.float32), pickle.loads(pickle.dumps(codelet_of(fill_rows)))
    with ab.flow() as f:
        whole = f.data(x)
        on_device = double.forall(x.shape).options(device=opencl)
        on_device(whole)
        f.call(fill, whole.tiles((2, 3))[1, 1].update(), 7)
        on_device(whole)
    expected = np.full((4, 6), 4, np.float32)
    expected[2:, 3:] = 14
    assert np.array_equal(x, expected)


def test_lists_reductions_and_other_objects_reach_a_variant(opencl):
    seen = []

    def look(stream, pair, total, anything):
        seen.append((stream.device, [(v.shape, v.dtype, v.writable) for v in pair], anything))
        assert not hasattr(total, "__cuda_array_interface__")
        fill_rows(stream, total, 5)

    total = np.ones((1, 2), np.int32)
    with ab.flow() as f:
        x, y = f.data(np.zeros(3, np.float16)), f.data(np.zeros((2, 2)))
        f.call(codelet_of(look), [x.read(), y.update()], f.data(total).reduce("add"), {"a": 1})
    views = [((3,), np.float16, False), ((2, 2), np.float64, True)]
    assert seen == [("opencl:0", views, {"a": 1})] and total.tolist() == [[6, 6]]


def test_an_exception_fails_the_task_and_is_its_cause(opencl):
    def fail(stream, x):
        fill_rows(stream, x, 1)
        raise KeyError("no plan")

    with pytest.raises(ab.TaskError, match=r"fill.*no plan") as caught, ab.flow() as f:
        f.call(codelet_of(fail), f.data(np.zeros((2, 2))))
    assert isinstance(caught.value.__cause__, KeyError)


def test_threads_submit_and_launch_while_variants_wait_for_the_interpreter(opencl):
    fill, arrays = codelet_of(fill_rows), [np.zeros((2, 2)) for _ in range(3)]

    def work(x):
        for value in range(20):
            with ab.flow() as f:
                handle = f.data(x)
                for _ in range(5):
                    f.call(fill, handle, value)
                double.forall((2, 2)).options(device=opencl)(np.ones((2, 2)))

    threads = [threading.Thread(target=work, args=(x,), daemon=True) for x in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert all((x == 19).all() for x in arrays)


def test_the_interpreter_can_exit_while_a_variant_runs(opencl, run):
    program = """
import threading, time
started, codelet = threading.Event(), ab.Codelet("slow")

@codelet.library_variant("opencl")
def slow(stream, x):
    started.set()
    time.sleep(0.01)

def work():
    with ab.flow() as f:
        x = f.data(np.zeros(4))
        while True:
            f.call(codelet, x)

threading.Thread(target=work, daemon=True).start()
print(started.wait(60))
"""
    assert run(program, ANABRANCH_DEVICES="cpu,opencl") == "True\n"


def test_a_view_of_a_gpu_has_the_cuda_array_interface():
    stream = ab.DeviceStream("cuda:1", 8)
    view = ab.DeviceView(stream, 4096, 0, (2, 3), (32, 4), np.dtype("f4"), False)
    assert view.__cuda_array_interface__ == {
        "version": 3,
        "data": (4096, False),
        "shape": (2, 3),
        "strides": (32, 4),
        "typestr": "<f4",
        "stream": None,
    }


def test_mistakes_are_refused(opencl):
    codelet = ab.Codelet("fill")
    with pytest.raises(ab.ArgumentError, match="not 'cpu'"):
        codelet.library_variant("cpu")
    with pytest.raises(ab.ArgumentError, match="is a function"):
        codelet.library_variant("cuda")(double)
    codelet.library_variant("cuda")(fill_rows)
    with pytest.raises(ab.TaskError, match="no variant"), ab.flow() as f:
        f.call(codelet, f.data(np.zeros((2, 2))), 1)
    with pytest.raises(ab.TaskError, match="not an array"), ab.flow() as f:
        f.call(codelet_of(fill_rows), f.data([]), 1)


def test_cholesky_in_place_needs_no_device():
    a = np.array([[4.0, 7.0], [2.0, 10.0]])
    on_device = ab.to_device(a)
    for matrix in (a, on_device):
        ab.linalg.cholesky_in_place(matrix)
        assert np.asarray(matrix).tolist() == [[2, 7], [1, 3]]
    for matrix, words in [(-a, "positive definite"), (a[:1], "square")]:
        with pytest.raises(ab.linalg.LinAlgError, match=words):
            ab.linalg.cholesky_in_place(matrix)
    with pytest.raises(ab.ArgumentError, match="floats"):
        ab.linalg.cholesky_in_place(a.astype(int))


@pytest.mark.skipif(not ctypes.util.find_library("clblast"), reason="skipped: CLBlast from Python")
def test_clblast_factors_a_matrix_where_it_is_and_convolves(opencl, run):
    program = """
ab.configure(devices="opencl", blas=True)
random = np.random.default_rng(1)
a = random.standard_normal((70, 70), np.float32)
a = a @ a.T + 70 * np.eye(70, dtype=np.float32)
there = ab.to_device(a)
ab.linalg.cholesky_in_place(there)
assert ab.counters()["bytes_to_device"] >= a.nbytes > ab.counters()["bytes_from_device"]
assert np.allclose(there.copy_to_host(), np.linalg.cholesky(a) + np.triu(a, 1), atol=1e-4)
try:
    ab.linalg.cholesky_in_place(-a)
except ab.linalg.LinAlgError as error:
    print(error)

x, w = (random.standard_normal(s, np.float32) for s in [(2, 4, 9, 8), (6, 2, 3, 3)])
found = ab.conv.Conv2d(w, padding=1, groups=2, algorithm="blas")(x)
expected = ab.conv.Conv2d(w, padding=1, groups=2, algorithm="direct")(x)
assert np.allclose(found, expected, atol=1e-4)
"""
    # PoCL would optimise CLBlast's kernels for a minute.
    quick = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable", "POCL_WORK_GROUP_METHOD": "loops"}
    assert run(program, **quick) == "the matrix is not positive definite\n"
