"""`entropy` and `kl` from the loop, through the store, to a row."""

import math

import numpy as np
import pytest
import torch

from tests.conftest import first_few
from tests.simulated_cuda import CUDA, simulated_cuda
from tracemark.bench.data.base import Example
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import generate
from tracemark.bench.store.stages import Store
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.step_costs import required_kl, with_step_costs
from tracemark.evaluators.results.rows import Row

EXAMPLES = [Example(number, "one day" + " then" * number) for number in range(4)]


def composed(overrides):
    given = f"model=tiny length.tokens=8 length.block=4 sampling=top3 {overrides}".split()
    return RunConfig.compose(list({each.partition("=")[0]: each for each in given}.values()))


def answers(workspace, config, count=4, marked=True, **how):
    settings = config.model, EXAMPLES[:count], config.length, config.decoding, 0
    return generate(workspace, *settings, config.watermark if marked else None, Key("costs"), **how)


def figures(workspace, config):
    return with_step_costs(Row({}), config, answers(workspace, config, marked=False), answers(workspace, config)).values


@pytest.mark.parametrize(
    ("overrides", "basis", "reason"),
    first_few(
        [
            ("watermark=dgmark", None, "chooses positions"),
            ("watermark=unigram", "token", None),
            ("watermark=unigram decoding=random", "step", None),
            ("watermark=kgw", "forced order", None),
            ("watermark=racemark", "reported", None),
            ("watermark=gumbel", None, "its own draws"),
            ("watermark=bestof watermark.strength=2", None, "finished answers"),
            ("watermark=unigram sampling=greedy", None, "greedy"),
            (
                "watermark=unigram sampling=greedy decoding=diffusion_gemma decoding.max_denoising_steps=2",
                None,
                "most likely tokens",
            ),
        ],
        5,
    ),
)
def test_a_row_says_what_its_kl_covers_or_why_it_has_none(workspace, overrides, basis, reason):
    row = figures(workspace, composed(overrides))
    assert row["kl_basis"] == basis
    if reason:
        assert row["kl"] is row["kl_lo"] is row["kl_outside_cut"] is None and reason in row["kl_null_because"]
    elif basis == "reported":
        assert row["kl"] == row["kl_hi"] == 0
    else:
        assert 0 <= row["kl_lo"] < row["kl"] < row["kl_hi"] and 0 < row["kl_outside_cut"] < 1
    if "greedy" in overrides:
        assert row["entropy"] == (None if "gemma" in overrides else 0)
    else:
        assert 0 < row["entropy"] < math.log(3)


def test_old_and_new_batches_together_give_null_and_decode_nothing_again(workspace, tmp_path):
    config = composed("watermark=unigram")
    for marked in (True, False):
        answers(workspace, config, 2, marked)
    for file in tmp_path.rglob("batch-*.npz"):
        with np.load(file) as stored:
            old = {name: stored[name] for name in ("key", "token_ids", "commit_step", "token_logprob")}
        np.savez(file, **old)
    spent = workspace.cost.forward_passes
    row = figures(workspace, config)
    assert workspace.cost.forward_passes == 2 * spent
    assert row["kl"] is row["entropy"] is None and "2 of its 4 answers" in row["kl_null_because"]
    with pytest.raises(TracemarkError, match="give another seed="):
        required_kl(answers(workspace, config))


def test_a_fuller_stage_serves_its_sums(workspace):
    config = composed("watermark=unigram")
    whole, spent = answers(workspace, config, record=True), workspace.cost.forward_passes
    assert answers(workspace, config).costs == answers(workspace, config, stop=True).costs == whole.costs
    assert workspace.cost.forward_passes == spent and whole.costs[0].kl > 0


@pytest.mark.parametrize(
    "overrides",
    first_few(
        [
            "mode=parallel decoding.threshold=0.05 decoding.top_k=null",
            "model=tiny_block decoding.sampler=llada21 decoding.edit_threshold=0.1",
        ]
    ),
)
def test_a_gpu_that_measures_every_position_gives_the_cpus_sums(tmp_path, overrides):
    config = composed(f"watermark=unigram decoding.repeat_penalty=1 {overrides}")
    expected = answers(Workspace(Store(tmp_path / "cpu"), torch.device("cpu")), config, 2).costs
    with simulated_cuda():
        found = answers(Workspace(Store(tmp_path / "cuda"), CUDA, batch_size=2), config, 2).costs
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert sum(cost.kl for cost in found) > 0
