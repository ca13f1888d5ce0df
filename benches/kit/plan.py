"""What the kit runs, the most valuable first, and the targets that it reports."""

from dataclasses import dataclass

BUDGET = 450
PEERS = ("cupy", "numba", "torch", "jax")


@dataclass(frozen=True)
class Step:
    name: str
    function: str
    """As `module:name`. It takes a `Kit`."""
    seconds: float
    """Its time limit. A budget above the default raises it in proportion."""
    peers: tuple[str, ...] = ()
    """It runs beside each that works, the best first, or else alone."""
    at_once: int = 1
    """How many of those peers have their turn at once. The others follow the last step."""
    needs_device: bool = True


STEPS = (
    Step("check", "steps.check:run", 120, needs_device=False),
    Step("counts", "steps.counts:run", 30),
    Step("launch", "steps.resident:launch", 30, PEERS),
    Step("memory", "steps.resident:memory", 45, ("numba", "cupy", "jax", "torch")),
    Step("flows", "steps.flows:run", 50),
    Step("cholesky", "steps.linalg:cholesky", 160, ("torch", "cupy", "jax"), needs_device=False),
    Step("sharing", "steps.sharing:run", 30, ("cupy", "torch", "numba", "jax"), at_once=2),
    Step("scaling", "steps.scaling:run", 45, needs_device=False),
    Step("transfers", "steps.transfers:run", 25, ("cupy", "torch", "numba")),
    Step("compute", "steps.resident:compute", 25, ("numba", "cupy")),
    Step("matmul", "steps.linalg:matmul", 35, ("torch", "cupy", "jax"), needs_device=False),
    Step("convolution", "steps.convolution:run", 30, ("torch", "jax"), needs_device=False),
)


@dataclass(frozen=True)
class Target:
    text: str
    peers: tuple[str, ...] = ()
    """Those that it is judged against, on a GPU."""
    ratio: float = 0
    """The least that the peer's time over ours may be."""


TARGETS = {
    "waits": Target("A chain of 1,000 launches blocks the host at most 5 times"),
    "moves": Target("A stencil on tiles moves nothing between its first step and its 100th"),
    "launch": Target("A dependent launch within 1.5 times CuPy's", ("cupy",), 1 / 1.5),
    "memory": Target("Memory-bound kernels at 0.9 of Numba's", ("numba",), 0.9),
    "cholesky": Target("Cholesky of order 32,768 at 0.7 of cuSOLVER", ("torch", "cupy"), 0.7),
}
