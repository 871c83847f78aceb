"""What `detect` and the evidence pages show of a span and a message."""

import html
import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tracemark.bench.watermarks.token_list import TokenList

NAMED = "model=tiny", "watermark=unigram"


class Numbered(TokenList):
    """Its detector reads the same message in any text."""

    message_bits: int = 8

    def detectors(self):
        exact = super().detectors()[0].over_keys
        reading = replace(exact, statistic=lambda key, ids: replace(exact.statistic(key, ids), message=np.int64(37)))
        return [tracemark.per_key(reading)]


@pytest.fixture
def mark():
    return tracemark.load_watermark("unigram")


@pytest.fixture
def parts(mark, tiny):
    """Red words, green words and red words."""
    words = sorted({tiny.codec.spell([token]) for token in range(tiny.codec.size)})
    words = [word for word in words if re.fullmatch(r" \w+", word) and len(tiny.codec.encode(word)) == 1]
    is_green = mark.rule.cells(mark.key, np.array(tiny.codec.encode("".join(words)))).green
    green, red = np.array(words)[is_green], np.array(words)[~is_green]
    return "".join(red[:50]), "".join(green[:40]), "".join(red[50:100])


def boxed(page):
    return html.unescape(re.sub("<[^>]+>", "", "".join(re.findall("<mark>(.*?)</mark>", page))))


def test_the_command_gives_the_span_in_the_text_as_it_was_saved(command, parts):
    before, marked, after = parts
    text = f"<pad><pad> é😀 <b>{before}<pad><pad>{marked}{after}<|endoftext|>"
    chats = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": each}] for each in (text, before, "")]
    Path("t.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    lines = command("detect", "t.jsonl", *NAMED, "detector=scan", "--html", "page.html").lines
    start = text.index(marked) + 1
    assert [line["span"] for line in lines] == [[start, start + len(marked) - 1], None, None]
    page = Path("page.html").read_text()
    assert boxed(page) == marked and f"characters [{start}, " in page and "<b>" not in page
    assert not command("detect", "t.jsonl", *NAMED).lines[0].keys() & {"span", "message"}


def test_a_span_of_token_ids_indexes_the_list_as_given(mark, tiny, parts):
    ids = [tiny.codec.pad_id] * 3 + tiny.codec.encode("".join(parts))
    found = tracemark.detect(ids, mark, tiny, detector="scan")
    assert found.span == pickle.loads(pickle.dumps(found)).span == (53, 93) and "span=(53, 93)" in repr(found)
    assert boxed(found._repr_html_()) == parts[1]


@pytest.mark.parametrize("detector", ["default", "scan"])
def test_only_a_flagged_text_has_a_message(mark, tiny, parts, detector):
    numbered = mark.model_copy(update={"rule": Numbered(gamma=mark.rule.gamma)})
    flagged, passed = tracemark.detect([parts[1], parts[0]], numbered, tiny, detector=detector)
    assert json.dumps([flagged.message, passed.message]) == "[37, null]"
    assert "message reads 37" in flagged._repr_html_() and "message" not in passed._repr_html_()


def test_the_scan_is_offered_only_with_a_key_and_adds_no_row_unasked(mark, tiny):
    assert [each.name for each in mark.detectors("default", tiny.codec)] == ["per_key", "z"]
    assert [each.name for each in mark.detectors("scan", tiny.codec)] == ["scan", "per_key", "z"]
    with pytest.raises(tracemark.TracemarkError, match=r"Choose from .*scan"):
        mark.detector("scna")
    with pytest.raises(tracemark.TracemarkError, match="watermark=dgmark_unkeyed has none: it has no key"):
        tracemark.detect("a text", tracemark.load_watermark("dgmark_unkeyed"), tiny, detector="scan")
