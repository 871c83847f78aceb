"""`experiment=watermark`: one marked arm beside its unmarked control, scored on re-tokenised text."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bench.data.base import Example, Part, Split
from bench.decoding.generate import Generation, generate
from bench.models.codec import Codec
from bench.progress import log
from bench.watermarks.base import Detector, Watermark
from bench.watermarks.keys import Key, environment_key
from evaluators.figures.curves import roc_curves
from evaluators.figures.marked_text import marked_text
from evaluators.job import Experiment, Job
from evaluators.metrics import Scores, Source, evaluate, validation
from evaluators.quality import perplexity, text_statistics
from evaluators.results import Outcome, Row
from evaluators.setup import Setup

Texts = list[tuple[str | int, list[int]]]  # prompt ids, and the tokens that a detector sees
PARTS: tuple[Part, ...] = ("test", "calibration")
HUMAN_TEXTS = 2000
LOOPING = 0.6  # a lower share of distinct bigrams than human prose of a few hundred tokens has


class Watermarking(Experiment):
    def run(self, setup: Setup, job: Job) -> Outcome:
        codec, watermark = setup.model.codec, setup.watermark
        split = setup.data.split(codec)
        prompts = {part: examples for part in PARTS if (examples := split.take(part))}

        def arm(mark: Watermark | None) -> dict[Part, Generation]:
            how = setup.length, setup.decoding, setup.general.seed, mark
            name = mark.name if mark else "unmarked"
            return {
                part: generate(job.workspace, setup.model, examples, *how, label=f"{name}, {part}")
                for part, examples in prompts.items()
            }

        def quality(generations: dict[Part, Generation]) -> dict[str, object]:
            statistics = text_statistics(generations["test"])
            if (distinct := statistics["distinct_bigrams"]) is not None and distinct < LOOPING:
                log.warning(
                    "Only %.0f%% of bigrams are distinct: read the texts, since loops flatter scores",
                    100 * distinct,
                )
            return {
                **statistics,
                **perplexity(job.workspace, setup.judge, generations["test"]),
                **perplexity(job.workspace, setup.judge, generations.get("calibration"), "val/ppl"),
            }

        marked, control = arm(watermark) if watermark else {}, arm(None)
        labels = {"experiment": "watermark", **setup.labels(), "attack": "none"}
        outcome = Outcome(provenance={"data": {split.label: split.provenance()}, **setup.marking()})
        if watermark:
            key, shared = environment_key(), labels | quality(marked)
            positives = {part: _retokenised(generation) for part, generation in marked.items()}
            negatives = {"unmarked": {part: _retokenised(generation) for part, generation in control.items()}}
            if split.corpus.authors == "human":
                negatives["human"] = {part: _human(split, part, codec, setup.length.tokens) for part in prompts}
            own = watermark.detector(setup.general.detector)
            for detector in [own, *(each for each in watermark.rule.detectors() if each.name != own.name)]:
                for kind, texts in negatives.items():
                    scores = {part: _scores(detector, key, positives[part], texts[part]) for part in prompts}
                    outcome.rows.append(_row(shared | {"negatives": kind}, detector, scores))
            curves = {f"{r.values['detector']}, against {r.values['negatives']}": r.scores for r in outcome.rows}
            job.draw("watermark_roc.png", partial(roc_curves, curves, f"{watermark.name} on {setup.model.name}"))
            job.draw("marked_text.html", partial(marked_text, marked["test"], control["test"], own, key))
            outcome.samples += marked["test"].samples()
        outcome.rows.append(Row(labels | {"watermark": "none"} | quality(control)))
        outcome.samples += control["test"].samples()
        return outcome


def _retokenised(generation: Generation) -> Texts:
    """A detector is given text, which does not always split into the ids that were generated."""
    pairs = zip(generation.examples, generation.texts, strict=True)
    return [(example.id, generation.codec.encode(text)) for example, text in pairs]


def _human(split: Split, part: Part, codec: Codec, tokens: int) -> Texts:
    """The data set's own answers, cut to the generated length. They cost nothing, so the whole pool serves."""
    examples: Sequence[Example] = [example for example in split.pools[part] if example.answer.strip()]
    return [(example.id, codec.encode(example.answer[: 20 * tokens])[:tokens]) for example in examples[:HUMAN_TEXTS]]


def _scores(detector: Detector, key: Key, positives: Texts, negatives: Texts) -> Scores:
    found = [detector.test(key, ids) for _, ids in positives + negatives]
    return Scores(
        [name for name, _ in positives + negatives],
        np.arange(len(found)) < len(positives),
        np.array([evidence.score if evidence else np.nan for evidence in found]),
    )


def _row(labels: dict[str, object], detector: Detector, scores: dict[Part, Scores]) -> Row:
    source: Source = "exact" if detector.exact else "calibration"
    test, calibration = scores["test"], scores.get("calibration")
    metrics = evaluate(test, calibration, source, detector.threshold)
    return Row(
        labels | {"detector": detector.name} | metrics | validation(calibration, source, detector.threshold),
        test,
    )
