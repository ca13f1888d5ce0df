"""What Python has from the core: options, scopes, reductions and nested flows."""

import contextlib
import copy
import gc
import json
import pickle
import threading
import weakref

import anabranch as ab
import numpy as np
import pytest
from numpy.testing import assert_array_equal

UFUNCS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


@ab.kernel
def add(y, x):
    i = ab.global_id(0)
    y[i] += x[i]


def add_all(y, x):
    y += x


def fail(*_):
    raise KeyError("on purpose")


def events(path, name):
    return [e for e in json.loads(path.read_text())["traceEvents"] if e["name"] == name]


@pytest.mark.parametrize("dtype", list("?bhiqBHIQefdFD"))
def test_each_reduction_is_numpys(dtype):
    parts = np.random.default_rng(1).integers(-3, 4, (4, 3, 5)).astype(dtype)
    kind = parts.dtype.kind
    for op, ufunc in UFUNCS.items():
        total = parts[0].copy(order="F")[::-1]
        wanted = ufunc.reduce([total, *parts[1:]], dtype=dtype) if _has(kind, op) else None
        with ab.flow() as f:
            if wanted is None:
                with pytest.raises(ab.ArgumentError, match=f"has no reduction '{op}'"):
                    f.data(total).reduce(op)
                continue
            for part in parts[1:]:
                f.task(lambda out, p, u: u(out, p, out=out), f.data(total).reduce(op), part, ufunc)
            f.task(lambda untouched: None, f.data(total).reduce(op))
        assert_array_equal(total, wanted, strict=True)


def _has(kind, op):
    return kind in {"add": "biufc", "mul": "biufc", "min": "biuf", "max": "biuf"}.get(op, "biu")


def test_a_task_may_read_and_reduce_one_array_twice(device):
    total = np.array([1, 2])
    with ab.flow() as f:
        h = f.data(total)
        f.task(lambda a, b, old: (a.fill(old[0]), b.fill(10)), h.reduce(), h.reduce(), h.read())
        add.forall(2).options(device=device)(h.reduce(), h.read())
    assert_array_equal(total, [24, 26])


def test_merges_go_first_and_need_no_interpreter(tmp_path):
    with ab.flow(trace=tmp_path / "trace.json") as f:
        f.task(np.ndarray.fill, f.data(np.zeros(2)).reduce(), 1)
    [merge] = events(tmp_path / "trace.json", "reduce")
    assert merge["args"]["priority"] == 2**31 - 1


def test_private_arrays_reach_lists_and_outlive_their_task():
    kept, total = [], np.zeros(3)
    with ab.flow(threads=1) as f:
        h = f.data(total)
        for number in range(3):
            given = [h.scratch(), (h.reduce(), number)]

            def keep(given):
                spare, (part, number) = given
                spare[:] = part[:] = number
                kept.append(spare)

            f.task(keep, given)
            given.clear()
    assert_array_equal(kept, np.repeat([[0], [1], [2]], 3, axis=1))
    assert_array_equal(total, [3, 3, 3])


def test_a_reduction_fails_with_its_task_or_its_handle():
    with ab.flow() as f:
        total, gone = f.data(np.zeros(2)), f.empty(2)
        f.task(fail, total.reduce())
        with pytest.raises(ab.TaskError, match="on purpose"):
            f.read(total)
        f.release(gone)
        with pytest.raises(ab.ArgumentError, match="released"):
            f.task(print, gone.reduce())
        with pytest.raises(ab.ArgumentError, match="released"):
            add.forall(2)(gone, f.data(np.ones(2)))


def test_any_byte_but_zero_is_true_in_a_reduction():
    for op in "or", "and":
        total = np.array([2, 2, 0, 255], "u1").view(bool)
        with ab.flow() as f:
            f.task(lambda untouched: None, f.data(total).reduce(op))
        assert list(total) == [True, True, False, True]


def test_scratch_may_be_like_a_read_only_array_and_starts_as_zeros():
    found = []
    with ab.flow(threads=1) as f:
        like = f.data(np.frombuffer(bytes(16)))
        for _ in range(3):
            f.task(lambda spare: (found.append(spare.sum()), spare.fill(1)), like.scratch())
    assert found == [0, 0, 0]


