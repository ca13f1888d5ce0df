"""Random flows against their serial runs, in families that each add one thing that can go wrong."""

import itertools
import time

import anabranch as ab
from random_flows import Family, Program
from step import Kit

MOST_SEEDS = 500


def families(device: str) -> dict[str, Family]:
    others = [name for name in ab.devices() if ":" in name and name != device]
    anywhere = [device, device, *others, "cpu", None]
    return {
        "kernels on one device": Family([device], has_host_tasks=False),
        "with host tasks, on every device": Family(anywhere),
        "with faults, on one device": Family([device], has_faults=True),
        "in little memory, on one device": Family([device], is_cramped=True),
        "with all of those": Family(anywhere, has_faults=True, is_cramped=True),
    }


def run(kit: Kit) -> None:
    # Kernels on large tiles last long enough for a missing wait to show.
    sides = (96, 96, kit.size(large=1536, small=96))
    chosen = families(kit.device)
    share = kit.left() / 2 / len(chosen)
    for name, family in chosen.items():
        end, tasks = time.monotonic() + share, 0
        for count, seed in enumerate(itertools.count(kit.seed), 1):
            passed = False
            with kit.attempt(f"random flows {name}, seed {seed}"):
                tasks += Program(seed, family, sides[seed % len(sides)]).check()
                passed = True
            if not passed:
                break
            if time.monotonic() > end or count == MOST_SEEDS:
                text = f"seeds {kit.seed} to {seed}, {tasks:,} tasks, equal their serial runs"
                kit.row(f"random flows {name}", text, flows=count)
                break
