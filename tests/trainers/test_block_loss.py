"""The block-diffusion loss."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from tracemark.bench.data.base import Example
from tracemark.bench.hashing import generator
from tracemark.bench.models.llada2 import LLaDA2
from tracemark.bench.models.tiny import TinyBlock
from tracemark.trainers.finetune import finetune
from tracemark.trainers.loss import corrupt, diffusion_loss
from tracemark.trainers.recipe import Recipe

MODEL = TinyBlock(name="tiny_block", block=4)
PAIRS = [([1, 20, 21], [30, 31, 32, 33, 34, 35, 2]), ([1, *range(40, 47)], [50, 51, 2]), ([1] * 10, [60] * 9)]


@pytest.mark.parametrize("seed", range(4))
def test_the_loss_and_its_gradient_equal_a_block_by_block_loop(seed):
    denoiser, mask = MODEL.load(trainable=True), MODEL.codec.mask_id
    batch = corrupt(PAIRS, 2, [generator(seed, row) for row in range(3)])
    expected = 0
    for prompt, answer, masked, rate in zip(*(batch.prompts, *(each.tolist() for each in batch[1:])), strict=True):
        clean, hidden = prompt + answer, [False] * len(prompt) + masked
        for start in range(0, len(clean), 4):
            noisy = [mask if j >= len(clean) or hidden[j] else clean[j] for j in range(start, start + 4)]
            blocks = torch.arange(start + 4) // 4
            logits = denoiser.network(
                torch.tensor([clean[:start] + noisy]), (blocks[:, None] >= blocks)[None, None]
            ).logits
            for j in (j for j in range(start, min(start + 4, len(clean))) if hidden[j]):
                expected += cross_entropy(logits[0, j], torch.tensor(clean[j])) / rate / batch.masked.numel()
    found, weight = diffusion_loss(denoiser, batch), denoiser.network.model.layers[0].self_attn.k_proj.weight
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, weight)[0] for each in (found, expected)), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("rank", [None, 2])
def test_a_mixture_of_experts_learns_and_reloads(checkpoint_files, workspace, rank):
    folder = checkpoint_files / "reference/llada2"
    model = LLaDA2(name="llada2", path=str(folder), context=128, block=4, lora_targets=("q_proj", "v_proj"))
    recipe = Recipe(max_steps=4, batch_size=2, learning_rate=1e-3, lora_rank=rank, lora_alpha=16)
    tuned = finetune(workspace, model, [Example(0, "Hi", "Yes it is")], recipe).final.model
    pair = tuned.codec.template("Hi"), tuned.codec.encode_answer("Yes it is")
    batch = corrupt([pair] * 4, 256, [generator(row) for row in range(4)])
    with torch.no_grad():
        before, after = (diffusion_loss(each.load(), batch) for each in (model, tuned))
    assert after < before and tuned.codec.end_ids == model.codec.end_ids
