"""`make docs` checks the manual's own links. These tests show that it can fail, and cover what it does not see."""

import re
from pathlib import Path

import pytest
import yaml

from docs.tools.website import ROOT, build

SOURCES = ("bench", "benchmarks", "conf", "evaluators", "tracemark", "trainers")


def text(file):
    return Path(file).read_text(encoding="utf-8")


@pytest.fixture
def project(tmp_path):
    files = {
        "README.md": "# Read me\n\n[Home](docs/index.md#the-first-page)",
        "CHANGELOG.md": "# Changes\n\n## In 0.2: `detect`",
        "docs/index.md": "# The first page\n\n[News](../CHANGELOG.md#in-02-detect), [all](examples), `a[0](b)`",
        "docs/examples/mine.py": "print('<mine>')",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "mkdocs.yml").write_text(text(ROOT / "mkdocs.yml").partition("\nnav:")[0])
    return tmp_path


def test_files_outside_the_pages_are_on_the_site_and_nothing_comes_from_another_host(project):
    build(project)
    site = project / "build" / "site"
    assert 'href="repository/CHANGELOG.html#in-02-detect"' in text(site / "index.html")
    assert 'href="examples/mine.py.html"' in text(site / "repository/docs/examples.html")
    assert "&lt;mine&gt;" in text(site / "repository/docs/examples/mine.py.html")
    assert not re.findall(r'<(?:script|link|img)[^>]*(?:src|href)="(?:https?:)?//[^>]*', text(site / "index.html"))


@pytest.mark.parametrize(
    ("page", "link", "said"),
    [
        ("README.md", "docs/index.md#the-last-page", "not built"),
        ("CHANGELOG.md", "docs/gone.md", "CHANGELOG.md links to docs/gone.md"),
        ("docs/index.md", "../../elsewhere.md", "outside the repository"),
    ],
)
def test_a_broken_link_stops_the_build(project, page, link, said):
    (project / page).write_text(f"{text(project / page)}\n\n[broken]({link})")
    with pytest.raises(SystemExit, match=said):
        build(project)


def test_the_navigation_lists_every_page_once():
    nav = str(yaml.load(text(ROOT / "mkdocs.yml"), yaml.BaseLoader)["nav"])
    listed = [page for page in re.findall(r"[\w/]+\.md", nav) if not page.startswith("repository/")]
    assert sorted(listed) == sorted(page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md"))


def test_the_pages_that_the_source_names_exist():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", text(ROOT / page))
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    kinds = (".py", ".yaml", ".html", ".js")
    files = [file for folder in SOURCES for file in (ROOT / folder).rglob("*") if file.suffix in kinds]
    named = {each for file in files for each in re.findall(r"\b(docs/[\w/]+\.md)(?:#([\w-]+))?", text(file))}
    assert named
    assert [page for page, _ in named if not (ROOT / page).is_file()] == []
    assert [(page, anchor) for page, anchor in named if anchor and anchor not in anchors(page)] == []
