"""`drift=`: test responses that are generated under other settings than the references were."""

import shlex
from collections.abc import Sequence

from tracemark.bench.data.base import Example, Split
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig

GROUPS = ("data", "sampling", "decoding", "trainer", "watermark", "seed")


def drifted(config: RunConfig) -> RunConfig:
    """The config of the test responses."""
    if not (overrides := shlex.split(config.general.drift or "")):
        return config
    keys = keys_of(overrides)
    if stray := [key for key in keys if key.partition(".")[0] not in GROUPS]:
        raise TracemarkError(f"drift cannot change {stray[0]}. It can change {', '.join(GROUPS)}")
    if config.general.protocol == "paper":
        raise TracemarkError("drift needs thresholds that were calibrated before the drift. Set protocol=disjoint")
    if not config.scenario.variants and any(key.startswith("trainer") for key in keys):
        raise TracemarkError(f"drift changes the fine-tuning, and scenario={config.scenario.name} trains nothing")
    kept = [each for each, key in zip(config.overrides, keys_of(config.overrides), strict=True) if key not in keys]
    found = RunConfig.typed([*kept, *overrides])
    found.check()
    return found


def drifted_prompts(config: RunConfig, split: Split) -> tuple[Sequence[Example], object]:
    """The test prompts of a drifted config, and their data's fingerprint. `split` is that of the references."""
    own = config.data.split(config.scenario_models[0].codec, config.length.tokens)
    seen = {each.prompt for part in ("finetune", "reference", "calibration") for each in split.take(part)}
    if shared := sum(each.prompt in seen for each in own.take("test")):
        raise TracemarkError(
            f"after the drift, {shared} test prompts are ones that were tuned, fitted or calibrated on"
        )
    return own.take("test"), own.provenance()["fingerprint"]
