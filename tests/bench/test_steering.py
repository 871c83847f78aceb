"""A user's own hooks: what each can do, and the state and randomness that each sample keeps."""

import numpy as np
import pytest
import torch

from tests.bench.test_loop import IDS, PROMPTS, dgmark
from tests.stubs import Fixed, decode
from tracemark import Channel, Key, Rule, Steering, TracemarkError, Watermark
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.generation import generate
from tracemark.bench.watermarks.order import Order
from tracemark.bench.watermarks.parity import Parity

LENGTH, SAMPLED = Length(tokens=12, block=6), Decoding(temperature=1, top_k=5)


def steering(**hooks):
    return type("Mine", (Steering,), hooks)()


def write(denoiser, hooks, decoding=SAMPLED, rows=slice(None), seed=0):
    return decode(
        denoiser, [denoiser.codec.template(p) for p in PROMPTS[rows]], IDS[rows], LENGTH, decoding, seed, hooks
    )


def wide_head(codec):
    """Tokens 40 to 42 have probabilities 0.6, 0.3 and 0.1, and the likeliest id lies past the tokenizer."""
    table = np.full((12, codec.size + 7), -np.inf)
    table[:, 40:43], table[:, -1] = np.log([0.6, 0.3, 0.1]), 1
    return Fixed(codec, table)


def test_each_hook_has_its_effect_and_sees_only_the_tokenizers_ids(tiny):
    def least_likely(self, step, tokens, probs):
        assert tokens.max() < step.vocabulary
        np.testing.assert_allclose(probs[0, 0].sort().values[-3:], [0.1, 0.3, 0.6], rtol=1e-5)
        return probs.masked_fill(probs == 0, 2).argmin(-1)

    def towards_41(self, step, log_probs):
        return 50 * (torch.arange(step.vocabulary) == 41).expand_as(log_probs)

    model = wide_head(tiny.codec)
    assert (write(model, steering(bias=towards_41))["token_ids"] == 41).all()
    for decoding in (SAMPLED, Decoding(temperature=1)):
        assert (write(model, steering(draw=least_likely), decoding)["token_ids"] == 42).all()
    from_the_right = write(model, steering(favour=lambda self, step, *_: step.positions))
    assert from_the_right["commit_step"][0].tolist() == [5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6]
    assert set(write(model, dgmark(lookahead=3))["token_ids"].ravel()) == {40, 41, 42}


class Counting(Steering):
    """Forces the token 40 + the sample's own secret + the number of tokens that it has written."""

    random = True

    def start(self, tokens, vocabulary, stream):
        return {"written": 0, "secret": stream.integers(20, size=2)}

    def bias(self, step, log_probs):
        assert torch.equal(step.state["written"], step.decoded.sum(1))
        token = 40 + step.state["secret"][:, 0] + step.state["written"]
        forced = torch.arange(step.vocabulary) == token[:, None, None]
        return forced * (12 * step.random(12).gather(1, step.positions))[..., None].float()

    def commit(self, step, candidates, chosen):
        step.state["written"] = step.state["written"] + chosen.sum(1)


class LookingAhead(Counting):
    lookahead = 3

    def favour(self, step, candidates, shortfall):
        return (candidates + step.state["secret"][:, 1:] + (step.random(1) < 0.5)) % 2


@pytest.mark.parametrize(
    ("hooks", "mode"),
    [
        (Counting, {}),
        (Counting, {"threshold": 0.3}),
        (Counting, {"threshold": 0.3, "cache": "dual", "guidance": 0.5}),
        (Counting, {"sampler": "dream", "order": "random"}),
        (LookingAhead, {}),
    ],
)
def test_state_and_randomness_follow_their_sample_through_any_batch(denoiser, hooks, mode):
    decoding = SAMPLED.model_copy(update=mode)
    together = write(denoiser, hooks(), decoding)
    for row in range(len(PROMPTS)):
        alone = write(denoiser, hooks(), decoding, slice(row, row + 1))
        assert alone["token_ids"][0].tolist() == together["token_ids"][row].tolist()
    if "threshold" in mode:
        assert len(set(together["commit_step"].max(1))) > 1, "no row left early, so this shows nothing"


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"bias": lambda self, step, log_probs: log_probs[0]}, r"Mine.bias must return a tensor of shape \[5, 6, "),
        ({"draw": lambda self, step, tokens, probs: tokens}, r"Mine.draw .* \[5, 6\], not \[5, 6, 5\]"),
        ({"favour": lambda *_: 1}, r"Mine.favour .* not \[\]"),
        ({"favour": lambda self, step, *_: step.random(6)}, "must set `random = True`"),
        ({"commit": lambda self, step, *_: step.state.update(late=1)}, "'late' differs"),
    ],
)
def test_a_hooks_slip_is_named(denoiser, hooks, message):
    with pytest.raises(TracemarkError, match=message):
        write(denoiser, steering(**hooks))


class Private(Channel):
    def steering(self, rule, key):
        return Counting()


def test_private_randomness_enters_the_store_even_under_greedy_decoding(workspace, tiny):
    mark, twins = Watermark(name="private", rule=Parity(), channel=Private()), [Example(n, "same") for n in range(2)]
    texts = [generate(workspace, tiny, twins, LENGTH, Decoding(), seed, mark, Key("k")).texts for seed in (0, 1, 0)]
    assert len({*texts[0], *texts[1]}) == 4 and texts[2] == texts[0]
    assert workspace.cost.forward_passes == 4 * 12


def test_a_rule_without_green_is_refused_by_the_channels_that_need_it():
    class Bare(Rule):
        def detectors(self):
            return []

    Watermark(name="own", rule=Bare(), channel=Private()).decoding(SAMPLED)
    with pytest.raises(TracemarkError, match="needs a rule with `green`, which Bare lacks"):
        Watermark(name="own", rule=Bare(), channel=Order()).decoding(SAMPLED)
