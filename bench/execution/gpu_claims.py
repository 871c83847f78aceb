"""One user's jobs on a machine never share a GPU, so each may size its batches for the whole card.

A claim is a file lock, which the system frees if its holder is killed.
"""

import gc
import getpass
import os
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log

RETRY_SECONDS = 1.0
_used: set[int] = set()
"""A process keeps a CUDA context on every GPU that it has used, so a launcher's worker returns to its own."""


@contextmanager
def own_device(device: torch.device, *caches: Any) -> Iterator[torch.device]:
    """The device for a job of one process: the GPU that it names, or else any that is free.

    `caches` are functions under `functools.lru_cache` that keep tensors on it.
    """
    if device.type != "cuda":
        yield device
        return
    visible = sorted(range(torch.cuda.device_count()), key=lambda index: index not in _used)
    with claimed(visible if device.index is None else [device.index], 1) as (index,), torch.cuda.device(index):
        _used.add(index)
        try:
            yield torch.device("cuda", index)
        except BaseException as error:
            _drop_locals(error)
            raise
        finally:  # the process may live on, and the next job needs the memory
            for cache in caches:
                cache.cache_clear()
            gc.collect()
            with suppress(RuntimeError):  # after a CUDA error this fails too, and must not hide it
                torch.cuda.empty_cache()


@contextmanager
def claimed(candidates: Sequence[int], count: int) -> Iterator[list[int]]:
    """The first `count` of these GPUs that are free. It holds none while it waits, so jobs cannot deadlock."""
    locks = {index: FileLock(_lock_file(index)) for index in candidates}
    told = False
    while True:
        with ExitStack() as held:
            taken: list[int] = []
            for index, lock in locks.items():
                if len(taken) < count and _take(lock, held):
                    taken.append(index)
            if len(taken) == count:
                yield taken
                return
        if not told:
            busy = ", ".join(f"cuda:{index}" for index in sorted(set(locks) - set(taken)))
            log.warning("Waiting for a free GPU: other tracemark jobs hold %s", busy)
            told = True
        time.sleep(RETRY_SECONDS)


def visible_first(indices: Sequence[int]) -> str:
    """The CUDA_VISIBLE_DEVICES under which a new process has these GPUs as cuda:0, cuda:1 and so on.

    The others follow, since Lightning hands such a process a random state for every GPU that its parent sees.
    """
    names = _visible_names()
    others = (index for index in range(len(names)) if index not in indices)
    return ",".join(names[index] for index in (*indices, *others))


def _visible_names() -> list[str]:
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in listed.split(",")][:count] if listed else list(map(str, range(count)))


def _lock_file(index: int) -> Path:
    """Named by the card, since its index differs with each job's CUDA_VISIBLE_DEVICES."""
    listed = _visible_names()[index]
    name = listed if listed.startswith("MIG-") else str(torch.cuda.get_device_properties(index).uuid)
    user = os.getuid() if os.name == "posix" else getpass.getuser()  # a container's user may have no name
    return Path(tempfile.gettempdir(), f"tracemark-gpus-{user}", f"{name.replace('/', '-')}.lock")


def _take(lock: FileLock, held: ExitStack) -> bool:
    try:
        held.enter_context(lock.acquire(blocking=False))
    except Timeout:
        return False
    except OSError as error:
        raise TracemarkError(
            f"cannot claim a GPU with {lock.lock_file}: {error.strerror}. Set TMPDIR to a folder on this machine"
        ) from error
    return True


def _drop_locals(error: BaseException | None) -> None:
    """A sweep keeps each job's error until its end, and the error's frames would keep the job's tensors."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
