"""The table and the plot that studies draw from their rows."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

import tracemark
from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.search_path import CONF

CONTROL = {"model": "llada", "data": "c4", "length": "t256_b32", "decoding": "confidence", "temperature": 1.0}
CONTROL |= {"mode": "exact", "watermark": "none", "strength": None, "lookahead": None, "ppl": 4.0, "n_texts": 9}


def row(watermark, detector="own", **values):
    tested = {"attack": "none", "amount": None, "negatives": "unmarked", "detector": detector, "arm": watermark}
    return CONTROL | tested | {"watermark": watermark} | values


def written(rows, declared=None, **settings):
    tracemark.TableView(name="t", **settings).show(rows, SimpleNamespace(file=Path), declared)
    return Path("tables/t.md").read_text()


def drawn(rows, declared=None, **settings):
    """By panel and line, its points' places; and the metric."""
    found = []
    job = SimpleNamespace(draw=lambda _, draw: found.append(draw))
    tracemark.PlotView(name="p", **settings).show(rows, job, declared)
    places = {
        title: {name: [place for place, _ in points] for name, points in lines.items()}
        for title, lines in found[0].args[0].items()
    }
    return places, found[0].keywords["metric"]


def test_every_target_in_conf_is_a_short_public_name():
    built_by_us = (file for file in CONF.rglob("*.yaml") if file.parent.name != "launcher")  # Hydra builds those
    texts = [file.read_text(encoding="utf-8") for file in built_by_us]
    targets = {target for text in texts for target in re.findall(r"_target_: *([^\s,}]+)", text)}
    assert "tracemark.TableView" in targets
    assert targets <= {f"tracemark.{name}" for name in tracemark.__all__}
    assert all(issubclass(getattr(tracemark, target.partition(".")[2]), Settings) for target in targets)


def test_a_ranking_has_each_method_once_and_then_its_other_detectors():
    found = [("a", "own", 0.2), ("a", "lucky", 0.9), ("b", "own", 0.5)]
    rows = [row(name, detector, tpr_at_1pct=tpr) for name, detector, tpr in found]
    text = written(rows, detectors=["all"], rank_by="tpr_at_1pct", metrics=["tpr_at_1pct"])
    assert text.index("| b | own") < text.index("| a | own") < text.index("| a | lucky")
    assert "ranked once" in text and "public benchmark key" in text


def test_rates_at_two_kinds_of_threshold_are_compared_at_the_calibrated_ones():
    rows = [
        row("a", threshold_source="exact", tpr_at_1pct=0.9, calibrated_tpr_at_1pct=0.3),
        row("b", threshold_source="calibration", tpr_at_1pct=0.5, calibrated_tpr_at_1pct=0.5),
    ]
    text = written(rows, rank_by="tpr_at_1pct", metrics=["tpr_at_1pct"])
    assert "| TPR at 1%, calibrated | TPR at 1%, own threshold |" in text
    assert text.endswith("| b | 9 | 0.500 | 0.500 |\n| a | 9 | 0.300 | 0.900 |\n")
    assert drawn(rows, x=["ppl"])[1] == "calibrated_tpr_at_1pct"


def test_each_section_has_the_chosen_negatives_the_control_and_its_notice():
    rows = [
        row("a", attack=attack, negatives=negatives, tpr=tpr)
        for attack in ("none", "delete")
        for negatives, tpr in (("unmarked", 0.5), ("human", 0.75))
    ]
    rows.append(CONTROL | {"notice": "it loops"})
    sections = written(rows, sections=["attack"], negatives="human", metrics=["ppl", "fnr"]).split("### ")[1:]
    for attack, section in zip(("none", "delete"), sections, strict=True):
        assert f"{attack}, detector own, human negatives".replace("none", "no attack") in section.splitlines()[0]
        assert "| a | 9 | 4.00 | 0.250 |\n| none | 9 | 4.00 | – |" in section
        assert "Notice on unwatermarked: it loops." in section


def test_one_lossy_mode_is_told_from_uncached_decoding():
    text = written([row("a"), row("a", mode="dual cache")], metrics=["ppl"])
    assert "| uncached | a |" in text and "| dual cache | a |" in text


@pytest.mark.parametrize(("strength", "is_the_papers"), [(3, True), (1, False)])
def test_the_papers_task_accuracy_stands_only_beside_its_own_strength(strength, is_the_papers):
    text = written([row("kgw", task="mmlu", strength=strength)], printed="dgmark_table3", metrics=["task_accuracy"])
    ours = next(line for line in text.splitlines() if "kgw strength" in line)
    assert ours.endswith("|  |") != is_the_papers


def test_a_line_joins_the_rows_that_differ_only_along_it():
    rows = [row(name, strength=strength, ppl=4 + strength) for name in "ab" for strength in (1, 2)]
    places, _ = drawn([*rows, CONTROL], x=["ppl"], along=["strength"])
    assert places == {"perplexity (no attack)": {"a": [5, 6], "b": [5, 6]}}
    rows = [row("a", attack=attack, amount=amount) for attack in ("delete", "insert") for amount in (0.1, 0.2)]
    places, _ = drawn([row("a"), *rows], x=["amount"])
    assert places == {f"amount (attack {attack})": {"a": [0.1, 0.2]} for attack in ("delete", "insert")}


@pytest.mark.parametrize(
    ("view", "settings"),
    [
        ("TableView", {"metrics": ["auc"], "printed": "table99"}),
        ("PlotView", {"x": ["method", "ppl"]}),
    ],
)
def test_a_view_that_could_not_be_drawn_is_refused_when_it_is_built(view, settings):
    with pytest.raises(ValidationError, match="choose from"):
        getattr(tracemark, view)(name="v", **settings)


@pytest.mark.parametrize(
    ("view", "settings"),
    [("TableView", {"metrics": ["luck"]}), ("PlotView", {"x": ["ppl"], "y": "luck"}), ("PlotView", {"x": ["luck"]})],
)
def test_a_view_of_a_metric_that_the_run_lacks_is_refused(view, settings):
    built = getattr(tracemark, view)(name="v", **settings)
    built.check_metrics({"luck": {"higher_is_better": True}})
    with pytest.raises(TracemarkError, match=r"add metrics=\[luck\]"):
        built.check_metrics({})


def test_a_users_metric_ranks_in_its_own_direction_and_a_row_that_lacks_it_comes_last():
    declared = {"typos": {"title": "typos | page", "higher_is_better": False}}
    rows = [row("lacking"), row("many", typos=1250.0), row("few", typos=3.0, message_bits=8)]
    text = written(rows, declared, rank_by="typos", metrics=["typos"])
    assert r"| Typos \| page |" in text
    assert text.endswith("| few bits=8 | 9 | 3.000 |\n| many | 9 | 1250 |\n| lacking | 9 | – |\n")
    places, _ = drawn(rows, declared, x=["typos"], y="ppl")
    assert places == {"typos | page (no attack)": {"many": [1250], "few bits=8": [3]}}
