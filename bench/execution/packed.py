"""Linear layers for inference on x86 CPUs: the fastest kernels under which a row rounds alike in any batch."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 1024  # a layout hint only; any number of rows works
MOST_WEIGHTS = 1 << 30  # packing makes a second copy, which a larger model cannot afford
TILE = 4  # MKL takes rows in fours, and rounds a remainder differently


class PackedLinear(nn.Linear):
    """Runs through oneDNN. It is still a linear layer, so an adapter can wrap it. It cannot be trained."""

    enabled = True

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), TYPICAL_ROWS)

    def forward(self, input: Tensor) -> Tensor:
        if not PackedLinear.enabled:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.packed, self.bias, "none", [], "")

    @cached_property
    def _halves(self) -> list[Tensor]:
        return [torch.ops.mkldnn._reorder_linear_weight(each, TYPICAL_ROWS) for each in self.weight.detach().chunk(2)]

    def gated(self, input: Tensor) -> Tensor:
        """The GELU of the first half of the output, times the second, each applied as its product is written."""
        opened = torch.ops.mkldnn._linear_pointwise(input, self._halves[0], None, "gelu", [], "none")
        return torch.ops.mkldnn._linear_pointwise.binary(input, opened, self._halves[1], None, "mul")


class TiledLinear(nn.Linear):
    """Runs torch's own kernel, MKL, on whole tiles of rows. It needs no second copy of the weight."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, input: Tensor) -> Tensor:
        if not PackedLinear.enabled:
            return super().forward(input)
        rows = input.reshape(-1, self.in_features)
        count = len(rows)
        if count % TILE:
            rows = nn.functional.pad(rows, (0, 0, 0, -count % TILE))
        return super().forward(rows)[:count].view(*input.shape[:-1], self.out_features)


def can_gate(layer: nn.Module) -> bool:
    """In 16 bits, fusing would skip a rounding, and so change texts."""
    return type(layer) is PackedLinear and layer.enabled and layer.bias is None and layer.weight.dtype == torch.float32


@contextmanager
def default_kernels() -> Iterator[None]:
    """Run packed layers as torch would, for a baseline on the same weights."""
    PackedLinear.enabled = False
    try:
        yield
    finally:
        PackedLinear.enabled = True


def mkl_is_faster() -> bool:
    """On batches, it is on AMD's CPUs without AVX-512. Only AMD's have SSE4a."""
    has = torch.cpu.get_capabilities()
    return bool(torch.backends.mkl.is_available() and has.get("sse4a") and has.get("avx2") and not has.get("avx512_f"))


def pack_linears(network: nn.Module) -> None:
    """Swap the linear layers in place, where the kernels exist."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not (x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return
    few_rows = hasattr(network, "generate")  # it may write a token at a time, for which packing pays everywhere
    if mkl_is_faster() and not few_rows:
        _swap(network, TiledLinear, (torch.float32,))
    elif sum(weight.numel() for weight in network.parameters()) <= MOST_WEIGHTS:
        bfloat16 = (torch.bfloat16,) if torch.ops.mkldnn._is_mkldnn_bf16_supported() else ()
        _swap(network, PackedLinear, (torch.float32, *bfloat16))


def _swap(network: nn.Module, kind: type[PackedLinear | TiledLinear], dtypes: tuple[torch.dtype, ...]) -> None:
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype in dtypes:
                setattr(module, name, kind(child))
