"""A client that never returns from a call costs a job neither its results nor its end."""

import threading
from contextlib import suppress
from unittest import mock

import pytest
import wandb

from tests.conftest import Run
from tracemark.evaluators.runtime import tracking

JOB = "run", "experiment=generate", "model=tiny", "data.limit=1", "length.tokens=8", "hydra.run.dir=run"


@pytest.fixture
def client(monkeypatch):
    """In place of every call that would start W&B's service. `client.hang` waits until the test is over."""
    client, over = mock.MagicMock(), threading.Event()
    client.setup().settings = wandb.Settings(init_timeout=0.01)
    client.init.return_value = client.run
    client.run.configure_mock(disabled=False, offline=False, dir="kept/files", url="a link", tags=(), id="id")
    for name in ("setup", "login", "init", "Artifact", "Table"):
        monkeypatch.setattr(wandb, name, getattr(client, name))
    within = tracking.within

    def impatient(seconds, call):
        """Time runs out once a call hangs, and not before, however slow the machine is."""
        assert seconds <= 300
        settled, outcome = threading.Event(), []

        def hang():
            settled.set()
            over.wait()
            raise ConnectionAbortedError

        def attempt():
            with suppress(ConnectionAbortedError):
                outcome.append(call())
            settled.set()

        client.hang = hang
        threading.Thread(target=attempt, daemon=True).start()
        assert settled.wait(60)
        return outcome[0] if outcome else within(0, over.wait)

    monkeypatch.setattr(tracking, "within", impatient)
    yield client
    over.set()


@pytest.mark.parametrize("name", ["login", "init", "run.log", "run.use_artifact", "run.log_artifact", "run.finish"])
def test_a_call_that_hangs_is_left_behind(command, client, name):
    client.configure_mock(**{f"{name}.side_effect": lambda *_, **__: client.hang()})
    reply = command(*JOB)
    assert reply.code == 0, reply.err
    assert len(Run("run").jsonl("samples")) == 1
    assert "incomplete (no answer" in reply.out
    if name.startswith("run."):
        assert "upload with `wandb sync kept`" in reply.out
        client.run.finish.assert_called_once_with(exit_code=0)


def test_a_server_that_cannot_be_reached_leaves_an_offline_run(command, client):
    client.run.offline = True
    client.init.side_effect = wandb.errors.CommError("timed out"), client.run
    reply = command(*JOB)
    assert [call.kwargs["mode"] for call in client.init.call_args_list] == [None, "offline"]
    assert client.init.call_args.kwargs["settings"].finish_timeout == 120  # or W&B would wait at the process's exit
    assert "offline; upload with `wandb sync kept`" in reply.out
