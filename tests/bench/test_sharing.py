"""Jobs on one store: who waits for whom, and what a read costs."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tracemark.bench import hashing
from tracemark.bench.store import batch_files
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace


def job(keys, work=lambda batch: None):
    """Returns the rows, and the keys that it computed itself."""
    workspace, own = Workspace(Store(), torch.device("cpu"), 2), []

    def rows(batch):
        work([keys[index] for index in batch])
        own.extend(keys[index] for index in batch)
        return {"n": np.array([int(keys[index]) for index in batch])}

    stage = workspace.store.stage("judge", {})
    found = stage.collect(keys, lambda missing: workspace.in_batches("", missing, [0] * len(keys), rows))
    assert found["n"].tolist() == list(map(int, keys))
    return own


@pytest.mark.parametrize("second", ["4567", "0123"])
def test_two_jobs_compute_at_once_and_nothing_twice(second):
    together, met = threading.Barrier(2, timeout=60), set()

    def work(batch):
        if threading.get_ident() not in met:
            met.add(threading.get_ident())
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        done = list(pool.map(lambda keys: job(list(keys), work), ["0123", second]))
    assert sorted(done[0] + done[1]) == sorted({*"0123", *second}) and all(done)


def test_the_batch_of_a_job_that_fails_is_taken_over():
    claimed, others_done = threading.Event(), threading.Event()

    def fail(batch):
        claimed.set()
        assert others_done.wait(60)
        raise OSError

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(job, list("0123"), fail)
        assert claimed.wait(60)
        assert job(list("0123"), lambda batch: others_done.set()) == list("2301")
        assert isinstance(first.exception(), OSError)


@pytest.mark.parametrize("index", ["kept", "absent", "damaged"])
def test_a_read_opens_only_its_own_batches(monkeypatch, index):
    job([str(number) for number in range(40)])
    (file,) = Store().root.glob("*/*/.index")
    if index != "kept":
        file.unlink() if index == "absent" else file.write_bytes(b"no database" * 99)
        assert job(["7"]) == job(["9"]) == []
    opened, real = [], batch_files._batch
    monkeypatch.setattr(batch_files, "_batch", lambda *given: (opened.append(1), real(*given))[1])
    assert job(["6", "7", "30"]) == [] and len(opened) == 2
    assert job(["99"]) == ["99"] and len(opened) == 2


def test_shorter_items_get_whole_batches_again_after_a_lack_of_memory():
    lengths = [100] * 8 + [10] * 8

    def work(batch):
        if sum(lengths[index] for index in batch) > 200:
            raise torch.OutOfMemoryError
        return {"n": np.array(batch)}

    batches = Workspace(Store(), torch.device("cpu")).in_batches("", range(16), lengths, work, size=4)
    assert [len(batch) for batch, _ in batches] == [2, 2, 2, 2, 4, 4]


def test_a_large_file_is_hashed_once_for_all_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "WORTH_NOTING", 1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (file := tmp_path / "weights").write_bytes(b"abc")
    first, then = hashing.file_digest(file), file.stat()
    assert first.startswith("ba7816bf")
    hashing._read_digest.cache_clear()
    assert hashing.file_digest(file) == first and hashing._read_digest.cache_info().misses == 0
    (other := tmp_path / "other").write_bytes(b"abd")
    os.utime(other, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert hashing.file_digest(other.replace(file)) != first
