import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import sluice


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def b():
    return sluice.Builder()


@pytest.fixture(scope="session")
def executor():
    return sluice.Executor(2)


@pytest.fixture
def run(b, executor):
    """Builds the program of `b`, with these values as its results, and runs it."""

    def build_and_run(*values, **feeds):
        b.results("value", values)
        results = list(executor.run(b.build(), feeds).values())
        return results[0] if len(results) == 1 else results

    return build_and_run


@pytest.fixture
def script(tmp_path):
    """Starts a Python process with this code."""
    started = []

    def start(code):
        file = tmp_path / "script.py"
        file.write_text(textwrap.dedent(code))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, "-u", file], text=True, cwd=tmp_path, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
