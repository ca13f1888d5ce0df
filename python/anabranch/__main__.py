"""The `anabranch` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Run the command line, and return its exit status."""
    # Python's handler only sets a flag, which the command would never look at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["anabranch", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
