import numpy as np
import pytest
import torch
from scipy import stats
from transformers import AutoModelForMaskedLM

from tests.stubs import Fixed, decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.token_choice import pool, sample
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.order import Order
from tracemark.bench.watermarks.parity import Parity

PROMPTS = ["a", "Ana has 12 pens and buys 3 more. How many now?", "the box", "is it one or two or three", "x y"]
IDS = [f"p{number}" for number in range(len(PROMPTS))]
KEY = Key("loop")


@pytest.fixture(scope="module")
def network(tiny):
    return AutoModelForMaskedLM.from_pretrained(tiny.folder()).eval()


@torch.no_grad()
def naive(network, codec, prompt, name, blocks, decoding, seed=0, lookahead=0):
    """One prompt, the whole network, a float64 softmax over the whole sequence, and Python lists.

    `blocks` lists (size, commits per step). `lookahead` is 0 for no watermark, else dgMARK's k.
    """
    tokens = sum(size for size, _ in blocks)
    answer, when, confidence, logprob = [codec.mask_id] * tokens, {}, [], {}
    stream, bits, end = generator("decode", seed, name), KEY.words("parity", codec.size) & 1, codec.end_ids[0]

    def forward(answer):
        logits = network(torch.tensor([prompt + answer])).logits[0, len(prompt) :].double()
        if decoding.guidance:
            blind = network(torch.tensor([[codec.mask_id] * len(prompt) + answer])).logits[0, len(prompt) :].double()
            logits = blind + (decoding.guidance + 1) * (logits - blind)
        return logits

    start = 0
    for size, commits in blocks:
        for count in commits:
            logits, uniform = forward(answer), stream.random((2, tokens))
            clean = logits.softmax(-1).numpy()
            for j in when:
                logits[:, answer[j]] -= 0 if answer[j] == end else decoding.repeat_penalty
            logits[:, end] -= np.inf if decoding.eos == "ban" else decoding.eos_penalty
            probs, options = logits.softmax(-1).numpy(), []
            for j in (j for j in range(start, start + size) if j not in when):
                allowed = probs[j].copy()
                allowed[list(codec.barred_ids)] = 0
                token = int(allowed.argmax())
                if decoding.temperature:
                    pool = np.argsort(-allowed)[: decoding.top_k] if decoding.top_k else np.arange(len(allowed))
                    weights = allowed[pool] ** (1 / decoding.temperature)
                    token = int(pool[np.searchsorted(np.cumsum(weights / weights.sum()), uniform[0, j])])
                reward = {
                    "confidence": probs[j, token],
                    "entropy": -stats.entropy(probs[j]),
                    "margin": np.sort(probs[j])[-1] - np.sort(probs[j])[-2],
                    "random": uniform[1, j],
                    "left_to_right": -j,
                }[decoding.order]
                options.append((bool(lookahead) and bits[token] == j % 2, reward, j, token))
            options.sort(key=lambda option: option[:2], reverse=True)
            if lookahead > 1 and options[0][0]:
                futures = []
                for *_, j, token in (option for option in options[:lookahead] if option[0]):
                    guess = forward([*answer[:j], token, *answer[j + 1 :]]).argmax(-1).tolist()
                    plain = [o[2] for o in options if o[2] != j and guess[o[2]] not in (end, *codec.barred_ids)]
                    futures.append(sum(bits[guess[i]] == i % 2 for i in plain))
                options = [options[int(np.argmax(futures))]]
            for *_, j, token in options[:count]:
                answer[j], when[j], logprob[j] = token, len(confidence), np.log(clean[j, token])
            confidence.append(clean.max(-1))
        start += size
    return answer, [when[j] for j in range(tokens)], np.array(confidence), [logprob[j] for j in range(tokens)]


