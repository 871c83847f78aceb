"""Detection at one grid point: marked answers and their unmarked control, attacked alike and scored as text."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from tracemark.bench.attacks.base import Means, NoAttack, with_amount
from tracemark.bench.attacks.edits import Edit
from tracemark.bench.data.base import Example, Part
from tracemark.bench.decoding.generate import Generation
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.answers import Answers
from tracemark.evaluators.quality.answers import cost, perplexity, text_statistics
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.results.rows import UNMARKED, Row, RowKey
from tracemark.evaluators.runtime.plan import Deferred, Plan, about_texts
from tracemark.evaluators.stats.intervals import Metrics, fields
from tracemark.evaluators.stats.metrics import Source, calibrated, evaluate, validation
from tracemark.evaluators.stats.scores import Scores

Texts = dict[str | int, str]  # by prompt id
Tokens = dict[str | int, list[int]]
Keys = dict[str | int, Key]
PARTS: tuple[Part, ...] = ("test", "calibration")
SIDES = {"marked": True, "unmarked": False}
RETOKENISED = (
    "edited texts are tokenised afresh, which can move every later position; "
    "attack.unit=id scores the edited ids, as dgMARK's paper does"
)


@dataclass(frozen=True)
class Passages:
    texts: Texts
    tokens: Tokens | None = None
    """The ids behind the texts, where those are known."""

    def ids(self, codec: Codec) -> Tokens:
        if self.tokens is not None:
            return self.tokens
        return dict(zip(self.texts, codec.encode_all(list(self.texts.values())) if self.texts else [], strict=True))


class DetectionEval:
    def __init__(self, config: RunConfig, plan: Plan, control: RunConfig | None = None) -> None:
        self.config, self.plan, self.codec = config, plan, config.model.codec
        self.answers = Answers(config, plan, control)
        self.split = self.answers.split
        self.decoded: dict[str, dict[Part, Deferred[Generation]]] = {side: {} for side in SIDES}
        self._judged: dict[str, dict[Part, Deferred[Metrics]]] = {side: {} for side in SIDES}
        self._attacked: dict[str, dict[Part, Deferred[Passages]]] = {side: {} for side in SIDES}
        self.given: dict[tuple[str, Part], Deferred[Passages]] = {}
        """By kind of text, as they were before the attack."""
        self._scores: dict[str, dict[str, dict[Part, Scores]]] = {}
        for side, marked in SIDES.items():
            for part in (part for part in PARTS if self.split.take(part)):
                if marked and part == "calibration" and not config.general.validate_marks:
                    continue
                self._plan_answers(side, marked, part)
        if config.watermark and self.split.corpus.authors == "human" and config.general.human_texts:
            self._attacked["human"] = {part: self._plan_human(part) for part in PARTS}  # even with no prompts decoded

    def fetch(self, workspace: Workspace) -> None:
        config = self.config
        config.judge.fetch(workspace)
        if config.watermark and not isinstance(config.attack, NoAttack):
            config.attack.fetch(workspace)
            config.similarity.fetch(workspace)

    def decode(self) -> None:
        for parts in self.decoded.values():
            for answers in parts.values():
                answers.get()

    def tested(self, side: str) -> Generation:
        return self.decoded[side]["test"].get()

    def keys(self, part: Part) -> Keys:
        """By prompt. Its negatives are tested under the key that marks its answer."""
        pool = self.split.pools[part]
        return dict(zip((example.id for example in pool), self.config.keys_for(pool), strict=True))

    def control_row(self) -> Row:
        plain = UNMARKED | {"attack": "none", "amount": None, "decoding": self.answers.control.decoding.order}
        return Row(self.answers.labels() | plain | self._quality("unmarked"), key=self.answers.row_key(marked=False))

    def detectors(self, watermark: Watermark) -> list[Detector]:
        """The job's own comes first."""
        return watermark.detectors(self.config.general.detector, self.codec)

    @cached_property
    def attacked(self) -> dict[str, dict[Part, Passages]]:
        return {kind: {part: each.get() for part, each in parts.items()} for kind, parts in self._attacked.items()}

    @cached_property
    def _tokens(self) -> dict[str, dict[Part, Tokens]]:
        return {kind: {part: each.ids(self.codec) for part, each in own.items()} for kind, own in self.attacked.items()}

    def scores(self, detector: Detector) -> dict[str, dict[Part, Scores]]:
        """Of the attacked texts, by kind of negative."""
        if detector.name not in self._scores:
            keys = {part: self.keys(part) for part in PARTS}
            tested = {
                kind: {part: score_all(detector, each, keys[part]) for part, each in parts.items()}
                for kind, parts in self._tokens.items()
            }
            positives = tested.pop("marked")
            self._scores[detector.name] = {
                kind: {part: against(positives.get(part, {}), each, keys[part]) for part, each in negatives.items()}
                for kind, negatives in tested.items()
            }
        return self._scores[detector.name]

    def detection_rows(self, watermark: Watermark, only: Detector | None = None) -> list[Row]:
        """A row for each detector and each kind of negative."""
        shared = self.answers.labels() | self._quality("marked")
        control = self.answers.control
        if control.judge.path and control.decoding == control.asked_decoding:  # a forced order's would hide its cost
            shared |= cost(self.plan.workspace, control.judge, *map(self.tested, SIDES))
        if not isinstance(self.config.attack, NoAttack):
            before, after = self.tested("marked").texts, self.attacked["marked"]["test"].texts
            shared |= self.config.similarity.kept(self.plan.workspace, self.codec, before, [*after.values()])
        if isinstance(self.config.attack, Edit) and self.config.attack.unit == "token":
            shared["note"] = RETOKENISED
        return [
            detection_row(shared | {"detector": each.name, "negatives": kind}, each, scores, self.answers.row_key())
            for each in ([only] if only else self.detectors(watermark))
            for kind, scores in self.scores(each).items()
        ]

    def _plan_answers(self, side: str, marked: bool, part: Part) -> None:
        label, count = self.answers.label(marked, part), len(self.split.take(part))
        self.decoded[side][part] = answers = self.answers.to(part, marked)
        name = "ppl" if part == "test" else "val/ppl"
        judged = Deferred(answers.key, lambda: perplexity(self.plan.workspace, self.config.judge, answers.get(), name))
        about = about_texts(self.config if marked else self.answers.control, marked)
        if part == "test" or self.config.general.validate_marks:
            self._judged[side][part] = self.plan.judging(self.config, label, count, judged, about)
        self.given[side, part] = Deferred(answers.key, lambda: _passages(answers.get()))
        self._attacked[side][part] = self._plan_attack(label, count, self.given[side, part], about)

    def _plan_human(self, part: Part) -> Deferred[Passages]:
        """The data set's own answers, cut to the generated length. They need no decoding, so many serve."""
        general, pool = self.config.general, tuple(self.split.pools[part])
        texts = _human(pool, self.codec, self.config.length.tokens, general.min_tokens, general.human_texts)
        self.given["human", part] = Deferred(list(texts.values()), lambda: Passages(texts))
        about = {name: self.config.labels()[name] for name in ("model", "data", "length")}
        return self._plan_attack(f"human, {part}", len(texts), self.given["human", part], about)

    def _plan_attack(
        self, label: str, count: int, texts: Deferred[Passages], about: dict[str, Any]
    ) -> Deferred[Passages]:
        attack = self.config.attack
        attacked = Deferred([texts.key, attack.identity()], partial(self._attack, texts))
        if self.config.watermark and attack.runs_model:
            name = with_amount(attack.label, attack.amount)
            self.plan.attacking(self.config, label, count, attacked, about | {"attack": name})
        return attacked

    def _attack(self, given: Deferred[Passages]) -> Passages:
        """Only an edit of ids hands ids on. Otherwise a detector gets text."""
        donors = [example.answer.strip() or example.prompt for example in self.split.pools["reference"]]
        means, passages = Means(self.plan.workspace, self.codec, self.config.general.seed, donors), given.get()
        attack, texts = self.config.attack, passages.texts
        if isinstance(attack, Edit) and attack.unit == "id":
            edited = {name: attack.edit_ids(ids, texts[name], means) for name, ids in passages.ids(self.codec).items()}
            return Passages({name: self.codec.spell(ids) for name, ids in edited.items()}, edited)
        return Passages(dict(zip(texts, attack.apply(list(texts.values()), means), strict=True)))

    def _quality(self, side: str) -> dict[str, Any]:
        """Of the answers as generated, before any attack."""
        statistics, judged = text_statistics(self.tested(side)), self._judged[side]
        calibration = self.decoded[side].get("calibration")
        validated = text_statistics(calibration.get()) if calibration else fields("distinct_bigrams")
        found = findings(self.tested(side), self.tested("unmarked") if SIDES[side] else None)
        return {
            "generation": self.tested(side).name,
            "notice": announced(self.answers.label(SIDES[side], "test"), found),
            **statistics,
            "n_dropped": len(self.split.take("test")) - statistics["n_texts"],
            **{f"val/{name}": value for name, value in validated.items() if name.startswith("distinct")},
            **judged["test"].get(),
            **(judged["calibration"].get() if "calibration" in judged else fields("val/ppl")),
        }


