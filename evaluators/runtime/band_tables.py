"""How a job gets the bands watermark's table, and keeps it with its run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracemark.bench.band_learning import BandLearner, trace_prompts
from tracemark.bench.data.base import Example
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.band_table import KEPT_TABLES, BandTable, kept_table
from tracemark.bench.watermarks.bands import CANDIDATES, Bands
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.needs import Need, decoding_need

TRACE_BYTES, FIT_BYTES = 6, 50  # for a candidate: on disk, and in memory during the fit


def learner_for(config: RunConfig, workspace: Workspace, reported: Sequence[Example] = ()) -> BandLearner | None:
    """None if the config's watermark has nothing to learn. It never learns on a `reported` prompt."""
    rule = config.watermark.rule if config.watermark else None
    if not (isinstance(rule, Bands) and rule.learns):
        return None
    pools = config.data.split(config.model.codec, config.length.tokens).pools
    pool = (pools["finetune"] or pools["reference"])[: rule.learning.texts]
    if not pool or not {each.prompt for each in pool}.isdisjoint(each.prompt for each in reported):
        raise TracemarkError(
            f"watermark={config.values['watermark']['name']} learns on prompts that the job does not answer, and "
            f"data={config.data.name} has none set aside. Give the table of a run of experiment=watermark as "
            "watermark.rule.table=RUN/bands/FILE; or in that experiment, raise the first of data.shares"
        )
    examples = trace_prompts(pool, rule.learning.texts, config.decoding)
    return BandLearner(workspace, config.model, examples, config.length, config.decoding, rule)


def tracing_need(config: RunConfig, learner: BandLearner, on: Workspace) -> Need | None:
    need = decoding_need(config, learner.model, learner.examples, None, False, on)
    return need and replace(need, disk=TRACE_BYTES * CANDIDATES * learner.length.tokens)


def fitting_need(learner: BandLearner, on: Workspace) -> Need:
    """It runs no model."""
    candidates = CANDIDATES * learner.length.tokens * len(learner.examples)
    return Need(0, 0, 0, learner.model.codec.size, "float32", 0, host=FIT_BYTES * candidates)


def keep_tables(
    learned: Iterable[BandTable], points: Sequence[RunConfig], file: Callable[[str], Path]
) -> dict[str, Any]:
    """Writes those and any that the points name, so that `detect` needs no store. Returns their provenance."""
    rules = [point.watermark.rule for point in points if point.watermark]
    given = [rule.partition() for rule in rules if isinstance(rule, Bands) and rule.table]
    tables = {table.name: table for table in (*learned, *given)}
    for name, table in tables.items():
        table.save(file(kept_table(name)))
    return {KEPT_TABLES: sorted(tables)} if tables else {}
