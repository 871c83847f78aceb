"""One outside method's lines, as a row like those of our own marks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.bench.attacks.base import Means, NoAttack
from tracemark.bench.data.base import Part
from tracemark.bench.data.builtin import BuiltinPrompts
from tracemark.bench.data.labelled import Line
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest, text_digest
from tracemark.bench.watermarks.detectors import MIN_TOKENS
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.compose import flatten
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.saved import attacked_line
from tracemark.evaluators.experiments.watermark.tables import attack
from tracemark.evaluators.quality.answers import perplexity_of
from tracemark.evaluators.quality.notices import announced, answer_findings
from tracemark.evaluators.results.rows import Outcome, Row, RowKey, attack_id, judge_id, prompts_digest
from tracemark.evaluators.runtime.conditions import scoring, settled
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.intervals import Metrics, fields, ratio
from tracemark.evaluators.stats.metrics import Source, calibrated, evaluate, validation
from tracemark.evaluators.stats.scores import Scores, UnscoredNegatives

SIDES = {True: "marked", False: "unmarked"}
NO_PROMPT = "\n"  # a judge without a start token needs something before the text
MOST_MISSING, FEW = 0.05, 3  # a share of the unmarked lines, or a count, that may lack a score
FROM_THE_TEST = "its thresholds are read from its test lines, which flatters. Give other lines split=calibration"


class OutsideEval:
    """Its own scores count if it has any. Otherwise the job's detector scores its texts."""

    def __init__(self, config: RunConfig, plan: Plan, path: str, whole: str, given: list[Line]) -> None:
        """`whole` is the fingerprint of the file at `path`."""
        self.whole, self.fingerprint = whole, fingerprint(given)
        self.config, self.workspace, self.path, self.given = config, plan.workspace, path, given
        self.origin = "stdin" if path == "-" else Path(path).expanduser().resolve().name
        self.has_texts = any(line.text.strip() for line in given)
        self.has_scores = not all(math.isnan(line.score) for line in given)
        self.attacks = not isinstance(config.attack, NoAttack)
        mark = None if self.has_scores else config.watermark
        self.name = given[0].method or (mark.name if mark else self.origin.partition(".")[0] or self.origin)
        rewritten = ", then rewritten" * any(line.rewritten for line in given)
        self.before = (given[0].attack + rewritten).removeprefix("none, then ")
        self.title = self.name + f", {self.before}" * (self.before != "none")
        self._refuse_unusable()
        self.detector = mark.detector(config.general.detector, config.model.codec) if mark else None
        self.lines = self._long_enough()
        self._refuse_one_class()
        self._refuse_many_missing()
        self.attacked = Deferred([self.fingerprint, config.attack.identity()], self._attack).once()
        if config.attack.runs_model:
            plan.attacking(config, self.title, len(self.lines), self.attacked)
        self.judged = Deferred(self.fingerprint, self._perplexities)
        if self._is_judged:
            plan.judging(config, self.title, sum(len(own) for own in self._to_judge().values()), self.judged)

    def fetch(self, workspace: Workspace) -> None:
        if self._is_judged:
            self.config.judge.fetch(workspace)
        if self.attacks:
            self.config.attack.fetch(workspace)
            self.config.similarity.fetch(workspace)

    def key(self, line: Line) -> Key:
        return self.config.key if line.key_index is None else environment_key().at(line.key_index)

    def outcome(self) -> Outcome:
        values, scores = self._labels() | self._quality(), None
        if self.detector or (self.has_scores and not self.attacks):
            found = self._scores()
            values |= self._metrics(self._of("test", found), self._of("calibration", found))
            scores = replace(self._of("test", found), ids=[line.id for line in self.lines if line.part == "test"])
        notes = [self._whence(), *[FROM_THE_TEST] * (values.get("threshold_source") == "test_roc")]
        values |= {"note": "; ".join(notes), "notice": announced(self.title, self._findings())}
        samples = [
            {"id": line.id, "watermark": self.name if line.marked else "none", "label": int(line.marked)}
            | {"prompt": line.prompt, "text": line.text, "generation": values["generation"]}
            for line in self.lines
            if line.part == "test" and (self.has_texts or self._prompts)
        ]
        return Outcome([Row(values, scores, self._key())], samples)

    def attacked_lines(self) -> Iterator[dict[str, Any]]:
        how = {"attack": attack(self._labels()), "attack_id": attack_id(self._key().conditions)}
        for line, text in zip(self.lines, self.attacked.get(), strict=True):
            about = {"id": line.id, "label": int(line.marked), "split": line.part, "method": self.name}
            index = self.key(line).index if self.detector else line.key_index
            yield attacked_line(text, **about, **how, key_index=index, prompt=line.prompt)

    def _refuse_unusable(self) -> None:
        config, start = self.config, f"{self.given[0].place}: {self.title}"
        if not self.has_texts and not self.has_scores:
            raise TracemarkError(f"{start} has neither a text nor a score on any line")
        if not self.has_texts and (self.attacks or config.general.min_tokens):
            raise TracemarkError(f"{start} has only scores, and attack= and min_tokens= need its texts")
        if self.attacks and self.before != "none":
            raise TracemarkError(f"{start} is attacked already. Attack its first texts with attack=chain")
        if not (self.has_scores or config.watermark or self.attacks):
            raise TracemarkError(f"{start} has no scores. Give each line a 'score', or name its mark with watermark=")
        for name in ("prompt", "key_index"):
            lacking = [line for line in self.given if getattr(line, name) in (None, "")]
            if 0 < len(lacking) < len(self.given):
                raise TracemarkError(f"{lacking[0].place}: '{name}' is missing, though others of {self.title} have one")
        if config.general.key_index and self.given[0].key_index is not None:
            raise TracemarkError(f"{start} names its own keys. Leave key_index= out")

    def _long_enough(self) -> list[Line]:
        fewest = self.config.general.min_tokens
        return [line for line in self.given if not fewest or len(self.config.model.codec.encode(line.text)) >= fewest]

    def _refuse_one_class(self) -> None:
        for marked, side in SIDES.items():
            if not self._tested(marked):
                dropped = f" that reaches min_tokens={self.config.general.min_tokens}" * (self.lines != self.given)
                raise TracemarkError(
                    f"{self.given[0].place}: {self.title}, which starts here, has no {side} test line{dropped}. "
                    "It needs both labels, 1 and 0"
                )
            if self.has_scores and all(math.isnan(line.score) for line in self._tested(marked)):
                raise TracemarkError(
                    f"{self._tested(marked)[0].place}: no {side} test line of {self.title} has a score. Score both"
                )

    def _refuse_many_missing(self) -> None:
        """The figures would then say more about the gaps than about the method."""
        parts: tuple[Part, ...] = ("test", "calibration")
        for part in parts if self._unscored_negatives == "flagged" else ():
            negatives = self._tested(False, part)
            missing = [line for line in negatives if math.isnan(line.score)]
            if len(missing) > max(MOST_MISSING * len(negatives), FEW):
                raise TracemarkError(
                    f"{missing[0].place}: {len(missing)} of the {len(negatives)} unmarked {part} lines of {self.title} "
                    f"have no score, and at most {MOST_MISSING:.0%} may. Score them, or if they are too short to "
                    "score, give every line its text and set min_tokens="
                )

    @cached_property
    def _unscored_negatives(self) -> UnscoredNegatives:
        """A score that is missing from the file could be the highest, unless its text is too short to test."""
        missing = [line for line in self.lines if not line.marked and math.isnan(line.score)]
        if not self.has_scores or not missing:
            return "left_out"
        if not self.has_texts:
            return "flagged"
        lengths = map(len, self.config.model.codec.encode_all([line.text for line in missing]))
        return "left_out" if max(lengths) < MIN_TOKENS else "flagged"

    def _tested(self, marked: bool, part: Part = "test") -> list[Line]:
        return [line for line in self.lines if (line.marked, line.part) == (marked, part)]

    @cached_property
    def _prompts(self) -> str | None:
        """Those that its marked test lines answer, before any is dropped."""
        asked = [line.prompt for line in self.given if line.marked and line.part == "test"]
        return prompts_digest(map(text_digest, asked)) if all(asked) else None

    def _attack(self) -> list[str]:
        texts = [line.text for line in self.lines]
        if not self.attacks:
            return texts
        donors = [each.prompt for each in BuiltinPrompts(name="builtin", subset="prose").read().examples]
        means = Means(self.workspace, self.config.model.codec, self.config.general.seed, donors)
        return self.config.attack.apply(texts, means)

    def _scores(self) -> list[float]:
        if not self.detector:
            return [line.score for line in self.lines]
        tokens = self.config.model.codec.encode_all(self.attacked.get())
        found = (self.detector.test(self.key(line), ids) for line, ids in zip(self.lines, tokens, strict=True))
        return [evidence.score if evidence else math.nan for evidence in found]

    def _of(self, part: Part, scores: Sequence[float]) -> Scores:
        """Named by their prompts where those are known, since texts that answer one prompt count together."""
        places = [place for place, line in enumerate(self.lines) if line.part == part]
        lines = [self.lines[place] for place in places]
        names = [text_digest(line.prompt) if line.prompt else line.id for line in lines]
        labels = np.array([line.marked for line in lines], bool)
        return Scores(names, labels, np.array(scores)[places], _keys(lines), self._unscored_negatives)

    def _metrics(self, test: Scores, calibration: Scores) -> Metrics:
        own = calibration if calibration.negatives else None
        source: Source = "calibration" if own and self.config.general.protocol != "paper" else "test_roc"
        source = "exact" if self.detector and self.detector.exact else source
        published = self.detector.threshold if self.detector else None
        return evaluate(test, own, source, published) | calibrated(test, own) | validation(own, source, published)

    def _labels(self) -> dict[str, Any]:
        own = self.config.attack
        return {
            "experiment": "watermark",
            "source": self.origin,
            "watermark": self.name,
            "detector": self.detector.name if self.detector else None,
            "attack": own.label if self.attacks else self.before,
            "amount": own.amount,
            "negatives": "unmarked",
            "threshold_source": None,
            "prompts": self._prompts,
            "judge": judge_id(flatten(scoring(self.config, self.workspace))) if self._is_judged else None,
            "seed": self.config.general.seed,
            "generation": digest([self.name, self.fingerprint, len(self.lines)])[:16],
        }

    def _whence(self) -> str:
        mark = self.config.watermark
        if self.detector and mark:
            return f"texts made elsewhere ({self.path}), and scored here by {mark.name}'s detector"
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
        if self.has_texts:
            codec = self.config.model.codec
            found += answer_findings(codec, codec.encode_all([line.text for line in self._tested(True)]))
        return found

    @property
    def _is_judged(self) -> bool:
        """Perplexity is of texts as they were written, so one that came attacked has none."""
        return bool(self.has_texts and self.before == "none" and self.config.judge.path)

    def _to_judge(self) -> dict[str, list[Line]]:
        sets = {"ppl": self._tested(True), "unmarked_ppl": self._tested(False)}
        sets["val/ppl"] = self._tested(True, "calibration")
        return {name: [line for line in lines if line.text] for name, lines in sets.items()}

    def _perplexities(self) -> Metrics:
        sets = self._to_judge()
        found = {name: fields(name) for name in sets}
        if self._is_judged and (lines := [line for own in sets.values() for line in own]):
            prompts, start = [line.prompt or NO_PROMPT for line in lines], 0
            judged = self.config.judge.losses(self.workspace, prompts, [line.text for line in lines])
            for name, own in sets.items():
                losses, tokens = (judged[each][start : start + len(own)] for each in ("loss", "tokens"))
                found[name] = fields(name, perplexity_of(losses, tokens, None if "unmarked" in name else _keys(own)))
                start += len(own)
        return {name: value for each in found.values() for name, value in each.items()}

    def _quality(self) -> Metrics:
        marked = self._tested(True)
        dropped = sum(line.marked and line.part == "test" for line in self.given) - len(marked)
        found = {"n_texts": len(marked), "n_dropped": dropped, **self.judged.get()}
        if self.has_texts and self.before == "none":
            codec, texts = self.config.model.codec, [line.text for line in marked]
            tokens = codec.encode_all(texts)
            lengths, distinct = np.array([(len(ids), len(set(pairwise(ids)))) for ids in tokens]).T
            found |= fields("answer_tokens", ratio(lengths))
            found |= fields("distinct_bigrams", ratio(distinct, np.maximum(lengths - 1, 0), (0, 1), _keys(marked)))
            if self.attacks:
                pairs = zip(self.lines, self.attacked.get(), strict=True)
                after = [text for line, text in pairs if line.marked and line.part == "test"]
                found |= self.config.similarity.kept(self.workspace, codec, texts, after)
        return found

    def _key(self) -> RowKey:
        """Only its prompts and its attack are conditions: how its texts were made is not known."""
        config, first = self.config, self.given[0]
        how: dict[str, Any] = config.attack.identity()
        if self.before != "none":
            how = {"brought": first.attack_id if first.attack_id and self.before == first.attack else self.before}
        elif "paste" in config.attack.label:
            how["donors"] = "builtin"
        same = {"prompts": self._prompts} if self._prompts else {"data.fingerprint": self.whole}
        method: dict[str, Any] = {"source": self.origin, "fingerprint": self.whole}
        method |= {"min_tokens": config.general.min_tokens, "protocol": config.general.protocol}
        seeds: dict[str, Any] = {"seed": config.general.seed}
        if self.detector and config.watermark:
            method |= {"rule": config.watermark.rule.identity(), "key_fingerprint": config.key.fingerprint}
            method["tokenizer_fingerprint"] = config.model.codec.fingerprint
            seeds |= {"key": environment_key().fingerprint, "key_index": self.key(first).index}
        elif first.key_index is not None:
            seeds |= {"key": f"of {self.origin}", "key_index": first.key_index}
        return RowKey(settled(config, flatten(same | {"attack": how})), flatten(method), seeds)


def _keys(lines: Sequence[Line]) -> np.ndarray | None:
    """Where they have several."""
    indices = [line.key_index for line in lines]
    return np.array(indices) if len(set(indices)) > 1 else None


def fingerprint(lines: Sequence[Line]) -> str:
    """Of their content, in whatever order and format they came."""
    return digest(sorted(repr(replace(line, place="", id=str(line.id))) for line in lines))
