"""Follows a page of the manual as a reader would, in the current folder: follow_page.py PAGE

A code block after a line such as `name.cc`: is saved under that name. In a console block, the
lines that begin with "$ " must succeed and print the others, where "..." stands for any text.
"""

import doctest
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(
    r"(?:^`(?P<name>\S+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.M | re.S
)


def run_session(text):
    lines = text.splitlines(keepends=True)
    commands = "".join(line[2:] for line in lines if line.startswith("$ "))
    expected = "".join(line for line in lines if not line.startswith("$ "))
    done = subprocess.run(
        ["bash", "-c", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0 or not doctest.OutputChecker().check_output(
        expected, done.stdout, doctest.ELLIPSIS
    ):
        sys.exit(f"The manual says:\n{text}\nbut the status was {done.returncode}:\n{done.stdout}")


def main():
    page = Path(sys.argv[1])
    sessions = 0
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["name"]:
            Path(block["name"]).write_text(block["text"], encoding="utf-8")
        elif block["language"] == "console":
            run_session(block["text"])
            sessions += 1
        elif block["language"] != "sh":
            sys.exit(f"{page}: this block has no file name, so nothing tries it:\n{block['text']}")
    if sessions == 0:
        sys.exit(f"{page} has no console block")


if __name__ == "__main__":
    main()
