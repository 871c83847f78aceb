"""Rows made elsewhere, and the boards of our own marks that they may join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.results.rows import attack_id, judge_id, prompts_digest
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.stats.scores import Scores

Seat = tuple[str, str]  # digests of the prompts and of the attack
ONLY_THE_PROMPTS = "it has these prompts, but its own negatives, and its model, length and decoding are not checked"
NO_PROMPTS = "its lines have no 'prompt', so it can share no board with rows from elsewhere than its file"
OTHER_PROMPTS = "none of our marks here has both its test prompts and its attack, so it stands apart"
OTHER_JUDGE = "its perplexity is by another judge, and is left out"


@dataclass(frozen=True)
class Guest(Result):
    """An outside row on one board."""

    beside: Sequence[Result] = field(default=(), compare=False)
    """The board's rows: ours, or where it has none of those, the outside ones."""
    apart: bool = False
    """The report has marks of ours, and it is not among them."""

    @cached_property
    def conditions(self) -> Values:
        return self.beside[0].conditions

    @cached_property
    def values(self) -> Values:
        values, host = dict(Result(self.run, self.index).values), self.beside[0].values
        notes = [values["note"]]
        if values.get("threshold_source") == "test_roc" and any(
            each.values.get("threshold_source") in ("exact", "calibration") for each in self.beside
        ):
            values |= {name: None for name in values if name.startswith(("tpr_at", "fpr_at", "accuracy", "unbounded"))}
            values["threshold_source"] = None
            notes.append("its rates are left out beside other kinds of threshold")
        judges = (each.values.get("judge") or judge_id(each.arm["conditions"]) for each in self.beside)
        if values["judge"] and values["judge"] != next(filter(None, judges), values["judge"]):
            values |= {name: None for name in values if "ppl" in name}
            notes.append(OTHER_JUDGE)
        if not host.get("source"):
            values |= {name: host[name] for name in ("attack", "amount")}
            notes.append(ONLY_THE_PROMPTS)
        elif self.apart:
            notes.append(OTHER_PROMPTS if values["prompts"] else NO_PROMPTS)
        return values | {"note": "; ".join(notes)}

    @cached_property
    def scores(self) -> Scores | None:
        """Named by prompt, as our rows name them, so that comparisons pair the right texts."""
        scores = self.run.scores.get(self.index)
        if not scores or not self.values["prompts"]:
            return scores
        runs = {each.run.name: each.run for each in self.beside if not each.values.get("source")}.values()
        names = {line["asked"]: line["id"] for run in runs for lines in run.samples.values() for line in lines}
        return replace(scores, ids=[str(names.get(line["asked"], line["asked"])) for line in _samples(self)])


def seated(results: Sequence[Result]) -> list[Result]:
    """Each outside row goes on every board of the same prompts and attack, or else on one of its own."""
    ours, outside = ([each for each in results if bool(each.values.get("source")) is side] for side in (False, True))
    boards = [(own, _seats(own)) for own in _open_boards(ours)] if outside else []
    guests = list[Result]()
    for seat, own in grouped(outside, _seat).items():
        hosts = [rows for rows, seats in boards if seat in seats]
        guests += [Guest(each.run, each.index, rows, bool(boards)) for rows in hosts or [own] for each in own]
    return ours + guests


def _open_boards(ours: Sequence[Result]) -> Iterator[list[Result]]:
    """Of two that differ only in their negatives, the one against unmarked answers."""
    marks = (each for each in ours if each.values["experiment"] == "watermark" and each.values.get("negatives"))
    for own in grouped(marks, lambda each: digest(each.conditions | {"negatives": None})).values():
        yield [each for each in own if each.values["negatives"] == "unmarked"] or own


def _seat(outside: Result) -> Seat:
    conditions = outside.arm["conditions"]
    return conditions.get("prompts") or conditions["data.fingerprint"], attack_id(conditions)


def _seats(board: Sequence[Result]) -> set[Seat]:
    """For the prompts that were asked, and for those that any of its marks has left after `min_tokens`."""
    kept = (prompts_digest(line["asked"] for line in lines) for lines in map(_samples, board) if lines)
    asked = (each.values.get("prompts") for each in board)
    return {(prompts, attack_id(board[0].arm["conditions"])) for prompts in (*kept, *asked) if prompts}


def _samples(result: Result) -> list[Values]:
    return result.run.samples.get(result.values.get("generation", ""), [])
