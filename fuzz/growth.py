"""Measures how each reader grows with its file, and what it does past a limit: growth.py ANABRANCH.

It prints the table of docs/formats.md, and needs what scripts/fuzz installs and GNU time.
"""

import gzip
import json
import os
import pickle
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np

COMMAND = Path(sys.argv[1]).resolve()
MODEL = Path(__file__).resolve().parent.parent / "crates/model/tests/version-1/networks.json"
PICKLE = "cudnn6.0-5_2-forward.pickle"
SETTINGS = {"ANABRANCH_CACHE": "cache", "ANABRANCH_THREADS": "1", "ANABRANCH_DEVICES": "cpu"}
CAP = 400 << 20
RANDOM = np.random.default_rng(0)


def run(line):
    """Returns the exit status, the errors, the seconds and the peak in MB."""
    start = time.perf_counter()
    done = subprocess.run(
        [shutil.which("time"), "-qf%M", "-opeak", COMMAND, *line.split()],
        capture_output=True,
        text=True,
        env=os.environ | SETTINGS,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    seconds = time.perf_counter() - start
    return done.returncode, done.stderr, seconds, int(Path("peak").read_text()) * 1024 / 1e6


def save(name, content, length=None):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    if length:
        os.truncate(name, length)
    return name


def market(size):
    entries = "".join(f"{x}\n" for x in RANDOM.random(size * 100_000))
    return save("a.mtx", f"%%MatrixMarket matrix array real general\n{size * 100} 1000\n{entries}")


def npy(size):
    np.save("a.npy", RANDOM.random((size * 101, 10_000)))
    return "a.npy"


def table(size):
    np.savetxt("a.csv", RANDOM.random((size * 1000, 100)), delimiter=",")
    return "a.csv"


def timings(size):
    rows = "".join(f"{n},{n},radix,{n / 7}\n" for n in range(1, size * 5000))
    return save("times.csv", "n,work,algorithm,time_ms\n" + rows)


def fields(version, variables, steps, rows, name="a.nc"):
    with netCDF4.Dataset(name, "w", format=version) as out:
        for axis, values in [
            ("time", range(steps)),
            ("lat", np.linspace(-80, 80, rows)),
            ("lon", np.linspace(0, 350, 2 * rows)),
        ]:
            out.createDimension(axis, len(values))
            out.createVariable(axis, "f8", [axis])[:] = values
        shape, axes = (1, rows, 2 * rows), ["time", "lat", "lon"]
        names = [f"v{number}" for number in range(variables)]
        for v in [out.createVariable(n, "f4", axes, zlib=True, chunksizes=shape) for n in names]:
            v[:] = RANDOM.random(v.shape)
    return name


def weights(size):
    shapes = [(25 * size, 9), (8, 25 * size)]
    ones = [[np.ones(shape[:axes], "f4") for shape in shapes] for axes in (2, 1)]
    model = {"W": ones[0], "b": ones[1], "alpha": ones[1][1], "beta": ones[1][1]}
    return save(PICKLE, pickle.dumps(model | {"notes": list(range(20_000 * size))}, 3))


def networks(size):
    file = json.loads(MODEL.read_text())
    one = file["content"][0]
    file["content"] = [one | {"key": one["key"] | {"device": str(n)}} for n in range(1000 * size)]
    return save("many.json", json.dumps(file))


def starpu(size):
    os.makedirs("bus", exist_ok=True)
    os.makedirs("codelets", exist_ok=True)
    save("bus/h.config", "4 # Number of CPUs\n0 # Number of CUDA devices\n")
    save("bus/h.bandwidth", "0")
    save("bus/h.latency", "0")
    entries = [f"{n:08x} {3686400 * (n % 3 + 1)} 1 9 1 1 1 1" for n in range(4000 * size)]
    model = "\n".join([f"45 1 1 0 0 1 1 {len(entries)}", "0 " * 13, *entries])
    for name in (11, 21, 22):
        save(f"codelets/chol_model_{name}.h", model)
    return "codelets/chol_model_11.h"


def trace(size):
    lane = {"ph": "M", "name": "thread_name", "tid": 0, "args": {"name": "w"}}
    task = {"ph": "X", "cat": "compute", "name": "a", "tid": 0, "dur": 1}
    tasks = [
        task | {"ts": 2 * n, "args": {"id": n, "submitted": 0, "after": [n // 2] if n else []}}
        for n in range(10_000 * size)
    ]
    events = {"otherData": {"anabranch": 1}, "traceEvents": [lane, *tasks]}
    return save("run.json", json.dumps(events))


def huge_grid():
    with netCDF4.Dataset("huge.nc", "w") as out:
        for axis in ("lat", "lon"):
            out.createDimension(axis, 60_000)
        for axis in ("lat", "lon"):
            out.createVariable(axis, "f4", ["lat", "lon"], chunksizes=(100, 100))
    return "huge.nc"


SOLVE = "solve {}"  # No matrix is square, so this stops once it has read one.
EVAL = f"model eval {MODEL} {{}}"
REGRID = "regrid {} --to grid.nc -o out.nc"
IMPORT = "model import {} -o out.json"
CHOOSE = "model predict {} --device 0 n=1 work=1"
SIMULATE = "simulate --starpu . --host h --cholesky 2"
REPORT = "report {} -o out.html"
CLASSIC = "NETCDF3_64BIT_OFFSET"

GROWING = [
    ("Matrix Market", SOLVE, market),
    ("`.npy`", SOLVE, npy),
    ("table", SOLVE, table),
    ("table of timings", EVAL, timings),
    ("classic NetCDF, more steps", REGRID, lambda size: fields(CLASSIC, 1, 24 * size, 64)),
    ("classic NetCDF, more variables", REGRID, lambda size: fields(CLASSIC, 200 * size, 1, 2)),
    ("NetCDF-4, more steps", REGRID, lambda size: fields("NETCDF4", 1, 24 * size, 64)),
    ("NetCDF-4, more variables", REGRID, lambda size: fields("NETCDF4", 50 * size, 1, 2)),
    ("MegDNN pickle", IMPORT, weights),
    ("networks", CHOOSE, networks),
    ("StarPU models", SIMULATE, starpu),
    ("trace", REPORT, trace),
]


def past_limits():
    """Yields commands, each with some words of its error."""
    banner = "%%MatrixMarket matrix coordinate real general\n"
    header = b"\x93NUMPY\x02\0"
    nested = '{"format": "anabranch networks", "version": 1, "content": ' + "[" * 10**6
    yield SOLVE.format(save("a.mtx", banner + "20000 20000 0")), "of memory"
    yield SOLVE.format(save("a.npy", header + b"\xff" * 4, 1 << 33)), "claims to be"
    yield SOLVE.format(save("a.gz", gzip.compress(b"1" * 10**7) * 1000)), "line 1"
    yield EVAL.format(save("times.csv", "time_ms" + ",a" * 10**7)), "longer than 1 MiB"
    yield EVAL.format(save("times.csv", "time_ms" + ",a" * 10**5)), "over 1024 columns"
    for words in ([0, 10, 1 << 30], [0, 0, 0, 12, 1, 0, 2, 1 << 30], [0, 0, 0, 12, 1 << 30]):
        start = b"CDF\x01" + struct.pack(f">{len(words)}I", *words)
        yield REGRID.format(save("a.nc", start, 1 << 33)), "damaged"
    yield REGRID.format(huge_grid()), "of memory"
    wide = fields(CLASSIC, 0, 1, 4000, "wide.nc")
    yield f"regrid grid.nc --to {wide} -o out.nc", "of memory"
    yield IMPORT.format(save(PICKLE, b"\x80\x03", 1 << 33)), "over 1 MiB"
    yield CHOOSE.format(save("many.json", "{", 1 << 33)), "over 128 MiB"
    yield CHOOSE.format(save("many.json", nested)), "damaged"
    save("bus/h.config", "4", 1 << 33)
    yield SIMULATE, "over 16 MiB"
    yield REPORT.format(save("run.json", '{"other": ' + "[" * 10**6)), "cut short"


def main():
    run(REGRID.format(fields(CLASSIC, 1, 24, 8, "grid.nc")))  # This compiles the kernel.
    print("| file | MB | seconds | peak MB |\n|---|---|---|---|")
    for name, line, make in GROWING:
        columns = []
        for size in (1, 10):
            file = make(size)
            status, errors, seconds, peak = run(line.format(file))
            assert status == 0 or (line == SOLVE and "square" in errors), errors
            columns.append([f"{os.path.getsize(file) / 1e6:.2f}", f"{seconds:.2f}", f"{peak:.0f}"])
        print(f"| {name} |", *(f"{a}, {b} |" for a, b in zip(*columns, strict=True)), flush=True)
    slowest = 0
    for line, words in past_limits():
        status, errors, seconds, _ = run(line)
        assert status == 1 and words in errors and errors.count("\n") == 1, (line, errors)
        slowest = max(slowest, seconds)
    print(f"Past a limit, the slowest refusal took {slowest:.2f} s.")


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
