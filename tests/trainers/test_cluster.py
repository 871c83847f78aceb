"""How a group ends, and what it leaves in its caller's process."""

import logging

import pytest
import torch

from tracemark.bench.errors import TracemarkError
from tracemark.trainers.cluster import LOGGERS, launch

REFUSAL = "no room for tracemark.bench.errors.TracemarkError: here"


def refuse_while_the_leader_waits(group, device):
    if not group.leads:
        raise TracemarkError(REFUSAL)
    group.gather(None)


@pytest.fixture
def talkative(caplog):
    for name in LOGGERS:
        caplog.set_level(logging.INFO, name)
    yield
    assert [logging.getLogger(name).level for name in LOGGERS] == [logging.INFO] * len(LOGGERS)


@pytest.mark.slow
def test_one_members_refusal_ends_the_others_and_arrives_whole(talkative, capfd):
    with pytest.raises(TracemarkError) as raised:
        launch(refuse_while_the_leader_waits, torch.device("cpu"), 2, 1)
    assert str(raised.value) == REFUSAL
    assert capfd.readouterr().err == ""


def test_training_is_quiet_and_leaves_the_loggers_levels(talkative, run, caplog, monkeypatch):
    for name in LOGGERS:
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
    run("experiment=train", "trainer.max_steps=1")
    assert not [record for record in caplog.records if record.name.startswith("lightning")]
