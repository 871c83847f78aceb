"""False alarms under one key, and what the margin for it leaves unchanged."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tests.bench.test_rules import PRESETS, preset
from tracemark.bench.data.builtin import word_problems
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.detectors import Evidence, per_key
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.token_list import TokenList
from tracemark.evaluators.checks.one_key import one_key_problem

KEYED = [name for name in PRESETS if name != "dgmark_unkeyed"]
KEY = Key("one key")


def test_a_hand_worked_p_value():
    rule, ids = TokenList(gamma=0.25), np.arange(100)
    green = rule.cells(KEY, ids).green
    text = [*ids[green][:7], ids[~green][0]]
    over_keys = 8 * 0.25**7 * 0.75 + 0.25**8
    found = rule.detectors()[0].test(KEY, text)
    assert found.p_value == pytest.approx(40 * over_keys)
    assert found.score == pytest.approx(-math.log10(40 * over_keys))


@pytest.mark.parametrize("name", KEYED)
def test_each_default_ranks_texts_and_meets_the_published_threshold_as_its_exact_test_does(name, tiny):
    default, exact = (preset(name).detector(each, tiny.codec) for each in ("default", "exact"))
    assert (default.name, exact.name) == ("per_key", "exact")
    for ids in np.random.default_rng(0).integers(tiny.codec.size, size=(20, 40)):
        new, old = default.test(KEY, ids), exact.test(KEY, ids)
        assert new.score - default.threshold == pytest.approx(old.score - exact.threshold)
        assert new.p_value == pytest.approx(min(1, 40 * old.p_value))


@pytest.mark.parametrize("name", KEYED)
def test_every_detector_with_nominal_thresholds_in_a_default_run_holds_for_one_key(name, tiny):
    nominal = [each for each in preset(name).detectors("default", tiny.codec) if each.exact]
    assert nominal and [one_key_problem(each, tiny.codec.size) for each in nominal] == [None] * len(nominal)


def test_the_exact_test_takes_the_defaults_place_when_it_is_asked_for(tiny):
    assert [each.name for each in preset("dgmark").detectors("exact", tiny.codec)] == ["exact", "z", "window"]
    assert [each.name for each in preset("dgmark").detectors("z", tiny.codec)] == ["z", "per_key", "window"]
    assert [each.name for each in preset("racemark").detectors("exact", tiny.codec)] == ["exact", "scan"]


def test_the_margin_is_paid_once_and_only_by_a_valid_p_value():
    default, z = TokenList().detectors()
    assert per_key(default).threshold == default.threshold
    with pytest.raises(TracemarkError, match="detector=z"):
        per_key(z)


def bad_keys(detector, texts, keys):
    """How many keys flag over 2.5 times a stated 1%, and a stated 0.1%."""
    p_values = np.array([[detector.test(key, ids).p_value for ids in texts] for key in keys])
    return [int(((p_values <= level).mean(1) > 2.5 * level).sum()) for level in (0.01, 0.001)]


def test_real_answers_of_llada_under_two_hundred_keys(public_data, checkpoint_files):
    codec = tracemark.load_model("dream", path=str(checkpoint_files / "Dream-v0-Instruct-7B")).codec
    file = public_data / "d1" / "gsm8k_instruct_256_128_0_generations.json"
    answers = [each["generations"].partition("<|")[0] for each in json.loads(file.read_text())["generations"]]
    texts = [np.unique(ids) for ids in codec.encode_all(answers[:100])]  # a token list ignores order and repeats
    keys = [Key(f"field key {number}") for number in range(200)]
    assert max(bad_keys(preset("unigram").detector(), texts, keys)) <= 2
    assert min(bad_keys(preset("unigram").detector("exact"), texts, keys)) > 2


def test_an_unlucky_key_finds_no_watermark_in_unwatermarked_texts(command, tiny, monkeypatch):
    texts = [f"{each.prompt} {each.answer}" for each in word_problems()[:60]]
    exact, tokens = preset("unigram").detector("exact"), tiny.codec.encode_all(texts)

    def flagged(secret):
        return np.mean([exact.test(Key(secret), ids).p_value <= 0.01 for ids in tokens])

    secret = next(secret for secret in map(str, range(1000)) if flagged(secret) >= 0.2)
    monkeypatch.setenv("TRACEMARK_KEY", secret)
    with Path("texts.jsonl").open("w") as file:
        file.writelines(json.dumps({"text": text, "label": n % 2}) + "\n" for n, text in enumerate(texts))

    lines = command("detect", "texts.jsonl", "watermark=unigram", "model=tiny", "--fpr", "0.01").lines
    assert sum(line["watermarked"] for line in lines) <= 1
    asked = command("detect", "texts.jsonl", "watermark=unigram", "model=tiny", "--fpr", "0.01", "detector=exact")
    assert sum(line["watermarked"] for line in asked.lines) >= 12
    job = "experiment=corpus data=file data.path=texts.jsonl watermark=unigram model=tiny logger=none"
    row = tracemark.run(*job.split()).iloc[0]
    assert row.threshold_source == "exact" and row.tpr_at_1pct <= 1 / 30


def test_evidence_without_marks_counts_the_whole_text_unless_it_finds_nothing():
    assert Evidence.of(0.25, np.zeros(9)).tokens_scored == Evidence(1, 0.1, 0, np.zeros(9)).tokens_scored == 9
    assert Evidence.of(1.0, np.zeros(9)).tokens_scored == 0
