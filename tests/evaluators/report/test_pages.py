"""The report's page in a browser, at a desk and on a phone. The tests share one browser and one report."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from tests.conftest import Run, isolate
from tests.evaluators.report.browsing import DESK, PHONE, accessible, after, fits, launched, opened, texts
from tests.evaluators.report.invented import NASTY
from tests.evaluators.report.pdflatex import compiled
from tests.evaluators.report.real_jobs import SPAN, TINY, WATERMARKS, write_prompts
from tests.evaluators.report.twenty_methods import LOOPING, NAMES, TEXTS, TYPOS, detected, write_twenty_methods
from tests.shortcuts import shorten_hydra
from tracemark import cli, load_results

ABLATED = {"data": "ablated", "temperature": "0.5"}


def make_report():
    """Of 20 invented watermarks, and real runs: a sweep with a failed and a missing job, a span and an attribution."""
    write_prompts()
    Path("conf/watermark").mkdir(parents=True)
    Path("conf/watermark/nasty.yaml").write_text(f"defaults: [dgmark, _self_]\nname: {json.dumps(NASTY)}\n")
    write_twenty_methods(Path("runs/invented"))
    commands = {
        f"run -m {WATERMARKS} watermark=nasty,eth watermark.strength=8,-1 hydra.sweep.dir=runs/sweep": 2,
        SPAN: 0,
        f"run {TINY} experiment=attribution scenario=ira trainer.max_steps=2 length.tokens=8 length.block=8 "
        "data.limit=12 hydra.run.dir=runs/attribution": 0,
    }
    for arguments, code in commands.items():
        with mock.patch.dict(os.environ):
            assert cli.main(arguments.split()) == code
    shutil.rmtree("runs/sweep/3")
    assert cli.main(["report", "runs", "--baseline", "w10", "--no-figures"]) == 0


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, folder)
        shorten_hydra(patch)
        patch.setattr("gc.collect", lambda *_: 0)
        patch.setattr("sys.argv", ["tracemark"])
        patch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())
        patch.setattr("tracemark.evaluators.stats.bootstrap.RESAMPLES", 100)
        make_report()
    return folder / "runs"


@pytest.fixture(scope="module")
def browser():
    yield from launched()


@pytest.fixture(scope="module")
def page(browser, runs):
    yield from opened(browser, DESK, runs / "report/report.html")


@pytest.fixture(scope="module")
def phone(browser, runs):
    yield from opened(browser, PHONE, runs / "report/report.html")


def view(page, **state):
    """As if the reader had been sent the link. A list gives several values."""
    page.evaluate("(state) => { history.pushState(null, '', '#'); amend(state); drawPage(); }", state)


def column(page, heading):
    """Of the first table, by method."""
    cells = "(rows, title) => rows.map((row) => [row.querySelector('th')?.textContent, row.querySelector(title)])"
    with_text = f"(rows, title) => ({cells})(rows, title).filter(([name]) => name).map(([n, c]) => [n, c.textContent])"
    return dict(page.locator("table").first.locator("tbody tr").evaluate_all(with_text, f'[title="{heading}"]'))


def first_plot(page):
    """Its named traces by name, and its layout."""
    script = "(node) => { drawPlot(node); return [node.data, node.layout]; }"
    traces, layout = page.locator("div.plot").first.evaluate(script)
    return {each["name"]: each for each in traces if "name" in each}, layout


def saved(page, button):
    with page.expect_download() as waited:
        page.get_by_role("button", name=button).first.click()
    return waited.value.suggested_filename, Path(waited.value.path())


def test_the_reports_files(runs):
    frame = load_results(runs / "sweep")
    problems = [(each["status"], "strength=-1" in each["overrides"]) for each in frame.attrs["problems"]]
    assert problems == [("missing", True), ("failed", True)]
    table = pd.read_csv(runs / "report/leaderboard.csv")
    real = table[(table.data == "file") & (table.attack == "none")]
    ranked, control = real[real["rank"].notna()], real[real.is_control]
    assert ranked.method.str.startswith(f"'{NASTY}, ").sum() == 1 and set(control.method) == {"unwatermarked"}
    assert list(ranked.ppl_ratio) == pytest.approx(list(ranked.ppl / control.ppl.iloc[0]))
    markdown = (runs / "report/leaderboard.md").read_text()
    assert "<script>" not in markdown and "- **eth (watermark)**: " in markdown
    for name, inches in (("leaderboard.tex", 5.5), ("leaderboard_narrow.tex", 3.25)):
        assert "</script>" in compiled((runs / "report" / name).read_text(), inches)


def test_a_conclusion_names_its_attack_and_whose_perplexity_it_gives(page):
    view(page, attack="paste")
    assert page.text_content("#summary h3") == "After the paste 0.5 attack, eth is the only method ranked."
    assert "eth has span overlap 0." in page.inner_text("#summary")
    view(page, **ABLATED)
    assert page.text_content("#summary h3").startswith("With no attack, w20 ranks first, but not by a statistically")
    assert "The perplexity of w20 is 2.05 [" in page.inner_text("#summary")
    view(page, data="ablated", temperature="1")
    assert page.text_content("#summary h3").endswith("shares first place with w13, w14, w15, w16, w17, w18 and 2 more.")
    view(page)
    assert page.text_content("#summary h3").startswith("With no attack, within a KL divergence of 0.1 nats a token, w")
    after(page, page.click, "text=2 jobs failed or never ran")
    assert page.locator("#jobs tbody tr").count() == 2


def test_a_conclusions_links_open_something_and_every_filter_that_they_set_has_a_menu(page):
    view(page, kind="confusion", find="w")
    addresses = page.locator("#summary article a").evaluate_all("(links) => links.map((link) => link.hash)")
    follow = """(hash) => { history.pushState(null, "", hash); drawPage();
        const unnamed = [...state()].filter(([name, value]) => document.getElementsByName(name)[0]?.value !== value);
        return [document.querySelectorAll("article").length > 0, unnamed.map(([name]) => name)]; }"""
    assert len(addresses) >= 8 and all(page.evaluate(follow, each) == [True, ["view"]] for each in addresses)


def test_published_tables_claim_no_filter_and_explain_their_names(page):
    view(page, view="published", method="eth")
    assert "Filtered" not in page.inner_text("body") and not page.is_visible("#filtering")
    assert {"kgw (watermark)", "gta (scorer)", "length"} <= set(texts(page, ".glossary dt"))


def test_every_name_and_threshold_in_a_table_is_explained(page, runs):
    view(page, view="tables", columns="all")
    explained = set(texts(page, ".glossary dt"))
    names = {f"{name} (detector)" for name in set(load_results(runs).detector.dropna()) - {"exact"} | {"exact test"}}
    names |= {"eth (watermark)", f"{NASTY} (watermark)", "paste (attack)", "ddm (feature)", "gta (scorer)"}
    assert names | {"IRA", "access", "accuracy", "text-only baseline", "length", "positives"} <= explained
    assert "unmarked" not in page.inner_text("body")
    view(page, view="tables", mode="uncached")
    assert page.locator("table").count() and "exact" not in texts(page, "option")
    assert not re.search(r"\bexact\b(?! test)", page.inner_text("#tables"))


def test_each_row_has_its_own_count(page, runs):
    view(page, view="tables", experiment="attribution")
    counts = {"ddm × gta": "12+12", "ddm × gta, model against itself": "6+6", "bag_of_tokens": "12+12"}
    assert column(page, "n") == counts and "6 to 12 positives, 6 to 12 negatives" in page.inner_text("#tables")
    assert texts(page, "tbody tr")[1] == "Controls, not ranked"


def test_a_confusion_matrix_names_its_threshold_and_the_tables(page, runs):
    (matrix,) = (e for e in json.loads((runs / "attribution/matrices.json").read_text()) if e["kind"] == "confusion")
    view(page, view="charts", kind="confusion")
    said, right = page.inner_text("#charts"), (matrix["values"][0][0] + matrix["values"][1][1]) / 2
    assert f"highest score, which is right for a share of {right:.3f}" in said
    assert "most accurate on the calibration prompts" in said


def test_a_filtered_table_and_its_exports_speak_only_of_the_rows_shown(page):
    view(page, view="tables", columns="all", **ABLATED)
    assert f"{LOOPING}. (This applies to w02, exact test.)" in page.inner_text("#tables")
    whole = saved(page, "Save as CSV")[0]
    view(page, view="tables", columns="all", method=["w05", "w18"], **ABLATED)
    margin = f"{(detected('w18') - detected('w05')) / TEXTS:.3f}"
    margins = column(page, "Margin over next")
    assert [(name, text[:5]) for name, text in margins.items()][:2] == [
        ("w18, exact test", margin),
        ("w05, exact test", ""),
    ]
    latex = compiled(saved(page, "Save as LaTeX")[1].read_text(), 5.5)
    for text in (page.inner_text("#tables"), " ".join(latex.split())):
        assert margin in text and "w02" not in text and "loop" not in text and "other detectors" not in text
        assert f"{2 / TEXTS:.3f}" not in text and "64 positives, 64 negatives" in text
    name, file = saved(page, "Save as CSV")
    table = pd.read_csv(file)
    assert name == whole.replace(".csv", "-w18-w05.csv") and "watermarks-with-no-attack" in name
    assert (list(table.attack), list(table.is_control)) == (["none"] * 3, [False, False, True])
    assert list(table["TPR at 1%"][:2]) == [detected("w18") / TEXTS, detected("w05") / TEXTS]


def test_the_baseline_sorts_as_a_difference_of_zero(page):
    view(page, view="tables", method=["w09", "w10", "w11"], **ABLATED)
    for order in (["w09", "w10", "w11"], ["w11", "w10", "w09"]):
        after(page, page.get_by_role("button", name="Over baseline").click)
        assert [name[:3] for name in column(page, "Over baseline")] == [*order, "unw"]


def test_two_methods_are_isolated_by_their_buttons_or_by_words_and_the_url_keeps_that(page):
    view(page, view="tables", **ABLATED)
    for words, found in (("w03 w07", ["w07", "w03"]), ("w03 ", ["w03"]), ("W01, w02 window", ["w01"])):
        page.fill("#find", words)
        assert [name[:3] for name in column(page, "Rank")] == [*found, "unw"]
    page.fill("#find", "")
    for name in ("w03", "w07"):
        after(page, page.locator("form").get_by_role("button", name=name).click)
    after(page, page.click, "#view-published")
    after(page, page.go_back)
    assert list(column(page, "Rank")) == ["w07, exact test", "w03, exact test", "unwatermarked"]
    assert "method = w03 or w07" in page.text_content("#filtered")


def test_twenty_methods_and_their_detectors_are_told_apart_where_points_coincide(page):
    view(page, view="charts", kind="quality", most=1, **ABLATED)
    traces, layout = first_plot(page)
    looks = {name: (each["marker"]["color"], each["marker"]["symbol"][0]) for name, each in traces.items()}
    assert len({colour for colour, _ in looks.values()}) == len(NAMES) and len(traces) == len(NAMES) + 2
    same = [traces[f"w01, {detector}"]["marker"] for detector in ("exact test", "z", "window")]
    assert len({each["symbol"][0].removesuffix("-open") for each in same}) == len({e["size"][0] for e in same}) == 3
    assert layout["xaxis"]["title"]["text"] == "perplexity ratio (log scale)"
    assert traces["w20, exact test"]["x"] == [41 / 20] and traces["w20, exact test"]["error_x"]["array"][0] > 0
    assert [(each["name"], each["x0"]) for each in layout["shapes"]] == [("unwatermarked", 1)]

    view(page, view="charts", kind="ablations", data="ablated")
    traces, _ = first_plot(page)
    at_the_top = [each["x"][1] for each in traces.values() if each["y"][1] == 1]
    assert len(set(at_the_top)) == len(at_the_top) == 9 and all(abs(x - 1) < 0.1 for x in at_the_top)
    assert {name: each["marker"]["color"] for name, each in traces.items()} == {n: c for n, (c, _) in looks.items()}
    assert any("against entropy" in each for each in texts(page, "h3"))


def test_a_users_metric_has_its_column_and_its_charts(page):
    view(page, view="tables", method="w07", **ABLATED)
    assert column(page, TYPOS)["w07, exact test"].startswith("7.500")
    view(page, view="charts", method="w07", data="ablated")
    assert {f"{TYPOS}, against {x}" for x in ("perplexity ratio", "decoding.temperature")} <= set(texts(page, "h3"))


def test_a_roc_chart_says_what_it_is_and_sets_chance_and_controls_apart(page):
    view(page, view="tables", experiment="attribution")
    auc = column(page, "AUC")["ddm × gta"].split()[0]
    view(page, view="charts", kind="roc", experiment="attribution")
    traces, layout = first_plot(page)
    chance, method, *controls = traces.values()
    assert page.text_content("h3") == "ROC curves" and method["name"] == f"ddm × gta: AUC {auc}"
    assert (layout["xaxis"]["type"], layout["xaxis"]["title"]["text"]) == ("log", "false-positive rate (log scale)")
    assert chance["x"] == chance["y"] and "chance" in page.inner_text(".legend")
    assert len(controls) == 2 and all("(control)" in each["name"] and "marker" not in each for each in controls)
    name, file = saved(page, "Save as SVG")
    assert name.endswith("-roc-in-the-ira-scenario-with-confidence-access.svg") and method["name"] in file.read_text()


@pytest.mark.slow
def test_a_view_survives_a_reload_prints_and_is_accessible(page):
    view(page, view="charts", kind="roc", experiment="attribution")
    page.reload()
    page.pdf(path="print.pdf")
    assert "ddm × gta: AUC" in subprocess.getoutput("pdftotext print.pdf -")
    accessible(page)
    view(page, view="samples", attack="paste")
    accessible(page)


def test_samples_follow_the_filters_and_name_the_watermark_that_colours_them(page, runs):
    view(page, view="tables", model="tiny", attack="none", method=NASTY)
    after(page, page.locator("td.link a").first.click)
    results = Run(runs / "sweep/0").results
    facts = ["sweep/0", "watermark=nasty watermark.strength=8", "8 positives", results["provenance"]["key_fingerprint"]]
    assert all(each in page.inner_text(".source") for each in facts)
    after(page, page.click, "text=Read its samples")
    assert page.text_content("h3").startswith(f"{NASTY} at strength 8")
    for name in ("eth", NASTY):
        after(page, page.locator("form").get_by_role("button", name=name, exact=True).click)
    eth = Run(runs / "sweep/2").jsonl("samples")
    assert page.text_content("#answer") == eth[0]["prompt"] + eth[0]["text"]

    view(page, view="samples", texts=eth[-1]["generation"], sample=7)
    assert page.text_content("h3").startswith("unwatermarked")
    for job, name in (("sweep/0", NASTY), ("sweep/2", "eth")):
        after(page, page.select_option, "[name=test]", f"{name}'s per_key detector, with no attack")
        assert page.locator("#answer .for").count() == Run(runs / job).jsonl("samples")[-1]["marks"].count(1)
        assert page.text_content("#verdict").startswith(f"Tested by {name}'s")


def test_a_sample_has_its_count_p_value_verdict_and_key_and_replays(page, runs):
    job = Run(runs / "sweep/2")
    sample, p_value = job.jsonl("samples")[0], 10 ** -job.jsonl("scores")[0]["score"]
    view(page, view="samples", method="eth", detector="per_key")
    said = page.text_content("#verdict")
    assert float(said.partition("Detected: p = ")[2].split()[0]) == pytest.approx(p_value, rel=0.05)
    assert f"for the watermark: {sample['marks'].count(1)}; against it: {sample['marks'].count(-1)}." in said
    assert all(each in page.inner_text("#samples") for each in ("Plain tokens", "A grey block", "An outlined token"))
    assert texts(page, "[name=sample] option")[0].startswith(f"1. {sample['prompt'][:40]}")
    assert page.evaluate("[0.01004, 0.00996].map((p) => inShort(p))") == ["0.01004", "0.010"]
    page.fill("#step", "5")
    assert "step=5" in page.url
    assert page.locator("#answer .masked").count() == sum(step >= 5 for step in sample["commit_step"])
    page.evaluate("() => { const every = setInterval; window.setInterval = (step) => every(step, 1); }")  # fast forward
    page.click("#play")
    page.wait_for_selector("text=step 32 of 32")


def test_a_sample_shows_the_span_that_is_detected_in_a_pasted_answer(page, runs):
    sample = Run(runs / "span").jsonl("samples")[0]
    found = next(each for each in sample["detections"] if each.get("attack"))
    view(page, view="samples", attack="paste")
    assert page.text_content("#answer mark").strip() == "".join(found["pieces"])[slice(*found["span"])]
    assert "".join(texts(page, "#answer .true")).strip() == sample["text"].strip()


def test_every_view_fits_a_phone(phone):
    for name in ("summary", "charts", "samples", "published", "jobs", "tables"):
        view(phone, view=name, columns="all", source="t0-0", most=3)
        phone.evaluate("document.querySelectorAll('#filtering, .terms').forEach((node) => { node.open = true; })")
        assert fits(phone), name
    view(phone, view="tables", method="eth", source="t6-0")
    accessible(phone)


def test_on_a_phone_a_legend_isolates_curves_and_a_swipe_scrolls(phone):
    view(phone, view="charts", kind="curves")
    assert list(first_plot(phone)[0]) and len(texts(phone, ".legend button")) == len(NAMES)
    for name in ("w04", "w17"):
        after(phone, phone.locator("article").get_by_role("button", name=name).tap)
    phone.locator("div.plot").scroll_into_view_if_needed()
    traces, layout = first_plot(phone)
    assert sorted(traces) == ["w04", "w17"] and [each["x0"] for each in layout["shapes"]] == [0, 0.1, 0.25]
    box, before, touch = (
        phone.locator("div.plot").bounding_box(),
        phone.evaluate("scrollY"),
        phone.context.new_cdp_session(phone),
    )
    for kind, up in (("touchStart", 0), ("touchMove", 40), ("touchMove", 80), ("touchMove", 120), ("touchEnd", None)):
        points = [] if up is None else [{"x": 200, "y": box["y"] + 220 - up}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    phone.wait_for_function("(before) => scrollY > before", arg=before)
    assert first_plot(phone)[1]["xaxis"]["range"] == layout["xaxis"]["range"]
