"""A size past a limit is refused before any weights are fetched or read."""

from itertools import product

import pytest

import tracemark
from tracemark.bench.decoding.settings import Length


@pytest.fixture
def no_weights(monkeypatch):
    for name in ("tracemark.evaluators.runtime.experiment.Job.fetch", "tracemark.bench.workspace.Workspace.denoiser"):
        monkeypatch.setattr(name, lambda *_: pytest.fail("the job went on to its weights"))
    monkeypatch.setattr("tracemark.trainers.cluster.launch", lambda *_: pytest.fail("the job started its processes"))


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ("experiment=watermark length.tokens=100000", "leave no room"),
        ("experiment=generate length.tokens=100000 dry_run=true", "leave no room"),
        ("experiment=tasks length.tokens=2000", "leave no room"),
        ("experiment=speed experiment.only=[exact] length.tokens=2000", "context of 1024"),
        ("experiment=speed experiment.only=[exact] experiment.prompt_tokens=1000000", "context of 1024"),
        ("experiment=watermark length.tokens=1000000000000", "less than or equal to 131072"),
        ("experiment=generate model=tiny_block length.block=100000", "context of 1024"),
        ("experiment=watermark min_tokens=100", "reaches min_tokens"),
        ("experiment=generate device=cpu devices=100000", "too many processes"),
        ("experiment=speed batch_size=1000000000", "Lower batch_size"),
        ("-m seed=range(1000000000)", "over 100,000 jobs"),
        ("experiment=generate length.steps=1000000000000", "less than or equal to 131072"),
        ("experiment=watermark_frontier watermark=dgmark attack=none scale=cpu data=builtin data.limit=9999", "Lower"),
    ],
)
def test_in_a_run(command, no_weights, overrides, said):
    assert said in command("run", "model=tiny", "logger=none", *overrides.split()).error


@pytest.mark.parametrize(("tokens", "said"), [(100_000, "leave no room"), (10**12, "131072")])
def test_in_python(no_weights, tokens, said):
    model, mark = tracemark.load_model("tiny"), tracemark.load_watermark("dgmark", "a key")
    with pytest.raises(tracemark.TracemarkError, match=said):
        tracemark.generate(model, ["the box"], mark, tokens=tokens)


def test_a_block_past_the_context_in_python(no_weights):
    with pytest.raises(tracemark.TracemarkError, match="context of 1024"):
        tracemark.generate(tracemark.load_model("tiny_block"), ["the box"], block=100_000)


def test_blocks_share_steps_as_a_search_of_them_all_would():
    for tokens, block, extra in product((1, 7, 20, 33), (1, 3, 8, 40), range(0, 50, 3)):
        sizes = [min(block, tokens - start) for start in range(0, tokens, block)]
        shares = [1] * len(sizes)
        for _ in range(extra):
            needs = [size / share for size, share in zip(sizes, shares, strict=True)]
            shares[needs.index(max(needs))] += 1
        starts = [step.start for step in Length(tokens=tokens, block=block, steps=sum(shares)).schedule()]
        assert [starts.count(start) for start in range(0, tokens, block)] == shares
