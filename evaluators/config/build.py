"""From a config's node to the checked object that it names."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from hydra.utils import get_object
from pydantic import ValidationError

from bench.errors import TracemarkError, first_line
from bench.plugins import load_class
from bench.settings import Settings
from evaluators.config.search_path import method_file

T = TypeVar("T")
SUGGESTS = "suggests"  # values that other groups take as their defaults; not arguments
MOVED = {
    "evaluators.config": "evaluators.config.general",
    "evaluators.tracking": "evaluators.config.general",
    "evaluators.job": "evaluators.runtime.experiment",
    "evaluators.grid": "evaluators.runtime.experiment",
    "evaluators.judge": "evaluators.quality.judge",
    "evaluators.meaning.Meaning": "evaluators.quality.similarity.Similarity",
    "evaluators.experiments.attribution": "evaluators.experiments.attribution.experiment",
    "evaluators.views": "evaluators.experiments.attribution.outputs",
    "evaluators.views.View": "evaluators.experiments.attribution.outputs.Output",
    "evaluators.studies.table1": "evaluators.experiments.attribution.table1",
    "evaluators.studies.table2": "evaluators.experiments.attribution.table2",
    "evaluators.studies.pooling": "evaluators.experiments.attribution.pooling",
    "evaluators.studies.open_set": "evaluators.experiments.attribution.open_set",
    "evaluators.experiments.watermark": "evaluators.experiments.watermark.experiment",
    "evaluators.studies.watermark_views": "evaluators.experiments.watermark.tables",
    "evaluators.studies.watermark_views.RowView": "evaluators.experiments.watermark.tables.RowOutput",
    "evaluators.experiments.calibration": "evaluators.experiments.watermark.false_positives",
    "evaluators.experiments.forgery": "evaluators.experiments.watermark.forgery",
    "evaluators.experiments.tasks": "evaluators.experiments.watermark.task_accuracy",
    "evaluators.experiments.speed": "evaluators.experiments.speed.experiment",
}
"""Where a released module or class is now. Stored runs and users' copies of our YAML files still name the old place."""


class Unread(TracemarkError):
    """A key that nothing reads. Its value is not repeated, as it may be a secret."""

    def __init__(self, key: str) -> None:
        super().__init__(key)  # as it is pickled

    def __str__(self) -> str:
        hint = ". The watermark key goes in TRACEMARK_KEY" * bool(re.search("key|secret", self.args[0], re.IGNORECASE))
        return f"{self.args[0]} is not a setting; `tracemark run --cfg job` lists them{hint}"


def build(node: Any, where: str, target: Callable[..., T] | None = None) -> T:
    """Call `target`, or the node's `_target_`, on the node's keys. Errors name the key."""
    if not isinstance(node, dict):
        raise TracemarkError(f"{where} is a config group; choose one of its options, not {node!r}")
    arguments = {
        name: _nested(value, f"{where}.{name}") for name, value in node.items() if name not in ("_target_", SUGGESTS)
    }
    try:
        make: Any = target or named_class(str(node["_target_"]), where.partition(".")[0])
    except (ImportError, KeyError, ValueError) as error:
        raise TracemarkError(
            f"{where}._target_ is neither an import path nor FILE.py:Class ({first_line(error)})"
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
    module, _, name = target.rpartition(".")
    return get_object(MOVED.get(target) or f"{MOVED.get(module, module)}.{name}")


def _nested(value: Any, where: str) -> Any:
    if isinstance(value, list):
        return [_nested(item, f"{where}.{index}") for index, item in enumerate(value)]
    return build(value, where) if isinstance(value, dict) and "_target_" in value else value
