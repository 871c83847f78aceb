"""What measuring entropy and KL divergence adds to a step; not a test. Run `python -m benchmarks.step_costs`.

On ModernBERT it is the share of processor time, beside the figures themselves. At LLaDA's vocabulary it is the bytes
that operators read and write, against those of an 8B pass as `benchmarks.watermark_costs` counts them.
"""

import time
from itertools import islice
from unittest import mock

import torch

from benchmarks.watermark_costs import BLOCK, NARROW, Counted
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.step_costs import COSTS, CostMeter
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig

REAL = "model=modernbert data=builtin data.subset=prose sampling=model mode=dual decoding.eos=ban"
TEXTS, TOKENS = 2, 64
MEASURE = CostMeter.measure


def steps_of(config, denoiser, prompts):
    steering = config.watermark and config.watermark.steering(Key("k"))
    return decode_steps(
        denoiser, prompts, [*map(str, range(len(prompts)))], config.length, config.decoding, 0, steering
    )


def on_modernbert():
    job = [*REAL.split(), f"length.tokens={TOKENS}", "length.block=16"]
    config = RunConfig.compose(job)
    denoiser, codec, spent = config.model.load(), config.model.codec, []
    prompts = [codec.template(each.prompt) for each in config.data.split(codec).take("test")[:TEXTS]]

    def timed(*given):
        start = time.process_time()
        MEASURE(*given)
        spent.append(time.process_time() - start)

    half = "decoding.temperature=0.5"
    for how in ("decoding.temperature=1", half, f"{half} watermark=eth decoding.top_k=null"):
        steps, start = steps_of(RunConfig.compose([*job, *how.split()]), denoiser, prompts), time.process_time()
        spent.clear()
        with mock.patch.object(CostMeter, "measure", timed):
            found = finish(steps)
        figures = ", ".join(f"{name} {found[name].mean() / TOKENS:.2f}" for name in COSTS)
        print(f"{how}: {sum(spent) / (time.process_time() - start):.1%} of the time; {figures} a token")


def at_lladas_size():
    shape, denoiser = RunConfig.compose(["model=llada_shape"]).model.shape(), RunConfig.compose(NARROW).model.load()
    traffic = shape.traffic(320, 320, 16, 2) + shape.weight_bytes("bfloat16") / 64
    job = [*NARROW, "length.tokens=64", f"length.block={BLOCK}", "sampling=top3", "watermark=unigram"]
    moved = []

    def counted(*given):
        with Counted() as count:
            MEASURE(*given)
        moved.append(count.moved)

    for cut in ("decoding.top_k=3", "decoding.top_k=null"):
        with mock.patch.object(CostMeter, "measure", counted):
            list(islice(steps_of(RunConfig.compose([*job, cut]), denoiser, [[5, 90]]), 1))
        print(f"{cut}: {moved[-1] / traffic:.2%} of traffic for each position that is measured")


if __name__ == "__main__":
    torch.set_num_threads(1)
    at_lladas_size()
    on_modernbert()