def _passages(generation: Generation) -> Passages:
    names = [example.id for example in generation.examples]
    answers = map(generation.codec.answer_ids, generation.arrays["token_ids"])
    return Passages(dict(zip(names, generation.texts, strict=True)), dict(zip(names, answers, strict=True)))


@lru_cache(maxsize=8)  # a study's points share them
def _human(examples: tuple[Example, ...], codec: Codec, tokens: int, fewest: int, count: int) -> Texts:
    texts = Texts()
    for example in examples:
        ids = codec.encode(example.answer[: 20 * tokens])[:tokens]
        if len(ids) >= max(fewest, 1):
            texts[example.id] = codec.spell(ids)
        if len(texts) == count:
            break
    return texts


def tokens_of(generation: Generation) -> Tokens:
    """As a detector gets them: tokenised afresh."""
    ids = [example.id for example in generation.examples]
    return dict(zip(ids, generation.codec.encode_all(generation.texts), strict=True))


def score_all(detector: Detector, texts: Tokens, keys: Keys) -> dict[str | int, float]:
    found = {name: detector.test(keys[name], ids) for name, ids in texts.items()}
    return {name: evidence.score if evidence else np.nan for name, evidence in found.items()}


def against(positives: dict[str | int, float], negatives: dict[str | int, float], keys: Keys | None = None) -> Scores:
    values = np.array([*positives.values(), *negatives.values()])
    indices = [keys[name].index for name in (*positives, *negatives)] if keys else []
    spread = np.array(indices) if len(set(indices)) > 1 else None
    return Scores([*positives, *negatives], np.arange(len(values)) < len(positives), values, spread)


def detection_row(labels: dict[str, Any], detector: Detector, scores: dict[Part, Scores], key: RowKey) -> Row:
    source: Source = "exact" if detector.exact else "calibration"
    test, calibration = scores["test"], scores.get("calibration")
    metrics = evaluate(test, calibration, source, detector.threshold) | calibrated(test, calibration)
    return Row(labels | metrics | validation(calibration, source, detector.threshold), test, key)
