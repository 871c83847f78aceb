import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.stubs import codec_of_words
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.tiny import perplexity_model_folder
from tracemark.evaluators.quality.perplexity import PerplexityModel

MODEL = PerplexityModel(path="tiny")


@torch.no_grad()
def test_the_loss_is_transformers_own_on_the_answer_alone(workspace):
    network, tokenizer = (
        AutoModelForCausalLM.from_pretrained(perplexity_model_folder()),
        AutoTokenizer.from_pretrained(perplexity_model_folder()),
    )
    prompts, answers = ["x" * 200, "it", "a"], [" the" * 20, " is 12", ""]
    found = MODEL.losses(workspace, prompts, answers)
    assert found["tokens"].tolist() == [20, 2, 0]  # the prompt's 200 tokens are not counted
    for row in (0, 1):
        before, after = [1, *tokenizer.encode(prompts[row])], tokenizer.encode(answers[row])
        loss = network(torch.tensor([before + after]), labels=torch.tensor([[-100] * len(before) + after])).loss
        assert found["loss"][row] / len(after) == pytest.approx(loss.item(), rel=1e-4)
    assert found["loss"][2] == 0
    MODEL.losses(workspace, prompts, answers)
    assert workspace.cost.judge_passes == 3


def test_a_long_prompt_loses_its_start_and_a_long_answer_is_refused(workspace):
    losses = MODEL.losses(workspace, ["y" * 500 + "x" * 1022, "x" * 1022], [" the"] * 2)["loss"]
    np.testing.assert_allclose(losses[0], losses[1], rtol=1e-5)
    with pytest.raises(TracemarkError, match="exceeds the perplexity model's context"):
        MODEL.losses(workspace, ["a"], ["x" * 1024])


@torch.no_grad()
def test_a_sentencepiece_model_puts_no_space_before_an_answer(workspace):
    shutil.copytree(perplexity_model_folder(), "judge")
    codec_of_words("sentencepiece").tokenizer.save_pretrained("judge")
    found = PerplexityModel(path="./judge").losses(workspace, ["the dog"] * 2, ["s cat", " cat"])
    ids, labels = torch.tensor([[[1, 6, 7, 11, 8]], [[-100, -100, -100, 11, 8]]])
    assert found["tokens"].tolist() == [2, 1]
    loss = AutoModelForCausalLM.from_pretrained("judge")(ids, labels=labels).loss
    assert found["loss"][0] / 2 == pytest.approx(loss.item(), rel=1e-4)


def test_a_model_that_overflows_is_named(workspace, monkeypatch):
    monkeypatch.setattr("transformers.models.llama.modeling_llama.LlamaRMSNorm.forward", lambda _, x: x * torch.inf)
    with pytest.raises(TracemarkError, match=r"perplexity model tiny .* in float16\. .* judge\.dtype=float32"):
        PerplexityModel(path="tiny", dtype="float16").losses(workspace, ["a"], [" the"])
