"""A page of texts with each token coloured by its evidence."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from bench.data.base import Example
from bench.decoding.generate import Generation
from bench.files import write_text
from bench.models.codec import Codec
from bench.watermarks.detectors import Detector, Evidence
from bench.watermarks.keys import Key

SHOWN = 8
HEAD = """<!doctype html>
<meta charset="utf-8"><title>Watermark evidence</title>
<style>
body { font: 15px/1.6 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
section { display: flex; gap: 2rem; border-top: 1px solid #ddd; padding: .5rem 0 }
article { flex: 1; min-width: 0 } h2 { font-size: 1em; margin: .3rem 0 }
p { white-space: pre-wrap; overflow-wrap: anywhere } .prompt { color: #666 }
.for { background: #b9e8c4 } .against { background: #fad2cf; text-decoration: underline dotted }
</style>
<h1>Watermark evidence</h1>
<p><span class="for">Green</span> tokens count for the mark and <span class="against">red</span> ones against it. \
Unmarked text has some of each by chance. A <span class="prompt">grey</span> prompt is not scored.</p>
"""


def article(title: str, prompt: str, text: str, codec: Codec, evidence: Evidence | None) -> str:
    if evidence is None:
        verdict, body = "too short to score", escape(text)
    else:
        verdict, body, done = f"p = {evidence.p_value:.2g} on {evidence.tokens_scored} tokens", "", 0
        for (_, stop), mark in zip(codec.spans([text])[0], evidence.marks, strict=True):
            if stop > done:  # a character split over several tokens takes the first one's colour
                name = {1: "for", -1: "against", 0: "idle"}[int(mark)]
                body += f'<span class="{name}">{escape(text[done:stop])}</span>'
                done = stop
        body += escape(text[done:])
    opening = f'<span class="prompt">{escape(prompt)}</span>'
    return f"<article><h2>{escape(title)}: {verdict}</h2><p>{opening}{body}</p></article>"


def page(sections: Iterable[str]) -> str:
    return HEAD + "".join(f"<section>{section}</section>\n" for section in sections)


def marked_text(marked: Generation, control: Generation, detector: Detector, key: Key, path: Path) -> None:
    """The first prompts' marked and unmarked answers, side by side."""

    def side(arm: Generation, example: Example) -> str:
        text, title = arm.texts[arm.examples.index(example)], "unmarked" if arm is control else arm.watermark
        return article(title, example.prompt, text, arm.codec, detector.test(key, arm.codec.encode(text)))

    both = [example for example in marked.examples if example in control.examples]
    write_text(path, page(side(marked, example) + side(control, example) for example in both[:SHOWN]))
