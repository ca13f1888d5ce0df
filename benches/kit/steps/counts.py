"""What `ab.counters()` says that a chain and a stencil cost."""

import anabranch as ab
import numpy as np
from kernels import saxpy
from random_flows import spread, spread_serially
from step import Kit

MOVES = ("bytes_to_device", "bytes_from_device", "bytes_within_device")


def chain(kit: Kit, work: str) -> None:
    y, x = np.zeros(64, np.float32), np.ones(64, np.float32)
    launch = saxpy.forall(64).options(device=kit.device)
    for length in 4, 1000:
        before = ab.counters()
        with ab.flow() as f:
            on_y, on_x = f.data(y), f.data(x)
            for _ in range(length):
                launch(on_y, on_x, np.float32(1))
    waits, launches = (ab.counters()[key] - before[key] for key in ("device_waits", "launches"))
    np.testing.assert_array_equal(y, 1004)
    text = f"{waits} waits for {launches} launches"
    kit.row(work, text, waits=waits, target="waits", met=waits <= 5)


def stencil(kit: Kit, work: str) -> None:
    side = kit.size(large=1024, small=48)
    x = np.random.default_rng(0).integers(2**32, size=(side, side), dtype=np.uint32)
    expected, tile = x.copy(), (side // 2, side // 2)
    launch = spread.forall(tile).options(device=kit.device)
    with ab.flow() as f:
        wholes = f.data(x), f.empty(x.shape, x.dtype)
        cuts = [(whole.tiles(tile, halo=1), whole.tiles(tile)) for whole in wholes]
        for step in range(100):
            for old, new in zip(cuts[step % 2][0], cuts[1 - step % 2][1], strict=True):
                launch(new.write(), old, *old.halo[0])
            if step == 0:
                f.wait()
                before = ab.counters()
        f.wait()
        moved = {key: ab.counters()[key] - before[key] for key in MOVES}
    for _ in range(100):
        expected = spread_serially(expected)
    np.testing.assert_array_equal(x, expected)
    text = "{:,} bytes to the device, {:,} from it and {:,} within it".format(*moved.values())
    kit.row(work, text, **moved, target="moves", met=not any(moved.values()))


def run(kit: Kit) -> None:
    for work, count in ("1,000 launches", chain), ("100 steps on 4 tiles with halos", stencil):
        with kit.attempt(work):
            count(kit, work)
