"""racemark's clocks, detector and hook. `test_race_distribution` has its law."""

import hashlib
import math
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

import tracemark
from tests.stubs import Fixed, codec_of_words, decode
from tracemark.bench.decoding.batch import decode_steps
from tracemark.bench.decoding.hook_runner import HookRunner
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.token_choice import rank
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.tiny import TinyBlock
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.clocks import COMMON, Clocks, common_tokens
from tracemark.bench.watermarks.gumbel import Gumbel, PositionNoise
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.race import Race
from tracemark.evaluators.checks.distortion import distortion_problem

KEY, LENGTH = Key("test key"), Length(tokens=12, block=6)
PROMPTS, NAMES = [[1, *range(20, 20 + count)] for count in (0, 3, 4, 10)], list("abcd")


def racemark(**settings):
    return Watermark(name="racemark", rule=Clocks(**settings), channel=Race())


def word(purpose, index):
    stream = hashlib.shake_256(b"tracemark/1\0" + purpose + b"\0test key").digest(8 * index + 8)
    return int.from_bytes(stream[-8:], "little")


def by_hand(subkey, token):
    return uniform_of(word(b"race subkey", subkey) + word(b"race token", token))


def uniform_of(words):
    """u, in Python's own integers."""
    x = words % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (((x ^ x >> 31) >> 12) + 0.5) / 2**52


def test_the_clocks_and_the_common_spellings_are_frozen():
    """Text marked by a release must stay detectable. Never update these values."""
    found = Clocks().uniforms(KEY, np.array([0, 15]), np.array([5, 151_000]))
    assert found.tolist() == [[by_hand(subkey, token) for token in (5, 151_000)] for subkey in (0, 15)]
    assert (found * 2**52).astype(int).tolist() == [
        [2999471636351461, 3831774997346013],
        [3312233095449622, 4013957532779406],
    ]
    assert hashlib.sha256(COMMON.read_bytes()).hexdigest()[:16] == "144f7c97e7fb04f7"


def test_the_detector_by_hand():
    ids = [9, 40, 9, 77, 12, 40, 200, 9]
    uniforms = max(
        ([by_hand(subkey, v) for v in (9, 40, 77, 12, 200)] for subkey in range(2)), key=lambda u: -math.prod(u)
    )
    found = racemark(subkeys=2, common=0).detector("exact").test(KEY, ids)
    assert found.p_value == pytest.approx(2 * stats.gamma.sf(-np.log(uniforms).sum(), 5)) and found.p_value < 1
    assert found.marks[[0, 1, 3, 4, 6]].tolist() == [1 if u < 0.5 else -1 for u in uniforms]
    assert found.tokens_scored == 5 and not found.marks[[2, 5, 7]].any()


def test_common_tokens_are_known_by_spelling_and_change_no_text(tiny):
    for codec, words in ((tiny.codec, {" the", ".", ",", " ", "\n"}), (codec_of_words("wordpiece"), {"the"})):
        assert {codec.spell([token]) for token in np.flatnonzero(common_tokens(codec, 4))} == words
    mark, ids = racemark(common=6), tiny.codec.encode("A box, the 77 boxes of a week.")
    marks = mark.detector(codec=tiny.codec).test(KEY, ids).marks
    assert tiny.codec.spell(np.array(ids)[marks != 0]) == " box 77 boxes week"
    assert mark.detector(codec=tiny.codec).test(KEY, ids[:1] * 8).p_value == 1
    assert mark.identity(KEY) == racemark(common=0).identity(KEY) != racemark(subkeys=2).identity(KEY)
    with pytest.raises(TracemarkError, match="needs the tokenizer"):
        mark.detector().test(KEY, ids)


