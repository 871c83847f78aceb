"""Every key that an option has, with its default, its allowed values and its meaning."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from hydra.utils import get_class
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.tools.docstrings import field_meaning
from docs.tools.options import comments
from tracemark.evaluators.config.general import General

REQUIRED = "???"
NOUNS = {int: "integer", float: "number", str: "text", bool: "`true`, `false`", NoneType: "`null`"}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


@dataclass(frozen=True)
class Key:
    path: str
    default: str
    """As YAML."""
    values: str
    meaning: str
    written: bool
    """Whether the YAML file has it. Hydra wants a + before one that it lacks."""
    is_structure: bool = False
    """Whether its value is a mapping or a list of mappings, too long for a table."""


def keys_of(path: str, node: dict[str, Any], schema: type[BaseModel] | None = None) -> Iterator[Key]:
    """The node's own keys, and the other fields of its class. That is its `_target_`, or else `schema`."""
    kind: Any = get_class(node["_target_"]) if "_target_" in node else schema
    fields: dict[str, FieldInfo] = kind.model_fields if kind else {}
    for name in dict.fromkeys([*node, *fields]):
        if name == "_target_":
            continue
        key = f"{path}.{name}".lstrip(".")
        field = fields.get(name)
        value = node[name] if name in node else _default(fields[name])
        is_commented = field is None or kind is General  # those keys are explained in the YAML file
        meaning = sentence(comments().get(key, "")) if is_commented else field_meaning(kind, name)
        meaning = re.sub(r"\bNone\b", "`null`", meaning)
        inner = _settings_class(field)
        if inner and value is None and name not in node:
            continue
        if inner and isinstance(value, dict):
            yield from keys_of(key, value, inner)
        elif isinstance(value, dict) and not field and not meaning:
            yield from keys_of(key, value)
        else:
            values = allowed(field.annotation, field.metadata) if field else ""
            yield Key(key, as_yaml(value), values, meaning, name in node, _is_structure(value))


def as_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"\S+", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def allowed(kind: Any, constraints: Any = ()) -> str:
    """A type in plain words, such as "integer ≥ 0, `null`"."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return allowed(arguments[0], [each for mark in arguments[1:] for each in getattr(mark, "metadata", [mark])])
    if origin in (Union, UnionType):
        return ", ".join(dict.fromkeys(allowed(each, constraints) for each in arguments))
    if origin is Literal:
        return ", ".join(f"`{as_yaml(each)}`" for each in arguments)
    if origin in (list, tuple):
        return "list" if allowed(arguments[0]) in ("", "mapping") else f"list of {allowed(arguments[0])}"
    if origin is dict or _is_settings(kind):
        return "mapping"
    limits = [(sign, getattr(each, name, None)) for each in constraints for name, sign in BOUNDS.items()]
    bounds = " and ".join(f"{sign} {limit}" for sign, limit in limits if limit is not None)
    return f"{NOUNS.get(kind, '')} {bounds}".strip()


def _default(field: FieldInfo) -> Any:
    if field.is_required():
        return REQUIRED
    value = field.get_default(call_default_factory=True)
    if isinstance(value, tuple):
        return [type(each).__name__ if isinstance(each, BaseModel) else each for each in value]
    return {} if isinstance(value, BaseModel) else value


def _settings_class(field: FieldInfo | None) -> type[BaseModel] | None:
    """The class of a field that holds more settings."""
    if field is None:
        return None
    is_union = get_origin(field.annotation) in (Union, UnionType)
    kinds: Any = get_args(field.annotation) if is_union else [field.annotation]
    return next(filter(_is_settings, kinds), None)


def _is_settings(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _is_structure(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(each, dict | list) for each in inner)


def sentence(comment: str) -> str:
    return comment and comment[0].upper() + comment[1:] + "."
