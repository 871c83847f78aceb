"""One row of one run, and which such rows are independent replicates."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.keys import public_key
from tracemark.evaluators.config.compose import flatten
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.results.corrections import Correction, names
from tracemark.evaluators.results.curves import StoredFit
from tracemark.evaluators.results.tables import with_calibrated
from tracemark.evaluators.stats.sample_values import SampleValues
from tracemark.evaluators.stats.scores import Scores

Values = dict[str, Any]

CONDITIONS = (
    "experiment",
    "budget",
    "budget_on",
    "bigram_drop",
    "scenario",
    "protocol",
    "access",
    "negatives",
    "pooled",
    "outsider",
    "n_seen",
)
"""Labels of a row that set it apart, besides the conditions in its `RowKey`."""
ONCE_UNRECORDED = {
    "watermark": ("judge.revision", "judge.dtype"),
    "tasks": ("data.calibration_limit", "task.sandbox.seconds", "task.sandbox.memory_mb"),
}
"""Conditions that the first release left out of its rows' keys. They are read from its configs."""


@dataclass(frozen=True)
class Result:
    """One row of a run, with its scores and the settings that it was measured under."""

    run: Run
    index: int

    @cached_property
    def values(self) -> Values:
        return with_calibrated(self.run.results["rows"][self.index])

    @property
    def scores(self) -> Scores | None:
        return self.run.scores.get(self.index)

    def sample_values(self, metric: str) -> SampleValues | None:
        """None unless its run declares the metric."""
        return self.run.sample_values.get((self.index, metric)) if metric in self.run.spellings.values() else None

    @cached_property
    def config(self) -> Values:
        """Flat. It is empty for a study of the first release, which kept only its job's."""
        is_study = any(key.startswith("experiment.grid.") for key in self.run.config)
        return {} if is_study and not self.run.results.get("row_configs") else self.run.config_of(self.index)

    @property
    def is_on_curve(self) -> bool:
        """Its figures are read off a watermark's curve at a budget, so its texts are those of its `strengths`."""
        return bool(self.values.get("curve")) and self.values.get("budget") is not None

    @cached_property
    def strengths(self) -> list["Result"]:
        indices = self.run.strength_rows[self.values["curve"]] if self.is_on_curve else ()
        return [Result(self.run, index) for index in indices]

    def fit(self, metric: str) -> StoredFit | None:
        curve = self.run.curves.get(self.values["curve"]) if self.is_on_curve else None
        return curve.fits.get(metric) if curve else None

    def resamples(self, metric: str) -> str | None:
        """Of its curve at its budget."""
        fit = self.fit(metric)
        return fit.resamples_at(self.values["budget"]) if fit else None

    @property
    def seed_id(self) -> str:
        return digest(self.arm["seeds"])

    @property
    def is_outside(self) -> bool:
        """Its texts or its scores were made elsewhere."""
        return bool(self.values.get("source"))

    @property
    def competes(self) -> bool:
        """It is of a method under test, and no control."""
        values = self.values
        is_unwatermarked = values["experiment"] != "attribution" and values.get("watermark") == "none"
        return not is_unwatermarked and values.get("control") != "self" and values.get("attribution") != "bag_of_tokens"

    @property
    def samples(self) -> list[Values]:
        return self.run.samples.get(self.values.get("generation", ""), [])

    @property
    def uncorrected(self) -> list[Correction]:
        return self.run.uncorrected[self.index]

    @cached_property
    def arm(self) -> dict[str, Values]:
        """Its `RowKey`, as stored. A row without one, such as a timing, is comparable with nothing outside its run."""
        alone = {"conditions": {"run": self.run.name}, "method": {"row": self.index}, "seeds": {}}
        return self.run.results.get("arms", {}).get(self.values.get("arm"), alone)

    @cached_property
    def conditions(self) -> Values:
        recorded = self.arm["conditions"]
        if "corrections" not in self.run.results["provenance"]:
            recorded = self._completed(recorded)
        return recorded | {name: self.values.get(name) for name in CONDITIONS}

    @cached_property
    def method(self) -> Values:
        labels = {name: self.values.get(name) for name in ("watermark", "detector")}
        if self.is_on_curve and self.values.get("detector_choice") == "cross-fitted":  # each seed makes its own choice
            labels["detector"] = f"chosen, {self.values['threshold_source']}"
        labels["uncorrected"] = names(self.uncorrected)
        return self.arm["method"] | labels | {"self": self.values.get("control") == "self"}

    @cached_property
    def identity(self) -> str:
        """Equal for rows that differ only in their seeds."""
        return digest([self.conditions, self.method])

    def outcomes(self, metric: str) -> tuple[list[str | int], np.ndarray]:
        """For a rate, each prompt's 0 or 1."""
        if metric == "task_accuracy":
            unasked = [f"too long {number}" for number in range(self.values["n_too_long"])]
            hits = [line["verdict"] == "correct" for line in self.samples] + [False] * len(unasked)
            return [line["id"] for line in self.samples] + unasked, np.array(hits, float)
        assert self.scores is not None
        positives = np.flatnonzero(self.scores.labels)
        places = np.argsort(-self.scores.values[positives]).argsort()  # whatever the threshold, it flags the highest
        flagged = places < round(self.values[metric] * len(places))
        return [self.scores.ids[i] for i in positives.tolist()], flagged.astype(float)

    def key_of(self, prompt: str) -> tuple[str | None, int]:
        """Its secret's fingerprint, and its index."""
        seeds = self.arm["seeds"]
        return seeds.get("key"), self._key_indices.get(prompt, int(seeds.get("key_index", 0)))

    @cached_property
    def _key_indices(self) -> dict[str, int]:
        scores = self.scores
        if not scores or scores.keys is None:
            return {}
        return dict(zip(map(str, scores.ids), scores.keys.tolist(), strict=True))

    @property
    def keys(self) -> set[tuple[str | None, int]]:
        """Those that watermarked its texts."""
        if "key" not in self.arm["seeds"]:
            return set()
        if self.is_on_curve:
            return {key for each in self.strengths for key in each.keys}
        prompts = compress(self.scores.ids, self.scores.labels) if self.scores else [""]
        return {self.key_of(str(name)) for name in prompts}

    @property
    def public_key(self) -> bool:
        """Whether its texts were watermarked or tested under the public benchmark key."""
        return "key" in self.arm["seeds"] and self.arm["seeds"]["key"] == public_key().fingerprint

    @property
    def cluster(self) -> tuple[frozenset[Any], frozenset[Any]]:
        """Results with the same keys and models share those ones' luck."""
        return frozenset(self.keys), self.models

    @property
    def models(self) -> frozenset[tuple[int, int]]:
        """The training runs behind it, by the seeds of their data and their trainer."""
        conditions, seeds = self.conditions, self.arm["seeds"]
        if not any(key.startswith("trainer.") for key in conditions):
            return frozenset()
        has_second = "independent" in conditions.get("scenario.variants", "") and not self.method["self"]
        offsets = (0, 1) if has_second else (0,)
        return frozenset((seeds["data.seed"], seeds["trainer.seed"] + offset) for offset in offsets)

    @property
    def content(self) -> str:
        """Its texts, or where the run keeps none, its scores and figures."""
        if self.strengths:
            return digest([each.content for each in self.strengths])
        if self.samples:
            return digest([sorted(line["digest"] for line in self.samples), sorted(self.models)])
        figures = {name: value for name, value in self.values.items() if name not in ("seed", "arm", "control")}
        figures = {name: value for name, value in figures.items() if not name.startswith(("auc_over", "error_over"))}
        return digest([figures, self.scores.values.tobytes().hex() if self.scores else None])

    def _completed(self, recorded: Values) -> Values:
        config, kind = flatten(self.run.results["config"]), self.values["experiment"]
        keys = ONCE_UNRECORDED.get(kind, ())
        if kind == "watermark" and self.values.get("detector"):
            keys += ("meaning.path", "human_texts")
        found = recorded | {key: config[key] for key in keys if key in config}
        device = self.run.results["provenance"].get("device")
        return found | {key: f"auto on {device}" for key, value in found.items() if value == "auto"}


def replicates(results: list[Result]) -> tuple[list[Result], int]:
    """Of one method under one set of conditions, the independent results, and how many other seeds there were.

    A rerun counts once. So do seeds that wrote the same texts, as under greedy decoding or keyed noise; and where
    the trained models vary, seeds that have a model in common.
    """
    latest = list({result.seed_id: result for result in results}.values())
    retrained = len({result.models for result in latest}) > 1
    kept, used = [], set[object]()
    for result in sorted(latest, key=lambda result: sorted(result.models)):
        parts = {result.content, *(result.models if retrained else ())}
        if used.isdisjoint(parts):
            kept.append(result)
            used |= parts
    return kept, len(latest) - len(kept)
