"""The manual's tables are those of the kept results."""

import json
import re

import pytest
import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser

from docs.studies.rerun import OVERRIDE
from docs.studies.tables import HERE, PAGES, PLACE, cell, rebuilt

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
    assert cell(rows, "x", a=1) == "−0.13 [−0.20, 0.00]"
    assert (cell(rows, "x", 1, a=2, b=None), cell(rows, "x", a=3)) == ("0.6", "–")
    with pytest.raises(ValueError, match="several values"):
        cell(rows, "x", a=2)
