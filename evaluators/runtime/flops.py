"""The arithmetic that a stage needs, from a model's shape alone."""

import math
from collections.abc import Sequence

from bench.data.base import Example
from bench.decoding.samplers import Sampler, sampler_for
from bench.decoding.settings import Decoding, Length
from bench.models.base import Model
from bench.models.shape import Shape
from bench.watermarks.base import Watermark
from trainers.recipe import Recipe

SAMPLED = 32  # examples whose lengths stand for all


def answer_flops(shape: Shape, prompt: float, length: Length, decoding: Decoding, record: bool = False) -> float:
    """The least that one text needs, with no lookahead; under a threshold, the most."""
    if decoding.blockwise:
        return _blockwise_flops(shape, prompt, sampler_for(length, decoding))
    total, size = 0.0, prompt + length.tokens
    for start, stop, steps in sampler_for(length, decoding).blocks:
        left = stop - start
        cached = {"none": size, "prefix": length.tokens - start, "dual": stop - start}[decoding.cache]
        for number, step in enumerate(steps):
            if step.commits != 0:
                total += shape.flops(cached if number else size, size, length.tokens if record else left)
            left -= (stop - start) // len(steps) if step.commits is None else step.commits
    return total * (2 if decoding.guidance else 1)


def _blockwise_flops(shape: Shape, prompt: float, sampler: Sampler) -> float:
    """Of a text that never ends early. With edits, a block is taken to need one more pass."""
    size, edits = sampler.length.effective()["block"], sampler.decoding.edit_threshold is not None
    tail = int(prompt) % size
    total = shape.flops(prompt - tail, prompt, 0)
    for start, stop, steps in sampler.blocks[: math.ceil((tail + sampler.length.tokens) / size)]:
        seen, left = prompt - tail + stop, size - tail * (start == 0)
        total += shape.flops(size, seen, 0) * (start > 0) + shape.flops(size, seen, size) * edits
        for step in steps:
            total += shape.flops(size, seen, size if edits else left) * (left > 0)
            left -= step.commits or 0
    return total


def decoding_flops(
    model: Model,
    examples: Sequence[Example],
    length: Length,
    decoding: Decoding,
    watermark: Watermark | None,
    record: bool,
) -> float | None:
    """For one of the examples, on average."""
    if not (shape := model.shape()):
        return None
    lengths = [len(model.codec.template(each.prompt, each.shots)) for each in examples[:SAMPLED]]
    lookahead = getattr(watermark.channel, "lookahead", 1) if watermark else 1
    return lookahead * answer_flops(shape, sum(lengths) / len(lengths), length, decoding, record)


def training_flops(model: Model, pairs: Sequence[Example], recipe: Recipe) -> float | None:
    """For one step of the optimiser."""
    if not (shape := model.shape()):
        return None
    answer = max(len(model.codec.encode_answer(each.answer)[: recipe.answer_tokens]) for each in pairs[:SAMPLED])
    size = answer + max(len(model.codec.template(each.prompt)) for each in pairs[:SAMPLED])
    padding = max(0, min(recipe.pad_to or 0, model.codec.context) - size)
    answer, size = answer + padding, size + padding
    size += answer * bool(model.own_block)  # a clean copy, and a noisy one
    passes = recipe.batch_size * recipe.accumulate * (2 if recipe.lora_rank else 3)  # with the backward ones
    return passes * shape.flops(size, size, answer / 2)
