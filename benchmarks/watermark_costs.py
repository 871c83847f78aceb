"""What logit biases and top-p add to a step at LLaDA's vocabulary. Run `python -m benchmarks.watermark_costs`.

It counts the bytes that operators read and write, as if no cache helped, and the elements that they make. The network
is one narrow random layer, with its logits spread so that their entropy is about 3 nats. The 8B step is a pass of
64 + 256 tokens in bfloat16, in a batch of 64.
"""

from itertools import islice

import torch
from torch.utils._pytree import tree_leaves

from tracemark.bench.decoding.batch import decode_steps
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.speed.timing import LiveTensors

ROWS, BLOCK = 16, 32
NARROW = [
    "model=llada_shape",
    "model.layers=1",
    "model.width=64",
    "model.inner=64",
    "model.heads=1",
    "model.dtype=float32",
]
WATERMARKS = [f"watermark={name}" for name in ("kgw", "dmark", "eth", "unigram", "pattern_mark", "tango")]
CUTS = ["decoding.top_k=null decoding.top_p=0.9", "decoding.top_k=null decoding.top_p=0.95 decoding.sampler=dream"]
GATHERS = ("gather", "index", "searchsorted", "scatter_", "index_put_", "index_fill_", "scatter_add_")


class Counted(LiveTensors):
    moved = elements = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(operator, types, args, kwargs)
        name = operator.__name__.partition(".")[0]
        given, made = (
            [t for t in tree_leaves(each) if torch.is_tensor(t) and not t.is_mkldnn] for each in (args, result)
        )
        if name in GATHERS:  # they touch only the indexed elements
            given, made = given[1:], made * 2 if not name.endswith("_") else given[-1:]
        elif name.startswith(("new_", "zeros_like", "empty", "ones_like", "full_like")):
            given = []
        if not operator.is_view:
            self.moved += sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in given + made)
            self.elements += sum(each.numel() for each in made)
        return result


def counted(denoiser, how):
    """For a row and a step, on average over a block; and the peak."""
    config = RunConfig.compose([*NARROW, "length.tokens=64", f"length.block={BLOCK}", "sampling=top3", *how.split()])
    prompts, steering = (
        [[5 + row, 90 + row] for row in range(ROWS)],
        config.watermark and config.watermark.steering(Key("k")),
    )
    steps = decode_steps(denoiser, prompts, [*map(str, range(ROWS))], config.length, config.decoding, 0, steering)
    with Counted() as count:
        list(islice(steps, BLOCK))
    steps.close()
    return torch.tensor([count.elements / ROWS / BLOCK, count.moved / ROWS / BLOCK, count.peak])


def main():
    shape, denoiser = RunConfig.compose(["model=llada_shape"]).model.shape(), RunConfig.compose(NARROW).model.load()
    logits = denoiser.logits
    denoiser.logits = lambda states: logits(states * 32)
    flops, traffic = shape.flops(320, 320, 16), shape.traffic(320, 320, 16, 2) + shape.weight_bytes("bfloat16") / 64
    base, size = counted(denoiser, ""), 4 * ROWS * BLOCK * shape.vocabulary
    for how in WATERMARKS + CUTS:
        elements, moved, peak = counted(denoiser, how) - base
        print(
            f"{how}: {elements / flops:.4%} of FLOPs, {moved / traffic:.1%} of traffic, peak {peak / size:.2f} × logits"
        )


if __name__ == "__main__":
    main()
