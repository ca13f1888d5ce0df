import gc
import json
import random
import sys
import threading
import time
import traceback
import weakref

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@ab.kernel
def axpy(y, x, a):
    i = ab.global_id(0)
    y[i] += a * x[i]


@ab.kernel
def blur(new, old, top, left):
    i, j = ab.global_id(0), ab.global_id(1)
    total = 0
    for row in range(max(top + i - 1, 0), min(top + i + 2, old.shape[0])):
        for column in range(max(left + j - 1, 0), min(left + j + 2, old.shape[1])):
            total += old[row, column]
    new[i, j] = total


def mix(y, x, a):
    y += a * x


def fail(*_):
    raise KeyError("on purpose")


def test_random_programs_give_the_serial_result(device):
    chance, wanted = random.Random(4), np.arange(96).reshape(4, 24)
    found = wanted.copy()
    with ab.flow() as f:
        rows = [f.data(row) for row in found]
        for _ in range(150):
            (to, of), parts, a = (
                chance.sample(range(4), 2),
                chance.choice([1, 2, 3]),
                chance.randrange(9),
            )
            j, k, where = (
                chance.randrange(parts),
                chance.randrange(parts),
                chance.choice([device, None]),
            )
            y, x = rows[to].split(parts)[j], rows[of].split(parts)[k]
            mix(np.split(wanted[to], parts)[j], np.split(wanted[of], parts)[k], a)
            if chance.random() < 0.5:
                axpy.forall(y.shape).options(device=where)(y, x, a)
            else:
                f.task(mix, y.update(), x.read(), a)
    assert_array_equal(found, wanted)


def test_tiles_read_their_neighbours_through_halos():
    old, new = np.asfortranarray(np.arange(35).reshape(5, 7)), np.zeros((5, 7), int)
    with ab.flow() as f:
        halos, tiles = f.data(old).tiles((2, 3), halo=1), f.data(new).tiles((2, 3))
        assert (tiles.shape, tiles[2, -1].shape, tiles[1, 2].offset) == ((3, 3), (1, 1), (2, 6))
        assert (halos[0, 1].shape, halos[0, 1].halo) == ((3, 5), ((0, 1), (1, 1)))
        assert [part.shape[1] for part in f.data(new).split(3, axis=-1)] == [3, 2, 2]
        f.task(np.ndarray.fill, f.data(old).split(5)[2].write(), 100)
        for tile, halo in zip(tiles, halos, strict=True):
            blur.forall(tile.shape).options(device="interpreter")(tile.write(), halo, *halo.halo[0])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(old, 1), (3, 3))
    assert_array_equal(new, windows.sum(axis=(2, 3)))
    assert (old[2] == 100).all()


def test_every_access_mode():
    def spread(parts, out, spare):
        spare[:] = parts[0] + parts[1]
        out += spare

    x, log, total, most = np.arange(8), [], np.ones(2, int), np.array(-9.0)
    with ab.flow() as f:
        parts = f.data(x).split(4)
        for part in parts:
            axpy.forall(2)(f.data(total).reduce("add"), part, 10)
            f.task(lambda m, p: m.fill(-p[1]), f.data(most).reduce("max"), part.read())
            f.task(lambda log, p: log.append(p[0]), f.data(log).commute(), part.read())
        f.task(spread, [p.read() for p in parts], f.data(total), parts[0].scratch())
        assert_array_equal(f.read(f.data(total)), [123, 165])
        f.update(parts[3])[:] = 1
        axpy.forall(2)(parts[3], parts[3], 2)
    assert (sorted(log), most, list(x[6:])) == ([0, 2, 4, 6], -1, [3, 3])


