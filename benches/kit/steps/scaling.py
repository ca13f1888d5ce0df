"""The CPU alone, from one thread to all cores."""

from collections.abc import Iterator
from statistics import median

import anabranch as ab
import kernels
import numpy as np
from kernel_cases import Array, arguments
from measure import Case, Side, calling, checked, close_to
from step import Kit

from .linalg import cholesky_case, positive_definite
from .resident import n_body_case, stencil_serially


def launching(launch: ab.Launch, given: tuple) -> Side:
    out, rest = given[0].copy(), given[1:]

    def result() -> Array:
        """It resets the output, so that the next check cannot pass on this result."""
        found, out[...] = out.copy(), given[0]
        return found

    return Side(lambda times: [launch(out, *rest) for _ in range(times)], result)


def cases(is_large: bool) -> Iterator[tuple[Case, Side]]:
    """One is a graph of tasks, one is bound by arithmetic, and one is bound by memory."""
    bodies, order, side = (16384, 4096, 8192) if is_large else (2048, 512, 1024)
    a = positive_definite(order)
    yield cholesky_case(f"Cholesky of order {order:,}", a), calling(lambda: ab.linalg.cholesky(a))

    given = arguments("n_body", bodies, np.float32)
    case = n_body_case(f"forces among {bodies:,} bodies", given)
    yield case, launching(kernels.n_body.forall(bodies), given)

    given = arguments("stencil", side, np.float32)
    case = Case(f"stencil on {side:,}² float32", close_to(stencil_serially(*given)), 8 * side**2)
    yield case, launching(kernels.stencil.forall((side - 2, side - 2)), given)


def run(kit: Kit) -> None:
    counts = sorted({min(2**power, kit.cores) for power in range(kit.cores.bit_length() + 1)})
    for case, side in cases(kit.cores > 4):
        with kit.attempt(case.work):
            times = []
            for threads in counts:
                kit.doing(work := f"{case.work}, CPU threads: {threads}")
                ab.configure(threads=threads, devices="cpu")
                timer = checked(case, side)
                times.append(median(timer() for _ in range(3)))
                found = {"ours": times[-1], "amount": case.amount, "unit": case.unit}
                text = f"{times[0] / times[-1]:.2f} times one thread"
                kit.row(work, text, threads=threads, **found)
