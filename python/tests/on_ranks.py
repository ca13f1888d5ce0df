"""Checks that every rank of a communicator makes, for any number of ranks. See test_ranks.py."""

import copy
import functools
import threading
import time

import anabranch as ab
import anabranch.numpy as lazy
import numpy as np
import pytest
from numpy.testing import assert_allclose

RECORD = np.dtype([("when", "M8[s]"), ("name", "U2"), ("at", "f4", 2)], align=True)
DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", ">f8", "g", "c8", "c16", "U3", "S2", "m8[h]"]
OPERATORS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def same(found, wanted):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), (found, wanted)
    assert np.ma.isMA(found) == np.ma.isMA(wanted), (found, wanted)
    if np.ma.isMA(wanted):
        same(np.ma.getmaskarray(found), np.ma.getmaskarray(wanted))
        found, wanted = found.filled(), wanted.filled()
    assert np.array_equal(found, wanted), (found, wanted)


def grid_of(dtype, shape=(7, 4), rank=0):
    numbers = (np.arange(np.prod(shape)).reshape(shape) + rank) % 5
    if dtype is not RECORD:
        return numbers.astype(dtype)
    records = np.zeros(shape, RECORD)
    records["when"], records["name"], records["at"] = numbers, numbers, numbers[..., None]
    return records


