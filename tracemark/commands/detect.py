"""`tracemark detect`: test texts for a watermark. It loads the model's tokenizer, never its weights."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from tracemark.api.arguments import TextReader
from tracemark.bench.data.formats.sources import FORMATS
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log, notice
from tracemark.bench.watermarks.keys import required_key
from tracemark.commands.output import Parser, emit, rate
from tracemark.evaluators.config.compose import added_keys, keys_of
from tracemark.evaluators.config.overrides import screened
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.stored import find_run

DESCRIPTION = """Test texts for a watermark. The key is TRACEMARK_KEY. Name watermark= and model=, or give --run;
a run's own samples.jsonl needs neither."""
OWN_HASHES = """It detects only text that tracemark watermarked. Our keyed hashes are our own, so text from another
implementation, such as transformers' KGW, passes for unwatermarked even under the same key. Score that text with its
own detector, and compare the scores with `tracemark run experiment=corpus`."""
READ = ("model", "watermark", "detector", "key_index", "keys", "experiment", "scale")
IGNORED = (  # they may come with the overrides that made the texts, and cannot change what is detected in them
    *("model.dtype", "watermark.strength", "watermark.lookahead", "watermark.channel", "watermark.order"),
    "watermark.message",
    *("seed", "length", "decoding", "sampling", "mode", "device", "batch_size", "logger"),
)
FLAGS = {"data.column": "--column", "data.encoding": "--encoding", "data.format": "--format", "data.path": "FILE"}


def _parser() -> Parser:
    parser = Parser(prog="tracemark detect", description=DESCRIPTION, epilog=OWN_HASHES)
    parser.add_argument(
        "file", metavar="FILE", help="the texts: JSONL, JSON, CSV, TSV, Parquet, text, a folder, or - for stdin"
    )
    parser.add_argument(
        "overrides", metavar="OVERRIDE", nargs="*", help="settings, such as watermark=kgw model=llada detector=z"
    )
    parser.add_argument(
        "--run", metavar="DIR", type=Path, help="take the settings from the run that watermarked the texts"
    )
    parser.add_argument(
        "--column", help="the field of the text or its token ids, or a dotted path such as resps.0.0 (default: text)"
    )
    parser.add_argument("--encoding", help="the file's encoding, such as cp1252, if it is not UTF-8, UTF-16 or UTF-32")
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="the file's format, if its suffix does not show it; `lines` means one text on each line",
    )
    parser.add_argument(
        "--fpr", type=rate, default=0.001, help="flag texts as watermarked at this false-positive rate (default: 0.001)"
    )
    parser.add_argument(
        "--calibration",
        metavar="FILE",
        help="unwatermarked texts like yours; each p-value is then the text's rank among them",
    )
    parser.add_argument(
        "--calibration-column", metavar="COLUMN", help="the calibration file's field, if it differs from --column"
    )
    parser.add_argument(
        "--calibration-format", choices=FORMATS, help="the calibration file's format, if it differs from --format"
    )
    parser.add_argument(
        "--html",
        metavar="FILE",
        type=Path,
        help="write a page that shows the evidence in each token of the first 500 texts",
    )
    return parser


def _named(keys: list[str]) -> list[str]:
    """Which of the watermark and the model these overrides name. A model's path settles its tokenizer."""
    naming = {"watermark": "watermark", "model": "model", "model.path": "model"}
    return [naming[key] for key in keys if key in naming]


def _check_overrides(keys: list[str]) -> None:
    for key in keys:
        if key == "data" or _is_inside(key, IGNORED):
            notice(f"detect ignores {key}")
        elif not _is_inside(key, READ):
            fix = f"Give it as {FLAGS[key]}" if key in FLAGS else "Leave it out"
            raise TracemarkError(f"detect tests every text as it is, and has no setting {key}. {fix}")


def _is_inside(key: str, groups: tuple[str, ...]) -> bool:
    return any(key == group or key.startswith(f"{group}.") for group in groups)


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    if unknown := [each for each in options.overrides if "=" not in each and not each.startswith("~")]:
        raise TracemarkError(f"{unknown[0]} is not a KEY=VALUE override. To test several files, give their folder")
    if (Path(options.file) / "results.json").is_file():
        raise TracemarkError(f"{options.file} is a run. To test its texts, give its samples.jsonl")
    keys = keys_of(screened(options.overrides))
    named = _named(keys)
    run = find_run(Path(options.file), options.run, named, options.overrides)
    if run:
        config = run.config
        _check_overrides([key for key in keys if key.startswith("model.")])  # the others were checked against it
    else:
        config = RunConfig.typed(["experiment=watermark", *options.overrides])
        if unnamed := [f"{group}=" for group in ("watermark", "model") if group not in named]:
            raise TracemarkError(
                f"detect needs the {' and the '.join(unnamed)} that made the texts, such as watermark=dgmark "
                "model=llada. Or give the folder of their run as --run"
            )
        read = {*added_keys(options.overrides)}
        if any(part == "rule" for part, _ in config.strength_settings):
            read.add("watermark.strength")
        _check_overrides([key for key in keys if key not in read])
        required_key()
    if not (watermark := config.watermark):
        raise TracemarkError(
            "there is nothing to detect with watermark=none. Name a preset, or a run that used a watermark"
        )
    from tracemark.api.detection import Detection, detect_each  # it imports torch, which a refusal does without

    detector = watermark.detector(config.general.detector, config.model.codec)
    log.info("Testing for %s: detector %s, %s's tokenizer", watermark.name, detector.name, config.model.name)
    reader = TextReader(
        options.column, options.encoding, options.format, options.calibration_column, options.calibration_format
    )
    flags = options.fpr, options.calibration, run, reader, options.html
    first = config.general.key_index
    indices = run.key_indices if run else range(first, first + config.general.keys)
    found = detect_each(Path(options.file), watermark, config.model, detector.name, *flags, indices)
    names = [field.name for field in fields(Detection)]
    extras = {"span": detector.finds_span, "message": watermark.message_bits, "key_index": len(indices) > 1}
    names += [name for name, is_given in extras.items() if is_given]
    emit(({name: getattr(each, name) for name in names} for each in found), names, _cells)


def _cells(line: Mapping[str, Any]) -> list[Any]:
    return [f"[{value[0]}, {value[1]})" if name == "span" and value else value for name, value in line.items()]
