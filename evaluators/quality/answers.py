"""How good generated answers are: perplexity, with repetition beside it, since loops flatter it."""

import math
from itertools import pairwise

import numpy as np

from tracemark.bench.decoding.generate import Generation
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.stats.intervals import Estimate, Metrics, aligned, around, fields, over_keys, ratio


def key_indices(generation: Generation) -> np.ndarray | None:
    """Of marked answers, where they have several keys."""
    indices = [key.index for key in generation.keys]
    return np.array(indices) if generation.settings["watermark"] and len(set(indices)) > 1 else None


def bigram_counts(generation: Generation) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's distinct pairs of tokens, and all its pairs."""
    pairs = [list(pairwise(generation.codec.answer_ids(row))) for row in generation.arrays["token_ids"]]
    return np.array([len(set(each)) for each in pairs]), np.array([len(each) for each in pairs])


def text_statistics(generation: Generation) -> Metrics:
    codec = generation.codec
    answers = [codec.answer_ids(row) for row in generation.arrays["token_ids"]]
    lengths = np.array([len(answer) for answer in answers])
    same = [codec.encode(text) == answer for text, answer in zip(generation.texts, answers, strict=True)]
    steps = np.array([len(set(row)) for row in generation.arrays["commit_step"].tolist()])
    return {
        "n_texts": len(answers),
        **fields("answer_tokens", ratio(lengths)),
        **fields("distinct_bigrams", ratio(*bigram_counts(generation), (0, 1), key_indices(generation))),
        **fields("commit_steps", ratio(steps)),
        **tokens_per_step(generation.arrays["commit_step"], lengths),
        "n_retokenised_alike": sum(same),
    }


def tokens_per_step(commit_step: np.ndarray, lengths: np.ndarray) -> Metrics:
    """The answers' tokens, over the steps up to their last, but for those that only wrote past an answer's end."""
    steps = []
    for row, length in zip(commit_step.tolist(), lengths, strict=True):
        own = set(row[:length])
        steps.append(len(set(range(max(own, default=-1) + 1)) - (set(row[length:]) - own)))
    return fields("tokens_per_step", ratio(lengths, np.array(steps)))


def perplexity(workspace: Workspace, judge: PerplexityModel, generation: Generation, name: str = "ppl") -> Metrics:
    """exp of the mean loss over all the answers' tokens."""
    if judge.path is None:
        return fields(name)
    judged = judge.losses(workspace, [example.prompt for example in generation.examples], generation.texts)
    return fields(name, perplexity_of(judged["loss"], judged["tokens"], key_indices(generation)))


def perplexity_of(losses: np.ndarray, tokens: np.ndarray, keys: np.ndarray | None = None) -> Estimate | None:
    """Looping answers are rare and have almost no loss, so the lower bound allows for two that the sample lacks."""
    if not (loss := ratio(losses, tokens, keys=keys)):
        return None
    down = math.hypot(loss.down, min(2 * loss.value / len(losses), loss.down))
    with np.errstate(over="ignore"):  # two answers may bound nothing
        return Estimate(*np.exp([loss.value, max(loss.value - down, 0), loss.high]))


def cost(workspace: Workspace, judge: PerplexityModel, marked: Generation, reference: Generation) -> Metrics:
    """Perplexity over the reference's, and the change in distinct bigrams. Both are paired by prompt."""
    judged = [
        judge.losses(workspace, [example.prompt for example in each.examples], each.texts)
        for each in (marked, reference)
    ]
    loss = _change(marked, reference, *((each["loss"], each["tokens"]) for each in judged))
    with np.errstate(over="ignore"):
        ratio = loss and Estimate(*np.exp([loss.value, loss.low, loss.high]))
    bigrams = _change(marked, reference, bigram_counts(marked), bigram_counts(reference))
    return fields("ppl_ratio", ratio) | fields("bigram_change", bigrams and bigrams.within(-1, 1))


def _change(marked: Generation, reference: Generation, *counts: tuple[np.ndarray, np.ndarray]) -> Estimate | None:
    """The difference of two ratios of sums."""
    values, pulls = [], []
    for generation, (top, bottom) in zip((marked, reference), counts, strict=True):
        if not bottom.sum():
            return None
        values.append(float(top.sum() / bottom.sum()))
        own = (top - values[-1] * bottom) / bottom.sum()
        pulls.append(dict(zip((str(example.id) for example in generation.examples), own.tolist(), strict=True)))
    paired = np.subtract(*aligned(*pulls))  # the marked answers' prompts come first
    found = around(values[0] - values[1], paired)
    return over_keys(found, paired[: len(marked.examples)], key_indices(marked), (-np.inf, np.inf))
