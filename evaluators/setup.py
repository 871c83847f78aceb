"""The objects that one config describes."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra

from bench.attacks.base import Attack
from bench.attribution.base import Scorer
from bench.attribution.features import Effects, Feature
from bench.data.base import Data
from bench.decoding.loop import check_lookahead
from bench.decoding.settings import Decoding, Length
from bench.errors import TracemarkError
from bench.models.base import Model
from bench.progress import log
from bench.store import Store
from bench.watermarks.base import Watermark
from bench.watermarks.keys import environment_key
from bench.workspace import Workspace, choose_device
from evaluators.config import CONF, Config, build
from evaluators.judge import Judge
from evaluators.meaning import Meaning
from trainers.recipe import Recipe
from trainers.scenarios import Scenario


class Setup(Config):
    def check(self) -> None:
        """Build every group, so that a bad setting stops the job before any work is done."""
        self.group("effects", Effects)
        for name in (
            "general",
            "model",
            "data",
            "length",
            "decoding",
            "recipe",
            "scenario_models",
            "judge",
            "attack",
            "meaning",
        ):
            getattr(self, name)
        self.scorer.check(self.feature)
        if self.watermark:
            self.watermark.detector(self.general.detector)
            if reason := self.watermark.channel.powerless(self.length):
                log.warning("watermark=%s will leave no mark: %s", self.watermark.name, reason)
            check_lookahead(self.watermark.steering(environment_key()).lookahead, self.length)

    @cached_property
    def model(self) -> Model:
        return self.group("model")

    @cached_property
    def data(self) -> Data:
        return self.group("data")

    @cached_property
    def length(self) -> Length:
        return self.group("length", Length)

    @cached_property
    def decoding(self) -> Decoding:
        """As both arms use it: a watermark may need an order of its own."""
        asked = self.group("decoding", Decoding)
        return self.watermark.decoding(asked) if self.watermark else asked

    @cached_property
    def recipe(self) -> Recipe:
        return self.group("trainer", Recipe)

    @cached_property
    def scenario(self) -> Scenario:
        return self.group("scenario", Scenario)

    @cached_property
    def feature(self) -> Feature:
        return self.group("feature")

    @cached_property
    def scorer(self) -> Scorer:
        return self.group("attribution")

    @cached_property
    def judge(self) -> Judge:
        return self.group("judge", Judge)

    @cached_property
    def watermark(self) -> Watermark | None:
        node = dict(self.values["watermark"])
        for name, unset in (("strength", None), ("lookahead", 1)):  # every preset has these; its channel may read them
            if node.pop(name) != unset and name not in node.get("channel", {}):
                log.warning("watermark=%s ignores watermark.%s", node["name"], name)
        return build(node, "watermark", Watermark) if "rule" in node else None

    @cached_property
    def attack(self) -> Attack:
        return self.group("attack")

    @cached_property
    def meaning(self) -> Meaning:
        return self.group("meaning", Meaning)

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
        if entry in _model_options():
            return _model_option(entry).model_copy(update={"dtype": self.model.dtype})
        if "/" not in entry and not Path(entry).is_dir():
            raise TracemarkError(f"'{entry}' is not a folder, a hub id or one of {', '.join(_model_options())}")
        is_adapter = (Path(entry).expanduser() / "adapter_config.json").is_file()
        place = {"adapter": entry} if is_adapter else {"path": entry, "revision": None, "adapter": None}
        return self.model.model_copy(update={"name": entry, **place})

    def workspace(self) -> Workspace:
        return Workspace(Store(), choose_device(self.general.device), self.general.batch_size)

    def marking(self) -> dict[str, Any]:
        """The provenance that `tracemark detect --run` checks its own key and tokenizer against."""
        if not self.watermark:
            return {}
        return {"key_fingerprint": environment_key().fingerprint, "tokenizer": self.model.codec.fingerprint}

    def labels(self) -> dict[str, Any]:
        """What every row says about how its texts were made."""
        return {
            "model": self.model.name,
            "data": self.data.name,
            "length": self.length.label,
            "decoding": self.decoding.order,
            "temperature": self.decoding.effective().temperature,
            "watermark": self.watermark.name if self.watermark else "none",
            "seed": self.general.seed,
        }


def _model_options() -> list[str]:
    hydra = GlobalHydra.instance()
    if hydra.is_initialized():  # includes the user's own --config-dir
        return [name for name in hydra.config_loader().get_group_options("model") if name[0] != "_"]
    return sorted(file.stem for file in (CONF / "model").glob("[!_]*.yaml"))


@cache
def _model_option(name: str) -> Model:
    return Setup.compose([f"model={name}"]).model
