"""Conjugate gradients on every core, device and rank. Give it a symmetric Matrix Market file."""

import sys

import anabranch as ab
import numpy as np


@ab.kernel
def multiply(y, starts, ends, columns, values, x):
    i, total = ab.global_id(0), 0.0
    for k in range(starts[i], ends[i]):
        total += values[k] * x[columns[k]]
    y[i] = total


@ab.kernel
def combine(y, a, x, b):
    i = ab.global_id(0)
    y[i] = a * y[i] + b * x[i]


def dot(f, xs, ys):
    total = f.empty(())
    for x, y in zip(xs, ys, strict=True):
        f.task(np.vecdot, x.read(), y.read(), total.reduce("add"))
    return float(f.read(total))


def solve(offsets, columns, values, b, steps):
    """The matrix is in compressed rows. It stops early once the residual has fallen by 1e-10."""
    offsets, columns = offsets.astype("u4"), columns.astype("u4")  # none can count from the end
    with ab.flow(ab.world()) as f:
        all_x, all_p, columns, values = map(f.data, (0 * b, b.copy(), columns, values))
        others = [f.data(v.copy()) for v in (b, b, offsets[:-1], offsets[1:])]
        x, p, r, q, starts, ends = (whole.split(2 * f.ranks) for whole in (all_x, all_p, *others))
        for parts in x, p, r, q, starts, ends:
            f.distribute(parts, "block")
        first = squares = dot(f, r, r)
        while (steps := steps - 1) >= 0 and squares > 1e-20 * first:
            for qi, start, end in zip(q, starts, ends, strict=True):
                multiply.forall(qi.shape)(qi.write(), start, end, columns, values, all_p)
            alpha = squares / dot(f, p, q)
            for xi, ri, pi, qi in zip(x, r, p, q, strict=True):
                combine.forall(xi.shape)(xi, 1.0, pi, alpha)
                combine.forall(ri.shape)(ri, 1.0, qi, -alpha)
            before, squares = squares, dot(f, r, r)
            for pi, ri in zip(p, r, strict=True):
                combine.forall(pi.shape)(pi, squares / before, ri, 1.0)
        return f.read(all_x).copy()


if __name__ == "__main__":
    half = np.loadtxt(sys.argv[1], comments="%")[1:] - [1, 1, 0]
    i, j, values = np.unique(np.vstack([half, half[:, [1, 0, 2]]]), axis=0).T
    offsets = np.searchsorted(i, np.arange(i[-1] + 2))
    x = solve(offsets, j, values, np.add.reduceat(values, offsets[:-1]), 100_000)
    print(f"rank {ab.world().rank}: x differs from ones by {abs(x - 1).max():.1e}")
