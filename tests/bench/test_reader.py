import csv
import gzip
import io
import json
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

from tracemark.bench.data.base import Example
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.reader import MAX_RECORD, read_records
from tracemark.bench.errors import TracemarkError

EXPECTED = [("007", ' café, "au"; lait\nNA'), ("b", "=1+1\u2028two")]
RECORDS = [{"id": name, "text": text} for name, text in EXPECTED]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = 'id,text\n007," café, ""au""; lait\nNA"\nb,=1+1\u2028two\n'
SEMICOLONS = 'id;text\n007;" café, ""au""; lait\nNA"\nb;=1+1\u2028two\n'
FILES = {
    "plain.jsonl": JSONL.encode(),
    "blank lines.JSONL": ("\n" + JSONL.replace("}\n", "}\r\n\r\n")).encode("utf-8-sig"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "list.json": json.dumps(RECORDS, indent=2).encode("utf-16"),
    **{f"{name}.jsonl": f"\ufeff{JSONL}".encode(name) for name in ("utf-16-be", "utf-32-le", "utf-32-be")},
    "lines.json": JSONL.encode(),
    "plain.csv": CSV.encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaced.csv": CSV.replace("id,", "id, ").replace("007,", "007, ").replace("b,=", "b, =").encode(),
    "semicolons.csv": ("sep=;\n" + SEMICOLONS).encode(),
    "titled.csv": ("My texts,,\n\n" + CSV.replace("id,text", " ID , Text ,").replace("\nb,", "\n,,\n\nb,")).encode(),
    "excel.tsv": SEMICOLONS.replace(";", "\t").replace("\t lait", "; lait").encode("utf-16"),
}


def read(path, **options):
    return [(record.id, record.text) for record in read_records(str(path), "text", **options)]


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_read_alike(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert read(name) == EXPECTED


def test_parquet_stdin_and_a_named_encoding(tmp_path, monkeypatch):
    pd.DataFrame(RECORDS).to_parquet("t.parquet")
    assert read("t.parquet") == EXPECTED
    for content, expected in ((JSONL, EXPECTED), ("just words\n", [(0, "just words")])):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode()))))
        assert read("-") == expected
    (tmp_path / "t.csv").write_bytes("text\ncafé, noir\n".encode("cp1252"))
    assert read("t.csv", encoding="cp1252") == [(0, "café, noir")]
    (tmp_path / "t.csv").write_bytes(CSV.encode("utf-16-le"))
    assert read("t.csv", encoding="utf-16-le") == EXPECTED
    with pytest.raises(TracemarkError, match="not utf-16 text"):
        read("t.csv", encoding="utf-16")


