"""Denoisers with known behaviour, and synthetic trajectories."""

import numpy as np
import torch

from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.models.base import Denoiser


def decode(*settings, **named):
    return finish(decode_steps(*settings, **named))


class Fixed(Denoiser):
    """Gives answer position j the logits `table[j]`, whatever the context."""

    def __init__(self, codec, table):
        super().__init__(None, [], codec)
        self.table = torch.as_tensor(table, dtype=torch.float32)

    @property
    def device(self):
        return torch.device("cpu")

    def hidden(self, ids, attention):
        positions = (torch.arange(ids.shape[1]) - ids.shape[1] + len(self.table)).clamp(min=0)
        return positions.expand(len(ids), -1)[..., None]

    def logits(self, states):
        return self.table[states[..., 0]]


def synthetic(count, seed, shift=0.0, steps=6, levels=None):
    """One commit per step in random order. `shift` moves the confidences; `levels` makes ties."""
    rng = np.random.default_rng(seed)
    confidence = 1 / (1 + np.exp(-rng.normal(shift, 1, (count, steps, steps))))
    if levels:
        confidence = np.round(confidence * levels) / levels
    return Trajectories(confidence.astype(np.float32), rng.random((count, steps)).argsort(1), source=f"set{seed}")


def codec_of_words(kind):
    """A codec whose tokenizer drops the space before a text's first word: `wordpiece` or `sentencepiece`."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    from tracemark.bench.models.codec import Codec

    special, words = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]"], ["a", "the", "dog", "cat", "猫", "狗"]
    if kind == "wordpiece":
        backend = Tokenizer(models.WordPiece({each: n for n, each in enumerate([*special, *words, "##s"])}))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    else:
        pieces = [*special, *(f"▁{word}" for word in words), "s", "▁", "\n", *words]
        backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=4))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    roles = dict(zip(("pad_token", "bos_token", "sep_token", "mask_token", "unk_token"), special, strict=True))
    return Codec(PreTrainedTokenizerFast(tokenizer_object=backend, **roles), lambda turns: [1], 3, 0, (2,), 64)
