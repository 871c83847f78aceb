"""A note under a table, which knows the rows that it is about, so that the page can drop it when they are hidden."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.results.tables import counts

MOST_NAMED = 6


@dataclass(frozen=True)
class Note:
    text: str
    about: Mapping[str, Sequence[LeaderboardEntry]] = field(default_factory=dict)
    """The entries that it concerns, by what it calls them. It is empty for a note on the whole table."""
    names_them: bool = False

    def __str__(self) -> str:
        return f"{self.text} (This applies to {listed(self.about)}.)" if self.names_them else self.text


def listed(names: Iterable[str]) -> str:
    every = list(names)
    if len(every) > MOST_NAMED:
        every[MOST_NAMED:] = [f"and {len(every) - MOST_NAMED} more"]
    return "; ".join(every)


def sizes(entry: LeaderboardEntry) -> dict[str, int]:
    """What its figures rest on, by unit."""
    values = entry.values
    if "n_problems" in values:
        names = {"problem": "n_problems"}
    elif values.get("n_positive"):
        names = {"positive": "n_positive", "negative": "n_negative"}
    else:
        names = {"text": "n_texts", "example": "n_examples"}
    names |= {"key": "n_keys", "seed": "n_seeds"}
    return {unit: values[name] for unit, name in names.items() if values.get(name)} if counts(values) else {}


def sample_sizes(entries: Iterable[LeaderboardEntry]) -> str:
    """A range, where the entries differ. Those that have positives speak for a table that has any."""
    every = list(filter(None, map(sizes, entries)))
    own, spans = [each for each in every if "positive" in each] or every, []
    for unit in ("problem", "positive", "negative", "text", "example", "key", "seed"):
        if found := [each[unit] for each in own if unit in each]:
            least, most = min(found), max(found)
            amount = f"{least} to {most}" if least < most else most
            spans.append(f"{amount} {unit}s" if most > 1 else f"{amount} {unit}")
    return f"The figures rest on {', '.join(spans)}." if spans else ""
