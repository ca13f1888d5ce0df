"""What a rank of a large job sends and submits, counted without the others."""

from collections.abc import Iterator
from statistics import mean

from runs import OURS, Program, duration, line

TILES, TILE = 128, 288
SAMPLES = 4
# An assumed rank: 16 cores of 40 GFLOP/s.
FLOPS = 640e9


def scaling(_rounds: int) -> Iterator[str]:
    yield ""
    yield line("ranks", "tasks", "messages", "sent", "submitting", "computing")
    yield line(*["---"] * 6)
    for ranks in (4, 16, 64, 256, 1024):
        sample = [n * (ranks - 1) // (SAMPLES - 1) for n in range(SAMPLES)]
        runs = [Program([OURS / "scaling", TILES, rank, ranks]).run() for rank in sample]
        tasks, messages, sent, seconds = (
            mean(run[key] for run in runs) for key in ("tasks", "messages", "bytes", "seconds")
        )
        computing = (TILES * TILE) ** 3 / 3 / ranks / FLOPS
        counts = (f"{ranks}", f"{tasks:,.0f}", f"{messages:,.0f}", f"{sent / 1e6:,.0f} MB")
        yield line(*counts, duration(seconds), duration(computing))
