"""programs/python/gymnasium_actors.py."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "programs/python/gymnasium_actors.py"


def play(*options):
    """The mean return after each rollout."""
    output = subprocess.check_output([sys.executable, SCRIPT, *options], text=True, timeout=300)
    return [float(line.split()[-1]) for line in output.splitlines() if line.startswith("steps and")]


def test_it_learns_to_balance_the_pole():
    # Another processor rounds otherwise and so plays other episodes. So the limit is three times
    # what the slowest of nine seeds needed.
    returns = play("--seed=1", "--goal=150", "--most-steps=150000")
    assert returns[0] < 40
    assert returns[-1] >= 150


def test_the_seed_decides_the_run():
    first, again, other = (play(f"--seed={seed}", "--most-steps=5000") for seed in (1, 1, 2))
    assert first == again
    assert first != other
