"""How a program shows itself in a notebook."""

import shutil
import subprocess

from ._errors import Error
from ._native import Program


def drawn(program: Program) -> dict[str, str]:
    """Returns the program's source, and a picture if it verifies and Graphviz is installed."""
    bundle = {"text/plain": str(program)}
    if shutil.which("dot") is None:
        return bundle
    try:
        graph = program.to_dot()
    except Error:
        return bundle
    picture = subprocess.run(
        ["dot", "-Tsvg"],
        input=graph,
        capture_output=True,
        check=True,
        encoding="utf-8",
        errors="replace",
    )
    return bundle | {"image/svg+xml": picture.stdout}
