"""A paraphraser takes as many texts at a time as fit beside its weights, and a dry run foresees that."""

import pytest
import torch

from tracemark.bench.attacks.base import Means
from tracemark.bench.attacks.dipper import Dipper
from tracemark.bench.attacks.paraphrase import Paraphrase
from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.models.tiny import perplexity_model_folder, seq2seq_folder
from tracemark.bench.store.stages import NoStore
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.runtime.needs import attacking_need

TEXTS = [f" the old box has {number}" for number in range(7)]  # of 5 tokens


@pytest.mark.parametrize(("kind", "folder"), [(Paraphrase, perplexity_model_folder), (Dipper, seq2seq_folder)])
def test_batches_fit_the_memory(kind, folder, tiny, monkeypatch):
    attack, workspace = kind(path=str(folder()), growth=1), Workspace(NoStore(), torch.device("cpu"))
    shape = AuxiliaryModel(workspace, attack.path).size()[0]
    weights, row = 4 * shape.parameters, shape.row_bytes(48 + 5 + 5, 1, True)
    workspace.memory = weights + 7 * row  # a CPU's batches take half of what the weights leave
    sizes = []

    def generate(self, network, tokenizer, texts, *draws):
        sizes.append(len(texts))
        return texts

    monkeypatch.setattr(kind, "_generate", generate)
    attack.apply(TEXTS, Means(workspace, tiny.codec, 0, ()))
    assert sizes == [3, 3, 1]
    assert attacking_need(attack, 5, workspace).peak == weights + 3 * row
