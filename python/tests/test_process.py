"""Signals, exit, `fork` and the command."""

import json
import signal
import subprocess
import sys

import anabranch as ab
import pytest

ENDLESS = """
import time

@ab.kernel
def spin(x):
    while x[0] == 0:
        x[1] += 1

def busy():
    while True:
        pass
"""


@pytest.mark.parametrize(
    "task", ["spin.forall(1)(f.data(np.zeros(2)))", "f.task(busy)", "f.task(time.sleep, 600)"]
)
def test_ctrl_c_ends_a_wait_and_then_the_program(script, task):
    program = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with ab.flow() as f:
        f.task(print, "waiting", priority=1)
        {task}
except KeyboardInterrupt:
    with ab.flow() as f:
        f.task(print, "still works")
"""
    child = script(ENDLESS + program, ANABRANCH_THREADS="1", PYTHONUNBUFFERED="1")
    assert child.stdout.readline() == "waiting\n"
    child.send_signal(signal.SIGINT)
    assert (child.communicate(timeout=30)[0], child.returncode) == ("still works\n", 0)


def test_exit_does_not_wait_for_a_flow_that_was_never_closed(run):
    assert run(ENDLESS + "f = ab.flow()\nf.task(busy)\nf.task(busy)\ntime.sleep(0.05)") == ""


def test_children_have_runtimes_of_their_own(run, tmp_path):
    program = """
    import multiprocessing, os, sys, warnings
    warnings.simplefilter("ignore", DeprecationWarning)

    def total(n):
        x = np.ones(n)
        with ab.flow() as f:
            for part in f.data(x).split(2):
                f.task(np.negative, part.read(), f.empty(part.shape).write())
                f.task(np.ndarray.fill, part.write(), 2)
        return ab.linalg.matmul(x, x)

    if __name__ == "__main__":
        total(2)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(*pool.map(total, [2, 3]))
        with ab.flow() as f:
            sys.stdout.flush()
            if os.fork() == 0:
                try:
                    f.task(print)
                except ab.Error as error:
                    print(error)
                sys.exit()
            print(os.wait()[1])
    """
    refusal = "this flow belongs to the process that forked this one"
    output = run(program, ANABRANCH_TRACE=str(tmp_path / "trace.json"))
    assert output.splitlines() == ["8.0 12.0", "8.0 12.0", refusal, "0"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "negative" for event in events) == 2


def test_the_command_is_there():
    def command(*words):
        return subprocess.run([sys.executable, "-m", "anabranch", *words], capture_output=True)

    assert command("--version").stdout.decode() == f"anabranch {ab.__version__}\n"
    assert command("nonsense").returncode == 2
