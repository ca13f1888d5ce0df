"""The sum of an array by a kernel, with its flow, or by Numba's `prange`.

usage: reduction.py anabranch|numba|fastmath float32|float64 SIZE
"""

import json
import sys
from collections.abc import Callable

import numpy as np
from kernel_cases import Array, measure


def ours() -> Callable[[Array, Array], None]:
    import anabranch as ab

    @ab.kernel
    def add(total: Array, x: Array) -> None:
        total[0] += x[ab.global_id(0)]

    def run(total: Array, x: Array) -> None:
        total[0] = 0
        with ab.flow() as f:
            add.forall(len(x))(f.data(total).reduce("add"), f.data(x))

    return run


def theirs(fastmath: bool) -> Callable[[Array, Array], None]:
    import numba

    @numba.njit(parallel=True, fastmath=fastmath)
    def run(total: Array, x: Array) -> None:
        partial = x.dtype.type(0)
        for i in numba.prange(len(x)):
            partial += x[i]
        total[0] = partial

    return run


side, real, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
x, total = np.random.default_rng(0).random(size).astype(real), np.zeros(1, real)
result = measure(ours() if side == "anabranch" else theirs(side == "fastmath"), (total, x))
np.testing.assert_allclose(total[0], x.sum(dtype=np.float64), rtol=1e-4)
print(json.dumps(result))
