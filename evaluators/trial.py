"""One watermark trial: a marked arm and its unmarked control, attacked alike and scored as text."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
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
from evaluators.arms import Arm, describe, marking
from evaluators.bootstrap import Metrics, estimate
from evaluators.metrics import Scores, Source, evaluate, validation
from evaluators.plan import Planned, decoding_stage
from evaluators.quality import perplexity, text_statistics
from evaluators.results import Row
from evaluators.setup import Setup

Texts = dict[str | int, str]  # by prompt id
Tokens = dict[str | int, list[int]]
Parts = dict[Part, Generation]
LOOPING = 0.6  # a share of distinct bigrams that fluent prose does not fall to


class Trial:
    def __init__(self, setup: Setup, workspace: Workspace, parts: Sequence[Part] = ("test", "calibration")) -> None:
        self.setup, self.workspace, self.codec = setup, workspace, setup.model.codec
        self.split = setup.data.split(self.codec, setup.length.tokens)
        self.parts = parts
        self.prompts = {part: examples for part in parts if (examples := self.split.take(part))}

    @cached_property
    def marked(self) -> Parts:
        return self._generate(self.setup.watermark)

    @cached_property
    def control(self) -> Parts:
        return self._generate(None)

    def decode(self) -> tuple[Parts, Parts]:
        return self.marked, self.control

    def labels(self) -> dict[str, Any]:
        setup, attack = self.setup, self.setup.attack
        labels = {"experiment": "watermark", **setup.labels(), **setup.tuning()}
        return labels | {"attack": attack.label, "amount": attack.amount}

    def arm(self, marked: bool = True) -> Arm:
        setup, general = self.setup, self.setup.general
        conditions = {
            "attack": setup.attack.identity() if marked else NoAttack().identity(),
            "judge": {"path": setup.judge.path, "separator": setup.judge.separator},
            "min_tokens": general.min_tokens,
        }
        return describe(setup, self.split.provenance()["fingerprint"], conditions, marking(setup, marked))

    def stages(self) -> Iterator[Planned]:
        setup = self.setup
        for watermark in [setup.watermark, None] if setup.watermark else [None]:
            for part, examples in self.prompts.items():
                label = f"{watermark.name if watermark else 'unmarked'}, {part}"
                texts = cache(partial(self._decode, watermark, part))
                decoded = decoding_stage(setup, label, examples, watermark, texts)
                yield decoded
                if setup.judge.path:
                    yield Planned("judge", label, decoded.key, len(examples), partial(self._after, texts, judge=True))
                if setup.watermark and setup.attack.runs_model:
                    key = [decoded.key, setup.attack.identity()]
                    yield Planned("attack", label, key, len(examples), partial(self._after, texts, judge=False))
        for part in self.parts if setup.watermark and setup.attack.runs_model and self._has_human else ():
            human = self._human(part)
            key = [list(human.values()), setup.attack.identity()]
            yield Planned("attack", f"human, {part}", key, len(human), partial(self._attack, human))

    def _after(self, texts: Callable[[], Generation], judge: bool) -> object:
        if judge:
            return perplexity(self.workspace, self.setup.judge, texts())
        return self._attack(_texts({"test": texts()})["test"])

    @property
    def _has_human(self) -> bool:
        return self.split.corpus.authors == "human" and self.setup.general.human_texts > 0

    def control_row(self) -> Row:
        plain = {"watermark": "none", "strength": None, "lookahead": None, "attack": "none", "amount": None}
        return Row(self.labels() | plain | self._quality(self.control), arm=self.arm(marked=False))

    def detection_rows(self, watermark: Watermark) -> list[Row]:
        """A row for each detector, the job's own first, and each kind of negative."""
        texts = {"marked": _texts(self.marked), "unmarked": _texts(self.control)}
        if self._has_human:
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
                kind: {part: score_all(detector, each) for part, each in parts.items()}
                for kind, parts in tokens.items()
            }
            positives = tested.pop("marked")
            for kind, negatives in tested.items():
                scores = {part: against(positives.get(part, {}), each) for part, each in negatives.items()}
                labels = shared | {"detector": detector.name, "negatives": kind}
                rows.append(detection_row(labels, detector, scores, self.arm()))
        return rows

    def _encode(self, texts: Texts) -> Tokens:
        return dict(zip(texts, self.codec.encode_all(list(texts.values())) if texts else [], strict=True))

    def _generate(self, watermark: Watermark | None) -> Parts:
        return {part: self._decode(watermark, part) for part in self.prompts}

    def _decode(self, watermark: Watermark | None, part: Part) -> Generation:
        setup, label = self.setup, f"{watermark.name if watermark else 'unmarked'}, {part}"
        how = setup.length, setup.decoding, setup.general.seed, watermark
        generation = generate(self.workspace, setup.model, self.prompts[part], *how, label=label)
        if not (kept := generation.at_least(setup.general.min_tokens)).examples:
            raise TracemarkError(f"no answer ({label}) reaches min_tokens={setup.general.min_tokens}. Lower it")
        return kept

    def _quality(self, arm: Parts) -> Metrics:
        """Of the answers as generated, before any attack."""
        statistics = text_statistics(arm["test"])
        validated = text_statistics(arm["calibration"]) if "calibration" in arm else estimate("distinct_bigrams")
        if (distinct := statistics["distinct_bigrams"]) is not None and distinct < LOOPING:
            log.warning(
                "Only %.0f%% of bigrams are distinct: read the texts, since loops flatter scores", 100 * distinct
            )
        return {
            "generation": arm["test"].name,
            **statistics,
            "n_dropped": len(self.prompts["test"]) - statistics["n_texts"],
            **{f"val/{name}": value for name, value in validated.items() if name.startswith("distinct")},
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


def _texts(arm: Parts) -> dict[Part, Texts]:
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


def detection_row(labels: dict[str, Any], detector: Detector, scores: dict[Part, Scores], arm: Arm) -> Row:
    source: Source = "exact" if detector.exact else "calibration"
    test, calibration = scores["test"], scores.get("calibration")
    metrics = evaluate(test, calibration, source, detector.threshold)
    return Row(labels | metrics | validation(calibration, source, detector.threshold), test, arm)
