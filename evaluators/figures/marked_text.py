"""Texts with each token coloured by its evidence: as a page, or as a part of a notebook's."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template

from tracemark.bench.files import write_text
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.evaluators.figures.assets import LEGEND, asset
from tracemark.evaluators.results.samples import SHOWN, Coloured, coloured_answer

CLASSES = {1: "for", -1: "against", 0: "idle"}


def strength(evidence: Evidence | None) -> str:
    return f"p = {evidence.p_value:.2g} on {evidence.tokens_scored} tokens" if evidence else "too short to score"


def article(heading: str, text: Coloured, prompt: str = "", meaning: str = "") -> str:
    """The prompt is grey, since it is not scored."""
    marks = text.marks or [0] * len(text.pieces)
    body = "".join(
        f'<span class="{CLASSES[mark]}">{escape(piece)}</span>' for piece, mark in zip(text.pieces, marks, strict=True)
    )
    head = f"<h2>{escape(heading)}</h2>"
    if meaning:
        head += f'<p class="meaning">{escape(meaning)}</p>'
    return f'<article>{head}<p class="text"><span class="prompt">{escape(prompt)}</span>{body}</p></article>'


def section(articles: str, **data: object) -> str:
    """Side by side, where there is room. `data` is what a page sorts and filters by."""
    attributes = "".join(f' data-{name}="{escape(str(value))}"' for name, value in data.items())
    return f'<section class="pair"{attributes}>{articles}</section>\n'


def fragment(sections: Iterable[str]) -> str:
    """Its styles reach nothing outside it. The other two classes keep a notebook from typesetting $ as maths."""
    style = f"<style>{asset('marks.css')}</style>"
    return f'{style}<div class="tracemark tex2jax_ignore mathjax_ignore">{LEGEND}{"".join(sections)}</div>\n'


def page(body: str) -> str:
    return Template(asset("evidence.html")).substitute(body=body)


def marked_text(marked: Generation, control: Generation, detector: Detector, path: Path) -> None:
    """The first prompts' marked and unmarked answers, side by side."""
    both = [example for example in marked.examples if example in control.examples][:SHOWN]
    sides = []
    for name, generation in ((marked.watermark, marked), ("unmarked", control)):
        answers = [(coloured_answer(generation, generation.examples.index(each), detector), each) for each in both]
        sides.append([article(f"{name}: {strength(found)}", text, each.prompt) for (text, found), each in answers])
    pairs = (section(left + right) for left, right in zip(*sides, strict=True))
    head = "<h1>Marked and unmarked answers</h1>"
    if any(key.is_public for key in marked.keys):
        head += "<p>These texts carry the public benchmark key, which anyone can detect or forge.</p>"
    write_text(path, page(head + fragment(pairs)))
