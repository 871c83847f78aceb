"""The interface of a scorer."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from tracemark.bench.attribution.features import ARRAYS_BY_ACCESS, Feature
from tracemark.bench.attribution.trajectories import Trajectories, require_alike
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.settings import Method

if TYPE_CHECKING:
    from tracemark.bench.models.base import Model
    from tracemark.bench.workspace import Workspace


@dataclass(frozen=True)
class Candidate:
    """A model that may have written a response: its reference trajectories, and perhaps its weights."""

    name: str
    """Its name in the results."""
    references: Trajectories
    """Trajectories that are known to be its own."""
    model: "Model | None" = None
    """Its weights, for a scorer that runs the candidates."""


@dataclass(frozen=True)
class Fitted:
    """What a scorer has learnt from the candidates."""

    score: Callable[[Trajectories], np.ndarray]
    """[N, K] with a column per candidate; higher is likelier, and NaN is unscored."""
    note: str | None = None
    """What a reader must know about these scores."""


class Scorer(Method):
    """Says how well each candidate explains a trajectory. Its annotated fields are its settings."""

    access: ClassVar[str | None] = None
    """What it sees: history, confidence, replay or text. None means whatever its feature sees."""
    runs_models: ClassVar[bool] = False
    """It needs the candidates' weights rather than their references."""

    @abstractmethod
    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: "Workspace | None") -> Fitted:
        """From the candidates' references, which `fit` has checked."""

    @property
    def min_references(self) -> int:
        return 0 if self.runs_models else 2

    def check(self, feature: Feature) -> None:
        """Refuse a feature that this scorer cannot use."""

    def check_sources(self, models: Sequence["Model"], drafts: bool = False) -> None:
        """Refuse candidates that this scorer cannot run, or trajectories that are `drafts` if it cannot read those."""

    def arrays_read(self, feature: Feature) -> tuple[str, ...]:
        """The arrays without which it cannot score a trajectory."""
        return feature.arrays_read() if self.access is None else ARRAYS_BY_ACCESS.get(self.access, ())

    def require_arrays(self, trajectories: Trajectories, feature: Feature) -> None:
        purpose = f"attribution={self.kind}" + (f" on feature={feature.kind}" if self.access is None else "")
        for name in self.arrays_read(feature):
            trajectories.need(name, purpose)

    def fit(self, candidates: Sequence[Candidate], feature: Feature, workspace: "Workspace | None" = None) -> Fitted:
        """Check the candidates, then `learn`."""
        self.check(feature)
        self.check_sources([candidate.model for candidate in candidates if candidate.model])
        require_alike([candidate.references for candidate in candidates])
        for candidate in candidates:
            if not self.runs_models:
                self.require_arrays(candidate.references, feature)
            if len(candidate.references) < self.min_references:
                raise TracemarkError(
                    f"{candidate.references.source}: too few references ({len(candidate.references)}); "
                    f"{self.kind} needs at least {self.min_references} for each model"
                )
            if self.runs_models and candidate.model is None:
                raise TracemarkError(
                    f"{self.kind} runs each model. Give --weights {candidate.name}=FOLDER, or in Python weights="
                )
        return self.learn(candidates, feature, workspace)


def answer_cells(trajectories: Trajectories, candidates: Sequence[Candidate], scorer: str) -> np.ndarray:
    """[N, L], true where a scorer of the answer may read: what follows its end token is padding.

    A set that names no end tokens takes those of references with its tokenizer.
    """
    own = trajectories.settings
    alike = [each.references.settings for each in candidates]
    known = [each for each in (own, *alike) if "end_ids" in each and each.get("tokenizer") == own.get("tokenizer")]
    if known and (cells := replace(trajectories, settings=known[0]).in_answer()) is not None:
        return cells
    notice(
        f"{trajectories.source} does not say where its answers end, so {scorer} reads any padding too. "
        "Name its tokenizer with model=, or give it token_ids, and end_ids among its settings"
    )
    return np.ones((len(trajectories), trajectories.shape[1]), bool)


def by_chunks(feature: Feature, score: Callable[[np.ndarray], np.ndarray]) -> Callable[[Trajectories], np.ndarray]:
    """Lift a function of [n, D] features to whole sets, in flat memory."""
    return lambda trajectories: np.concatenate([score(feature.flat(chunk)) for chunk in trajectories.chunks()])


def moments(feature: Feature, trajectories: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean and its variance over N, in float64."""
    origin = feature.extract(trajectories[:1])[0].astype(np.float64)  # makes a constant cell's variance exactly 0
    total, squares = np.zeros_like(origin), np.zeros_like(origin)
    for chunk in trajectories.chunks():
        shifted = feature.extract(chunk) - origin
        total += shifted.sum(0)
        squares += np.einsum("n...,n...->...", shifted, shifted)
    mean = total / len(trajectories)
    return origin + mean, np.maximum(squares / len(trajectories) - mean**2, 0)


def margins(scores: np.ndarray) -> np.ndarray:
    """Each candidate's margin over its best rival; with two, that is ℓ_A − ℓ_B and its negative."""
    rivals = [np.delete(scores, column, axis=1).max(1) for column in range(scores.shape[1])]
    return scores - np.stack(rivals, axis=1)
