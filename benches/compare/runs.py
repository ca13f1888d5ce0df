"""Running one program, and pairing two."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

Result = dict[str, Any]

TARGET = Path(os.environ.get("TARGET", "target"))
PEERS = TARGET / "peers"
OURS = TARGET / "release"
DATA = Path(os.environ.get("ANABRANCH_TEST_DATA", "../shared/data"))
THREADS = int(os.environ.get("ANABRANCH_THREADS") or len(os.sched_getaffinity(0)))
OPENMP = {"OMP_NUM_THREADS": str(THREADS), "OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}
STARPU = {
    "STARPU_SCHED": "lws",
    "STARPU_NOPENCL": "0",
    "STARPU_SILENT": "1",
    "STARPU_HOME": str(PEERS),
}
# Each program gets its settings from here alone.
INHERITED = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OPENBLAS_", "OMP_", "KMP_", "STARPU_", "NUMBA_", "ANABRANCH_"))
} | {"ANABRANCH_THREADS": str(THREADS), "RAYON_NUM_THREADS": str(THREADS)}

PLATE_LINE = re.compile(r"steps in (\S+) s, sum of squares (\S+)")


@dataclass
class Program:
    command: list[object]
    settings: dict[str, str] = field(default_factory=dict)
    name: str = ""

    def run(self) -> Result:
        """Its line of results, with its peak memory. A wrong result ends the benchmark."""
        command = [str(word) for word in self.command]
        child = subprocess.Popen(command, env=INHERITED | self.settings, stdout=subprocess.PIPE)
        assert child.stdout is not None
        text = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"error: {' '.join(command)} failed: {text}")
        plate = PLATE_LINE.search(text)
        result = {"seconds": float(plate[1]), "checksum": plate[2]} if plate else json.loads(text)
        if "log_abs_det" in result and result["residual"] > 1e-13:
            sys.exit(f"error: {' '.join(command)} is inaccurate: {text}")
        return result | {"peak_bytes": usage.ru_maxrss * 1024}


def fastest(candidates: Iterable[Program]) -> Program:
    """The peer's best settings, by the better of two runs each."""
    return min(candidates, key=lambda program: min(program.run()["seconds"] for _ in range(2)))


def paired(ours: Program, peer: Program, rounds: int) -> list[tuple[Result, Result]]:
    """The two take turns to go first. Where both have a checksum, it must be the same."""
    pairs = []
    for turn in range(rounds):
        a, b = (ours.run(), peer.run()) if turn % 2 else (peer.run(), ours.run())[::-1]
        if len({result["checksum"] for result in (a, b) if "checksum" in result}) > 1:
            sys.exit(f"error: {ours.command} and {peer.command} disagree: {a} and {b}")
        pairs.append((a, b))
    return pairs


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def ratio_row(
    work: str,
    peer: str,
    times: list[tuple[float, float]],
    target: float | None,
    show: Callable[[float], str] = duration,
) -> str:
    """The ratio is the median of the peer's time over ours, so above 1 we are faster."""
    ratios = [theirs / ours for ours, theirs in times]
    ours, theirs = (show(median(side)) for side in zip(*times, strict=True))
    ratio = f"**{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
    judged = (f"{target:g}", verdict(median(ratios) >= target)) if target else ("", "")
    return line(work, ours, peer, theirs, ratio, *judged)


def seconds_of(pairs: list[tuple[Result, Result]]) -> list[tuple[float, float]]:
    return [(ours["seconds"], theirs["seconds"]) for ours, theirs in pairs]


def per_task(pairs: list[tuple[Result, Result]]) -> list[tuple[float, float]]:
    return [(a["seconds"] / a["tasks"], b["seconds"] / b["tasks"]) for a, b in pairs]
