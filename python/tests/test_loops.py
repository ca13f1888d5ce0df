"""Kernels whose code the back end reshapes give the checker's bits."""

import anabranch as ab
import numpy as np
import pytest


def agree(launch, *arguments):
    copies = [np.copy(one) for one in arguments]
    launch(*arguments)
    launch.options(device="checker")(*copies)
    assert [one.tobytes() for one in arguments] == [one.tobytes() for one in copies]


def test_a_wrapped_column_of_a_loaded_row():
    @ab.kernel
    def pick(y, a, row):
        i = ab.global_id(0)
        y[i] = a[row[0], (i + 1) % y.shape[0]]

    y, a = np.zeros(700), np.random.default_rng(0).random((3, 700))
    pick.forall(700)(y, a, np.array([2]))
    assert (y == np.roll(a[2], -1)).all()


@pytest.mark.parametrize("index", ["i - {k}", "(i - {k}) % len(x)", "(i + {k} * 7) % len(x)"])
def test_many_wrapped_terms(index):
    terms = "".join(f"    s += x[{index.format(k=k)}] * {k}\n" for k in range(1, 40))
    source = f"def terms(y, x):\n    i, s = ab.global_id(0), 0.0\n{terms}    y[i] = s\n"
    exec(source, names := {"ab": ab})
    agree(
        ab.kernel(names["terms"]).forall(150), np.zeros(150), np.random.default_rng(0).random(150)
    )


def test_a_maximum_that_is_taken_back_keeps_its_zero():
    @ab.kernel
    def peak(out, x, undone):
        top = -1.0
        for j in range(len(x)):
            old = top
            top = max(top, x[j])
            if undone[j] != 0:
                out[1 + j] = 1.0
                top = old
        out[0] = top

    x, undone = np.full(100, -2.0), np.zeros(100)
    x[3], undone[3], x[50] = -0.0, 1, 0.0
    agree(peak.forall(1), np.zeros(101), x, undone)


def test_every_item_can_take_one_lock():
    @ab.kernel
    def count(total, lock):
        while ab.atomic.compare_exchange(lock, 0, 0, 1) != 0:
            pass
        ab.fence()
        total[0] += 1
        ab.fence()
        ab.atomic.exchange(lock, 0, 0)

    total = np.zeros(1, np.int64)
    count[10, 16](total, np.zeros(1, np.int32))
    assert total[0] == 160
    total, lock = np.zeros((2, 1), np.int32)
    count.forall(100).options(device="interpreter")(total, lock)
    assert total == 100


def test_a_load_that_a_proof_rests_on_is_made_once(opencl):
    @ab.kernel
    def fill(x, limit):
        i = ab.global_id(0)
        for j in range(min(limit[i], 10)):
            x[i, j] = 1.0
        limit[i] = 10**6

    source = fill.forall(4).compile(opencl, np.zeros((4, 10)), np.zeros(4, np.int64)).source
    assert "= fail(" not in source
    assert source.count("*(volatile") == 1
