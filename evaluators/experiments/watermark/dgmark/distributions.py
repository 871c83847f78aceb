"""Figures of how something is spread over a study's texts. Each leaves its numbers in a CSV file too."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import Generation
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.labels import Labels, described, labels_of, title_of, varying, worth_saying
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval
from tracemark.evaluators.experiments.watermark.detection import SIDES, select
from tracemark.evaluators.experiments.watermark.dgmark.windows import parity_of, window_matches
from tracemark.evaluators.experiments.watermark.passages import Kind
from tracemark.evaluators.figures.distributions import boxes, histograms
from tracemark.evaluators.results.rows import UNWATERMARKED
from tracemark.evaluators.runtime.experiment import Job


class DistributionView(Settings):
    """A figure that needs a study's texts. Its YAML file lists these under `distributions`."""

    name: str
    """The name of its file."""

    def check(self, config: RunConfig) -> None:
        """Refuse a grid point that could not be drawn."""

    @abstractmethod
    def show(self, evals: Sequence[DecodedEval], job: Job) -> None: ...


class MatchRateView(DistributionView):
    """Histograms of the share of a window's tokens that match, with and without the watermark, after each attack."""

    window: PositiveInt = 32
    """The tokens in a window."""

    def check(self, config: RunConfig) -> None:
        parity_of(config.watermark)
        if config.length.tokens < self.window:
            raise TracemarkError(
                f"answers of {config.length.tokens} tokens hold no window of {self.window}. "
                "Raise length.tokens, or lower experiment.distributions.0.window"
            )

    def show(self, evals: Sequence[DecodedEval], job: Job) -> None:
        evals = sorted(evals, key=lambda each: each.config.attack.kind == "none")  # so that an edit's rates fill a row
        labels = [labels_of(each.labels()) for each in evals]
        names, rates = varying(labels) or ["attack"], np.arange(self.window + 1) / self.window
        panels, table = dict[str, dict[str, np.ndarray]](), []
        for own, each in zip(labels, evals, strict=True):
            counted: dict[str, np.ndarray] = {side: self._count(each, side) for side in SIDES}
            panels[described(own, names)] = counted
            for side, counts in counted.items():
                pairs = zip(rates.tolist(), counts.tolist(), strict=True)
                about = worth_saying(own) | {"side": side}
                table += [about | {"match_rate": rate, "windows": count} for rate, count in pairs]
        job.table(self.name, table)
        axis = f"match rate in a window of {self.window}"
        job.draw(f"{self.name}.png", partial(histograms, panels, rates, axis, "windows", title_of(labels, names)))

    def _count(self, evaluation: DecodedEval, side: Kind) -> np.ndarray:
        rule, passages = parity_of(evaluation.config.watermark), select(evaluation.tokenised, "test", side)
        matches = [window_matches(rule, self.window, e.key, np.array(e.token_ids)) for e in passages if e.key]
        return np.bincount(np.concatenate(matches), minlength=self.window + 1)


class BoxPlotView(DistributionView):
    """A box for each method, and for no watermark, of each answer's perplexity or length.

    An empty answer has no perplexity.
    """

    of: Literal["perplexity", "answer_tokens"]
    """What is measured of each answer."""

    def check(self, config: RunConfig) -> None:
        if self.of == "perplexity" and config.judge.path is None:
            raise TracemarkError("this study plots perplexity, so judge.path cannot be null")

    def show(self, evals: Sequence[DecodedEval], job: Job) -> None:
        measured: dict[str, tuple[Labels, dict[str | int, float]]] = {}
        for each in evals:
            for side, watermarked in SIDES.items():
                generation = each.tested(side)
                if generation.name not in measured:
                    own = labels_of(each.labels() | ({} if watermarked else UNWATERMARKED)) | {"attack": ""}
                    measured[generation.name] = own, self._measure(each, generation)
        labels = [own for own, _ in measured.values()]
        names = {*varying(labels), "method"} - {"sampling"}
        panels: dict[str, dict[str, list[float]]] = {}
        by_block = sorted(measured.values(), key=lambda pair: (int(pair[0]["block"]), pair[0]["method"] != "none"))
        for own, values in by_block:
            panel = panels.setdefault(own["sampling"], {})
            panel[described(own, names)] = list(values.values())
        table = []
        for own, values in measured.values():
            table += [worth_saying(own) | {"id": name, self.of: value} for name, value in values.items()]
        job.table(self.name, table)
        title = title_of(labels, [*names, "sampling"])
        job.draw(f"{self.name}.png", partial(boxes, panels, self.of.replace("_", " "), title))

    def _measure(self, evaluation: DecodedEval, generation: Generation) -> dict[str | int, float]:
        names = [example.id for example in generation.examples]
        if self.of == "answer_tokens":
            lengths = (len(generation.codec.answer_ids(ids)) for ids in generation.arrays["token_ids"])
            return dict(zip(names, lengths, strict=True))
        prompts = [example.prompt for example in generation.examples]
        measured = evaluation.config.judge.losses(evaluation.plan.workspace, prompts, generation.texts)
        each = zip(names, measured["loss"], measured["tokens"], strict=True)
        return {name: float(np.exp(loss / tokens)) for name, loss, tokens in each if tokens}
