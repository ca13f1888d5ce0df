"""The kernels of `anabranch check`, written in Python, against NumPy on the CPU and on OpenCL."""

import math

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)
TILE = 8


@ab.kernel
def histogram(totals, values, cells, olds):
    counts = ab.shared_array(32, np.uint32)
    me, i = ab.local_id(0), ab.global_id(0)
    counts[me] = 0
    ab.barrier()
    if i < values.size:
        ab.atomic.add(counts, values[i] % 32, 1)
        ab.atomic.add(cells, (0, 0), 0.5)
        ab.atomic.min(cells, (0, -1), values[i])
        ab.atomic.max(cells, (1, 0), values[i])
        olds[i] = ab.atomic.exchange(cells, (1, 1), i)
        ab.atomic.compare_exchange(totals, -1, 0, 7)
    ab.barrier()
    ab.atomic.add(totals, me, counts[me])


def test_atomics(device):
    values = random.integers(-999, 999, 1000, np.int32)
    totals, cells, olds = np.zeros(33, np.uint32), np.zeros((2, 2), np.float32), np.zeros(1000)
    histogram[32, 32].options(device=device)(totals, values, cells, olds)
    assert_array_equal(totals, [*np.bincount(values % 32), 7])
    assert_array_equal(cells.flat[:3], [500, values.min(), values.max()])
    assert sorted([*olds, cells[1, 1]]) == [0, *range(1000)]


@ab.kernel
def sum_groups(sums, values, traded):
    partial = ab.shared_array(shape=64, dtype=values.dtype)
    i, me = ab.global_id(0), ab.local_id(0)
    partial[me] = values[i] if i < len(values) else 0
    traded[i] = ab.shuffle(i, ab.lane_id() + 1)
    width = ab.local_size(0) // 2
    while width > 0:
        ab.barrier()
        if me < width:
            partial[me] += partial[me + width]
        width //= 2
    if me == 0:
        sums[ab.group_id(0)] = partial[0]


def test_reduction_and_shuffle(device):
    values, sums, traded = np.arange(250, dtype=np.float32), np.zeros(4), np.zeros(256, np.int16)
    sum_groups[4, 64].options(device=device)(sums, values, traded)
    assert_array_equal(sums, np.add.reduceat(values, range(0, 250, 64)))
    assert_array_equal(traded, np.roll(np.arange(256).reshape(8, 32), -1, axis=1).flat)


@ab.device
def padded(matrix, row, column):
    rows, columns = matrix.shape
    if row < rows and column < columns:
        return matrix[row, column]
    return 0


@ab.kernel
def multiply(c, a, b, ids):
    left = ab.shared_array((TILE, TILE), ab.float64)
    right = ab.shared_array((TILE, TILE), ab.float64)
    x, y = ab.local_id(0), ab.local_id(1)
    column, row = ab.global_id(0), ab.global_id(1)
    total = 0
    for start in range(0, a.shape[1], TILE):
        left[y, x], right[y][x] = padded(a, row, start + x), padded(b, start + y, column)
        ab.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        ab.barrier()
    if row < c.shape[0] and column < c.shape[-1]:
        c[row, column] = total
    if (row, column)[0] == 9 == column:
        for k, size in enumerate(
            (ab.num_groups(0), ab.global_size(1), ab.local_size(2), ab.work_dim())
        ):
            ids[k] = size


def test_tiled_product(device):
    a, b = (
        random.integers(-9, 9, (13, 21)) * 1.0,
        np.asfortranarray(random.integers(-9, 9, (21, 18))),
    )
    c, ids = np.zeros((13, 18)), np.zeros(4, int)
    multiply[(3, 2), (TILE, TILE)].options(device=device)(c, a, b, ids)
    assert_array_equal(c, a @ b)
    assert_array_equal(ids, [3, 16, 1, 2])


@ab.kernel
def smooth(new, old, periodic):
    i, j = ab.global_id(0), ab.global_id(1)
    if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
        new[i, j] = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) * 0.1
    periodic[i - 3, j - 20] = old[i - 1, j - 1]


def test_stencil_and_negative_indices(device):
    old = random.random((9, 70), np.float32)
    new, periodic = np.full_like(old, -1), np.zeros_like(old)
    smooth.forall(old.shape).options(device=device)(new, old, periodic)
    inside = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) * 0.1
    assert_array_equal(new, np.pad(inside, 1, constant_values=-1))
    assert_array_equal(periodic, np.roll(old, (-2, -19), (0, 1)))
    with pytest.raises(ab.KernelError, match=r"index \[.*\] is out of bounds for `periodic`"):
        smooth.forall(old.shape).options(device=device)(new, old, periodic[:, :19])


@ab.kernel
def weigh(out, cube, weights, z, scale):
    i, j, k = ab.global_id(0), ab.global_id(1), ab.global_id(2)
    for w in range(weights.size):
        out[i, j, k, w] = cube[i, j, k] * weights[w] > 0
    z[i, j, k] = z[i, j, k].conjugate() * scale + cube[i, j, k] // 3 + cube.ndim


def test_any_strides(device):
    cube = random.integers(-99, 99, (5, 4, 6), np.int8)[::-1, :, ::2]
    weights, scale = np.broadcast_to(np.int16(-300), 2), 2 - 1j
    out, whole = np.zeros((2, 3, 4, 5), bool).T, np.full((5, 8, 3), 1 + 2j, np.complex64)
    weigh.forall(cube.shape).options(device=device)(out, cube, weights, whole[:, ::2], scale)
    assert_array_equal(out, cube[..., None] * weights > 0)
    assert_array_equal(whole[:, ::2], (1 - 2j) * scale + cube // 3 + 3)
    assert (whole[:, 1::2] == 1 + 2j).all()


@ab.device
def hailstone(n):
    steps, peak = 0, n
    while True:
        if n <= 1:
            return steps, peak
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps, peak = steps + 1, max(peak, n)


@ab.device
def commonest_digit(n, counts):
    while n:
        n, digit = divmod(n, 10)
        counts[digit] += 1
    best = 0
    for digit in reversed(range(10)):
        if counts[digit] <= counts[best]:
            continue
        best = digit
    return best


@ab.device
def wander(n, x, counts):
    steps, peak = hailstone(n)
    total = 0
    for k in range(n, -n, -3 if n % 2 else n + 1):
        total += k % -7
        if total < -20:
            break
    smooth = math.exp(-x) * math.sin(x) + x**1.5 + -x // 0.3 + math.erf(x)
    return steps + peak + commonest_digit(peak, counts) + total, smooth


@ab.kernel
def wanders(whole, smooth, x):
    i = ab.global_id(0)
    whole[i], smooth[i] = wander(i, x[i], ab.local_array(10, np.uint8))


def test_control_flow_and_maths(device):
    x = random.random(100) * 5
    whole, smooth = np.zeros(100, int), np.zeros(100)
    wanders.forall(100).options(device=device)(whole, smooth, x)
    wanted = [wander(i, x[i], [0] * 10) for i in range(100)]
    assert_array_equal(whole, [pair[0] for pair in wanted])
    assert_allclose(smooth, [pair[1] for pair in wanted], atol=1e-14)
