"""One attribution contest: its candidates, their trajectories, and the scores of a method on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from bench.attribution.base import Candidate, Scorer, margins
from bench.attribution.features import Feature
from bench.attribution.trajectories import Trajectories
from bench.data.base import Example, Split
from bench.decoding.generate import generate, template_prompts
from bench.errors import TracemarkError
from bench.models.base import Model
from bench.workspace import Workspace
from evaluators.metrics import Scores
from evaluators.plan import Planned, decoding_stage, training_stage
from evaluators.setup import Setup
from trainers.finetune import Listener, hold_out, silent
from trainers.scenarios import SUFFIX, Role, alike, seed_of, tuned_variant


@dataclass(frozen=True)
class Contest:
    names: list[str]
    models: list[Model]
    parts: dict[str, list[Trajectories]]
    """`reference`, `test` and perhaps `calibration`, each with one set per candidate."""
    data: object = None
    """The prompts' fingerprint."""

    @classmethod
    def hold(cls, setup: Setup, workspace: Workspace, split: Split, listener: Listener = silent) -> "Contest":
        """Train and decode whatever the store lacks."""
        prompts = prompts_of(setup, split)
        tuning = split.take("finetune") if setup.scenario.variants else []
        models = setup.scenario.candidates(workspace, setup.scenario_models, tuning, setup.recipe, listener)
        how = setup.length, setup.decoding, setup.general.seed, setup.watermark
        parts: dict[str, list[Trajectories]] = {part: [] for part in prompts}
        for model in models:
            for part, examples in prompts.items():
                name = f"{model.name}, {part}"
                generation = generate(workspace, model, examples, *how, record=True, label=name)
                parts[part].append(Trajectories.of(generation, name).rounded(setup.general.confidence_digits))
        return cls([model.name for model in models], models, parts, split.provenance()["fingerprint"])

    def against_itself(self) -> "Contest":
        """The first candidate's even prompts against its odd ones, which were batched differently."""
        parts = {part: [sets[0][0::2], sets[0][1::2]] for part, sets in self.parts.items() if len(sets[0]) > 1}
        return Contest([f"{self.names[0]}/{half}" for half in ("even", "odd")], self.models[:1] * 2, parts, self.data)

    def score(self, scorer: Scorer, feature: Feature, workspace: Workspace, without: int | None = None) -> "Verdicts":
        """Fit on the references, and score the other parts. `without` leaves a candidate out of the fit."""
        everyone = zip(self.names, self.parts["reference"], self.models, strict=True)
        fitted = scorer.fit([Candidate(*each) for k, each in enumerate(everyone) if k != without], feature, workspace)
        observed = {part: sets for part, sets in self.parts.items() if part != "reference"}
        scores = {part: [fitted.score(each) for each in sets] for part, sets in observed.items()}
        ids = {part: [each.ids for each in sets] for part, sets in observed.items()}
        return Verdicts(self.names, ids, scores, fitted.note)


@dataclass(frozen=True)
class Verdicts:
    names: list[str]
    ids: dict[str, list[list[str | int]]]
    scores: dict[str, list[np.ndarray]]
    """Per part and true source, [N, K]."""
    note: str | None

    def binary(self, part: str) -> Scores | None:
        """With two candidates, the first is the positive class and the score is its lead.

        With more, every (response, candidate) pair is a case, positive where the candidate wrote it.
        """
        if part not in self.scores:
            return None
        ids = self.prompts(part)
        truth, leads = self.sources(part), margins(np.concatenate(self.scores[part]))
        columns = range(1 if len(self.names) == 2 else len(self.names))
        return Scores(ids * len(columns), np.concatenate([truth == k for k in columns]), leads[:, columns].T.ravel())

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


def contest_stages(arms: Sequence[Setup], workspace: Workspace) -> Iterator[Planned]:
    """The stages of the contest that these arms share."""
    setup, scenario = arms[0], arms[0].scenario
    split = setup.data.split(setup.scenario_models[0].codec, setup.length.tokens)
    prompts, tuning = prompts_of(setup, split), split.take("finetune") if scenario.variants else []
    how, keys = (setup.length, setup.decoding, setup.general.seed, setup.watermark), []

    def decode(model: Model, role: Role | None, examples: Sequence[Example]) -> object:
        return generate(workspace, variant(model, role), examples, *how, record=True)

    def score(arm: Setup) -> object:
        return Contest.hold(arm, workspace, split).score(arm.scorer, arm.feature, workspace)

    @cache
    def variant(model: Model, role: Role | None) -> Model:
        return tuned_variant(workspace, model, role, tuning, setup.recipe) if role else model

    for model in alike(setup.scenario_models, workspace):
        for role in scenario.variants or (None,):
            tuned, name = None, f"{model.name}-{SUFFIX[role]}" if role else model.name
            if role:
                stage = training_stage(setup, model, tuning, seed_of(role, setup.recipe), partial(variant, model, role))
                tuned = [stage.key, role]
                yield stage
            for part, examples in prompts.items():
                label, attempt = f"{name}, {part}", partial(decode, model, role, examples)
                stage = decoding_stage(setup, label, examples, setup.watermark, attempt, model, tuned, record=True)
                keys.append(stage.key)
                yield stage
    for arm in (arm for arm in arms if arm.scorer.runs_models):
        texts = scenario.size**2 * sum(len(examples) for part, examples in prompts.items() if part != "reference")
        attempt = partial(score, arm)
        yield Planned(arm.scorer.kind, f"scenario {scenario.name}", [keys, arm.scorer.identity()], texts, attempt)


def prompts_of(setup: Setup, split: Split) -> dict[str, Sequence[Example]]:
    """Each part's prompts under the protocol, checked against what the later stages need."""
    prompts: dict[str, Sequence[Example]] = {"reference": split.take("reference")}
    if setup.scenario.variants:
        trained_on = hold_out(split.take("finetune"), setup.recipe)[0]
        setup.scenario.check(setup.recipe, len(trained_on))
    if setup.general.protocol == "disjoint":
        prompts |= {part: examples for part in ("calibration", "test") if (examples := split.take(part))}
    elif setup.scenario.variants:
        if (setup.data.limit or 0) > len(trained_on):
            raise TracemarkError(
                f"protocol=paper has too few prompts: the models are fine-tuned on {len(trained_on)}. Lower data.limit"
            )
        prompts["test"] = trained_on[: setup.data.limit]
    else:
        raise TracemarkError("protocol=paper tests on fine-tuning prompts, and this scenario trains nothing")
    if len(prompts["reference"]) < (needed := max(setup.scorer.min_references, 1)):
        raise TracemarkError(f"{setup.scorer.kind} needs {needed} references per model. Raise data.reference_limit")
    for model in setup.scenario_models:
        template_prompts(model, [each for examples in prompts.values() for each in examples], setup.length.tokens)
    return prompts
