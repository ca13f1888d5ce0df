"""Lazy arrays whose memory somebody else has, or had first."""

import ctypes

import anabranch.numpy as np
import numpy
import pytest
from test_array_traps import RAMP, N, launches, ready, same


def at(address):
    return numpy.ctypeslib.as_array((ctypes.c_double * N).from_address(address))


def test_an_address_from_ctypes_is_a_loan_for_good():
    x = ready()
    raw = at(x.ctypes.data)
    doubled = x * 2
    x[1:-1] = x[:-2] + x[2:]
    assert raw[5] == 10
    raw[:] = 0
    same(doubled, RAMP * 2)


def test_an_address_from_the_interface_stays_valid():
    x = ready()
    address = x.__array_interface__["data"][0]
    x[1:-1] = x[:-2] + x[2:]
    x[:] = x[::-1]
    assert x[-6] == 10 and numpy.asarray(x).ctypes.data == address


def test_a_c_function_takes_a_lazy_array_through_ndpointer():
    memset = ctypes.CDLL(None)["memset"]
    memset.argtypes = [np.ctypeslib.ndpointer(np.float64), ctypes.c_int, ctypes.c_size_t]
    memset(x := ready() + 1, 0, 16)
    same(x[:3], numpy.array([0.0, 0, 3]))


def test_read_only_memory_cannot_be_made_writeable():
    frozen = ready()
    frozen.flags.writeable = False
    for x in np.frombuffer(bytes(16)), np.frombuffer(bytes(16))[1:], frozen[1:]:
        with pytest.raises(ValueError, match="WRITEABLE"):
            x.flags.writeable = True
    frozen.flags.writeable = True
    frozen[0] = 7
    assert frozen[0] == 7


def test_resizing_keeps_views_or_is_refused():
    x = np.zeros(6)
    view = x[:]
    x.resize(2, 3)
    x[0, 0] = 1
    assert view[0] == 1
    for array in x, view:
        with pytest.raises(ValueError, match="cannot resize"):
            array.resize(12)
    del view, array
    x.resize(8)
    same(x, numpy.eye(1, 8)[0])


def test_adopted_memory_is_not_passed_on_to_a_type_that_it_does_not_suit():
    odd = np.asarray(numpy.ones(8 * N + 1, "u1")[1:])
    sums = (odd[:N] + 1)[::-1].astype("f8").cumsum()
    del odd
    assert numpy.asarray(sums).flags.aligned and sums[-1] == 2 * N


def test_results_that_are_views_of_one_array_are_lazy():
    rows, columns = np.nonzero(ready().reshape(100, -1) > 9)
    before = launches()
    total = rows * 200 + columns
    assert launches() == before
    same(total, numpy.arange(10, N))
