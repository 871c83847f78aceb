"""`experiment=speed`: our modes against the plain loop and the least possible time. Nothing is stored."""

import shlex
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt

from tracemark.bench.decoding.batch import decode_steps
from tracemark.bench.decoding.blockwise.samplers import BlockSampler
from tracemark.bench.decoding.loop import Steps
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.devices import matmul_rate
from tracemark.bench.execution.progress import progress
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.speed.plain import plain_block_steps, plain_steps
from tracemark.evaluators.experiments.speed.timing import Timed, interleave, warm_up
from tracemark.evaluators.quality.notices import announced, answer_findings
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work
from tracemark.evaluators.runtime.passes import answer_flops

PLAIN = "plain"
MOST_ROWS = 4096  # in the timed batch, which is always filled


class TimedDecoder(Settings):
    """One entry of `experiment.contenders`: a loop, and the settings that it is timed under."""

    overrides: str = ""
    """The settings that it is timed under, such as `mode=dual`."""
    loop: Literal["ours", "plain", "plain_batched"] = "ours"
    """tracemark's loop, or the published samplers' plain one on one prompt or on a batch."""
    record: bool = False
    """Whether it records trajectories."""
    ragged: bool = False
    """Its prompts have four lengths about the same mean, so that the batch is padded."""
    base: str | None = "exact"
    """The contender that `time_over_base` compares it with."""


