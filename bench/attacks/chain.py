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
    """Applies several attacks in turn. Each link is stored by itself, so chains that start alike share the work."""

    kind = "chain"
    links: Annotated[tuple[Attack, ...], Field(min_length=1)]
    """Options of `attack=`, in order. One with settings is written `{name: delete, rate: 0.3}`."""
    rounds: PositiveInt = 1
    """How many times the whole list is applied."""

    @field_validator("links")
    @classmethod
    def _pass_text_on(cls, links: tuple[Attack, ...]) -> tuple[Attack, ...]:
        if any(isinstance(link, NoAttack) or (isinstance(link, Edit) and link.unit == "id") for link in links):
            raise ValueError("each attack in a chain must edit text, so it cannot be `none` or have unit=id")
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
        attacked = list(texts)
        for step, own in self._steps_with_means(means):
            attacked = step.apply(attacked, own)
        return attacked

    def true_spans(self, texts: Sequence[str], attacked: Sequence[str], means: Means) -> list[tuple[int, int] | None]:
        """Where the pasted text stands, if nothing but pasting follows the first paste.

        The earlier steps are applied again. Those that run a model read their stored results.
        """
        steps = self._steps_with_means(means)
        pastes = [type(step).true_spans is not Attack.true_spans for step, _ in steps]
        if not any(pastes) or not all(pastes[pastes.index(True) :]):
            return super().true_spans(texts, attacked, means)
        spans = None
        for place, (step, own) in enumerate(steps):
            after = attacked if place == len(steps) - 1 else step.apply(texts, own)
            if pastes[place]:
                outer = step.true_spans(texts, after, own)
                spans = outer if spans is None else list(map(_within, outer, spans))
            texts = after
        return spans or []

    def _steps_with_means(self, means: Means) -> list[tuple[Attack, Means]]:
        """Later steps have seeds of their own: otherwise a text that one round left alone would escape them all."""
        steps = []
        for place, step in enumerate(self._steps()):
            seed = int(generator("chain", means.seed, place).integers(1 << 62)) if place else means.seed
            steps.append((step, replace(means, seed=seed)))
        return steps

    def _steps(self) -> list[Attack]:
        once = [step for link in self.links for step in (link._steps() if isinstance(link, Chain) else [link])]
        return once * self.rounds


def _within(outer: tuple[int, int] | None, inner: tuple[int, int] | None) -> tuple[int, int] | None:
    """A span of a text, once that text stands at `outer` in another."""
    return (outer[0] + inner[0], outer[0] + inner[1]) if outer and inner else None
