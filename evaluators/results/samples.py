"""The lines of samples.jsonl, and the colouring of tokens that every viewer shows."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from tracemark.bench.generation import Generation
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.spans import character_span

SHOWN = 8  # samples of each generation that also carry what the viewers draw


class Coloured(NamedTuple):
    pieces: list[str]
    """Together they spell the text."""
    marks: list[int] | None
    """For each piece: 1 for the watermark, −1 against it, 0 not counted. None if the text was not scored."""


def colour(codec: Codec, text: str, evidence: Evidence | None, pieces: list[str] | None = None) -> Coloured:
    """A detector sees the text tokenised afresh, so each piece takes the evidence of the token in which it starts.

    By default the pieces are those tokens. A generated answer's own may differ from them.
    """
    stops = list(accumulate((stop for _, stop in codec.spans([text])[0]), max))
    if pieces is None:
        pieces = [text[start:stop] for start, stop in pairwise(sorted({0, *stops, len(text)}))]
    if evidence is None:
        return Coloured(pieces, None)
    starts = list(accumulate(map(len, pieces), initial=0))[:-1]
    tokens = np.searchsorted(stops, starts, "right")
    return Coloured(pieces, np.append(evidence.marks, 0)[tokens].astype(int).tolist())  # 0 for text past the last token


def coloured_answer(generation: Generation, index: int, detector: Detector | None) -> tuple[Coloured, Evidence | None]:
    codec, text = generation.codec, generation.texts[index]
    evidence = detector.test(generation.keys[index], codec.encode(text)) if detector else None
    pieces = codec.answer_pieces(generation.arrays["token_ids"][index])
    return colour(codec, text, evidence, pieces), evidence


def detection(
    codec: Codec, text: Coloured, token_ids: Sequence[int], detector: Detector, evidence: Evidence | None
) -> dict[str, Any]:
    """One of a line's `detections`. Its `span` is in characters."""
    found: dict[str, Any] = {"detector": detector.name, "marks": text.marks}
    if evidence:
        found |= {"tokens_scored": int(evidence.tokens_scored), "p_value": float(evidence.p_value)}
        if evidence.span:
            found["span"] = list(map(int, character_span(codec, "".join(text.pieces), token_ids, evidence.span)))
        if evidence.message is not None:
            found["message"] = int(evidence.message)
    return found


def answer_detection(generation: Generation, index: int, detector: Detector) -> dict[str, Any]:
    """Of an answer as it was generated."""
    codec, (coloured, evidence) = generation.codec, coloured_answer(generation, index, detector)
    return detection(codec, coloured, codec.encode(generation.texts[index]), detector, evidence)


def sample_lines(
    generation: Generation, detector: Detector | None = None, watermark: str | None = None
) -> list[dict[str, Any]]:
    """`watermark` is the one that the detector tests for, if the answers do not carry it."""
    lines = [generation.sample(index) | {"generation": generation.name} for index in range(len(generation.examples))]
    if generation.watermark != "none":
        for line, key in zip(lines, generation.keys, strict=False):
            line["key_index"] = key.index
    for index, line in enumerate(lines[:SHOWN]):
        line |= coloured_answer(generation, index, None)[0]._asdict()
        if detector:
            found = answer_detection(generation, index, detector) | {"watermark": watermark or generation.watermark}
            line |= {"marks": found["marks"], "detections": [found]}
    return lines
