"""Programs written against the first release still work, unchanged.

The Rust blocks of its manual are doc tests of the `cli` crate.
"""

import hashlib
import json
import re
import subprocess
import sys

import pytest
from test_manual_commands import BUILT, ROOT

FOLDER = ROOT / "surface" / "first-release"
CHECKSUMS = re.findall(r"^(\w{64})  (.*)$", (FOLDER / "programs.sha256").read_text(), re.MULTILINE)
PAGES = [
    pytest.param("\n".join(blocks), id=section.split()[0])
    for section in (FOLDER / "manual.md").read_text().split("\n## ")
    if (blocks := re.findall(r"^```python\n(.*?)^```", section, re.DOTALL | re.MULTILINE))
]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_programs_are_as_they_were_released():
    def checksum(path):
        return hashlib.sha256((ROOT / path).read_bytes()).hexdigest()

    assert len(CHECKSUMS) == 8
    assert [path for released, path in CHECKSUMS if checksum(path) != released] == []


# Each also checks its own result. The texts are from what the first release printed.
@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("first_flow", ""),
        ("first_kernel", ""),
        ("heat", "sum of squares 98066718.835"),
        ("conjugate_gradients", "after 20 steps"),
        ("sharded_training", "4 ranks: the error fell from 1.6263 to 0.0300"),
    ],
)
def test_a_rust_example_gives_its_result(name, printed):
    assert printed in output(BUILT / "examples" / name)


@pytest.mark.parametrize(
    "operation", ["cholesky", "cholesky-dense", "lu", "lu-dense", "gemm", "solve"]
)
def test_the_linear_algebra_example_has_a_small_residual(operation):
    assert json.loads(output(BUILT / "examples" / "bench", operation, "100"))["residual"] < 1e-12


def test_the_python_example_solves_the_second_difference(tmp_path):
    diagonal = [f"{i} {i} 2" for i in range(1, 41)]
    below = [f"{i + 1} {i} -1" for i in range(1, 40)]
    matrix = tmp_path / "a.mtx"
    banner = "%%MatrixMarket matrix coordinate real symmetric"
    matrix.write_text("\n".join([banner, "40 40 79", *diagonal, *below]))
    printed = output(sys.executable, ROOT / "python/examples/conjugate_gradients.py", matrix)
    assert float(printed.removeprefix("rank 0: x differs from ones by ")) < 1e-12


@pytest.mark.parametrize("program", PAGES)
def test_the_python_of_its_manual_runs(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    output(sys.executable, "program.py", cwd=tmp_path)
