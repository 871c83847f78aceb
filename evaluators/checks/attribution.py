"""Checks of a feature and a scorer, on two small models' trajectories."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy import stats

from tracemark.bench.attribution.base import Candidate, Fitted, margins
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.data.builtin import word_problems
from tracemark.bench.decoding.settings import Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import generate
from tracemark.bench.models.base import Model
from tracemark.bench.models.tiny import Tiny, TinyBlock
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.checks.base import UNSEEDED, Check
from tracemark.evaluators.config.run_config import RunConfig

REFERENCES, TESTS = 24, 40
FALSE_FAILURE = 1e-5


class AttributionChecks:
    def __init__(self, config: RunConfig, workspace: Workspace) -> None:
        self.config, self.workspace = config, workspace
        self.block = 4 if config.decoding.blockwise else None
        small: Callable[..., Model] = partial(TinyBlock, block=self.block) if self.block else Tiny
        self.models = [small(name=f"model {layers}", layers=layers) for layers in (2, 3)]

    def all(self) -> dict[str, Check]:
        return {
            "determinism": self.determinism,
            "batch invariance": self.batch_invariance,
            "prefers the true source": self.direction,
            "null calibration": self.calibration,
            "short input": self.short_input,
        }

    def decode(self, model: Model, first: int, count: int, tokens: int = 8) -> Trajectories:
        examples = word_problems()[first : first + count]
        length = Length(tokens=tokens, block=self.block)
        generation = generate(self.workspace, model, examples, length, self.config.decoding, record=True)
        return Trajectories.of(generation, model.name)

    def fit(self, tokens: int = 8) -> Fitted:
        candidates = [Candidate(m.name, self.decode(m, 0, REFERENCES, tokens), m) for m in self.models]
        return self.config.scorer.fit(candidates, self.config.feature, self.workspace)

    @cached_property
    def fitted(self) -> Fitted:
        return self.fit()

    @cached_property
    def observed(self) -> list[Trajectories]:
        return [self.decode(model, REFERENCES, TESTS) for model in self.models]

    def determinism(self) -> str | None:
        first, second = (each.score(self.observed[0]) for each in (self.fitted, self.fit()))
        if first.shape != (TESTS, 2):
            return f"Scores have shape {first.shape}. Return a row per trajectory and a column per candidate"
        return None if np.array_equal(first, second, equal_nan=True) else f"Two fits score differently. {UNSEEDED}"

    def batch_invariance(self) -> str | None:
        together = self.fitted.score(self.observed[0])[:4]
        alone = np.concatenate([self.fitted.score(self.observed[0][row : row + 1]) for row in range(4)])
        if not np.allclose(alone, together, rtol=1e-3, atol=1e-5, equal_nan=True):
            return "A trajectory's score depends on the others scored with it. Take all statistics from the references"
        return None

    def direction(self) -> str | None:
        own, other = (margins(self.fitted.score(each))[:, 0] for each in self.observed)
        if stats.mannwhitneyu(own, other, alternative="less").pvalue < 0.001:
            return "It favours the wrong model. A higher score must mean likelier: negate a distance"
        return None

    def calibration(self) -> str | None:
        """One model under two names must not be told from itself."""
        model, size = self.models[0], REFERENCES + TESTS
        halves = [replace(self.decode(model, half * size, size), source=f"half {half}") for half in (0, 1)]
        candidates = [Candidate(half.source, half[:REFERENCES], model) for half in halves]
        fitted = self.config.scorer.fit(candidates, self.config.feature, self.workspace)
        by_half = [margins(fitted.score(half[REFERENCES:]))[:, 0] for half in halves]
        if stats.mannwhitneyu(*by_half).pvalue < FALSE_FAILURE:
            return (
                "It tells two sets of one model's trajectories apart, so the label leaks. "
                "Read the arrays only, never `source` or `id`"
            )
        return None

    def short_input(self) -> str | None:
        for tokens in (1, 2):
            try:
                scores = self.fit(tokens).score(self.decode(self.models[0], REFERENCES, 1, tokens))
            except TracemarkError:  # a clear refusal is an answer
                continue
            if scores.shape != (1, 2) or np.isinf(scores).any():
                return f"With {tokens}-token answers it must give finite scores or NaN, or raise TracemarkError"
        return None
