"""Float32 inference through oneDNN, whose prepacked kernels beat the default on x86 CPUs."""

import platform

import torch
from torch import Tensor, nn

TYPICAL_ROWS = 1024  # a layout hint only; any number of rows works


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(states, self.packed, self.bias, "none", [], "")


def pack_linears(module: nn.Module) -> None:
    """Swap the linear layers in place, where the kernels exist. The result cannot be trained or saved."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    if not (x86 and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return
    if hasattr(module, "base_layer"):  # an unmerged adapter reads its layers' weights
        return
    for name, child in module.named_children():
        if type(child) is nn.Linear and child.weight.is_cpu and child.weight.dtype == torch.float32:
            setattr(module, name, PackedLinear(child))
        else:
            pack_linears(child)
