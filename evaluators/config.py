"""From Hydra's config to checked, typed objects. Nothing here loads weights."""

import inspect
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, cached_property
from typing import Any, Literal, Self, TypeVar, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.utils import get_object
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import NonNegativeInt, PositiveInt, ValidationError

from bench.errors import TracemarkError, first_line
from bench.hashing import digest
from bench.plugins import load_class
from bench.progress import log
from bench.settings import Settings
from evaluators.search_path import CONF, method_file, register

T = TypeVar("T")
METHOD_GROUPS = ("feature", "attribution", "effects", "attack")  # they act on what is already generated
SUGGESTS = "suggests"  # values that other groups take as their defaults; not arguments


class General(Settings):
    """The keys outside any group."""

    seed: int
    batch_size: PositiveInt | Literal["auto"]
    device: str
    devices: PositiveInt | Literal["auto"]
    nodes: PositiveInt
    dry_run: bool
    detector: str
    protocol: Literal["disjoint", "paper"]
    confidence_digits: NonNegativeInt | None
    min_tokens: NonNegativeInt
    human_texts: NonNegativeInt


def explain(error: HydraException | OmegaConfBaseException) -> TracemarkError:
    """Hydra's message on one line, without its search path."""
    text = str(error).partition("Config search path:")[0].partition("See https://")[0]
    if "To append to your config" in text:
        text = f"{first_line(error)} There is no such key; `tracemark run --cfg job` lists them"
    elif isinstance(error, OmegaConfBaseException):
        text = first_line(error)
    return TracemarkError(" ".join(text.split()))


def build(node: Any, where: str, target: Callable[..., T] | None = None) -> T:
    """Call `target`, or the node's `_target_`, on the node's keys. Errors name the key."""
    if not isinstance(node, dict):
        raise TracemarkError(f"{where} is a config group; choose one of its options, not {node!r}")
    arguments = {
        name: _nested(value, f"{where}.{name}") for name, value in node.items() if name not in ("_target_", SUGGESTS)
    }
    try:
        make: Any = target or _named(str(node["_target_"]), where.partition(".")[0])
    except (ImportError, KeyError, ValueError) as error:
        raise TracemarkError(
            f"{where}._target_ is neither an import path nor FILE.py:Class ({first_line(error)})"
        ) from error
    if not (isinstance(make, type) and issubclass(make, Settings)):  # a stored config must not run just anything
        raise TracemarkError(f"{where}._target_ must name a subclass of one of bench's classes, such as bench.Rule")
    if inspect.isabstract(make):
        raise TracemarkError(f"{where}._target_ is abstract; it lacks {', '.join(make.__abstractmethods__)}")
    try:
        return cast(T, make(**arguments))
    except ValidationError as error:
        problem = error.errors()[0]
        path = (str(part) for part in problem["loc"] if not re.search(r"[-\[]", str(part)))  # less a union's branch
        key = ".".join(filter(None, [where, *path]))
        if problem["type"] == "extra_forbidden":
            raise TracemarkError(f"{key} is not a setting; `tracemark run --cfg job` lists them") from None
        shown = f"{key}={problem['input']}" if problem["loc"] and problem["type"] != "missing" else key
        raise TracemarkError(f"{shown}: {problem['msg'].removeprefix('Value error, ')}") from None


def _named(target: str, group: str) -> Any:
    """An import path, or a user's file and a class in it, as `mine.py:Mine`."""
    file, colon, name = target.rpartition(":")
    return load_class(method_file(file, group), name) if colon else get_object(target)


def _nested(value: Any, where: str) -> Any:
    if isinstance(value, list):
        return [_nested(item, f"{where}.{index}") for index, item in enumerate(value)]
    return build(value, where) if isinstance(value, dict) and "_target_" in value else value


class Config:
    """One composed config, with the overrides that the user gave for it."""

    def __init__(self, composed: DictConfig, overrides: Sequence[str]) -> None:
        self.composed, self.overrides = composed, list(overrides)
        self._arms: dict[tuple[str, ...], Any] = {}
        self._lone: dict[str, Any] = {}

    @classmethod
    def compose(cls, overrides: Sequence[str]) -> Self:
        try:
            if GlobalHydra.instance().is_initialized():
                return cls(compose("config", list(overrides)), overrides)
            register()
            with initialize_config_dir(str(CONF), version_base="1.3"):
                return cls(compose("config", list(overrides)), overrides)
        except (HydraException, OmegaConfBaseException) as error:
            raise explain(error) from error

    @classmethod
    def resolved(cls, values: dict[str, Any], overrides: Sequence[str]) -> Self:
        """From values that were resolved before, and are never interpolated again."""
        config = cls(OmegaConf.create(), overrides)
        config.values = values
        return config

    @cached_property
    def values(self) -> dict[str, Any]:
        try:
            values: Any = OmegaConf.to_container(self.composed, resolve=True)
        except OmegaConfBaseException as error:
            raise explain(error) from error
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

    def arm(self, overrides: Sequence[str]) -> Self:
        """This config with a study's overrides beneath the user's own.

        A key or group that the user chose is left alone, and so is every key inside such a group.
        """
        chosen = set(keys_of(self.overrides))
        free = {
            override: key.partition(".")[0]
            for override, key in zip(overrides, keys_of(overrides), strict=True)
            if key not in chosen and key.partition(".")[0] not in chosen - {"experiment"}
        }
        method = tuple(override for override, group in free.items() if group in METHOD_GROUPS)
        rest = tuple(override for override in free if override not in method)
        if method and rest and method + rest not in self._arms:
            # Composing is slow, so a grid composes each side once and joins them.
            joined = deepcopy(self._beneath(rest).composed)
            for group in METHOD_GROUPS:
                joined[group] = self._beneath(method).composed[group]
            self._arms[method + rest] = type(self)(joined, [*free, *self.overrides])
        arm = self._beneath(method + rest)
        arm._lone = self._lone
        return arm

    def _alone(self, override: str) -> Self:
        """The defaults with one override, and none of the user's. All of a study's arms share it."""
        if override not in self._lone:
            self._lone[override] = self.compose([override])
        return self._lone[override]

    def _beneath(self, overrides: tuple[str, ...]) -> Self:
        if overrides not in self._arms:
            self._arms[overrides] = self.compose([*overrides, *self.overrides]) if overrides else self
        return self._arms[overrides]

    @cached_property
    def general(self) -> General:
        for key, value in self.values.items():
            if key not in General.model_fields and not isinstance(value, dict):
                log.warning("%s is not a setting that tracemark reads", key)
        return build({key: self.values[key] for key in General.model_fields}, "", General)

    def group(self, name: str, target: Callable[..., T] | None = None) -> T:
        return build(self.values.get(name), name, target)


def keys_of(overrides: Sequence[str]) -> list[str]:
    return [_parse(override).key_or_group for override in overrides]


def expand(override: str) -> list[str]:
    """A sweep such as `a=1,2` or `a=range(3)`, as single overrides."""
    parsed = _parse(override)
    if not parsed.is_discrete_sweep():
        return [override]
    return [f"{parsed.get_key_element()}={value}" for value in parsed.sweep_string_iterator()]


@cache
def _parse(override: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([override])[0]
    except HydraException as error:
        raise explain(error) from error


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
