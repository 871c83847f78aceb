"""The generate stage: decode prompts in batches, and store each sample once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from tracemark.bench.data.base import Example
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.drafting.recorders import without_trajectories
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.recorders import stopped, unrecorded
from tracemark.bench.decoding.samplers import check_model, sampler_for
from tracemark.bench.decoding.settings import Decoding, Length, in_whole_blocks
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_costs import COSTS, AnswerCost, answer_costs
from tracemark.bench.errors import TracemarkError
from tracemark.bench.finishing import (
    REWRITTEN,
    Finishing,
    candidate_groups,
    candidates_of,
    encoders_of,
    numbered,
    text_channel,
    with_rewrites,
)
from tracemark.bench.hashing import digest
from tracemark.bench.models.base import Model
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches, collect_across
from tracemark.bench.store.stages import Stage, Store
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.bench.workspace import Workspace

VERSION = 1
REFILLED = {"cuda": 4}  # batches whose unsettled rows are regrouped at each block. A CPU is as fast with few rows


@dataclass(frozen=True)
class Generation:
    examples: Sequence[Example]
    prompt_ids: list[list[int]]
    arrays: Arrays
    """What the loop's recorder returns, one row per example."""
    codec: Codec
    watermark: str
    settings: dict[str, Any]
    name: str
    """The same for the same prompts, decoded in the same way by the same weights."""
    keys: Sequence[Key] = ()
    """For each example, the key that watermarked its answer, or that a control's is tested under."""
    messages: list[int] | None = None
    """For each example, what a multi-bit watermark put in its answer."""
    rewrites: list[str | None] | None = None
    """For each example, the text that a channel gave in place of what was decoded."""
    costs: Sequence[AnswerCost] = ()
    """For each example, its answer's summed entropy and KL divergence."""

    @cached_property
    def texts(self) -> list[str]:
        rows = self.arrays["token_ids"]
        pairs = zip(rows, self.rewrites or [None] * len(rows), strict=True)
        return [self.codec.decode(ids) if text is None else text for ids, text in pairs]

    def sample(self, index: int) -> dict[str, Any]:
        """One answer in plain values."""
        example, arrays = self.examples[index], self.arrays
        steps = arrays["commit_step"][index]
        if self.rewrites and self.rewrites[index] is not None:  # no step decoded its tokens, which come after the last
            steps = np.full_like(steps, steps.max() + 1)
        return {
            "id": example.id,
            "watermark": self.watermark,
            "prompt": example.prompt,
            "prompt_ids": self.prompt_ids[index],
            "text": self.texts[index],
            "token_ids": arrays["token_ids"][index].tolist(),
            "commit_step": steps.tolist(),
            **({} if self.messages is None else {"message": self.messages[index]}),
        }

    def at_least(self, tokens: int) -> "Generation":
        """Only the answers of that many tokens or more."""
        kept = [i for i, ids in enumerate(self.arrays["token_ids"]) if len(self.codec.answer_ids(ids)) >= tokens]
        examples, prompts = [self.examples[i] for i in kept], [self.prompt_ids[i] for i in kept]
        arrays = {name: array[kept] for name, array in self.arrays.items()}
        keys = [self.keys[i] for i in kept] if self.keys else ()
        messages = self.messages and [self.messages[i] for i in kept]
        rewrites = self.rewrites and [self.rewrites[i] for i in kept]
        costs = self.costs and [self.costs[i] for i in kept]
        return replace(
            self,
            examples=examples,
            prompt_ids=prompts,
            arrays=arrays,
            keys=keys,
            messages=messages,
            rewrites=rewrites,
            costs=costs,
        )


def template_prompts(model: Model, examples: Sequence[Example], tokens: int) -> list[list[int]]:
    """The prompts as the model sees them. Each must leave room for the answer."""
    prompts = [model.codec.template(example.prompt, example.shots) for example in examples]
    context = model.codec.context
    if over := [example.id for example, ids in zip(examples, prompts, strict=True) if len(ids) + tokens > context]:
        raise TracemarkError(
            f"{len(over)} prompts (such as id {over[0]}) leave no room for {tokens} answer tokens in "
            f"{model.name}'s context of {context}. Set data.prompt_tokens, or shorten the answers"
        )
    return prompts


def decoding_bytes(shape: NetworkSize, prompt: int, length: Length, decoding: Decoding, steering: Steering) -> int:
    """The memory that one answer needs, after a prompt of that many tokens. Batches and dry runs both go by it."""
    copies = steering.lookahead * (2 if decoding.guidance else 1)
    network = shape.row_bytes(prompt + length.tokens, length.effective()["block"], decoding.is_cached)
    return copies * (network + steering._state_bytes(length.tokens))


