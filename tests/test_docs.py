"""Every Python example in the manual runs. The blocks of one page share their variables."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```", "", text)):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", text):
        exec(compile(block, page.name, "exec"), variables)
