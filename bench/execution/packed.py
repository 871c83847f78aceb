"""Inference through oneDNN, whose prepacked kernels beat the default on x86 CPUs."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 1024  # a layout hint only; any number of rows works
MOST_WEIGHTS = 1 << 30  # packing makes a second copy, which a larger model cannot afford


class PackedLinear(nn.Linear):
    """Still a linear layer with its own weight, so an adapter can wrap it. It cannot be trained."""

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


def pack_linears(network: nn.Module) -> None:
    """Swap the linear layers in place, where the kernels exist."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not (x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return
    if sum(weight.numel() for weight in network.parameters()) > MOST_WEIGHTS:
        return
    dtypes = (torch.float32, torch.bfloat16) if torch.ops.mkldnn._is_mkldnn_bf16_supported() else (torch.float32,)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype in dtypes:
                setattr(module, name, PackedLinear(child))
