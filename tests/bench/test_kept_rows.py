"""Rows from a publisher are fetched once, and are those of a local copy."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fake_hub import PAGES, data_set, fake_hub, lines  # noqa: F401
from tracemark.bench.data.base import describe
from tracemark.bench.data.public import C4, WATERBENCH_FILES, WaterBench, WritingPrompts
from tracemark.bench.errors import TracemarkError


@pytest.fixture
def hub(fake_hub):  # noqa: F811
    return fake_hub


def pages(count):
    return [each.prompt + each.answer for each in C4(name="c4", pages=count).read().examples]


def test_fewer_rows_need_no_network_and_more_come_from_the_same_commit(hub):
    texts = [page["text"] for page in PAGES]
    assert pages(10) == texts[:10]
    hub.cut()
    assert pages(4) == texts[:4] and not hub.requests
    with pytest.raises(TracemarkError, match=r"allenai/c4 is not downloaded.*tracemark download .*data=c4"):
        pages(11)
    hub.is_up, hub.commit = True, "b" * 40
    assert pages(50) == texts and not any(hub.commit in str(request.url) for request in hub.requests)
    hub.cut()
    assert pages(2000) == texts  # the set has no more


def test_jobs_that_start_together_fetch_once_and_a_damaged_file_is_fetched_again(hub, tmp_path, caplog):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(map(tuple, pool.map(pages, [5] * 3)))) == 1
    assert caplog.text.count("Downloading allenai/c4") == 1
    [kept] = tmp_path.glob(f"hf/HF_ASSETS_CACHE/tracemark/allenai--c4/{hub.commit}/*")
    kept.write_bytes(kept.read_bytes()[:50])
    assert pages(5) == [page["text"] for page in PAGES[:5]]


@pytest.mark.parametrize("name", ["c4-realnewslike", "waterbench-finance_qa"])
def test_kept_rows_have_the_fingerprint_of_a_local_copy(name, hub, tmp_path, monkeypatch):
    data, body = C4(name="c4"), lines(PAGES)
    if "waterbench" in name:
        data = WaterBench(name="waterbench", subset="finance_qa")
        body = '{"context": "", "input": "é\u2028?", "outputs": ["a"]}\n{"context": null, "input":"b", "outputs":[]}\n'
        hub.addresses[f"{WATERBENCH_FILES}/2-2_finance_qa.jsonl"] = body = body.encode()
    fetched = data.read()
    hub.cut()
    assert data.read() == fetched and not hub.requests
    (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress(body))
    monkeypatch.setenv("TRACEMARK_DATA", str(tmp_path))
    assert describe(data.read(), {})["fingerprint"] == describe(fetched, {})["fingerprint"]


def test_a_set_that_the_hub_lacks_names_the_local_copy(hub):
    with pytest.raises(TracemarkError, match=r"cannot load euclaise/writingprompts.*Set TRACEMARK_DATA"):
        WritingPrompts(name="writingprompts").read()


def test_writingprompts_read_as_they_were_posted(hub):
    rows = ["[ WP ] `` I do n't know , '' it 's said ( twice ) . Pay $ 5 or .5 !", "[ Redacted ] wakes up ."]
    hub.repositories["euclaise/writingprompts"] = data_set("default", validation=[{"prompt": row} for row in rows])
    assert [example.prompt for example in WritingPrompts(name="writingprompts", rows=2).read().examples] == [
        "\"I don't know,\" it's said (twice). Pay $5 or .5!",
        "[ Redacted ] wakes up.",
    ]
