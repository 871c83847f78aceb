"""A watermark job's samples.jsonl, whose first lines say what each detector finds, before the attack and after."""

from collections.abc import Sequence
from typing import Any

from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval
from tracemark.evaluators.experiments.watermark.detection import select
from tracemark.evaluators.experiments.watermark.passages import Kind, Passage
from tracemark.evaluators.results.samples import SHOWN, Coloured, answer_detection, colour, detection, sample_lines


class ShownAnswers:
    """The points of a grid share answers, so one line gathers the detections of several."""

    def __init__(self) -> None:
        self._lines: dict[str, list[dict[str, Any]]] = {}
        self._tested: set[tuple[Any, ...]] = set()

    @property
    def lines(self) -> list[dict[str, Any]]:
        return [line for own in self._lines.values() for line in own]

    def add(self, evaluation: DecodedEval, side: Kind, detectors: Sequence[Detector]) -> None:
        """The job's own detector comes first."""
        generation, labels = evaluation.tested(side), evaluation.labels()
        if generation.name not in self._lines:
            self._lines[generation.name] = sample_lines(generation, detectors[0] if detectors else None)
            for line in self._lines[generation.name][:SHOWN]:
                line["detections"] = []
        shown = self._lines[generation.name][:SHOWN]
        for detector in detectors:
            test = generation.name, labels["watermark"], detector.name
            about = {name: labels[name] for name in ("watermark", "strength")}
            if self._is_new(*test):
                for index, line in enumerate(shown):
                    line["detections"].append(answer_detection(generation, index, detector) | about)
            if evaluation.attacks and self._is_new(*test, labels["attack"], labels["amount"]):
                attacked = {each.id: each for each in select(evaluation.scored_answers(detector), "test", side)}
                about |= {name: labels[name] for name in ("attack", "amount")}
                for line in shown:
                    line["detections"].append(_after_attack(evaluation, attacked[line["id"]], detector) | about)

    def _is_new(self, *test: Any) -> bool:
        is_new = test not in self._tested
        self._tested.add(test)
        return is_new


def _after_attack(evaluation: DecodedEval, passage: Passage, detector: Detector) -> dict[str, Any]:
    codec, evidence, ids = evaluation.codec, passage.evidence, passage.token_ids or []
    if ids == codec.encode(passage.text):
        coloured = colour(codec, passage.text, evidence)
    else:  # the attack edited the ids themselves
        coloured = Coloured(codec.pieces(ids), evidence.marks.astype(int).tolist() if evidence else None)
    found = detection(codec, coloured, ids, detector, evidence)
    return found | {"pieces": coloured.pieces, "true_span": passage.true_span}
