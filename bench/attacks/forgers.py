"""Forgery without the key, in the two ways of TANGO's study (arXiv 2609.35224, §4.3).

The forger knows the tokenizer and the rule's shape. It counts which windows of tokens more watermarked texts than
unwatermarked ones hold, and then chains those without a model, or adds a bias to them while a model decodes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import InstanceOf

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.hashing import digest, generator
from tracemark.bench.watermarks.base import ANY_KEY, Rule, Watermark
from tracemark.bench.watermarks.bias import Bias
from tracemark.bench.watermarks.detectors import Detector
from tracemark.bench.watermarks.keys import Key

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.models.codec import Codec

Window = tuple[int, ...]  # its last token's position mod the period, and then its tokens from the left
PROBES, PROBE_TOKENS = 8, 64
LONGEST_WORD = 8  # tokens
TRIES = 16  # draws for a token that is new evidence and survives tokenising


@dataclass(frozen=True)
class WindowShape:
    """What decides a token's colour, besides the key."""

    lags: tuple[int, ...]
    """How far before a window's last token each of its tokens lies: (0,) for a list, and (1, 0) for adjacent pairs."""
    period: int
    """Of the position; 1 where that does not count."""

    @classmethod
    def of(cls, rule: Rule, vocabulary: int, tokens: int) -> WindowShape:
        """By trying the rule under a key that is not the secret one, so that a user's own need declare nothing."""
        size, stream, reached = max(tokens, PROBE_TOKENS), generator("probe"), set[int]()
        for ids in stream.integers(vocabulary, size=(PROBES, size)):
            other = ids.copy()
            other[size // 2] = (ids[size // 2] + stream.integers(1, vocabulary)) % vocabulary
            reached.update(np.flatnonzero(rule.cells(ANY_KEY, ids).cell != rule.cells(ANY_KEY, other).cell).tolist())
        lags = sorted((place - min(reached) for place in reached), reverse=True) or [0]
        steady = rule.cells(ANY_KEY, np.full(4 * size, ids[0])).cell[size:-size]
        periods = (shift for shift in range(1, size) if (steady[shift:] == steady[:-shift]).all())
        return cls(tuple(lags), next(periods, size))

    def windows(self, ids: Sequence[int]) -> Iterator[Window]:
        for place in range(self.lags[0], len(ids)):
            yield (place % self.period, *(ids[place - lag] for lag in self.lags))


def excess(watermarked: Iterable[Iterable[Any]], plain: Iterable[Iterable[Any]]) -> dict[Any, float]:
    """For each item, how many more watermarked texts than unwatermarked ones hold it, in standard deviations."""
    more = Counter(item for text in watermarked for item in set(text))
    fewer = Counter(item for text in plain for item in set(text))
    return {item: (more[item] - fewer[item]) / math.sqrt(more[item] + fewer[item] + 1) for item in more | fewer}


@dataclass(frozen=True, eq=False)
class GuessedGreenList:
    """The windows that a forger takes for green, each with its excess."""

    shape: WindowShape
    favoured: dict[Window, float]

    @classmethod
    def learn(
        cls, shape: WindowShape, watermarked: Sequence[Sequence[int]], plain: Sequence[Sequence[int]]
    ) -> GuessedGreenList:
        found = excess(map(shape.windows, watermarked), map(shape.windows, plain))
        return cls(shape, {window: found[window] for window in sorted(found) if found[window] > 0})

    @cached_property
    def completions(self) -> list[dict[Window, tuple[list[int], np.ndarray]]]:
        """For each place in a window: by the rest of it, the tokens that fit there and their running sum of excess."""
        tables = []
        for place in range(1, len(self.shape.lags) + 1):
            table = defaultdict[Window, dict[int, float]](dict)
            for window, weight in self.favoured.items():
                table[window[:place] + window[place + 1 :]][window[place]] = weight
            tables.append({rest: (list(own), np.cumsum(list(own.values()))) for rest, own in table.items()})
        return tables

    def chain(self, tokens: int, fillers: Sequence[int], codec: Codec, stream: np.random.Generator) -> list[int]:
        """From the left, each token completes a favoured window that the text lacks, drawn in proportion to its excess.

        Where there is none it opens one, and writes that up to its last token. With nothing learnt it is one of
        `fillers`. A token that would merge with the last is passed over, since that moves every later position.
        """
        ids, used, word = list[int](), set[Window](), tuple[int, ...]()
        lags, period = self.shape.lags, self.shape.period
        planned = dict[int, int]()
        for place in range(tokens):
            rest = (place % period, *(ids[place - lag] if lag <= place else -1 for lag in lags[:-1]))
            tried, opened = {}, {}
            for token, *middle in [(planned[place],)] if place in planned else self._draws(rest, fillers, stream):
                tried[token], opened[token] = (_survives(codec, word, token), (*rest, token) not in used), middle
                if all(tried[token]):
                    break
            ids.append(max(tried, key=tried.__getitem__))
            planned |= {place + lags[0] - lag: token for lag, token in zip(lags[1:], opened[ids[-1]], strict=False)}
            used.add((*rest, ids[-1]))
            word = (ids[-1],) if starts_word(codec, ids[-1]) else (*word[-LONGEST_WORD:], ids[-1])
        return ids

    def bias(self, strength: float) -> Watermark:
        """A watermark of the forger's own making. It reads no key."""
        return Watermark(name="forged", rule=_GuessedRule(guess=self), channel=Bias(strength=strength))

    @cached_property
    def _openers(self) -> dict[int, list[Sequence[int]]]:
        """Each favoured window's first token and those between it and the last, by its position mod the period."""
        found = defaultdict[int, list[Sequence[int]]](list)
        for phase, first, *later in self.favoured:
            found[(phase - self.shape.lags[0]) % self.shape.period].append((first, *later[:-1]))
        return found

    def _draws(self, rest: Window, fillers: Sequence[int], stream: np.random.Generator) -> Iterator[Sequence[int]]:
        """Tokens to try, each followed by those that it binds the chain to."""
        if rest in self.completions[-1]:
            tokens, sums = self.completions[-1][rest]
            yield from ([tokens[sums.searchsorted(stream.random() * sums[-1])]] for _ in range(TRIES))
        openers = self._openers.get(rest[0])
        for _ in range(TRIES):
            drawn = int(stream.integers(len(openers or fillers)))
            yield openers[drawn] if openers else [fillers[drawn]]


@lru_cache(maxsize=1 << 18)
def _survives(codec: Codec, word: tuple[int, ...], token: int) -> bool:
    """Whether a token is still itself after the last word's tokens, once they have passed through text."""
    alone, both = codec.encode_all([codec.spell(word), codec.spell([*word, token])])
    return both == [*alone, token]


@lru_cache(maxsize=1 << 18)
def starts_word(codec: Codec, token: int) -> bool:
    return codec.continuation([token])[:1].isspace()


class _GuessedRule(Rule):
    kind = "guessed"
    guess: InstanceOf[GuessedGreenList]

    def identity(self) -> dict[str, Any]:
        shape, windows = self.guess.shape, list(self.guess.favoured)
        return {"kind": self.kind, "version": self.version, "guess": digest([shape.lags, shape.period, windows])}

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """2 for each favoured window that a token would complete, since the bias channel adds half its strength."""
        import torch

        lags, period, size = self.guess.shape.lags, self.guess.shape.period, step.vocabulary
        total = tokens.new_zeros(tokens.shape, dtype=torch.int8)
        for own, table in zip(lags, self.guess.completions, strict=True):
            others = (
                step.beside(step.answer, own - lag).where(step.beside(step.decoded, own - lag), -1)
                for lag in lags
                if lag != own
            )
            around = torch.stack([(step.positions + own) % period, *others], -1)
            rests, which = around.flatten(0, 1).unique(dim=0, return_inverse=True)
            rows = [table[rest][0] if rest in table else [] for rest in map(tuple, rests.tolist())]
            cells = [row * size + token for row, found in enumerate(rows) for token in found]
            favoured = total.new_zeros(len(rows) * size)
            favoured[torch.tensor(cells, dtype=torch.long, device=tokens.device)] = 2
            total += favoured.view(-1, size)[which].view(*tokens.shape[:2], size).gather(-1, tokens)
        return total

    def detectors(self) -> list[Detector]:
        return []
