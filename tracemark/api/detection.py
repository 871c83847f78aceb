"""`detect`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from operator import length_hint
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from tracemark.api.arguments import File, TextReader, as_ids, fraction, is_one_text, refuse_replacing_data
from tracemark.api.generation import Answer
from tracemark.api.watermarks import KeyedWatermark, keyed, load_watermark
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import own_notices, progress
from tracemark.bench.models.base import Model
from tracemark.bench.watermarks.base import Watermark
from tracemark.evaluators.config.stored import WatermarkedRun, find_run
from tracemark.evaluators.identify.watermark import Detection, Detections, WatermarkTest

Text = str | Answer | Sequence[int]
Texts = Iterable[Text] | os.PathLike[str]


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
            `scan` looks for a watermarked part of a longer text, and gives its `span`.
        fpr: Flag a text whose p-value is at most this.
        calibration: Unwatermarked texts like yours, or their file. The p-values become ranks among them.
        run: The folder of the run that watermarked the texts. It supplies `mark` and `model`, or checks them.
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
    their_run = find_run(texts, run, named)
    reader = TextReader(column, encoding, format, calibration_column, calibration_format)
    is_single = is_one_text(texts) or as_ids(texts) is not None
    total = 0 if is_single else length_hint(texts)
    found = Detections()
    with progress("detect", total, unit="texts", shown=total > 0) as bar:
        for each in detect_each(texts, mark, model, detector, fpr, calibration, their_run, reader, html):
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
    run: WatermarkedRun | None,
    reader: TextReader,
    html: File | None,
    indices: Sequence[int] = (),
) -> Iterator[Detection]:
    """`detect`, a text at a time. `indices` name the keys to try where there is no run."""
    if html:
        inputs = [Path(texts)] if isinstance(texts, os.PathLike) else []
        if isinstance(calibration, str | os.PathLike):
            inputs.append(Path(calibration))
        refuse_replacing_data(Path(html).expanduser(), inputs)
    if run:
        mark, model = mark or run.config.watermark, model or run.config.model
        detector = detector or run.config.general.detector
        if isinstance(mark, Watermark) and not isinstance(mark, KeyedWatermark):
            mark = load_watermark(mark, run.key())
    if not isinstance(model, Model):
        raise TracemarkError(f"detect needs a model from tracemark.load_model, for its tokenizer, not {model!r:.40}")
    mark = keyed(mark)
    test = WatermarkTest(mark, mark.key, model, detector or "default", fraction("fpr", fpr), run, indices)
    return test.detections(reader.records(texts), reader.calibration_records(calibration), Path(html) if html else None)
