"""Direct launches, explicit compiling and `vectorize`."""

import gc
import pickle
import threading
import time
import weakref

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@ab.kernel
def add(out, a, b, gain=1):
    """Adds."""
    i = ab.global_id(0)
    out[i] = a[i]
    out[i] = gain * (out[i] + b[i])


slow = add.forall(4).options(device="interpreter")


def test_arguments_bind_as_in_python():
    out, x = np.zeros(4), np.arange(4.0)
    x.flags.writeable = False
    assert slow(out, x, x) is None
    assert_array_equal(out, 2 * x)
    slow(out, b=x, a=x, gain=np.array(3, np.int8))
    assert_array_equal(out, 6 * x)
    add.forall(0)(out[:0], x[:0], x[:0], 1)
    assert (repr(add), add.__doc__) == ("<kernel add(out, a, b, gain)>", "Adds.")
    assert repr(slow) == "<Launch of add: 4×1×1 items on interpreter>"  # noqa: RUF001
    assert pickle.loads(pickle.dumps(add)) is add


def test_one_view_given_twice_is_one_array():
    x, y = np.arange(4.0), np.ones(4)
    slow(x, y, x[:], 1)
    assert_array_equal(x, [2] * 4)


def test_views_may_interleave_but_not_overlap():
    x = np.arange(8.0)
    slow(x[::2], x[1::2], x[1::2], 1)
    assert_array_equal(x[::2], [2, 6, 10, 14])
    for other in (x[1:5], x[3::-1], x[:4].view(np.int64)):
        with pytest.raises(ab.ArgumentError, match="`out` is written, but overlaps `b`"):
            slow(x[:4], np.ones(4), other, 1)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.frombuffer(bytes(32)), "read-only, but the kernel writes it"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (4,), (0,)), "one element at several"),
        (np.zeros(4, object), "of dtype object"),
        (np.zeros(4, np.dtype(float).newbyteorder()), "wrong byte order"),
        (np.zeros(4, "u1,f8")["f1"], "not aligned"),
        (np.zeros(4, "f8,c16")["f1"], "not aligned"),
        (np.ma.zeros(4), "its mask would be ignored"),
        ([0.0] * 4, "of type `list`"),
        (2**64, "more than 64 bits"),
    ],
)
def test_an_unusable_argument_is_named(out, message):
    with pytest.raises(ab.ArgumentError, match=f"kernel `add`: the argument `out` is .*{message}"):
        slow(out, np.ones(4), np.ones(4), 1)


def test_a_task_takes_float16():
    halves = np.ones(4, np.float16)
    with ab.flow() as f:
        handle = f.data(halves)
        for part in handle.split(2):
            f.task(lambda part: np.add(part, 0.5, out=part), part.update())
    assert list(halves) == [1.5] * 4


def test_an_impossible_launch_is_explained():
    x = np.zeros(4)
    for mistake, error, message in [
        (lambda: add(x, x, x), ab.ArgumentError, "needs items"),
        (lambda: add[4], ab.ArgumentError, r"kernel\[groups, group_size\]"),
        (lambda: add.forall(-1), ab.ArgumentError, "integers from 0 up, not -1"),
        (lambda: add[1.5, 2], ab.ArgumentError, "integers from 0 up, not 1.5"),
        (lambda: add[1, 2048](x, x, x), ab.KernelError, "1 to 1024 items"),
        (lambda: add.forall((1,) * 4)(x, x, x), ab.KernelError, "1 to 3 dimensions"),
        (lambda: slow(x), ab.ArgumentError, "missing a required argument: 'a'"),
        (lambda: slow.options(device="gpu"), ab.ArgumentError, "must be cpu"),
        (lambda: slow.options(stream=1), ab.ArgumentError, "no option 'stream'"),
        (lambda: slow.options(tag=1)(x, x, x), ab.ArgumentError, "`tag` is for a task"),
        (lambda: slow.options(device="cuda")(x, x, x), ab.Error, "cannot run on cuda:0"),
        (lambda: ab.global_id(0), ab.Error, "only inside a kernel"),
        (lambda: ab.kernel(print), ab.ArgumentError, "a function written in Python"),
        (lambda: ab.configure(threads=0), ab.ArgumentError, 'threads is "0", but must be'),
        (lambda: ab.flow(thread=2), ab.ArgumentError, "must be threads, devices"),
    ]:
        with pytest.raises(error, match=message) as raised:
            mistake()
        assert ".rs:" not in str(raised.value)


def test_the_checker_finds_a_race():
    @ab.kernel
    def race(x):
        x[0] += 1

    with pytest.raises(ab.KernelError, match="data race"):
        race.forall(2).options(device="checker")(np.zeros(1))


def test_other_threads_run_during_a_launch():
    @ab.kernel
    def await_reply(flags):
        flags[0] = 1
        for _ in range(10**10):
            if ab.atomic.add(flags, 1, 0):
                flags[2] = 1
                return

    def reply():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    flags = np.zeros(3, np.int32)
    threading.Thread(target=reply, daemon=True).start()
    await_reply.forall(1)(flags)
    assert flags[2] == 1


