"""From a config's node to the checked object that it names."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from hydra.utils import get_object
from pydantic import ValidationError

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.plugins.loading import load_class
from tracemark.bench.settings import Settings
from tracemark.bench.upgrades import upgrade_step
from tracemark.evaluators.config.recommended import RECOMMENDED
from tracemark.evaluators.config.search_path import method_file

T = TypeVar("T")


class Unread(TracemarkError):
    """A key that nothing reads. Its value is not repeated, as it may be a secret."""

    def __init__(self, key: str) -> None:
        super().__init__(key)  # as it is pickled

    def __str__(self) -> str:
        message = f"{self.args[0]} is not a setting; `tracemark run --cfg job` lists them"
        if re.search("key|secret", self.args[0], re.IGNORECASE):
            message += ". The watermark key goes in TRACEMARK_KEY"
        return message + upgrade_step(self.args[0])


def build(node: Any, where: str, target: Callable[..., T] | None = None) -> T:
    """Call `target`, or the node's `_target_`, on the node's keys. Errors name the key."""
    if not isinstance(node, dict):
        raise TracemarkError(f"{where} is a config group; choose one of its options, not {node!r}")
    arguments = {
        name: _nested(value, f"{where}.{name}") for name, value in node.items() if name not in ("_target_", RECOMMENDED)
    }
    try:
        make: Any = target or named_class(str(node["_target_"]), where.partition(".")[0])
    except (ImportError, KeyError, ValueError) as error:
        raise TracemarkError(
            f"{where}._target_ is neither a name of ours such as tracemark.Order, an import path, "
            f"nor FILE.py:Class ({first_line(error)}){upgrade_step(str(error))}"
        ) from error
    if not (isinstance(make, type) and issubclass(make, Settings)):  # a stored config must not run just anything
        raise TracemarkError(f"{where}._target_ must name a subclass of one of ours, such as tracemark.Rule")
    if inspect.isabstract(make):
        raise TracemarkError(f"{where}._target_ is abstract; it lacks {', '.join(make.__abstractmethods__)}")
    try:
        return cast(T, make(**arguments))
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = (str(part) for part in problem["loc"] if not re.search(r"[-\[]", str(part)))  # less a union's branch
        key = ".".join(filter(None, [where, *path]))
        if problem["type"] == "extra_forbidden":
            raise Unread(key) from None
        shown = f"{key}={problem['input']}" if problem["loc"] and problem["type"] != "missing" else key
        raise TracemarkError(f"{shown}: {problem['msg'].removeprefix('Value error, ')}") from None


def named_class(target: str, group: str) -> Any:
    """An import path, or a user's file and a class in it, as `mine.py:Mine`."""
    file, colon, name = target.rpartition(":")
    if colon:
        return load_class(method_file(file, group), name)
    return get_object(target)


def _nested(value: Any, where: str) -> Any:
    if isinstance(value, list):
        return [_nested(item, f"{where}.{index}") for index, item in enumerate(value)]
    return build(value, where) if isinstance(value, dict) and "_target_" in value else value
