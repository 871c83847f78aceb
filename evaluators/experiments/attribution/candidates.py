"""A scenario's candidates, their trajectories, and the scores of a method on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from tracemark.bench.attribution.base import Candidate, Scorer, margins
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.data.base import Example, Split
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import Generation, template_prompts
from tracemark.bench.hashing import digest
from tracemark.bench.models.base import Model
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.drift import drifted, drifted_prompts
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.runtime.needs import scoring_need
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.scores import Scores
from tracemark.trainers.finetune import hold_out
from tracemark.trainers.scenarios import SUFFIX, Role, alike, seed_of


@dataclass(frozen=True)
class CandidateSet:
    names: list[str]
    models: list[Model]
    parts: dict[str, list[Trajectories]]
    """`reference`, `test` and perhaps `calibration`, each with one set per candidate."""
    data: object = None
    """The prompts' fingerprint."""
    notices: list[str | None] = field(default_factory=list)
    """On each candidate's test answers."""

    def against_itself(self) -> "CandidateSet":
        """The first candidate's even prompts against its odd ones, which were batched differently."""
        parts = {part: [sets[0][0::2], sets[0][1::2]] for part, sets in self.parts.items() if len(sets[0]) > 1}
        names = [f"{self.names[0]}/{half}" for half in ("even", "odd")]
        return CandidateSet(names, self.models[:1] * 2, parts, self.data, self.notices[:1])

    def score(
        self, scorer: Scorer, feature: Feature, workspace: Workspace, without: int | None = None
    ) -> "CandidateScores":
        """Fit on the references, and score the other parts. `without` leaves a candidate out of the fit."""
        everyone = zip(self.names, self.parts["reference"], self.models, strict=True)
        fitted = scorer.fit([Candidate(*each) for k, each in enumerate(everyone) if k != without], feature, workspace)
        observed = {part: sets for part, sets in self.parts.items() if part != "reference"}
        scores = {part: [fitted.score(each) for each in sets] for part, sets in observed.items()}
        ids = {part: [each.ids for each in sets] for part, sets in observed.items()}
        return CandidateScores(self.names, ids, scores, fitted.note)


@dataclass(frozen=True)
class CandidateScores:
    names: list[str]
    ids: dict[str, list[list[str | int]]]
    scores: dict[str, list[np.ndarray]]
    """Per part and true source, [N, K]."""
    note: str | None

    def binary(self, part: str) -> Scores | None:
        """With two candidates, the first is the positive class and the score is its margin over the second.

        With more, every (response, candidate) pair is a case, positive where the candidate wrote it.
        """
        if part not in self.scores:
            return None
        ids = self.prompts(part)
        truth, leads = self.sources(part), margins(np.concatenate(self.scores[part]))
        columns = range(1 if len(self.names) == 2 else len(self.names))
        labels = np.concatenate([truth == k for k in columns])
        return Scores(ids * len(columns), labels, leads[:, columns].T.ravel(), unscored_negatives="flagged")

    def choices(self, part: str) -> np.ndarray:
        """[N, K] each response's vote. Tied candidates share it, and an unscored response has none."""
        scores = np.concatenate(self.scores[part])
        best = scores == scores.max(1, keepdims=True)
        return best / np.maximum(best.sum(1, keepdims=True), 1)

    def correct(self, part: str) -> np.ndarray:
        """The share of each response's vote that went to its source."""
        truth = self.sources(part)
        return self.choices(part)[np.arange(len(truth)), truth]

    def confusion(self) -> np.ndarray:
        """[source, choice] shares on the test part."""
        votes, truth = self.choices("test"), self.sources("test")
        return np.stack([votes[truth == k].mean(0) for k in range(len(self.names))])

    def prompts(self, part: str) -> list[str | int]:
        return [name for names in self.ids[part] for name in names]

    def sources(self, part: str) -> np.ndarray:
        return np.repeat(np.arange(len(self.names)), [len(each) for each in self.scores[part]])


