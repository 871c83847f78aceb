"""A wandb-workspaces that is broken is told from one that is absent."""

import sys
from importlib.machinery import PathFinder

import pytest

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.render.wandb_views import workspaces


@pytest.fixture(autouse=True)
def not_imported(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("wandb_workspaces")]:
        monkeypatch.delitem(sys.modules, name)


def test_a_failed_import_names_its_cause(tmp_path, monkeypatch):
    (tmp_path / "wandb_workspaces.py").write_text("import wandb_gql_of_old")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(TracemarkError, match=r"is installed, but .*wandb_gql_of_old.* Upgrade it"):
        workspaces("team", "project")


def test_an_absent_package_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TracemarkError, match="workspaces extra"):
        patch.setattr(PathFinder, "find_spec", lambda *_: None)
        workspaces("team", "project")
