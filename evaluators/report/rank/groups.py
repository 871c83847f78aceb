"""Leaderboards that differ only along one axis, such as the attack, and so can stand side by side."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tracemark.bench.attacks.base import with_amount
from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import told_apart, without
from tracemark.evaluators.report.rank.settings import ACROSS, AXES, heading, in_order
from tracemark.evaluators.results.curves import PERPLEXITY
from tracemark.evaluators.results.tables import grouped


@dataclass(frozen=True)
class LeaderboardGroup:
    """A grid of entries, with a column for each leaderboard and a row for each method."""

    axis: str
    """One of `AXES`, or the title of the setting that its leaderboards were made across."""
    leaderboards: list[Leaderboard]

    @cached_property
    def columns(self) -> dict[str, Leaderboard]:
        headings = told_apart(
            list(map(self._heading, self.leaderboards)), [leaderboard.conditions for leaderboard in self.leaderboards]
        )
        return dict(zip(headings, self.leaderboards, strict=True))

    @cached_property
    def rows(self) -> dict[str, dict[Leaderboard, LeaderboardEntry]]:
        """Controls come last. Within a budget a watermark keeps its row, whichever strength and detector it took."""
        found = dict[str, dict[Leaderboard, LeaderboardEntry]]()
        for leaderboard in self.leaderboards:
            entries = (entry for entry in leaderboard.entries if not entry.secondary)
            for method, own in grouped(entries, lambda entry: entry.method_name).items():
                chosen = self.axis != "attack" and len(own) == 1 and leaderboard.has_budget
                for entry in own:
                    found.setdefault(method if chosen else entry.name, {})[leaderboard] = entry
        return dict(sorted(found.items(), key=lambda row: not next(iter(row[1].values())).competes))

    def _heading(self, leaderboard: Leaderboard) -> str:
        if ACROSS in leaderboard.conditions:
            return heading(self.axis.partition(" = ")[0], leaderboard.conditions[ACROSS])
        value, amount = leaderboard.labels.get(self.axis, "all"), leaderboard.labels.get("amount")
        if self.axis == "attack":
            return "Clean" if value == "none" else with_amount(value, amount)
        if self.axis == "budget" and value != "all":
            cost = leaderboard.labels.get("budget_on", PERPLEXITY)
            return f"{value:g} ×" if cost == PERPLEXITY else f"{cost} {value:g}"
        return value.upper() if value in ("cma", "ira", "cca") else str(value)


def groups_along(axis: str, leaderboards: Iterable[Leaderboard]) -> list[LeaderboardGroup]:
    def order(leaderboard: Leaderboard) -> tuple[Any, ...]:
        labels = leaderboard.labels
        if ACROSS in leaderboard.conditions:
            return in_order(leaderboard.conditions[ACROSS])
        if axis == "length":
            return tuple(map(int, re.findall(r"\d+", labels["length"])))
        attack = str(labels.get("attack"))
        return attack != "none", attack, labels.get("budget" if axis == "budget" else "amount", 0)

    own = grouped(leaderboards, lambda leaderboard: digest(_off_axis(leaderboard, axis)))
    return [LeaderboardGroup(axis, sorted(each, key=order)) for each in own.values()]


def shared_labels(leaderboards: Sequence[Leaderboard], *but: str) -> Values:
    """The labels that all have."""
    labels = {name: value for name, value in leaderboards[0].labels.items() if name not in but}
    others = [each.labels for each in leaderboards]
    return {name: value for name, value in labels.items() if all(each.get(name) == value for each in others)}


def distinct_titles(groups: Sequence[LeaderboardGroup], titles: Sequence[str]) -> list[str]:
    """Where two groups would have one title, it names the conditions that differ."""
    return told_apart(titles, [_off_axis(group.leaderboards[0], group.axis) for group in groups])


def _off_axis(leaderboard: Leaderboard, axis: str) -> Values:
    first, _, others = leaderboard.conditions.get("model.weights", "").partition("+")
    conditions = leaderboard.conditions | {"model.weights": first, "model.rivals": others}
    return without(conditions, ACROSS, *AXES.get(axis, ()))
