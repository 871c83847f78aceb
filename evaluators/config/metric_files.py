"""`metrics=[NAME,...]` brings each metric's YAML file into the config, as `metric.NAME`."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.evaluators.config.search_path import CONF, options, user_folders
from tracemark.evaluators.quality.metric_names import objection


def with_metric_files(composed: DictConfig) -> DictConfig:
    """Settings that the config already has lie over the files'."""
    if not (composed.get("metrics") or composed.get("metric")):
        return composed
    names, given = _names(composed.get("metrics")), composed.get("metric") or {}
    if not isinstance(given, DictConfig | dict) or not all(isinstance(each, DictConfig) for each in given.values()):
        raise TracemarkError("metric holds the metrics' settings. Give each as metric.NAME.KEY=VALUE")
    if idle := [str(name) for name in given if name not in names]:
        raise TracemarkError(f"metric.{idle[0]} has settings, but is not among metrics=[{','.join(names)}]. Add it")
    whole = deepcopy(composed)
    OmegaConf.set_struct(whole, False)
    whole.metric = OmegaConf.merge({name: _read(name) for name in names}, OmegaConf.to_container(whole.metric))
    whole.metrics = names
    return whole


def _names(chosen: Any) -> list[str]:
    listed = list(chosen) if OmegaConf.is_list(chosen) else [chosen] if chosen else []
    for name in listed:
        if reason := objection(str(name)):
            raise TracemarkError(f"metrics= cannot name {name!s:.60}: {reason}. Leave it out, or rename its YAML file")
    return list(dict.fromkeys(map(str, listed)))


def _read(name: str) -> DictConfig:
    file = _find(name)
    try:
        node = OmegaConf.load(file)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise TracemarkError(f"{file} cannot be read as YAML ({first_line(error)})") from error
    if not isinstance(node, DictConfig) or "_target_" not in node:
        raise TracemarkError(f"{file} must name the metric's class, as `_target_: {name}.py:Class`")
    return node


def _find(name: str) -> Path:
    for folder in (*user_folders(), CONF):
        if (file := folder / "metric" / f"{name}.yaml").is_file():
            return file
    known = options().get("metric")
    advice = f"Choose from {', '.join(known)}" if known else f"Write conf/metric/{name}.yaml"
    raise TracemarkError(f"Could not find 'metric/{name}'. {advice}")
