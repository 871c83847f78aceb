"""A rater behind an OpenAI-compatible server, which the user names."""

import os
import re
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Annotated, Any

import httpx
from pydantic import Field, NonNegativeInt, PositiveFloat
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.signals import RESUMES
from tracemark.bench.settings import Settings
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.quality.rating.replies import Reply, as_arrays

BACKOFF = wait_random_exponential(multiplier=2, max=60)
LONGEST_WAIT = 600  # seconds that a server may ask for
TRANSIENT = (408, 409, 429)  # and every status from 500
TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long", re.IGNORECASE)
FILTERED = "content_filter"
Concurrency = Annotated[int, Field(ge=1, le=256)]


class Transient(Exception):
    """A failure that another try may not meet."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class ServerRater(Settings):
    url: str
    model: str
    key_variable: str | None
    request: dict[str, Any]
    concurrency: Concurrency
    timeout: PositiveFloat
    retries: NonNegativeInt

    def stage_identity(self, workspace: Workspace) -> dict[str, Any]:
        """With the address, since two servers may give one name to different models."""
        return {"url": self.endpoint, "model": self.model, "request": self._more_fields}

    @property
    def endpoint(self) -> str:
        return self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"

    def replies(self, workspace: Workspace, questions: Sequence[str], missing: list[int]) -> Batches:
        """Where a request fails, the replies to the rest of its batch are stored before the run stops."""
        failures: dict[int, TracemarkError] = {}

        def ask(index: int) -> Reply:
            try:
                return self._ask(client, questions[index])
            except TracemarkError as error:
                failures[index] = error
                return Reply()

        def work(batch: list[int]) -> Arrays:
            return as_arrays(threads.map(ask, batch, chunksize=1))

        lengths = list(map(len, questions))
        with self._client() as client, ThreadPool(self.concurrency) as threads:  # its threads do not hold up Ctrl-C
            for batch, arrays in workspace.in_batches("rate", missing, lengths, work, size=self.concurrency):
                rows = [row for row, index in enumerate(batch) if index not in failures]
                workspace.cost.ratings += len(rows)
                if rows:
                    yield [batch[row] for row in rows], {name: array[rows] for name, array in arrays.items()}
                if failures:
                    raise failures[min(failures)]

    @property
    def _more_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.request.items() if value is not None}

    def _client(self) -> httpx.Client:
        key = self._key()
        if self.key_variable and not re.fullmatch(r"[!-~]+", key):
            raise TracemarkError(
                "the variable that metric.rating.key_variable names is unset, or holds no API key. Export the key in it"
            )
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(max_connections=self.concurrency)
        return httpx.Client(headers=headers, timeout=self.timeout, limits=limits, follow_redirects=False)

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip() if self.key_variable else ""

    def _without_key(self, text: str) -> str:
        """A server may repeat what it was sent."""
        return text.replace(key, "[API key]") if (key := self._key()) else text

    def _ask(self, client: httpx.Client, question: str) -> Reply:
        tries = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=stop_after_attempt(self.retries + 1),
            wait=_wait,
            reraise=True,
        )
        try:
            return tries(partial(self._ask_once, client, question))
        except Transient as last:
            raise TracemarkError(
                f"the rating server at {self.url} failed {self.retries + 1} times, last with {last}. "
                f"Check it, or raise metric.rating.retries or timeout. {RESUMES}"
            ) from None

    def _ask_once(self, client: httpx.Client, question: str) -> Reply:
        body = {**self._more_fields, "model": self.model, "messages": [{"role": "user", "content": question}]}
        try:
            response = client.post(self.endpoint, json=body)
        except httpx.RequestError as error:
            raise Transient(f"{type(error).__name__} ({self._excerpt(str(error))})") from None
        status = response.status_code
        if response.is_success:
            return self._read(response)
        if status in TRANSIENT or response.is_server_error:
            self._raise_transient(response)
        if status == 413 or (status in (400, 422) and TOO_LONG.search(response.text)):
            return Reply(too_long=True)
        if status == 400 and FILTERED in response.text:
            return Reply(FILTERED)
        raise TracemarkError(f"the rating server at {self.url} {self._refusal(response)}")

    def _read(self, response: httpx.Response) -> Reply:
        try:
            choice = response.json()["choices"][0]
            text, ending = choice["message"].get("content") or "", choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError):
            text = ending = None
        if not isinstance(text, str) or ending in ("error", "abort"):
            raise Transient(f"a reply that is not a chat completion ({self._excerpt(response.text)})")
        text = self._without_key(text)
        return Reply(text, 0 if ending in ("length", FILTERED) else len(text))

    def _raise_transient(self, response: httpx.Response) -> None:
        wait = _retry_after(response.headers.get("Retry-After", ""))
        if wait and wait > LONGEST_WAIT:
            raise TracemarkError(f"the rating server at {self.url} asks for a wait of {wait:.0f} s. {RESUMES}")
        raise Transient(f"HTTP {response.status_code} ({self._excerpt(response.text)})", wait)

    def _refusal(self, response: httpx.Response) -> str:
        status = f"HTTP {response.status_code}"
        if response.status_code in (401, 403):  # their bodies quote parts of the key
            if self.key_variable:
                return f"refused the API key ({status}). Check the one in {self.key_variable}"
            return f"wants an API key ({status}). Export it, and name that variable in metric.rating.key_variable"
        if response.has_redirect_location:
            target = self._excerpt(response.headers["Location"])
            return f"redirects to {target}, where nothing was sent. If you trust it, give that as metric.rating.url"
        return f"answered {status} ({self._excerpt(response.text)}). Check metric.rating.url, model and request"

    def _excerpt(self, text: str) -> str:
        short = " ".join(self._without_key(text).split())[:200]
        return "".join(filter(str.isprintable, short))


def _retry_after(header: str) -> float | None:
    """In seconds. The header gives those, or a date."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    date = parsedate_tz(header)
    return max(mktime_tz(date) - time.time(), 0) if date else None


def _wait(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    return failure.wait if isinstance(failure, Transient) and failure.wait is not None else BACKOFF(state)
