"""What a device can do: its memory, its 16-bit speed and its matmul rate."""

import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.packed import pack_linears

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
SUPPORTED = ("cpu", "cuda")


def require_supported(device: torch.device, subject: str, fix: str = "Use device=cpu, or a CUDA GPU") -> None:
    """Elsewhere we know neither the memory nor how to wait, and Apple's MPS lacks the float64 that sampling needs."""
    if device.type not in SUPPORTED:
        why = "has no float64, which sampling needs" if device.type == "mps" else "is neither a CPU nor a CUDA GPU"
        raise TracemarkError(f"{subject} is not supported: {device.type} {why}. {fix}")


def choose_device(name: str) -> torch.device:
    """Allocates nothing on a GPU. One without an index is any GPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise TracemarkError(f"device={name} is not usable. Choose auto, cpu, cuda or cuda:N") from None
    require_supported(device, f"device={name}")
    if device.type == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if str(device) != name or not 0 <= (device.index or 0) < gpus:  # torch wraps an index round at 128
        raise TracemarkError(f"device={name} is not usable: torch finds {gpus} CUDA GPUs here. Try device=auto")
    return device


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def fast_at_bfloat16(device: torch.device) -> bool:
    """Elsewhere it is emulated, and can be hundreds of times slower than float32."""
    if device.type == "cuda":
        return not torch.cuda.is_available() or torch.cuda.get_device_capability(device)[0] >= 8  # as in a dry run
    native = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return device.type == "cpu" and any(getattr(torch.cpu, name, bool)() for name in native)


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for file in CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def own_randomness(device: torch.device) -> AbstractContextManager[Any]:
    """Whatever is seeded or drawn within this, torch's generators are afterwards as the caller left them."""
    return torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else [])


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)


def clock(device: torch.device) -> float:
    """The time once the device has finished its queued work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@torch.inference_mode()
def matmul_rate(device: torch.device, dtype: str, width: int, repeats: int = 5) -> float:
    """FLOPs a second: the best that any of our kernels reaches on a large product of that width."""
    rows = 8192 if device.type == "cuda" else 1024
    with own_randomness(device):
        layer = nn.Linear(width, 3 * width, bias=False, device=device, dtype=getattr(torch, dtype))
        packed, states = nn.Sequential(layer), torch.randn(rows, width, device=device, dtype=layer.weight.dtype)
    pack_linears(packed)
    seconds = []
    for kernel in (layer, packed) * repeats:
        started = clock(device)
        kernel(states)
        seconds.append(clock(device) - started)
    return 2 * rows * layer.weight.numel() / min(seconds)


def copy_rate(device: torch.device) -> float:
    """Bytes a second, read and written, of an elementwise kernel."""
    source, target = torch.ones(2, 1 << (27 if device.type == "cuda" else 24), device=device)
    seconds = []
    for _ in range(4):
        started = clock(device)
        torch.mul(source, 2, out=target)
        seconds.append(clock(device) - started)
    return 2 * source.nbytes / min(seconds)
