"""One grid point's prompts, and their answers with its watermark or without."""

from functools import cache
from typing import Any

from tracemark.bench.attacks.base import NoAttack
from tracemark.bench.data.base import SplitPart
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import Generation
from tracemark.bench.hashing import text_digest
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.rows import RowKey, prompts_digest
from tracemark.evaluators.runtime.conditions import row_key, scoring, watermarking
from tracemark.evaluators.runtime.plan import Deferred, Plan


class AnswerPlan:
    """The decoding that one grid point needs, and the labels of the rows that come of it."""

    def __init__(self, config: RunConfig, plan: Plan, control: RunConfig | None = None) -> None:
        """The unwatermarked answers are decoded as `control` says; by default as the watermarked ones are."""
        self.config, self.plan, self.control = config, plan, control or config
        fewest, tokens = config.general.min_tokens, config.length.tokens
        if fewest > tokens:
            raise TracemarkError(f"no answer of length.tokens={tokens} reaches min_tokens={fewest}. Lower it")
        self.split = config.data.split(config.model.codec, config.length.tokens)
        self.split.take("test")  # too large a limit is refused now, not after the calibration prompts are decoded

    def label(self, watermarked: bool, part: SplitPart) -> str:
        return f"{self.config.watermark.name if watermarked and self.config.watermark else 'unwatermarked'}, {part}"

    def to(self, part: SplitPart, watermarked: bool) -> Deferred[Generation]:
        """The answers to a part's prompts that reach `min_tokens`."""
        config, label = self.config if watermarked else self.control, self.label(watermarked, part)
        decoded = self.plan.decoding(config, label, self.split.take(part), config.watermark if watermarked else None)

        @cache
        def long_enough() -> Generation:
            if not (kept := decoded.get().at_least(config.general.min_tokens)).examples:
                raise TracemarkError(f"no answer ({label}) reaches min_tokens={config.general.min_tokens}. Lower it")
            return kept

        return Deferred(decoded.key, long_enough)

    def labels(self) -> dict[str, Any]:
        config, attack = self.config, self.config.attack
        labels = {"experiment": "watermark", **config.labels(), **config.tuning()}
        labels["prompts"] = prompts_digest(text_digest(each.prompt) for each in self.split.take("test"))
        return labels | {"top_k": config.decoding.effective().top_k, "attack": attack.label, "amount": attack.amount}

    def row_key(self, watermarked: bool = True, with_perplexity: bool = True) -> RowKey:
        config = self.config if watermarked else self.control
        conditions = {
            "attack": config.attack.identity() if watermarked else NoAttack().identity(),
            **(scoring(config, self.plan.workspace, watermarked) if with_perplexity else {}),
            "min_tokens": config.general.min_tokens,
        }
        return row_key(config, self.split.provenance()["fingerprint"], conditions, watermarking(config, watermarked))
