"""`tracemark detect`: test texts for a watermark. It loads the tokenizer, never weights."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.attribution.conformal import calibration_needed
from bench.data.reader import Record, read_records
from bench.errors import TracemarkError
from bench.files import write_text
from bench.progress import log
from bench.watermarks.keys import environment_key
from evaluators.commands.output import Parser, emit, rate
from evaluators.config import Config, flatten, keys_of
from evaluators.results import read_results
from evaluators.setup import Setup

FIELDS = ("id", "status", "tokens_scored", "score", "p_value", "watermarked")
HTML_TEXTS = 500
BATCH = 32


def _parser() -> Parser:
    parser = Parser(prog="tracemark detect", description="Test texts for a watermark. The key is TRACEMARK_KEY.")
    parser.add_argument("file", metavar="FILE", help="JSONL, JSON, CSV, TSV, Parquet, text, a folder, or - for stdin")
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as model=modernbert detector=z")
    parser.add_argument("--run", metavar="DIR", type=Path, help="take the settings from the run that marked the texts")
    parser.add_argument("--column", default="text", help="the field that holds the text (default: text)")
    parser.add_argument("--encoding", help="for files that are not UTF-8, UTF-16 or UTF-32, such as cp1252")
    parser.add_argument("--fpr", type=rate, default=0.001, help="flag at this false-positive rate (default: 0.001)")
    parser.add_argument(
        "--calibration", metavar="FILE", help="unmarked texts like yours; p-values become ranks among them"
    )
    parser.add_argument("--html", metavar="FILE", type=Path, help=f"colour the tokens of the first {HTML_TEXTS} texts")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    from evaluators.figures.marked_text import article, page  # it imports torch, which --help does without

    if options.run:
        setup = _from_run(options.run, options.overrides)
    else:
        setup = Setup.compose(["experiment=watermark", *options.overrides])
    if not setup.watermark:
        raise TracemarkError("there is nothing to detect with watermark=none. Name a preset, or a marked run")
    detector, codec, key = (
        setup.watermark.detector(setup.general.detector),
        setup.model.codec,
        environment_key(),
    )
    log.info("Testing for %s: detector %s, %s's tokenizer", setup.watermark.name, detector.name, setup.model.name)

    def tested(path: str) -> Iterator[tuple[Record, Any]]:
        records = read_records(path, options.column, options.encoding)
        while batch := list(islice(records, BATCH)):
            for record, ids in zip(batch, codec.encode_all([record.text for record in batch]), strict=True):
                yield record, detector.test(key, ids)

    null = _null_scores(options, tested(options.calibration)) if options.calibration else None
    if not detector.valid and null is None:
        log.warning("detector=%s flags repetitive text more often than --fpr says", detector.name)
    sections: list[str] = []

    def lines() -> Iterator[dict[str, Any]]:
        for record, evidence in tested(options.file):
            if evidence and null is not None:
                at_least = len(null) - np.searchsorted(null, evidence.score)
                evidence = replace(evidence, p_value=float(at_least + 1) / (len(null) + 1))
            if options.html and len(sections) < HTML_TEXTS:
                sections.append(article(str(record.id), "", record.text, codec, evidence))
            if evidence:
                found = (
                    "ok",
                    evidence.tokens_scored,
                    evidence.score,
                    evidence.p_value,
                    evidence.p_value <= options.fpr,
                )
                yield dict(zip(FIELDS, (record.id, *found), strict=True))
            else:
                status = "too_short" if record.text.strip() else "empty"
                yield dict.fromkeys(FIELDS) | {"id": record.id, "status": status, "tokens_scored": 0}

    emit(lines(), FIELDS, lambda line: list(line.values()))
    if options.html:
        write_text(options.html, page(sections))


def _null_scores(options: Namespace, tested: Iterator[tuple[Record, Any]]) -> np.ndarray:
    """The sorted scores of the user's own unmarked texts. They show what this one key does on such text."""
    scores = np.sort([evidence.score for _, evidence in tested if evidence])
    if len(scores) < (needed := calibration_needed(options.fpr)):
        raise TracemarkError(
            f"{options.calibration}: {len(scores)} scored texts cannot resolve --fpr {options.fpr:g}. "
            f"Give at least {needed}, or raise --fpr"
        )
    return scores


def _refuse_unknown_files(values: dict[str, Any], folder: Path) -> None:
    """A run may be a stranger's, so a Python file that it names runs only if the user's own config names it too."""
    for group in ("model", "watermark"):
        named = {value for value in _targets(values[group]) if ":" in value}
        try:
            own: Iterable[str] = (
                _targets(Config.compose([f"{group}={values[group]['name']}"]).values[group]) if named else ()
            )
        except TracemarkError:
            own = ()
        if strange := named - set(own):
            raise TracemarkError(
                f"the run in {folder} uses {strange.pop()}, and no {group}/{values[group]['name']}.yaml of yours does. "
                "Run this from the method's folder, or set TRACEMARK_CONF"
            )


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "_target_" in node:
        yield str(node["_target_"])
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _targets(inner)


def _from_run(folder: Path, overrides: list[str]) -> Setup:
    """The run's settings. An override must agree with them, except for the detector and the tokenizer's place."""
    results = read_results(folder)
    recorded = results["provenance"]
    values = recorded.get("watermark_config", results["config"])
    if "key_fingerprint" not in recorded:
        raise TracemarkError(f"the run in {folder} used no watermark. Give a marked run, or leave out --run")
    if keys := keys_of(overrides):
        inside = {key.partition(".")[0] for key in keys}
        named = ("model", "watermark", "data")
        groups = [f"{name}={values[name]['name']}" for name in named if name in inside - set(keys)]
        asked = Setup.compose(["experiment=watermark", *groups, *overrides]).values
        given, stored = flatten(asked), flatten(values)
        for key in keys:
            if (group := key.partition(".")[0]) in ("detector", "model"):
                values[group] = asked[group]
                continue
            inner = [name for name in given if name.startswith(f"{key}.")] or [key]
            for name in [f"{key}.name"] if f"{key}.name" in inner else inner:
                if (found := stored.get(name)) != given.get(name):
                    raise TracemarkError(f"{name}={given.get(name)} disagrees with the run, which has {found}")
    _refuse_unknown_files(values, folder)
    setup = Setup.resolved(values, overrides)
    now = setup.marking()
    if now["key_fingerprint"] != recorded["key_fingerprint"]:
        raise TracemarkError(f"the run in {folder} was marked with another key. Set TRACEMARK_KEY to that one")
    if now["tokenizer"] != recorded["tokenizer"]:
        raise TracemarkError(f"{setup.model.path}'s tokenizer differs from that of the run in {folder}")
    return setup
