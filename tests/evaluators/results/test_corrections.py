"""Which rows of an earlier release each correction names."""

import pytest

from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.corrections import CORRECTIONS, lacking

GREEDY = {"temperature": 0.0, "decoding": "entropy", "model": "tiny"}
CASES = {
    "padding": ("", {"attribution": "bag_of_tokens"}, {"attribution": "gta"}),
    "grading": ("", {"task": "mmlu"}, {"task": "humaneval"}),
    "chat answers": ("", {"task": "humaneval"}, {"task": None}),
    "dream cut": ("decoding=dream_entropy decoding.top_k=3", GREEDY, GREEDY | {"temperature": 1.0}),
    "special tokens": ("", GREEDY | {"model": "dream"}, GREEDY),
    "adapters": ("scenario=custom scenario.models=[a/b,c/d]", {"scenario": "custom"}, {"scenario": "ira"}),
    "own checkpoint": ("model.path=./mine", GREEDY, {}),
    "own judge": ("judge.path=./mine", {"ppl": 9.0}, {"ppl": None}),
    "unspaced text": ("", {"data": "mine", "attack": "delete_words"}, {"data": "c4", "attack": "delete_words"}),
    "file of prompts": ("data=file data.path=folder", {}, None),
    "task prompts": ("experiment=tasks experiment.name=watermark_table2", {"task": "humaneval"}, {"task": "builtin"}),
    "unscored negatives": ("", {"n_unscored": 1}, {"n_unscored": 0}),
    "nominal thresholds": ("", {"threshold_source": "exact"}, {"threshold_source": "calibration"}),
    "as published": ("experiment=watermark_ranking", {"watermark": "eth", "strength": 2.0}, {"watermark": "kgw"}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_names_the_rows_that_it_touched_and_no_others(name):
    overrides, touched, untouched = CASES[name]
    old = {"config": RunConfig.compose(["model=tiny", *overrides.split()]).values}
    new = old | {"provenance": {"corrections": [each.name for each in CORRECTIONS]}}

    def names(row, results):
        found = [each.name for each in lacking({"experiment": "watermark", **row}, results)]
        return [each for each in found if each != "chat answers" or name == each]  # that one touches every task

    assert (names(touched, old), names(touched, new)) == ([name], [])
    assert untouched is None or names(untouched, old) == []
