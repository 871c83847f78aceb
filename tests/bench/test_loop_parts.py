"""The loop takes parts that it has never seen: here a block-causal reader, and a sampler that edits."""

import torch
import transformers

from bench.decoding.batch import finish
from bench.decoding.canvas import Canvas
from bench.decoding.loop import denoise
from bench.decoding.recorders import Recorder
from bench.decoding.samplers import ThresholdSampler
from bench.decoding.settings import Decoding, Length
from bench.decoding.steerer import Steerer
from bench.decoding.steering import Steering
from bench.decoding.turns import Turn
from bench.hashing import generator
from bench.models.base import Denoiser
from bench.models.reader import Prediction, Reader

BLOCK, TOKENS, COMMIT, EDIT = 4, 12, 0.3, 0.1
PROMPTS = [[1, 20, 21, 22, 23], [1, 30, 31, 32, 33, 34, 35, 36], [1, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49]]


def states(network, ids, attention):
    positions = (attention.cumsum(-1) - 1).clamp(min=0)
    blocks = positions // BLOCK
    visible = (blocks[:, :, None] >= blocks[:, None, :]) & attention[:, None, :].bool()
    return network.model(input_ids=ids, attention_mask=visible[:, None], position_ids=positions)[0]


class AlignedCanvas(Canvas):
    """Blocks count from the prompt's first token, so the first open one starts with the prompt's tail."""

    def __init__(self, denoiser, prompts):
        cuts = [len(prompt) // BLOCK * BLOCK for prompt in prompts]
        super().__init__(denoiser, [each[:cut] for each, cut in zip(prompts, cuts, strict=True)], "abc", TOKENS, 0)
        for row, (prompt, cut) in enumerate(zip(prompts, cuts, strict=True)):
            self.answer[row, : len(prompt) - cut] = torch.tensor(prompt[cut:])
            self.masked[row, : len(prompt) - cut] = False
        self.editable = self.masked.clone()


class BlockCausal(Reader):
    def read(self, ids, start=0, stop=None):
        seen = slice(self.prompt + stop)
        found = states(self.denoiser.network, ids[:, seen], self.attention[:, seen])
        return Prediction(self.denoiser, found[:, None, self.prompt + start :], 0.0, start)


class Editing(ThresholdSampler):
    """Once a block is full, a row stays in it until a pass changes nothing, or for two passes."""

    def turns(self, block, canvas):
        self.canvas, rows, spare = canvas, canvas.rows, torch.full_like(canvas.rows, 2)
        while len(rows):
            before, full = canvas.answer[rows], canvas.left(block, rows) == 0
            positions = torch.arange(block.start, block.stop).expand(len(rows), -1)
            yield Turn(block, 0, rows, positions, positions * 0.0, positions * 0.0, 0.0)
            canvas.tick(rows)
            spare[rows] -= full.long()
            rows = rows[~full | ((canvas.answer[rows] != before).any(1) & (spare[rows] > 0))]

    def chosen(self, turn, proposal, order):
        where, masked = (turn.rows[:, None], turn.positions), proposal.priority > 0
        differs = (proposal.candidates != self.canvas.answer[where]) & self.canvas.editable[where]
        return torch.where(masked, super().chosen(turn, proposal, order), differs & (proposal.log_prob.exp() > EDIT))


@torch.no_grad()
def naive(network, codec, prompt):
    first = len(prompt) // BLOCK * BLOCK
    ids, masks, edits = prompt + [codec.mask_id] * (first + TOKENS - len(prompt)), set(), 0
    for start in range(first, len(ids), BLOCK):
        block, spare = range(max(start, len(prompt)), start + BLOCK), 2
        masks = set(block)
        while masks or spare:
            seen = torch.tensor([ids[: start + BLOCK]])
            probs = network.lm_head(states(network, seen, torch.ones_like(seen)))[0].softmax(-1)
            probs[:, list(codec.barred_ids)] = 0
            sure, best = (each.tolist() for each in probs.max(-1))
            changed = [j for j in block if j not in masks and best[j] != ids[j] and sure[j] > EDIT]
            filled = {j for j in masks if sure[j] >= COMMIT or j == max(masks, key=sure.__getitem__)}
            spare = spare if masks else (spare - 1) * bool(changed)
            for j in (*changed, *filled):
                ids[j] = best[j]
            masks, edits = masks - filled, edits + len(changed)
    return ids[first:], edits


def test_block_causal_decoding_with_a_threshold_and_edits_needs_no_change_to_the_loop(tiny):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=tiny.codec.size, use_cache=False, **sizes)
    network = transformers.LlamaForCausalLM(config).eval()
    for name, weight in network.named_parameters():
        if weight.ndim == 2:
            weight.data = torch.from_numpy(generator(name).normal(0, 0.4, weight.shape)).float()
    denoiser = Denoiser(network, ["lm_head"], tiny.codec)
    canvas = AlignedCanvas(denoiser, PROMPTS)
    reader = BlockCausal(denoiser, canvas.attention, TOKENS)
    sampler = Editing(Length(tokens=TOKENS, block=BLOCK), Decoding(threshold=COMMIT))
    found = finish(denoise(canvas, reader, sampler, Steerer(Steering(), canvas, 0), Recorder(canvas)))
    expected, edits = zip(*(naive(network, tiny.codec, prompt) for prompt in PROMPTS), strict=True)
    assert found["token_ids"].tolist() == list(expected)
    assert min(edits) > 0
