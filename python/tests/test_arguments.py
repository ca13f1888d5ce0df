"""Arguments that are not one number or one array of numbers, and those that a launch adds."""

import collections
import enum

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal

Model = collections.namedtuple("Model", "weights bias")
Mode = enum.Enum("Mode", "add subtract")
INNER = np.dtype([("p", "i2"), ("q", "f4", 2)])
FIELDS = [("tag", "u1"), ("x", "f8"), ("v", "f4", (2, 3)), ("in", INNER), ("z", "c8"), ("s", "U2")]
RECORDS = np.array([(1.5, 2), (3.5, 4)], [("x", "f8"), ("n", "i4")])


def once(function, *arguments, **keywords):
    ab.kernel(function).forall(1).options(device="interpreter")(*arguments, **keywords)


def test_tuples_none_strings_and_functions():
    def apply(out, model, pair, f=None, mode=Mode.add, *rest, how="plain"):
        (x, (k, _)), y = pair, model.weights[1] + model[1]
        y = y * x[k] if f is None else f(y)
        out[0] = y + len(rest) if mode is Mode.add else -y
        if how != "plain":
            x[:] = rest[0]

    kernel, halve = (
        ab.kernel(apply).forall(1).options(device="interpreter"),
        ab.device(lambda y: y / 2),
    )
    for extra, keywords in [
        ((), {}),
        ((halve,), {}),
        ((np.sqrt, Mode.subtract), {}),
        ((None, Mode.add, 4, 5), {"how": "other"}),
        ((), {"f": np.float32}),
    ]:
        found, wanted = np.zeros((2, 3))
        for function, out in (kernel, found), (apply, wanted):
            out[1:] = 2, 3
            function(out[:1], Model(np.arange(3.0), 8), (out[1:], (1, None)), *extra, **keywords)
        assert_array_equal(found, wanted)
    with pytest.raises(ab.ArgumentError, match=r"`pair\[0\]` is of type `list`"):
        kernel(found, Model(found, 1), ([1], (0, 0)))
    with pytest.raises(ab.ArgumentError, match=r"`out` is written, but overlaps `model\[0\]`"):
        kernel(found[1:], Model(found, 1), (wanted, (0, 0)))


def test_tuples_of_handles_make_a_task():
    @ab.kernel
    def add(pair, factors):
        pair[0][ab.global_id(0)] += pair[1][ab.global_id(0)] * factors[1]

    x, y = np.ones(3), np.arange(3.0)
    with ab.flow() as f:
        add.forall(3)((f.data(x), f.data(y)), (0, 2)).wait()
    assert_array_equal(x, [1, 3, 5])


def change(a, one):
    i = 1
    a[i].x = a[0]["x"] + one.tag
    a["z"][i] += a.x[2] * 1j
    r = a[i + 1]
    r.v[1] = r.v[0] * one["in"].q[1]
    r["in"].p += 1
    a[0] = a[2]
    a[3:] = one
    a[3]["in"] = 3, (4, 5)
    one.x = len(a) + a[1:].size + r[1]


@pytest.mark.parametrize("align", [True, False])
def test_records_are_changed_in_place(align, device):
    found = np.zeros(6, np.dtype(FIELDS, align=align)).view(np.recarray)
    found.tag, found.x, found.s = range(6), np.arange(6) / 2, list("abcdef")
    found.v, found["in"]["q"] = np.arange(36).reshape(6, 2, 3), 2
    wanted = found.copy()
    ab.kernel(change).forall(1).options(device=device)(found[:5], found[5])
    change(wanted[:5], wanted[5])
    assert_array_equal(found, wanted)