def test_a_running_task_finishes_its_launch_in_a_cancelled_flow():
    def work(f, y):
        f.cancel()
        for _ in range(3):
            add.forall(y.shape)(y, np.ones_like(y))

    y = np.zeros(4_000_000, "f4")
    with contextlib.suppress(ab.Error), ab.flow() as f:
        f.task(work, f, y)
    assert (y == 3).all()


def test_on_done_follows_a_device_at_once_with_one_thread(opencl):
    done = threading.Event()
    with ab.flow(threads=1) as f:
        launch = add.forall(2).options(device=opencl, on_done=lambda _: done.set())
        launch(f.data(np.zeros(2)), f.data(np.ones(2)))
        assert done.wait(60)


def test_a_scope_waits_for_its_own_tasks_and_callbacks():
    log, gate = [], threading.Event()
    with ab.flow(threads=3) as f:
        f.task(log.append, "outer", after=7, then=lambda f: log.append("outer's callback"))
        notifier = f.notifier(7)
        with f.scope():
            f.task(log.append, "inner", then=lambda f: f.task(log.append, "added"))
        assert log == ["inner", "added"]
        with pytest.raises(ab.TaskError, match="on purpose"), f.scope():
            f.task(fail)
        with pytest.raises(ZeroDivisionError), f.scope():
            f.task(gate.set, then=lambda f: log.append("dropped"))
            raise ZeroDivisionError
        assert gate.is_set()
        notifier.notify()
    assert log[2:] == ["outer", "outer's callback"]


def test_synchronous_waits_and_leaves_the_failure_to_a_wait():
    x = np.zeros(2)
    with ab.flow() as f:
        y, ones = f.data(x), f.data(np.ones(2))
        f.task(add_all, y, ones.read(), synchronous=True)
        assert x[0] == 1
        add.forall(2).options(synchronous=True)(y, ones)
        assert x[0] == 2
        task = f.task(fail, synchronous=True)
        with pytest.raises(ab.TaskError):
            task.wait()


@pytest.mark.parametrize(("in_order", "wanted"), [(True, [1, 2]), (False, [2, 1])])
def test_without_sequential_consistency_tasks_change_places(in_order, wanted):
    log = []
    with ab.flow(threads=1) as f:
        options = {"sequential_consistency": in_order}
        f.task(list.append, f.data(log), 1, after=5, **options)
        f.task(list.append, f.data(log), 2, **options)
        f.task(print, tag=5, priority=-1)
    assert log == wanted


def test_kinds_colors_labels_and_models(opencl, tmp_path):
    codelet, y = ab.Codelet("both", add_all, add), np.zeros(4)
    with ab.flow(trace=tmp_path / "trace.json", cache=tmp_path) as f:
        given = f.data(y), f.data(np.ones(4)).read()
        for _ in range(3):
            f.call(codelet, *given, on_kinds="opencl", color=0x00FF80, tag_only=9)
        f.task(add_all, *given, model="sums", on_kinds=["cpu", "cuda"])
        add.forall(4).options(model="sums", on_kinds=("cpu",))(*given)
        with pytest.raises(ab.TaskError, match="may run only on"):
            f.task(print, on_kinds="opencl").wait()
        with pytest.raises(ab.Error, match="tag 9"):
            f.wait_tag(9)
    assert_array_equal(y, [5] * 4)
    calls = [event["args"] for event in events(tmp_path / "trace.json", "both")]
    assert [(a["variant"], a["color"], a["tag"]) for a in calls] == [("add", "#00ff80", "9")] * 3
    [model] = [json.loads(path.read_text()) for path in tmp_path.rglob("sums*")]
    assert {m["variant"] for m in model["models"]} == {"function<f64>", "kernel<f64>"}


