from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from tests.stubs import codec_of_words
from tracemark.bench.attacks.base import Means
from tracemark.bench.attacks.chain import Chain
from tracemark.bench.attacks.edits import Crop, Edit, Paste, Shuffle, Truncate
from tracemark.bench.attacks.paraphrase import Paraphrase
from tracemark.bench.attacks.rewrite import Rewrite
from tracemark.bench.errors import TracemarkError
from tracemark.bench.store.stages import Store
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.similarity import Similarity

TEXT = "".join(f" {number}" for number in range(10, 60))  # 50 words, each one token


@pytest.fixture
def means(workspace, tiny):
    return Means(workspace, tiny.codec, 0, ["the box is new", "it was old"])


def in_order(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@pytest.mark.parametrize("unit", ["token", "word"])
def test_edits_change_exactly_their_share(means, unit):
    def edited(operation, rate=0.2):
        return Edit(operation=operation, unit=unit, rate=rate).apply([TEXT], means)[0]

    split = means.codec.encode if unit == "token" else str.split
    whole, (fewer, more, other) = split(TEXT), (split(edited(each)) for each in ("delete", "insert", "substitute"))
    assert (len(fewer), len(more), len(other)) == (40, 60, 50)
    assert in_order(fewer, whole) and in_order(whole, more)
    assert sum(a != b for a, b in zip(whole, other, strict=True)) == 10
    assert (edited("delete", 0), edited("delete", 1)) == (TEXT, "")


def test_short_texts_get_the_rate_on_average(means):
    texts = [f" {number} the box" for number in range(300)]
    kept = [len(text.split()) for text in Edit(operation="delete", unit="word", rate=0.1).apply(texts, means)]
    assert np.mean(kept) == pytest.approx(2.7, abs=0.08)


def test_crop_truncate_and_paste(means):
    cropped, pasted = (attack.apply([TEXT], means)[0] for attack in (Crop(rate=0.6), Paste(rate=0.75)))
    assert cropped in TEXT and len(cropped.split()) == 20
    assert TEXT in pasted and len(pasted.split()) == 200
    assert Truncate(tokens=2).apply([TEXT, ""], means) == [" 10 11", ""]


def test_rewriting_replaces_its_share_with_other_tokens(means):
    rewritten = means.codec.encode(Rewrite(path="tiny", rate=0.3).apply([TEXT], means)[0])
    assert sum(a != b for a, b in zip(rewritten, means.codec.encode(TEXT), strict=True)) == 15


@pytest.mark.parametrize("attack", [Rewrite(path="tiny", rate=0.5), Paraphrase(path="tiny")], ids=lambda a: a.kind)
def test_model_attacks_are_stored_and_blind_to_their_batch(means, attack):
    texts, workspace = [" the box is", TEXT, "", " 1 2 3 4 5 6 7 8"], means.workspace
    together = attack.apply(texts, means)
    assert together[2] == "" and together[1] != TEXT
    assert attack.apply(texts[::-1], means) == together[::-1]
    assert workspace.cost.forward_passes + workspace.cost.paraphrases == 3
    workspace.store = Store("another")
    assert [attack.apply([text], means)[0] for text in texts] == together


def test_what_an_attack_kept(workspace, tiny):
    kept = Similarity(path="tiny").kept(workspace, tiny.codec, [TEXT, TEXT], [TEXT, ""])
    assert (kept["meaning_kept"], kept["tokens_kept"]) == pytest.approx((0.5, 0.5))
    assert Similarity(path=None).kept(workspace, tiny.codec, [" 1 2 3 4"], [" 1 9 3 4"])["tokens_kept"] == 0.75


def test_unspaced_text_is_edited_by_character_in_its_own_script(means):
    text, means = "渡轮每天早上九点出发", replace(means, codec=codec_of_words("wordpiece"))
    fewer, more, other = (
        Edit(operation=each, unit="word", rate=0.3).apply([text], means)[0]
        for each in ("delete", "insert", "substitute")
    )
    assert (len(fewer), len(more), len(other)) == (7, 13, 10)
    assert in_order(fewer, text) and in_order(text, more) and set(more + other) - set(text) <= {"猫", "狗"}


def test_attacks_keep_words_apart_under_wordpiece(means):
    means = replace(means, codec=codec_of_words("wordpiece"), donors=["the dog"])
    texts = [" cat" * count for count in range(1, 9)]
    for attack in (Paste(rate=0.5), Edit(operation="insert", unit="word", rate=1)):
        assert [len(text.split()) for text in attack.apply(texts, means)] == list(range(2, 18, 2))


def test_a_text_cannot_keep_edited_ids(means):
    with pytest.raises(TracemarkError, match="experiment=watermark"):
        Edit(operation="substitute", unit="id").apply([TEXT], means)


def test_a_paraphraser_that_overflows_is_named(means, monkeypatch):
    monkeypatch.setattr("transformers.models.llama.modeling_llama.LlamaRMSNorm.forward", lambda _, x: x * torch.inf)
    with pytest.raises(TracemarkError, match=r"the paraphraser tiny .* attack\.dtype=float32"):
        Paraphrase(path="tiny", dtype="float16").apply([TEXT], means)


@pytest.mark.parametrize(
    ("text", "shuffled"),
    [
        (' It cost 3.50, he said. "Why?" ', ' "Why?" It cost 3.50, he said. '),
        ("A title \r\n\r\nIt went on... and", None),
        ("猫来了。狗走了\uff01", "狗走了\uff01猫来了。"),
        ("Again. Again.", "Again. Again."),
        ("", ""),
    ],
)
def test_shuffling_moves_whole_sentences(means, text, shuffled):
    (found,) = Shuffle().apply([text], means)
    orders = ("{} \r\n\r\n{} {}".format(*each) for each in permutations(["A title", "It went on...", "and"]))
    assert found in ({shuffled} if shuffled is not None else set(orders) - {text})


def test_chains_share_their_links(means):
    rewrite, cost = Rewrite(path="tiny", rate=0.3), means.workspace.cost
    once = rewrite.apply([TEXT], means)
    assert Chain(links=(rewrite, Truncate(tokens=5))).apply([TEXT], means) == Truncate(tokens=5).apply(once, means)
    assert cost.forward_passes == 1
    rounds = [Chain(links=(rewrite,), rounds=count).apply([TEXT], means)[0] for count in (5, 1, 2, 3, 4)]
    nested = Chain(links=(Chain(links=(rewrite,), rounds=2), rewrite)).apply([TEXT], means)
    assert (cost.forward_passes, len(set(rounds)), nested) == (5, 5, [rounds[3]])


def test_each_round_of_a_chain_draws_afresh(means):
    chain = Chain(links=(Edit(operation="delete", unit="word", rate=0.1),), rounds=5)
    kept = [bool(text) for text in chain.apply([f" {number}" for number in range(500)], means)]
    assert np.mean(kept) == pytest.approx(0.9**5, abs=0.06)


def chain(links):
    return RunConfig.compose(["model=tiny", "attack=chain", f"attack.links={links}"]).attack


def test_links_are_options_that_follow_the_jobs_model():
    found = chain("[{name:chain,links:[rewrite],rounds:5},{name:delete,rate:0.3}]")
    assert found.links == (Chain(links=(Rewrite(path="tiny"),), rounds=5), Edit(operation="delete", rate=0.3))
    assert (found.label, found.runs_model) == ("chain(chain(rewrite 0.2) 5, delete 0.3)", True)
    assert chain("[delete]").identity() != chain("[insert]").identity()


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("[delet]", "names no attack"),
        ("delete", "not a list"),
        ("[]", "at least 1"),
        ("[{name:delete,rat:1}]", r"attack.links.0.rat is not a setting"),
        ("[{name:delete,unit:id}]", "must edit text"),
    ],
)
def test_bad_links_are_named(links, message):
    with pytest.raises(TracemarkError, match=message):
        chain(links)
