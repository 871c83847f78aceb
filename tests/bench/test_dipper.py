import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import T5ForConditionalGeneration, TopPLogitsWarper

from tracemark.bench.attacks import dipper
from tracemark.bench.attacks.base import Means
from tracemark.bench.attacks.dipper import Dipper
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub
from tracemark.bench.models.tiny import perplexity_model_folder, seq2seq_folder
from tracemark.bench.store.stages import Store

TEXTS = [" It is 1. It is\n2!  Is it 3? It is 4.", "", "the box"]
SHORT = {"growth": 0.1}


@pytest.fixture
def means(workspace, tiny):
    return Means(workspace, tiny.codec, 0, [])


def test_a_t5_is_asked_as_dippers_authors_ask_it(means, monkeypatch):
    real, turns = T5ForConditionalGeneration.generate, []

    def generate(network, input_ids, **options):
        output = real(network, input_ids=input_ids, **options)
        said = means.codec.tokenizer.decode(output[0], skip_special_tokens=True)
        turns.append((means.codec.spell(input_ids[0].tolist()), " ".join(said.split())))
        return output

    monkeypatch.setattr(T5ForConditionalGeneration, "generate", generate)
    (text,) = Dipper(path="tiny", lexical=60, order=20, **SHORT).apply(TEXTS[:1], means)
    (first, opening), (second, rest) = turns
    assert first == "lexical = 40, order = 80 <sent> It is 1. It is 2! Is it 3? </sent>"
    assert second == f"lexical = 40, order = 80 {opening} <sent> It is 4. </sent>"
    assert opening and text == f"{opening} {rest}"


def test_it_is_stored_by_its_controls_and_seed_and_is_blind_to_its_batch(means):
    attack, cost = Dipper(path="tiny", **SHORT), means.workspace.cost
    together = attack.apply(TEXTS, means)
    assert (attack.apply(TEXTS[::-1], means), together[1], cost.paraphrases) == (together[::-1], "", 2)
    assert attack.apply(TEXTS, replace(means, seed=1)) != together
    for changed in ({"lexical": 60}, {"order": 20}, {"top_p": None}):
        Dipper(path="tiny", **SHORT, **changed).apply(TEXTS[2:], means)
    Dipper(path="tiny", top_p=None, **SHORT).apply(TEXTS[2:], replace(means, seed=1))
    assert cost.paraphrases == 4 + 3
    means.workspace.store = Store("another")
    assert [attack.apply([text], means)[0] for text in TEXTS] == together


def test_tokens_are_drawn_from_the_nucleus_that_transformers_keeps():
    logits = torch.tensor([[0.1, 0.4, 0.05, 0.25, 0.2]]).log()
    drawn = dipper._nucleus(logits.expand(1000, -1), 0.75, torch.arange(1000) / 1000).argmax(-1)
    expected = TopPLogitsWarper(0.75)(None, logits).softmax(-1)[0]
    assert torch.bincount(drawn, minlength=5) / 1000 == pytest.approx(expected, abs=0.002)


def test_a_checkpoint_with_only_pytorchs_files_and_no_tokenizer_is_fetched_once(means, monkeypatch, tmp_path):
    remote, cache, fetched = seq2seq_folder(), tmp_path / "commit", []

    def fetch(repo, revision, files, title):
        fetched.append(files["allow_patterns"])
        cache.mkdir(exist_ok=True)
        shutil.copy(remote / "config.json", cache)
        if hub.PICKLED_FILES in files["allow_patterns"]:
            torch.save(load_file(remote / "model.safetensors"), cache / "pytorch_model.bin")
        return cache

    monkeypatch.setattr(hub, "_fetch", fetch)
    monkeypatch.setattr(hub, "_snapshot", lambda *_: cache if cache.exists() else None)
    monkeypatch.setattr(dipper, "T5", str(remote))
    attack = Dipper(path="nobody/dipper", **SHORT)
    assert attack.apply(TEXTS, means) == Dipper(path="tiny", **SHORT).apply(TEXTS, means)
    fetched.clear(), hub._download.cache_clear()
    attack.fetch(means.workspace)
    assert fetched == []

    torch.save({"shared.weight": Store}, cache / "pytorch_model.bin")  # not a tensor
    with pytest.raises(TracemarkError, match="cannot load"):
        attack.apply(TEXTS, means)


def test_what_is_not_dipper_or_not_its_code_is_named(means, caplog):
    with pytest.raises(TracemarkError, match="not an encoder-decoder"):
        Dipper(path=str(perplexity_model_folder())).apply(TEXTS, means)
    with pytest.raises(ValueError, match="lexical"):
        Dipper(path="tiny", lexical=0.4)
    assert Dipper(path="tiny", order=10).label == "dipper_order10" and "attack.order=10" in caplog.text
