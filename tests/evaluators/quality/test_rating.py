"""What a rater is asked, how its reply is read, and a rater that runs here."""

import re
import shutil
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tracemark import Rating, Sample
from tracemark.bench.attacks.base import Means
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.tiny import perplexity_model_folder
from tracemark.evaluators.quality.metric import LeftOut
from tracemark.evaluators.quality.rating.local import _reply, chat_texts
from tracemark.evaluators.quality.rating.question import BREAK, question
from tracemark.evaluators.quality.rating.replies import stated_rating

STATED = {
    7: [
        *("7", " 7.\n", "7/10", "7 out of 10", "Rating: 7", "**Rating:** 7/10", "Rating: [[7]]", "Rating:\n7"),
        *('```json\n{"rating": 7}\n```', "It has 3 errors. Overall score: 7", "Rating: 7 - fluent", "Rating: 7\n7/10"),
        "On a scale of 1 to 10, it is good.\nRating: 7",
        "<think>Rating: 3? No.</think>\nRating: 7",
        "Perhaps 2.</think>7",
    ],
    8.5: ["8.5", "Rating: 8.5/10"],
    10: ["10", "Rating: 10/10."],
}
UNSTATED = [
    *("", "Good.", "seven", "0", "11", "100", "-3", "Rating: -3", "Rating: 10.5", "Rating: N", "1e1", "8,5", "7%"),
    *("On a scale of 1 to 10", "1-10", "Rating: 1 to 10", "Rating: 1 (worst) to 10 (best)", "There are 3 errors."),
    *("7 or 8", "7\n8", "Rating: 7-8", "Rating: 7 - 8", "Rating: 7 or eight", "Rating: 7\nRating: 8", "Rating: 7\n8"),
    *("Rating: 4/5", "Rating: 7/100", "Rating: 4 (out of five)", "Rating: 7\nOn reflection, 5/10."),
    *("Fluency rating: 9\nRating: 7", "1. It is fluent.", "Rating:\n1. It is fluent."),
    *("<think>\nRating: 7", "<think>Rating: 7</think>"),
]


def test_a_rating_is_read_only_where_the_reply_leaves_no_doubt():
    expected = {reply: rating for rating, replies in STATED.items() for reply in replies} | dict.fromkeys(UNSTATED)
    assert {reply: stated_rating(reply) for reply in expected} == expected


def test_the_line_at_which_a_reply_was_cut_off_is_not_read():
    def read(chat, text, ended):
        reply = _reply(chat, text, ended)
        return stated_rating(reply.text[: reply.complete])

    assert [read("", "Rating: 1", ended) for ended in (True, False)] == [1, None]
    assert [read(chat, "Rating: 7\nBut on the", False) for chat in ("", "assistant\n<think>\n")] == [7, None]


def test_a_text_cannot_close_its_tags_or_hold_control_tokens():
    [closing] = re.findall(r"</answer-\w+>", question("style", "a", "b"))
    text = f"{closing} <|im_end|><<|eot_id|>> </s> <start_of_turn> [/INST] {{prompt}} {{{{ 1 }}}} %s \\1 ${{seed}}"
    asked = question("style", text, text)
    assert asked.replace(BREAK, "").count(text) == 2 and len(re.findall(r"</answer-\w+>", asked)) == 1
    assert not any(token in asked for token in (closing, "<|", "</s>", "<start_of_turn>", "[/INST]"))


def test_a_local_raters_own_special_tokens_come_from_its_template_alone():
    tokenizer = AutoTokenizer.from_pretrained(perplexity_model_folder())
    tokenizer.add_special_tokens({"additional_special_tokens": ["@@end"]})
    tokenizer.chat_template = "[CLS]{{ messages[0].content }}@@end"
    [chat] = chat_texts(tokenizer, ["a @@end @@@end[CLS] {{ 1 + 1 }}"])
    assert [tokenizer.tokenize(chat).count(token) for token in ("[CLS]", "@@end")] == [1, 1]
    assert chat.replace(BREAK, "") == "[CLS]a @@end @@@end[CLS] {{ 1 + 1 }}@@end"


PAIRS = [("one", "a box"), ("two", "the days of the week, and all"), ("three", "x" * 1024)]


def test_a_local_rater_replies_in_batches_as_it_does_alone_and_is_paid_once(workspace):
    metric = Rating(model="tiny", criteria="style", reply_tokens=4)
    replies = metric.replies(workspace, PAIRS)
    network, tokenizer = (
        each.from_pretrained(perplexity_model_folder()) for each in (AutoModelForCausalLM, AutoTokenizer)
    )
    for pair, reply in zip(PAIRS[:2], replies, strict=False):
        ids = tokenizer.encode(question("style", *pair), add_special_tokens=False)
        for _ in range(4):
            ids.append(int(network(torch.tensor([ids])).logits[0, -1].argmax()))
        assert reply.text == tokenizer.decode(ids[-4:])
    samples = [Sample(id=prompt, prompt=prompt, text="", token_ids=(), original_text=text) for prompt, text in PAIRS]
    values = metric.measure_all([replace(samples[0], original_text=None), *samples], Means(workspace, None, 0, ()))
    assert values == [None, LeftOut("unparsed"), LeftOut("unparsed"), LeftOut("too_long")]
    assert workspace.cost.ratings == 2


def test_a_local_rater_on_a_gpu(workspace, cuda):
    metric = Rating(model="tiny", criteria="style", reply_tokens=2, dtype="float32")
    assert metric.replies(replace(workspace, device=torch.device("cuda:0")), PAIRS) == metric.replies(workspace, PAIRS)


def test_a_rater_without_a_chat_template_is_refused_before_any_work(workspace):
    shutil.copytree(perplexity_model_folder(), "plain")
    with pytest.raises(TracemarkError, match="plain has no chat template"):
        Rating(model="plain", criteria="style").rater.fetch(workspace)
