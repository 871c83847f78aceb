"""Both pages in a browser with no network, on real runs. They share one test, since the runs take longest."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import require
from tests.evaluators.report.invented import NASTY
from tests.evaluators.report.pdflatex import compiled
from tracemark import load_results

PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 900}
STYLE = "(node, names) => names.map((name) => getComputedStyle(node)[name])"


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    program = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on the PATH")
    with sync_playwright() as driver:
        quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = driver.chromium.launch(executable_path=program, args=quiet)
        page, requests, errors = browser.new_context(offline=True, viewport=DESK).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert (page.evaluate("window.ran"), errors) == (None, [])
        assert all(url.startswith(("data:", "blob:", "file:")) for url in requests)


def accessible_and_fits(page):
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    assert not [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]
    for size in (PHONE, DESK):
        page.set_viewport_size(size)
        parts = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
        page.wait_for_function(f"() => {parts}.every((node) => node.scrollWidth <= node.clientWidth)")


def view(page, **state):
    """As if the reader had been sent the link."""
    page.evaluate("(state) => { history.pushState(null, '', `#${new URLSearchParams(state)}`); drawPage(); }", state)


def choose(page, name, value):
    page.select_option(f"select[name={name}]", value)
    page.wait_for_selector(f"text=/Filtered by .*{name}={value}/")


def legends(page):
    """Of each chart: its lines' names, and their colours."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return page.locator(".plot").evaluate_all(
        """(plots) => plots.map((plot) => Object.fromEntries([...plot.querySelectorAll(".legend .traces")].map(
        (line) => [line.querySelector("text").textContent, line.querySelector(".js-line").style.stroke])))"""
    )


def saved(page, button):
    with page.expect_download() as waited:
        page.get_by_role("button", name=button).click()
    return Path(waited.value.path())


def test_the_page_of_detect(run, command, page):
    job = run("experiment=watermark", "data.limit=3", "data.calibration_limit=0", "judge.path=null", "length.tokens=32")
    texts = [*(line["text"] for line in job.jsonl("samples")), "", NASTY]
    Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    lines = command("detect", "texts.jsonl", "--run", job.folder, "--html", "page.html").lines
    flagged = sum(bool(line["watermarked"]) for line in lines)
    page.goto(Path("page.html").resolve().as_uri())
    assert page.text_content("h1") == f"{flagged} of 8 texts are flagged as watermarked" and flagged > 0
    facts = page.inner_text("dl")
    assert all(each in facts for each in ("dgmark", "0.001", job.results["provenance"]["key_fingerprint"]))
    assert page.locator("text=does not prove who wrote it").count() == flagged
    cues = ["backgroundColor", "textDecorationStyle"]
    (blue, solid), (orange, dotted) = (
        page.locator(f".text {each}").first.evaluate(STYLE, cues) for each in (".for", ".against")
    )
    assert (solid, dotted, blue, orange) == ("solid", "dotted", "rgb(195, 224, 250)", "rgb(255, 223, 168)")
    page.select_option("[name=order]", "weakest")
    p_values = page.locator(".pair").evaluate_all("(texts) => texts.map((text) => text.dataset.p)")
    assert [float(p) for p in p_values if p] == sorted((e["p_value"] for e in lines if e["p_value"]), reverse=True)
    accessible_and_fits(page)
    page.select_option("[name=verdict]", "flagged")
    assert page.locator(".pair:visible").count() == flagged


