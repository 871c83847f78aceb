"""One watermark trial: a marked arm and its unmarked control, attacked alike and scored as text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bench.attacks.base import Means, NoAttack
from bench.data.base import Part
from bench.decoding.generate import Generation, generate
from bench.errors import TracemarkError
from bench.progress import log
from bench.watermarks.base import Watermark
from bench.watermarks.detectors import Detector
from bench.watermarks.keys import environment_key
from bench.workspace import Workspace
from evaluators.bootstrap import Metrics
from evaluators.metrics import Scores, Source, evaluate, validation
from evaluators.quality import perplexity, text_statistics
from evaluators.results import Row
from evaluators.setup import Setup

Texts = dict[str | int, str]  # by prompt id
Tokens = dict[str | int, list[int]]
Arm = dict[Part, Generation]
LOOPING = 0.6  # a share of distinct bigrams that fluent prose does not fall to


class Trial:
    def __init__(self, setup: Setup, workspace: Workspace, parts: Sequence[Part] = ("test", "calibration")) -> None:
        self.setup, self.workspace, self.codec = setup, workspace, setup.model.codec
        self.split = setup.data.split(self.codec)
        self.parts = parts
        self.prompts = {part: examples for part in parts if (examples := self.split.take(part))}

    @cached_property
    def marked(self) -> Arm:
        return self._generate(self.setup.watermark)

    @cached_property
    def control(self) -> Arm:
        return self._generate(None)

    def labels(self) -> dict[str, Any]:
        setup, attack = self.setup, self.setup.attack
        channel = setup.watermark.channel.model_dump() if setup.watermark else {}
        tuning = {name: channel.get(name) for name in ("strength", "lookahead")}
        return {"experiment": "watermark", **setup.labels(), **tuning, "attack": attack.label, "amount": attack.amount}

    def control_row(self) -> Row:
        plain = {"watermark": "none", "strength": None, "lookahead": None, "attack": "none", "amount": None}
        return Row(self.labels() | plain | self._quality(self.control))

    def detection_rows(self, watermark: Watermark) -> list[Row]:
        """A row for each detector, the job's own first, and each kind of negative."""
        texts = {"marked": _texts(self.marked), "unmarked": _texts(self.control)}
        if self.split.corpus.authors == "human" and self.setup.general.human_texts:
            texts["human"] = {part: self._human(part) for part in self.parts}  # even with no calibration prompts
        shared = self.labels() | self._quality(self.marked)
        attacked = {kind: {part: self._attack(each) for part, each in parts.items()} for kind, parts in texts.items()}
        if not isinstance(self.setup.attack, NoAttack):
            before, after = texts["marked"]["test"], attacked["marked"]["test"]
            shared |= self.setup.meaning.kept(
                self.workspace, self.codec, [*before], [*before.values()], [*after.values()]
            )
        tokens = {kind: {part: self._encode(each) for part, each in parts.items()} for kind, parts in attacked.items()}
        own = watermark.detector(self.setup.general.detector)
        rows = []
        for detector in [own, *(each for each in watermark.rule.detectors() if each.name != own.name)]:
            tested = {
                kind: {part: score_all(detector, each) for part, each in parts.items()} for kind, parts in tokens.items()
            }
            positives = tested.pop("marked")
            for kind, negatives in tested.items():
                scores = {part: against(positives.get(part, {}), each) for part, each in negatives.items()}
                rows.append(detection_row(shared | {"detector": detector.name, "negatives": kind}, detector, scores))
        return rows

    def _encode(self, texts: Texts) -> Tokens:
        return dict(zip(texts, self.codec.encode_all(list(texts.values())) if texts else [], strict=True))

    def _generate(self, watermark: Watermark | None) -> Arm:
        setup, arm = self.setup, {}
        how = setup.length, setup.decoding, setup.general.seed, watermark
        for part, examples in self.prompts.items():
            label = f"{watermark.name if watermark else 'unmarked'}, {part}"
            generation = generate(self.workspace, setup.model, examples, *how, label=label)
            arm[part] = generation.at_least(setup.general.min_tokens)
            if not arm[part].examples:
                raise TracemarkError(f"no answer ({label}) reaches min_tokens={setup.general.min_tokens}. Lower it")
        return arm

    def _quality(self, arm: Arm) -> Metrics:
        """Of the answers as generated, before any attack."""
        statistics = text_statistics(arm["test"])
        if (distinct := statistics["distinct_bigrams"]) is not None and distinct < LOOPING:
            log.warning(
                "Only %.0f%% of bigrams are distinct: read the texts, since loops flatter scores", 100 * distinct
            )
        return {
            **statistics,
            "n_dropped": len(self.prompts["test"]) - statistics["n_texts"],
            **perplexity(self.workspace, self.setup.judge, arm["test"]),
            **perplexity(self.workspace, self.setup.judge, arm.get("calibration"), "val/ppl"),
        }

    def _human(self, part: Part) -> Texts:
        """The data set's own answers, cut to the generated length. They need no decoding, so many serve."""
        tokens, general, texts = self.setup.length.tokens, self.setup.general, Texts()
        for example in self.split.pools[part]:
            ids = self.codec.encode(example.answer[: 20 * tokens])[:tokens]
            if len(ids) >= max(general.min_tokens, 1):
                texts[example.id] = self.codec.spell(ids)
            if len(texts) == general.human_texts:
                break
        return texts

    def _attack(self, texts: Texts) -> Texts:
        donors = [example.answer.strip() or example.prompt for example in self.split.pools["reference"]]
        means = Means(self.workspace, self.codec, self.setup.general.seed, donors)
        return dict(zip(texts, self.setup.attack.apply(list(texts.values()), means), strict=True))


def _texts(arm: Arm) -> dict[Part, Texts]:
    return {
        part: {example.id: text for example, text in zip(generation.examples, generation.texts, strict=True)}
        for part, generation in arm.items()
    }


def score_all(detector: Detector, texts: Tokens) -> dict[str | int, float]:
    found = {name: detector.test(environment_key(), ids) for name, ids in texts.items()}
    return {name: evidence.score if evidence else np.nan for name, evidence in found.items()}


def against(positives: dict[str | int, float], negatives: dict[str | int, float]) -> Scores:
    values = np.array([*positives.values(), *negatives.values()])
    return Scores([*positives, *negatives], np.arange(len(values)) < len(positives), values)


def detection_row(labels: dict[str, Any], detector: Detector, scores: dict[Part, Scores]) -> Row:
    source: Source = "exact" if detector.exact else "calibration"
    test, calibration = scores["test"], scores.get("calibration")
    metrics = evaluate(test, calibration, source, detector.threshold)
    return Row(labels | metrics | validation(calibration, source, detector.threshold), test)
