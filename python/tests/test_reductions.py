"""A kernel's items may all update an array that its task reduces."""

import math

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-1000, 1000, 10_007).astype(np.float64)


def reduced(launch, start, op, *arguments, device="interpreter"):
    result = np.array(start)
    with ab.flow() as f:
        given = [f.data(one) if isinstance(one, np.ndarray) else one for one in arguments]
        launch.options(device=device)(f.data(result).reduce(op), *given)
    return result


@pytest.fixture
def kernel_of(cell):
    def make(lines):
        body = "".join(f"    {line}\n" for line in ["i = ab.global_id(0)", *lines.split("\n")])
        return ab.kernel(cell("def f(s, x):\n" + body, {"ab": ab, "np": np})["f"])

    return make


@pytest.mark.parametrize("device", ["interpreter", "checker"])
@pytest.mark.parametrize(
    ("op", "lines", "start", "wanted"),
    [
        ("add", "s[0] += x[i]", [5.0], [5 + X.sum()]),
        ("add", "s[-1] = 2 * x[i] + s[-1]", [1.0, 0.0], [1, 2 * X.sum()]),
        ("add", "s[0] -= x[i] * x[i]\ns[1] += 1", [0.0, 0.0], [-X @ X, len(X)]),
        ("add", "s[0] += 1\ns[-1] += 2", [0], [3 * len(X)]),
        ("add", "if x[i] > 0:\n  s[0] += 1", np.int32([0]), [(X > 0).sum()]),
        ("add", "if x[i] < 0:\n  return\ns[0] += x[i]", [0.0], [X[X > 0].sum()]),
        ("add", "if x[i] > 5000:\n  s[7] += 1", [0], [0]),
        ("add", "t = s[0]\nfor j in range(i % 4):\n  t += j\ns[0] = t", [0], [2501 * 4 + 1]),
        ("add", "s[0] += x[i]", np.float32([0]), [X.sum()]),
        ("add", "s[0] += x[i] * (1 + 2j)", [0j], [X.sum() * (1 + 2j)]),
        ("add", "s[int(x[i]) % 7] += 1", [0] * 7, np.bincount(X.astype(int) % 7)),
        ("add", "s[i % 2, i % 3] += 1", [[0] * 3] * 2, [[1668] * 3, [1668, 1668, 1667]]),
        ("add", "s[i // 2] += 1", [0] * 5004, [2] * 5003 + [1]),
        ("add", "s[i * (len(s) - 1)] += 1", [0], [len(X)]),
        ("add", "s[i - len(s)] += 1", [0] * 5004, [2] * 5003 + [1]),
        ("mul", "s[0] *= 2 if i % 1000 == 0 else 1", [3], [3 * 2**11]),
        ("mul", "s[0] *= 1j", [1 + 0j], [-1j]),
        ("max", "s[0] = max(s[0], x[i])", [-math.inf], [X.max()]),
        ("max", "s[0] = max(-abs(x[i]) - 1, s[0])", [-math.inf], [-1 - abs(X).min()]),
        ("max", "if x[i] > s[0]:\n  s[0] = x[i]", [0.0], [X.max()]),
        ("max", "if i % 2 and x[i] > s[0]:\n  s[0] = x[i]", [0.0], [X[1::2].max()]),
        ("max", "s[0] = np.maximum(s[0], np.nan if i == 77 else x[i])", [0.0], [math.nan]),
        ("min", "s[i % 2] = min(s[i % 2], x[i])", [0.0, 0.0], [X[::2].min(), X[1::2].min()]),
        ("or", "s[0] |= 1 << i % 5", [64], [95]),
        ("or", "s[0] = s[0] or x[i] == x[9000]", [False], [True]),
        ("and", "s[0] = s[0] and i != 9000", [True], [False]),
        ("and", "s[0] &= x[i] < 5000", [True], [True]),
    ],
)
def test_updates_by_the_operator(kernel_of, device, op, lines, start, wanted):
    launch = kernel_of(lines).forall(len(X))
    assert_array_equal(reduced(launch, start, op, X, device=device), wanted)


@pytest.mark.parametrize(
    ("op", "lines"),
    [
        ("max", "s[0] += x[i]"),
        ("add", "s[0] = max(s[0], x[i])"),
        ("min", "s[0] = max(s[0], x[i])"),
        ("min", "if x[i] > s[0]:\n  s[0] = x[i]"),
        ("max", "if x[i] > s[0]:\n  s[0] = i"),
        ("max", "if x[i] > s[0]:\n  s[0] = x[i]\n  s[1] = i"),
        ("max", "if (x[i] > s[0]) | (i == 99):\n  s[0] = x[i]"),
        ("add", "s[0] = np.float32(s[0]) + x[i]"),
        ("add", "s[0] = 2 * s[0] + x[i]"),
        ("add", "s[0] = x[i] - s[0]"),
        ("add", "s[0] += s[0]"),
        ("add", "s[1] = s[0] + x[i]"),
        ("add", "s[0] += 1\nx[i] = s[0]"),
        ("add", "if s[0] < 10:\n  s[0] += 1"),
        ("add", "if i == 0:\n  s[0] = 0\ns[0] += x[i]"),
        ("add", "s[0] += 1\nab.atomic.add(s, 0, 1)"),
    ],
)
def test_any_other_use_of_the_running_value_is_refused(kernel_of, op, lines):
    with pytest.raises(ab.Error, match=f'>:\\d+: `s` is reduced by "{op}", so items may only'):
        reduced(kernel_of(lines).forall(100), [0.0, 0.0], op, X.copy())


