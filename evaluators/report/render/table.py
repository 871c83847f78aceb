"""A table as the page, Markdown and LaTeX all print it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tracemark.evaluators.report.rank.entries import TOO_COSTLY, TOO_WEAK, LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.notes import Note
from tracemark.evaluators.results.catalogue import RATES_OF_SCORES, number_format
from tracemark.evaluators.results.tables import markdown, with_interval

Error = Literal["interval", "pm", "none"]
NOT_REACHED, MARGIN = "not reached", "Margin over next"


class Cell(NamedTuple):
    """A figure as it is printed, with its interval and a sign such as * or ≈; or plain text."""

    text: str
    bounds: str = ""
    sign: str = ""
    bold: bool = False
    value: float | None = None
    """At full precision, like its bounds, for sorting and CSV."""
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, self[:3]))


def figure(
    values: Mapping[str, Any],
    name: str,
    sign: str = "",
    bold: bool = False,
    error: Error = "interval",
    like: str | None = None,
) -> Cell:
    """± is the longer side of the interval. `like` is the metric whose digits it takes."""
    text, _, bounds = with_interval(values, name, like=like).partition(" ")
    value, low, high = (values.get(name + end) for end in ("", "_lo", "_hi"))
    if values.get("curve") and name in RATES_OF_SCORES:
        if values.get("choice") == TOO_COSTLY:
            return Cell(NOT_REACHED)
        if values.get("choice") in TOO_WEAK and value is not None:
            text = f"≥{text}"
    if error == "pm" and value is not None and low is not None:
        form = number_format(like or name, value, low, high)
        bounds = "± ∞" if high is None else f"± {max(value - low, high - value):{form}}"
    return Cell(text, "" if error == "none" else bounds, sign, bold, value, low, high)


def count(number: int | None, sign: str = "") -> Cell:
    return Cell(str(number or ""), sign=sign, value=number or None)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: Sequence[Note | str] = ()
    leaderboards: Sequence[Leaderboard] = ()
    entries: Sequence[Sequence[LeaderboardEntry]] = ()
    """Those behind each row. Controls come last."""
    details: Sequence[str] = ()
    """The columns that a short form leaves out."""
    groups: Sequence[str] = ()
    """A heading above each column's own, if any has one."""
    counts: str = ""
    brief_notes: Sequence[Note | str] | None = None
    """Those of a short form, if they are others."""
    margins: Mapping[tuple[int, int], Cell] = field(default_factory=dict)
    """By an upper and a lower row, what the upper one's `MARGIN` becomes if the rows between are hidden."""

    def cells_in(self, column: int) -> list[Cell]:
        """All that the column may have to show."""
        return [*(row[column] for row in self.rows), *(self.margins.values() if self.header[column] == MARGIN else ())]

    @property
    def note(self) -> str:
        return " ".join(filter(None, [self.counts, *map(str, self.notes)]))

    @property
    def texts(self) -> list[list[str]]:
        return [list(map(str, row)) for row in self.rows]

    @property
    def all_entries(self) -> list[LeaderboardEntry]:
        return [entry for own in self.entries for entry in own]

    @property
    def first_control(self) -> int | None:
        return next((place for place, own in enumerate(self.entries) if not own[0].competes), None)

    def brief(self) -> "Table":
        kept = [place for place, name in enumerate(self.header) if name not in self.details]
        rows = [[row[place] for place in kept] for row in self.rows]
        notes = self.notes if self.brief_notes is None else self.brief_notes
        return replace(self, header=[self.header[place] for place in kept], rows=rows, notes=notes, details=())

    def markdown(self) -> str:
        groups = self.groups or [""] * len(self.header)
        header = [f"{group}: {name}" if group else name for group, name in zip(groups, self.header, strict=True)]
        bold = {(down, across) for down, row in enumerate(self.rows) for across, cell in enumerate(row) if cell.bold}
        return markdown(self.title, [self.note] if self.note else [], header, self.texts, bold)


def text_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], *notes: str) -> Table:
    return Table(title, list(header), [list(map(Cell, row)) for row in rows], list(notes))
