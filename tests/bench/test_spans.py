"""Spans in the characters of a text as it was given, and the true spans of pasted texts."""

from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from tests.stubs import codec_of_words
from tracemark.bench.attacks.base import Means
from tracemark.bench.attacks.chain import Chain
from tracemark.bench.attacks.edits import Edit, Paste, Truncate
from tracemark.bench.watermarks.spans import character_span, id_span

TEXTS = [" 10 11 12 13 14 15", "20 21 22 23", "the box"]  # the last is in the donors too


@pytest.fixture
def means(workspace, tiny):
    return Means(workspace, tiny.codec, 0, ["the box is new", "it was old"])


@pytest.mark.parametrize(
    ("given", "scored", "expected"),
    [
        (" é😀 the box is in", " é😀 the box is in", "box is"),
        ("<pad><pad>\n é😀 the box is in <eos>", "\n é😀 the box is in", "box is"),
        ("<s> < the<pad><pad> box<pad> <pad> is in", " < the box is in", "box<pad> <pad> is"),
        ("<s> the box is in</s>", "<s> the box is in</s>", "box is"),  # a run scores a text as it is
    ],
)
def test_a_span_counts_the_characters_of_the_text_as_given(tiny, given, scored, expected):
    ids = tiny.codec.encode(scored)
    first = len(tiny.codec.encode(scored[: scored.index(" box")]))
    start, end = character_span(tiny.codec, given, ids, (first, first + len(tiny.codec.encode(" box is"))))
    assert given[start:end] == expected


def test_a_span_that_cuts_a_character_holds_all_of_it():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: token for token, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    codec = replace(codec_of_words("wordpiece"), tokenizer=PreTrainedTokenizerFast(tokenizer_object=backend))
    ids = codec.encode("😀😀😀")
    assert len(ids) == 12 and character_span(codec, "😀😀😀", ids, (5, 9)) == (1, 3)


def test_an_answers_own_ids_need_not_be_those_of_its_text(tiny):
    by_letter = [tiny.codec.encode(letter)[0] for letter in " the box is"]
    assert character_span(tiny.codec, " the box is", by_letter, (4, 8)) == (5, 8)


def test_a_tokenizer_that_drops_whitespace_shifts_no_span():
    codec, text = codec_of_words("wordpiece"), "\n  the   cat  dog the"
    assert character_span(codec, text, codec.encode(text), (1, 3)) == (9, 17)


def test_a_span_of_ids_counts_the_padding_that_was_dropped():
    assert id_span([0, 0, 5, 0, 6, 0, 0, 7, 8, 0], [5, 0, 6, 7, 8], (1, 4)) == (3, 8)


@pytest.mark.parametrize(
    ("attack", "tokens"),
    [
        (Paste(rate=0.9), 100),
        (Chain(links=(Paste(rate=0.8),), rounds=2), 100),
        (Chain(links=(Truncate(tokens=2), Paste(rate=0.9))), 2),
    ],
)
def test_pasting_says_where_each_text_went(means, attack, tokens):
    attacked = attack.apply(TEXTS, means)
    spans = attack.true_spans(TEXTS, attacked, means)
    pasted = [text[start:end] for text, (start, end) in zip(attacked, spans, strict=True)]
    assert pasted == Truncate(tokens=tokens).apply(TEXTS, means) and any(start for start, _ in spans)


def test_no_true_span_is_made_up(means):
    delete, paste = Edit(operation="delete"), Paste()
    for attack in (delete, Chain(links=(paste, delete)), Chain(links=(delete, paste), rounds=2)):
        assert attack.true_spans(TEXTS, attack.apply(TEXTS, means), means) == [None] * 3
    assert paste.true_spans(["", TEXTS[0]], ["", "another text"], means) == [None, None]
