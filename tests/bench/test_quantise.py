import pytest
import torch
from transformers import BertConfig, BertForMaskedLM

from tracemark.bench.models.quantise import round_weights


def test_rows_are_rounded_by_hand_and_embeddings_stay():
    sizes = {"hidden_size": 4, "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1}
    network = BertForMaskedLM(BertConfig(vocab_size=9, tie_word_embeddings=False, **sizes))
    layer = network.bert.encoder.layer[0].intermediate.dense
    layer.weight.data = torch.tensor([[0.9, -0.4, 0.1, 0.5], [0.0, 0.0, 0.0, 0.0]])
    spared = [network.get_input_embeddings().weight, network.get_output_embeddings().weight]
    spared.append(layer.bias.requires_grad_(False).normal_())
    before = [each.clone() for each in spared]
    round_weights(network, 3)  # steps of 0.9 / 3
    torch.testing.assert_close(layer.weight.data, torch.tensor([[0.9, -0.3, 0.0, 0.6], [0.0, 0.0, 0.0, 0.0]]))
    assert all(map(torch.equal, spared, before))


def test_a_rounded_model_takes_its_turn_and_leaves_the_original_whole(tiny, workspace):
    def values(model):
        return len(workspace.denoiser(model).network.model.layers[0].attn.Wqkv.weight[0].unique())

    rounded = tiny.model_copy(update={"weight_bits": 2})
    assert values(tiny) > 3 >= values(rounded) and values(tiny) > 3
    assert rounded.fingerprint() != tiny.fingerprint()


def test_the_scenario_trains_once_and_more_bits_decode_only_the_copy(run):
    job = ["experiment=attribution", "scenario=quantised", "trainer.max_steps=1", "length.tokens=8", "data.limit=4"]
    coarse, fine = run(*job, "scenario.bits=2"), run(*job)
    assert coarse.rows[0]["candidates"] == "tiny-R, tiny-Q" and coarse.rows[0]["arm"] != fine.rows[0]["arm"]
    assert (coarse.cost["train_steps"], fine.cost["train_steps"]) == (1, 0)
    assert 2 * fine.cost["forward_passes"] == coarse.cost["forward_passes"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("scenario=ira +scenario.bits=4", "go together"),
        ("scenario=quantised scenario.bits=1", "scenario.bits"),
        ("scenario=quantised +model.weight_bits=4 trainer=lora", "Leave out model.weight_bits"),
        ("scenario=ira +model.weight_bits=4", "would undo the fine-tuning"),
    ],
)
def test_bits_are_honoured_or_refused(command, given, cause):
    assert cause in command("run", "experiment=attribution", "model=tiny", "logger=none", *given.split()).error
