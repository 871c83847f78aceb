"""The best of N answers, by a keyed direction among sentence embeddings."""

from functools import lru_cache

import numpy as np
from scipy import special

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec
from tracemark.bench.sentence_encoder import SentenceEncoder
from tracemark.bench.watermarks.base import Rule
from tracemark.bench.watermarks.detectors import MIN_TOKENS, Detector, Evidence, per_key
from tracemark.bench.watermarks.keys import DRAWS, Key, draw
from tracemark.bench.watermarks.text_channel import Drafts, TextChannel


class Direction(Rule):
    """The key gives a vector of standard normals. Over keys, its product with any unit vector is standard normal.

    The detector sees the text, the key and the encoder's weights; never the prompt or the generator's weights.
    """

    kind = "direction"
    encoder: SentenceEncoder
    """Turns a text into the unit vector."""

    def z(self, key: Key, vectors: np.ndarray) -> np.ndarray:
        """Of [..., D] unit vectors."""
        return vectors @ _normals(key, vectors.shape[-1])

    def detectors(self, codec: Codec | None = None) -> list[Detector]:
        def statistic(key: Key, ids: np.ndarray) -> Evidence:
            if codec is None:
                raise TracemarkError("this detector reads text, so it needs the tokenizer. Give codec=model.codec")
            vector = self.encoder.vector(codec.spell(ids.tolist()).strip())
            p_value = float(special.ndtr(-self.z(key, vector))) if vector.any() else 1.0
            return Evidence.of(p_value, np.zeros(len(ids), int))

        return [per_key(Detector.with_exact_null(statistic))]


class BestOf(TextChannel):
    """Gives the candidate that lies furthest along the key's direction.

    Each candidate's p-value is uniform over keys, so the best of N is at most α with a chance of at most Nα.
    """

    kind = "best_of"

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if not isinstance(rule, Direction):
            raise TracemarkError(f"the best_of channel needs the rule tracemark.Direction, not {type(rule).__name__}")

    def finish(self, rule: Rule, key: Key, drafts: Drafts) -> int:
        assert isinstance(rule, Direction) and drafts.vectors is not None
        scorable = [len(ids) >= MIN_TOKENS for ids in drafts.codec.encode_all(drafts.texts)]
        return int(np.where(scorable, rule.z(key, drafts.vectors), -np.inf).argmax())


@lru_cache(maxsize=256)
def _normals(key: Key, size: int) -> np.ndarray:
    return special.ndtri((draw(key.words("direction", size)) + 0.5) / DRAWS)
