"""`experiment=speed`: our modes against the plain loop and the floor, on the same weights. Nothing is stored."""

import shlex
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt

from bench.decoding.loop import decode_steps
from bench.decoding.plain import plain_steps
from bench.devices import matmul_rate
from bench.errors import TracemarkError
from bench.models.base import Denoiser
from bench.progress import progress
from bench.settings import Settings
from bench.watermarks.keys import environment_key
from evaluators.job import Experiment, Job
from evaluators.plan import decode_flops
from evaluators.results import Outcome, Row
from evaluators.setup import Setup
from evaluators.timing import Steps, Timed, interleave, warm_up

PLAIN = "plain"


class Contender(Settings):
    overrides: str = ""
    loop: Literal["ours", "plain", "plain_batched"] = "ours"
    record: bool = False
    base: str | None = "exact"
    """The contender that `time_over_base` compares it with."""


class Speed(Experiment):
    """A ratio is that of the total times, and its brackets span its values in the single rounds."""

    contenders: dict[str, Contender]
    only: tuple[str, ...] | None = None
    """Time just these, and the plain loop."""
    rounds: PositiveInt = 3
    prompt_tokens: PositiveInt = 32

    def check(self, setup: Setup) -> None:
        if unknown := set(self.only or ()) - set(self.contenders):
            raise TracemarkError(f"experiment.only names {unknown.pop()}. Choose from {', '.join(self.contenders)}")
        if setup.devices * setup.general.nodes > 1:
            raise TracemarkError("experiment=speed times one device. Set devices=1")
        for name, arm in self._arms(setup).items():
            super().check(arm)
            arm.decoding.check(arm.length, record=self.contenders[name].record)

    def run(self, setup: Setup, job: Job) -> Outcome:
        workspace, arms, shape = job.workspace, self._arms(setup), setup.model.shape()
        denoiser, dtype = workspace.denoiser(setup.model), setup.model.on(workspace.device).dtype
        prompts = self._prompts(setup, workspace.fitting_size(1 << 20))
        starts = {name: self._start(self.contenders[name], arm, denoiser, prompts) for name, arm in arms.items()}
        peaks = {name: warm_up(start(), workspace.device) for name, start in starts.items()}
        rounds, rates = list[dict[str, Timed]](), []
        with progress("speed", self.rounds, unit="rounds") as bar:
            for _ in range(self.rounds):
                runs = {name: start() for name, start in starts.items()}
                rounds.append(interleave(denoiser, runs, lambda done: bar.update(len(rounds) + done - bar.n)))
                rates.append(matmul_rate(workspace.device, dtype, shape.width) if shape else np.nan)
        workspace.cost.forward_passes += sum(timed.passes for each in rounds for timed in each.values())

        tokens = {name: timed.result["token_ids"] for name, timed in rounds[0].items()}
        cost = {name: np.array([each[name].seconds for each in rounds]) / tokens[name].size for name in arms}
        reference = tokens.get("plain_batched", tokens[PLAIN])
        rows = []
        for name, arm in arms.items():
            own, texts = self.contenders[name], len(tokens[name])
            floor = None
            if shape and arm.decoding.threshold is None and (arm.tuning()["lookahead"] or 1) == 1:
                flops = decode_flops(shape, self.prompt_tokens, arm.length, arm.decoding, own.record)
                floor = np.full(self.rounds, flops / arm.length.tokens / max(rates))
            compared = min(texts, len(reference))
            values = {
                "experiment": "speed",
                **{key: value for key, value in arm.labels().items() if key in ("model", "length", "seed")},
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
                "same_tokens": float((tokens[name][:compared] == reference[:compared]).mean()),
                "note": "the brackets of a timing span its rounds; they are not 95% intervals",
            }
            rows.append(Row(values))
        return Outcome(
            rows, provenance={"matmul_flops": max(rates) if shape else None, "threads": torch.get_num_threads()}
        )

    def _arms(self, setup: Setup) -> dict[str, Setup]:
        chosen = (name for name in self.contenders if name == PLAIN or name in (self.only or self.contenders))
        return {name: setup.arm(shlex.split(self.contenders[name].overrides)) for name in chosen}

    def _prompts(self, setup: Setup, count: int) -> list[list[int]]:
        """The data set's prompts, run together and cut so that each has exactly `prompt_tokens`, template included."""
        codec = setup.model.codec
        texts, prompts = cycle(example.prompt for example in setup.data.split(codec).take("test")), []
        for _ in range(count):
            text = next(texts)
            while len(ids := codec.template(text)) < self.prompt_tokens:
                text += " " + next(texts)
            prompts.append(ids[:1] + ids[len(ids) - self.prompt_tokens + 1 :])
        return prompts

    def _start(self, own: Contender, arm: Setup, denoiser: Denoiser, prompts: list[list[int]]) -> Callable[[], Steps]:
        if own.loop != "ours":
            return partial(plain_steps, denoiser, prompts[:1] if own.loop == PLAIN else prompts, arm.length)
        steering = arm.watermark.steering(environment_key()) if arm.watermark else None
        how = arm.length, arm.decoding, arm.general.seed, steering, own.record
        return partial(decode_steps, denoiser, prompts, [str(number) for number in range(len(prompts))], *how)


def _ratio(name: str, top: np.ndarray | None, bottom: np.ndarray | None) -> dict[str, Any]:
    if top is None or bottom is None:
        return dict.fromkeys((name, f"{name}_lo", f"{name}_hi"))
    each = top / bottom
    return {name: float(top.sum() / bottom.sum()), f"{name}_lo": float(each.min()), f"{name}_hi": float(each.max())}
