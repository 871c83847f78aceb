"""How good generated answers are: perplexity, with repetition beside it, since loops flatter it."""

from itertools import pairwise

import numpy as np

from bench.decoding.generate import Generation
from bench.workspace import Workspace
from evaluators.quality.judge import Judge
from evaluators.stats.bootstrap import Metrics, estimate, ratio_draws


def text_statistics(generation: Generation) -> Metrics:
    codec, ids = generation.codec, [example.id for example in generation.examples]
    answers = [codec.answer_ids(row) for row in generation.arrays["token_ids"]]
    lengths = np.array([len(answer) for answer in answers])
    distinct = np.array([len(set(pairwise(answer))) for answer in answers])
    same = [codec.encode(text) == answer for text, answer in zip(generation.texts, answers, strict=True)]
    steps = np.array([len(set(row)) for row in generation.arrays["commit_step"].tolist()])
    return {
        "n_texts": len(answers),
        **estimate("answer_tokens", ratio_draws(lengths, np.ones(len(ids)), ids)),
        **estimate("distinct_bigrams", ratio_draws(distinct, np.maximum(lengths - 1, 0), ids)),
        **estimate("commit_steps", ratio_draws(steps, np.ones(len(ids)), ids)),
        "n_retokenised_alike": sum(same),
    }


def perplexity(workspace: Workspace, judge: Judge, generation: Generation, name: str = "ppl") -> Metrics:
    """exp of the mean loss over all the answers' tokens."""
    if judge.path is None:
        return estimate(name)
    judged = judge.losses(workspace, [example.prompt for example in generation.examples], generation.texts)
    ids = [example.id for example in generation.examples]
    return estimate(name, np.exp(ratio_draws(judged["loss"], judged["tokens"], ids)))
