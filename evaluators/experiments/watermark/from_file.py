"""Detection on one method's lines of a file: texts or scores that were made elsewhere."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tracemark.bench.data.base import SplitPart
from tracemark.bench.data.builtin import BuiltinPrompts
from tracemark.bench.data.labelled import LabelledText
from tracemark.bench.data.numeric_fields import NO_NUMBER
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest, text_digest
from tracemark.bench.watermarks.detectors import MIN_TOKENS
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.evaluators.config.compose import flatten
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.detection import PARTS, DetectionEval, detection_metrics, select
from tracemark.evaluators.experiments.watermark.other_answers import prompt_and_key
from tracemark.evaluators.experiments.watermark.passages import Kind, Passage
from tracemark.evaluators.quality.metric import Metric
from tracemark.evaluators.quality.notices import announced, answer_findings
from tracemark.evaluators.results.rows import Outcome, Row, RowKey, perplexity_model_id, prompts_digest
from tracemark.evaluators.runtime.conditions import scoring, settled
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.intervals import Metrics
from tracemark.evaluators.stats.scores import UnscoredNegatives

NO_PROMPT = "\n"  # a perplexity model without a start token needs something before the text
MOST_MISSING, FEW = 0.05, 3  # a share of the unwatermarked lines, or a count, that may lack a score
FROM_THE_TEST = "its thresholds are read from its test lines, which flatters. Give other lines split=calibration"


class FileEval(DetectionEval):
    """Its own scores count if it has any. Otherwise the job's detector scores its texts."""

    def __init__(
        self, config: RunConfig, plan: Plan, path: str, file_fingerprint: str, lines: list[LabelledText]
    ) -> None:
        super().__init__(config, plan)
        self.path, self.file_fingerprint, self.fingerprint = path, file_fingerprint, fingerprint(lines)
        self.all_lines = lines
        self.origin = "stdin" if path == "-" else Path(path).expanduser().resolve().name
        self.has_texts = has_texts(lines)
        self.has_scores = not all(math.isnan(line.score) for line in lines)
        watermark = None if self.has_scores else config.watermark
        file_stem = self.origin.partition(".")[0] or self.origin
        self.name = lines[0].method or (watermark.name if watermark else file_stem)
        self.earlier_attack = _earlier_attack(lines)
        self.came_attacked = self.earlier_attack != "none"
        self.title = f"{self.name}, {self.earlier_attack}" if self.came_attacked else self.name
        self._refuse_unusable()
        self.detector = watermark.detector(config.general.detector, config.model.codec) if watermark else None
        self.lines = self._long_enough()
        self._refuse_one_class()
        self.unscored_negatives = self._fate_of_unscored()
        self._refuse_many_missing()
        self.negatives["unmarked"] = [part for part in PARTS if self._lines_of(False, part)]
        passages = [self._passage(line) for line in self.lines]
        self.add(self.title, len(passages), Deferred(self.fingerprint, partial(self._as_written, passages)).once(), {})
        if not self.has_texts:
            self.measurer.chosen = {}
        tested = [prompt_and_key(each) for each in passages if (each.kind, each.part) == ("marked", "test")]
        self.repeats_prompts = has_perplexity(lines) and len(set(tested)) < len(tested)
        """Whether it has watermarked test answers, before any attack, that share their prompt and key."""
        if has_perplexity(lines):
            rated = [each for each in passages if each.kind == "marked" or each.part == "test"]
            self.measurer.plan_ratings(plan, self.title, len(rated), Deferred(self.fingerprint, lambda: rated), {})
        self._perplexity = Deferred(self.fingerprint, self._perplexities)
        if self._measures_perplexity:
            plan.perplexity(
                config, self.title, sum(len(own) for own in self._perplexity_sets().values()), self._perplexity
            )

    def donors(self) -> list[str]:
        return [each.prompt for each in BuiltinPrompts(name="builtin", subset="prose").read().examples]

    def outcome(self, fields: Mapping[str, Metric]) -> Outcome:
        """`fields` are the file's numeric ones."""
        values, test = self.labels() | self._quality() | self.meaning_kept(), None
        tested = [line for line in self.lines if line.part == "test"]
        if self.detector or (self.has_scores and not self.attacks):
            scores = self.scores(self.detector)["unmarked"]
            can_calibrate = "calibration" in scores and self.config.general.protocol != "paper"
            values |= detection_metrics(self.detector, scores, "calibration" if can_calibrate else "test_roc")
            test = replace(scores["test"], ids=[line.id for line in tested])
        note = self._provenance_note()
        if values["threshold_source"] == "test_roc":
            note += f"; {FROM_THE_TEST}"
        values |= {"note": note, "notice": announced(self.title, self._findings())}
        samples = [
            {"id": line.id, "watermark": self.name if line.marked else "none", "label": int(line.marked)}
            | {"prompt": line.prompt, "text": line.text, "generation": values["generation"]}
            for line in tested
            if self.has_texts or self._prompts
        ]
        figures = self.measurer.watermarked(self._to_measure(), self.detector, fields)
        return Outcome([figures.added_to(Row(values, test, self.row_key()))], samples)

    def _to_measure(self) -> list[Passage]:
        if self.detector:
            return self.scored_answers(self.detector)
        if self.attacks:  # the file's scores are of other texts
            return [replace(each, score=math.nan) for each in self.tokenised]
        return self.tokenised if self.has_texts and self.measurer.chosen else self.attacked

    def _as_written(self, passages: list[Passage]) -> list[Passage]:
        if not has_perplexity(self.all_lines):
            return passages
        encoded = self.config.model.codec.encode_all([each.text for each in passages])
        return [replace(each, written_ids=tuple(ids)) for each, ids in zip(passages, encoded, strict=True)]

    def _passage(self, line: LabelledText) -> Passage:
        kind: Kind = "marked" if line.marked else "unmarked"
        group = text_digest(line.prompt) if line.prompt else line.id
        passage = Passage(line.id, kind, line.part, line.prompt, line.text, self._key(line), group, score=line.score)
        return replace(passage, bears_key=line.marked, message=self._message(line), fields=line.fields)

    def _message(self, line: LabelledText) -> int | None:
        """What a watermarked line carries, if the file or `watermark.message` says so and our detector reads it."""
        watermark = self.config.watermark
        if not (self.detector and watermark and watermark.message_bits and line.marked):
            return None
        if not self._has_messages:
            return watermark.message
        whole = re.fullmatch(r"([0-9]{1,400})(?:[.,]0*)?", line.message)
        if not whole or int(whole[1]) >> watermark.message_bits:
            raise TracemarkError(
                f"{line.place}: the message {line.message!r:.40} is not a whole number of {watermark.message_bits} "
                "bits. Give each watermarked line the one that it carries"
            )
        if watermark.message not in (None, int(whole[1])):
            raise TracemarkError(f"{line.place}: the line has a message of its own. Leave watermark.message= out")
        return int(whole[1])

    @cached_property
    def _has_messages(self) -> bool:
        return any(line.marked and line.message not in NO_NUMBER for line in self.all_lines)

    def _key(self, line: LabelledText) -> Key | None:
        if line.key_index is not None:
            return environment_key().at(line.key_index)
        return self.config.key if self.detector else None

    def _refuse_unusable(self) -> None:
        config, start = self.config, f"{self.all_lines[0].place}: {self.title}"
        if not self.has_texts and not self.has_scores:
            raise TracemarkError(f"{start} has neither a text nor a score on any line")
        if not self.has_texts and (self.attacks or config.general.min_tokens):
            raise TracemarkError(f"{start} has only scores, and attack= and min_tokens= need its texts")
        if self.attacks and self.came_attacked:
            raise TracemarkError(f"{start} is attacked already. Attack the original texts with attack=chain")
        if not (self.has_scores or config.watermark or self.attacks):
            raise TracemarkError(
                f"{start} has no scores. Give each line a 'score', or name its watermark with watermark="
            )
        for name in ("prompt", "key_index"):
            lacking = [line for line in self.all_lines if getattr(line, name) in (None, "")]
            if 0 < len(lacking) < len(self.all_lines):
                raise TracemarkError(f"{lacking[0].place}: '{name}' is missing, though others of {self.title} have one")
        if config.general.key_index and self.all_lines[0].key_index is not None:
            raise TracemarkError(f"{start} names its own keys. Leave key_index= out")

    def _long_enough(self) -> list[LabelledText]:
        fewest = self.config.general.min_tokens
        if not fewest:
            return self.all_lines
        return [line for line in self.all_lines if len(self.config.model.codec.encode(line.text)) >= fewest]

    def _refuse_one_class(self) -> None:
        for side, watermarked in (("watermarked", True), ("unwatermarked", False)):
            if not self._lines_of(watermarked):
                fewest = self.config.general.min_tokens
                dropped = f" that reaches min_tokens={fewest}" if len(self.lines) < len(self.all_lines) else ""
                raise TracemarkError(
                    f"{self.all_lines[0].place}: {self.title}, which starts here, has no {side} test line{dropped}. "
                    "It needs both labels, 1 and 0"
                )
            if self.has_scores and all(math.isnan(line.score) for line in self._lines_of(watermarked)):
                raise TracemarkError(
                    f"{self._lines_of(watermarked)[0].place}: no {side} test line of {self.title} has a score. "
                    "Score the lines of both labels"
                )

    def _refuse_many_missing(self) -> None:
        """The figures would then say more about the gaps than about the method."""
        if self.unscored_negatives == "left_out":
            return
        for part in PARTS:
            negatives = self._lines_of(False, part)
            missing = [line for line in negatives if math.isnan(line.score)]
            if len(missing) > max(MOST_MISSING * len(negatives), FEW):
                raise TracemarkError(
                    f"{missing[0].place}: {len(missing)} of the {len(negatives)} unwatermarked {part} lines of "
                    f"{self.title} have no score, and at most {MOST_MISSING:.0%} may. Score them, or if they are too "
                    "short to score, give every line its text and set min_tokens="
                )

    def _fate_of_unscored(self) -> UnscoredNegatives:
        """A score that is missing from the file could be the highest, unless its text is too short to test."""
        missing = [line for line in self.lines if not line.marked and math.isnan(line.score)]
        if not self.has_scores or not missing:
            return "left_out"
        if not self.has_texts:
            return "flagged"
        lengths = map(len, self.config.model.codec.encode_all([line.text for line in missing]))
        return "left_out" if max(lengths) < MIN_TOKENS else "flagged"

    def _lines_of(self, watermarked: bool, part: SplitPart = "test") -> list[LabelledText]:
        return [line for line in self.lines if (line.marked, line.part) == (watermarked, part)]

    @cached_property
    def _prompts(self) -> str | None:
        """Those that its watermarked test lines answer, before any is dropped."""
        asked = [line.prompt for line in self.all_lines if line.marked and line.part == "test"]
        return prompts_digest(map(text_digest, asked)) if all(asked) else None

    def labels(self) -> dict[str, Any]:
        own = self.config.attack
        return {
            "experiment": "watermark",
            "source": self.origin,
            "watermark": self.name,
            "detector": self.detector.name if self.detector else None,
            "attack": own.label if self.attacks else self.earlier_attack,
            "amount": own.amount,
            "negatives": "unmarked",
            "threshold_source": None,
            "prompts": self._prompts,
            "judge": perplexity_model_id(flatten(scoring(self.config, self.plan.workspace)))
            if self._measures_perplexity
            else None,
            "seed": self.config.general.seed,
            "generation": digest([self.name, self.fingerprint, len(self.lines)])[:16],
        }

    def _provenance_note(self) -> str:
        watermark = self.config.watermark
        if self.detector and watermark:
            return f"texts made elsewhere ({self.path}), and scored here by {watermark.name}'s detector"
        if self.attacks:
            return f"texts made elsewhere ({self.path}), and attacked here. Score attacked.jsonl, and bring it back"
        return f"scores made elsewhere ({self.path})"

    def _findings(self) -> list[str]:
        if self.has_scores:
            what, lacking = "score", [line for line in self.lines if math.isnan(line.score)]
        else:
            what, lacking = "text", [line for line in self.lines if not line.text.strip()]
        found = [f"{len(lacking)} lines have no {what}, first {e.place}" for e in lacking[:1]]
        tested = {text_digest(line.prompt) for line in self.lines if line.part == "test" and line.prompt}
        both = [line for line in self.lines if line.part != "test" and text_digest(line.prompt) in tested]
        found += [f"{len(both)} calibration lines answer test prompts, first {each.place}" for each in both[:1]]
        watermark = self.config.watermark
        if self.detector and watermark and watermark.message_bits and self._message(self._lines_of(True)[0]) is None:
            found.append("no line has a 'message', so there is no bit accuracy")
        if self.has_texts:
            codec = self.config.model.codec
            found += answer_findings(codec, codec.encode_all([line.text for line in self._lines_of(True)]))
        return found

    @cached_property
    def _measures_perplexity(self) -> bool:
        return has_perplexity(self.all_lines) and bool(self.config.judge.path)

    def _perplexity_sets(self) -> dict[str, list[Passage]]:
        sets = {"ppl": select(self.given, "test", "marked"), "unmarked_ppl": select(self.given, "test", "unmarked")}
        sets["val/ppl"] = select(self.given, "calibration", "marked")
        return {name: [each for each in passages if each.text] for name, passages in sets.items()}

    def _perplexities(self) -> Metrics:
        sets = {
            name: [replace(each, prompt=each.prompt or NO_PROMPT) for each in own if self._measures_perplexity]
            for name, own in self._perplexity_sets().items()
        }
        return self.measurer.perplexities(sets)

    def _quality(self) -> Metrics:
        watermarked = select(self.given, "test", "marked")
        dropped = sum(line.marked and line.part == "test" for line in self.all_lines) - len(watermarked)
        return {"n_texts": len(watermarked), "n_dropped": dropped, **self._perplexity.get()}

    def row_key(self) -> RowKey:
        """Only its prompts and its attack are conditions: how its texts were made is not known."""
        config, first = self.config, self.all_lines[0]
        how: dict[str, Any] = config.attack.identity()
        if self.came_attacked:
            is_ours = first.attack_id and self.earlier_attack == first.attack
            how = {"brought": first.attack_id if is_ours else self.earlier_attack}
        elif "paste" in config.attack.label:
            how["donors"] = "builtin"
        same = {"prompts": self._prompts} if self._prompts else {"data.fingerprint": self.file_fingerprint}
        method: dict[str, Any] = {"source": self.origin, "fingerprint": self.file_fingerprint}
        method |= {"min_tokens": config.general.min_tokens, "protocol": config.general.protocol}
        seeds: dict[str, Any] = {"seed": config.general.seed}
        if self.detector and config.watermark:
            method |= {"rule": config.watermark.rule.identity(), "key_fingerprint": config.key.fingerprint}
            method["tokenizer_fingerprint"] = config.model.codec.fingerprint
            index = config.key.index if first.key_index is None else first.key_index
            seeds |= {"key": environment_key().fingerprint, "key_index": index}
        elif first.key_index is not None:
            seeds |= {"key": f"of {self.origin}", "key_index": first.key_index}
        return RowKey(settled(config, flatten(same | {"attack": how})), flatten(method), seeds)


def has_texts(lines: Sequence[LabelledText]) -> bool:
    return any(line.text.strip() for line in lines)


def has_perplexity(lines: Sequence[LabelledText]) -> bool:
    """Perplexity is of texts before any attack, so a method that came attacked has none."""
    return has_texts(lines) and _earlier_attack(lines) == "none"


def _earlier_attack(lines: Sequence[LabelledText]) -> str:
    """What was done to the texts before they came, or `none`."""
    if not any(line.rewritten for line in lines):
        return lines[0].attack
    return "rewritten" if lines[0].attack == "none" else f"{lines[0].attack}, then rewritten"


def fingerprint(lines: Sequence[LabelledText]) -> str:
    """Of their content, in whatever order and format they came."""
    spelt = (repr(replace(line, place="", id=str(line.id))).partition("(")[2] for line in lines)
    return digest(sorted(f"Line({each}" for each in spelt))  # as stored runs spelt a line, whatever its class is called
