"""What the block interpreter must get right beyond the random kernels of the Rust tests."""

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def test_a_loaded_value_outlives_a_store_to_its_element():
    @ab.kernel
    def exchange(x, y):
        i = ab.global_id(0)
        x[i], y[i] = y[i], x[i]

    x, y = np.arange(2048.0), np.ones(2048)
    exchange.forall(2048).options(device="interpreter")(x, y)
    assert_array_equal([x, y], [np.ones(2048), np.arange(2048)])


def test_lanes_that_are_off_leave_the_gaps_of_a_view_alone():
    @ab.kernel
    def increment(a):
        row, column = ab.global_id(1), ab.global_id(0)
        if column < a.shape[1] and row != 2:
            a[row, column] += 1

    whole, wanted = np.zeros((2, 8, 16))
    increment[(1, 2), (16, 4)].options(device="interpreter")(whole[:, :14])
    wanted[:, :14], wanted[2] = 1, 0
    assert_array_equal(whole, wanted)


@pytest.mark.parametrize("device", ["interpreter", "checker"])
def test_any_byte_but_zero_is_true(device):
    @ab.kernel
    def convert(out, flags):
        out[ab.global_id(0)] = int(flags[ab.global_id(0)]) + 2 * int(flags[1])

    out, flags = np.zeros(64, int), np.uint8([0, 200] * 32).view(bool)
    convert.forall(64).options(device=device)(out, flags)
    assert_array_equal(out, [2, 3] * 32)
