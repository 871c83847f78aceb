"""Whether a device gives the CPU's answers, trains, survives a lack of memory, and is as large and fast as we expect.

Every model is random, so nothing is downloaded.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.attention import SDPBackend, sdpa_kernel

from tracemark.bench.data.base import Example
from tracemark.bench.decoding.batch import decode_steps
from tracemark.bench.execution.devices import total_memory
from tracemark.bench.execution.progress import notices_hidden
from tracemark.bench.generation import decoding_bytes, generate
from tracemark.bench.store.stages import NoStore, Store
from tracemark.bench.watermarks.keys import Key, below, lookup, mix
from tracemark.bench.workspace import Workspace, reclaim
from tracemark.evaluators.checks.base import Check, attempt
from tracemark.evaluators.checks.bfloat16 import Bfloat16Checks
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.experiments.speed.timing import peak_bytes, warm_up
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.runtime.needs import training_need
from tracemark.evaluators.runtime.plan import Plan
from tracemark.trainers.finetune import finetune

CPU, KEY = torch.device("cpu"), Key("device check")
WORDS = ("one two three", "the day after", "how many boxes are left now", "what")
EXAMPLES = [Example(number, f"{WORDS[number % 4]} {number}", f" {number} boxes") for number in range(12)]
TINY = ["model=tiny", "model.dtype=float32", "length.tokens=16", "length.block=8", "sampling=top3"]
SMALL = ["model.layers=2", "model.width=64", "model.inner=128", "model.heads=2", "model.vocabulary=1024"]
DECODINGS = {
    "uncached decoding": "sampling=greedy",
    "Dream's sampler with top-p": "decoding.sampler=dream decoding.top_k=null decoding.top_p=0.9",
    "dual cache and threshold": "mode=dual_parallel",
    "block-causal": "model=tiny_block",
    "lookahead on a shared cache": "watermark=dgmark watermark.lookahead=3 mode=dual",
}
SPEEDS = {"every decoding mode": "length=t32_b16", "the dual cache": "length=t256_b32 experiment.only=[dual]"}


class DeviceChecks:
    """`small` shrinks LLaDA-8B's shape to a toy, for a CPU."""

    def __init__(self, device: torch.device, small: bool, scratch: Path) -> None:
        self.device, self.small, self.scratch = device, small, scratch
        self.large = ["model=llada_shape", f"device={device}", *(SMALL if small else [])]
        self.workspace = Workspace(NoStore(scratch), device)
        self.bfloat16 = Bfloat16Checks(device, small)
        self.figures: dict[str, Any] = {"speed": [], "bfloat16": self.bfloat16.figures}

    def lines(self) -> Iterator[dict[str, Any]]:
        """A failed check does not stop the rest."""
        presets = sorted(file.stem for file in (CONF / "watermark").glob("[!_]*.yaml") if file.stem != "none")
        same = DECODINGS | {name: f"watermark={name}" for name in presets}
        same["bands"] += " watermark.rule.learning.texts=0"  # both devices must have one table
        groups: dict[str, dict[str, Check]] = {
            "hashes": {"equal to the detector's": self.hashes},
            "tokens equal to the CPU's": {name: partial(self.same_tokens, how) for name, how in same.items()},
            "bfloat16": self.bfloat16.checks(),
            "memory": {
                "recovers from running out of memory": self.recovers,
                "decoding stays within its estimate": self.peak,
            },
            "attention": {"padded batches use a fused kernel": self.fused},
            "speed": {name: partial(self.speed, how) for name, how in SPEEDS.items()},
            "training": {"a LoRA step": self.lora_step},
        }
        for subject, checks in groups.items():
            for name, check in checks.items():
                yield attempt(subject, name, check)
            reclaim()

    def hashes(self) -> str | None:
        ids = np.arange(126464)
        expected = mix(lookup(KEY, "pair left", ids) + lookup(KEY, "pair right", ids[::-1].copy()))
        own = torch.from_numpy(ids).to(self.device)
        found = mix(lookup(KEY, "pair left", own, len(ids)) + lookup(KEY, "pair right", own.flip(0), len(ids)))
        wrong = (found.cpu().numpy() != expected) | (below(found, 0.3).cpu().numpy() != below(expected, 0.3))
        if wrong.any():
            return f"{wrong.sum()} of {len(ids)} hash values differ, so watermarks would not be detected"
        return None

    def same_tokens(self, overrides: str) -> str | None:
        """In float32, with early stopping, and batches of 2 so that a GPU refills them."""
        last_by_key = {each.partition("=")[0]: each for each in (*TINY, *overrides.split())}
        config = RunConfig.compose(list(last_by_key.values()))
        places = Workspace(NoStore(self.scratch), CPU, 4), Workspace(NoStore(self.scratch), self.device, 2)
        how = config.model, EXAMPLES[:4], config.length, config.decoding, 0, config.watermark, KEY
        theirs, ours = (generate(place, *how, stop=True).arrays["token_ids"] for place in places)
        return None if (theirs == ours).all() else f"{(theirs != ours).any(1).sum()} of {len(ours)} answers differ"

    def recovers(self) -> str | None:
        workspace = Workspace(NoStore(self.scratch), self.device)

        def work(batch: list[int]) -> dict[str, np.ndarray]:
            torch.empty(1 << 50 if len(batch) > 2 else 1, dtype=torch.uint8, device=self.device)
            return {"done": np.array(batch)}

        with notices_hidden():
            done = [batch for batch, _ in workspace.in_batches("memory", range(8), [1] * 8, work, size=8)]
        return None if done == [[0, 1], [2, 3], [4, 5], [6, 7]] else f"the batches were {done}"

    def peak(self) -> str | None:
        """The batch that `batch_size=auto` takes, under the hungriest settings."""
        over = []
        for how in ("watermark=dmark", "watermark=racemark decoding.top_k=null", "watermark=dgmark mode=dual"):
            config = RunConfig.compose([*self.large, "length=t256_b32", "sampling=model", *how.split()])
            denoiser, shape = self.workspace.denoiser(config.model), config.model.shape()
            assert shape and config.watermark
            weights = shape.weight_bytes(config.model.on(self.device).dtype)
            steering = config.watermark.steering(KEY)
            row = decoding_bytes(shape, 64, config.length, config.decoding, steering)
            rows = self.workspace.fitting_size(2 if self.small else 1 << 20, row, weights)
            prompts = [[5 + row] * (64 - row % 2) for row in range(rows)]
            steps = decode_steps(
                denoiser, prompts, [*map(str, range(rows))], config.length, config.decoding, 0, steering
            )
            found = {"rows": rows, "bytes": warm_up(steps, self.device), "estimate": rows * row, "weights": weights}
            self.figures.setdefault("peak_memory", {})[how] = found
            if found["bytes"] > found["estimate"]:
                over.append(how)
        return f"{', '.join(over)} took more memory than estimated. Give batch_size a number" if over else None

    def fused(self) -> str | None:
        """Torch raises where the kernels that it is allowed cannot serve. Flash attention needs 16 bits on a GPU."""
        config = RunConfig.compose([*self.large, "length=t256_b32", "mode=dual"])
        steps = decode_steps(
            self.workspace.denoiser(config.model), [[5] * 9, [5] * 4], ["a", "b"], config.length, config.decoding
        )
        flash = self.device.type != "cuda" or config.model.on(self.device).dtype != "float32"
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION) if flash else nullcontext():
            next(steps)
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
            next(steps)
        return None

    def speed(self, overrides: str) -> str | None:
        sizes = "length.tokens=8 length.block=4 batch_size=2" if self.small else "batch_size=16"
        rounds = f"experiment.rounds={1 if self.small else 2}"
        config = RunConfig.compose(["experiment=speed", *self.large, *overrides.split(), *sizes.split(), rounds])
        self.workspace.batch_size = config.general.batch_size
        experiment: Any = config.group("experiment")
        with notices_hidden():  # random weights write nonsense
            rows = experiment.prepare([config], Job(self.scratch, Plan(self.workspace)))().table
        self.figures["speed"] += [row | {"notice": None} for row in rows]
        ours = next(row for row in rows if row["timed"] in ("exact", "dual"))
        return None if self.small or ours["speedup"] > 1 else f"{ours['timed']} is no faster than the plain loop"

    def lora_step(self) -> str | None:
        self.workspace.release()
        recipe = ["trainer=paper", "trainer.max_steps=2", "trainer.accumulate=1", "trainer.val_examples=0"]
        config = RunConfig.compose([*self.large, *recipe, f"trainer.pad_to={32 if self.small else 512}"])
        workspace, found = Workspace(Store(self.scratch / "store"), self.device), []
        peak = peak_bytes(lambda: found.append(finetune(workspace, config.model, EXAMPLES, config.recipe)), self.device)
        need, losses = training_need(config.model, EXAMPLES, config.recipe, 1, workspace), found[0].final.curve
        self.figures["lora"] = {"bytes": peak, "estimate": need and need.peak, "memory": total_memory(self.device)}
        weights = load_file(found[0].final.folder / "adapter_model.safetensors")
        moved = any(each.abs().max() > 0 for name, each in weights.items() if "lora_B" in name)
        return None if moved and len(losses) == 2 else "two training steps did not change the adapter"
