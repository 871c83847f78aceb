"""The objects that one config describes. Importing this loads no torch."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

from tracemark.bench.attacks.base import Attack
from tracemark.bench.attribution.base import Scorer
from tracemark.bench.attribution.features import Effects, Feature
from tracemark.bench.data.base import Data, Example
from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.drafting.sampler import OWN_TEMPERATURE, refusal
from tracemark.bench.decoding.samplers import check_model, sampler_for
from tracemark.bench.decoding.settings import BLOCKWISE, AlignedLength, Decoding, Length, in_whole_blocks
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.execution.progress import log, notice
from tracemark.bench.plugins.loading import is_users_class
from tracemark.bench.store.stages import Store
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.bench.watermarks.messages import HOW_TO_CARRY
from tracemark.evaluators.config.attack_chain import with_links
from tracemark.evaluators.config.build import build
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.general import Logger
from tracemark.evaluators.config.recommended import RECOMMENDED, SCHEMAS
from tracemark.evaluators.config.search_path import options
from tracemark.evaluators.tasks.base import Task

if TYPE_CHECKING:
    import torch

    from tracemark.bench.models.base import Model
    from tracemark.bench.workspace import Workspace
    from tracemark.evaluators.quality.perplexity import PerplexityModel
    from tracemark.evaluators.quality.similarity import Similarity
    from tracemark.trainers.recipe import Recipe
    from tracemark.trainers.scenarios import Scenario

FEW_PROCESSES = 8  # any CPU may run this many, to rehearse a job for a node's GPUs


class RunConfig(Config):
    """The settings of one point of a job, each group built when it is first read."""

    def check(self) -> None:
        """Build every group, so that a bad setting stops the job before any work. Those that load torch come last."""
        for group, schema in SCHEMAS.items():
            if RECOMMENDED in self.values[group]:
                build(self.values[group][RECOMMENDED], f"{group}.{RECOMMENDED}", schema)
        self.group("effects", Effects)
        self.group("logger", Logger)
        self.group("length", Length)  # before the groups that copy its values, which would be blamed for them
        for name in ("general", "data", "recipe"):
            getattr(self, name)
        if self._models_sampler in BLOCKWISE:
            # First, since its own threshold would be blamed for another sampler's refusal
            check_model(self.asked_decoding, self.values["model"]["name"], block_causal=True)
        self.sampler.check()
        if self.asked_decoding.redrafts:
            self._refuse_other_sampling()
        if self.watermark:
            self._check_watermark(self.watermark)
        self.scorer.check(self.feature)
        for name in ("attack", "model", "scenario_models", "task", "judge", "similarity"):
            getattr(self, name)
        for model in (self.model, *self.scenario_models):
            check_model(self.decoding, model.name, model.own_block is not None, model.uniform_noise)
        if self.scenario.bits and self.model.weight_bits:
            raise TracemarkError(
                "scenario.bits quantises a copy of the model, so the model itself must not be quantised. "
                "Leave out model.weight_bits"
            )

    @property
    def _models_sampler(self) -> str | None:
        return self.values["model"].get(RECOMMENDED, {}).get("sampler")

    def _refuse_other_sampling(self) -> None:
        """The sampler cannot tell a temperature of 0 from none, nor see a `sampling` that `decoding` does not read."""
        for override in self.overrides:
            key, _, value = override.lstrip("+").partition("=")
            names_own = key == "sampling" and value in ("model", "steady")
            if key in ("decoding.temperature", "sampling", "sampling.temperature", "sampling.top_k") and not names_own:
                raise refusal(override, OWN_TEMPERATURE)

    def _check_watermark(self, watermark: Watermark) -> None:
        # Our own rules list their detectors without the tokenizer, so it need not be loaded yet.
        codec = self.model.codec if is_users_class(type(watermark.rule)) else None
        watermark.detector(self.general.detector, codec)
        if reason := watermark.powerless(self.length, self.decoding):
            notice(f"watermark={watermark.name} will leave no watermark: {reason}")
        if not watermark.on_finished_text:
            self.sampler.check(watermark.steering(self.key).lookahead)
        _ = self.ladder

    def check_cache(self) -> None:
        """Apart from `check`, since it reads the model's config."""
        from tracemark.bench.models.base import NO_CACHE
        from tracemark.bench.models.cached_forward import cached_forward_type

        if self.decoding.cache == "none":
            return
        if not cached_forward_type(self.model.config(self.model.folder(weights=False))):
            raise TracemarkError(NO_CACHE)

    @cached_property
    def model(self) -> Model:
        from tracemark.bench.models.base import Model

        return self._one_of(Model, "model")

    @cached_property
    def data(self) -> Data:
        return self._one_of(Data, "data")

    @cached_property
    def length(self) -> Length:
        length = self.group("length", Length)
        if self.asked_decoding.redrafts and self.model.uniform_noise:
            return in_whole_blocks(length, self.model.own_block)
        return AlignedLength.of(length) if self.asked_decoding.blockwise else length

    @cached_property
    def decoding(self) -> Decoding:
        """As the watermarked texts and their control both use it: a watermark may need an order of its own."""
        return self.watermark.decoding(self.asked_decoding) if self.watermark else self.asked_decoding

    @cached_property
    def sampler(self) -> Sampler:
        return sampler_for(self.length, self.decoding)

    @cached_property
    def asked_decoding(self) -> Decoding:
        return self.group("decoding", Decoding)

    @cached_property
    def task(self) -> Task:
        return self._one_of(Task, "task")

    @cached_property
    def device(self) -> torch.device:
        from tracemark.bench.execution.devices import choose_device

        return choose_device(self.general.device)

    @cached_property
    def devices(self) -> int:
        if self.general.devices != "auto":
            most = max(os.cpu_count() or 1, FEW_PROCESSES)
            if self.general.devices > most and self.device.type == "cpu" and not self.general.dry_run:
                raise TracemarkError(
                    f"devices={self.general.devices} is too many processes for this CPU. Set {most} or fewer"
                )
            return self.general.devices
        from torch import cuda

        return cuda.device_count() if self.device.type == "cuda" and ":" not in self.general.device else 1

    @cached_property
    def recipe(self) -> Recipe:
        from tracemark.trainers.recipe import Recipe

        return self.group("trainer", Recipe)

    @cached_property
    def scenario(self) -> Scenario:
        from tracemark.trainers.scenarios import Scenario

        return self.group("scenario", Scenario)

    @cached_property
    def feature(self) -> Feature:
        return self._one_of(Feature, "feature")

    @cached_property
    def scorer(self) -> Scorer:
        return self._one_of(Scorer, "attribution")

    @cached_property
    def judge(self) -> PerplexityModel:
        from tracemark.evaluators.quality.perplexity import PerplexityModel

        return self.group("judge", PerplexityModel)

    @cached_property
    def watermark(self) -> Watermark | None:
        node = dict(self.values["watermark"])
        for name, unset in (("strength", None), ("lookahead", 1)):  # every preset has these; its channel may read them
            read = name in node.get("channel", {}) or (name == "strength" and self.reads_strength)
            if node.pop(name, unset) != unset and not read:
                notice(f"watermark={node['name']} ignores watermark.{name}")
        node.pop("strengths", None)
        bits = node.pop("message_bits", None)
        for name in node.keys() - Watermark.model_fields.keys():
            if self._hands_on(name):  # a key of the user's own, which the rule or the channel takes
                del node[name]
        watermark = build(node, "watermark", Watermark) if "rule" in node else None
        if not watermark and node.get("message") is not None:
            raise TracemarkError(f"watermark={node['name']} carries no message. Leave out watermark.message")
        if bits is not None and bits != (carried := watermark.message_bits if watermark else 0):
            has = f"{carried} bits, whatever watermark.message_bits says" if carried else "no message"
            raise TracemarkError(f"watermark={node['name']} carries {has}. Leave out message_bits. {HOW_TO_CARRY}")
        return watermark

    def _hands_on(self, name: str) -> bool:
        """Whether the watermark's own node interpolates that key of it."""
        return bool(_interpolation(name).search(str(self.composed.get("watermark"))))

    @property
    def key(self) -> Key:
        """The first of the job's keys."""
        return environment_key().at(self.general.key_index)

    def keys_for(self, examples: Sequence[Example]) -> list[Key]:
        """They go by place, so that a larger limit keeps the smaller one's texts. Unwatermarked jobs have none."""
        if not self.watermark:
            return []
        first, count = self.general.key_index, self.general.keys
        return [environment_key().at(first + place % count) for place in range(len(examples))]

    @cached_property
    def attack(self) -> Attack:
        return self._one_of(Attack, "attack", with_links(self, self.values["attack"]))

    @cached_property
    def similarity(self) -> Similarity:
        from tracemark.evaluators.quality.similarity import Similarity

        return self.group("meaning", Similarity)

    @cached_property
    def scenario_models(self) -> list[Model]:
        if self.scenario.used != self.scenario.models:
            log.warning("scenario=%s compares variants of %s alone", self.scenario.name, self.scenario.used[0])
        return [self.model_at(entry) for entry in self.scenario.used]

    def model_at(self, entry: str) -> Model:
        """An option of `model=`, or a checkpoint or adapter of the job's own family.

        It takes the job's dtype, so that rounding cannot tell candidates apart.
        """
        if entry == self.model.name:
            return self.model
        if entry in (models := options()["model"]):
            return self.option("model", entry).model.model_copy(update={"dtype": self.model.dtype})
        if "/" not in entry and not Path(entry).is_dir():
            raise TracemarkError(f"'{entry}' is not a folder, a hub id or one of {', '.join(models)}")
        is_adapter = (Path(entry).expanduser() / "adapter_config.json").is_file()
        place = {"adapter": entry} if is_adapter else {"path": entry, "revision": None, "adapter": None}
        return self.model.model_copy(update={"name": entry, **place})

    def workspace(
        self, group: ProcessGroup | None = None, device: torch.device | None = None, dry: bool = False
    ) -> Workspace:
        from tracemark.bench.workspace import Workspace

        return Workspace(Store(group=group, dry=dry), device or self.device, self.general.batch_size)

    def tuning(self) -> dict[str, Any]:
        """The labels for the keys that every preset accepts, as far as its channel reads them."""
        channel = self.watermark.channel.model_dump() if self.watermark else {}
        labels = {name: channel.get(name) for name in ("strength", "lookahead")}
        if self.watermark and self.reads_strength and ("channel", "strength") not in self.strength_settings:
            labels["strength"] = self.values["watermark"]["strength"]  # it goes by another name there
        return labels

    @cached_property
    def reads_strength(self) -> bool:
        """Whether the preset hands `watermark.strength` on, under whatever name."""
        return self._hands_on("strength")

    @cached_property
    def strength_settings(self) -> list[tuple[str, str]]:
        """The settings that take `watermark.strength`, each as `rule` or `channel`, and its name there."""
        node: Any = OmegaConf.to_container(self.composed.get("watermark") or OmegaConf.create())
        parts = {part: node[part] for part in ("rule", "channel") if isinstance(node.get(part), dict)}
        strength = _interpolation("strength")
        return [(part, name) for part, own in parts.items() for name in own if strength.fullmatch(str(own[name]))]

    @cached_property
    def ladder(self) -> list[float | None]:
        """The strengths that the preset offers to a study, weakest first. It is empty if it lists none."""
        listed = self.values["watermark"].get("strengths")
        if listed is None:
            return []
        if not isinstance(listed, list) or not listed or any(type(e) not in (int, float, NoneType) for e in listed):
            raise TracemarkError(f"watermark.strengths must be a list of numbers, weakest first, not {listed!r:.40}")
        if not self.reads_strength:
            raise TracemarkError(
                "watermark.strengths is given, but nothing reads the strength. "
                "Set one setting of the rule or the channel to ${watermark.strength}"
            )
        return list(dict.fromkeys(listed))

    def watermarking(self) -> dict[str, Any]:
        """The provenance that `tracemark detect --run` checks its own key, tokenizer and rule against."""
        if not self.watermark:
            return {}
        provenance: dict[str, Any] = {
            "key_fingerprint": environment_key().fingerprint,
            "tokenizer": self.model.codec.fingerprint,
            "key_indices": [*range(self.general.key_index, self.general.key_index + self.general.keys)],
        }
        if source := self.watermark.rule.identity().get("source"):
            provenance["rule_source"] = source.forms[0]
        return provenance

    def labels(self) -> dict[str, Any]:
        """What every row says about how its texts were made."""
        return {
            "model": self.model.name,
            "data": self.data.name,
            "length": self.length.label,
            "decoding": "entropy_bound" if self.decoding.redrafts else self.decoding.order,
            **({} if self.decoding.sampler == "llada" else {"sampler": self.decoding.sampler}),
            "temperature": None if self.decoding.redrafts else self.decoding.effective().temperature,
            "mode": self.decoding.mode,
            "watermark": self.watermark.name if self.watermark else "none",
            "seed": self.general.seed,
        }

    def _one_of(self, kind: type, group: str, node: Any = None) -> Any:
        built: Any = build(node or self.values.get(group), group)
        if not isinstance(built, kind):
            raise TracemarkError(f"{group}._target_ must name a subclass of {kind.__name__}")
        return built


def _interpolation(name: str) -> re.Pattern[str]:
    """Of `watermark.<name>` or a key inside it, by its full or its relative path."""
    return re.compile(rf"\$\{{\s*(watermark\.|\.{{2,}}){re.escape(name)}\s*[}}.]")
