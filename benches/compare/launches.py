"""What a launch that depends on the one before costs, on a device."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from runs import (
    OURS,
    PEERS,
    TARGET,
    Program,
    duration,
    line,
    paired,
    ratio_row,
    seconds_of,
    verdict,
)

LAUNCHES = 20_000
PYTHON = [TARGET / "venv/bin/python", Path(__file__).parent.parent / "python/device_tasks.py"]


def launches(rounds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as cache:
        null = dict.fromkeys(["ANABRANCH_CUDA", "ANABRANCH_NVRTC"], str(PEERS / "null_cuda.so"))
        null |= {"ANABRANCH_DEVICES": "cpu,cuda", "ANABRANCH_CACHE": cache}
        for work, command, target in (
            ("from Rust", [OURS / "chain", "named"], 3e-6),
            ("from Rust, of a codelet that has a choice", [OURS / "chain", "chosen"], 3e-6),
            ("from Python", [*PYTHON, "cuda"], 8e-6),
        ):
            times = [Program([*command, LAUNCHES], null).run()["seconds"] for _ in range(rounds)]
            spread = f"{duration(median(times))} ({duration(min(times))} to {duration(max(times))})"
            judged = duration(target), verdict(median(times) <= target)
            yield line(
                f"a launch {work}, on a driver that does nothing", spread, "", "", "", *judged
            )

        by_hand = Program([PEERS / "chain_opencl", LAUNCHES])
        if by_hand.run()["checksum"] != LAUNCHES:
            sys.exit("error: the chain by hand is wrong")
        for language, command in (
            ("Rust", [OURS / "chain", "named"]),
            ("Python", [*PYTHON, "opencl"]),
        ):
            ours = Program([*command, LAUNCHES], {"ANABRANCH_DEVICES": "cpu,opencl"})
            times = seconds_of(paired(ours, by_hand, rounds))
            yield ratio_row(f"a launch from {language}, on PoCL", "queued by hand", times, 0.77)
