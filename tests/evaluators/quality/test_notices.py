import json
from pathlib import Path

import pytest

import tracemark
from tracemark.evaluators.quality.notices import answer_findings
from tracemark.evaluators.results.tables import print_rows

PROSE = " the box is new and it has 12 of them, but we can do more"
CHINESE = [f"{number} 渡轮每天早上九点出发" for number in range(16)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (PROSE, []),
        ("B", []),
        (" \n", ["2 of 10 answers are empty"]),
        (". .. ,.; ...!", ["2 of 10 answers hold hardly a letter or digit"]),
        (" the box" * 8, ["2 of 10 answers loop"]),
    ],
)
def test_degenerate_answers_are_counted_up_to_their_end(tiny, text, found):
    rows = [[*tiny.codec.encode(each), *[2] * 20] for each in [PROSE] * 8 + [text] * 2]
    assert answer_findings(tiny.codec, rows) == found


@pytest.mark.parametrize("experiment", ["generate", "watermark", "attribution"])
def test_prompts_of_unknown_tokens_get_a_notice_on_every_row(run, experiment, capsys):
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in CHINESE))
    job = "data=file data.path=p.jsonl data.limit=2 data.calibration_limit=0 length.tokens=4 judge.path=null"
    rows = run(f"experiment={experiment}", *job.split(), "scenario=custom", "scenario.models=[tiny,tiny_deep]").rows
    assert all("2 of 2 prompts are largely unknown tokens" in row["notice"] for row in rows)
    print_rows(rows)
    assert f"!1 {rows[0]['notice']}" in capsys.readouterr().out


def test_a_mark_equal_to_its_control_gets_a_notice_and_a_sound_one_none(run):
    job = "experiment=watermark watermark=gumbel data.limit=4 data.calibration_limit=0 decoding.eos=ban judge.path=null"
    assert [row["notice"] for row in run(*job.split()).rows] == [None, None]
    assert (
        "4 of 4 watermarked answers equal their unwatermarked"
        in run(*job.split(), "decoding.top_p=0.01").rows[0]["notice"]
    )


def test_generate_logs_its_notices_at_each_call(caplog):
    model = tracemark.load_model("tiny")
    for _ in range(2):
        tracemark.generate(model, CHINESE[:1], tokens=4, temperature=1.0, top_p=0.01)
    assert caplog.text.count("1 of 1 prompts are largely unknown") == caplog.text.count("left one candidate") == 2
