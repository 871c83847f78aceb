"""What a stepper refuses, and what it leaves alone."""

import pytest
import torch

import tracemark
from tests.tracemark.api.own_loop import MASK, SAMPLED, P, logits_of, model, new, start, stepped
from tracemark import TracemarkError


def with_(values, place, value):
    values = values.clone()
    values[place] = value
    return values


def test_bad_input_is_refused_and_the_batch_goes_on_as_if_it_had_not_come():
    stepper = new("racemark", **SAMPLED)
    ids = stepped(stepper, {2: [2]}, start(4))
    logits = logits_of(ids)
    for given, reason in [
        ((ids[0], logits), r"ids must be a \[batch, length\] tensor"),
        ((ids.float(), logits), "of float32"),
        ((ids.tolist(), logits), "not list"),
        ((ids, logits[:, P:]), r"logits must be a \[3, 14, vocabulary\]"),
        ((ids, logits.long()), "tensor of floats"),
        ((ids, logits[..., :32]), "logits has 32 entries"),
        ((ids, with_(logits, (1, P + 3, 9), torch.nan)), "NaN"),
        ((ids, with_(logits, (1, P + 2), -torch.inf)), "only -inf"),
        ((ids[:2], logits[:2]), "serves one batch"),
        ((ids.flip(0), logits), "prompt in row 0 of ids has changed"),
        ((with_(ids, (2, P), ids[2, P] + 1), logits), r"ids\[2, 10\] was decoded as another token"),
        ((with_(ids, (2, P + 3), 9999), logits), r"ids\[2, 13\] is not one of the tokenizer's"),
        ((start(4), logits), "all masks again"),
        ((ids, logits, -1), "count must be"),
        ((ids, logits, 1.5), "count must be"),
        ((ids, logits, [1, 1]), "each of the 3 rows"),
        ((ids, logits, 1, 4), "past prompt_length=10"),
        ((ids, logits, 1, P + 2), "no mask is left before index 12. stop counts"),
    ]:
        with pytest.raises(TracemarkError, match=reason):
            stepper.step(*given)
    ids = stepper.step(ids, logits, 5, stop=P + 32)
    assert ids.equal(stepped(new("racemark", **SAMPLED), {2: [2], 4: [2]}))
    with pytest.raises(TracemarkError, match=r"no mask is left .* make a new one"):
        stepper.step(ids, logits)


@pytest.mark.parametrize(
    ("length", "reason"), [(P - 1, "has no mask"), (P + 1, "masks begin before"), (99, "no answer")]
)
def test_a_wrong_prompt_length_is_refused(length, reason):
    with pytest.raises(TracemarkError, match=reason):
        tracemark.stepper(model(), prompt_length=length).step(start(), logits_of(start()))


def test_a_mask_in_a_prompt_and_a_given_token_in_an_answer_are_left_alone():
    ids = with_(with_(start(4), (1, 2), MASK), (0, -1), 50)
    found = stepped(new("dgmark"), {4: [2, 2]}, ids)
    assert (found == MASK).nonzero().tolist() == [[1, 2]] and found[0, -1] == 50


def test_prompts_that_are_padded_on_the_right_are_not_recorded():
    ids = with_(start(), (0, P - 1), 0)
    with pytest.raises(TracemarkError, match="Pad prompts on the left"):
        new().record(ids, logits_of(ids))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: new(cache="prefix"), "cache= is for your loop"),
        (lambda: new(guidance=1.0), "guidance= is for your loop"),
        (lambda: new(block=8), "takes no block="),
        (lambda: new(sampler="sdar"), "for block-causal models"),
        (lambda: new("racemark", temperature=0), "greedy decoding has none"),
        (lambda: new("dgmark", message=3), "message"),
        (lambda: new(tracemark.load_watermark("dgmark", "a secret", lookahead=3)), "lookahead=1"),
        (lambda: tracemark.stepper(tracemark.load_model("tiny_block"), prompt_length=P), "block-causal"),
        (lambda: new(threshold=0.5).step(start(), logits_of(start()), 2), "Leave out count"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(make, reason):
    with pytest.raises(TracemarkError, match=reason):
        make()


def test_an_order_with_no_choice_is_pointed_out(capsys):
    stepped(new("dgmark"), {4: [4]})
    assert "will leave no watermark" in capsys.readouterr().err


@pytest.mark.parametrize("call", ["step", "record"])
def test_probabilities_are_not_taken_for_logits(call):
    ids = start()
    with pytest.raises(TracemarkError, match="holds probabilities"):
        getattr(new(None), call)(ids, logits_of(ids).softmax(-1))
    getattr(new(None), call)(ids, logits_of(ids).log_softmax(-1))
