"""A column is a dotted path into a record, wherever a user names one."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tracemark.bench.data.base import Example
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.labelled import read_labelled
from tracemark.bench.data.reader import read_records
from tracemark.bench.errors import TracemarkError

CHAT = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]


def save(*rows):
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "t.jsonl"


def read(path, column):
    return [(record.id, record.text) for record in read_records(str(path), column)]


@pytest.mark.parametrize(
    ("rows", "column", "expected"),
    [
        ([{"a": {"B": "x"}}], "A.b", [(0, "x")]),
        ([{"r": [["x", "y"]]}, {"r": [["z"]]}], "r.0.0", [(0, "x"), (1, "z")]),
        ([{"r": [["x", "y"]]}, {"r": [["z"]]}], "r.0.-1", [(0, "y"), (1, "z")]),
        ([{"r": [["x", "y"]]}, {"r": [["z"]]}], "r", [(0, "x"), (1, "y"), (2, "z")]),
        ([{"g": [{"g": "x"}, {"g": "y"}]}], "g.g", [(0, "x"), (1, "y")]),
        ([{"id": 7, "r": ["x", "y"]}], "r", [("7/0", "x"), ("7/1", "y")]),
        ([{"g": [{"id": "p", "t": "x"}, {"id": 4, "t": "y"}]}], "g.t", [("p", "x"), (4, "y")]),
        ([{"g": [{"id": "p", "t": "x"}]}, {"g": [{"id": "p", "t": "y"}]}], "g.t", [("0/p", "x"), ("1/p", "y")]),
        ([{"g": []}, {"g": None}, {"g": [{"t": "x"}]}], "g.t", [(0, ""), (1, ""), (2, "x")]),
        ([{"a.b": "literal", "a": {"b": "nested"}}], "a.b", [(0, "literal")]),
        ([{"gpt-4.1": {"out": "x"}}], "gpt-4.1.out", [(0, "x")]),
        ([{"0": {"1": "x"}}], "0.1", [(0, "x")]),
        ([[{"generated_text": "x"}, {"generated_text": "y"}]], "generated_text", [(0, "x"), (1, "y")]),
        ([{"runs": [{"chat": CHAT}, {"chat": CHAT}]}], "runs.chat", [(0, "a"), (1, "a")]),
        ([{"messages": []}, {"messages": CHAT}], "text", [(0, ""), (1, "a")]),
        ([{"messages": CHAT}], "messages.0.content", [(0, "q")]),
    ],
)
def test_a_path_gives_each_text_in_order_under_its_own_id(rows, column, expected):
    assert read(save(*rows), column) == expected


def test_paths_in_parquet_and_dotted_names_in_a_table():
    pd.DataFrame([{"out": [{"text": "x"}, {"text": "y"}]}]).to_parquet("t.parquet")
    assert read("t.parquet", "out.text") == [(0, "x"), (1, "y")]
    Path("t.csv").write_text("id,out.text\na,x\n")
    assert read("t.csv", "out.text") == [("a", "x")]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("text", "found g, name. .*These hold text: g.long, g.short, name$"),
        ("g", r"line 1, g.0: 'g' must be text.*These hold text: g.long"),
        ("g.long", "line 1, g.1: expected one 'g.long' field, found short"),
        ("g.2.long", "a list of 2 with no item 2"),
        ("name.first", "a value with no 'first' in it"),
    ],
)
def test_a_path_that_leads_to_no_text_is_refused_with_those_that_do(column, message):
    path = save({"g": [{"long": "a much longer text", "short": "ab", "n": 3}, {"short": "cd"}], "name": "x"})
    with pytest.raises(TracemarkError, match=message):
        read(path, column)


def test_lists_nested_past_all_reason_are_refused():
    Path("t.jsonl").write_text('{"text": ' + "[" * 500 + '"x"' + "]" * 500 + "}")
    with pytest.raises(TracemarkError, match="over 32 deep"):
        read("t.jsonl", "text")


@pytest.mark.parametrize("answer_column", ["g.truth", "truth", "g.more.0"])
def test_each_prompt_of_a_list_gets_its_own_answer(answer_column):
    path = save({"g": [{"q": "one?", "truth": 1, "more": ["1"]}, {"q": "two?", "truth": 2, "more": ["2"]}]})
    examples = PromptFile(name="file", path=path, column="g.q", answer_column=answer_column).read().examples
    assert examples == (Example(0, "one?", "1"), Example(1, "two?", "2"))


def test_several_answers_to_one_prompt_are_refused():
    path = save({"prompt": "one?", "out": [{"text": "1"}, {"text": "2"}]})
    with pytest.raises(TracemarkError, match=r"such as out\.0\.text"):
        PromptFile(name="file", path=path, answer_column="out.text").read()


def test_a_corpus_takes_each_field_from_the_nearest_item_that_has_it():
    items = [{"doc": {"text": "x", "label": 0}, "label": 1}, {"doc": {"text": "y"}}]
    path = save({"method": "mine", "label": 0, "items": items})
    lines, _ = read_labelled(PromptFile(name="file", path=path), "items.doc.text")
    assert [(line.text, line.marked, line.method) for line in lines] == [("x", True, "mine"), ("y", False, "mine")]


def test_token_ids_are_read_from_lists_and_from_cells_of_a_column_so_named():
    def ids(path, column):
        return [record.token_ids for record in read_records(path, column, token_ids=True)]

    assert ids(save({"out": [[1, 2], [3]]}, [4, 5]), "out") == [[1, 2], [3], [4, 5]]
    Path("t.csv").write_text('token_ids,text\n"[1, 2]","[1, 2]"\n[ 3  4],x\n5 6,x\n')
    assert ids("t.csv", "token_ids") == [[1, 2], [3, 4], [5, 6]]
    assert ids("t.csv", "text") == [None] * 3
    for value in ([1, 2.5], [1, "a"], [True, False], "[1 2 ... 9]"):
        with pytest.raises(TracemarkError, match="token ids"):
            ids(save({"ids": value}), "ids")
    with pytest.raises(TracemarkError, match="must be text"):
        read(save({"text": [1, 2]}), "text")


def test_published_answers_and_a_harness_file_are_read_as_they_stand(public_data):
    files = sorted((public_data / "d1").glob("*.json"))
    answers = [each["generations"] for file in files for each in json.loads(file.read_text())["generations"]]
    assert read(public_data / "d1", "generations.generations") == list(enumerate(answers))
    with pytest.raises(TracemarkError, match=r"These hold text: generations\.generations, generations\.question"):
        read(files[0], "text")
    harness = public_data.parent / "inputs" / "harness_samples.jsonl"
    answers = [json.loads(line)["resps"][0][0] for line in harness.read_text().splitlines()]
    assert read(harness, "resps.0.0") == list(enumerate(answers))


def test_one_message_of_a_chat_api_is_read_as_its_content():
    Path("api.jsonl").write_text(json.dumps({"choices": [{"message": {"role": "assistant", "content": "Four."}}]}))
    assert [record.text for record in read_records("api.jsonl", "choices.0.message")] == ["Four."]
