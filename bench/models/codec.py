"""Text to ids and back, with a family's template and special tokens. Needs no weights."""

from array import array
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tracemark.bench.hashing import digest
from tracemark.bench.words import after_a_word


@dataclass(frozen=True, eq=False)
class Codec:
    """A tokenizer, with its family's template and special tokens."""

    tokenizer: Any
    """The transformers tokenizer."""
    frame: Callable[[Sequence[str]], list[int]]
    """Alternating prompts and answers, ending with a prompt, to the whole input before the masks."""
    mask_id: int
    """The token at a position that is still masked."""
    pad_id: int
    """The token that pads shorter prompts, on the left."""
    end_ids: tuple[int, ...]
    """Tokens that end an answer. The first is end-of-text, which pads answers in training."""
    context: int
    """The most tokens that the model takes, prompt and answer together."""
    turn_end: tuple[int, ...] = ()
    """What a chat model writes after its answer, before end-of-text."""
    continues_prompt: bool = True
    """False for a chat model, whose answer starts a new turn."""

    @property
    def size(self) -> int:
        """The number of tokens that the tokenizer has."""
        return len(self.tokenizer)

    @cached_property
    def barred_ids(self) -> tuple[int, ...]:
        """Special tokens that are never proposed: they would vanish from the text."""
        return tuple(sorted(self._named_specials.union(self.unnamed_specials) - set(self.end_ids)))

    @cached_property
    def unnamed_specials(self) -> list[int]:
        """Those that the tokenizer marks as special without giving them a role, such as a chat template's headers."""
        flagged = {index for index, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        return sorted(flagged - self._named_specials)

    @cached_property
    def padding_ids(self) -> frozenset[int]:
        """Special tokens that stand for no text, as the unknown token does."""
        special = set(self.barred_ids) - {self.tokenizer.unk_token_id}
        return frozenset({self.pad_id, *self.end_ids, *special})

    @cached_property
    def padding_spellings(self) -> tuple[str, ...]:
        return tuple(filter(None, self.tokenizer.convert_ids_to_tokens(sorted(self.padding_ids))))

    @property
    def _named_specials(self) -> set[int]:
        return {self.mask_id, self.pad_id, *self.end_ids, *self.tokenizer.all_special_ids}

    @property
    def barring(self) -> dict[str, str]:
        """For the identity of a stage that writes text. Format 1 holds stages that barred only the named ones."""
        return {"barred": digest(self.unnamed_specials)} if self.unnamed_specials else {}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.tokenizer.get_vocab())

    def template(self, prompt: str, shots: Sequence[tuple[str, str]] = ()) -> list[int]:
        """The whole input before the masks. `shots` are worked prompts and answers that come first."""
        return self._framed((*(text for shot in shots for text in shot), prompt)).tolist()

    @cached_property
    def _framed(self) -> Callable[[tuple[str, ...]], array]:
        """A study frames the same prompts for each of its conditions. This holds all of MMLU."""
        return lru_cache(1 << 15)(lambda turns: array("i", self.frame(turns)))

    def running_text(self, turns: Sequence[str]) -> list[int]:
        """The turns as one text, for a model with no chat template."""
        shots = (
            f"{prompt.rstrip()} {answer.strip()}" for prompt, answer in zip(turns[:-1:2], turns[1::2], strict=True)
        )
        return self.encode("\n\n".join([*shots, turns[-1]]))

    def encode(self, text: str) -> list[int]:
        """Bare text, as a detector sees it. A special token's spelling is ordinary text here."""
        return self.encode_all([text])[0]

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
        return self.tokenizer(texts, **options)["input_ids"]

    def encode_answer(self, answer: str) -> list[int]:
        """A training target, with its ending."""
        text = after_a_word(answer) if self.continues_prompt else answer
        return [*self.encode(text), *self.turn_end, self.end_ids[0]]

    def answer_ids(self, token_ids: Sequence[int]) -> list[int]:
        """The tokens before the first that ends the answer."""
        ids = [int(token) for token in token_ids]
        return ids[: next((i for i, token in enumerate(ids) if token in self.end_ids), len(ids))]

    def decode(self, token_ids: Sequence[int]) -> str:
        """The answer as a reader sees it after its prompt."""
        return (self.continuation if self.continues_prompt else self.spell)(self.answer_ids(token_ids))

    def answer_pieces(self, token_ids: Sequence[int]) -> list[str]:
        """Each token's part of `decode(token_ids)`."""
        before = self._a_word if self.continues_prompt else []
        return self.pieces([*before, *self.answer_ids(token_ids)])[len(before) :]

    def continuation(self, ids: Sequence[int]) -> str:
        """The tokens as they read after a word. At a text's start WordPiece and sentencepiece drop the space."""
        return self.spell([*self._a_word, *ids]).removeprefix(self._a_word_spelt)

    @cached_property
    def _a_word(self) -> list[int]:
        return self.encode("a")

    @cached_property
    def _a_word_spelt(self) -> str:
        return self.spell(self._a_word)

    def spell(self, ids: Sequence[int]) -> str:
        """All the tokens as text, with their spacing untouched."""
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Each token's part of `spell(ids)`. A character split over several tokens goes to the last."""
        from tokenizers.decoders import DecodeStream

        text, stream = self.spell(ids), DecodeStream(skip_special_tokens=False)
        pieces, start, done = [""] * len(ids), 0, 0
        for last in range(len(ids) - 1):
            # On a copy: in sentencepiece, one stray byte spoils the characters before it, and a stream cannot go back.
            ahead = copy(stream)
            piece = ahead.step(self.tokenizer.backend_tokenizer, list(ids[start : last + 1]))
            if piece and text.startswith(piece, done):
                pieces[last], stream, start, done = piece, ahead, last + 1, done + len(piece)
        return [*pieces[:-1], text[done:]] if pieces else []

    def spans(self, texts: list[str]) -> list[list[tuple[int, int]]]:
        """For each text, the characters that each token of `encode(text)` covers."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "return_offsets_mapping": True}
        return self.tokenizer(texts, **options)["offset_mapping"] if texts else []
