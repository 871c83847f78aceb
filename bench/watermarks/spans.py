"""Converts a span of the tokens that a detector saw into a span of the user's own text or token ids."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from tracemark.bench.data.padding import kept_parts
from tracemark.bench.models.codec import Codec

Span = tuple[int, int]


def pieces_in(span: Span, pieces: Sequence[str]) -> Span:
    """The [start, end) of the pieces that hold those characters."""
    ends = list(accumulate(map(len, pieces)))
    return bisect_right(ends, span[0]), bisect_left(ends, span[1]) + 1


def character_span(codec: Codec, text: str, token_ids: Sequence[int], span: Span) -> Span:
    """The [start, end) in `text` of that span of `token_ids`, less any whitespace at its ends.

    The ids are those of the text, with or without its padding, or else an answer's own, which spell it.
    """
    start, end = _characters(codec, text, list(token_ids), span)
    inside = text[start:end]
    if not inside.strip():
        return start, end
    return end - len(inside.lstrip()), start + len(inside.rstrip())


def id_span(given: Sequence[int], kept: Sequence[int], span: Span) -> Span:
    """The [start, end) in the `given` ids of that span of those that were `kept` when padding was dropped."""
    places: list[int] = []
    for place, token in enumerate(given):
        if len(places) < len(kept) and token == kept[len(places)]:
            places.append(place)
    return places[span[0]], places[span[1] - 1] + 1


def _characters(codec: Codec, text: str, ids: list[int], span: Span) -> Span:
    for parts in (kept_parts(text, codec.padding_spellings), [(0, len(text))]):
        scored = "".join(text[start:stop] for start, stop in parts)
        if codec.encode(scored) == ids:
            start, end = _covered(codec.spans([scored])[0], span)
            return _place(parts, start), _place(parts, max(end - 1, start)) + 1
    edges = accumulate(map(len, codec.pieces(ids)), initial=max(len(text) - len(codec.spell(ids)), 0))
    start, end = _covered(list(pairwise(edges)), span)
    return min(start, len(text)), min(end, len(text))


def _covered(offsets: Sequence[Span], span: Span) -> Span:
    inside = offsets[span[0] : span[1]]
    return inside[0][0], max(end for _, end in inside)


def _place(parts: Sequence[Span], index: int) -> int:
    """Where a character of the joined parts stands in the text that they are parts of."""
    for start, stop in parts:
        if index < stop - start:
            return start + index
        index -= stop - start
    return parts[-1][1] - 1
