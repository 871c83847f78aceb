"""A row's metrics of its samples, ours and the user's, whether the texts were decoded here or read from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tracemark.bench.attacks.base import Means
from tracemark.bench.data.base import SplitPart
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.watermarks.detectors import Detector
from tracemark.bench.watermarks.spans import character_span
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.chosen_metrics import chosen_metrics
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.other_answers import Decoded, OtherAnswers, among_themselves
from tracemark.evaluators.experiments.watermark.passages import Kind, Passage, passages_of
from tracemark.evaluators.quality.measuring import gathered, measure
from tracemark.evaluators.quality.metric import Metric, Sample
from tracemark.evaluators.quality.rating.metric import Rating
from tracemark.evaluators.quality.recovery_metrics import OF_MESSAGES, OF_SPANS
from tracemark.evaluators.quality.text_metrics import OF_TEXTS, Perplexity
from tracemark.evaluators.results.rows import Measured, Row
from tracemark.evaluators.runtime.plan import Deferred, Plan, about_texts
from tracemark.evaluators.stats.intervals import Metrics, fields
from tracemark.evaluators.stats.sample_values import SampleValues

TEST, VALIDATION, UNWATERMARKED = "", "val/", "unmarked_"
"""The sets of texts behind a row, by the start of their figures' names."""
SET_NAMES = {TEST: "test", VALIDATION: "calibration", UNWATERMARKED: "unwatermarked"}
NO_RANDOMNESS = "compares an answer with itself, since this decoding is greedy. Sample, as with sampling=model"


@dataclass
class Figures:
    values: Metrics = field(default_factory=dict)
    measured: dict[str, Measured] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    """A sentence for each figure that leaves samples out, or means little."""

    def added_to(self, row: Row) -> Row:
        if clashes := [name for name in self.values if name in row.values]:
            raise TracemarkError(f"a metric would replace the row's own {clashes[0]}. Rename its YAML file")
        values = row.values | self.values
        if self.gaps:
            values["notice"] = "; ".join(filter(None, [values.get("notice"), *self.gaps]))
        return replace(row, values=values, measured=self.measured)