def test_a_folder_gives_a_record_per_text_file(tmp_path):
    (tmp_path / "texts" / "more").mkdir(parents=True)
    for name, content in {"a.txt": b" one\r\ntwo\r\n\r\n", "more/b.txt": b"", ".DS_Store": b"\xff"}.items():
        (tmp_path / "texts" / name).write_bytes(content)
    assert read("texts") == [("a.txt", " one\ntwo"), ("more/b.txt", "")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", b'{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("t.jsonl", b'{"text": "a"}\n\n{"body": "b"}\n', "line 3: expected one 'text' field, found body"),
        ("t.jsonl", b'{"text": {"a": "b"}}\n', "line 1: 'text' must be text"),
        ("t.jsonl", b'{"text": "\\ud83d"}\n', "surrogate"),
        ("t.jsonl", b"[1]\n", "line 1: expected an object"),
        ("t.jsonl", b"\n", "no records"),
        ("t.csv", b"id,text\n1,a\n2,b,c\n", "line 3: 3 cells under a header of 2"),
        ("t.csv", b'id,text\n1,"a\n2,b\n', "line 2: unexpected end"),
        ("t.csv", b"id,body\n1,a\n", "no header with a 'text' column.* 'id,body'"),
        ("t.csv", b"text,Text\na,b\n", "two columns"),
        ("t.csv", b"text\na\ncaf\xe9\n", "line 3: not utf-8"),
        ("t.csv", b"text\r\n" + b"abc\r\n" * 5000 + b"\xe9\r\n", "line 5002: not utf-8 .*--encoding"),
        ("t.txt", "a\n\u010a\n".encode("utf-16") + b"\x00\xdca\x00", "line 3: not utf-16"),
        ("t.txt", b"a\ncaf\xc3", "line 2: not utf-8"),
        ("t.txt", "no BOM".encode("utf-16-le"), "not utf-8 .*--encoding.* utf-16-le"),
        ("t.txt", b"a" * (MAX_RECORD + 1), "over the limit"),
        ("t.xlsx", b"PK", "cannot read .xlsx"),
        ("t.parquet", b"nonsense", "not a readable Parquet"),
        ("t.jsonl.gz", gzip.compress(JSONL.encode())[:-12], "cannot read"),
        ("t.jsonl.gz", gzip.compress(b"")[:10] + b"\xff" * 40, "not a whole gzip file"),
        ("t.jsonl", gzip.compress(JSONL.encode()), "gzip or Parquet file needs its suffix"),
        ("t.jsonl", b"[" * 100_000, "line 1: not valid JSON"),
        ("t.json", b"[\n" + b'{"text": "a"},\n' * 9000 + b'{"text": }]', "line 9002: not valid JSON"),
        ("t.json", b'[{"text": "a"},\n{"text": "b"}', "line 2: not valid JSON"),
        ("t.csv", b"a" * 200_000, "no header"),
        ("t.jsonl", b'{"messages": [{"role": "robot", "content": "a"}]}', "turn 1: the role is robot"),
        ("t.jsonl", b'{"messages": [{"role": "user", "words": "a"}]}', "turn 1: expected a 'content' field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_place_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TracemarkError, match=message) as raised:
        read(name)
    assert name in str(raised.value)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("path", ["-", "bare"])
@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("csv", CSV.encode()),
        ("csv", FILES["titled.csv"]),
        ("csv", FILES["excel.tsv"]),
        ("json", json.dumps(RECORDS, indent=1).encode()),
        ("json", "".join(json.dumps(record, indent=1) for record in RECORDS).encode()),
        ("parquet", pd.DataFrame(RECORDS).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_records_without_a_suffix_are_never_one_text(monkeypatch, path, format, content):
    def again(**options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe(content))))
        return read(path, **options)

    Path("bare").write_bytes(content)
    assert again(format=format) == EXPECTED
    with pytest.raises(TracemarkError, match="Parquet file" if format == "parquet" else f"--format .*{format}"):
        again()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"\n{JSONL}", EXPECTED),
        (json.dumps(RECORDS), EXPECTED),
        ("[1] A note, with commas\n", [(0, "[1] A note, with commas")]),
    ],
    ids=["JSON Lines", "a list on one line", "one line of text"],
)
def test_what_is_read_without_a_suffix_or_a_format(content, expected):
    Path("bare").write_text(content)
    assert read("bare") == expected


@pytest.mark.parametrize(
    ("name", "content"), [("t.txt", json.dumps(RECORDS)), ("folder/bare", CSV)], ids=["JSON as text", "in a folder"]
)
def test_records_under_another_name_are_never_one_text(name, content):
    Path("folder").mkdir()
    Path(name).write_text(content)
    with pytest.raises(TracemarkError, match="may hold several texts"):
        read(Path(name).parts[0])


def test_a_file_of_several_lines_is_refused_until_it_is_named_one_text_or_many():
    Path("t.txt").write_bytes("\ufeff one\r\n\r\ntwo\u2028too\r\n".encode())
    assert read("t.txt", format="lines") == [(0, " one"), (1, "two\u2028too")]
    assert read("t.txt", format="text") == [(0, " one\n\ntwo\u2028too")]
    Path("spaced.txt").write_text("one" + "\n" * 50 + "two")
    for name in ("t.txt", "spaced.txt"):
        with pytest.raises(TracemarkError, match=r"--format lines .* or --format text"):
            read(name)
    prompts = PromptFile(name="file", path="t.txt", format="lines").read().examples
    assert prompts == (Example(0, " one"), Example(1, "two\u2028too"))
    with pytest.raises(TracemarkError, match="'line' is not a format"):
        read("t.txt", format="line")


