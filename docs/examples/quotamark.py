"""A channel with state: push hard towards green tokens, but only while a text has too few of them."""

import torch

from tracemark import Channel, Key, Rule, Steering, Step


class Quota(Channel):
    strength: float = 4.0
    share: float = 0.9

    def steering(self, rule: Rule, key: Key) -> Steering:
        return QuotaSteering(rule, key, self)

    @property
    def idle(self) -> bool:
        return self.strength == 0


class QuotaSteering(Steering):
    def __init__(self, rule: Rule, key: Key, settings: Quota) -> None:
        self.rule, self.key, self.settings = rule, key, settings

    def start(self, tokens, vocabulary, stream) -> dict:
        """One sample's state. Each hook finds it in `step.state`, with a row for each sample of the step."""
        return {"greens": 0}

    def bias(self, step: Step, log_probs: torch.Tensor) -> torch.Tensor:
        behind = step.state["greens"] <= self.settings.share * step.decoded.sum(1)
        green = self.rule.green_everywhere(self.key, step, log_probs) > 0
        return self.settings.strength * (green & behind[:, None, None])

    def commit(self, step: Step, candidates: torch.Tensor, chosen: torch.Tensor) -> None:
        green = self.rule.green(self.key, step, candidates[..., None])[..., 0] > 0
        step.state["greens"] += (green & chosen).sum(1)
