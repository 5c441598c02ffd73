"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LINKED = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "experiments" / "README.md"]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    """The blocks of one page share their variables."""
    monkeypatch.chdir(tmp_path)
    variables = {"__name__": "__main__"}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")):
        exec(compile(block, page.name, "exec"), variables)


@pytest.mark.parametrize("page", LINKED, ids=name_of)
def test_links_and_anchors_resolve(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors(file), f"{file.name}#{anchor}"


def test_every_page_and_image_is_linked_to():
    targets = {file for page in LINKED for file, _ in links(page) if file != page.resolve()}
    assert {file.resolve() for file in (ROOT / "docs").glob("*.*")} <= targets


def test_pages_that_the_source_names_exist():
    for folder in ("hpo", "spaces", "strategies", "experiments"):
        for source in (ROOT / folder).rglob("*.py"):
            text = source.read_text(encoding="utf-8")
            for page in re.findall(r"\b(?:docs|experiments)/[\w-]+\.md\b", text):
                assert (ROOT / page).exists(), f"{source.name} names {page}"
