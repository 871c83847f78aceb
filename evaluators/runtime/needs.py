"""What each kind of stage needs of a device, from its models' shapes alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from tracemark.bench.attacks.base import INSTRUCTION, Attack, paraphrase_bytes
from tracemark.bench.attacks.chain import Chain
from tracemark.bench.attacks.dipper import Dipper
from tracemark.bench.attacks.paraphrase import Paraphrase
from tracemark.bench.attacks.rewrite import Rewrite
from tracemark.bench.attribution.likelihood import Likelihood
from tracemark.bench.attribution.replay import Replay
from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.generation import as_decoded, decoding_bytes
from tracemark.bench.models.base import Model
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.sentence_encoder import SentenceEncoder
from tracemark.bench.watermarks.base import ANY_KEY, Watermark
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.rating.local import LocalRater
from tracemark.evaluators.quality.rating.metric import Rating
from tracemark.evaluators.runtime.draft_passes import draft_passes, most_steps
from tracemark.evaluators.runtime.passes import Pass, answer_passes
from tracemark.trainers.recipe import Recipe

SAMPLED = 32  # examples whose lengths stand for all
PROMPT = 32  # tokens, where a perplexity model's prompts are not cut to a known length
QUESTION = 160  # tokens of what a rater is asked, without the prompt and the answer
KEPT_FOR_BACKWARD = 4  # times a layer's outputs


@dataclass(frozen=True)
class Need:
    """The first four are for each item."""

    passes: float
    flops: float
    traffic: float
    disk: float
    dtype: str
    peak: float
    """Bytes on the device, with the batch that it would take."""
    host: float = 0
    """Bytes that each process holds on the host meanwhile, beside its libraries."""
    saved: float = 0
    """Bytes of disk, whatever the number of items."""


def _need(shape: NetworkSize, dtype: str, passes: Iterable[Pass], batch: int, row_bytes: float, disk: float) -> Need:
    """A batch reads the weights once in each pass."""
    counted, itemsize, weights = Counter(passes), getattr(torch, dtype).itemsize, shape.weight_bytes(dtype)
    flops = sum(count * shape.flops(*each) for each, count in counted.items())
    traffic = sum(count * (shape.traffic(*each, itemsize) + weights / batch) for each, count in counted.items())
    return Need(counted.total(), flops, traffic, disk, dtype, weights + batch * row_bytes)


def _times(need: Need, factor: float) -> Need:
    return replace(need, passes=factor * need.passes, flops=factor * need.flops, traffic=factor * need.traffic)


def _prompt_tokens(model: Model, examples: Sequence[Example]) -> list[int]:
    return [len(model.codec.template(each.prompt, each.shots)) for each in examples[:SAMPLED]]


def decoding_need(
    config: RunConfig,
    model: Model,
    examples: Sequence[Example],
    watermark: Watermark | None,
    record: bool,
    on: Workspace,
) -> Need | None:
    """With every branch of a lookahead tried, and no answer ending early."""
    if not (shape := model.shape()):
        return None
    (length, decoding), dtype = as_decoded(model, config.length, config.decoding), model.on(on.device).dtype
    prompts, steering = _prompt_tokens(model, examples), watermark.steering(ANY_KEY) if watermark else Steering()
    row, lookahead = decoding_bytes(shape, max(prompts), length, decoding, steering), steering.lookahead
    batch = on.fitting_size(len(examples), row, shape.weight_bytes(dtype))
    prompt, steps = sum(prompts) / len(prompts), length.effective()["steps"]
    if decoding.redrafts:
        passes = draft_passes(prompt, length, decoding, model.uniform_noise)
        recorded = most_steps(length, decoding) * (length.tokens + length.effective()["block"] + 1)
    else:
        passes, recorded = answer_passes(prompt, length, decoding, record), steps * length.tokens
    disk = 4 * (3 * length.tokens + (recorded if record else 0))
    return _times(_need(shape, dtype, passes, batch * lookahead, row / lookahead, disk), lookahead)


def finishing_need(encoders: Sequence[SentenceEncoder], candidates: int, tokens: int, on: Workspace) -> Need | None:
    """That of embedding one prompt's candidates. Without an encoder the work is all the user's, and unknown."""
    if not encoders:
        return None
    shape, dtype = encoders[0].model(on).size()
    passes, row = [Pass(tokens, tokens, 0)] * candidates, shape.row_bytes(tokens, 0, False)
    return replace(_need(shape, dtype, passes, on.fitting_size(1 << 20), row, 4 * shape.width * candidates), passes=0)


def training_need(model: Model, pairs: Sequence[Example], recipe: Recipe, devices: int, on: Workspace) -> Need | None:
    """An item is a step of the optimiser."""
    if not (shape := model.shape()):
        return None
    answer = max(len(model.codec.encode_answer(each.answer)[: recipe.answer_tokens]) for each in pairs[:SAMPLED])
    size = answer + max(len(model.codec.template(each.prompt)) for each in pairs[:SAMPLED])
    padding = max(0, min(recipe.pad_to or 0, model.codec.context) - size)
    answer, size = answer + padding, size + padding
    read = answer / 2
    if model.uniform_noise:  # the encoder predicts whole blocks, and the decoder runs one of them twice
        block = model.own_block or 1
        size += -answer % block + block
        read = answer = size + block
    elif model.own_block:
        size += answer  # a clean copy, and a noisy one
    stored = model.on(on.device).dtype if recipe.lora_rank else "float32"
    mixed = recipe.on(on.device).precision == "bf16-mixed"
    dtype, rank = "bfloat16" if mixed else stored, recipe.lora_rank
    tuned = 2 * rank * shape.width * shape.layers * len(model.lora_targets) if rank else shape.parameters
    outputs = KEPT_FOR_BACKWARD * shape.matrices / shape.width / (2 if rank else 1.5)
    row = size * outputs * getattr(torch, dtype).itemsize + 12 * answer * shape.vocabulary
    one = _need(shape, dtype, [Pass(size, size, read)], recipe.batch_size, row, 0)
    step = _times(one, recipe.batch_size * recipe.accumulate * (2 if rank else 3))  # with the backward passes
    weights = float(shape.weight_bytes(stored))
    optimiser = 4.0 * tuned * (4 if rank else 3)  # gradients, and Adam's moments
    if recipe.strategy != "ddp":
        optimiser /= devices
    if recipe.strategy == "fsdp":
        weights /= devices
    checkpoints = len(recipe.kept_steps(len(pairs)) | {recipe.early_step(len(pairs))})
    return replace(
        step,
        passes=0,
        traffic=step.traffic + 40 * tuned,
        peak=weights + optimiser + recipe.batch_size * row,
        host=12 * tuned / devices,
        saved=4 * tuned * (checkpoints + 3),
    )


def scoring_need(config: RunConfig, model: Model, examples: Sequence[Example], on: Workspace) -> Need | None:
    """For one response under one candidate. A scorer of the user's own is unknown."""
    if not (shape := model.shape()):
        return None
    scorer, tokens, prompts = config.scorer, config.length.tokens, _prompt_tokens(model, examples)
    size, steps = sum(prompts) / len(prompts) + tokens, config.length.effective()["steps"]
    if isinstance(scorer, Likelihood):
        passes, disk = [Pass(size, size, tokens / 2)] * scorer.draws, 8
    elif isinstance(scorer, Replay):
        passes = [Pass(size, size, tokens)] * min(scorer.steps or steps, steps)
        disk = len(passes) * (8 * tokens + 128)
    else:
        return None
    row = shape.row_bytes(max(prompts) + tokens, 16, False)
    batch = on.reading_size(model, len(examples), max(prompts) + tokens, 16)
    return _need(shape, model.on(on.device).dtype, passes, batch, row, disk)


