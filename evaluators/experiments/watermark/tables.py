"""Tables and plots of a watermark study's rows. Its YAML file lists them."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

from tracemark.bench.attacks.base import with_amount
from tracemark.bench.files import write_text
from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.keys import environment_key
from tracemark.evaluators.experiments.commits import show_commits
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.results.published import published
from tracemark.evaluators.results.tables import PUBLIC_KEY, TITLES, Rows, comparable, counts, markdown, with_interval
from tracemark.evaluators.runtime.experiment import Job

Values = Mapping[str, Any]


def method(row: Values) -> str:
    """The preset, with the settings that tell its arms apart."""
    strength = f" strength={row['strength']:g}" if row["strength"] is not None else ""
    return row["watermark"] + strength + (f" k={row['lookahead']}" if (row["lookahead"] or 1) > 1 else "")


def in_the_paper(name: str) -> str:
    """A method's name among dgMARK's published figures, which are all of the unkeyed rule."""
    return name.replace("dgmark_unkeyed", "dgmark")


def attack(row: Values) -> str:
    return with_amount(row["attack"], row["amount"])


def sampling(row: Values) -> str:
    return "sampled" if row["temperature"] else "greedy"


def pool(row: Values, rows: Rows) -> str:
    """Marks an arm that samples from the whole softmax, where others of the study do not."""
    whole = row.get("temperature") and not row.get("top_k")
    return ", whole softmax" if whole and any(each.get("top_k") for each in rows) else ""


def notices(rows: Rows) -> list[str]:
    """Paragraphs for above a table."""
    said = [f"Notice on {method(row)}{pool(row, rows)}: {row['notice']}." for row in rows if row.get("notice")]
    if any(row["watermark"] != "none" for row in rows) and environment_key().is_public:
        said.append(PUBLIC_KEY)
    return list(dict.fromkeys(said))


class RowOutput(Settings):
    @abstractmethod
    def show(self, rows: Rows, job: Job) -> None: ...


def _resolving(rows: Rows) -> Rows:
    """The rows against human negatives where there are any: they are many, so they resolve low rates."""
    return [row for row in rows if row.get("negatives") == "human"] or [row for row in rows if row.get("negatives")]


def _reordered_control(row: Values) -> bool:
    """The paper's unmarked figures are of the confidence order alone."""
    return row["watermark"] == "none" and row["decoding"] != "confidence"


class Table1(RowOutput):
    """dgMARK's Table 2 (its project page's Table 1), against unmarked answers. FPR, TNR, TPR and FNR are at z > 4."""

    name: str = "table1"
    printed: str = "dgmark_table2"
    printed_on: str = "LLaDA 1.5"

    def show(self, rows: Rows, job: Job) -> None:
        rates = [f"tpr_at_{name}" for name in ("10pct", "1pct", "0p1pct", "0p01pct")]
        header = ["Sampling", "Order", "Method", "Detector", "n", "PPL", "FPR", "TNR", "TPR", "FNR"]
        header += [*(TITLES[name] for name in rates), f"The paper's PPL / TPR / TPR at 1%, on {self.printed_on}"]
        table = []
        for row in sorted((row for row in rows if row.get("negatives") != "human"), key=sampling):
            cells = [with_interval(row, "ppl")]
            for name in ("fpr", "tpr"):
                cells += [with_interval(row, name), "–" if row.get(name) is None else f"{1 - row[name]:.3f}"]
            paper = published(self.printed, ("sampling", "method")).get((sampling(row), in_the_paper(method(row))), {})
            paper = {} if _reordered_control(row) else paper
            theirs = " / ".join(filter(None, (paper.get(name) for name in ("ppl", "tpr", "tpr_at_1pct"))))
            labels = [sampling(row), row["decoding"], method(row), row.get("detector", ""), counts(row)]
            table.append([*labels, *cells, *(with_interval(row, name) for name in rates), theirs])
        title = "{model} on {data}, {length}".format(**rows[0])
        write_text(job.file(f"tables/{self.name}.md"), markdown(title, notices(rows), header, table))


class Table2(RowOutput):
    """dgMARK's Table 3. Each change is paired with the unmarked run of the same order and sampling."""

    def show(self, rows: Rows, job: Job) -> None:
        header = ["Model", "Task", "Sampling", "Order", "Method", "n", "Accuracy", "Change", "TPR at 1%", "The paper's"]
        table = []
        for row in sorted(rows, key=lambda row: (row["model"], row["task"], sampling(row))):
            name = in_the_paper(method({**row, "strength": None}))
            key = row["model"], row["task"], sampling(row), name
            paper = published("dgmark_table3", ("model", "task", "sampling", "method")).get(key, {})
            theirs = "" if _reordered_control(row) else paper.get("task_accuracy", "")
            cells = (with_interval(row, each) for each in ("task_accuracy", "task_accuracy_change", "tpr_at_1pct"))
            table.append([*key[:3], row["decoding"], method(row), counts(row), *cells, theirs])
        write_text(job.file("tables/table2.md"), markdown("Task accuracy", notices(rows), header, table))


