"""The denoising loop. It knows the order of its parts, and nothing of any model, sampler or watermark."""

from collections.abc import Generator
from functools import partial

import torch

from tracemark.bench.decoding.canvas import Canvas
from tracemark.bench.decoding.recorders import Arrays, Recorder
from tracemark.bench.decoding.samplers import Sampler
from tracemark.bench.decoding.steerer import Steerer
from tracemark.bench.models.reader import Reader

Steps = Generator[float, None, Arrays]


@torch.inference_mode()
def denoise(canvas: Canvas, reader: Reader, sampler: Sampler, steerer: Steerer, recorder: Recorder) -> Steps:
    """Yields the share that is done after each step, and returns what was recorded."""
    for block, rows in ((each, rows) for each in sampler.blocks for rows in canvas.cohorts(each)):
        canvas.active = rows
        reader.open(block.start, block.stop)
        span = recorder.span(block.start, block.stop + steerer.steering.reach)
        for turn in sampler.turns(block, canvas):
            reader.keep(turn.rows)
            step = steerer.step(turn, reader.read(canvas.ids[turn.rows], *span))
            log_probs = step.prediction.log_probs(turn.positions)  # [B, M, V]
            recorder.observe(turn, step, log_probs)
            proposal = sampler.propose(canvas, turn, step, log_probs, steerer)
            select = partial(sampler.select, turn, step, proposal)
            writes = select(steerer.order(turn, step, proposal, reader, select))
            writes = steerer.rewrite(turn, step, sampler, proposal, writes)
            steerer.commit(step, writes)
            recorder.record(writes, log_probs)
            canvas.write(writes)
            yield turn.done
        reader.finish(canvas.ids)
    return recorder.result(reader)
