"""Checked collectives against the raw call of the same MPI library, and solves, on two ranks."""

import sys
from collections.abc import Iterator

from runs import OURS, PEERS, TARGET, Program, fastest, paired, ratio_row, seconds_of

LAUNCHERS = {
    "Open MPI": (
        "openmpi",
        ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core"],
    ),
    "MPICH": (
        "mpich",
        [
            TARGET / "venv/bin/mpiexec",
            "-launcher",
            "fork",
            "-hosts",
            "127.0.0.1",
            "-bind-to",
            "core",
        ],
    ),
}
SETTINGS = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "UCX_TLS": "self,sm",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
GRID = (3840, 4608)
ALL_REDUCE = ("all_reduce", "all_reduce_in_place")
LARGE, TINY = 1 / 1.1, 1 / 3

# The label, our work, the peer's ways to do it, rows and columns, calls in a batch, and the target.
CASES = [
    ("`scatter_into`, 3840 by 4608 `f32`", "scatter", ["scatter"], GRID, 2, LARGE),
    ("`gather_into`, 3840 by 4608 `f32`", "gather", ["gather"], GRID, 2, LARGE),
    ("`scatter`, to new arrays", "scatter_new", ["scatter"], GRID, 2, None),
    ("`gather`, to a new array", "gather_new", ["gather"], GRID, 2, None),
    ("broadcast, 3840 by 4608 `f32`", "broadcast", ["broadcast"], GRID, 2, None),
    ("broadcast, 4 bytes", "broadcast", ["broadcast"], (1, 1), 5000, None),
    ("all-reduce, 64 MiB", "all_reduce", ALL_REDUCE, (1, 2**23), 1, LARGE),
    ("all-reduce, 256 KiB", "all_reduce", ALL_REDUCE, (1, 2**15), 100, None),
    ("all-reduce, 8 KiB", "all_reduce", ALL_REDUCE, (1, 2**10), 1000, None),
    ("all-reduce, 8 bytes", "all_reduce_scalar", ALL_REDUCE, (1, 1), 5000, TINY),
]


def collectives(rounds: int) -> Iterator[str]:
    for name, (suffix, launcher) in LAUNCHERS.items():
        for label, work, ways, shape, calls, target in CASES:
            launch, size = [*launcher, "-n", 2], [*shape, calls]
            ours = Program([*launch, OURS / "ranks", work, *size], SETTINGS)
            raw = PEERS / f"collectives_{suffix}"
            peers = [Program([*launch, raw, way, *size], SETTINGS) for way in ways]
            peer = fastest(peers) if len(peers) > 1 else peers[0]
            times = seconds_of(paired(ours, peer, rounds))
            yield ratio_row(label, name, times, target and round(target, 3))


def solves(rounds: int) -> Iterator[str]:
    for method, label, target in (("cholesky", "Cholesky", 0.9), ("lu", "LU", None)):
        solve = [OURS / "anabranch", "solve", "--random", 4096, "--method", method, "--json"]
        threads = Program(solve, {"ANABRANCH_THREADS": "2", "ANABRANCH_DEVICES": "cpu"})
        for name, (_, launcher) in LAUNCHERS.items():
            settings = SETTINGS | threads.settings | {"ANABRANCH_THREADS": "1"}
            pairs = paired(Program([*launcher, "-n", 2, *solve], settings), threads, rounds)
            if any(ours["log_abs_det"] != theirs["log_abs_det"] for ours, theirs in pairs):
                sys.exit(f"error: {label} on two ranks differs from one")
            times = [(ours["factor_seconds"], theirs["factor_seconds"]) for ours, theirs in pairs]
            work = f"{label}, n = 4096, 2 ranks, {name}"
            yield ratio_row(work, "1 rank of 2 threads", times, target)