@pytest.fixture
def report(command, run):
    """Of a sweep with a failed and a missing job, dgMARK, an attribution and a task."""
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": f"{NASTY}{n}"}) + "\n" for n in range(40)))
    Path("conf/watermark").mkdir(parents=True)
    Path("conf/watermark/nasty.yaml").write_text(f"defaults: [dgmark, _self_]\nname: {json.dumps(NASTY)}\n")
    shared = "model=tiny logger=none experiment=watermark data=file data.path=p.jsonl data.limit=8 length.tokens=24"
    grid = "data.calibration_limit=0 watermark=nasty watermark.strength=2,4,-1 attack=none,delete hydra.sweep.dir=sweep"
    assert command("run", "-m", *shared.split(), *grid.split()).code == 2
    shutil.rmtree("sweep/5")
    run("experiment=attribution", "trainer.max_steps=2", "scenario=ira")
    run("experiment=tasks", "trainer.max_steps=2", "data.limit=4")
    reply = command("report", "sweep", "run0", "run1", "--out", "report", "--no-figures")
    assert "2 jobs failed or are missing" in reply.out, reply.err
    return Path("report").resolve()


def test_the_report(report, page):
    its_files(report)
    page.goto((report / "report.html").as_uri())
    for check in (conclusions, controls_and_terms, charts, one_state, sources_and_exports, samples, screens_and_paper):
        check(page)


def its_files(report):
    frame = load_results("sweep")
    assert sorted(set(frame["config.watermark.strength"])) == [2, 4]
    assert [(each["status"], "strength=-1" in each["overrides"]) for each in frame.attrs["problems"]] == [
        ("missing", True),
        ("failed", True),
    ]
    board = pd.read_csv(report / "leaderboard.csv")
    ranked = board[board["rank"].notna() & (board.attack == "delete")]
    rows = frame[(frame.row == 0) & (frame.attack == "delete")]
    assert list(ranked.method.str.startswith(f"'{NASTY}, ")) == [True, True]
    assert list(ranked.tpr_at_1pct) == sorted(rows.tpr_at_1pct, reverse=True)
    assert sorted(ranked.ppl_ratio) == pytest.approx(sorted(rows.ppl / frame.query("watermark == 'none'").ppl.iloc[0]))
    assert "<script>" not in (report / "leaderboard.md").read_text()
    for name, inches in (("leaderboard.tex", 5.5), ("leaderboard_narrow.tex", 3.25)):
        assert "</script>" in compiled((report / name).read_text(), inches)


def conclusions(page):
    assert page.text_content("h2") == "Conclusions" and page.locator("#summary article").count() == 4
    assert "no lead is established" in page.locator("#summary h3").first.text_content()
    page.click("text=2 jobs failed or never ran")
    page.wait_for_selector("#jobs")
    assert page.locator("#jobs tbody tr").count() == 2
    view(page, view="published")
    assert page.locator("#published table").count() == 3


def controls_and_terms(page):
    view(page, view="tables", experiment="attribution")
    rows = [row.split("\t") for row in page.locator("#tables tbody tr").all_inner_texts()]
    assert [row[:2] for row in rows[:2]] == [["1", "ddm × gta"], ["Controls, not ranked"]]
    assert ["", "bag_of_tokens"] in [row[:2] for row in rows[2:]]
    page.click("#tables summary")
    explained = page.locator("#tables dt:visible").all_text_contents()
    assert {"IRA", "DDM", "GTA", "access", "the words alone"} <= set(explained)
    view(page, view="tables", attack="delete")
    assert "perplexity ratio" in page.locator("th").all_text_contents()
    assert all(each in page.inner_text("#tables") for each in ("ratio is to unmarked (order=confidence)", "≈ marks"))


def charts(page):
    view(page, view="tables", attack="delete", columns="all")
    column = page.locator("thead th").all_text_contents().index("AUC")
    rows = [row.split("\t") for row in page.locator("tbody tr").all_inner_texts()]
    table = [f"{row[1]}: AUC {row[column].split()[0]}" for row in rows if NASTY in "".join(row[1:2])]
    view(page, view="charts", attack="delete", kind="roc")
    (roc,) = legends(page)
    assert list(roc) == table and len(table) == 2 * load_results("sweep").detector.nunique()
    assert page.eval_on_selector(".plot", "(plot) => plot._fullLayout.xaxis.type") == "log"
    buttons = page.locator(".modebar-btn").evaluate_all("(buttons) => buttons.map((button) => button.dataset.title)")
    assert buttons == ["Download plot", "Reset axes"]
    view(page, view="charts", kind="attacks")
    tpr, auc = legends(page)
    assert sum(", window" in name for name in auc) == 2 and {*roc.values(), *tpr.values()} == {*auc.values()}
    assert "there is no point" in page.inner_text("#charts") and ", window" not in "".join(tpr), "too few negatives"
    view(page, view="charts", kind="heatmap")
    legends(page)
    first, second = page.locator(".colorbar").all_text_contents()
    assert first == second != ""
    for kind in ("quality", "ablations", "confusion"):
        view(page, view="charts", kind=kind, most=1)
        page.wait_for_selector(".plot .main-svg")