class CandidatePlan:
    """The training and decoding behind one `CandidateSet`, which all these points of a grid score."""

    def __init__(self, points: Sequence[RunConfig], plan: Plan) -> None:
        self.points, self.plan = points, plan
        self.config = config = points[0]
        self.split = config.data.split(config.scenario_models[0].codec, config.length.tokens)
        prompts = prompts_of(max(points, key=lambda point: point.scorer.min_references), self.split)
        later, self.fingerprint = drifted(config), self.split.provenance()["fingerprint"]
        if later is not config:
            prompts["test"], fingerprint = drifted_prompts(later, self.split)
            self.fingerprint = digest([self.fingerprint, fingerprint])
        self.models: dict[str, Deferred[Model]] = {}
        self.decoded: dict[str, list[Deferred[Generation]]] = {part: [] for part in prompts}
        for base, role in product(alike(config.scenario_models, plan.workspace), config.scenario.variants or (None,)):
            name = f"{base.name}-{SUFFIX[role]}" if role else base.name
            self.models[name] = model = self._variant(config, base, role, name)
            for part, examples in prompts.items():
                own = later if part == "test" else config
                writer = model if own is config else self._variant(own, base, role, name)
                stage = plan.decoding(own, f"{name}, {part}", examples, own.watermark, base, writer, record=True)
                self.decoded[part].append(stage)
        texts = len(self.models) ** 2 * sum(len(examples) for part, examples in prompts.items() if part != "reference")
        keys = [stage.key for stages in self.decoded.values() for stage in stages]
        shown = config.general.confidence_digits, config.general.confidence_noise
        for point in (point for point in points if point.scorer.runs_models):
            scores = Deferred([keys, point.scorer.identity(), shown], partial(self._score, point))
            need = partial(scoring_need, point, config.scenario_models[0], prompts["test"])
            plan.add(point.scorer.kind, f"scenario {config.scenario.name}", texts, scores, need=need)

    def gather(self) -> CandidateSet:
        """Train and decode whatever the store lacks; each model all at once, so that it is loaded once."""
        models, general = [model.get() for model in self.models.values()], self.config.general
        parts: dict[str, list[Trajectories]] = {part: [] for part in self.decoded}
        for (index, name), part in product(enumerate(self.models), parts):
            trajectories = Trajectories.of(self.decoded[part][index].get(), f"{name}, {part}")
            noisy = trajectories.noisy(general.confidence_noise, general.seed)
            parts[part].append(noisy.rounded(general.confidence_digits))
        notices: list[str | None] = []
        for name, tested in zip(self.models, self.decoded["test"], strict=True):
            found = announced(name, findings(tested.get()))
            notices.append(f"{name}: {found}" if found else None)
        return CandidateSet(list(self.models), models, parts, self.fingerprint, notices)

    def _variant(self, config: RunConfig, base: Model, role: Role | None, name: str) -> Deferred[Model]:
        if role is None:
            return Deferred(None, lambda: base)
        seed, early = seed_of(role, config.recipe), role == "checkpoint"
        tuned = self.plan.training(config, base, self.split.take("finetune"), seed, early)
        bits = config.scenario.bits if role == "quantised" else None
        return Deferred([tuned.key, role, bits], lambda: config.scenario.in_role(tuned.get(), role, name))

    def _score(self, point: RunConfig) -> CandidateScores:
        return self.gather().score(point.scorer, point.feature, self.plan.workspace)


def prompts_of(config: RunConfig, split: Split) -> dict[str, Sequence[Example]]:
    """Each part's prompts under the protocol, checked against what the later stages need."""
    prompts: dict[str, Sequence[Example]] = {"reference": split.take("reference")}
    if config.scenario.variants:
        trained_on = hold_out(split.take("finetune"), config.recipe)[0]
        config.scenario.check(config.recipe, len(trained_on))
    if config.general.protocol == "disjoint":
        prompts |= {part: examples for part in ("calibration", "test") if (examples := split.take(part))}
    elif config.scenario.variants:
        if (config.data.limit or 0) > len(trained_on):
            raise TracemarkError(
                f"protocol=paper has too few prompts: the models are fine-tuned on {len(trained_on)}. Lower data.limit"
            )
        prompts["test"] = trained_on[: config.data.limit]
    else:
        raise TracemarkError("protocol=paper tests on fine-tuning prompts, and this scenario trains nothing")
    needed = max(config.scorer.min_references, 1)
    if len(prompts["reference"]) < needed:
        raise TracemarkError(f"{config.scorer.kind} needs {needed} references per model. Raise data.reference_limit")
    for model in config.scenario_models:
        template_prompts(model, [each for examples in prompts.values() for each in examples], config.length.tokens)
    return prompts
