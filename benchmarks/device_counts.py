"""Waits for the device and attention shapes, counted under the tests' simulated GPU.

Run `python -m benchmarks.device_counts`. The counts depend on no machine, and say nothing of a real GPU's time.
"""

from collections import Counter
from functools import cache
from math import prod

from tests.simulated_cuda import simulated_cuda
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.hashing import generator
from tracemark.bench.models.tiny import TinyBlock
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig

KEY = Key("counts")
WAITS = [
    "watermark=none",
    "watermark=kgw",
    "watermark=dmark",
    "watermark=none decoding.top_k=null decoding.top_p=0.9 model=llada_shape model.layers=1 model.width=32"
    " model.inner=32 model.heads=1 model.vocabulary=2048 model.dtype=float32",
    "watermark=none mode=dual_parallel decoding.threshold=0.1",
    "watermark=racemark mode=dual_parallel decoding.threshold=0.1",
    "model=tiny_block decoding.threshold=null",
    "model=tiny_block decoding.threshold=0.5",
    "model=tiny_block decoding.threshold=0.5 watermark=racemark",
    "model=tiny_block decoding.threshold=0.5 decoding.sampler=llada21 decoding.edit_threshold=0.5",
]
# The tiny model is seldom sure, so its thresholds are low.
SHAPES = {
    "sdar": (4, Decoding(sampler="sdar", threshold=0.15)),
    "llada2": (32, Decoding(sampler="llada2", threshold=0.15)),
    "llada21": (32, Decoding(sampler="llada21", threshold=0.15, edit_threshold=0.3, edit_steps=2)),
}


def prompts_of(lengths):
    stream = generator("device counts")
    return [[1, *stream.integers(5, 200, length - 1).tolist()] for length in lengths]


@cache
def loaded(model, device):
    return model.load(device)


def start(config, device, rows=8, keys=1, record=False):
    """The paused loop on prompts of unequal lengths, with early stopping."""
    steering = config.watermark and config.watermark.steering(KEY)
    decoding = config.watermark.decoding(config.decoding) if config.watermark else config.decoding
    if keys > 1:
        each = [config.watermark.steering(KEY.at(index)) for index in range(keys)]
        steering = PerKeySteering([each[row * keys // rows] for row in range(rows)])
    prompts, names = prompts_of(range(3, 3 + 2 * rows, 2)), [*map(str, range(rows))]
    return decode_steps(
        loaded(config.model, device), prompts, names, config.length, decoding, 0, steering, record, rows
    )


def waits_of_steps(device, steps):
    """For each step after the first, which uploads keys, its waits by line. Also what was decoded."""
    seen = []

    def note(done):
        seen.append(Counter(device.waits_by_line))
        device.reset()

    found = finish(steps, note)
    return seen[1:], found


def block_run(sampler, device, batch, stops=True):
    """The tokens of 24 prompts of 8 to 192 tokens, batched by length, with answers of up to 256."""
    block, decoding = SHAPES[sampler]
    decoding = decoding if stops else decoding.model_copy(update={"eos": "ban"})
    denoiser, prompts = loaded(TinyBlock(name="tiny_block", block=4), device), prompts_of(range(8, 200, 8))
    prompts = [prompt[: len(prompt) - number % 4] for number, prompt in enumerate(prompts)]
    tokens = []
    for first in range(0, len(prompts), batch):
        some = prompts[first : first + batch]
        names = [str(first + row) for row in range(len(some))]
        tokens += finish(decode_steps(denoiser, some, names, Length(tokens=256, block=block), decoding))[
            "token_ids"
        ].tolist()
    return tokens


def scores(device):
    """Products of a query with a key, to which attention's FLOPs are proportional."""
    return sum(prod(query[:3]) * key[2] * calls for (query, key, _), calls in device.attention_shapes.items())


def main():
    with simulated_cuda() as device:
        for how in WAITS:
            block = 4 if "tiny_block" in how else 32
            config = RunConfig.compose(
                ["model=tiny", "sampling=top3", "length.tokens=64", f"length.block={block}", *how.split()]
            )
            steps, _ = waits_of_steps(device, start(config, "cuda"))
            waits = sum(steps, Counter())
            copies = sum(count for line, count in waits.items() if line.endswith("copy to the device"))
            reads = waits.total() - copies
            print(f"{how}: {reads / len(steps):.2f} reads and {copies / len(steps):.2f} blocking copies a step")
        for sampler in SHAPES:
            for batch, stops in ((24, True), (8, False)):
                loaded(TinyBlock(name="tiny_block", block=4), "cuda")
                device.reset()
                block_run(sampler, "cuda", batch, stops)
                print(
                    f"{sampler}, batches of {batch}, end tokens {'allowed' if stops else 'banned'}: "
                    f"{len(device.attention_shapes)} shapes, {scores(device):,} attention scores"
                )


if __name__ == "__main__":
    main()
