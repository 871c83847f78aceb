"""Keeps apart the metrics that share a name, but not their code, their settings or their direction."""

from collections.abc import Mapping, Sequence
from typing import Any

from tracemark.bench.execution.progress import log
from tracemark.bench.hashing import digest
from tracemark.evaluators.results.catalogue import TITLES, VERSION_SIGN, WHEN_THEY_APPLY, Catalogue, Declared, fields_of
from tracemark.evaluators.results.tables import grouped

About = Mapping[str, Any]
Spellings = dict[str, str]
"""By a metric's name in its run's files, its name among all the runs."""


def merged(by_run: Mapping[str, Declared]) -> tuple[Catalogue, dict[str, Spellings]]:
    """The runs' metrics as one catalogue. Where a name has several versions, each is called NAME@VERSION."""
    declared = dict[str, About]()
    spellings: dict[str, Spellings] = {run: {} for run in by_run}
    uses = [(name, run, about) for run, own in by_run.items() for name, about in own.items()]
    for name, own in grouped(uses, lambda use: use[0]).items():
        versions = _versions([(run, about) for _, run, about in own])
        for version, (about, runs) in versions.items():
            is_plain = len(versions) == 1 or _is_ours(name, about)
            spelt = name if is_plain else f"{name}{VERSION_SIGN}{version}"
            declared[spelt] = about if is_plain else {**about, "title": f"{about['title']}, version {version}"}
            for run in runs:
                spellings[run][name] = spelt
        if len(versions) > 1:
            examples = "; ".join(f"{spellings[runs[0]][name]}, as in {runs[0]}" for _, runs in versions.values())
            log.warning("The metric %s has %d versions, which are kept apart: %s", name, len(versions), examples)
    return Catalogue(declared), spellings


def respelt(rows: Sequence[dict[str, Any]], spellings: Spellings) -> list[dict[str, Any]]:
    new = dict[str, str]()
    for name, spelt in spellings.items():
        new |= zip(fields_of(name), fields_of(spelt), strict=True)
    return [{new.get(name, name): value for name, value in row.items()} for row in rows]


def _is_ours(name: str, about: About) -> bool:
    """In the version that runs had before they declared their metrics. It keeps its name."""
    return name in (*TITLES, *WHEN_THEY_APPLY) and about["version"] == "1"


def _versions(uses: list[tuple[str, About]]) -> dict[str, tuple[About, list[str]]]:
    """Each with its runs. A run that gives no direction takes that of the others, if they agree."""
    found = dict[str, tuple[About, list[str]]]()
    for code, alike in grouped(uses, lambda use: use[1]["version"]).items():
        given = {about["higher_is_better"] for _, about in alike} - {None}
        agreed = given.pop() if len(given) == 1 else None
        for run, about in alike:
            direction = about["higher_is_better"] if agreed is None else agreed
            version = digest([code, direction])[:6]
            found.setdefault(version, ({**about, "higher_is_better": direction}, []))[1].append(run)
    return found
