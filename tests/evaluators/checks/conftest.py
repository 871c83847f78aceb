"""Each test here works in a copy of the manual's examples."""

import json
import shutil
from pathlib import Path

import pytest

from tracemark.evaluators.checks.base import attempt

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(autouse=True)
def own_folder(isolated, tmp_path):
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def only(monkeypatch):
    """From then on, the checks with other names pass without running."""

    def choose(wanted):
        def attempt_wanted(subject, name, check):
            return attempt(subject, name, check if name == wanted else lambda: None)

        monkeypatch.setattr("tracemark.evaluators.checks.suite.attempt", attempt_wanted)

    return choose


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


def failures(command, *overrides):
    reply = command("check", "length.tokens=48", *overrides)
    lines = [json.loads(line) for line in reply.out.splitlines()]
    failed = {line["check"]: line["fix"] for line in lines if not line["passed"]}
    assert lines and reply.code == (2 if failed else 0), reply.err
    return failed
