"""Finds the manual's pages that have Python examples, and runs the examples."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMPORT_OF_TORCH = re.compile(r"^\s*(import|from) .*\btorch", re.MULTILINE)


def examples_of(page):
    """The page with all but its Python blocks blanked, so that a traceback has the page's lines."""
    text = (ROOT / page).read_text(encoding="utf-8")
    code = ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def pages(*, with_torch):
    """The pages whose examples import PyTorch, or else the other pages that have examples."""
    names = ["README.md", *sorted(f"docs/{file.name}" for file in ROOT.glob("docs/*.md"))]
    return [
        name
        for name in names
        if (code := examples_of(name)) and bool(IMPORT_OF_TORCH.search(code)) == with_torch
    ]


def run_examples(page):
    """Runs the blocks in order in the working directory, and then the tests that they define."""
    Path("programs").symlink_to(ROOT / "programs")
    for label in ("cat", "dog"):
        Path("photos", label).mkdir(parents=True)
        Path("photos", label, "1.jpg").symlink_to(ROOT / "tests/fuzz/seeds/image/jpeg_progressive")
    names = {"__name__": "__main__"}
    exec(compile(examples_of(page), ROOT / page, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
