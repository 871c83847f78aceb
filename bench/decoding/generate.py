"""The generate stage: decode prompts in batches, and store each sample once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from bench.data.base import Example
from bench.decoding.batch import decode_steps, finish
from bench.decoding.samplers import check_model, sampler_for
from bench.decoding.settings import Decoding, Length
from bench.decoding.steering import Steering
from bench.errors import TracemarkError
from bench.hashing import digest
from bench.models.base import Model
from bench.models.codec import Codec
from bench.store import Arrays, Batches
from bench.watermarks.base import Watermark
from bench.watermarks.keys import Key, environment_key
from bench.workspace import Workspace

VERSION = 1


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

    @cached_property
    def texts(self) -> list[str]:
        return [self.codec.decode(ids) for ids in self.arrays["token_ids"]]

    def sample(self, index: int) -> dict[str, Any]:
        """One answer in plain values."""
        example, arrays = self.examples[index], self.arrays
        return {
            "id": example.id,
            "watermark": self.watermark,
            "prompt": example.prompt,
            "prompt_ids": self.prompt_ids[index],
            "text": self.texts[index],
            "token_ids": arrays["token_ids"][index].tolist(),
            "commit_step": arrays["commit_step"][index].tolist(),
        }

    def at_least(self, tokens: int) -> "Generation":
        """Only the answers of that many tokens or more."""
        kept = [i for i, ids in enumerate(self.arrays["token_ids"]) if len(self.codec.answer_ids(ids)) >= tokens]
        examples, prompts = [self.examples[i] for i in kept], [self.prompt_ids[i] for i in kept]
        arrays = {name: array[kept] for name, array in self.arrays.items()}
        return replace(self, examples=examples, prompt_ids=prompts, arrays=arrays)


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


def generate(
    workspace: Workspace,
    model: Model,
    examples: Sequence[Example],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    watermark: Watermark | None = None,
    key: Key | None = None,
    record: bool = False,
    label: str = "",
) -> Generation:
    """Decode what the store lacks. Weights are loaded only if something is missing."""
    prompts = template_prompts(model, examples, length.tokens)
    names = [str(example.id) for example in examples]
    decoding = watermark.decoding(decoding) if watermark else decoding
    key = (key or environment_key()) if watermark else None
    steering = watermark.steering(key) if watermark and key else Steering()
    sampler = sampler_for(length, decoding)
    sampler.check(steering.lookahead, record)
    check_model(decoding, model.name, model.own_block is not None)
    length, is_random = sampler.length, decoding.is_random or steering.random
    settings = {
        "length": length.effective(),
        "decoding": decoding.identity(),
        "seed": seed if is_random else None,
        "watermark": watermark.identity(key) if watermark and key else None,
    }

    def compute(missing: list[int]) -> Batches:
        denoiser = workspace.denoiser(model)

        def work(batch: list[int]) -> Arrays:
            inputs = [prompts[i] for i in batch], [names[i] for i in batch]
            return finish(
                decode_steps(denoiser, *inputs, length, decoding, seed, steering, record), workspace.on_progress
            )

        return workspace.in_batches(f"decode {label or model.name}", missing, lengths, work, record, size())

    @cache
    def size() -> int:
        if not (shape := model.shape()):
            return workspace.fitting_size(len(prompts))
        cached = decoding.cache != "none" or decoding.blockwise
        copies = steering.lookahead * (2 if decoding.guidance else 1)
        row_bytes = shape.row_bytes(max(lengths) + length.tokens, length.effective()["block"], cached)
        return workspace.fitting_size(len(prompts), copies * row_bytes, shape.weight_bytes(identity["dtype"]))

    identity = {"version": VERSION, **workspace.inference(model), **model.codec.barring, **settings, "record": record}
    keys = [digest([name if is_random else None, ids]) for name, ids in zip(names, prompts, strict=True)]
    lengths, stage = list(map(len, prompts)), workspace.store.stage("generate", identity)
    arrays = stage.collect(keys, compute)
    if keys and (identity["device"], identity["dtype"]) != ("cpu", "float32"):  # there, a row rounds as it does alone
        firsts = sorted({key: index for index, key in reversed(list(enumerate(keys)))}.values())
        planned = {tuple(keys[index] for index in batch) for batch in workspace.plan(firsts, lengths, size(), record)}
        if not planned.issuperset(stage.served):
            workspace.rounds_differently(f"Texts of {model.name} were decoded in other batches than this command makes")
    mark = watermark.name if watermark else "none"
    return Generation(examples, prompts, arrays, model.codec, mark, settings, digest([identity, keys, mark])[:16])