def perplexity_need(config: RunConfig, on: Workspace) -> Need | None:
    judge, size = config.judge, (config.data.prompt_tokens or PROMPT) + config.length.tokens
    assert judge.path
    shape, dtype = AuxiliaryModel(on, judge.path, judge.revision, judge.dtype).size()
    row = shape.row_bytes(size, 0, False) + 4 * size * shape.vocabulary
    return replace(_need(shape, dtype, [Pass(size, size, size)], judge.batch_size, row, 16), passes=0)


def rating_need(config: RunConfig, metric: Rating, on: Workspace) -> Need | None:
    """With replies that last until their limit. What a server takes is unknown."""
    if not isinstance(rater := metric.rater, LocalRater):
        return None
    shape, dtype = rater.model(on).size()
    size, most = QUESTION + (config.data.prompt_tokens or PROMPT) + config.length.tokens, rater.reply_tokens
    passes, row = [Pass(size, size, 1), *[Pass(1, size + most / 2, 1)] * most], shape.row_bytes(size + most, 1, True)
    batch = on.fitting_size(1 << 20, row, shape.weight_bytes(dtype))
    return replace(_need(shape, dtype, passes, batch, row, 16 * most), passes=0)


def attacking_need(attack: Attack, tokens: int, on: Workspace) -> Need | None:
    """A rewrite is taken to be as long as its text, but a batch to last until its limit, as its longest may."""
    batch = on.fitting_size(1 << 20)
    if isinstance(attack, Chain):
        links = [attacking_need(each, tokens, on) for each in attack.links if each.runs_model]
        if len(known := [each for each in links if each]) < len(links):
            return None
        sums: dict[str, Any] = {
            name: sum(getattr(each, name) for each in known) for name in ("flops", "traffic", "disk")
        }
        return _times(replace(max(known, key=lambda each: each.peak), **sums), attack.rounds)
    if isinstance(attack, Paraphrase | Dipper):
        shape, dtype = AuxiliaryModel(on, attack.path, attack.revision, attack.dtype).size()
        size, most = INSTRUCTION + tokens, int(attack.growth * tokens)
        passes = [Pass(size, size, 1), *[Pass(1, size + most / 2, 1)] * most]
        row = paraphrase_bytes(shape, tokens, attack.growth)
        batch = on.fitting_size(1 << 20, row, shape.weight_bytes(dtype))
    elif isinstance(attack, Rewrite):
        shape, dtype = AuxiliaryModel(on, attack.path).size()
        passes, row = [Pass(tokens, tokens, attack.rate * tokens)], shape.row_bytes(tokens, tokens // 4, False)
        batch = on.fitting_size(1 << 20, row, shape.weight_bytes(dtype))
    else:
        return None
    return replace(_need(shape, dtype, passes, batch, row, 30 * tokens), passes=0)
