"""`experiment=watermark_forgery`: how well a rule can be learnt from marked texts, without the key."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bench.data.base import Part
from bench.decoding.generate import Generation
from bench.errors import TracemarkError
from bench.watermarks.base import Rule
from bench.watermarks.detectors import Cells, first_uses
from bench.watermarks.keys import environment_key
from bench.workspace import Workspace
from evaluators.bootstrap import estimate
from evaluators.figures.curves import lines
from evaluators.grid import Study
from evaluators.job import Job
from evaluators.metrics import Scores, auc_draws
from evaluators.plan import Planned
from evaluators.results import Outcome, Row
from evaluators.setup import Setup
from evaluators.trial import Trial

PARTS: tuple[Part, ...] = ("reference", "test")


def recovery(marked: Sequence[np.ndarray], plain: Sequence[np.ndarray], fresh: Sequence[Cells]) -> np.ndarray:
    """The AUC, and its resamples, of guessing which cells of fresh texts are green.

    The forger knows the rule's shape, and sees the cells of marked and of unmarked texts but no
    colour. The guess is how many more marked texts than unmarked ones use a cell. A better forger
    may exist, so this is a floor.
    """
    more, fewer = (Counter(cell for text in texts for cell in np.unique(text).tolist()) for texts in (marked, plain))
    tokens = [
        (number, green, (more[cell] - fewer[cell]) / np.sqrt(more[cell] + fewer[cell] + 1))
        for number, text in enumerate(fresh)
        for cell, green in zip(*(each[first_uses(text.cell)].tolist() for each in text), strict=True)
    ]
    ids, labels, guesses = zip(*tokens, strict=True)
    return auc_draws(Scores(ids, np.array(labels), np.array(guesses)))


def _cells(rule: Rule, generation: Generation) -> list[Cells]:
    texts = (generation.codec.encode(text) for text in generation.texts)
    return [rule.cells(environment_key(), np.array(ids)) for ids in texts if len(ids) > 2]


class Forgery(Study):
    """The forger's texts answer the reference prompts. The rule is then guessed on unmarked test answers."""

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        for arm in self.arms(setup):
            seen, fresh = (Trial(arm, workspace, [part]).stages() for part in PARTS)
            yield from (stage for stage in seen if stage.kind == "generate")
            yield from [stage for stage in fresh if stage.kind == "generate"][-1:]  # the unmarked texts alone

    def run(self, setup: Setup, job: Job) -> Outcome:
        outcome, series = Outcome(provenance=setup.marking()), dict[str, list]()
        for arm in self.arms(setup):
            if not arm.watermark or arm.data.reference_limit == 0:
                raise TracemarkError("forgery needs a watermark, and reference prompts for the forger's texts")
            rule, seen = arm.watermark.rule, Trial(arm, job.workspace, ["reference"])
            marked, plain = (
                [text.cell for text in _cells(rule, each["reference"])] for each in (seen.marked, seen.control)
            )
            fresh = _cells(rule, Trial(arm, job.workspace, ["test"]).control["test"])
            if not (most := min(len(marked), len(plain))) or not fresh:
                raise TracemarkError("the answers are too short to learn a rule from. Set decoding.eos=ban")
            for count in sorted({most, *(2**power for power in range(most.bit_length()))}, reverse=True):
                counts = {"experiment": "forgery", "n_seen": count, "n_texts": len(fresh)}
                found = estimate("recovery", recovery(marked[:count], plain[:count], fresh))
                outcome.rows.append(Row(seen.labels() | counts | found, arm=seen.arm()))
                series.setdefault(arm.watermark.name, []).append((count, outcome.rows[-1].values))
            outcome.provenance["data"] = {seen.split.label: seen.split.provenance()}
        job.draw("forgery.png", partial(lines, {"marked texts seen": series}, metric="recovery", doubling=True))
        return outcome
