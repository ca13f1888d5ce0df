"""Kernels written for `numba.cuda`."""

import math
import operator
import pickle
import threading

import anabranch as ab
import numpy as np
import pytest
from anabranch import cuda
from anabranch.cuda import libdevice, random


@pytest.fixture
def anywhere(device):
    """Each device in turn is the current one."""
    cuda.close()
    yield device
    cuda.close()


def test_ids_describe_a_grid_of_three_dimensions(anywhere):
    @cuda.jit
    def place(out):
        x, y, z = cuda.grid(3)
        thread = cuda.threadIdx
        out[x, y, z, 0] = cuda.blockIdx.y * cuda.blockDim.y + thread.y
        out[x, y, z, 1] = cuda.gridsize(2)[0] + 100 * cuda.gridDim.z + cuda.warpsize
        out[x, y, z, 2] = cuda.laneid

    out = np.zeros((4, 6, 2, 3), np.int32)
    place[(2, 2, 2), [2, 3]](out)
    x, y, _ = np.indices(out.shape[:3])
    np.testing.assert_array_equal(out, np.stack([y, 0 * y + 236, x % 2 + y % 3 * 2], -1))


def test_a_tiled_product_with_threads_that_return_early(anywhere):
    @cuda.jit
    def product(c, a, b):
        tile = cuda.shared.array((8, 8), cuda.float32)
        x, y = cuda.grid(2)
        if y >= c.shape[1]:
            return
        total = 0.0
        for start in range(0, a.shape[1], 8):
            tile[cuda.threadIdx.x, cuda.threadIdx.y] = b[start + cuda.threadIdx.x, y]
            cuda.syncthreads()
            for k in range(8):
                total += a[x, start + k] * tile[k, cuda.threadIdx.y]
            cuda.syncthreads()
        c[x, y] = total

    a, b = (np.random.default_rng(0).integers(9, size=s).astype("f") for s in [(16, 24), (24, 11)])
    c = cuda.device_array((16, 11))
    product[(2, 2), (8, 8)](c, cuda.to_device(a), b)
    np.testing.assert_array_equal(c.copy_to_host(), a @ b)


def test_numbers_have_numbas_types_and_globals_are_read_once():
    step = 0.1

    @cuda.jit
    def compute(out, single, small):
        out[0], out[1] = single[0] * step, small[0] + small[0]

    out = np.zeros(2)
    for _ in range(2):
        compute[1, 1](out, np.float32([3]), np.uint8([200]))
        assert out.tolist() == [3 * 0.1, 400]
        step = 5
    assert compute.signatures == [(cuda.f8[:], cuda.float32[:], cuda.uint8[:])]


def test_signatures_cast_numbers_and_choose_among_device_functions():
    @cuda.jit(["int32(int32)", cuda.float32(cuda.float32), "f8(f8)"], device=True, inline=True)
    def third(x):
        return x / 3

    @cuda.jit("void(float64[:], int32, float32)", fastmath=True)
    def thirds(out, n, x):
        out[0], out[1], out[2], out[3] = third(n), third(x), third(1.0), third(np.int16(n))

    out = np.zeros(4)
    for n in 7, 7, 2**32 + 7:
        thirds[1, 1](out, n, 1)
        assert out.tolist() == [2, np.float32(1 / 3), 1 / 3, 2]
    with pytest.raises(TypeError, match=r"takes \(float64\[:\], int32, float32\), not \(float32"):
        thirds[1, 1](out.astype("f"), 1, 1)


def test_numbas_own_types_and_functions_are_accepted():
    numba = pytest.importorskip("numba")
    double = numba.njit(lambda x: 2 * x)

    @cuda.jit(numba.void(numba.float32[::1], numba.types.UniTuple(numba.int8, 2)))
    def kernel(out, pair):
        scratch = cuda.local.array(2, numba.int16)
        scratch[1] = double(pair[1])
        out[0] = numba.float32(scratch[1]) + pair[0]

    out = np.zeros(1, np.float32)
    kernel[1, 1](out, (1, 258))
    assert out[0] == 5


