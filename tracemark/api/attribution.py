"""`attribute`."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tracemark.api.arguments import File, fraction, option, workspace
from tracemark.api.attribution_method import best_method, no_shared_array, refuse_unread
from tracemark.bench.attribution.base import Candidate, Fitted, Scorer
from tracemark.bench.attribution.conformal import calibration_needed, conformal_p_values
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.membership import FEWEST, NONE_RATE, membership_p_values
from tracemark.bench.attribution.trajectories import (
    ARRAYS,
    RESPONSE_ARRAYS,
    Trajectories,
    checked,
    load_trajectories,
    require_alike,
    with_common_steps,
)
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.progress import log, own_notices
from tracemark.bench.plugins.loading import is_foreign
from tracemark.evaluators.config.compose import flatten, keys_of
from tracemark.evaluators.config.run_config import RunConfig

if TYPE_CHECKING:
    import torch

    from tracemark.bench.models.base import Model

RELIABLE_WITH_CONFIDENCE = 5  # with fewer references than these, some sets of them let noise pass
RELIABLE_WITHOUT_CONFIDENCE = 50
Given = Trajectories | File | Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class Attribution:
    """One trajectory's result, with the fields that `tracemark attribute` prints."""

    id: str | int
    scores: dict[str, float | None]
    """By candidate; higher is likelier. For GTA, the log-likelihood."""
    model: str | None
    """The candidate with the highest score. None where no candidate fits, for a tie, and if it is unscored."""
    p_value: float | None = None
    """How usual the trajectory is for the candidate that it fits best."""


@own_notices()
def attribute(
    trajectories: Given,
    references: Mapping[str, Given],
    *overrides: str,
    attribution: str | Scorer | None = None,
    feature: str | Feature | None = None,
    calibration: Mapping[str, Given] | None = None,
    none_rate: float | None = None,
    weights: "Mapping[str, Model | File] | None" = None,
    store: File | None = None,
    **settings: Any,
) -> list[Attribution]:
    """Name the model behind each trajectory, or none, by the best method for the arrays given.

        attribute(answers, {"a": "a.npz", "b": "b.npz"}, "effects.alpha=5", attribution="gta", feature="ddm")

    Args:
        trajectories: `Trajectories`; answers generated with `trajectories=True`; an .npz file; a mapping with the
            file's arrays; or the pair (confidence, commit_step).
        references: Each candidate's own trajectories, in any of those forms; three or more.
        *overrides: As the command's.
        attribution: The scorer: an option of `attribution=`, or a `Scorer`.
        feature: An option of `feature=`, or a `Feature`.
        calibration: More of each candidate's trajectories. They sharpen the answer "none of these".
        none_rate: The nominal share of a candidate's own trajectories that is rejected; by default 0.01.
        weights: Each candidate's model or checkpoint, for `replay` and `likelihood`, which then are the default.
        store: A stage store's folder, for those two. Without it nothing is written.
        **settings: Other keys, such as `confidence_digits=2` or `effects={"alpha": 5}`.
    """
    if not isinstance(references, Mapping) or len(references) < 2:
        raise TracemarkError("attribution needs two candidates or more, each with a name and its references")
    names = list(references)
    for what, given in (("weights", weights), ("calibration", calibration)):
        if given and (not isinstance(given, Mapping) or set(given) != set(names)):
            raise TracemarkError(f"{what} must name each reference once: {', '.join(map(str, names))}")
    none_rate = fraction("none_rate", NONE_RATE if none_rate is None else none_rate)
    groups = ("attribution", attribution, Scorer), ("feature", feature, Feature)
    objects = [group for group, given, kind in groups if isinstance(given, kind)]
    chosen = [option(group, name) for group, name, _ in groups if name is not None and group not in objects]
    keys = [*keys_of([*chosen, *overrides]), *flatten(settings)]

    observed = _trajectories(trajectories, "trajectories")
    known = [_trajectories(references[name], f"{name}'s references") for name in names]
    further = [_trajectories(calibration[name], f"{name}'s calibration") for name in names] if calibration else []

    default = best_method(observed, known, [*keys, *objects], bool(weights))
    config = RunConfig.typed(["experiment=attribution", *default, *chosen, *overrides]).updated("", settings)
    scorer = attribution if isinstance(attribution, Scorer) else config.scorer
    features = feature if isinstance(feature, Feature) else config.feature
    refuse_unread(keys, config, scorer, objects)
    if weights and not scorer.runs_models and not is_foreign(type(scorer)):
        raise TracemarkError(f"attribution={scorer.kind} runs no model. Leave out the weights, or choose replay")

    observed, *sets = _prepared([observed, *known, *further], known, config)
    known, further = sets[: len(names)], sets[len(names) :]
    own = [sets[index :: len(names)] for index in range(len(names))]  # a candidate's references and calibration
    for each in own:
        _check_own(each, observed, none_rate)

    models = {name: _model(config, each) for name, each in (weights or {}).items()}
    place = workspace(store, _device(models.values(), config, keys), config.general.batch_size) if weights else None
    candidates = [Candidate(name, each, models.get(name)) for name, each in zip(names, known, strict=True)]
    fitted = scorer.fit(candidates, features, place)
    scorer.require_arrays(observed, features)
    if fitted.note:
        log.warning("Note: %s", fitted.note)
    scores = fitted.score(observed)
    if default:
        log.info("Scored by %s", " ".join(default))

    # A candidate's own weights can reject a near relative that its references cannot.
    by_score = scorer.runs_models and bool(further) and min(map(len, further)) >= calibration_needed(none_rate / 2)
    rate = none_rate / 2 if by_score else none_rate
    p_values = np.max([membership_p_values(observed, each, rate) for each in own], axis=0)
    if by_score:
        p_values = np.minimum(2 * np.fmin(p_values, _score_p_values(fitted, scores, further)), 1)
    return [_result(*each, names, none_rate) for each in zip(observed.ids, scores, p_values, strict=True)]


