"""The runner of benches/kit, and its random flows."""

import json
import os
import textwrap
from pathlib import Path

import pytest

BENCHES = Path(__file__).parents[2] / "benches"
SOURCES = [str(BENCHES / name) for name in ("kit", "python", "peers", "compare")]

STEPS = """
    import os, signal, time
    from pathlib import Path

    def crash(kit):
        kit.row("before the crash")
        kit.doing("crashing")
        os.kill(os.getpid(), signal.SIGSEGV)

    def hang(kit):
        kit.row("before the hang", Path(kit.out, "summary.md").read_text("utf-8"))
        time.sleep(600)

    def go_on(kit):
        with kit.attempt("a mistake"):
            raise ValueError("no good")
        kit.row("after the mistake")
"""


@pytest.fixture(autouse=True)
def sources(monkeypatch):
    for path in SOURCES:
        monkeypatch.syspath_prepend(path)


def test_the_runner_outlives_a_crash_and_a_hang_and_keeps_what_came_before(tmp_path):
    from plan import Step
    from runner import Runner

    (tmp_path / "unruly.py").write_text(textwrap.dedent(STEPS))
    runner = Runner(tmp_path, 100, os.environ | {"PYTHONPATH": str(tmp_path)})
    for name, seconds in ("crash", 30), ("hang", 3), ("go_on", 30):
        runner.run(Step(name, f"unruly:{name}", seconds))
    Runner(tmp_path, 0.1, {}).run(Step("late", "unruly:go_on", 30))

    rows = list(map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines()))
    assert [(row["step"], row["status"]) for row in rows] == [
        *[("crash", "ok"), ("crash", "crashed"), ("hang", "ok"), ("hang", "timed out")],
        *[("go_on", "failed"), ("go_on", "ok"), ("go_on", "ok"), ("late", "skipped")],
    ]
    assert "in: crashing" in rows[1]["text"] and "in crash" in rows[1]["details"]
    assert "before the crash" in rows[2]["text"], "the summary was not written in time"
    assert "in hang" in rows[3]["details"] and rows[3]["step_seconds"] < 10
    assert "ValueError: no good" in (tmp_path / "summary.md").read_text("utf-8")


def test_random_flows_equal_their_serial_runs(opencl):
    from random_flows import Program
    from steps.flows import families

    programs = [
        Program(seed, family, 96) for seed, family in enumerate(families("opencl:0").values())
    ]
    assert all(program.check() > 30 for program in programs)
    assert any(program.first_fault for program in programs)

    spoilt = Program(0, programs[0].family, 96)
    spoilt.arrays[-1] += 1
    with pytest.raises(AssertionError, match="in array"):
        spoilt.check()
