"""How often a step waits for a GPU, and how many attention shapes a run has; with the CPU's tokens."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.device_counts import SHAPES, block_run, loaded, start, waits_of_steps
from tests.bench.test_rules import PRESETS, UNLEARNED
from tests.conftest import quick
from tests.simulated_cuda import simulated_cuda
from tests.stubs import decode
from tracemark.bench.decoding.batch import finish
from tracemark.bench.decoding.canvas import Canvas
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.buckets import key_bucket, row_bucket
from tracemark.bench.models.tiny import TinyBlock
from tracemark.evaluators.config.run_config import RunConfig

BLOCK_MODEL = TinyBlock(name="tiny_block", block=4)
TOP_P = "decoding.top_k=null decoding.top_p=0.9"
FIXED = [
    f"mode=dual decoding.guidance=0.5 {TOP_P}",
    "mode=prefix decoding.top_k=null length.steps=4",
    "decoding.sampler=dream",
    "model=tiny_block decoding.threshold=null",
]
THRESHOLDS = [
    "mode=dual_parallel decoding.threshold=0.1",
    "decoding=dream_origin",
    "model=tiny_block decoding.threshold=0.4",
    "model=tiny_block decoding.sampler=llada21 decoding.threshold=0.4 decoding.edit_threshold=0.4"
    " decoding.edit_steps=2",
]


@pytest.fixture
def counted(monkeypatch):
    """Decodes on both devices. It gives the waits of the step with the most, apart from looks between blocks."""
    monkeypatch.setattr("tracemark.bench.decoding.token_choice.NUCLEI", (16,))

    def count(how, keys=1, record=False):
        how = " ".join([how, *UNLEARNED["bands"]]) if "watermark=bands" in how else how
        config = RunConfig.compose(["model=tiny", "sampling=top3", "length.tokens=8", "length.block=4", *how.split()])
        expected = finish(start(config, "cpu", 4, keys, record))
        with simulated_cuda() as device, monkeypatch.context() as patches:

            def between_blocks(canvas, settled=Canvas.settled):
                before, found = Counter(device.waits_by_line), settled(canvas)
                device.waits_by_line = before
                return found

            patches.setattr(Canvas, "settled", between_blocks)
            steps, found = waits_of_steps(device, start(config, "cuda", 4, keys, record))
        for name in ("token_ids", "commit_step"):
            np.testing.assert_array_equal(found[name], expected[name])
        return max(steps, key=Counter.total)

    return count


@pytest.mark.parametrize("name", PRESETS)
def test_no_preset_waits_on_a_fixed_schedule(counted, name):
    assert not counted(f"watermark={name}", keys=2, record=True)


@pytest.mark.parametrize("name", quick(PRESETS, "racemark"))
@pytest.mark.parametrize("how", FIXED)
def test_no_cache_cut_or_sampler_waits_on_a_fixed_schedule(counted, how, name):
    assert not counted(f"watermark={name} {how}", keys=2)


def test_racemarks_strength_and_message_do_not_wait(counted):
    assert not counted(
        "watermark=racemark watermark.strength=0.45 watermark.message_bits=8 watermark.message=7", keys=2
    )


def test_fresh_pairs_do_not_wait_when_greedy(counted):
    assert not counted("watermark=dmark ++watermark.rule.fresh=true decoding.temperature=0")


@pytest.mark.parametrize("name", quick(PRESETS, "racemark", "dmark"))
@pytest.mark.parametrize("how", THRESHOLDS)
def test_at_most_one_wait_where_the_schedule_is_not_fixed(counted, how, name):
    assert counted(f"watermark={name} {how}", keys=2, record="tiny_block" in how).total() <= 1


def test_a_row_leaves_within_a_block_without_a_wait(counted, monkeypatch):
    how = "watermark=racemark mode=dual decoding.guidance=0.5 decoding=left_to_right length.tokens=20 length.block=20"
    config = RunConfig.compose(["model=tiny", "sampling=top3", *how.split()])
    end, sizes = int(finish(start(config, "cpu", 4, 2))["token_ids"][0, 5]), []
    with simulated_cuda():
        on_device = loaded(config.model, "cuda")
    for denoiser in (loaded(config.model, "cpu"), on_device):
        monkeypatch.setattr(denoiser, "codec", replace(denoiser.codec, end_ids=(end,)))
    monkeypatch.setattr(on_device, "on_pass", sizes.append)
    assert not counted(how, keys=2)
    assert sizes[15] == 8 > sizes[16] > 0


@pytest.mark.slow
@pytest.mark.parametrize("batch", quick([24, 8], 24))
@pytest.mark.parametrize("sampler", quick(list(SHAPES), "sdar"))
def test_a_block_causal_run_has_few_shapes_and_the_same_tokens(sampler, batch):
    with simulated_cuda() as device:
        loaded(BLOCK_MODEL, "cuda")
        device.reset()
        found = block_run(sampler, "cuda", batch)
    assert len(device.attention_shapes) <= 32
    assert found == block_run(sampler, "cpu", batch)


def test_buckets_by_hand():
    assert [key_bucket(each) for each in (1, 128, 129, 1024, 1025, 2049)] == [128, 128, 256, 1024, 1280, 2560]
    assert [row_bucket(each, 64) for each in (1, 4, 5, 16, 17, 64, 65)] == [4, 4, 16, 16, 64, 64, 128]
    assert row_bucket(1, 8) == 8


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_hook_that_reads_past_the_open_block_is_refused(device):
    class Beyond(Steering):
        def commit(self, step, candidates, chosen):
            step.prediction.top(torch.full_like(step.positions, 6))

    job = [[1, 9]], ["a"], Length(tokens=2, block=4), Decoding(sampler="sdar"), 0, Beyond()
    with simulated_cuda(), pytest.raises(TracemarkError, match="only the block that it is decoding"):
        decode(loaded(BLOCK_MODEL, device), *job)
