"""The graphs of benches/peers/tasks_dask.py, as Python functions in a flow.

usage: tasks.py independent|chain|stencil TASKS

As there, the time covers making the graph and running it. Values live in two rows of cells.
"""

import json
import sys
import time

import anabranch as ab

WIDTH = 16
MODULUS = 1_000_003


def kernel(output: list[int], *inputs: list[int]) -> None:
    total = 1
    for cell in inputs:
        total += cell[0]
    output[0] = total % MODULUS


def increment(cell: list[int]) -> None:
    cell[0] = (cell[0] + 1) % MODULUS


def count(results: list[int]) -> None:
    results.append(1)


def run(pattern: str, tasks: int) -> int:
    """The sum of the last results."""
    cells, results = [[0] for _ in range(2 * WIDTH)], []
    with ab.flow() as f:
        handles = [f.data(cell) for cell in cells]
        for task in range(tasks):
            if pattern == "independent":
                f.task(count, results)
            elif pattern == "chain":
                f.task(increment, handles[0].update())
            else:
                step, column = divmod(task, WIDTH)
                new, old = step % 2 * WIDTH, (step + 1) % 2 * WIDTH
                near = handles[old + max(column - 1, 0) : old + min(column + 2, WIDTH)]
                f.task(kernel, handles[new + column].write(), *[cell.read() for cell in near])
    if pattern == "stencil":
        return sum(cells[task % (2 * WIDTH)][0] for task in range(tasks - WIDTH, tasks))
    return cells[0][0] + sum(results)


pattern, tasks = sys.argv[1], int(sys.argv[2])
run(pattern, WIDTH)
started = time.perf_counter()
checksum = run(pattern, tasks)
print(
    json.dumps({"ns_per_task": 1e9 * (time.perf_counter() - started) / tasks, "checksum": checksum})
)
