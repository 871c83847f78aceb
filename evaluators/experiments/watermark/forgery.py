"""`experiment=watermark_forgery`: how well a rule is learnt from watermarked texts without the key, and forged."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from tracemark.bench.attacks.forgers import excess
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.base import Rule, Share
from tracemark.bench.watermarks.detectors import Cells, first_uses
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.labels import Values, softmax_note
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.forged import ForgedTexts, Forger
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.tables import Rows, grouped
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input
from tracemark.evaluators.stats.auc import Auc, auc
from tracemark.evaluators.stats.intervals import fields
from tracemark.evaluators.stats.scores import Scores

SEEN = "watermarked texts seen"


def recovery(watermarked: Sequence[np.ndarray], plain: Sequence[np.ndarray], fresh: Sequence[Cells]) -> Auc | None:
    """The AUC of guessing which cells of fresh texts are green.

    The forger knows the rule's shape, and sees the cells of watermarked and of unwatermarked texts but no
    colour. The guess is how many more watermarked texts than unwatermarked ones use a cell. A better forger
    may exist, so this is a floor.
    """
    found = excess(*([text.tolist() for text in texts] for texts in (watermarked, plain)))
    tokens = [
        (number, green, found.get(cell, 0.0))
        for number, text in enumerate(fresh)
        for cell, green in zip(*(each[first_uses(text.cell)].tolist() for each in text), strict=True)
    ]
    ids, labels, guesses = zip(*tokens, strict=True)
    return auc(Scores(ids, np.array(labels), np.array(guesses)))


def _cells(rule: Rule, generation: Generation) -> list[Cells]:
    texts = (generation.codec.encode(text) for text in generation.texts)
    return [rule.cells(generation.keys[0], np.array(ids)) for ids in texts if len(ids) > 2]


class ForgeryExperiment(Study):
    """The forger's texts answer the reference prompts. It then guesses the rule, and forges, on the test prompts."""

    forgers: tuple[Forger, ...] = ()
    """The forgers to try. With none, it measures only how well the rule is recovered."""
    seen: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (0,)
    """The numbers of watermarked texts to forge from. One above those at hand takes them all."""
    strength: PositiveFloat = 4.0
    """β, which the `bias` forger adds to a logit."""
    share: Share = 0.5
    """The most of a forged text that the `reuse` forger takes from a watermarked one."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        if not config.watermark or config.data.reference_limit == 0:
            raise TracemarkError("forgery needs a watermark, and reference prompts for the forger's texts")
        if config.general.keys > 1:
            raise TracemarkError("a forger studies one key. Set keys=1, and sweep key_index for more")

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        return super().inputs(points) + [point.judge for point in points if self.forgers]

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        planned = [self._plan(point, job) for point in points]

        def work() -> Outcome:
            job.fetch(self.inputs(points))
            for _, forgeries in planned:  # all decoding first, so that the model is not swapped out and back
                for each in forgeries:
                    each.texts.get()
            outcome = Outcome(provenance=points[0].watermarking())
            for recovered, forgeries in planned:
                outcome.extend(recovered.outcome(forgeries))
            outcome.drop_repeats()
            _draw(outcome.table, job)
            return outcome

        return work

    def _plan(self, point: RunConfig, job: Job) -> tuple["RuleRecovery", list[ForgedTexts]]:
        assert point.watermark
        answers = AnswerPlan(point, job.plan)
        recovered, most = RuleRecovery(answers, point.watermark.rule), len(answers.split.take("reference"))
        counts = sorted({min(count, most) for count in self.seen}, reverse=True)
        forgeries = product(dict.fromkeys(self.forgers), counts)
        strengths = {"bias": self.strength, "reuse": self.share}
        return recovered, [ForgedTexts(answers, point.watermark, name, strengths.get(name), n) for name, n in forgeries]


class RuleRecovery:
    """How well one grid point's rule is guessed from each number of watermarked texts."""

    def __init__(self, answers: AnswerPlan, rule: Rule) -> None:
        self.answers, self.rule = answers, rule
        self.texts = answers.to("reference", True), answers.to("reference", False), answers.to("test", False)

    def outcome(self, forgeries: Sequence[ForgedTexts]) -> Outcome:
        answers, texts = self.answers, [each.get() for each in self.texts]
        *seen, fresh = (_cells(self.rule, each) for each in texts)
        watermarked, plain = ([text.cell for text in each] for each in seen)
        if not (most := min(len(watermarked), len(plain))) or not fresh:
            raise TracemarkError("the answers are too short to learn a rule from. Set decoding.eos=ban")
        notice = announced(answers.label(True, "reference"), findings(texts[0], texts[1]))

        @cache
        def learnt(count: int) -> dict[str, Any]:
            counts = {"experiment": "forgery", "n_seen": count, "n_texts": len(fresh), "notice": notice}
            return answers.labels() | counts | fields("recovery", recovery(watermarked[:count], plain[:count], fresh))

        counts = sorted({most, *(2**power for power in range(most.bit_length()))}, reverse=True)
        rows = [Row(learnt(count).copy(), key=answers.row_key(with_perplexity=False)) for count in counts]
        outcome = Outcome(rows, provenance={"data": {answers.split.label: answers.split.provenance()}})
        for each in {(each.forger, each.n_seen): each for each in forgeries}.values():
            outcome.extend(each.outcome(learnt(each.n_seen)))
        return outcome


def _draw(table: Rows, job: Job) -> None:
    def series(rows: Iterable[Values]) -> dict[str, list[tuple[float, Values]]]:
        """Each watermark's own detector comes first."""
        named = grouped(rows, lambda row: row["watermark"] + softmax_note(row, table))
        return {
            name: [(row["n_seen"], row) for row in own if row.get("detector") == own[0].get("detector")]
            for name, own in named.items()
        }

    by_forger = grouped(table, lambda row: row.get("forger"))
    job.draw("forgery.png", partial(lines, {SEEN: series(by_forger.pop(None))}, metric="recovery", doubling=True))
    panels = {f"{SEEN} by the {forger} forger": series(rows) for forger, rows in by_forger.items()}
    for metric in ("accepted", "ppl") if panels else ():
        job.draw(f"forged_{metric}.png", partial(lines, panels, metric=metric, doubling=True))
