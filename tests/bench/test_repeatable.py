"""One command gives the same texts, whatever memory is free or already stored; or else it says why not."""

import numpy as np
import pytest
import torch

from tests.stubs import decode
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.batch import decode_steps
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.generation import generate
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace

EXAMPLES = [Example(number, "the box has " * (1 + number * 7 % 12) + str(number)) for number in range(8)]
LENGTH = Length(tokens=8, block=4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("cache", ["none", "dual", "the library's own pass"])
def test_on_a_cpu_padding_changes_no_bit(tiny, dtype, cache, monkeypatch):
    if dtype != "float32":  # oneDNN's 16-bit kernels vary by CPU
        monkeypatch.setattr("tracemark.bench.models.base.pack_linears", lambda network: None)
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    denoiser = tiny.model_copy(update={"dtype": dtype}).load()
    if cache not in ("none", "dual"):
        denoiser.cached_forward, cache = None, "none"
    prompts = [tiny.codec.template("the box has " * words) for words in (30, 5, 5, 1)]  # one passes the local window
    together = decode(denoiser, prompts, list("abcd"), LENGTH, Decoding(cache=cache))
    for row, prompt in enumerate(prompts):
        alone = decode(denoiser, [prompt], ["a"], LENGTH, Decoding(cache=cache))
        np.testing.assert_array_equal(alone["token_logprob"][0], together["token_logprob"][row])


def job(model, store, examples=EXAMPLES, **settings):
    workspace = Workspace(Store(store), **settings)
    generate(workspace, model, examples, LENGTH, Decoding(), record=True)
    return workspace


def test_a_killed_job_goes_on_with_the_same_batches(tiny, tmp_path):
    model = tiny.model_copy(update={"dtype": "bfloat16"})
    job(model, tmp_path)
    batches = sorted(tmp_path.glob("generate/*/batch-*"))
    batches[0].unlink()
    assert not job(model, tmp_path).unrepeatable
    assert sorted(tmp_path.glob("generate/*/batch-*")) == batches


@pytest.mark.parametrize(("dtype", "told"), [("float32", False), ("bfloat16", True)])
def test_texts_of_other_batches_are_kept_and_named(tiny, tmp_path, dtype, told):
    model = tiny.model_copy(update={"dtype": dtype})
    job(model, tmp_path, EXAMPLES[:3])
    larger = job(model, tmp_path)
    assert larger.cost.forward_passes == 5 * 8
    assert bool(larger.unrepeatable) == bool(job(model, tmp_path).unrepeatable) == told


def test_a_run_says_that_it_ran_out_of_memory(run, monkeypatch):
    def cramped(denoiser, prompts, *rest):
        if len(prompts) > 2:
            raise torch.OutOfMemoryError
        return decode_steps(denoiser, prompts, *rest)

    monkeypatch.setattr("tracemark.bench.generation.decode_steps", cramped)
    found = run("experiment=generate", "data.limit=8", "length.tokens=4").results
    assert found["provenance"]["unrepeatable"] == ["The device ran out of memory; going on with batches of 2"]