def one_state(page):
    view(page, view="tables")
    choose(page, "attack", "delete")
    choose(page, "detector", "window")
    page.fill("#find", "strength=4")
    name, methods = f"{NASTY}, window (strength=4)", page.locator("tbody th")
    assert methods.all_text_contents() == [name, "unmarked"]
    page.click("#view-samples")
    page.wait_for_selector("#answer")
    page.go_back()
    page.reload()
    assert methods.all_text_contents() == [name, "unmarked"] and page.input_value("#find") == "strength=4"
    page.click("#view-charts")
    page.wait_for_selector("#charts")
    drawn = [line for chart in legends(page) for line in chart]
    assert name in drawn and all(", window" in line and "strength=2" not in line for line in drawn)


def sources_and_exports(page):
    view(page, view="tables", attack="delete", detector="per_key")
    for order in ("ascending", "descending"):
        page.get_by_role("button", name="Method").click()
        page.wait_for_selector(f"[aria-sort={order}]")
    names = page.locator("tbody th").all_text_contents()
    assert names == [f"{NASTY}, per_key (strength=4)", f"{NASTY}, per_key (strength=2)", "unmarked"]
    table, rows = pd.read_csv(saved(page, "Save as CSV")), load_results("sweep/3").query("detector == 'per_key'")
    assert list(table.Method) == [f"'{names[0]}", f"'{names[1]}", "unmarked"]
    assert list(table.loc[0, ["AUC", "AUC, low"]]) == pytest.approx([rows.auc.item(), rows.auc_lo.item()], abs=1e-12)
    text = "".join(compiled(saved(page, "Save as LaTeX").read_text(), 5.5).split())
    assert text.index("strength=4") < text.index("strength=2")
    page.locator("td.link a").first.click()
    source, results = page.inner_text(".source"), json.loads(Path("sweep/3/results.json").read_text())
    facts = ["sweep/3", "watermark.strength=4 attack=delete", "8 positives", results["provenance"]["key_fingerprint"]]
    assert all(each in source for each in (*facts, results["provenance"]["commit"] or "tracemark"))


def samples(page):
    page.click("text=Read its samples")
    sample = json.loads(Path("sweep/3/samples.jsonl").read_text().splitlines()[0])
    assert page.text_content("#answer") == sample["prompt"] + sample["text"]
    assert page.locator("#answer .for").count() == sample["marks"].count(1) > 0
    page.fill("#step", "5")
    assert "step=5" in page.url
    assert page.locator(".masked").count() == sum(step >= 5 for step in sample["commit_step"][: len(sample["pieces"])])
    page.evaluate("() => { const every = setInterval; window.setInterval = (step) => every(step, 1); }")  # fast forward
    page.click("#play")
    page.wait_for_selector("text=step 24 of 24")


def screens_and_paper(page):
    for state in ({}, {"view": "samples"}, {"view": "tables", "columns": "all", "attack": "delete", "source": "t1-0"}):
        view(page, **state)
        accessible_and_fits(page)
    for state, words in (({"view": "tables"}, "bag_of_tokens"), ({"view": "charts", "kind": "roc"}, "gta: AUC")):
        view(page, **state)
        page.pdf(path="print.pdf")
        assert words in subprocess.getoutput("pdftotext print.pdf -")
    accessible_and_fits(page)
