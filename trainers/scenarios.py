"""Which models an attribution experiment compares, and the training that they need."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from bench.data.base import Example
from bench.errors import TracemarkError
from bench.models.base import Model
from bench.settings import Settings
from bench.workspace import Workspace
from trainers.finetune import Listener, finetune, silent
from trainers.recipe import Recipe

Role = Literal["reference", "checkpoint", "independent"]
SUFFIX = {"reference": "R", "checkpoint": "C", "independent": "I"}


class Scenario(Settings):
    """The candidates are `models` × `variants`, or with no variants the models as they are.

    `reference` ends a run, `checkpoint` lies earlier in that run, and `independent` ends a run
    whose seed is one higher, which changes data order, masks and dropout.
    """

    name: str
    models: tuple[str, ...]
    variants: tuple[Role, ...] = ()
    first_only: bool = False
    """Use only the first of `models`, so that one list can serve a study of several scenarios."""

    @model_validator(mode="after")
    def _distinct_candidates(self) -> Self:
        if len(set(self.models)) < len(self.models) or len(set(self.variants)) < len(self.variants):
            raise ValueError("a model or variant is listed twice")
        if self.size < 2:
            raise ValueError("attribution needs two candidates or more; list them as scenario.models=[a,b]")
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

    def candidates(
        self,
        workspace: Workspace,
        models: Sequence[Model],
        examples: Sequence[Example],
        recipe: Recipe,
        listener: Listener,
    ) -> list[Model]:
        """Trains whichever variants the store lacks."""
        models = alike(models, workspace)
        if not self.variants:
            return list(models)
        return [tuned_variant(workspace, m, role, examples, recipe, listener) for m in models for role in self.variants]


def alike(models: Sequence[Model], workspace: Workspace) -> list[Model]:
    """All in the first one's dtype, so that rounding cannot tell them apart."""
    dtype = models[0].on(workspace.device).dtype
    return [model.model_copy(update={"dtype": dtype}) for model in models]


def seed_of(role: Role, recipe: Recipe) -> int:
    return recipe.seed + (role == "independent")


def tuned_variant(
    workspace: Workspace,
    model: Model,
    role: Role,
    examples: Sequence[Example],
    recipe: Recipe,
    listener: Listener = silent,
) -> Model:
    early, seeded = role == "checkpoint", recipe.model_copy(update={"seed": seed_of(role, recipe)})
    tuned = finetune(workspace, model, examples, seeded, listener, early)
    variant = tuned.early if early else tuned.final
    assert variant is not None
    return variant.model.model_copy(update={"name": f"{model.name}-{SUFFIX[role]}"})
