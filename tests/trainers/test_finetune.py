import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM

from tracemark.bench.data.base import Example
from tracemark.bench.data.builtin import word_problems
from tracemark.bench.errors import TracemarkError
from tracemark.bench.store.stages import Store
from tracemark.trainers.export import export
from tracemark.trainers.finetune import finetune, hold_out
from tracemark.trainers.loss import Batch, corrupt, diffusion_loss, token_weights
from tracemark.trainers.module import FineTuning
from tracemark.trainers.recipe import IN_THE_PAIRS, NOT_IDENTITY, Recipe
from tracemark.trainers.scenarios import Scenario, seed_of

EXAMPLES = word_problems()[:25]
RECIPE = Recipe(max_steps=8, batch_size=3, learning_rate=3e-3, warmup_steps=2, answer_tokens=12, val_every_steps=2)


def changed(**changes):
    return RECIPE.model_copy(update=changes)


def weights(variant):
    return load_file(next(variant.folder.glob("*.safetensors")))


def assert_same(a, b):
    torch.testing.assert_close(weights(a), weights(b), atol=0, rtol=0)
    assert [point["train_loss"] for point in a.curve] == [point["train_loss"] for point in b.curve]


@torch.no_grad()
def test_the_loss_equals_its_definition(denoiser):
    prompts, answers = [[1, 20], [1, 21, 22, 23]], torch.tensor([[30, 31, 2], [32, 2, 2]])
    masked, rate = torch.tensor([[True, False, True], [False, False, True]]), torch.tensor([0.5, 0.2])
    expected = 0
    for row, prompt in enumerate(prompts):
        canvas = answers[row].masked_fill(masked[row], denoiser.codec.mask_id).tolist()
        log_probs = denoiser.network(torch.tensor([prompt + canvas])).logits[0, -3:].log_softmax(-1)
        expected -= sum(log_probs[j, answers[row, j]] for j in range(3) if masked[row, j]) / rate[row] / 3 / 2
    assert diffusion_loss(denoiser, Batch(prompts, answers, masked, rate)).item() == pytest.approx(
        float(expected), rel=1e-4
    )
    assert diffusion_loss(denoiser, Batch(prompts, answers, masked & False, rate)) == 0


def test_answers_are_padded_with_the_end_token_and_masked_at_their_rate():
    batch = corrupt([([1], [9] * 2000), ([1], [9])] * 20, 2, [np.random.default_rng(n) for n in range(40)])
    assert batch.answers[1, :3].tolist() == [9, 2, 2]
    np.testing.assert_allclose(batch.masked.float().mean(1), batch.rate, atol=0.04)
    assert batch.rate.min() < 0.1 and batch.rate.max() > 0.9


def test_each_epoch_sees_every_pair_once_in_a_new_order(denoiser):
    batches = FineTuning(denoiser, RECIPE, [([n], [9]) for n in range(10)], []).batches_from(0)
    seen = [prompt[0] for _ in range(7) for prompt in next(batches)[1].prompts]
    assert sorted(seen[:10]) == sorted(seen[10:20]) == list(range(10))
    assert seen[:10] != seen[10:20]


@pytest.mark.parametrize("changes", [{}, {"accumulate": 3}, {"lora_rank": 2, "lora_dropout": 0.3}], ids=str)
def test_resumed_training_equals_unbroken_training(workspace, tiny, changes):
    straight = finetune(workspace, tiny, EXAMPLES, changed(**changes)).final
    workspace.store = Store("broken")
    finetune(workspace, tiny, EXAMPLES, changed(max_steps=4, **changes))
    resumed = finetune(workspace, tiny, EXAMPLES, changed(**changes)).final
    assert workspace.cost.train_steps == 8 + 4 + 4
    assert [point["step"] for point in resumed.curve] == list(range(1, 9))
    assert_same(resumed, straight)


def test_a_slightly_longer_run_goes_back_only_for_a_checkpoint_that_is_needed(workspace, tiny):
    finetune(workspace, tiny, EXAMPLES, changed(max_steps=7))
    assert finetune(workspace, tiny, EXAMPLES, RECIPE).early is None
    assert workspace.cost.train_steps == 7 + 1
    assert finetune(workspace, tiny, EXAMPLES, RECIPE, need_early=True).early.step == 6
    assert workspace.cost.train_steps == 7 + 1 + 6


