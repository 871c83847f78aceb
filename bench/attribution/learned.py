"""Classifiers fitted and tuned on reference data alone. Scores are log-probabilities."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import log_softmax

from tracemark.bench.attribution.base import Candidate, Fitted, Scorer, answer_cells, by_chunks
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.words import spaced_out

FOLDS = 3
FEWEST_TO_TUNE = 2 * FOLDS


class Classifier(Scorer):
    """A scorer that is tuned by cross-validation, and so needs enough references for its folds."""

    @property
    def min_references(self) -> int:
        return FEWEST_TO_TUNE


def tune(estimator: Any, grid: dict[str, Sequence[Any]], points: Any, candidates: Sequence[Candidate]) -> Callable:
    """Pick settings by cross-validated log loss, then refit. Returns points → [N, K] scores.

    A prompt's responses share a fold; otherwise its twin from the rival model would mislead.
    """
    from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

    labels = np.repeat(np.arange(len(candidates)), [len(candidate.references) for candidate in candidates])
    prompts = [str(name) for candidate in candidates for name in candidate.references.ids]
    if any(len(set(candidate.references.ids)) < FOLDS for candidate in candidates):  # too few prompts to part
        prompts = [str(row) for candidate in candidates for row in range(len(candidate.references))]
    folds = list(StratifiedGroupKFold(FOLDS).split(labels, labels, prompts))
    best = GridSearchCV(estimator, grid, scoring="neg_log_loss", cv=folds, error_score="raise").fit(points, labels)

    def score(new: Any) -> np.ndarray:
        logits = best.decision_function(new).astype(np.float64)
        if logits.ndim == 1:  # two candidates
            logits = np.stack([np.zeros_like(logits), logits], axis=1)
        return log_softmax(logits, axis=1)

    return score


def _references(candidates: Sequence[Candidate], feature: Feature) -> np.ndarray:
    return np.concatenate([feature.flat(candidate.references) for candidate in candidates])


def logistic_regression() -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=2000, class_weight="balanced")


class Logistic(Classifier):
    """Logistic regression on the feature, tuned by cross-validation on the references."""

    kind = "logistic"
    inverse_penalties: tuple[PositiveFloat, ...] = (0.001, 0.01, 0.1, 1.0, 10.0)
    """The inverse regularisation strengths among which cross-validation on the references chooses."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler

        pipeline = Pipeline([("scale", StandardScaler()), ("fit", logistic_regression())])
        points = _references(candidates, feature)
        return Fitted(by_chunks(feature, tune(pipeline, {"fit__C": self.inverse_penalties}, points, candidates)))


class Kernel(Classifier):
    """Logistic regression under a Laplacian kernel. Prompts fall into kinds, and models differ by kind."""

    kind = "kernel"
    inverse_penalties: tuple[PositiveFloat, ...] = (1.0, 10.0, 100.0, 1000.0)
    """The inverse regularisation strengths among which cross-validation on the references chooses."""
    landmarks: PositiveInt = 2000
    """With more references than this, a sample of them spans the kernel, so that the cost stays linear."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.kernel_approximation import Nystroem
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        points = _references(candidates, feature).astype(np.float64)
        spanned = Nystroem("laplacian", n_components=min(self.landmarks, len(points)), random_state=0)
        embedding = make_pipeline(StandardScaler(), spanned)
        score = tune(logistic_regression(), {"C": self.inverse_penalties}, embedding.fit_transform(points), candidates)
        return Fitted(by_chunks(feature, lambda new: score(embedding.transform(new.astype(np.float64)))))


class Boosted(Classifier):
    """Boosted trees on the feature, tuned by cross-validation on the references."""

    kind = "boosted"
    depths: tuple[PositiveInt, ...] = (1, 3)
    """The tree depths among which cross-validation chooses."""
    rounds: PositiveInt = 300
    """The rounds of boosting."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.ensemble import HistGradientBoostingClassifier

        sizes = {len(candidate.references) for candidate in candidates}
        trees = HistGradientBoostingClassifier(
            max_iter=self.rounds,
            max_bins=32,
            max_features=0.1,
            min_samples_leaf=min(10, min(sizes) // FOLDS),
            l2_regularization=1.0,
            early_stopping=False,
            class_weight="balanced" if len(sizes) > 1 else None,  # weights make binning slow
            random_state=0,
        )
        points = _references(candidates, feature)
        return Fitted(by_chunks(feature, tune(trees, {"max_depth": self.depths}, points, candidates)))


class BagOfTokens(Classifier):
    """The text-only baseline: logistic regression on the answer's token counts, with no trajectory.

    Ids mean nothing across tokenizers, so texts whose tokenizers differ are counted by word. So are texts whose end
    tokens are not recorded, since their ids may hold padding.
    """

    kind = "bag_of_tokens"
    access = "text"
    inverse_penalties: tuple[PositiveFloat, ...] = (0.01, 0.1, 1.0, 10.0, 100.0)
    """The inverse regularisation strengths among which cross-validation on the references chooses."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.feature_extraction.text import CountVectorizer

        references = [candidate.references for candidate in candidates]
        ends_unknown = any(each.in_answer() is None for each in references)
        tokenizers_differ = len({each.settings.get("tokenizer") for each in references}) > 1
        by_word = (ends_unknown or tokenizers_differ) and all(each.text is not None for each in references)

        def tokens(trajectories: Trajectories) -> list[list[str]]:
            if by_word:  # the empty string keeps the vocabulary from being empty
                texts = map(spaced_out, trajectories.need("text", self.kind).tolist())
                return [["", *re.findall(r"\w+|[^\w ]", text)] for text in texts]
            ids = trajectories.need("token_ids", self.kind).astype(int).astype(str)
            cells = answer_cells(trajectories, candidates, self.kind)
            return [row[kept].tolist() or [""] for row, kept in zip(ids, cells, strict=True)]

        counter = CountVectorizer(analyzer=list)
        points = counter.fit_transform([bag for each in references for bag in tokens(each)])
        score = tune(logistic_regression(), {"C": self.inverse_penalties}, points.log1p(), candidates)
        return Fitted(lambda observed: score(counter.transform(tokens(observed)).log1p()))
