"""Keeps the suite quick by sparing libraries work that they repeat. Tests of the real command run without these."""

import gc
from copy import deepcopy
from functools import cache

import pytest
import yaml
from hydra._internal import defaults_list
from hydra._internal.hydra import Hydra
from omegaconf import OmegaConf, _utils, base, grammar_parser


@cache
def _parsed(text):
    return yaml.load(text, Loader=_utils.get_yaml_loader())


def _load(file, load=OmegaConf.load):
    return OmegaConf.create(deepcopy(_parsed(file.read())) or {}) if hasattr(file, "read") else load(file)


def _choices(overrides, defaults, self_added, real=defaults_list._create_interpolation_map):
    return real(overrides, defaults, self_added) if any(each.is_interpolation() for each in defaults) else None


def _mode(hydra, name, overrides, real=Hydra.get_mode):
    return (
        real(hydra, name, overrides) if any(each.startswith(("multirun", "hydra.mode")) for each in overrides) else None
    )


_parse = cache(grammar_parser.parse)


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    """For each job Hydra parses every file anew and composes twice, and each change of model collects garbage."""
    monkeypatch.setattr(OmegaConf, "load", _load)
    monkeypatch.setattr(defaults_list, "_create_interpolation_map", _choices)
    monkeypatch.setattr(Hydra, "get_mode", _mode)
    for module in (_utils, base):
        monkeypatch.setattr(module, "parse", _parse)
    gc.collect()
    gc.freeze()
    monkeypatch.setattr(gc, "collect", lambda *_: 0)
