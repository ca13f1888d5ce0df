"""Random functions give under `jit` what they give without it. Try more with `SEEDS=0..2000`."""

import os
import runpy

import anabranch as ab
import loop_programs
import pytest
from beside_python import has_raised, outcome

SEEDS = range(*map(int, os.environ.get("SEEDS", "0..40").split("..")))


def run(seed, folder):
    """Gives what was done with the outermost loop."""
    path = folder / f"program_{seed}.py"
    path.write_text(loop_programs.source(seed))
    function = runpy.run_path(str(path))["function"]
    jitted = ab.jit(function)
    for call in range(3):
        wanted = outcome(function, loop_programs.arguments(seed, call))
        found = outcome(jitted, loop_programs.arguments(seed, call))
        # Any turn of a parallel loop may fail first, and its integers may not grow freely.
        if not (
            "in prange" in path.read_text() and (has_raised(wanted) or "outgrown" in str(found))
        ):
            assert found == wanted, path.read_text()
        else:
            assert has_raised(found), path.read_text()
    said = [one.outcome.verdict for loop in jitted._made.loops for one in loop.versions]
    assert not any("translating it" in one or "malformed" in one for one in said), said
    return jitted._made.loops[0].versions[0].outcome.verdict


@pytest.mark.parametrize("part", range(4))
def test_random_functions_equal_their_undecorated_runs(part, tmp_path):
    said = [run(seed, tmp_path) for seed in SEEDS[part::4]]
    # A loop that stays in Python would agree in any case.
    assert sum(verdict.startswith(("compiled", "parallel")) for verdict in said) >= 0.6 * len(
        said
    ), said
