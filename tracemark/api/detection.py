"""`detect`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import length_hint
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from tracemark.api.arguments import File, Reading, as_ids, fraction, is_one
from tracemark.api.generation import Answer
from tracemark.api.keyring import Keyring
from tracemark.api.scoring import Scoring, Tested
from tracemark.api.watermarks import KeyedWatermark, keyed, load_watermark
from tracemark.bench.attribution.conformal import calibration_needed
from tracemark.bench.data.reader import Record
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice, own_notices, progress
from tracemark.bench.files import refuse_replacing_data, write_text
from tracemark.bench.models.base import Model
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.evaluators.config.stored import MarkedRun, find_run
from tracemark.evaluators.figures.marked_text import article, fragment, section, strength
from tracemark.evaluators.figures.verdicts import MEANINGS, VerdictPage

NOTEBOOK_TEXTS = 20
Text = str | Answer | Sequence[int]
Texts = Iterable[Text] | os.PathLike[str]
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
    status: str
    """`ok`, or why the text was not scored: `empty`, `too_short`, `unknown_tokens` or `nothing_to_count`.

    The last three fields are then None.
    """
    tokens_scored: int
    score: float | None
    """Higher is more marked."""
    p_value: float | None
    watermarked: bool | None
    """Whether `p_value` is at most the `fpr` that was asked for."""

    def __post_init__(self) -> None:
        self.key_index: int | None = None
        """Where several keys could have marked it, the one that gave this result."""
        self._article: Callable[[], str] = str  # drawn only if it is looked at

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_article": partial(str, self._article())}  # a copy needs no tokenizer

    def _repr_html_(self) -> str:
        return fragment([section(self._article())])


class Detections(list[Detection]):
    def _repr_html_(self) -> str:
        flagged, shown = sum(bool(each.watermarked) for each in self), self[:NOTEBOOK_TEXTS]
        more = f" The first {len(shown)} are shown." * (len(shown) < len(self))
        sections = (section(each._article()) for each in shown)
        return f"<p>{flagged} of {len(self)} texts are flagged.{more}</p>{fragment(sections)}"


class Flags(TypedDict, total=False):
    detector: str | None
    fpr: float
    calibration: Texts | str | None
    run: File | None
    column: str | None
    encoding: str | None
    format: str | None
    calibration_column: str | None
    calibration_format: str | None
    html: File | None


@overload
def detect(  # type: ignore[overload-overlap]  # a str is an iterable of them too
    texts: Text, mark: Watermark | None = None, model: Model | None = None, **flags: Unpack[Flags]
) -> Detection: ...
@overload
def detect(
    texts: Texts, mark: Watermark | None = None, model: Model | None = None, **flags: Unpack[Flags]
) -> list[Detection]: ...
@own_notices()
def detect(
    texts: Text | Texts,
    mark: Watermark | None = None,
    model: Model | None = None,
    *,
    detector: str | None = None,
    fpr: float = 0.001,
    calibration: Texts | str | None = None,
    run: File | None = None,
    column: str | None = None,
    encoding: str | None = None,
    format: str | None = None,
    calibration_column: str | None = None,
    calibration_format: str | None = None,
    html: File | None = None,
    **unknown: Any,
) -> Detection | list[Detection]:
    """Test a text for a watermark, or each of many. It needs the model's tokenizer, and never its weights.

    It detects only text that tracemark watermarked. Our keyed hashes are our own, so text from another implementation,
    such as transformers' KGW, passes for unwatermarked even under the same key. Score that text with its own
    detector, and compare the scores with `experiment=corpus`.

    Args:
        texts: Strings, answers or lists of token ids, without their prompts; or a `pathlib.Path` to a file or folder.
            Padding and end tokens are not scored.
        mark: From `load_watermark`.
        model: From `load_model`.
        detector: One of the watermark's, such as `z` or `window`. By default its first, or the run's.
        fpr: Flag a text whose p-value is at most this.
        calibration: Unmarked texts like yours, or their file. The p-values become ranks among them.
        run: The folder of the run that marked the texts. It supplies `mark` and `model`, or checks them.
            A run's own samples.jsonl needs none of the three.
        column: A file's field that holds the text or its token ids, or a dotted path to it; by default `text`.
        encoding: A file's, if it is not UTF-8, UTF-16 or UTF-32.
        format: A file's, if its suffix does not say: jsonl, json, csv, tsv, parquet, text, or lines for one a line.
        calibration_column: The calibration file's, if it is not `column`.
        calibration_format: The calibration file's, if it is not `format` and its suffix does not say.
        html: Write a page there, with the first 500 texts in colour.
    """
    if unknown:
        raise TracemarkError(f"detect has no keyword {next(iter(unknown))}. help(tracemark.detect) lists them")
    from_file = isinstance(texts, os.PathLike) or isinstance(calibration, str | os.PathLike)
    if (column or encoding or format) and not from_file:
        raise TracemarkError("column=, encoding= and format= are for a file. Give its name as a pathlib.Path")
    named = [group for group, given in (("watermark", mark), ("model", model)) if given is not None]
    marked = find_run(texts, run, named)
    reading = Reading(column, encoding, format, calibration_column, calibration_format)
    is_single = is_one(texts) or as_ids(texts) is not None
    total = 0 if is_single else length_hint(texts)
    found = Detections()
    with progress("detect", total, unit="texts", shown=total > 0) as bar:
        for each in detect_each(texts, mark, model, detector, fpr, calibration, marked, reading, html):
            found.append(each)
            bar.update()
    return found[0] if is_single else found


def detect_each(
    texts: Any,
    mark: Watermark | None,
    model: Model | None,
    detector: str | None,
    fpr: float,
    calibration: Any,
    run: MarkedRun | None,
    reading: Reading,
    html: File | None,
    indices: Sequence[int] = (),
) -> Iterator[Detection]:
    """`detect`, a text at a time, so that memory does not grow with a file. `indices` name keys in place of a run's."""
    if html:
        inputs = [Path(texts)] if isinstance(texts, os.PathLike) else []
        inputs += [Path(calibration)] if isinstance(calibration, str | os.PathLike) else []
        refuse_replacing_data(Path(html).expanduser(), inputs)
    if run:
        mark, model = mark or run.config.watermark, model or run.config.model
        detector = detector or run.config.general.detector
        if isinstance(mark, Watermark) and not isinstance(mark, KeyedWatermark):
            mark = load_watermark(mark, run.key())
    if not isinstance(model, Model):
        raise TracemarkError(f"detect needs a model from tracemark.load_model, for its tokenizer, not {model!r:.40}")
    mark, codec, fpr = keyed(mark), model.codec, fraction("fpr", fpr)
    key, chosen = mark.key, mark.detector(detector or "default", codec)
    if run:
        run.require(mark, key, codec)
        indices = () if key.index else run.key_indices
    keys = Keyring([key.at(index) for index in indices] or [key])
    if run and len(indices) > 1 and calibration is None:  # calibration texts and the others must be tested alike
        keys = replace(keys, makers=run.makers())

    scoring, null = Scoring(codec, chosen, keys), None
    if (reading.calibration_column or reading.calibration_format) and not isinstance(calibration, str | os.PathLike):
        raise TracemarkError("a calibration column or format is for a calibration file. Give one, or leave them out")
    if calibration is not None:
        null = _null_scores(scoring.test_each(reading.calibration_records(calibration)), fpr)
    elif fpr < (least := chosen.least_p * len(keys.keys)):
        raise TracemarkError(
            f"detector={chosen.name} gives no p-value below {least:g}, so it can flag nothing at an FPR of "
            f"{fpr:g}. Raise --fpr, choose another detector, or give --calibration texts"
        )
    elif not chosen.over_keys:
        notice(f"the p-values of detector={chosen.name} {_promise(chosen)}. --calibration measures them on your texts")
    page = VerdictPage(fpr, _facts(mark.name, chosen, keys, model.name, null) if html else {})
    for tested in scoring.test_each(reading.records(texts)):
        record, status, evidence = tested.record, tested.status, tested.evidence
        if evidence and null is not None:
            at_least = len(null) - np.searchsorted(null, evidence.score)
            evidence = replace(evidence, p_value=float(at_least + 1) / (len(null) + 1))
        found = _detection(record, status, evidence, fpr)
        found.key_index = tested.key_index
        verdict = f"{'watermarked with' if found.watermarked else 'no sign of'} {mark.name} at an FPR of {fpr:g}; "
        heading = f"{record.id}: {verdict + strength(evidence) if evidence else UNSCORED[status]}"
        kind = "unscored" if evidence is None else "flagged" if found.watermarked else "passed"
        found._article = partial(_article, heading, MEANINGS[kind], scoring, replace(record, fields={}), evidence)
        page.counts[kind] += 1
        if html and page.has_room:
            page.show(kind, evidence, found._article(), len(record.token_ids or record.text))
        elif html:
            notice(f"{html} shows only the first {len(page.sections)} texts")
        yield found
    if html:
        write_text(Path(html).expanduser(), page.html())


