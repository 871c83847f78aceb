"""Decodes one batch: puts together the parts that the settings name, and runs the loop on them."""

from collections.abc import Callable, Sequence

import torch

from tracemark.bench.decoding.blockwise.canvas import AlignedCanvas
from tracemark.bench.decoding.blockwise.recorders import BlockRecorder, BlockTrajectoryRecorder
from tracemark.bench.decoding.blockwise.samplers import BlockSampler
from tracemark.bench.decoding.canvas import Canvas, with_masks
from tracemark.bench.decoding.drafting.canvas import DraftCanvas
from tracemark.bench.decoding.drafting.loop import Drafting
from tracemark.bench.decoding.drafting.recorders import DraftRecorder, DraftTrajectoryRecorder
from tracemark.bench.decoding.drafting.sampler import DraftSampler, refusal
from tracemark.bench.decoding.hook_runner import HookRunner
from tracemark.bench.decoding.loop import Steps, denoise
from tracemark.bench.decoding.recorders import Recorder, TrajectoryRecorder
from tracemark.bench.decoding.samplers import check_model, sampler_for
from tracemark.bench.decoding.settings import Decoding, Length, in_whole_blocks
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.block_reader import BlockReader
from tracemark.bench.models.reader import Reader
from tracemark.bench.store.batch_files import Arrays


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
    stop_at_once: int | None = None,
) -> Steps:
    """The loop on templated prompts, before its first step. A row's randomness comes from `seed` and its id.

    With `stop_at_once`, a row stops when its answer is settled, and that many rows are run together.
    """
    length = in_whole_blocks(length, denoiser.block) if denoiser.uniform_noise else length
    steering, sampler = steering or Steering(), sampler_for(length, decoding)
    sampler.check(steering.lookahead, record)
    check_model(decoding, "this model", denoiser.block is not None, denoiser.uniform_noise)
    if isinstance(sampler, DraftSampler):
        return _drafting(denoiser, prompts, ids, sampler, seed, steering, record).run()
    if isinstance(sampler, BlockSampler):
        canvas, reader, recorder = _aligned(denoiser, prompts, ids, sampler, seed, record)
    else:
        inputs, attention = with_masks(denoiser, prompts, length.tokens)
        canvas, padded = Canvas(denoiser.codec, inputs, ids, length.tokens, seed), len(set(map(len, prompts))) > 1
        if stop_at_once and not record:
            canvas.stops, canvas.at_once = True, stop_at_once
        reader = denoiser.reader(attention, length.tokens, decoding.guidance, padded, decoding.cache)
        recorder = (TrajectoryRecorder if record else Recorder)(canvas)
    return denoise(canvas, reader, sampler, HookRunner(steering, canvas, sampler.decoding.temperature), recorder)


def _aligned(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    sampler: BlockSampler,
    seed: int,
    record: bool,
) -> tuple[Canvas, Reader, Recorder]:
    canvas = AlignedCanvas(denoiser, prompts, ids, sampler.tokens, sampler.size, seed, sampler.from_answer)
    answer = sampler.tokens if sampler.from_answer else None
    reader = BlockReader(denoiser.in_blocks(sampler.size), canvas.attention, canvas.tokens, sampler.size, answer)
    return canvas, reader, BlockTrajectoryRecorder(canvas, sampler.most_steps) if record else BlockRecorder(canvas)


def _drafting(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    sampler: DraftSampler,
    seed: int,
    steering: Steering,
    record: bool,
) -> Drafting:
    if steering.uses("rewrite"):
        raise refusal(
            "a watermark's `rewrite` hook", "answers with its most likely tokens and keeps none that it sampled"
        )
    canvas = DraftCanvas(denoiser, prompts, ids, sampler.length.tokens, sampler.tokens, seed)
    reader = denoiser.reader(canvas.attention, canvas.tokens, padded=len(set(map(len, prompts))) > 1)
    steps = sampler.most_steps
    recorder = DraftTrajectoryRecorder(canvas, steps, sampler.size) if record else DraftRecorder(canvas, steps)
    return Drafting(canvas, reader, sampler, HookRunner(steering, canvas, sampler.temperature(0)), recorder)


def finish(steps: Steps, on_step: Callable[[float], object] = lambda done: None) -> Arrays:
    """Run a paused loop to its end."""
    while True:
        try:
            on_step(next(steps))
        except StopIteration as end:
            return end.value
