"""Attacks one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveInt, field_validator

from tracemark.bench.attacks.base import Attack, Means, NoAttack, with_amount
from tracemark.bench.attacks.edits import Edit
from tracemark.bench.hashing import generator

if TYPE_CHECKING:
    from tracemark.bench.workspace import Workspace


class Chain(Attack):
    """Each link gets what the last one wrote. Links keep their own stages, so chains that start alike share them."""

    kind = "chain"
    links: Annotated[tuple[Attack, ...], Field(min_length=1)]
    rounds: PositiveInt = 1
    """How many times the whole list is applied."""

    @field_validator("links")
    @classmethod
    def _pass_text_on(cls, links: tuple[Attack, ...]) -> tuple[Attack, ...]:
        if any(isinstance(link, NoAttack) or (isinstance(link, Edit) and link.unit == "id") for link in links):
            raise ValueError("a link must edit text, so it cannot be none or have unit=id")
        return links

    @property
    def runs_model(self) -> bool:  # type: ignore[override]
        return any(link.runs_model for link in self.links)

    @property
    def label(self) -> str:
        links = (with_amount(link.label, link.amount) for link in self.links)
        return f"chain({', '.join(links)})"

    @property
    def amount(self) -> float:
        return self.rounds

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"links": {str(place): link.identity() for place, link in enumerate(self.links)}}

    def fetch(self, workspace: Workspace) -> None:
        for link in self.links:
            link.fetch(workspace)

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        """Later steps have seeds of their own: otherwise a text that one round left alone would escape them all."""
        attacked = list(texts)
        for place, step in enumerate(self._steps()):
            seed = int(generator("chain", means.seed, place).integers(1 << 62)) if place else means.seed
            attacked = step.apply(attacked, replace(means, seed=seed))
        return attacked

    def _steps(self) -> list[Attack]:
        once = [step for link in self.links for step in (link._steps() if isinstance(link, Chain) else [link])]
        return once * self.rounds
