"""The arithmetic that samplers share: drawing a token, rewarding a position, and ranking."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from bench.decoding.settings import Decoding
from bench.decoding.turns import Turn

if TYPE_CHECKING:
    from torch import Tensor

DrawHook = Callable[["Tensor", "Tensor"], "Tensor | None"]


def at(values: Tensor, tokens: Tensor) -> Tensor:
    """[B, M, V] values at [B, M] tokens."""
    return values.gather(-1, tokens[..., None]).squeeze(-1)


def columns(values: Tensor) -> Tensor:
    """Each of [B, N] values' place in its row."""
    import torch

    return torch.arange(values.shape[1], device=values.device).expand_as(values)


def pool(log_probs: Tensor, decoding: Decoding, top_p_first: bool = False) -> tuple[Tensor, Tensor]:
    """The [B, M, K] tokens that may be drawn, and their weights, in float64 as LLaDA's are.

    Temperature applies first, then top-k, then top-p on what is left; or with `top_p_first`, on the whole.
    """
    import torch

    whole, size, temperature = log_probs, log_probs.shape[-1], decoding.temperature or 1
    tokens = torch.arange(size, device=log_probs.device).expand_as(log_probs)
    if decoding.top_k or decoding.top_p:
        log_probs, tokens = log_probs.topk(min(decoding.top_k or size, size))
    tempered = log_probs.double() / temperature
    if decoding.top_p and decoding.top_k and top_p_first:
        probs = (tempered - (whole.double() / temperature).logsumexp(-1, keepdim=True)).exp()
    else:
        probs = tempered.softmax(-1)
    return tokens, probs * (probs.cumsum(-1) - probs < decoding.top_p) if decoding.top_p else probs


def sample(tokens: Tensor, weights: Tensor, uniform: Tensor, hook: DrawHook = lambda *_: None) -> Tensor:
    """[B, M] candidates from a pool, by inverting its CDF at `uniform`, unless a watermark's hook draws them.

    One number per draw keeps a sample's randomness apart from its batch and device.
    """
    if (drawn := hook(tokens, weights)) is None:
        cumulative = weights.cumsum(-1)
        drawn = (cumulative <= uniform[..., None] * cumulative[..., -1:]).sum(-1).clamp(max=weights.shape[-1] - 1)
    return at(tokens, drawn)


def position_reward(order: str, log_probs: Tensor, turn: Turn) -> Tensor | None:
    """[B, M] rewards of the orders that ignore the candidate; None for `confidence`, which does not."""
    import torch

    if order == "entropy":
        return -torch.special.entr(log_probs.exp()).sum(-1)
    if order == "margin":
        first, second = log_probs.topk(2).values.exp().unbind(-1)
        return first - second
    if order == "random":
        return turn.for_order
    if order == "left_to_right":
        return -turn.positions.float()
    return None


def rank(*keys: Tensor) -> Tensor:
    """Sort [B, M] slots best first, by the first key, ties by the next, and last from the left."""
    order = keys[-1].argsort(dim=1, descending=True, stable=True)
    for key in reversed(keys[:-1]):
        order = order.gather(1, key.gather(1, order).argsort(dim=1, descending=True, stable=True))
    return order
