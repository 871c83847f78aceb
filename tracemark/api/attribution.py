"""`attribute`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.attribution.base import Candidate, Scorer
from bench.attribution.conformal import calibration_needed, conformal_p_values
from bench.attribution.features import Feature
from bench.attribution.trajectories import ARRAYS, Trajectories, checked, load_trajectories, require_alike
from bench.errors import TracemarkError, first_line
from bench.plugins import is_foreign
from bench.progress import log, notice, own_notices
from evaluators.config.compose import flatten, keys_of
from evaluators.config.run_config import RunConfig
from tracemark.api.arguments import File, fraction, notice_ignored, option, workspace

if TYPE_CHECKING:
    from bench.models.base import Model

NONE_RATE = 0.05
Given = Trajectories | File | Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class Attribution:
    """One trajectory's result, with the fields that `tracemark attribute` prints."""

    id: str | int
    scores: dict[str, float | None]
    """By candidate; higher is likelier. For GTA, the log-likelihood."""
    model: str | None
    """None for a tie, for an unscored trajectory and for "none of these"."""
    p_value: float | None = None
    """Only with `calibration`: how usual the trajectory is for the candidate that it fits best."""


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
    """Name the model behind each trajectory, by DDM and GTA unless told otherwise.

        attribute(answers, {"a": "a.npz", "b": "b.npz"}, "effects.alpha=5", attribution="distance")

    Args:
        trajectories: `Trajectories`; answers generated with `trajectories=True`; an .npz file; a mapping with the
            file's arrays; or the pair (confidence, commit_step).
        references: Each candidate's own trajectories, in any of those forms.
        *overrides: As the command's.
        attribution: The scorer: an option of `attribution=`, or a `Scorer`.
        feature: An option of `feature=`, or a `Feature`.
        calibration: More of each candidate's trajectories. They allow the answer "none of these".
        none_rate: How often a true candidate may then be rejected; by default 0.05.
        weights: Each candidate's model or checkpoint, for `replay` and `likelihood`.
        store: A stage store's folder, for those two. Without it nothing is written.
        **settings: Other keys, such as `confidence_digits=2` or `effects={"alpha": 5}`.
    """
    if not isinstance(references, Mapping) or len(references) < 2:
        raise TracemarkError("attribution needs two candidates or more, each with a name and its references")
    names = list(references)
    for what, given in (("weights", weights), ("calibration", calibration)):
        if given and (not isinstance(given, Mapping) or set(given) != set(names)):
            raise TracemarkError(f"{what} must name each reference once: {', '.join(map(str, names))}")
    if none_rate is not None and not calibration:
        raise TracemarkError("a rate for 'none of these' needs calibration trajectories for each reference")
    none_rate = fraction("none_rate", NONE_RATE if none_rate is None else none_rate)
    groups = ("attribution", attribution, Scorer), ("feature", feature, Feature)
    chosen = [option(group, name) for group, name, kind in groups if name is not None and not isinstance(name, kind)]
    config = RunConfig.typed(["experiment=attribution", *chosen, *overrides]).updated("", settings)
    scorer = attribution if isinstance(attribution, Scorer) else config.scorer
    features = feature if isinstance(feature, Feature) else config.feature
    objects = [group for group, given, kind in groups if isinstance(given, kind)]
    keys = [*keys_of([*chosen, *overrides]), *flatten(settings)]
    notice_ignored("attribute", keys, _keys_read(config, scorer, objects))
    if weights and not scorer.runs_models and not is_foreign(type(scorer)):
        notice(f"attribute ignores the weights, since attribution={scorer.kind} runs no model")

    def load(given: Given, source: str) -> Trajectories:
        return _with_ends(_trajectories(given, source), config).rounded(config.general.confidence_digits)

    observed, known = load(trajectories, "trajectories"), [load(references[n], f"{n}'s references") for n in names]
    held_out = [load(calibration[name], f"{name}'s calibration") for name in names] if calibration else []
    require_alike([*known, observed, *held_out])
    for each, reference in zip(held_out, known, strict=False):
        _check_calibration(each, reference, none_rate)

    models = {name: _model(config, each) for name, each in (weights or {}).items()}
    place = workspace(store, config.device, config.general.batch_size) if weights else None
    candidates = [Candidate(name, each, models.get(name)) for name, each in zip(names, known, strict=True)]
    fitted = scorer.fit(candidates, features, place)
    if fitted.note:
        log.warning("Note: %s", fitted.note)
    scores, p_values = fitted.score(observed), np.full(len(observed), np.nan)
    if held_out:
        p_values = conformal_p_values(scores, [fitted.score(each)[:, k] for k, each in enumerate(held_out)])
    return [_result(*each, names, none_rate) for each in zip(observed.ids, scores, p_values, strict=True)]


def _keys_read(config: RunConfig, scorer: Scorer, objects: Sequence[str]) -> set[str]:
    """The keys and groups that can change a result. A group that is given as an object has its own settings."""
    read, own = {"attribution", "confidence_digits", "experiment", "scale"}, is_foreign(type(scorer))
    if (own or scorer.access is None) and "feature" not in objects:
        read |= {"feature"} | {"effects"} & config.values["feature"].keys()
    if own or scorer.runs_models:
        read |= {"model", "device", "batch_size"}
    if scorer.access in ("text", "confidence"):  # a scorer of text may need the model's end tokens
        read |= {"model"}
    return read - set(objects)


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
    from bench.models.base import Model

    if not isinstance(given, Model | str | os.PathLike):
        raise TracemarkError(f"weights must be models from tracemark.load_model or folders, not {type(given).__name__}")
    return given if isinstance(given, Model) else config.model_at(os.fspath(given))


def _check_calibration(calibration: Trajectories, reference: Trajectories, none_rate: float) -> None:
    if len(calibration) < (needed := calibration_needed(none_rate)):
        raise TracemarkError(
            f"{calibration.source}: {len(calibration)} trajectories cannot resolve a rate of {none_rate:g}. "
            f"Give at least {needed}, or raise that rate"
        )
    if {hash(row.tobytes()) for row in calibration.confidence} & {hash(row.tobytes()) for row in reference.confidence}:
        raise TracemarkError(f"{calibration.source} shares trajectories with {reference.source}. Keep them apart")


def _result(name: Any, row: np.ndarray, p_value: float, names: list[str], none_rate: float) -> Attribution:
    best = np.flatnonzero(row == row.max())
    scores = {each: None if np.isnan(value) else float(value) for each, value in zip(names, row, strict=True)}
    model = names[best[0]] if len(best) == 1 and not p_value <= none_rate else None
    return Attribution(name, scores, model, None if np.isnan(p_value) else float(p_value))
