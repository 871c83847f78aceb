"""Which scorer and feature `attribute` runs, and which settings they read."""

from collections.abc import Collection, Sequence

from tracemark.bench.attribution.base import Scorer
from tracemark.bench.attribution.gta import GTA
from tracemark.bench.attribution.learned import FEWEST_TO_TUNE
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.plugins.loading import is_foreign
from tracemark.evaluators.config.run_config import RunConfig

PAPERS = "attribution=gta feature=ddm"
OF_THE_MODEL = ("model", "device", "batch_size")

# Best first, as docs/results.md ranks them: the arrays that each reads, and the overrides that choose it.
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
            raise TracemarkError(f"attribution.{name} is a setting of the paper's method. Choose that with {PAPERS}")
    if weights:
        for arrays, overrides in WITH_WEIGHTS:
            if arrays <= observed.held:
                return overrides
        raise TracemarkError(
            f"weights need prompt_ids, token_ids and commit_step in {observed.source}, or prompt and text. "
            "Add those arrays, or leave out the weights"
        )

    can_tune = min(map(len, references)) >= FEWEST_TO_TUNE
    if "feature" in keys:
        return ["attribution=kernel" if can_tune else "attribution=gta"]
    shared = observed.held.intersection(*(each.held for each in references))
    for arrays, overrides in (*LEARNED, *UNTUNED) if can_tune else (*UNTUNED, *LEARNED):
        if arrays <= shared:
            return overrides
    raise no_shared_array([observed, *references])


def no_shared_array(sets: Sequence[Trajectories]) -> TracemarkError:
    holdings = "; ".join(f"{each.source} has {', '.join(sorted(each.held))}" for each in sets)
    return TracemarkError(f"no array of the answers is in every set ({holdings}). Save the same arrays in each")


def refuse_unread(keys: Collection[str], config: RunConfig, scorer: Scorer, objects: Collection[str]) -> None:
    """Refuse a setting that this method would not read. The groups in `objects` came with their own settings."""
    foreign = is_foreign(type(scorer))
    read = {"attribution", "confidence_digits", "experiment", "scale"}
    if (foreign or scorer.access is None) and "feature" not in objects:
        read.add("feature")
        if "effects" in config.values["feature"]:
            read.add("effects")
    if foreign or scorer.runs_models:
        read.update(OF_THE_MODEL)
    if scorer.access in ("text", "confidence"):  # it may need the model's end tokens
        read.add("model")

    for key in keys:
        group = key.partition(".")[0]
        if group in read and group not in objects:
            continue
        if group in OF_THE_MODEL:  # true of the user's files and machine, whichever scorer runs
            notice(f"attribution={scorer.kind} runs no model, so it does not need {key}")
        else:
            fix = f"Choose a method on the DDM, such as {PAPERS}" if group == "effects" else "Leave it out"
            raise TracemarkError(f"attribute does not read {key} when attribution={scorer.kind} runs. {fix}")
