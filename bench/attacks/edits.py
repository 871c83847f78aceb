"""Attacks that need no model: random edits, shuffling, cropping and pasting."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field, PositiveInt

from tracemark.bench.attacks.base import Attack, Means, Rate
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec
from tracemark.bench.words import after_a_word, is_unspaced, sentences, words

T = TypeVar("T")


def choose(places: int, rate: float, stream: np.random.Generator) -> set[int]:
    """That share of the places, rounded at random so that short texts get the rate too."""
    return set(stream.permutation(places)[: int(rate * places + stream.random())].tolist())


@lru_cache(maxsize=4)
def _spellings(codec: Codec) -> dict[int, str]:
    """Ordinary tokens that spell whole characters, as they read inside a text."""
    ids = sorted(set(range(codec.size)) - set(codec.tokenizer.get_added_vocab().values()))
    spelt = {token: codec.continuation([token]) for token in ids}
    return {token: text for token, text in spelt.items() if "\ufffd" not in text}


@lru_cache(maxsize=12)
def _replacements(codec: Codec, of: Literal["tokens", "words", "characters"]) -> list[Any]:
    """A vocabulary with too few characters of an unspaced script gives its words in their place."""
    spelt = _spellings(codec)
    if of == "characters":
        found = {word for text in spelt.values() for word in words(text.strip()) if is_unspaced(word)}
        letters = sorted(word for word in found if word[0].isalpha())
        return letters if len(letters) > 1 else _replacements(codec, "words")
    whole = {f" {text.strip()}" for text in spelt.values() if text[:1] == " " and text.strip().isalpha()}
    replacements: list[Any] = list(spelt) if of == "tokens" else sorted(whole)
    if len(replacements) < 2:
        raise TracemarkError(
            f"the tokenizer has no {of} that the attack could put into a text. "
            "Use attack=delete, or another attack.unit"
        )
    return replacements


class Edit(Attack):
    """Delete, insert before or replace a share of the tokens or words, with ones drawn from the vocabulary."""

    kind = "edit"
    operation: Literal["delete", "insert", "substitute"]
    """The kind of edit. New tokens and words are drawn from the vocabulary."""
    unit: Literal["token", "word", "id"] = "token"
    """What is edited. In scripts without spaces, each character is a `word`.

    `id`, as in dgMARK's paper, edits and scores the generated tokens without passing through text.
    """
    rate: Rate = 0.2
    """The share of the units that is edited."""

    @property
    def label(self) -> str:
        return self.operation + ("" if self.unit == "token" else f"_{self.unit}s")

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        if self.unit == "id":
            raise TracemarkError(
                "attack.unit=id edits token ids, and those edits are lost when the ids become text. "
                "Use it in experiment=watermark, or use unit=token"
            )
        edit = self._words if self.unit == "word" else self._tokens
        return [edit(text, means) for text in texts]

    def edit_ids(self, ids: list[int], text: str, means: Means) -> list[int]:
        """`text` is what they spell, and seeds the edits."""
        return self._edit(ids, means.stream(text), lambda _: _replacements(means.codec, "tokens"))

    def _tokens(self, text: str, means: Means) -> str:
        ids = means.codec.encode(text)
        edited = self.edit_ids(ids, text, means)
        return text if edited == ids else means.codec.spell(edited)

    def _words(self, text: str, means: Means) -> str:
        def replacements(word: str) -> list[str]:
            return _replacements(means.codec, "characters" if is_unspaced(word.lstrip()) else "words")

        given = words(text)
        edited = self._edit(given, means.stream(text), replacements)
        if edited == given:
            return text
        rest = (word if is_unspaced(last.lstrip()) else after_a_word(word) for last, word in pairwise(edited))
        return "".join([*edited[:1], *rest])

    def _edit(self, units: list[T], stream: np.random.Generator, replacements: Callable[[T], list[T]]) -> list[T]:
        chosen, edited = choose(len(units), self.rate, stream), []
        for place, unit in enumerate(units):
            if place in chosen and self.operation != "delete":
                others, new = replacements(unit), unit
                while new == unit:
                    new = others[stream.integers(len(others))]
                edited.append(new)
            if place not in chosen or self.operation == "insert":
                edited.append(unit)
        return edited


class Shuffle(Attack):
    """Put the sentences in another order. The spaces and line breaks between them stay where they were."""

    kind = "shuffle"

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return [self._shuffle(text, means.stream(text)) for text in texts]

    def _shuffle(self, text: str, stream: np.random.Generator) -> str:
        pieces = sentences(text)
        given = moved = pieces[1::2]
        while moved == given and len(set(given)) > 1:
            moved = [given[place] for place in stream.permutation(len(given))]
        pieces[1::2] = moved
        return "".join(pieces)


class Crop(Attack):
    """Keep one stretch, from a random place, and lose the share `rate`."""

    kind = "crop"
    rate: Rate = 0.5
    """The share of the text that is lost."""

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        def crop(text: str) -> str:
            ids = means.codec.encode(text)
            lost = round(self.rate * len(ids))
            start = int(means.stream(text).integers(lost + 1))
            kept = ids[start : start + len(ids) - lost]
            return means.codec.continuation(kept) if start else means.codec.spell(kept)

        return [crop(text) for text in texts]


class Truncate(Attack):
    """Keep the first tokens. It shows detection against length with no further decoding."""

    kind = "truncate"
    tokens: PositiveInt = 32
    """How many tokens are kept."""

    @property
    def amount(self) -> float:
        return self.tokens

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return [means.codec.spell(means.codec.encode(text)[: self.tokens]) for text in texts]


class Paste(Attack):
    """Set the text at a random place inside the data set's own, which makes up `rate` of the whole."""

    kind = "paste"
    rate: Annotated[float, Field(ge=0, le=0.99)] = 0.5
    """The surrounding text's share of the whole."""

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        if not means.donors:
            raise TracemarkError(
                "attack=paste has no text to paste into. Give data.shares a reference part; in Python, give donors="
            )
        return [text.join(self._surroundings(text, means)) for text in texts]

    def true_spans(self, texts: Sequence[str], attacked: Sequence[str], means: Means) -> list[tuple[int, int] | None]:
        spans: list[tuple[int, int] | None] = []
        for text, pasted in zip(texts, attacked, strict=True):
            before, after = self._surroundings(text, means)
            is_there = text.strip() and pasted == before + text + after
            spans.append((len(before), len(before) + len(text)) if is_there else None)
        return spans

    def _surroundings(self, text: str, means: Means) -> tuple[str, str]:
        """What comes before the text, and after it."""
        stream, host = means.stream(text), list[int]()
        needed = round(len(means.codec.encode(text)) * self.rate / (1 - self.rate))
        while len(host) < needed:
            host += means.codec.encode(after_a_word(means.donors[int(stream.integers(len(means.donors)))].strip()))
        cut = int(stream.integers(needed + 1))
        before, after = means.codec.spell(host[:cut]), means.codec.continuation(host[cut:needed])
        space = after_a_word(text).removesuffix(text) if cut else ""
        return before + space, after
