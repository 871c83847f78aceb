"""racemark's strength: its bias, its cooling and their KL divergence."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy import special

from tests.bench.test_race import KEY, by_hand
from tests.stubs import Fixed, codec_of_words, decode
from tracemark.bench.decoding.given_logits import no_prediction
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.clocks import Clocks
from tracemark.bench.watermarks.race import Race

CODEC, WORDS, END, MASK = codec_of_words("wordpiece"), [5, 6, 7, 8, 9, 10], 2, 3  # the first two words are common
LOGITS = np.random.default_rng(0).normal(size=(4, len(WORDS)))


def racemark(strength, **rule):
    rule = Clocks(**{"subkeys": 1, "pair_weight": 0.4} | rule)
    return Watermark(name="racemark", rule=rule, channel=Race(strength=strength))


def lift(strength, token, held=()):
    return 0 if token in (5, 6, END, *held) else strength * (min(-np.log(by_hand(0, token)), 6) - 1.25)


def decoded(steering, rows, logits, **decoding):
    table = np.full((len(logits), CODEC.size), -1e4)
    table[:, WORDS[: logits.shape[1]]] = logits
    how = Length(tokens=len(logits)), Decoding(**decoding), 0, steering
    return decode(Fixed(CODEC, table), [[1]] * rows, [*map(str, range(rows))], *how)


def test_only_a_token_that_would_add_evidence_is_biased():
    """An edit of position 2 keeps the bias of its own token. One of position 0 does not: position 1 holds it too."""
    steering, answer = racemark(0.5).steering(KEY), torch.tensor([[7, 7, 8, MASK]])
    first = steering.start(4, CODEC.size, np.random.default_rng(0))
    state = {name: torch.as_tensor(values)[None] for name, values in first.items()}
    step = Step(answer, answer != MASK, torch.tensor([[3, 2, 0]]), no_prediction(CODEC, answer), 4, 1.0, state)
    expected = [[lift(0.5, token, held) for token in range(CODEC.size)] for held in ((7, 8), (7,), (7, 8))]
    np.testing.assert_allclose(steering.bias(step, torch.zeros(1, 3, CODEC.size))[0], expected, atol=1e-6)
    assert steering.of_tokens(np.array([1e-9]))["lift"] == 0.5 * (6 - 1.25)


def test_a_repeat_adds_no_evidence():
    detector, ids = racemark(0.5).detector("exact", CODEC), [7, 6, 8, 9, 5, 10, 7, 6]
    assert detector.test(KEY, ids + ids[2:] * 9).p_value == detector.test(KEY, ids).p_value < 1


@pytest.mark.parametrize("decoding", [{}, {"top_k": 6, "sampler": "dream"}], ids=str)
def test_the_kl_is_that_of_the_bias_and_the_cooling(decoding):
    steering = PerKeySteering([racemark(0.6).steering(KEY) for _ in range(4)])
    found = decoded(steering, 4, LOGITS, temperature=0.9, **decoding)
    for row, (tokens, steps) in enumerate(zip(found["token_ids"], found["commit_step"], strict=True)):
        p = special.softmax(LOGITS / 0.9, 1)
        bias = [[lift(0.6, token, tokens[steps < step]) for token in WORDS] for step in steps]
        q = special.softmax((LOGITS + bias) / 0.5, 1)
        assert found["kl"][row] == pytest.approx(special.rel_entr(q, p).sum(), abs=1e-4)
        assert found["entropy"][row] == pytest.approx(special.entr(p).sum(), abs=1e-4)


def test_the_watermarked_draws_alone_are_cooled():
    """A common first token has no bias and a private clock. Odds of 2 to 1 become 4 to 1 at half the temperature."""
    mark, asked = racemark(0.75), Decoding(temperature=1)
    seen = Counter(decoded(mark.steering(KEY), 600, np.log([[2, 1]]), temperature=1)["token_ids"][:, 0])
    assert seen[5] / 600 == pytest.approx(0.8, abs=0.055) and mark.decoding(asked) == asked


def test_null_and_zero_are_one_distortion_free_watermark():
    assert racemark(None).identity(KEY) == racemark(0).identity(KEY) != racemark(0.3).identity(KEY)
    assert racemark(0).identity(KEY)["channel"] == {"kind": "race", "version": 1}
    assert [racemark(each).channel.keeps_law for each in (None, 0, 0.3)] == [True, True, False]
    assert racemark(0.3, pair_weight=0).identity(KEY) != racemark(0.3, pair_weight=0, common=9).identity(KEY)


@pytest.mark.parametrize(
    ("decoding", "cause"), [({}, "greedy"), ({"sampler": "diffusion_gemma"}, "most likely tokens")]
)
def test_a_sampler_that_cannot_race_is_refused(decoding, cause):
    with pytest.raises(TracemarkError, match=cause):
        racemark(0.3).decoding(Decoding(**decoding))
