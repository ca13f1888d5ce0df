"""Writes the files of the regridding benchmark, and checks results. Each prints JSON.

regrid_case.py source FILE STEPS FORMAT
regrid_case.py grid FILE
regrid_case.py compare FILE FILE
regrid_case.py read FILE VARIABLE
"""

import json
import subprocess
import sys

import numpy as np
import xarray
from netCDF4 import Dataset

VARIABLES = {
    "T2D": ("K", 285, 20),
    "PSFC": ("Pa", 95000, 5000),
    "Q2D": ("kg kg-1", 0.008, 0.005),
    "U2D": ("m s-1", 0, 10),
    "V2D": ("m s-1", 0, 10),
    "SWDOWN": ("W m-2", 400, 300),
    "LWDOWN": ("W m-2", 300, 80),
    "RAINRATE": ("mm s-1", 0.001, 0.0008),
}


def source(path: str, steps: str, file_format: str) -> None:
    """Moving waves with noise, on ERA5's grid. NetCDF-4 is compressed, a field to a chunk."""
    lat, lon = np.linspace(90, -90, 721), np.arange(1440) * 0.25
    noise = np.random.default_rng(1).normal(0, 0.02, (721, 1440)).astype("f4")
    storage = {"zlib": True, "complevel": 1, "chunksizes": (1, 721, 1440)}
    with Dataset(path, "w", format=file_format) as file:
        file.set_fill_off()
        axes = (
            ("time", np.arange(int(steps)), "hours since 2020-06-01 00:00:00"),
            ("lat", lat, "degrees_north"),
            ("lon", lon, "degrees_east"),
        )
        for name, values, units in axes:
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "f8", name).units = units
        for name, (units, _, _) in VARIABLES.items():
            options = storage if file_format == "NETCDF4" else {}
            file.createVariable(name, "f4", ("time", "lat", "lon"), **options).units = units
        for name, values, _ in axes:
            file[name][:] = values
        for step in range(int(steps)):
            for number, (name, (_, mean, swing)) in enumerate(VARIABLES.items()):
                north = np.cos(np.radians(lat) * (5 + number)).astype("f4")
                east = np.sin(np.radians(lon) * (7 + number) + step / 4).astype("f4")
                file[name][step] = mean + swing * (np.outer(north, east) + noise)


def grid(path: str) -> None:
    """1000 by 1200 cells of 4 km over North America, in a Lambert conformal projection."""
    radius, spacing, centre = 6_370_000, 4000, np.radians(40)
    south, north = np.radians([30, 60])

    def stretch(lat: float) -> float:
        return float(np.tan(np.pi / 4 + lat / 2))

    cone = np.log(np.cos(south) / np.cos(north)) / np.log(stretch(north) / stretch(south))
    scale = radius * np.cos(south) * stretch(south) ** cone / cone
    x, y = np.meshgrid((np.arange(1200) - 599.5) * spacing, (np.arange(1000) - 499.5) * spacing)
    to_apex = scale / stretch(centre) ** cone - y
    lat = np.degrees(2 * np.arctan((scale / np.hypot(x, to_apex)) ** (1 / cone))) - 90
    lon = np.degrees(np.arctan2(x, to_apex) / cone) - 97
    with Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        axes = [file.createDimension(*axis).name for axis in (("y", 1000), ("x", 1200))]
        for name, values, units in (("lat", lat, "degrees_north"), ("lon", lon, "degrees_east")):
            file.createVariable(name, "f4", axes).units = units
            file[name][:] = values
        # cdo finds a grid only through a variable on it.
        file.createVariable("land", "i1", axes).coordinates = "lat lon"
        file["land"][:] = 1


def compare(ours: str, theirs: str) -> dict[str, float]:
    """The largest difference, as a share of its field's largest value."""
    differences = []
    with Dataset(ours) as a, Dataset(theirs) as b:
        for name in VARIABLES.keys() & b.variables.keys():
            for step in range(len(b[name])):
                x, y = (np.ma.filled(file[name][step], np.nan) for file in (a, b))
                differences.append(np.abs(x - y).max() / np.abs(y).max())
    return {"difference": float(np.max(differences))}


def read(path: str, name: str) -> None:
    """Fails unless netCDF4, xarray, ncdump and cdo find the same values, and xarray the time."""

    def output(*command: str) -> str:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    with Dataset(path) as file, xarray.open_dataset(path) as opened:
        wanted = file[name][:].ravel()
        assert opened["time"].dtype.kind == "M"
        found = [opened[name].to_numpy().ravel()]
    dumped = output("ncdump", "-v", name, path).rsplit("=", 1)[1].split(";")[0]
    found.append(np.array(dumped.split(","), float))
    found.append(
        np.array(output("cdo", "-s", "outputf,%.9g", f"-selname,{name}", path).split(), float)
    )
    for values in found:
        np.testing.assert_allclose(values, wanted, rtol=1e-6)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]) or {}))
