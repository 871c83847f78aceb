"""`tracemark store`: list the stored stages, and prune them on request."""

import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.bench.store.inventory import StoredStage, inventory
from tracemark.bench.store.stages import Store
from tracemark.commands.output import Parser, emit

FIELDS = ("kind", "stage", "bytes", "last_used", "about")
DAY = 86400


def _parser() -> Parser:
    parser = Parser(
        prog="tracemark store",
        description="List or prune the stages in TRACEMARK_STORE. "
        "A stage is a costly result that runs reuse, such as decoded texts or a fine-tuned model.",
    )
    parser.add_argument("action", nargs="?", choices=("list", "prune"), default="list")
    parser.add_argument("stages", metavar="STAGE", nargs="*", help="only these stages; the start of a hash is enough")
    parser.add_argument("--kind", help="only stages of this kind, such as train, generate or judge (perplexity)")
    parser.add_argument(
        "--older-than", metavar="DAYS", type=float, help="only stages that have not been used for this many days"
    )
    parser.add_argument(
        "--keep", metavar="DIR", type=Path, action="append", help="keep the stages that the runs in DIR used"
    )
    parser.add_argument("--all", action="store_true", help="prune every stage")
    parser.add_argument(
        "--yes", action="store_true", help="really delete; without it, prune only lists what it would delete"
    )
    return parser


def main(arguments: list[str]) -> None:
    options, root = _parser().parse_intermixed_args(arguments), Store().root
    narrowed = options.stages or options.kind or options.older_than is not None or options.keep
    if options.action == "prune" and not (narrowed or options.all):
        raise TracemarkError("say what to prune: STAGE..., --kind, --older-than, --keep or --all")
    chosen = _choose(inventory(root), options)
    deleting = options.action == "prune" and options.yes
    if deleting:
        chosen = [stage for stage in chosen if stage.delete()]
    emit(map(_line, chosen), ("kind", "stage", "MB", "last used", "about"), _cells)
    total = f"{len(chosen)} stages, {sum(stage.bytes for stage in chosen) / 1e6:,.1f} MB, in {root}"
    if options.action == "list":
        log.info("%s", total)
    else:
        log.info("Deleted %s" if deleting else "Would delete %s. Add --yes to do it", total)


def _choose(stages: list[StoredStage], options: Namespace) -> list[StoredStage]:
    for name in options.stages:
        if (count := sum(stage.name.startswith(name) for stage in stages)) != 1:
            raise TracemarkError(f"{count} stages start with '{name}'. Give a hash from `tracemark store list`")
    kept = set()
    if options.keep:
        from tracemark.evaluators.report.load.runs import find_runs

        runs, problems = find_runs(options.keep)
        if problems or not runs:
            cause = f"{problems[0].job} is {problems[0].status}" if problems else "it holds no finished run"
            raise TracemarkError(f"--keep cannot tell which stages are needed: {cause}")
        kept = {name for run in runs for name in run.results["provenance"]["stages"]}
    return [
        stage
        for stage in stages
        if stage.name.startswith(tuple(options.stages) or "")
        and options.kind in (None, stage.kind)
        and (options.older_than is None or time.time() - stage.used > options.older_than * DAY)
        and stage.name not in kept
    ]


def _line(stage: StoredStage) -> dict[str, Any]:
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(stage.used))
    return dict(zip(FIELDS, (stage.kind, stage.name, stage.bytes, used, stage.about), strict=True))


def _cells(line: Mapping[str, Any]) -> list[Any]:
    return [line["kind"], line["stage"][:12], f"{line['bytes'] / 1e6:,.1f}", line["last_used"], line["about"]]
