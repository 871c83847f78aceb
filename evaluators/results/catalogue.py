"""What is known of each metric, ours or a run's own: its title, which way is better, and how it is printed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.stats.score_metrics import CALIBRATED, RATES

Declared = Mapping[str, Mapping[str, Any]]
"""The `metrics` of a results.json: by name, a `title`, `higher_is_better`, a `version` and `limits`."""
HEADLINES = {
    "task_accuracy": "task accuracy",
    "task_accuracy_change": "change",
    "auc": "AUC",
    "accuracy": "accuracy",
    "tpr_at_5pct": "TPR at 5%",
    "tpr_at_1pct": "TPR at 1%",
    "fpr_at_1pct": "FPR reached",
    "accepted": "accepted at z > 4",
    "genuine_accepted": "genuine at z > 4",
    "accepted_at_1pct": "accepted at 1%",
    "ppl_ratio": "perplexity ratio",
    "val/ppl_ratio": "val perplexity ratio",
    "val/bigram_change": "val change in bigrams",
    "ppl": "perplexity",
    "distinct_bigrams": "distinct bigrams",
    "meaning_kept": "meaning kept",
    "recovery": "rule recovered (AUC)",
    "worst_key_fpr": "worst key's FPR",
    "tokens_per_second": "tokens/s",
    "speedup": "× plain loop",
    "time_over_base": "time × its base",
    "share_of_floor": "share of floor",
    "peak_mb": "peak MB",
    "train_loss": "train loss",
    "val/loss": "val loss",
}
OF_DECODING = {
    "answer_tokens": "answer tokens",
    "commit_steps": "steps taken",
    "tokens_per_step": "tokens unmasked a step",
    "entropy": "entropy, nats a token",
    "kl": "KL, nats a token",
}
TITLES = HEADLINES | {"tpr_at_10pct": "TPR at 10%", "tpr_at_0p1pct": "TPR at 0.1%", "tpr_at_0p01pct": "TPR at 0.01%"}
TITLES |= {CALIBRATED + name: f"{title}, calibrated" for name, title in TITLES.items() if "pr_at_" in name}
TITLES |= OF_DECODING
OF_MESSAGES = ("bit_accuracy", "exact_recovery")
WHEN_THEY_APPLY = (*OF_MESSAGES, "span_overlap")
"""A run declares these unasked, where its watermark or its detector calls for them."""
RATES_OF_SCORES = tuple(f"{kind}tpr_at_{rate}" for kind in ("", CALIBRATED) for rate in RATES)
HIGHER_IS_BETTER = {
    **dict.fromkeys(("auc", "accuracy", *RATES_OF_SCORES, "task_accuracy", "task_accuracy_change"), True),
    **dict.fromkeys(("distinct_bigrams", "meaning_kept", "tokens_per_step", *WHEN_THEY_APPLY), True),
    **dict.fromkeys(("ppl", "ppl_ratio", "kl", "commit_steps", "fpr_at_1pct"), False),
}
DIGITS = dict.fromkeys((*TITLES, *WHEN_THEY_APPLY, "tpr", "fpr", "bigram_change"), 3)
DIGITS |= {"ppl": 1, "tokens_per_second": 1, "speedup": 2, "peak_mb": 0, "commit_steps": 1, "tokens_per_step": 2}
DIGITS |= {"ppl_ratio": 2, "tokens_for_90": 0}
VERSION_SIGN = "@"
"""Between a name and a version, where runs have several versions under that name."""
OTHER_COLUMNS = (
    *("rank", "method", "seeds", "keys", "n", "own threshold", "message bits", "worst key", "strength"),
    *("margin over next", "over text-only baseline", "over baseline", "rank at analytic threshold", "tokens for 90%"),
)
"""Headings of the leaderboards, which no metric's title may pass for."""
PLAIN_FROM, PLAIN_BELOW, MOST_FIGURES = 1e-4, 1e7, 9


