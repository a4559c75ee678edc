"""Signal handling for the long-running commands."""

import signal
import sys


def exit_on_sigterm() -> None:
    """Make SIGTERM raise `SystemExit(0)`, so that context managers are closed and the exit code is 0."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
