"""Sets up the attribution of a user's trajectories: the best method for their arrays, and the settings it reads."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tracemark.bench.attribution.base import Scorer
from tracemark.bench.attribution.decision import no_shared_array
from tracemark.bench.attribution.gta import GTA
from tracemark.bench.attribution.learned import FEWEST_TO_TUNE
from tracemark.bench.attribution.trajectories import Trajectories, require_alike, with_common_steps
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.plugins.loading import is_users_class
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig

PAPERS_METHOD = "attribution=gta feature=ddm"
MODEL_KEYS = ("model", "device", "batch_size")

# Best first, as docs/results/attribution.md ranks them: the arrays that each reads, and the overrides that choose it.
WITH_WEIGHTS = (
    ({"prompt_ids", "token_ids", "commit_step", "confidence"}, ["attribution=replay"]),
    ({"prompt_ids", "token_ids", "commit_step"}, ["attribution=replay", "attribution.statistic=likelihood"]),
    ({"prompt", "text"}, ["attribution=likelihood"]),
)
LEARNED = (
    ({"confidence", "commit_step"}, ["attribution=kernel", "feature=summaries"]),
    ({"confidence"}, ["attribution=kernel", "feature=confidence"]),
    ({"token_ids"}, ["attribution=bag_of_tokens"]),
    ({"text"}, ["attribution=bag_of_tokens"]),
)
UNTUNED = (
    ({"confidence", "commit_step"}, ["attribution=gta", "feature=summaries"]),
    ({"confidence"}, ["attribution=gta", "feature=confidence"]),
    ({"token_logprob"}, ["attribution=perplexity"]),
    ({"commit_step"}, ["attribution=blackbox"]),
)


def best_method(
    observed: Trajectories, references: Sequence[Trajectories], keys: Collection[str], weights: bool
) -> list[str]:
    """The overrides that choose the best method for these arrays. `keys` are those that the user set."""
    if "attribution" in keys or "experiment" in keys:
        return []
    for name in GTA.model_fields:
        if f"attribution.{name}" in keys:
            raise TracemarkError(
                f"attribution.{name} is a setting of the paper's method. Choose that with {PAPERS_METHOD}"
            )
    if weights:
        for arrays, overrides in WITH_WEIGHTS:
            if arrays <= observed.held:
                return overrides
        if observed.drafts:
            raise TracemarkError(
                f"weights need drafts as text, each with its 'prompt', in {observed.source}. Or leave out the weights"
            )
        raise TracemarkError(
            f"weights need prompt_ids, token_ids and commit_step in {observed.source}, or prompt and text. "
            "Add those arrays, or leave out the weights"
        )

    can_tune = min(map(len, references)) >= FEWEST_TO_TUNE
    if "feature" in keys:
        return ["attribution=kernel" if can_tune else "attribution=gta"]
    if observed.drafts:
        return ["attribution=bag_of_drafts"] if can_tune else ["attribution=gta", "feature=draft_summaries"]
    shared = observed.held.intersection(*(each.held for each in references))
    for arrays, overrides in (*LEARNED, *UNTUNED) if can_tune else (*UNTUNED, *LEARNED):
        if arrays <= shared:
            return overrides
    raise no_shared_array([observed, *references])


def refuse_unread(keys: Collection[str], config: RunConfig, scorer: Scorer, objects: Collection[str]) -> None:
    """Refuse a setting that this method would not read. The groups in `objects` came with their own settings."""
    foreign = is_users_class(type(scorer))
    read = {"attribution", "confidence_digits", "experiment", "scale"}
    if (foreign or scorer.access is None) and "feature" not in objects:
        read.add("feature")
        if "effects" in config.values["feature"]:
            read.add("effects")
    if foreign or scorer.runs_models:
        read.update(MODEL_KEYS)
    if scorer.access in ("text", "confidence", "drafts"):  # it may need the model's end tokens
        read.add("model")

    for key in keys:
        group = key.partition(".")[0]
        if group in read and group not in objects:
            continue
        if group in MODEL_KEYS:  # true of the user's files and machine, whichever scorer runs
            notice(f"attribution={scorer.kind} runs no model, so it does not need {key}")
        else:
            fix = f"Choose a method on the DDM, such as {PAPERS_METHOD}" if group == "effects" else "Leave it out"
            raise TracemarkError(f"attribute does not read {key} when attribution={scorer.kind} runs. {fix}")


def prepared(sets: Sequence[Trajectories], references: Sequence[Trajectories], config: RunConfig) -> list[Trajectories]:
    """The sets as a scorer reads them, once they are known to be comparable."""
    sets = with_common_steps(sets, references)
    require_alike([*sets[1:], sets[0]])
    if sets[0].drafts and config.general.confidence_digits is not None:
        raise TracemarkError("drafts have no confidences for confidence_digits to round. Leave it out")
    if sets[0].text is None:  # or a scorer of text might be fitted to words, and then be given token ids
        sets = [each if each.token_ids is None else replace(each, text=None) for each in sets]
    return [_with_ends(each, config).rounded(config.general.confidence_digits) for each in sets]


def _with_ends(trajectories: Trajectories, config: RunConfig) -> Trajectories:
    """A file that records no end tokens takes those of the model that the user names, if the tokenizer is its own."""
    ends = trajectories.settings.get("end_ids")  # those of drafts only mark the padding of their own arrays
    is_known = ends is not None and trajectories.drafts != "token ids"
    if is_known or trajectories.token_ids is None or "model" not in keys_of(config.overrides):
        return trajectories
    codec = config.model.codec
    if trajectories.settings.get("tokenizer", codec.fingerprint) != codec.fingerprint:
        return trajectories
    return replace(trajectories, settings=trajectories.settings | {"end_ids": [*codec.end_ids, *(ends or ())]})
