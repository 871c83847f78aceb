"""Leaderboards that differ only along one axis, such as the attack, and so can stand side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tracemark.bench.attacks.base import with_amount
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import digest_without, told_apart
from tracemark.evaluators.results.tables import grouped

AXES = {
    "attack": ("attack.", "human_texts"),
    "budget": ("budget",),
    "scenario": ("scenario", "scenario.", "model.rivals", "data.fingerprint"),
    "model": ("model.", "data.fingerprint"),
    "data": ("data.",),
    "length": ("length.", "data.fingerprint"),
}
"""The conditions in which a group's leaderboards may differ. The data's fingerprint follows tokenizers and lengths."""


@dataclass(frozen=True)
class LeaderboardGroup:
    """A grid of entries, with a column for each leaderboard and a row for each method."""

    axis: str
    boards: list[Leaderboard]

    @cached_property
    def columns(self) -> dict[str, Leaderboard]:
        headings = told_apart(list(map(self._heading, self.boards)), [board.conditions for board in self.boards])
        return dict(zip(headings, self.boards, strict=True))

    @cached_property
    def rows(self) -> dict[str, dict[Leaderboard, LeaderboardEntry]]:
        """Controls come last. Within a budget a watermark keeps its row, whichever strength and detector it took."""
        found = dict[str, dict[Leaderboard, LeaderboardEntry]]()
        for board in self.boards:
            entries = (entry for entry in board.entries if not entry.secondary)
            for method, own in grouped(entries, lambda entry: entry.method_name).items():
                chosen = self.axis != "attack" and len(own) == 1 and board.conditions.get("budget")
                for entry in own:
                    found.setdefault(method if chosen else entry.name, {})[board] = entry
        return dict(sorted(found.items(), key=lambda row: not next(iter(row[1].values())).competes))

    def _heading(self, board: Leaderboard) -> str:
        value, amount = board.labels.get(self.axis, "all"), board.labels.get("amount")
        if self.axis == "attack":
            return "Clean" if value == "none" else with_amount(value, amount)
        if self.axis == "budget" and value != "all":
            return f"{value:g} ×"
        return value.upper() if value in ("cma", "ira", "cca") else str(value)


def groups_along(axis: str, boards: Iterable[Leaderboard]) -> list[LeaderboardGroup]:
    def order(board: Leaderboard) -> tuple[bool, str, float]:
        labels = board.labels
        attack = str(labels.get("attack"))
        return attack != "none", attack, labels.get("budget" if axis == "budget" else "amount", 0)

    own = grouped(boards, lambda board: digest_without(_conditions(board), *AXES[axis]))
    return [LeaderboardGroup(axis, sorted(each, key=order)) for each in own.values()]


def shared_labels(boards: Sequence[Leaderboard], *but: str) -> Values:
    """The labels that all have, for a title. The default mode goes without saying."""
    labels = {name: value for name, value in boards[0].labels.items() if name not in but and value != "exact"}
    return {name: value for name, value in labels.items() if all(board.labels.get(name) == value for board in boards)}


def distinct_titles(groups: Sequence[LeaderboardGroup], titles: Sequence[str]) -> list[str]:
    """Where two groups would have one title, it names the conditions that differ."""
    off_axis = [
        {key: value for key, value in _conditions(group.boards[0]).items() if not key.startswith(AXES[group.axis])}
        for group in groups
    ]
    return told_apart(titles, off_axis)


def _conditions(board: Leaderboard) -> Values:
    first, _, others = board.conditions.get("model.weights", "").partition("+")
    return board.conditions | {"model.weights": first, "model.rivals": others}
