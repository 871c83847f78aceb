"""What passes between host and device while a batch is decoded.

The host queues work ahead of a GPU. Each read of a tensor stops it until that queue is empty, and the GPU then idles.
"""

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """The copy joins the device's queue."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def to_host(*vectors: Tensor) -> list[np.ndarray]:
    """Vectors of counts or flags, as integers, for a single wait."""
    joined = torch.cat([each.long() for each in vectors]).cpu().numpy()
    return np.split(joined, np.cumsum([len(each) for each in vectors[:-1]], dtype=int))


class InTransit:
    """A copy to the host that joins the device's queue. Collected some steps later, it never empties that queue."""

    def __init__(self, values: Tensor) -> None:
        self._values, self._copied = values.to("cpu", non_blocking=True), None
        if not values.is_cpu:
            backend = torch.get_device_module()
            self._copied = backend.Event()
            self._copied.record(backend.current_stream(values.device))

    def collect(self) -> np.ndarray:
        if self._copied is not None:
            self._copied.synchronize()
        return self._values.numpy()
