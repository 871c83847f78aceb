"""The evaluation of a watermark's detection: texts with it and without are attacked alike, scored and measured.

`decoded.py` supplies texts that a model generates here, and `from_file.py` texts that were made elsewhere.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from tracemark.bench.attacks.base import Means, NoAttack
from tracemark.bench.data.base import SplitPart
from tracemark.bench.hashing import text_digest
from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.labels import attack_name
from tracemark.evaluators.experiments.watermark.passages import Kind, Passage, scored, scores_of, tokenised
from tracemark.evaluators.experiments.watermark.sample_metrics import Measurer
from tracemark.evaluators.results.rows import RowKey, attack_id
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.intervals import Metrics
from tracemark.evaluators.stats.score_metrics import ThresholdSource, calibrated, evaluate, validation
from tracemark.evaluators.stats.scores import Scores, UnscoredNegatives

PARTS: tuple[SplitPart, ...] = ("test", "calibration")
SIDES: dict[Kind, bool] = {"marked": True, "unmarked": False}
RETOKENISED = (
    "edited texts are tokenised afresh, which can move every later position; "
    "attack.unit=id scores the edited ids, as dgMARK's paper does"
)


class DetectionEval(ABC):
    """A source of texts is a subclass, which hands them to `add` and says how they were made."""

    unscored_negatives: UnscoredNegatives = "left_out"

    def __init__(self, config: RunConfig, plan: Plan) -> None:
        self.config, self.plan = config, plan
        self.attacks = not isinstance(config.attack, NoAttack)
        self.negatives: dict[Kind, list[SplitPart]] = {}
        """The kinds of negative text that the source has, and in which parts."""
        self._given: list[Deferred[list[Passage]]] = []
        self._attacked: list[Deferred[list[Passage]]] = []
        self._scores: dict[str | None, dict[Kind, dict[SplitPart, Scores]]] = {}
        self._scored: dict[str | None, list[Passage]] = {}
        """The answers among the texts, by detector."""
        self.measurer = Measurer(config, plan.workspace)

    @abstractmethod
    def labels(self) -> dict[str, Any]: ...

    @abstractmethod
    def row_key(self) -> RowKey: ...

    @abstractmethod
    def donors(self) -> list[str]:
        """Unwatermarked prose, for an attack that pastes."""

    def add(self, label: str, count: int, passages: Deferred[list[Passage]], about: Mapping[str, Any]) -> None:
        """Take on these texts, and plan their attack. `about` tells that stage from others of the same label."""
        attack = self.config.attack
        attacked = Deferred([passages.key, attack.identity()], partial(self._attack, passages)).once()
        if attack.runs_model:
            self.plan.attacking(self.config, label, count, attacked, dict(about))
        self._given.append(passages)
        self._attacked.append(attacked)

    @cached_property
    def given(self) -> list[Passage]:
        """As they were before the attack."""
        return [passage for each in self._given for passage in each.get()]

    @cached_property
    def attacked(self) -> list[Passage]:
        return [passage for each in self._attacked for passage in each.get()]

    @cached_property
    def tokenised(self) -> list[Passage]:
        """After the attack."""
        return tokenised(self.attacked, self.config.model.codec)

    def scored_texts(self, detector: Detector) -> list[Passage]:
        return scored(detector, self.tokenised)

    def scores(self, detector: Detector | None) -> dict[Kind, dict[SplitPart, Scores]]:
        """Of the attacked texts, by kind of negative. With no detector, they are those that the texts came with."""
        name = detector.name if detector else None
        if name not in self._scores:
            found = self.scored_texts(detector) if detector else self.attacked
            self._scored[name] = [each for each in found if each.kind != "human"]
            self._scores[name] = {
                kind: {part: scores_of(select(found, part, "marked", kind), self.unscored_negatives) for part in parts}
                for kind, parts in self.negatives.items()
            }
        return self._scores[name]

    def scored_answers(self, detector: Detector) -> list[Passage]:
        """With the watermark and without, after the attack."""
        self.scores(detector)
        return self._scored[detector.name]

    def meaning_kept(self) -> Metrics:
        """How much of the watermarked test texts the attack leaves."""
        if not self.attacks:
            return {}
        before = [each.text for each in select(self.given, "test", "marked")]
        after = [each.text for each in select(self.attacked, "test", "marked")]
        return self.config.similarity.kept(self.plan.workspace, self.config.model.codec, before, after)

    def attacked_lines(self, method: str) -> Iterator[dict[str, Any]]:
        """For attacked.jsonl, in the form that `experiment=corpus` and `attack=file` read."""
        attack = {"attack": attack_name(self.labels()), "attack_id": attack_id(self.row_key().conditions)}
        for each in self.attacked:
            if each.kind != "human":
                index = each.key.index if each.key else None
                about = {"id": each.id, "label": int(each.kind == "marked"), "split": each.part, "key_index": index}
                text = {"prompt": each.prompt, "digest": text_digest(each.text), "text": each.text}
                if each.message is not None:
                    about["message"] = each.message
                yield about | {"method": method} | attack | text

    def apply_attack(self, passages: list[Passage], means: Means) -> list[Passage]:
        texts = self.config.attack.apply([each.text for each in passages], means)
        return [replace(each, text=text) for each, text in zip(passages, texts, strict=True)]

    def _attack(self, passages: Deferred[list[Passage]]) -> list[Passage]:
        given = passages.get()
        if not (self.attacks and given):
            return given
        means = Means(self.plan.workspace, self.config.model.codec, self.config.general.seed, self.donors())
        attacked, originals = self.apply_attack(given, means), [each.text for each in given]
        if given[0].kind == "human":  # no metric sees them
            return attacked
        spans = self.config.attack.true_spans(originals, [each.text for each in attacked], means)
        changed = zip(attacked, originals, spans, strict=True)
        return [replace(each, original=original, true_span=span) for each, original, span in changed]


def select(passages: list[Passage], part: SplitPart, *kinds: Kind) -> list[Passage]:
    return [each for each in passages if each.part == part and each.kind in kinds]


def detection_metrics(
    detector: Detector | None, scores: Mapping[SplitPart, Scores], source: ThresholdSource = "calibration"
) -> Metrics:
    """`source` is where the thresholds come from, unless the detector's are exact."""
    test, calibration = scores["test"], scores.get("calibration")
    published = detector.threshold if detector else None
    if detector and detector.exact:
        source = "exact"
    metrics = evaluate(test, calibration, source, published) | calibrated(test, calibration)
    return metrics | validation(calibration, source, published)
