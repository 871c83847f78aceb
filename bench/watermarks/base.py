"""A watermark is a rule (which tokens are green) and a channel (how decoding favours them)."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from tracemark.bench.decoding.samplers import sampler_for
from tracemark.bench.decoding.settings import Decoding, Length, PositionOrder
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError
from tracemark.bench.plugins.digests import source_digest, without_unused
from tracemark.bench.settings import Method, Settings, inner_methods
from tracemark.bench.watermarks.detectors import Cells, Detector
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.messages import MOST_BITS, carrying, checked_message, drawn_message
from tracemark.bench.watermarks.scan import SCAN, can_scan, scan_for

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.models.codec import Codec

Share = Annotated[float, Field(gt=0, lt=1)]
ANY_KEY = Key("any")  # to see which hooks a channel has


class Rule(Method):
    """Which tokens are green under a key, and how to test a text for them. Its annotated fields are its settings."""

    detection_only: ClassVar[tuple[str, ...]] = ()
    """Settings that change no text, so that changing them decodes nothing again."""
    reads_neighbours: ClassVar[bool] = False
    """Whether a token's evidence depends on the tokens beside it."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if hasattr(cls, "detectors_for"):
            raise TracemarkError(
                f"{cls.__name__}.detectors_for is no longer called. Rename it to detectors(self, codec), "
                "in place of detectors(self)"
            )

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """The evidence that each of [B, M, K] tokens would add at its masked position.

        +1 for each green draw and −1 for each red one, so 0 where context is still masked.
        `Order` and `Bias` need it; a channel of your own may not.
        """
        raise TracemarkError(f"{type(self).__name__} has no `green` method, which its channel needs")

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """The same rule on a finished text. `distinct_binomial` and the forgery study need it."""
        raise TracemarkError(
            f"{type(self).__name__} has no `cells` method, which says which tokens of a finished text are green"
        )

    @abstractmethod
    def detectors(self) -> list[Detector]:
        """The default comes first. Where one must know how tokens are spelt, add an argument named `codec`."""

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        """`green` for the whole vocabulary. A rule may use the [B, M, V] predictions to look past masks."""
        return self.green(key, step, every_token(log_probs))

    def check_green_everywhere(self) -> None:
        """Refuse settings that `green_everywhere` cannot honour."""

    def _learned(self) -> dict[str, Any]:
        """What decides its texts besides its settings. It is refused while that is missing."""
        return {}

    def _check_scan(self) -> None:
        """Refuse `detector=scan` under settings that cannot honour it."""


class Channel(Method):
    """How decoding favours a rule's tokens. Its annotated fields are its settings."""

    keeps_law: ClassVar[bool] = False
    """A claim, which `tracemark check` tests: it is distortion-free, so over keys it changes no text's chance."""
    on_finished_text: ClassVar[bool] = False
    """True for a `TextChannel`."""

    @abstractmethod
    def steering(self, rule: Rule, key: Key) -> Steering:
        """The hooks that the loop will call."""

    @property
    def idle(self) -> bool:
        """True at zero strength, where decoding is the same as without a watermark."""
        return False

    def powerless(self, length: Length) -> str | None:
        """Why settings that look valid would leave no watermark, if they would."""
        return "its strength is 0" if self.idle else None

    def check(self, rule: Rule, decoding: Decoding) -> None:
        """Refuse a rule or a decoding under which this channel would leave no watermark."""

    def check_decoding(self, decoding: Decoding, record: bool = False) -> None:
        """Refuse what no channel of its kind can work with. It is apart from `check`, which users override."""

    def _also_reads(self) -> tuple[str, ...]:
        """Those of the rule's `detection_only` settings that change the texts under this channel."""
        return ()

    def _carrying(self, steering: Steering, message: int) -> Steering:
        """Its hooks for the samples that carry that message."""
        return carrying(steering, message)


class GreenChannel(Channel):
    """A channel that asks its rule what is green."""

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if type(rule).green is Rule.green:
            raise TracemarkError(
                f"the {self.kind} channel needs a rule with `green`, which {type(rule).__name__} lacks"
            )


