"""What counts as cached. The client is the real one, with its calls to the hub replaced."""

import json
from types import SimpleNamespace

import pytest
from huggingface_hub import HfApi, RepoFile, constants

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub

REPO, COMMIT = "nobody/encoder", "a" * 40
MODULES = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
TOP = ["config.json", "tokenizer.json", "modules.json", "model.safetensors"]
INNER = ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors"]


@pytest.fixture
def served(tmp_path, monkeypatch):
    root = tmp_path / "hub" / "models--nobody--encoder"
    served = SimpleNamespace(root=root, folder=root / "snapshots" / COMMIT, calls=[], head=COMMIT)

    def info(*_, **__):
        served.calls.append("info")
        return SimpleNamespace(sha=served.head)

    def download(repo, filename, revision, **_):
        served.calls.append(filename)
        file = root / "snapshots" / revision / filename
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([{"type": f"models.{kind}", "path": path} for kind, path in MODULES.items()]))
        return str(file)

    files = [RepoFile(path=name, size=1, oid="b" * 40) for name in (*TOP, *INNER, "onnx/config.json", "model.bin")]
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(root.parent))
    monkeypatch.setattr(HfApi, "repo_info", info)
    monkeypatch.setattr(HfApi, "list_repo_tree", lambda *_, **__: files)
    monkeypatch.setattr("huggingface_hub._snapshot_download.hf_hub_download", download)
    monkeypatch.setattr(hub, "_download", hub._download.__wrapped__)
    return served


def test_a_model_with_subfolders_is_cached_once_downloaded(served):
    assert not hub.is_local(REPO) and not hub.is_local("not/a/hub id") and not served.calls
    assert hub.locate(REPO) == served.folder and set(served.calls) == {"info", *TOP}
    served.calls.clear()
    assert hub.is_local(REPO) and hub.locate(REPO) == served.folder and not served.calls


@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("listed", [True, False])
def test_part_of_a_model_is_not_cached(served, lost, listed, monkeypatch):
    hub.locate(REPO, weights=False)
    if not listed:  # as transformers leaves the cache
        monkeypatch.setattr("huggingface_hub._snapshot_download.read_tree_cache", lambda *_: None)
    assert not hub.is_local(REPO)
    assert (hub.locate(REPO) / lost).exists() and hub.is_local(REPO)
    (served.folder / lost).unlink()
    assert not hub.is_local(REPO)


def test_an_encoders_modules_come_once_from_its_weights_commit_and_leave_its_fingerprint(served):
    before = hub.fingerprint(hub.locate(REPO))
    served.head, served.calls = "c" * 40, []
    assert hub.locate_modules(REPO) == [(kind, served.folder / path) for kind, path in MODULES.items()]
    hub.locate_modules(REPO)
    assert sorted(served.calls) == [*INNER, "info"] and hub.fingerprint(hub.locate(REPO)) == before
    (served.folder / INNER[-1]).unlink()
    hub.locate_modules(REPO)
    assert (served.folder / INNER[-1]).exists()


def test_without_a_network_the_command_that_fetches_it_is_named(served, monkeypatch):
    def down(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(HfApi, "repo_info", down)
    with pytest.raises(TracemarkError, match=r"cannot be reached \(no route\).* download .*path=nobody/encoder"):
        hub.locate(REPO)
