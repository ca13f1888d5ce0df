"""The package's command, on files that Python writes."""

import collections
import json
import pickle
import resource
import subprocess
import sys

import numpy as np
import pytest

NAME = "cudnn6.0-5_2-forward.pickle"
CASE = {"n": 2, "c": 3, "h": 8, "w": 8, "k": 4, "r": 3, "s": 3, "pad_h": 1, "pad_w": 1}
WORK = 2 * 3 * 4 * 8 * 8 * 3 * 3


def command(folder, line, **options):
    words = [sys.executable, "-m", "anabranch", *line.split()]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize(
    ("protocol", "dtype", "order", "inputs"),
    [
        (0, "<f4", "C", 9),
        (1, ">f8", "F", 9),
        (2, "<f4", "F", 9),
        (2, "<f8", "C", 12),
        (3, "<f2", "C", 9),
        (4, "<f8", "C", 8),
        (5, "<f4", "C", 9),
        (5, ">f8", "F", 1),
    ],
)
def test_a_pickle_predicts_as_numpy_does(tmp_path, protocol, dtype, order, inputs):
    random = np.random.default_rng(protocol)

    def array(low, high, *shape):
        return random.uniform(low, high, shape).astype(dtype, order=order)

    weights = [array(-0.2, 0.2, 40, inputs), array(-0.2, 0.2, 8, 40)]
    biases = [array(-1, 1, 40), array(-1, 1, 8)]
    alpha, beta = array(1e3, 2e3, 8), array(1, 2, 8)
    beta.flags.writeable = False
    kind = collections.OrderedDict if protocol % 2 else dict
    content = kind(W=weights, b=biases, alpha=alpha, beta=beta, loss=np.float32(1), rate=0.1)
    (tmp_path / NAME).write_bytes(pickle.dumps(content, protocol))
    imported = command(tmp_path, f"model import {NAME} -o model.json")
    assert imported.returncode == 0, imported.stderr
    assert ("nine inputs" in imported.stderr) == (inputs != 9)

    case = CASE if inputs == 9 else {f"input_{i}": i + 1 for i in range(inputs)} | {"work": WORK}
    values = " ".join(f"{name}={value}" for name, value in case.items())
    predicted = json.loads(command(tmp_path, f"model predict model.json {values} --json").stdout)
    x = np.array(list(case.values())[:inputs], float)
    outputs = weights[1] @ np.maximum(weights[0] @ x + biases[0], 0) + biases[1]
    times = [variant["time_ms"] for variant in predicted["variants"]]
    np.testing.assert_allclose(times, 2 ** (beta * outputs) * WORK / alpha, rtol=1e-4)


def test_the_command_keeps_its_input_and_leaves_no_part_of_an_output(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(200))
    before = (tmp_path / "a.npy").read_bytes()
    assert "also an input" in command(tmp_path, "solve a.npy -o ./a.npy").stderr

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    limited = command(tmp_path, "solve a.npy -o x.npy", preexec_fn=limit)
    assert limited.returncode == 1
    assert "x.npy: cannot write: File too large" in limited.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
