"""Several items may not read and write one element, and a `write` that is read is fetched."""

import anabranch as ab
import numpy as np
import pytest


@ab.kernel
def total(s, x):
    s[0] += x[ab.global_id(0)]


@ab.kernel
def largest(s, x):
    i = ab.global_id(0)
    if i < len(x):
        s[-1] = max(s[-1], x[i])


@ab.kernel
def any_positive(s, x):
    s[0] = s[0] != 0 or x[ab.global_id(0)] > 0


@ab.kernel
def keep_largest(s, x):
    i = ab.global_id(0)
    if x[i] > s[0]:
        s[0] = x[i]


@ab.kernel
def flags(found, x):
    if x[ab.global_id(0)] > 0:
        found[0] = 1
        found[1] |= 1
        found[2] = max(found[2], 1)
        found[3] = found[3] or 1


@ab.kernel
def scatter(y, where):
    y[where[ab.global_id(0)]] += 1


@ab.kernel
def row_sums(y, a):
    i, j = ab.global_id(0), ab.global_id(1)
    y[i] += a[i, j]


@ab.kernel
def increment(x):
    x[ab.global_id(0)] += 1


@ab.kernel
def fill(x):
    x[ab.global_id(0)] = 1


@pytest.mark.parametrize("kernel", [total, largest, any_positive])
def test_a_plain_reduction_is_refused(kernel, device):
    s, x = np.zeros(1), np.ones(1000)
    advice = r"`s\[0\]`.*test_races.py:\d+.*ab.atomic.add"
    with pytest.raises(ab.Error, match=advice):
        kernel.forall(1000).options(device=device)(s, x)
    with pytest.raises(ab.Error, match=advice), ab.flow() as f:
        kernel.forall(1000).options(device=device)(f.data(s), f.data(x))
    assert s == 0
    kernel.forall(1).options(device=device)(s, x)
    assert s == 1


def test_a_maximum_behind_a_test_is_refused():
    with pytest.raises(ab.Error, match="data race"):
        keep_largest.forall(1000)(np.zeros(1), np.arange(1000.0))


def test_all_items_may_raise_a_flag(device):
    found = np.zeros(4, int)
    flags.forall(1000).options(device=device)(found, np.ones(1000))
    assert list(found) == [1] * 4


def test_rows_may_be_summed_by_one_item_each():
    y, a = np.zeros(4), np.ones((4, 3))
    row_sums.forall((4, 1))(y, a)
    with pytest.raises(ab.Error, match=r"items \(0, 0\) and \(0, 1\)"):
        row_sums.forall(a.shape)(y, a)
    assert list(y) == [1] * 4


def test_a_histogram_is_refused_and_a_permutation_is_not():
    y, random = np.zeros(1000), np.random.default_rng(0)
    scatter.forall(1000)(y, random.permutation(1000))
    with pytest.raises(ab.Error, match="data race"):
        scatter.forall(1000)(y, random.integers(0, 1000, 1000))
    assert (y == 1).all()


def test_a_write_that_is_read_is_fetched(device):
    x = np.full(4, 5.0)
    with ab.flow() as f:
        increment.forall(4).options(device=device)(f.data(x).write())
    assert list(x) == [6] * 4


def test_the_checker_reports_what_a_write_leaves_out():
    with pytest.raises(ab.Error, match=r"`x\[3\]` is left unwritten"), ab.flow() as f:
        fill.forall(3).options(device="checker")(f.data(np.zeros(4)).write())


@ab.kernel
def by_position(s, a):
    i = ab.global_id(0)
    s[int(i * 0.01)] += a[i, 0]


@ab.kernel
def count_long_rows(s, a):
    length = 0.0
    for j in range(a.shape[1]):
        length += a[ab.global_id(0), j] ** 2
    if length > 20:
        s[0] += 1


@ab.kernel
def count_positive_rows(s, a):
    for j in range(a.shape[1]):
        if a[ab.global_id(0), j] < 0:
            return
    s[0] += 1


