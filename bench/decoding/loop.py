"""The denoising loop. It knows the order of its parts, and nothing of any model, sampler or watermark."""

from collections.abc import Generator
from functools import partial

import torch
from torch import Tensor

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.canvas import Canvas
from tracemark.bench.decoding.hook_runner import HookRunner
from tracemark.bench.decoding.recorders import Recorder
from tracemark.bench.decoding.step_costs import CostMeter
from tracemark.bench.decoding.step_types import Step, StepPlan, Writes
from tracemark.bench.models.reader import Reader
from tracemark.bench.store.batch_files import Arrays

Steps = Generator[float, None, Arrays]


@torch.inference_mode()
def denoise(canvas: Canvas, reader: Reader, sampler: Sampler, hooks: HookRunner, recorder: Recorder) -> Steps:
    """Yields the share that is done after each step, and returns what was recorded."""
    meter = CostMeter(canvas, sampler, hooks.steering)
    for block, cohort in ((each, cohort) for each in sampler.blocks for cohort in canvas.cohorts(each)):
        canvas.active = cohort
        reader.open(block.start, block.stop)
        span = recorder.span(block.start, block.stop + hooks.steering.reach)
        for plan in sampler.step_plans(block, canvas):
            reader.keep(plan.rows, plan.samples)
            step = hooks.step(plan, reader.read(canvas.ids[plan.rows], *span))
            log_probs = step.prediction.log_probs(plan.positions)  # [B, M, V]
            recorder.observe(plan, step, log_probs)
            writes = choose(plan, step, log_probs, sampler, hooks, reader, meter)
            recorder.record(writes, log_probs)
            canvas.write(writes)
            yield plan.done
        reader.finish(canvas.ids)
    figures, arrays = meter.send(), recorder.result(reader)
    return arrays | meter.sums(figures.collect(), arrays["token_ids"])


def choose(
    plan: StepPlan,
    step: Step,
    log_probs: Tensor,
    sampler: Sampler,
    hooks: HookRunner,
    reader: Reader | None = None,
    meter: CostMeter | None = None,
) -> Writes:
    """What one step unmasks, in this loop or in a user's own. Only lookahead needs the `reader`."""
    proposal = hooks.propose(plan, step, sampler, log_probs)
    select = partial(sampler.select, plan, step, proposal)
    order = hooks.order(step, proposal, partial(hooks.look_ahead, plan, reader, select) if reader else None)
    writes = hooks.rewrite(plan, step, sampler, proposal, select(order))
    if meter:
        meter.measure(plan, step, log_probs, proposal.biased, writes)
    hooks.commit(step, writes)
    return writes
