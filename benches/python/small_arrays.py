"""Times statements on arrays `x` and `y` of 100 numbers.

usage: small_arrays.py anabranch|numpy STATEMENT...

Prints a line of JSON with the time of each.
"""

import json
import sys
import timeit
from importlib import import_module

CALLS = 20_000
SETUP = "x, y, i = np.linspace(1, 2, 100), np.linspace(2, 3, 100), 17; float(x[0] + y[0])"

side, *statements = sys.argv[1:]
names = {"np": import_module("anabranch.numpy" if side == "anabranch" else "numpy")}
times = {
    one: timeit.repeat(one, SETUP, number=CALLS, repeat=7, globals=names) for one in statements
}
print(json.dumps({one: min(each) / CALLS for one, each in times.items()}))