def test_wrong_options_are_named():
    with ab.flow() as f:
        endless = [f.data(0).read()]
        endless.append(endless)
        for options, message in [
            ({"color": "red"}, "a color is an integer from 0 to 16777215"),
            ({"tag_only": -1}, "a tag is an integer"),
            ({"on_kinds": "gpu"}, "`on_kinds` is some of 'cpu'"),
            ({"model": 3}, "`model` is a name, not 3"),
            ({"synchronous": "no"}, "`synchronous` is True or False"),
            ({"then": 1}, "`then` is a function"),
            ({"priority": 2**31}, "a priority is an integer"),
        ]:
            with pytest.raises(ab.ArgumentError, match=message):
                f.task(print, **options)
            with pytest.raises(ab.ArgumentError, match=message):
                add.forall(1).options(**options)(f.empty(1), f.empty(1))
        with pytest.raises(ab.ArgumentError, match="holds itself"):
            f.task(print, endless)


def test_a_codelet_can_be_copied_and_pickled():
    codelet, y = ab.Codelet("both", add_all, add), np.zeros(2)
    with ab.flow() as f:
        for twin in copy.deepcopy(codelet), pickle.loads(pickle.dumps(codelet)):
            f.call(twin, f.data(y), f.data(np.ones(2)))
    assert_array_equal(y, [2, 2])


def test_a_forgotten_flow_with_a_callback_is_collected():
    f = ab.flow()
    f.task(int, then=lambda _, own=f: None)
    alive = weakref.ref(f)
    del f
    with pytest.warns(RuntimeWarning, match="never closed"):
        gc.collect()
    assert alive() is None


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_flows_nest(threads):
    def sort(keys):
        if len(keys) <= 50:
            return keys.sort()
        keys.partition(len(keys) // 2)
        with ab.flow() as f:
            for half in np.split(keys, [len(keys) // 2]):
                f.task(sort, f.data(half))

    def libraries(out):
        add.forall(2)(out, ab.linalg.solve(2 * np.eye(2), np.ones(2)))
        on_device = ab.to_device(out)
        add.forall(2)(on_device, np.ones(2))
        out[:] = on_device.copy_to_host()

    ab.configure(threads=threads)
    keys, out = np.random.default_rng(2).permutation(3000), np.zeros(2)
    try:
        with ab.flow() as f:
            f.task(sort, f.data(keys))
            f.task(libraries, f.data(out))
    finally:
        ab.configure()
    assert_array_equal(keys, np.arange(3000))
    assert_array_equal(out, [1.5, 1.5])


def test_a_deep_failure_keeps_the_outermost_task_and_the_innermost_cause():
    def descend(depth):
        with ab.flow() as f:
            f.task(descend, depth - 1) if depth else f.task(fail)

    with pytest.raises(ab.TaskError, match="on purpose") as raised:
        descend(30)
    assert str(raised.value).count("failed") == 2
    assert "on purpose" in str(cause := raised.value.__cause__.__cause__)
    assert not isinstance(cause, ab.Error)


def test_a_cancelled_nest_fails_as_a_flat_flow_does():
    def nested():
        with ab.flow() as inner:
            inner.task(f.cancel).wait()
            inner.task(print)

    with pytest.raises(ab.Error, match=r"^the flow was cancelled") as raised, ab.flow() as f:
        f.task(nested)
    assert type(raised.value) is ab.Error


def test_a_nested_flow_has_the_outer_settings_and_has_to_end():
    def nested(threads):
        with ab.flow() as inner, ab.flow(threads=2) as own:
            threads += inner.threads, own.threads

    with ab.flow(threads=5) as f:
        f.task(nested, threads := []).wait()
        with pytest.raises(ab.TaskError, match="left a flow open"):
            f.task(ab.flow).wait()
    assert threads == [5, 2]


def test_a_nested_flow_fails_its_task_and_keeps_to_itself():
    def nested(work):
        with ab.flow() as inner:
            work(inner)

    with ab.flow() as f:
        handle = f.data(np.zeros(1))
        for work, message in [
            (lambda inner: inner.task(fail), 'task "nested" failed.*task "fail" failed'),
            (lambda inner: inner.task(f.wait), "in a flow that it did not open"),
            (lambda inner: inner.task(inner.wait), "in a flow that it did not open"),
            (lambda inner: inner.task(print, handle), "belongs to another flow"),
        ]:
            with pytest.raises(ab.TaskError, match=message):
                f.task(nested, work).wait()
