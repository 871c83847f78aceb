"""`experiment=false_positives`: how often detectors flag text that no watermark has touched, over many keys."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from pydantic import PositiveInt

from tracemark.bench.data.base import PARTS, Split
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice, progress
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.bands import Bands
from tracemark.bench.watermarks.detectors import EXCESS, MIN_TOKENS, Detector
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input, TokenizerOf
from tracemark.evaluators.stats.intervals import fields, rate, ratio

RATE = 0.01


class FalsePositiveExperiment(Study):
    """The texts are the data set's own answers, run together and cut to `length.tokens`. No weights load."""

    keys: PositiveInt = 200
    """How many keys each text is tested under."""
    detectors: tuple[str, ...] = ("z",)
    """Detectors that are tested besides the job's own, where the rule has them."""

    def points(self, config: RunConfig) -> list[RunConfig]:
        return list(map(_without_learning, super().points(config)))

    def check(self, config: RunConfig) -> None:
        super().check(config)
        if not config.watermark or config.length.tokens < MIN_TOKENS:
            raise TracemarkError(f"experiment={self.name} needs a watermark, and length.tokens of {MIN_TOKENS} or more")
        if config.general.key_index or config.general.keys > 1:
            raise TracemarkError(f"experiment={self.name} draws keys of its own. Set their number with experiment.keys")

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        return [each for point in points for each in (TokenizerOf(point.model), point.data)]

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        return partial(self._run, points, [point.data.split(point.model.codec) for point in points])

    def _run(self, points: list[RunConfig], splits: list[Split]) -> Outcome:
        outcome, measured = Outcome(provenance={"data": {}}), dict[Any, np.ndarray]()
        keys = [Key(f"calibration {points[0].general.seed} {number}") for number in range(self.keys)]
        for point, split in zip(points, splits, strict=True):
            assert point.watermark
            texts = list(islice(_texts(split, point.model.codec, point.length.tokens), point.data.limit))
            if not texts:
                raise TracemarkError(f"data={point.data.name} has no answers to test. Choose another data set")
            outcome.provenance["data"][split.label] = split.provenance()
            own, *others = point.watermark.detectors(point.general.detector, point.model.codec)
            for detector in [own, *(d for d in others if d.name in self.detectors)]:
                # Presets that agree on a probe differ only in how they embed, so they share a measurement.
                probe = tuple(detector.statistic(key, texts[0]).score for key in keys[:8])
                if (name := (split.label, len(texts), detector.name, probe)) not in measured:
                    measured[name] = _rates(
                        detector, keys, texts, f"{point.watermark.name} {detector.name} on {split.label}"
                    )
                labels = {name: point.labels()[name] for name in ("model", "data", "watermark")}
                values = {
                    "experiment": "false_positives",
                    **labels,
                    "detector": detector.name,
                    "tokens": point.length.tokens,
                    "n_texts": len(texts),
                    "n_keys": self.keys,
                    **fields("fpr_at_1pct", ratio(measured[name], limits=(0, 1))),
                    "worst_key_fpr": float(measured[name].max()),
                    **fields("bad_keys_at_1pct", rate(measured[name] > EXCESS * RATE)),
                }
                outcome.rows.append(Row(values))
        return outcome


def _without_learning(point: RunConfig) -> RunConfig:
    if not (point.watermark and isinstance(point.watermark.rule, Bands) and point.watermark.rule.learns):
        return point
    notice(
        "this study loads no weights, so it tests bands that are not learned. "
        "To test learned ones, give a run's table as watermark.rule.table="
    )
    return point.updated("watermark", {"rule.learning.texts": 0})


def _texts(split: Split, codec: Codec, tokens: int) -> Iterator[np.ndarray]:
    """Each text starts with an answer of its own, and short answers are followed by the next."""
    ids: list[int] = []
    for example in (example for part in reversed(PARTS) for example in split.pools[part] if example.answer.strip()):
        ids += codec.encode(example.answer[: 20 * tokens] + "\n")
        if len(ids) >= tokens:
            yield np.array(ids[:tokens])
            ids = []


def _rates(detector: Detector, keys: list[Key], texts: list[np.ndarray], label: str) -> np.ndarray:
    """The share of texts flagged under each key."""
    rates = []
    with progress(label, len(keys), unit="keys") as bar:
        for key in keys:
            rates.append(np.mean([detector.statistic(key, ids).p_value <= RATE for ids in texts]))
            bar.update()
    return np.array(rates)