class SpeedExperiment(Experiment):
    """Times decoding under several settings, against a plain loop.

    A ratio is that of the total times, and its brackets span its values in the single rounds.
    """

    contenders: dict[str, TimedDecoder]
    """What is timed, by name. See Timed decoders, below."""
    only: tuple[str, ...] | None = None
    """Time just these contenders, and the plain loop."""
    rounds: PositiveInt = 3
    """How many times each is timed."""
    prompt_tokens: PositiveInt = 32
    """The prompts' length."""

    def check(self, config: RunConfig) -> None:
        if unknown := set(self.only or ()) - set(self.contenders):
            raise TracemarkError(f"experiment.only names {unknown.pop()}. Choose from {', '.join(self.contenders)}")
        if config.asked_decoding.redrafts:
            raise TracemarkError(
                "experiment=speed has no plain loop of DiffusionGemma's sampler. Choose another model="
            )
        if config.devices * config.general.nodes > 1:
            raise TracemarkError("experiment=speed times one device. Set devices=1")
        if config.general.batch_size != "auto" and config.general.batch_size > MOST_ROWS:
            raise TracemarkError(f"experiment=speed times a batch of at most {MOST_ROWS}. Lower batch_size")
        for name, point in self._points(config).items():
            super().check(point)
            point.sampler.check(record=self.contenders[name].record)

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        [config] = points
        context = config.model.codec.context
        if self.prompt_tokens + config.length.tokens > context:
            raise TracemarkError(
                f"experiment.prompt_tokens={self.prompt_tokens} and length.tokens={config.length.tokens} "
                f"do not fit {config.model.name}'s context of {context}. Lower one"
            )
        return partial(self._run, config, job)

    def _run(self, config: RunConfig, job: Job) -> Outcome:
        workspace, points, shape = job.workspace, self._points(config), config.model.shape()
        denoiser, dtype = workspace.denoiser(config.model), config.model.on(workspace.device).dtype
        prompts = self._prompts(config, workspace.fitting_size(1 << 20, *self._bytes(points, shape, dtype)))
        starts = {n: self._start(self.contenders[n], point, denoiser, prompts) for n, point in points.items()}
        peaks = {name: warm_up(start(), workspace.device) for name, start in starts.items()}
        rounds, rates = list[dict[str, Timed]](), []
        with progress("speed", self.rounds, unit="rounds") as bar:
            for _ in range(self.rounds):
                runs = {name: start() for name, start in starts.items()}
                rounds.append(interleave(denoiser, runs, lambda done: bar.update(len(rounds) + done - bar.n)))
                rates.append(matmul_rate(workspace.device, dtype, shape.width) if shape else np.nan)
        workspace.cost.forward_passes += sum(timed.passes for each in rounds for timed in each.values())

        tokens = {name: timed.result["token_ids"] for name, timed in rounds[0].items()}
        cost = {name: np.array([each[name].seconds for each in rounds]) / tokens[name].size for name in points}
        reference = tokens.get("plain_batched", tokens[PLAIN])
        rows = []
        for name, point in points.items():
            own, texts = self.contenders[name], len(tokens[name])
            floor = None
            if shape and point.decoding.threshold is None and (point.tuning()["lookahead"] or 1) == 1:
                flops = answer_flops(shape, self.prompt_tokens, point.length, point.decoding, own.record)
                floor = np.full(self.rounds, flops / point.length.tokens / max(rates))
            compared = min(texts, len(reference))
            values = {
                "experiment": "speed",
                **{key: value for key, value in point.labels().items() if key in ("model", "length", "seed")},
                "timed": name,
                "base": own.base if own.base in cost else None,
                "dtype": dtype,
                "n_texts": texts,
                "n_rounds": self.rounds,
                **_ratio("tokens_per_second", np.ones(self.rounds), cost[name]),
                **_ratio("speedup", cost[PLAIN], cost[name]),
                **_ratio("time_over_base", cost[name], cost.get(own.base or "")),
                **_ratio("share_of_floor", floor, cost[name]),
                "peak_mb": peaks[name] / 1e6,
                "forward_passes": rounds[0][name].passes,
                "same_tokens": float((tokens[name][:compared] == reference[:compared]).mean())
                if not own.ragged
                else None,
                "notice": announced(name, answer_findings(denoiser.codec, tokens[name].tolist())),
                "note": "the brackets of a timing span its rounds; they are not 95% intervals",
            }
            rows.append(Row(values))
        provenance = {"matmul_flops": max(rates) if shape else None, "threads": torch.get_num_threads()}
        if any(point.watermark for point in points.values()):
            provenance["public_key"] = config.key.root.is_public
        return Outcome(rows, provenance=provenance)

    def _bytes(self, points: dict[str, RunConfig], shape: NetworkSize | None, dtype: str) -> tuple[int, int]:
        """For a row, and for the weights. One contender runs at a time, while the others hold their caches."""
        if not shape:
            return 0, 0
        running, held = 0, 0
        for name, point in points.items():
            size, block = self.prompt_tokens + point.length.tokens, point.length.effective()["block"]
            everywhere = 12 * size * shape.vocabulary if self.contenders[name].loop == "plain_batched" else 0
            running = max(
                running, (point.tuning()["lookahead"] or 1) * shape.row_bytes(size, block, False) + everywhere
            )
            held += shape.row_bytes(size, 0, point.decoding.is_cached) - shape.row_bytes(size, 0, False)
            held += 8 * block * shape.vocabulary
        return running + held, shape.weight_bytes(dtype)

    def _points(self, config: RunConfig) -> dict[str, RunConfig]:
        chosen = (name for name in self.contenders if name == PLAIN or name in (self.only or self.contenders))
        whole = ["decoding.eos=ban"] if config.decoding.blockwise else []  # an answer that stops early seems fast
        composer = PointComposer(config)
        points = {name: composer.point([*whole, *shlex.split(self.contenders[name].overrides)]) for name in chosen}
        if not whole:
            return points
        if points[PLAIN].decoding.eos != "ban":
            raise TracemarkError(
                "experiment=speed times a block-causal model's answers to their full length. Unset decoding.eos"
            )
        return {name: point for name, point in points.items() if self.only or point.decoding.cache == "none"}

    def _prompts(self, config: RunConfig, count: int) -> list[list[int]]:
        """The data set's prompts, run together and cut so that each has exactly `prompt_tokens`, template included."""
        codec = config.model.codec
        texts, prompts = cycle(example.prompt for example in config.data.split(codec).take("test")), []
        for _ in range(count):
            text = next(texts)
            while len(ids := codec.template(text)) < self.prompt_tokens:
                text += " " + next(texts)
            prompts.append(ids[:1] + ids[len(ids) - self.prompt_tokens + 1 :])
        return prompts

    def _start(
        self, own: TimedDecoder, point: RunConfig, denoiser: Denoiser, prompts: list[list[int]]
    ) -> Callable[[], Steps]:
        if own.loop != "ours":
            prompts = prompts[:1] if own.loop == PLAIN else prompts
            if isinstance(point.sampler, BlockSampler):
                return partial(plain_block_steps, denoiser, prompts, point.sampler)
            return partial(plain_steps, denoiser, prompts, point.length)
        if own.ragged:  # tokens move from the even rows to the odd ones
            moved = [(-1) ** row * (1 + row // 2 % 2) * (self.prompt_tokens // 8) for row in range(len(prompts))]
            prompts = [
                ids[:1] + (ids[1:] * 2)[len(ids) - 1 + shift :] for ids, shift in zip(prompts, moved, strict=True)
            ]
        steering = point.watermark.steering(point.key) if point.watermark else None
        how = point.length, point.decoding, point.general.seed, steering, own.record
        return partial(decode_steps, denoiser, prompts, [str(number) for number in range(len(prompts))], *how)


def _ratio(name: str, top: np.ndarray | None, bottom: np.ndarray | None) -> dict[str, Any]:
    if top is None or bottom is None:
        return dict.fromkeys((name, f"{name}_lo", f"{name}_hi"))
    each = top / bottom
    return {name: float(top.sum() / bottom.sum()), f"{name}_lo": float(each.min()), f"{name}_hi": float(each.max())}
