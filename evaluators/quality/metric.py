"""What a metric is, and what it is given."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from tracemark.bench.attacks.base import Means
from tracemark.bench.hashing import digest
from tracemark.bench.plugins.digests import stage_forms
from tracemark.bench.plugins.loading import is_users_class
from tracemark.bench.settings import Method
from tracemark.bench.watermarks.detectors import Evidence
from tracemark.evaluators.stats.intervals import Bounds, Estimate
from tracemark.evaluators.stats.sample_values import SampleValues, weighted_mean


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One answer, as a metric gets it."""

    id: str | int
    """As in samples.jsonl."""
    prompt: str
    """The prompt that it answers."""
    text: str
    """After the attack, if there is one."""
    token_ids: tuple[int, ...]
    """Of that text, with no end token."""
    original_text: str | None = None
    """Before the attack. None for a corpus's text that came attacked."""
    original_token_ids: tuple[int, ...] | None = None
    """The tokens of `original_text`."""
    watermarked: bool = False
    """Whether it was written with the watermark, whatever the detector says."""
    detection: Evidence | None = None
    """What the row's detector found. None if the text is too short to score, or there is no detector.

    Its `marks` and `span` count the tokens that the detector read, which may differ from `token_ids`.
    """
    score: float | None = None
    """The detection's score, or the one that a corpus's line came with."""
    message: int | None = None
    """The number that a multi-bit watermark put into it."""
    message_bits: int = 0
    """The size of that message, or 0."""
    true_span: tuple[int, int] | None = None
    """The [start, end) of the characters of `text` that are the original's, after an attack that pastes."""
    detected_span: tuple[int, int] | None = None
    """The same, as the detector finds it."""
    key_index: int | None = None
    """The key that watermarked it, or that it was tested under."""
    fields: Mapping[str, float] = field(default_factory=dict)
    """The numeric fields of a corpus's line."""
    group: str | int | None = None
    """Equal for samples that answer one prompt. By default the id says so."""
    other_answers: tuple[str, ...] = ()
    """To the same prompt under the same key, as they were written. Only for a metric with `answers_per_prompt`."""


class Weighted(NamedTuple):
    """A sample's number, for a figure in which samples count unequally, such as one for each token."""

    value: float
    """The sample's number."""
    weight: float
    """How much it counts in the row's mean."""


@dataclass(frozen=True)
class LeftOut:
    """In place of None, where a row should count the samples that have no value for this reason."""

    reason: str


Value = float | Weighted | LeftOut | None


class Metric(Method):
    """A number for each sample, whose mean is a row's figure. Its annotated fields are its settings.

    Define `measure`, or `measure_all` to see a row's samples at once.
    """

    higher_is_better: ClassVar[bool | None]
    """Every metric says so. None is for a figure of which neither more nor less is better."""
    title: ClassVar[str]
    """For tables. By default the metric's name."""
    limits: ClassVar[Bounds] = (-math.inf, math.inf)
    """The least and the most that a value can be. Intervals keep within them."""
    reads_detection: ClassVar[bool] = True
    """If false, its samples have no detection, and it is measured once for the rows of all detectors."""
    reasons_left_out: ClassVar[tuple[str, ...]] = ()
    """Those of its `LeftOut` values. A row counts each as `n_NAME_REASON`."""

    def answers_per_prompt(self) -> int:
        """Above 1, each sample comes with `other_answers`, which are decoded for it."""
        return 1

    def measure(self, sample: Sample) -> Value:
        """The sample's number, or None if it has none."""
        raise NotImplementedError

    def measure_all(self, samples: Sequence[Sample], means: Means) -> Sequence[Value]:
        """One value for each sample, in order. `means.codec` is the model's tokenizer."""
        return [self.measure(sample) for sample in samples]

    def estimate(self, found: SampleValues) -> Estimate | None:
        """The row's figure, with its interval."""
        return weighted_mean(found, self.limits)

    def describe(self, name: str) -> dict[str, Any]:
        """Its entry in results.json. A user's version follows the settings and the code, comments aside."""
        is_fixed = not is_users_class(type(self)) and not type(self).model_fields
        return {
            "title": getattr(self, "title", name),
            "higher_is_better": self.higher_is_better,
            "limits": [float(limit) if math.isfinite(limit) else None for limit in self.limits],
            "version": str(self.version) if is_fixed else digest(stage_forms(self._measuring_identity())[0])[:16],
        }

    def _measuring_identity(self) -> dict[str, Any]:
        return {key: value for key, value in self.identity().items() if key != "title"}
