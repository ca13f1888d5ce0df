"""Copies between the device and an ordinary NumPy array, which no side has pinned beforehand."""

import anabranch as ab
import numpy as np
from kernel_cases import Array
from measure import Case, Side, close_to, compare
from step import Kit


@ab.kernel
def copy(to: Array, source: Array) -> None:
    to[ab.global_id(0)] = source[ab.global_id(0)]


def ours(kit: Kit, to: Array | ab.DeviceArray, source: Array | ab.DeviceArray) -> Side:
    """A flow moves an array when a task needs it, so our time includes a pass on the device."""
    launch = copy.forall(source.shape).options(device=kit.device)

    def run(times: int) -> None:
        for _ in range(times):
            with ab.flow() as f:
                launch(f.data(to).write(), f.data(source))

    result = to.copy_to_host if isinstance(to, ab.DeviceArray) else to.copy
    return Side(run, result, kit.device)


def run(kit: Kit) -> None:
    for mebibytes in 1, kit.size(large=256, small=16):
        x = np.random.default_rng(0).random(mebibytes * 2**18, np.float32)
        for name in "upload", "download":
            with kit.attempt(work := f"{name} of {mebibytes} MiB"):
                peers = {"": getattr(kit.peer, name)(x)} if kit.peer else {}
                if name == "upload":
                    side = ours(kit, ab.to_device(np.zeros_like(x), kit.device), x)
                else:
                    side = ours(kit, np.zeros_like(x), ab.to_device(x, kit.device))
                compare(kit, Case(work, close_to(x, 0), x.nbytes), side, peers)
