import gzip
import io
import json

import pandas as pd
import pytest

from bench.data.reader import MAX_RECORD, read_records
from bench.errors import TracemarkError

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
    for content, expected in ((JSONL, EXPECTED), ("just\nwords\n", [(0, "just\nwords")])):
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
        ("t.jsonl", b'{"text": ["a"]}\n', "line 1: 'text' must be text"),
        ("t.jsonl", b'{"text": "\\ud83d"}\n', "surrogate"),
        ("t.jsonl", b"[1]\n", "line 1: expected an object"),
        ("t.jsonl", b"\n", "no records"),
        ("t.csv", b"id,text\n1,a\n2,b,c\n", "line 3: 3 cells under a header of 2"),
        ("t.csv", b'id,text\n1,"a\n2,b\n', "line 2: unexpected end"),
        ("t.csv", b"id,body\n1,a\n", "no header with a 'text' column"),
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
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_place_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TracemarkError, match=message) as raised:
        read(name)
    assert name in str(raised.value)
