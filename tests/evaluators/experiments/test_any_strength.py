"""Any setting can be the strength: an integer, one of the rule's, or one of which less is stronger."""

import math
from pathlib import Path

import pytest

from tracemark import TracemarkError
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.strength import at_each_strength, inserted_at, levels
from tracemark.evaluators.runtime.conditions import watermarking

SMALL_LIST = """
name: own
strength: 0.25
strengths: [0.5, 0.25, 0.1]
rule: {_target_: tracemark.TokenList, gamma: "${watermark.strength}"}
channel: {_target_: tracemark.Bias, strength: 3.0}
"""
WHOLE_NUMBER = """
name: own
strength: 4
rule: {_target_: tracemark.ExpectedPairs, top_k: "${..strength}"}
channel: {_target_: tracemark.Bias, strength: 3.0}
"""


def config_of(preset, *overrides):
    Path("conf/watermark").mkdir(parents=True, exist_ok=True)
    Path("conf/watermark/own.yaml").write_text(preset)
    return RunConfig.compose(["model=tiny", "watermark=own", *overrides])


def labels(points):
    return list(dict.fromkeys(point.tuning()["strength"] for point in points))


def test_the_frontier_tries_valid_values_from_the_weakest():
    by_channel = {"bias": (0.5, 1.0, 2.0)}
    ladder = at_each_strength(config_of(SMALL_LIST), by_channel)
    assert labels(ladder) == [point.watermark.rule.gamma for point in ladder] == [0.5, 0.25, 0.1]
    assert labels(at_each_strength(config_of(SMALL_LIST), {"own": (0.2, 0.4)})) == [0.4, 0.2]
    assert repr(labels(at_each_strength(config_of(WHOLE_NUMBER), by_channel))) == "[1, 2, 4, 8]"


def test_a_strength_is_added_a_step_beyond_or_midway_where_the_setting_allows():
    def added(preset, listed, *overrides):
        ladder = at_each_strength(config_of(preset, *overrides), {"own": listed})
        found = (inserted_at(place, ladder) for place in range(len(ladder) + 1))
        return [each and each.tuning()["strength"] for each in found]

    assert added(SMALL_LIST, (0.1, 0.4)) == [0.8, 0.2, 0.05]
    assert added(SMALL_LIST, (0.6,)) == [None, 0.3], "a share of 1.2 is refused"
    assert added(WHOLE_NUMBER, (1, 2, 5)) == [None, None, 3, 10]
    assert added(WHOLE_NUMBER, (1, 2), "watermark.strength=3") == [None, None]


@pytest.mark.parametrize(
    ("ladder", "order", "spacing"),
    [("[null, 1, 2]", [None, 1, 3], [1, 4, 12]), ("[1, 2, null]", [1, 3, None], [1, 3, math.inf])],
)
def test_null_stays_at_its_end_of_the_presets_ladder(ladder, order, spacing):
    config = RunConfig.compose(["model=tiny", "watermark=dgmark", f"+watermark.strengths={ladder}"])
    found = at_each_strength(config, {"dgmark": (3, None, 1)})
    assert labels(found) == order and levels(found) == spacing
    beyond_null = 0 if order[0] is None else 3
    assert inserted_at(beyond_null, found) is None and inserted_at(3 - beyond_null, found)


def test_the_strength_study_sweeps_the_presets_own_ladder():
    config = config_of(SMALL_LIST, "experiment=watermark_strength", "scale=cpu", "attack=none")
    assert labels(config.group("experiment").points(config)) == [0.25, 0.5, 0.1]


def test_the_frontier_goes_on_downward_where_less_is_stronger(run):
    config_of(SMALL_LIST)
    job = "experiment=watermark_frontier scale=cpu data=builtin data.limit=2 keys=1 attack=none watermark=own"
    job += " decoding.temperature=1 +experiment.strengths.own=[0.1] experiment.added_strengths=1"
    found = run(*job.split(), "experiment.budgets=99", "experiment.bigram_drop=1", "decoding.eos=ban", "human_texts=0")
    assert (found.rows[0]["strength"], found.rows[0]["choice"]) == (0.05, "strongest tried")


def test_a_report_is_told_that_only_the_strength_differs():
    weak, _, strong = (watermarking(point)["watermark"] for point in at_each_strength(config_of(SMALL_LIST), {}))
    assert {name: strong[name] for name in strong if strong[name] != weak[name]} == {"strength": 0.1}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("[0.5, 0.25, 0.1]", "[weak, strong]", "list of numbers"), ('"${watermark.strength}"', "0.5", "nothing reads")],
)
def test_a_ladder_that_cannot_be_swept_is_refused(old, new, cause):
    with pytest.raises(TracemarkError, match=cause):
        config_of(SMALL_LIST.replace(old, new)).check()
