"""Work that is spared, with the same answers."""

import gc
import warnings
import weakref

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.conftest import first_few
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.recorders import stopped
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.token_choice import pool
from tracemark.bench.generation import REFILLED, generate
from tracemark.bench.models.cached_forward import Cache
from tracemark.bench.models.reader import Prediction
from tracemark.bench.watermarks import pairs
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.trainers.finetune import finetune
from tracemark.trainers.recipe import Recipe

KEY = Key("thrift")
EXAMPLES = [Example(number, "one day" + " then" * (number % 3) + f" {number}", " two") for number in range(9)]


@pytest.fixture
def ending(monkeypatch, tiny):
    """The tiny model, with an end token that comes up often."""
    real = Prediction._logits
    lift = torch.zeros(tiny.codec.size).index_fill(0, torch.tensor(tiny.codec.end_ids), 3.0)
    monkeypatch.setattr(Prediction, "_logits", lambda self, states: real(self, states) + lift)


def test_where_an_answer_settles_by_hand():
    tokens, steps = [[5, 2, 6, 7], [5, 6, 7, 8], [5, 2, 3, 3]], [[2, 0, 1, 3], [3, 2, 1, 0], [0, 1, -1, -1]]
    found = stopped(
        {"token_ids": np.array(tokens), "commit_step": np.array(steps), "token_logprob": -np.ones((3, 4))}, [2]
    )
    assert found["token_ids"].tolist() == [[5, 2, 6, 2], [5, 6, 7, 8], [5, 2, 2, 2]]
    assert found["commit_step"].tolist() == [[2, 0, 1, 2], [3, 2, 1, 0], [0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("how", "refilled"),
    first_few(
        [
            ("watermark=racemark", 1),
            ("watermark=racemark", 3),
            ("watermark=dgmark watermark.lookahead=3 mode=dual decoding.guidance=0.5", 3),
            ("watermark=dmark mode=dual_parallel", 3),
            ("decoding.sampler=dream decoding=random", 3),
            ("length.block=48", 1),
        ],
        3,
    ),
)
def test_stopping_saves_passes_and_changes_no_answer(ending, workspace, tiny, monkeypatch, how, refilled):
    monkeypatch.setitem(REFILLED, "cpu", refilled)
    given = ["sampling=model", "length.tokens=48", *["length.block=8"] * ("length" not in how), *how.split()]
    config, workspace.batch_size = RunConfig.compose(given), 3
    job = workspace, tiny, EXAMPLES, config.length, config.decoding, 0, config.watermark, [KEY, KEY.at(1), KEY] * 3
    short, spent = generate(*job, stop=True), workspace.cost.forward_passes
    whole = generate(*job)
    assert short.texts == whole.texts and len(set(map(len, short.texts))) > 2 and short.name == whole.name
    np.testing.assert_equal(
        short.arrays, stopped(whole.arrays, tiny.codec.end_ids) | {"token_logprob": short.arrays["token_logprob"]}
    )
    assert spent < workspace.cost.forward_passes - spent
    if how == "watermark=racemark":
        assert spent == sum(8 * min(len(tiny.codec.answer_ids(row)) // 8 + 1, 6) for row in whole.arrays["token_ids"])


def test_a_refilled_batch_stays_full(ending, denoiser):
    prompts, sizes = [denoiser.codec.template(each.prompt) for each in EXAMPLES], []
    real, denoiser.on_pass = denoiser.on_pass, sizes.append
    length, decoding = Length(tokens=48, block=8), Decoding(temperature=1)
    found = finish(decode_steps(denoiser, prompts, [*"abcdefghi"], length, decoding, stop_at_once=3))
    denoiser.on_pass = real
    blocks = [min(len(denoiser.codec.answer_ids(row)) // 8, 5) for row in found["token_ids"]]
    assert max(sizes) == 3 and len(sizes) == 8 * sum(-(sum(last >= n for last in blocks) // -3) for n in range(6))


def test_a_fuller_stage_serves_a_request_for_less(ending, workspace, tiny):
    job = workspace, tiny, EXAMPLES, Length(tokens=16, block=8), Decoding(temperature=1)
    recorded, spent = generate(*job, record=True), workspace.cost.forward_passes
    plain, short = generate(*job), generate(*job, stop=True)
    assert workspace.cost.forward_passes == spent and plain.texts == short.texts == recorded.texts
    assert plain.arrays.keys() == recorded.arrays.keys() - {"confidence"}
    np.testing.assert_equal(short.arrays, stopped(recorded.arrays, tiny.codec.end_ids))


class Made(TorchDispatchMode):
    """The shapes and dtypes of the tensors that operators allocate."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if (
            torch.is_tensor(result)
            and not result.is_mkldnn
            and not operator.is_view
            and not operator._schema.is_mutable
        ):
            self.found.append((tuple(result.shape), result.dtype))
        return result


def watched(denoiser, *overrides):
    config = RunConfig.compose(["sampling=top3", "length.tokens=24", "length.block=12", *overrides])
    prompts, steering = [[1, 9 + row] for row in range(6)], config.watermark and config.watermark.steering(KEY)
    steps = decode_steps(denoiser, prompts, [*"abcdef"], config.length, config.decoding, 0, steering)
    next(steps)
    with Made() as made:
        next(steps), next(steps)
    steps.close()
    return made.found


def test_lookahead_copies_no_cache(denoiser, monkeypatch):
    monkeypatch.delattr(Cache, "keep")
    made = watched(denoiser, "watermark=dgmark", "watermark.lookahead=4", "mode=dual")
    assert any(shape[0] > 6 for shape, _ in made if len(shape) == 4)
    assert not [shape for shape, _ in made if shape[1:] == (2, 26, 16)]


@pytest.mark.parametrize("mark", ["kgw", "dmark", "eth", "unigram", "pattern_mark", "tango", "gumbel", "none"])
def test_no_mark_and_no_cut_holds_64_bits_for_every_logit(denoiser, monkeypatch, mark):
    monkeypatch.setattr("tracemark.bench.decoding.token_choice.PIECE", 1)
    cut = {"gumbel": ["decoding.top_k=null"], "none": ["decoding.top_k=null", "decoding.top_p=0.9"]}.get(mark, [])
    made = watched(denoiser, f"watermark={mark}", *cut, *["watermark.rule.top_k=4"] * (mark == "eth"))
    wide = (torch.int64,) if mark == "gumbel" else (torch.int64, torch.float64)
    assert max(np.prod(shape) for shape, dtype in made if dtype in wide) < 6 * 10 * denoiser.codec.size / 4


@pytest.mark.parametrize("how", ["watermark=kgw", "watermark=dmark", "watermark=dmark +watermark.rule.fresh=true"])
def test_remembered_neighbours_give_the_tokens_of_hashing_them_all(denoiser, monkeypatch, how):
    config = RunConfig.compose(
        ["sampling=top3", "length.tokens=24", "length.block=12", *how.replace("+", "++").split()]
    )
    job = denoiser, [[1, 9], [1, 7, 7]], ["a", "b"], config.length, config.decoding, 0, config.watermark.steering(KEY)
    ours = finish(decode_steps(*job))
    monkeypatch.setattr(pairs, "_is_whole_vocabulary", lambda tokens, size: False)
    np.testing.assert_equal(ours, finish(decode_steps(*job)))


@pytest.mark.parametrize("spread", [0.1, 3, 8])
def test_top_p_keeps_what_a_whole_sort_would(spread):
    log_probs = (torch.randn(2, 3, 20000, generator=torch.Generator().manual_seed(0)) * spread).bfloat16().float()
    tokens, weights = pool(log_probs, Decoding(temperature=0.8, top_p=0.9))
    probs, order = (log_probs.double() / 0.8).softmax(-1).sort(descending=True, stable=True)
    expected, size = probs * (probs.cumsum(-1) - probs < 0.9), tokens.shape[-1]
    assert size == {0.1: 20000, 3: 4096, 8: 256}[spread] and not expected[..., size:].any()
    assert torch.equal(weights, expected[..., :size]) and torch.equal(tokens[weights > 0], order[expected > 0])


def test_a_fit_leaves_no_weights_behind_and_moves_none_to_the_host(workspace, tiny, monkeypatch):
    held, load = [], type(tiny).load

    def watch(*given, **more):
        denoiser = load(*given, **more)
        held.extend(weakref.ref(weight.untyped_storage()) for weight in denoiser.parameters())
        return denoiser

    monkeypatch.setattr(type(tiny), "load", watch)
    monkeypatch.setattr(torch.nn.Module, "cpu", lambda _: pytest.fail("the model was moved"))
    monkeypatch.setattr(gc, "collect", lambda: None)
    assert finetune(workspace, tiny, EXAMPLES, Recipe(max_steps=1, batch_size=2, lora_rank=2)).final.step == 1
    assert held and not any(each() is not None for each in held)


def test_the_command_hides_no_warning_of_a_users_code():
    with warnings.catch_warnings(record=True) as seen:
        prepare_process()
        warnings.warn("my rule overflowed", RuntimeWarning, stacklevel=1)
    assert len(seen) == 1
