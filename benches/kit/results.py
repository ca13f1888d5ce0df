"""The file of results, with one JSON object on each line. The runner and its steps all append."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

Row = dict[str, Any]

FAILURES = ("failed", "crashed", "timed out")


class Results:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "results.jsonl"

    def add(self, **row: Any) -> None:
        """A row has `step`, `work` and `status`, and may have `text`, `details` and numbers."""
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps(row).encode() + b"\n")

    def rows(self) -> list[Row]:
        rows = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            # The last line may be half written.
            with suppress(ValueError):
                rows.append(json.loads(line))
        return rows
