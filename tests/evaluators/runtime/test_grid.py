import pytest

from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF

EXAMPLES = CONF.parent / "docs" / "examples"


def points(study, *overrides):
    config = RunConfig.compose([f"experiment={study}", *overrides])
    return config.group("experiment").grid_points(config)


def tuned(found, key):
    return [point.tuning()[key] for point in found]


def test_a_chosen_option_keeps_its_sweep_and_starts_with_its_own_settings(caplog):
    strengths = tuned(points("watermark_strength", "watermark=listmark", "attack=none"), "strength")
    assert strengths == [4, None, 0.25, 0.5, 1, 2]
    assert tuned(points("watermark_table1", "watermark=dgmark", "sampling=top3"), "lookahead") == [1, 3, 5, 8]
    deleted = points("watermark_robustness", "watermark=kgw", "attack=delete", "attack.unit=word")
    assert [(each.attack.label, each.attack.rate) for each in deleted] == [
        ("delete_words", rate) for rate in (0.2, 0.1, 0.3, 0.4)
    ]
    assert len(points("attribution_zeroed", "effects=paper", "scenario=ira", "length=t16_b8")) == 7
    assert not caplog.text


@pytest.mark.parametrize(
    ("study", "mark", "key", "values", "said"),
    [
        ("table1", "pairmark", "lookahead", [1, 3, 5, 8], "the sweep of watermark=dgmark"),
        ("table1", "gumbel", "strength", [None], "no sweep that fits watermark=gumbel"),
        ("strength", "quotamark", "strength", [4, 1, 2, 3, 5], "the sweep of watermark=kgw"),
    ],
)
def test_an_unlisted_option_borrows_a_sweep_that_it_reads(monkeypatch, caplog, study, mark, key, values, said):
    monkeypatch.setenv("TRACEMARK_CONF", str(EXAMPLES / "conf"))
    assert tuned(points(f"watermark_{study}", f"watermark={mark}", "attack=none", "sampling=top3"), key) == values
    assert len(caplog.messages) == 1 and said in caplog.text


def test_a_point_keeps_the_keys_of_the_option_that_the_user_chose_too():
    config = RunConfig.compose(["watermark=dgmark"])
    assert config.point(["watermark=dgmark", "watermark.lookahead=3"]).tuning()["lookahead"] == 3
    assert config.point(["watermark=pairmark", "watermark.lookahead=3"]).tuning()["lookahead"] == 1


def test_the_studies_run_rivals_as_published_and_the_presets_stay():
    ranked = points("watermark_ranking", "attack=none")
    marks = {point.watermark.name: point.watermark.channel for point in ranked}
    assert (marks["eth"].strength, marks["dmark"].order_by) == (4, "unbiased")
    assert [point.decoding.top_k for point in ranked if point.watermark.name == "gumbel"] == [3, None]
    eth, dmark = (RunConfig.compose([f"watermark={name}"]).watermark.channel for name in ("eth", "dmark"))
    assert (eth.strength, dmark.order_by) == (2, "biased")


def test_the_studies_train_as_published_and_the_preset_stays():
    study, alone = (RunConfig.compose([each]).recipe for each in ("experiment=attribution_table1", "model=llada"))
    assert (study.schedule, study.pad_to, alone.schedule, alone.pad_to) == ("linear", 4096, "constant", None)
    assert "pad_to" not in alone.identity(100) and study.identity(100)["pad_to"] == 4096
    named = [file for file in CONF.glob("experiment/*_*.yaml") if not file.name.startswith("_")]
    assert [file.name for file in named if "- _as_published" not in file.read_text()] == []
