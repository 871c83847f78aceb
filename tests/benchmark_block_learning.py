"""A small block-causal model learns the builtin task from nothing, by the block-diffusion loss.

    python -m tests.benchmark_block_learning [STEPS]

`tiny_block` spells most of the task's words letter by letter, so this one gets a token for each word.
"""

import os
import re
import sys
import tempfile

import torch
import transformers
from tokenizers import Tokenizer, decoders, models

import tracemark
from evaluators.config.run_config import RunConfig


def write_model(folder):
    task = RunConfig.compose(["task=builtin"]).task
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


def main(steps):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_model("words")
        job = "experiment=tasks", "task=builtin", "model=tiny_block", "model.path=./words", "watermark=none"
        sizes = "trainer.max_examples=2000", "trainer.batch_size=32", "data.limit=200", "data.calibration_limit=0"
        recipe = "trainer.learning_rate=2e-3", "trainer.warmup_steps=50", "trainer.val_every_steps=250"
        for count in (1, steps):
            row = tracemark.run(*job, *sizes, *recipe, "logger=none", f"trainer.max_steps={count}").iloc[0]
            print(f"{count} steps: {row.task_accuracy:.3f} [{row.task_accuracy_lo:.3f}, {row.task_accuracy_hi:.3f}]")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1500)
