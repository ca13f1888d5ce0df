"""The kit's command line: unpacks the wheel, chooses the device and works through the plan."""

import argparse
import os
import signal
import sys
import tempfile
import time
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import summary
from plan import BUDGET, PEERS, STEPS, Step
from results import FAILURES, Results, Row
from runner import Runner

HERE = Path(__file__).resolve().parent
CACHES = ("ANABRANCH_CACHE", "CUPY_CACHE_DIR", "POCL_CACHE_DIR")
SETTINGS = {
    "ANABRANCH_STALL_WARNING": "15",
    "NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS": "0",
    "RUST_BACKTRACE": "1",
    # JAX would take three quarters of the GPU's memory.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Checks and measures Anabranch on this machine.")
    names, add = [step.name for step in STEPS], parser.add_argument
    add("--out", type=Path, help="the folder for the results (default: a new one, here)")
    add("--budget", type=float, default=BUDGET, help="seconds in all (default: %(default)s)")
    add("--device", help="such as cuda:1 or opencl (default: the first GPU, or else PoCL)")
    add("--steps", nargs="+", choices=names, default=names, metavar="STEP", help=" ".join(names))
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="PEER", help=" ".join(PEERS))
    add("--small", action="store_true", help="use small sizes on a GPU too")
    add("--seed", type=int, default=0, help="the first seed of the random flows")
    options = parser.parse_args()
    if not 0 < options.budget < float("inf") or options.seed < 0:
        parser.error("the budget must be positive, and the seed cannot be negative")
    options.out = (options.out or Path(time.strftime("results-%Y%m%d-%H%M%S"))).resolve()
    if Results(options.out).path.exists():
        parser.error(f"{options.out} already holds results: name another folder")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        Results(options.out).path.touch()
    except OSError as error:
        parser.error(f"cannot write the results, so name another folder with --out: {error}")
    return options


def unpack(scratch: Path, sources: list[Path]) -> dict[str, str]:
    """Gives the steps' environment. Without a wheel they use the package that Python finds."""
    paths = list(map(str, sources))
    for wheel in HERE.glob("anabranch-*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "package")
        paths.insert(0, str(scratch / "package"))
    paths += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    caches = {name: str(scratch / name.lower()) for name in CACHES}
    return SETTINGS | caches | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(paths)}


def choose(runner: Runner, name: str, device: str | None) -> Row | None:
    runner.settings["device"] = device
    rows = runner.run(Step(name, "steps.machine:choose_device", 60))
    return next((row["chosen"] for row in rows if "chosen" in row), None)


def work_through(runner: Runner, options: argparse.Namespace) -> None:
    runner.run(Step("machine", "steps.machine:describe", 20))
    chosen = choose(runner, "devices", options.device)
    # A driver that crashes or hangs still leaves the CPU's steps.
    if not chosen and not options.device:
        chosen = choose(runner, "devices-cpu", "cpu")
    if not chosen:
        return
    runner.settings |= chosen | {"is_large": chosen["is_gpu"] and not options.small}
    runner.environment["ANABRANCH_DEVICES"] = chosen["kinds"]

    @cache
    def works(peer: str) -> bool:
        probe = Step("peers", "steps.machine:probe_peer", 40)
        return peer in options.peers and [r["status"] for r in runner.run(probe, peer)] == ["ok"]

    later = []
    for step in (step for step in STEPS if step.name in options.steps):
        if step.needs_device and chosen["device"] == "cpu":
            runner.skip(step, None, "there is no device")
            continue
        waiting, turns = list(step.peers), 0
        while waiting and turns < step.at_once:
            if works(peer := waiting.pop(0)):
                runner.run(step, peer)
                turns += 1
        if not turns:
            runner.run(step)
        later += [(step, peer) for peer in waiting]
    # A second opinion on a long step must not crowd out those on the short ones.
    for step, peer in sorted(later, key=lambda turn: turn[0].seconds):
        if works(peer):
            runner.run(step, peer)


def main(sources: list[Path]) -> int:
    options = parse()
    sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The native module and compiled kernels cannot be loaded from a file system with `noexec`.
    can_load = not os.statvfs(tempfile.gettempdir()).f_flag & os.ST_NOEXEC
    where = None if can_load else options.out
    with tempfile.TemporaryDirectory(dir=where, ignore_cleanup_errors=True) as scratch:
        runner = Runner(options.out, options.budget, unpack(Path(scratch), sources))
        runner.settings["seed"] = options.seed
        try:
            work_through(runner, options)
        except KeyboardInterrupt:
            runner.results.add(step="kit", work="the run", status="failed", text="interrupted")
        runner.publish()
    rows = runner.results.rows()
    print("", *summary.targets(rows), "", sep="\n")
    counts = Counter(row["status"] for row in rows)
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    print(f"See {options.out / 'summary.md'}")
    return 1 if counts.keys() & FAILURES else 0
