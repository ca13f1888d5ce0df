"""Runs Anabranch and its peers in turns, and prints the ratios as Markdown. See scripts/bench."""

import argparse

import arrays
import convolution
import gpu_code
import interpreter
import jit
import kernels
import launches
import linalg
import loops
import nests
import placement
import ranks
import regret
import regrid
import scaling
import tasks
from runs import OPENMP, PEERS, THREADS, Program

import python

GROUPS = {
    "tasks": tasks.empty_tasks,
    "metg": tasks.granularity,
    "runtime": tasks.footprint,
    "linalg": linalg.factorisations,
    "loops": loops.loops,
    "kernels": kernels.kernels,
    "nests": nests.nests,
    "interpreter": interpreter.interpreter,
    "arrays": arrays.arrays,
    "jit": jit.jit,
    "gpu": gpu_code.counts,
    "ranks": ranks.collectives,
    "python": python.package,
    "convolution": convolution.speed,
    "choice": convolution.choice,
    "regret": regret.regret,
    "solves": ranks.solves,
    "launches": launches.launches,
    "placement": placement.placement,
    "regrid": regrid.regridding,
    "scaling": scaling.scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=9, help="pairs of runs for each row")
    options = parser.parse_args()
    if unknown := [group for group in options.groups if group not in GROUPS]:
        parser.error(f"no group is called {unknown[0]!r}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    latency = Program([PEERS / "core_latency"], {**OPENMP, "OMP_NUM_THREADS": "2"})
    print(f"{THREADS} threads, {latency.run()['ns_per_handover']:.0f} ns between two cores\n")
    print("| work | Anabranch | peer | its result | ratio (range) | target | met |")
    print("|---|---|---|---|---|---|---|")
    for group in options.groups or GROUPS:
        for row in GROUPS[group](options.rounds):
            print(row, flush=True)


main()
