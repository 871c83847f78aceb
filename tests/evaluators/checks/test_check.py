"""`tracemark check` passes our presets, and names the fault in methods that have one each."""

from pathlib import Path

import pytest

from tests.conftest import quick
from tests.evaluators.checks.conftest import edit, failures
from tracemark.evaluators.config.search_path import CONF

PRESETS = sorted({file.stem for file in CONF.glob("watermark/[!_]*.yaml")} - {"none"})
ONE_KEY = "false positives under one key"
BINOMIAL_TEST = """
    def test(self, key, ids):
        cell, green = self.cells(key, ids)
        first = np.unique(cell[2:], return_index=True)[1]
        return tracemark.Evidence.of(bdtrc(green[2:][first].sum() - 1, len(first), self.gamma), np.ones(len(ids)))


import tracemark
from scipy.special import bdtrc
"""


@pytest.mark.parametrize("name", quick(PRESETS, "dgmark", "eth", "racemark", "bestof"))
def test_every_preset_passes_unless_it_has_no_key(command, name, monkeypatch):
    monkeypatch.setattr("tracemark.evaluators.checks.distortion.WATERMARKED", 150)
    monkeypatch.setattr("tracemark.evaluators.checks.distortion.UNWATERMARKED", 1000)
    failed = failures(command, f"watermark={name}", "length.block=16")
    assert "wrong key" in failed if name == "dgmark_unkeyed" else not failed, failed


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("return left + right", "return left + right + tokens.clone().random_(3)", "determinism"),
        ("return left + right", "return (left + right).roll(1, 0)", "batch invariance"),
        ("return left + right", "return -left - right", "detects its own watermark"),
        ("lookup(key,", "lookup(Key('fixed'),", "wrong key"),
        ("(first << 32) + second,", "np.arange(len(first)),", "null calibration"),
        ("first, second = ids[:-2], ids[2:]", "first, second, _ = ids[:-2], ids[2:], ids[10]", "short input"),
    ],
)
def test_check_names_a_watermarks_fault(command, only, old, new, check):
    only(check)
    edit("skipmark.py", old, new)
    failed = failures(command, "watermark=skipmark")
    assert check in failed
    assert check != "short input" or failed[check].startswith("IndexError at skipmark.py, line 2")


def test_check_finds_a_p_value_that_holds_only_over_keys_and_its_advice_mends_it(command, only):
    own = "Detector.with_exact_null(self.test)"
    edit("skipmark.py", "distinct_binomial(self.cells, self.gamma)", own)
    with Path("skipmark.py").open("a") as file:
        file.write(BINOMIAL_TEST)
    failed = failures(command, "watermark=skipmark")
    assert list(failed) == [ONE_KEY] and "tracemark.per_key" in failed[ONE_KEY]
    edit("skipmark.py", own, f"tracemark.per_key({own})")
    only(ONE_KEY)
    assert not failures(command, "watermark=skipmark")


def test_check_blames_a_looping_model_and_not_the_watermark(command):
    (cause,) = failures(command, "watermark=listmark", "sampling=greedy").values()
    assert "model=tiny loops" in cause and "strength" not in cause


@pytest.mark.parametrize(
    ("new", "check"),
    [
        ("[np.random.random(len(each)) - np.sort(each)", "determinism"),
        ("[each.mean() - np.sort(each)", "batch invariance"),
        ("[1e6 * (trajectories.source == candidates[0].name) * each[:, 0] - np.sort(each)", "null calibration"),
        ("[trajectories.confidence[:, 3, 0] - np.sort(each)", "short input"),
    ],
)
def test_check_names_a_scorers_fault(command, only, new, check):
    only(check)
    edit("nearest.py", "[-np.sort(each)", new)
    if check == "null calibration":
        edit(
            "nearest.py", "* each[:, 0] -", "* (each.sum() == cdist(feature.flat(trajectories), references[0]).sum()) -"
        )
    assert check in failures(command, "attribution=nearest")


def test_check_finds_state_that_a_steering_keeps_on_itself(command, only):
    only("determinism")
    edit("quotamark.py", 'step.state["greens"] += (green & chosen).sum(1)', "self.seen = getattr(self, 'seen', 0) + 1")
    edit("quotamark.py", 'step.state["greens"] <=', "getattr(self, 'seen', 0) / 9 <=")
    assert "step.state" in failures(command, "watermark=quotamark")["determinism"]
