"""A variant as an ordinary Hugging Face folder or peft adapter, outside the store."""

import shutil
from pathlib import Path

from bench.files import atomic
from trainers.checkpoints import MANIFEST
from trainers.finetune import Variant


def export(variant: Variant, folder: Path, merge: bool = False) -> None:
    """A merged adapter is saved in float32, where its small update survives."""
    with atomic(folder) as scratch:
        if merge and variant.model.adapter:
            denoiser = variant.model.model_copy(update={"dtype": "float32"}).load(trainable=True)
            denoiser.network.save_pretrained(scratch, save_original_format=False)
            denoiser.codec.tokenizer.save_pretrained(scratch)
        else:
            shutil.copytree(variant.folder, scratch, ignore=shutil.ignore_patterns(MANIFEST))