class Measurer:
    """Measures one set of answers, for the rows of each detector in turn."""

    def __init__(self, config: RunConfig, workspace: Workspace) -> None:
        self.config, self.workspace = config, workspace
        self.chosen = chosen_metrics(config)
        self._without_detection: dict[tuple[str, str, str, bool], SampleValues] = {}
        self._others: dict[tuple[Kind, SplitPart], OtherAnswers] = {}
        self._unplanned: set[tuple[Kind, SplitPart]] = set()

    def plan_answers(self, plan: Plan, kind: Kind, part: SplitPart, decoded: Decoded) -> None:
        """The stages that the chosen metrics need for these answers: more answers to their prompts, and ratings."""
        if part == "calibration" and not self.config.general.validate_marks:  # they only set thresholds
            self._unplanned.add((kind, part))
            return
        if (most := max((each.answers_per_prompt() for each in self.chosen.values()), default=1)) > 1:
            self._others[kind, part] = OtherAnswers(plan, decoded, most - 1)
        passages = Deferred(decoded.answers.key, lambda: passages_of(decoded.answers.get(), kind, part))
        about = about_texts(decoded.config, kind == "marked")
        self.plan_ratings(plan, decoded.label, len(decoded.examples), passages, about)

    def plan_ratings(
        self, plan: Plan, label: str, count: int, passages: Deferred[list[Passage]], about: dict[str, Any]
    ) -> None:
        def rate(metric: Rating) -> None:
            metric.replies(self.workspace, [(each.prompt, each.written) for each in passages.get()])

        for metric in self.chosen.values():
            if isinstance(metric, Rating):
                plan.rating(self.config, metric, label, count, Deferred(passages.key, partial(rate, metric)), about)

    def decode_others(self) -> None:
        """While the model is still on the device."""
        for others in self._others.values():
            _ = others.decoded

    def watermarked(
        self, scored: Sequence[Passage], detector: Detector | None, more: Mapping[str, Metric] | None = None
    ) -> Figures:
        """For a watermark's row, from its texts and their control, both attacked and scored."""
        sets = {
            TEST: [each for each in scored if (each.kind, each.part) == ("marked", "test")],
            VALIDATION: [each for each in scored if (each.kind, each.part) == ("marked", "calibration")],
            UNWATERMARKED: [each for each in scored if (each.kind, each.part) == ("unmarked", "test")],
        }
        figures, ours = Figures(), self._ours(sets[TEST], detector)
        if detector and self.config.watermark and self.config.watermark.message_bits:
            figures.values["message_bits"] = self.config.watermark.message_bits
        for start, passages in sets.items():
            metrics = ({} if start == UNWATERMARKED else ours) | self.chosen | dict(more or {})
            if passages or start != UNWATERMARKED:
                self._add(figures, start, passages, metrics)
        return figures

    def unwatermarked(self, passages: Sequence[Passage]) -> Figures:
        """For a control's row. Many watermarks and attacks share it, so its texts are neither attacked nor scored."""
        figures = Figures()
        for start, part in ((TEST, "test"), (VALIDATION, "calibration")):
            self._add(figures, start, [each for each in passages if each.part == part], OF_TEXTS | self.chosen)
        return figures

    def validated(self, row: Row, scored: Sequence[Passage]) -> Row:
        """A row of calibration prompts alone, with its `val/` figures."""
        figures, watermarked = Figures(), [each for each in scored if each.kind == "marked"]
        self._add(figures, VALIDATION, watermarked, self._ours(watermarked, None) | self.chosen)
        return figures.added_to(row)

    def perplexities(self, sets: Mapping[str, Sequence[Passage]]) -> Metrics:
        """By the figure's name. All go to the model in one call, so that a dry run counts them all."""
        metric, found = Perplexity(model=self.config.judge), Metrics()
        passages = [each for own in sets.values() for each in own]
        samples = [self.sample(each, detected=False) for each in passages] if metric.model.path else []
        if not samples:
            return {name: None for figure in sets for name in fields(figure)}
        values, start = metric.measure_all(samples, self._means()), 0
        for name, own in sets.items():
            part = slice(start, start + len(own))
            found |= fields(name, metric.estimate(gathered(name, metric, samples[part], values[part])))
            start = part.stop
        return found

    def _ours(self, watermarked: Sequence[Passage], detector: Detector | None) -> dict[str, Metric]:
        """Those of our metrics that apply to these texts."""
        ours: dict[str, Metric] = {}
        if any(each.written_ids is not None for each in watermarked):
            ours |= OF_TEXTS
        if any(each.message is not None for each in watermarked):
            ours |= OF_MESSAGES
        if detector and any(each.true_span for each in watermarked) and _finds_span(detector, watermarked):
            ours |= OF_SPANS
        return ours

    def _add(self, figures: Figures, start: str, given: Sequence[Passage], metrics: Mapping[str, Metric]) -> None:
        whose = (given[0].kind, given[0].part) if given else None
        for name, metric in metrics.items():
            passages = [] if _needs_stages(metric) and whose in self._unplanned else given
            found = self.values(name, metric, passages)
            count = f"val/n_{name}" if start == VALIDATION else f"n_{start}{name}"
            figures.values |= fields(start + name, metric.estimate(found)) | {count: len(found.ids)}
            figures.values |= {f"{count}_{reason}": found.left_out.get(reason, 0) for reason in metric.reasons_left_out}
            others = self._others.get(whose) if whose and metric.answers_per_prompt() > 1 else None
            if others and not others.is_random and start != VALIDATION:
                figures.gaps.append(f"{start}{name} {NO_RANDOMNESS}")
                notice(figures.gaps[-1])
            if start == TEST:
                figures.measured[name] = Measured(metric.describe(name), found)
            lacking, texts = len(passages) - len(found.ids), f"{len(passages)} {SET_NAMES[start]} texts"
            if lacking and (found.ids or found.left_out):
                reasons = ", ".join(f"{n} {reason.replace('_', ' ')}" for reason, n in found.left_out.items())
                why = f" ({reasons})" if reasons else ""
                figures.gaps.append(f"{start}{name} leaves out {lacking} of {texts}, which have no value{why}")
                notice(figures.gaps[-1])
            elif lacking and start == TEST and passages[0].kind == "marked":
                notice(f"{name} has no value for any of a row's {texts}")

    def values(self, name: str, metric: Metric, passages: Sequence[Passage]) -> SampleValues:
        if metric.reads_detection or not passages:
            return measure(name, metric, self._samples(metric, passages), self._means)
        first = passages[0]
        is_attacked = first.original is not None
        whose = name, first.part, first.kind, is_attacked
        if whose not in self._without_detection:
            self._without_detection[whose] = measure(name, metric, self._samples(metric, passages), self._means)
        return self._without_detection[whose]

    def _samples(self, metric: Metric, passages: Sequence[Passage]) -> list[Sample]:
        samples = [self.sample(each, metric.reads_detection) for each in passages]
        if not passages or (count := metric.answers_per_prompt() - 1) < 1:
            return samples
        decoded = self._others.get((passages[0].kind, passages[0].part))
        others = decoded.of(passages, count) if decoded else among_themselves(passages, count)
        return [replace(sample, other_answers=own) for sample, own in zip(samples, others, strict=True)]

    def _means(self) -> Means:
        return Means(self.workspace, self.config.model.codec, self.config.general.seed, ())

    def sample(self, passage: Passage, detected: bool) -> Sample:
        evidence, watermark = passage.evidence if detected else None, self.config.watermark
        as_written = passage.original is None and passage.written_ids is not None
        ids = passage.written_ids if as_written else passage.token_ids
        original: dict[str, Any] = {}
        if passage.written_ids is not None:
            original = {"original_text": passage.written, "original_token_ids": passage.written_ids}
        span = None
        if evidence and evidence.span and passage.token_ids:
            span = character_span(self.config.model.codec, passage.text, passage.token_ids, evidence.span)
        key_matters = passage.bears_key or (detected and passage.is_tested)
        return Sample(
            id=passage.id,
            prompt=passage.prompt,
            text=passage.text,
            token_ids=tuple(ids or ()),
            **original,
            watermarked=passage.kind == "marked",
            detection=evidence,
            score=passage.known_score if detected else None,
            message=passage.message,
            message_bits=watermark.message_bits if watermark and passage.message is not None else 0,
            true_span=passage.true_span,
            detected_span=span,
            key_index=passage.key.index if passage.key and key_matters else None,
            fields=dict(passage.fields),
            group=passage.group,
        )


def _needs_stages(metric: Metric) -> bool:
    return isinstance(metric, Rating) or metric.answers_per_prompt() > 1


def _finds_span(detector: Detector, scored: Sequence[Passage]) -> bool:
    """A user's own detector may give spans without saying that it does."""
    return detector.finds_span or any(each.evidence and each.evidence.span for each in scored)
