"""A candidate token and a reward for each masked position."""

import torch
from torch import Tensor

from bench.decoding.settings import Decoding


def sample(log_probs: Tensor, uniform: Tensor, decoding: Decoding) -> Tensor:
    """[B, M] candidates from [B, M, V] log-probabilities, by inverting the CDF at `uniform`.

    Temperature applies first, then top-k, then top-p on what is left. One number per draw keeps
    a sample's randomness apart from its batch and device. Sums are in float64, as LLaDA's are.
    """
    if decoding.temperature == 0:
        return log_probs.argmax(-1)
    tokens = None
    if decoding.top_k or decoding.top_p:
        size = log_probs.shape[-1]
        log_probs, tokens = log_probs.topk(min(decoding.top_k or size, size))
    probs = (log_probs.double() / decoding.temperature).softmax(-1)
    if decoding.top_p:
        probs = probs * (probs.cumsum(-1) - probs < decoding.top_p)
    cumulative = probs.cumsum(-1)
    drawn = (cumulative <= uniform[..., None] * cumulative[..., -1:]).sum(-1, keepdim=True)
    drawn = drawn.clamp(max=probs.shape[-1] - 1)
    return (drawn if tokens is None else tokens.gather(-1, drawn)).squeeze(-1)


def position_reward(order: str, log_probs: Tensor, positions: Tensor, uniform: Tensor) -> Tensor | None:
    """[B, M] rewards of the orders that ignore the candidate; None for `confidence`, which does not."""
    if order == "entropy":
        return -torch.special.entr(log_probs.exp()).sum(-1)
    if order == "margin":
        first, second = log_probs.topk(2).values.exp().unbind(-1)
        return first - second
    if order == "random":
        return uniform
    if order == "left_to_right":
        return -positions.float()
    return None


def rank(*keys: Tensor) -> Tensor:
    """Sort [B, M] slots best first, by the first key, ties by the next, and last from the left."""
    order = torch.arange(keys[0].shape[1], device=keys[0].device).expand_as(keys[0])
    for key in reversed(keys):
        order = order.gather(1, key.gather(1, order).argsort(dim=1, descending=True, stable=True))
    return order
