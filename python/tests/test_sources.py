"""Where a kernel's source is found, and kernels in other processes."""

import importlib
import os
import pickle
import pty
import subprocess
import sys

import anabranch as ab
import numpy as np
import pytest

MODULE = """import anabranch as ab

def make():
    @ab.kernel
    def k(out):
        out[0] = {}
    return k
"""

CELL = """import numpy as np, anabranch as ab
@ab.kernel
def k(y):
    y[ab.global_id(0)] = 3

y = np.zeros(2); k.forall(2)(y); print("sum", y.sum())
"""


def value_of(kernel):
    out = np.zeros(1)
    kernel.forall(1).options(device="interpreter")(out)
    return out[0]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_model.py").write_text(MODULE.format(1))
    yield importlib.import_module("edited_model"), tmp_path / "edited_model.py"
    del sys.modules["edited_model"]


@pytest.mark.parametrize("edited", [MODULE.format(22), MODULE.format("1.0"), "def (", "x = 1"])
def test_an_edited_file_is_not_taken_for_the_running_code(model, edited):
    module, file = model
    file.write_text(edited)
    with pytest.raises(ab.CompileError, match=r"model.py:4: .* changed on disk .* reload"):
        value_of(module.make())


def test_a_kernel_survives_an_edit_if_its_source_can_be_had(model):
    module, file = model
    file.write_text("# A comment moves every line.\n" + MODULE.format(1))
    decorated = module.make()
    file.write_text(MODULE.format(22))
    assert [value_of(module.make()), value_of(decorated)] == [1, 1]
    assert value_of(importlib.reload(module).make()) == 22


def test_text_that_is_being_executed_is_source():
    for value in 4, 5:
        text, names = MODULE.format(value) + "kernel = make()", {}
        exec(text, names)
        assert value_of(names["kernel"]) == value


def test_a_kernel_in_a_timed_cell(run, tmp_path):
    cells = ["%%time\n" + CELL, "%%time\n" + MODULE.format(7), "make().forall(1)(y); print(y)"]
    program = f"""
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    for cell in {cells!r}:
        shell.run_cell(cell, store_history=True).raise_error()
    """
    output = run(program, IPYTHONDIR=str(tmp_path))
    assert "sum 6.0" in output and "[7. 3.]" in output


def test_a_kernel_at_the_prompt(tmp_path):
    keyboard, terminal = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "PYTHON_BASIC_REPL": "1", "TERM": "dumb"}
    python = subprocess.Popen(
        [sys.executable, "-q"], stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    )
    os.close(terminal)
    with open(keyboard, "r+b", buffering=0) as screen:
        for line in CELL.splitlines():
            shown = b""
            while not shown.endswith((b">>> ", b"... ")):
                shown += screen.read(4096)
            screen.write(line.encode() + b"\n")
        while not (shown := shown + screen.read(4096)).endswith(b"\n>>> "):
            pass
        python.kill()
    python.wait()
    assert b"sum 6.0" in shown


def test_a_program_from_standard_input(tmp_path):
    (file := tmp_path / "program").write_text(CELL)
    with file.open() as program:
        assert subprocess.check_output([sys.executable], stdin=program, text=True) == "sum 6.0\n"


def test_cloudpickle_carries_kernels_to_a_process_without_their_file(run, tmp_path):
    sender = f"""
    import cloudpickle, os, pickle
    SCALE = 3

    @ab.device
    def scaled(x, offset=1):
        return SCALE * x + offset

    @ab.vectorize(["int64(int64)"])
    def half(x):
        return scaled(x) / 2

    def make(extra):
        @ab.kernel
        def fill(y):
            y[ab.global_id(0)] += scaled(2) + extra
        return fill

    fill, compiled = make(10), ab.compile_kernel(make(100), [ab.float64[:]])
    named = ab.kernel(make(1000))

    @ab.kernel
    def negate(y):
        y[0] = -y[0]

    def work():
        y = np.zeros(1)
        for kernel in fill, compiled, named, negate:
            kernel.forall(1)(y)
        return y[0], half(2), compiled.arg_types, negate.__qualname__

    assert all(pickle.loads(pickle.dumps(one)) is one for one in (scaled, half, negate))
    with open({str(tmp_path / "work")!r}, "wb") as file:
        cloudpickle.dump(work, file)
    os.remove(__file__)
    """
    run(sender)
    with open(tmp_path / "work", "rb") as file:
        assert pickle.load(file)() == (-1131, 3, (ab.float64[:],), "negate")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="code has no columns")
def test_a_lambda_inside_another_on_one_line():
    assert (lambda k: ab.vectorize(lambda x: x + k))(2)(1, device="interpreter") == 3
