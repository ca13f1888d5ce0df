import linecache
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import anabranch as ab
import pytest


@pytest.fixture(scope="session", autouse=True)
def settings(tmp_path_factory):
    """In the environment, so that scripts have them too."""
    for name in [name for name in os.environ if name.startswith("ANABRANCH_")]:
        del os.environ[name]
    cache = tmp_path_factory.mktemp("cache")
    os.environ.update(
        ANABRANCH_CACHE=str(cache),
        ANABRANCH_DEVICES="cpu",
        ANABRANCH_THREADS="2",
        POCL_CACHE_DIR=str(cache),
        OPENBLAS_NUM_THREADS="1",
    )


@pytest.fixture
def opencl():
    ab.configure(devices="cpu,opencl")
    if "opencl:0" not in ab.devices():
        pytest.skip("skipped: Python on OpenCL")
    yield "opencl"
    ab.configure()


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    return request.param if request.param == "cpu" else request.getfixturevalue("opencl")


@pytest.fixture(scope="session")
def stand_ins():
    """The variables that give a new process the stand-in drivers of `crates/stand-in`."""
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    program = target / "debug" / "examples" / "stand_in_environment"
    if not program.exists():
        pytest.skip("skipped: Python on the stand-in drivers, which scripts/test builds")
    printed = subprocess.run([program], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    if not printed.stdout:
        pytest.skip(printed.stderr.strip())
    return dict(line.split("=", 1) for line in printed.stdout.splitlines())


@pytest.fixture
def cell(monkeypatch):
    """Runs source as a notebook does, and gives the names that it then has."""

    def execute(text, names=()):
        file, names = f"<cell {abs(hash(text))}>", dict(names)
        entry = len(text), None, text.splitlines(keepends=True), file
        monkeypatch.setitem(linecache.cache, file, entry)
        exec(compile(text, file, "exec"), names)
        return names

    return execute


@pytest.fixture
def script(tmp_path):
    """Starts a program that has imported `ab` and `np`."""
    children = []

    def start(text, **environment):
        path = tmp_path / f"script{len(children)}.py"
        path.write_text("import numpy as np\nimport anabranch as ab\n" + textwrap.dedent(text))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        children.append(
            subprocess.Popen([sys.executable, path], env=os.environ | environment, **pipes)
        )
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


@pytest.fixture
def run(script):
    """Runs such a program to a clean end, and gives what it printed."""

    def finish(text, **environment):
        child = script(text, **environment)
        output, _ = child.communicate(timeout=60)
        assert child.returncode == 0, output
        return output

    return finish
