"""Proves Anabranch on this machine. It installs nothing, and needs only Python and NumPy."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # An older Python could not even read the other files.
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("error: the kit needs Python 3.10 or later, not " + sys.version)
    # A kit has its own copies of the benchmarks' files, and a checkout has them next door.
    here = Path(__file__).resolve().parent
    sources = [here]
    if not (here / "runs.py").exists():
        sources += [here.parent / name for name in ("python", "peers", "compare")]
    sys.path[:0] = map(str, sources)

    from command import main

    sys.exit(main(sources))
