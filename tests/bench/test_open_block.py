"""Watermarks under DiffusionGemma's sampler, where no neighbour is decoded."""

import numpy as np
import pytest
import torch

import tracemark
from tracemark.bench.decoding.drafting.loop import Drafting
from tracemark.bench.decoding.given_logits import no_prediction
from tracemark.bench.decoding.open_block import add_bias
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.refused_watermarks import without_refused

BIASED = ["kgw", "dmark", "eth", "unigram", "tango", "pattern_mark"]
START = 4


@pytest.fixture(scope="module")
def gemma():
    return tracemark.load_model("tiny_gemma")


def biased(mark, codec, logits, finished):
    """One row's logits, for the block after those finished tokens."""
    size = len(logits)
    answer = torch.nn.functional.pad(finished, (0, size))[None]
    places = torch.arange(START + size)[None]
    step = Step(answer, places < START, places[:, START:], no_prediction(codec, answer), START + size, 0.5)
    found = logits[None].clone()
    add_bias(mark.steering(mark.key), step, found, START)
    return found[0]


def random_logits(codec, size):
    return 2 * torch.randn(size, codec.size, generator=torch.Generator().manual_seed(0))


def test_kgw_follows_the_token_that_its_left_neighbour_ends_on(gemma):
    mark, codec, finished = tracemark.load_watermark("kgw", key="k"), gemma.codec, torch.arange(10, 10 + START)
    logits = random_logits(codec, 20)
    found, left = biased(mark, codec, logits, finished), int(finished[-1])
    for position, own in enumerate(logits):
        if position == 16:  # it shares the first sweep, so its neighbour has no bias yet
            left = int(logits[15].argmax())
        green = torch.from_numpy(mark.rule.is_green(mark.key, np.array([left]), np.arange(codec.size)))
        assert torch.equal(found[position], own + torch.where(green, 1, -1))
        left = int(found[position].argmax())


def test_eth_weighs_both_neighbours_distributions(gemma):
    mark = tracemark.load_watermark("eth", key="k", rule={"top_k": 10**6})
    codec, finished = gemma.codec, torch.arange(10, 10 + START)
    logits, tokens = random_logits(codec, 3), np.arange(codec.size)
    green = torch.from_numpy(mark.rule.is_green(mark.key, tokens[:, None], tokens)).float()
    first = logits[0] + 2 * (green[finished[-1]] + green @ logits[1].softmax(0))
    second = logits[1] + 2 * (first.softmax(0) @ green + green @ logits[2].softmax(0))
    third = logits[2] + 2 * (second.softmax(0) @ green)
    torch.testing.assert_close(biased(mark, codec, logits, finished), torch.stack([first, second, third]))


@pytest.mark.parametrize("name", BIASED)
def test_every_bias_preset_is_detected(gemma, name):
    mark = tracemark.load_watermark(name, key="k")
    [answer] = tracemark.generate(gemma, ["The river"], mark, tokens=96, block=48, max_denoising_steps=2, eos="ban")
    assert mark.detector("exact").test(mark.key, answer.token_ids).p_value < 1e-4


@pytest.mark.parametrize(
    ("name", "reason"),
    [("pairmark", "decoded neighbours"), ("synthid", "decoded neighbours"), ("racemark", "most likely tokens")],
)
def test_what_it_cannot_carry_is_refused_before_any_weights(name, reason):
    config = RunConfig.compose(["experiment=watermark", "model=diffusion_gemma", f"watermark={name}"])
    with pytest.raises(TracemarkError, match=f"watermark={name} .*{reason}"):
        _ = config.decoding


@pytest.mark.parametrize("name", ["dgmark", "gumbel"])
def test_the_order_and_the_draws_leave_a_watermark_where_accepted_tokens_stay(name, monkeypatch):
    """A trained model mostly repeats a token that it is shown, and this one always does."""

    def repeating(self, plan, prediction, logits, redraft=Drafting._redraft):
        shown, accepted = (
            each[plan.rows].gather(1, plan.positions) for each in (self.canvas.sampled, self.canvas.accepted)
        )
        return redraft(self, plan, prediction, logits.scatter_add_(2, shown[..., None], 100.0 * accepted[..., None]))

    monkeypatch.setattr(Drafting, "_redraft", repeating)
    model, mark = tracemark.load_model("tiny"), tracemark.load_watermark(name, key="k")
    how = {"tokens": 64, "block": 16, "sampler": "diffusion_gemma", "eos": "ban", "repeat_penalty": 2}
    marked, plain = (tracemark.generate(model, ["The river"], each, **how)[0] for each in (mark, None))
    test = mark.detector("exact").test
    assert test(mark.key, marked.token_ids).p_value < 1e-3 < test(mark.key, plain.token_ids).p_value


def test_only_refused_points_are_left_out():
    points = [RunConfig.compose(["model=tiny_gemma", f"watermark={name}"]) for name in ("pairmark", "kgw")]
    assert without_refused(points) == points[1:]
    assert without_refused(points[:1]) == points[:1]


@pytest.mark.slow
def test_a_study_leaves_out_what_is_refused_and_says_so(command):
    study = "run", "experiment=watermark_length", "model=tiny", "decoding=diffusion_gemma", "data=builtin"
    study += "attack=none", "data.limit=2", "dry_run=true"
    reply = command(*study, "experiment.watermarks='pairmark,kgw'")
    assert reply.code == 0 and "kgw" in reply.out and "pairmark" not in reply.out
    assert "leaves out pairmark" in reply.err
    assert "watermark=racemark redraws" in command(*study, "watermark=racemark").error
