"""Times a step of conjugate gradients on the 5-point Laplacian of a 1000 by 1000 grid.

usage: poisson.py anabranch|scipy

Ours is the solver of python/examples, whose setting up is in the time too.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import cg

sys.path.append(str(Path(__file__).parents[2] / "python" / "examples"))
from conjugate_gradients import solve

SIDE, STEPS = 1000, 100

line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
a, b = sparse.kronsum(line, line, format="csr"), np.ones(SIDE * SIDE)


def run(steps: int) -> np.ndarray:
    if sys.argv[1] == "scipy":
        return cg(a, b, rtol=1e-10, maxiter=steps)[0]
    return solve(a.indptr, a.indices, a.data, b, steps)


run(10)
started = time.perf_counter()
x = run(STEPS)
seconds = (time.perf_counter() - started) / STEPS
print(json.dumps({"seconds": seconds, "checksum": f"{np.linalg.norm(x):.6e}"}))
