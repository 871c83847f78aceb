"""Decodes one batch: puts together the parts that the settings name, and runs the loop on them."""

from collections.abc import Callable, Sequence

import torch

from bench.decoding.canvas import Canvas
from bench.decoding.loop import Steps, denoise
from bench.decoding.recorders import Arrays, Recorder, TrajectoryRecorder
from bench.decoding.samplers import sampler_for
from bench.decoding.settings import Decoding, Length
from bench.decoding.steerer import Steerer
from bench.decoding.steering import Steering
from bench.models.base import Denoiser


@torch.inference_mode()
def decode_steps(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    steering: Steering | None = None,
    record: bool = False,
) -> Steps:
    """The loop on templated prompts, before its first step. A row's randomness comes from `seed` and its id."""
    steering, sampler = steering or Steering(), sampler_for(length, decoding)
    sampler.check(steering.lookahead, record)
    canvas = Canvas(denoiser, prompts, ids, length.tokens, seed)
    reader = denoiser.reader(canvas.attention, length.tokens, decoding.guidance, canvas.padded, decoding.cache)
    steerer = Steerer(steering, canvas, sampler.decoding.temperature)
    return denoise(canvas, reader, sampler, steerer, (TrajectoryRecorder if record else Recorder)(canvas))


def finish(steps: Steps, on_step: Callable[[float], object] = lambda done: None) -> Arrays:
    """Run a paused loop to its end."""
    while True:
        try:
            on_step(next(steps))
        except StopIteration as end:
            return end.value
