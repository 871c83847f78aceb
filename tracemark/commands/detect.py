"""`tracemark detect`: test texts for a watermark. It loads the tokenizer, never weights."""

from dataclasses import fields
from pathlib import Path

from bench.data.formats.sources import FORMATS
from bench.errors import TracemarkError
from bench.progress import log
from bench.watermarks.keys import required_key
from evaluators.config.compose import keys_of
from evaluators.config.run_config import RunConfig
from evaluators.config.stored import MarkedRun
from tracemark.api.arguments import Reading, notice_ignored
from tracemark.commands.output import Parser, emit, rate

READ = (
    "model",
    "watermark",
    "detector",
    "key_index",
    "keys",
    "experiment",
    "scale",
)  # the last two may choose the others
OF_DECODING = ("model.dtype", "watermark.strength", "watermark.lookahead", "watermark.channel", "watermark.order")


def _parser() -> Parser:
    parser = Parser(prog="tracemark detect", description="Test texts for a watermark. The key is TRACEMARK_KEY.")
    parser.add_argument("file", metavar="FILE", help="JSONL, JSON, CSV, TSV, Parquet, text, a folder, or - for stdin")
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as model=modernbert detector=z")
    parser.add_argument("--run", metavar="DIR", type=Path, help="take the settings from the run that marked the texts")
    parser.add_argument("--column", default="text", help="the field that holds the text (default: text)")
    parser.add_argument("--encoding", help="for files that are not UTF-8, UTF-16 or UTF-32, such as cp1252")
    parser.add_argument("--format", choices=FORMATS, help="if the suffix does not say; lines is one text a line")
    parser.add_argument("--fpr", type=rate, default=0.001, help="flag at this false-positive rate (default: 0.001)")
    parser.add_argument(
        "--calibration", metavar="FILE", help="unmarked texts like yours; p-values become ranks among them"
    )
    parser.add_argument("--html", metavar="FILE", type=Path, help="colour the tokens of the first 500 texts")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    if stray := [each for each in options.overrides if "=" not in each and not each.startswith("~")]:
        raise TracemarkError(f"{stray[0]} is not a KEY=VALUE override. To test several files, give their folder")
    from tracemark.api.detection import Detection, detect_each  # it imports torch, which --help does without

    run = MarkedRun.read(options.run, options.overrides) if options.run else None
    config = run.config if run else RunConfig.typed(["experiment=watermark", *options.overrides])
    if not (mark := config.watermark):
        raise TracemarkError("there is nothing to detect with watermark=none. Name a preset, or a marked run")
    if not run:
        required_key()
    keys = keys_of(options.overrides)
    if run:  # the others were checked against it
        keys = [key for key in keys if key.startswith("model.")]
    notice_ignored("detect", keys, READ, OF_DECODING)
    detector = mark.detector(config.general.detector, config.model.codec).name
    log.info("Testing for %s: detector %s, %s's tokenizer", mark.name, detector, config.model.name)
    flags = (
        options.fpr,
        options.calibration,
        run,
        Reading(options.column, options.encoding, options.format),
        options.html,
    )
    first = config.general.key_index
    indices = run.key_indices if run else range(first, first + config.general.keys)
    found = detect_each(Path(options.file), mark, config.model, detector, *flags, indices)
    names = [field.name for field in fields(Detection)] + ["key_index"] * (len(indices) > 1)
    emit(({name: getattr(each, name) for name in names} for each in found), names, lambda line: list(line.values()))
