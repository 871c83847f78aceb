"""What a row was measured under, kept with it so that a report ranks only what is comparable."""

from typing import Any

from bench.watermarks.keys import environment_key
from evaluators.config.compose import flatten
from evaluators.config.run_config import RunConfig
from evaluators.results.rows import RowKey

NOT_CONDITIONS = ("_target_", "suggests", "path", "seed", "encoding", "format", "column", "answer_column")


def row_key(config: RunConfig, fingerprint: object, conditions: dict[str, Any], method: dict[str, Any]) -> RowKey:
    """Adds what every experiment on generated text shares. `fingerprint` is that of the data."""
    data = {key: value for key, value in config.values["data"].items() if key not in NOT_CONDITIONS}
    steps = config.length.effective()["steps"]
    shared = {
        "model": conditions.get("model") or {"weights": config.model.fingerprint(), "dtype": config.model.dtype},
        "data": data | {"fingerprint": fingerprint},
        "length": config.length.effective() | {"steps": None if steps == config.length.tokens else steps},
        "decoding": config.asked_decoding.effective().model_dump(),
    }
    seeds: dict[str, Any] = {
        "seed": config.general.seed,
        "data.seed": config.data.seed,
        "trainer.seed": config.recipe.seed,
    }
    if "rule" in (conditions | method).get("watermark", {}):
        seeds["key"] = environment_key().fingerprint
    return RowKey(flatten(shared | conditions), flatten(method), seeds)


def training(config: RunConfig) -> dict[str, Any]:
    idle = {"seed", "strategy", "val_every_steps", "save_every_steps", "save_every_epochs"}
    return config.recipe.model_dump(exclude=idle if config.recipe.pad_to else idle | {"pad_to"})


def marking(config: RunConfig, marked: bool = True) -> dict[str, Any]:
    """The watermark as a method; for its control, only any order of decoding that it imposes."""
    own: dict[str, Any] = {"order": config.decoding.order} if config.decoding != config.asked_decoding else {}
    if marked and (watermark := config.watermark):
        channel = watermark.channel.identity()
        own |= {name: channel.pop(name) for name in ("strength", "lookahead") if name in channel}
        own |= {"rule": watermark.rule.identity(), "channel": channel}
    return {"watermark": own}
