"""Keeps the suite quick by sparing libraries work that they repeat.

A test that takes the `real_hydra` fixture, and any process that is started afresh, has Hydra as users do.
"""

import gc
import pickle
from copy import copy
from functools import cache
from types import SimpleNamespace
from unittest import mock

import pytest
from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.hydra import Hydra
from hydra.core.object_type import ObjectType
from omegaconf import _utils, base, grammar_parser

from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.runtime import hardware

_files, _copies = {}, {}


def _file(repository, config_path, real=ConfigRepository.load_config):
    """Ours and Hydra's own are read once. A user's may be edited, so they are read every time."""
    source = repository._find_object_source(config_path, ObjectType.CONFIG)
    if source is None or not (source.provider in ("hydra", "schema") or source.path == str(CONF)):
        return real(repository, config_path)
    if config_path not in _files:
        _files[config_path] = real(repository, config_path)
    return _files[config_path]


def _copy(key, make):
    if key not in _copies:
        _copies[key] = pickle.dumps(make())
    return pickle.loads(_copies[key])


def _part(loader, default, repo, real=ConfigLoaderImpl._load_single_config):
    if isinstance(default, list):
        return SimpleNamespace(config=_copy(str(default), lambda: _merge(loader, default, repo)))
    if repo.load_config(default.config_path) is not _files.get(default.config_path):
        return real(loader, default, repo)
    return _copy((default.config_path, default.package), lambda: real(loader, default, repo))


def _merged(loader, defaults, repo):
    """Hydra's own files come first, and are merged once. Each merge would also walk the whole tree."""
    count = next((n for n, each in enumerate(defaults) if not each.config_path.startswith("hydra/")), len(defaults))
    with mock.patch.object(base.Box, "_re_parent", lambda node: None):
        merged = _merge(loader, [defaults[:count], *defaults[count:]], repo)
    merged._re_parent()
    return merged


def _choices(overrides, defaults, self_added, real=defaults_list._create_interpolation_map):
    return real(overrides, defaults, self_added) if any(each.is_interpolation() for each in defaults) else None


def _mode(hydra, config_name, overrides, real=Hydra.get_mode):
    chosen = any(each.startswith(("multirun", "hydra.mode")) for each in overrides)
    return real(hydra, config_name, overrides) if chosen else None


_merge, _parse = ConfigLoaderImpl._compose_config_from_defaults_list, cache(grammar_parser.parse)
_RATES = {name: cache(getattr(hardware, name)) for name in ("matmul_rate", "copy_rate")}


def shorten_hydra(monkeypatch):
    """For each job Hydra parses every file anew and composes twice."""
    monkeypatch.setattr(ConfigRepository, "load_config", _file)
    monkeypatch.setattr(ConfigRepository, "__deepcopy__", lambda repository, _: copy(repository), raising=False)
    monkeypatch.setattr(ConfigLoaderImpl, "_load_single_config", _part)
    monkeypatch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", _merged)
    monkeypatch.setattr(defaults_list, "_create_interpolation_map", _choices)
    monkeypatch.setattr(Hydra, "get_mode", _mode)
    for module in (_utils, base):
        monkeypatch.setattr(module, "parse", _parse)


@pytest.fixture
def real_hydra():
    """Leaves Hydra and OmegaConf unpatched."""


@pytest.fixture(autouse=True)
def shortcuts(monkeypatch, request):
    if "real_hydra" not in request.fixturenames:
        shorten_hydra(monkeypatch)
    for name, rate in _RATES.items():  # or each dry run times this machine anew
        monkeypatch.setattr(hardware, name, rate)
    gc.collect()  # once for a test, and not at each change of model
    gc.freeze()
    monkeypatch.setattr(gc, "collect", lambda *_: 0)
