"""Starts the `sluice` command. It stands outside the package, whose import would load NumPy."""

import os
import signal
import sys


def main() -> None:
    """Replaces this process with the command."""
    # Python ignores these as it starts, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(__file__), "sluice", "_lib", "sluice")
    os.execv(command, ["sluice", *sys.argv[1:]])
