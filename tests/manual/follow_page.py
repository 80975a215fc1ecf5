"""Follows a page of the manual as a reader would, in the current folder: follow_page.py PAGE

A code block after a line such as `name.cc`: is saved under that name. In a console block, the
lines that begin with "$ " must succeed and print the others, where "..." stands for any text.
A block that neither this nor another test runs is an error, and so is a link that leads nowhere.
"""

import doctest
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(
    r"(?:^`(?P<file>\S+)`:\n\n)?"
    r"^```(?P<language>\w*)(?: (?P<fragment>\w+))?\n(?P<text>.*?)^```",
    re.M | re.S,
)
# Their shell commands install, package or benchmark, which CI and tools/bench do.
PAGES_OF_SET_UP = {"README", "install", "performance"}


def run_session(text):
    lines = text.splitlines(keepends=True)
    # Each line as a whole must succeed, but may handle a failure, as in `false; echo $?`.
    commands = "".join(f"{{ {line[2:]}}} || exit\n" for line in lines if line.startswith("$ "))
    expected = "".join(line for line in lines if not line.startswith("$ "))
    done = subprocess.run(
        ["bash", "-c", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0 or not doctest.OutputChecker().check_output(
        expected, done.stdout, doctest.ELLIPSIS
    ):
        sys.exit(f"The manual says:\n{text}\nbut the status was {done.returncode}:\n{done.stdout}")


def is_run_elsewhere(page, block):
    if block["language"] == "cpp":
        test = Path(__file__).with_name(page.stem.replace("-", "_") + "_test.cc")
        include = f'#include "{page.stem}/{block["fragment"]}.inc"'
        return test.exists() and include in test.read_text(encoding="utf-8")
    if block["language"] == "sh":
        return page.stem in PAGES_OF_SET_UP
    return block["language"] == "python"  # By tests/python/test_manual.py.


def prose_of(page):
    return BLOCK.sub("BLOCK", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def check_prose(page):
    prose = prose_of(page)
    if unread := re.search(r"\n\n {4}.*|.*```.*", prose):
        sys.exit(f"{page}: nothing tries this block; give it a plain, unindented fence:{unread[0]}")
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose)
    ):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            sys.exit(f"{page}: the link to {file}#{anchor} leads nowhere")


def main():
    page = Path(sys.argv[1])
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["file"]:
            Path(block["file"]).write_text(block["text"], encoding="utf-8")
        elif block["language"] == "console":
            run_session(block["text"])
        elif block["language"] not in ("text", "ebnf") and not is_run_elsewhere(page, block):
            sys.exit(f"{page}: nothing tries this block:\n{block['text']}")
    check_prose(page)


if __name__ == "__main__":
    main()