def as_decoded(model: Model, length: Length, decoding: Decoding) -> tuple[Length, Decoding]:
    """With what is left unset filled in from the checkpoint."""
    length = in_whole_blocks(length, model.own_block) if model.uniform_noise else length
    return length, decoding.completed(model.own_sampling())


def require_block_fits(model: Model, length: Length) -> None:
    """An answer that is itself too long is left for `template_prompts` to name."""
    block, context = length.effective()["block"], model.codec.context
    if block > max(context, length.tokens):
        raise TracemarkError(f"length.block={block} exceeds {model.name}'s context of {context}. Lower it")


def generate(
    workspace: Workspace,
    model: Model,
    examples: Sequence[Example],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    watermark: Watermark | None = None,
    key: Key | Sequence[Key] | None = None,
    record: bool = False,
    label: str = "",
    stop: bool = False,
    messages: list[int] | None = None,
) -> Generation:
    """Decode what the store lacks. Weights are loaded only if something is missing.

    With a key for each example, each key has the stage that it would have alone, and batches span them.
    With `stop`, nothing is decoded after the step that settles an answer, unless it is recorded.
    `messages` take the place of those that a multi-bit watermark would carry.
    """
    length, decoding = as_decoded(model, length, decoding)
    prompts = template_prompts(model, examples, length.tokens)
    names = [str(example.id) for example in examples]
    decoding = watermark.decoding(decoding) if watermark else decoding
    key = key or (environment_key() if watermark else ())
    keys = [key] * len(examples) if isinstance(key, Key) else list(key)
    distinct = [key] if isinstance(key, Key) else list(dict.fromkeys(keys))
    identities = {each: watermark.identity(each) for each in distinct} if watermark else {}
    messages = messages or (watermark.messages(seed, names) if watermark else None)
    if watermark and examples and (channel := text_channel(watermark)):
        channel.check_decoding(decoding, record)
        for encoder in encoders_of(watermark) if not workspace.store.dry else ():
            encoder.numerics(workspace)  # so that an absent one stops the job before it decodes
        shared = partial(generate, workspace, model, length=length, decoding=decoding, seed=seed, record=record)
        groups = [
            shared(candidates_of(examples, numbers), label=f"{label or model.name}, {numbered(numbers)}", stop=stop)
            for numbers in candidate_groups(channel.candidates)
        ]
        return _finished(workspace, groups, watermark, keys, seed, messages)
    carried = messages if any(identities.values()) else None
    steerings = watermark.row_steerings(keys, messages) if watermark and examples else []
    steering = next(iter(steerings), Steering())
    by_key = len(identities) > 1 and any(identities.values())
    sampler = sampler_for(length, decoding)
    sampler.check(steering.lookahead, record)
    check_model(decoding, model.name, model.own_block is not None, model.uniform_noise)
    length, is_random = sampler.length, decoding.is_random or steering.random
    require_block_fits(model, length)
    stop = stop and not record and not (decoding.blockwise or decoding.redrafts) and decoding.eos != "ban"
    pooled = REFILLED.get(workspace.device.type, 1) if stop and len(sampler.blocks) > 1 else 1
    settings = {
        "length": length.effective(),
        "decoding": decoding.identity(),
        "seed": seed if is_random else None,
        "watermark": next(iter(identities.values()), None),
    }

    def compute(missing: list[int]) -> Batches:
        denoiser = workspace.denoiser(model)

        def work(batch: list[int]) -> Arrays:
            order = np.argsort([keys[i].index if by_key else 0 for i in batch], kind="stable")
            rows = [batch[place] for place in order]
            asked, ids = [prompts[i] for i in rows], [names[i] for i in rows]
            own = PerKeySteering([steerings[i] for i in rows]) if by_key or carried else steering
            how = length, decoding, seed, own, record, workspace.rows_at_once if stop else None
            found = finish(decode_steps(denoiser, asked, ids, *how), workspace.on_progress)
            return {name: array[order.argsort()] for name, array in found.items()} if by_key else found

        return workspace.in_batches(f"decode {label or model.name}", missing, lengths, work, record, size(), pooled)

    @cache
    def size() -> int:
        if not (shape := model.shape()):
            return workspace.fitting_size(len(prompts))
        row_bytes = decoding_bytes(shape, max(lengths), length, decoding, steering)
        return workspace.fitting_size(len(prompts), row_bytes, shape.weight_bytes(identity["dtype"]))

    identity = {"version": VERSION, **workspace.inference(model), **model.codec.barring, **settings, "record": record}
    items = [digest([name if is_random else None, ids]) for name, ids in zip(names, prompts, strict=True)]
    if carried:
        items = [digest(pair) for pair in zip(items, carried, strict=True)]
    end_ids = model.codec.end_ids if stop else None
    lengths, stage = list(map(len, prompts)), _stage(workspace.store, identity, end_ids)
    others = {
        k: _stage(workspace.store, identity | {"watermark": identities[k]}, end_ids) for k in distinct[1:] if by_key
    }
    stages = [others.get(each, stage) for each in keys] if by_key else [stage] * len(items)
    arrays = collect_across(stages, items, compute) if items else {}
    if items and (identity["device"], identity["dtype"]) != ("cpu", "float32"):  # there, a row rounds as it does alone
        firsts = sorted({(stages[i], items[i]): i for i in reversed(range(len(items)))}.values())
        batches = workspace.plan(firsts, lengths, size() * pooled, record)
        if not all(_served_as_planned(own, batches, stages, items) for own in set(stages)):
            workspace.rounds_differently(f"Texts of {model.name} were decoded in other batches than this command makes")
    watermark_name = watermark.name if watermark else "none"
    name = digest([identity, items, watermark_name, *(each.fingerprint for each in keys if by_key)])[:16]
    costs = answer_costs(arrays, [len(model.codec.answer_ids(ids)) for ids in arrays.get("token_ids", ())])
    arrays = {kind: array for kind, array in arrays.items() if kind not in COSTS}
    return Generation(
        examples, prompts, arrays, model.codec, watermark_name, settings, name, keys, messages, costs=costs
    )


