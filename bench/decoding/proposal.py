"""A candidate token and a reward for each masked position."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.decoding.settings import Decoding


def sample(
    log_probs: Tensor,
    uniform: Tensor,
    decoding: Decoding,
    noise: Callable[[Tensor], Tensor | None] = lambda tokens: None,
) -> Tensor:
    """[B, M] candidates from [B, M, V] log-probabilities, by inverting the CDF at `uniform`.

    Temperature applies first, then top-k, then top-p on what is left. One number per draw keeps
    a sample's randomness apart from its batch and device. Sums are in float64, as LLaDA's are.
    A watermark's `noise` for each token replaces that number, by the Gumbel-max trick.
    """
    if decoding.temperature == 0:
        return log_probs.argmax(-1)
    tokens = torch.arange(log_probs.shape[-1], device=log_probs.device).expand_as(log_probs)
    if decoding.top_k or decoding.top_p:
        size = log_probs.shape[-1]
        log_probs, tokens = log_probs.topk(min(decoding.top_k or size, size))
    probs = (log_probs.double() / decoding.temperature).softmax(-1)
    if decoding.top_p:
        probs = probs * (probs.cumsum(-1) - probs < decoding.top_p)
    if (keyed := noise(tokens)) is not None:
        drawn = (keyed.log() / probs).argmax(-1, keepdim=True)
    else:
        cumulative = probs.cumsum(-1)
        drawn = (cumulative <= uniform[..., None] * cumulative[..., -1:]).sum(-1, keepdim=True)
    return tokens.gather(-1, drawn.clamp(max=probs.shape[-1] - 1)).squeeze(-1)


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