def test_a_kernel_that_its_own_closure_holds_is_freed():
    def make():
        @ab.kernel
        def first(x):
            x[0] = owner.value

        owner = type("Owner", (), {"value": 1, "kernel": first})
        first.forall(1).options(device="interpreter")(np.zeros(1))
        return weakref.ref(first)

    made = make()
    gc.collect()
    assert made() is None


def tenth(y, x, n):
    i = ab.global_id(0)
    y[i] = x[i] * 0.1 + n


def test_a_compiled_kernel_has_its_code_and_keeps_to_its_types():
    kernel = ab.compile_kernel(tenth, [ab.float32[:], ab.float32[::1], ab.int16])
    assert repr(kernel) == "<kernel tenth(float32[:], float32[::1], int16) for cpu>"
    assert kernel.entry_name in kernel.source and kernel.entry_name in kernel.assembly
    x, y = np.arange(4, dtype=np.float32), np.zeros(8, np.float32)[::2]
    launch = kernel[1, 4].options(device="interpreter")
    launch(y, x, 0)
    assert_array_equal(y, x * 0.1)
    for arguments, message in [
        ((y, y, 0), "strided along axis 0"),
        ((y, x.astype(float), 0), "a 1-D array of float64, but must be float32"),
        ((y, 1.0, 0), "not an array"),
        ((y, x, 2**15), "does not convert to int16"),
        ((y, x, 0.5), "does not convert to int16"),
    ]:
        with pytest.raises(ab.ArgumentError, match=message):
            launch(*arguments)


@pytest.mark.parametrize(("target", "double"), [("cuda:sm_90", ".f64"), ("hip:gfx90a", "_f64")])
def test_float32_stays_float32_on_gpus(target, double):
    try:
        kernel = ab.compile_kernel(tenth, [ab.float32[:], ab.float32[:], ab.int16], target)
    except ab.Error as error:
        if type(error) is ab.Error:
            pytest.skip(f"skipped: Python for {target}")
        raise
    assert double.replace("64", "32") in kernel.assembly and double not in kernel.assembly


def test_a_target_without_an_architecture_is_the_attached_gpu():
    try:
        kernel = ab.compile_kernel(tenth, [ab.float32[:], ab.float32[:], ab.int16], "cuda")
    except ab.Error as error:
        assert "needs an attached GPU, or an architecture" in str(error)
    else:
        assert ".target sm_" in kernel.assembly


def test_types_read_as_numbas_do():
    assert [str(ab.float32), str(ab.intp), str(ab.uint8[::1, :])] == [
        "float32",
        "int64",
        "uint8[::1, :]",
    ]
    assert ab.float32[:, ::1].dtype is ab.float32
    assert np.zeros(1, ab.int16).dtype == np.int16 and ab.int16(3).dtype == np.int16
    with pytest.raises(ab.ArgumentError):
        ab.float32[1:]


def test_a_compiled_device_function_casts():
    half = ab.compile_device(lambda x: x / 2, ab.int32, [ab.uint8])
    assert ab.vectorize(lambda x: half(x))(np.int64(263), device="interpreter") == np.int32(3)
    with pytest.raises(ab.CompileError, match="does not work in float32"):
        ab.compile_device(lambda x: x << 1, ab.int32, [ab.float32])


def test_vectorize_broadcasts():
    def formula(a, b):
        return a * 2 - b

    function, random = ab.vectorize(formula), np.random.default_rng(2)
    cube = random.integers(0, 99, (4, 2, 6, 2, 4), np.int16)
    for a, b in [
        (cube[0, 0, :, :1, 0], np.arange(5, dtype=np.float32)),
        (cube[::2, :, ::2, :, ::3], cube[0, 0, :3, :1, :2]),
        (cube.T, 7),
        (np.zeros((0, 3)), [1, 2, 3]),
        (np.int8(3), 1),
    ]:
        assert_array_equal(
            function(a, b, device="interpreter"),
            formula(a, np.asarray(b) if type(b) is list else b),
            strict=True,
        )
    x = np.arange(6.0)
    assert function(x, x[::-1], out=x) is x
    assert_array_equal(x, formula(np.arange(6.0), np.arange(6.0)[::-1]))
    with pytest.raises(ab.ArgumentError, match="cannot broadcast"):
        function(x, x[:2])
    with pytest.raises(ab.ArgumentError, match="`out` cannot hold"):
        function(x, x, out=np.zeros(6, int))


def test_vectorize_takes_the_first_signature_that_loses_nothing():
    @ab.vectorize(["float32(float32)", ab.float64(ab.float64)])
    def third(x):
        return x / 3

    assert third(np.int16([1]), device="interpreter").dtype == np.float32
    assert third(np.int32([1]), device="interpreter") == 1 / 3
    with pytest.raises(ab.ArgumentError, match="in none of"):
        third(1j)


def test_vectorize_gives_a_python_int_only_to_a_type_that_holds_it():
    add = ab.vectorize(lambda a, b: a + b, ["uint8(uint8, uint8)", "int16(int16, int16)"])
    for number, wanted in (254, np.uint8(255)), (300, np.int16(301)), (-2, np.int16(-1)):
        found = add(np.uint8(1), number, device="interpreter")
        assert (type(found), found) == (type(wanted), wanted)
    with pytest.raises(ab.ArgumentError, match="40000"):
        add(np.uint8(1), 40_000)