@dataclass(frozen=True)
class Catalogue:
    """Our metrics, and those that some runs declare."""

    declared: Declared = field(default_factory=dict)

    @cached_property
    def titles(self) -> dict[str, str]:
        """By name. A declared title that another column has too is followed by its metric's name."""
        given = {name: about.get("title") or name for name, about in self.declared.items()}
        uses = Counter(title.casefold() for title in (*(TITLES | given).values(), *OTHER_COLUMNS))
        return TITLES | {
            name: title if uses[title.casefold()] == 1 else f"{title} ({name})" for name, title in given.items()
        }

    @property
    def added(self) -> list[str]:
        """The declared metrics that only some runs have. Every table shows these, however short it is."""
        return [name for name in self.declared if unversioned(name) not in TITLES]

    def added_in(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        return present(self.added, rows)

    def higher_is_better(self, name: str) -> bool | None:
        given = self.declared.get(name, {}).get("higher_is_better")
        return HIGHER_IS_BETTER.get(name) if given is None else given

    def sign(self, name: str) -> int:
        """Times this, the better figure is the higher one."""
        return -1 if self.higher_is_better(name) is False else 1

    def limits(self, name: str) -> tuple[float, float]:
        """Of a declared metric's values."""
        low, high = self.declared[name].get("limits") or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high

    def check_known(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if versions := self._versions_of(name):
            raise TracemarkError(
                f"these runs have {len(versions)} versions of the metric {name}, which are never taken as one. "
                f"Name one of: {'; '.join(versions)}. Or run the older commands again"
            )
        if name not in self.titles:
            raise TracemarkError(f"no metric is called '{name}'. Choose from: {'; '.join(present(self.titles, rows))}")

    def check_direction(self, name: str) -> None:
        """Before anything is ranked by it."""
        if self.higher_is_better(name) is not None:
            return
        own = unversioned(name)
        if name not in self.declared or own in TITLES:
            raise TracemarkError(f"{name} is not a figure to rank by. Choose from: {'; '.join(self._directed)}")
        raise TracemarkError(
            f"nobody has said whether a higher {name} is better, so it cannot rank. Run its corpus again with "
            f"experiment.higher_is_better=[{own}] or experiment.lower_is_better=[{own}]"
        )

    @property
    def _directed(self) -> list[str]:
        return [name for name in self.titles if self.higher_is_better(name) is not None]

    def _versions_of(self, name: str) -> list[str]:
        return [] if name in self.declared else [each for each in self.declared if unversioned(each) == name]


def unversioned(name: str) -> str:
    return name.partition(VERSION_SIGN)[0]


def present(names: Iterable[str], rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return [name for name in names if any(row.get(name) is not None for row in rows)]


def fields_of(name: str) -> list[str]:
    """All that a row may hold of a declared metric."""
    figures = [part + name + end for part in ("", "val/", "unmarked_") for end in ("", "_lo", "_hi")]
    return figures + [part + name for part in ("n_", "val/n_", "n_unmarked_")]


def number_format(metric: str, value: float, low: float | None = None, high: float | None = None) -> str:
    """Ours have fixed decimals. Any other gets about three figures, and more where its interval needs them to show."""
    own = unversioned(metric).removeprefix("val/").removeprefix("nominal_").removeprefix(CALIBRATED)
    if own in DIGITS:
        return f".{DIGITS[own]}f"
    scale = max(abs(each) for each in (value, low, high) if each is not None)
    if not scale:
        return ".3f"
    first = math.floor(math.log10(scale))  # the place of the first figure
    last = -3 if -2 <= first <= 0 else first - 2
    if low is not None and high is not None and high > low:
        last = max(min(last, math.floor(math.log10(high - low))), first + 1 - MOST_FIGURES)
    return f".{max(-last, 0)}f" if PLAIN_FROM <= scale < PLAIN_BELOW else f".{first - last}e"
