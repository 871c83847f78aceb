"""Learned bands (LFBB, arXiv 2610.32205): a table puts each token in a band, and the key picks a context's green one.

A unit is a token with the two before it. Departures from the paper:

- There is no distilled predictor. Foresight reads the step's own predictions, as in the paper's ablation.
- Predictions reach one position past the block, not two.
- The table is learned on the run's own prompt set, and is kept with the run. The paper keeps it secret.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PrivateAttr
from scipy import special

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.band_table import BandCount, BandTable
from tracemark.bench.watermarks.base import Rule, signed
from tracemark.bench.watermarks.detectors import PUBLISHED_Z, Cells, Detector, Evidence, first_uses, per_key
from tracemark.bench.watermarks.keys import Ids, Key, draw, lookup, mix
from tracemark.bench.watermarks.pairs import likeliest
from tracemark.bench.watermarks.tails import one_of_each_tail

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.models.codec import Codec

CANDIDATES = 50  # of a position, that are biased and learned from
FORESEEN = 8  # of those, that are credited with the units that they lead to; and the guesses at such a unit's token
CONTEXTS = 4  # guesses at a masked token of a context
ID_BITS = 21
NO_TABLE = (
    "the bands watermark needs the table that it learns in a run of experiment=watermark, which leaves it in bands/. "
    'Give that file as watermark.rule.table=FILE, or in Python as rule={"table": FILE}. '
    "To detect, giving the run is enough"
)


class BandLearning(Settings):
    texts: NonNegativeInt = 32
    """How many unwatermarked answers the bands are learned from. 0 leaves them as a hash of the ids."""
    tilt: Annotated[float, Field(gt=0, le=50)] = 4.0
    """The bias, after the temperature, for which the bands are made best. It owes nothing to the strength."""
    passes: NonNegativeInt = 12
    """The most passes of coordinate ascent."""


class Guesses(NamedTuple):
    """[B, M, K] tokens that may stand at some place, and their weights, which are all 0 where nothing is known."""

    tokens: Tensor
    weights: Tensor


def context_code(first: Ids, second: Ids) -> Ids:
    return (first + 1 << ID_BITS) + second + 1


def unit_code(first: Ids, second: Ids, token: Ids) -> Ids:
    return (context_code(first, second) << ID_BITS) + token


class Bands(Rule):
    """A token is green if it is in the band that the key picks for the two before it. −1 stands before the answer."""

    kind = "bands"
    reads_neighbours = True
    bands: BandCount = 4
    """How many bands the vocabulary is split into. One of them is green in each context."""
    foresight: NonNegativeFloat = 0.5
    """The weight of the two later tokens in whose context a candidate would stand."""
    table: str | None = None
    """The file of a learned table. Without one, a run learns it."""
    learning: BandLearning = BandLearning()
    _learner: Callable[[], BandTable] | None = PrivateAttr(None)
    _partition: BandTable | None = PrivateAttr(None)

    @property
    def learns(self) -> bool:
        return self.table is None and self.learning.texts > 0

    def learn_by(self, learner: Callable[[], BandTable]) -> None:
        """A job's stage, which is called when the table is first needed."""
        self._learner, self._partition = learner, None

    def partition(self, codec: Codec | None = None) -> BandTable:
        """Refused if there is none, or if it is for another tokenizer than `codec`'s."""
        table = self._partition = self._partition or self._found()
        if codec and table.tokenizer and table.tokenizer != codec.fingerprint:
            raise TracemarkError(
                f"band table {table.name} was learned for another tokenizer. Name the model that it is for"
            )
        return table

    def _found(self) -> BandTable:
        if self.table is not None:
            table = BandTable.read(Path(self.table).expanduser())
            if table.bands != self.bands:
                raise TracemarkError(f"{self.table} has {table.bands} bands. Set watermark.rule.bands={table.bands}")
            return table
        if not self.learns:
            return BandTable(self.bands)
        if self._learner is None:
            raise TracemarkError(NO_TABLE)
        return self._learner()

    def identity(self) -> dict[str, Any]:
        """A file counts by its content."""
        return super().identity() | ({} if self.table is None else self._learned())

    def _learned(self) -> dict[str, Any]:
        return {"table": self.partition().name, "learning": None}

    def green_band(self, key: Key, first: Ids, second: Ids, size: int | None = None) -> Ids:
        size = size and size + 1
        words = lookup(key, "band first", first + 1, size) + lookup(key, "band second", second + 1, size)
        return draw(mix(words)) % self.bands

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        import torch

        band, total = self._on_device(step), torch.zeros_like(tokens, dtype=torch.int8)
        for end in range(3):  # of a unit, from the position
            offsets = range(end - 2, end + 1)
            first, second, last = (_written(step, each)[..., None] if each else tokens for each in offsets)
            known = [step.beside(step.decoded, each) | (step.positions + each < 0) for each in offsets if each]
            is_green = band[last] == self.green_band(key, first, second, step.vocabulary)
            total += signed(is_green) * (known[0] & known[1])[..., None]
        return total

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        """Twice the paper's score, since `Bias` halves it. The strength is then its bias before the temperature."""
        candidates = log_probs.topk(min(CANDIDATES, log_probs.shape[-1])).indices
        guesses = partial(
            _guesses, step, *likeliest(step, log_probs, min(FORESEEN, log_probs.shape[-1]), step.temperature)
        )
        score = self._own(key, step, candidates, guesses(-2, CONTEXTS), guesses(-1, CONTEXTS))
        if self.foresight:
            best = candidates[..., :FORESEEN, None, None]
            before, after = guesses(-1, CONTEXTS), guesses(1, CONTEXTS)
            as_second = self._led_to(key, step, (before.tokens[..., None, :, None], best), before, guesses(1, FORESEEN))
            as_first = self._led_to(key, step, (best, after.tokens[..., None, :, None]), after, guesses(2, FORESEEN))
            score[..., :FORESEEN] += self.foresight * (as_second + as_first)
        score = score.masked_fill(_is_end(step, candidates), -1 / self.bands)  # as a red token's
        return log_probs.new_zeros(log_probs.shape).scatter_(-1, candidates, 2 * score)

    def _own(self, key: Key, step: Step, candidates: Tensor, first: Guesses, second: Guesses) -> Tensor:
        """[B, M, K] how far above chance each is green. It is 0 for one that is sure to repeat a unit."""
        green = self.green_band(key, first.tokens[..., :, None], second.tokens[..., None, :], step.vocabulary).flatten(
            2
        )
        weights = (first.weights[..., :, None] * second.weights[..., None, :]).flatten(2)
        is_green = self._on_device(step)[candidates][..., None] == green[:, :, None]
        score = ((is_green.float() - 1 / self.bands) * weights[:, :, None]).sum(-1)
        masked = step.beside(~step.decoded, -2) | step.beside(~step.decoded, -1)
        repeats = _repeats(step, unit_code(first.tokens[..., :1], second.tokens[..., :1], candidates))
        return score.masked_fill(repeats & ~masked[..., None], 0)

    def _led_to(self, key: Key, step: Step, context: tuple[Tensor, Tensor], other: Guesses, last: Guesses) -> Tensor:
        """[B, M, K] the same of a later unit, whose [B, M, K, other, 1] context is a candidate and `other`."""
        tokens = last.tokens[:, :, None, None]
        is_green = self._on_device(step)[tokens] == self.green_band(key, *context, step.vocabulary)
        counts = ~_repeats(step, unit_code(*context, tokens)) & ~_is_end(step, tokens)
        weights = other.weights[:, :, None, :, None] * last.weights[:, :, None, None] * counts
        return ((is_green.float() - 1 / self.bands) * weights).sum((-2, -1))

    def _on_device(self, step: Step) -> Tensor:
        """Each token's band."""
        from tracemark.bench.decoding.transfers import to_device

        table = self.partition(step.prediction.denoiser.codec)
        if table not in step.memo:
            step.memo[table] = to_device(table.of(np.arange(step.vocabulary)), step.answer.device)
        return step.memo[table]

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        first, second = _contexts(ids)
        return Cells(unit_code(first, second, ids), self.partition().of(ids) == self.green_band(key, first, second))

    def detectors(self, codec: Codec | None = None) -> list[Detector]:
        exact = Detector.with_exact_null(partial(self._exact, codec))
        return [per_key(exact), Detector("z", partial(self._z, codec), PUBLISHED_Z)]

    def _counts(self, codec: Codec | None, key: Key, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[contexts, bands] of distinct units, and each token's evidence. Units with one context share its draw."""
        band = self.partition(codec).of(ids)
        cell, green = self.cells(key, ids)
        counted = first_uses(cell)
        distinct, context = np.unique(context_code(*_contexts(ids))[counted], return_inverse=True)
        counts = np.bincount(context * self.bands + band[counted], minlength=len(distinct) * self.bands)
        return counts.reshape(-1, self.bands), np.where(green, 1, -1) * counted

    def _exact(self, codec: Codec | None, key: Key, ids: np.ndarray) -> Evidence:
        counts, marks = self._counts(codec, key, ids)
        return Evidence.of(one_of_each_tail(counts, int((marks > 0).sum())), marks)

    def _z(self, codec: Codec | None, key: Key, ids: np.ndarray) -> Evidence:
        """The paper's score: the same count, standardised by its mean and variance over keys."""
        counts, marks = self._counts(codec, key, ids)
        z = float(((marks > 0).sum() - counts.mean(1).sum()) / math.sqrt(counts.var(1).sum()))
        return Evidence(z, float(special.ndtr(-z)), int(counts.sum()), marks)


def _contexts(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    padded = np.append([-1, -1], ids)
    return padded[:-2], padded[1:-1]


def _written(step: Step, offset: int) -> Tensor:
    return step.beside(step.answer, offset).masked_fill(step.positions + offset < 0, -1)


def _guesses(step: Step, tokens: Tensor, weights: Tensor, offset: int, count: int) -> Guesses:
    """The likeliest few of the answer's [B, L, K] at that offset, with weights that add up to 1."""
    tokens, weights = (step.beside(each[..., :count], offset) for each in (tokens, weights))
    before_answer = (step.positions + offset < 0)[..., None]
    weights = weights.masked_fill(before_answer, 1)
    return Guesses(tokens.masked_fill(before_answer, -1), weights / weights.sum(-1, keepdim=True).clamp(min=1e-30))


def _repeats(step: Step, units: Tensor) -> Tensor:
    """Which of the [B, M, ...] units the answer already holds."""
    from torch.nn.functional import pad

    tokens = pad(step.answer, (2, 0), value=-1).unfold(1, 3, 1).unbind(-1)
    whole = pad(step.decoded, (2, 0), value=True).unfold(1, 3, 1).all(-1)
    return step.holds(units, unit_code(*tokens), whole)


def _is_end(step: Step, tokens: Tensor) -> Tensor:
    import torch

    return torch.stack([tokens == end for end in step.prediction.denoiser.codec.end_ids]).any(0)
