"""What a run leaves for programs elsewhere: its prompts, and its texts as the detector got them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracemark.bench.data.base import Split
from tracemark.bench.files import write_jsonl
from tracemark.bench.hashing import text_digest
from tracemark.evaluators.experiments.watermark.detection import PARTS, SIDES, DetectionEval
from tracemark.evaluators.experiments.watermark.tables import attack
from tracemark.evaluators.results.rows import attack_id
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job

ATTACKED = "attacked.jsonl"


def save_texts(job: Job, splits: Iterable[Split], evals: Iterable[DetectionEval]) -> None:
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


def attacked_line(text: str, **fields: Any) -> dict[str, Any]:
    """In the form that `experiment=corpus` and `attack=file` read."""
    return fields | {"digest": text_digest(text), "text": text}


def _lines(evals: Sequence[DetectionEval]) -> Iterator[dict[str, Any]]:
    """A mark with several arms is told apart by its `generation`."""
    for mark, own in grouped(evals, lambda each: each.tested("marked").watermark).items():
        several = len({each.tested("marked").name for each in own}) > 1
        arms = {(e.tested("marked").name, attack_id(e.answers.row_key().conditions)): e for e in own}
        for (generation, how), each in arms.items():
            shared = {"method": f"{mark} {generation}" if several else mark, "attack": attack(each.answers.labels())}
            for side, marked in SIDES.items():
                for part, passages in each.attacked[side].items():
                    keys, prompts = each.keys(part), {example.id: example.prompt for example in each.split.take(part)}
                    for name, text in passages.texts.items():
                        about = {"id": name, "label": int(marked), "split": part, "key_index": keys[name].index}
                        yield attacked_line(text, **about, **shared, attack_id=how, prompt=prompts[name])
