"""Flows with very many parts, views and values take time and memory in proportion."""

import random
import time
import weakref

import anabranch as ab
import numpy as np
import pytest
from anabranch import _registry
from numpy.lib.stride_tricks import sliding_window_view

STENCILS = {
    "line": "shape, cut = 4 * n, lambda x, halo: x.split(n, halo=halo)",
    "grid": "shape, cut = (200, 200), lambda x, halo: x.tiles(2, halo=halo)",
    "whole": "shape, cut = n, lambda x, halo: [x] * n if halo else x.split(n)",
}


@pytest.mark.parametrize("stencil", STENCILS)
def test_a_stencil_takes_memory_in_proportion_to_its_parts(run, stencil):
    printed = run(f"""
        import resource
        n = 10_000
        {STENCILS[stencil]}
        def step(y, x):
            y[...] = x.flat[0] + 1
        before = resource.getrusage(0).ru_maxrss
        with ab.flow() as f:
            a, b = f.data(np.zeros(shape)), f.data(np.zeros(shape))
            for x, y in (a, b), (b, a):
                # The first task waits for a tag, and the others for it, until the step is complete.
                f.task(len, x.update(), after=1)
                for part, around in zip(cut(y, 0), cut(x, 1)):
                    f.task(step, part.write(), around.read())
            f.task(int, tag=1)
            assert (f.read(a) == 2).all()
        print(resource.getrusage(0).ru_maxrss - before)
    """)
    assert int(printed) < 200_000


def tiles(a):
    return [a[i : i + 2, j : j + 2] for i in range(0, 40, 2) for j in range(0, 40, 2)]


