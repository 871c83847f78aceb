"""Texts with each token coloured by its evidence: as a page, or as a part of a notebook's."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from string import Template

from tracemark.bench.data.base import Example
from tracemark.bench.files import write_text
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.spans import Span, character_span, pieces_in
from tracemark.evaluators.figures.assets import TOKEN_KEY, asset
from tracemark.evaluators.results.meanings import meaning
from tracemark.evaluators.results.samples import SHOWN, Coloured, coloured_answer
from tracemark.evaluators.results.wording import value_word

CLASSES = {1: "for", -1: "against", 0: "idle"}
P_VALUE = (
    "The p-value, p, is the chance that an unwatermarked text shows at least as much evidence. "
    "It is not the chance that this text is unwatermarked."
)


def strength(evidence: Evidence | None) -> str:
    return f"p = {evidence.p_value:.2g} on {evidence.tokens_scored} tokens" if evidence else "too short to score"


def findings(span: Span | None, message: int | None, unit: str = "characters") -> str:
    """The end of a heading, for a detector that says where the watermark is or what it carries."""
    where = f"; the boxed span is {unit} [{span[0]}, {span[1]})" if span else ""
    return where if message is None else f"{where}; the message reads {message}"


def article(heading: str, text: Coloured, prompt: str = "", caveat: str = "", span: Span | None = None) -> str:
    """The prompt is grey, since it is not scored. The pieces that hold the characters of `span` are boxed."""
    votes = text.marks or [0] * len(text.pieces)
    pieces = [
        f'<span class="{CLASSES[vote]}">{escape(piece)}</span>' for piece, vote in zip(text.pieces, votes, strict=True)
    ]
    if span:
        inside = slice(*pieces_in(span, text.pieces))
        pieces[inside] = ["<mark>", *pieces[inside], "</mark>"]
    body = "".join(pieces)
    head = f"<h2>{escape(heading)}</h2>"
    if caveat:
        head += f'<p class="meaning">{escape(caveat)}</p>'
    return f'<article>{head}<p class="text"><span class="prompt">{escape(prompt)}</span>{body}</p></article>'


def section(articles: str, **data: object) -> str:
    """Side by side, where there is room. `data` is what a page sorts and filters by."""
    attributes = "".join(f' data-{name}="{escape(str(value))}"' for name, value in data.items())
    return f'<section class="pair"{attributes}>{articles}</section>\n'


def fragment(sections: Iterable[str]) -> str:
    """Its styles reach nothing outside it. The other two classes keep a notebook from typesetting $ as maths."""
    style = f"<style>{asset('tokens.css')}</style>"
    return f'{style}<div class="tracemark tex2jax_ignore mathjax_ignore">{TOKEN_KEY}{"".join(sections)}</div>\n'


def page(body: str) -> str:
    return Template(asset("evidence.html")).substitute(body=body)


def side_by_side(watermarked: Generation, control: Generation, detector: Detector, path: Path) -> None:
    """The first prompts' watermarked and unwatermarked answers."""
    both = [example for example in watermarked.examples if example in control.examples][:SHOWN]
    pairs = (section(_watermarked(watermarked, each, detector) + _control(control, each, detector)) for each in both)
    head = "<h1>Watermarked and unwatermarked answers</h1>" + facts(tested_for(watermarked.watermark, detector))
    head += f"<p>Both answers to a prompt are tested alike. The grey prompt is not scored. {P_VALUE}</p>"
    if any(key.is_public for key in watermarked.keys):
        head += "<p>These texts carry the public benchmark key, which anyone can detect or forge.</p>"
    write_text(path, page(head + fragment(pairs)))


def tested_for(watermark: str, detector: Detector) -> dict[str, str]:
    return {
        "Watermark": f"{watermark}. {meaning('watermark', watermark)}",
        "Detector": f"{value_word('detector', detector.name)}. {meaning('detector', detector.name)}",
    }


def facts(named: Mapping[str, str]) -> str:
    return "<dl>" + "".join(f"<dt>{name}</dt><dd>{escape(text)}</dd>" for name, text in named.items()) + "</dl>"


def _watermarked(generation: Generation, example: Example, detector: Detector) -> str:
    index, codec = generation.examples.index(example), generation.codec
    text, (coloured, found) = generation.texts[index], coloured_answer(generation, index, detector)
    span = character_span(codec, text, codec.encode(text), found.span) if found and found.span else None
    heading = f"{generation.watermark}: {strength(found)}{findings(span, found.message if found else None)}"
    if generation.messages:
        heading += f"; it was given the message {generation.messages[index]}"
    return article(heading, coloured, example.prompt, span=span)


def _control(generation: Generation, example: Example, detector: Detector) -> str:
    """With no span and no message, which would be noise."""
    coloured, found = coloured_answer(generation, generation.examples.index(example), detector)
    return article(f"unwatermarked: {strength(found)}", coloured, example.prompt)
