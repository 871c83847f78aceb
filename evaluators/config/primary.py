"""A user's own primary config, which --config-name chooses, converted into equivalent overrides.

A study composes each of its points afresh, beneath the user's overrides. So this is how the file reaches them all.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.default_element import ConfigDefault, GroupDefault
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.compose import added_keys, flatten, keys_of
from tracemark.evaluators.config.overrides import screened, spelt

OURS = "config"
ADVICE = f"Begin it with `defaults: [{OURS}, _self_]`"


def with_primary(hydra: Any, name: str, typed: Sequence[str]) -> list[str]:
    """Overrides that make of our primary config what the `typed` ones make of the config `name`."""
    if name.removesuffix(".yaml") == OURS:
        return list(typed)
    wanted = hydra.compose_config(name, list(typed), RunMode.RUN)
    if not _choices(wanted) and "experiment" in wanted:  # as a run saves it; `require_groups` guards what it cannot do
        return list(typed)
    named_groups, named_values = _stated(hydra, name)
    typed_groups = [each for each, key in zip(typed, keys_of(typed), strict=True) if key in _choices(wanted)]
    groups = _group_overrides(hydra, wanted, named_groups, typed_groups)
    reached, values = _values(hydra.compose_config(OURS, [*groups, *typed_groups], RunMode.RUN)), _values(wanted)
    typed_keys = [key for key in keys_of(typed) if key not in _choices(wanted)]
    if lacking := [key for key in reached if key not in values and not _among(key, typed_keys)]:
        raise TracemarkError(f"the config {name} lacks {lacking[0]}. {ADVICE}")
    implied = []
    for key, value in values.items():
        if key not in reached and not _among(key, added_keys(typed)):
            implied.append(f"+{key}={spelt(value)}")
        elif _among(key, typed_keys):
            continue
        elif named_values.get(key, value) != value:
            raise TracemarkError(f"the config {name} sets {key}, and its defaults then replace that. {ADVICE}")
        elif key in named_values or reached.get(key) != value:
            implied.append(f"{key}={spelt(value)}")
    return [*groups, *screened(implied), *typed]


def _among(key: str, keys: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{each}.") for each in keys)


def _stated(hydra: Any, name: str) -> tuple[set[str], dict[str, Any]]:
    """The groups and values that the file sets on top of another. They count even where they equal the default."""
    file = hydra.config_loader.repository.load_config(name)
    groups = {str(each.group) for each in file.defaults_list if isinstance(each, GroupDefault) and each.override}
    extends = any(isinstance(each, ConfigDefault) and not each.is_self() for each in file.defaults_list)
    return groups, _values(file.config) if extends else {}


def _group_overrides(hydra: Any, wanted: DictConfig, named: set[str], typed: Sequence[str]) -> list[str]:
    """A group may choose the options of those above it, so the lowest that differs is settled first."""
    choices, given = _choices(wanted), keys_of(typed)
    chosen = {group: choices[group] for group in choices if group in named and group not in given}
    while True:
        overrides = [f"{group}={spelt(option)}" for group, option in chosen.items() if option is not None]
        reached = _choices(hydra.compose_config(OURS, [*overrides, *typed], RunMode.RUN))
        differing = [group for group in reached if choices.get(group) != reached[group] and group not in chosen]
        if not differing:
            return overrides
        chosen[differing[0]] = choices.get(differing[0])  # Hydra lists them from the lowest up


def _choices(whole: DictConfig) -> dict[str, Any]:
    return {str(group): option for group, option in whole.hydra.runtime.choices.items() if "/" not in str(group)}


def _values(config: DictConfig) -> dict[str, Any]:
    """As written, with interpolations unresolved."""
    values: Any = OmegaConf.to_container(config)
    return flatten({key: value for key, value in values.items() if key not in ("hydra", "defaults")})
