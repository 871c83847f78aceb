import subprocess
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tests.evaluators.report.invented import NASTY, noisy
from tests.evaluators.report.pdflatex import compiled
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.render.latex import latex_tables
from tracemark.evaluators.report.render.latex_text import escape
from tracemark.evaluators.report.render.table import Cell, Table, figure

TOOLS = ("pdffonts {}", "pdfinfo {}", "pdftotext {} -")
NAMES = ["λ-mark", NASTY, "Żółć Ñandú ß", "水印 🙂 марка", "W" * 70, "[x] *y* `z` a--b", "m" * 12 + " ΩΩΩ≈≈ e\u0301"]


def test_specials_stay_text():
    assert escape("a_b & 5% $x^2$ #1 {~} \\ --d λé水") == (
        r"a\_b \& 5\% $\$$x\^{}2$\$$ \#1 ${\{}$${\sim}$${\}}$ ${\backslash}$ -{}-d ${\lambda}$\'{e}[U+6C34]"
    )


@pytest.mark.parametrize("inches", [5.5, 3.25])
def test_any_names_and_any_number_of_rows_and_columns_fit(inches):
    draw = np.random.default_rng(0)

    def cell():
        value = draw.normal() * 10.0 ** draw.integers(0, 3)
        values = {"x": value, "x_lo": value - 1, "x_hi": None if draw.random() < 0.1 else value + 1}
        return figure(values, "x", "≈" * draw.integers(2), draw.random() < 0.5)

    tables = []
    for count, across in ((7, 1), (7, 2), (7, 3), (7, 7), (70, 4)):
        rows = [[Cell(NAMES[place % 7]), *(cell() for _ in range(across))] for place in range(count)]
        groups = ["", *(NAMES[place // 2] for place in range(across))] if across == 4 else ()
        tables.append(Table(" ".join(NAMES), ["Method", *NAMES[:across]], rows, NAMES, groups=groups))
    text = compiled(latex_tables(tables, inches), inches)
    assert "λ-mark" in text and "[U+6C34]" in text
    figures = {each.text.removeprefix("-") for table in tables for row in table.rows for each in row[1:]}
    assert all(each in text for each in figures)


@pytest.fixture
def sweep(invent):
    """Of 32 marked texts, how many are found."""
    for name, found in (("λ-mark", (32, 30, 4)), ("b", (31, 10, 24))):
        for rate, hits in zip((0, 0.3, 0.1), found, strict=True):
            attack = {"attack": "delete", "amount": rate, "conditions": {"attack.rate": rate}} if rate else {}
            invent(name, [5] * hits + [1] * (64 - hits), experiment="watermark", ppl=20.0, **attack)


def test_methods_go_down_and_attacks_across(sweep, command):
    lines = tracemark.paper_table("runs", error="none", format="markdown", baseline="b").splitlines()
    assert lines[4:8] == [
        "| Method | Clean | delete 0.1 | delete 0.3 |",
        "| --- | --- | --- | --- |",
        r"| λ-mark, exact test | **1.000** | 0.125 \* | **0.938 \*** |",
        "| b, exact test | **0.969** | **0.750** | 0.312 |",
    ]
    assert "32 positives, 32 negatives, 1 seed" in lines[2]
    chosen = ["--metrics", "auc", "ppl", "--columns", "delete 0.3", "Clean", "--error", "pm", "--width", "3.25"]
    assert command("table", "runs", *chosen, "--out", "mine.tex").code == 0
    text = compiled(Path("mine.tex").read_text(), 3.25)
    assert "delete 0.1" not in text and text.count("20.0") == 2 and "0.969" in text and "±" in text


def test_plus_or_minus_covers_the_interval():
    assert str(figure({"auc": 0.9, "auc_lo": 0.7, "auc_hi": 0.95}, "auc", error="pm")) == "0.900 ± 0.200"


def test_scenarios_share_a_table_but_other_conditions_do_not(invent):
    for scenario, weights in (("ira", "a"), ("cma", "a+b"), ("ira", "c")):
        for name, lead in (("gta", 2), ("bag_of_tokens", 1)):
            invent(name, noisy(lead, 0), conditions={"model.weights": weights}, scenario=scenario)
    text = tracemark.paper_table("runs", format="markdown")
    assert [line for line in text.splitlines() if line.startswith("| Method")] == [
        "| Method | IRA | CMA |",
        "| Method | IRA |",
    ]
    assert text.count("| bag_of_tokens |") == 2 and "The controls come last" in text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"across": "colour"}, "no run here has a setting called 'colour'. Choose from: amount; attack; attack.rate"),
        ({"across": "budget"}, "no run here has a setting called 'budget'"),
        ({"metrics": "nope"}, "no metric is called 'nope'"),
        ({"metrics": "recovery"}, "no row here has recovery"),
        ({"columns": ["paraphrase"]}, "Choose from: Clean; delete 0.1; delete 0.3"),
        ({"width": 1}, "between 3 and 12"),
        ({"width": 3.25, "format": "markdown"}, "width is for LaTeX"),
    ],
)
def test_what_cannot_be_honoured_is_refused(sweep, given, message):
    with pytest.raises(TracemarkError, match=message):
        tracemark.paper_table("runs", **given)


def test_figures_have_both_widths_and_embedded_fonts_of_8_pt(invent, command, monkeypatch):
    from matplotlib.text import Text

    sizes, draw = set(), Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, renderer: (sizes.add(text.get_fontsize()), draw(text, renderer)))
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
    invent("λ-mark $x$", noisy(1, 0))
    assert command("report", "runs").code == 0 and min(sizes) == 8
    for folder, points in (("charts", 396), ("charts/narrow", 234)):
        (file,) = Path("runs/report", folder).glob("*.pdf")
        fonts, about, text = (subprocess.getoutput(how.format(file)) for how in TOOLS)
        assert f" {points} x " in about and "λ-mark $x$: AUC" in text
        assert all("TrueType" in line and " yes yes " in line for line in fonts.splitlines()[2:])
    assert len([*Path("runs/report/charts").glob("*.png")]) == 1
    assert command("report", "runs", "--no-figures").code == 0 and not [*Path("runs/report/charts").rglob("*.p*")]
