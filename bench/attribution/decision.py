"""Names the candidate behind each trajectory, or none where no candidate fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracemark.bench.attribution.base import Fitted
from tracemark.bench.attribution.conformal import calibration_needed, conformal_p_values
from tracemark.bench.attribution.membership import FEWEST, NONE_RATE, membership_p_values
from tracemark.bench.attribution.trajectories import RESPONSE_ARRAYS, Trajectories
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log

RELIABLE_WITH_CONFIDENCE = 5  # with fewer references than these, some sets of them let noise pass
RELIABLE_WITHOUT_CONFIDENCE = 50


@dataclass(frozen=True)
class Attribution:
    """One trajectory's result, with the fields that `tracemark attribute` prints."""

    id: str | int
    """The trajectory's own id, or else its row."""
    scores: dict[str, float | None]
    """By candidate; higher is likelier. For GTA, the log-likelihood."""
    model: str | None
    """The candidate with the highest score. None where no candidate fits, for a tie, and if it is unscored."""
    p_value: float | None = None
    """How usual the trajectory is for the candidate that it fits best."""


def attributions(
    observed: Trajectories,
    fitted: Fitted,
    known: Mapping[str, Sequence[Trajectories]],
    none_rate: float,
    runs_models: bool,
) -> list[Attribution]:
    """`known` has each candidate's references, and after them any calibration trajectories."""
    scores = fitted.score(observed)
    calibration = [own[1] for own in known.values() if len(own) > 1]
    # A candidate's own weights can reject a near relative that its references cannot.
    by_score = runs_models and min(map(len, calibration), default=0) >= calibration_needed(none_rate / 2)
    rate = none_rate / 2 if by_score else none_rate
    p_values = np.max([membership_p_values(observed, own, rate) for own in known.values()], axis=0)
    if by_score:
        own_scores = [fitted.score(each)[:, column] for column, each in enumerate(calibration)]
        p_values = np.minimum(2 * np.fmin(p_values, conformal_p_values(scores, own_scores)), 1)
    return [_result(*each, list(known), none_rate) for each in zip(observed.ids, scores, p_values, strict=True)]


def check_references(own: Sequence[Trajectories], observed: Trajectories, none_rate: float) -> None:
    """One candidate's references, and any calibration trajectories, must allow the answer "none of these"."""
    source, count = own[0].source, sum(map(len, own))
    if count < FEWEST:
        raise TracemarkError(
            f"{source}: too few references ({count}) to tell this model from an unknown one. Give at least {FEWEST}"
        )
    if none_rate < NONE_RATE and count < (needed := calibration_needed(none_rate)):
        raise TracemarkError(
            f"{source}: {count} trajectories are too few to set a threshold for a rate of {none_rate:g}. "
            f"Give at least {needed}, or raise that rate"
        )
    shared = observed.held.intersection(RESPONSE_ARRAYS, *(each.held for each in own))
    if not shared:
        raise no_shared_array([observed, *own])
    enough = RELIABLE_WITH_CONFIDENCE if "confidence" in shared else RELIABLE_WITHOUT_CONFIDENCE
    if count < enough:
        log.warning(
            "%s: with these arrays, %d references may not tell this model from noise. Give %d or more",
            source,
            count,
            enough,
        )
    if len(own) > 1 and _confidence_hashes(own[0]) & _confidence_hashes(own[1]):
        raise TracemarkError(
            f"{own[1].source} shares trajectories with {source}. "
            "Give separate trajectories for reference and for calibration"
        )


def no_shared_array(sets: Sequence[Trajectories]) -> TracemarkError:
    holdings = "; ".join(f"{each.source} has {', '.join(sorted(each.held))}" for each in sets)
    return TracemarkError(
        f"the sets of trajectories have no array of the answers in common ({holdings}). Save the same arrays in each"
    )


def _confidence_hashes(trajectories: Trajectories) -> set[int]:
    return set() if trajectories.confidence is None else {hash(row.tobytes()) for row in trajectories.confidence}


def _result(name: Any, row: np.ndarray, p_value: float, names: list[str], none_rate: float) -> Attribution:
    best = np.flatnonzero(np.isclose(row, row.max(), rtol=1e-12, atol=0))
    scores = {each: None if np.isnan(value) else float(value) for each, value in zip(names, row, strict=True)}
    fits = p_value > none_rate and not np.isclose(p_value, none_rate, atol=0)
    model = names[best[0]] if len(best) == 1 and fits else None
    return Attribution(name, scores, model, float(p_value))
