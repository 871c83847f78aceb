"""What a job's stages share: the store, the device, one loaded model and the count of work done."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from bench.errors import TracemarkError, first_line
from bench.hashing import digest
from bench.models.base import Denoiser, Model
from bench.store import Store

T = TypeVar("T")


@dataclass
class Cost:
    """Work really done. A pass is one sequence through one model, so batching does not change it."""

    forward_passes: int = 0
    train_steps: int = 0
    judge_passes: int = 0
    paraphrases: int = 0


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise TracemarkError(f"device={name} is not usable ({first_line(error)}). Try device=auto") from None


@dataclass
class Workspace:
    store: Store = field(default_factory=Store)
    device: torch.device = field(default_factory=lambda: choose_device("auto"))
    batch_size: int = 16
    cost: Cost = field(default_factory=Cost)
    _resident: dict[str, Any] = field(default_factory=dict, repr=False)

    def numerics(self, model: Model) -> dict[str, Any]:
        """The part of a stage's identity that says whose arithmetic this is."""
        return {"model": model.fingerprint(), "dtype": model.dtype, "device": self.device.type}

    def resident(self, key: Any, load: Callable[[], T]) -> T:
        """Models take turns on the device: loading one frees the last."""
        name = digest(key)
        if name not in self._resident:
            self.release()
            self._resident[name] = load()
        return self._resident[name]

    def denoiser(self, model: Model) -> Denoiser:
        denoiser = self.resident(self.numerics(model), lambda: model.load(self.device))
        denoiser.on_pass = self._count
        return denoiser

    def release(self) -> None:
        if self._resident:
            self._resident.clear()
            gc.collect()
            torch.cuda.empty_cache()

    def batches(self, indices: Sequence[int], lengths: Sequence[int], vary: bool = False) -> Iterator[list[int]]:
        """Group by length to save padding. Longest first, so a lack of memory shows at once.

        With `vary`, odd indices go in batches of another size than even ones. A control that
        compares the two halves then shows whether batching leaves a trace.
        """
        ordered = sorted(indices, key=lambda index: -lengths[index])
        groups = [(ordered, self.batch_size)]
        if vary:
            sizes = self.batch_size, self.batch_size * 3 // 4 or 2
            groups = [([index for index in ordered if index % 2 == odd], sizes[odd]) for odd in (0, 1)]
        for group, size in groups:
            for start in range(0, len(group), size):
                yield group[start : start + size]

    def _count(self, sequences: int) -> None:
        self.cost.forward_passes += sequences
