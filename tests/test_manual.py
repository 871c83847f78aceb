"""The manual's tables are those of the kept results."""

import json
import re

import pytest
import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser

from docs.studies.kept import HERE, matching
from docs.studies.rerun import OVERRIDE
from docs.studies.tables import PAGES, PLACE, cell, rebuilt, table

STUDIES = yaml.safe_load((HERE / "studies.yaml").read_bytes())


def text(page):
    return page.read_text(encoding="utf-8")


def test_every_table_is_what_its_results_give():
    assert [page.name for page in PAGES if rebuilt(text(page)) != text(page)] == [], "run `make tables`"
    placed = {found[2] for page in PAGES for found in PLACE.finditer(text(page))}
    assert placed == yaml.safe_load((HERE / "tables.yaml").read_bytes()).keys()


@pytest.mark.parametrize("name", STUDIES)
def test_a_studys_results_are_of_its_jobs_and_of_a_clean_commit(name):
    runs = json.loads((HERE / f"{name}.json").read_bytes())

    def plain(overrides):
        idle = ("logger", "hydra", *STUDIES[name].get("pinned", "").split())
        return {re.sub("[\"' \\\\]", "", each) for each in overrides if not each.startswith(idle)}

    def swept(job):
        overrides = OverridesParser.create().parse_overrides(re.findall(OVERRIDE, f"{STUDIES[name]['shared']} {job}"))
        return BasicSweeper.split_arguments(overrides, None)[0]

    jobs = [plain(each) for job in STUDIES[name]["jobs"] for each in swept(job)]
    assert [plain(run["overrides"]) for run in runs] == jobs, f"run `make studies NAMES={name}`"
    assert all(run["commit"] and run["dirty"] is False for run in runs)


def test_a_cell_by_hand():
    rows = [{"a": 1, "x": -0.126, "x_lo": -0.2, "x_hi": -0.001}, {"a": 2, "b": "c", "x": 0.5}, {"a": 2, "x": 0.6}]
    assert cell(matching(rows, "x", a=1), "x") == "−0.13 [−0.20, 0.00]"
    assert (cell(matching(rows, "x", a=2, b=None), "x", 1), cell(matching(rows, "x", a=3), "x")) == ("0.6", "–")
    with pytest.raises(ValueError, match="several values"):
        cell(matching(rows, "x", a=2), "x")


def test_replicates_are_pooled_by_hand():
    def pooled(name, *figures):
        keys = name, f"{name}_lo", f"{name}_hi"
        rows = [{"seed": seed, "n_positive": 5, **dict(zip(keys, each, strict=True))} for seed, *each in figures]
        return cell(rows, name, pooled=True)

    assert pooled("tpr", (0, 0.2, 0, 1), (1, 0.8, 0, 1), (1, 0.8, 0, 1)) == "0.50 [0.19, 0.81]"  # 5 of 10
    assert pooled("change", (0, 1.0, -2, 7), (1, 3.0, -1, 11)) == "2.00 [−0.50, 7.00]"  # triangles 3-4-5 and 6-8-10
    assert pooled("ppl_ratio", (0, 1.0, 1 / 8, 8), (1, 4.0, 1 / 4, 64)) == "2.00 [0.35, 11.31]"  # 2 ** (1 ± 5 / 2)
    with pytest.raises(ValueError, match="several values for one seed"):
        pooled("tpr", (0, 0.2, 0, 1), (0, 0.8, 0, 1))


def test_a_table_of_two_commits_is_refused():
    lines = {"eth": {"watermark": "eth"}, "racemark": {"watermark": "racemark"}}
    each = {"study": "forgery", "detector": "exact", "forger": "bias"}
    with pytest.raises(ValueError, match="mixes commits"):
        table("", lines, {"Accepted": {"show": "accepted_at_1pct"}}, each)
