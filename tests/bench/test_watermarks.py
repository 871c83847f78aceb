import hashlib
from itertools import product

import numpy as np
import pytest
from scipy import stats

from tests.stubs import Fixed, decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.bench.watermarks.order import Order
from tracemark.bench.watermarks.parity import Parity
from tracemark.bench.watermarks.tails import signed_sum_tail

KEY = Key("test key")
SAMPLED = Decoding(temperature=1, eos="ban")


def dgmark(**channel):
    return Watermark(name="dgmark", rule=Parity(), channel=Order(**channel))


def write(denoiser, length, decoding, watermark=None, count=64):
    steering = watermark and watermark.steering(KEY)
    return decode(denoiser, [[1, 9]] * count, list(map(str, range(count))), length, decoding, 0, steering)["token_ids"]


def match_rate(texts):
    return np.mean([Parity().matches(KEY, ids) > 0 for ids in texts])


def test_the_keyed_hash_is_frozen():
    """Text marked by a release must stay detectable. Never update these values."""
    assert KEY.fingerprint == "73a71087d15199c4"
    assert KEY.words("parity", 3).tolist() == [-1138302468575336923, 1144717649860730395, 5699233795831710923]
    assert "".join(map(str, KEY.words("parity", 150_000)[-24:] & 1)) == "100011101110011010110101"
    stream = hashlib.shake_256(b"tracemark/1\0parity\0test key").digest(8 * 100)
    assert KEY.words("parity", 100)[99] == int.from_bytes(stream[-8:], "little", signed=True)


def test_the_key_is_never_shown_and_never_empty(monkeypatch):
    assert "test key" not in repr(KEY)
    monkeypatch.setenv("TRACEMARK_KEY", "")
    with pytest.raises(TracemarkError, match="empty"):
        environment_key()


@pytest.mark.parametrize(("block", "expected"), [(1, 0.5), (2, 0.625), (8, 0.8755), (32, 0.96875)])
def test_uniform_candidates_match_at_the_closed_form_rate(tiny, block, expected):
    assert expected == pytest.approx(1 - (1 - 2.0**-block) / block, abs=1e-4)
    bits, table = KEY.words("parity", tiny.codec.size) & 1, np.full((32, tiny.codec.size), -1e9)
    for bit in (0, 1):
        table[:, np.flatnonzero(bits == bit)[-20:]] = 0
    texts = write(Fixed(tiny.codec, table), Length(tokens=32, block=block), SAMPLED, dgmark(), 300)
    assert match_rate(texts) == pytest.approx(expected, abs=0.015)  # three standard errors at block 1


def test_candidates_that_never_change_leave_no_mark(tiny):
    fixed = Fixed(tiny.codec, np.random.default_rng(0).normal(size=(16, tiny.codec.size)))
    marked, plain = (write(fixed, Length(tokens=16), Decoding(), mark, 1) for mark in (dgmark(), None))
    np.testing.assert_array_equal(marked, plain)


def test_strength_runs_from_the_control_to_the_paper(denoiser):
    texts = {s: write(denoiser, Length(tokens=16), SAMPLED, dgmark(strength=s)) for s in (0, 0.5, 100, None)}
    np.testing.assert_array_equal(texts[0], write(denoiser, Length(tokens=16), SAMPLED))
    np.testing.assert_array_equal(texts[100], texts[None])
    assert match_rate(texts[0]) + 0.05 < match_rate(texts[0.5]) < match_rate(texts[None]) - 0.05


@pytest.fixture(scope="module")
def marked(denoiser):
    return write(denoiser, Length(tokens=64, block=32), SAMPLED, dgmark(), 24)


def test_the_right_key_detects_in_either_phase(marked):
    detector = dgmark().detector("exact")
    assert max(detector.test(KEY, ids[start:]).p_value for ids in marked for start in (0, 1)) < 1e-3


def test_wrong_keys_detect_nothing(marked):
    detector = dgmark().detector("exact")
    p_values = np.array([[detector.test(Key(f"wrong {n}"), ids).p_value for ids in marked] for n in range(100)])
    assert (p_values <= 0.01).mean() <= 0.015
    assert 0.4 < p_values.mean() < 0.65


def test_the_published_z_by_hand():
    bits = KEY.words("parity", 200) & 1
    zeros, ones = np.flatnonzero(bits == 0), np.flatnonzero(bits == 1)
    ids = np.stack([zeros[:8], ones[:8]], axis=1).ravel()
    ids[:2] = ids[1], ids[0]  # 14 matches in 16: z = (14 − 8) / √4
    z, exact = (dgmark().detector(name).test(KEY, ids) for name in ("z", "exact"))
    assert (z.score, z.tokens_scored) == (3, 16)
    assert z.p_value == pytest.approx(stats.norm.sf(3))
    assert exact.p_value == pytest.approx(stats.binomtest(14, 16).pvalue)
    assert exact.marks.tolist() == [-1, -1] + [1] * 14


def test_the_exact_tail_equals_enumeration():
    rng = np.random.default_rng(0)
    for _ in range(30):
        sizes = rng.integers(0, 5, rng.integers(1, 10))
        sums = np.array(list(product((-1, 1), repeat=len(sizes)))) @ sizes
        for observed in range(sizes.sum() + 1):
            assert signed_sum_tail(sizes, observed) == pytest.approx((sums >= observed).mean())


def test_a_loop_fools_z_but_not_the_default():
    loop, keys = [7, 8] * 32, [Key(str(number)) for number in range(200)]
    assert np.mean([dgmark().detector("z").test(key, loop).score > 4 for key in keys]) == pytest.approx(0.25, abs=0.1)
    assert min(dgmark().detector("exact").test(key, loop).p_value for key in keys) == pytest.approx(0.5)


def test_a_short_text_is_not_scored():
    assert dgmark().detector().test(KEY, [5] * 7) is None
    assert dgmark().detector().test(KEY, [5] * 8).p_value == 1
