"""`tracemark.grade`, and the grader on real answers."""

import json

import pytest

import tracemark
from tracemark import TracemarkError

RECORD = {"prompt": "def double(x):\n", "entry_point": "double", "test": "def check(f):\n    assert f(2) == 4"}
RECORD["prompt"] += '    """Twice x."""\n'


@pytest.mark.parametrize("truth", ["1250", "1,250", "1250.0", 1250, 1250.0, "She has 2 * 625.\n#### 1,250"])
def test_a_number_may_be_given_in_any_form(truth):
    assert tracemark.grade("gsm8k", r"\boxed{1,\!250}", truth) is True
    assert tracemark.grade("gsm8k", r"\boxed{1,\!251}", truth) is False


def test_letters_and_look_ups_are_graded_and_nothing_is_written(tmp_path):
    assert [tracemark.grade("mmlu", "The answer is **B**.", truth) for truth in "BbC"] == [True, True, False]
    assert tracemark.grade("builtin", "Ana has exactly 12 pens today.[SEP] 3", "12")
    assert not list(tmp_path.iterdir())


def test_code_is_run_against_the_records_tests(isolation, tmp_path):
    assert tracemark.grade("humaneval", "```python\ndef double(x):\n    return 2 * x\n```", RECORD)
    assert not tracemark.grade("humaneval", "    return x", RECORD)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "answer", "truth", "cause"),
    [
        ("gsm8k", "18", None, "is a number"),
        ("gsm8k", "no idea", float("nan"), "is a number"),
        ("gsm8k", ["18"], "18", "one text"),
        ("mmlu", "B", 1, "a letter from A to D"),
        ("mmlu", "B", "AB", "a letter from A to D"),
        ("humaneval", "pass", "HumanEval/0", "the problem's record"),
        ("math", "18", "18", "Choose from"),
    ],
)
def test_what_cannot_be_graded_is_refused(task, answer, truth, cause):
    with pytest.raises(TracemarkError, match=cause):
        tracemark.grade(task, answer, truth)


def test_lladas_published_answers_score_as_the_manual_says(public_data):
    files = sorted((public_data / "d1").glob("*.json"))
    records = [each for file in files for each in json.loads(file.read_text(encoding="utf-8"))["generations"]]
    truths = [-10 if each["ground_truth"] is None else each["ground_truth"] for each in records]  # as GSM8K has it
    right = [tracemark.grade("gsm8k", each["generations"], truth) for each, truth in zip(records, truths, strict=True)]
    assert (sum(right), len(right)) == (652, 819)
