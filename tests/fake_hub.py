"""A hub in memory. The clients are the real ones, and only their transport is replaced, so no socket is opened."""

import hashlib
import io
import json
import re
from functools import cache
from importlib import import_module
from urllib.parse import parse_qs

import pytest
import torch
from huggingface_hub import HfFileSystem, constants, set_client_factory
from huggingface_hub.utils._http import default_client_factory, hf_request_event_hook
from safetensors.torch import load_file

from tracemark.bench.models import hub, tiny
from tracemark.evaluators.experiments.watermark import task_accuracy

# The hub's client is built on httpx before version 2, and on httpx2 since.
http = import_module(type(default_client_factory()).__module__.partition(".")[0])
API = re.compile(r"/api/(?:models|datasets)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
FILE = re.compile(r"(?:/datasets)?/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
WORDS = tiny.WORDS.split()


def prose(number, words=40):
    return " ".join(WORDS[(number * 7 + place * (number % 11 + 1)) % len(WORDS)] for place in range(words))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def data_set(config, **splits):
    files = [{"split": split, "path": f"{split}.jsonl"} for split in splits]
    card = f"---\nconfigs: {json.dumps([{'config_name': config, 'data_files': files}])}\n---\n"
    return {"README.md": card.encode(), **{f"{split}.jsonl": lines(rows) for split, rows in splits.items()}}


def checkpoint(folder):
    """With the other formats that real repositories hold."""
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    return files | {"pytorch_model.bin": b"unused", "onnx/config.json": b"{}", "README.md": b"unused"}


PAGES = [{"text": f"{number} {prose(number, 120)}"} for number in range(40)]
PROBLEMS = [{"question": f"{number} {prose(number, 6)}", "answer": f"{prose(number)} #### 1"} for number in range(40)]


@cache
def repositories():
    masked, causal = checkpoint(tiny.Tiny(name="tiny").folder()), checkpoint(tiny.perplexity_model_folder())
    modules = [{"type": "models.Transformer", "path": ""}, {"type": "models.Pooling", "path": "1_Pooling"}]
    pooling = {"modules.json": json.dumps(modules).encode(), "1_Pooling/config.json": b'{"pooling_mode": "mean"}'}
    t5, pickled = checkpoint(tiny.seq2seq_folder()), io.BytesIO()
    torch.save(load_file(tiny.seq2seq_folder() / "model.safetensors"), pickled)
    return {
        **dict.fromkeys(("lab/model", "lab/rival", "lab/rewriter"), masked),
        **dict.fromkeys(("lab/judge", "lab/paraphraser"), causal),
        "lab/encoder": masked | pooling,
        "lab/dipper": {"config.json": t5["config.json"], "pytorch_model.bin": pickled.getvalue()},
        "google-t5/t5-small": t5,
        "allenai/c4": data_set("realnewslike", train=PAGES[:1], validation=PAGES),
        "openai/gsm8k": data_set("main", train=PROBLEMS[:32], test=PROBLEMS[32:]),
    }


class FakeHub:
    def __init__(self, assets):
        self.assets = assets
        self.repositories, self.addresses = dict(repositories()), {}
        self.gated, self.commit, self.is_up, self.tells_sizes = set(), "a" * 40, True, True
        self.requests, self.fetched = [], []

    def cut(self):
        """As for a new process, on a node that has no route."""
        self.is_up = False
        self.forget()

    def forget(self):
        self.requests.clear()
        self.fetched.clear()
        hub._download.cache_clear()
        task_accuracy._test_set.cache_clear()
        HfFileSystem.clear_instance_cache()

    def large_files(self):
        """The weights, once for each time that they were fetched, and the splits whose rows are kept."""
        splits = [f"{file.parts[-3]} {file.name.split('-')[1]}" for file in self.assets.glob("*/*/*/*.json")]
        return sorted(splits + [name for name in self.fetched if name.endswith((".safetensors", ".bin"))])

    def __call__(self, request):
        self.requests.append(request)
        if not self.is_up:
            raise http.ConnectError("no route to host")
        if (body := self.addresses.get(str(request.url))) is not None:
            return http.Response(200, content=body)
        found = API.fullmatch(request.url.path) or FILE.fullmatch(request.url.path)
        if not found or found[1] not in self.repositories:
            return http.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        return self._listing(request, *found.groups()) if found.re is API else self._file(request, *found.groups())

    def _listing(self, request, repo, call, revision, folder):
        if revision not in (None, "main") and len(revision) != 40:
            return http.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = self.repositories[repo]
        if call in (None, "revision"):
            siblings = [{"rfilename": name} for name in files]
            return http.Response(200, json={"id": repo, "sha": self.commit, "siblings": siblings})
        asked = parse_qs(request.read().decode()).get("paths", files)
        listed = [
            {"type": "file", "path": name, "size": len(body) * self.tells_sizes, "oid": hashlib.sha1(body).hexdigest()}
            for name, body in files.items()
            if name in asked and name.startswith(folder)
        ]
        return http.Response(200, json=listed)

    def _file(self, request, repo, revision, name):
        if repo in self.gated:
            return http.Response(401, headers={"X-Error-Code": "GatedRepo"})
        headers = {"X-Repo-Commit": self.commit if revision == "main" else revision}
        if (body := self.repositories[repo].get(name)) is None:
            return http.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = hashlib.sha1(body).hexdigest()
        if request.method == "HEAD":
            return http.Response(200, headers=headers | {"Content-Length": str(len(body))})
        self.fetched.append(f"{repo}/{name}")
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            return http.Response(206, headers=headers, content=body[int(span[1]) : int(span[2]) + 1])
        return http.Response(200, headers=headers, content=body)


@pytest.fixture
def fake_hub(tmp_path, monkeypatch):
    from datasets import config

    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_TOKEN_PATH"):
        monkeypatch.setattr(constants, name, str(tmp_path / "hf" / name))
    monkeypatch.setattr(config, "HF_DATASETS_CACHE", tmp_path / "hf" / "datasets")
    monkeypatch.setattr(config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    for module in (constants, config):
        monkeypatch.setattr(module, "HF_HUB_OFFLINE", False)
    served = FakeHub(tmp_path / "hf" / "HF_ASSETS_CACHE")
    served.forget()
    hooks = {"request": [hf_request_event_hook]}
    set_client_factory(lambda: http.Client(transport=http.MockTransport(served), event_hooks=hooks))
    yield served
    set_client_factory(default_client_factory)
    served.forget()
