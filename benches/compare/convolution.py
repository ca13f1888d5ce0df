"""Convolution against onnxruntime and oneDNN, and the model's choices against the best ones."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernels import VENV
from regret import prediction_row
from runs import (
    DATA,
    OPENMP,
    PEERS,
    Program,
    duration,
    line,
    paired,
    ratio_row,
    seconds_of,
    verdict,
)

SCRIPTS = Path(__file__).parent.parent / "python"
TARGETS = {"vgg_19": 1.5, "resnet_50_v1_5": 1.1, "mobilenet_v2": 1.0}
TUNING_SECONDS = 170


def program(cache: str, *words: object, bound: bool = False) -> Program:
    settings = {
        "ANABRANCH_CACHE": cache,
        "ANABRANCH_DEVICES": "cpu",
        "ONEDNN_PEER": str(PEERS / "conv_onednn.so"),
        "OPENBLAS_NUM_THREADS": "1",
        "TEST_DATA": str(DATA),
    }
    return Program([VENV / "bin" / "python", *words], settings | (OPENMP if bound else {}))


def speed(rounds: int) -> Iterator[str]:
    """With the default model, and the timings of one earlier run."""
    with tempfile.TemporaryDirectory() as cache:
        for network, target in TARGETS.items():
            for batch in (1, 16):
                program(cache, SCRIPTS / "convolution.py", "anabranch", network, batch).run()
                for engine, peer, goal in (
                    ("onnxruntime", "onnxruntime", target),
                    ("onednn", "oneDNN", None),
                    ("onednn-blocked", "oneDNN, in its own layout", None),
                ):
                    ours, theirs = (
                        program(
                            cache, SCRIPTS / "convolution.py", name, network, batch, bound=bound
                        )
                        for name, bound in (("anabranch", False), (engine, goal is None))
                    )
                    times = seconds_of(paired(ours, theirs, rounds if goal else (rounds + 1) // 2))
                    yield ratio_row(f"`{network}`, batch {batch}", peer, times, goal)


def choice(rounds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as cache:
        tune = "tune", "conv", "--budget", TUNING_SECONDS, "--json", "-o", cache
        program(cache, "-m", "anabranch", *tune).run()
        yield prediction_row("`conv.forward`", Path(cache, "conv.forward.json"))
        for path in sorted((DATA / "conv" / "shapes").glob("*.csv")):
            for batch in (1, 16) if path.stem in TARGETS else (1,):
                found = program(
                    cache, SCRIPTS / "convolution_choice.py", path.stem, batch, rounds
                ).run()
                ours, best = found["seconds"], found["best_seconds"]
                cells = duration(ours), "always the best", duration(best), f"**{best / ours:.3f}**"
                yield line(
                    f"`{path.stem}`, batch {batch}", *cells, "0.952", verdict(ours <= 1.05 * best)
                )