@pytest.mark.parametrize("kernel", [by_position, count_long_rows, count_positive_rows])
def test_a_race_behind_rounding_or_a_loop_is_refused(kernel):
    with pytest.raises(ab.Error, match="data race"):
        kernel.forall(1000)(np.zeros(10), np.ones((1000, 100)))


@ab.kernel
def clear_then_add(y):
    i = ab.global_id(0)
    for j in range(4):
        y[i, j] = 0
    for j in range(4):
        y[i, j] += 1


def test_a_write_that_only_seems_to_be_read_needs_no_value(device):
    launch = clear_then_add.forall(8).options(device=device)
    with ab.flow() as f:
        y = f.empty((8, 4))
        f.task(np.ndarray.fill, y.split(2)[0].write(), 5)
        launch(y.write())
        assert f.read(y).sum() == 32
        f.task(lambda _: 1 / 0, y.write())
        with pytest.raises(ab.TaskError):
            f.read(y)
        launch(y.write())
        assert f.read(y).sum() == 32


def test_a_swap_that_two_items_make_is_refused():
    @ab.kernel
    def transpose(a, is_guarded):
        i, j = ab.global_id(0), ab.global_id(1)
        if i < j or not is_guarded:
            a[i, j], a[j, i] = a[j, i], a[i, j]

    a = np.arange(64).reshape(8, 8)
    with pytest.raises(ab.Error, match="data race"):
        transpose.forall(a.shape)(a, False)
    transpose.forall(a.shape)(a, True)
    assert (a.T.ravel() == np.arange(64)).all()


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ("if i > 0: y[i] = y[i - 1] + x[i]", "second array"),
        ("y[i] = (y[i] + x[i]) / y[0]", "second array"),
        ("if x[i] < 0: y[0] += 1", "if its tests let several"),
        ("if x[i] > 0: return\n    y[3] += x[i]", "if its tests let several"),
        ("if i % 2 == 1: y[i] = y[i - 1] + x[i]", None),
        ("y[i] = min(y[i], y[0] + x[i])", None),
        ("if x[i] < 0: y[i] += y[0]", None),
        ("if i == 0 and x[i] < 0: y[0] += 1", None),
        ("if x[i] < 0: y[0] = y[1]", None),
    ],
)
def test_a_doubtful_race_warns_once(cell, capfd, body, warning):
    names = cell(f"def f(y, x):\n    i = ab.global_id(0)\n    {body}\n", globals())
    launch = ab.kernel(names["f"]).forall(1000).options(device="interpreter")
    for _ in range(2):
        launch(np.arange(2.0, 3002.0, 3), np.ones(1000))
    said = capfd.readouterr().err
    assert said.count("warning:") == (warning is not None)
    assert (warning or "") in said


@pytest.mark.parametrize(
    ("body", "is_racy"),
    [
        ("y[i] = s[31 - t]", True),
        ("ab.barrier()\n    if t < 2: s[t] += s[t + 2]; s[t] += s[t + 1]", True),
        ("ab.barrier()\n    y[i] = s[31 - t]\n    s[t] = y[i]", True),
        ("ab.barrier()\n    y[i] = s[31 - t]", False),
        ("ab.barrier()\n    if t < 16: s[t] += s[t + 16]", False),
        ("ab.barrier()\n    if i == 0: s[1] = y[0]\n    if i == 32: y[i] = s[1]", False),
    ],
)
def test_a_missing_barrier_warns(cell, capfd, body, is_racy):
    start = "i, t, s = ab.global_id(0), ab.local_id(0), ab.shared_array(32, float)\n    s[t] = y[i]"
    names = cell(f"def f(y):\n    {start}\n    {body}\n", globals())
    ab.kernel(names["f"])[2, 32].options(device="interpreter")(np.arange(64.0))
    assert ("Put a barrier between" in capfd.readouterr().err) == is_racy
