"""What a row was measured under, kept with it so that a report ranks only what is comparable."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bench.watermarks.keys import environment_key
from evaluators.config import flatten

if TYPE_CHECKING:
    from evaluators.setup import Setup

NOT_CONDITIONS = ("_target_", "suggests", "path", "seed", "encoding", "column", "answer_column")


@dataclass(frozen=True)
class Arm:
    """Flat settings. Rows compete if their conditions are equal, and are averaged if only their seeds differ."""

    conditions: dict[str, Any]
    method: dict[str, Any] = field(default_factory=dict)
    seeds: dict[str, Any] = field(default_factory=dict)


def describe(setup: "Setup", fingerprint: object, conditions: dict[str, Any], method: dict[str, Any]) -> Arm:
    """Adds what every experiment on generated text shares. `fingerprint` is that of the data."""
    data = {key: value for key, value in setup.values["data"].items() if key not in NOT_CONDITIONS}
    steps = setup.length.effective()["steps"]
    shared = {
        "model": {"weights": setup.model.fingerprint(), "dtype": setup.model.dtype},
        "data": data | {"fingerprint": fingerprint},
        "length": setup.length.effective() | {"steps": None if steps == setup.length.tokens else steps},
        "decoding": setup.asked_decoding.effective().model_dump(),
    }
    seeds: dict[str, Any] = {
        "seed": setup.general.seed,
        "data.seed": setup.data.seed,
        "trainer.seed": setup.recipe.seed,
    }
    if "rule" in (conditions | method).get("watermark", {}):
        seeds["key"] = environment_key().fingerprint
    return Arm(flatten(shared | conditions), flatten(method), seeds)


def training(setup: "Setup") -> dict[str, Any]:
    idle = {"seed", "strategy", "val_every_steps", "save_every_steps", "save_every_epochs"}
    return setup.recipe.model_dump(exclude=idle)


def marking(setup: "Setup", marked: bool = True) -> dict[str, Any]:
    """The watermark as a method; for its control, only any order of decoding that it imposes."""
    own: dict[str, Any] = {"order": setup.decoding.order} if setup.decoding != setup.asked_decoding else {}
    if marked and (watermark := setup.watermark):
        channel = watermark.channel.identity()
        own |= {name: channel.pop(name) for name in ("strength", "lookahead") if name in channel}
        own |= {"rule": watermark.rule.identity(), "channel": channel}
    return {"watermark": own}