def _finished(
    workspace: Workspace,
    groups: list[Generation],
    watermark: Watermark,
    keys: list[Key],
    seed: int,
    messages: list[int] | None,
) -> Generation:
    """The answers that a channel on finished text makes of these groups of candidates."""
    first, count = groups[0], len(keys)
    stacked = {name: np.concatenate([each.arrays[name] for each in groups]) for name in first.arrays}
    token_ids = stacked["token_ids"].reshape(-1, count, stacked["token_ids"].shape[1]).swapaxes(0, 1)
    found = Finishing(watermark, first.codec, first.examples, token_ids, seed, messages).collect(workspace, keys)
    rows = found["choice"].clip(0) * count + np.arange(count)
    arrays, rewrites = {name: array[rows] for name, array in stacked.items()}, None
    if (rewritten := found["choice"] == REWRITTEN).any():
        rewrites = [str(text) if own else None for text, own in zip(found["text"], rewritten, strict=True)]
        arrays = with_rewrites(arrays, rewrites, first.codec)
    drafted = [cost for each in groups for cost in each.costs]
    lengths = [len(first.codec.answer_ids(ids)) for ids in arrays["token_ids"]]
    entropies = [None if own else drafted[row].entropy for row, own in zip(rows, rewritten, strict=True)]
    settings = first.settings | {"watermark": watermark.identity(keys[0])}
    watermarking = [watermark.name, [key.fingerprint for key in keys], messages, found["choice"].tolist(), rewrites]
    name = digest([[each.name for each in groups], settings, watermarking])[:16]
    return replace(
        first,
        arrays=arrays,
        watermark=watermark.name,
        settings=settings,
        name=name,
        keys=keys,
        messages=messages,
        rewrites=rewrites,
        costs=list(map(AnswerCost, lengths, entropies)),
    )


def _served_as_planned(stage: Stage, batches: list[list[int]], stages: list[Stage], items: list[str]) -> bool:
    planned = {tuple(items[i] for i in batch if stages[i] is stage) for batch in batches}
    return planned.issuperset(stage.served)


def _stage(store: Store, identity: dict[str, Any], end_ids: Sequence[int] | None) -> Stage:
    """With `end_ids`, that of rows which stop. A stage that kept more of the same texts stands in for it."""
    stage = store.stage("generate", identity | ({"stop": True} if end_ids else {}))
    fuller = [identity] if end_ids else []
    if not identity["record"]:
        fuller.append(identity | {"record": True})
    plain = without_trajectories if identity["decoding"].get("sampler") == "diffusion_gemma" else unrecorded
    reduced = partial(stopped, end_ids=end_ids) if end_ids else plain

    def convert(arrays: Arrays) -> Arrays:
        return reduced(arrays) | {name: arrays[name] for name in COSTS if name in arrays}

    found = (each for each in fuller if Stage(store, "generate", each).exists)
    stage.substitutes = [(store.stage("generate", each), convert) for each in found]
    return stage