def test_a_histogram_by_another_operator_is_a_race(kernel_of):
    with pytest.raises(ab.Error, match="data race on `s"):
        reduced(kernel_of("s[i % 2] += x[i]").forall(100), [0.0, 0.0], "max", X)


@pytest.mark.parametrize(
    ("lines", "items", "wanted"),
    [
        ("s[i] = 2 * s[i] + x[i]", 3, X[:3]),
        ("s[2 - i % 3] = 2 * s[2 - i % 3] + x[i]", 3, X[2::-1]),
        ("s[0] = 2 * s[0] + x[i]", 1, [X[0], 0, 0]),
        ("if i == 2:\n  s[1] = 2 * s[1] + x[i]", 9, [0, X[2], 0]),
        ("ab.atomic.add(s, i % 3, 1)", 9, [3, 3, 3]),
    ],
)
def test_items_that_do_not_meet_may_do_anything(kernel_of, lines, items, wanted):
    assert_array_equal(reduced(kernel_of(lines).forall(items), [0.0] * 3, "add", X), wanted)


@pytest.mark.parametrize("index", ["3", "i % 4"])
def test_an_index_is_checked(kernel_of, index):
    with pytest.raises(ab.Error, match=">:3: index 3 is out of bounds for `s`, of length 3"):
        reduced(kernel_of(f"s[{index}] += 1").forall(100), [0] * 3, "add", X)


def test_ids_that_are_numbered_by_the_wrong_size_may_meet(kernel_of):
    launch = kernel_of("s[i + ab.global_id(1) * ab.global_size(1)] += 1").forall((3, 2))
    assert_array_equal(reduced(launch, [0] * 5, "add", X), [1, 1, 2, 1, 1])


@ab.kernel
def planes(s, a, seen):
    i, j, k = ab.global_id(0), ab.global_id(1), ab.global_id(2)
    s[j] += a[i, j, k]
    seen[i, j, k] += ab.global_size(0) + 10 * ab.global_size(2)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 2, 1), (3, 5, 2), (70, 3, 33), (2, 300, 37), (41, 9, 1000)])
def test_every_item_runs_once(shape, order):
    a = np.asarray(RANDOM.integers(0, 1000, shape), order=order)
    seen = np.zeros_like(a)
    sums = reduced(planes.forall(shape), [0] * shape[1], "add", a, seen)
    assert_array_equal(sums, a.sum(axis=(0, 2)))
    assert_array_equal(seen, shape[0] + 10 * shape[2])


@ab.kernel
def by_groups(s, of_groups, x):
    tile = ab.shared_array(32, np.float64)
    item = ab.local_id(1) * ab.local_size(0) + ab.local_id(0)
    i = ab.global_id(1) * ab.global_size(0) + ab.global_id(0)
    tile[item] = x[i]
    ab.barrier()
    s[0] += tile[31 - item] * item
    if ab.local_id(0) == 0 and ab.local_id(1) == 0:
        of_groups[ab.group_id(1) % 2] += tile[31] + ab.num_groups(0)


@pytest.mark.parametrize("device", ["cpu", "checker"])
def test_groups_contribute(device):
    x, of_groups = X[:9600].reshape(4 * 15, 8 * 20), np.zeros(2)
    tiles = x.reshape(15, 4, 20, 8).swapaxes(1, 2).reshape(15, 20, 32)
    total = np.zeros(1)
    with ab.flow() as f:
        launch = by_groups[(20, 15), (8, 4)].options(device=device)
        launch(f.data(total).reduce(), f.data(of_groups).reduce(), f.data(x.ravel()))
    assert total == (tiles[..., ::-1] * np.arange(32)).sum()
    assert_array_equal(of_groups, [(tiles[row::2, :, 31] + 20).sum() for row in (0, 1)])


def test_a_group_cannot_have_huge_copies(kernel_of):
    launch = kernel_of("s[i % 7] += 1")[2, 1024]
    with pytest.raises(ab.Error, match="launch it by `forall`"):
        reduced(launch, np.zeros(10**5), "add", X)


@ab.kernel
def moments(s, x):
    value = x[ab.global_id(0)]
    s[0] += value
    s[1] += value * value


def test_the_bits_depend_only_on_the_shapes(device):
    x = RANDOM.normal(size=300_001).astype(np.float32)
    launch, start = moments.forall(len(x)), np.float32([0, 0])
    first = reduced(launch, start, "add", x, device=device)
    np.testing.assert_allclose(first, [x.sum(dtype=float), x.astype(float) @ x], rtol=1e-5)
    ab.configure(threads=3, deterministic=True)
    try:
        for other in "cpu", "interpreter":
            assert_array_equal(reduced(launch, start, "add", x, device=other), first)
    finally:
        ab.configure()


@ab.kernel
def add_squares(total, x):
    total += x[ab.global_id(0)] * x[ab.global_id(0)]


@ab.kernel
def rescale(x, total):
    x[ab.global_id(0)] = x[ab.global_id(0)] / total[()] + 1


def test_a_sum_with_no_axes_stays_on_its_device_for_the_next_kernel(opencl):
    def iterate(device):
        x, total, before = X[:100].copy(), np.zeros(()), ab.counters()
        with ab.flow() as f:
            vector, number = f.data(x), f.data(total)
            for _ in range(200):
                add_squares.forall(100).options(device=device)(number.reduce("add"), vector.read())
                rescale.forall(100).options(device=device)(vector, number.read())
        names = "bytes_to_device", "bytes_from_device", "device_waits"
        return x, [ab.counters()[name] - before[name] for name in names]

    x, (up, down, waits) = iterate(opencl)
    assert_array_equal(x, iterate("interpreter")[0])
    assert (up, down) == (808, 808) and waits < 10
