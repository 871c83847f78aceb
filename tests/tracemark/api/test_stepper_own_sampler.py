"""`bias`, `favour` and `record` beside a sampler that is the user's own."""

import numpy as np
import pytest
import torch

import tracemark
from tests.tracemark.api.own_loop import (
    MASK,
    PROMPTS,
    SAMPLED,
    Carrier,
    P,
    Tally,
    TallySteering,
    logits_of,
    model,
    new,
    own,
    preset,
    start,
    whole_model,
)
from tracemark import TracemarkError


def greedy(stepper, by):
    """LLaDA's sampler, with two tokens a step. It changes its ids and logits in place."""
    ids = start(8)
    for stop in (P + 4, P + 4, P + 8, P + 8):
        logits = logits_of(ids)
        stepper.record(ids, logits)
        if by == "bias":
            logits.copy_(stepper.bias(ids, logits, stop))
        probs = logits.softmax(-1)
        probs[..., list(model().codec.barred_ids)] = 0
        confidence, candidates = probs.max(-1)
        confidence[ids != MASK], confidence[:, stop:] = -torch.inf, -1e9
        if by == "order":
            confidence = stepper.favour(ids, candidates, confidence)
        best = confidence.topk(2).indices
        ids.scatter_(1, best, candidates.gather(1, best))
    return ids


@pytest.mark.parametrize(
    ("mark", "by"),
    [
        (lambda: None, "order"),
        (lambda: preset("eth"), "bias"),
        (lambda: own(Tally(random=True)), "bias"),
        (lambda: own(Carrier()), "bias"),
        (lambda: preset("dgmark"), "order"),
        (lambda: tracemark.load_watermark("listmark", key="a secret", strength=0.2), "order"),
    ],
)
def test_a_sampler_that_does_as_ours_gets_its_tokens_and_trajectories(mark, by):
    mark = mark()
    stepper = new(mark, temperature=0)
    found = stepper.trajectories(greedy(stepper, by))
    wanted = tracemark.generate(whole_model(), PROMPTS, mark, tokens=8, block=4, steps=4, trajectories=True)
    for name in ("token_ids", "commit_step", "prompt_ids", "confidence", "token_logprob"):
        np.testing.assert_allclose(getattr(found, name), getattr(wanted.trajectories, name), atol=1e-4)
    assert "decoding" not in found.settings


def test_bias_touches_only_the_masks_before_stop_and_may_be_asked_twice():
    stepper, ids = new(own(Tally())), start()
    ids[0, P + 1] = 50
    logits = logits_of(ids)
    first = stepper.bias(ids, logits, P + 3)
    touched = (first != logits).any(-1)
    assert touched[:, P : P + 3].tolist() == [[True, False, True], [True] * 3, [True] * 3] and touched.sum() == 8
    assert stepper.bias(ids, logits, P + 3).equal(first)
    with pytest.raises(TracemarkError, match="came from bias"):
        stepper.record(ids, stepper.bias(ids, logits))


def test_a_score_that_is_no_probability_needs_logits_only_under_a_strength():
    ids = start()
    logits = logits_of(ids)
    scores, candidates = logits.log_softmax(-1).max(-1)
    for name, more in (("dgmark", {}), ("listmark", {"logits": logits})):
        found = new(name).favour(ids, candidates, scores, **more)
        assert found.equal(new(name).favour(ids, candidates, scores.exp())) and found[:, :P].isinf().all()
    with pytest.raises(TracemarkError, match="Pass logits= to `favour` too"):
        new("listmark").favour(ids, candidates, scores)
    with pytest.raises(TracemarkError, match="not NaN"):
        new("dgmark").favour(ids, candidates, scores * torch.nan)
    with pytest.raises(TracemarkError, match="candidates must have the shape of ids"):
        new("dgmark").favour(ids, candidates[:, P:], scores)


@pytest.mark.parametrize(
    ("name", "call", "reason"),
    [
        ("racemark", "bias", "draws the tokens itself"),
        ("gumbel", "favour", "draws the tokens itself"),
        ("dgmark", "bias", "does not work by bias. Use favour"),
        ("kgw", "favour", "does not work by order. Use bias"),
    ],
)
def test_a_watermark_that_works_otherwise_is_refused(name, call, reason):
    ids = start()
    given = [logits_of(ids)] if call == "bias" else [ids, ids.float()]
    with pytest.raises(TracemarkError, match=reason):
        getattr(new(name, **SAMPLED), call)(ids, *given)


class Both(tracemark.Channel):
    def steering(self, rule, key):
        return BothSteering()


class BothSteering(TallySteering):
    def favour(self, step, candidates, shortfall):
        return candidates % 2


def test_a_watermark_with_both_hooks_needs_both_calls():
    with pytest.raises(TracemarkError, match="Call favour too"):
        greedy(new(own(Both())), "bias")


def test_a_step_that_was_not_recorded_is_refused():
    ids = start(2)
    logits = logits_of(ids)
    late, gap = new(), new()
    with pytest.raises(TracemarkError, match="nothing was recorded"):
        late.trajectories(ids)
    with pytest.raises(TracemarkError, match="before the first record"):
        late.record(late.step(ids, logits), logits)
    gap.record(ids, logits)
    ids = gap.step(ids, logits)
    with pytest.raises(TracemarkError, match="still has 3 masks"):
        gap.trajectories(ids)
    with pytest.raises(TracemarkError, match="step 1 was not recorded"):
        gap.step(ids, logits)
    with pytest.raises(TracemarkError, match="step 1 was not recorded"):
        gap.trajectories(ids.masked_fill(ids == MASK, 50))


def test_a_token_that_is_masked_again_is_decoded_again_but_not_replayed():
    stepper, ids = new("racemark", **SAMPLED), start(4)
    for number, stop in enumerate([1, 2, 1, 3, 4]):
        if number == 2:
            ids[:, P] = MASK
        logits = logits_of(ids)
        stepper.record(ids, logits)
        ids = stepper.step(ids, logits, stop=P + stop)
    found = stepper.trajectories(ids)
    assert found.commit_step.tolist() == [[2, 1, 3, 4]] * 3 and found.prompt_ids is None


def test_state_that_cannot_forget_refuses_a_token_that_is_masked_again():
    stepper, ids = new(own(Tally())), start()
    stepper.step(ids, logits_of(ids))
    with pytest.raises(TracemarkError, match="masked again"):
        stepper.step(ids, logits_of(ids))
