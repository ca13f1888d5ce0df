"""Dense factorisations against OpenBLAS, alone and under other task runtimes."""

from collections.abc import Iterator
from pathlib import Path

from runs import (
    OPENMP,
    OURS,
    PEERS,
    STARPU,
    THREADS,
    Program,
    fastest,
    paired,
    ratio_row,
    seconds_of,
)

ORDER = 4096
TILES = (256, 320, 384, 512)


def best_kernel() -> dict[str, str]:
    """An OpenBLAS older than the processor falls back to slow kernels unless it is told."""
    flags = Path("/proc/cpuinfo").read_text().split()
    kernels = {"avx2": "Haswell", "avx512f": "SkylakeX", "avx512_bf16": "Cooperlake"}
    choices = [{}] + [
        {"OPENBLAS_CORETYPE": name} for flag, name in kernels.items() if flag in flags
    ]
    threads = {"OPENBLAS_NUM_THREADS": str(THREADS)}
    return fastest(
        Program([PEERS / "cholesky_lapack", ORDER], c | threads) for c in choices
    ).settings


def factorisations(rounds: int) -> Iterator[str]:
    threaded = best_kernel()
    serial = threaded | {"OPENBLAS_NUM_THREADS": "1"}

    def tiled(name: str, program: str, settings: dict[str, str]) -> Program:
        return fastest(
            Program([PEERS / program, ORDER, tile], serial | settings, f"{name}, tile {tile}")
            for tile in TILES
        )

    libomp = tiled("libomp + OpenBLAS", "cholesky_libomp", OPENMP)
    starpu = tiled("StarPU + OpenBLAS", "cholesky_starpu", STARPU | {"STARPU_NCPU": str(THREADS)})
    dpotrf = Program([PEERS / "cholesky_lapack", ORDER], threaded, "OpenBLAS `dpotrf`")
    dgetrf = Program([PEERS / "lu_lapack", ORDER], threaded, "OpenBLAS `dgetrf`")
    rows = (
        ("Cholesky, own tiles", "cholesky", libomp, 1.1),
        ("Cholesky, own tiles", "cholesky", starpu, 1),
        ("Cholesky, column-major", "cholesky-dense", dpotrf, 1),
        ("LU, own tiles", "lu", dgetrf, 1),
        ("LU, column-major", "lu-dense", dgetrf, 1),
    )
    for work, operation, peer, target in rows:
        ours = Program([OURS / "examples" / "bench", operation, ORDER])
        pairs = paired(ours, peer, rounds)
        name = f"{peer.name} ({pairs[0][1]['blas_kernel']})"
        yield ratio_row(f"{work}, n = {ORDER}", name, seconds_of(pairs), target)
