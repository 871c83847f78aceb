"""Figures of how something is spread over a study's texts. Each leaves its numbers in a CSV file too."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from tracemark.bench.decoding.generate import Generation
from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.detection import SIDES, DetectionEval
from tracemark.evaluators.experiments.watermark.dgmark.labels import Labels, described, labels_of, shared, varying
from tracemark.evaluators.experiments.watermark.dgmark.windows import parity_of, window_matches
from tracemark.evaluators.figures.distributions import boxes, histograms
from tracemark.evaluators.results.rows import UNMARKED
from tracemark.evaluators.runtime.experiment import Job


class TextOutput(Settings):
    name: str

    def check(self, config: RunConfig) -> None:
        """Refuse a grid point that could not be drawn."""

    @abstractmethod
    def show(self, evals: Sequence[DetectionEval], job: Job) -> None: ...


class MatchRates(TextOutput):
    """Histograms of the share of a window's tokens that match, marked and unmarked, after each point's attack."""

    window: PositiveInt = 32

    def check(self, config: RunConfig) -> None:
        parity_of(config.watermark)
        if config.length.tokens < self.window:
            raise TracemarkError(
                f"answers of {config.length.tokens} tokens hold no window of {self.window}. "
                "Raise length.tokens, or lower experiment.distributions.0.window"
            )

    def show(self, evals: Sequence[DetectionEval], job: Job) -> None:
        evals = sorted(evals, key=lambda each: each.config.attack.kind == "none")  # so that an edit's rates fill a row
        labels = [labels_of(each.answers.labels()) for each in evals]
        names, rates = varying(labels) or ["attack"], np.arange(self.window + 1) / self.window
        panels, table = {}, []
        for own, each in zip(labels, evals, strict=True):
            panels[described(own, names)] = counted = {side: self._count(each, side) for side in SIDES}
            for side, counts in counted.items():
                pairs = zip(rates.tolist(), counts.tolist(), strict=True)
                table += [_known(own) | {"side": side, "match_rate": rate, "windows": count} for rate, count in pairs]
        job.table(self.name, table)
        axis = f"match rate in a window of {self.window}"
        job.draw(f"{self.name}.png", partial(histograms, panels, rates, axis, "windows", shared(labels, names)))

    def _count(self, evaluation: DetectionEval, side: str) -> np.ndarray:
        rule, keys = parity_of(evaluation.config.watermark), evaluation.keys("test")
        texts = evaluation.attacked[side]["test"].ids(evaluation.codec)
        matches = [window_matches(rule, self.window, keys[name], np.array(ids)) for name, ids in texts.items()]
        return np.bincount(np.concatenate(matches), minlength=self.window + 1)


class Boxes(TextOutput):
    """A box for each arm and control, of each answer's perplexity or length. An empty answer has no perplexity."""

    of: Literal["perplexity", "answer_tokens"]

    def check(self, config: RunConfig) -> None:
        if self.of == "perplexity" and config.judge.path is None:
            raise TracemarkError("this study plots perplexity, so judge.path cannot be null")

    def show(self, evals: Sequence[DetectionEval], job: Job) -> None:
        arms: dict[str, tuple[Labels, dict[str | int, float]]] = {}
        for each in evals:
            for side, marked in SIDES.items():
                if (generation := each.tested(side)).name not in arms:
                    own = labels_of(each.answers.labels() | ({} if marked else UNMARKED)) | {"attack": ""}
                    arms[generation.name] = own, self._measure(each, generation)
        labels = [own for own, _ in arms.values()]
        names = list(dict.fromkeys([*varying(labels), "method"]))
        panels: dict[str, dict[str, list[float]]] = {}
        for own, values in sorted(arms.values(), key=lambda arm: (int(arm[0]["block"]), arm[0]["method"] != "none")):
            panel = panels.setdefault(own["sampling"], {})
            panel[described(own, (name for name in names if name != "sampling"))] = list(values.values())
        job.table(
            self.name,
            [_known(own) | {"id": name, self.of: value} for own, each in arms.values() for name, value in each.items()],
        )
        title = shared(labels, [*names, "sampling"])
        job.draw(f"{self.name}.png", partial(boxes, panels, self.of.replace("_", " "), title))

    def _measure(self, evaluation: DetectionEval, generation: Generation) -> dict[str | int, float]:
        names = [example.id for example in generation.examples]
        if self.of == "answer_tokens":
            lengths = (len(generation.codec.answer_ids(ids)) for ids in generation.arrays["token_ids"])
            return dict(zip(names, lengths, strict=True))
        prompts = [example.prompt for example in generation.examples]
        judged = evaluation.config.judge.losses(evaluation.plan.workspace, prompts, generation.texts)
        each = zip(names, judged["loss"], judged["tokens"], strict=True)
        return {name: float(np.exp(loss / tokens)) for name, loss, tokens in each if tokens}


def _known(labels: Labels) -> dict[str, object]:
    return {name: value for name, value in labels.items() if value}
