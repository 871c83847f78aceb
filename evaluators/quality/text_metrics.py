"""How good generated answers are: perplexity, with repetition beside it, since repetition lowers perplexity."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tracemark.bench.attacks.base import Means
from tracemark.bench.generation import Generation
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.quality.metric import Metric, Sample, Weighted
from tracemark.evaluators.quality.notices import count_bigrams
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.stats.intervals import Bounds, Estimate, Metrics, aligned, around, fields, over_keys, ratio
from tracemark.evaluators.stats.sample_values import SampleValues


def key_indices(generation: Generation) -> np.ndarray | None:
    """Of watermarked answers, where they have several keys."""
    indices = [key.index for key in generation.keys]
    return np.array(indices) if generation.settings["watermark"] and len(set(indices)) > 1 else None


def _bigrams(generation: Generation) -> tuple[np.ndarray, np.ndarray]:
    return count_bigrams([generation.codec.answer_ids(row) for row in generation.arrays["token_ids"]])


class WrittenTextMetric(Metric):
    """Of the answer as it was generated, before any attack."""

    reads_detection: ClassVar[bool] = False


class AnswerTokens(WrittenTextMetric):
    kind = "answer_tokens"
    title: ClassVar[str] = "answer tokens"
    higher_is_better: ClassVar[None] = None
    limits: ClassVar[Bounds] = (0, math.inf)

    def measure(self, sample: Sample) -> float:
        return len(sample.original_token_ids or ())

    def estimate(self, found: SampleValues) -> Estimate | None:
        return ratio(found.values)


class DistinctBigrams(WrittenTextMetric):
    kind = "distinct_bigrams"
    title: ClassVar[str] = "distinct bigrams"
    higher_is_better: ClassVar[bool] = True
    limits: ClassVar[Bounds] = (0, 1)

    def measure(self, sample: Sample) -> Weighted:
        [distinct], [pairs] = count_bigrams([sample.original_token_ids or ()])
        return Weighted(distinct / max(pairs, 1), pairs)

    def estimate(self, found: SampleValues) -> Estimate | None:
        return ratio(found.totals.round(), found.weights, self.limits, found.keys)


class Perplexity(WrittenTextMetric):
    """A sample's number is its mean loss. The figure is exp of the mean loss over all the answers' tokens."""

    kind = "ppl"
    higher_is_better: ClassVar[bool] = False
    model: PerplexityModel

    def measure_all(self, samples: Sequence[Sample], means: Means) -> list[Weighted]:
        prompts, answers = [each.prompt for each in samples], [each.original_text or "" for each in samples]
        found = self.model.losses(means.workspace, prompts, answers)
        return [Weighted(loss / max(n, 1), n) for loss, n in zip(found["loss"], found["tokens"], strict=True)]

    def estimate(self, found: SampleValues) -> Estimate | None:
        return perplexity_of(found.totals, found.weights, found.keys)


OF_TEXTS: dict[str, Metric] = {each.kind: each() for each in (AnswerTokens, DistinctBigrams)}


def decoding_statistics(generation: Generation) -> Metrics:
    """What only the loop knows of its answers."""
    codec = generation.codec
    answers = [codec.answer_ids(row) for row in generation.arrays["token_ids"]]
    lengths = np.array([len(answer) for answer in answers])
    same = [codec.encode(text) == answer for text, answer in zip(generation.texts, answers, strict=True)]
    if (steps := drafting_steps(generation.settings, generation.arrays.get("block_start"))) is not None:
        per_step = fields("tokens_per_step", ratio(lengths, steps))
    else:
        steps = np.array([len(set(row)) for row in generation.arrays["commit_step"].tolist()])
        per_step = tokens_per_step(generation.arrays["commit_step"], lengths)
    return {
        "n_texts": len(answers),
        **fields("commit_steps", ratio(steps)),
        **per_step,
        "n_retokenised_alike": sum(same),
    }


def drafting_steps(settings: dict[str, Any], block_start: np.ndarray | None) -> np.ndarray | None:
    """Each answer's steps under DiffusionGemma's sampler, many of which lock no token. None under any other."""
    if block_start is None or settings.get("decoding", {}).get("sampler") != "diffusion_gemma":
        return None
    return (block_start < settings["length"]["tokens"]).sum(1)


def tokens_per_step(commit_step: np.ndarray, lengths: np.ndarray) -> Metrics:
    """The answers' tokens, over the steps up to their last, but for those that only wrote past an answer's end."""
    steps = []
    for row, length in zip(commit_step.tolist(), lengths, strict=True):
        own = set(row[:length])
        up_to_last = set(range(max(own, default=-1) + 1))
        only_past_end = set(row[length:]) - own
        steps.append(len(up_to_last - only_past_end))
    return fields("tokens_per_step", ratio(lengths, np.array(steps)))


def _losses(workspace: Workspace, model: PerplexityModel, generation: Generation) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's summed loss, and its number of tokens."""
    found = model.losses(workspace, [example.prompt for example in generation.examples], generation.texts)
    return found["loss"], found["tokens"]


def perplexity_of(losses: np.ndarray, tokens: np.ndarray, keys: np.ndarray | None = None) -> Estimate | None:
    """Looping answers are rare and have almost no loss, so the lower bound allows for two that the sample lacks."""
    if not (loss := ratio(losses, tokens, keys=keys)):
        return None
    down = math.hypot(loss.down, min(2 * loss.value / len(losses), loss.down))
    with np.errstate(over="ignore"):  # two answers may bound nothing
        return Estimate(*np.exp([loss.value, max(loss.value - down, 0), loss.high]))


def cost(workspace: Workspace, model: PerplexityModel, watermarked: Generation, reference: Generation) -> Metrics:
    """Perplexity over the reference's, and the change in distinct bigrams. Both are paired by prompt."""
    loss = _change(watermarked, reference, _losses(workspace, model, watermarked), _losses(workspace, model, reference))
    with np.errstate(over="ignore"):
        ratio = loss and Estimate(*np.exp([loss.value, loss.low, loss.high]))
    return fields("ppl_ratio", ratio) | fields("bigram_change", bigram_change(watermarked, reference))


def bigram_change(watermarked: Generation, reference: Generation) -> Estimate | None:
    """In the share of distinct bigrams, paired by prompt."""
    change = _change(watermarked, reference, _bigrams(watermarked), _bigrams(reference))
    return change and change.within(-1, 1)


def _change(watermarked: Generation, reference: Generation, *counts: tuple[np.ndarray, np.ndarray]) -> Estimate | None:
    """The difference of two ratios of sums."""
    values, influences = [], []
    for generation, (top, bottom) in zip((watermarked, reference), counts, strict=True):
        if not bottom.sum():
            return None
        values.append(float(top.sum() / bottom.sum()))
        own = (top - values[-1] * bottom) / bottom.sum()
        influences.append(dict(zip((str(example.id) for example in generation.examples), own.tolist(), strict=True)))
    paired = np.subtract(*aligned(*influences))  # the watermarked answers' prompts come first
    found = around(values[0] - values[1], paired)
    return over_keys(found, paired[: len(watermarked.examples)], key_indices(watermarked), (-np.inf, np.inf))
