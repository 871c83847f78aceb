"""The first run honours overrides, and its sentences follow from its rows, whichever way those fall."""

import re

import numpy as np
import pytest

from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.quickstart.conclusions import conclusions
from tracemark.evaluators.experiments.quickstart.openings import attribution_opening
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

PROMPTS = 20


def row(labels, positives, negatives, source, keys=None):
    """Both classes answer the same prompts."""
    values = np.array([*positives, *negatives], float)
    scores = Scores([*range(PROMPTS)] * 2, np.arange(2 * PROMPTS) < PROMPTS, values, keys)
    return Row(labels | evaluate(scores, None, source), scores)


def scorer(name, feature, right):
    """It puts `right` of the first model's answers above all the second's, and the others below them all."""
    labels = {"experiment": "attribution", "attribution": name, "feature": feature, "control": None, "n_reference": 9}
    labels |= {"scenario": "cca", "model": "m", "candidates": "m-R, m-C"}
    return row(labels, [1] * right + [-1] * (PROMPTS - right), [0] * PROMPTS, "calibration")


def watermark(name, attack, detected, false_positives=0, keys=None):
    """A score is −log10 p, so 2.1 is detected at 1% and 1.9 is not."""
    labels = {"experiment": "watermark", "model": "m", "watermark": name, "detector": "per_key"}
    labels |= {"attack": attack, "amount": 0.3 if attack == "delete" else None}
    labels |= {"ppl_ratio": 1.5, "ppl_ratio_lo": 1.25, "ppl_ratio_hi": 1.75}
    sides = ([2.1] * count + [1.9] * (PROMPTS - count) for count in (detected, false_positives))
    return row(labels, *sides, "exact", keys)


def said(text=10, gta=10, kernel=10, unigram=10, dgmark=10, keys=None, **changes):
    rows = [scorer("gta", "ddm", gta), scorer("kernel", "summaries", kernel), scorer("bag_of_tokens", None, text)]
    rows += [watermark("unigram", "delete", unigram, keys=keys), watermark("unigram", "none", 20, 1, keys)]
    rows += [watermark("dgmark", "delete", dgmark, keys=keys), watermark("dgmark", "none", 18, 0, keys)]
    rows[-1].values |= changes
    return "\n".join(conclusions(rows))


def line(text, start):
    (found,) = (each for each in text.splitlines() if each.startswith(f"- {start}"))
    return found


def test_each_scorer_is_above_below_or_level_with_the_text_only_baseline():
    text = said(text=10, gta=1, kernel=20)
    assert "two checkpoints of one fine-tuning run of m" in text and "from 9 answers of each" in text
    assert "tested on 40 others" in text and "AUC of 0.50 [" in line(text, "The text-only")
    assert "AUC of 1.00 [" in line(text, "kernel") and "above the baseline by 0.50 [" in line(text, "kernel")
    assert "AUC of 0.05 [" in line(text, "DDM") and "below the baseline by 0.45 [" in line(text, "DDM")
    level = line(said(text=10, kernel=12), "kernel")
    assert "no significant difference from the baseline: +0.10 [-" in level and "above" not in level


def test_a_watermarks_counts_and_cost_are_those_of_its_rows():
    # Clopper–Pearson: 20 of 20 has the lower limit 0.025^(1/20) = 0.83.
    unigram = line(said(unigram=17), "unigram")
    assert "20 of 20 texts as written (TPR 1.00 [0.83, 1.00])" in unigram
    assert "17 of 20 texts after 30% of the tokens are deleted (TPR 0.85 [0.62, 0.97])" in unigram
    assert "flags 1 of 20 unwatermarked" in unigram and "perplexity is 1.50 [1.25, 1.75] times" in unigram


@pytest.mark.parametrize(
    ("unigram", "dgmark", "verdict"),
    [
        (19, 1, "TPR of unigram is above that of dgMARK by 0.90 ["),
        (1, 19, "TPR of dgMARK is above that of unigram by 0.90 ["),
        (10, 10, "no significant difference between the TPRs of unigram and dgMARK: +0.00 ["),
        (5, 0, "no significant difference"),  # a sign test on five prompts has p = 1/16
    ],
)
def test_the_verdict_on_the_two_watermarks_follows_the_counts(unigram, dgmark, verdict):
    found = line(said(unigram=unigram, dgmark=dgmark), "After 30%")
    assert verdict in found and "not tuned to equal perplexity" in found
    assert ("which is statistically significant" in found) == ("above" in verdict)


def test_a_difference_under_just_one_of_two_keys_is_not_significant():
    halves = np.tile(np.repeat([0, 1], PROMPTS // 2), 2)
    assert "which is statistically significant" in line(said(unigram=10, dgmark=0), "After 30%")
    assert "no significant difference" in line(said(unigram=10, dgmark=0, keys=halves), "After 30%")


def test_more_repetition_is_said_only_where_its_interval_shows_it():
    assert "repeats itself more" in said(bigram_change=-0.1, bigram_change_lo=-0.2, bigram_change_hi=-0.01)
    assert "repeats itself more" not in said(bigram_change=-0.1, bigram_change_lo=-0.2, bigram_change_hi=0.01)


def test_what_is_missing_or_degenerate_is_said():
    text = said(ppl_ratio=None, tpr_at_1pct=None, notice="9 of 20 answers loop")
    assert "has no TPR" in line(text, "dgMARK has") and "perplexity was not measured" in line(text, "dgMARK has")
    assert line(text, "dgMARK:") == "- dgMARK: 9 of 20 answers loop."


def points(*overrides):
    config = RunConfig.compose(overrides)
    return config.group("experiment").points(config)


@pytest.mark.parametrize(
    ("override", "watermarks", "attacks"),
    [
        ("seed=0", ["unigram", "dgmark"], ["delete", "none"]),
        ("watermark=kgw", ["kgw"], ["delete", "none"]),
        ("detector=window", ["dgmark"], ["delete", "none"]),
        ("attack=shuffle", ["unigram", "dgmark"], ["shuffle", "none"]),
        ("attack=none", ["unigram", "dgmark"], ["none"]),
    ],
)
def test_a_users_watermark_or_attack_takes_the_place_of_its_own(override, watermarks, attacks):
    found = [(each.labels()["watermark"], each.attack.label) for each in points(override)]
    assert found == [("none", "none")] * 2 + [(name, attack) for name in watermarks for attack in attacks]


def test_the_cache_is_for_its_own_model_alone():
    assert [each.decoding.cache for each in points()] == ["none"] * 2 + ["dual"] * 4
    assert {each.decoding.cache for each in points("model=distilroberta")} == {"none"}


def test_kernel_is_left_out_with_a_notice_where_it_lacks_references(caplog):
    assert [each.scorer.kind for each in points("data.limit=2")[:2]] == ["gta", "gta"]
    assert "kernel is left out" in caplog.text


@pytest.mark.parametrize(("scenario", "suffixes"), [("cca", "RC"), ("ira", "RI"), ("quantised", "RQ")])
def test_the_opening_explains_just_the_suffixes_that_the_progress_lines_will_have(scenario, suffixes):
    opening = attribution_opening(RunConfig.compose([f"scenario={scenario}"]).scenario)
    assert re.findall(r"\s-([A-Z])\sis\s", opening) == list(suffixes)
