"""A rater behind a server, against a mock on this machine."""

import pytest

from tests.evaluators.quality.mock_server import DROP, HALF, HANG, says, server  # noqa: F401
from tracemark import Rating, Sample
from tracemark.bench.attacks.base import Means
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.overrides import screened
from tracemark.evaluators.quality.metric import LeftOut

KEY = "sk-made-up-for-this-test"
UNPARSED, TOO_LONG = LeftOut("unparsed"), LeftOut("too_long")


@pytest.fixture
def rate(server, workspace, monkeypatch):  # noqa: F811
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def call(*texts, **settings):
        metric = Rating(url=server.url, model="mock", criteria="style", **settings)
        samples = [Sample(id=n, prompt="p", text="", token_ids=(), original_text=text) for n, text in enumerate(texts)]
        return metric.measure_all(samples, Means(workspace, None, 0, ()))

    call.server = server
    return call


def test_transient_failures_are_tried_again(rate):
    past = "Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT"
    rate.server.script = [(429, "", ("Retry-After", "17")), (503, "", past), (500, ""), DROP, HALF, (200, "<html>")]
    assert rate("a") == [7] and len(rate.server.requests) == 7
    assert rate.server.waits[:2] == [17, 0] and all(0 < wait <= 60 for wait in rate.server.waits[2:])
    rate.server.script = [HANG]
    assert rate("b", timeout=0.1, retries=50) == [7]


def test_a_failure_is_not_stored_and_the_rest_of_its_batch_is(rate, workspace):
    rate.server.rule = lambda question: (200, {"choices": []}) if "\nb\n" in question else says("9")
    with pytest.raises(TracemarkError, match="failed 3 times, last with a reply that is not a chat completion"):
        rate("a", "b", "c", retries=2)
    rate.server.rule = lambda question: says("2")
    assert rate("c", "b", "a", "b") == [9, 2, 9, 2]
    assert (len(rate.server.requests), workspace.cost.ratings) == (2 + 3 + 1, 3)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ((401, f"wrong key {KEY[:12]}"), r"refused the API key \(HTTP 401\). Check the one in OPENAI_API_KEY"),
        ((404, f"no such model\nfor {KEY}"), r"HTTP 404 \(no such model for \[API key\]\)"),
        ((307, "", ("Location", "/elsewhere")), "redirects to /elsewhere, where nothing was sent"),
        ((429, "", ("Retry-After", "86400")), "asks for a wait of 86400 s"),
    ],
)
def test_a_refusal_stops_the_run_at_once(rate, reply, said):
    rate.server.script = [reply]
    with pytest.raises(TracemarkError, match=said) as error:
        rate("a", "b", key_variable="OPENAI_API_KEY", concurrency=1)
    assert len(rate.server.requests) == 1 and KEY[:12] not in str(error.value)


def test_bad_replies_are_counted_and_not_asked_for_again(rate):
    too_long = 400, {"error": {"message": "This model's maximum context length is 8 tokens"}}
    rate.server.script = [says("Fine."), says(None), says("Rating: 1", "length"), (400, "content_filter"), too_long]
    for _ in range(2):
        assert rate(*"abcdef", concurrency=1) == [UNPARSED] * 4 + [TOO_LONG, 7]
    assert len(rate.server.requests) == 6


def test_a_key_is_sent_only_when_its_variable_is_named(rate):
    rate("a")
    rate("b", key_variable="OPENAI_API_KEY", request={"temperature": None, "seed": 1})
    plain, keyed = rate.server.requests
    assert KEY not in str(plain["headers"]) and keyed["headers"]["Authorization"] == f"Bearer {KEY}"
    assert (plain["path"], plain["body"]["model"], plain["body"]["temperature"]) == ("/v1/chat/completions", "mock", 0)
    assert keyed["body"].keys() == {"seed", "model", "messages"}
    with pytest.raises(TracemarkError, match="is unset"):
        rate("c", key_variable="NO_SUCH_VARIABLE")


def test_settings_that_cannot_be_honoured_are_refused(server):  # noqa: F811
    served = {"url": server.url, "model": "mock"}
    for settings, said in [
        ({}, "name a chat model"),
        ({"url": server.url, "usual_model": "tiny"}, "the server's name for its model"),
        (served | {"url": server.url.replace("//", "//me:pw@")}, "no user name"),
        (served | {"dtype": "float16"}, "dtype is a setting of a model that runs here"),
        ({"model": "tiny", "retries": 1}, "retries is a setting of a server"),
        (served | {"key_variable": "TRACEMARK_KEY"}, "names the watermark key"),
        (served | {"request": {"stream": True}}, "cannot set stream"),
    ]:
        with pytest.raises(ValueError, match=said):
            Rating(criteria="style", **settings)
    for setting in (
        f"url={server.url}?key={KEY}",
        f"url=http://{KEY}@127.0.0.1",
        f"key_variable={KEY}",
        f"api_key={KEY}",
    ):
        with pytest.raises(TracemarkError, match="an API key cannot be an argument"):
            screened([f"metric.rating.{setting}"])
