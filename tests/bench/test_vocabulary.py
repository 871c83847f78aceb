"""Tokenizers with special tokens that have no role, and with more or fewer tokens than the head has rows."""

import shutil

import numpy as np
import pytest
from transformers import AddedToken, AutoModelForMaskedLM, AutoTokenizer

from tests.stubs import Fixed, decode
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import generate
from tracemark.bench.models.masked_lm import MaskedLM
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig


def resized(tiny, folder, tokens=(), rows=0):
    """The head's new rows are the likeliest."""
    shutil.copytree(tiny.folder(), folder)
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModelForMaskedLM.from_pretrained(folder)
    tokenizer.add_tokens(list(tokens))
    tokenizer.save_pretrained(folder)
    if rows:
        network.resize_token_embeddings(tiny.codec.size + rows, mean_resizing=False)
        network.decoder.bias.data[-rows:] = 8
        network.save_pretrained(folder)
    return MaskedLM(name="resized", path=str(folder))


def test_every_special_token_is_barred(tiny, tmp_path, workspace):
    added = AddedToken("<|start_header_id|>", special=True), AddedToken("<tool>", special=False)
    model, header = resized(tiny, tmp_path / "model", added, rows=2), tiny.codec.size
    table = np.zeros((2, model.codec.size))
    table[:, header], table[:, header + 1] = 50, 20
    found = decode(Fixed(model.codec, table), [[1]], ["a"], Length(tokens=2), Decoding())
    assert found["token_ids"].tolist() == [[header + 1] * 2]

    for each in (tiny, model):
        generate(workspace, each, [Example(0, "a")], Length(tokens=1), Decoding())
    stages = [file.read_text() for file in workspace.store.root.glob("generate/*/stage.json")]
    assert sorted("barred" in stage for stage in stages) == [False, True], "only that model's stage is new"


@pytest.mark.parametrize("size", [{"rows": 3}, {"tokens": ["<a>", "<b>", AddedToken("<c>", special=True)]}])
def test_every_watermark_runs_whichever_is_larger(tiny, tmp_path, size):
    denoiser, decoding = resized(tiny, tmp_path / "model", **size).load(), Decoding(temperature=1, guidance=1)
    for name in ("dgmark", "dmark", "eth", "gumbel", "unigram", "pairmark"):
        extra = ["watermark.lookahead=3"] * (name in ("dgmark", "pairmark"))
        config = RunConfig.compose(["model=tiny", f"watermark={name}", *extra])
        steering = config.watermark.steering(Key("sizes"))
        found = decode(denoiser, [[1, 30]], ["a"], Length(tokens=6, block=3), decoding, 0, steering, record=True)
        assert found["token_ids"].max() < tiny.codec.size


def test_a_prompt_with_a_token_that_has_no_embedding_is_refused(tiny, tmp_path, workspace):
    model = resized(tiny, tmp_path / "model", ["<new>"])
    with pytest.raises(TracemarkError, match=r"'<new>'.* has only \d+ embeddings"):
        generate(workspace, model, [Example(0, "a <new>")], Length(tokens=2), Decoding())
