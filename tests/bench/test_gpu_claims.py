"""Jobs on one machine, which pretends to have four GPUs."""

import multiprocessing
import os
import signal
import weakref
from contextlib import ExitStack, nullcontext
from functools import lru_cache
from types import SimpleNamespace

import pytest
import torch

from tracemark.bench.execution import gpu_claims
from tracemark.bench.execution.gpu_claims import claimed, own_device, visible_first

ANY = torch.device("cuda")


class Waits(Exception):
    pass


def refuse_to_wait(seconds):
    raise Waits


@pytest.fixture
def four_gpus(monkeypatch, tmp_path):
    """A job that would wait raises `Waits`."""

    def cards():
        return [card for card in os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3").split(",") if card]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards()))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=cards()[index]))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(gpu_claims, "time", SimpleNamespace(sleep=refuse_to_wait))
    monkeypatch.setattr(gpu_claims, "_used", set())


@pytest.fixture
def start(four_gpus):
    """Starts a job that runs until the test ends, and gives its GPU's index."""
    with ExitStack() as running:
        yield lambda device=ANY: running.enter_context(own_device(torch.device(device))).index


def test_each_job_takes_a_gpu_of_its_own_and_the_fifth_waits(start, caplog):
    assert [start("cuda:1"), start(), start(), start()] == [1, 0, 2, 3]
    assert start("cpu") is None and not caplog.records
    with pytest.raises(Waits):
        start()
    assert "hold cuda:0, cuda:1, cuda:2, cuda:3" in caplog.text


def test_a_named_gpu_is_waited_for_though_others_are_free(start):
    start("cuda:2")
    with pytest.raises(Waits):
        start("cuda:2")


def test_a_card_is_one_card_under_any_index(start, monkeypatch):
    start("cuda:3")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert start() == 1
    with pytest.raises(Waits):
        start()
    assert visible_first([1]) == "1,3"


def test_a_job_of_several_gpus_holds_none_until_it_can_have_all(start, monkeypatch):
    first = ExitStack()
    assert first.enter_context(claimed(range(4), 3)) == [0, 1, 2]

    def meanwhile(seconds):
        monkeypatch.setattr(gpu_claims.time, "sleep", refuse_to_wait)
        assert start() == 3
        first.close()

    monkeypatch.setattr(gpu_claims.time, "sleep", meanwhile)
    with claimed(range(4), 2) as own:
        assert own == [0, 1] and start() == 2


def test_a_killed_job_frees_its_gpu(start):
    context = multiprocessing.get_context("fork")
    holding = context.Event()
    job = context.Process(target=lambda: (start("cuda:0"), holding.set(), signal.pause()), daemon=True)
    job.start()
    assert holding.wait(60)
    with pytest.raises(Waits):
        start("cuda:0")
    job.kill()
    job.join()
    assert start("cuda:0") == 0


def test_a_worker_returns_to_the_gpu_that_has_its_context(start):
    with claimed([0, 1], 2), own_device(ANY) as device:
        assert device.index == 2
    assert start() == 2


def test_a_failed_job_leaves_no_tensor_for_the_next(four_gpus, monkeypatch):
    tensors, alive = [], []
    table = lru_cache(lambda: torch.ones(1))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: alive.append([each() is not None for each in tensors]))

    def job():
        weights = torch.ones(1)
        tensors.extend(map(weakref.ref, (weights, table())))
        raise MemoryError

    with pytest.raises(ValueError), own_device(ANY, table):
        try:
            job()
        except MemoryError as error:
            raise ValueError from error
    assert alive == [[False, False]]
