"""A job's costly stages. Each is declared once: a run then calls it, and a dry run lists it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Generic, TypeVar

from tracemark.bench.band_learning import BandLearner
from tracemark.bench.data.base import Example
from tracemark.bench.decoding.settings import Length
from tracemark.bench.finishing import candidate_groups, candidates_of, encoders_of, numbered, text_channel
from tracemark.bench.generation import Generation, generate, require_block_fits, template_prompts
from tracemark.bench.hashing import digest
from tracemark.bench.models.base import Model
from tracemark.bench.store.collection import Pending
from tracemark.bench.watermarks.band_table import BandTable
from tracemark.bench.watermarks.base import ANY_KEY, Watermark
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.rating.metric import STAGE as RATE
from tracemark.evaluators.quality.rating.metric import Rating
from tracemark.evaluators.runtime.band_tables import fitting_need, learner_for, tracing_need
from tracemark.evaluators.runtime.needs import (
    Need,
    attacking_need,
    decoding_need,
    finishing_need,
    perplexity_need,
    rating_need,
    training_need,
)
from tracemark.trainers.finetune import Listener, Tuned, finetune, hold_out, silent
from tracemark.trainers.objectives import check_recipe

T = TypeVar("T")


@dataclass(frozen=True)
class Deferred(Generic[T]):
    """A result that costs nothing until `get` is called. Under a dry store, that returns only if all is stored."""

    key: Any
    """Equal for the points of a grid that share the result."""
    get: Callable[[], T]

    def once(self) -> "Deferred[T]":
        """A dry store's refusal is remembered too, since every later stage asks again."""

        @cache
        def outcome() -> T | Pending:
            try:
                return self.get()
            except Pending as pending:
                return pending

        def get() -> T:
            if isinstance(found := outcome(), Pending):
                raise Pending(found.kind, found.missing)
            return found

        return Deferred(self.key, get)


@dataclass(frozen=True)
class StageEstimate:
    kind: str
    label: str
    items: int
    result: Deferred[Any]
    model: Model | None = None
    need: Callable[[Workspace], Need | None] = lambda on: None
    about: dict[str, Any] = field(default_factory=dict)
    """Settings that may be all that tells it from another stage of its label."""


def about_texts(config: RunConfig, watermarked: bool) -> dict[str, Any]:
    """What a grid may vary in how texts are made."""
    labels = config.labels() | {"top_k": config.decoding.effective().top_k} | (config.tuning() if watermarked else {})
    return {name: value for name, value in labels.items() if name != "watermark"}


def is_random(config: RunConfig, watermark: Watermark | None) -> bool:
    if config.decoding.is_random or not watermark or watermark.channel.idle:
        return config.decoding.is_random
    return watermark.on_finished_text or watermark.steering(ANY_KEY).random