@torch.no_grad()
def test_a_small_adapter_is_not_rounded_away_in_bfloat16(workspace, tiny):
    with torch.enable_grad():
        tuned = finetune(workspace, tiny, EXAMPLES, changed(max_steps=1, lora_rank=2, learning_rate=1e-7)).final
    layer = tuned.model.model_copy(update={"dtype": "bfloat16"}).load().network.model.layers[0].attn.Wqkv
    assert 0 < layer.lora_B["default"].weight.abs().max() < 1e-6


def test_a_killed_run_resumes_from_its_last_checkpoint(workspace, tiny):
    def kill(name, point):
        if point["step"] == 5:
            raise MemoryError

    recipe = changed(save_every_steps=3, schedule="linear")
    with pytest.raises(MemoryError):
        finetune(workspace, tiny, EXAMPLES, recipe, kill)
    resumed = finetune(workspace, tiny, EXAMPLES, recipe).final
    assert workspace.cost.train_steps == 5 + 5
    workspace.store = Store("unbroken")
    assert_same(resumed, finetune(workspace, tiny, EXAMPLES, recipe).final)
    rates = [point["learning_rate"] / 3e-3 for point in resumed.curve]
    assert rates == pytest.approx([1 / 2, 1, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])


def test_a_damaged_checkpoint_is_redone(workspace, tiny):
    first = finetune(workspace, tiny, EXAMPLES, RECIPE).final
    file = first.folder / "model.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[:-4] + b"\0\0\0\0")
    finetune(workspace, tiny, EXAMPLES, RECIPE)
    assert file.read_bytes() == whole


@pytest.mark.parametrize("lora_rank", [None, 4])
def test_training_learns_and_the_checkpoint_holds_what_was_learnt(workspace, tiny, lora_rank):
    recipe = changed(max_steps=30, lora_rank=lora_rank, lora_alpha=16, batch_size=8)
    tuned = finetune(workspace, tiny, EXAMPLES, recipe).final
    losses = [point["val_loss"] for point in tuned.curve if "val_loss" in point]
    assert losses[-1] < losses[0] - 0.3
    codec = tiny.codec
    held_out = [(codec.template(e.prompt), codec.encode_answer(e.answer)[:12]) for e in hold_out(EXAMPLES, recipe)[1]]
    assert FineTuning(tuned.model.load(), recipe, [], held_out).validation_loss() == pytest.approx(losses[-1], rel=1e-4)


def test_checkpoints_by_epoch_are_ordinary_folders(workspace, tiny):
    recipe = changed(max_steps=None, epochs=3, save_every_epochs=1, batch_size=5)  # 20 pairs: 4 steps an epoch
    tuned = finetune(workspace, tiny, EXAMPLES, recipe)
    assert sorted(int(folder.name[5:]) for folder in tuned.final.folder.parent.glob("step-*")) == [4, 8, 9, 12]
    assert AutoModelForMaskedLM.from_pretrained(tuned.final.folder).config.model_type == "modernbert"


def test_a_scenario_trains_only_what_is_missing(workspace, tiny):
    def candidates(*variants):
        seeds = [changed(seed=seed_of(role, RECIPE)) for role in variants]
        runs = (finetune(workspace, tiny, EXAMPLES, recipe, need_early=True) for recipe in seeds)
        in_role = Scenario(name="any", models=("tiny",), variants=variants).in_role
        return [in_role(tuned, role, role).fingerprint() for tuned, role in zip(runs, variants, strict=True)]

    ira = candidates("reference", "independent")
    assert workspace.cost.train_steps == 16
    cca = candidates("reference", "checkpoint")
    assert workspace.cost.train_steps == 16
    assert ira[0] == cca[0]
    assert len({*ira, *cca, tiny.fingerprint()}) == 4


def test_every_setting_is_hashed_unless_it_is_listed():
    hashed = set(changed(lora_rank=2, weighting="cart", per_masked=True, trim=True, pad_to=9).identity(10)) - {
        "horizon"
    }
    assert hashed | NOT_IDENTITY | IN_THE_PAIRS == set(Recipe.model_fields)
    assert changed(schedule="linear").identity(10) != changed(schedule="linear", max_steps=9).identity(10)


def test_prompts_without_answers_cannot_be_trained_on(workspace, tiny):
    with pytest.raises(TracemarkError, match="needs answers"):
        finetune(workspace, tiny, [Example(0, "only a prompt")], RECIPE)


