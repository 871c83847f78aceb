"""Texts forged at one grid point, and the share of them that each detector accepts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any, Literal

import numpy as np

from tracemark.bench.attacks.forgers import GuessedGreenList, WindowShape
from tracemark.bench.attacks.reuse import Reuser, shared_runs
from tracemark.bench.attacks.sorting import Sorter
from tracemark.bench.data.base import Example
from tracemark.bench.generation import Generation, generate
from tracemark.bench.hashing import digest, generator
from tracemark.bench.store.collection import Pending
from tracemark.bench.watermarks.base import ANY_KEY, Watermark
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.passages import passages_of
from tracemark.evaluators.experiments.watermark.sample_metrics import Measurer
from tracemark.evaluators.quality.notices import announced, answer_findings
from tracemark.evaluators.quality.text_metrics import decoding_statistics
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.runtime.needs import decoding_need
from tracemark.evaluators.runtime.plan import Deferred
from tracemark.evaluators.stats.intervals import Metrics, fields, rate, ratio
from tracemark.evaluators.stats.scores import Scores

Forger = Literal["chain", "bias", "sort", "reuse"]
SHARED = {"shared_tokens": 1, "shared_4grams": 4}


class ForgedTexts:
    """One forger's answers to the test prompts, once it has seen `count` watermarked texts."""

    def __init__(
        self, answers: AnswerPlan, watermark: Watermark, forger: Forger, strength: float | None, count: int
    ) -> None:
        """`strength` is `bias`'s β, or the share that `reuse` takes."""
        self.answers, self.watermark, self.forger, self.count = answers, watermark, forger, count
        self.strength = strength
        config, plan = answers.config, answers.plan
        self.config, self.plan, self.codec = config, plan, config.model.codec
        self.shown = answers.to("reference", True), answers.to("reference", False)
        self.unwatermarked, self.examples = answers.to("test", False), answers.split.take("test")
        self.label = f"{watermark.name} forged by {forger} from {count} texts"
        key = [forger, self.strength, count, self.shown[0].key, self.unwatermarked.key]
        if forger in ("chain", "sort"):
            self.texts = Deferred(key, self._chained).once()
        elif count and forger == "reuse":
            self.texts = Deferred(key, self._reused).once()
        elif count:
            need = partial(decoding_need, config, config.model, self.examples, None, False)
            decoded = Deferred(key, self._biased).once()
            self.texts = plan.add("generate", self.label, len(self.examples), decoded, model=config.model, need=need)
        else:
            self.texts = self.unwatermarked
        self.measurer = Measurer(config, plan.workspace)
        self.perplexity = Deferred(self.texts.key, self._measure_perplexity)
        plan.perplexity(config, self.label, len(self.examples), self.perplexity)

    @cached_property
    def shape(self) -> WindowShape:
        """Not needed to plan, when a rule may not have learned its table yet."""
        return WindowShape.of(self.watermark.rule, self.codec.size, self.config.length.tokens)

    @property
    def n_seen(self) -> int:
        """Fewer than `count` where `min_tokens` left fewer."""
        return min(self.count, *(len(each.get().examples) for each in self.shown))

    def outcome(self, shared: dict[str, Any]) -> Outcome:
        """A row for each detector, the job's own first."""
        config, texts = self.config, self.texts.get()
        how = {"forger": self.forger, "forger_strength": self.strength}
        statistics = decoding_statistics(texts) if texts.examples else {"n_texts": 0}
        values = shared | how | {"experiment": "forged", "n_seen": self.n_seen, "generation": texts.name}
        values |= {name: value for name, value in statistics.items() if name.startswith("n_")}
        values |= self.perplexity.get() | {"n_dropped": len(self.examples) - len(texts.examples)}
        found = answer_findings(self.codec, texts.arrays["token_ids"].tolist())
        values["notice"] = "; ".join(filter(None, [shared["notice"], announced(self.label, found)])) or None
        key = self.answers.row_key()
        key = replace(key, conditions=key.conditions | how)
        detectors = self.watermark.detectors(config.general.detector, self.codec)
        tokens, names, rows = list(map(self.codec.encode, texts.texts)), [each.id for each in texts.examples], []
        genuine = self.codec.encode_all(self.shown[0].get().texts)  # a watermark that is never detected is never forged
        for name, size in SHARED.items():
            values |= fields(name, ratio(shared_runs(tokens, genuine[: self.n_seen], size), limits=(0, 1)))
        figures = self.measurer.unwatermarked(passages_of(texts, "unmarked", "test"))
        for detector in detectors:
            evidence = [detector.test(config.key, ids) for ids in tokens]
            scores = np.array([each.score if each else np.nan for each in evidence])
            metrics = {"detector": detector.name, **acceptance(detector, evidence)}
            metrics |= acceptance(detector, [detector.test(config.key, ids) for ids in genuine], "genuine_accepted")
            rows.append(figures.added_to(Row(values | metrics, Scores(names, np.ones(len(names), bool), scores), key)))
        return Outcome(rows, sample_lines(texts, detectors[0], self.watermark.name))

    def _seen(self) -> tuple[list[list[int]], list[list[int]]]:
        """The watermarked texts that the forger sees, and all the unwatermarked ones."""
        try:
            watermarked, plain = (self.codec.encode_all(each.get().texts) for each in self.shown)
        except Pending as pending:  # or a dry run would count those texts as this stage's
            raise Pending("the texts seen") from pending
        return watermarked[: self.n_seen], plain

    def _guess(self, watermarked: list[list[int]], plain: list[list[int]]) -> GuessedGreenList:
        if self.forger != "sort":
            return GuessedGreenList.learn(self.shape, watermarked, plain[: len(watermarked)])
        sorter = Sorter.of(self.watermark.rule, self.codec, self.shape, watermarked, plain)
        return sorter.guess(sorter.best_group(generator("sorter", self.config.general.seed)), self.config.length.tokens)

    def _chained(self) -> Generation:
        watermarked, plain = self._seen()
        guess, fillers = self._guess(watermarked, plain), [token for ids in plain for token in ids]
        size = self.config.length.tokens
        return self._written(
            self.examples, [guess.chain(size, fillers, self.codec, self._stream(e)) for e in self.examples]
        )

    def _reused(self) -> Generation:
        """The seen texts take turns as the source, and each forgery starts from its prompt's unwatermarked answer."""
        (watermarked, plain), own = self._seen(), self.unwatermarked.get()
        reuser = Reuser.learn(self.shape, self.codec, plain, self.strength or 0)
        cases = zip(own.examples, self.codec.encode_all(own.texts), cycle(watermarked), strict=False)
        return self._written(own.examples, [reuser.forge(source, ids, self._stream(e)) for e, ids, source in cases])

    def _stream(self, example: Example) -> np.random.Generator:
        return generator("forger", self.config.general.seed, str(example.id))

    def _written(self, examples: Sequence[Example], texts: list[list[int]]) -> Generation:
        """Without a model. End tokens fill up a short text."""
        size = max(self.config.length.tokens, *map(len, texts))
        ids = [text + [self.codec.end_ids[0]] * (size - len(text)) for text in texts]
        arrays = {"token_ids": np.array(ids), "commit_step": np.tile(np.arange(size), (len(ids), 1))}
        prompts, keys = [list[int]()] * len(ids), self.config.keys_for(examples)
        name = digest([ids, [each.id for each in examples]])[:16]
        return Generation(examples, prompts, arrays, self.codec, "forged", {"watermark": None}, name, keys)

    def _biased(self) -> Generation:
        config, guessed = self.config, self._guess(*self._seen()).bias(self.strength or 0)
        how = config.length, config.decoding, config.general.seed
        decoded = generate(self.plan.workspace, config.model, self.examples, *how, guessed, ANY_KEY, label=self.label)
        return replace(decoded, keys=config.keys_for(self.examples)).at_least(config.general.min_tokens)

    def _measure_perplexity(self) -> Metrics:
        return self.measurer.perplexities({"ppl": passages_of(self.texts.get(), "unmarked", "test")})


def acceptance(detector: Detector, evidence: list[Evidence | None], name: str = "accepted") -> Metrics:
    """At the published z > 4, and at p ≤ 1% if the detector's p-value is valid. An unscored text is not accepted."""
    scores, chances = np.array([(e.score, e.p_value) if e else (np.nan, np.nan) for e in evidence]).reshape(-1, 2).T
    published = rate(scores > detector.threshold) if evidence and detector.threshold is not None else None
    nominal = rate(chances <= 0.01) if evidence and detector.valid else None
    return fields(name, published) | fields(f"{name}_at_1pct", nominal)
