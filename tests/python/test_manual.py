"""The manual's Python examples. beside_torch/test_manual_with_torch.py runs those with PyTorch."""

import pytest
from manual_pages import pages, run_examples


@pytest.mark.parametrize("page", pages(with_torch=False))
def test_the_examples_of_a_page_run_in_order(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_pages_are_found_and_sorted_by_whether_they_need_torch():
    assert "docs/python.md" in pages(with_torch=False)
    assert "docs/from-pytorch.md" in pages(with_torch=True)
