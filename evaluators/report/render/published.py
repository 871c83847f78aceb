"""The papers' own tables, to set beside the measured ones."""

from collections.abc import Sequence

from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import in_full
from tracemark.evaluators.report.render.table import Table, text_table
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.results.published import STUDIES, TABLES, as_printed
from tracemark.evaluators.results.wording import label_title


def published_tables(leaderboards: Sequence[Leaderboard]) -> list[Table]:
    """Those for the kinds of experiment and the studies at hand."""
    kinds, tables = {leaderboard.conditions["experiment"] for leaderboard in leaderboards}, []
    results = (result for leaderboard in leaderboards for entry in leaderboard.entries for result in entry.results)
    studies = {result.run.results.get("config", {}).get("experiment", {}).get("name") for result in results}
    names = [name for name, kind in TABLES.items() if kind in kinds]
    names += [name for study, name in STUDIES.items() if study in studies]
    for caption, rows in map(as_printed, dict.fromkeys(names)):  # a study may be here under its old name too
        cells = [list(row.values()) for row in rows]
        header = [in_full(TITLES.get(name) or label_title(name)) for name in rows[0]]
        note = "These are the paper's own figures. They were not measured here, and are not ranked."
        tables.append(text_table(f"As published: {caption}", header, cells, note))
    return tables
