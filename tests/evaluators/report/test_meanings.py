"""The pages can explain every name that tracemark offers."""

import pytest

import tracemark
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.results.meanings import MEANINGS, meaning


def options(group):
    return {file.stem for file in (CONF / group).glob("[!_]*.yaml")} - {"none"}


@pytest.mark.parametrize(
    ("kind", "group"), [("watermark",) * 2, ("attack",) * 2, ("feature",) * 2, ("scorer", "attribution")]
)
def test_every_option_has_a_meaning(kind, group):
    assert options(group) == set(MEANINGS[kind])


def test_so_has_every_detector_and_a_name_that_carries_a_setting(tiny):
    watermarks = (tracemark.load_watermark(name) for name in options("watermark") - {"bands", "bestof"})
    names = {each.name for watermark in watermarks for each in watermark.detectors("default", tiny.codec)}
    assert {meaning("detector", name) for name in {*names, "exact"}} == set(MEANINGS["detector"].values())
    assert meaning("attack", "delete_words") == meaning("attack", "delete") != meaning("attack", "delete_mine")
