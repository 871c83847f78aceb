"""The page names runs, leaderboards and entries by number, so that one filter serves all its views."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tracemark.evaluators.report.load.rows import Result
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.glossary import Terms
from tracemark.evaluators.report.render.latex_text import escape
from tracemark.evaluators.report.render.notes import Note
from tracemark.evaluators.results.tables import grouped

Json = dict[str, Any]


class Placed(NamedTuple):
    result: Result
    entry: LeaderboardEntry
    leaderboard: Leaderboard


class PageIndex:
    def __init__(self, runs: Sequence[Run], leaderboards: Sequence[Leaderboard]) -> None:
        self.runs, self.run_numbers = runs, {run.name: number for number, run in enumerate(runs)}
        self.leaderboards = {leaderboard: number for number, leaderboard in enumerate(leaderboards)}
        entries = [(entry, leaderboard) for leaderboard in leaderboards for entry in leaderboard.entries]
        self.entries = {entry: number for number, entry in enumerate(dict(entries))}
        self.placed = [Placed(result, entry, where) for entry, where in entries for result in entry.results]
        self.by_run = grouped(self.placed, lambda each: each.result.run.name)
        self.meanings = Terms()
        """Of all the names that have passed through `terms`."""

    def card(self, title: str, leaderboards: Iterable[Leaderboard], entries: Iterable[LeaderboardEntry] = ()) -> Json:
        """What the filters read of a conclusion, table, chart or set of answers."""
        return {
            "title": title,
            "leaderboards": sorted({self.leaderboards[each] for each in leaderboards}),
            "entries": sorted({self.entries[each] for each in entries}),
        }

    def terms(self, terms: Terms) -> list[str]:
        self.meanings |= terms
        return list(terms)

    def note(self, given: Note | str) -> Json:
        """Each text comes as it is, and as LaTeX."""
        note = given if isinstance(given, Note) else Note(given)
        about = [
            {"text": name, "latex": escape(name), "entries": [self.entries[entry] for entry in own]}
            for name, own in note.about.items()
        ]
        return {"text": note.text, "latex": escape(note.text), "about": about, "namesThem": note.names_them}
