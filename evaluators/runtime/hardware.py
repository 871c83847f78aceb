"""The device that a dry run estimates for: this one, as measured, or a GPU by its maker's figures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.devices import copy_rate, device_name, matmul_rate, total_memory

GPUS = {  # dense FLOPs a second in 16 bits and in float32, and bytes a second and in all, from NVIDIA's data sheets
    "a100": ("an A100 SXM of 80 GB", 312e12, 19.5e12, 2039e9, 80 << 30),
    "a100_40gb": ("an A100 of 40 GB", 312e12, 19.5e12, 1555e9, 40 << 30),
    "h100": ("an H100 SXM", 989e12, 67e12, 3350e9, 80 << 30),
    "rtx4090": ("an RTX 4090", 165e12, 82.6e12, 1008e9, 24 << 30),
    "rtx4060": ("an RTX 4060", 30e12, 15e12, 272e9, 8 << 30),
}
OF_DATA_SHEET, OF_MEASURED = 0.6, 0.65  # the share of those rates that is assumed


@dataclass(frozen=True)
class Hardware:
    name: str
    device: torch.device
    flops: Callable[[str], float]
    """A second, in a dtype."""
    bandwidth: Callable[[], float]
    memory: int
    efficiency: float
    basis: str

    def seconds(self, flops: float, traffic: float, dtype: str) -> float:
        """Kernels run one after another, and most are bound by just one of the two."""
        return (flops / self.flops(dtype) + traffic / self.bandwidth()) / self.efficiency


def hardware(name: str | None, own: torch.device) -> Hardware:
    if name is None:
        flops, bandwidth = cache(lambda dtype: matmul_rate(own, dtype, 1024, 3)), cache(lambda: copy_rate(own))
        where = f"this device ({device_name(own)})"
        return Hardware(where, own, flops, bandwidth, total_memory(own), OF_MEASURED, "its measured")
    if name not in GPUS:
        raise TracemarkError(f"estimate_for={name} is not a GPU that tracemark knows. Choose from {', '.join(GPUS)}")
    title, half, single, moved, memory = GPUS[name]

    def rate(dtype: str) -> float:
        return single if dtype == "float32" else half

    return Hardware(title, torch.device("cuda"), rate, lambda: moved, memory, OF_DATA_SHEET, "its data sheet's")
