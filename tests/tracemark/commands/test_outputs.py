"""A page or a table never takes the place of data."""

import shutil
from pathlib import Path

from tests.releases import FIXTURE

TEXT = "it is the box that she buys each day for 12 more"


def test_a_page_replaces_only_a_page(command):
    detect = "detect", "mine.txt", "watermark=kgw", "model=tiny", "--html"
    for name in ("mine.txt", "other.jsonl", "page.html"):
        Path(name).write_text(TEXT)
    for name in ("mine.txt", "other.jsonl"):
        assert "holds data" in command(*detect, name).error
        assert Path(name).read_text() == TEXT
    assert command(*detect, "page.html").code == 0
    assert "<section" in Path("page.html").read_text()


def test_a_table_does_not_replace_a_runs_results(command):
    results = shutil.copytree(FIXTURE / "runs" / "watermark", Path("run")) / "results.json"
    before = results.read_bytes()
    assert "holds data" in command("table", "run", "--out", results).error
    assert results.read_bytes() == before
    assert "give its samples.jsonl" in command("detect", "run").error