def _detection(record: Record, status: str, evidence: Evidence | None, fpr: float) -> Detection:
    if evidence is None:
        return Detection(record.id, status, 0, None, None, None)
    score, p_value = float(evidence.score), float(evidence.p_value)
    return Detection(record.id, status, int(evidence.tokens_scored), score, p_value, p_value <= fpr)


def _article(heading: str, meaning: str, scoring: Scoring, record: Record, evidence: Evidence | None) -> str:
    return article(heading, scoring.coloured(record, evidence), meaning=meaning)


def _facts(mark: str, detector: Detector, keys: Keyring, model: str, null: np.ndarray | None) -> dict[str, str]:
    root, indices = keys.keys[0].root, [key.index for key in keys.keys]
    key = f"fingerprint {root.fingerprint}" + f", key_index {', '.join(map(str, indices))}" * any(indices)
    if root.is_public:
        key += ". This is the public benchmark key, which anyone can forge"
    basis = _promise(detector) if null is None else f"ranks among {len(null)} unmarked texts of yours"
    return {"Mark": f"{mark}, with detector {detector.name}", "Key": key, "Tokenizer": model, "p-values": basis}


def _promise(detector: Detector) -> str:
    if detector.over_keys:
        return "hold for one key: on any kind of text, 99 keys in 100 flag at most 2.5 times the stated rate"
    if detector.valid:
        return "hold only on average over keys, so yours may flag far more of some kinds of text"
    return "have no guaranteed false-positive rate, least of all on repetitive text"


def _null_scores(tested: Iterable[Tested], fpr: float) -> np.ndarray:
    """The sorted scores of the user's own unmarked texts. They show what this one key does on such text."""
    scores = np.sort([each.evidence.score for each in tested if each.evidence])
    if len(scores) < (needed := calibration_needed(fpr)):
        raise TracemarkError(
            f"{len(scores)} scored calibration texts cannot resolve an FPR of {fpr:g}. "
            f"Give at least {needed}, or raise the FPR"
        )
    return scores
