"""Times decodes against each other, a step at a time, so that a slow moment falls on them all alike."""

import weakref
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tracemark.bench.decoding.loop import Steps
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.devices import clock
from tracemark.bench.models.base import Denoiser
from tracemark.bench.store.batch_files import Arrays

WARM_STEPS = 2  # memory peaks in a block's first steps, when most is masked


class Timed(NamedTuple):
    seconds: float
    passes: int
    result: Arrays


@without_cudnn_attention()
def interleave(denoiser: Denoiser, runs: Mapping[str, Steps], on_step: Callable[[float], object]) -> dict[str, Timed]:
    """Always advance the run that is least far along."""
    done, seconds, finished = dict.fromkeys(runs, 0.0), dict.fromkeys(runs, 0.0), dict[str, Timed]()
    passes: dict[str, list[int]] = {name: [] for name in runs}
    while done:
        name = min(done, key=done.__getitem__)
        denoiser.on_pass, result = passes[name].append, None
        started = clock(denoiser.device)
        try:
            done[name] = next(runs[name])
        except StopIteration as end:
            result = end.value
        seconds[name] += clock(denoiser.device) - started
        if result is not None:
            finished[name] = Timed(seconds[name], sum(passes[name]), result)
            del done[name]
        on_step(min(done.values(), default=1.0))
    return finished


@without_cudnn_attention()
def warm_up(steps: Steps, device: torch.device) -> int:
    """Run the first steps. Returns the most bytes that they held at once, beside the weights."""
    peak = peak_bytes(lambda: list(islice(steps, WARM_STEPS)), device)
    steps.close()
    return peak


def peak_bytes(work: Callable[[], object], device: torch.device) -> int:
    """Beyond what was held before."""
    if device.type != "cuda":
        with LiveTensors() as tensors:
            work()
        return tensors.peak
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    work()
    return torch.cuda.max_memory_allocated(device) - before


class LiveTensors(TorchDispatchMode):
    """Counts the bytes of tensors that operators return, for as long as they live. A CPU has no such counter."""

    live = peak = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **kwargs or {})
        given = {id(storage) for storage in _storages((args, kwargs))}
        for storage in _storages(result):
            if id(storage) not in given:
                given.add(id(storage))
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


def _storages(tree: Any) -> list[torch.UntypedStorage]:
    return [leaf.untyped_storage() for leaf in tree_leaves(tree) if torch.is_tensor(leaf) and not leaf.is_mkldnn]
