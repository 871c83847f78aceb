"""Whether a detector keeps its false-positive rate under one key, on texts that have some tokens in common."""

from scipy import stats

from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.detectors import BAD_KEYS, EXCESS, Detector
from tracemark.bench.watermarks.keys import Key

RATE, KEYS, TEXTS = 0.01, 1000, 160
SUSPECT, FIRST = 0.3, 40
"""To save work, a key counts as sound if it gives the opening a higher p-value, or flags none of the first texts."""
SHORTEST, LONGEST = 48, 80  # tokens
OPENING = 16  # tokens. Sharing about a quarter of each text gives the most keys that stray.
FALSE_FAILURE = 1e-3  # the chance that a detector which only just keeps the promise fails


def one_key_problem(detector: Detector, vocabulary: int) -> str | None:
    texts = _texts_with_one_opening(vocabulary)
    allowed, bad_rates = stats.binom.isf(FALSE_FAILURE, KEYS, BAD_KEYS), []
    for number in range(KEYS):
        rate = _flagged_share(detector, Key(f"tracemark check {number}"), texts)
        if rate > EXCESS * RATE:
            bad_rates.append(rate)
        if len(bad_rates) > allowed:
            return (
                f"Under one key there are too many false positives. Of {number + 1} keys, {len(bad_rates)} flag over "
                f"{EXCESS * RATE:.1%} of unwatermarked texts that begin with the same words, at p ≤ {RATE:g}, and the "
                f"worst flags {max(bad_rates):.0%}. Wrap a detector whose p-value is valid over keys in "
                "`tracemark.per_key`"
            )
    return None


def _texts_with_one_opening(vocabulary: int) -> list[list[int]]:
    """Random tokens after a stock phrase, which is how a chat model's answers to one kind of prompt look to a key."""
    stream = generator("texts with one opening")
    opening = stream.integers(vocabulary, size=OPENING).tolist()
    lengths = stream.integers(SHORTEST, LONGEST + 1, size=TEXTS)
    return [opening + stream.integers(vocabulary, size=length - OPENING).tolist() for length in lengths]


def _flagged_share(detector: Detector, key: Key, texts: list[list[int]]) -> float:
    def p_value(ids: list[int]) -> float:
        evidence = detector.test(key, ids)
        return evidence.p_value if evidence else 1.0

    if p_value(texts[0][:OPENING]) > SUSPECT:
        return 0.0
    flagged = sum(p_value(ids) <= RATE for ids in texts[:FIRST])
    if flagged:
        flagged += sum(p_value(ids) <= RATE for ids in texts[FIRST:])
    return flagged / len(texts)
