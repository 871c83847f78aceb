"""One composed config, and the overrides that make another from it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
from hydra import compose
from omegaconf import DictConfig, OmegaConf

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.evaluators.config.build import Unread, build
from tracemark.evaluators.config.general import General
from tracemark.evaluators.config.hydra_scope import explained, own_hydra, require_groups
from tracemark.evaluators.config.metric_files import with_metric_files
from tracemark.evaluators.config.name_clashes import refuse_hidden_files
from tracemark.evaluators.config.overrides import KEPT_OUT, holds_key, parse, screened
from tracemark.evaluators.config.unused_keys import check_environment, refuse_unused

T = TypeVar("T")


class Config:
    """One composed config, with the overrides that the user gave for it."""

    def __init__(self, composed: DictConfig, overrides: Sequence[str]) -> None:
        self.composed, self.overrides = composed, list(overrides)
        self._options: dict[str, Any] = {}
        self._updates: list[tuple[str, Mapping[str, Any]]] = []

    @classmethod
    def compose(cls, overrides: Sequence[str]) -> Self:
        check_environment()
        require_groups()
        overrides = screened(overrides)
        with own_hydra() as hydra, explained():
            refuse_hidden_files(hydra, "config", overrides)
            return cls(compose("config", list(overrides)), overrides)

    @classmethod
    def typed(cls, overrides: Sequence[str]) -> Self:
        """`compose`, for overrides that a user gave: each must be read."""
        config = cls.compose(overrides)
        config.refuse_unused_keys()
        return config

    @classmethod
    def resolved(cls, values: dict[str, Any], overrides: Sequence[str]) -> Self:
        """From values that were resolved before, and are never interpolated again."""
        config = cls(OmegaConf.create(), overrides)
        config.values = values
        return config

    @cached_property
    def values(self) -> dict[str, Any]:
        with explained():
            values: Any = OmegaConf.to_container(with_metric_files(self.composed), resolve=True)
        for key, value in flatten(values).items():
            if value == "???":
                raise TracemarkError(f"{key} has no default. Give it as {key}=...")
            if holds_key(str(value)) or self._reads_key(value):
                raise TracemarkError(f"{key} cannot hold a secret, {KEPT_OUT}")
        return values

    def _reads_key(self, value: Any) -> bool:
        secret = os.environ.get("TRACEMARK_KEY")
        return bool(secret and secret in str(value) and re.search(r"env:\W*TRACEMARK_KEY\b", str(self.composed)))

    def refuse_unused_keys(self, added: bool = True) -> None:
        """Without `added`, only the keys from files."""
        keys = added_keys(self.overrides)
        if added:
            refuse_unused(self.composed, self.overrides, keys, passed=())
        else:
            refuse_unused(self.composed, self.overrides, (), passed=[key.partition(".")[0] for key in keys])

    @cached_property
    def digest(self) -> str:
        return digest(self.values)

    @property
    def loggable(self) -> dict[str, Any]:
        """The values, or where they do not resolve the config as written, so that a failure is logged too."""
        try:
            return self.values
        except TracemarkError:
            return cast(dict[str, Any], OmegaConf.to_container(self.composed))

    def updated(self, group: str, settings: Mapping[str, Any]) -> Self:
        """With Python values for a group's keys, or with no group for any keys. They need no quoting."""
        composed = deepcopy(self.composed)
        for key, value in flatten(dict(settings), group and f"{group}.").items():
            if key.partition(".")[0] not in composed:
                raise Unread(key)
            with explained():
                OmegaConf.update(composed, key, literal(value), force_add=True)
        config = self.variant(composed, self.overrides)
        config._updates = [*self._updates, (group, settings)]
        return config

    def recomposed(self, overrides: Sequence[str]) -> Self:
        """Under other overrides, with the values that `updated` set and the same `${now:...}`."""
        config = self.compose(overrides)
        config._options = self._options
        OmegaConf.copy_cache(self.composed, config.composed)
        for group, settings in self._updates:
            config = config.updated(group, settings)
        return config

    def variant(self, composed: DictConfig, overrides: Sequence[str]) -> Self:
        """Another config of the same job."""
        config = type(self)(composed, overrides)
        config._options = self._options
        return config

    def option(self, group: str, name: str) -> Self:
        """The defaults with that one option, and none of the user's overrides. It is composed once for a job."""
        override = f"{group}={name}"
        if override not in self._options:
            self._options[override] = self.compose([override])
        return self._options[override]

    @cached_property
    def general(self) -> General:
        return build({key: self.values[key] for key in General.model_fields if key in self.values}, "", General)

    def group(self, name: str, target: Callable[..., T] | None = None) -> T:
        return build(self.values.get(name), name, target)


def literal(value: Any) -> Any:
    """A Python value as a config holds it."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | os.PathLike):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", os.fspath(value))  # or it would be interpolated
    return value


def keys_of(overrides: Sequence[str]) -> list[str]:
    return [parse(override).key_or_group for override in overrides]


def added_keys(overrides: Sequence[str]) -> list[str]:
    """Those given with + or ++, less Hydra's own."""
    added = (each for each in map(parse, overrides) if each.is_add() or each.is_force_add())
    return [each.key_or_group for each in added if not each.is_hydra_override()]


def setting_of(override: str) -> tuple[str, Any]:
    parsed = parse(override)
    return parsed.key_or_group, parsed.value()


def expand(override: str) -> list[str]:
    """A sweep such as `a=1,2` or `a=range(3)`, as single overrides."""
    parsed = parse(override)
    if not parsed.is_discrete_sweep():
        return [override]
    return [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