VIEWS = {
    "columns": lambda: np.zeros((4, 400)).T,
    "reversed columns": lambda: np.zeros((4, 400))[::-1, ::-1].T,
    "rows": lambda: np.zeros((400, 4)),
    "Fortran rows": lambda: np.zeros((400, 4), order="F"),
    "interleaved": lambda: [a[i::400] for a in [np.zeros(1999)] for i in range(400)],
    "tiles": lambda: tiles(np.zeros((40, 40))),
    "pencils": lambda: [a[i, :, j] for a in [np.zeros((20, 3, 20))] for i, j in np.ndindex(20, 20)],
    "planes": lambda: np.zeros((3, 3, 400)).transpose(2, 0, 1),
    "diagonals": lambda: [a.ravel()[i::401][:5] for a in [np.zeros((9, 400))] for i in range(400)],
    "triangles": lambda: [
        view
        for a in [np.zeros((200, 200))]
        for i in range(199)
        for view in (a[i, i:], a[i + 1 :, i])
    ],
    "windows": lambda: sliding_window_view(np.zeros(500), 100),
    "arrays": lambda: [np.zeros(2) for _ in range(400)],
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_is_not_compared_with_all_the_others(monkeypatch, kind):
    views, comparisons = list(VIEWS[kind]()), []
    monkeypatch.setattr(_registry, "overlap", lambda *pair: comparisons.append(pair))
    with ab.flow() as f:
        handles = [f.data(view) for view in views]
        assert [f.data(view[...]) for view in views] == handles
    assert len(set(handles)) == len(views) >= len(comparisons)


def test_a_view_is_refused_just_when_it_overlaps():
    rng, refused = random.Random(1), 0

    def view_of(memory):
        array = memory.view(rng.choice(["u1", "u2", "f8"]))
        array = array.reshape(rng.choice([(-1,), (12, -1), (-1, 15), (4, 6, -1)]))
        starts = [rng.randrange(length) for length in array.shape]
        steps = [rng.choice([1, 1, 2, 3, 7]) for _ in starts]
        ends = [
            start + step * rng.choice([1, 2, 3, 9])
            for start, step in zip(starts, steps, strict=True)
        ]
        view = array[tuple(map(slice, starts, ends, steps))][:: rng.choice([1, -1])].T
        view.flags.writeable = rng.random() < 0.7
        return view

    for _ in range(60):
        memory, given = np.zeros(360), {}
        with ab.flow() as f:
            for view in (view_of(memory) for _ in range(60)):
                conflicts = any(
                    (view.flags.writeable or other.flags.writeable)
                    and np.shares_memory(view, other)
                    for other in given.values()
                )
                try:
                    handle = f.data(view)
                except ab.ArgumentError:
                    assert conflicts
                    refused += 1
                    continue
                assert handle in given or not conflicts
                given[handle] = view
                if rng.random() < 0.2:
                    f.release(handle := rng.choice(list(given)))
                    del given[handle]
    assert 500 < refused < 3000


class Chunk:
    """It stands for 256 MiB, a quarter of the window."""

    def __init__(self, **facts):
        self.__dict__.update(facts)


class Measured(Chunk):
    def __sizeof__(self):
        return 2**28


@pytest.mark.parametrize(
    ("make", "stated"),
    [
        (Chunk, 2**28),
        (lambda: Chunk(nbytes=2**28), None),
        (Measured, None),
        (lambda: np.broadcast_to(np.zeros(1), 2**25), None),
    ],
)
def test_released_values_count_against_the_window(make, stated):
    chunks, most = [], 0
    with ab.flow() as f:
        sink = f.data([])
        for _ in range(40):
            chunks.append(weakref.ref(chunk := make()))
            handle = f.data(chunk, nbytes=stated)
            f.task(lambda _, sink: sink.append(time.sleep(0.002)), handle.read(), sink)
            f.release(handle)
            most = max(most, sum(alive() is not None for alive in chunks))
        assert len(f.read(sink)) == 40
    assert most <= 8


def test_data_that_is_given_again_follows_its_earlier_tasks():
    def append(items, item):
        time.sleep(0.01 * (3 - item))
        items.append(item)

    def shift(x, digit):
        before = x.copy()
        time.sleep(0.01 * (3 - digit))
        x[:] = 10 * before + digit

    items, x = [], np.zeros(4)
    with ab.flow(threads=4) as f:
        for step in 1, 2, 3:
            for function, value in (append, items), (shift, x[step:]):
                f.task(function, handle := f.data(value), step)
                f.release(handle)
    assert (items, list(x)) == ([1, 2, 3], [0, 1, 12, 123])


def test_a_released_array_comes_back_from_its_device(device):
    @ab.kernel
    def increment(x):
        x[ab.global_id(0)] += 1

    x = np.zeros(8, "f")
    with ab.flow() as f:
        for _ in range(3):
            increment.forall(8).options(device=device)(handle := f.data(x))
            f.release(handle)
    assert (x == 3).all()


def test_mistakes_with_released_data():
    with ab.flow() as f:
        x = f.data(array := np.zeros(4))
        with pytest.raises(ab.ArgumentError, match="a number of bytes"):
            f.data([], nbytes=-1)
        with pytest.raises(ab.ArgumentError, match="is a part"):
            f.release(x.split(2)[0])
        f.task(len, x, after=1)
        f.release(x)
        with pytest.raises(ab.ArgumentError, match="was released"):
            f.release(x)
        with pytest.raises(ab.ArgumentError, match="wait for a tag"):
            f.data(array)
        f.task(int, tag=1)
        assert f.data(array) is not x


def test_parts_that_memory_cannot_hold_are_an_error(run):
    printed = run("""
        import resource
        with ab.flow() as f:
            x = f.data(np.zeros((1000, 1000), "u1"))
            f.task(len, x).wait()
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + 300 * 2**20,) * 2)
            for cut in (
                lambda: x.tiles(1),
                lambda: x.tiles(2, halo=1),
                lambda: x.split(10**6),
                lambda: f.empty(10**9),
            ):
                try:
                    cut()
                except (ab.Error, MemoryError):
                    print("refused")
            print(len(x.split(10)))
    """)
    assert printed.split() == ["refused"] * 4 + ["10"]
