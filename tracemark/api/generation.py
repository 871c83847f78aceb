"""`generate`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import PositiveInt

from tracemark.api.arguments import File, records, workspace
from tracemark.api.models import LoadedModel, loaded
from tracemark.api.watermarks import keyed
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.drafting.sampler import OWN_TEMPERATURE, refusal
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log, notice, own_notices
from tracemark.bench.generation import generate as generate_stage
from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.messages import checked_message
from tracemark.evaluators.config.build import build
from tracemark.evaluators.quality.notices import findings


@dataclass(frozen=True)
class Answer:
    """One prompt's answer, with the fields of a line of samples.jsonl."""

    id: str | int
    """The prompt's place in the list."""
    watermark: str
    """The watermark's name, or `none`."""
    prompt: str
    """The prompt as it was given."""
    prompt_ids: list[int]
    """The whole templated input before the masks."""
    text: str
    """The answer alone, up to its first end token, with any leading whitespace."""
    token_ids: list[int]
    """All the generated positions."""
    commit_step: list[int]
    """The step that unmasked each position, from 0."""
    message: int | None = None
    """What a multi-bit watermark put in it."""


class Answers(list[Answer]):
    """What `generate` returns: a list, in the order of the prompts."""

    trajectories: Trajectories | None = None
    """For `attribute`, if they were asked for."""


class _Call(Settings):
    seed: int
    batch_size: PositiveInt | Literal["auto"]
    trajectories: bool
    stop_early: bool


@own_notices()
def generate(
    model: LoadedModel,
    prompts: str | Iterable[str],
    watermark: Watermark | None = None,
    *,
    tokens: int | Literal["default"] = "default",
    block: int | Literal["default"] | None = "default",
    steps: int | Literal["default"] | None = "default",
    commits: int | None = None,
    message: int | Iterable[int] | None = None,
    seed: int = 0,
    batch_size: int | Literal["auto"] = "auto",
    trajectories: bool = False,
    stop_early: bool = False,
    store: File | None = None,
    **decoding: Any,
) -> Answers:
    """Answer each prompt, with the tokens that `tracemark run experiment=generate data=file` would give.

    Without a watermark the default is 32 tokens, greedily. With one it is longer and sampled, so that the watermark
    can be detected. If you give a `temperature`, the sampling is yours: nothing of that default is added to it.

    Args:
        model: From `load_model`.
        prompts: An answer's randomness comes from `seed` and its prompt's place in this list.
        watermark: From `load_watermark`; None leaves the answers unwatermarked.
        tokens: The answer's length.
        block: Positions that are decoded before the next are begun; 16, or a block-causal model's own.
            None makes one block.
        steps: None is one for each token.
        commits: The most tokens in a step's quota, in place of `steps`.
        message: What a multi-bit watermark carries: one for all answers, or one for each. By default the
            watermark's own, or else one that is drawn from `seed` and the prompt's place.
        seed: Of sampling.
        batch_size: `auto` fits the memory.
        trajectories: Also record every position's confidence at every step, as `.trajectories`.
        stop_early: Decode nothing more of an answer once it has ended. The text is the same, and end tokens follow it.
        store: A stage store's folder, to read and write. Without it nothing is written.
        **decoding: Any `decoding.*` key, such as `temperature` (0 is greedy), `top_k`, `order` or `repeat_penalty`.
    """
    mark = None if watermark is None else keyed(watermark)
    defaults = decoding_defaults(loaded(model), watermarked=mark is not None, own_sampling="temperature" in decoding)
    asked = {name: size for name, size in (("tokens", tokens), ("block", block), ("steps", steps)) if size != "default"}
    if commits is not None:
        asked["commits"] = commits
    length = build(defaults["length"] | asked, "length", Length)
    how = build(defaults["decoding"] | decoding, "decoding", Decoding)
    if how.redrafts and "temperature" in decoding:
        raise refusal(f"temperature={how.temperature}", OWN_TEMPERATURE)
    call = build(
        {"seed": seed, "batch_size": batch_size, "trajectories": trajectories, "stop_early": stop_early}, "", _Call
    )
    if call.stop_early and call.trajectories:
        raise TracemarkError("a trajectory holds every step, so trajectories=True cannot stop early")
    if mark and (reason := mark.powerless(length, how)):
        notice(f"watermark={mark.name} will leave no watermark: {reason}")
    answers, place = Answers(), workspace(store, model.device, call.batch_size)
    examples = [Example(record.id, record.text) for record in records(prompts, "prompt")]
    messages = None if message is None else checked_messages(message, mark, len(examples))
    if examples:
        key = mark.key if mark else None
        generation = generate_stage(
            place, model, examples, length, how, call.seed, mark, key, call.trajectories, "", call.stop_early, messages
        )
        if found := findings(generation):
            log.warning("%s: %s", model.name, "; ".join(found))
        answers += [Answer(**generation.sample(index)) for index in range(len(examples))]
        answers.trajectories = Trajectories.of(generation, model.name) if call.trajectories else None
    return answers


def checked_messages(given: Any, mark: Watermark | None, count: int) -> list[int]:
    if mark is None:
        raise TracemarkError("a message needs a multi-bit watermark to carry it. Give one, or leave out message=")
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [checked_message(given, mark.message_bits, mark.name)] * count
    messages = [checked_message(each, mark.message_bits, mark.name) for each in given]
    if len(messages) != count:
        raise TracemarkError(f"there are {len(messages)} messages for {count} prompts. Give one for each, or a number")
    return messages


def decoding_defaults(model: LoadedModel, watermarked: bool, own_sampling: bool) -> dict[str, Any]:
    """The command's, which depend on whether there is a watermark, and on whether a temperature is set."""
    if not watermarked:
        return model.defaults.values
    chosen: dict[str, Any] = {"watermark.name": "any"}
    if own_sampling:
        chosen["decoding.temperature"] = 0.0
    return model.defaults.updated("", chosen).values
