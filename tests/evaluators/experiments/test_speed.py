"""What the speed experiment counts. How fast anything is belongs to the experiment, not to a test."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.stubs import decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.execution.packed import default_kernels
from tracemark.bench.models.random_shape import RandomShape
from tracemark.evaluators.experiments.speed.timing import interleave, warm_up
from tracemark.evaluators.runtime.passes import answer_flops

SHAPE = {"layers": 3, "width": 64, "inner": 96, "heads": 4, "vocabulary": 400}


def test_every_contender_is_timed_and_exact_ones_write_the_plain_loops_tokens(run):
    result = run("experiment=speed", "batch_size=3", "experiment.rounds=2", "data.limit=null")
    rows = {row["timed"]: row for row in result.rows}
    assert len(rows) == 14 and result.rows[0]["timed"] == "exact"
    assert [rows[name]["same_tokens"] for name in ("plain", "exact", "recorded")] == [1, 1, 1]
    assert rows["order"]["same_tokens"] < 1 and rows["dual"]["same_tokens"] < 1
    assert (rows["plain"]["forward_passes"], rows["exact"]["forward_passes"], rows["plain"]["speedup"]) == (16, 48, 1)
    assert 48 < rows["lookahead"]["forward_passes"] < 3 * 48
    assert all("not 95%" in row["note"] for row in result.rows)
    speeds = {name: row["tokens_per_second"] for name, row in rows.items()}
    assert rows["dual"]["speedup"] == pytest.approx(speeds["dual"] / speeds["plain"])
    assert rows["lookahead"]["time_over_base"] == pytest.approx(speeds["order"] / speeds["lookahead"])
    assert result.cost["forward_passes"] > 2 * sum(row["forward_passes"] for row in rows.values())  # and warm-ups


def test_a_random_model_of_any_shape_needs_no_download(run, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub.locate", lambda *_: pytest.fail("a model was looked up"))
    sizes = [f"model.{name}={size}" for name, size in SHAPE.items()]
    given = "experiment.only=[exact,dual]", "experiment.rounds=1", "batch_size=2", "model.dtype=float32"
    rows = run("experiment=speed", "model=llada_shape", *sizes, *given).rows
    assert [(row["timed"], row["same_tokens"]) for row in rows[:2]] == [("exact", 1), ("plain", 1)]


@pytest.mark.parametrize("cache", ["none", "prefix", "dual"])
def test_the_floor_is_just_under_the_flops_that_torch_counts(cache):
    model = RandomShape(name="random", context=99, **SHAPE)
    denoiser, how = model.load(), (Length(tokens=8, block=4), Decoding(cache=cache))
    math = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with default_kernels(), math, FlopCounterMode(display=False) as counter:
        decode(denoiser, [[1] + [9] * 11], ["a"], *how)
    assert 0.9 < answer_flops(model.shape(), 12, *how) / counter.get_total_flops() <= 1


def test_runs_take_turns_by_their_progress(denoiser):
    order = []

    def steps(name, count):
        for number in range(count):
            order.append(name)
            denoiser.on_pass(2)
            yield (number + 1) / count
        return {}

    before = denoiser.on_pass
    timed = interleave(denoiser, {"a": steps("a", 4), "b": steps("b", 2)}, lambda done: None)
    denoiser.on_pass = before
    assert ("".join(order), timed["a"].passes, timed["b"].passes) == ("abaaba", 8, 4)


def test_peak_memory_counts_what_is_alive_at_once():
    def steps():
        first = torch.ones(1000)
        yield (first[:500] * 2).numel()
        del first
        yield torch.ones(1200).numel()

    assert warm_up(steps(), torch.device("cpu")) == 4 * 1500
