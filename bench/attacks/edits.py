"""Attacks that need no model: random edits, cropping and pasting."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from bench.attacks.base import Attack, Means, Rate
from bench.errors import TracemarkError
from bench.models.codec import Codec


def choose(places: int, rate: float, stream: np.random.Generator) -> set[int]:
    """That share of the places, rounded at random so that short texts get the rate too."""
    return set(stream.permutation(places)[: int(rate * places + stream.random())].tolist())


@lru_cache(maxsize=4)
def _supply(codec: Codec, unit: str) -> list[Any]:
    """Ordinary tokens that spell whole characters, or the words among them."""
    ids = sorted(set(range(codec.size)) - set(codec.tokenizer.get_added_vocab().values()))
    spelt = dict(zip(ids, codec.tokenizer.batch_decode([[token] for token in ids]), strict=True))
    if unit == "token":
        return [token for token, text in spelt.items() if "\ufffd" not in text]
    return sorted({f" {text.strip()}" for text in spelt.values() if text[:1] == " " and text.strip().isalpha()})


class Edit(Attack):
    """Delete, insert before or replace a share of the tokens or words, with ones drawn from the vocabulary."""

    kind = "edit"
    operation: Literal["delete", "insert", "substitute"]
    unit: Literal["token", "word"] = "token"
    rate: Rate = 0.2

    @property
    def label(self) -> str:
        return self.operation + ("_words" if self.unit == "word" else "")

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return [self._edit(text, means) for text in texts]

    def _edit(self, text: str, means: Means) -> str:
        stream, supply = means.stream(text), _supply(means.codec, self.unit)
        units: list[Any] = means.codec.encode(text) if self.unit == "token" else re.findall(r"\s*\S+", text)
        chosen, edited = choose(len(units), self.rate, stream), []
        if not chosen:
            return text
        for place, unit in enumerate(units):
            if place in chosen and self.operation != "delete":
                edited.append(next(new for _ in count() if (new := supply[stream.integers(len(supply))]) != unit))
            if place not in chosen or self.operation == "insert":
                edited.append(unit)
        if self.unit == "token":
            return means.codec.spell(edited)
        return "".join(word if word[0].isspace() or not place else f" {word}" for place, word in enumerate(edited))


class Crop(Attack):
    """Keep one stretch, from a random place, and lose the share `rate`."""

    kind = "crop"
    rate: Rate = 0.5

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        def crop(text: str) -> str:
            ids = means.codec.encode(text)
            lost = round(self.rate * len(ids))
            start = int(means.stream(text).integers(lost + 1))
            return means.codec.spell(ids[start : start + len(ids) - lost])

        return [crop(text) for text in texts]


class Truncate(Attack):
    """Keep the first tokens. It shows detection against length with no further decoding."""

    kind = "truncate"
    tokens: PositiveInt = 32

    @property
    def amount(self) -> float:
        return self.tokens

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return [means.codec.spell(means.codec.encode(text)[: self.tokens]) for text in texts]


class Paste(Attack):
    """Set the text at a random place inside the data set's own, which makes up `rate` of the whole."""

    kind = "paste"
    rate: Annotated[float, Field(ge=0, le=0.99)] = 0.5

    @property
    def amount(self) -> float:
        return self.rate

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        if not means.donors:
            raise TracemarkError(
                "attack=paste has no text to paste into. Give data.shares a reference part; in Python, give donors="
            )
        return [self._paste(text, means) for text in texts]

    def _paste(self, text: str, means: Means) -> str:
        stream, host = means.stream(text), list[int]()
        needed = round(len(means.codec.encode(text)) * self.rate / (1 - self.rate))
        while len(host) < needed:
            host += means.codec.encode(" " + means.donors[int(stream.integers(len(means.donors)))].strip())
        cut = int(stream.integers(needed + 1))
        gap = " " if cut and not text[:1].isspace() else ""
        return means.codec.spell(host[:cut]) + gap + text + means.codec.spell(host[cut:needed])
