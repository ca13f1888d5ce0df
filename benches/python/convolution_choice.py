"""What the model's choices cost: convolution_choice.py NETWORK BATCH ROUNDS. It prints JSON.

Every algorithm that applies is timed in turns, and its least time counts. A layer on which the
model has no opinion counts as its slowest algorithm.
"""

import json
import sys
from contextlib import suppress
from functools import partial

import anabranch as ab
from layers import layers, times

network, batch, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
chosen = best = 0.0
misses = []
for layer in layers(network, batch):
    make = partial(
        ab.conv.Conv2d, layer.w, layer.stride, layer.padding, layer.dilation, layer.groups
    )
    runs = {}
    for algorithm in set(ab.conv.ALGORITHMS) - {"kernel"}:
        run = partial(make(algorithm=algorithm), layer.x, layer.y)
        with suppress(ab.TaskError):
            layer.check(run)
            runs[algorithm] = run
    choice, least = make().predict(layer.x.shape), dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for algorithm, run in runs.items():
            is_hopeless = float("inf") > least[algorithm] > 2 * min(least.values())
            if algorithm == choice or not is_hopeless:
                least[algorithm] = min(least[algorithm], *times(run, 0.002))
    taken = least[choice] if choice else max(least.values())
    chosen += layer.count * taken
    best += layer.count * min(least.values())
    if taken > 1.05 * min(least.values()):
        misses.append([layer.x.shape, layer.w.shape, choice, least])
print(json.dumps({"seconds": chosen, "best_seconds": best, "misses": misses}))