def padded(whole, size):
    flat = np.zeros(-(-whole.size // size) * size, whole.dtype)
    flat[: whole.size] = whole.ravel()
    return flat.reshape(size, -1)


def check_every_dtype_moves(comm):
    rank, size, root = comm.rank, comm.size, comm.size - 1
    for dtype in [*DTYPES, RECORD]:
        grid = np.asfortranarray(grid_of(dtype))[::-1]
        given = grid if rank == root else None
        same(comm.broadcast(given, root), grid)
        slab = comm.scatter(given, root)
        same(slab, np.array_split(grid, size)[rank])
        whole = comm.gather(slab)
        same(whole, grid) if rank == 0 else same(np.array(whole is None), np.array(True))
        same(comm.all_gather(slab.T, axis=-1), grid.T)
        same(comm.all_to_all(slab, 1, 0), np.array_split(grid, size, axis=1)[rank])
        same(comm.all_gather(comm.shard(grid)), grid)
    one_row = comm.scatter(np.ones((1, 0)) if rank == 0 else None)
    assert one_row.shape == (rank == 0, 0) and one_row.flags.writeable
    large = np.arange(300_000.0)
    same(comm.all_gather(comm.scatter(large)), large)


def check_reductions_match_numpy(comm):
    for dtype in ["?", "u1", "i8", "f4", ">f8", "c16"]:
        terms = [grid_of(dtype, (3, 3), rank).T for rank in range(comm.size)]
        native, kind = terms[0].dtype.newbyteorder("="), terms[0].dtype.kind
        wanted = {"mean": np.mean(terms, axis=0)}
        for op, ufunc in OPERATORS.items():
            if kind in "biu" or op in ("add", "mul") or (kind == "f" and op in ("min", "max")):
                wanted[op] = functools.reduce(ufunc, terms).astype(native)
        if kind != "b":
            wanted["square_add"] = sum(term * term for term in terms).astype(native)
        for op, total in wanted.items():
            found, shard = comm.all_reduce(terms[comm.rank], op), comm.reduce_scatter(total, "add")
            assert found.dtype == total.dtype
            assert_allclose(found, total, rtol=1e-6)
            assert shard.meta_shape == (3, 3)
    x = grid_of(int, (5,), comm.rank)
    total = sum(grid_of(int, (5,), rank) for rank in range(comm.size))
    same(comm.reduce_scatter(x), padded(total, comm.size)[comm.rank])
    assert comm.all_reduce(x, out=x) is x
    same(x, total)
    same(comm.all_reduce(x[::-1], "max", out=x), total[::-1])


def check_gathers_and_shards(comm):
    rank, size = comm.rank, comm.size
    parts = [grid_of("i2", (2, 3), other) for other in range(size)]
    for axis in (0, 1, -1):
        same(comm.all_gather(parts[rank], axis, "concat"), np.concatenate(parts, axis))
        same(comm.all_gather(parts[rank], axis, "new_axis"), np.stack(parts, axis))
    same(comm.slice(np.concatenate(parts, 1), axis=-1), parts[rank])
    shard = comm.shard(parts[0])
    same(comm.all_gather(shard, output_shape="concat"), padded(parts[0], size).ravel())
    shard -= 1
    same(comm.all_gather(copy.deepcopy(2 * shard)), 2 * parts[0] - 2)
    assert type(shard.sum()) is np.int64 and shard[:0].meta_shape is None
    assert "meta_shape=(2, 3)" in repr(shard)


def check_float16_is_reduced_as_numpy_does(comm):
    # Sums of these are exact in float32, whatever their order, and are rounded in float16.
    rows = np.random.default_rng(7).integers(-999, 999, (300, comm.size)).astype("f2") * 3
    rows[0], rows[1, -1] = 65504, np.nan
    own = rows[:, comm.rank]
    with np.errstate(over="ignore"):
        for op, reduce in ("add", np.sum), ("mean", np.mean), ("min", np.min), ("max", np.max):
            wanted = np.array([reduce(row) for row in rows])
            np.testing.assert_array_equal(comm.all_reduce(own, op), wanted, strict=True)
    product = comm.all_reduce(np.float16(2), "mul")
    assert type(product) is np.float16 and product == 2**comm.size
    same(comm.all_reduce(np.full(3, 3, ">f2"), "square_add"), np.full(3, 9 * comm.size, "f2"))


def check_numbers_and_objects_keep_their_types(comm):
    rank, size = comm.rank, comm.size
    for value in [2.7, 2**70, True, 1j, "naïve", "", b"\0", np.float32(2), {"a": [1]}, (1, None)]:
        found = comm.broadcast(value if rank == 0 else None)
        assert type(found) is type(value) and found == value
    same(comm.broadcast(np.array(["a", None]) if rank == 0 else None), np.array(["a", None]))
    for kind in (int, float, complex, np.int8, np.float32, np.array):
        total = comm.all_reduce(kind(rank))
        assert type(total) is type(kind(0)) and total == sum(range(size))
    assert comm.all_reduce(rank == 0, "or") is True
    assert comm.all_reduce(rank, "mean") == (size - 1) / 2
    same(comm.all_gather(rank), np.arange(size))
    gathered = comm.gather(np.float32(rank))
    assert gathered is None if rank else list(gathered) == list(range(size))
    out = np.zeros(3)
    comm.broadcast(np.arange(3.0) if rank == 0 else None, out=out)
    same(out, np.arange(3.0))


def check_missing_stays_missing(comm):
    rank, size = comm.rank, comm.size
    for dtype, fill_value in ("f4", -999999), ("i1", None), ("U3", "?"):
        grid = np.ma.array(grid_of(dtype), mask=grid_of(int) == 3, fill_value=fill_value)
        slab = comm.scatter(grid if rank == 0 else None)
        same(slab, grid[ab.Layout.slabs(grid.shape, 0, size).bounds(rank)])
        same(comm.all_gather(slab), grid)
        same(comm.broadcast(grid if rank == 0 else None), grid)
        same(comm.all_gather(comm.shard(grid)), grid)
        same(comm.all_gather(comm.all_to_all(slab, 1, 0), 1), grid)
    x = np.ma.array([1.0, 2.0], mask=[0, 1], fill_value=-1) if rank == size - 1 else np.ones(2)
    wanted = np.ma.array([float(size), 0], mask=[0, 1], fill_value=-1)
    same(comm.all_reduce(x), wanted)
    same(comm.all_gather(comm.reduce_scatter(x)), wanted)
    gathered = comm.gather(x)
    assert rank or list(gathered.filled()) == [1] * (2 * size - 1) + [-1]
    assert comm.all_reduce(np.ma.masked if rank == 0 else 1.0) is np.ma.masked


def check_layouts(comm):
    rank, size = comm.rank, comm.size
    grid = np.ma.masked_equal(grid_of(int, (6, 2 * size)), 4)
    given, own = grid if rank == 0 else None, np.s_[:, 2 * (size - 1 - rank) : 2 * (size - rank)]
    for bounds in own, comm.layout(own):
        same(part := comm.scatter(given, bounds=bounds), grid[own])
        whole = comm.gather(part, size - 1, bounds)
        assert rank < size - 1 or same(whole, grid) is None
    same(comm.scatter(given, bounds=np.s_[rank:]), grid[rank:])
    blocks = ab.Layout.blocks(grid.shape, (2, 2) if size == 4 else (1, size))
    around, outside = blocks.with_halo((1, 1)).bounds(rank), np.ones(grid.shape, bool)
    outside[blocks.bounds(rank)] = False
    part = np.ma.array(np.where(outside, -1, grid.data), mask=grid.mask & ~outside)[around].copy()
    part.fill_value = 4
    comm.exchange_halos(part, blocks, (1, 1))
    same(part, grid[around])
    out = np.empty((2, 6), int).T
    assert comm.scatter(grid.data, bounds=own, out=out) is out
    same(out, grid.data[own])


def check_groups(comm):
    rank, size = comm.rank, comm.size
    assert list(comm.group(size=1).all_gather(rank)) == [rank]
    if size % 2 == 0:
        assert list(comm.group(stride=1, size=2).all_gather(rank)) == [rank & ~1, rank | 1]
        assert list(comm.group(stride=2).all_gather(rank)) == list(range(rank % 2, size, 2))
    if size == 4:
        assert comm.group_by([0, 1, 1, 0]).all_reduce(rank) == 3


def check_one_ranks_mistake_is_an_error_on_all(comm):
    x, is_last = np.zeros(4), comm.rank == comm.size - 1
    alone = [
        (lambda: comm.all_reduce(x, "sum" if is_last else "add"), "must be one of add"),
        (lambda: comm.all_gather(x, 0.5 if is_last else 0), "an axis is an integer"),
        (lambda: comm.all_gather(x, 0, "flat" if is_last else "auto"), "output shape"),
        (lambda: comm.all_gather(x, output_shape="meta_shape"), "not a shard"),
        (lambda: comm.all_gather([None] if is_last else x), "not plain bytes"),
        (lambda: comm.all_gather(x, **({"axes": 0} if is_last else {})), "'axes'"),
        (lambda: comm.gather(None if is_last else x), "gave None"),
        (lambda: comm.broadcast(x, -1 if is_last else 0), "the root is an integer"),
        (lambda: comm.broadcast(None), "nothing to send"),
        (lambda: comm.broadcast(lambda: 0), "pickle|local object"),
        (lambda: comm.scatter(x, bounds=np.s_[-1:] if is_last else np.s_[:]), "a bound"),
        (lambda: comm.scatter(x, bounds=np.s_[:9]), "outside the grid"),
        (lambda: comm.gather(x, bounds=np.s_[1:5]), "overlap|no rank has"),
        (lambda: comm.all_reduce(x.astype("m8[s]")), "not defined for <m8"),
        (lambda: comm.all_reduce(x, out=np.broadcast_to(0.0, 4)), "read-only"),
        (lambda: comm.group(size=5), "cannot group"),
    ]
    for mistake, message in alone:
        with pytest.raises(ab.CommArgumentError, match=message):
            mistake()
    disagreements = [
        (lambda: comm.barrier() if is_last else comm.all_reduce(x), "calls barrier"),
        (lambda: comm.all_reduce(x, "max" if is_last else "add"), r"\(max\)"),
        (lambda: comm.all_gather(x.view("M8[s]" if is_last else "m8[s]")), r"<M8\[s\]"),
    ]
    for mistake, message in disagreements if comm.size > 1 else ():
        with pytest.raises(ab.CommError, match=f"ranks disagree.*{message}"):
            mistake()
    assert comm.all_reduce(1) == comm.size


def check_other_threads_run_during_a_wait(comm):
    """Rank 0's timer can only fire if its barrier, which needs the others, lets go of the lock."""
    fired = []
    comm.barrier()
    if comm.rank == 0:
        threading.Timer(0.01, lambda: fired.append(time.monotonic())).start()
    else:
        time.sleep(0.1)
    arrived = time.monotonic()
    comm.barrier()
    last = comm.all_reduce(arrived, "max")
    assert comm.rank > 0 or comm.size == 1 or fired[0] < last


def check_gradients_under_both_losses(comm):
    rank, size = comm.rank, comm.size
    seeds = np.outer(10.0 ** np.arange(size), np.arange(1, size + 1))
    own, total, one_hot = seeds[rank], seeds.sum(axis=0), np.eye(size)[rank]
    cases = [
        (
            lambda x: comm.all_gather(x[:1]),
            own[rank] * np.eye(size)[0],
            total[rank] * np.eye(size)[0],
        ),
        (lambda x: comm.all_gather(x.sum()), own[rank], total[rank]),
        (comm.all_reduce, own, total),
        (lambda x: comm.all_reduce(x, "mean"), own / size, total / size),
        (comm.replicated, total, total),
        (comm.all_to_all, seeds[:, rank], seeds[:, rank]),
        (comm.reduce_scatter, seeds.sum(axis=1), seeds.sum(axis=1)),
        (comm.slice, seeds.sum(axis=1), own.sum() * one_hot),
        (comm.shard, seeds.sum(axis=1), own.sum() * one_hot),
    ]
    for forward, *wanted in cases:
        for loss, gradient in zip(("shared", "summed"), wanted, strict=True):
            tape = ab.Tape(loss=loss)
            x = tape.watch(np.ones(size))
            assert_allclose(tape.gradient((forward(x) * own).sum(), x), gradient)


def check_sharded_training_equals_one_ranks(comm):
    random = np.random.default_rng(0)
    inputs, whole = random.normal(size=(12, 5)), random.normal(size=(5, 1))
    shard, batch = comm.shard(whole), comm.slice(inputs)
    for _ in range(3):
        tape = ab.Tape(loss="summed")
        piece = tape.watch(shard)
        loss = np.sum((batch @ comm.all_gather(piece) - 1) ** 2)
        shard = shard - 0.01 * tape.gradient(loss, piece)
        whole = whole - 0.02 * inputs.T @ (inputs @ whole - 1)
    assert_allclose(comm.all_gather(shard), whole)


@ab.kernel
def smooth(new, old, before):
    i, j = ab.global_id(0), ab.global_id(1)
    new[i, j] = old[max(i + before - 1, 0), j] + old[min(i + before + 1, len(old) - 1), j]


def check_a_distributed_flow_gives_the_serial_result(comm):
    wanted = grid_of(int, (12, 3))
    grid, total, ran = wanted.copy(), np.zeros((), int), []
    for _ in range(2):
        wanted = np.pad(wanted, ((1, 1), (0, 0)), "edge")
        wanted = wanted[:-2] + wanted[2:]
    with ab.flow(comm) as f:
        assert (f.rank, f.ranks) == (comm.rank, comm.size)
        old, new = f.data(grid), f.empty(grid.shape, int)
        f.distribute(old.split(4), "cyclic")
        f.distribute(new.tiles((3, 3)), "square")
        for _ in range(2):
            for part, halo in zip(new.split(4), old.split(4, halo=1), strict=True):
                smooth.forall(part.shape)(part.write(), halo, halo.halo[0][0])
            old, new = new, old
        for index, part in enumerate(old.split(4)):
            f.task(lambda t, x: np.sum(x, out=t), f.data(total).reduce(), part.read())
            f.task(lambda _, index: ran.append(index), part.read(), index)
        same(f.read(old), wanted)
        f.task(ran.append, "placed", on_rank=comm.size - 1)
    assert total == wanted.sum()
    assert ran.count("placed") == (comm.rank == comm.size - 1)
    for index in range(4):
        assert (index in ran) == (index % comm.size == comm.rank)
    same(grid[3 * comm.rank :][:3], wanted[3 * comm.rank :][:3])


def check_a_distributed_flow_sends_float16(comm):
    halves = np.zeros(comm.size, "f2")
    with ab.flow(comm) as f:
        f.distribute(parts := (whole := f.data(halves)).split(comm.size), "block")
        for index, part in enumerate(parts):
            f.task(np.ndarray.fill, part.write(), index + 0.5)
        same(f.read(whole), np.arange(comm.size, dtype="f2") + 0.5)


def check_a_long_distributed_flow_passes_its_checkpoints(comm):
    def step(count):
        count += 1

    counts = np.zeros(comm.size, int)
    with ab.flow(comm, threads=1) as f:
        f.distribute(parts := f.data(counts).split(comm.size), lambda index: index)
        for task in range(2400):
            f.task(step, parts[task % comm.size].update())
    assert counts[comm.rank] == 2400 // comm.size


def check_collectives_take_lazy_arrays(comm):
    ramp, x = np.arange(5000.0), lazy.arange(5000.0) + comm.rank
    sent = comm.broadcast(x * 2 if comm.rank == 0 else None)
    assert type(sent) is lazy.ndarray
    same(np.asarray(sent), ramp * 2)
    comm.broadcast(x if comm.rank == 0 else None, out=sent)
    same(np.asarray(sent), ramp)
    total = sum(ramp + rank for rank in range(comm.size))
    same(comm.all_reduce(x + 0), total)
    earlier = x * 1
    assert comm.all_reduce(x, out=x) is x
    same(np.asarray(x), total)
    same(comm.all_gather(earlier[:1]), np.arange(comm.size, dtype=float))
    layout = comm.layout([slice(comm.rank, comm.rank + 1)])
    first, end = max(comm.rank - 1, 0), min(comm.rank + 2, comm.size)
    comm.exchange_halos(part := lazy.full(end - first, comm.rank), layout, [1])
    same(np.asarray(part), np.arange(first, end))


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]


def check_all(comm):
    for check in CHECKS:
        check(comm)
    if comm.rank == 0:
        print(f"checked on {comm.size}", flush=True)