def test_the_calls_mark_and_detect_and_refuse_greedy_decoding():
    model, mark = tracemark.load_model("tiny"), tracemark.load_watermark("racemark", key="a secret")
    answer = tracemark.generate(model, "the box", mark, tokens=96, temperature=2, top_k=None, eos="ban")[0]
    shuffled = model.codec.spell(np.random.default_rng(0).permutation(answer.token_ids)[:67])
    assert tracemark.detect(answer, mark, model).watermarked
    assert tracemark.detect(shuffled, mark, model, detector="exact").watermarked
    for greedy in ({"temperature": 0}, {"temperature": 1, "top_k": 1}):
        with pytest.raises(TracemarkError, match="greedy decoding has none"):
            tracemark.generate(model, "the box", mark, **greedy)


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 4, "eos": "last_renormalised", "order_temperature": 0.1},
        {"sampler": "dream", "top_p": 0.2, "eos": "last"},
        {"sampler": "dream", "order": "random", "top_k": 4, "eos": "last"},
        {"threshold": 0.08, "top_k": 4, "eos": "last"},
        {"sampler": "llada21", "threshold": 0.3, "edit_threshold": 0.2, "top_k": 4, "eos": "last"},
    ],
)
def test_a_step_drawn_again_is_one_that_the_sampler_could_write(denoiser, monkeypatch, settings):
    """Against the sampler's own choice, in a batch whose rows differ. The unwritten draws are set to their worst."""
    changed = []

    def rewrite(hooks, plan, step, sampler, proposal, writes, real=HookRunner.rewrite):
        found, (tokens, weights) = real(hooks, plan, step, sampler, proposal, writes), proposal.distributions.pool
        rate = partial(sampler.rate, hooks.canvas, plan, step, proposal.distributions)
        every = rate(proposal.slots.repeat_interleave(tokens.shape[2], 1), tokens.flatten(1))
        standing = every.priority * 1e6 + every.reward.double() + 1e9 * sampler.edited(plan, step, every)
        worst = tokens.gather(2, standing.view_as(tokens).where(weights > 0, np.inf).argmin(2, keepdim=True))[..., 0]
        rated = rate(proposal.slots, found.tokens.where(found.chosen, worst))
        assert sampler.select(plan, step, rated, rank(rated.priority, rated.reward)).chosen.equal(found.chosen)
        assert ((tokens == found.tokens[..., None]) & (weights > 0)).any(2)[found.chosen].all()
        changed.append(not found.tokens.equal(writes.tokens))
        return found

    monkeypatch.setattr(HookRunner, "rewrite", rewrite)
    how = Decoding(temperature=1, **settings)
    model = TinyBlock(name="tiny_block", block=4).load() if how.blockwise else denoiser
    length = LENGTH.model_copy(update={} if how.threshold else {"commits": 2})
    decode(model, PROMPTS, NAMES, length, how, 0, racemark(pair_weight=0.4).steering(KEY))
    assert any(changed)


def test_the_chances_of_a_steps_best_token_by_hand(tiny):
    """Position 1 wins with its .7 and never with its .3. It loses every tie."""
    table, seen = np.full((2, tiny.codec.size), -np.inf), []

    class Spy(Steering):
        def rewrite(self, step, draws):
            draws.again(lambda tokens, chances, _: seen.append((tokens, chances)) or chances.argmax(1, keepdim=True))

    for probs, expected in (([0.6, 0.4, 0.7, 0.3], [0.18, 0.12, 0.7]), ([0.5] * 4, [0.5, 0.5, 0])):
        table[0, 40:42], table[1, 42:44] = np.log(probs[:2]), np.log(probs[2:])
        next(decode_steps(Fixed(tiny.codec, table), [[1]], ["a"], Length(tokens=2), Decoding(temperature=1), 0, Spy()))
        rates = np.bincount(*(each.flatten() for each in seen[-1]))
        np.testing.assert_allclose([*rates[40:42], rates[42:].sum()], expected, atol=1e-6)


def test_the_scan_finds_a_stretch_that_the_whole_text_drowns():
    mark, random = racemark(subkeys=2, common=0), np.random.default_rng(0)
    stretch = np.flatnonzero(mark.rule.uniforms(KEY, np.arange(1), np.arange(500))[0] < 0.2)[:64]
    ids = np.r_[random.integers(500, 50_000, 640), stretch, random.integers(500, 50_000, 3392)]
    found, alone = mark.detector("scan").test(KEY, ids), mark.detector().test(KEY, stretch)
    assert found.p_value == pytest.approx(alone.p_value * (1 + 127 + 63 + 31 + 15), abs=0) and found.p_value < 1e-10
    assert found.span == pytest.approx((640, 704), abs=4) and mark.detector().test(KEY, ids).p_value > 1e-4


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"rewrite": lambda self, step, draws: draws.chosen}, r"must return \(candidates, chosen\)"),
        ({"rewrite": lambda self, step, draws: (draws.candidates[0], draws.chosen)}, "must return a tensor of shape"),
        ({"rewrite": lambda *_: None, "favour": lambda *_: torch.zeros(1)}, "cannot be joined"),
    ],
)
def test_a_faulty_rewrite_is_named(denoiser, hooks, message):
    with pytest.raises(TracemarkError, match=message):
        decode(denoiser, PROMPTS, NAMES, LENGTH, Decoding(temperature=1), 0, type("Own", (Steering,), hooks)())


def test_check_rejects_a_false_claim_to_keep_the_law(monkeypatch):
    monkeypatch.setattr("tracemark.evaluators.checks.distortion.WATERMARKED", 400)
    monkeypatch.setattr("tracemark.evaluators.checks.distortion.UNWATERMARKED", 2000)
    gumbel = Watermark(name="gumbel", rule=PositionNoise(), channel=Gumbel())
    assert "another distribution" in distortion_problem(gumbel, LENGTH, Decoding(temperature=1), 1e-5)
