"""Checks of a watermark."""

import math
from functools import cached_property
from numbers import Integral

import numpy as np
from scipy import stats

from tracemark.bench.data.builtin import word_problems
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.settings import Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import MIN_TOKENS
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.messages import drawn_message
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.checks.base import UNSEEDED, Check
from tracemark.evaluators.checks.distortion import distortion_problem
from tracemark.evaluators.checks.one_key import one_key_problem
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.notices import count_looping

KEY, TEXTS, KEYS = Key("tracemark check"), 6, 400
FALSE_FAILURE = 1e-5  # the chance that a sound method fails one comparison of a rate
WRONG_BITS = 0.2  # the share that may be misread; a guess has half


def prompt_of(row: int) -> str:
    return word_problems()[row].prompt[: 12 + 7 * row]


def _messages(bits: int) -> list[int] | None:
    """Pairs of opposites, so that reading one message from every text gets half of the bits wrong."""
    if not bits:
        return None
    drawn = [0, *(drawn_message(bits, 0, number) for number in range(1, TEXTS // 2))]
    return [each ^ flipped for each in drawn for flipped in (0, (1 << bits) - 1)]


class WatermarkChecks:
    def __init__(self, config: RunConfig, watermark: Watermark, workspace: Workspace) -> None:
        self.config, self.watermark, self.workspace = config, watermark, workspace
        self.chosen = watermark.detector(config.general.detector, config.model.codec)
        self.detector = self.chosen.over_keys or self.chosen  # the margin for one key would hide a wrong p-value
        self.messages = _messages(watermark.message_bits)
        self.keys = [Key(f"tracemark check {number}") for number in range(KEYS)]

    def all(self) -> dict[str, Check]:
        return {
            "determinism": self.determinism,
            "batch invariance": self.batch_invariance,
            "detects its own watermark": self.power,
            "wrong key": self.wrong_key,
            "null calibration": self.calibration,
            "false positives under one key": self.one_key,
            "short input": self.short_input,
            **({"recovers its message": self.recovery} if self.messages else {}),
            **({"distortion-free": self.distortion} if self.watermark.channel.keeps_law else {}),
        }

    @cached_property
    def steerings(self) -> list[Steering]:
        """The same for every batch, so that state kept on one shows."""
        return self.watermark.row_steerings([KEY] * TEXTS, self.messages)

    def decode(self, rows: range, watermarked: bool = True, length: Length | None = None) -> list[list[int]]:
        config, codec = self.config, self.config.model.codec
        prompts = [codec.template(prompt_of(row)) for row in rows]
        how = length or config.length, config.decoding.model_copy(update={"eos": "ban"}), 0
        steering = None
        if watermarked:
            steering = PerKeySteering([self.steerings[row] for row in rows]) if self.messages else self.steerings[0]
        found = finish(
            decode_steps(self.workspace.denoiser(config.model), prompts, list(map(str, rows)), *how, steering)
        )
        return found["token_ids"].tolist()

    @cached_property
    def watermarked(self) -> list[list[int]]:
        return self.decode(range(TEXTS))

    @cached_property
    def plain(self) -> list[list[int]]:
        return self.decode(range(TEXTS), watermarked=False)

    def p_value(self, key: Key, ids: list[int]) -> float:
        evidence = self.detector.test(key, ids)
        return evidence.p_value if evidence else 1.0

    def determinism(self) -> str | None:
        if self.decode(range(TEXTS)) != self.watermarked:
            return f"Two decodes differ. {UNSEEDED}: draw by `lookup` or `step.random`, and remember in `step.state`"
        if any(self.p_value(KEY, ids) != self.p_value(KEY, ids) for ids in self.watermarked):
            return f"The detector scores one text in two ways. {UNSEEDED}"
        return None

    def batch_invariance(self) -> str | None:
        differing = sum(self.decode(range(row, row + 1))[0] != self.watermarked[row] for row in range(TEXTS))
        if differing > 1:  # rounding may tip one near tie
            return (
                f"{differing} of {TEXTS} texts change when decoded alone. "
                "Make each row of a batch independent of the others"
            )
        return None

    def power(self) -> str | None:
        watermarked, plain = ([self.p_value(KEY, ids) for ids in each] for each in (self.watermarked, self.plain))
        if np.median(watermarked) <= 0.05 and np.median(watermarked) < np.median(plain):
            return None
        found = (
            f"The median p-value of watermarked texts is {np.median(watermarked):.2g}, and that of unwatermarked ones "
            f"{np.median(plain):.2g}. "
        )
        return found + self._cause_of_no_power()

    def _cause_of_no_power(self) -> str:
        config = self.config
        if reason := self.watermark.powerless(config.length, config.decoding):
            return f"These settings leave no watermark: {reason}"
        if config.length.tokens < MIN_TOKENS:
            return f"A text needs {MIN_TOKENS} tokens to be scored. Raise length.tokens"
        if count_looping(self.plain) >= TEXTS / 2:
            return (
                f"model={config.model.name} loops under this decoding even without a watermark, and a repeat is no new "
                "evidence. Check again with sampling=model decoding.temperature=1, or set decoding.repeat_penalty=1"
            )
        if count_looping(self.watermarked) >= TEXTS / 2:
            return (
                "The watermarked texts loop, and a repeat is no new evidence. "
                "Favour only tokens that the text does not hold yet"
            )
        return (
            "See that decoding favours what the detector counts, and that a threshold, a short block or a low "
            "watermark.strength does not leave it too little room"
        )

    def recovery(self) -> str | None:
        assert self.messages
        bits, tokens = self.watermark.message_bits, self.config.length.tokens
        read = [found.message if (found := self.chosen.test(KEY, ids)) else None for ids in self.watermarked]
        if not all(isinstance(each, Integral) and 0 <= int(each) < 1 << bits for each in read):
            return f"The detector must give `Evidence.message`, a whole number from 0 to {(1 << bits) - 1}, not {read}"
        wrong = sum((int(found or 0) ^ sent).bit_count() for found, sent in zip(read, self.messages, strict=True))
        if wrong > WRONG_BITS * bits * TEXTS:
            return (
                f"The messages {self.messages} are read as {read}, with {wrong} of {bits * TEXTS} bits wrong. See that "
                f"the watermark reads the message that it is given, and that length.tokens={tokens} has room for it"
            )
        return None

    def wrong_key(self) -> str | None:
        if rate := self._too_often_flagged(self.watermarked[0]):
            return (
                f"Under other keys a watermarked text is flagged {rate}. "
                "Make whether a token is green depend on the key"
            )
        return None

    def calibration(self) -> str | None:
        plain = self.plain[0]
        texts = {
            "unwatermarked text": plain,
            "one repeated token": plain[:1] * 128,
            "a repeated phrase": plain[:6] * 24,
        }
        for name, ids in texts.items():
            if rate := self._too_often_flagged(ids):
                return (
                    f"Over random keys, {name} is flagged {rate}. Count each keyed draw once, however often the text "
                    "repeats it, as `distinct_binomial` does; and give it the rule's true share of green tokens"
                    + ". Allow for the search over messages: the best of many messages fits any text well"
                    * bool(self.messages)
                )
        evidence = self.detector.test(KEY, self.watermarked[0])
        if self.detector.exact and evidence and not math.isclose(10**-evidence.score, evidence.p_value, rel_tol=1e-6):
            return "An exact test's score must be −log10 p. Build its result with `Evidence.of`"
        return None

    def one_key(self) -> str | None:
        return one_key_problem(self.chosen, self.config.model.codec.size)

    def short_input(self) -> str | None:
        self.decode(range(2), length=Length(tokens=1, block=self.config.model.own_block))
        self.decode(range(2), length=Length(tokens=3, block=2))
        for ids in (*(self.plain[0][:size] for size in range(MIN_TOKENS + 2)), self.plain[0][:1] * MIN_TOKENS):
            found = self.detector.test(KEY, ids)
            if found and not (0 <= found.p_value <= 1 and math.isfinite(found.score) and len(found.marks) == len(ids)):
                return (
                    f"On {len(ids)} tokens the detector must give a finite score, a p-value in [0, 1], and one entry "
                    "of `Evidence.marks` for each token"
                )
        return None

    def distortion(self) -> str | None:
        return distortion_problem(self.watermark, self.config.length, self.config.decoding, FALSE_FAILURE)

    def _too_often_flagged(self, ids: list[int]) -> str | None:
        p_values = np.array([self.p_value(key, ids) for key in self.keys])
        for level in (0.001, 0.01, 0.1):
            if (count := int((p_values <= level).sum())) > stats.binom.isf(FALSE_FAILURE, KEYS, level):
                return f"in {count / KEYS:.0%} of {KEYS} tries at p ≤ {level:g}"
        return None