def test_a_failure_has_its_traceback_and_skips_only_its_readers():
    x, y, z = np.zeros((3, 2))
    with (
        pytest.raises(
            ab.TaskError, match=r'test_flows.py:\d+: task "fail" failed: KeyError'
        ) as raised,
        ab.flow() as f,
    ):
        f.task(fail, f.data(x).update())
        f.task(np.copyto, f.data(y).write(), f.data(x).read())
        f.task(np.ndarray.fill, f.data(y).update(), 1)
        f.task(np.ndarray.fill, f.data(z).update(), 1)
    assert traceback.extract_tb(raised.value.__cause__.__traceback__)[-1].name == "fail"
    assert (y[0], z[0]) == (0, 1)
    with ab.flow() as f:
        with pytest.raises(ab.KernelError, match=r"out of bounds.*\n.*y\[i\] \+="):
            axpy.forall(3)(f.data(x), f.data(z), 1.0).wait()
        with pytest.raises(ab.TaskError, match="read-only"):
            f.task(np.ndarray.fill, f.data(z).read(), 0).wait()


def test_errors_and_traces_name_the_line_that_submitted(tmp_path):
    def here():
        return f"{__file__}:{sys._getframe(1).f_lineno}"

    with ab.flow(trace=tmp_path / "trace.json") as f:
        x, total = f.data(np.ones(2)), f.empty(2)
        lines = {"axpy": (axpy.forall(2)(x, x, 1), here())[1]}
        lines["reduce"] = lines["mix"] = (f.task(mix, total.reduce(), x.read(), 3), here())[1]
        assert_array_equal(f.read(total), [6, 6])
        task, lines["fail"] = f.task(fail), here()
        with pytest.raises(ab.TaskError) as raised:
            task.wait()
    assert str(raised.value).startswith(lines["fail"] + ": task")
    trace = (tmp_path / "trace.json").read_text()
    tasks = [event for event in json.loads(trace)["traceEvents"] if event["name"] in lines]
    assert {task["name"]: task["args"]["at"] for task in tasks} == lines
    assert ".rs:" not in trace


def test_the_programs_own_exception_still_waits():
    done = []
    with pytest.raises(ZeroDivisionError), ab.flow() as f:
        f.task(lambda: (time.sleep(0.02), done.append(1)))
        f.task(fail)
        raise ZeroDivisionError
    assert done


def test_mistakes_are_named():
    x = np.zeros(4)
    with ab.flow() as other:
        foreign = other.data(np.zeros(4))
    with ab.flow() as f:
        whole, launch = f.data(x, "x"), axpy.forall(2)
        first, second = whole.split(2)
        for mistake, message in [
            (lambda: f.data(x[1:]), r"overlaps <Handle of x: float64\[0:4\]>"),
            (lambda: f.data(np.zeros(1, "U1")), "dtype <U1"),
            (lambda: f.data(np.frombuffer(bytes(8))).update(), "read-only"),
            (lambda: whole.split(2, halo=1)[0].write(), "read-only"),
            (lambda: whole.split(0), "from 1 up, not 0"),
            (lambda: whole.split(2, axis=1), "cannot cut axis 1"),
            (lambda: whole.split(2, axis=0.5), "an axis is an integer"),
            (lambda: f.read(x), "expected a handle"),
            (lambda: f.wait([]), "expected one task"),
            (lambda: whole.reduce("and"), "no reduction 'and'"),
            (lambda: f.task(print, foreign.read()), "another flow"),
            (lambda: f.task(print, tag=-1), "a tag is an integer"),
            (lambda: f.task(print, urgency=1), "no option 'urgency'"),
            (lambda: other.task(print), "has ended"),
            (lambda: launch(first.read(), second, 1), "`y` is read-only"),
            (lambda: launch(first, np.ones(2), 1), "an array among handles"),
            (lambda: launch(first, second, f.data("text")), "not of an array of numbers"),
            (lambda: f.task(f.wait).wait(), "a task cannot submit or wait"),
            (lambda: f.task(print, f.empty(2).read()).wait(), r"test_flows.py:\d+.*never written"),
            (lambda: f.wait_tag(5), "tag 5"),
            (lambda: launch(first, whole, 1).wait(), "overlaps"),
        ]:
            with pytest.raises(ab.Error, match=message) as raised:
                mistake()
            assert ".rs:" not in str(raised.value)


