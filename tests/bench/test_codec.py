"""A token's piece of the text, for each kind of tokenizer."""

from itertools import product

import pytest
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from tracemark.bench.models.codec import Codec

SENTENCEPIECE = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
KINDS = {  # é is the bytes C3 A9, which a byte-level vocabulary spells Ã ©
    "bytes": (decoders.ByteLevel(), ["a", "Ġb", "Ã", "©", "ĠÃ"]),
    "wordpiece": (decoders.WordPiece(), ["a", "b", "##c", ".", "n't"]),
    "metaspace": (decoders.Metaspace(), ["▁a", "▁b", "c", "▁", "\ufffd"]),
    "fallback": (decoders.Sequence(SENTENCEPIECE), ["▁a", "▁", "<0xC3>", "<0xA9>", "<0x0A>"]),
}


def codec_of(kind):
    decoder, tokens = KINDS[kind]
    backend = Tokenizer(models.WordLevel({token: number for number, token in enumerate(tokens)}, tokens[0]))
    backend.decoder = decoder
    return Codec(PreTrainedTokenizerFast(tokenizer_object=backend, mask_token="[MASK]"), list, 5, 5, (5,), 99)


@pytest.mark.parametrize(
    ("kind", "ids", "expected"),
    [
        ("bytes", [0, 2, 3, 1, 5, 2], ["a", "", "é", " b", "[MASK]", "\ufffd"]),
        ("bytes", [4, 3, 3, 0], ["", " é", "", "\ufffda"]),
        ("wordpiece", [0, 2, 1, 3], ["a", "c", " b", "."]),
        ("metaspace", [0, 2, 1, 3, 2], ["a", "c", " b", " ", "c"]),
        ("fallback", [0, 2, 3, 2, 3, 0], ["a", "", "é", "", "é", " a"]),
        ("fallback", [0, 4, 2, 0, 0], ["a", "", "", "\ufffd\ufffd a", " a"]),
    ],
)
def test_a_split_character_goes_to_its_last_token(kind, ids, expected):
    assert codec_of(kind).pieces(ids) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_the_pieces_of_any_tokens_join_to_their_text(kind):
    codec = codec_of(kind)
    for ids in (ids for length in range(5) for ids in product(range(7), repeat=length)):  # 6 is past the vocabulary
        pieces = codec.pieces(ids)
        assert (len(pieces), "".join(pieces)) == (len(ids), codec.spell(ids))
