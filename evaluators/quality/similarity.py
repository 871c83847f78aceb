"""How much of a text an attack kept."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from tracemark.bench.models import tiny
from tracemark.bench.models.codec import Codec
from tracemark.bench.sentence_encoder import SentenceEncoder
from tracemark.bench.settings import Settings
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.stats.intervals import Metrics, fields, ratio


class Similarity(Settings):
    path: str | None
    """A sentence encoder. One that lists no modules is pooled by the mean. None leaves `meaning_kept` out."""

    def fetch(self, workspace: Workspace) -> None:
        if self.path and self.path != tiny.PATH:
            SentenceEncoder(path=self.path).numerics(workspace)

    def kept(self, workspace: Workspace, codec: Codec, before: Sequence[str], after: Sequence[str]) -> Metrics:
        """The mean cosine between each text and its attacked form, and the share of tokens still in order."""
        pairs = [(codec.encode(old), codec.encode(new)) for old, new in zip(before, after, strict=True)]
        matches = (SequenceMatcher(None, *pair, autojunk=False).get_matching_blocks() for pair in pairs)
        common = [sum(block.size for block in blocks) for blocks in matches]
        metrics = fields("tokens_kept", ratio(np.array(common), np.array([len(old) for old, _ in pairs]), (0, 1)))
        if self.path is None:
            return metrics | fields("meaning_kept")
        old, new = np.split(self.embed(workspace, [*before, *after]), 2)
        return metrics | fields("meaning_kept", ratio((old * new).sum(1), limits=(-1, 1)))

    def embed(self, workspace: Workspace, texts: Sequence[str]) -> np.ndarray:
        assert self.path is not None
        return SentenceEncoder(path=self.path).embed(workspace, texts)
