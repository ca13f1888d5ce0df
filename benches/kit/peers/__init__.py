"""The libraries that we are measured beside, one module each.

| a module has | which |
|---|---|
| `VERSION`, `start(gpu)` | selects the GPU of that number, or the CPU for `None` |
| `put`, `get`, `wait` | copy to the device, copy back, and wait for an array and return it |
| `saxpy`, `stencil`, `total`, `n_body`, `upload`, `download` | yield a `Side` for each way |
| `cholesky`, `matmul`, `convolve` | are functions of the library's own arrays |
| `VIEWS`, `add_one` | make its arrays from a `DeviceArray`, and queue a change in place |

It leaves out what its library has no good way to do.
"""

from collections.abc import Callable
from typing import Any


def repeated(wait: Callable[[], object], function: Any, *arguments: Any) -> Callable[[int], None]:
    """Queues the calls with nothing between them, and waits once."""

    def run(times: int) -> None:
        for _ in range(times):
            function(*arguments)
        wait()

    return run


def groups(items: int, size: int) -> int:
    return -(-items // size)
