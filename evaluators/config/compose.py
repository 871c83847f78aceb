"""One composed config, and the overrides that make another from it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cache, cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
from hydra import compose
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from bench.errors import TracemarkError
from bench.hashing import digest
from bench.progress import log
from evaluators.config.build import build
from evaluators.config.general import General
from evaluators.config.hydra_scope import explained, own_hydra

T = TypeVar("T")
METHOD_GROUPS = ("feature", "attribution", "effects", "attack")  # they act on what is already generated


class Config:
    """One composed config, with the overrides that the user gave for it."""

    def __init__(self, composed: DictConfig, overrides: Sequence[str]) -> None:
        self.composed, self.overrides = composed, list(overrides)
        self._points: dict[tuple[str, ...], Any] = {}
        self._lone: dict[str, Any] = {}

    @classmethod
    def compose(cls, overrides: Sequence[str]) -> Self:
        with own_hydra(), explained():
            return cls(compose("config", list(overrides)), overrides)

    @classmethod
    def resolved(cls, values: dict[str, Any], overrides: Sequence[str]) -> Self:
        """From values that were resolved before, and are never interpolated again."""
        config = cls(OmegaConf.create(), overrides)
        config.values = values
        return config

    @cached_property
    def values(self) -> dict[str, Any]:
        with explained():
            values: Any = OmegaConf.to_container(self.composed, resolve=True)
        for key, value in flatten(values).items():
            if value == "???":
                raise TracemarkError(f"{key} has no default. Give it as {key}=...")
        return values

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
                raise TracemarkError(f"{key} is not a setting; `tracemark run --cfg job` lists them")
            with explained():
                OmegaConf.update(composed, key, _literal(value), force_add=True)
        return type(self)(composed, self.overrides)

    def point(self, overrides: Sequence[str]) -> Self:
        """A point of a study's grid: this config, with the study's overrides beneath the user's own.

        A key or group that the user chose is left alone. So is every key inside such a group, unless the point
        names the same option: those keys were then written for it.
        """
        chosen, named = set(keys_of(self.overrides)), [setting_of(override) for override in overrides]
        closed = {group for group, option in map(setting_of, self.choices()) if (group, option) not in named}
        free = {
            override: key.partition(".")[0]
            for override, key in zip(overrides, keys_of(overrides), strict=True)
            if key not in chosen and key.partition(".")[0] not in closed
        }
        method = tuple(override for override, group in free.items() if group in METHOD_GROUPS)
        rest = tuple(override for override in free if override not in method)
        if method and rest and method + rest not in self._points:
            # Composing is slow, so a grid composes each side once and joins them.
            joined = deepcopy(self._beneath(rest).composed)
            for group in METHOD_GROUPS:
                joined[group] = self._beneath(method).composed[group]
            self._points[method + rest] = type(self)(joined, [*free, *self.overrides])
        point = self._beneath(method + rest)
        point._lone = self._lone
        return point

    def choices(self) -> list[str]:
        """The user's overrides that choose a group's option, or set a key outside every group."""
        last = dict(zip(keys_of(self.overrides), self.overrides, strict=True))
        return [override for key, override in last.items() if "." not in key and key != "experiment"]

    def _alone(self, override: str) -> Self:
        """The defaults with one override, and none of the user's. All of a study's points share it."""
        if override not in self._lone:
            self._lone[override] = self.compose([override])
        return self._lone[override]

    def _beneath(self, overrides: tuple[str, ...]) -> Self:
        if overrides not in self._points:
            self._points[overrides] = self.compose([*overrides, *self.overrides]) if overrides else self
        return self._points[overrides]

    @cached_property
    def general(self) -> General:
        for key, value in self.values.items():
            if key not in General.model_fields and not isinstance(value, dict):
                log.warning("%s is not a setting that tracemark reads", key)
        return build({key: self.values[key] for key in General.model_fields}, "", General)

    def group(self, name: str, target: Callable[..., T] | None = None) -> T:
        return build(self.values.get(name), name, target)


def _literal(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | os.PathLike):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", os.fspath(value))  # or it would be interpolated
    return value


def keys_of(overrides: Sequence[str]) -> list[str]:
    return [_parse(override).key_or_group for override in overrides]


def setting_of(override: str) -> tuple[str, Any]:
    parsed = _parse(override)
    return parsed.key_or_group, parsed.value()


def expand(override: str) -> list[str]:
    """A sweep such as `a=1,2` or `a=range(3)`, as single overrides."""
    parsed = _parse(override)
    if not parsed.is_discrete_sweep():
        return [override]
    return [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]


@cache
def _parse(override: str) -> Override:
    with explained():
        return OverridesParser.create().parse_overrides([override])[0]


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