@dataclass
class Plan:
    workspace: Workspace
    listener: Listener = silent
    """Hears each point of a training curve."""
    stages: dict[str, StageEstimate] = field(default_factory=dict)
    watermarks: bool = False
    """Whether any of its texts are decoded under the key."""
    band_tables: dict[str, Deferred[BandTable]] = field(default_factory=dict)
    _fitting: set[Any] = field(default_factory=set, repr=False)

    def add(self, kind: str, label: str, items: int, result: Deferred[T], **cost: Any) -> Deferred[T]:
        """`kind` is the stage's in the store."""
        self.stages.setdefault(digest([kind, result.key]), StageEstimate(kind, label, items, result, **cost))
        return result

    def perplexity(
        self, config: RunConfig, label: str, items: int, result: Deferred[T], about: dict[str, Any] | None = None
    ) -> Deferred[T]:
        """Without a perplexity model, it adds no stage."""
        if config.judge.path:
            keyed = Deferred([result.key, config.judge.model_dump()], result.get)
            self.add("judge", label, items, keyed, need=partial(perplexity_need, config), about=about or {})
        return result

    def rating(
        self, config: RunConfig, metric: Rating, label: str, items: int, result: Deferred[Any], about: dict[str, Any]
    ) -> None:
        keyed = Deferred([result.key, metric.identity()], result.get)
        self.add(RATE, label, items, keyed, need=partial(rating_need, config, metric), about=about)

    def attacking(
        self, config: RunConfig, label: str, items: int, result: Deferred[T], about: dict[str, Any] | None = None
    ) -> Deferred[T]:
        need = partial(attacking_need, config.attack, config.length.tokens)
        return self.add("attack", label, items, result, need=need, about=about or {})

    def training(
        self, config: RunConfig, model: Model, examples: Sequence[Example], seed: int, need_early: bool = False
    ) -> Deferred[Tuned]:
        recipe = config.recipe.model_copy(update={"seed": seed})
        check_recipe(model, recipe)
        pairs = hold_out(examples, recipe)[0]
        key = digest([model.identity(), recipe.model_dump(), [each.prompt for each in pairs]])
        tuned = partial(finetune, self.workspace, model, examples, recipe, self.listener, need_early)
        need = partial(training_need, model, pairs, recipe, config.devices * config.general.nodes)
        label, steps = f"{model.name}, seed {seed}", recipe.total_steps(len(pairs))
        return self.add("train", label, steps, Deferred(key, tuned).once(), model=model, need=need)

    def _learning(self, config: RunConfig, learner: BandLearner) -> None:
        """Its rule then gets the table from these stages."""
        key, model, about = learner.name, learner.model, about_texts(config, watermarked=False)
        if key not in self.band_tables:
            self._require_room(model, learner.examples, learner.length)
            traces, need = Deferred(key, learner.require_traces), partial(tracing_need, config, learner)
            self.add("traces", "bands", len(learner.examples), traces, model=model, need=need, about=about)
            self.band_tables[key] = table = Deferred(key, learner.table).once()
            self.add("bands", "the band table", 1, table, need=partial(fitting_need, learner), about=about)
        learner.rule.learn_by(self.band_tables[key].get)

    def _require_room(self, model: Model, examples: Sequence[Example], length: Length) -> None:
        """Now, before any weights are fetched. A grid's points share prompts, which are then measured once."""
        require_block_fits(model, length)
        asked = digest(model.identity()), tuple(examples), length.tokens
        if asked not in self._fitting:
            template_prompts(model, examples, length.tokens)
            self._fitting.add(asked)

    def decoding(
        self,
        config: RunConfig,
        label: str,
        examples: Sequence[Example],
        watermark: Watermark | None,
        model: Model | None = None,
        variant: Deferred[Model] | None = None,
        record: bool = False,
        group: range = range(1),
        answer: int = 0,
    ) -> Deferred[Generation]:
        """By `model`, which defaults to the config's, or by a `variant` of it that an earlier stage makes.

        `group` says which of each prompt's candidate answers these are, for a channel on finished text.
        An `answer` above 0 is another to each prompt: it has the first one's key and message, and its own randomness.
        """
        base, length, decoding, seed = model or config.model, config.length, config.decoding, config.general.seed
        self._require_room(base, examples, length)
        if watermark and (learner := learner_for(config, self.workspace, examples)):
            self._learning(config, learner)
        asked, messages = examples, watermark.messages(seed, [each.id for each in examples]) if watermark else None
        if answer:
            examples = [replace(each, id=f"{each.id}\tanswer {answer}") for each in examples]
        examples = candidates_of(examples, group)
        keys = config.keys_for(examples)
        self.watermarks |= watermark is not None

        def decode() -> Generation:
            writer, stop_early = variant.get() if variant else base, config.general.stop_early
            how = length, decoding, seed, watermark, keys, record, label, stop_early, messages
            return generate(self.workspace, writer, examples, *how)

        active = watermark if watermark and not watermark.channel.idle else None
        identity: dict[str, Any] = {
            "model": [base.identity(), variant.key if variant else None],
            "decoding": [length.effective(), decoding.identity(), record],
            "seed": seed if is_random(config, active) else None,
            "prompts": [each.prompt for each in examples],
        }
        if answer:
            identity["answer"] = answer
        if group.start:
            identity["candidates"] = [group.start, group.stop]
        if active:
            identity["watermark"] = [active.rule.identity(), active.channel.identity(), [key.index for key in keys]]
            if messages:
                identity["messages"] = messages
        about = about_texts(config, watermark is not None)
        del about["length"]  # it is in the label
        result, title = Deferred(digest(identity), decode), f"{label}, {length.label}"
        if active and (channel := text_channel(active)):
            channel.check_decoding(decoding, record)
            for numbers in candidate_groups(channel.candidates):
                part = f"{label}, {numbered(numbers)}"
                self.decoding(config, part, asked, None, model, variant, record, numbers, answer)
            need = partial(finishing_need, encoders_of(active), channel.candidates, length.tokens)
            return self.add("finish", title, len(examples), result, about=about, need=need)
        need = partial(decoding_need, config, base, examples, active, record)
        return self.add("generate", title, len(examples), result, about=about, model=base, need=need)
