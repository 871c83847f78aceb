"""Keeps the suite quick by sparing libraries work that they repeat. Tests of the real command run without these."""

import gc
from copy import deepcopy
from functools import cache

import pytest
import yaml
from omegaconf import OmegaConf, _utils, base, grammar_parser


@cache
def _parsed(text):
    return yaml.load(text, Loader=_utils.get_yaml_loader())


def _load(file, load=OmegaConf.load):
    return OmegaConf.create(deepcopy(_parsed(file.read())) or {}) if hasattr(file, "read") else load(file)


_parse = cache(grammar_parser.parse)


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch):
    """Hydra parses each YAML file and interpolation anew for every job, and each change of model collects garbage."""
    monkeypatch.setattr(OmegaConf, "load", _load)
    for module in (_utils, base):
        monkeypatch.setattr(module, "parse", _parse)
    gc.collect()
    gc.freeze()
