"""Channels on finished text."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tracemark
from tracemark import Key, SentenceEncoder, TextChannel, TracemarkError, Watermark
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.finishing import candidate_groups
from tracemark.bench.generation import generate
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.inputs import checkpoints, watermark_inputs

EXAMPLES = [Example(number, f"Prompt number {number}") for number in range(3)]
LENGTH, SAMPLED, KEY = Length(tokens=12, block=12), Decoding(temperature=1, eos="ban"), Key("a test")
ENDING = " and then\u200b a good many more words than the answer had room for"


class Nth(TextChannel):
    place: int = 0

    def finish(self, rule, key, drafts):
        return self.place


class Appending(TextChannel):
    rewrites = True
    message_bits: int = 4

    def finish(self, rule, key, drafts):
        return 0 if drafts.prompt.endswith("1") else f"{drafts.texts[0]}{ENDING} {drafts.message}"


def mark_of(channel):
    return Watermark(name="own", rule=tracemark.Direction(encoder=SentenceEncoder(path="tiny")), channel=channel)


@pytest.fixture
def write(workspace, tiny):
    def call(channel, key=KEY, examples=EXAMPLES, decoding=SAMPLED, **how):
        return generate(workspace, tiny, examples, LENGTH, decoding, 0, channel and mark_of(channel), key, **how)

    return call


def test_groups_hold_each_candidate_once():
    for count in range(1, 20):
        assert [number for group in candidate_groups(count) for number in group] == list(range(count))


def test_the_best_is_chosen_and_no_candidate_is_decoded_twice(write, workspace, tiny):
    each_place = [write(Nth(candidates=5, place=place)).texts for place in range(5)]
    assert each_place[0] == write(None).texts and len({text for texts in each_place for text in texts}) == 15
    detector = mark_of(tracemark.BestOf()).detector("exact", tiny.codec)
    for count, key in ((5, KEY), (3, KEY), (5, KEY.at(1)), (1, KEY)):
        for row, text in enumerate(write(tracemark.BestOf(candidates=count), key).texts):
            options = [texts[row] for texts in each_place[:count]]
            assert text == min(options, key=lambda each: detector.test(key, tiny.codec.encode(each)).p_value)
    assert write(Nth(candidates=5, place=4), examples=EXAMPLES[1:]).texts == each_place[4][1:]
    assert workspace.cost.forward_passes == 5 * 3 * 12


def test_a_chosen_answer_has_its_own_trajectory(write):
    chosen = write(Nth(candidates=2, place=1), record=True)
    alone = write(None, examples=[replace(each, id=f"{each.id}\tcandidate 1") for each in EXAMPLES], record=True)
    np.testing.assert_array_equal(chosen.arrays["confidence"], alone.arrays["confidence"])


def test_a_rewrite_is_kept_whole_and_made_once(write, tiny, monkeypatch):
    plain, found = (write(channel, decoding=Decoding(eos="ban")) for channel in (None, Appending()))
    expected = [f"{text}{ENDING} {message}" for text, message in zip(plain.texts, found.messages, strict=True)]
    assert found.texts == [expected[0], plain.texts[1], expected[2]]
    assert tiny.codec.answer_ids(found.sample(0)["token_ids"]) == tiny.codec.encode(expected[0])
    assert tiny.codec.decode(found.sample(1)["token_ids"]) == plain.texts[1]
    assert set(found.sample(0)["commit_step"]) == {12} and found.at_least(13).texts == expected[::2]
    monkeypatch.setattr("tracemark.bench.finishing.finished", None)
    assert write(Appending(), decoding=Decoding(eos="ban")).texts == found.texts


def test_what_cannot_work_is_refused(write):
    for channel, how, cause in [
        (Nth(candidates=2), {"decoding": Decoding()}, "greedy decoding gives one"),
        (Appending(), {"record": True}, "no trajectories"),
        (Nth(candidates=2, place=2), {}, "an index from 0 to 1"),
    ]:
        with pytest.raises(TracemarkError, match=cause):
            write(channel, **how)


def test_the_p_value_is_uniform_over_keys(tiny):
    detector, ids = mark_of(tracemark.BestOf()).detector("exact", tiny.codec), list(range(40, 60))
    assert stats.kstest([detector.test(Key(str(n)), ids).p_value for n in range(2000)], "uniform").pvalue > 0.01


def test_a_dry_run_foretells_the_passes_of_a_run(run, command, tmp_path):
    job = "experiment=watermark watermark=bestof watermark.strength=3 data.limit=2 data.calibration_limit=0"
    job += " judge.path=null length.tokens=16 length.block=8 decoding.eos=ban human_texts=0"

    def planned(name):
        overrides = ["model=tiny", "logger=none", "dry_run=true", f"hydra.run.dir={tmp_path / name}"]
        assert command("run", *job.split(), *overrides).code == 0
        return json.loads((tmp_path / name / "plan.json").read_bytes())

    before, found = planned("before"), run(*job.split())
    assert sum(line["passes"] for line in before) == found.cost["forward_passes"] == 3 * 2 * 16
    assert found.rows[0]["strength"] == 3 and found.rows[0]["detector"] == "per_key"
    assert {line["state"] for line in planned("after")} == {"stored"}
    detected = command("detect", found.folder / "samples.jsonl", "--run", found.folder).lines
    assert {line["status"] for line in detected} == {"ok"}


def test_the_encoder_is_downloaded():
    [needed] = watermark_inputs([RunConfig.compose(["experiment=generate", "watermark=bestof"])])
    assert [each.path for each in checkpoints(needed)] == ["sentence-transformers/all-MiniLM-L6-v2"]
