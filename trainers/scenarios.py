"""Which models an attribution experiment compares, and the training that they need."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.base import Model
from tracemark.bench.models.quantise import Bits
from tracemark.bench.settings import Settings
from tracemark.bench.workspace import Workspace
from tracemark.trainers.finetune import Tuned
from tracemark.trainers.recipe import Recipe

Role = Literal["reference", "checkpoint", "independent", "quantised"]
SUFFIX = {"reference": "R", "checkpoint": "C", "independent": "I", "quantised": "Q"}


class Scenario(Settings):
    """The candidates are `models` × `variants`, or with no variants the models as they are."""

    name: str
    """Its label in rows and tables."""
    models: tuple[str, ...]
    """Options of `model=`, or checkpoints or adapters of that family, as folders or hub ids."""
    variants: tuple[Role, ...] = ()
    """What is made of each model. With none, nothing is trained.

    `reference` ends a run, and `checkpoint` lies earlier in that run. `independent` ends a run whose seed is one
    higher, which changes data order, masks and dropout. `quantised` is the reference with its weights rounded.
    """
    first_only: bool = False
    """Use only the first of `models`, so that one list can serve a study of several scenarios."""
    bits: Bits | None = None
    """The bits to which the `quantised` variant's weights are rounded."""

    @model_validator(mode="after")
    def _distinct_candidates(self) -> Self:
        if len(set(self.models)) < len(self.models) or len(set(self.variants)) < len(self.variants):
            raise ValueError("a model or variant is listed twice")
        if self.size < 2:
            raise ValueError("attribution needs two candidates or more; list them as scenario.models=[a,b]")
        if ("quantised" in self.variants) != bool(self.bits):
            raise ValueError("scenario.bits and the variant 'quantised' go together, as in scenario=quantised")
        return self

    @property
    def used(self) -> tuple[str, ...]:
        return self.models[:1] if self.first_only else self.models

    @property
    def size(self) -> int:
        return len(self.used) * max(len(self.variants), 1)

    def check(self, recipe: Recipe, examples: int) -> None:
        if "checkpoint" in self.variants and recipe.total_steps(examples) < 2:
            raise TracemarkError(f"scenario={self.name} compares two checkpoints. Set trainer.max_steps to 2 or more")

    def in_role(self, tuned: Tuned, role: Role, name: str) -> Model:
        """Of the run with `seed_of` that role. For a `checkpoint`, `finetune` must be told to keep its early one."""
        variant = tuned.early if role == "checkpoint" else tuned.final
        assert variant is not None
        rounding = {"weight_bits": self.bits} if role == "quantised" else {}
        return variant.model.model_copy(update={"name": name, **rounding})


def alike(models: Sequence[Model], workspace: Workspace) -> list[Model]:
    """All in the first one's dtype, so that rounding cannot tell them apart."""
    dtype = models[0].on(workspace.device).dtype
    return [model.model_copy(update={"dtype": dtype}) for model in models]


def seed_of(role: Role, recipe: Recipe) -> int:
    return recipe.seed + 1 if role == "independent" else recipe.seed
