"""Detection at one grid point, on a model's watermarked answers, their unwatermarked control, and human texts."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from tracemark.bench.attacks.base import Means, with_amount
from tracemark.bench.attacks.edits import Edit
from tracemark.bench.data.base import Example, SplitPart
from tracemark.bench.generation import Generation
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.detection import (
    PARTS,
    RETOKENISED,
    SIDES,
    DetectionEval,
    detection_metrics,
    select,
)
from tracemark.evaluators.experiments.watermark.further_keys import FurtherScores, further_scores, low_rate_metrics
from tracemark.evaluators.experiments.watermark.other_answers import Decoded
from tracemark.evaluators.experiments.watermark.passages import Kind, Passage, passages_of
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.quality.step_costs import with_step_costs
from tracemark.evaluators.quality.text_metrics import cost, decoding_statistics
from tracemark.evaluators.results.rows import UNWATERMARKED, Row, RowKey
from tracemark.evaluators.runtime.inputs import Input, attack_inputs
from tracemark.evaluators.runtime.plan import Deferred, Plan, about_texts
from tracemark.evaluators.stats.intervals import Metrics, fields


def decoded_inputs(points: list[RunConfig]) -> list[Input]:
    """Those of a `DecodedEval` at each point. Without a watermark, no text is attacked."""
    found: list[Input] = []
    for point in points:
        found += [point.model, point.data, point.judge, *(attack_inputs(point) if point.watermark else ())]
    return found


class DecodedEval(DetectionEval):
    def __init__(self, config: RunConfig, plan: Plan, control: RunConfig | None = None) -> None:
        super().__init__(config, plan)
        self.codec, self.answers = config.model.codec, AnswerPlan(config, plan, control)
        self.split = self.answers.split
        self._decoded: dict[tuple[Kind, SplitPart], Deferred[Generation]] = {}
        self._perplexities: dict[tuple[Kind, SplitPart], Deferred[Metrics]] = {}
        self.negatives["unmarked"] = parts = [part for part in PARTS if self.split.take(part)]
        for part in parts if config.general.validate_marks else parts[:1]:
            self._plan_answers("marked", part)
        for part in parts:
            self._plan_answers("unmarked", part)
        if config.watermark and self.split.corpus.authors == "human" and config.general.human_texts:
            self.negatives["human"] = list(PARTS)  # even with no prompts decoded
            for part in PARTS:
                self._plan_human(part)

    def labels(self) -> dict[str, Any]:
        return self.answers.labels()

    def row_key(self) -> RowKey:
        return self.answers.row_key()

    def donors(self) -> list[str]:
        return [example.answer.strip() or example.prompt for example in self.split.pools["reference"]]

    def decode(self) -> None:
        for answers in self._decoded.values():
            answers.get()
        self.measurer.decode_others()

    def tested(self, side: Kind) -> Generation:
        return self._decoded[side, "test"].get()

    def control_row(self) -> Row:
        order = self.answers.control.labels()["decoding"]
        plain = UNWATERMARKED | {"attack": "none", "amount": None, "decoding": order}
        row = Row(self.labels() | plain | self._quality("unmarked"), key=self.answers.row_key(watermarked=False))
        answers = [each for part in self.negatives["unmarked"] for each in self._written("unmarked", part)]
        return with_step_costs(self.measurer.unwatermarked(answers).added_to(row), self.config, self.tested("unmarked"))

    def detectors(self, watermark: Watermark) -> list[Detector]:
        """The job's own comes first."""
        return watermark.detectors(self.config.general.detector, self.codec)

    def detection_rows(
        self, watermark: Watermark, only: Detector | None = None, further_keys: bool = True
    ) -> list[Row]:
        """A row for each detector and each kind of negative. `further_keys` measure 0.1% for the first detector."""
        shared = self.labels() | self._quality("marked")
        control = self.answers.control
        if control.judge.path and control.decoding == control.asked_decoding:  # a forced order's would hide its cost
            shared |= cost(self.plan.workspace, control.judge, *map(self.tested, SIDES))
        shared |= self.meaning_kept()
        if isinstance(self.config.attack, Edit) and self.config.attack.unit == "token":
            shared["note"] = RETOKENISED
        rows = []
        detectors = [only] if only else self.detectors(watermark)
        for detector in detectors:
            figures = self.measurer.watermarked(self.scored_answers(detector), detector)
            for kind, scores in self.scores(detector).items():
                values = shared | {"detector": detector.name, "negatives": kind} | detection_metrics(detector, scores)
                if further_keys and detector is detectors[0] and (further := self.further_scores(detector, kind)):
                    values |= low_rate_metrics(detector, scores, further)
                rows.append(figures.added_to(Row(values, scores["test"], self.row_key())))
        return [with_step_costs(row, self.config, self.tested("unmarked"), self.tested("marked")) for row in rows]

    def further_scores(self, detector: Detector, kind: Kind) -> FurtherScores | None:
        """Of those negatives under further keys, which measure an FPR of 0.1%."""

        def texts(part: SplitPart) -> list[Passage]:
            return select(self.tokenised, part, kind)

        return further_scores(detector, self.scores(detector)[kind], texts, self.config.general.key_index)

    def apply_attack(self, passages: list[Passage], means: Means) -> list[Passage]:
        """Only an edit of ids hands ids on. Otherwise a detector gets text."""
        attack = self.config.attack
        if not (isinstance(attack, Edit) and attack.unit == "id"):
            return super().apply_attack(passages, means)
        if decoded := self._decoded.get((passages[0].kind, passages[0].part)):
            written = [self.codec.answer_ids(row) for row in decoded.get().arrays["token_ids"]]
        else:
            written = self.codec.encode_all([each.text for each in passages])
        edited = [attack.edit_ids(ids, each.text, means) for each, ids in zip(passages, written, strict=True)]
        pairs = zip(passages, edited, strict=True)
        return [replace(each, text=self.codec.spell(ids), token_ids=ids) for each, ids in pairs]

    @cached_property
    def _keys(self) -> dict[SplitPart, dict[str | int, Key]]:
        """By prompt."""
        pools = {part: self.split.pools[part] for part in PARTS}
        return {
            part: dict(zip((example.id for example in pool), self.config.keys_for(pool), strict=True))
            for part, pool in pools.items()
        }

    def _plan_answers(self, side: Kind, part: SplitPart) -> None:
        watermarked = SIDES[side]
        label, count = self.answers.label(watermarked, part), len(self.split.take(part))
        self._decoded[side, part] = answers = self.answers.to(part, watermarked)
        name = "ppl" if part == "test" else "val/ppl"
        perplexity = Deferred(answers.key, lambda: self.measurer.perplexities({name: self._written(side, part)}))
        about = about_texts(self.config if watermarked else self.answers.control, watermarked)
        if part == "test" or self.config.general.validate_marks:
            self._perplexities[side, part] = self.plan.perplexity(self.config, label, count, perplexity, about)
        config, watermark = (self.config, self.config.watermark) if watermarked else (self.answers.control, None)
        made = Decoded(answers, config, label, self.split.take(part), watermark, min_tokens=config.general.min_tokens)
        self.measurer.plan_answers(self.plan, side, part, made)
        if self.config.watermark:
            passages = Deferred(answers.key, lambda: passages_of(answers.get(), side, part, self._keys[part]))
            self.add(label, count, passages, about | self._about_attack())

    def _written(self, side: Kind, part: SplitPart) -> list[Passage]:
        return passages_of(self._decoded[side, part].get(), side, part)

    def _plan_human(self, part: SplitPart) -> None:
        """The data set's own answers, cut to the generated length. They need no decoding, so many serve."""
        general, pool = self.config.general, tuple(self.split.pools[part])
        texts = _human_texts(pool, self.codec, self.config.length.tokens, general.min_tokens, general.human_texts)

        def passages() -> list[Passage]:
            keys = self._keys[part]
            return [Passage(each.id, "human", part, each.prompt, text, keys[each.id], each.id) for each, text in texts]

        about = {name: self.config.labels()[name] for name in ("model", "data", "length")} | self._about_attack()
        self.add(f"human, {part}", len(texts), Deferred([text for _, text in texts], passages), about)

    def _about_attack(self) -> dict[str, Any]:
        return {"attack": with_amount(self.config.attack.label, self.config.attack.amount)}

    def _quality(self, side: Kind) -> dict[str, Any]:
        """Of the answers as generated, before any attack."""
        statistics = decoding_statistics(self.tested(side))
        perplexity = self._perplexities.get((side, "calibration"))
        found = findings(self.tested(side), self.tested("unmarked") if SIDES[side] else None)
        return {
            "generation": self.tested(side).name,
            "notice": announced(self.answers.label(SIDES[side], "test"), found),
            **statistics,
            "n_dropped": len(self.split.take("test")) - statistics["n_texts"],
            **self._perplexities[side, "test"].get(),
            **(perplexity.get() if perplexity else fields("val/ppl")),
        }


@lru_cache(maxsize=8)  # a study's points share them
def _human_texts(
    examples: tuple[Example, ...], codec: Codec, tokens: int, fewest: int, count: int
) -> list[tuple[Example, str]]:
    texts = []
    for example in examples:
        ids = codec.encode(example.answer[: 20 * tokens])[:tokens]
        if len(ids) >= max(fewest, 1):
            texts.append((example, codec.spell(ids)))
        if len(texts) == count:
            break
    return texts
