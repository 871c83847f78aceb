"""What a row was measured under, kept with it so that a report ranks only what is comparable.

Every config key is a condition, as it stands, unless one of the two lists below has it or its group.
"""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, Any

from tracemark.bench.decoding.settings import DraftNumbers
from tracemark.bench.watermarks.keys import environment_key
from tracemark.evaluators.config.compose import flatten
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.rows import Row, RowKey

if TYPE_CHECKING:
    from tracemark.bench.models.base import Model
    from tracemark.bench.workspace import Workspace

NOT_CONDITIONS = (
    # Where and how fast the work is done, which changes a figure by rounding at most.
    *("batch_size", "device", "devices", "nodes", "judge.batch_size", "trainer.strategy"),
    # What is logged or kept on the way.
    *("dry_run", "estimate_for", "stop_early", "validate_marks"),
    *("logger", "trainer.val_every_steps", "trainer.save_every_steps", "trainer.save_every_epochs"),
    # Which rows a job makes, each with its own labels; and which figures they get, each with its own version.
    *("experiment", "detector", "metrics", "metric"),
    # Values for other keys, which count in their place.
    *("*.recommended", "sampling", "mode", "scale"),
    # Names and places. The content's fingerprint counts.
    *("*._target_", "model.name", "model.path", "model.revision", "model.adapter"),
    *("data.path", "data.encoding", "data.format", "data.column", "data.answer_column", "scenario.first_only"),
)
PLACED = (
    *("seed", "data.seed", "trainer.seed", "key_index", "keys"),
    *("watermark", "feature", "effects", "attribution"),  # the method
    *("protocol", "scenario.name"),  # labels of the row
    *("model", "data", "decoding", "length.tokens", "length.block", "length.steps", "length.commits"),
    *("trainer", "scenario.models", "scenario.variants", "confidence_digits", "confidence_noise", "drift"),
    *("task", "attack", "judge", "meaning", "min_tokens", "human_texts"),
)
"""Recorded in their effective form, for the experiments that read them. A group is recorded whole."""


@cache
def listed(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, each) or fnmatchcase(key, f"{each}.*") for each in patterns)


def row_key(
    config: RunConfig,
    fingerprint: object,
    conditions: dict[str, Any],
    method: dict[str, Any],
    models: Sequence[Model] = (),
) -> RowKey:
    """Adds what every experiment on generated text shares. `fingerprint` is that of the data."""
    models, steps = models or [config.model], config.length.effective()["steps"]
    optional = "edit_threshold", "edit_steps", *DraftNumbers._fields
    shared = {
        "model": {
            "weights": "+".join(each.fingerprint() for each in models),
            "dtype": models[0].on(config.device).dtype,
        },
        "data": _counted("data", config.values["data"]) | {"fingerprint": fingerprint},
        "length": config.length.effective() | {"steps": None if steps == config.length.tokens else steps},
        "decoding": config.asked_decoding.effective().dump_without_defaults(*optional),
    }
    others = {key: value for key, value in flatten(config.values).items() if not listed(key, NOT_CONDITIONS + PLACED)}
    seeds: dict[str, Any] = {
        "seed": config.general.seed,
        "data.seed": config.data.seed,
        "trainer.seed": config.recipe.seed,
    }
    if "rule" in (conditions | method).get("watermark", {}):
        seeds["key"] = environment_key().fingerprint
        seeds |= config.general.model_dump(include={"key_index", "keys"}, exclude_defaults=True)
    return RowKey(settled(config, others | flatten(shared | conditions)), flatten(method), seeds, config.values)


def departures(row: Row, job: RunConfig) -> dict[str, Any]:
    """The dotted keys on which a study ran this row otherwise than its job's config says. None for one it lacks."""
    if not (row.key and row.key.config):
        return {}
    usual, own = flatten(job.values), flatten(row.key.config)
    return {key: own.get(key) for key in usual | own if own.get(key) != usual.get(key)}


def settled(config: RunConfig, conditions: dict[str, Any]) -> dict[str, Any]:
    automatic = (key for key, value in conditions.items() if key.endswith("dtype") and value == "auto")
    return conditions | {key: _auto(config) for key in automatic}


def training(config: RunConfig) -> dict[str, Any]:
    own = _counted("trainer", config.recipe.on(config.device).dump_without_defaults("pad_to"))
    return own | ({"lora_targets": config.model.lora_targets} if config.recipe.lora_rank else {})


def watermarking(config: RunConfig, watermarked: bool = True) -> dict[str, Any]:
    """The watermark as a method; for its control, only what it imposes on decoding."""
    asked = config.asked_decoding.model_dump()
    own = {name: value for name, value in config.decoding.model_dump().items() if value != asked[name]}
    if watermarked and (watermark := config.watermark):
        parts = {"rule": watermark.rule.identity(), "channel": watermark.channel.identity()}
        for part, name in config.strength_settings:  # whatever its name there, a report knows it as the strength
            parts[part].pop(name, None)
            own["strength"] = config.tuning()["strength"]
        for name in ("strength", "lookahead"):
            if name in parts["channel"] and name not in own:
                own[name] = parts["channel"].pop(name)
        own |= watermark.model_dump(mode="json", exclude={"name", "rule", "channel", "order"}, exclude_defaults=True)
        own |= parts
    return {"watermark": own}


def scoring(config: RunConfig, workspace: Workspace, watermarked: bool = True) -> dict[str, Any]:
    """Of a watermark's row. Only its control's perplexity is measured, so one control serves every attack."""
    from tracemark.bench.auxiliary_model import AuxiliaryModel

    judge, own = config.judge, _counted("judge", config.judge.model_dump())
    if judge.path:
        numerics = AuxiliaryModel(workspace, judge.path, judge.revision, judge.dtype).numerics
        own |= {"weights": numerics["model"], "dtype": numerics["dtype"]}
    detected = {"meaning": config.similarity.model_dump(), "human_texts": config.general.human_texts}
    return {"judge": own, **(detected if watermarked else {})}


def solving(config: RunConfig, fingerprint: object) -> dict[str, Any]:
    """Of a task's row. `fingerprint` is that of its problems."""
    sizes = {name: getattr(config.data, name) for name in ("limit", "calibration_limit")}
    return {
        "task": config.task.conditions(),
        "data": sizes | {"fingerprint": fingerprint},
        "trainer": training(config) if config.task.training() else {},
    }


def _counted(group: str, values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not listed(f"{group}.{key}", (*NOT_CONDITIONS, "*.seed"))}


def _auto(config: RunConfig) -> str:
    """All that an `auto` dtype depends on, besides its checkpoint."""
    from tracemark.bench.execution.devices import fast_at_bfloat16

    return f"auto on {config.device.type}" + " with bfloat16" * fast_at_bfloat16(config.device)