def test_local_shared_and_global_records():
    def copy(out):
        i, kind = ab.local_id(0), RECORDS.dtype
        own, shared = ab.local_array(1, kind), ab.shared_array((2, 1), kind)
        dynamic = ab.shared_array(0, PADDED)
        own[0] = RECORDS[i]
        own[0].n += RECORDS[0].n
        shared[i] = own
        dynamic[i] = shared[i, 0]
        ab.barrier()
        out[i] = dynamic[1 - i]

    PADDED = np.dtype([("x", "f8"), ("n", "i4")], align=True)
    out = np.zeros_like(RECORDS)
    ab.kernel(copy)[1, 2].options(shared_bytes=32, device="checker")(out)
    assert out.tolist() == [(3.5, 6), (1.5, 4)]
    with pytest.raises(ab.CompileError, match="its fields are x, n"):
        once(lambda a: print(a[0].y), out)


def test_an_array_with_no_axes_is_a_number_unless_it_is_indexed():
    def rebinds(out, s):
        s += 1
        out[0] = s

    def stores(out, s):
        s[()] += 1
        s *= 2
        out[0] = s + ab.atomic.add(s, (), 1)

    out, s = np.zeros(1), np.array(3.0)
    once(rebinds, out, s)
    assert (out[0], s) == (4, 3)
    once(stores, out, s)
    assert (out[0], s) == (16, 9)


def test_a_handle_with_no_axes(device):
    @ab.kernel
    def add(total, x):
        total += x[-1]

    @ab.kernel
    def divide(x, total):
        x[ab.global_id(0)] /= total

    x, total = np.arange(4.0), np.array(1.0)
    with ab.flow() as f:
        add.forall(1).options(device=device)(f.data(total), f.data(x))
        divide.forall(4).options(device=device)(f.data(x), f.data(total))
    assert_array_equal(x, np.arange(4) / 4)


def test_a_large_global_array_is_read_at_each_launch(device):
    table, empty = np.arange(5000), np.zeros((0, 2))

    @ab.device
    def look_up(i):
        return table[i * 1000] + len(empty)

    @ab.kernel
    def gather(out, twin):
        out[ab.global_id(0)] = look_up(ab.global_id(0)) + twin[0] * 0

    out = np.zeros(4)
    for table in np.arange(5000), np.arange(4000.0) / 2:
        gather.forall(4).options(device=device)(out, out[:1].copy())
        assert_array_equal(out, table[:4000:1000])
    table[1000] = -1
    with ab.flow() as f:
        gather.forall(4)(f.data(out), f.data(np.zeros(1)))
    assert out[1] == -1

    def store(i):
        table[i] = 1

    with pytest.raises(ab.ArgumentError, match="`a global array` is read-only"):
        once(store, 0)


def test_dynamic_shared_memory_has_the_launchs_size(device):
    @ab.kernel
    def turn(out):
        i, words, floats = ab.local_id(0), ab.shared_array(0, np.uint32), ab.shared_array(0, "f4")
        floats[i] = i
        ab.barrier()
        out[i] = words[: ab.local_size(0)][::-1][i].view(np.float32) + len(words)

    out = np.zeros(4)
    for size in 16, 43:
        turn[1, 4].options(shared_bytes=size).options(device=device)(out)
        assert_array_equal(out, np.arange(4)[::-1] + size // 4)
    with pytest.raises(ab.KernelError, match="out of bounds"):
        turn[1, 4].options(shared_bytes=12, device=device)(out)
    with pytest.raises(ab.ArgumentError, match="from 0 up, not -1"):
        turn[1, 4].options(shared_bytes=-1)


def test_a_launch_shows_its_code_and_does_not_run():
    @ab.kernel
    def fill(pair, value=1):
        pair[1][ab.global_id(0)] = value

    x = np.zeros(4)
    within, beyond = (fill.forall(n).compile("cpu", (0, x), value=2) for n in (4, 5))
    assert within.entry_name in within.source and within.assembly and within.binary
    # Only the second needs a check.
    assert len(within.source) < len(beyond.source)
    assert not x.any()
    with pytest.raises(ab.Error, match="nowhere"):
        fill.forall(4).compile("nowhere", (0, x))
