"""The page that `detect --html` writes, in a browser at phone width."""

import json
from pathlib import Path

import pytest

from tests.conftest import Run
from tests.evaluators.report.browsing import PHONE, STYLE, accessible, after, fits, launched, opened, texts
from tests.evaluators.report.invented import NASTY
from tests.evaluators.report.real_jobs import SPAN, write_prompts


@pytest.fixture
def browser():
    yield from launched()


@pytest.fixture
def runs(command):
    write_prompts()
    assert command(*SPAN.split()).code == 0
    return Path("runs").resolve()


@pytest.fixture
def evidence(browser, runs, command):
    """The page of `detect`, and the lines that it printed."""
    answers = [f"she walks home and {line['text']}" for line in Run(runs / "span").jsonl("samples")]
    given = [*answers[:3], *answers[-3:], "", NASTY]
    Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in given))
    lines = command("detect", "texts.jsonl", "--run", runs / "span", "--html", "page.html").lines
    for page in opened(browser, PHONE, Path("page.html")):
        yield page, [line | {"text": text} for line, text in zip(lines, given, strict=True)]


def test_the_page_of_detect(evidence, runs):
    page, lines = evidence
    flagged = [line for line in lines if line["watermarked"]]
    assert page.text_content("h1") == f"{len(flagged)} of 8 texts are flagged as watermarked" and flagged
    facts = ["p-value is at most 0.001", "eth. From Watermarking", "scan. It searches"]
    assert all(each in page.inner_text("dl") for each in facts)
    assert Run(runs / "span").results["provenance"]["key_fingerprint"] in page.inner_text("dl")
    assert [each.strip() for each in texts(page, "mark")] == [e["text"][slice(*e["span"])] for e in flagged]
    assert page.locator("text=does not prove who wrote it").count() == len(flagged)
    cues = ["backgroundColor", "textDecorationStyle"]
    (blue, solid), (orange, dotted) = (
        page.locator(f".text {each}").first.evaluate(STYLE, cues) for each in (".for", ".against")
    )
    assert (solid, dotted, blue, orange) == ("solid", "dotted", "rgb(195, 224, 250)", "rgb(255, 223, 168)")
    page.select_option("[name=order]", "weakest")
    p_values = page.locator(".pair").evaluate_all("(texts) => texts.map((text) => text.dataset.p)")
    assert [float(p) for p in p_values if p] == sorted((e["p_value"] for e in lines if e["p_value"]), reverse=True)
    accessible(page)
    assert fits(page)

    page.select_option("[name=verdict]", "flagged")
    address = page.url
    for come_back in (page.go_back, lambda: page.goto(address)):
        page.goto("about:blank")
        come_back()
        assert (page.input_value("[name=verdict]"), page.input_value("[name=order]")) == ("flagged", "weakest")
        assert page.text_content("output") == f"{len(flagged)} of 8 shown"
        assert page.locator(".pair:visible").count() == len(flagged)
    after(page, page.evaluate, "location.hash = 'order=unknown'")
    assert (page.text_content("output"), page.input_value("[name=order]")) == ("8 of 8 shown", "file")
