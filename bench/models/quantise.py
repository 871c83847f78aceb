"""A quantised copy of a network, simulated: its weights take few values, and keep their dtype."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

Bits = Annotated[int, Field(ge=2, le=8, strict=True)]


@torch.no_grad()
def round_weights(network: Any, bits: int) -> None:
    """Round each row of each matrix to 2^bits − 1 evenly spaced values, whose ends are ± its largest weight.

    Embeddings and the output layer stay, as most quantisers leave them.
    """
    spared = [each for each in network.modules() if isinstance(each, nn.Embedding)] + [network.get_output_embeddings()]
    kept = {id(each.weight) for each in spared if each is not None}
    for weight in network.parameters():
        if weight.ndim > 1 and id(weight) not in kept:
            step = weight.float().abs().amax(-1, keepdim=True) / (2 ** (bits - 1) - 1)
            weight.copy_((weight / step).round().nan_to_num() * step)
