"""Networks trained on AMD's timings of MIOpen, against the baseline network of the same data."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from runs import DATA, OURS, Program, duration, line, ratio_row, verdict

SEEDS = 5
SPLIT = ("--split", "split_layer", "--json")
# Its table has implausible spikes, which make the mean noise.
NOISY = "miopen_gfx1030_36.csv"


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def prediction_row(work: str, model: Path) -> str:
    seconds = median(
        Program([OURS / "measure", "predict", model]).run()["seconds"] for _ in range(3)
    )
    return line(
        f"a prediction, {work}", duration(seconds), "", "", "", "5 µs", verdict(seconds < 5e-6)
    )


def regret(_rounds: int) -> Iterator[str]:
    with (DATA / "conv" / "baselines.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if (r["split"], r["method"]) == (SPLIT[1], "mlp")]
    for baseline in rows:
        table, command = DATA / "conv" / "timings" / baseline["file"], [OURS / "anabranch", "model"]
        name = table.stem.removeprefix("miopen_")
        with tempfile.TemporaryDirectory() as folder:
            model, runs = Path(folder, "model.json"), []
            for seed in range(SEEDS):
                trained = Program(
                    [*command, "train", table, *SPLIT, "--seed", seed, "-o", model]
                ).run()
                runs.append(trained | Program([*command, "eval", model, table, *SPLIT]).run())
            for key, label in ("regret_mean", "mean"), ("regret_p95", "95th percentile"):
                pairs = [(run[key], float(baseline[key])) for run in runs]
                target = None if (table.name, label) == (NOISY, "mean") else 1
                yield ratio_row(f"regret on `{name}`, {label}", "baseline", pairs, target, percent)
            seconds = median(run["seconds"] for run in runs)
            yield line(f"training on `{name}`", duration(seconds), "", "", "", "", "")
            yield prediction_row(f"`{name}`", model)
