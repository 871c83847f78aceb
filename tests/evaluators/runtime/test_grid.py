from unittest import mock

import pytest

from tracemark import TracemarkError
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.runtime.grid import points_of

EXAMPLES = CONF.parent / "docs" / "examples"


def points(study, *overrides):
    config = RunConfig.compose([f"experiment={study}", *overrides])
    return config.group("experiment").points(config)


def tuned(found, key):
    return [point.tuning()[key] for point in found]


def test_a_chosen_option_keeps_its_sweep_and_starts_with_its_own_settings(caplog):
    strengths = tuned(points("watermark_strength", "watermark=listmark", "attack=none"), "strength")
    assert strengths == [4, None, 0.25, 0.5, 1, 2]
    assert tuned(points("dgmark_table2", "watermark=dgmark", "sampling=top3"), "lookahead") == [1, 3, 5, 8]
    deleted = points("watermark_robustness", "watermark=kgw", "attack=delete", "attack.unit=word")
    assert [(each.attack.label, each.attack.rate) for each in deleted] == [
        ("delete_words", rate) for rate in (0.2, 0.1, 0.3, 0.4)
    ]
    assert len(points("attribution_zeroed", "effects=paper", "scenario=ira", "length=t16_b8")) == 7
    assert not caplog.text


@pytest.mark.parametrize(
    ("study", "mark", "key", "values", "said"),
    [
        ("dgmark_table2", "pairmark", "lookahead", [1, 3, 5, 8], "listed for watermark=dgmark"),
        ("dgmark_table2", "gumbel", "strength", [None], "no sweep that fits watermark=gumbel"),
        ("watermark_strength", "quotamark", "strength", [4, 1, 2, 3, 5], "listed for watermark=kgw"),
    ],
)
def test_an_unlisted_option_borrows_a_sweep_that_it_reads(monkeypatch, caplog, study, mark, key, values, said):
    monkeypatch.setenv("TRACEMARK_CONF", str(EXAMPLES / "conf"))
    assert tuned(points(study, f"watermark={mark}", "attack=none", "sampling=top3"), key) == values
    assert len(caplog.messages) == 1 and said in caplog.text


def test_a_point_keeps_the_keys_of_the_option_that_the_user_chose_too():
    config = RunConfig.compose(["watermark=dgmark"])
    assert PointComposer(config).point(["watermark=dgmark", "watermark.lookahead=3"]).tuning()["lookahead"] == 3
    assert PointComposer(config).point(["watermark=pairmark", "watermark.lookahead=3"]).tuning()["lookahead"] == 1


def test_a_preset_is_the_published_method_in_a_study_and_alone():
    ranked = points("watermark_ranking", "attack=none")
    in_study = {point.watermark.name: point.watermark.channel for point in ranked}
    alone = {name: RunConfig.compose([f"watermark={name}"]).watermark.channel for name in in_study}
    assert in_study == alone
    assert (alone["eth"].strength, alone["dmark"].order_by) == (4, "unbiased")
    assert [point.decoding.top_k for point in ranked if point.watermark.name == "gumbel"] == [3, None]


def test_the_papers_recipe_is_the_same_in_a_study_and_alone():
    jobs = ["experiment=attribution_table1"], ["experiment=train", "model=llada"]
    study, alone = (RunConfig.compose(overrides).recipe for overrides in jobs)
    assert study == alone
    assert (alone.schedule, alone.pad_to) == ("linear", 4096)


def test_a_study_resolves_its_grid_once(run, monkeypatch):
    resolved = mock.Mock(wraps=points_of)
    monkeypatch.setattr("tracemark.evaluators.runtime.experiment.points_of", resolved)
    run("experiment=watermark", "+experiment.grid.attack=['attack=none,delete']", "data.limit=2", "human_texts=0")
    assert resolved.call_count == 1


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("model.recommended.top_k=many", "model.recommended.top_k=many"),
        ("experiment.recommended.builtin=verse", "experiment.recommended.builtin=verse"),
        ("+task.recommended.token=3", "task.recommended.token is not a setting"),
    ],
)
def test_what_a_group_recommends_is_checked(override, said):
    with pytest.raises(TracemarkError, match=said):
        RunConfig.compose(["model=tiny", override]).check()
