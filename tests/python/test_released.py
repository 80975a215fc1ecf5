"""A loader's state that a release stored resumes to the same batches and item seeds."""

import json
import runpy
from pathlib import Path

import pytest

RELEASED = Path(__file__).resolve().parents[1] / "released"
RECORDER = runpy.run_path(str(RELEASED / "record_loader.py"))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        pytest.param(name, stored, id=f"{release}-{name}")
        for release in ["1.1.0"]
        for name, stored in json.loads((RELEASED / release / "loaders.json").read_text()).items()
    ],
)
def test_a_stored_state_resumes_to_its_batches(name, stored):
    loader = RECORDER["LOADERS"][name]()
    loader.load_state_dict(stored["state"])
    assert RECORDER["as_lists"](loader) == stored["rest"]
    assert RECORDER["as_lists"](loader) == stored["next"]
