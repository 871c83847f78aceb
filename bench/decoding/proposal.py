"""A candidate token and a reward for each masked position."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.decoding.settings import Decoding

Noise = Callable[[Tensor], Tensor | None]


def propose(
    log_probs: Tensor,
    bar: Callable[[Tensor], None],
    positions: Tensor,
    for_token: Tensor,
    for_order: Tensor,
    decoding: Decoding,
    noise: Noise,
) -> tuple[Tensor, Tensor]:
    """[B, M] candidates and rewards. `bar` rules out, in place, the tokens that are never proposed.

    LLaDA's rewards read the distribution as it is. Dream's read it tempered and cut.
    """
    reward = None if decoding.sampler == "dream" else _position_reward(decoding.order, log_probs, positions, for_order)
    bar(log_probs)
    candidates = sample(log_probs, for_token, decoding, noise)
    if decoding.sampler == "dream":
        if decoding.temperature:
            tokens, probs = _pool(log_probs, decoding)
            probs = (probs / probs.sum(-1, keepdim=True)).float()
            log_probs = torch.zeros_like(log_probs).scatter_(-1, tokens, probs).log()
        reward = _position_reward(decoding.order, log_probs, positions, for_order)
    if reward is None:
        reward = log_probs.gather(-1, candidates[..., None]).squeeze(-1)
    if decoding.order_temperature:  # Gumbel noise: the best k are then k draws from softmax(score / temperature)
        score = reward.exp() if decoding.order == "confidence" else reward
        reward = score / decoding.order_temperature - (-for_order.log()).log()
    return candidates, reward


def sample(log_probs: Tensor, uniform: Tensor, decoding: Decoding, noise: Noise = lambda tokens: None) -> Tensor:
    """[B, M] candidates from [B, M, V] log-probabilities, by inverting the CDF at `uniform`.

    One number per draw keeps a sample's randomness apart from its batch and device.
    A watermark's `noise` for each token replaces that number, by the Gumbel-max trick.
    """
    if decoding.temperature == 0:
        return log_probs.argmax(-1)
    tokens, probs = _pool(log_probs, decoding)
    if (keyed := noise(tokens)) is not None:
        drawn = (keyed.log() / probs).argmax(-1, keepdim=True)
    else:
        cumulative = probs.cumsum(-1)
        drawn = (cumulative <= uniform[..., None] * cumulative[..., -1:]).sum(-1, keepdim=True)
    return tokens.gather(-1, drawn.clamp(max=probs.shape[-1] - 1)).squeeze(-1)


def _pool(log_probs: Tensor, decoding: Decoding) -> tuple[Tensor, Tensor]:
    """The tokens that may be drawn, and their weights, in float64 as LLaDA's are.

    Temperature applies first, then top-k, then top-p on what is left. Dream's top-p comes before top-k.
    """
    whole, size = log_probs, log_probs.shape[-1]
    tokens = torch.arange(size, device=log_probs.device).expand_as(log_probs)
    if decoding.top_k or decoding.top_p:
        log_probs, tokens = log_probs.topk(min(decoding.top_k or size, size))
    tempered = log_probs.double() / decoding.temperature
    if decoding.top_p and decoding.top_k and decoding.sampler == "dream":
        probs = (tempered - (whole.double() / decoding.temperature).logsumexp(-1, keepdim=True)).exp()
    else:
        probs = tempered.softmax(-1)
    return tokens, probs * (probs.cumsum(-1) - probs < decoding.top_p) if decoding.top_p else probs


def _position_reward(order: str, log_probs: Tensor, positions: Tensor, uniform: Tensor) -> Tensor | None:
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
