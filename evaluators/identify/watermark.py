"""A verdict on each of a user's texts: whether it carries a watermark, at a chosen false-positive rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.bench.attribution.conformal import calibration_needed
from tracemark.bench.data.reader import Record
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.files import write_text
from tracemark.bench.models.base import Model
from tracemark.bench.watermarks.bands import Bands
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.spans import Span, character_span
from tracemark.bench.watermarks.text_detector import Keyring, ScoredText, TextDetector
from tracemark.evaluators.config.stored import WatermarkedRun
from tracemark.evaluators.figures.coloured_text import article, findings, fragment, section, strength, tested_for
from tracemark.evaluators.figures.verdicts import CAVEATS, VerdictPage
from tracemark.evaluators.results.samples import Coloured, colour

NOTEBOOK_TEXTS = 20
UNSCORED = {
    "empty": "too short to score",
    "too_short": "too short to score",
    "unknown_tokens": "not scored, since the tokenizer does not know its characters",
    "nothing_to_count": "not scored, since the detector finds nothing to count in it",
}


@dataclass
class Detection:
    """One text's result, with the fields that `tracemark detect` prints. A notebook shows its tokens in colour."""

    id: str | int
    """The text's own id, or else its place among the texts."""
    status: str
    """`ok`, or why the text was not scored: `empty`, `too_short`, `unknown_tokens` or `nothing_to_count`.

    The last three fields are then None.
    """
    tokens_scored: int
    """How many of its tokens the detector counted."""
    score: float | None
    """Higher is more evidence of the watermark."""
    p_value: float | None
    """The chance that an unwatermarked text scores at least as high."""
    watermarked: bool | None
    """Whether `p_value` is at most the `fpr` that was asked for."""

    def __post_init__(self) -> None:
        self.key_index: int | None = None
        """Where several keys could have watermarked it, the one that gave this result."""
        self.span: tuple[int, int] | None = None
        """Under `detector="scan"`, the watermarked part of a flagged text: `text[start:end]`, or `ids[start:end]`."""
        self.message: int | None = None
        """What a multi-bit watermark carries in a flagged text. In any other it would be noise."""
        self._article: Callable[[], str] = str  # drawn only if it is looked at

    def __repr__(self) -> str:
        names = [field.name for field in fields(self)]
        names += [name for name in ("span", "message") if getattr(self, name) is not None]
        return f"Detection({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_article": partial(str, self._article())}  # a copy needs no tokenizer

    def _repr_html_(self) -> str:
        return fragment([section(self._article())])


class Detections(list[Detection]):
    def _repr_html_(self) -> str:
        flagged, shown = sum(bool(each.watermarked) for each in self), self[:NOTEBOOK_TEXTS]
        more = f" The first {len(shown)} are shown." if len(shown) < len(self) else ""
        sections = (section(each._article()) for each in shown)
        return f"<p>{flagged} of {len(self)} texts are flagged.{more}</p>{fragment(sections)}"


