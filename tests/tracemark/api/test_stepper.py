"""`Stepper.step` against `generate`, and the manual's page."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

import tracemark
from tests.tracemark.api.own_loop import (
    MASK,
    PROMPTS,
    SAMPLED,
    Carrier,
    P,
    Tally,
    logits_of,
    model,
    new,
    own,
    preset,
    start,
    stepped,
    whole_model,
)
from tracemark.bench.attribution.trajectories import ARRAYS
from tracemark.bench.decoding.base_sampler import Sampler

ROOT = Path(__file__).parents[3]
IN_STEPS = [file.stem for file in sorted((ROOT / "conf" / "watermark").glob("[a-z]*.yaml")) if file.stem != "none"]
UNEVEN = {"tokens": 8, "block": 5, "steps": 5}, {5: [2, 2, 1], 8: [2, 1]}
ONE_BY_ONE = {"tokens": 6, "block": 3}, {3: [1] * 3, 6: [1] * 3}


def generated(mark, **settings):
    return [answer.token_ids for answer in tracemark.generate(whole_model(), PROMPTS, mark, **settings)]


@pytest.mark.parametrize("name", [None, *IN_STEPS])
def test_every_preset_gives_the_tokens_of_generate(name):
    mark = preset(name)
    if mark and mark.on_finished_text:
        with pytest.raises(tracemark.TracemarkError, match="works on finished answers"):
            new(mark)
        return
    cases = [(UNEVEN, SAMPLED | {"seed": 5})]
    if name not in ("racemark", "gumbel", "synthid"):
        cases.append((ONE_BY_ONE, {"temperature": 0}))
    for (length, schedule), how in cases:
        assert stepped(new(mark, **how), schedule)[:, P:].tolist() == generated(mark, **length, **how)


@pytest.mark.parametrize(
    ("name", "length", "schedule", "how"),
    [
        ("racemark", *ONE_BY_ONE, {"order": "random", "eos": "ban", "repeat_penalty": 1.0}),
        ("dgmark", {"tokens": 4, "block": 2, "steps": 6}, {2: [1, 1, 0], 4: [1, 1, 0]}, {"order": "entropy"}),
        ("dmark", *UNEVEN, {"order": "random"}),
        ("eth", {"tokens": 4, "steps": 4}, {4: [0, 1, 1, 2]}, {"sampler": "dream", "order_temperature": 0.5}),
    ],
)
def test_other_samplers_and_empty_steps(name, length, schedule, how):
    found = stepped(new(name, **SAMPLED, **how), schedule)
    assert found[:, P:].tolist() == generated(preset(name), **length, **SAMPLED, **how)


@pytest.mark.parametrize("channel", [Tally(random=True), Carrier()], ids=["state", "message"])
def test_a_users_channel(channel):
    mark, stepper = own(channel), new(own(channel), **SAMPLED)
    answers = tracemark.generate(whole_model(), PROMPTS, mark, **UNEVEN[0], **SAMPLED)
    assert stepped(stepper, UNEVEN[1])[:, P:].tolist() == [answer.token_ids for answer in answers]
    assert (stepper.messages or [None] * 3) == [answer.message for answer in answers]


def test_given_messages_and_a_later_batch():
    mark = own(Carrier())
    stepper = new(mark, first_prompt=1, message=iter([7, 200]), **SAMPLED)
    found = stepped(stepper, UNEVEN[1], start()[1:])
    assert found[:, P:].tolist() == generated(mark, message=[0, 7, 200], **UNEVEN[0], **SAMPLED)[1:]


@pytest.mark.parametrize("mark", [lambda: preset("racemark"), lambda: own(Tally(random=True))])
def test_a_threshold_lets_rows_go_at_their_own_pace(mark):
    how = SAMPLED | {"threshold": 0.04}
    stepper, ids, paces = new(mark(), **how), start(12), set()
    for stop in (P + 6, P + 12):
        while (ids[:, P:stop] == MASK).any():
            ids = stepper.step(ids, logits_of(ids), stop=stop)
            paces.add(len((ids == MASK).sum(1).unique()))
    assert max(paces) > 1
    assert ids[:, P:].tolist() == generated(mark(), tokens=12, block=6, **how)


def test_the_defaults_are_those_of_generate(tiny):
    modernbert, mark = tracemark.load_model("modernbert", path=tiny.folder()), preset("gumbel")
    found = stepped(tracemark.stepper(modernbert, mark, prompt_length=P), ONE_BY_ONE[1])
    assert found[:, P:].tolist() == [
        a.token_ids for a in tracemark.generate(modernbert, PROMPTS, mark, **ONE_BY_ONE[0])
    ]


@pytest.mark.parametrize("order", ["random", "left_to_right"])
def test_a_blind_order_spares_dmarks_second_draw_and_changes_no_token(order, monkeypatch):
    found = stepped(new("dmark", order=order, **SAMPLED), UNEVEN[1])
    monkeypatch.setattr(Sampler, "places_blindly", False)
    assert found.equal(stepped(new("dmark", order=order, **SAMPLED), UNEVEN[1]))


def test_each_row_may_have_its_own_count():
    ids = start()
    found = new("racemark", **SAMPLED).step(ids, logits_of(ids), torch.tensor([2, 0, 9]), P + 4)
    assert (found[:, P:] != MASK).sum(1).tolist() == [2, 0, 4]
    assert found[0].equal(new("racemark", **SAMPLED).step(ids, logits_of(ids), 2, P + 4)[0])


def test_trajectories_are_those_of_generate_and_attribute_reads_them():
    length, schedule = {"tokens": 6, "block": 3, "steps": 8}, {3: [1, 1, 1, 0], 6: [1, 1, 1, 0]}
    stepper = new("kgw", **SAMPLED)
    found = stepper.trajectories(stepped(stepper, schedule, record=True), PROMPTS)
    wanted = tracemark.generate(whole_model(), PROMPTS, preset("kgw"), trajectories=True, **length, **SAMPLED)
    for name in ARRAYS:
        ours, theirs = getattr(found, name), getattr(wanted.trajectories, name)
        if name in ("confidence", "token_logprob"):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
    assert found.settings == wanted.trajectories.settings
    weights = {"deep": tracemark.load_model("tiny_deep"), "tiny": whole_model()}
    references = {
        name: tracemark.generate(each, PROMPTS, trajectories=True, order="left_to_right", **length, **SAMPLED)
        for name, each in weights.items()
    }
    assert [each.model for each in tracemark.attribute(found, references, weights=weights)] == ["tiny"] * 3


def test_narrow_dtypes_gradients_and_a_wide_head_leave_the_callers_tensors_alone():
    ids = start().int()
    logits = logits_of(ids).bfloat16()
    wanted = new("dmark", **SAMPLED).step(ids.long(), logits.float(), 3)
    given = pad(logits, (0, 5), value=-torch.inf).requires_grad_()
    kept = ids.clone(), given.detach().clone()
    stepper = new("dmark", **SAMPLED)
    with torch.inference_mode():
        stepper.record(ids, given)
    biased, found = stepper.bias(ids, given), stepper.step(ids, given, 3)
    assert found.tolist() == wanted.tolist()
    assert (found.dtype, biased.dtype, biased.shape) == (torch.int32, torch.bfloat16, given.shape)
    assert not (found.is_inference() or biased.is_inference() or biased.requires_grad)
    assert ids.equal(kept[0]) and given.equal(kept[1])
    assert new().step(ids, pad(logits, (0, 5), value=50), 8).max() < model().codec.size


@pytest.mark.parametrize("name", ["racemark", "dmark", "listmark"])
def test_on_a_gpu(name, request):
    ids, schedule = start(2), {1: [1], 2: [1]}
    logits = logits_of(ids)
    wanted = stepped(new(name, **SAMPLED), schedule, ids, lambda _: logits)
    stepper, other = new(name, **SAMPLED), new(name, temperature=1.0)
    device = request.getfixturevalue("cuda")
    ids, logits = ids.cuda(), logits.cuda()
    found = stepped(stepper, schedule, ids, lambda _: logits, record=True)
    assert found.is_cuda and found.tolist() == wanted.tolist()
    assert stepper.trajectories(found).token_ids.tolist() == wanted[:, P:].tolist()
    for each in (ids, found.where(torch.arange(P + 2, device="cuda") <= P, MASK)):
        if name == "dmark":
            assert other.bias(each, logits).is_cuda
        elif name == "listmark":
            assert other.favour(each, logits.argmax(-1), logits.softmax(-1).amax(-1)).is_cuda
        else:
            device.reset()
            ids = other.step(ids, logits)
    assert name != "racemark" or device.waits == 2
    with pytest.raises(tracemark.TracemarkError, match="logits is on cpu and ids on cuda:0"):
        other.step(ids, logits.cpu())


def test_the_manuals_page_runs_and_its_texts_are_detected(capsys):
    page = (ROOT / "docs" / "own_loop.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    torch.manual_seed(0)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == ["[True, True]"] * 3 + ["[True]"]
    assert tracemark.load_trajectories("listmark.npz").shape == (64, 64)