class Watermark(Settings):
    """A rule and a channel, under a name. It holds no key."""

    name: str
    """Its label in rows and tables."""
    rule: Rule
    """Says which tokens are green, and tests a text for them."""
    channel: Channel
    """Makes decoding favour green tokens."""
    order: PositionOrder | None = None
    """An order of decoding that the method needs. Its unwatermarked answers are decoded in that order too.

    DiffusionGemma's sampler has no order to set. There, each step's bias is worked out from the left.
    """
    message: Any = None
    """What a multi-bit watermark carries. None draws one for each text."""

    @model_validator(mode="after")
    def _check_message(self) -> Self:
        sizes = self._message_sizes()
        if len(sizes) > 1:
            raise TracemarkError(f"{self.name}'s rule and channel differ in message_bits. Give both the same")
        if any(type(size) is not int or not 0 < size <= MOST_BITS for size in sizes):
            raise TracemarkError(f"message_bits must be a whole number from 0 to {MOST_BITS}, not {sizes.pop()!r:.40}")
        if self.message is not None:
            checked_message(self.message, self.message_bits, self.name)
        return self

    @property
    def message_bits(self) -> int:
        """The setting of that name in its rule or its channel. It is 0 if the watermark carries no message."""
        return max(self._message_sizes(), default=0)

    def _message_sizes(self) -> set[int]:
        return {size for part in (self.rule, self.channel) if (size := getattr(part, "message_bits", None))}

    def messages(self, seed: int, ids: Sequence[str | int]) -> list[int] | None:
        """What the texts of those ids carry; None if the watermark carries no message."""
        if not self.message_bits:
            return None
        if self.message is not None:
            return [int(self.message)] * len(ids)
        return [drawn_message(self.message_bits, seed, each) for each in ids]

    @property
    def on_finished_text(self) -> bool:
        """Whether its channel works on whole answers, and has no hooks for a loop."""
        return self.channel.on_finished_text

    def decoding(self, asked: Decoding) -> Decoding:
        """As this watermark and its control are decoded. Refuses a decoding that would leave no mark."""
        if reason := self.refusal(asked):
            raise TracemarkError(f"watermark={self.name} {reason}. Choose one that works by bias, such as eth")
        decoding = asked.model_copy(update={"order": self.order}) if self.order and not asked.redrafts else asked
        self.channel.check(self.rule, decoding.effective())
        self.channel.check_decoding(decoding)
        hooks = self._hooks()
        needs_sampling = hooks and hooks <= {"draw", "rewrite"} and not decoding.redrafts
        if needs_sampling and not decoding.effective().temperature:
            raise TracemarkError(
                f"{self.name} puts its watermark in the sampling noise, and greedy decoding has none. "
                "Raise decoding.temperature"
            )
        return decoding

    def refusal(self, decoding: Decoding) -> str | None:
        """Why this sampler cannot be relied on to carry the watermark, if it cannot."""
        hooks = self._hooks() if decoding.redrafts else set()
        if "rewrite" in hooks:
            return (
                "redraws the tokens that stay in the text, and DiffusionGemma's sampler answers with its most likely "
                "tokens"
            )
        if hooks and "bias" not in hooks and self.rule.reads_neighbours:
            return "needs decoded neighbours, and DiffusionGemma's sampler makes no token final before its block ends"
        return None

    def powerless(self, length: Length, asked: Decoding) -> str | None:
        """Why settings that look valid would leave no mark, if they would."""
        if self._hooks() == {"favour"} and not sampler_for(length, self.decoding(asked)).has_order:
            return "each block is filled in one step, so there is no order to choose"
        return self.channel.powerless(length)

    def _hooks(self) -> set[str]:
        if self.on_finished_text:
            return set()
        return {hook for hook in ("bias", "draw", "favour", "rewrite") if self.steering(ANY_KEY).uses(hook)}

    def identity(self, key: Key) -> dict[str, Any] | None:
        """All that decides its texts, for the store; None if they are the control's."""
        if self.channel.idle:
            return None
        steering = Steering if self.on_finished_text else type(self.steering(key))
        own = {"steering": found} if (found := source_digest(steering)) else {}
        idle = set(self.rule.detection_only) - set(self.channel._also_reads())
        if self.on_finished_text:  # such a channel may choose by a detector
            idle = set()
        rule = {name: value for name, value in self.rule.identity().items() if name not in idle} | self.rule._learned()
        whole = {"rule": rule, "channel": self.channel.identity(), "key": key.fingerprint, **own}
        return without_unused(whole, [*map(type, inner_methods(self)), steering], Rule, {"cells", "detectors"})

    def steering(self, key: Key, message: int | None = None) -> Steering:
        """The channel's hooks under that key. A multi-bit watermark's carry `message`, or else its own, or else 0."""
        steering = Steering() if self.channel.idle else self.channel.steering(self.rule, key)
        if not isinstance(steering, Steering):
            raise TracemarkError(f"{type(self.channel).__name__}.steering must return a Steering, not {steering!r:.40}")
        if not self.message_bits:
            return steering
        return self.channel._carrying(steering, int(self.message or 0) if message is None else message)

    def row_steerings(self, keys: Sequence[Key], messages: Sequence[int] | None) -> list[Steering]:
        """Each sample's hooks. Samples with the same key and message share one object."""
        rows = [(key, messages[row] if messages else None) for row, key in enumerate(keys)]
        distinct = {row: self.steering(*row) for row in dict.fromkeys(rows)}
        return [distinct[row] for row in rows]

    def detector(self, name: str = "default", codec: Codec | None = None) -> Detector:
        """One of the rule's, by name, or the scan by its valid one. Some can score only with the model's `codec`."""
        detectors = self._rule_detectors(codec)
        choices = [*detectors, *(each.over_keys for each in detectors if each.over_keys)]
        for detector in choices:
            if name in ("default", detector.name):
                return detector
        if name == SCAN:
            self.rule._check_scan()
            return scan_for(self.name, detectors, codec)
        offered = [*(detector.name for detector in choices), *([SCAN] if can_scan(detectors) else [])]
        names = ", ".join(dict.fromkeys(offered))
        raise TracemarkError(f"watermark={self.name} has no detector={name}. Choose from {names}")

    def detectors(self, first: str, codec: Codec) -> list[Detector]:
        """All the rule's, with the one of that name in front. An `over_keys` one takes the place of its twin."""
        own, others = self.detector(first, codec), self._rule_detectors(codec)
        if own.name in (each.name for each in others):
            return [own, *(each for each in others if each.name != own.name)]
        twin = next((each for each in others if each.over_keys and each.over_keys.name == own.name), None)
        return [own, *(each for each in others if each is not twin)]

    def _rule_detectors(self, codec: Codec | None) -> list[Detector]:
        asked = signature(self.rule.detectors).parameters.get("codec")
        if asked and codec is None and asked.default is asked.empty:
            raise TracemarkError(f"{self.name}'s detectors need the tokenizer. Call detector(codec=model.codec)")
        given = {"codec": codec} if asked and codec else {}
        return self.rule.detectors(**given)


def every_token(log_probs: Tensor) -> Tensor:
    """The whole vocabulary's ids, in the shape of [B, M, V] predictions."""
    import torch

    return torch.arange(log_probs.shape[-1], device=log_probs.device).expand_as(log_probs)


def signed(green: Tensor) -> Tensor:
    """+1 where true and −1 where false, as int8."""
    return green.char() * 2 - 1
