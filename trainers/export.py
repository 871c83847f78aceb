"""A variant as an ordinary Hugging Face folder or peft adapter, outside the store."""

import shutil
from pathlib import Path

from tracemark.bench.files import atomic
from tracemark.bench.models.base import Denoiser
from tracemark.trainers.checkpoints import MANIFEST
from tracemark.trainers.finetune import Variant


def export(variant: Variant, folder: Path, merge: bool = False) -> None:
    with atomic(folder) as scratch:
        if merge and variant.model.adapter:
            denoiser = _merged(variant)
            denoiser.network.save_pretrained(scratch, save_original_format=False)
            denoiser.codec.tokenizer.save_pretrained(scratch)
        else:
            shutil.copytree(variant.folder, scratch, ignore=shutil.ignore_patterns(MANIFEST))


def _merged(variant: Variant) -> Denoiser:
    """In float32, where a small update survives. Weights are rounded in the dtype in which they were for tuning."""
    model = variant.model
    base = model.model_copy(update={"adapter": None, "dtype": model.dtype if model.weight_bits else "float32"})
    denoiser = base.load(trainable=True).float()
    denoiser.set_adapter(variant.folder)
    denoiser.merge()
    return denoiser