def test_a_folders_description_is_not_among_its_texts(caplog):
    Path("set/data").mkdir(parents=True)
    for name in ("README.md", "LICENSE", "dataset_infos.json", "data/test.jsonl"):
        Path("set", name).write_text(JSONL if name.endswith("l") else "About these texts.")
    assert read("set") == EXPECTED and "README.md" in caplog.text


def test_a_saved_data_set_is_read_split_by_split():
    from datasets import Dataset, DatasetDict

    DatasetDict(train=Dataset.from_list(RECORDS[:1]), test=Dataset.from_list(RECORDS[1:])).save_to_disk("saved")
    assert read("saved") == EXPECTED and read("saved/test") == EXPECTED[1:]
    next(Path("saved/test").glob("*.arrow")).write_bytes(b"cut")
    with pytest.raises(TracemarkError, match="not a whole saved data set"):
        read("saved")


TURNS = [("system", "Be brief."), ("user", "One?"), ("assistant", "1"), ("user", "Two?"), ("assistant", " 2")]
MESSAGES = [{"role": role, "content": text} for role, text in TURNS]
SHAREGPT = {"user": "human", "assistant": "gpt", "system": "system"}


@pytest.mark.parametrize(
    ("record", "column"),
    [
        ({"messages": MESSAGES}, None),
        ({"Messages": [*MESSAGES, {"role": "user", "content": "Thanks."}]}, None),
        ({"messages": [{"Role": r.title(), "content": [{"type": "text", "text": t}]} for r, t in TURNS]}, None),
        ({"conversations": [{"from": SHAREGPT[role], "value": text} for role, text in TURNS]}, None),
        ({"messages": json.dumps(MESSAGES)}, "messages"),
        ({"chosen": MESSAGES, "messages": MESSAGES[:3]}, "chosen"),
    ],
)
def test_a_chat_gives_its_last_assistant_turn_and_the_turns_before(record, column):
    Path("t.jsonl").write_text(json.dumps(record))
    assert [each.text for each in read_records("t.jsonl", column or "text")] == [" 2"]
    examples = PromptFile(name="file", path="t.jsonl", column=column or "prompt").read().examples
    assert examples == (Example(0, "Be brief.\n\nOne?\n\n1\n\nTwo?", " 2"),)
    with pytest.raises(TracemarkError, match="expected one 'body' field"):
        list(read_records("t.jsonl", "body"))


def test_a_records_own_field_beats_its_chat_and_an_unanswered_chat_is_a_prompt():
    Path("t.json").write_text(json.dumps([{"text": "own", "messages": MESSAGES}, {"messages": MESSAGES[1:2]}]))
    assert read("t.json") == [(0, "own"), (1, "")]
    assert PromptFile(name="file", path="t.json").read().examples[1] == Example(1, "One?")


@pytest.mark.parametrize("name", ["t.json", "bare"])
def test_json_is_read_in_flat_memory(name):
    texts = [f'{number} ], "' + "é" * 20_000 for number in range(100)]
    records = [{"text": text} for text in texts]
    Path(name).write_text(json.dumps(records, indent=1) if name == "t.json" else "\n".join(map(json.dumps, records)))
    tracemalloc.start()
    same = [record.text == text for record, text in zip(read_records(name, "text"), texts, strict=True)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(same) and peak < Path(name).stat().st_size / 5


def test_a_long_cell_leaves_the_callers_csv_limit_alone():
    Path("t.csv").write_text("text\n" + "a" * 200_000)
    assert read("t.csv") == [(0, "a" * 200_000)] and csv.field_size_limit() == 131_072


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "t.txt", "column": "question"}, "plain text, which has no 'question'"),
        ({"path": "t.txt", "answer_column": "reply"}, "no 'reply' field"),
        ({"path": "t.parquet", "encoding": "cp1252"}, "always UTF-8"),
    ],
)
def test_a_setting_that_a_file_has_no_use_for_is_refused(settings, message):
    Path("t.txt").write_text("one")
    pd.DataFrame({"prompt": ["one"]}).to_parquet("t.parquet")
    with pytest.raises(TracemarkError, match=message):
        PromptFile(name="file", **settings).read()