@dataclass(frozen=True)
class WatermarkTest:
    """A test for one watermark, in texts that one model may have written."""

    watermark: Watermark
    key: Key
    model: Model
    detector: str
    fpr: float
    run: WatermarkedRun | None
    """The run that made the texts. The other settings must agree with it."""
    key_indices: Sequence[int]
    """The keys to try, where there is no run to say."""

    def detections(
        self, records: Iterable[Record], calibration: Iterable[Record] | None, html: Path | None
    ) -> Iterator[Detection]:
        """A text at a time, so that memory does not grow with a file. The page is written after the last."""
        scorer, null = self._scorer(calibrated=calibration is not None), None
        if calibration is None:
            _check_nominal_p_values(scorer, self.fpr)
        else:
            null = _null_scores(scorer.test_each(calibration), self.fpr)
        page = VerdictPage(self.fpr, self._facts(scorer, null) if html else {})
        for scored in scorer.test_each(records):
            record, evidence = scored.record, scored.evidence
            if evidence and null is not None:
                at_least = len(null) - np.searchsorted(null, evidence.score)
                evidence = replace(evidence, p_value=float(at_least + 1) / (len(null) + 1))
            if evidence and not evidence.p_value <= self.fpr:  # without a watermark, both are noise
                evidence = replace(evidence, span=None, message=None)
            found = _detection(scored, evidence, self.fpr)
            if evidence and evidence.span:
                found.span = scorer.locate(record, evidence.span)
            verdict, sentence = self._verdict(found, evidence)
            unit = "characters" if record.token_ids is None else "token ids"
            heading = f"{record.id}: {sentence}{findings(found.span, found.message, unit)}"
            found._article = partial(_article, heading, CAVEATS[verdict], scorer, replace(record, fields={}), evidence)
            page.counts[verdict] += 1
            if html and page.has_room:
                page.show(verdict, evidence, found._article(), len(record.token_ids or record.text))
            elif html:
                notice(f"{html} shows only the first {len(page.sections)} texts")
            yield found
        if html:
            write_text(html.expanduser(), page.html())

    def _scorer(self, calibrated: bool) -> TextDetector:
        run, codec, indices = self.run, self.model.codec, self.key_indices
        detector = self.watermark.detector(self.detector, codec)
        if run:
            run.require(self.watermark, self.key, codec)
            indices = () if self.key.index else run.key_indices
        if isinstance(rule := self.watermark.rule, Bands):
            table = rule.partition(codec)
            if not run:
                notice(
                    f"testing with band table {table.name}: a text that was watermarked with another passes for "
                    "unwatermarked. Give its run to have the table checked"
                )
        keys = Keyring([self.key.at(index) for index in indices] or [self.key])
        if run and len(indices) > 1 and not calibrated:  # calibration texts and the others must be tested alike
            keys = replace(keys, makers=run.makers())
        return TextDetector(codec, detector, keys)

    def _verdict(self, found: Detection, evidence: Evidence | None) -> tuple[str, str]:
        """As a key of `CAVEATS`, and in words."""
        if evidence is None:
            return "unscored", UNSCORED[found.status]
        name, rest = self.watermark.name, f"at an FPR of {self.fpr:g}; {strength(evidence)}"
        if found.watermarked:
            return "flagged", f"watermarked with {name} {rest}"
        return "passed", f"{name} is not detected {rest}"

    def _facts(self, scorer: TextDetector, null: np.ndarray | None) -> dict[str, str]:
        root, indices = self.key.root, [key.index for key in scorer.keys.keys]
        key = f"fingerprint {root.fingerprint}"
        if any(indices):
            key += f", key_index {', '.join(map(str, indices))}"
        if root.is_public:
            key += ". This is the public benchmark key, with which anyone can forge the watermark"
        basis = (
            _promise(scorer.detector) if null is None else f"are ranks among {len(null)} unwatermarked texts of yours"
        )
        tested = tested_for(self.watermark.name, scorer.detector)
        return tested | {"Key": key, "Tokenizer": self.model.name, "p-values": f"They {basis}."}


def _detection(scored: ScoredText, evidence: Evidence | None, fpr: float) -> Detection:
    found = Detection(scored.record.id, scored.status, 0, None, None, None)
    found.key_index = scored.key_index
    if evidence:
        found.tokens_scored, found.score = int(evidence.tokens_scored), float(evidence.score)
        found.p_value, found.watermarked = float(evidence.p_value), float(evidence.p_value) <= fpr
        found.message = None if evidence.message is None else int(evidence.message)
    return found


def _article(heading: str, caveat: str, scorer: TextDetector, record: Record, evidence: Evidence | None) -> str:
    """What the detector saw of the record, in colour."""
    codec = scorer.codec
    span: Span | None = None
    if record.token_ids is None:
        text = scorer.unpadded_text(record)
        coloured = colour(codec, text, evidence)
        if evidence and evidence.span:
            span = character_span(codec, text, codec.encode(text), evidence.span)
    else:
        votes = evidence.marks.astype(int).tolist() if evidence else None
        coloured = Coloured(codec.pieces(scorer.unpadded_ids(record)), votes)
        if evidence and evidence.span:
            edges = list(accumulate(map(len, coloured.pieces), initial=0))
            span = edges[evidence.span[0]], edges[evidence.span[1]]
    return article(heading, coloured, caveat=caveat, span=span)


def _check_nominal_p_values(scorer: TextDetector, fpr: float) -> None:
    detector = scorer.detector
    least = detector.least_p * len(scorer.keys.keys)
    if fpr < least:
        raise TracemarkError(
            f"detector={detector.name} gives no p-value below {least:g}, so it can flag nothing at an FPR of "
            f"{fpr:g}. Raise --fpr, choose another detector, or give --calibration texts"
        )
    if not detector.over_keys:
        promise = _promise(detector)
        notice(f"the p-values of detector={detector.name} {promise}. --calibration measures them on your texts")


def _promise(detector: Detector) -> str:
    if detector.over_keys:
        return "hold for one key: on any kind of text, 99 keys in 100 flag at most 2.5 times the stated rate"
    if detector.valid:
        return "hold only on average over keys, so yours may flag far more of some kinds of text"
    return "have no guaranteed false-positive rate, least of all on repetitive text"


def _null_scores(tested: Iterable[ScoredText], fpr: float) -> np.ndarray:
    """The sorted scores of the user's own unwatermarked texts. They show what this one key does on such text."""
    scores = np.sort([each.evidence.score for each in tested if each.evidence])
    if len(scores) < (needed := calibration_needed(fpr)):
        raise TracemarkError(
            f"{len(scores)} scored calibration texts cannot resolve an FPR of {fpr:g}. "
            f"Give at least {needed}, or raise the FPR"
        )
    return scores