def test_options_order_tasks_and_callbacks():
    log = []

    def again(f):
        log.append("then")
        f.task(log.append, "tagged", tag=2)

    with ab.flow(threads=1) as f:
        f.tag_after(3, [1, 2])
        f.task(log.append, "last", tag=3, then=lambda f: log.append("end"))
        low = f.task(log.append, "low", priority=-1, then=again)
        f.task(log.append, "high", priority=1)
        f.task(log.append, "after", after=low, priority=9, on_done=log.append)
        threading.Timer(0.01, f.notifier(1).notify).start()
        f.read(f.data(0))
        low.wait()
        f.wait_tag(3)
    assert log[:2] == ["high", "low"] and log[-2:] == ["last", "end"]
    assert log.index("then") < log.index("tagged") and log[log.index("after") + 1] is None


def test_a_long_flow_stays_in_its_window_and_keeps_its_arrays_only_meanwhile():
    count, lead = [0], 0

    def step(count):
        count[0] += 1

    gc.disable()
    try:
        with ab.flow() as f:
            array = np.ones(3)
            handle, alive = f.data(array), weakref.ref(array)
            for submitted in range(10_000):
                f.task(step, f.data(count).update())
                lead = max(lead, submitted - count[0])
            f.task(lambda count, array: count.append(array.sum()), f.data(count), handle)
            del array, handle
    finally:
        gc.enable()
    assert count == [10_000, 3] and lead < 4200
    assert alive() is None


@pytest.mark.parametrize("options", [{}, {"priority": 1}])
def test_lists_arrive_alike_with_and_without_options(options):
    found, endless, x = [], [], np.arange(2)
    endless.append(endless)
    with ab.flow() as f:
        f.task(found.append, endless, **options).wait()
        f.task(found.append, [(f.data(x).read(), 7)], **options)
    [(view, number)] = found[1]
    assert found[0] is endless and (list(view), number) == ([0, 1], 7)


def test_functions_run_in_parallel():
    meeting = threading.Barrier(2, timeout=20)
    with ab.flow() as f:
        f.task(meeting.wait)
        f.task(meeting.wait)


def test_a_codelet_learns_its_faster_variant_and_traces_it(tmp_path):
    def slow(y, x, a):
        time.sleep(0.003)
        mix(y, x, a)

    codelet, y, x = ab.Codelet("mix", slow, axpy), np.zeros(4), np.ones(4)
    codelet.variant(name="nothing", when=lambda y, x, a: a == 0, cost=lambda *_: 0)(lambda *_: None)
    with ab.flow(trace=tmp_path / "trace.json", cache=tmp_path) as f:
        for a in [1.0] * 40 + [0.0]:
            f.call(codelet, f.data(y).update(), f.data(x).read(), a).wait()
        with pytest.raises(ab.TaskError, match="no variant"):
            f.call(ab.Codelet("none")).wait()
    assert_array_equal(y, [40] * 4)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    variants = [event["args"]["variant"] for event in events if event["name"] == "mix"]
    assert variants.count("axpy") >= 30 and "slow" in variants and variants[-1] == "nothing"


def test_a_device_array_stays_on_its_device(opencl, tmp_path):
    ab.configure(devices="cpu,opencl", trace=tmp_path / "trace.json")
    y, x = ab.to_device(np.zeros(24, int), opencl), ab.to_device(np.arange(24), opencl)
    for _ in range(5):
        axpy.forall(y.shape)(y, x, 2)
    with ab.flow() as f:
        axpy.forall(y.shape).options(device=opencl)(f.data(y), f.data(x), 1)
        with pytest.raises(ab.Error, match="has not ended"):
            y.copy_to_host()
    assert_array_equal(y, 11 * np.arange(24))
    ab.configure()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(e["args"]["bytes"] for e in events if e.get("cat") == "transfer") == 2 * 24 * 8