TWO_BLOCKS = Length(tokens=12, block=6), [(6, [1] * 6)] * 2
CASES = {
    **{order: (*TWO_BLOCKS, Decoding(order=order), 0) for order in ("confidence", "entropy", "margin", "random")},
    "left to right": (*TWO_BLOCKS, Decoding(order="left_to_right"), 0),
    "whole, 10 over 4": (Length(tokens=10, steps=4), [(10, [3, 3, 2, 2])], Decoding(), 0),
    "short last block": (Length(tokens=10, block=4, steps=5), [(4, [2, 2]), (4, [2, 2]), (2, [2])], Decoding(), 0),
    "idle steps": (Length(tokens=4, block=2, steps=6), [(2, [1, 1, 0])] * 2, Decoding(), 0),
    "sampled": (*TWO_BLOCKS, Decoding(temperature=0.7), 0),
    "top-3": (*TWO_BLOCKS, Decoding(temperature=1, top_k=3, order="entropy"), 0),
    "guided": (*TWO_BLOCKS, Decoding(guidance=1.5), 0),
    "penalties": (*TWO_BLOCKS, Decoding(repeat_penalty=2, eos_penalty=1), 0),
    "no end": (*TWO_BLOCKS, Decoding(eos="ban", temperature=1), 0),
    "dgmark": (*TWO_BLOCKS, Decoding(temperature=1, top_k=3), 1),
    "dgmark by margin": (*TWO_BLOCKS, Decoding(order="margin"), 1),
    "lookahead": (*TWO_BLOCKS, Decoding(), 3),
    "sampled, guided lookahead": (*TWO_BLOCKS, Decoding(temperature=1, top_k=3, guidance=1), 5),
}


def dgmark(**channel):
    return Watermark(name="dgmark", rule=Parity(), channel=Order(**channel)).steering(KEY)


@pytest.mark.parametrize("case", CASES)
def test_every_batch_size_equals_the_naive_loop(denoiser, network, case):
    length, blocks, decoding, lookahead = CASES[case]
    prompts = [denoiser.codec.template(prompt) for prompt in PROMPTS]
    expected = [
        naive(network, denoiser.codec, prompt, name, blocks, decoding, 3, lookahead)
        for prompt, name in zip(prompts, IDS, strict=True)
    ]
    steering = dgmark(lookahead=lookahead) if lookahead else None
    for size in (1, 2, 5):
        for start in range(0, 5, size):
            rows = slice(start, start + size)
            got = decode(denoiser, prompts[rows], IDS[rows], length, decoding, 3, steering, record=True)
            tokens, when, confidence, logprob = map(np.array, zip(*expected[rows], strict=True))
            np.testing.assert_array_equal(got["token_ids"], tokens)
            np.testing.assert_array_equal(got["commit_step"], when)
            np.testing.assert_allclose(got["confidence"], confidence, atol=1e-4)
            np.testing.assert_allclose(got["token_logprob"], logprob, atol=1e-3)


def test_the_seed_and_the_id_both_change_a_sample(denoiser):
    def tokens(seed, name):
        return decode(denoiser, [[1, 9]], [name], Length(tokens=12), Decoding(temperature=1), seed)[
            "token_ids"
        ].tolist()

    assert tokens(0, "a") == tokens(0, "a")
    assert tokens(0, "a") != tokens(1, "a")
    assert tokens(0, "a") != tokens(0, "b")


def test_a_mask_token_in_the_prompt_is_not_decoded(denoiser, network):
    prompt = [1, 20, denoiser.codec.mask_id, 21]
    got = decode(denoiser, [prompt], ["m"], Length(tokens=4), Decoding())
    assert got["token_ids"][0].tolist() == naive(network, denoiser.codec, prompt, "m", [(4, [1] * 4)], Decoding())[0]


def test_the_head_runs_only_where_it_is_read(tiny):
    denoiser, rows = tiny.load(), []
    denoiser.network.decoder.register_forward_hook(lambda _, inputs, __: rows.append(inputs[0][..., 0].numel()))
    decode(denoiser, [[1] + [9] * 30], ["a"], Length(tokens=8, block=4), Decoding())
    assert rows == [4, 3, 2, 1, 4, 3, 2, 1]