def test_atomics_give_what_one_thread_after_another_would(anywhere):
    @cuda.jit
    def change(whole, real):
        i = cuda.grid(1)
        cuda.atomic.sub(whole, 0, 2)
        cuda.atomic.inc(whole, 1, 6)
        cuda.atomic.dec(whole, 2, 6)
        cuda.atomic.or_(whole, 3, 1 << (i % 5))
        cuda.atomic.xor(whole, 4, i)
        cuda.atomic.compare_and_swap(whole[5:], 0, 9)
        value = math.nan if i == 3 else i
        for column in range(2):
            cuda.atomic.max(real, (0, column), value)
            cuda.atomic.nanmin(real, (1, column), value)

    whole, real = np.zeros(6, np.uint32), np.array([[5, np.nan], [5, np.nan]])
    change[3, 33](whole, real)
    assert whole.tolist() == [2**32 - 198, 99 % 7, -99 % 7, 31, np.bitwise_xor.reduce(range(99)), 9]
    np.testing.assert_array_equal(real, [[98, np.nan], [0, 0]])


def test_warps_and_blocks_vote_and_shuffle(anywhere):
    @cuda.jit
    def vote(out):
        i = total = cuda.threadIdx.x
        for step in range(5):
            total += cuda.shfl_xor_sync(-1, total, 1 << step)
        out[0, i] = total
        out[1, i] = cuda.syncthreads_count(i % 3 == 0) + 100 * cuda.syncthreads_and(i != 50)
        out[2, i] = cuda.match_any_sync(0xFFFFFFFF, i // 8)
        out[3, i] = cuda.eq_sync(0xFFFFFFFF, i > 40)
        if i % 2:
            out[4, i] = cuda.popc(cuda.activemask() & cuda.lanemask_lt())

    out, i = np.zeros((5, 64), np.int64), np.arange(64)
    vote[1, 64](out)
    expected = [496 + i // 32 * 1024, 0 * i + 22, 255 << (i % 32 // 8 * 8), i < 32]
    np.testing.assert_array_equal(out, [*expected, i % 2 * (i % 32 // 2)])


def test_dynamic_shared_memory_has_the_launchs_size(anywhere):
    @cuda.jit
    def reverse(x):
        tile, i = cuda.shared.array(0, np.float64), cuda.threadIdx.x
        tile[i] = x[i]
        cuda.syncthreads()
        x[i] = tile[tile.size - 1 - i]

    x = np.arange(10.0)
    reverse[1, 10, cuda.stream(), 80](x)
    assert x.tolist() == list(range(9, -1, -1))
    with pytest.raises(ab.KernelError, match="out of bounds"):
        reverse[1, 10, 0, 72](x)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_the_functions_of_bits_know_the_width(dtype):
    @cuda.jit
    def count(out, x):
        for i, v in enumerate(x):
            out[i, 0], out[i, 1] = cuda.popc(v), cuda.clz(v)
            out[i, 2], out[i, 3] = cuda.ffs(v), cuda.brev(v)

    x, out = np.array([0, 1, -1, 0x30F0, -(2**31)]).astype(dtype), np.zeros((5, 4), dtype)
    count[1, 1](out, x)
    width = 8 * x.itemsize
    for value, found in zip(x.tolist(), out.tolist(), strict=True):
        bits = f"{value % 2**width:0{width}b}"
        assert found[:3] == [bits.count("1"), (bits + "1").index("1"), bits[::-1].find("1") + 1]
        assert found[3] % 2**width == int(bits[::-1], 2)


def test_libdevice_float16_and_vectors():
    @cuda.jit
    def compute(out, x):
        out[0], out[1] = libdevice.rsqrtf(x), libdevice.round(-x)
        out[2], out[3] = libdevice.sincospi(x)
        out[4] = libdevice.umul64hi(3 << 61, (5 << 40) + 7)
        out[5] = cuda.fp16.hdiv(1, x)
        out[6] = cuda.int32x3(cuda.float2(1, x), 4).y

    out = np.zeros(7)
    compute[1, 1](out, 2.5)
    high = (3 << 61) * ((5 << 40) + 7) >> 64
    assert out.tolist() == [1 / np.sqrt(np.float32(2.5)), -3, 1, 0, high, np.float16(0.4), 2]


def test_libdevice_agrees_with_math_in_both_widths():
    @ab.kernel
    def apply(out, function, arguments):
        out[0] = function(*arguments)

    out, names = np.zeros(1), set(libdevice.__all__) & set(dir(math)) - {"frexp", "ldexp", "modf"}
    assert len(names) > 25
    for name in sorted(names - {"nextafter"}):
        count = getattr(libdevice, name).__code__.co_argcount
        arguments = (1.75 if name == "acosh" else 0.75, 2.0, -3.0)[:count]
        # Python's own `lgamma` is several units off in the last place.
        for end, tolerance in ("", 1e-14), ("f", 3e-7):
            launch = apply.forall(1).options(device="interpreter")
            launch(out, getattr(libdevice, name + end), arguments)
            assert math.isclose(out[0], getattr(math, name)(*arguments), rel_tol=tolerance), name
            assert not end or out[0] == np.float32(out[0])


def next_state(a, b):
    def rotated(x, count):
        return (x << count | x >> 64 - count) % 2**64

    return rotated(a, 55) ^ a ^ b ^ ((a ^ b) << 14) % 2**64, rotated(a ^ b, 36)


def test_random_numbers_follow_the_published_generator(anywhere):
    @cuda.jit
    def draw(out, states, jumped):
        i = cuda.grid(1)
        out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = random.xoroshiro128p_normal_float64(states, i)
        random.xoroshiro128p_jump(jumped, i)

    states, jumped = (random.create_xoroshiro128p_states(37, seed=0) for _ in range(2))
    first, out = states.copy_to_host(), np.zeros((37, 2))
    # The first output of SplitMix64 from 0.
    assert first[0].tolist() == (0xE220A8397B1DCDAF,) * 2
    draw[1, 37](out, states, jumped)
    assert (jumped.copy_to_host()[:-1] == first[1:]).all()
    assert (random.create_xoroshiro128p_states(9, 0, 21).copy_to_host() == first[21:30]).all()
    for state, found, last in zip(first.tolist(), out, states.copy_to_host().tolist(), strict=True):
        uniform = []
        for _ in range(3):
            uniform.append((sum(state) % 2**64 >> 11) / 2**53)
            state = next_state(*state)
        u, v = np.float32(uniform[1:]).tolist()
        assert (found[0], last) == (uniform[0], state)
        assert math.isclose(
            found[1], (-2 * math.log(u)) ** 0.5 * math.cos(math.tau * v), rel_tol=2e-7
        )


def test_random_states_are_numbas():
    theirs = pytest.importorskip("numba.cuda.random")
    expected = np.empty(100, theirs.xoroshiro128p_dtype)
    theirs.init_xoroshiro128p_states_cpu(expected, 12345, 3)
    assert (random.create_xoroshiro128p_states(100, 12345, 3).copy_to_host() == expected).all()


@cuda.jit
def increment(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1


def test_views_and_the_host_always_see_the_latest_values(anywhere):
    @cuda.jit
    def add(out, pair):
        i = cuda.grid(1)
        out[i] += pair[0][0, i] + pair[1][i] + captured[i]

    host = np.arange(24.0).reshape(4, 6)
    array = cuda.to_device(host)
    captured = array[3]
    for view in np.ravel, lambda a: a[1], lambda a: a[::-1, 2], lambda a: a.reshape(-1)[5:9]:
        for _ in range(2):
            increment.forall(24)(array.ravel() if view is np.ravel else view(array))
            view(host)[...] += 1
        assert array[1, 2] == host[1, 2]
        array[2, ::2] = host[2, ::2] = -1
    add[1, 6](array[0], (array[2:], array[2]))
    host[0] += 2 * host[2] + host[3]
    np.testing.assert_array_equal(array.T.copy_to_host(), host.T)
    rows = cuda.device_array((40, 3), np.float64)
    for row in rows:
        increment[1, 3](row)
    assert (rows.copy_to_host() == 1).all()


def test_an_array_stays_on_its_device_between_launches(opencl):
    cuda.close()
    array = cuda.to_device(np.zeros(4))
    records = cuda.device_array(4, np.dtype([("a", "f8"), ("b", "i8")]))
    to_field = cuda.jit(lambda records: increment(records["b"]))
    for _ in range(2):
        increment[1, 4](array)
        to_field[1, 4](records)
    cuda.close()
    assert array._host.tolist() == records._host["b"].tolist() == [0] * 4
    assert array.copy_to_host().tolist() == records.copy_to_host()["b"].tolist() == [2] * 4


def test_a_mapped_array_shares_its_elements_with_the_host(anywhere):
    host = np.zeros(2)
    with cuda.mapped(host) as array:
        increment[1, 2](array)
        host[0] += 10
        increment[1, 2](array)
        assert host.tolist() == [12, 2]


def test_copies_check_their_shapes_and_keep_orders_and_records():
    host = np.asfortranarray(np.ones((2, 3), np.float32))
    array = cuda.to_device(host)
    assert array.strides == cuda.device_array_like(array).strides == host.strides
    assert pickle.loads(pickle.dumps(array)).copy_to_host(host * 0).sum() == 6
    for wrong in np.ones((3, 2), np.float32), np.ones((2, 3)):
        with pytest.raises(ab.ArgumentError, match="cannot copy"):
            array.copy_to_device(wrong)
    with pytest.raises(ab.ArgumentError, match="would have to copy"):
        array.ravel()
    with pytest.raises(ab.ArgumentError, match="integers and slices"):
        array[[0, 1]]
    records = cuda.device_array(3, np.dtype([("a", "i4"), ("b", "f8")]))
    records[1]["b"] = 2.5
    assert records.copy_to_host().tolist() == [(0, 0), (0, 2.5), (0, 0)]


def test_vectorize_broadcasts_reduces_and_keeps_device_arrays(anywhere):
    @cuda.vectorize(["float64(float64, float64)", "float32(float32, float32)"], target="cuda")
    def add(a, b):
        return a + b

    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    np.testing.assert_array_equal(add(x, 0.5), x + 0.5, strict=True)
    found = add(cuda.to_device(x), x[0, :, :1])
    np.testing.assert_array_equal(found.copy_to_host(), x + x[0, :, :1], strict=True)
    assert add.reduce(found.ravel()) == found.copy_to_host().sum()


def test_reduce_takes_any_length_and_a_start(anywhere):
    greatest, x = cuda.reduce(lambda a, b: max(a, b)), np.random.default_rng(2).random(1000)
    for size in 0, 1, 8, 9, 1000:
        assert greatest(x, size=size, init=0.3) == x[:size].max(initial=0.3)


def test_guvectorize_loops_over_the_first_axes(anywhere):
    @cuda.guvectorize(["void(f8[:, :], f8[:], f8, f8[:], f8[:])"], "(m,n),(n),()->(m),()")
    def apply(matrix, vector, scale, product, total):
        for i in range(product.size):
            product[i] = scale * np.dot(matrix[i], vector)
        total[0] = product.sum()

    matrices, vectors = np.arange(24.0).reshape(4, 2, 3), np.arange(15).reshape(5, 1, 3)
    expected = 2 * np.einsum("imn,jn->jim", matrices, vectors[:, 0])
    product, total = apply(cuda.to_device(matrices), vectors, 2)
    np.testing.assert_array_equal(product.copy_to_host(), expected)
    np.testing.assert_array_equal(total.copy_to_host(), expected.sum(-1))
    with pytest.raises(ab.ArgumentError, match="do not suit"):
        apply(matrices, np.ones(4), 2)


def test_a_program_can_ask_about_its_device_and_time_a_launch(anywhere, capsys):
    device = cuda.select_device(0)
    assert cuda.is_available() and cuda.detect() and list(cuda.gpus) == [device]
    assert device.name.decode() in capsys.readouterr().out
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    start, end, x = cuda.event(), cuda.event(), np.zeros(3)
    with cuda.stream().auto_synchronize() as stream, cuda.gpus[0], cuda.pinned(x):
        start.record(stream)
        pickle.loads(pickle.dumps(increment))[1, 3, stream](x)
        increment[1, 3](cuda.In(x))
        end.record(stream)
    assert start.elapsed_time(end) > 0 and x.tolist() == [1] * 3


def test_the_checker_finds_a_sum_that_relies_on_lock_step(anywhere):
    @cuda.jit
    def fold(x, waits):
        i = cuda.threadIdx.x
        for step in 2, 1:
            if i < step:
                x[i] += x[i + step]
            if waits:
                cuda.syncwarp()

    x, checked = cuda.to_device(np.ones(4)), fold[1, 4].options(device="checker")
    increment.forall(0)(x)
    increment.forall(4)(x)
    checked(x, True)
    assert x[0] == 8
    with pytest.raises(ab.KernelError, match="race"):
        checked(x, False)


@pytest.mark.parametrize("divide", [operator.truediv, operator.floordiv, operator.imod])
def test_only_a_kernel_for_debugging_raises_on_dividing_by_zero(anywhere, divide):
    def quotients(out, pair):
        out[1:] = divide(out[1:], out[1:])
        out[0] = divide(pair[0], pair[1])

    out, debugged = np.zeros(2), cuda.jit(quotients, debug=True)
    cuda.jit(quotients)[1, 1](out, (7.0, 0.0))
    assert not np.isfinite(out).any()
    debugged[1, 1](out := np.zeros(2), (7.0, 2.0))
    np.testing.assert_equal(out, [divide(7.0, 2.0), np.nan])
    with pytest.raises(ZeroDivisionError, match=r"divide\(pair"):
        debugged.specialize(out, (7.0, 0.0))[1, 1](out, (7.0, 0.0))


def test_an_overload_is_chosen_by_the_types_of_its_arguments(anywhere):
    numba = pytest.importorskip("numba")
    overload, types = numba.extending.overload, numba.types

    def add_to(out, what, times=2):
        pass

    @overload(add_to, target="cpu")
    def on_the_host(out, what, times=2):
        raise AssertionError

    @overload(add_to)
    def of_numbers_and_arrays(out, what, times=2):
        def number(out, what, times=2):
            out[0] += what * times

        def array(out, what, times=2):
            for one in what:
                add_to(out, one, times)

        if isinstance(what, types.UniTuple):
            raise TypeError("no tuples")
        return array if isinstance(what, types.Array) else number

    @overload(add_to, target="cuda")
    def of_bytes(out, what, times=2):
        def byte(out, what, times=2):
            out[1] += what

        return byte if what == types.uint8 else None

    @numba.extending.register_jitable
    def halve(x):
        return x / 2

    @cuda.jit
    def add_all(out, what):
        add_to(out, halve(1))
        add_to(out, what, times=10)

    for what, expected in (np.ones((2, 3)), [61, 0]), (np.uint8(7), [1, 7]):
        out = np.zeros(2)
        add_all[1, 1](out, what)
        assert out.tolist() == expected
    with pytest.raises(ab.CompileError, match=r"(?s)no overload of `add_to`.*no tuples.*times=10"):
        add_all[1, 1](out, (1, 2))
    with pytest.raises(ab.CompileError, match="`add_to` cannot take a 1-D array of records"):
        add_all[1, 1](out, np.zeros(1, [("x", "f")]))
    overload(add_to, target="cuda", prefer_literal=True)(of_bytes)
    with pytest.raises(ab.CompileError, match="prefer_literal"):
        cuda.jit(add_all.py_func)[1, 1](out, 1)


def test_each_overload_has_its_own_parameters_and_is_chosen_on_the_launching_thread():
    numba = pytest.importorskip("numba")
    overload, threads = numba.extending.overload, set()

    @numba.extending.register_jitable
    def scale(*all_three):
        return -1

    @overload(scale, target="cuda")
    def of_integers(a, by=None):
        threads.add(threading.current_thread())
        if isinstance(a, numba.types.Integer):
            return (lambda a, by=None: a) if by is None else lambda a, by=None: a / by

    @overload(scale, target="cuda")
    def of_floats(a, times=0.5):
        return lambda a, times=0.5: a * times

    @cuda.jit(debug=True)
    def scaled(out, n):
        out[0], out[1], out[2] = scale(3), scale(3, by=n), scale(3.0)
        out[3], out[4] = scale(3, times=n), scale(1, 2, 3)

    scaled[1, 1](out := np.zeros(5), 4)
    assert out.tolist() == [3, 0.75, 1.5, 12, -1]
    assert threads == {threading.current_thread()}
    with pytest.raises(ZeroDivisionError):
        scaled[1, 1](out, 0)


@pytest.mark.parametrize("within_a_warp", [cuda.syncwarp, cuda.activemask, cuda.shfl_sync])
def test_a_warps_own_wait_is_no_barrier_of_the_block(anywhere, within_a_warp):
    arguments = (-1, 1, 0) if within_a_warp is cuda.shfl_sync else ()

    @cuda.jit
    def hand_over(x):
        s, t = cuda.shared.array(32, np.int64), cuda.threadIdx.x
        if t < 32:
            within_a_warp(*arguments)
            s[t] = t + 1
            cuda.syncthreads()
        else:
            cuda.syncthreads()
            x[t - 32] = s[t - 32]

    x = np.zeros(32, np.int64)
    hand_over[1, 64](x)
    assert x.tolist() == list(range(1, 33))


def test_a_fault_names_only_the_kernels_line(anywhere):
    @cuda.jit
    def unguarded(x):
        x[cuda.grid(1)] = 1

    with pytest.raises(ab.KernelError, match=r'(?s)^kernel "unguarded" stopped.*x\[cuda\.grid'):
        unguarded.forall(3)(cuda.device_array(3))


def test_wrappers_and_addresses_stand_for_their_arrays(anywhere):
    class Wrapper:
        def __init__(self, interface):
            self.__cuda_array_interface__ = interface

    array = cuda.to_device(np.zeros(3, np.int32))
    if not hasattr(array, "__cuda_array_interface__"):
        pytest.skip("with NVIDIA's driver, device arrays give out no addresses")
    interface = array[1:].__cuda_array_interface__
    increment[1, 3](Wrapper(interface))
    cuda.jit("void(CPointer(int32))")(increment.py_func)[1, 1](interface["data"][0])
    captured = Wrapper(interface)
    cuda.jit(lambda: increment(captured))[1, 2]()
    assert array.copy_to_host().tolist() == [0, 3, 2]
    for foreign in {"data": (int(interface["data"][0]), False)}, {"shape": (9,)}:
        with pytest.raises(ab.Error, match="in no GPU's memory"):
            increment[1, 3](Wrapper(interface | foreign))


def test_a_function_that_exec_made_needs_no_text():
    names = {}
    exec("def seven(x):\n    x[0] = " + str(3 + 4), names)
    x = np.zeros(1)
    cuda.jit(names["seven"])[1, 1](x)
    assert x[0] == 7


def test_what_is_missing_or_wrong_is_named():
    @cuda.jit
    def whole_grid(x):
        cuda.cg.this_grid().sync()

    @cuda.jit
    def four(x):
        x[0] = cuda.grid(4)

    x = np.zeros(1)
    for mistake, message in [
        (lambda: whole_grid[1, 1](x), r"(?s)no `cg`.*two launches.*this_grid\(\)\.sync"),
        (lambda: four[1, 1](x), r"(?s)1, 2 or 3.*cuda\.grid\(4\)"),
        (lambda: cuda.atomic.mul, "no `atomic.mul`"),
        (lambda: libdevice.j0, "no `libdevice.j0`"),
        (lambda: increment.inspect_asm(), "compile_kernel"),
        (lambda: cuda.jit(link=["a.cu"]), "cannot link CUDA code"),
        (lambda: cuda.jit(devise=True), "no option `devise`"),
        (lambda: cuda.jit("void(print(1))"), "`print` is not a type"),
        (lambda: cuda.jit("int32(int32)"), "add `device=True`"),
        (lambda: cuda.jit("void(f8[:])")(four.py_func), "1, 2 or 3"),
        (lambda: increment(x), r"increment\[blocks, threads\]"),
        (lambda: increment[1.5, 1], "1 to 3 integers, not 1.5"),
        (lambda: increment[1, 1, 64], "stream or 0"),
        (lambda: cuda.device_array(-1), "length of an axis"),
        (lambda: increment[0, 8], "round up"),
        (lambda: cuda.cudadrv.devices, "no `cudadrv.devices`"),
        (lambda: cuda.select_device(7), "no device 7"),
    ]:
        with pytest.raises(ab.Error, match=message):
            mistake()
    with pytest.raises(ImportError, match="cannot link CUDA code"):
        from anabranch.cuda import declare_device  # noqa: F401


def test_the_module_lists_and_describes_its_public_names():
    assert {name for name in vars(cuda) if name[0] != "_"} == set(cuda.__all__)
    assert [name for name in cuda.__all__ if not getattr(cuda, name).__doc__] == []


def test_importing_the_package_does_not_import_this_part_or_numba(run):
    text = """
        import sys
        assert "anabranch.cuda" not in sys.modules
        from anabranch import cuda
        print("numba" in sys.modules)
    """
    assert run(text) == "False\n"
