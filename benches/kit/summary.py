"""The results as a page of Markdown."""

from collections.abc import Iterable, Iterator

from plan import TARGETS
from results import FAILURES, Row
from runs import duration, line

VERDICTS = {True: "yes", False: "**no**", None: "not judged"}


def name(row: Row) -> str:
    return row["step"] + (f" ({row['peer']})" if row.get("peer") else "")


def speed(row: Row, side: str) -> str:
    if side not in row:
        return ""
    rate = f", {row['amount'] / row[side] / 1e9:,.1f} {row['unit']}" if row["amount"] else ""
    return duration(row[side]) + rate


def ratio(row: Row) -> str:
    if "ratio" not in row:
        return ""
    return f"**{row['ratio']:.3g}** ({min(row['ratios']):.3g} to {max(row['ratios']):.3g})"


def outcome(row: Row) -> str:
    if "ratio" in row:
        return f"{duration(row['ours'])} against {duration(row['theirs'])}: {row['ratio']:.3g}"
    return ", ".join(filter(None, [speed(row, "ours"), row["text"]]))


def progress(row: Row) -> str:
    return f"{row['status']:9} {name(row)}: {row['work']}: {outcome(row)}"


def table(heads: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield line(*heads)
    yield line(*["---"] * len(heads))
    for cells in rows:
        yield line(*(cell.replace("|", "\\|").replace("\n", " ") for cell in cells))


def targets(rows: list[Row]) -> Iterator[str]:
    """Where nothing could be judged, the nearest measurements are shown."""
    lines = []
    for key, target in TARGETS.items():
        near = [row for row in rows if row.get("target") == key]
        best_peers = [row for row in near if row["peer"] == near[0]["peer"]]
        shown = [row for row in near if row["met"] is not None] or best_peers[-3:]
        for row in shown:
            lines.append([target.text, f"{name(row)}: {row['work']}", outcome(row)])
            lines[-1].append(VERDICTS[row["met"]])
        if not shown:
            lines.append([target.text, "", "", "not measured"])
    return table(["target", "work", "result", "met"], lines)


def page(rows: list[Row]) -> str:
    def plain(chosen: Iterable[Row]) -> Iterator[str]:
        cells = ([name(row), row["work"], row["status"], row["text"]] for row in chosen)
        return table(["step", "work", "status", "result"], cells)

    def timed(row: Row) -> list[str]:
        ours, theirs = speed(row, "ours"), speed(row, "theirs")
        return [row["work"], ours, row["peer"] or "", theirs, ratio(row), row["text"]]

    failures = [row for row in rows if row["status"] in FAILURES]
    times = [timed(row) for row in rows if "ours" in row]
    sections = {
        "Targets": targets(rows),
        "Failures": plain(failures) if failures else ["Nothing has failed."],
        "Benchmarks": [
            "A ratio is the median of the peer's time over ours, so above 1 we are faster.\n",
            *table(["work", "ours", "peer", "theirs", "ratio", "notes"], times),
        ],
        "Checks and steps": plain(r for r in rows if "ours" not in r and r not in failures),
        "Details": (
            f"### {name(row)}: {row['work']}\n\n````text\n{row['details'].strip()}\n````\n"
            for row in rows
            if row.get("details")
        ),
    }
    parts = (f"## {title}\n\n" + "\n".join(lines) for title, lines in sections.items())
    return "\n\n".join(["# Anabranch on this machine", *parts]) + "\n"
