"""The runtime's choices of device and variant, against the right ones."""

import tempfile
from collections.abc import Iterator

from runs import OURS, Program, paired, ratio_row, seconds_of

SOLVE = [OURS / "anabranch", "solve", "--random", 4096, "--json"]


def placement(rounds: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as cache:

        def program(command: list[object], devices: str = "cpu") -> Program:
            settings = {"ANABRANCH_DEVICES": devices, "ANABRANCH_CACHE": cache}
            return Program(command, settings | {"POCL_CACHE_DIR": cache})

        def second_run_on(ours: Program, peer: Program) -> list[tuple[float, float]]:
            ours.run()
            peer.run()
            return seconds_of(paired(ours, peer, rounds))

        for work, command in (
            ("Cholesky solve, n = 4096", SOLVE),
            ("stencil, 3,200 launches", [OURS / "placement", "stencil"]),
        ):
            times = second_run_on(program(command, "cpu,opencl"), program(command))
            yield ratio_row(f"{work}, CPU and PoCL", "the CPU alone", times, 0.95)

        sorts = program([OURS / "placement", "sorts"])
        for name, peer, target in (
            ("right", "the right variant for each size", 0.95),
            ("comparing", "always by comparing", None),
            ("counting", "always by counting", None),
        ):
            times = second_run_on(sorts, program([OURS / "placement", f"sorts-{name}"]))
            yield ratio_row("sorts of 2¹⁰ to 2²⁰ keys", peer, times, target)
