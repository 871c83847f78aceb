"""Rows of methods that were run elsewhere, and the leaderboards of our own watermarks that they may join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.report.rank.settings import ACROSS
from tracemark.evaluators.results.catalogue import fields_of
from tracemark.evaluators.results.rows import attack_id, perplexity_model_id, prompts_digest
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.stats.sample_values import SampleValues
from tracemark.evaluators.stats.scores import Scores

TestSet = tuple[str, str]  # digests of the prompts and of the attack
ONLY_THE_PROMPTS = "it has these prompts, but its own negatives, and its model, length and decoding are not checked"
NO_PROMPTS = "its lines have no 'prompt', so it shares a table only with rows from its own file"
OTHER_PROMPTS = "no watermark that ran here has both its test prompts and its attack, so it has a table of its own"
OTHER_PERPLEXITY_MODEL = "its perplexity is from another perplexity model, and is left out"


@dataclass(frozen=True)
class OutsideResult(Result):
    """A row made elsewhere, as one leaderboard shows it."""

    beside: Sequence[Result] = field(default=(), compare=False)
    """The leaderboard's rows: ours, or where it has none of those, the outside ones."""
    report_has_ours: bool = False
    given: Result = field(kw_only=True, compare=False)
    """The row before it was placed."""

    @cached_property
    def arm(self) -> dict[str, Values]:
        return self.given.arm

    @cached_property
    def conditions(self) -> Values:
        return self.beside[0].conditions

    @cached_property
    def values(self) -> Values:
        values, neighbour = dict(self.given.values), self.beside[0]
        notes, thresholds = [values["note"]], {each.values.get("threshold_source") for each in self.beside}
        added = {each for metric in self.run.catalogue.added for each in fields_of(metric)}
        ours = [name for name in values if name not in added]
        if values.get("threshold_source") == "test_roc" and thresholds & {"exact", "calibration"}:
            values |= {name: None for name in ours if name.startswith(("tpr_at", "fpr_at", "accuracy", "unbounded"))}
            values["threshold_source"] = None
            notes.append("its rates are left out beside other kinds of threshold")
        models = (each.values.get("judge") or perplexity_model_id(each.arm["conditions"]) for each in self.beside)
        if values["judge"] and values["judge"] != next(filter(None, models), values["judge"]):
            values |= {name: None for name in ours if "ppl" in name}
            notes.append(OTHER_PERPLEXITY_MODEL)
        if not neighbour.is_outside:
            values |= {name: neighbour.values[name] for name in ("attack", "amount")}
            notes.append(ONLY_THE_PROMPTS)
        elif self.report_has_ours:
            notes.append(OTHER_PROMPTS if values["prompts"] else NO_PROMPTS)
        return values | {"note": "; ".join(notes)}

    @cached_property
    def scores(self) -> Scores | None:
        """Named by prompt, as our rows name them, so that comparisons pair the right texts."""
        scores = self.run.scores.get(self.index)
        if not scores or not self.values["prompts"]:
            return scores
        our_runs = {each.run.name: each.run for each in self.beside if not each.is_outside}.values()
        generations = (lines for run in our_runs for lines in run.samples.values())
        our_ids = {line["asked"]: line["id"] for lines in generations for line in lines}
        return replace(scores, ids=[str(our_ids.get(line["asked"], line["asked"])) for line in self.samples])

    def sample_values(self, metric: str) -> SampleValues | None:
        """Named by prompt too."""
        found, stored, scores = super().sample_values(metric), self.run.scores.get(self.index), self.scores
        if not (found and stored and scores and self.values["prompts"]):
            return found
        positives = zip(stored.ids, scores.ids, stored.labels, strict=True)
        new_ids = {str(old): new for old, new, is_positive in positives if is_positive}
        return replace(found, prompts=[new_ids.get(str(name), name) for name in found.ids])


def with_outside_placed(results: Sequence[Result]) -> list[Result]:
    """Each outside row goes on every leaderboard of the same prompts and attack, or else on one of its own."""
    ours = [each for each in results if not each.is_outside]
    theirs = (each for each in results if each.is_outside)
    outside = grouped(theirs, lambda each: (_test_set(each), each.conditions.get(ACROSS)))
    leaderboards = [(rows, _test_sets(rows)) for rows in _joinable(ours)] if outside else []
    placed = list[Result]()
    for (test_set, _), own in outside.items():
        matching = [rows for rows, test_sets in leaderboards if test_set in test_sets]
        for rows in matching or [own]:
            placed += [OutsideResult(each.run, each.index, rows, bool(leaderboards), given=each) for each in own]
    return ours + placed


def _joinable(ours: Sequence[Result]) -> Iterator[list[Result]]:
    """Each watermark leaderboard's rows. Of two that differ only in negatives, the one with unwatermarked answers."""
    rows = (each for each in ours if each.values["experiment"] == "watermark" and each.values.get("negatives"))
    for own in grouped(rows, lambda each: digest(each.conditions | {"negatives": None})).values():
        yield [each for each in own if each.values["negatives"] == "unmarked"] or own


def _test_set(outside: Result) -> TestSet:
    conditions = outside.arm["conditions"]
    return conditions.get("prompts") or conditions["data.fingerprint"], attack_id(conditions)


def _test_sets(rows: Sequence[Result]) -> set[TestSet]:
    """For the prompts that were asked, and for those that any of the watermarks has left after `min_tokens`."""
    kept = (prompts_digest(line["asked"] for line in each.samples) for each in rows if each.samples)
    asked = (each.values.get("prompts") for each in rows)
    return {(prompts, attack_id(rows[0].arm["conditions"])) for prompts in (*kept, *asked) if prompts}
