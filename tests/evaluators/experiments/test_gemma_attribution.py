"""Attribution among DiffusionGemma's variants, and the toy model for the builtin task."""

import numpy as np
import pytest

from tests.conftest import quick
from tracemark.bench.attribution.base import Candidate
from tracemark.bench.attribution.features import DDM
from tracemark.bench.attribution.likelihood import Likelihood
from tracemark.bench.attribution.replay import Replay
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.tiny_gemma import TinyGemma
from tracemark.evaluators.config.run_config import RunConfig

SHORT = "experiment=attribution model=tiny_gemma model.block=4 length.block=4 length.tokens=8 +experiment.views=[]"
SMALL = "decoding.max_denoising_steps=3 trainer.max_steps=2 trainer.batch_size=2 trainer.answer_tokens=6"
SCENARIOS = {"cca": 2, "ira": 2, "cma": 2, "quantised": 2, "multi": 6}


@pytest.mark.parametrize("scenario", quick(SCENARIOS, "cca"))
def test_the_scenarios_run(run, scenario):
    first = run(*SHORT.split(), *SMALL.split(), f"scenario={scenario}", "data.limit=4").rows[0]
    assert len(first["candidates"].split(", ")) == SCENARIOS[scenario] and 0 <= first["auc"] <= 1


@pytest.mark.slow
def test_two_models_are_told_apart_and_a_model_is_not_told_from_itself(run):
    methods = "attribution=gta feature=ddm,filtered,history", "attribution=kernel,blackbox,perplexity"
    grid = f"+experiment.grid.method={list(methods)}", "+experiment.self_controls=[gta,kernel,blackbox,perplexity]"
    pair = "scenario=custom", "scenario.models=[tiny_gemma,tiny_gemma_deep]", "data.calibration_limit=0"
    rows = run(*SHORT.split(), *SMALL.split(), *pair, *grid, "data.limit=60").rows
    controls = [row["auc"] for row in rows if row["control"] == "self"]
    assert len(controls) == 6 and controls == pytest.approx([0.5] * 6, abs=0.23)  # three standard errors
    assert next(row["auc"] for row in rows if row["attribution"] == "kernel") > 0.66  # the same above chance


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model=tiny_gemma attribution=replay", "drafts do not show it"),
        ("model=tiny decoding=diffusion_gemma attribution=replay", "drafts do not show it"),
        ("model=tiny_gemma attribution=likelihood", "has no masks"),
        ("model=tiny_gemma trainer=paper", "trainer.pad_to"),
    ],
)
def test_a_method_that_needs_masks_is_refused_before_training(command, tmp_path, overrides, cause):
    assert cause in command("run", "experiment=attribution", "logger=none", *overrides.split()).error
    assert not list(tmp_path.glob("store/train/*"))


def test_scorers_that_run_models_refuse_in_python_too(tiny):
    arrays = {name: np.ones((2, 4), int) for name in ("commit_step", "token_ids", "prompt_ids")}
    drafts = Trajectories(**arrays, settings={"decoding": {"sampler": "diffusion_gemma"}})
    with pytest.raises(TracemarkError, match="drafts do not show it"):
        Replay(statistic="likelihood").fit([Candidate("a", drafts, tiny)], DDM()).score(drafts)
    for scorer in (Replay(), Likelihood()):
        with pytest.raises(TracemarkError, match="has no masks"):
            scorer.fit([Candidate("a", Trajectories(**arrays), TinyGemma(name="tiny_gemma"))], DDM())


def test_the_toy_has_a_token_for_each_word_and_its_data_is_split_as_the_task_is():
    config = RunConfig.compose(["model=toy_gemma", "data=lookups", "model.recommended.drills=50"])
    codec, trained_on = config.model.codec, list(config.task.training())
    assert {len(codec.encode_answer(each.answer)) for each in trained_on} == {15}
    assert {len(codec.template(each.prompt)) for each in trained_on} == {18}
    pools = config.data.split(codec).pools
    assert pools["finetune"] == trained_on
    assert len({each.prompt for pool in pools.values() for each in pool}) == sum(map(len, pools.values())) == 4050


def test_drills_have_skewed_names_and_change_no_other_problem():
    usual, drilled = (RunConfig.compose(["task=builtin", *more]).task for more in ([], ["task.drills=300"]))
    assert drilled.training()[:2000] == usual.training() and drilled.test() == usual.test()
    assert "drills" in drilled.conditions().keys() - usual.conditions().keys()
    drills = drilled.training()[2000:]
    assert len(drills) == 300 and not {each.prompt for each in drills} & {each.prompt for each in usual.test().examples}
    assert sum("Ana" in each.prompt for each in drills) > 150  # uniform names would give 43
