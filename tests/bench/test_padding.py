import pytest

from tracemark.bench.data.padding import ids_without_padding, without_padding
from tracemark.bench.data.reader import read_records

ANSWER = " The total is\n42.\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "<|eot_id|>" + "<|endoftext|>" * 9),
        ("", "<|im_end|>\n<|endoftext|>\n"),
        ("", "<|eot_id|><|endoftext|>><|endoftext|><|endoftext|>."),
        ("<|begin_of_text|>", "<|role_end|><|mdm_mask|>"),
        ("<pad><pad><s>", "</s>"),
        ("[CLS]", " [SEP] [PAD] [PAD]"),
        ("<bos>", "<end_of_turn>\n<eos><pad>"),
        ("", "<\uff5cend\u2581of\u2581sentence\uff5c>"),
        ("", "[|endofturn|]<EOS_TOKEN>"),
    ],
)
def test_the_padding_of_common_families_goes_and_the_answers_own_spaces_stay(before, after):
    assert without_padding(before + ANSWER + after) == ANSWER


@pytest.mark.parametrize(
    "text",
    ["It ends at <|endoftext|> and no sooner.", "Use <s> or </s> to strike out", "x <|> y [pad] <b>", "a <pad> pads"],
)
def test_a_mention_stays_with_all_that_follows_it(text):
    assert without_padding(text) == text
    assert without_padding(text + "<|endoftext|>" * 3) == text


def test_padding_in_the_middle_goes_and_what_follows_it_stays():
    assert without_padding("one two<eos><pad><pad> three four") == "one two three four"


def test_a_tokenizers_own_special_tokens_are_padding_however_they_are_spelt():
    assert without_padding("one# end ## end #", own=("# end #",)) == "one"
    assert without_padding("one# end #") == "one# end #"


def test_ids_follow_the_same_rules():
    assert ids_without_padding([0, 1, 7, 2, 8, 2, 0, 0, 9, -100, 5, 2, -100], {0, 1, 2}) == [7, 2, 8, 9, 5]
    assert ids_without_padding([0], {0}) == []


def test_published_answers_end_where_their_turn_does(public_data):
    for record in read_records(str(public_data / "d1"), "generations.generations"):
        answer = record.text.partition("<|eot_id|>")[0].partition("<|endoftext|>")[0]
        assert without_padding(record.text) == answer


@pytest.mark.parametrize("padding", ["<unk>" * 3, "[UNK] [UNK]", "<|endoftext|>" * 2 + "<|endof", "[PAD][PAD][PAD"])
def test_unknown_tokens_and_a_last_token_cut_in_two_are_padding_too(padding):
    assert without_padding(f"The answer is 4.{padding}") == "The answer is 4."
