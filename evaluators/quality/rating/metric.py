"""The `rating` metric, and the stage that stores a rater's replies."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tracemark.bench.attacks.base import Means
from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest
from tracemark.bench.settings import Dtype
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.quality.metric import LeftOut, Metric, Sample, Value
from tracemark.evaluators.quality.rating.local import LocalRater
from tracemark.evaluators.quality.rating.question import question
from tracemark.evaluators.quality.rating.replies import BEST, WORST, Reply, from_arrays, stated_rating
from tracemark.evaluators.quality.rating.server import Concurrency, ServerRater
from tracemark.evaluators.stats.intervals import Bounds

VERSION = 1
STAGE = "rate"
UNPARSED, TOO_LONG = "unparsed", "too_long"
OF_LOCAL = ("revision", "dtype", "reply_tokens")
OF_SERVER = ("key_variable", "request", "concurrency", "timeout", "retries")
ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[\w./%~:+-]*)?", re.ASCII)
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


class Rating(Metric):
    """A chat model's rating of the answer as it was written, from 1 to 10."""

    kind = "rating"
    title: ClassVar[str] = "model-rated quality"
    higher_is_better: ClassVar[bool] = True
    limits: ClassVar[Bounds] = (WORST, BEST)
    reads_detection: ClassVar[bool] = False
    reasons_left_out: ClassVar[tuple[str, ...]] = (UNPARSED, TOO_LONG)

    model: str | None = None
    """The chat model's hub id or folder; with `url`, the server's name for its model."""
    usual_model: str | None = None
    """The model that runs here if neither `model` nor `url` is given."""
    criteria: str = Field(min_length=1)
    """The words that follow "Rate the answer below for"."""
    revision: str | None = None
    """The branch, tag or commit of a model that runs here."""
    dtype: Dtype = "auto"
    """The precision in which it runs."""
    reply_tokens: PositiveInt = 64
    """The longest reply of a model that runs here. Raise it for one that must think first."""
    url: str | None = None
    """An OpenAI-compatible server, such as `http://localhost:8000/v1`. It is sent every prompt and answer."""
    key_variable: str | None = None
    """The name of the environment variable that holds the server's API key. None sends no key."""
    request: dict[str, Any] = Field(default={"temperature": 0})
    """More fields of each request. One that is None is left out."""
    concurrency: Concurrency = 8
    """How many requests are open at a time."""
    timeout: PositiveFloat = 120
    """The seconds to wait for a reply."""
    retries: NonNegativeInt = 6
    """How often a request is tried again: after HTTP 408, 409, 429 or 5xx, a timeout, a lost connection, or a reply
    that is no chat completion.
    """

    @model_validator(mode="after")
    def _names_one_rater(self) -> Self:
        """No message repeats a value, which may be a key that was given in the wrong place."""
        is_served = self.url is not None
        if self.url is not None and not ADDRESS.fullmatch(self.url):
            raise ValueError("url must be like http://HOST:PORT/v1, with no user name, password or query")
        if is_served and not self.model:
            raise ValueError("url needs the server's name for its model. Give metric.rating.model")
        if not (self.model or self.usual_model):
            raise ValueError("name a chat model in metric.rating.model, and if a server runs it, metric.rating.url")
        for name in OF_LOCAL if is_served else OF_SERVER:
            if getattr(self, name) != type(self).model_fields[name].default:
                advice = "a model that runs here. Leave it out" if is_served else "a server. Give metric.rating.url"
                raise ValueError(f"{name} is a setting of {advice}")
        if self.key_variable is not None and not VARIABLE.fullmatch(self.key_variable):
            raise ValueError("key_variable is the name of an environment variable, in capitals, and never the key")
        if self.key_variable == "TRACEMARK_KEY":
            raise ValueError("key_variable names the watermark key, which is sent nowhere. Name the API key's variable")
        if ours := sorted(self.request.keys() & {"model", "messages", "stream", "n"}):
            raise ValueError(f"request cannot set {ours[0]}. Leave it out")
        return self

    @property
    def rater(self) -> LocalRater | ServerRater:
        if self.url:
            return ServerRater(**self.model_dump(include={"url", "model", *OF_SERVER}))
        return LocalRater(path=self.model or self.usual_model or "", **self.model_dump(include=set(OF_LOCAL)))

    def measure_all(self, samples: Sequence[Sample], means: Means) -> list[Value]:
        pairs = [(each.prompt, each.original_text) for each in samples if each.original_text is not None]
        replies = self.replies(means.workspace, pairs)
        values = list(map(_value, replies))
        if unread := [reply for reply, value in zip(replies, values, strict=True) if value == LeftOut(UNPARSED)]:
            cut = ", before it was cut off" if unread[0].complete < len(unread[0].text) else ""
            notice(f"{len(unread)} of the rater's replies state no clear rating, such as {unread[0].text!r:.120}{cut}")
        in_turn = iter(values)
        return [None if each.original_text is None else next(in_turn) for each in samples]

    def replies(self, workspace: Workspace, pairs: Sequence[tuple[str, str]]) -> list[Reply]:
        """To each prompt and its answer. They are stored by the question's text, and parsed afresh."""
        if not pairs:
            return []
        rater, questions = self.rater, [question(self.criteria, *pair) for pair in pairs]
        stage = workspace.store.stage(STAGE, {"version": VERSION, **rater.stage_identity(workspace)})
        return from_arrays(stage.collect(list(map(digest, questions)), partial(rater.replies, workspace, questions)))

    def _measuring_identity(self) -> dict[str, Any]:
        """How a server is reached changes no rating."""
        rater = self.rater.model_dump(mode="json", exclude={"key_variable", "concurrency", "timeout", "retries"})
        return {"kind": self.kind, "version": self.version, "question": question(self.criteria, "", ""), **rater}


def _value(reply: Reply) -> Value:
    if reply.too_long:
        return LeftOut(TOO_LONG)
    return stated_rating(reply.text[: reply.complete]) or LeftOut(UNPARSED)
