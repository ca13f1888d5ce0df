"""The layers of a network, with data, a check of a result and a timer."""

import csv
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

SHAPES = Path(os.environ.get("TEST_DATA", "../shared/data")) / "conv" / "shapes"
CHECKED_OUTPUTS = 32


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape))
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


class Layer:
    def __init__(self, row: dict[str, int], count: int) -> None:
        self.row, self.count, self.groups = row, count, row["groups"]
        self.stride = row["stride_h"], row["stride_w"]
        self.dilation = row["dilation_h"], row["dilation_w"]
        self.padding = (row["pad_h"], row["pad_h_end"]), (row["pad_w"], row["pad_w_end"])
        self.x = aligned((row["n"], row["c"], row["h"], row["w"]))
        self.w = aligned((row["k"], row["c"] // self.groups, row["r"], row["s"]))
        self.y = aligned((row["n"], row["k"], row["out_h"], row["out_w"]))
        self.random = np.random.default_rng(0)
        for array in (self.x, self.w):
            self.random.random(dtype=np.float32, out=array)
            array -= 0.5

    def check(self, run: Callable[[], object]) -> None:
        """Runs it once, and compares some outputs with the definition."""
        self.y.fill(np.nan)
        run()
        (filters, channels, *taps), sides = self.w.shape, self.x.shape[2:]
        for n, k, *place in self.random.integers(self.y.shape, size=(CHECKED_OUTPUTS, 4)):
            first = k // (filters // self.groups) * channels
            x, w = self.x[n, first : first + channels], self.w[k].astype(np.float64)
            for axis in (0, 1):
                start = place[axis] * self.stride[axis] - self.padding[axis][0]
                at = start + np.arange(taps[axis]) * self.dilation[axis]
                inside = (at >= 0) & (at < sides[axis])
                x, w = x.take(at[inside], axis + 1), w.compress(inside, axis + 1)
            error = abs(self.y[(n, k, *place)] - (x * w).sum())
            if not error <= 1e-5 * np.sqrt(self.w[0].size):
                sys.exit(f"error: an output of {self.row} is off by {error}")


def layers(network: str, batch: int) -> Iterator[Layer]:
    """Each shape once, with the number of times that it occurs."""
    counts: Counter[tuple[tuple[str, int], ...]] = Counter()
    with (SHAPES / f"{network}.csv").open() as file:
        for row in csv.DictReader(file):
            sizes = {k: int(v) for k, v in row.items() if k not in ("layer", "count", "macs")}
            counts[tuple((sizes | {"n": batch}).items())] += int(row["count"])
    return (Layer(dict(row), count) for row, count in counts.items())


def times(run: Callable[[], object], seconds: float, least: int = 1) -> list[float]:
    """Of calls that together take about this long."""
    found: list[float] = []
    while len(found) < least or sum(found) < seconds:
        started = time.perf_counter()
        run()
        found.append(time.perf_counter() - started)
    return found
