"""Texts with each token coloured by its evidence: as a page, or as a part of a notebook's."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from bench.decoding.generate import Generation
from bench.files import write_text
from bench.watermarks.detectors import Detector, Evidence
from evaluators.results.samples import SHOWN, Coloured, coloured_answer

CLASSES = {1: "for", -1: "against", 0: "idle"}
STYLE = """<style>
.tracemark section { display: flex; gap: 2rem; border-top: 1px solid #ddd; padding: .5rem 0 }
.tracemark article { flex: 1; min-width: 0 } .tracemark h2 { font-size: 1em; margin: .3rem 0 }
.tracemark p { white-space: pre-wrap; overflow-wrap: anywhere } .tracemark .prompt { color: #777 }
.tracemark .for { background: #b9e8c4; color: #000 }
.tracemark .against { background: #fad2cf; color: #000; text-decoration: underline dotted }
</style>"""
LEGEND = """<p><span class="for">Green</span> tokens count for the mark and <span class="against">red</span> ones \
against it. Unmarked text has some of each by chance.</p>
"""
HEAD = """<!doctype html>
<meta charset="utf-8"><title>Watermark evidence</title>
<style>body { font: 15px/1.6 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }</style>
<h1>Watermark evidence</h1>
"""


def strength(evidence: Evidence | None) -> str:
    return f"p = {evidence.p_value:.2g} on {evidence.tokens_scored} tokens" if evidence else "too short to score"


def article(heading: str, text: Coloured, prompt: str = "") -> str:
    """The prompt is grey, since it is not scored."""
    marks = text.marks or [0] * len(text.pieces)
    body = "".join(
        f'<span class="{CLASSES[mark]}">{escape(piece)}</span>' for piece, mark in zip(text.pieces, marks, strict=True)
    )
    return f'<article><h2>{escape(heading)}</h2><p><span class="prompt">{escape(prompt)}</span>{body}</p></article>'


def fragment(sections: Iterable[str]) -> str:
    """Its styles reach nothing outside it. The other two classes keep a notebook from typesetting $ as maths."""
    body = "".join(f"<section>{section}</section>\n" for section in sections)
    return f'{STYLE}<div class="tracemark tex2jax_ignore mathjax_ignore">{LEGEND}{body}</div>\n'


def page(sections: Iterable[str]) -> str:
    return HEAD + fragment(sections)


def marked_text(marked: Generation, control: Generation, detector: Detector, path: Path) -> None:
    """The first prompts' marked and unmarked answers, side by side."""
    both = [example for example in marked.examples if example in control.examples][:SHOWN]
    sides = []
    for name, generation in ((marked.watermark, marked), ("unmarked", control)):
        answers = [(coloured_answer(generation, generation.examples.index(each), detector), each) for each in both]
        sides.append([article(f"{name}: {strength(found)}", text, each.prompt) for (text, found), each in answers])
    write_text(path, page(left + right for left, right in zip(*sides, strict=True)))
