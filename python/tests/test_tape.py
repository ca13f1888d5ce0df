"""Gradients on one rank. Those of collectives are in on_ranks.py."""

import gc
import weakref

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_allclose

ROW = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + b) * (1 - a) / (2 + b * b) - 3 / a,
        lambda a, b: np.exp(-a) * np.log(a) + np.tanh(b) + np.sqrt(a) + a**3 + np.square(b),
        lambda a, b: ROW * a - ROW / a + np.power(a, -1.5) + b**0,
        lambda a, b: a.T @ a @ b + b @ b + ROW @ a.T @ a,
        lambda a, b: np.sum(a, axis=0) * b + np.mean(a, -1, keepdims=True) * a.mean(axis=(0, 1)),
        lambda a, b: a.reshape(-1, 2)[[0, 0, 2], 1] * b[::-1],
    ],
)
def test_gradients_match_differences(function):
    def loss(*values):
        return (function(*values) ** 2).sum()

    values, tape = [np.arange(1.0, 7).reshape(3, 2).T / 4, ROW.copy()], ab.Tape(loss="shared")
    variables = [tape.watch(value) for value in values]
    found = loss(*variables)
    assert_allclose(float(found), loss(*values))
    for value, gradient in zip(values, tape.gradient(found, variables), strict=True):
        for index in np.ndindex(value.shape):
            value[index] += 1e-6
            above = loss(*values)
            value[index] -= 2e-6
            below = loss(*values)
            value[index] += 1e-6
            assert_allclose(gradient[index], (above - below) / 2e-6, rtol=1e-5, atol=1e-5)


def test_float32_stays_float32_and_values_outlive_their_tape():
    with ab.Tape("shared") as tape:
        x = tape.watch(ROW.astype(np.float32))
        y = x.relu() * ROW * 2
    value, gradient = y.value, tape.gradient(y.sum(), x)
    del tape, x, y
    assert value.dtype == gradient.dtype == np.float32
    assert (list(value), list(gradient)) == ([0.5, 0, 8], [1, 0, 4])
    assert gradient.flags.writeable and not value.flags.writeable


def test_an_operation_of_ones_own_is_freed_with_its_tape():
    def train():
        tape = ab.Tape("shared")
        x = tape.watch([3, 4])
        norm = tape.record([x], 5, lambda _, gradient: x.value * gradient / 5)
        assert_allclose(tape.gradient(norm, x), [0.6, 0.8])
        return weakref.ref(tape)

    alive = train()
    gc.collect()
    assert alive() is None


def test_mistakes_are_named():
    tape = ab.Tape("summed")
    x = tape.watch(np.ones(2, np.float32))
    for mistake, message in [
        (lambda: ab.Tape("mean"), '"shared" or "summed"'),
        (lambda: tape.watch(np.ones(2)), "works in float32"),
        (lambda: x * 1j, "real numbers"),
        (lambda: x + np.ma.array([1, 2]), "mask"),
        (lambda: x + np.ones(3), "do not broadcast"),
        (lambda: x + ab.Tape("summed").watch(1), "another tape"),
        (lambda: np.sin(x), "no gradient for `sin`"),
        (lambda: np.asarray(x), "lose a variable's gradient"),
        (lambda: tape.gradient(x, x), "must be one number"),
        (lambda: tape.gradient(x.sum(), np.ones(2)), "such as `watch` returns"),
        (lambda: tape.gradient(x.sum(), tape.constant(1)), "a constant has no gradient"),
        (lambda: ab.world().all_reduce(x, "max"), "max has none"),
        (lambda: tape.gradient(tape.record([x], 1, lambda *_: [1]), x), r"must have \[2\]"),
    ]:
        with pytest.raises(ab.ArgumentError, match=message) as raised:
            mistake()
        assert ".rs:" not in str(raised.value)
    with pytest.raises(ZeroDivisionError):
        tape.gradient(tape.record([x], 1, lambda *_: 1 / 0), x)


class Position:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


@pytest.mark.parametrize(
    ("given", "index", "change"),
    [
        (np.array([0]), lambda i: i, lambda i: i.fill(2)),
        (np.array(0), lambda i: (..., i), lambda i: i.fill(2)),
        (np.array([True, False, False]), lambda i: (None, i), lambda i: i.fill(True)),
        (np.array(1), slice, lambda i: i.fill(3)),
        ([[0]], lambda i: i, lambda i: i[0].append(2)),
        (bytearray(1), memoryview, lambda i: i.__setitem__(0, 2)),
        (Position(0), lambda i: i, lambda i: i.__init__(2)),
    ],
)
def test_an_index_that_changes_later_leaves_the_gradient_alone(given, index, change):
    tape = ab.Tape(loss="summed")
    v = tape.watch(np.ones(3))
    loss = v[index(given)].sum() + v[[]].sum()
    change(given)
    assert tape.gradient(loss, v).tolist() == [1, 0, 0]


def test_operands_and_options_that_change_later_leave_the_gradient_alone():
    tape, padding = ab.Tape(loss="summed"), [[1, 0], [0, 0]]
    x, w, factor = np.ones((1, 1, 2, 1), "f"), np.ones((1, 1, 2, 1), "f"), np.array(3, "f")
    v = tape.watch(x)
    loss = (ab.conv.forward(v, w, padding=padding) * factor).sum()
    x[...] = w[...] = factor[...] = 9
    padding[0].reverse()
    assert tape.gradient(loss, v).ravel().tolist() == [6, 3]
