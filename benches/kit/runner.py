"""Runs each step in a process of its own, within its time limit and the budget."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import summary
from plan import BUDGET, Step
from results import Results, Row

LEAST_SECONDS = 8
LOG_TAIL = 4000


class Runner:
    def __init__(self, out: Path, budget: float, environment: dict[str, str]) -> None:
        self.out, self.results, self.environment = out, Results(out), environment
        self.settings: dict[str, Any] = {}
        """Fields of each step's `Kit`."""
        self._end, self._stretch = time.monotonic() + budget, max(1, budget / BUDGET)
        self._published = 0
        # A peer's first turn only starts it. Its later turns get that much more time.
        self._starting: dict[str | None, float] = {}
        (out / "logs").mkdir(parents=True, exist_ok=True)

    def run(self, step: Step, peer: str | None = None) -> list[Row]:
        """Gives the step's rows. The file gets one more, which says how it ended."""
        started, first = time.monotonic(), len(self.results.rows())
        limit = step.seconds * self._stretch + self._starting.get(peer, 0)
        seconds = min(limit, self._end - started)
        if seconds < min(limit, LEAST_SECONDS):
            self.skip(step, peer, "the budget is spent")
            return []
        log = self.out / "logs" / f"{step.name}{f'-{peer}' if peer else ''}.log"
        doing = log.with_suffix(".doing")
        fields = {"step": step.name, "peer_name": peer, "out": str(self.out), "note": str(doing)}
        fields |= self.settings | {"end": started + seconds}
        code = self._execute([step.function, json.dumps(fields)], log, started + seconds)
        rows = self.results.rows()[first:]

        status = "ok" if code == 0 else "timed out" if code is None else "crashed"
        if code is None and seconds < limit:
            status = "cut short"
        took = time.monotonic() - started
        if peer:
            self._starting.setdefault(peer, took)
        text = f"{took:.1f} s"
        if code:
            text += f", {signal.strsignal(-code)}" if code < 0 else f", exit status {code}"
        if code != 0 and doing.exists():
            text += f", in: {doing.read_text('utf-8')}"
        doing.unlink(missing_ok=True)
        printed = log.read_text("utf-8", "replace").strip()
        if len(printed) > LOG_TAIL:
            printed = f"{printed[: LOG_TAIL // 2]}\n[...]\n{printed[-LOG_TAIL // 2 :]}"
        ending = {"status": status, "text": text, "details": printed, "step_seconds": took}
        self.results.add(step=step.name, peer=peer, work="the whole step", **ending)
        self.publish()
        return rows

    def skip(self, step: Step, peer: str | None, why: str) -> None:
        row = {"work": "the whole step", "status": "skipped", "text": why}
        self.results.add(step=step.name, peer=peer, **row)
        self.publish()

    def publish(self) -> None:
        """Prints the new rows, and writes the summary again."""
        rows = self.results.rows()
        if len(rows) == self._published:
            return
        draft = self.out / "summary.md.new"
        draft.write_text(summary.page(rows), "utf-8")
        draft.replace(self.out / "summary.md")
        # The files matter more than a terminal that has gone.
        with suppress(OSError):
            for row in rows[self._published :]:
                print(summary.progress(row), flush=True)
        self._published = len(rows)

    def _execute(self, arguments: list[str], log: Path, end: float) -> int | None:
        """Gives the exit status, or `None` if the time ran out."""
        command = [sys.executable, "-u", str(Path(__file__).with_name("step.py")), *arguments]
        with log.open("wb") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            child = subprocess.Popen(
                command, env=self.environment, start_new_session=True, **streams
            )
        try:
            while (left := end - time.monotonic()) > 0:
                with suppress(subprocess.TimeoutExpired):
                    return child.wait(min(left, 0.5))
                self.publish()
            return None
        finally:
            # Its group has the programs that it started too.
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            # A process that is stuck in a driver may never die.
            with suppress(subprocess.TimeoutExpired):
                child.wait(3)
