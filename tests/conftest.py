import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
import torch
import wandb
from threadpoolctl import threadpool_limits

from tests.shortcuts import real_hydra, shortcuts  # noqa: F401
from tests.simulated_cuda import simulated_cuda
from tracemark import cli
from tracemark.bench.execution.progress import notice
from tracemark.bench.models.tiny import Tiny
from tracemark.bench.store.stages import Store
from tracemark.bench.watermarks.keys import DEMO_KEY
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.runtime.library_logs import QUIET
from tracemark.evaluators.runtime.process import prepare_process

SHARED = Path(os.environ.get("TRACEMARK_DATA") or Path(__file__).parents[2] / "shared" / "data").resolve()
prepare_process()
os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}  # each worker has one core, and forks
torch.set_num_threads(1)
threadpool_limits(1)


def isolate(monkeypatch, folder):
    """No test sees the user's key, data, store or W&B login, or writes outside its own folder.

    The key is set, to the public benchmark key. A test of what happens without one takes `no_key`.
    """
    for name in list(os.environ):
        if name.startswith(("TRACEMARK_", "WANDB_")) and name not in QUIET:
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRACEMARK_KEY", DEMO_KEY)
    monkeypatch.setenv("TRACEMARK_STORE", str(folder / "store"))
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(folder / "home" / name))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.chdir(folder)
    notice.cache_clear()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def no_key(monkeypatch):
    monkeypatch.delenv("TRACEMARK_KEY")


@pytest.fixture
def public_data(monkeypatch):
    """Only an absent folder skips. Where it is present, a missing file fails the test."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets; set TRACEMARK_DATA")
    monkeypatch.setenv("TRACEMARK_DATA", str(SHARED))
    return SHARED


@pytest.fixture
def checkpoint_files(public_data):
    folder = public_data.parent / "checkpoints"
    if public_data.parent.name != "shared" and not folder.is_dir():
        pytest.skip("needs LLaDA's and Dream's configs in checkpoints/, beside TRACEMARK_DATA")
    return folder


def quick(cases, *kept):
    """Parameters of which only `kept` run in `make test`. `make test-all` runs the others too."""
    assert set(kept) <= set(cases)
    return [case if case in kept else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def first_few(cases, count=1):
    """Like `quick`, for the first `count` of the parameters. A tuple holds a case's several arguments."""
    spread = (case if isinstance(case, tuple) else (case,) for case in cases[count:])
    return [*cases[:count], *(pytest.param(*case, marks=pytest.mark.slow) for case in spread)]


def require(found, what):
    """.ci/run installs the programs that tests need, so there a missing one is a failure."""
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture
def isolation():
    from tracemark.evaluators.tasks.sandbox import _isolated

    require(not isinstance(_isolated(), str), f"bubblewrap ({_isolated()})")


@pytest.fixture(scope="session")
def tiny():
    return Tiny(name="tiny", lora_targets=("Wqkv",))


@pytest.fixture(scope="session")
def denoiser(tiny):
    return tiny.load()


@pytest.fixture
def workspace(tmp_path):
    return Workspace(Store(tmp_path / "store"), torch.device("cpu"), batch_size=4)


@pytest.fixture
def cuda():
    """A simulated `cuda:0`, which `device=auto` chooses. The value counts the waits for it."""
    with simulated_cuda() as device:
        yield device


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one line that ends a refused command."""
        assert self.code == 2, self.out + self.err
        assert "Traceback" not in self.err
        last = self.err.splitlines()[-1]
        assert last.startswith("tracemark: ")
        return last


@pytest.fixture
def command(capsys, monkeypatch):
    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["tracemark"])
        capsys.readouterr()
        with mock.patch.dict(os.environ):
            code = cli.main([str(argument) for argument in arguments])
        return Reply(code, *capsys.readouterr())

    return call


BIN = Path(sys.executable).parent


def in_a_process(*arguments, before=()):
    """The real command, in a process of its own."""
    command = [*before, BIN / "tracemark", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=400)


def forked(*arguments, prepare=lambda: None):
    """The command in a copy of this process, which need import nothing: for a test of its death, or of W&B."""

    def child(out, err):
        os.dup2(out.fileno(), 1), os.dup2(err.fileno(), 2)
        sys.stdout, sys.stderr = (os.fdopen(n, "w", encoding=os.environ.get("PYTHONIOENCODING")) for n in (1, 2))
        prepare()
        code = cli.main(list(map(str, arguments)))
        wandb.teardown()
        sys.exit(code)

    wandb.teardown()  # an earlier test's connection would not work in the copy
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = multiprocessing.get_context("fork").Process(target=child, args=(out, err))
        process.start()
        process.join(400)
        process.kill()
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())


@pytest.fixture
def forked_members(monkeypatch):
    """A job's processes start as copies of this one, and so import nothing."""
    from tracemark.trainers import cluster

    real = cluster._QuietDDP
    monkeypatch.setattr(cluster, "_QuietDDP", lambda start_method, **rest: real(start_method="fork", **rest))


class Run:
    def __init__(self, folder):
        self.folder = folder = Path(folder)
        self.results = json.loads((folder / "results.json").read_text())
        self.rows, self.cost = self.results["rows"], self.results["cost"]

    def jsonl(self, name):
        with (self.folder / f"{name}.jsonl").open() as file:
            return [json.loads(line) for line in file]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs one job on the tiny model, with short answers, few resamples and no W&B.

    Figures are built, but only with `drawn` are they rasterised; otherwise their files are empty.
    """
    monkeypatch.setattr("tracemark.evaluators.stats.bootstrap.RESAMPLES", 100)
    folders = (tmp_path / f"run{number}" for number in range(1000))

    def call(*overrides, drawn=False):
        folder = next(folders)
        defaults = ["model=tiny", "logger=none", "length.tokens=16", "length.block=8", "data.limit=12"]
        given = {override.partition("=")[0] for override in overrides}
        kept = [default for default in defaults if default.partition("=")[0] not in given]
        with nullcontext() if drawn else mock.patch("matplotlib.figure.Figure.savefig", lambda _, path: path.touch()):
            reply = command("run", *kept, *overrides, f"hydra.run.dir={folder}")
        assert reply.code == 0, reply.err
        return Run(folder)

    return call
