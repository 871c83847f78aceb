"""DiffusionGemma against transformers' own `generate`, on random checkpoints."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import tracemark
from tests.conftest import quick
from tests.gemma_oracle import generated
from tests.simulated_cuda import CUDA, simulated_cuda
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub
from tracemark.bench.models.diffusion_gemma import DiffusionGemma
from tracemark.bench.models.gemma_reader import GemmaReader
from tracemark.bench.models.tiny import write_tokenizer
from tracemark.bench.models.tiny_gemma import TinyGemma, tiny_config, write_checkpoint
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.speed.timing import LiveTensors

PROMPTS = ["The box", "A longer prompt, which makes the other ones need some padding", "one two three", "x"]
NAMES, CANVAS, WINDOW, STEPS = list("abcd"), 6, 8, 8
OWN = Decoding(sampler="diffusion_gemma")


def random_network(vocabulary, sharpness=12, **sizes):
    """Its weights are small, so that rounding errors stay small, and its logits are sharp."""
    from transformers import DiffusionGemmaForBlockDiffusion

    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = DiffusionGemmaForBlockDiffusion(tiny_config(vocabulary, **sizes)).eval()
        for weight in network.parameters():
            if weight.ndim > 1:
                weight.data.normal_(0, 0.1)
    network.model.decoder.norm.weight.data *= sharpness
    return network


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A whole checkpoint, vision included, whose generation config has none of the usual numbers; and its network."""
    from transformers import DiffusionGemmaGenerationConfig, EntropyBoundSamplerConfig

    folder = tmp_path_factory.mktemp("gemma")
    write_tokenizer(folder)
    network = random_network(len(hub.load_tokenizer(folder)), canvas=CANVAS, window=WINDOW)
    network.generation_config = DiffusionGemmaGenerationConfig(
        max_denoising_steps=STEPS,
        sampler_config=EntropyBoundSamplerConfig(0.3),
        t_min=0.3,
        t_max=0.9,
        confidence_threshold=0.2,
        eos_token_id=[2, *range(20, 30)],
        pad_token_id=0,
    )
    network.save_pretrained(folder)
    return DiffusionGemma(name="gemma", path=str(folder), chat=False), network


def decoded(model, tokens, device="cpu", steering=None, **settings):
    prompts = [model.codec.template(each) for each in PROMPTS]
    decoding = OWN.model_copy(update=settings).completed(model.own_sampling())
    return prompts, finish(
        decode_steps(model.load(device), prompts, NAMES, Length(tokens=tokens), decoding, 0, steering, record=True)
    )


def answers(model, rows):
    """With the first end token."""
    return [row[: len(model.codec.answer_ids(row)) + 1].tolist() for row in rows]


def steps_by_block(found, tokens):
    return (found["block_start"][..., None] == np.arange(0, tokens, CANVAS)).sum(1)


@pytest.mark.parametrize("device", quick(["cpu", CUDA], CUDA), ids=str)
def test_tokens_are_those_of_transformers(saved, device):
    """A GPU runs the padded batch, and drops rows from the cache. A CPU runs each row alone."""
    model, network = saved
    with simulated_cuda() if device == CUDA else nullcontext():
        prompts, found = decoded(model, 16, device)
    expected, drafts = generated(network, prompts, NAMES, 16)
    assert answers(model, found["token_ids"]) == answers(model, expected[:, :16])

    steps = steps_by_block(found, 16)
    assert min(map(len, prompts)) < WINDOW < max(map(len, prompts))
    assert ((steps > 0) & (steps < steps.max(0))).any(), "no row left a block before the others"
    assert (steps[:, -1] == 0).any() and (steps[:, -1] > 0).any(), "no row ended before the others"
    first = torch.stack(drafts[: steps[:, 0].max()], 1).numpy()
    changed = np.diff(first, axis=1, prepend=-1) != 0
    for row, taken in enumerate(steps[:, 0]):
        assert (found["writes"][row, :taken] == np.where(changed, first, -1)[row, :taken]).all()
    assert (found["commit_step"][:, :CANVAS] == changed.cumsum(1).argmax(1)).all()


@pytest.mark.slow
@pytest.mark.parametrize("stability", [0, 2])
def test_our_settings_beat_the_checkpoints(saved, stability):
    from transformers import EntropyBoundSamplerConfig

    model, network = saved
    shared = {"stability_threshold": stability, "confidence_threshold": 0.5, "t_max": 0.7, "t_min": 0.1}
    prompts, found = decoded(model, 12, max_denoising_steps=10, entropy_bound=1.0, **shared)
    expected, _ = generated(
        network, prompts, NAMES, 12, steps=10, sampler_config=EntropyBoundSamplerConfig(1.0), **shared
    )
    assert answers(model, found["token_ids"]) == answers(model, expected)
    assert answers(model, expected) != answers(model, generated(network, prompts, NAMES, 12)[0])


def test_a_bias_acts_as_a_logits_processor_and_stays_out_of_the_confidence(saved):
    model, network = saved
    shift = 3.0 * (torch.arange(model.codec.size) % 2)
    seen = []

    class Odd(Steering):
        def bias(self, step, log_probs):
            return shift.expand_as(log_probs)

    def processor(ids, scores):
        seen.append(scores.softmax(-1))
        return scores + shift

    prompts, found = decoded(model, CANVAS, steering=Odd())
    expected, drafts = generated(network, prompts, NAMES, CANVAS, processors=[processor])
    assert answers(model, found["token_ids"]) == answers(model, expected)
    assert (drafts[0] != seen[0].argmax(-1)).any()
    assert found["confidence"][:, 0] == pytest.approx(seen[0].gather(2, drafts[0][..., None])[..., 0].numpy(), abs=1e-4)


