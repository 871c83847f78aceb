"""Any setting across a table, or along an ablation's axis."""

import pytest

import tracemark
from tests.evaluators.report.invented import measured
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.ablations import ablations

LAYERS = "watermark.channel.layers"


@pytest.fixture
def mark(invent):
    """Of 32 watermarked texts, so many are detected. The metric x is that count."""

    def write(name, hits, **more):
        own = {"x": measured([hits] * 32, False)}
        invent(name, [5] * hits + [1] * (64 - hits), experiment="watermark", own=own, **more)

    return write


def table(across, **options):
    text = tracemark.paper_table("runs", across, error="none", format="markdown", **options)
    return [line for line in text.splitlines() if line.startswith(("| ", "###")) and "---" not in line], text


def drawn(*across, metrics=()):
    return ablations(leaderboards(find_runs("runs")[0]), across, metrics)


def test_a_methods_own_setting_goes_across_in_numeric_order_beside_a_method_that_lacks_it(mark):
    for layers, hits in ((10, 32), (2, 8), (4, 16)):
        mark("mine", hits, method={LAYERS: layers})
    mark("kgw", 16)
    lines, text = table(LAYERS, baseline="kgw")
    assert lines[1:] == [
        "| Method | 2 | 4 | 10 |",
        "| kgw, exact test | **0.500** | **0.500** | 0.500 |",
        r"| mine, exact test | 0.250 \* | **0.500** | **1.000 \*** |",
    ]
    assert f"it has no {LAYERS}, so each column repeats it. (This applies to kgw, exact test.)" in text
    assert table(LAYERS, metrics=["x"])[0][2] == "| mine, exact test | **8.000** | **16.0** | 32.0 |"
    (chart,) = drawn(LAYERS, metrics=["x"])
    assert [(series.name, series.x, series.y) for series in chart.series] == [
        ("mine, exact test", [2, 4, 10], [8, 16, 32])
    ]
    assert [chart.y.partition(",")[0] for chart in drawn()] == ["TPR at 1% FPR", "mine"]


@pytest.mark.parametrize("name", ["decoding.temperature", "temperature"])
def test_other_settings_that_vary_keep_their_own_rows_and_tables(mark, name):
    for temperature, strength, tokens, hits in ((0, 1, 8, 4), (1, 1, 8, 8), (1, 2, 8, 16), (1, 1, 16, 32)):
        effective = {"decoding.temperature": temperature, "decoding.top_k": 3 if temperature else None}
        settings = {"conditions": effective | {"length.tokens": tokens}, "config": {"decoding": {"top_k": 3}}}
        mark("a", hits, method={"watermark.strength": strength}, temperature=temperature, **settings)
    lines, _ = table(name)
    assert lines[0].endswith("(length.tokens=8)") and lines[4].endswith("(length.tokens=16)")
    assert lines[1:4] == [
        "| Method | 0 | 1 |",
        "| a, exact test (strength=1) | 0.125 | 0.250 |",
        "| a, exact test (strength=2) | – | **0.500** |",
    ]


def test_a_setting_that_changes_in_step_is_named(mark):
    for size in (16, 8):
        mark("a", size, conditions={"length.block": size, "length.tokens": size, "data.fingerprint": str(size)})
    assert "by length.block = length.tokens." in table("length.block")[0][0]
    assert [chart.x for chart in drawn(metrics=["x"])] == ["length.block = length.tokens"]


def test_words_and_a_missing_limit_have_their_places_on_an_axis(mark):
    for top_k, hits in ((None, 32), (10, 16), (3, 8)):
        mark("a", hits, conditions={"decoding.top_k": top_k})
    (chart,) = drawn(metrics=["x"])
    assert (chart.ticks, chart.series[0].x, chart.series[0].y) == (["3", "10", "not set"], [0, 1, 2], [8, 16, 32])
    assert table("decoding.top_k")[0][1] == "| Method | 3 | 10 | not set |"


def test_seeds_and_detectors_can_stand_side_by_side(mark):
    for seed, detector, hits in ((0, "exact", 8), (1, "exact", 16), (0, "window", 24)):
        mark("a", hits, seed=seed, detector=detector)
    assert table("seed")[0][1:] == ["| Method | 0 | 1 |", "| a, exact test | 0.250 | 0.500 |"]
    assert table("detector")[0][1:] == ["| Method | exact test | window |", "| a | 0.375 | 0.750 |"]
    with pytest.raises(TracemarkError, match="tracemark table --across seed"):
        drawn("seed")


@pytest.mark.parametrize("call", [table, drawn])
@pytest.mark.parametrize(("name", "why"), [("length.block", "does not vary"), ("layer", "no run here has a setting")])
def test_a_name_that_does_not_vary_is_refused_with_those_that_do(mark, call, name, why):
    for layers in (1, 2):
        mark("a", layers, method={LAYERS: layers}, conditions={"length.block": 8})
    with pytest.raises(TracemarkError, match=f"{why}.* Choose from: {LAYERS}$"):
        call(name)
