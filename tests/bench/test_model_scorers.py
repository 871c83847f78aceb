"""Replay and the likelihood bound: the scorers that run the candidates."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from tracemark.bench.attribution.base import Candidate
from tracemark.bench.attribution.features import DDM
from tracemark.bench.attribution.likelihood import draw_masks, likelihood_bound
from tracemark.bench.attribution.replay import RULED_OUT, Replay, replay_step, state_at
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.data.builtin import word_problems
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.generation import generate
from tracemark.trainers.finetune import finetune
from tracemark.trainers.recipe import Recipe


def observe(workspace, model, decoding):
    generation = generate(workspace, model, word_problems()[:10], Length(tokens=8, block=4), decoding, record=True)
    return Trajectories.of(generation, model.name)


@pytest.mark.parametrize("decoding", [Decoding(), Decoding(temperature=1, guidance=1, repeat_penalty=1)])
def test_replay_reproduces_the_record(workspace, tiny, decoding):
    observed = observe(workspace, tiny, decoding)
    for step in (0, 3, 7):
        state = state_at(observed, np.full(len(observed), step), tiny.codec.mask_id)
        replayed, now = replay_step(workspace, tiny, observed, state, ""), observed.commit_step == step
        np.testing.assert_allclose(replayed["confidence"], observed.confidence[:, step], atol=1e-4)
        np.testing.assert_allclose(replayed["logprob"][now], observed.token_logprob[now], atol=1e-3)


def test_replay_tells_checkpoints_apart_when_sampled_and_rounded(workspace, tiny):
    tuned = finetune(workspace, tiny, word_problems()[100:140], Recipe(max_steps=4, learning_rate=2e-3))
    models = tuned.final.model, tuned.early.model
    observed = [observe(workspace, model, Decoding(temperature=1)).rounded(2) for model in models]
    assert set(np.round(observed[0].confidence.astype(float) * 100 % 1, 3).ravel()) <= {0, 1}
    candidates = [Candidate(model.name, each, model) for model, each in zip(models, observed, strict=True)]
    fitted, before = Replay(steps=3).fit(candidates, DDM(), workspace), workspace.cost.forward_passes
    for source, each in enumerate(observed):
        assert (fitted.score(each).argmax(1) == source).all()
    assert workspace.cost.forward_passes - before <= 2 * 2 * 10 * 3

    before = workspace.cost.forward_passes
    commits = Replay(steps=3, statistic="likelihood").fit(candidates, DDM(), workspace).score(observed[0])[:, 0]
    exact = observe(workspace, models[0], Decoding(temperature=1))
    expected = exact.token_logprob[np.isin(exact.commit_step, [1, 4, 6])].reshape(10, 3).mean(1)
    np.testing.assert_allclose(commits, expected, atol=1e-3)
    assert (fitted.score(replace(observed[0], settings={"tokenizer": "another"})) == RULED_OUT).all()
    assert workspace.cost.forward_passes == before


@torch.no_grad()
def mean_over_orders(denoiser, prompt, answer):
    """The bound's exact value: the log-likelihood averaged over every order of decoding."""
    totals = []
    for order in permutations(range(len(answer))):
        canvas, total = [denoiser.codec.mask_id] * len(answer), 0.0
        for j in order:
            logits = denoiser.network(torch.tensor([prompt + canvas])).logits[0, len(prompt) + j]
            total, canvas[j] = total + logits.log_softmax(-1)[answer[j]].item(), answer[j]
        totals.append(total)
    return np.mean(totals)


def test_the_likelihood_bound_equals_its_definition(workspace, tiny, denoiser):
    prompts, texts = ["a long box of", "it", "none"], [" the", " is 12 more", ""]
    exact = [mean_over_orders(denoiser, tiny.codec.template(prompts[i]), tiny.codec.encode(texts[i])) for i in (0, 1)]
    assert likelihood_bound(workspace, tiny, prompts, texts, 1)[0] == pytest.approx(exact[0], abs=1e-4)
    bounds = likelihood_bound(workspace, tiny, prompts, texts, 600)
    assert bounds[1] == pytest.approx(exact[1], rel=0.02)
    assert np.isnan(bounds[2])


def test_mask_counts_are_evenly_spaced():
    assert draw_masks(4, 8, np.random.default_rng(0)).sum(1).tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