def _prepared(
    sets: Sequence[Trajectories], references: Sequence[Trajectories], config: RunConfig
) -> list[Trajectories]:
    """The sets as a scorer reads them, once they are known to be comparable."""
    sets = with_common_steps(sets, references)
    require_alike([*sets[1:], sets[0]])
    if sets[0].text is None:  # or a scorer of text might be fitted to words, and then be given token ids
        sets = [each if each.token_ids is None else replace(each, text=None) for each in sets]
    return [_with_ends(each, config).rounded(config.general.confidence_digits) for each in sets]


def _score_p_values(fitted: Fitted, scores: np.ndarray, calibration: Sequence[Trajectories]) -> np.ndarray:
    own = [fitted.score(each)[:, column] for column, each in enumerate(calibration)]
    return conformal_p_values(scores, own)


def _trajectories(given: Any, source: str) -> Trajectories:
    if isinstance(given, str | os.PathLike):
        return load_trajectories(os.fspath(given))
    if hasattr(given, "trajectories") and (given := given.trajectories) is None:
        raise TracemarkError(f"{source}: these answers have no trajectories. Generate them with trajectories=True")
    settings = {}
    if isinstance(given, Trajectories):
        given, settings = {name: getattr(given, name) for name in ARRAYS}, given.settings
    elif isinstance(given, tuple | list) and len(given) == 2:
        given = dict(zip(("confidence", "commit_step"), given, strict=True))
    if not isinstance(given, Mapping):
        raise TracemarkError(f"{source}: expected trajectories, their file or their arrays, not {type(given).__name__}")
    try:
        arrays = {name: np.asarray(given[name]) for name in ARRAYS if given.get(name) is not None}
    except (ValueError, TypeError, RuntimeError) as error:
        raise TracemarkError(f"{source} holds something that is not an array: {first_line(error)}") from error
    return checked(arrays, settings, source, ", ".join(map(str, given)) or "nothing")


def _with_ends(trajectories: Trajectories, config: RunConfig) -> Trajectories:
    """A file that records no end tokens takes those of the model that the user names, if the tokenizer is its own."""
    if "end_ids" in trajectories.settings or trajectories.token_ids is None or "model" not in keys_of(config.overrides):
        return trajectories
    codec = config.model.codec
    if trajectories.settings.get("tokenizer", codec.fingerprint) != codec.fingerprint:
        return trajectories
    return replace(trajectories, settings=trajectories.settings | {"end_ids": list(codec.end_ids)})


def _model(config: RunConfig, given: "Model | File") -> "Model":
    from tracemark.bench.models.base import Model

    if not isinstance(given, Model | str | os.PathLike):
        raise TracemarkError(f"weights must be models from tracemark.load_model or folders, not {type(given).__name__}")
    return given if isinstance(given, Model) else config.model_at(os.fspath(given))


def _device(models: "Iterable[Model]", config: RunConfig, keys: Collection[str]) -> "torch.device":
    """A loaded model runs where it lies, and its results are stored under that kind of device."""
    from tracemark.api.models import LoadedModel

    devices = [config.device] if "device" in keys else []
    devices += [each.device for each in models if isinstance(each, LoadedModel)]
    if len(kinds := sorted({each.type for each in devices})) > 1:
        raise TracemarkError(
            f"the candidates would run on {' and '.join(kinds)}, whose rounding differs. Load them on one device"
        )
    return devices[0] if devices else config.device


def _check_own(own: Sequence[Trajectories], observed: Trajectories, none_rate: float) -> None:
    """One candidate's references, and any calibration trajectories, must allow the answer "none of these"."""
    source, count = own[0].source, sum(map(len, own))
    if count < FEWEST:
        raise TracemarkError(
            f"{source}: too few references ({count}) to tell this model from an unknown one. Give at least {FEWEST}"
        )
    if none_rate < NONE_RATE and count < (needed := calibration_needed(none_rate)):
        raise TracemarkError(
            f"{source}: {count} trajectories cannot resolve a rate of {none_rate:g}. "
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
        raise TracemarkError(f"{own[1].source} shares trajectories with {source}. Keep them apart")


def _confidence_hashes(trajectories: Trajectories) -> set[int]:
    return set() if trajectories.confidence is None else {hash(row.tobytes()) for row in trajectories.confidence}


def _result(name: Any, row: np.ndarray, p_value: float, names: list[str], none_rate: float) -> Attribution:
    best = np.flatnonzero(np.isclose(row, row.max(), rtol=1e-12, atol=0))
    scores = {each: None if np.isnan(value) else float(value) for each, value in zip(names, row, strict=True)}
    fits = p_value > none_rate and not np.isclose(p_value, none_rate, atol=0)
    model = names[best[0]] if len(best) == 1 and fits else None
    return Attribution(name, scores, model, float(p_value))
