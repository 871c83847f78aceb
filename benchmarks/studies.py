"""`python -m benchmarks.studies [--small] [NAME…]`: the dry runs behind docs/results/performance.md, with no download.

It needs LLaDA's and Dream's files in `checkpoints/`, beside TRACEMARK_DATA. The other models' shapes are below.
"""

import os
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

from transformers import (
    Gemma3TextConfig,
    LlamaConfig,
    ModernBertConfig,
    Qwen2Tokenizer,
    Qwen3Config,
    RobertaConfig,
    T5Config,
)

from tracemark.bench.models import hub
from tracemark.bench.models.base import Model
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.runtime.dry_run import estimate_plan
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.runtime.hardware import hardware
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.runtime.plan_table import totals
from tracemark.evaluators.runtime.process import prepare_process

FILES = Path(os.environ["TRACEMARK_DATA"]).resolve().parent / "checkpoints"
FAMILIES = {"Dream": ("dream", "Dream-v0-Instruct-7B"), "LLaDA2": ("llada2", "LLaDA2.0-mini")}
FAMILIES["LLaDA"] = "llada", "LLaDA-8B-Instruct"
SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
OTHERS = {
    "gemma": Gemma3TextConfig(**dict(zip(SIZES, (262208, 3840, 15360, 48, 16), strict=True)), num_key_value_heads=8),
    "llama": LlamaConfig(**dict(zip(SIZES, (128256, 4096, 14336, 32, 32), strict=True)), num_key_value_heads=8),
    "smollm2": LlamaConfig(**dict(zip(SIZES, (49152, 2048, 8192, 24, 32), strict=True)), tie_word_embeddings=True),
    "qwen3": Qwen3Config(
        **dict(zip(SIZES, (151936, 1024, 3072, 28, 16), strict=True)), num_key_value_heads=8, tie_word_embeddings=True
    ),
    "modernbert": ModernBertConfig(),
    "roberta": RobertaConfig(num_hidden_layers=6),
    "dipper": T5Config(d_model=4096, d_ff=10240, num_layers=24, num_heads=64, feed_forward_proj="gated-gelu"),
}
TEMPLATE = 16  # tokens around a prompt
ATTRIBUTION = "table1", "effects", "heatmaps", "spectra", "roc", "zeroed", "granularity", "blackbox", "confusion"
WATERMARKS = [
    file.stem for pattern in ("dgmark_*", "watermark_*") for file in sorted(CONF.glob(f"experiment/{pattern}"))
]
WATERMARKS.remove("watermark_robustness")  # its hundreds of points take minutes to plan
STUDIES = [*(f"attribution_{name}" for name in ATTRIBUTION), *WATERMARKS]
GPUS = {"paper": ("a100", "h100"), "small": ("rtx4060", "rtx4090")}


def family(repo):
    return next((each for name, each in FAMILIES.items() if name in repo), None)


@cache
def download(repo, revision, weights):
    if own := family(repo):
        return FILES / "reference" / own[0]
    config = next(each for name, each in OTHERS.items() if name in repo.lower())
    folder = Path(Path(repo).name + "-shape")
    config.save_pretrained(folder)
    if repo.startswith("dllm-hub/"):
        roles = dict.fromkeys(("cls_token", "sep_token"), "<|im_start|>")
        Qwen2Tokenizer.from_pretrained(FILES / FAMILIES["Dream"][1], **roles).save_pretrained(folder)
    return folder


@cache
def shape(model):
    own = family(model.path)
    return Model.shape(model.model_copy(update={"path": str(FILES / own[1])}) if own else model)


@cache
def tokenizer():
    return Qwen2Tokenizer.from_pretrained(FILES / FAMILIES["Dream"][1])


@cache
def turn(text):
    return [0] * TEMPLATE + tokenizer().encode(text)


def tokens(prompt, shots):
    """Dream's tokenizer counts for every model."""
    return [token for text in (prompt, *(text for shot in shots for text in shot)) for token in turn(text)]


def line(name, scale):
    config = RunConfig.compose([f"experiment={name}", f"scale={scale}"])
    gpus = [hardware(each, config.device) for each in GPUS[scale]]
    job = Job(Path(), Plan(config.workspace(device=gpus[0].device, dry=True)))
    job.workspace.memory = gpus[0].memory
    config.group("experiment").prepare(config.group("experiment").resolve(config), job)
    for key, stage in job.plan.stages.items():
        need = stage.need(job.workspace)  # once for both
        job.plan.stages[key] = replace(stage, need=lambda _, need=need: need)
    found = [totals(estimate_plan(job.plan, each)) for each in gpus]
    assert not found[0]["unknown"], name
    hours = [format(float(format(each["device_seconds"] / 3600, ".2g")), ",g") for each in found]
    sizes = [
        f"{found[0][name] / 1e9:.{digits}f}"
        for name, digits in (("device_bytes", int(scale == "small")), ("disk_bytes", 1))
    ]
    return " | ".join(["", f"`{name}`", *hours, *sizes, ""]).strip()


if __name__ == "__main__":
    prepare_process()
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.multiple(hub, _download=download, is_local=lambda *_: False, stored_dtype=lambda _: "bfloat16"),
        mock.patch("tracemark.bench.models.decoder.Decoder.shape", lambda self: shape(self)),
        mock.patch("tracemark.bench.models.codec.Codec.template", lambda _, prompt, shots=(): tokens(prompt, shots)),
        mock.patch("tracemark.bench.models.codec.Codec.encode_answer", lambda _, text: tokenizer().encode(text)),
    ):
        os.chdir(scratch)
        os.environ["TRACEMARK_STORE"] = scratch
        for name in [each for each in sys.argv[1:] if each != "--small"] or STUDIES:
            print(line(name, "small" if "--small" in sys.argv else "paper"), flush=True)
