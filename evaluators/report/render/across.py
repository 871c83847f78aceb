"""Tables as papers lay them out: methods down the side, and attacks, budgets or scenarios across."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tracemark.bench.attacks.base import with_amount
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.report.rank.entries import Entry
from tracemark.evaluators.report.rank.leaderboards import Board, differences, without
from tracemark.evaluators.report.rank.remarks import references, remarks, sample_sizes, star
from tracemark.evaluators.report.render.cells import Cell, Error, Sheet, figure
from tracemark.evaluators.results.tables import TITLES, comparable, grouped

AXES = {
    "attack": ("attack.", "human_texts"),
    "budget": ("budget",),
    "scenario": ("scenario", "scenario.", "model.rivals", "data.fingerprint"),
    "model": ("model.", "data.fingerprint"),
    "data": ("data.",),
    "length": ("length.", "data.fingerprint"),
}
"""The conditions in which a table's columns may differ. The data's fingerprint depends on tokenizers and lengths."""


@dataclass(frozen=True)
class Family:
    """Boards that differ only along one axis."""

    axis: str
    boards: list[Board]

    @cached_property
    def columns(self) -> dict[str, Board]:
        names = {}
        for name, own in grouped(self.boards, self._label).items():
            for board, suffix in zip(own, differences([board.conditions for board in own]), strict=True):
                names[board] = name + f" ({suffix})" * bool(suffix)
        return {names[board]: board for board in self.boards}

    @cached_property
    def rows(self) -> dict[str, dict[Board, Entry]]:
        """Controls come last. Within a budget a mark keeps its row, whichever strength and detector were chosen."""
        found = dict[str, dict[Board, Entry]]()
        for board in self.boards:
            entries = (entry for entry in board.entries if not entry.secondary)
            for family, own in grouped(entries, lambda entry: entry.family).items():
                chosen = self.axis != "attack" and len(own) == 1 and board.conditions.get("budget")
                for entry in own:
                    found.setdefault(family if chosen else entry.name, {})[board] = entry
        return dict(sorted(found.items(), key=lambda row: not next(iter(row[1].values())).competes))

    @property
    def labels(self) -> Values:
        first = self.boards[0].labels
        shared = (name for name in first if all(board.labels.get(name) == first[name] for board in self.boards))
        return {name: first[name] for name in shared if name != self.axis and first[name] != "exact"}

    def _label(self, board: Board) -> str:
        value, amount = board.labels.get(self.axis, "all"), board.labels.get("amount")
        if self.axis == "attack":
            return "Clean" if value == "none" else with_amount(value, amount)
        if self.axis == "budget" and value != "all":
            return f"{value:g} ×"
        return value.upper() if value in ("cma", "ira", "cca") else str(value)


def families(boards: Iterable[Board], axis: str) -> list[Family]:
    def order(board: Board) -> tuple[bool, str, float]:
        labels = board.labels
        attack = str(labels.get("attack"))
        return attack != "none", attack, labels.get("budget" if axis == "budget" else "amount", 0)

    own = grouped(boards, lambda board: without(_conditions(board), *AXES[axis]))
    return [Family(axis, sorted(each, key=order)) for each in own.values()]


def _conditions(board: Board) -> Values:
    first, _, others = board.conditions.get("model.weights", "").partition("+")
    return board.conditions | {"model.weights": first, "model.rivals": others}


def titled(found: Sequence[Family], titles: Sequence[str]) -> list[str]:
    """Where two would have one title, it names the conditions that differ."""
    named: dict[int, str] = {}
    for title, places in grouped(range(len(found)), titles.__getitem__).items():
        own = [(_conditions(found[place].boards[0]), AXES[found[place].axis]) for place in places]
        rest = [{key: value for key, value in each.items() if not key.startswith(axis)} for each, axis in own]
        named |= {p: title + f" ({suffix})" * bool(suffix) for p, suffix in zip(places, differences(rest), strict=True)}
    return [named[place] for place in range(len(found))]


def across_sheet(title: str, ranked: Mapping[str, Family], chosen: Sequence[str], error: Error) -> Sheet:
    """`ranked` has one family for each metric: the same boards, ranked by it where it can rank."""
    first = next(iter(ranked.values()))
    columns: list[tuple[str, str, list[Cell]]] = []
    for metric, family in ranked.items():
        own = [(name, *_column(family, name, metric, list(first.rows), error)) for name in chosen]
        alike = len(ranked) > 1 and "auc" not in metric and "tpr" not in metric
        columns += [("", *own[0][1:])] if alike and all(each[2] == own[0][2] for each in own) else own
    columns.sort(key=lambda column: chosen.index(column[0]) if column[0] else len(chosen))
    metrics = list(dict.fromkeys(column[1] for column in columns))
    rows, entries = [], []
    for place, (name, own_entries) in enumerate(first.rows.items()):
        cells = [column[2][place] for column in columns]
        behind = [entry for board, entry in own_entries.items() if board in map(first.columns.get, chosen)]
        against_itself = any(entry.values.get("control") == "self" for entry in behind)
        if behind and not against_itself and (behind[0].competes or any(cell.value is not None for cell in cells)):
            rows.append([Cell(name), *cells])
            entries.append(behind)
    shown = [entry for own in entries for entry in own]
    boards, single = [first.columns[name] for name in chosen], len(metrics) == 1
    notes = _notes(ranked, chosen, {entry.name for entry in shown}, error)
    return Sheet(
        f"{'; '.join(metrics)}, by {first.axis}: {title}",
        ["Method", *(column[0] if single else column[1] for column in columns)],
        rows,
        notes,
        boards,
        entries,
        groups=() if single else ["", *(column[0] for column in columns)],
        counts=sample_sizes(shown),
    )


def _notes(ranked: Mapping[str, Family], chosen: Sequence[str], names: Container[str], error: Error) -> list[str]:
    """About the chosen columns, and the entries of those names."""
    shown: dict[Board, list[str]] = {}
    for metric, family in ranked.items():
        for board in (family.columns[name] for name in chosen):
            shown.setdefault(board, []).append(_as_ranked(board, metric))
    entries = {entry for board in shown for entry in board.entries if entry.name in names and not entry.secondary}
    return [*references(shown), *remarks(shown, entries, intervals=error != "none")]


def _as_ranked(board: Board, metric: str) -> str:
    return comparable([entry.values for entry in board.entries if entry.contends], metric)


def _column(family: Family, name: str, metric: str, rows: Sequence[str], error: Error) -> tuple[str, list[Cell]]:
    """Its metric's title, and its cells. A board's rates are at one kind of threshold."""
    board = family.columns[name]
    metric = _as_ranked(board, metric)
    ranks, entries = metric == board.metric, (family.rows[row].get(board) for row in rows)
    cells = [figure(e.values, metric, star(e) * ranks, ranks and e.best, error) if e else Cell("–") for e in entries]
    return TITLES[metric], cells
