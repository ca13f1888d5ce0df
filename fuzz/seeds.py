"""Writes the first inputs of each parser: seeds.py FOLDER DATA.

Those of `pickle` and `starpu` are public files, and are left out if DATA lacks them.
"""

import gzip
import io
import json
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

WORK, DATA = map(Path, sys.argv[1:])
CRATES = Path(__file__).resolve().parent.parent / "crates"


def seed(parser, *inputs):
    for number, given in enumerate(inputs):
        path = WORK / parser / "corpus" / f"seed-{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(given.encode() if isinstance(given, str) else given)


def small(folder, pattern):
    paths = sorted(folder.glob(pattern))
    return [path.read_bytes() for path in paths if path.stat().st_size < 3000]


def npy(dtype, shape, order):
    out = io.BytesIO()
    np.save(out, np.arange(6).astype(dtype).reshape(shape, order=order))
    return out.getvalue()


def weather(version, curvilinear, **storage):
    with tempfile.NamedTemporaryFile() as file:
        with netCDF4.Dataset(file.name, "w", format=version) as out:
            lengths = {"time": None, "level": 2, "y": 3, "x": 4, "two": 2, "text": 19}
            for name, length in lengths.items():
                out.createDimension(name, length)

            def add(name, kind, axes, values, **attributes):
                variable = out.createVariable(name, kind, axes.split(), **storage)
                variable.setncatts(attributes)
                shape = [lengths[axis] or 2 for axis in axes.split()]
                variable[:] = np.broadcast_to(values, shape)

            x, y = np.arange(4.0), np.arange(3.0)[:, None]
            if curvilinear:
                out.setncatts({"DX": 1e5, "DY": 1e5})
                add("XLAT", "f4", "time y x", 40 + y + x / 8)
                add("XLONG", "f4", "time y x", x - y / 8)
                labels = [list(f"1970-01-01_0{hour}:00:00") for hour in (0, 3)]
                add("Times", "S1", "time text", np.array(labels, "S1"))
                add("SINALPHA", "f4", "y x", 0.1)
            else:
                add("lat", "f4", "y", [60, 0, -60], bounds="edges")
                add("edges", "f4", "y two", [[90, 30], [30, -30], [-30, -90]])
                add("lon", "f4", "x", 90 * x)
                add("time", "f8", "time", [0, 3], units="hours since 1970-1-1", bounds="span")
                add("span", "f8", "time two", [[0, 3], [3, 6]])
                add("level", "i4", "level", [850, 500])
                add("u", "i1", "time level y x", x, _Unsigned="true", valid_range=[0, 9])
            add("HGT", "f4", "y x", 100 * x + y)
            add("T2", "i2", "time y x", 280 + x, units="K", scale_factor=0.1, missing_value=-1)
            add("SWDOWN", "f4", "time y x", 400, units="W m-2")
        return Path(file.name).read_bytes()


def trace():
    def event(cat, tid, ts, **args):
        return {"ph": "X", "cat": cat, "name": "a", "tid": tid, "ts": ts, "dur": 4, "args": args}

    offers = [{"worker": "w", "variant": "v", "predicted": 3, "transfer": 1}]
    lanes = [
        {
            "ph": "M",
            "name": "thread_name",
            "pid": 0,
            "tid": tid,
            "args": {"name": "w", "kind": kind},
        }
        for tid, kind in enumerate(["cpu", "device", "link"])
    ]
    events = [
        event("compute", 0, 1, id=0, submitted=0, after=[], at="a.rs:1", priority=1, tag="t"),
        event("transfer", 2, 5, bytes=64, task=1, peer=1),
        event("compute", 1, 9, id=1, submitted=1, after=[0], predicted=3, options=offers),
        event("compute", 0, 20, id=2, submitted=2, after=[0, 1], outcome="failed", why="w"),
    ]
    notes = [{"kind": "kernel", "what": "add", "lines": ["a.py:1", "a.py:2"], "count": 2, "dur": 3}]
    trace = {"otherData": {"anabranch": 1}, "traceEvents": lanes + events, "notes": notes}
    return json.dumps(trace)


def starpu(host):
    folder = DATA / "perfmodels" / "starpu"
    paths = [folder / "bus" / f"{host}.{name}" for name in ("config", "bandwidth", "latency")]
    paths.append(folder / "codelets" / f"chol_model_gemm.{host}")
    parts = [path.read_text() for path in paths]
    # One model stands for every kernel, so each of its sizes is repeated for one tile and two.
    sizes = iter([3686400, 7372800, 11059200] * 99)
    rows = [line.split() for line in parts[3].splitlines() if not line.startswith("#")]
    for row in rows:
        if len(row) == 8:
            row[1] = str(next(sizes))
    return "@".join([*parts[:3], "\n".join(" ".join(row) for row in rows if row)])


MARKET = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 1.0D+3\n2 1 -4\n"
TABLES = ["1 2\n3 4\n", ",a,b\n0,1.5,2\n1,3,(1+2j)\n", 'sep=;\n"a";"b"\n1,5;2\r\n', "a|b\n1|2 # c"]
RECORDS = 'Title\nn;kind;time_ms\n1.024;"a ""b""\nc";0,5\n2 048;="7";1e3\n'
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]

seed("market", MARKET, gzip.compress(MARKET.encode()), *small(DATA, "matrices/*/*.mtx"))
seed("table", *TABLES, TABLES[1].encode("utf-16"), gzip.compress(TABLES[0].encode()))
seed("records", RECORDS, RECORDS.replace(";", "\t").encode("utf-16"), "# n time_ms\n1 2.5\n")
seed("npy", npy("<f8", 6, "C"), *(npy(t, (2, 3), "F") for t in (">c8", "f2", "i2", "?")))
seed("netcdf", *(weather(version, curved) for version in CLASSIC for curved in (False, True)))
seed("netcdf4", weather("NETCDF4", False), weather("NETCDF4", True, zlib=True, fletcher32=True))
seed("regrid", *(weather(CLASSIC[0], n % 2) + bytes(n // 2) for n in range(12)))
seed(
    "cf",
    "seconds since 1992-10-8 15:15:42.5 -6:00\nstandard\n1e9",
    "months since 20000230T0600Z\n360_day\n-11",
    "days after -1-1-1\njulian\n0.5",
    *("kg m-2 s**-1", "W/m^2", "degrees_C", "MJ (m²)/day", "ft MSL"),
)
seed("pickle", *small(DATA, "conv/megdnn/*.pickle"))
seed("network", *small(CRATES, "model/tests/version-1/networks.json"))
seed("trace", trace())
if (DATA / "perfmodels").is_dir():
    seed("starpu", starpu("attila"))
