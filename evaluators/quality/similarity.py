"""How much of a text an attack kept."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch

from bench.hashing import digest
from bench.models import tiny
from bench.models.auxiliary import Auxiliary
from bench.models.codec import Codec
from bench.settings import Settings
from bench.store import Arrays, Batches
from bench.workspace import Workspace
from evaluators.stats.bootstrap import Metrics, estimate, ratio_draws

VERSION = 1


class Similarity(Settings):
    path: str | None
    """A sentence encoder that is pooled by the mean. None leaves `meaning_kept` out."""

    def kept(
        self, workspace: Workspace, codec: Codec, ids: Sequence[Any], before: Sequence[str], after: Sequence[str]
    ) -> Metrics:
        """The mean cosine between each text and its attacked form, and the share of tokens still in order."""
        pairs = [(codec.encode(old), codec.encode(new)) for old, new in zip(before, after, strict=True)]
        common = [
            sum(m.size for m in SequenceMatcher(None, *pair, autojunk=False).get_matching_blocks()) for pair in pairs
        ]
        metrics = estimate("tokens_kept", ratio_draws(np.array(common), np.array([len(old) for old, _ in pairs]), ids))
        if self.path is None:
            return metrics | estimate("meaning_kept")
        old, new = np.split(self.embed(workspace, [*before, *after]), 2)
        return metrics | estimate("meaning_kept", ratio_draws((old * new).sum(1), np.ones(len(old)), ids))

    def embed(self, workspace: Workspace, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors; an empty text's is 0. Text past the encoder's context is not read."""
        assert self.path is not None
        model = Auxiliary(workspace, str(tiny.Tiny(name=self.path).folder()) if self.path == tiny.PATH else self.path)

        @torch.inference_mode()
        def work(batch: list[int]) -> Arrays:
            from transformers import AutoModel

            network, tokenizer = model.load(lambda config: AutoModel, ("head.", "decoder.", "position_ids"))
            limit = min(tokenizer.model_max_length, network.config.max_position_embeddings)
            given = [texts[index] or " " for index in batch]
            inputs = tokenizer(given, padding=True, truncation=True, max_length=limit, return_tensors="pt")
            ids, mask = (inputs[name].to(workspace.device) for name in ("input_ids", "attention_mask"))
            sums = (network(input_ids=ids, attention_mask=mask)[0] * mask[..., None]).sum(1)
            return {"vector": torch.nn.functional.normalize(sums).cpu().numpy()}

        def compute(missing: list[int]) -> Batches:
            return workspace.in_batches("embed", missing, list(map(len, texts)), work)

        stage = workspace.store.stage("embed", {"version": VERSION, **model.numerics})
        vectors = stage.collect([digest(text) for text in texts], compute)["vector"]
        return vectors * np.array([bool(text.strip()) for text in texts])[:, None]
