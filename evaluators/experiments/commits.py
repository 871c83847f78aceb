"""The table and plot of a metric against the tokens committed a step, which both kinds of study share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tracemark.bench.files import write_text
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.results.tables import TITLES, counts, markdown, with_interval
from tracemark.evaluators.runtime.experiment import Job

AXIS = "tokens committed a step"


def show_commits(named: Sequence[tuple[str, Mapping[str, Any]]], metrics: Sequence[str], job: Job) -> None:
    """Each row comes with its method's name. The first metric is plotted, with a line per method and block length."""
    table, series = [], dict[str, list[Any]]()
    for name, row in sorted(named, key=lambda pair: pair[0]):
        figures = (with_interval(row, metric) for metric in ("tokens_per_step", *metrics))
        table.append([name, row["length"], row["mode"], counts(row), *figures, row.get("notice") or ""])
        if row.get("tokens_per_step") is not None:
            series.setdefault(f"{name}, {row['length'].partition('_s')[0]}", []).append((row["tokens_per_step"], row))
    header = ["Method", "Length", "Mode", "n", "Tokens a step", *(TITLES[metric] for metric in metrics), "Notice"]
    title = "{model} on {data}".format(**named[0][1]) if named else "No row was scored"
    write_text(job.file("tables/commits.md"), markdown(title, [], header, table))
    job.draw("commits.png", partial(lines, {AXIS: series}, metric=metrics[0]))
