"""Checks of a watermark whose channel works on finished text."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import stats

from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Length
from tracemark.bench.finishing import Finishing, candidates_of, finished
from tracemark.bench.generation import generate
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.text_channel import Drafts, TextChannel
from tracemark.evaluators.checks.base import UNSEEDED
from tracemark.evaluators.checks.watermark import FALSE_FAILURE, KEY, TEXTS, WatermarkChecks, prompt_of

PAIRS = 120  # of a watermarked and an unwatermarked answer, each under a key of its own


class TextChannelChecks(WatermarkChecks):
    def decode(self, rows: range, watermarked: bool = True, length: Length | None = None) -> list[list[int]]:
        """As the detector gets them: from text."""
        drafts = self._drafts(length) if length else self.drafts
        return [self._answer(drafts[row], KEY if watermarked else None) for row in rows]

    @cached_property
    def drafts(self) -> list[Drafts]:
        return self._drafts(self.config.length)

    def determinism(self) -> str | None:
        if self.decode(range(TEXTS)) != self.watermarked:
            return f"The same drafts gave two different answers. {UNSEEDED}: draw from the key or `drafts.stream`"
        return super().determinism()

    def power(self) -> str | None:
        """A choice among N answers gives about log N of evidence, which shows only over many texts."""
        if not (problem := super().power()):
            return None
        gains = []
        for number, key in enumerate(self.keys[:PAIRS]):
            watermarked, plain = (self._answer(self.drafts[number % TEXTS], each) for each in (key, None))
            gains.append(self.p_value(key, plain) - self.p_value(key, watermarked))
        wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        if stats.binom.sf(wins - 1, wins + losses, 0.5) < FALSE_FAILURE:
            return None
        return f"Of {PAIRS} answers, {wins} score above their first draft and {losses} below. {problem}"

    def distortion(self) -> str | None:
        return (
            "This check cannot test whether a channel that works on finished text is distortion-free. Drop `keeps_law`"
        )

    def _answer(self, drafts: Drafts, key: Key | None) -> list[int]:
        """Without a key, the control's."""
        found = finished(self.watermark, key, replace(drafts, stream=deepcopy(drafts.stream))) if key else 0
        return drafts.codec.encode(found if isinstance(found, str) else drafts.texts[found])

    def _drafts(self, length: Length) -> list[Drafts]:
        config, channel = self.config, self.watermark.channel
        assert isinstance(channel, TextChannel)
        examples = [Example(row, prompt_of(row)) for row in range(TEXTS)]
        decoding = config.decoding.model_copy(update={"eos": "ban"})
        candidates = candidates_of(examples, range(channel.candidates))
        decoded = generate(self.workspace, config.model, candidates, length, decoding).arrays["token_ids"]
        by_prompt = np.stack(np.split(decoded, channel.candidates), axis=1)
        finishing = Finishing(self.watermark, config.model.codec, examples, by_prompt, 0, self.messages)
        return finishing.drafts(self.workspace, range(TEXTS))
