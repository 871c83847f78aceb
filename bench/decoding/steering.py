"""The hooks through which a watermark steers the loop."""

from dataclasses import dataclass

from torch import Tensor

from bench.decoding.prediction import Prediction


@dataclass(frozen=True)
class Step:
    """What a hook may see. Positions count from the answer's first token; the prompt is hidden."""

    answer: Tensor
    """[B, L] tokens so far."""
    decoded: Tensor
    """[B, L] true where a token is committed."""
    positions: Tensor
    """[B, M] the masked positions of the current block, from the left."""
    prediction: Prediction


class Steering:
    """Leaves decoding as it is. A channel overrides the hook that it needs."""

    lookahead: int = 1
    """Above 1, that many of the best favoured candidates are tried, and the best future wins."""

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        """[B, M, V] to add to the logits, for sampling and ordering alike."""
        return None

    def favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        """[B, M] tiers: a higher tier is committed first, whatever its reward.

        `shortfall` is how far each candidate's log-probability lies below that of the candidate
        which unsteered decoding would commit next.
        """
        return None