def test_on_a_cpu_a_sample_is_bit_for_bit_what_it_is_alone():
    model = TinyGemma(name="tiny_gemma")
    denoiser, prompts = model.load(), [model.codec.template(each) for each in PROMPTS[:2]]
    how = Length(tokens=8, block=4), Decoding(sampler="diffusion_gemma", max_denoising_steps=3)
    both = finish(decode_steps(denoiser, prompts, NAMES[:2], *how, record=True))
    alone = finish(decode_steps(denoiser, prompts[:1], NAMES[:1], *how, record=True))
    assert all((both[name][:1] == alone[name]).all() for name in both)
    assert (finish(decode_steps(denoiser, prompts[:1], NAMES[:1], *how, 1))["token_ids"] != alone["token_ids"]).any()


def test_it_holds_each_weight_of_text_once_and_none_of_vision(saved):
    model, network = saved
    held = sum(each.numel() for each in model.load().parameters())
    assert held == model.shape().parameters == network.model.decoder.num_parameters() < network.num_parameters()


@pytest.mark.slow
def test_a_loaded_network_answers_as_its_files_do_and_keeps_its_vision(saved):
    model, network = saved
    lent = tracemark.load_model(network, model.codec.tokenizer, chat=False)
    read = tracemark.load_model("diffusion_gemma", path=model.path, chat=False)
    assert tracemark.generate(lent, PROMPTS, tokens=8) == tracemark.generate(read, PROMPTS, tokens=8)
    assert network.model.encoder.vision_tower is not None


def test_the_chat_template_the_ends_and_what_a_reader_sees(saved, tmp_path):
    folder = shutil.copytree(saved[0].path, tmp_path / "chat")
    tokenizer = hub.load_tokenizer(folder)
    tokenizer.add_tokens(["<|turn>", "<turn|>", "<|channel>", "<channel|>"], special_tokens=True)
    tokenizer.chat_template = "[CLS]<|turn>user\n{{ messages[0].content }}<turn|>\n<|turn>model{{ '\\n' }}"
    tokenizer.save_pretrained(folder)
    with pytest.raises(TracemarkError, match="has 274 tokens, and the network only 270"):
        DiffusionGemma(name="chat", path=str(folder)).make_codec(folder)
    tiny_config(len(tokenizer)).save_pretrained(folder)
    turn_end = tokenizer.convert_tokens_to_ids("<turn|>")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, turn_end, 50]}))
    codec = DiffusionGemma(name="chat", path=str(folder)).codec
    assert codec.spell(codec.template("the box")) == "[CLS]<|turn>user\nthe box<turn|>\n<|turn>model\n"
    assert codec.template("<turn|>").count(turn_end) == 1
    assert (codec.end_ids, codec.turn_end) == ((2, turn_end, 50), (turn_end,))
    answer = tokenizer("<|channel>thought\n<channel|>one[PAD] box<turn|>more", add_special_tokens=False)["input_ids"]
    assert codec.decode(answer) == "".join(codec.answer_pieces(answer)) == "one box"
    assert len(codec.answer_pieces(answer)) == len(codec.answer_ids(answer))


def test_a_bad_checkpoint_is_named(tiny):
    with pytest.raises(TracemarkError, match="is a modernbert model, not diffusion_gemma"):
        DiffusionGemma(name="other", path=str(tiny.folder())).load()
    with pytest.raises(TracemarkError, match=r"generation_config\.json has a bad t_max"):
        OWN.completed({"t_max": -1})


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    """Its logits outweigh all else."""
    folder = tmp_path_factory.mktemp("wordy")
    write_tokenizer(folder, 1 << 14)
    write_checkpoint(random_network(1 << 14, layers=1, width=16, canvas=64), folder, steps=2)
    return DiffusionGemma(name="wordy", path=str(folder), chat=False)


MEMORY = [
    (name, rows, dtype)
    for name in ("none", "eth", "dmark", "listmark", "gumbel")
    for rows, dtype in ((1, "float32"), (3, "bfloat16"))
]


@pytest.mark.parametrize("case", quick(MEMORY, ("eth", 1, "float32")), ids=str)
def test_a_batch_needs_under_three_copies_of_its_logits(wordy, case):
    watermark, rows, dtype = case
    denoiser = wordy.model_copy(update={"dtype": dtype}).load()
    denoiser.reader = lambda attention, tokens, padded: GemmaReader(denoiser, attention, tokens)  # as on a GPU
    chosen = RunConfig.compose([f"watermark={watermark}"]).watermark
    steering, decoding = chosen and chosen.steering(Key("a test")), OWN.completed(wordy.own_sampling())
    prompts = [wordy.codec.template(each) for each in PROMPTS[:rows]]
    with LiveTensors() as tensors:
        finish(decode_steps(denoiser, prompts, NAMES[:rows], Length(tokens=64), decoding, 0, steering, record=True))
    logits = 4 * rows * 64 * wordy.codec.size
    assert logits < tensors.peak <= 3 * logits <= rows * wordy.shape().row_bytes(128, 64, False) < 3.2 * logits
