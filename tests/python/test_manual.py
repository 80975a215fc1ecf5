import os
import re

import pytest


@pytest.mark.parametrize("page", ["docs/python.md", "docs/loader.md", "README.md"])
def test_the_examples_of_a_page_run_in_order(root, tmp_path, monkeypatch, page):
    os.symlink(root / "programs", tmp_path / "programs")
    for name in ("cat", "dog"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        os.symlink(
            root / "tests/fuzz/seeds/image/jpeg_progressive", tmp_path / "photos" / name / "1.jpg"
        )
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (root / page).read_text(), re.DOTALL)
    assert examples
    names = {}
    exec("\n".join(examples), names)
    for name in [name for name in names if name.startswith("test_")]:
        names[name]()