def test_dreams_loss_weights_by_hand():
    masked, rate = torch.tensor([[True, False, True], [True, True, True]]), torch.tensor([0.5, 0.2])
    batch = Batch([[1], [1, 20]], torch.full((2, 3), 30), masked, rate)
    near = [None, 0.15, 0.15 * 0.7, 0.15 * 0.7**2, 0.15 * 0.7**3]  # by distance
    expected = [near[1] + near[1], near[1] + near[3], near[1] + near[2], near[2] + near[3], near[3] + near[4]]
    assert token_weights(batch, "cart")[masked].tolist() == pytest.approx(expected)
    assert token_weights(batch, "one_minus_rate")[:, 0].tolist() == pytest.approx([0.5, 0.8])


@torch.no_grad()
def test_the_loss_per_masked_token_and_in_parts(denoiser):
    batch = corrupt([([1], [9, 10, 11, 12])] * 3, 2, [np.random.default_rng(n) for n in range(3)])
    whole = diffusion_loss(denoiser, batch, "uniform")
    assert diffusion_loss(denoiser, batch, "uniform", True) == pytest.approx(float(whole * 12 / batch.masked.sum()))
    parts = [diffusion_loss(denoiser, batch, "uniform", rows=slice(first, None, 2)) for first in (0, 1)]
    assert float(sum(parts)) == pytest.approx(float(whole), rel=1e-5)


def test_trimming_cuts_a_batch_to_one_of_its_own_lengths(denoiser):
    pairs = [([1], [9] * length) for length in (2, 5, 7)]
    batches = FineTuning(denoiser, changed(trim=True), pairs, []).batches_from(0)
    assert {next(batches)[1].answers.shape[1] for _ in range(20)} == {2, 5, 7}


@torch.no_grad()
def logits_of(denoiser):
    ids, attention = denoiser.pad([[1, 20, 21]], torch.full((1, 2), denoiser.codec.mask_id))
    return denoiser.logits(denoiser.read(ids, attention, False, slice(3, 5)))


def test_lora_variants_share_their_base_and_leave_it_as_it_was(workspace, tiny):
    first, second = (finetune(workspace, tiny, EXAMPLES, changed(lora_rank=2, seed=n)).final.model for n in (0, 1))
    base, found = workspace.denoiser(tiny), []
    for model in (first, second, tiny, first):
        assert workspace.denoiser(model) is base
        found.append(logits_of(base))
        torch.testing.assert_close(found[-1], logits_of(model.load()), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(found[0], found[1], atol=1e-2) and not torch.allclose(found[0], found[2], atol=1e-2)


def test_exports_open_with_the_libraries_alone(workspace, tiny, tmp_path):
    from peft import PeftModel

    variant = finetune(workspace, tiny, EXAMPLES, changed(lora_rank=2)).final
    export(variant, tmp_path / "adapter")
    export(variant, tmp_path / "merged", merge=True)
    adapted = PeftModel.from_pretrained(AutoModelForMaskedLM.from_pretrained(tiny.folder()), tmp_path / "adapter")
    for network in (adapted, AutoModelForMaskedLM.from_pretrained(tmp_path / "merged")):
        logits = network(input_ids=torch.tensor([[1, 20, 21, 3, 3]])).logits[:, 3:]
        torch.testing.assert_close(logits, logits_of(variant.model.load()), atol=1e-3, rtol=1e-3)


def test_a_pickled_adapter_is_refused(workspace, tiny, tmp_path):
    export(finetune(workspace, tiny, EXAMPLES, changed(lora_rank=2, max_steps=1)).final, tmp_path / "adapter")
    (tmp_path / "adapter" / "adapter_model.safetensors").rename(tmp_path / "adapter" / "adapter_model.bin")
    with pytest.raises(TracemarkError, match=r"no \.safetensors"):
        tiny.model_copy(update={"adapter": str(tmp_path / "adapter")}).load()


@pytest.mark.parametrize(("pad_to", "width"), [(None, 2), (3, 2), (10, 7), (4096, 1021)])
def test_a_batch_of_one_is_padded_with_end_of_text_as_far_as_the_context_allows(denoiser, pad_to, width):
    module = FineTuning(denoiser, changed(batch_size=1, pad_to=pad_to), [([1, 20, 21], [30, 2])], [])
    assert next(module.batches_from(0))[1].answers.tolist() == [[30] + [2] * (width - 1)]
