"""`anabranch regrid` against `cdo`, from file to file, and whether other tools read its output."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from runs import (
    DATA,
    INHERITED,
    OURS,
    TARGET,
    THREADS,
    Program,
    Result,
    fastest,
    line,
    paired,
    ratio_row,
    seconds_of,
    verdict,
)

CASE = [TARGET / "venv/bin/python", "benches/peers/regrid_case.py"]
NETCDF = DATA / "netcdf"


class Timed(Program):
    """A whole process whose last argument is its output. It starts with no weights, no output
    and nothing left for the disk to write."""

    def run(self) -> Result:
        command = [str(word) for word in self.command]
        Path(command[-1]).unlink(missing_ok=True)
        cache = Path(command[-1]).with_name("cache")
        shutil.rmtree(cache / "weights", ignore_errors=True)
        os.sync()
        settings = INHERITED | self.settings | {"ANABRANCH_CACHE": str(cache)}
        started = time.perf_counter()
        child = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"error: {' '.join(command)} failed")
        return {"seconds": time.perf_counter() - started, "peak_bytes": usage.ru_maxrss * 1024}


def case(*words: object) -> Result:
    return Program([*CASE, *words]).run()


def ours(source: Path, grid: Path, folder: Path, *options: str) -> Timed:
    command = [OURS / "anabranch", "regrid", source, "--to", grid, *options]
    return Timed([*command, "-o", folder / "ours.nc"])


def cdo(operator: str, source: Path, folder: Path, *options: object) -> Timed:
    return Timed(["cdo", "-s", "-f", "nc2", *options, operator, source, folder / "cdo.nc"])


def difference(folder: Path) -> float:
    found = float(case("compare", folder / "ours.nc", folder / "cdo.nc")["difference"])
    if not found <= 1e-5:
        sys.exit(f"error: the results differ from cdo's by {found:.1e} of their largest value")
    return found


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB"


def regridding(rounds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=TARGET) as name:
        folder = Path(name)
        yield from agreement(folder)
        grid, source = folder / "grid.nc", folder / "source.nc"
        case("grid", grid)
        remap = f"remapbil,{grid}"
        case("source", source, 24, "NETCDF3_64BIT_OFFSET")
        choices = ([], ["--single"])
        peer = fastest(cdo(remap, source, folder, "-P", THREADS, *choice) for choice in choices)
        title = f"`cdo {' '.join(map(str, peer.command[4:-3]))} remapbil`"
        program = ours(source, grid, folder)
        # The kernel is compiled once.
        program.run()

        pairs = paired(program, peer, rounds)
        difference(folder)
        yield ratio_row("8 variables, 24 steps", title, seconds_of(pairs), 3)
        peak, theirs = (max(run["peak_bytes"] for run in side) for side in zip(*pairs, strict=True))
        cells = (megabytes(peak), "cdo", megabytes(theirs), "", "300 MB", verdict(peak < 300e6))
        yield line("its peak memory", *cells)
        pairs = paired(ours(source, grid, folder, "--sync"), peer, rounds)
        yield ratio_row("with `--sync`", "cdo, which does not sync", seconds_of(pairs), None)

        case("source", source, 24, "NETCDF4")
        pairs = paired(program, peer, rounds)
        difference(folder)
        yield ratio_row("from compressed NetCDF-4", "cdo", seconds_of(pairs), None)

        case("source", source, 240, "NETCDF3_64BIT_OFFSET")
        longer = program.run()["peak_bytes"]
        target = ("within 2%", verdict(longer <= 1.02 * peak))
        yield line(
            "peak memory, 240 steps", megabytes(longer), "24 steps", megabytes(peak), "", *target
        )


def agreement(folder: Path) -> Iterator[str]:
    """On the public data: cdo's results, and that four readers see the same values."""
    source = NETCDF / "source/era5_conus_with_terrain_derived.nc"
    if not source.exists():
        print("skipped: comparing with cdo; set ANABRANCH_TEST_DATA", file=sys.stderr)
        return
    colorado, croton = NETCDF / "geogrid/colorado_elev.nc", NETCDF / "geogrid/geo_em_croton.nc"
    ours(source, colorado, folder, "--method", "conservative").run()
    cdo(f"remapcon,{colorado}", source, folder).run()
    found = f"{difference(folder):.0e}"
    yield line(
        "conservative onto Colorado, difference", found, "`cdo remapcon`", "", "", "1e-05", "yes"
    )
    for grid in (colorado, croton):
        ours(source, grid, folder, "--downscale", "--ldasin", str(folder / grid.stem)).run()
        for output in (folder / "ours.nc", *(folder / grid.stem).iterdir()):
            case("read", output, "T2D")
