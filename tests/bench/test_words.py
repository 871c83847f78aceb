import pytest

from tests.stubs import codec_of_words
from tracemark.bench.data.base import head_of
from tracemark.bench.words import words


def test_each_character_of_an_unspaced_script_is_a_word():
    assert words("Yes, it\nis 九点。GPU ที่นี่ ") == ["Yes,", " it", "\nis", " 九", "点", "。", "GPU", " ที่", "นี่"]


def test_a_prompt_is_not_cut_back_to_its_only_space():
    assert head_of("1. 渡轮每天早上九点出发", 8) == "1. 渡轮每天早"


@pytest.mark.parametrize("kind", ["wordpiece", "sentencepiece"])
def test_an_answer_reads_as_it_does_after_its_prompt(kind):
    codec = codec_of_words(kind)
    for ids, pieces in (([8, 11, 2, 7], [" cat", "s"]), ([11, 8], ["s", " cat"]), ([2, 8], [])):
        assert (codec.decode(ids), codec.answer_pieces(ids)) == ("".join(pieces), pieces)


def test_an_unspaced_training_answer_gains_no_space(tiny):
    assert tiny.codec.encode_answer("猫") == [*tiny.codec.encode("猫"), 2]
