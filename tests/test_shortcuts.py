"""The suite's shortcuts through Hydra change no config."""

import shutil
from pathlib import Path

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import OmegaConf

from tests.shortcuts import shorten_hydra
from tracemark.evaluators.config.compose import Config

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
JOBS = [
    "",
    "experiment=generate model=tiny watermark=racemark logger=none",
    "experiment=watermark model=llada2 watermark=dmark ~watermark.channel.order_by attack=dipper +n=3 seed=${n}",
    "experiment=attribution_table1 scale=cpu trainer=fsdp launcher=joblib",
    "experiment=dgmark_table2 length=t64_b16 length.steps=8 mode=dual",
    "experiment=tasks task=gsm8k multirun=tasks",
    "experiment=watermark watermark=skipmark attribution=nearest",
]


def composed():
    """As YAML, so that the order of the keys counts too."""
    configs = [Config.compose(job.split()) for job in JOBS]
    return [(OmegaConf.to_yaml(config.composed), config.values) for config in configs]


def test_they_compose_what_the_real_hydra_does(real_hydra):
    shutil.copytree(EXAMPLES / "conf", "conf")
    assert ConfigLoaderImpl._load_single_config.__module__.startswith("hydra.")
    real = composed()
    with pytest.MonkeyPatch.context() as patch:
        shorten_hydra(patch)
        assert composed() == real
        assert composed() == real, "now from the copies that they keep"