class Modes(RowOutput):
    """What each lossy mode does to quality and detection, under the job's own detector."""

    def show(self, rows: Rows, job: Job) -> None:
        metrics = ("commit_steps", "ppl", "distinct_bigrams", "tpr_at_1pct", "tpr_at_0p01pct")
        first: dict[str, Values] = {}
        for row in rows:
            first.setdefault(row["generation"], row)
        table = [
            [method(row), row["mode"], str(row["n_texts"]), *(with_interval(row, name) for name in metrics)]
            for row in sorted(first.values(), key=method)
        ]
        header = ["Watermark", "Mode", "n", "Steps", *(TITLES[name] for name in metrics[1:])]
        title = "{model} on {data}, {length}".format(**rows[0])
        write_text(job.file("tables/modes.md"), markdown(title, notices(rows), header, table))


class Commits(RowOutput):
    """Detection against the tokens that a step commits, under each mark's first detector."""

    def show(self, rows: Rows, job: Job) -> None:
        first: dict[str, Values] = {}
        for row in _resolving(rows):
            first.setdefault(row["generation"], row)
        show_commits([(method(row), row) for row in first.values()], ("tpr_at_1pct", "auc", "ppl"), job)


class Ranking(RowOutput):
    """One line per method, by the job's own detector, best first under the last attack. Other detectors follow."""

    def show(self, rows: Rows, job: Job) -> None:
        shown = _resolving(rows)
        attacks = list(dict.fromkeys(map(attack, shown)))
        entries: dict[tuple[str, str], dict[str, Values]] = {}
        for row in shown:
            entries.setdefault((method(row) + pool(row, rows), row["detector"]), {})[attack(row)] = row
        tpr = comparable(shown, "tpr_at_1pct")
        fpr = tpr.replace("tpr", "fpr")
        ranked = sorted(entries.items(), key=lambda item: [-(item[1][a][tpr] or 0) for a in attacks[::-1]])
        own_detectors = dict(reversed(entries))  # each method's first
        ranked.sort(key=lambda item: item[0] not in own_detectors.items())
        table, nominal = [], ["tpr_at_1pct"] * (tpr != "tpr_at_1pct")
        for labels, own in ranked:
            first = own[attacks[0]]
            quality = [with_interval(first, name) for name in ("ppl", "distinct_bigrams")]
            table.append([*labels, counts(first), *quality, *(with_interval(own[a], tpr) for a in attacks)])
            for name in (fpr, "meaning_kept", *nominal):  # under each attack in turn
                table[-1].append(" / ".join(with_interval(own[a], name).partition(" ")[0] for a in attacks))
        for row in (row for row in rows if not row.get("negatives")):
            quality = [with_interval(row, name) for name in ("ppl", "distinct_bigrams")]
            name = f"unmarked, {row['decoding']} order{pool(row, rows)}"
            table.append([name, "", counts(row), *quality, *[""] * (len(attacks) + 2 + len(nominal))])
        header = ["Method", "Detector", "n", "Perplexity", "Distinct bigrams"]
        header += [*(f"{TITLES[tpr]}: {a}" for a in attacks), "FPR reached", "Meaning kept"]
        header += ["TPR at 1%, own threshold"] * len(nominal)
        title = "{model} on {data}, {length}".format(**rows[0])
        others = ["Each method is ranked once, by the job's own detector. Its other detectors follow the ranking."]
        above = others * (len(own_detectors) < len(entries)) + notices(rows)
        write_text(job.file("tables/ranking.md"), markdown(title, above, header, table))


class Plot(RowOutput):
    """A metric against each of `x`, with a panel per attack and a line per preset and detector."""

    name: str
    x: tuple[str, ...]
    y: str = "tpr_at_1pct"
    detectors: tuple[str, ...] = ("two_sided", "window")
    """Drawn besides the job's own."""

    def show(self, rows: Rows, job: Job) -> None:
        shown: dict[str, dict[str, list]] = {}
        own = {row["watermark"]: row["detector"] for row in reversed(_resolving(rows))}
        drawn = [row for row in _resolving(rows) if row["detector"] in (own[row["watermark"]], *self.detectors)]
        y = comparable(drawn, self.y)
        for x in self.x:
            for row in drawn:
                if row.get(x) is not None:
                    title = row["attack"] if x == "amount" else f"{TITLES.get(x, x)} (attack: {attack(row)})"
                    line = f"{row['watermark']}{pool(row, rows)}, {row['detector']}"
                    shown.setdefault(title, {}).setdefault(line, []).append((row[x], row))
        job.draw(f"{self.name}.png", partial(lines, shown, metric=y))