def test_lookahead_reuses_the_winning_pass(tiny):
    denoiser, passes = tiny.load(), []
    denoiser.on_pass = passes.append
    decode(denoiser, [[1, 9]], ["a"], Length(tokens=16), Decoding(), steering=dgmark(lookahead=3))
    assert len(passes) == 16
    assert max(passes) == 3


def test_lookahead_needs_one_token_per_step(denoiser):
    with pytest.raises(TracemarkError, match="one token per step"):
        decode(denoiser, [[1]], ["a"], Length(tokens=8, steps=4), Decoding(), steering=dgmark(lookahead=2))


def sure_of_the_end(codec):
    table = np.zeros((4, codec.size))
    table[:3, 50], table[3, codec.end_ids[0]] = 9, 30
    return Fixed(codec, table)


@pytest.mark.parametrize("temperature", [0, 0.5, 1])
@pytest.mark.parametrize(("eos", "step"), [("allow", 0), ("last", 3)])
def test_the_end_can_be_committed_last_at_every_temperature(tiny, temperature, eos, step):
    decoding = Decoding(temperature=temperature, eos=eos)
    got = decode(sure_of_the_end(tiny.codec), [[1]] * 5, IDS, Length(tokens=4), decoding)
    assert (got["token_ids"][:, 3] == tiny.codec.end_ids[0]).all()
    assert (got["commit_step"][:, 3] == step).all()


@pytest.mark.parametrize("decoding", [Decoding(eos="ban"), Decoding(eos_penalty=40)])
def test_a_confident_end_can_be_held_off(tiny, decoding):
    got = decode(sure_of_the_end(tiny.codec), [[1]], ["a"], Length(tokens=4), decoding)
    assert tiny.codec.end_ids[0] not in got["token_ids"]


def test_the_mask_and_ids_past_the_tokenizer_are_never_proposed(tiny):
    table = np.zeros((3, tiny.codec.size + 5))
    table[:, tiny.codec.mask_id], table[:, -1], table[:, 40] = 50, 50, 20
    got = decode(Fixed(tiny.codec, table), [[1]], ["a"], Length(tokens=3), Decoding(temperature=1))
    assert got["token_ids"].tolist() == [[40, 40, 40]]


def test_nan_logits_are_an_error(tiny):
    with pytest.raises(TracemarkError, match="NaN"):
        decode(Fixed(tiny.codec, np.full((2, tiny.codec.size), np.nan)), [[1]], ["a"], Length(tokens=2), Decoding())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, np.array([1, 16, 4, 9]) / 30),
        ({"temperature": 1, "top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"temperature": 1, "top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"temperature": 1, "top_p": 0.01}, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 3, "top_p": 0.75}, [0, 4 / 7, 0, 3 / 7]),
    ],
)
def test_sampling_follows_the_hand_worked_distribution(settings, expected):
    even = (torch.arange(6300, dtype=torch.float64)[None] + 0.5) / 6300
    drawn = sample(*pool(torch.tensor([0.1, 0.4, 0.2, 0.3]).log().expand(1, 6300, 4), Decoding(**settings)), even)
    np.testing.assert_allclose(np.bincount(drawn[0], minlength=4) / 6300, expected, atol=1e-3)


def test_any_schedule_fills_each_block_exactly():
    rng = np.random.default_rng(0)
    for tokens, block in rng.integers(1, 40, (200, 2)).tolist():
        starts = range(0, tokens, block)
        steps = int(rng.integers(len(starts), 2 * tokens + 1))
        schedule = Length(tokens=tokens, block=block, steps=steps).schedule()
        assert len(schedule) == steps
        filled = [sum(slot.commits for slot in schedule if slot.start == start) for start in starts]
        assert filled == [min(block, tokens - start) for start in starts]
        assert {slot.commits for slot in Length(tokens=tokens, block=block).schedule()} == {1}
