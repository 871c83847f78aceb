"""A name from an earlier release is refused with what to write in its place."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.releases import KEPT


@pytest.mark.parametrize(
    ("overrides", "step"),
    [
        ("experiment=watermark_table1", "It is now experiment=dgmark_table2"),
        ("experiment=calibration", "It is now experiment=false_positives"),
        ("model.suggests.judge=tiny", "`suggests` is now `recommended`"),
        ("+model.suggests.judge=tiny", "`suggests` is now `recommended`"),
        ("experiment=my_tasks", "`suggests` is now `recommended`"),
        ("experiment=generate watermark=copied", "`_target_: tracemark.Order`"),
        ("experiment=generate watermark=skipmark", "`from tracemark import Order`"),
    ],
)
def test_the_error_gives_the_step(command, monkeypatch, overrides, step):
    installed = [
        place for place in sys.path if not Path(place, "bench").exists()
    ]  # a checkout has a `bench` of its own
    monkeypatch.setattr(sys, "path", installed)
    shutil.copytree(KEPT / "conf", "conf")
    shutil.copy(KEPT / "skipmark.py", ".")
    error = command("run", "model=tiny", "logger=none", *overrides.split()).error
    assert step in error and "Choose from" not in error
