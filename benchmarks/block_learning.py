"""A small block-causal model learns the builtin task from nothing, by the block-diffusion loss.

    python -m benchmarks.block_learning [STEPS]

`tiny_block` spells most of the task's words letter by letter, so this one gets a token for each word.
"""

import re
import sys
import tempfile

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models

from tracemark.bench.data.base import Example
from tracemark.bench.data.builtin import NAMES, THINGS
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.generation import generate
from tracemark.bench.models.block_causal import BlockDecoder
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.stats.intervals import rate
from tracemark.evaluators.tasks.base import CORRECT
from tracemark.trainers.finetune import finetune
from tracemark.trainers.recipe import Recipe


def write_model(task, folder):
    text = " ".join(f"{each.prompt} {each.answer}" for each in task.training())
    words = sorted({piece for word in re.findall(r"\w+|\S", text) for piece in (word, f" {word}")})
    special = {"unk_token": "[UNK]", "bos_token": "[BOS]", "eos_token": "[EOS]", "mask_token": "[MASK]"}
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in (*special.values(), *words)], unk_id=0))
    backend.decoder = decoders.Fuse()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special).save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 3, "head_dim": 16}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": backend.get_vocab_size()}
    torch.manual_seed(0)
    config = transformers.Qwen3Config(**sizes, eos_token_id=2, tie_word_embeddings=True)
    transformers.Qwen3ForCausalLM(config).save_pretrained(folder)


def relabelled(examples, copies):
    """The task's 2,000 pairs are soon learnt by heart. Each copy shuffles the names, things and amounts."""
    rng, kinds = np.random.default_rng(0), (NAMES, THINGS, [str(amount) for amount in range(2, 100)])
    for number, each in enumerate(list(examples) * copies):
        swaps = {old: str(new) for kind in kinds for old, new in zip(kind, rng.permutation(kind), strict=True)}
        pieces = (re.split(r"(\w+)", text) for text in (each.prompt, each.answer))
        yield Example(number, *("".join(swaps.get(piece, piece) for piece in text) for text in pieces))


def main(steps):
    task = RunConfig.compose(["task=builtin"]).task
    problems = task.test().examples[:200]
    asked = {each.prompt for each in problems}
    pairs = [each for each in relabelled(task.training(), 20) if each.prompt not in asked]
    with tempfile.TemporaryDirectory() as folder:
        write_model(task, folder)
        workspace = Workspace(Store(f"{folder}/store"))
        untrained = BlockDecoder(name="words", path=folder, context=128, block=4, chat=False)
        recipe = Recipe(max_steps=steps, batch_size=32, learning_rate=3e-3, warmup_steps=50, val_every_steps=250)
        for model in (untrained, finetune(workspace, untrained, pairs, recipe).final.model):
            how = Length(tokens=20, block=4), Decoding(sampler="sdar", threshold=0.85)
            grades = task.grade(workspace, problems, generate(workspace, model, problems, *how).texts)
            print(model.name, rate(np.array(grades) == CORRECT), f"of {len(problems)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2500)
