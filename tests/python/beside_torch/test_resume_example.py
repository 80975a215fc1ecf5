"""programs/python/resume_pytorch.py, killed and started again."""

import signal
import subprocess
import sys
from pathlib import Path

import torch

SCRIPT = Path(__file__).resolve().parents[3] / "programs/python/resume_pytorch.py"
STEPS_IN_EPOCH, EPOCHS, SAVE_EVERY = 10, 3, 7
ROWS = 64 * STEPS_IN_EPOCH - 20  # The last batch of each epoch is short.

# Runs the script, but holds it up once it has printed a given line. Otherwise it might finish
# before the signal came.
HELD_UP = """
import builtins, runpy, sys

def report(line, original=print, **options):
    original(line, **options)
    if line.startswith(last_line):
        sys.stdin.read()

builtins.print = report
_, last_line, *sys.argv = sys.argv
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def arguments(checkpoint, workers):
    options = {"rows": ROWS, "epochs": EPOCHS, "save-every": SAVE_EVERY, "workers": workers}
    return [SCRIPT, checkpoint, *(f"--{name}={value}" for name, value in options.items())]


def finish(checkpoint, workers):
    command = [sys.executable, *arguments(checkpoint, workers)]
    return subprocess.check_output(command, text=True, timeout=300).splitlines()


def kill_after(step, checkpoint, workers):
    last_line = f"saved step {step},"
    command = [sys.executable, "-c", HELD_UP, last_line, *arguments(checkpoint, workers)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as script:
        try:
            assert any(line.startswith(last_line) for line in script.stdout)
        finally:
            script.kill()
    assert script.returncode == -signal.SIGKILL


def weights(checkpoint):
    model = torch.load(checkpoint)["model"]
    return {name: tensor.numpy().tobytes() for name, tensor in model.items()}


def test_a_run_killed_within_an_epoch_ends_with_the_same_weights(tmp_path):
    whole, killed = tmp_path / "whole.pt", tmp_path / "killed.pt"
    step = 2 * SAVE_EVERY
    expected = finish(whole, workers=1)

    kill_after(step, killed, workers=2)
    assert weights(killed) != weights(whole)
    lines = finish(killed, workers=3)

    assert lines == [f"resumed after step {step}", *expected[2:]]
    assert lines[-1] == f"finished after step {EPOCHS * STEPS_IN_EPOCH}"
    assert weights(killed) == weights(whole)
