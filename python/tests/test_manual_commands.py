"""Runs each `sh` and `console` block of the manual, in a folder with the files that it names."""

import gzip
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from test_ranks import SHARED_MEMORY_ONLY, launcher

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "debug"
DATA = Path(os.environ.get("ANABRANCH_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
BLOCKS = [
    pytest.param(language, text, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, (language, text) in enumerate(
        re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    )
]
# What is already built or running, what only a cluster has, and sizes that suit a test.
STAND_INS = {
    r"cargo run --release (-p \S+ )?--example (\w+)( --)?": rf"{BUILT}/examples/\2",
    r"cargo run --release --": "anabranch",
    r"^scripts/test|^module load .*": ":",
    r"^srun( --\S+)*": "mpirun -n 2",
    r"\b(2048|4096)\b": "300",
    r"--budget \d+": "--budget 0.1",
}
PUBLIC_FILES = {
    "era5_1995.nc": "netcdf/source/era5_conus_with_terrain_derived.nc",
    "geo_em.d01.nc": "netcdf/geogrid/geo_em_croton.nc",
    "cmip.nc": "netcdf/source/tas_rectilinear_grid_2D.nc",
    "basin.nc": "netcdf/geogrid/colorado_elev.nc",
    ".starpu/sampling": "perfmodels/starpu",
}


@pytest.fixture
def work_folder(tmp_path):
    if not DATA.exists():
        pytest.skip("skipped: the manual's commands need ANABRANCH_TEST_DATA")
    for name, source in PUBLIC_FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(DATA / source)
    (tmp_path / "my-program").symlink_to(BUILT / "examples" / "heat")
    matrix = b"%%MatrixMarket matrix array real general\n2 2\n4\n1\n2\n3\n"
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(matrix))
    (tmp_path / "b.csv").write_text("6\n4\n")
    rows = [f"{n},insertion,{n * n}\n{n},radix,{50 * n}\n" for n in range(10, 9000, 400)]
    for name in "timings.csv", "other_timings.csv":
        (tmp_path / name).write_text("".join(["n,algorithm,time_us\n", *rows]))
    (tmp_path / "cache" / "models").mkdir(parents=True)
    for sample in ROOT.glob("crates/model/tests/version-1/models/*.json"):
        (tmp_path / "cache" / "models" / sample.name).write_bytes(sample.read_bytes())
    return tmp_path


@pytest.mark.parametrize(("language", "text"), BLOCKS)
def test_it_succeeds(language, text, work_folder):
    if language == "console":
        text = "\n".join(re.findall(r"^\$ (.*)", text, re.MULTILINE))
    for pattern, stand_in in STAND_INS.items():
        text = re.sub(pattern, stand_in, text, flags=re.MULTILINE)
    if "mpirun" in text:
        if not launcher("MPICH"):
            pytest.skip("skipped: the manual's commands under MPI")
        text = text.replace("mpirun", shlex.join(launcher("MPICH")))
    if "oclgrind" in text and not Path("/usr/lib/oclgrind").exists():
        pytest.skip("skipped: the manual's commands under oclgrind")
    own = {"PATH": f"{BUILT}:{os.environ['PATH']}", "ANABRANCH_CACHE": f"{work_folder}/cache"}
    settings = os.environ | SHARED_MEMORY_ONLY | own | {"HOME": str(work_folder)}
    command = ["timeout", "--kill-after=5", "200", "bash", "-ec", text]
    ran = subprocess.run(
        command,
        cwd=work_folder,
        env=settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, f"{text}\n{ran.stdout}{ran.stderr}"


def test_every_page_with_rust_is_a_doc_test():
    roots = "".join(path.read_text() for path in ROOT.glob("crates/*/src/lib.rs"))
    pages = [page for page in ROOT.glob("docs/*.md") if "```rust" in page.read_text()]
    assert pages and [page for page in pages if f'/docs/{page.name}")]' not in roots] == []
