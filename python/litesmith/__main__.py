"""The `litesmith` command, as the wheel installs it."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would wait until the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
