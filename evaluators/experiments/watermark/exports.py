"""What a run leaves for programs elsewhere: its prompts, and its texts as the detector got them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracemark.bench.data.base import Split
from tracemark.bench.files import write_jsonl
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval
from tracemark.evaluators.experiments.watermark.detection import PARTS
from tracemark.evaluators.results.rows import attack_id
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job

ATTACKED = "attacked.jsonl"


def save_texts(job: Job, splits: Iterable[Split], evals: Iterable[DecodedEval]) -> None:
    asked = {
        (split.label, part, example.id, example.prompt): None
        for split in splits
        for part in PARTS
        for example in split.take(part)
    }
    names = "data", "split", "id", "prompt"
    write_jsonl(job.file("prompts.jsonl"), (dict(zip(names, line, strict=True)) for line in asked))
    if detected := [each for each in evals if each.config.watermark]:
        write_jsonl(job.file(ATTACKED), _lines(detected))


def _lines(evals: Sequence[DecodedEval]) -> Iterator[dict[str, Any]]:
    """A watermark that ran at several settings is told apart by its `generation`."""
    for watermark, own in grouped(evals, lambda each: each.tested("marked").watermark).items():
        several = len({each.tested("marked").name for each in own}) > 1
        distinct = {(each.tested("marked").name, attack_id(each.row_key().conditions)): each for each in own}
        for (generation, _), each in distinct.items():
            yield from each.attacked_lines(f"{watermark} {generation}" if several else watermark)
